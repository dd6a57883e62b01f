"""The boundary that every analysis passes: restores a modified result to the stored layout, or raises InputError."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.errors import InputError
from hrgx.models.parameters import Region
from hrgx.results import records
from hrgx.results.layout import read_layout
from hrgx.results.records import SAMPLE_DIMS
from hrgx.sweeps.outputs import STATUS_FIELD, Field, get_fields
from hrgx.units import convert_units

MIXTURE_DIM = "mixed_variant"
_LABEL_DIMS = ("parameter", "parameter2", "dataset", "datum", "datum2")
# The dimensions within one fit, in the order in which they are stored.
_INNER_DIMS = (
    MIXTURE_DIM,
    *Region._fields,
    *_LABEL_DIMS,
    "offset_species",
    *SAMPLE_DIMS,
    "burn_in_draw",
    "hadron_list_piece",
)
_REQUIRED_NAMES = ("settings", "status", "hadron_list", "observed", "best", "parameter_name", "datum_name", "dataset")
_MASKED_STATUS = "masked or missing, as after .where or an outer join"


@cache
def _get_stored_fields() -> Mapping[str, Field]:
    """Return the declaration of each stored variable other than the parameters."""
    fields = STATUS_FIELD | {"hadron_list": Field("hadron list", ("hadron_list_piece",), dtype=object)}
    for record_type in (item for item in vars(records).values() if isinstance(item, type) and is_dataclass(item)):
        fields |= get_fields(record_type, bins=("centrality",))
    return fields


def _restore_dims(result: xr.Dataset) -> xr.Dataset:
    """Undo `stack` and `swap_dims`, and a selection of one bin or freeze-out with drop=True."""
    if stacked := [dim for dim in result.dims if isinstance(result.indexes.get(dim), pd.MultiIndex)]:
        result = result.unstack(stacked)
    for dim in (name for name in _INNER_DIMS if name in result.coords and name not in result.dims):
        if dim in _LABEL_DIMS and dim != "dataset":
            raise InputError(f"`result` has no dimension {dim}. Select along {dim} in the output of the analysis.")
        if (other_dims := set(result[dim].dims) - set(result["status"].dims)) and dim not in SAMPLE_DIMS:
            result = result.swap_dims({other_dims.pop(): dim})
    for dim in Region._fields:
        if dim not in result.coords and f"{dim}_label" in result:
            result = result.assign_coords({dim: result[f"{dim}_label"].variable})
    return result


def _collapse_variable(
    name: Hashable, variable: xr.Variable, dims: Sequence[Hashable], skip_missing: bool
) -> xr.Variable:
    """Return `variable` without `dims`, along which it must be constant, apart from missing values if skipped."""
    variable = variable.compute().transpose(*dims, ...)
    rows = variable.values.reshape(-1, *variable.shape[len(dims) :])
    is_missing = pd.isna(rows)
    first = np.take_along_axis(rows, is_missing.argmin(axis=0)[None], axis=0)
    if not ((rows == first) | (is_missing & (skip_missing | is_missing.all(axis=0)))).all():
        location = ", ".join(map(str, dims))
        remedy = (
            "Analyse each part before xr.concat, or fit the parts in one call."
            if skip_missing
            else "Select with .sel or .isel, or apply .where or xr.concat to the output of the analysis."
        )
        raise InputError(f"`result[{name!r}]` varies along {location}, but one value is expected. {remedy}")
    return xr.Variable(variable.dims[len(dims) :], first[0, ...], variable.attrs)


def _collapse_broadcasts(result: xr.Dataset) -> xr.Dataset:
    """Remove the dimensions that `where`, `unstack` and `concat` add to variables that do not depend on them."""
    variables, coords = {}, {}
    for name, field in _get_stored_fields().items():
        dims = result.variables[name].dims if name in result.variables else ()
        if surplus := [dim for dim in dims if dim in _INNER_DIMS and dim not in field.dims]:
            variables[name] = _collapse_variable(name, result.variables[name], surplus, skip_missing=False)
    for coord_name, variable in result.coords.variables.items():
        dim = "walker" if coord_name == "chain" else str(coord_name).partition("_")[0]
        if dim in ("walker", "datum", "parameter") and dim in variable.dims and variable.ndim > 1:
            other_dims = [other for other in variable.dims if other != dim]
            coords[coord_name] = _collapse_variable(coord_name, variable, other_dims, skip_missing=True)
    return result.assign(variables).assign_coords(coords) if variables or coords else result


def _fill_missing_entries(result: xr.Dataset) -> xr.Dataset:
    """Mark the fits that `where` or an outer join emptied as failed, and restore the type of the flags."""
    for name in ("parameter_name", "datum_name"):
        if pd.isna(result.variables[name].values).any():
            raise InputError(f"`result[{name!r}]` has missing labels. Pass coords='different' to xr.concat.")
    flags = {
        name: result.variables[name]
        for name, field in _get_stored_fields().items()
        if field.dtype is bool and name in result
    }
    variables = {name: flag.fillna(False).astype(bool) for name, flag in flags.items() if flag.dtype != bool}
    if (is_masked := result.variables["settings"].isnull()).values.any():
        if is_masked.values.all():
            raise InputError("Every fit of `result` is masked.")
        index = dict(zip(is_masked.dims, np.argwhere(~is_masked.values)[0], strict=True))
        for name in ("settings", "hadron_list"):  # needed to list the models of a sweep, but never evaluated
            variable = result.variables[name]
            variables[name] = variable.fillna(variable.isel(index, missing_dims="ignore"))
        variables["status"] = result.variables["status"].astype(object).where(~is_masked, _MASKED_STATUS)
        variables |= {name: result.variables[name].fillna("") for name in ("notes", "feed_down", "reference")}
    return result.assign(variables) if variables else result


def _iterate_parameter_variables(result: xr.Dataset) -> Iterator[tuple[str, str, str]]:
    """Yield the name of each variable in the unit of a parameter, with that parameter's name and stored unit."""
    for parameter, quantity in read_layout(result).quantities.items():
        for name in (parameter + suffix for suffix in ("", "_error", "_error_minus", "_error_plus")):
            if name in result:
                yield name, parameter, quantity.units


def _restore_parameters(result: xr.Dataset, fit_dims: tuple[Hashable, ...]) -> xr.Dataset:
    """Convert the parameters and the energy back to their stored units, and check their dimensions."""
    variables = {}
    for name, parameter, units in [*_iterate_parameter_variables(result), ("energy", "energy", "GeV")]:
        if (variable := result.variables.get(name)) is None:
            continue
        if surplus := [dim for dim in variable.dims if dim not in (*fit_dims, *Region._fields, *SAMPLE_DIMS)]:
            raise InputError(
                f"`result[{name!r}]` has the dimension {surplus[0]!r}, which `result['status']` lacks. Rename, reduce "
                "or stack the output of the analysis instead, and pass data_vars='all' to xr.concat."
            )
        if variable.attrs.get("units", units) != units or hasattr(variable.data, "magnitude"):
            values = convert_units(parameter, xr.DataArray(variable)).variable
            variables[name] = xr.Variable(values.dims, values.data, variable.attrs | {"units": units})
    return result.assign(variables) if variables else result


def _check_regions(result: xr.Dataset) -> None:
    for dim, name in zip(Region._fields, ("parameter_bin", "parameter_freezeout"), strict=True):
        labels = list(dict.fromkeys(filter(None, result.variables[name].values.flat)))
        present = set(result.variables[dim].values.flat) if dim in result.coords else set()
        if len(labels) > 1 and not present & set(labels):
            raise InputError(
                f"`result` was fitted along {dim}, but its labels were dropped, replaced or reduced. Select with "
                f".sel({dim}={labels[0]!r}), without drop=True."
            )


def validate_result(result: xr.Dataset) -> xr.Dataset:
    """Return `result` in the stored layout; lazy if it is, and unchanged if it was not modified.

    Transposing, stacking, converting units, masking whole fits and concatenating are undone. A modification that
    loses information that the analyses need raises InputError.
    """
    if not isinstance(result, xr.Dataset) or not set(_REQUIRED_NAMES) <= set(result.variables):
        raise InputError("This needs the result of calibrate or fit, with all its variables.")
    if empty_dims := [dim for dim, size in result.sizes.items() if not size]:
        raise InputError(f"`result` is empty along {empty_dims[0]}.")
    result = _fill_missing_entries(_collapse_broadcasts(_restore_dims(result)))
    fit_dims = result.variables["status"].dims
    _check_regions(result)
    result, order = _restore_parameters(result, fit_dims), (*fit_dims, *_INNER_DIMS)
    transposed = {}
    for name, variable in result.variables.items():
        dims = tuple(dim for dim in order if dim in variable.dims)
        if len(dims) == variable.ndim and dims != variable.dims and name not in result.coords:
            transposed[name] = variable.transpose(*dims)
    return result.assign(transposed) if transposed else result
