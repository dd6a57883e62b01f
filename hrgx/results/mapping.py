"""Applies an analysis to each fit of a result, lazily if the result is lazy."""

import itertools
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array, build_object_array
from hrgx.labels import Coordinates
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, get_fit_dims, iterate_fits, read_models
from hrgx.results.mixture import is_mixture, refuse_mixture, split_mixture
from hrgx.results.validation import validate_result
from hrgx.stats.threads import limit_blas_threads
from hrgx.sweeps.outputs import Columns, ColumnType, Field, FitOutput, Schema, stack_outputs
from hrgx.sweeps.runner import report_failures

Fields = Mapping[str, Field]
DatasetFunction = Callable[[xr.Dataset], FitOutput]
FitFunction = Callable[[StoredFit], FitOutput]


@dataclass(frozen=True)
class _Analysis:
    function: DatasetFunction
    types: Mapping[str, ColumnType]

    @limit_blas_threads()
    def compute_columns(self, result: xr.Dataset, is_whole_sweep: bool) -> Columns:
        statuses, fits = map(str, result["status"].values.flat), iterate_fits(result)
        pairs = zip(statuses, fits, strict=True)
        outputs = [self.function(fit) if status == "ok" else FitOutput(error=status) for status, fit in pairs]
        report_failures(outputs, is_whole_sweep)
        return stack_outputs(self.types, outputs, result["status"].shape)

    def compute_chunk(self, lazy_dims: Mapping[str, Any], is_bundled: bool, eager: Any, *blocks: Any) -> np.ndarray:
        """`blocks` are those of the lazy variables or, if `is_bundled`, one block that holds all their columns."""
        eager = eager.item() if isinstance(eager, np.ndarray) else eager  # Dask unwraps a zero-dimensional array
        columns = blocks[0].item() if is_bundled else dict(zip(lazy_dims, blocks, strict=True))
        chunk = eager.assign({name: xr.Variable(dims, columns[name]) for name, dims in lazy_dims.items()})
        return build_object_array([self.compute_columns(chunk, is_whole_sweep=False)], (1,) * chunk["status"].ndim)


def _map_lazily(result: xr.Dataset, lazy: Mapping[str, xr.Variable], analysis: _Analysis) -> Columns:
    import dask.array as da

    from hrgx.sweeps.lazy import LazyOutputs, get_source

    dims, status = get_fit_dims(result), result["status"].data
    outputs, _ = get_source(status) or (None, None)
    is_bundled = all(get_source(variable.data) == (outputs, name) for name, variable in lazy.items())
    if outputs and is_bundled:  # the unmodified output of a sweep: read its blocks, not one task per variable
        chunks, arguments = outputs.chunks, [outputs.blocks, dims]
    else:
        chunks, arguments = tuple((1,) * size for size in status.shape), []
        for variable in lazy.values():
            arguments += [variable.chunk({dim: 1 if dim in dims else -1 for dim in variable.dims}).data, variable.dims]
    slices = [[slice(*pair) for pair in itertools.pairwise(np.cumsum((0, *sizes)).tolist())] for sizes in chunks]
    eager = result.drop_vars(lazy)
    parts = [eager.isel(dict(zip(dims, key, strict=True)), missing_dims="ignore") for key in itertools.product(*slices)]
    meta, name = np.empty((0,) * len(dims), object), f"hrgx-analysis-{uuid.uuid4().hex}"
    source = da.from_array(build_object_array(parts, tuple(map(len, chunks))), 1, name=False, meta=meta)
    function = partial(analysis.compute_chunk, {name: variable.dims for name, variable in lazy.items()}, is_bundled)
    blocks = da.blockwise(function, dims, source, dims, *arguments, concatenate=True, name=name, meta=meta)
    outputs = LazyOutputs(blocks, chunks, analysis.types)
    return {column: outputs.extract_column(column, grouped=False) for column in analysis.types}


def map_datasets(result: xr.Dataset, function: DatasetFunction, fields: Fields, coords: Coordinates) -> xr.Dataset:
    """Apply `function` to the Dataset of each fit, and gather its `fields` along the sweep. Failed fits stay NaN.

    `coords` are those of the dimensions of `fields` that `result` lacks, or has with other labels.
    """
    dims = get_fit_dims(result := validate_result(result))
    inherited_dims = {*dims, *(dim for field in fields.values() for dim in field.dims)} - set(coords)
    inherited = {name: coord.variable for name, coord in result.coords.items() if set(coord.dims) <= inherited_dims}
    schema = Schema(dims, fields, {**inherited, **coords})
    analysis = _Analysis(function, schema.types)
    lazy = {str(name): variable for name, variable in result.variables.items() if variable.chunks is not None}
    table = schema.build_dataset(
        _map_lazily(result, lazy, analysis) if lazy else analysis.compute_columns(result, True)
    )
    is_joint_scan = "energy" in table.coords and table["energy"].dims == ("centrality",)
    return table.set_xindex("energy") if is_joint_scan and "energy" not in table.xindexes else table


def _apply_to_stored_fit(function: FitFunction, model: Model | None, dataset: xr.Dataset) -> FitOutput:
    return function(StoredFit.from_dataset(dataset, model))


def evaluate_draws(dataset: xr.Dataset, model: Model | None, function: Callable[[StoredFit], Array]) -> Array:
    """Return `function`, an array (..., *sample dimensions), of a single fit. In a mixture each draw uses its model."""
    if not is_mixture(dataset):
        return function(StoredFit.from_dataset(dataset, model))
    parts = [(mask, function(StoredFit.from_dataset(part, model))) for mask, part in split_mixture(dataset)]
    mask, first = parts[0]
    if not mask.ndim:
        return first
    values = np.empty((*first.shape[:-1], *mask.shape))
    for mask, part_values in parts:
        values[..., mask] = part_values
    return values


def map_fits(
    result: xr.Dataset,
    function: FitFunction,
    fields: Fields,
    coords: Coordinates | None = None,
    model: Model | None = None,
) -> xr.Dataset:
    """Like `map_datasets`, for a function of each fit's context. `model` is the user's argument of that name."""
    refuse_mixture(result := validate_result(result))
    read_models(result, model)
    return map_datasets(result, partial(_apply_to_stored_fit, function, model), fields, coords or {})
