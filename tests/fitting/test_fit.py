import numpy as np
import pytest
import xarray as xr
from scipy import optimize

import hrgx

ZERO_POTENTIALS = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}


def test_minimum_and_profile_errors_match_scipy(central, get_total_error):
    data, gas = central.sel(energy=2760), hrgx.HRG()
    best = data.hrgx.fit(likelihood="gaussian", fixed=ZERO_POTENTIALS)

    def compute_profile_chi2(T):
        """Minimise over the volume, which enters linearly, in closed form."""
        model, measured = (
            gas.densities(list(data["species"].values), T=T).values / get_total_error(data),
            data["value"].values / get_total_error(data),
        )
        return measured @ measured - (model @ measured) ** 2 / (model @ model)

    minimum = optimize.minimize_scalar(compute_profile_chi2, bounds=(120, 190))
    assert best["T"].item() == pytest.approx(minimum.x, abs=0.01)
    assert best["chi2"].item() == pytest.approx(minimum.fun, abs=1e-4)
    for side, bound in (("minus", 130), ("plus", 180)):
        crossing = optimize.brentq(lambda T: compute_profile_chi2(T) - minimum.fun - 1, minimum.x, bound)
        assert best[f"T_error_{side}"].item() == pytest.approx(abs(crossing - minimum.x), rel=0.003)
    assert (best["pull"] ** 2).sum() == pytest.approx(minimum.fun, abs=1e-4)
    scan = best.hrgx.profile({"T": [140, 150, 170]})
    np.testing.assert_allclose(scan["chi2"], [compute_profile_chi2(T) for T in (140, 150, 170)], atol=1e-3)
    temperatures = xr.DataArray([140, 150, 170], dims="scan")
    with pytest.warns(hrgx.FitWarning, match="does not describe the data"):
        fixed_scan = data.hrgx.fit(likelihood="gaussian", fixed=ZERO_POTENTIALS | {"T": temperatures})
    np.testing.assert_allclose(fixed_scan["chi2"], scan["chi2"], atol=1e-3)


def test_linear_model_has_the_least_squares_covariance():
    x, y = np.arange(5.0), np.array([0.9, 3.2, 4.8, 7.1, 9.2])
    line = hrgx.Model(lambda a, b: {f"y{index}": a + b * index for index in range(5)}, {"a": (-9, 9), "b": (-9, 9)})
    best = hrgx.from_measurements({f"y{index}": (value, 0.2) for index, value in enumerate(y)}).hrgx.fit(line)
    values, covariance = np.polyfit(x, y, 1, w=np.full(5, 5), cov="unscaled")
    np.testing.assert_allclose([best["b"], best["a"]], values, atol=1e-3)
    np.testing.assert_allclose(best["parameter_covariance"], covariance[::-1, ::-1], rtol=1e-4)
    assert best["a"].attrs["units"] == "1"
    plane = best.hrgx.profile(["a", "b"], points=5, model=line)
    offsets = np.stack(np.meshgrid(plane["b"] - values[0], plane["a"] - values[1]), axis=-1)
    np.testing.assert_allclose(
        plane["delta_chi2"], np.vecdot(offsets @ np.linalg.inv(covariance), offsets), rtol=1e-3, atol=1e-3
    )


def test_solved_potentials_get_propagated_errors(central):
    gas, data = hrgx.HRG(strangeness_neutral=True, charge_to_baryon=0.4), central.sel(energy=11.5)
    assert data.hrgx.fit(gas)["mu_S_error"].item() == pytest.approx(
        data.calibrate(gas, fixed={"sigma_th": 0}, seed=1)["mu_S"].std().item(), rel=0.06
    )


def test_global_minimum_is_found_and_the_secondary_one_reported(central, get_total_error):
    gas, data = hrgx.HRG(interaction="diagonal-ev", groups="mass"), central.sel(energy=2760)
    fixed = ZERO_POTENTIALS | {"r_p": 0.4}
    best = data.hrgx.fit(gas, likelihood="gaussian", fixed=fixed, priors={"T": (100, 400)})
    densities = gas.densities(data["species"].values, T=np.linspace(120, 400, 57), **fixed).transpose(..., "species")
    model, measured = densities.values / get_total_error(data), data["value"].values / get_total_error(data)
    scan = measured @ measured - (model @ measured) ** 2 / np.vecdot(model, model)  # at the best volume
    padded = np.r_[np.inf, scan, np.inf]
    assert ((scan < padded[:-2]) & (scan < padded[2:])).sum() == 2
    assert best["chi2"] <= scan.min() + 1e-3
    assert "Another mode lies at T" in best["notes"].item()


def test_batched_lazy_and_single_fits_agree(central):
    batched = central.hrgx.fit()
    lazy = central.chunk(energy=3).hrgx.fit()
    assert lazy["T"].chunks == ((3, 3, 2),)
    xr.testing.assert_allclose(lazy.compute(), batched, rtol=1e-4)
    single = central.sel(energy=27).hrgx.fit()
    for name in ("T", "mu_S_error", "R_error_plus", "chi2"):
        assert single[name].item() == pytest.approx(batched[name].sel(energy=27).item(), rel=1e-4)


def test_variants_equal_separate_runs(central):
    data = central.sel(energy=[7.7, 200])
    light_catalog = hrgx.open_catalog(max_mass=1800)
    changes = {
        "no protons": {"without": ["p", "pbar"]},
        "light": {"catalog": light_catalog},
        "gamma_s": {"priors": {"gamma_s": (0.3, 1.5)}},
    }
    result = data.hrgx.variants(changes, method="fit", fixed={"mu_Q": 0})
    separate = [
        data.hrgx.fit(fixed={"mu_Q": 0}),
        data.drop_sel(species=["p", "pbar"]).hrgx.fit(fixed={"mu_Q": 0}),
        data.hrgx.fit(hrgx.HRG(light_catalog), fixed={"mu_Q": 0}),
        data.hrgx.fit(priors={"gamma_s": (0.3, 1.5)}, fixed={"mu_Q": 0}),
    ]
    temperatures = np.array([fit["T"] for fit in separate])
    np.testing.assert_allclose(result["T"], temperatures, atol=0.01)
    np.testing.assert_allclose(
        result.hrgx.predict("phi").sel(variant="light"), separate[2].hrgx.predict("phi"), rtol=1e-3
    )
    systematics = result.hrgx.systematics().sel(parameter="T")
    np.testing.assert_allclose(
        systematics["systematic"], np.sqrt(((temperatures[1:] - temperatures[0]) ** 2).sum(axis=0)), atol=0.01
    )
    with pytest.raises(hrgx.InputError, match=r"Variant 'typo'.*widths"):
        data.hrgx.variants({"typo": {"width": "zero"}})


def test_single_freezeout_is_broadcast_to_the_groups_of_a_sequential_variant(central):
    data = central.sel(energy=39)
    result = data.hrgx.variants({"two": {"sequential": True}}, method="fit", fixed={"mu_Q": 0})
    np.testing.assert_allclose(result["T"].sel(variant="baseline"), data.hrgx.fit(fixed={"mu_Q": 0})["T"].item())
    assert result["T"].sel(variant="two").std() > 1
    assert result.hrgx.predict("phi").notnull().all()
