"""Validation of a Dataset of measurements, which its user may have selected, masked, concatenated or converted."""

from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.data.bins import parse_bin_edges
from hrgx.data.schema import is_lattice
from hrgx.data.shared_errors import COEFFICIENTS
from hrgx.data.text import NUMBER
from hrgx.data.upper_limits import parse_limit_phrase, resolve_confidence_level
from hrgx.errors import InputError
from hrgx.hadrons import parse_species
from hrgx.units import convert_units, get_attributes

_ERROR_VARIABLES = ("stat", "sys", "error", "error_minus", "error_plus")
_NUMERIC_VARIABLES: tuple[str, ...] = (
    "value",
    *_ERROR_VARIABLES,
    "stat_asymmetry",
    "sys_asymmetry",
    "confidence_level",
    "fitted",
)
_NUMERIC_VARIABLES += COEFFICIENTS
_TEXT_VARIABLES = ("feed_down", "reference", "status", "derived_from")
_MIN_TEMPERATURE = 2.0  # MeV; a lower value is in GeV
_PERCENT_UNITS = ("%", "percent")


def get_datum_dims(data: xr.Dataset) -> tuple[str, str]:
    """Return the dimensions of the rows and of the names of one fit's data. `data` may lack the first."""
    name_dim = "species" if "species" in data.coords else "observable"
    return "temperature" if is_lattice(data) else "centrality", name_dim


@lru_cache(maxsize=4096)
def normalise_label(label: str) -> Hashable:
    """Return one key for all spellings of a centrality bin, a number or a species. Other labels are unchanged."""
    with suppress(ValueError):  # includes InputError, for a name that only the user's own hadron list has
        if not np.isnan((edges := parse_bin_edges(label))[0]):
            return edges
        return float(label) if NUMBER.fullmatch(label) else parse_species(label).label
    return label


def _check_labels(data: xr.Dataset, dim: str) -> None:
    """Require that the coordinate `dim` lies along its own dimension, and names nothing twice."""
    coord = data.variables[dim]
    if other_dims := [other for other in coord.dims if other != dim]:
        raise InputError(
            f"the {dim} varies along {other_dims[0]!r}, but must be a dimension or a scalar. Call .unstack(), or "
            f"combine data sets with hrgx.merge_yields or after .expand_dims({dim!r})."
        )
    labels = [str(label) for label in coord.values.ravel()]
    first_indices: dict[Hashable, int] = {}
    for index, label in enumerate(labels):
        key = normalise_label(label) if dim == "species" or (dim == "centrality" and label[:1].isdigit()) else label
        if (first_index := first_indices.setdefault(key, index)) != index:
            alias = "" if labels[first_index] == label else f", also as {labels[first_index]!r}"
            raise InputError(f"it holds the {dim} {label!r} twice{alias}, which would count it twice. Drop one.")


def _check_dims(data: xr.Dataset) -> None:
    row_dim, name_dim = get_datum_dims(data)
    if name_dim not in data.coords:
        raise InputError("it has no species or observable coordinate. Open data with hrgx.open_dataset.")
    for dim in (row_dim, name_dim):
        if dim in data.coords:
            _check_labels(data, dim)
        elif dim in data.dims:
            raise InputError(f"the dimension {dim!r} has no labels. Set them with .assign_coords({dim}=[...]).")
    value_dims = set(data.variables["value"].dims)
    for dim in (row_dim, name_dim):
        if data.sizes.get(dim, 1) > 1 and dim not in value_dims:
            raise InputError(f"`value` lacks the dimension {dim!r}, so one value would count for every label of it.")
    for name in (*_NUMERIC_VARIABLES, *_TEXT_VARIABLES):
        dims = data.variables[name].dims if name in data.variables else ()
        for extra_dim in set(dims) - value_dims - {row_dim, name_dim}:
            raise InputError(f"`{name}` has the dimension {extra_dim!r}, but `value` does not. Broadcast `value`.")
    for name in ("energy", "system", "acceptance"):
        if name in data.coords and name_dim in (coord := data.variables[name]).dims:
            labels = coord.transpose(..., name_dim).values.reshape(-1, data.sizes[name_dim])
            if (pd.DataFrame(labels).replace("", None).nunique(axis=1) > 1).any():
                raise InputError(f"the {name} differs between species of one bin. Pass the data sets as a list.")


def _convert_numbers(name: str, variable: xr.Variable) -> xr.Variable:
    if variable.dtype.kind in "fb":
        return variable
    try:
        return variable.copy(data=np.where(pd.isna(variable.values), np.nan, variable.values).astype(float))
    except (TypeError, ValueError) as error:
        expected = "True or False" if name == "fitted" else "numbers"
        raise InputError(f"`{name}` must hold {expected} ({error}). To parse text, use hrgx.from_dataframe.") from None


def _convert_error(name: str, error: xr.Variable, value: xr.Variable) -> xr.Variable:
    """Return `error` in the unit of `value`. An error in percent is relative to a value that is not."""
    units, value_units = error.attrs.get("units"), value.attrs.get("units")
    if units in _PERCENT_UNITS and value_units not in _PERCENT_UNITS:
        return xr.Variable((), 0.01) * error * abs(value)
    if units != value_units and not {units, value_units} & {None, "", "1"}:
        raise InputError(f"`{name}` is in {units!r}, but `value` in {value_units!r}. Convert them to one unit.")
    return error


def _find_confidence_levels(variables: dict[str, xr.Variable]) -> xr.Variable | None:
    """Return the confidence levels with those of the limits that only `status` declares; None if it declares none."""
    status, is_measured = variables["status"], variables["value"].notnull()
    parsed = {text: parse_limit_phrase(text) for text in set(status.values.flat)}
    levels = {text: resolve_confidence_level(level) for text, (is_limit, level) in parsed.items() if is_limit}
    if not levels:
        return None
    declared = xr.Variable(status.dims, np.vectorize(lambda text: levels.get(text, np.nan), [float])(status.values))
    stated = variables.get("confidence_level", declared)
    return stated.where(stated.notnull(), declared).where(is_measured)


def _normalise_variables(data: xr.Dataset) -> dict[str, Any]:
    """Return the variables that have to be replaced."""
    variables = {
        name: _convert_numbers(name, data.variables[name]) for name in _NUMERIC_VARIABLES if name in data.variables
    }
    for name in set(_TEXT_VARIABLES) & set(data.variables):
        variable = data.variables[name]
        is_missing = pd.isna(variable.values)
        if variable.dtype.kind not in "OU" or is_missing.any():
            variable = variable.copy(data=np.where(is_missing, "", variable.values.astype(str)).astype(object))
        variables[name] = variable
    if "fitted" in variables and variables["fitted"].dtype != bool:
        # NaN is what .where and concat leave. Beside a value it stands for the default, True.
        variables["fitted"] = variables["fitted"].fillna(variables["value"].notnull()) != 0
    for name in set(_ERROR_VARIABLES) & set(variables):
        variables[name] = _convert_error(name, variables[name], variables["value"])
    if ("error_plus" in variables) != ("error_minus" in variables):
        raise InputError("it has only one of `error_minus` and `error_plus`. Give both, or a symmetric `sys`.")
    if "error" in variables and "sys" in variables and "stat" in variables:
        is_too_small = (variables["error"] < 0.99 * variables["stat"]) & variables["value"].notnull()
        if is_too_small.any():
            raise InputError("`error` beside `stat` and `sys` is their total, but is below `stat`. Drop or correct it.")
    if "status" in variables and (levels := _find_confidence_levels(variables)) is not None:
        variables["confidence_level"] = levels
    if "confidence_level" in variables:
        numbers = variables["confidence_level"].values
        for level in numbers[(numbers <= 0.5) | (numbers >= 1)][:1]:
            raise InputError(
                f"`confidence_level` must be above 0.5 and below 1, or NaN for a measurement; got {level}."
            )
    return {name: variable for name, variable in variables.items() if variable is not data.variables.get(name)}


def _convert_coord(data: xr.Dataset, name: str) -> xr.Dataset:
    coord, attributes = data.variables[name], get_attributes(name)
    if (units := coord.attrs.get("units", attributes["units"])) == attributes["units"]:
        return data
    converted = convert_units(name, xr.DataArray(coord.values, attrs={"units": units}))
    return data.assign_coords({name: (coord.dims, converted.values.round(9), attributes)})


def validate_data(data: xr.Dataset, name: str | None = None) -> xr.Dataset:
    """Return `data` in memory, with temperatures in MeV, absolute errors, boolean `fitted` and no NaN in text.

    Raises InputError, prefixed by `name`, for anything that would be misread or counted twice.
    """
    if not isinstance(data, xr.Dataset) or "value" not in data.variables:
        raise InputError("data must be a Dataset with the variable `value`. See open_dataset.")
    try:
        _check_dims(data)
        data = data.compute() if any(variable.chunks for variable in data.variables.values()) else data
        if variables := _normalise_variables(data):
            data = data.assign(variables)
        if is_lattice(data):
            data = _convert_coord(data, "temperature")
            if (lowest := data.variables["temperature"].values.min(initial=np.inf)) < _MIN_TEMPERATURE:
                raise InputError(f"temperature = {lowest:g} MeV is too low. For GeV, set its attribute units='GeV'.")
        elif "energy" in data.coords and "species" in data.coords:
            data = _convert_coord(data, "energy")
    except InputError as error:
        raise InputError(f"{name or data.attrs.get('name', 'data')}: {error}") from None
    return data
