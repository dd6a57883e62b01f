import numpy as np
import pytest
import xarray as xr

import hrgx

SAMPLE_DIMS = ["walker", "draw"]
LOW_ENERGY_YIELDS = {
    "p": (78, 2.5),
    "pi+": (9.5, 0.7),
    "pi-": (17, 1.2),
    "K+": (0.06, 0.007),
    "Lambda": (0.08, 0.007),
}


@pytest.fixture(scope="module")
def best(central):
    return central.sel(energy=39).hrgx.fit()


@pytest.fixture(scope="module")
def constrained_gas():
    return hrgx.HRG(strangeness_neutral=True, charge_to_baryon=0.4)


def test_one_call_uses_one_gas(constrained_gas):
    data = hrgx.from_yields(LOW_ENERGY_YIELDS, feed_down="strong+em")
    fit = data.hrgx.fit(constrained_gas, priors={"gamma_s": (0.001, 1.5)}, fixed={"T": 65})
    prediction = fit.hrgx.predict(["d", "p", "d / p"])
    point = {name: fit[name].item() for name in ("mu_B", "gamma_s")}
    expected = constrained_gas.with_nuclei().densities(["d", "p"], T=65, **point).values * fit["volume"].item()
    np.testing.assert_allclose(prediction, [*expected, expected[0] / expected[1]], rtol=1e-6)
    assert prediction.attrs["model"] == repr(constrained_gas.with_nuclei())


def test_expressions_follow_from_their_members(best, posterior):
    names = ["t", "p", "pbar", "d", "p + pbar", "d / p", "t * p / (d * d)"]
    for result in (best, posterior):
        prediction = result.hrgx.predict(names)
        t, p, pbar, d, *expressions = prediction.values
        np.testing.assert_allclose(expressions, [p + pbar, d / p, t * p / d**2], rtol=1e-9)
    assert prediction["feed_down"].values[-3:].tolist() == [
        "weak",
        "strong+em / weak",
        "strong+em * weak / strong+em * strong+em",
    ]


def test_member_of_a_measured_sum_takes_its_feed_down():
    yields = {"pi+ + pi-": (600, 50), "K+ + K-": (100, 10), "p + pbar": (60, 6)}
    fit = hrgx.from_yields(yields, feed_down={"p": "weak", "others": "strong+em"}).hrgx.fit()
    assert 2 * fit.hrgx.predict("pbar") == pytest.approx(fit["predicted"].sel(datum="p + pbar").item())


def test_sweep_uses_one_feed_down(central):
    fits = central.sel(energy=[39, 200, 2760]).hrgx.fit()
    for selection, setting in ((fits, "strong+em"), (fits.sel(energy=[39, 200]), "weak")):
        prediction = selection.hrgx.predict("p")
        assert prediction["feed_down"].item() == setting
        xr.testing.assert_equal(prediction, selection.hrgx.predict("p", feed_down=setting))


def test_feed_down_by_species_and_by_parent(best):
    omega, direct = best.hrgx.predict(["Omega-", "Lambda"], feed_down="strong+em").values
    prediction = best.hrgx.predict(["Lambda", "p"], feed_down={"Lambda": {"Omega-": 0.5}, "p": "weak"})
    assert prediction[0] - direct == pytest.approx(0.5 * omega, rel=0.02)
    assert prediction[1] == pytest.approx(best["predicted"].sel(datum="p").item())


def test_undefined_draws_are_refused_or_reported(posterior, eager_posterior):
    with pytest.raises(hrgx.InputError, match=f"d is undefined at {posterior.sizes['walker']} of"):
        posterior.assign(mu_B=posterior["mu_B"].where(posterior["draw"] > 0, 1e4)).hrgx.predict("d")
    is_valid = (eager_posterior["energy"] > 10) | (eager_posterior["draw"] > 0)
    sweep = eager_posterior.assign(mu_B=eager_posterior["mu_B"].where(is_valid, 1e4))
    with pytest.warns(hrgx.FitWarning, match=r"energy = 7\.7 GeV.*d is undefined"):
        prediction = sweep.hrgx.predict("d")
    assert prediction.isnull().mean(SAMPLE_DIMS).values.tolist() == [1, 0, 0]


def test_data_of_a_selected_bin_are_predicted():
    fit = (
        hrgx.open_dataset("star-auau")
        .sel(energy=39)
        .drop_sel(species="K0S")
        .sel(centrality=["0-5", "10-20"])
        .hrgx.fit()
    )
    expected = fit["predicted"].where(fit["datum_bin"] == "10-20")
    np.testing.assert_allclose(fit.sel(centrality="10-20").hrgx.predict(), expected)
    errors = fit.hrgx.predict("phi", with_error=True)["error"]
    assert fit.sel(centrality="10-20", drop=True).hrgx.predict("phi", with_error=True)["error"] == pytest.approx(
        errors[1].item()
    )


def test_error_of_a_linear_model_is_exact(regression):
    model = regression.models["parabola"]
    fit = regression.data.hrgx.fit(model)
    design = np.vander(regression.x, 3)
    covariance = np.linalg.inv(design.T @ design / regression.error**2 + np.eye(3) / 4)
    table = fit.hrgx.predict(with_error=True, model=model)
    np.testing.assert_allclose(table["error"], np.diag(design @ covariance @ design.T) ** 0.5, rtol=1e-3)
    np.testing.assert_allclose(table["value"], fit["predicted"])


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_best_fit_error_matches_posterior(central, basis):
    data, names = central.sel(energy=39), ["Omega-", "K+", "K+ / pi+"]
    result = data.calibrate(basis=basis, fixed={"sigma_th": 0}, seed=1, progress=False)
    expected, draws = result.hrgx.predict(names, with_error=True), result.hrgx.predict(names)
    np.testing.assert_allclose(expected["value"], draws.mean(SAMPLE_DIMS))
    np.testing.assert_allclose(expected["error"], draws.std(SAMPLE_DIMS, ddof=1))
    np.testing.assert_allclose(
        data.hrgx.fit(basis=basis).hrgx.predict(names, with_error=True)["error"], expected["error"], rtol=0.08
    )


def test_posterior_prediction_includes_model_error(posterior):
    included, excluded = (posterior.hrgx.predict("phi", model_error=flag) for flag in (True, False))
    assert (included.attrs["model_error"], excluded.attrs["model_error"]) == ("sigma_th included", "not included")
    assert (np.log(included / excluded) / posterior["sigma_th"]).std() == pytest.approx(1, abs=0.03)
    point = {name: posterior[name] for name in ("T", "mu_B", "mu_S", "mu_Q")}
    np.testing.assert_allclose(excluded, hrgx.HRG().densities("phi", **point) * posterior["volume"], rtol=1e-6)


def test_lazy_best_fits_give_lazy_errors(three_energies):
    lazy = three_energies.chunk(energy=1).hrgx.fit().hrgx.predict("phi", with_error=True)
    assert lazy["error"].chunks
    xr.testing.assert_allclose(
        lazy.compute(), three_energies.hrgx.fit().hrgx.predict("phi", with_error=True), rtol=1e-3
    )
