"""`model=` in every function that takes a stored result: it must be a model that the result was made with."""

import dask
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import hrgx

OTHER_GAS = hrgx.HRG(statistics="boltzmann")
USER_MODEL = hrgx.Model(lambda T, mu_B: {"x": T, "y": mu_B + T}, {"T": (0, 300), "mu_B": (0, 900)}, vectorized=True)
# Each takes a sweep along `energy`. Those that accept a single fit are applied to the first.
FUNCTIONS = {
    "predict": lambda sweep, model: hrgx.predict(sweep.isel(energy=0), model=model),
    "predict species": lambda sweep, model: hrgx.predict(sweep.isel(energy=0), "pi+", model=model),
    "profile": lambda sweep, model: hrgx.profile(sweep.isel(energy=0), "T", points=3, model=model),
    "leave_one_out": lambda sweep, model: hrgx.leave_one_out(
        sweep.isel(energy=0), sweep["datum_name"].values[:1].tolist(), model=model
    ),
    "predictive_p_value": lambda sweep, model: hrgx.predictive_p_value(sweep.isel(energy=0), model=model),
    "evidence": lambda sweep, model: hrgx.evidence(sweep.isel(energy=0), evaluations=200, model=model),
    "compare": lambda sweep, model: hrgx.compare(
        dict.fromkeys("ab", sweep.isel(energy=0)), loo=False, evaluations=200, model=model
    ),
    "compare by name": lambda sweep, model: hrgx.compare(
        dict.fromkeys("ab", sweep.isel(energy=0)), loo=False, evaluations=200, model={"b": model}
    ),
    "compare_ratios": lambda sweep, model: hrgx.compare_ratios(sweep.isel(energy=0), model=model),
    "extend": lambda sweep, model: hrgx.extend(sweep.isel(energy=0), 2, model=model),
    "sobol": lambda sweep, model: hrgx.sobol(sweep.isel(energy=0), model, samples=16, seed=1),
    "freezeout_curve": lambda sweep, model: hrgx.freezeout_curve(sweep, model=model),
    "to_inference_data": lambda sweep, model: hrgx.to_inference_data(sweep.isel(energy=0), model=model),
    "report": lambda sweep, model: hrgx.report(sweep.isel(energy=0), "report.html", model=model),
    "bands": lambda sweep, model: hrgx.plots.bands(sweep.isel(energy=0), model=model),
}
UNUSED_MODELS = pytest.mark.parametrize("model", [OTHER_GAS, USER_MODEL], ids=["other gas", "user model"])


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def lazy_sweep(central, fast_sampling_options):
    return central.sel(energy=[7.7, 11.5, 39]).chunk(energy=1).calibrate(**fast_sampling_options)


@pytest.fixture(scope="module")
def user_model_sweep(fast_sampling_options):
    data = hrgx.from_measurements({"x": (150, 2), "y": (400, 2)}).expand_dims(energy=[7.7, 11.5, 39])
    return hrgx.calibrate(data, USER_MODEL, **fast_sampling_options)


def forbid_computation():
    return dask.config.set(scheduler=lambda *_, **__: pytest.fail("A lazy result was computed."))


@UNUSED_MODELS
@pytest.mark.parametrize("name", FUNCTIONS)
def test_unused_model_is_rejected(energy_sweep, name, model):
    with pytest.raises(hrgx.InputError, match="cannot apply"):
        FUNCTIONS[name](energy_sweep, model)


@UNUSED_MODELS
@pytest.mark.parametrize("name", FUNCTIONS)
def test_unused_model_is_rejected_before_lazy_result_is_sampled(lazy_sweep, name, model):
    with forbid_computation(), pytest.raises(hrgx.InputError, match="cannot apply"):
        FUNCTIONS[name](lazy_sweep, model)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_equal_gas_is_accepted_and_changes_nothing(energy_sweep, name):
    actual = FUNCTIONS[name](energy_sweep, hrgx.HRG())
    if isinstance(actual, xr.Dataset | xr.DataArray):
        xr.testing.assert_identical(actual, FUNCTIONS[name](energy_sweep, None))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gas_is_rejected_for_user_model_result(user_model_sweep, name):
    with pytest.raises(hrgx.InputError, match="made with your own model"):
        FUNCTIONS[name](user_model_sweep, hrgx.HRG())


@UNUSED_MODELS
def test_predict_at_rejects_unused_model(fitted_curve, lazy_sweep, model):
    for curve in (fitted_curve, hrgx.freezeout_curve(lazy_sweep)):
        with forbid_computation(), pytest.raises(hrgx.InputError, match="cannot apply"):
            hrgx.predict_at(curve, 9, "pi+", model=model)


def test_predict_at_accepts_equal_gas(fitted_curve):
    actual = hrgx.predict_at(fitted_curve, 9, "pi+", model=hrgx.HRG())
    xr.testing.assert_identical(actual, hrgx.predict_at(fitted_curve, 9, "pi+"))


def test_predict_at_rejects_gas_for_user_model_curve(user_model_sweep):
    curve = hrgx.freezeout_curve(user_model_sweep.chunk(), model=USER_MODEL)
    with pytest.raises(hrgx.InputError, match="made with your own model"):
        hrgx.predict_at(curve, 9, "y", model=hrgx.HRG())


@pytest.mark.parametrize("reference", ["gas", "user"])
def test_compare_passes_single_model_only_to_user_model_result(
    central, get_total_error, fast_sampling_options, reference
):
    data = central.sel(energy=39, species=["pi+", "K+", "p"])
    values, species = data["value"].values, data["species"].values.tolist()
    model = hrgx.Model(
        lambda scale: [scale * value for value in values],
        {"scale": stats.norm(1, 0.2)},
        outputs=species,
        vectorized=True,
    )
    results = {
        "gas": data.calibrate(fixed={"mu_B": 100, "mu_S": 20, "mu_Q": 0}, **fast_sampling_options),
        "user": data.calibrate(model, **fast_sampling_options),
    }
    log_evidence = hrgx.compare(results, reference=reference, loo=False, model=model)["log_evidence"]
    covariance = 0.2**2 * np.outer(values, values) + np.diag(get_total_error(data) ** 2)
    expected = stats.multivariate_normal(values, covariance).logpdf(values)
    assert log_evidence.sel(variant="user") == pytest.approx(expected, abs=0.05)
    assert log_evidence.sel(variant="gas") == hrgx.evidence(results["gas"])["log_evidence"]
