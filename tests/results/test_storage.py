"""Saving eager and lazy Datasets to netCDF."""

import os

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.fitting.posterior import PosteriorSampler


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Port .* is already in use")
def test_distributed_cluster_writes_the_same_values(three_energies, fast_sampling_options, eager_posterior, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        stored = three_energies.chunk(energy=1).calibrate(**fast_sampling_options).hrgx.save(tmp_path / "sweep.nc")
    xr.testing.assert_equal(stored, eager_posterior)


def test_to_netcdf_samples_each_fit_once(
    three_energies, fast_sampling_options, eager_posterior, sampled_labels, tmp_path
):
    three_energies.chunk(energy=1).calibrate(**fast_sampling_options).to_netcdf(tmp_path / "result.nc")
    assert len(sampled_labels) == 3
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "result.nc"), eager_posterior)


def test_failed_save_preserves_the_existing_file_and_resumes(
    three_energies, fast_sampling_options, eager_posterior, sampled_labels, monkeypatch, tmp_path
):
    path = tmp_path / "result.nc"
    path.write_text("previous contents")
    lazy = three_energies.chunk(energy=1).calibrate(**fast_sampling_options)

    def raise_disk_full(self, target, **options):
        target.write_text("truncated")
        raise OSError(28, "No space left on device")

    with pytest.raises(hrgx.InputError, match="Cannot write"):
        lazy.hrgx.save(tmp_path / "missing" / "result.nc")
    assert sampled_labels == []
    with monkeypatch.context() as patched:
        patched.setattr(xr.Dataset, "to_netcdf", raise_disk_full)
        for result in (eager_posterior, lazy):
            with pytest.raises(OSError, match="No space"):
                result.hrgx.save(path)
    assert path.read_text() == "previous contents"
    xr.testing.assert_equal(lazy.hrgx.save(path), eager_posterior)
    assert len(sampled_labels) == 3
    assert os.listdir(tmp_path) == ["result.nc"]


def test_large_result_stays_on_disk_and_can_be_overwritten(
    three_energies, fast_sampling_options, eager_posterior, monkeypatch, tmp_path
):
    monkeypatch.setattr("hrgx.results.storage.MAX_LOADED_BYTES", 0)
    monkeypatch.setattr("hrgx.results.storage.MAX_UNCHUNKED_BYTES", 1000)
    with eager_posterior.chunk(energy=1).hrgx.save(tmp_path / "large.nc") as stored:
        assert stored["T"].chunks
        assert repr(stored.hrgx.summary()) == repr(eager_posterior.hrgx.summary())
        eager_posterior.isel(energy=[0]).hrgx.save(tmp_path / "large.nc")
        assert hrgx.open_dataset(tmp_path / "large.nc").sizes["energy"] == 1
        np.testing.assert_array_equal(stored["T"], eager_posterior["T"])


def test_interrupted_save_of_a_sweep_resumes_with_only_the_missing_fits(
    three_energies, fast_sampling_options, eager_posterior, sampled_labels, monkeypatch, tmp_path
):
    def save_sweep():
        return three_energies.chunk(energy=1).calibrate(**fast_sampling_options).hrgx.save(tmp_path / "result.nc")

    sample_fit = PosteriorSampler.sample_fit

    def interrupt_third_fit(*arguments):
        if len(sampled_labels) == 2:
            raise KeyboardInterrupt
        return sample_fit(*arguments)

    with monkeypatch.context() as patched, dask.config.set(scheduler="synchronous"):
        patched.setattr(PosteriorSampler, "sample_fit", interrupt_third_fit)
        with pytest.raises(KeyboardInterrupt) as interrupt:
            save_sweep()
    (parts_directory,) = tmp_path.iterdir()
    assert str(parts_directory) in interrupt.value.__notes__[0]
    xr.testing.assert_equal(save_sweep(), eager_posterior)
    assert len(sampled_labels) == len(set(sampled_labels)) == 3
    assert os.listdir(tmp_path) == ["result.nc"]


@pytest.mark.parametrize(("shape", "chunks"), [((7,), 2), ((5, 3), (2, 2))], ids=["1d", "2d"])
def test_interrupted_save_of_a_dask_array_resumes_with_only_the_missing_blocks(shape, chunks, tmp_path):
    values, computed_blocks, interrupt_after = np.arange(float(np.prod(shape))).reshape(shape), [], 2

    def negate_block(block):
        if len(computed_blocks) == interrupt_after:
            raise KeyboardInterrupt
        computed_blocks.append(block.flat[0])
        return -block

    array = da.from_array(values, chunks).map_blocks(negate_block, meta=np.empty((0,) * len(shape)))
    lazy = xr.Dataset({"negated": (("x", "y")[: len(shape)], array)})
    with dask.config.set(scheduler="synchronous"), pytest.raises(KeyboardInterrupt):
        hrgx.save(lazy, tmp_path / "array.nc")
    interrupt_after = None
    np.testing.assert_array_equal(hrgx.save(lazy, tmp_path / "array.nc")["negated"], -values)
    assert len(computed_blocks) == len(set(computed_blocks)) == array.npartitions
    assert os.listdir(tmp_path) == ["array.nc"]


def test_save_completes_although_another_save_to_its_path_overlaps(tmp_path):
    path, overlapping_results = tmp_path / "array.nc", []

    def run_second_save(block):
        if not overlapping_results:
            overlapping_results.append(None)
            overlapping_results.append(hrgx.save(lazy, path))
        return block

    lazy = xr.Dataset({"values": ("x", da.arange(4.0, chunks=1).map_blocks(run_second_save, meta=np.empty(0)))})
    with dask.config.set(scheduler="synchronous"):
        for stored in (hrgx.save(lazy, path), overlapping_results[1]):
            assert stored["values"].values.tolist() == [0, 1, 2, 3]
    assert os.listdir(tmp_path) == ["array.nc"]
