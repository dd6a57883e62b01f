"""Merging of yield Datasets, and of the centrality bins of one."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.arrays import Array
from hrgx.data import matrices
from hrgx.data.bins import average_over_bin, find_tiling, parse_bin_edges, parse_bin_label
from hrgx.data.matrices import CORRELATION, iterate_fits, list_datum_labels
from hrgx.data.observations import DatasetArrays, Observations
from hrgx.data.ratio_pca import is_ratio
from hrgx.data.schema import TEXT_DTYPE, build_yields, extract_yield_rows, get_data_attributes
from hrgx.data.shared_errors import list_source_variables
from hrgx.data.uncertainty import build_covariance, split_covariance
from hrgx.data.validation import validate_data
from hrgx.errors import InputError, format_list

_TEXT_VARIABLES = ("feed_down", "status", "reference", "derived_from")


def _iterate_matching_fits(merged_fit: xr.Dataset, data: xr.Dataset) -> Iterable[tuple[xr.Dataset, list, list[int]]]:
    """Yield each fit of `data` at the energy of `merged_fit`, its measured labels, and their indices in the latter."""
    index_by_label = {label: index for index, label in enumerate(list_datum_labels(merged_fit))}
    for fit_data in iterate_fits(data):
        if "energy" not in merged_fit.coords or float(fit_data["energy"]) == float(merged_fit["energy"]):
            labels = list_datum_labels(fit_data, measured_only=True)
            yield fit_data, labels, [index_by_label[label] for label in labels]


def _merge_correlations(merged: xr.Dataset, datasets: list[xr.Dataset]) -> xr.DataArray:
    """Return the correlation variable of `merged`, with one diagonal block for each of `datasets` that has a matrix."""
    blocks = []
    for merged_fit in iterate_fits(merged):
        blocks.append(np.eye(len(list_datum_labels(merged))))
        counts, has_matrix = np.zeros(len(blocks[-1]), int), np.zeros(len(blocks[-1]), bool)
        for data in datasets:
            for fit_data, labels, indices in _iterate_matching_fits(merged_fit, data):
                counts[indices] += CORRELATION in data.variables or "bin_correlation" in data.variables
                if CORRELATION in data.variables:
                    has_matrix[indices] = True
                    blocks[-1][np.ix_(indices, indices)] = matrices.get_correlation_matrix(fit_data, labels)
        if (counts[has_matrix] > 1).any():
            raise InputError("Two correlated data sets contain the same datum. Merge them first, then correlate.")
    origin = "user" if "user" in map(matrices.get_matrix_origin, datasets) else "built-in"
    return matrices.build_correlation_variable(merged, blocks, origin)


def _merge_source(merged: xr.Dataset, datasets: list[xr.Dataset], name: str) -> xr.Variable:
    arrays = []
    for merged_fit in iterate_fits(merged):
        arrays.append(np.zeros(len(list_datum_labels(merged))))
        for fit_data, _, indices in (item for data in datasets for item in _iterate_matching_fits(merged_fit, data)):
            value, shifts = (matrices.flatten_variable(fit_data, fit_data.variables[key]) for key in ("value", name))
            arrays[-1][indices] = shifts[~np.isnan(value)]
    variable = matrices.build_datum_variable(merged, name, arrays)
    variable.attrs = datasets[0][name].attrs
    return variable


def merge_yields(datasets: Iterable[xr.Dataset], *, name: str | None = None) -> xr.Dataset:
    """Merge `datasets` into one Dataset over the union of their energies, bins and species.

    Duplicate data must agree in value, errors, feed-down and `fitted`, and data at one energy must have the same
    system and acceptance. Correlations within each data set are preserved. Different data sets are uncorrelated,
    except for built-in values from one paper.
    """
    datasets = [datasets] if isinstance(datasets, xr.Dataset) else list(datasets)
    if not datasets or not all(isinstance(data, xr.Dataset) for data in datasets):
        raise InputError("`datasets` must be a non-empty list of Datasets, such as those from open_dataset.")
    name = name or " + ".join(dict.fromkeys(data.attrs.get("name", "data") for data in datasets))
    datasets = [validate_data(data) if "value" in data else data for data in datasets]
    merged = build_yields(pd.concat([extract_yield_rows(data) for data in datasets], ignore_index=True), name)
    if any(CORRELATION in data.variables for data in datasets):
        merged[CORRELATION] = _merge_correlations(merged, datasets)
    sources: dict[tuple[str, object], list[xr.Dataset]] = {}
    for index, data in enumerate(datasets):
        for key in list_source_variables(data):
            sources.setdefault((key, data[key].attrs.get("digest", index)), []).append(data)
    for number, ((key, _), members) in enumerate(sources.items(), 1):
        merged[f"{key}_{number}" if key in merged else key] = _merge_source(merged, members, key)
    if cautions := dict.fromkeys(data.attrs["caution"] for data in datasets if "caution" in data.attrs):
        merged.attrs["caution"] = " ".join(cautions)
    return merged


def _parse_target_bins(bins: Any) -> list[str]:
    items = [bins] if isinstance(bins, str) or not isinstance(bins, Iterable) else list(bins)
    labels = [parse_bin_label("-".join(map(str, x)) if isinstance(x, tuple | list) else str(x)) for x in items]
    if not labels or np.isnan([parse_bin_edges(label) for label in labels]).any():
        raise InputError(f"`bins` must be ranges in percent, such as ['0-10', '40-80']; got {bins!r}.")
    for first, second in pairwise(sorted(labels, key=parse_bin_edges)):
        if parse_bin_edges(first)[1] > parse_bin_edges(second)[0]:
            raise InputError(f"The bins {first} and {second} overlap, which would count data twice. Merge separately.")
    return labels


def _build_weights(data: Observations, names: list[str], targets: list[str]) -> tuple[Array, list[str]]:
    """Return the (targets x names, data) weights, and each species in a target that has data but cannot be merged."""
    weights, failures = np.zeros((len(targets), len(names), len(data.data))), []
    is_limit = np.zeros(len(data.data), bool) if data.confidence_level is None else np.isfinite(data.confidence_level)
    for column, name in enumerate(names):
        bins = {str(row): datum.edges for row, datum in enumerate(data.data) if datum.name == name and datum.edges}
        for target_index, target in enumerate(targets):
            low, high = parse_bin_edges(target)
            tiling = {int(row): weight for row, weight in find_tiling((low, high), bins).items()}
            rows, problem = list(tiling), "" if tiling else "its bins do not tile it"
            if len(rows) > 1 and is_ratio(name):
                problem = "the mean of ratios is not the ratio of the means"
            elif len(rows) > 1 and is_limit[rows].any():
                problem = "upper limits have no mean"
            elif len({data.data[row].feed_down for row in rows}) > 1:
                problem = "the feed-down differs between its bins"
            if not problem:
                weights[target_index, column, rows] = list(tiling.values())
            elif any(start < high and low < end for start, end in bins.values()):
                failures.append(f"{name} in {target} ({problem})")
    return weights.reshape(len(targets) * len(names), len(data.data)), failures


def _merge_columns(data: Observations, weights: Array, columns: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return the variables and the correlation of the means `weights` of `data`, which has the further `columns`."""
    is_merged, members = weights.any(axis=1), [np.flatnonzero(row) for row in weights]
    stat = np.sqrt(weights**2 @ data.stat**2)
    sys, correlation = split_covariance(
        weights @ build_covariance(0 * data.sys, data.sys, data.correlation) @ weights.T
    )
    merged: dict[str, Any] = {"value": weights @ data.value, "stat": stat, "sys": sys}
    merged |= {name: weights @ np.nan_to_num(x) for name, x in columns.items() if name not in _TEXT_VARIABLES}
    for name, error, asymmetry in (("stat", data.stat, data.stat_asymmetry), ("sys", data.sys, data.sys_asymmetry)):
        mean_error = weights @ error
        weighted = 0 * mean_error if asymmetry is None else weights @ (error * asymmetry)
        merged[f"{name}_asymmetry"] = weighted / np.where(mean_error > 0, mean_error, 1)
    merged = {name: np.where(is_merged, values, np.nan) for name, values in merged.items()}
    merged |= {name: np.where(merged[name] > 0, merged[name], np.nan) for name in ("stat", "sys")}
    levels = np.full(len(data.data), np.nan) if data.confidence_level is None else data.confidence_level
    merged["confidence_level"] = np.array([levels[rows[0]] if len(rows) else np.nan for rows in members])
    merged["fitted"] = is_merged & [all(data.data[row].fitted for row in rows) for rows in members]
    for name in set(_TEXT_VARIABLES) & set(columns):
        texts = [list(dict.fromkeys(columns[name][rows])) for rows in members]
        # A mean over several origins repeats none of them alone.
        texts = [[] if name == "derived_from" and len(items) > 1 else items for items in texts]
        merged[name] = np.array([" | ".join(filter(None, items)) for items in texts], TEXT_DTYPE)
    return merged | {CORRELATION: correlation}


def _merge_bin_coords(data: xr.Dataset, targets: list[str]) -> xr.Dataset:
    """Return a Dataset of the coordinates of `data`, with the numeric ones along centrality averaged over `targets`."""
    labels, coords = data["centrality"].values.tolist(), {}

    def average_values(values: Array) -> Array:
        by_label = {label: value for label, value in zip(labels, values, strict=True) if not np.isnan(value)}
        return np.array([average_over_bin(target, by_label) for target in targets])

    for name, coord in data.coords.items():
        if "centrality" not in coord.dims and not str(name).endswith("2"):
            coords[name] = coord.variable
        elif "centrality" in coord.dims and coord.dtype.kind in "iuf":
            values = np.apply_along_axis(average_values, coord.get_axis_num("centrality"), coord.values)
            coords[name] = xr.Variable(coord.dims, values, coord.attrs)
    low, high = np.array([parse_bin_edges(target) for target in targets]).T
    for name, values in (("centrality", np.array(targets, object)), ("centrality_low", low), ("centrality_high", high)):
        coords[name] = xr.Variable("centrality", values, get_data_attributes(name))
    return xr.Dataset(coords=coords, attrs=data.attrs)


def merge_bins(data: xr.Dataset, bins: Sequence[str | tuple[float, float]]) -> xr.Dataset:
    """Return the yields of `data` in the wider centrality `bins`, such as ["0-10", "40-80"], as width-weighted means.

    Each species uses its own bins. Errors are propagated with the correlations of `data`, so systematic errors that
    have none shrink as statistical ones do. `npart`, `dnch_deta` and other numeric coordinates of the bins are averaged
    like the yields. A species whose bins do not tile a new bin is NaN there, with a warning; so are ratios and upper
    limits, unless they were measured in exactly that bin.
    """
    data, targets = validate_data(data), _parse_target_bins(bins)
    if not {"species", "centrality"} <= set(data.coords):
        raise InputError("merge_bins needs yields with the coordinates `species` and `centrality`.")
    matrices.check_matrix_size(data)
    if "centrality" not in data.dims:
        bin_coords = {
            key: data[key].expand_dims("centrality").variable for key in ("npart", "dnch_deta") if key in data
        }
        data = data.expand_dims("centrality").assign_coords(bin_coords)
    sources, sizes = list_source_variables(data), {str(dim): data.sizes[dim] for dim in matrices.get_sweep_dims(data)}
    arrays = DatasetArrays(data.drop_vars(sources), data.attrs.get("name", "data"), sizes)
    grid_sizes = {**sizes, "centrality": data.sizes["centrality"], "species": len(arrays.names)}
    grids = {
        key: data.variables[key].set_dims(grid_sizes).values for key in (*_TEXT_VARIABLES, *sources) if key in data
    }
    fits, failures, origins = [], [], set()
    for fit_index in np.ndindex(*sizes.values()):
        observations, indices = arrays.extract_fit(fit_index, for_fit=False), arrays.find_measured_indices(fit_index)
        weights, fit_failures = _build_weights(observations, arrays.names, targets)
        columns = {key: grid[fit_index].ravel()[indices] for key, grid in grids.items()}
        fits.append(_merge_columns(observations, weights, columns))
        failures += fit_failures
        origins.add(observations.correlation_origin)

    is_measured = np.isfinite([fit["value"] for fit in fits]).reshape(len(fits), len(targets), -1)
    for index in np.flatnonzero(~is_measured.any(axis=(0, 2)))[:1]:
        cause = next((f", such as {text}" for text in failures if f" in {targets[index]} (" in text), "")
        available = format_list(data["centrality"].values)
        raise InputError(f"No species can be merged into {targets[index]}{cause}. The bins are {available}.")
    if failures:
        warnings.warn(f"merge_bins leaves out {format_list(dict.fromkeys(failures), 12)}.", stacklevel=2)
    merged = _merge_bin_coords(data, targets)
    template = data["value"].variable.isel(centrality=[0] * len(targets))
    merged["value"] = template.transpose(*sizes, "centrality", ...)  # sets the dimensions of every variable
    for name in fits[0]:
        values = [fit[name] for fit in fits]
        if name == CORRELATION:
            if any(np.count_nonzero(matrix) > len(matrix) for matrix in values):
                merged[name] = matrices.build_correlation_variable(merged, values, max(origins))
        elif name in ("value", "stat", "sys", "fitted", *grids) or np.nan_to_num(values).any():
            merged[name] = matrices.build_datum_variable(merged, name, values)
            merged[name].attrs = data[name].attrs if name in data else get_data_attributes(name)
    return merged
