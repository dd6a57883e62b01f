"""Extraction of fits, parameters, quantiles and data from a result, for figures and the report."""

import json
from collections.abc import Collection, Hashable, Sequence
from math import ceil, prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices, Mask
from hrgx.errors import InputError, check_choice
from hrgx.plots.labels import format_coordinate
from hrgx.results.format import get_fit_dims, select_parameter
from hrgx.results.layout import read_layout
from hrgx.results.records import SAMPLE_DIMS
from hrgx.results.validation import validate_result

Names = str | Sequence[str] | None
Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)
QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)
MAX_SERIES = 64


class Points(NamedTuple):
    """Measured values with their total errors downward and upward. The value of an upper limit is the limit."""

    value: Array
    minus: Array
    plus: Array
    is_limit: Mask
    is_fitted: Mask

    def select_rows(self, indices: Indices | Mask | int | np.integer) -> "Points":
        return Points._make(column[indices] for column in self)


def is_posterior(result: xr.Dataset) -> bool:
    return "log_prob" in result


def get_result_kind(result: xr.Dataset) -> str:
    return "posterior" if is_posterior(result) else "best fit"


def has_failed(fit: xr.Dataset) -> bool:
    return fit["status"].item() != "ok"


def check_series_count(data: Labelled, dims: Collection[Hashable], max_count: int = MAX_SERIES, hint: str = "") -> None:
    """Raise InputError unless `data` has 1 to `max_count` slices along `dims`. A lazy `data` is not computed."""
    if not 0 < (count := prod(data.sizes[dim] for dim in dims)) <= max_count:
        largest_dim = max(dims, key=data.sizes.__getitem__)
        limit = f"a single {largest_dim}" if max_count == 1 else f"1 to {max_count} series"
        hint = hint or f"Select a subset with .sel({largest_dim}=...)."
        raise InputError(f"This figure supports {limit}, got {count} along {', '.join(map(str, dims))}. {hint}")


def split_series(data: Labelled, dims: Collection[Hashable], max_count: int = MAX_SERIES) -> list[tuple[str, Labelled]]:
    """Return (legend label, in-memory slice) for each index of `data` along `dims`."""
    check_series_count(data, dims, max_count)
    data, shape = data.compute(), [data.sizes[dim] for dim in dims]
    slices = [data.isel(dict(zip(dims, index, strict=True))) for index in np.ndindex(*shape)]
    return [(", ".join(format_coordinate(dim, item[dim].item()) for dim in dims), item) for item in slices]


def squeeze_extra_dims(table: xr.Dataset, variable: str, *plotted_dims: str) -> xr.Dataset:
    """Drop the dimensions of `table[variable]` other than `plotted_dims`. Raise InputError unless they have size 1."""
    extra_dims = [dim for dim in table[variable].dims if dim not in plotted_dims]
    check_series_count(table, extra_dims, 1)
    return table.squeeze(extra_dims)


def load_result(result: xr.Dataset, max_fits: int) -> xr.Dataset:
    """Compute `result`. Raise InputError if it has more than `max_fits` fits, or if all of them failed."""
    result = validate_result(result)
    check_series_count(result, get_fit_dims(result), max_fits)
    result = result.compute()
    if not (result["status"] == "ok").any():
        raise InputError(f"This fit failed: {result['status'].values.flat[0]}")
    return result


def load_fits(result: xr.Dataset, max_fits: int) -> list[tuple[str, xr.Dataset]]:
    """Return (legend label, in-memory fit) for each fit of `result`, including failed fits."""
    result = load_result(result, max_fits)
    return split_series(result, get_fit_dims(result), max_fits)


def load_single_fit(result: xr.Dataset) -> xr.Dataset:
    return load_fits(result, 1)[0][1]


def select_names(requested: Names, available: list[str]) -> list[str]:
    """Validate the `requested` parameter names and remove duplicates. None selects all `available` names."""
    if requested is None:
        return available
    names = [requested] if isinstance(requested, str) else list(dict.fromkeys(requested))
    if not names:
        raise InputError(f"parameters is empty. Choose from: {', '.join(available[:12])}.")
    for name in names:
        check_choice("parameter", name, available)
    return names


def get_parameter_names(result: xr.Dataset) -> list[str]:
    """Return the names of the parameter variables of `result`, such as "T"."""
    get_fit_dims(result)  # Raises InputError if `result` is not a result.
    return [name for name in dict.fromkeys(result["parameter_name"].values.tolist()) if name in result]


def _list_settings(result: xr.Dataset) -> list[dict[str, Any]]:
    return [json.loads(text) for text in set(result["settings"].values.flat)]


def get_tied_names(result: xr.Dataset) -> set[str]:
    """Return the names of the parameters that any fit of `result` ties to a formula."""
    return {rule[0] for settings in _list_settings(result) for rule in settings.get("tied", ())}


def get_default_parameter_names(result: xr.Dataset) -> list[str]:
    """Return `get_parameter_names` with one of R and volume: the volume if a fit set it or has no radius."""
    names = get_parameter_names(result)
    if not {"R", "volume"} <= set(names):
        return names
    all_settings = _list_settings(result)
    rules = (rule for item in all_settings for key in ("priors", "fixed", "tied") for rule in item.get(key, ()))
    uses_volume = any(rule[0] == "volume" for rule in rules) or any(item["basis"] == "pca" for item in all_settings)
    return [name for name in names if name != ("R" if uses_volume else "volume")]


def find_parameter_indices(result: xr.Dataset, requested: Names = None) -> list[int]:
    """Return indices along `parameter`. In `requested`, "T" matches all bins of T and "T[0-5]" matches one."""
    keys, labels = read_layout(result).keys, result["parameter"].values.tolist()
    has_value = result["best"].notnull().values.reshape(-1, len(keys)).any(axis=0)
    indices = [i for i, key in enumerate(keys) if has_value[i] and select_parameter(result, key) is not None]
    if requested is None:
        default_names = get_default_parameter_names(result)
        return [index for index in indices if keys[index].name in default_names]
    names = select_names(requested, list(dict.fromkeys([keys[i].name for i in indices] + [labels[i] for i in indices])))
    return list(dict.fromkeys(i for name in names for i in indices if name in (keys[i].name, labels[i])))


def thin_draws(result: xr.Dataset, draw_count: int) -> xr.Dataset:
    """Thin a posterior to about `draw_count` draws, summed over all walkers. Return a best fit unchanged."""
    if "draw" not in result.dims:
        return result
    return result.thin(draw=ceil(result.sizes["draw"] * result.sizes.get("walker", 1) / draw_count))


def compute_quantiles(values: xr.DataArray, sample_dims: Sequence[str] = SAMPLE_DIMS) -> xr.DataArray:
    """Return `QUANTILES` over `sample_dims` along a last dimension, `quantile`.

    If `values` has no sample dimension, it is returned as the median and the other quantiles are NaN.
    """
    if dims := [dim for dim in sample_dims if dim in values.dims]:
        values = values.chunk(dict.fromkeys(dims, -1)) if values.chunks else values
        return values.quantile(QUANTILES, dims, skipna=False).transpose(..., "quantile")
    return values * xr.DataArray(np.where(np.equal(QUANTILES, 0.5), 1, np.nan), {"quantile": list(QUANTILES)})


def compute_parameter_quantiles(result: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """Return `QUANTILES` of the parameters `names`, lazy if `result` is. A best fit's errors give the 68% interval."""
    quantiles = {name: compute_quantiles(result[name]) for name in names}
    if not is_posterior(result):
        for name in names:
            for level, side, sign in ((QUANTILES[1], "minus", -1), (QUANTILES[3], "plus", 1)):
                bound = result[name] + sign * result[f"{name}_error_{side}"].fillna(result[f"{name}_error"])
                quantiles[name] = quantiles[name].where(quantiles[name]["quantile"] != level, bound)
    return xr.Dataset(quantiles)


def find_data_indices(fit: xr.Dataset) -> Indices:
    """Return the indices along `datum` of the observed values of a single fit, restricted to its selected bins."""
    mask = fit["observed"].notnull().values
    if "centrality" in fit.coords:
        selected_bins = set(np.atleast_1d(fit["centrality"].values))
        fitted_bins = set(fit["parameter_bin"].values) - {""}
        if selected_bins & fitted_bins and fitted_bins - selected_bins:
            mask &= np.isin(fit["datum_bin"].values, [*selected_bins, ""])
    return np.flatnonzero(mask)


def read_optional(fit: xr.Dataset, name: str) -> Array:
    """Return the variable `name` along `datum`; 0 where it is NaN, or if the result's format lacks it."""
    return np.nan_to_num(fit[name].values.astype(float)) if name in fit else np.zeros(fit.sizes["datum"])


def read_points(fit: xr.Dataset) -> Points:
    """Return all data of a single fit, with the systematic error scaled as in the fit."""
    stat, sys = fit["stat"].values, fit["sys"].values * fit["sys_scale"].values
    minus, plus = (
        np.hypot(
            stat * (1 + sign * read_optional(fit, "stat_asymmetry")),
            sys * (1 + sign * read_optional(fit, "sys_asymmetry")),
        )
        for sign in (-1, 1)
    )
    return Points(fit["observed"].values, minus, plus, read_optional(fit, "confidence_level") > 0, fit["fitted"].values)
