"""The outputs of single fits, their declared types, and their assembly into arrays over a sweep.

An output record is a frozen dataclass whose attributes are annotated with a `Field`.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from hrgx.labels import build_variable

LAZY_TEXT = "<U4000"  # a fixed width, so that a lazy variable need not be computed to learn its dtype
Columns = Mapping[str, Any]  # for each field, a NumPy or Dask array over (*sweep, *field dims)


class Field(NamedTuple):
    """The declaration of one variable of a single fit's output."""

    long_name: str
    dims: tuple[str, ...] = ()
    units: str = "1"
    dtype: DTypeLike = float


STATUS_FIELD = {"status": Field("ok, or why the fit failed", dtype=LAZY_TEXT)}


@cache
def _read_annotations(record_type: type) -> dict[str, Field]:
    return {name: hint.__metadata__[0] for name, hint in get_type_hints(record_type, include_extras=True).items()}


def get_fields(record_type: type, **placeholders: Sequence[str]) -> dict[str, Field]:
    """Return the fields of `record_type`, with each dimension named in `placeholders` replaced by those dimensions."""
    return {
        name: declared._replace(dims=tuple(dim for entry in declared.dims for dim in placeholders.get(entry, [entry])))
        for name, declared in _read_annotations(record_type).items()
    }


@dataclass(frozen=True)
class FitOutput:
    """The values of one fit by field name, or the `error` that prevented them. A scalar value fills its field."""

    values: Mapping[str, ArrayLike] = field(default_factory=dict)
    warning: str = ""
    error: str | None = None
    exception: Exception | None = None

    @classmethod
    def from_records(cls, *records: Any, warning: str = "") -> "FitOutput":
        """Merge output records, and mappings of the per-parameter arrays that a `Layout` names."""
        items = (vars(record) if is_dataclass(record) else record for record in records)
        return cls({name: value for item in items for name, value in item.items()}, warning)


class ColumnType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


def stack_outputs(types: Mapping[str, ColumnType], outputs: Sequence[FitOutput], shape: tuple[int, ...]) -> Columns:
    """Return columns over `shape`, in C order. A failed fit is NaN, False or empty, with its error in "status"."""
    columns = {}
    for name, (field_shape, dtype) in types.items():
        fill_value = {"f": np.nan, "b": False}.get(dtype.kind, "")
        column = np.full((len(outputs), *field_shape), fill_value, object if dtype == LAZY_TEXT else dtype)
        for index, output in enumerate(outputs):
            if name in STATUS_FIELD:
                column[index] = output.error or "ok"
            elif output.error is None:
                column[index, ...] = output.values[name]
        columns[name] = column.reshape(shape + field_shape)
    return columns


class Schema:
    """The `fields` of the outputs of a sweep along `dims`, and the coordinates of all their dimensions."""

    def __init__(self, dims: tuple[str, ...], fields: Mapping[str, Field], coords: Mapping[Any, Any]) -> None:
        self.dims, self.fields, self.coords = dims, fields, xr.Coordinates(coords)
        sizes: Mapping[Hashable, int] = self.coords.sizes
        shapes = {name: tuple(sizes[dim] for dim in entry.dims) for name, entry in fields.items()}
        self.types = {name: ColumnType(shapes[name], np.dtype(entry.dtype)) for name, entry in fields.items()}

    def build_variables(self, columns: Columns) -> dict[str, xr.Variable]:
        """Label NumPy or Dask `columns`."""
        variables = {}
        for name, column in columns.items():
            long_name, dims, units, _ = self.fields[name]
            variables[name] = build_variable((*self.dims, *dims), column, long_name, units)
        return variables

    def build_dataset(self, columns: Columns) -> xr.Dataset:
        return xr.Dataset(self.build_variables(columns), self.coords)
