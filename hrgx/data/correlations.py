"""`correlate`, which sets the correlations of a Dataset, and `covariance`, which returns them with its errors."""

import math
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.arrays import Array, Mask
from hrgx.data.bins import parse_bin_edges, parse_bin_label
from hrgx.data.correlation_model import build_species_correlation, compute_bin_positions
from hrgx.data.matrices import (
    CORRELATION,
    build_correlation_variable,
    check_matrix_size,
    expand_scalar_coords,
    flatten_variable,
    get_axes,
    get_labels,
    get_matrix_dims,
    get_sweep_dims,
    iterate_fits,
    label_matrices,
    list_datum_labels,
    select_submatrix,
)
from hrgx.data.observations import DatasetArrays
from hrgx.data.published_errors import add_sources, apply_covariance
from hrgx.data.schema import is_lattice
from hrgx.data.shared_errors import BUILTIN_VARIABLES, list_source_variables
from hrgx.data.validation import validate_data
from hrgx.errors import InputError
from hrgx.hadrons import parse_species
from hrgx.units import convert_units

_DEFAULT_BIN_LENGTH = 1.0
_DEFAULT_LATTICE_LENGTH = 20.0  # MeV, about the width of the crossover, over which lattice error bands are smooth
_MIN_EIGENVALUE = 1e-10


def drop_correlations(data: xr.Dataset, *, keep_sources: bool = False) -> xr.Dataset:
    """Return `data` with independent errors, in which interpolated and assumed values count as measurements."""
    matrix_dims = data[CORRELATION].dims if CORRELATION in data.variables else ()
    names = [CORRELATION, *(dim for dim in matrix_dims if str(dim).endswith("2")), *BUILTIN_VARIABLES]
    return data.drop_vars(names + ([] if keep_sources else list_source_variables(data)), errors="ignore")


def _expand_user_matrix(data: xr.Dataset, matrix: Any, name_axis: str) -> tuple[list[str], Array]:
    """Validate `matrix`. Return the axes that it covers, and its elements for all pairs of `list_datum_labels`."""
    axes = get_axes(data)
    if isinstance(matrix, pd.DataFrame):
        matrix = xr.DataArray(matrix.to_numpy(), {name_axis: list(matrix.index), f"{name_axis}2": list(matrix.columns)})
    elif not isinstance(matrix, xr.DataArray):
        names = get_labels(data, name_axis)
        if np.shape(matrix) != (len(names),) * 2:
            expected = f"{len(names)} x {len(names)}, in the order {', '.join(names)}"
            hint = f"Or pass a DataArray along {', '.join(get_matrix_dims(axes))}."
            raise InputError(f"A matrix without labels must be {expected}; got the shape {np.shape(matrix)}. {hint}")
        matrix = xr.DataArray(np.asarray(matrix, float), {name_axis: names, f"{name_axis}2": names})
    covered_axes = [axis for axis in axes if f"{axis}2" in matrix.dims]
    dims = get_matrix_dims(covered_axes)
    if not covered_axes or not set(matrix.dims) <= set(dims) <= set(matrix.coords):
        raise InputError(f"matrix needs labelled dimensions in pairs from {get_matrix_dims(axes)}, got {matrix.dims}.")
    matrix = expand_scalar_coords(matrix, dims)
    if name_axis == "species":  # only yields have canonical labels
        for dim in dims:
            parse_label = parse_species if dim.startswith("species") else parse_bin_label
            matrix = matrix.assign_coords({dim: [str(parse_label(str(text))) for text in get_labels(matrix, dim)]})

    labels = list_datum_labels(data)
    axis_labels = [[label[axes.index(axis)] for label in labels] for axis in covered_axes]
    values = select_submatrix(matrix, covered_axes, axis_labels)
    # NaN is allowed where nothing was measured.
    is_measured = flatten_variable(data, data["value"].variable.notnull().any(get_sweep_dims(data)))
    measured_block = values[np.ix_(is_measured, is_measured)]
    if not np.allclose(measured_block, measured_block.T, rtol=0, atol=1e-9):
        raise InputError("The correlation matrix must be finite and symmetric.")
    if not np.allclose(np.diag(measured_block), 1, rtol=0, atol=1e-9):
        raise InputError("The correlation matrix must have ones on its diagonal. Divide a covariance by its errors.")
    return covered_axes, np.nan_to_num(values)


def _compute_positions(fit_data: xr.Dataset, is_fitted: Mask) -> Array:
    """Return the temperatures in MeV, or the bin positions in units of fitted bins."""
    if is_lattice(fit_data):
        return np.array(get_labels(fit_data, "temperature"), float)
    bins = {label: parse_bin_edges(str(label)) for label in get_labels(fit_data, "centrality")}
    return compute_bin_positions(bins, list(compress(bins, is_fitted.reshape(len(bins), -1).any(axis=1))))


def _compute_max_strength(diagonal_blocks: Array, off_diagonal_blocks: Array) -> float:
    """Return the supremum of s for which diagonal + s * off_diagonal is positive definite; NaN if it never is."""
    eigenvalues, eigenvectors = np.linalg.eigh(diagonal_blocks)
    if eigenvalues.size and eigenvalues[0] < _MIN_EIGENVALUE:
        return math.nan
    whitening = eigenvectors / np.sqrt(eigenvalues)
    min_eigenvalue = np.linalg.eigvalsh(whitening.T @ off_diagonal_blocks @ whitening).min(initial=0)
    return (_MIN_EIGENVALUE - 1) / min_eigenvalue if min_eigenvalue < 0 else math.inf


def _convert_non_negative(name: str, value: Any, quantity: str) -> float:
    value = convert_units(quantity, value)
    if value.ndim or not 0 <= value < math.inf:
        raise InputError(f"`{name}` must be a non-negative scalar, got {value}.")
    return float(value)


def _apply_product_model(uncorrelated: xr.Dataset, strength: Any, length: Any, matrix: Any) -> xr.Dataset:
    """Add the correlation that is the product of a factor for the names and one for the bins or temperatures."""
    data = validate_data(uncorrelated)
    axes = get_axes(data)
    name_axis = "species" if "species" in axes else "observable"
    position_axis = next((axis for axis in axes if axis != name_axis), None)
    check_matrix_size(data)
    if matrix is None and name_axis == "observable" and not is_lattice(data):
        raise InputError("These data have no default correlations: matrix= is needed, over (observable, observable2).")
    covered_axes, base_matrix = ([], np.ones(1)) if matrix is None else _expand_user_matrix(data, matrix, name_axis)
    if length is not None and position_axis in (None, *covered_axes):
        raise InputError(f"matrix already correlates along {position_axis or name_axis}, so length has no effect.")
    if name_axis == "observable" and name_axis not in covered_axes and strength != 1:
        raise InputError("strength scales correlations between observables, which have none without matrix=.")
    strength = _convert_non_negative("strength", strength, "strength")
    default_length, quantity = (_DEFAULT_LATTICE_LENGTH, "T") if is_lattice(data) else (_DEFAULT_BIN_LENGTH, "length")
    length = default_length if length is None else _convert_non_negative("length", length, quantity)

    indices = dict(zip(axes, np.indices([data[axis].size for axis in axes]).reshape(len(axes), -1), strict=True))
    is_same_name = indices[name_axis][:, None] == indices[name_axis]
    if name_axis not in covered_axes:
        names = get_labels(data, name_axis)
        name_matrix = build_species_correlation(names) if name_axis == "species" else np.eye(len(names))
        base_matrix = base_matrix * name_matrix[np.ix_(indices[name_axis], indices[name_axis])]
    matrices, max_strengths = [], []
    for fit_data in iterate_fits(data):
        fitted_mask = fit_data["value"].notnull() & (fit_data.get("fitted", 1) == 1)
        is_fitted = flatten_variable(fit_data, fitted_mask.variable)
        unscaled, block = base_matrix, np.ix_(is_fitted, is_fitted)
        if position_axis and position_axis not in covered_axes:
            positions = _compute_positions(fit_data, is_fitted)
            exponential = np.exp(-abs(positions[:, None] - positions) / length) if length else np.eye(positions.size)
            unscaled = base_matrix * exponential[np.ix_(indices[position_axis], indices[position_axis])]
        max_strengths.append(_compute_max_strength((unscaled * is_same_name)[block], (unscaled * ~is_same_name)[block]))
        matrices.append(np.where(is_same_name, unscaled, strength * unscaled))

    problem, max_strength = "The correlation matrix is not positive definite", np.min(max_strengths)
    if np.isnan(max_strength):
        hint = "Use a shorter length or another matrix, and fit no species in two bins with the same midpoint."
        raise InputError(f"{problem} at any strength, because its {position_axis} factor is not. {hint}")
    if strength >= max_strength:
        hint = f"The maximum is strength={math.floor(max_strength * 1000) / 1000:g}."
        raise InputError(f"{problem} at strength={strength:g}. {hint}")
    return uncorrelated.assign({CORRELATION: build_correlation_variable(data, matrices)})


def correlate(
    data: xr.Dataset,
    *,
    strength: float | None = None,
    length: Any = None,
    matrix: Any = None,
    covariance: Any = None,
    sources: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Return a copy of `data` with correlated errors.

    By default, the systematic errors are correlated by the product of a species and a bin matrix. That, or
    `covariance`, replaces the correlations that `data` has, including those of a built-in data set. `sources` alone
    only adds to them.

    Parameters
    ----------
    strength
        Multiplies the correlations between different species (or observables), not those between bins. 1 by default.
    length
        Correlations decay as exp(-distance / length): in fitted bins, 1 by default, or in MeV for lattice data, 20 by
        default. 0 leaves bins or temperatures uncorrelated.
    matrix
        A custom correlation matrix. A DataFrame, an array or a DataArray over (species, species2) replaces the species
        matrix, one over (centrality, centrality2) the exponential, and one over all four both. Lattice data use
        observable and temperature instead, with observables uncorrelated by default. Data from `from_measurements`
        require a matrix over (observable, observable2).
    covariance
        The total covariance, which replaces all errors. It is a DataArray like that of `hrgx.covariance`; a DataFrame
        labelled by species, by (centrality, species) or by text such as "pi+ in 0-5"; an array over the measured data,
        bin by bin in the order of `data`; or the path of a CSV, npy or netCDF file with one of these.
    sources
        Further errors that each move all data together, by name. Each is a fraction of every yield, such as "10%" or
        0.1, which cancels in ratios; or one signed shift per datum in the unit of the value: a mapping or Series by
        species (which may hold percentages), a DataArray, or an array. Data without a shift do not move.

    A matrix that is not positive definite over the fitted data raises InputError, which gives the maximum `strength`.
    """
    validate_data(data)
    has_model_options = any(option is not None for option in (strength, length, matrix))
    if covariance is not None:
        if has_model_options:
            raise InputError("covariance is used as given, so strength, length and matrix do not apply. Omit them.")
        data = apply_covariance(validate_data(drop_correlations(data)), covariance)
    elif has_model_options or sources is None:
        strength = 1.0 if strength is None else strength
        data = _apply_product_model(drop_correlations(data, keep_sources=True), strength, length, matrix)
    return data if sources is None else add_sources(data, sources)


def covariance(data: xr.Dataset) -> xr.DataArray:
    """Return the total covariance of `data` over (species, centrality, species2, centrality2).

    It includes the correlations of a built-in data set and those set by `correlate`. Values that are interpolated or
    assumed from one published datum share its statistical error too. Unmeasured entries and upper limits are NaN, and
    a scalar coordinate stays scalar. Lattice data use the dimensions observable and temperature, and data from
    `from_measurements` use (observable, observable2).
    """
    axes = get_axes(data)
    check_matrix_size(data)
    sizes = {str(dim): data.sizes[dim] for dim in get_sweep_dims(data)}
    arrays = DatasetArrays(data, data.attrs.get("name", "data"), sizes)
    # The index in `list_datum_labels` of each datum of `arrays`.
    positions = np.arange(len(arrays.names) * len(arrays.row_labels))
    positions = positions.reshape(len(arrays.names), -1).T.ravel() if arrays.is_lattice else positions
    matrices = []
    for fit_index in np.ndindex(*sizes.values()):
        observations = arrays.extract_fit(fit_index, for_fit=False)
        rows, matrix = positions[arrays.find_measured_indices(fit_index)], np.full((positions.size,) * 2, np.nan)
        matrix[np.ix_(rows, rows)] = observations.covariance
        if observations.confidence_level is not None:
            limit_rows = rows[np.isfinite(observations.confidence_level)]
            matrix[limit_rows] = matrix[:, limit_rows] = np.nan
        matrices.append(matrix)
    array = label_matrices(arrays.dataset, matrices, "total covariance of the data").rename("covariance")
    array = array.transpose(..., *get_matrix_dims(axes if is_lattice(data) else axes[::-1]))
    return array.isel(dict.fromkeys(get_matrix_dims([axis for axis in axes if axis not in data.dims]), 0))
