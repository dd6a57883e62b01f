"""Files written by hrgx 0.1.0 stay readable and usable. Literal expected values were computed with that release."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.results.format import StoredFit, iterate_fits

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
SAMPLE_DIMS = ["walker", "draw"]
POSTERIOR_NAMES = ["pca-posterior", "joint-posterior", "sequential-posterior", "user-posterior"]
GAS = hrgx.HRG(hrgx.open_catalog(max_mass=1400))


def compute_line(T, slope):
    return {f"y{x}": T + slope * x for x in range(4)}


USER_MODEL = hrgx.Model(compute_line, {"T": (100, 200), "slope": (-5, 15)}, vectorized=True)


def open_saved_file(name):
    return hrgx.open_dataset(SAVED_DIRECTORY / f"format-1-{name}.nc")


def open_saved_emulator(name):
    return hrgx.Emulator.open(SAVED_DIRECTORY / f"format-1-{name}-emulator.nc")


def get_model_argument(name):
    """Return `model=` for the file `name`: a result stores a gas, but not a user's function."""
    return USER_MODEL if name == "user-posterior" else None


def assert_log_prob_is_reproduced(result, model=None):
    for dataset in iterate_fits(result):
        fit = StoredFit.from_dataset(dataset, model)
        log_prob = fit.problem.compute_log_prob(fit.theta.reshape(-1, fit.theta.shape[-1]))
        np.testing.assert_allclose(log_prob, dataset["log_prob"].values.ravel(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", POSTERIOR_NAMES)
def test_posterior_keeps_the_likelihood_and_priors_that_made_it(name):
    assert_log_prob_is_reproduced(open_saved_file(name), get_model_argument(name))


def test_sweep_keeps_the_likelihood_and_priors_that_made_it():
    assert_log_prob_is_reproduced(hrgx.open_dataset(SAVED_DIRECTORY / "format-1.nc"))


@pytest.mark.parametrize("name", ["fit-sweep", "variants"])
def test_best_fit_keeps_the_likelihood_that_made_it(name):
    for dataset in iterate_fits(open_saved_file(name)):
        if dataset["status"] == "ok":
            fit = StoredFit.from_dataset(dataset)
            chi2 = fit.problem.compute_block_chi2(fit.theta[None]).sum()
            assert (chi2, fit.ndf) == pytest.approx((dataset["chi2"].item(), dataset["ndf"].item()), abs=1e-4)


def replace_settings(result, **changes):
    return result.assign(settings=json.dumps(json.loads(result["settings"].item()) | changes))


def test_hard_cores_keep_the_old_default_priors():
    result = replace_settings(open_saved_file("joint-posterior"), priors=[])
    priors = {parameter.name: str(parameter.prior) for parameter in StoredFit.from_dataset(result).problem.parameters}
    assert (priors["T"], priors["R"]) == ("flat on 30 to 170", "flat on 0.3 to 30")


def test_compare_refuses_the_old_default_prior_against_the_new_one_but_not_against_an_explicit_one():
    old = open_saved_file("joint-posterior").chunk()
    new = replace_settings(
        old.compute(), likelihood="gaussian"
    )  # settings that name a likelihood have the new defaults
    with pytest.raises(hrgx.InputError, match=r"default priors of R differ \(flat on 0.3 to 30, and log-flat"):
        hrgx.compare({"old": old, "new": new})
    priors = [*json.loads(new["settings"].item())["priors"], ["R", "", 0.3, 30, "flat", [], []]]
    assert "log_bayes_factor" in hrgx.compare({"old": old, "new": replace_settings(new, priors=priors).chunk()})


@pytest.mark.parametrize("path", sorted(SAVED_DIRECTORY.glob("*.nc")), ids=lambda path: path.stem)
def test_open_dataset_returns_the_file_contents_unchanged(path):
    opened, stored = hrgx.open_dataset(path), xr.load_dataset(path)
    # A file cannot store the index of a tied fit's energies, which open_dataset restores.
    xr.testing.assert_identical(opened.drop_indexes(set(opened.xindexes) - set(stored.xindexes)), stored)


@pytest.mark.parametrize("name", ["fit-sweep", "variants"])
def test_best_fit_reproduces_its_stored_predictions(name):
    result = open_saved_file(name)
    np.testing.assert_allclose(hrgx.predict(result), result["predicted"], rtol=1e-6)
    np.testing.assert_allclose(hrgx.summary(result)["map"].sel(parameter="T"), result["T"])


def test_sweep_reports_its_failed_fit_and_refits_the_others():
    result = open_saved_file("fit-sweep")
    assert result["T"].isnull().values.tolist() == [False, True, False]
    assert result["status"].sel(energy=39).item() in repr(hrgx.summary(result))
    delta_chi2 = hrgx.leave_one_out(result, ["p"])["delta_chi2"].sel(species="p")
    np.testing.assert_allclose(delta_chi2, [0.7259, np.nan, 1.3934], atol=0.01)


def test_profile_rises_by_one_at_the_stored_errors():
    result = open_saved_file("fit-sweep").sel(energy=200)
    temperatures = result["T"].item() + np.array([-result["T_error_minus"], 0, result["T_error_plus"]])
    profile = hrgx.profile(result, {"T": temperatures})
    np.testing.assert_allclose(profile["chi2"] - result["chi2"], [1, 0, 1], atol=0.02)


def test_variants_give_the_recorded_shifts():
    systematic = hrgx.systematics(open_saved_file("variants"))["systematic"].sel(parameter=["T", "mu_B", "R"])
    # The release recorded the root mean square of the three shifts.
    np.testing.assert_allclose(systematic / 3**0.5, [0.899250, 2.273174, 0.073254], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "parameter", "variable", "selection"),
    [
        ("pca-posterior", "mu_S", "mu_S", {}),
        ("joint-posterior", "R[5-10]", "R", {"centrality": "5-10"}),
        ("sequential-posterior", "T[strange]", "T", {"freezeout": "strange"}),
        ("user-posterior", "T[10-20]", "T", {"centrality": "10-20"}),
        ("user-posterior", "slope", "slope", {}),
    ],
)
def test_posterior_summary_matches_the_stored_draws(name, parameter, variable, selection):
    result = open_saved_file(name)
    mean = hrgx.summary(result)["mean"].sel(parameter=parameter).item()
    assert mean == pytest.approx(result[variable].sel(selection).mean().item())


@pytest.mark.parametrize(
    ("name", "first_and_last_prediction", "mean_log_likelihood", "p_value"),
    [
        ("pca-posterior", [158.98216, 0.5562422], 0.2555903, 0.0308793),
        ("joint-posterior", [621.93093, 0.019821126], -2.1655689, 0.5813795),
        ("sequential-posterior", [171.02564, 0.5767983], -2.2560290, 0.3261901),
        ("user-posterior", [150.36324, 175.88381], -1.2005748, 0.8336934),
    ],
    ids=POSTERIOR_NAMES,
)
def test_posterior_gives_the_recorded_predictions_and_likelihood(
    name, first_and_last_prediction, mean_log_likelihood, p_value
):
    result, model = open_saved_file(name), get_model_argument(name)
    predictions = hrgx.predict(result, model=model).mean(SAMPLE_DIMS)
    np.testing.assert_allclose(predictions[[0, -1]], first_and_last_prediction, rtol=1e-6)
    log_likelihood = hrgx.to_inference_data(result, model=model).log_likelihood["value"]
    assert log_likelihood.mean().item() == pytest.approx(mean_log_likelihood, abs=1e-5)
    assert hrgx.predictive_p_value(result, model=model).item() == pytest.approx(p_value, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "species", "expected"),
    [
        ("pca-posterior", "Xibar+", 7.5917),
        ("joint-posterior", "Lambda", 1.6675),
        ("sequential-posterior", "Lambdabar", 9.7944),
        ("user-posterior", "y3", 2.1773),
    ],
)
def test_posterior_refits_to_the_recorded_delta_chi2(name, species, expected):
    refit = hrgx.leave_one_out(open_saved_file(name), [species], model=get_model_argument(name))
    assert refit["delta_chi2"].item() == pytest.approx(expected, abs=0.02)


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")  # the stored chains are too short to pass the diagnostics
@pytest.mark.parametrize("name", POSTERIOR_NAMES)
def test_posterior_can_be_extended(name):
    result = open_saved_file(name)
    extended = hrgx.extend(result, 1, model=get_model_argument(name))
    draw_count = result.sizes["draw"]
    assert set(extended.variables) >= set(result.variables)
    assert_log_prob_is_reproduced(extended, get_model_argument(name))
    xr.testing.assert_equal(extended["T"].isel(draw=slice(draw_count)), result["T"])
    new_log_prob = extended["log_prob"].isel(draw=slice(draw_count, None))
    assert abs(new_log_prob.mean() - result["log_prob"].mean()) < result["log_prob"].std()


def test_freezeout_curve_gives_the_recorded_predictions():
    predictions = hrgx.predict_at(open_saved_file("freezeout-curve"), 17, ["pi+", "Lambda", "K+ / pi+"])
    np.testing.assert_allclose(predictions.mean("draw"), [125.70224, 13.491593, 0.2303533], rtol=1e-6)


def test_gas_emulator_gives_the_recorded_predictions():
    prediction = open_saved_emulator("gas").predict(T=160, mu_B=100, mu_S=20).sel(observable="p [weak]")
    assert prediction["value"].item() == pytest.approx(0.0197164, rel=1e-5)
    assert prediction["error"].item() == pytest.approx(6.5e-7, rel=0.1)


def test_gas_emulator_is_accepted_for_its_gas(central, fast_sampling_options):
    data = central.sel(energy=39, species=["pi+", "K+", "K-", "p", "pbar"])
    options = {"priors": {"T": (140, 200), "mu_B": (0, 250), "mu_S": (-30, 80)}, "fixed": {"mu_Q": 0}}
    result = data.calibrate(GAS, emulator=open_saved_emulator("gas"), **options, **fast_sampling_options)
    assert result["chi2"].item() == pytest.approx(hrgx.fit(data, GAS, **options)["chi2"].item(), abs=0.02)


def test_user_emulator_as_the_model_has_per_bin_temperature_and_common_slope(fast_sampling_options):
    expected = open_saved_file("user-posterior")
    bins = [
        hrgx.from_measurements({name: (value, 1.0) for name, value in zip(USER_MODEL.outputs, values, strict=True)})
        for values in expected["observed"].values.reshape(3, 4)
    ]
    data = xr.concat(bins, expected["centrality"])
    result = hrgx.calibrate(data, open_saved_emulator("user"), **fast_sampling_options)
    assert result["T"].dims == expected["T"].dims == ("centrality", *SAMPLE_DIMS)
    assert result["slope"].dims == expected["slope"].dims == tuple(SAMPLE_DIMS)
    np.testing.assert_allclose(result["best"], expected["best"], atol=0.02)


def test_design_trains_an_emulator_equivalent_to_the_stored_one():
    point = {"T": 160, "mu_B": 100, "mu_S": 20}
    actual = hrgx.Emulator.train(open_saved_file("design")).predict(**point)["value"]
    xr.testing.assert_allclose(actual, open_saved_emulator("gas").predict(**point)["value"], rtol=1e-3)


def test_data_set_keeps_its_correlations():
    data = open_saved_file("data")
    result = hrgx.fit(data, fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0})
    rows = data.stack(datum=["centrality", "species"])
    is_measured = rows["value"].notnull().values
    value, stat, sys = (np.nan_to_num(rows[name].values[is_measured]) for name in ("value", "stat", "sys"))
    correlation = data["correlation"].transpose("centrality", "species", "centrality2", "species2").values
    correlation = correlation.reshape(len(is_measured), -1)[np.ix_(is_measured, is_measured)]
    covariance = np.outer(sys, sys) * correlation + np.diag(stat**2)
    is_fitted, difference = result["fitted"].values, value * np.log(result["predicted"].values / value)
    expected = difference[is_fitted] @ np.linalg.solve(covariance[np.ix_(is_fitted, is_fitted)], difference[is_fitted])
    assert result["chi2"].item() == pytest.approx(expected)
