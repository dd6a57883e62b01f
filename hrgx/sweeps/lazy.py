"""The outputs of a lazy sweep as Dask arrays, with a graph of a few tasks per fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partialmethod
from typing import Any

import dask.array as da
import numpy as np

from hrgx.sweeps.outputs import ColumnType

_MAX_GROUP_BYTES = 2**25
_MAX_GROUP_FITS = 32
_MIN_GROUPED_CHUNKS = 8  # with fewer, the graph is small anyway


def _concatenate_column(blocks: np.ndarray, column: str, dtype: np.dtype, axis: int = 0) -> np.ndarray:
    if blocks.size == 1:
        return blocks.item()[column].astype(dtype, copy=False)
    parts = [_concatenate_column(blocks[row, ...], column, dtype, axis + 1) for row in range(len(blocks))]
    return np.concatenate(parts, axis)


@dataclass(frozen=True, eq=False)
class LazyOutputs:
    """`blocks` is an object array with one task and one element, the `Columns`, for each of the sweep's `chunks`."""

    blocks: da.Array
    chunks: tuple[tuple[int, ...], ...]
    types: Mapping[str, ColumnType]

    @cached_property
    def _grouped_blocks(self) -> da.Array:
        if self.blocks.size < _MIN_GROUPED_CHUNKS:
            return self.blocks
        fit_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in self.types.values())
        budget = min(_MAX_GROUP_BYTES // (fit_bytes or 1), _MAX_GROUP_FITS) // math.prod(map(max, self.chunks))
        group_shape: list[int] = []
        for length in reversed(self.blocks.shape):
            group_shape.insert(0, min(length, max(budget // math.prod(group_shape), 1)))
        return self.blocks.rechunk(tuple(group_shape), method="tasks")

    def extract_column(self, name: str, grouped: bool) -> da.Array:
        """Return one column, with one task per chunk of the sweep or, if `grouped`, per group of adjacent chunks."""
        (shape, dtype), blocks = self.types[name], self._grouped_blocks if grouped else self.blocks
        chunks = [
            tuple(np.add.reduceat(sizes, np.cumsum((0, *counts[:-1]))).tolist())
            for sizes, counts in zip(self.chunks, blocks.chunks, strict=True)
        ]
        ndim = blocks.ndim + len(shape)
        layout = {"chunks": (*chunks, *((size,) for size in shape)), "new_axis": list(range(blocks.ndim, ndim))}
        return blocks.map_blocks(_concatenate_column, name, dtype, meta=np.empty((0,) * ndim, dtype), **layout)

    def build_columns(self) -> dict[str, Any]:
        """Return each column as a `ColumnArray`."""
        columns = {name: (self.extract_column(name, True), self.extract_column(name, False)) for name in self.types}
        return {name: ColumnArray(*pair, len(self.chunks), (self, name)) for name, pair in columns.items()}


class _DaskArrayEquivalent(type):
    """Makes a subclass equal to `da.Array`: older xarray computes a Dataset only if its arrays' types are all equal."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is da.Array

    def __hash__(cls) -> int:
        return hash(da.Array)


class ColumnArray(da.Array, metaclass=_DaskArrayEquivalent):
    """An array over a sweep whose chunks span many fits, since each chunk of each of some 30 variables costs a task.

    It carries an equal array with the sweep's own chunks. Indexing and arithmetic apply to both, and a selection along
    the first `sweep_ndim` axes keeps only that one, so that computing it runs only the selected fits. Any other
    operation gives a plain Dask array of the same values, with the large chunks.
    """

    _grouped: da.Array
    _ungrouped: da.Array
    _sweep_ndim: int
    _source: tuple[LazyOutputs, str] | None

    def __new__(cls, grouped: da.Array, ungrouped: da.Array, sweep_ndim: int, source: Any = None) -> "ColumnArray":
        self = super().__new__(cls, grouped.dask, grouped.name, grouped.chunks, meta=grouped._meta)
        self._grouped, self._ungrouped, self._sweep_ndim, self._source = grouped, ungrouped, sweep_ndim, source
        return self

    def _apply_to_both(self, method: str, *arguments: Any, **options: Any) -> Any:
        grouped, ungrouped = zip(*map(_split_array, (self, *arguments)), strict=True)
        result, sweep_axes = getattr(da.Array, method)(*ungrouped, **options), slice(self._sweep_ndim)
        if (
            method == "rechunk"
            or not isinstance(result, da.Array)
            or result.chunks[sweep_axes] != ungrouped[0].chunks[sweep_axes]
        ):
            return result
        return ColumnArray(getattr(da.Array, method)(*grouped, **options), result, self._sweep_ndim)


_OPERATORS = ("add", "sub", "mul", "truediv")
_METHODS = ("getitem", "array_ufunc", "neg", "pow", *_OPERATORS, *(f"r{name}" for name in _OPERATORS))
for _method in ("rechunk", *(f"__{name}__" for name in _METHODS)):
    setattr(ColumnArray, _method, partialmethod(ColumnArray._apply_to_both, _method))


def _split_array(value: Any) -> tuple[Any, Any]:
    """Return the grouped and the ungrouped form of `value`."""
    if not isinstance(value, ColumnArray):
        return value, value
    # Item assignment renames an array in place, and leaves both forms stale.
    return (value._grouped, value._ungrouped) if value.name == value._grouped.name else (value.copy(),) * 2


def get_source(array: object) -> tuple[LazyOutputs, str] | None:
    """Return the outputs and the column that `array` is, if it is an unmodified one."""
    return array._source if isinstance(array, ColumnArray) and array.name == array._grouped.name else None
