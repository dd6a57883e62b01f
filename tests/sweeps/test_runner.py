"""The sweep runner: laziness, schedulers, the failure policy and interruption."""

from functools import cache, partialmethod

import dask
import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.sweeps.runner import SweepTask


def test_lazy_calibration_samples_only_the_selected_fits(
    three_energies, fast_sampling_options, eager_posterior, sampled_labels
):
    lazy = three_energies.chunk(energy=2).calibrate(**fast_sampling_options)
    predicted = lazy.hrgx.predict("phi")
    assert sampled_labels == []
    xr.testing.assert_identical(lazy.sel(energy=39).compute(), eager_posterior.sel(energy=39))
    assert sampled_labels == ["energy = 39.0"]
    xr.testing.assert_allclose(predicted.sel(energy=7.7).compute(), eager_posterior.hrgx.predict("phi").sel(energy=7.7))
    assert sampled_labels[1:] == ["energy = 7.7"]
    sampled_labels.clear()
    assert repr(lazy.hrgx.summary()) == repr(eager_posterior.hrgx.summary())
    assert len(sampled_labels) == 3


def test_values_do_not_depend_on_the_other_energies(three_energies, fast_sampling_options, eager_posterior):
    for selection in (
        three_energies.sel(energy=39),
        three_energies.sel(energy=39).chunk(),
        three_energies.sel(energy=[39]),
    ):
        np.testing.assert_array_equal(
            selection.calibrate(**fast_sampling_options)["T"].squeeze(), eager_posterior["T"].sel(energy=39)
        )


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_values_do_not_depend_on_the_scheduler(three_energies, fast_sampling_options, eager_posterior, scheduler):
    with dask.config.set(scheduler=scheduler, num_workers=2):
        xr.testing.assert_identical(
            three_energies.chunk(energy=1).calibrate(**fast_sampling_options).compute(), eager_posterior
        )


def test_invalid_fit_is_reported_by_label_and_does_not_affect_the_others(
    three_energies, fast_sampling_options, eager_posterior
):
    incomplete = three_energies.assign(
        value=three_energies["value"].where((three_energies["energy"] != 39) | (three_energies["species"] == "p"))
    )
    with pytest.warns(hrgx.FitWarning, match="energy = 39.0: 1 independent data"):
        result = incomplete.calibrate(**fast_sampling_options)
    assert result["T"].sel(energy=39).isnull().all()
    xr.testing.assert_equal(result["T"].drop_sel(energy=39), eager_posterior["T"].drop_sel(energy=39))
    assert "Failed: energy = 39.0" in repr(result.hrgx.summary())
    assert "energy = 39.0: 1 independent" in result.hrgx.to_csv()
    assert result.hrgx.predict("phi").isnull().all(["walker", "draw"]).values.tolist() == [False, True, False]


def test_fit_with_an_undefined_model_does_not_affect_the_others(three_energies, fast_sampling_options):
    mu_Q = xr.DataArray([0, 200, 0], {"energy": three_energies["energy"]})
    with pytest.warns(hrgx.FitWarning, match="energy = 39.0.*no value"):
        result = three_energies.calibrate(fixed={"mu_Q": mu_Q}, **fast_sampling_options)
    assert result["converged"].values.tolist() == [True, False, True]


def interrupt_fit(monkeypatch, label):
    """Raise KeyboardInterrupt in place of any batch with a fit whose label contains `label`."""

    def run_or_interrupt(task, run_batch, fits, *arguments):
        if any(label in fit.label for fit in fits):
            raise KeyboardInterrupt
        return run_batch(task, fits, *arguments)

    for task_type in SweepTask.__subclasses__():
        monkeypatch.setattr(task_type, "run_batch", partialmethod(run_or_interrupt, task_type.run_batch))


def test_keyboard_interrupt_saves_the_finished_posteriors(
    three_energies, fast_sampling_options, eager_posterior, monkeypatch, tmp_path
):
    interrupt_fit(monkeypatch, "2760")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt) as interrupt:
        three_energies.calibrate(**fast_sampling_options)
    (path,) = tmp_path.glob("*/interrupted.nc")
    assert str(path) in interrupt.value.__notes__[0]
    np.testing.assert_array_equal(hrgx.open_dataset(path)["T"][:2], eager_posterior["T"][:2])


RUNS = {"run": [0, 1, 2]}
SAMPLING = {"walkers": 64, "ess": 200, "seed": 3}
# The chains of `coverage` are cut short for speed, so they do not converge.
COVERAGE_OPTIONS = {"simulations": 10, "walkers": 16, "burn_in": 16, "steps": 4, "seed": 3}
IGNORE_NON_CONVERGENCE = pytest.mark.filterwarnings(r"ignore:.*\n.*simulation = .*Not converged")
METHODS = ["calibrate", "fit", "sobol-data", "sobol-posterior", "coverage"]


def compute_line(slope, is_faulty):
    return {"y1": slope, "y2": 2 * slope}


def compute_line_or_raise(slope, is_faulty):
    """Single points succeed, so that `coverage` can simulate its data before the fits fail."""
    if is_faulty.any() and len(slope) > 1:
        raise ZeroDivisionError(f"fault {is_faulty.max():g}")
    return compute_line(slope, is_faulty)


def build_model(function):
    return hrgx.Model(function, {"slope": (0, 10)}, fixed={"is_faulty": 0}, vectorized=True)


def build_line_data(is_lazy=False):
    runs = [hrgx.from_measurements({"y1": (slope, 0.1), "y2": (2 * slope, 0.1)}) for slope in (2, 7.123, 3)]
    data = xr.concat(runs, "run").assign_coords(RUNS)
    return data.chunk(run=1) if is_lazy else data


def run_method(method, function, faults, is_lazy=False):
    """Run a sweep of the model `function`, in which each fit has `is_faulty` fixed at its entry of `faults`."""
    data, model, fixed = build_line_data(is_lazy), build_model(function), {"is_faulty": xr.DataArray(faults, RUNS)}
    if method == "calibrate":
        return hrgx.calibrate(data, model, fixed=fixed, **SAMPLING)
    if method == "fit":
        return hrgx.fit(data, model, fixed=fixed)
    if method == "sobol-data":
        return hrgx.sobol(data, model, fixed=fixed, samples=16, seed=1)
    if method == "sobol-posterior":
        posterior = hrgx.calibrate(data, build_model(compute_line), fixed=fixed, **SAMPLING)
        return hrgx.sobol(posterior, model, samples=16, seed=1)
    return hrgx.coverage(data, model, fixed=fixed, **COVERAGE_OPTIONS)


@cache
def get_fault_free_result(method):
    return run_method(method, compute_line, [0, 1, 0])


def compute_with_warnings(build_result):
    """Return the computed result, and the text of all its FitWarnings."""
    with pytest.warns(hrgx.FitWarning) as records:
        result = build_result().compute(scheduler="synchronous")
    return result, "\n".join(str(record.message) for record in records)


@pytest.mark.parametrize("is_lazy", [False, True], ids=["eager", "lazy"])
@pytest.mark.parametrize("method", METHODS)
@IGNORE_NON_CONVERGENCE
def test_exception_in_one_fit_sets_its_status_and_does_not_affect_the_others(method, is_lazy):
    result, warning = compute_with_warnings(lambda: run_method(method, compute_line_or_raise, [0, 1, 0], is_lazy))
    xr.testing.assert_equal(result.drop_sel(run=1), get_fault_free_result(method).drop_sel(run=1))
    failed = result.sel(run=1)
    assert failed[{"calibrate": "slope", "fit": "slope", "coverage": "rank"}.get(method, "total")].isnull().all()
    assert all(status.endswith("ZeroDivisionError: fault 1") for status in failed["status"].values.flat)
    assert "ZeroDivisionError: fault 1" in warning


@pytest.mark.parametrize("method", METHODS)
def test_failure_warning_names_the_fit(method):
    _, warning = compute_with_warnings(lambda: run_method(method, compute_line_or_raise, [0, 1, 0]))
    assert "run = 1" in warning


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")
@pytest.mark.parametrize("method", METHODS)
def test_eager_sweep_raises_the_first_exception_if_all_fits_fail(method):
    with pytest.raises(ZeroDivisionError, match="fault 1"):
        run_method(method, compute_line_or_raise, [1, 2, 3])


@pytest.mark.parametrize("method", METHODS)
def test_lazy_sweep_only_warns_if_all_fits_fail(method):
    result, _ = compute_with_warnings(lambda: run_method(method, compute_line_or_raise, [1, 2, 3], is_lazy=True))
    assert (result["status"] != "ok").all()


@pytest.mark.parametrize("is_lazy", [False, True], ids=["eager", "lazy"])
def test_exception_in_a_batch_fails_only_the_fit_that_caused_it(is_lazy):
    def raise_at_second_minimum(slope, is_faulty):
        if (abs(slope - 7.123) < 1e-3).any():
            raise ZeroDivisionError("singular point")
        return compute_line(slope, is_faulty)

    data = build_line_data().chunk() if is_lazy else build_line_data()
    result, warning = compute_with_warnings(lambda: hrgx.fit(data, build_model(raise_at_second_minimum)))
    assert result["status"].values.tolist() == ["ok", "run = 1: ZeroDivisionError: singular point", "ok"]
    assert "run = 1: ZeroDivisionError" in warning
    expected = hrgx.fit(data, build_model(compute_line))
    xr.testing.assert_allclose(result.drop_sel(run=1), expected.compute().drop_sel(run=1), atol=1e-9)


def test_exception_while_simulating_fails_only_that_simulation():
    def raise_at_large_truth(slope, is_faulty):
        if len(slope) == 1 and slope[0] > 7:
            raise ZeroDivisionError("singular point")
        return compute_line(slope, is_faulty)

    data, model = build_line_data().sel(run=0), build_model(raise_at_large_truth)
    result, _ = compute_with_warnings(lambda: hrgx.coverage(data, model, **COVERAGE_OPTIONS))
    assert 0 < result["failed"] < 10


@pytest.mark.parametrize("method", METHODS[1:3])
def test_keyboard_interrupt_saves_the_finished_fits(method, monkeypatch, tmp_path):
    expected = get_fault_free_result(method)
    interrupt_fit(monkeypatch, "run = 1")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        run_method(method, compute_line, [0, 1, 0])
    (path,) = tmp_path.glob("*/interrupted.nc")
    saved = xr.load_dataset(path)
    xr.testing.assert_equal(saved.sel(run=0), expected.sel(run=0))
    assert saved["status"].sel(run=1) == "run = 1: interrupted"
