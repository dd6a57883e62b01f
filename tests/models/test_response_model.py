"""The scope of a parameter, per bin or common to all bins, follows from its declaration and never from its name."""

from functools import partial

import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx import Emulator, InputError

BINS = ["0-10", "10-20", "20-30"]
# "pi+" measures the parameter, and "p" twice its value, so each fit is a weighted mean.
VALUES = np.array([[150.0, 304.0], [155.0, 306.0], [158.0, 313.0]])
ERRORS = np.array([[2.0, 4.0], [1.0, 3.0], [3.0, 2.0]])
SLOPES = np.array([1.0, 2.0])
WEIGHTS = (SLOPES / ERRORS) ** 2
BIN_MEANS = np.average(VALUES / SLOPES, axis=1, weights=WEIGHTS)
COMMON_MEAN = np.average(VALUES / SLOPES, weights=WEIGHTS)
DATA = hrgx.merge_yields(
    [
        hrgx.from_yields(
            {"pi+": (values[0], errors[0]), "p": (values[1], errors[1])}, feed_down="none", centrality=label
        )
        for label, values, errors in zip(BINS, VALUES, ERRORS, strict=True)
    ]
)
fit_data = partial(hrgx.fit, likelihood="gaussian")
NAMES = pytest.mark.parametrize("name", ["T", "temp"])


def build_model(name, **options):
    def compute_outputs(**parameters):
        return {"pi+": parameters[name], "p": 2 * parameters[name]}

    return hrgx.Model(compute_outputs, {name: (100, 200)}, vectorized=True, **options)


@NAMES
def test_parameter_is_per_bin_by_default(name):
    best = fit_data(DATA, build_model(name))
    assert best[name].dims == ("centrality",)
    assert best["ndf"] == 3
    np.testing.assert_allclose(best[name], BIN_MEANS, atol=1e-2)
    np.testing.assert_allclose(best[f"{name}_error"], WEIGHTS.sum(axis=1) ** -0.5, rtol=1e-2)


@NAMES
@pytest.mark.parametrize("declared_in", ["model", "fit"])
def test_shared_parameter_is_common_to_all_bins(name, declared_in):
    model_options, fit_options = ({"shared": [name]}, {}) if declared_in == "model" else ({}, {"shared": [name]})
    best = fit_data(DATA, build_model(name, **model_options), **fit_options)
    assert best[name].dims == ()
    assert best["ndf"] == 5
    assert best[name] == pytest.approx(COMMON_MEAN, abs=1e-2)
    assert best[f"{name}_error"] == pytest.approx(WEIGHTS.sum() ** -0.5, rel=1e-2)


@pytest.mark.parametrize("is_shared", [False, True])
def test_parameter_name_does_not_change_results(is_shared, fast_sampling_options):
    models = {name: build_model(name, shared=[name] if is_shared else []) for name in ("T", "temp")}
    fits = {name: fit_data(DATA, model) for name, model in models.items()}
    np.testing.assert_array_equal(fits["T"]["T"], fits["temp"]["temp"])
    np.testing.assert_array_equal(fits["T"]["T_error"], fits["temp"]["temp_error"])
    assert fits["T"]["chi2"] == fits["temp"]["chi2"]
    # The labels key the random streams, so the posteriors agree only statistically.
    mean, sd = (COMMON_MEAN, WEIGHTS.sum() ** -0.5) if is_shared else (BIN_MEANS, WEIGHTS.sum(axis=1) ** -0.5)
    for name, model in models.items():
        draws = hrgx.calibrate(DATA, model, likelihood="gaussian", **fast_sampling_options)[name]
        assert (abs(draws.mean(["walker", "draw"]) - mean) < 0.2 * sd).all()
        np.testing.assert_allclose(draws.std(["walker", "draw"]), sd, rtol=0.15)


@NAMES
def test_prior_and_fixed_value_apply_to_single_bin(name):
    best = fit_data(DATA, build_model(name), priors={name: {"0-10": (153, 200)}}, fixed={name: {"10-20": 152}})
    expected = np.array([153, 152, BIN_MEANS[2]])  # the first is the bound of its prior
    np.testing.assert_allclose(best[name].sel(centrality=["0-10", "20-30"]), expected[[0, 2]], atol=1e-2)
    assert best["ndf"] == 4
    assert best["chi2"] == pytest.approx((((VALUES - np.outer(expected, SLOPES)) / ERRORS) ** 2).sum(), abs=0.05)


@NAMES
def test_shared_parameter_cannot_be_set_for_single_bin(name):
    with pytest.raises(InputError, match="common to all bins"):
        fit_data(DATA, build_model(name, shared=[name]), priors={name: {"0-10": (153, 200)}})


@NAMES
def test_data_without_a_bin_require_a_shared_parameter_if_there_are_several_bins(name):
    unbinned = hrgx.from_measurements({"p": (320.0, 2.0)})  # 160 with weight 1
    first_bin = fit_data([DATA.sel(centrality=BINS[:1]), unbinned], build_model(name))
    expected = np.average([BIN_MEANS[0], 160], weights=[WEIGHTS[0].sum(), 1])
    assert first_bin[name].item() == pytest.approx(expected, abs=1e-2)
    with pytest.raises(InputError, match=f"List {name} in shared="):
        fit_data([DATA, unbinned], build_model(name))
    all_bins = fit_data([DATA, unbinned], build_model(name), shared=[name])
    assert all_bins[name] == pytest.approx(np.average([COMMON_MEAN, 160], weights=[WEIGHTS.sum(), 1]), abs=1e-2)


def test_default_likelihood_takes_the_logarithm_of_yields_but_not_of_other_measurements():
    measurements = hrgx.from_measurements({"pi+": (120, 20), "p": (360, 60)})
    yields = hrgx.from_yields({"pi+": (120, 20), "p": (360, 60)}, feed_down="none")
    linear_mean, geometric_mean = np.average([120, 180], weights=[1 / 20**2, 1 / 30**2]), np.sqrt(120 * 180)
    for data, expected in ((measurements, linear_mean), (yields, geometric_mean)):
        assert hrgx.fit(data, build_model("x"))["x"].item() == pytest.approx(expected, abs=0.05)


def test_unknown_shared_name_is_rejected():
    with pytest.raises(InputError, match="Unknown shared parameter 'T'"):
        build_model("temp", shared=["T"])
    with pytest.raises(InputError, match="Unknown shared parameter 'T'"):
        fit_data(DATA, build_model("temp"), shared=["T"])


@NAMES
@pytest.mark.parametrize("is_shared", [False, True])
def test_design_and_reopened_emulator_keep_scope(name, is_shared, tmp_path):
    design = hrgx.design(build_model(name, shared=[name] if is_shared else []), points=30, seed=1)
    assert design["shared"].values.tolist() == [is_shared]
    emulator = Emulator.train(design)
    emulator.save(tmp_path / "emulator.nc")
    for model in (emulator, Emulator.open(tmp_path / "emulator.nc")):
        best = fit_data(DATA, model)
        assert best[name].dims == (() if is_shared else ("centrality",))
        np.testing.assert_allclose(best[name], COMMON_MEAN if is_shared else BIN_MEANS, atol=0.02)


@NAMES
@pytest.mark.parametrize("is_shared_in_analysis", [False, True])
@pytest.mark.parametrize("declared_in", ["model", "fit", None])
def test_stored_result_is_analysed_with_its_original_scope(name, declared_in, is_shared_in_analysis, tmp_path):
    shared = {declared_in: [name]}
    best = fit_data(DATA, build_model(name, shared=shared.get("model", [])), shared=shared.get("fit", []))
    stored = hrgx.save(best, tmp_path / "fit.nc")
    model = build_model(name, shared=[name] if is_shared_in_analysis else [])
    means = xr.DataArray(np.full(3, COMMON_MEAN) if declared_in else BIN_MEANS, {"centrality": BINS})
    actual = hrgx.predict(stored, "p", model=model)
    np.testing.assert_allclose(actual, 2 * means, atol=0.02)
    # Without "p", the parameter is the weighted mean of "pi+" over the bins that it applies to.
    reduced_means = np.average(VALUES[:, 0], weights=WEIGHTS[:, 0]) if declared_in else VALUES[:, 0]
    shift = hrgx.leave_one_out(stored, "p", model=model)[f"{name}_shift"].squeeze("species")
    np.testing.assert_allclose(np.broadcast_to(shift, 3), means - reduced_means, atol=0.02)
