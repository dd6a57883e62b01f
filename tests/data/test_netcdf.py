"""Reading and writing netCDF files."""

import pickle
import subprocess
import sys

import pytest
import xarray as xr

import hrgx


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda data: data.stack(datum=["energy", "species"]), "reset_index"),
        (lambda data: data.rename(value="-value"), "-value"),
        (lambda data: data.rename(value="p/pi"), "p/pi"),
        (lambda data: data.assign_attrs(cuts={"pt": 1}), "cuts"),
    ],
)
def test_unstorable_dataset_is_an_input_error(modify, message, central, tmp_path):
    with pytest.raises(hrgx.InputError, match=f"(?s)netCDF cannot store.*{message}"):
        hrgx.save(modify(central), tmp_path / "data.nc")
    assert not list(tmp_path.iterdir())


def test_automatic_chunks(central, tmp_path):
    hrgx.save(central, tmp_path / "data.nc")
    with hrgx.open_dataset(tmp_path / "data.nc", chunks="auto") as lazy:
        assert lazy["value"].chunks
        xr.testing.assert_equal(pickle.loads(pickle.dumps(lazy)).compute(), central)


def test_threads_save_open_and_read_lazily(tmp_path):
    """In a subprocess, since the failure is a crash of the interpreter."""
    script = f"""
import concurrent.futures, hrgx
data = hrgx.open_dataset("central")[["value", "sys"]].reset_coords(drop=True)
hrgx.save(data, path := f"{tmp_path}/lazy.nc")
lazy = hrgx.open_dataset(path, chunks=dict(energy=1, species=3))
def read_or_copy(index):
    if index % 2:
        return lazy.compute().equals(data)
    hrgx.save(data, path := f"{tmp_path}/{{index}}.nc")
    return hrgx.open_dataset(path).equals(data)
assert all(concurrent.futures.ThreadPoolExecutor(4).map(read_or_copy, range(40)))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
