"""Saving to netCDF. A lazy Dataset is streamed through a checkpoint store, so that it never has to fit in memory."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from hrgx.arrays import build_object_array
from hrgx.checkpoint import CheckpointStore
from hrgx.data.netcdf import open_netcdf, write_netcdf
from hrgx.files import PathLike, check_writable, claim_work_directory

if TYPE_CHECKING:
    from dask.array import Array

BlockId = tuple[int, ...]
MAX_LOADED_BYTES = 2**27  # a streamed result up to this size is read back into memory, so that no file stays open
MAX_UNCHUNKED_BYTES = 2**24  # a variable up to this size is written in one piece, since each piece costs a millisecond


def _get_block_key(block_id: BlockId) -> str:
    return "-".join(["block", *map(str, block_id)])


def _write_block(store: CheckpointStore, is_bundled: bool, block: np.ndarray, block_id: BlockId = ()) -> np.ndarray:
    store.write_entry(_get_block_key(block_id), block.item() if is_bundled else {"values": block})
    return np.ones((1,) * len(block_id), bool)


def _read_block(store: CheckpointStore, is_bundled: bool, dtype: np.dtype, block_id: BlockId = ()) -> np.ndarray:
    if (entry := store.read_entry(key := _get_block_key(block_id))) is None:
        raise OSError(f"{key} is missing from {store.directory}, or damaged. All workers must share that directory.")
    if is_bundled:
        return build_object_array([entry], (1,) * len(block_id))
    # Dask can declare too small a width for strings, and a cast to it would truncate them.
    return entry["values"] if dtype.kind == "U" else entry["values"].astype(dtype)


def _route_through_store(array: "Array", store: CheckpointStore, is_bundled: bool) -> tuple["Array | None", "Array"]:
    """Return an array whose computation writes the blocks that `store` lacks, and one that reads all blocks back.

    The blocks of a bundled array each hold the `Columns` of one chunk of a sweep.
    """
    import dask.array as da

    meta = np.empty((0,) * array.ndim, bool)
    writer = array.map_blocks(partial(_write_block, store, is_bundled), chunks=(1,) * array.ndim, meta=meta)
    missing = [index for index in np.ndindex(array.numblocks) if _get_block_key(index) not in store]
    if len(missing) < array.npartitions:
        writer = writer.vindex[tuple(np.transpose(missing))] if missing else None
    read_block = partial(_read_block, store, is_bundled, array.dtype)
    return writer, da.map_blocks(read_block, chunks=array.chunks, dtype=array.dtype, meta=array._meta)


def _compute_to_store(data: xr.Dataset, store: CheckpointStore) -> xr.Dataset:
    """Compute what `store` lacks on the current scheduler, and return `data` as it is read from there.

    Workers write plain arrays because the netCDF library is safe neither in threads nor in processes.
    """
    import dask

    from hrgx.sweeps.lazy import LazyOutputs, get_source

    stored, writers = data.copy(), []
    stored_outputs: dict[LazyOutputs, LazyOutputs] = {}
    for index, (name, variable) in enumerate(data.variables.items()):
        if source := get_source(array := variable.data):
            outputs, column = source
            if outputs not in stored_outputs:
                writer, blocks = _route_through_store(outputs.blocks, store / str(index), is_bundled=True)
                stored_outputs[outputs] = replace(outputs, blocks=blocks)
                writers.append(writer)
            stored.variables[name].data = stored_outputs[outputs].extract_column(column, grouped=True)
        elif variable.chunks is not None:
            writer, stored.variables[name].data = _route_through_store(array, store / str(index), is_bundled=False)
            writers.append(writer)
    dask.compute(writers)
    for name, variable in stored.variables.items():
        is_small = variable.nbytes <= MAX_UNCHUNKED_BYTES or variable.dtype.kind in "OU"
        if variable.chunks is not None and is_small and not get_source(data.variables[name].data):
            variable.load(scheduler=dask.get)
    return stored


def save(data: xr.Dataset, path: PathLike) -> xr.Dataset:
    """Write `data` to a netCDF file and return what was stored. An existing file is replaced only on success.

    The path is checked before anything is computed. A lazy Dataset passes through a directory beside the file, which
    workers must be able to reach. After an interruption, saving the same Dataset again computes only what is missing.
    """
    target = check_writable(path)
    lazy = {name: variable.data for name, variable in data.variables.items() if variable.chunks is not None}
    if not lazy:
        write_netcdf(data.drop_encoding(), target)
        return data
    from dask.base import tokenize

    token = tokenize([(name, lazy[name].name if name in lazy else None) for name in data.variables])
    with claim_work_directory(target.with_name(f"{target.name}.parts-{token[:12]}")) as directory:
        try:
            write_netcdf(_compute_to_store(data.drop_encoding(), CheckpointStore(directory)), target)
        except BaseException as error:
            if any(directory.rglob("*.npz")):
                error.add_note(f"Finished blocks are in {directory}. Save the same result to the same path to resume.")
            raise
    if data.nbytes <= MAX_LOADED_BYTES:
        return open_netcdf(target)
    chunks = {dim: max(sizes) for variable in data.variables.values() for dim, sizes in variable.chunksizes.items()}
    return open_netcdf(target, chunks)
