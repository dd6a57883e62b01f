"""The option `checkpoint=` of calibrate, fit, sobol and coverage."""

import subprocess
import sys
from functools import partial, partialmethod
from types import SimpleNamespace

import dask
import emcee
import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.checkpoint import CheckpointStore
from hrgx.stats.sampling.sampler import Sampler
from hrgx.sweeps.runner import SweepTask


def test_killed_run_resumes_to_identical_values(central, tmp_path, monkeypatch):
    options = {"walkers": 32, "steps": 320, "draws": 320, "ess": 100, "progress": False}
    script = f"""
import os, secrets, signal, hrgx
from hrgx.stats.sampling.sampler import Sampler
run_segment = Sampler.run_segment
def run_segment_or_exit(self, *arguments, **keywords):
    if self.segment_count == 19:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return run_segment(self, *arguments, **keywords)
Sampler.run_segment = run_segment_or_exit
secrets.randbits = lambda bits: 7  # the random seed, which the resumed run must read from the checkpoint
hrgx.open_dataset("central").sel(energy=39).calibrate(checkpoint={str(tmp_path)!r}, **{options})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode != 0
    stored_segment_count = len(list(tmp_path.glob("*/part-0/segment-*.npz")))
    assert stored_segment_count == 19

    segment_calls, sample = [], emcee.EnsembleSampler.sample
    monkeypatch.setattr(
        emcee.EnsembleSampler,
        "sample",
        lambda *arguments, **keywords: segment_calls.append(1) or sample(*arguments, **keywords),
    )
    data = central.sel(energy=39)
    resumed = data.calibrate(checkpoint=tmp_path, **options)
    resumed_segment_count = len(segment_calls)
    unincomplete = data.calibrate(seed=int(np.load(tmp_path / "seed.npz")["seed_"]), **options)
    xr.testing.assert_identical(resumed, unincomplete)
    assert len(segment_calls) - 2 * resumed_segment_count == stored_segment_count


def test_posterior_checkpoint_is_not_reused_for_other_data_or_settings(
    central, fast_sampling_options, tmp_path, monkeypatch
):
    runs, run = [], Sampler.run_until_converged
    monkeypatch.setattr(Sampler, "run_until_converged", lambda *arguments: runs.append(1) or run(*arguments))
    data, options = central.sel(energy=39), fast_sampling_options | {"checkpoint": tmp_path}
    assert data.calibrate(**options).identical(data.calibrate(**options))
    assert len(runs) == 1
    data.assign(sys=data["sys"] * 1.001).calibrate(**options)
    data.calibrate(priors={"T": (30, 219)}, **options)
    data.calibrate(hrgx.HRG(hrgx.open_catalog(max_mass=2500)), **options)
    data.calibrate(**options | {"ess": 201})
    assert len(runs) == 5


SAMPLING = {"walkers": 64, "ess": 200, "seed": 3}
# The chains of `coverage` are cut short for speed, so they do not converge.
COVERAGE_OPTIONS = {"simulations": 10, "walkers": 16, "burn_in": 16, "steps": 4, "seed": 3}
IGNORE_NON_CONVERGENCE = pytest.mark.filterwarnings(r"ignore:.*\n.*simulation = .*Not converged")
METHODS = ["calibrate", "fit", "sobol-data", "sobol-posterior", "coverage"]


def build_model(factor=2):
    """All of these models have the same name and parameters, like a function that a user edits between runs."""
    return hrgx.Model(lambda slope: {"y1": slope, "y2": factor * slope}, {"slope": (0, 10)}, vectorized=True)


def build_data(error=0.1):
    runs = [hrgx.from_measurements({"y1": (slope, error), "y2": (2 * slope, error)}) for slope in (2, 3)]
    return xr.concat(runs, "run").assign_coords(run=[0, 1])


def prepare_method(method, data):
    """Return `method` as a function of the model and further options."""
    if method == "calibrate":
        return partial(hrgx.calibrate, data, **SAMPLING)
    if method == "fit":
        return partial(hrgx.fit, data)
    if method == "coverage":
        return partial(hrgx.coverage, data.sel(run=0), **COVERAGE_OPTIONS)
    source = data if method == "sobol-data" else hrgx.calibrate(data, build_model(), **SAMPLING).compute()
    return partial(hrgx.sobol, source, samples=16, seed=1)


@pytest.fixture
def batch_log(monkeypatch):
    """Counts the fits that complete in any sweep task. The batch after `interrupt_after` of them is interrupted."""
    log = SimpleNamespace(fit_count=0, interrupt_after=None)

    def run_and_count(task, run_batch, fits, *arguments):
        if log.fit_count == log.interrupt_after:
            raise KeyboardInterrupt
        log.fit_count += len(fits)
        return run_batch(task, fits, *arguments)

    for task_type in SweepTask.__subclasses__():
        monkeypatch.setattr(task_type, "run_batch", partialmethod(run_and_count, task_type.run_batch))
    with dask.config.set(scheduler="synchronous"):
        yield log


def count_fits(batch_log, run, *arguments, **options):
    batch_log.fit_count = 0
    run(*arguments, **options).compute()
    return batch_log.fit_count


@pytest.mark.parametrize("method", METHODS)
@IGNORE_NON_CONVERGENCE
def test_second_call_computes_nothing_and_returns_an_identical_dataset(method, batch_log, tmp_path):
    run = prepare_method(method, build_data())
    expected = run(build_model())
    xr.testing.assert_identical(run(build_model(), checkpoint=tmp_path), expected)
    batch_log.fit_count = 0
    restored = run(build_model(), checkpoint=tmp_path)
    assert batch_log.fit_count == 0
    xr.testing.assert_identical(restored, expected)
    assert restored.dtypes == expected.dtypes


@pytest.mark.parametrize("method", ["calibrate", "fit", "sobol-data"])
def test_lazy_sweep_reads_the_checkpoint_of_an_eager_one(method, batch_log, tmp_path):
    expected = prepare_method(method, build_data())(build_model(), checkpoint=tmp_path)
    batch_log.fit_count = 0
    lazy = prepare_method(method, build_data().chunk(run=1))(build_model(), checkpoint=tmp_path)
    xr.testing.assert_identical(lazy.compute(), expected)
    assert batch_log.fit_count == 0


@pytest.mark.parametrize("method", ["calibrate", "sobol-data", "coverage"])
@IGNORE_NON_CONVERGENCE
def test_random_seed_is_restored_from_the_checkpoint(method, monkeypatch, tmp_path):
    seeds = iter([3, 4])
    monkeypatch.setattr("secrets.randbits", lambda bits: next(seeds))
    run = partial(prepare_method(method, build_data()), build_model(), seed=None, checkpoint=tmp_path)
    xr.testing.assert_identical(run(), run())


@pytest.mark.parametrize("method", ["calibrate", "coverage"])
def test_restored_fit_warns_of_non_convergence_again(method, batch_log, tmp_path):
    run, fit_counts = prepare_method(method, build_data()), []
    for _ in range(2):
        with pytest.warns(hrgx.FitWarning, match="run = 0.*Not converged"):
            fit_counts.append(count_fits(batch_log, run, build_model(), steps=4, ess=10_000, checkpoint=tmp_path))
    assert fit_counts[0] > fit_counts[1] == 0


@pytest.mark.parametrize("method", METHODS)
@IGNORE_NON_CONVERGENCE
def test_checkpoint_is_not_reused_for_other_data_options_or_function(method, batch_log, tmp_path):
    run, run_other_data = (
        partial(prepare_method(method, build_data(error)), checkpoint=tmp_path) for error in (0.1, 0.11)
    )
    fit_count = count_fits(batch_log, run, build_model())
    assert fit_count > 0
    assert count_fits(batch_log, run_other_data, build_model()) == fit_count
    assert count_fits(batch_log, run, build_model(), priors={"slope": (0, 9)}) == fit_count
    assert count_fits(batch_log, run, build_model(factor=2.001)) == fit_count
    if method != "fit":
        assert count_fits(batch_log, run, build_model(), seed=5) == fit_count


def test_checkpoint_is_not_reused_if_the_function_changes_an_unfitted_output(tmp_path):
    data = build_data()
    data["fitted"] = data["observable"] == "y1"
    hrgx.fit(data, build_model(), checkpoint=tmp_path)
    actual = hrgx.fit(data, build_model(factor=3), checkpoint=tmp_path)
    np.testing.assert_allclose(actual["predicted"].sel(datum="y2"), [6, 9], rtol=1e-4)


@pytest.mark.parametrize("method", ["calibrate", "coverage"])
@IGNORE_NON_CONVERGENCE
def test_checkpoint_is_not_reused_for_another_emulator(method, batch_log, tmp_path):
    first, second = (
        hrgx.Emulator.train(hrgx.design(build_model(), points=30, seed=seed), log=False) for seed in (1, 2)
    )
    run = partial(prepare_method(method, build_data()), build_model(), checkpoint=tmp_path)
    fit_count = count_fits(batch_log, run)
    fit_counts = [count_fits(batch_log, run, emulator=emulator) for emulator in (first, second, first)]
    assert fit_counts == [fit_count, fit_count, 0]


@pytest.mark.parametrize("method", METHODS)
@IGNORE_NON_CONVERGENCE
def test_interrupted_sweep_resumes_with_only_the_unfinished_fits(method, batch_log, tmp_path):
    data = build_data()
    data["fitted"] = (data["run"] == 0) | (data["observable"] == "y1")  # so that `fit` runs two batches
    run = partial(prepare_method(method, data), build_model())
    batch_log.fit_count = 0
    expected, fit_count = run(), batch_log.fit_count
    batch_log.fit_count, batch_log.interrupt_after = 0, 1
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path)
    batch_log.interrupt_after = None
    xr.testing.assert_identical(run(checkpoint=tmp_path), expected)
    assert batch_log.fit_count == fit_count


@pytest.mark.parametrize("name", ["file", "allow_pickle"])
def test_entry_may_hold_an_array_named_like_an_argument_of_savez(name, tmp_path):
    store = CheckpointStore.open(tmp_path)
    store.write_entry("key", {name: 1.5})
    assert store.read_entry("key") == {name: 1.5}


def test_entry_with_any_damaged_byte_is_absent(tmp_path):
    store, path = CheckpointStore.open(tmp_path), tmp_path / "key.npz"
    store.write_entry("key", {"values": [1.5, 2.5]})
    content = path.read_bytes()
    assert "key" in store
    for index in range(len(content)):
        for damaged in (content[:index], content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]):
            path.write_bytes(damaged)
            assert store.read_entry("key") is None


def test_damaged_checkpoint_is_recomputed(tmp_path):
    run = partial(prepare_method("calibrate", build_data()), build_model(), checkpoint=tmp_path)
    expected = run()
    for path in tmp_path.rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:1000])
    xr.testing.assert_identical(run(), expected)


def test_checkpoint_is_not_reused_if_the_function_changes_only_in_a_tail(tmp_path):
    settings, data = {"limit": 2.1}, hrgx.from_measurements({"y": (2, 0.2)})
    model = hrgx.Model(lambda x: {"y": np.where(x < settings["limit"], x, np.nan)}, {"x": (0, 4)}, vectorized=True)
    assert data.calibrate(model, checkpoint=tmp_path, **SAMPLING)["x"].max() < 2.1
    settings["limit"] = 2.5
    assert data.calibrate(model, checkpoint=tmp_path, **SAMPLING)["x"].max() > 2.3
