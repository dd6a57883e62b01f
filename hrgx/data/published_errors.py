"""Errors in the forms that collaborations publish: a whole covariance, and fully correlated sources."""

import os
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.arrays import Array, Indices, Mask
from hrgx.data import matrices
from hrgx.data.matrices import DatumLabel
from hrgx.data.readers.input_files import prefix_errors
from hrgx.data.readers.matrix_files import read_matrix
from hrgx.data.shared_errors import SOURCE_PREFIX, compute_source_digest
from hrgx.data.text import parse_number
from hrgx.data.uncertainty import get_errors, split_covariance
from hrgx.data.validation import normalise_label, validate_data
from hrgx.errors import InputError, format_list
from hrgx.hadrons import parse_species
from hrgx.labels import build_attributes

_MIN_PIVOT = 1e-10  # the fraction of a datum's variance that the preceding data must leave undetermined


def _split_label(label: Any) -> frozenset[Hashable]:
    """Return the canonical parts of ("0-5", "pi+"), "pi+ in 0-5" or "pressure at 150 MeV", in any order."""
    parts = label if isinstance(label, tuple) else re.split(r" in | at (?=\S+ MeV$)| MeV$", str(label))
    return frozenset(normalise_label(str(part).strip()) for part in parts if part != "")


def _format_label(data: xr.Dataset, label: DatumLabel) -> str:
    if "temperature" in matrices.get_axes(data):
        return f"{label[0]} at {label[1]:g} MeV"
    return " in ".join(map(str, label[::-1] if len(label) > 1 and data["centrality"].size > 1 else label[-1:]))


def _find_measurements(data: xr.Dataset) -> xr.Variable:
    is_measured = data["value"].variable.notnull()
    return is_measured & data["confidence_level"].variable.isnull() if "confidence_level" in data else is_measured


def _convert_long_table(frame: pd.DataFrame) -> xr.DataArray:
    """Convert a table with one row per element, as `covariance(data).to_dataframe()` writes it."""
    frame = frame.reset_index()
    paired_dims = [name for name in frame if f"{name}2" in frame]
    dims = [*(["energy"] if "energy" in frame else []), *paired_dims, *(f"{dim}2" for dim in paired_dims)]
    if not paired_dims or frame.duplicated(dims).any():
        raise InputError("a table with the column `covariance` needs one row per pair, such as species and species2.")
    return frame.set_index(dims)["covariance"].to_xarray()


def _select_fit(array: xr.DataArray, fit_data: xr.Dataset, sweep_dims: list[Hashable]) -> xr.DataArray:
    for dim in {*sweep_dims, "energy"} & set(array.coords) & set(fit_data.coords):
        array, label = matrices.expand_scalar_coords(array, [str(dim)]), fit_data[dim].values[()]
        if label not in array[dim].values:
            raise InputError(f"it has no {dim} = {label}. Give a matrix for it, or select the data first.")
        array = array.sel({dim: label}, drop=True)
    return array


def _convert_to_frame(array: xr.DataArray) -> pd.DataFrame:
    paired_dims = [str(name) for name in array.coords if f"{name}2" in array.coords]
    dims = matrices.get_matrix_dims(paired_dims)
    if not paired_dims and array.ndim == 2:
        return pd.DataFrame(array.to_pandas())
    if not set(array.dims) <= set(dims):
        raise InputError(f"it needs labelled dimensions in pairs such as species and species2, got {array.dims}.")
    array = matrices.expand_scalar_coords(array, dims).transpose(*dims)
    halves = dims[: len(paired_dims)], dims[len(paired_dims) :]
    rows, columns = (list(product(*(matrices.get_labels(array, dim) for dim in half))) for half in halves)
    rows, columns = ([label[0] if len(label) == 1 else label for label in labels] for labels in (rows, columns))
    return pd.DataFrame(
        array.values.reshape(len(rows), -1), *(pd.Index(x, tupleize_cols=False) for x in (rows, columns))
    )


def _match_labels(data: xr.Dataset, frame_labels: pd.Index) -> Indices:
    """Return the position in `frame_labels` of each of `list_datum_labels`; -1 if absent. A single bin is implied."""
    axes = [axis for axis in matrices.get_axes(data) if axis in ("centrality", "temperature") and data[axis].size == 1]
    implied_parts = _split_label(tuple(matrices.get_labels(data, axis)[0] for axis in axes))
    positions: dict[Hashable, int] = {}
    for position, label in enumerate(frame_labels):
        if positions.setdefault(_split_label(label) - implied_parts, position) != position:
            raise InputError(f"it has the label {label!r} twice. Remove one.")
    return np.array([positions.get(_split_label(x) - implied_parts, -1) for x in matrices.list_datum_labels(data)])


def _select_labelled_block(data: xr.Dataset, frame: pd.DataFrame, masks: list[Mask]) -> tuple[Indices, Array]:
    (is_measured, is_fitted), values = masks, frame.to_numpy(float)
    rows, columns = _match_labels(data, frame.index), _match_labels(data, frame.columns)
    is_covered = (rows >= 0) & (columns >= 0)
    for index in np.flatnonzero(is_fitted & ~is_covered)[:1]:
        label = _format_label(data, matrices.list_datum_labels(data)[index])
        found_labels = format_list(frame.index if rows[index] < 0 else frame.columns, 6)
        raise InputError(f"it has no row and column for {label!r}, only {found_labels}. Add it, or drop the datum.")
    indices = np.flatnonzero(is_measured & is_covered)
    return indices, values[np.ix_(rows[indices], columns[indices])]


def _select_unlabelled_block(data: xr.Dataset, values: Array, masks: list[Mask]) -> tuple[Indices, Array]:
    axes, (is_measured, is_fitted) = matrices.get_axes(data), masks
    grid = xr.Variable(axes, np.arange(is_measured.size).reshape([data[axis].size for axis in axes]))
    order = grid.transpose(..., *map(str, data["value"].dims)).values.ravel()
    for indices in (order[is_measured[order]], order[is_fitted[order]], order):
        if values.shape == (len(indices),) * 2:
            return indices[is_measured[indices]], values[np.ix_(is_measured[indices], is_measured[indices])]
    labels = [_format_label(data, matrices.list_datum_labels(data)[index]) for index in order[is_measured[order]]]
    expected = f"{len(labels)} x {len(labels)}, in the order {format_list(labels, 12)}"
    raise InputError(f"without labels it must be {expected}; got the shape {values.shape}. Or pass a DataFrame.")


def _find_failing_pivot(covariance: Array) -> int | None:
    """Return the first index at which `covariance`, which has a positive diagonal, is not positive definite."""
    from scipy.linalg.lapack import dpotrf

    factor, failed_order = dpotrf(split_covariance(covariance)[1])
    pivots = np.diag(factor)[: failed_order - 1 if failed_order else None] ** 2
    return next(iter(np.flatnonzero(pivots < _MIN_PIVOT).tolist()), failed_order - 1 if failed_order else None)


def _check_block(block: Array, labels: list[str], table_variance: Array, has_labels: bool) -> None:
    variance = np.diag(block)
    for row in np.flatnonzero(~(variance > 0))[:1]:
        raise InputError(f"the variance of {labels[row]} is {variance[row]:g}. It must be above zero.")
    for row, column in np.argwhere(~np.isfinite(block))[:1]:
        raise InputError(f"the element for {labels[row]} and {labels[column]} is not finite. Give every element.")
    for row, column in np.argwhere(abs(block - block.T) > 1e-6 * np.outer(variance, variance) ** 0.5)[:1]:
        elements = f"{block[row, column]:g} for {labels[row]} and {labels[column]}, but {block[column, row]:g} reversed"
        raise InputError(f"it is not symmetric: {elements}. Give both triangles.")
    if len(block) > 1 and (table_variance > 0).all():
        log_actual, log_table = np.log(variance), np.log(table_variance)
        mismatch = abs(log_actual - log_table)
        if mismatch.mean() > 1 and np.allclose(variance, 1) and np.ptp(log_table) > 1:
            raise InputError("its diagonal holds ones, so it is a correlation matrix. Pass it as matrix=.")
        if not has_labels and mismatch.mean() > max(0.1, 5 * abs(np.sort(log_actual) - np.sort(log_table)).mean()):
            problem = f"its variances are those of the data in another order: see {labels[mismatch.argmax()]}"
            raise InputError(f"{problem}. Use the order {format_list(labels, 12)}, or pass a DataFrame.")
    if (row := _find_failing_pivot(block)) is not None:
        partner = labels[int(abs(split_covariance(block)[1][row, :row]).argmax())]
        raise InputError(
            f"it is not positive definite: the data before {labels[row]}, mostly {partner}, account for all of its "
            "variance or more. Add the statistical errors to the diagonal, give more digits, or drop that datum."
        )


def _split_fit_covariance(data: xr.Dataset, matrix: Any) -> tuple[Array, Array, Array]:
    """Return stat, sys and the correlation of one fit over `list_datum_labels`."""
    is_measured = matrices.flatten_variable(data, _find_measurements(data))
    masks = [
        is_measured,
        is_measured & matrices.flatten_variable(data, data.variables.get("fitted", xr.Variable((), True))),
    ]
    frame = _convert_to_frame(matrix) if isinstance(matrix, xr.DataArray) else matrix
    has_labels = isinstance(frame, pd.DataFrame) and not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    try:
        if has_labels:
            indices, block = _select_labelled_block(data, frame, masks)
        else:
            indices, block = _select_unlabelled_block(data, np.asarray(frame, float), masks)
    except (TypeError, ValueError) as error:
        raise InputError(str(error) if isinstance(error, InputError) else f"it must hold numbers ({error}).") from None
    stat, sys = (matrices.flatten_variable(data, error).astype(float) for error in get_errors(data))
    labels, correlation = matrices.list_datum_labels(data), np.eye(len(stat))
    if len(indices):
        stat_variance = np.nan_to_num(stat[indices]) ** 2
        table_variance = stat_variance + np.nan_to_num(sys[indices]) ** 2
        _check_block(block, [_format_label(data, labels[index]) for index in indices], table_variance, has_labels)
        # The statistical errors stay separate if they fit into the matrix, because they decide a datum's likelihood.
        remainder = (block + block.T) / 2 - np.diag(stat_variance)
        if (np.diag(remainder) <= 0).any() or _find_failing_pivot(remainder) is not None:
            remainder, stat[indices] = (block + block.T) / 2, np.nan
        sys[indices], correlation[np.ix_(indices, indices)] = split_covariance(remainder)
    return stat, sys, correlation


def apply_covariance(data: xr.Dataset, matrix: Any) -> xr.Dataset:
    """Return the validated and uncorrelated `data` with the errors and the correlation of the covariance `matrix`."""
    sweep_dims, results = matrices.get_sweep_dims(data), []
    matrices.check_matrix_size(data)
    if isinstance(matrix, str | os.PathLike):
        matrix = read_matrix(Path(matrix).expanduser())
    with prefix_errors("covariance"):
        if isinstance(matrix, pd.DataFrame) and "covariance" in list(matrix.columns):
            matrix = _convert_long_table(matrix)
        if data.sizes.get("energy", 1) > 1 and "energy" not in getattr(matrix, "coords", ()):
            raise InputError("each energy needs its own. Select one energy, or pass a DataArray along `energy`.")
    for fit_data in matrices.iterate_fits(data):
        with prefix_errors("covariance" + "".join(f" at {dim} = {fit_data[dim].values}" for dim in sweep_dims)):
            fit_matrix = _select_fit(matrix, fit_data, sweep_dims) if isinstance(matrix, xr.DataArray) else matrix
            results.append(_split_fit_covariance(fit_data, fit_matrix))
    stat, sys, correlations = zip(*results, strict=True)
    columns = dict.fromkeys(("error_minus", "error_plus"), sys) if "error_plus" in data else {"sys": sys}
    columns |= {"stat": stat} if "stat" in data else {}
    errors = {name: matrices.build_datum_variable(data, name, values) for name, values in columns.items()}
    data = data.drop_vars(["error", "stat_asymmetry", "sys_asymmetry"], errors="ignore").assign(errors)
    return data.assign({matrices.CORRELATION: matrices.build_correlation_variable(data, correlations)})


def _parse_fraction(value: Any) -> float:
    text = str(value).strip()
    fraction = parse_number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not abs(fraction) < 1:
        raise InputError(f"the fraction must be below 1, got {text}. Write ten percent as '10%' or 0.1.")
    return fraction


def _compute_common_shifts(data: xr.Dataset, fraction: float) -> xr.Variable:
    """A common factor on all yields cancels in their ratios."""
    if "species" not in data.coords:
        return data["value"].variable * fraction
    powers = np.ones(data["species"].shape)
    for index, label in np.ndenumerate(data["species"].values):
        with suppress(InputError):  # a name in the user's own hadron list is a yield
            powers[index] = parse_species(str(label)).volume_power
    if not powers.any():
        raise InputError("a common fraction cancels in ratios. Give a shift for each ratio, as in {'p / pi+': '5%'}.")
    return data["value"].variable * fraction * xr.Variable(data["species"].dims, powers)


def _compute_mapped_shifts(data: xr.Dataset, entries: Mapping[Any, Any]) -> xr.Variable:
    keys = [_split_label(label) for label in matrices.list_datum_labels(data)]
    fractions, shifts, is_set = np.zeros(len(keys)), np.zeros(len(keys)), np.zeros(len(keys), bool)
    for label, entry in entries.items():
        is_match = np.array(list(map(_split_label(label).issubset, keys)))
        if not is_match.any() or (is_match & is_set).any():
            raise InputError(f"{label!r} must name data that no other key names, as in 'p' or 'p in 0-5'.")
        is_set |= is_match
        if isinstance(entry, str) and entry.strip().endswith("%"):
            fractions[is_match] = _parse_fraction(entry)
        elif is_match.sum() > 1 or data.sizes.get("energy", 1) > 1:
            raise InputError(f"{label!r} names several data, but {entry!r} is the shift of one. Give a percentage.")
        else:
            shifts[is_match] = parse_number(str(entry))
    axes = matrices.get_axes(data)
    shape, scalar_axes = [data[axis].size for axis in axes], {axis: 0 for axis in axes if axis not in data.dims}
    relative, absolute = (xr.Variable(axes, x.reshape(shape)).isel(scalar_axes) for x in (fractions, shifts))
    return data["value"].variable * relative + absolute


def _align_shifts(data: xr.Dataset, array: xr.DataArray) -> xr.Variable:
    value = data["value"]
    array = matrices.expand_scalar_coords(array, [str(dim) for dim in value.dims])
    for dim in array.dims:
        if dim not in value.dims and not (dim in value.coords and dim in array.coords):
            raise InputError(f"the shifts have the dimension {dim!r}, but the data have {value.dims}.")
        if dim in array.coords:
            labels, data_labels = set(array[dim].values.tolist()), set(matrices.get_labels(value, str(dim)))
            if labels - data_labels and data_labels - labels:
                raise InputError(f"the data have no {dim} {min(labels - data_labels)!r}. Use the labels of the data.")
    array = array.sel({dim: value[dim].values[()] for dim in array.dims if dim not in value.dims})
    shifts = array.reindex_like(value, fill_value=0).variable.astype(float)
    return shifts * value.variable / 100 if array.attrs.get("units") in ("%", "percent") else shifts


def _compute_shifts(data: xr.Dataset, source: Any) -> xr.Variable:
    value = data["value"].variable
    if isinstance(source, Mapping | pd.Series):
        return _compute_mapped_shifts(data, dict(source.items()))
    if isinstance(source, xr.DataArray) and source.ndim:
        return _align_shifts(data, source)
    if not np.ndim(source):
        return _compute_common_shifts(data, _parse_fraction(np.asarray(source)[()]))
    shifts, is_measured = np.asarray(source, float), value.notnull().values
    if shifts.shape == (is_measured.sum(),):
        shifts, measured_shifts = np.zeros(value.shape), shifts
        shifts[is_measured] = measured_shifts
    if shifts.shape != value.shape:
        raise InputError(f"the shifts must have the shape of `value`, {dict(value.sizes)}; got {shifts.shape}.")
    return xr.Variable(value.dims, shifts)


def add_sources(data: xr.Dataset, sources: Mapping[str, Any]) -> xr.Dataset:
    """Return `data` with one variable of signed shifts for each of `sources`."""
    if not isinstance(sources, Mapping) or not sources:
        raise InputError("`sources` must map names to fractions or shifts, as in {'normalisation': '10%'}.")
    validated = validate_data(data)
    value, is_measured = validated["value"].variable, _find_measurements(validated)
    for name, source in sources.items():
        key = SOURCE_PREFIX + re.sub(r"\W+", "_", str(name))
        with prefix_errors(f"source {name!r}"):
            if key in data.variables:
                raise InputError(f"the data already have it. Use another name, or call .drop_vars({key!r}) first.")
            try:
                shifts = _compute_shifts(validated, source).set_dims(value.sizes).where(is_measured, 0)
            except (TypeError, ValueError) as error:
                raise InputError(str(error)) from None
            if not np.isfinite(shifts.values).all():
                raise InputError("a measured datum has a shift that is not finite. Give 0 where a datum does not move.")
        attributes = build_attributes(f"shift by the fully correlated source {name}", value.attrs.get("units", "1"))
        attributes["digest"] = compute_source_digest(shifts.values)
        data = data.assign({key: xr.Variable(shifts.dims, shifts.where(is_measured).values, attributes)})
    return data
