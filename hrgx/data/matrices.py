"""Matrices over all pairs of data, as labelled arrays.

A datum has one label on each *axis*: (centrality, species) for yields, (observable, temperature) for lattice data, and
(observable,) or (centrality, observable) for other measurements. The variable `correlation` spans the axes and their
copies with the suffix 2. Selections affect only the axes, so the copies are always indexed by label.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, product
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices
from hrgx.data import limits
from hrgx.data.schema import LATTICE_DIMS, YIELD_DIMS, get_data_attributes, is_lattice
from hrgx.errors import InputError
from hrgx.labels import build_attributes

DatumLabel = tuple[Any, ...]

CORRELATION = "correlation"


def get_matrix_origin(data: xr.Dataset) -> str:
    """Return "built-in" for a matrix propagated from built-in correlations, "user" for another, and "" for none."""
    return data.variables[CORRELATION].attrs.get("origin", "user") if CORRELATION in data.variables else ""


def get_axes(data: xr.Dataset) -> tuple[str, ...]:
    axes: tuple[str, ...] = YIELD_DIMS[1:]
    if is_lattice(data):
        axes = LATTICE_DIMS
    elif "observable" in data.coords and "species" not in data.coords:
        axes = ("centrality", "observable") if "centrality" in data.coords else ("observable",)
    if "value" not in data or not set(axes) <= set(data.coords):
        raise InputError(f"Correlations need a data set with `value` and the coordinates {' and '.join(axes)}.")
    return axes


def get_matrix_dims(axes: Sequence[str]) -> list[str]:
    return [*axes, *(f"{axis}2" for axis in axes)]


def get_labels(data: xr.Dataset | xr.DataArray, dim: str) -> list[Any]:
    return data[dim].values.ravel().tolist()


def get_sweep_dims(data: xr.Dataset) -> list[Hashable]:
    return [dim for dim in data["value"].dims if dim not in get_axes(data)]


def flatten_variable(data: xr.Dataset, variable: xr.Variable) -> np.ndarray:
    """Return `variable`, which has no sweep dimensions, in the order of `list_datum_labels`."""
    return variable.set_dims({axis: data[axis].size for axis in get_axes(data)}).values.ravel()


def iterate_fits(data: xr.Dataset) -> Iterator[xr.Dataset]:
    """Yield the data of each independent fit: one energy, and one label of every other sweep dimension."""
    sweep_dims = get_sweep_dims(data)
    for index in np.ndindex(*(data.sizes[dim] for dim in sweep_dims)):
        yield data.isel(dict(zip(sweep_dims, index, strict=True)))


def list_datum_labels(data: xr.Dataset, *, measured_only: bool = False) -> list[DatumLabel]:
    """Return the product of the axis labels. `measured_only` requires one fit's data and omits NaN values."""
    labels = list(product(*(get_labels(data, axis) for axis in get_axes(data))))
    if not measured_only:
        return labels
    return list(compress(labels, flatten_variable(data, data["value"].variable.notnull())))


def label_matrices(data: xr.Dataset, matrices: Sequence[Array], long_name: str) -> xr.DataArray:
    axes, sweep_dims = get_axes(data), get_sweep_dims(data)
    coords: dict[Hashable, Any] = {
        dim: (dim, data[axis].values.ravel(), get_data_attributes(axis))
        for dim, axis in zip(get_matrix_dims(axes), axes * 2, strict=True)
    }
    coords |= {dim: data[dim].variable for dim in sweep_dims if dim in data.coords}
    values = np.reshape(matrices, [data[dim].size for dim in (*sweep_dims, *axes, *axes)])
    return xr.DataArray(values, coords, [*sweep_dims, *get_matrix_dims(axes)], attrs=build_attributes(long_name))


def build_correlation_variable(data: xr.Dataset, matrices: Sequence[Array], origin: str = "user") -> xr.DataArray:
    """Build the variable to store in `data` from one matrix over `list_datum_labels` per item of `iterate_fits`."""
    array = label_matrices(data, matrices, "correlation of the systematic errors").assign_attrs(origin=origin)
    array = array.isel({axis: 0 for axis in get_axes(data) if axis not in data.dims}, drop=True)
    return array.drop_vars([dim for dim in array.dims if dim in data.dims], errors="ignore")


def build_datum_variable(data: xr.Dataset, name: str, arrays: Sequence[np.ndarray]) -> xr.Variable:
    """Build the variable `name` of `data` from one array over `list_datum_labels` per item of `iterate_fits`."""
    dims = [*get_sweep_dims(data), *get_axes(data)]
    variable = xr.Variable(dims, np.reshape(arrays, [data[dim].size for dim in dims]), get_data_attributes(name))
    return variable.isel({dim: 0 for dim in dims if dim not in data.dims}).transpose(*data["value"].dims)


def check_matrix_size(data: xr.Dataset) -> None:
    name, count = data.attrs.get("name", "the data"), math.prod(data[axis].size for axis in get_axes(data))
    limits.check_limit(name, count, limits.MAX_CORRELATED, "correlated data")
    limits.check_limit(name, data["value"].size * count, limits.MAX_CORRELATED**2 * 4, "matrix elements")


def expand_scalar_coords(array: xr.DataArray, dims: Sequence[str]) -> xr.DataArray:
    return array.expand_dims([dim for dim in dims if dim in array.coords and dim not in array.dims])


def _find_indices(array: xr.DataArray, dim: str, labels: Sequence[Any]) -> Indices:
    if not array.indexes[dim].is_unique:
        raise InputError(f"The correlation matrix has a duplicate label along {dim}.")
    indices = array.indexes[dim].get_indexer(labels)
    if (indices < 0).any():
        raise InputError(f"The correlation matrix has no {dim} {labels[int(indices.argmin())]!r}. Cover every datum.")
    return indices


def select_submatrix(array: xr.DataArray, axes: Sequence[str], axis_labels: list[list[Any]]) -> Array:
    """Return the (n, n) matrix for n data. `axis_labels` has one list of n labels for each of `axes`."""
    dims = get_matrix_dims(axes)
    array = expand_scalar_coords(array, dims).transpose(*dims)
    indices = [_find_indices(array, dim, labels) for dim, labels in zip(dims, axis_labels * 2, strict=True)]
    return array.values[(*(rows[:, None] for rows in indices[: len(axes)]), *indices[len(axes) :])].astype(float)


def get_correlation_matrix(data: xr.Dataset, labels: Sequence[DatumLabel]) -> Array | None:
    """Return the (n, n) correlation of the systematic errors of one fit's data, or None if they are uncorrelated.

    `labels` are n pairs of (centrality, species), (observable, temperature) or (centrality, observable). The
    centrality is ignored for measurements that have no such coordinate.
    """
    if CORRELATION not in data.variables:
        return None
    axes = get_axes(data)
    if extra_dims := [dim for dim in data[CORRELATION].dims if dim not in get_matrix_dims(axes)]:
        raise InputError(f"The correlations depend on {extra_dims[0]!r}. Select one of its labels first.")
    axis_labels = [[label[index] for label in labels] for index in range(-len(axes), 0)]
    matrix = select_submatrix(data[CORRELATION], axes, axis_labels)
    if np.isnan(matrix).any():
        label = labels[int(np.isnan(matrix).sum(axis=1).argmax())]
        raise InputError(f"The correlations of {label} are missing. Call correlate again after combining data sets.")
    return matrix
