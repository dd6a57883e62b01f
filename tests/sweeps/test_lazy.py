"""Lazy sweeps: the size of the graph, which fits a computation runs, and agreement with eager sweeps."""

import copy
import pickle

import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.fitting.fit import _FitTask

RUN_COUNT = 64


def compute_line(offset, slope):
    return {f"y{x}": offset + slope * x for x in range(3)}


MODEL = hrgx.Model(compute_line, {"offset": (-100, 100), "slope": (-100, 100)}, vectorized=True)


def build_data(**sizes):
    """Return a sweep with the dimensions `sizes`, in which every fit has different values."""
    data = hrgx.from_measurements({"y0": (1, 0.1), "y1": (3.1, 0.1), "y2": (5, 0.1)})
    shape = tuple(sizes.values())
    shift = xr.DataArray(
        np.arange(np.prod(shape)).reshape(shape), {dim: np.arange(size) for dim, size in sizes.items()}
    )
    return data.assign(value=shift + data["value"])


def assert_same_values(lazy, expected):
    """The tolerance covers round-off, which depends on the size of a fit's batch."""
    xr.testing.assert_allclose(lazy.compute(), expected, rtol=1e-7, atol=1e-9)


@pytest.fixture
def fitted_labels(monkeypatch):
    """The label of each fit that is run."""
    labels, run_batch = [], _FitTask.run_batch

    def record_labels(task, fits, *arguments):
        labels.extend(fit.label for fit in fits)
        return run_batch(task, fits, *arguments)

    monkeypatch.setattr(_FitTask, "run_batch", record_labels)
    return labels


@pytest.fixture(scope="module")
def eager():
    return hrgx.fit(build_data(run=RUN_COUNT), MODEL)


@pytest.fixture
def lazy():
    return hrgx.fit(build_data(run=RUN_COUNT).chunk(run=1), MODEL)


@pytest.mark.parametrize("method", [hrgx.fit, hrgx.calibrate, hrgx.sobol])
@pytest.mark.parametrize("sizes", [{"run": 64}, {"run": 200}, {"run": 8, "trial": 8}, {"run": 33, "trial": 2}], ids=str)
def test_graph_has_fewer_than_five_tasks_per_fit(method, sizes):
    result = method(build_data(**sizes).chunk(dict.fromkeys(sizes, 1)), MODEL)
    assert len(result.__dask_graph__()) < 5 * result["status"].size


OPERATIONS = {
    "dataset": lambda result: result,
    "variable": lambda result: result["slope"],
    "arithmetic": lambda result: 2 * result["offset"] / result["slope_error"] - 1,
    "ufunc": lambda result: np.sqrt(result["chi2"]),
    "other-selection": lambda result: result["predicted"].isel(datum=[0, 2]),
    "chunk": lambda result: result.chunk(run=1),
    "predict": lambda result: hrgx.predict(result, model=MODEL),
    "predict-species": lambda result: hrgx.predict(result, ["y1"], model=MODEL),
    "predict-subset": lambda result: hrgx.predict(result.isel(run=slice(2, 60)), model=MODEL),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_selection_runs_only_the_selected_fits(operation, eager, lazy, fitted_labels):
    derived = OPERATIONS[operation](lazy)
    assert fitted_labels == []
    assert_same_values(derived.sel(run=[3, 40]), OPERATIONS[operation](eager).compute().sel(run=[3, 40]))
    assert sorted(fitted_labels) == ["run = 3", "run = 40"]


@pytest.mark.parametrize("reduction", ["sum", "mean", "std"])
def test_selection_after_a_reduction_runs_at_most_one_group(reduction, eager, lazy, fitted_labels):
    reduced, expected = (getattr(result["predicted"], reduction)("datum") for result in (lazy, eager))
    assert_same_values(reduced.sel(run=3), expected.sel(run=3))
    assert len(fitted_labels) <= 32


@pytest.mark.parametrize("consumer", ["compute", "to_netcdf", "save", "summary"])
def test_each_fit_runs_once(consumer, lazy, fitted_labels, tmp_path):
    {
        "compute": lazy.compute,
        "to_netcdf": lambda: lazy.to_netcdf(tmp_path / "result.nc"),
        "save": lambda: lazy.hrgx.save(tmp_path / "result.nc"),
        "summary": lazy.hrgx.summary,
    }[consumer]()
    assert len(fitted_labels) == len(set(fitted_labels)) == RUN_COUNT


SWEEPS = {
    "0d": ({}, {}),
    "1d": ({"run": 14}, {"run": (1, 3, 1, 1, 2, 1, 1, 1, 3)}),
    "2d": ({"run": 7, "trial": 5}, {"run": (1, 3, 1, 2), "trial": (2, 1, 2)}),
}
TRANSFORMS = {
    "none": lambda result: result,
    "pickle": lambda result: pickle.loads(pickle.dumps(result)),
    "deepcopy": copy.deepcopy,
    "transpose": lambda result: result.transpose(),
    "concat": lambda result: xr.concat([result, result], "copy"),
    "where": lambda result: result[["offset", "pull"]].where(result["offset"] > 3.5),
    "persist": lambda result: result.persist(),
    "assign": lambda result: result.assign(ratio=result["offset"] / result["slope"], alias=result["chi2"]),
}


@pytest.fixture(scope="module", params=SWEEPS)
def lazy_and_eager(request):
    sizes, chunks = SWEEPS[request.param]
    return hrgx.fit(build_data(**sizes).chunk(chunks), MODEL), hrgx.fit(build_data(**sizes), MODEL)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transformed_result_equals_the_eager_one(transform, lazy_and_eager, tmp_path):
    lazy, expected = map(TRANSFORMS[transform], lazy_and_eager)
    assert lazy["offset"].chunks is not None
    assert_same_values(lazy, expected)
    assert_same_values(lazy.hrgx.save(tmp_path / "result.nc"), expected)


@pytest.mark.parametrize("transform", [name for name in TRANSFORMS if name != "where"])
def test_analysis_of_a_transformed_result_equals_the_eager_one(transform, lazy_and_eager):
    assert_same_values(*(hrgx.predict(TRANSFORMS[transform](result), model=MODEL) for result in lazy_and_eager))


def test_item_assignment_is_visible_to_selections_and_save(lazy, tmp_path):
    lazy["slope"][3] = -1.0
    assert lazy["slope"].values[3] == -1
    assert lazy["slope"][3].values == -1
    assert lazy.hrgx.save(tmp_path / "result.nc")["slope"][3] == -1


def test_in_place_arithmetic_equals_the_eager_one(eager, lazy):
    lazy["slope"] *= 2
    assert_same_values(lazy["slope"], 2 * eager["slope"])
    assert_same_values(lazy["slope"][3], 2 * eager["slope"][3])


def test_derived_variable_has_the_chunks_of_its_dataset(lazy):
    assert sum(lazy.assign(ratio=lazy["offset"] / lazy["slope"]).chunks["run"]) == RUN_COUNT
