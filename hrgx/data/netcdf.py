"""Reading and atomic writing of netCDF files."""

import threading
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from hrgx.errors import InputError
from hrgx.files import PathLike, replace_atomically
from hrgx.labels import index_energy_of_bins

FORMAT_VERSION = 2
# The netCDF library is not thread-safe, and xarray before 2026.12 does not lock all of its calls.
_NETCDF_LOCK = threading.RLock()


class _LazyReadLock:
    """Excludes both hrgx's and xarray's own calls of the netCDF library. It has no state, so it can be pickled."""

    def acquire(self, blocking: bool = True) -> bool:
        if not _NETCDF_LOCK.acquire(blocking):
            return False
        is_acquired = False
        try:
            return (is_acquired := NETCDF4_PYTHON_LOCK.acquire(blocking))
        finally:
            if not is_acquired:
                _NETCDF_LOCK.release()

    def release(self, *exception_info: object) -> None:
        NETCDF4_PYTHON_LOCK.release()
        _NETCDF_LOCK.release()

    __enter__, __exit__ = acquire, release


def _open_lazily(path: Path, chunks: Any, options: dict[str, Any]) -> xr.Dataset:
    import dask

    data = xr.open_dataset(path, chunks=chunks, lock=_LazyReadLock(), **options)
    for variable in data.variables.values():
        if variable.dtype == object and variable.chunks is not None:  # Dask cannot size strings, and they are small
            variable.load(scheduler=dask.get)
    return data


def open_netcdf(path: Path, chunks: Any = None) -> xr.Dataset:
    """Load `path`, or open it lazily with `chunks`. A format newer than `FORMAT_VERSION` is an error."""
    # xarray caches file handles by path and options, so a replaced file would be read through the stale handle.
    # `clobber` has no effect on reading; here it makes the cache key depend on the version of the file.
    options: dict[str, Any] = {"engine": "netcdf4", "clobber": path.stat().st_ino + path.stat().st_mtime_ns}
    try:
        with _NETCDF_LOCK:
            data = xr.load_dataset(path, **options) if chunks is None else _open_lazily(path, chunks, options)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as netCDF: {error}") from None
    version = data.attrs.get("hrgx_format", FORMAT_VERSION)
    if not str(version).isdigit() or int(version) > FORMAT_VERSION:
        data.close()
        raise InputError(f"{path} has format version {version}; this hrgx reads up to {FORMAT_VERSION}. Upgrade hrgx.")
    indexed = index_energy_of_bins(data)  # netCDF stores only the indexes of dimensions
    if indexed is not data and chunks is not None:
        indexed.set_close(data.close)
    return indexed


def _use_synchronous_scheduler() -> AbstractContextManager[object]:
    """Under a cluster xarray would reopen the file for every block, and in threads it would bypass `_NETCDF_LOCK`."""
    import dask

    return dask.config.set(scheduler=dask.get)  # given by name, it makes Dask 2025.1 warn of an active cluster


def write_netcdf(data: xr.Dataset | xr.DataTree, path: PathLike) -> None:
    """Write `data`; an existing file at `path` is replaced only on success."""
    nodes = [node.dataset for node in data.subtree] if isinstance(data, xr.DataTree) else [data]
    for dim, index in (item for node in nodes for item in node.indexes.items()):
        if index.nlevels > 1:
            raise InputError(f"netCDF cannot store the stacked dimension {dim!r}. Use .unstack() or .reset_index().")
    is_lazy = any(variable.chunks is not None for node in nodes for variable in node.variables.values())
    with replace_atomically(path) as temporary_path, _NETCDF_LOCK:
        try:
            with _use_synchronous_scheduler() if is_lazy else nullcontext():
                data.to_netcdf(temporary_path, engine="netcdf4")
        except (RuntimeError, ValueError, TypeError, AttributeError) as error:  # the last is for an attribute's name
            if "HDF error" in str(error):  # the netCDF library's message for every failed write
                raise OSError(f"Cannot write {path} ({error}). Is the disk full?") from error
            raise InputError(f"Cannot write {path}, because netCDF cannot store this Dataset: {error}") from error
