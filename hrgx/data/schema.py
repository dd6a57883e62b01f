"""The schema of yield and lattice Datasets, and the validation of every input datum.

Readers return *rows*: a DataFrame with one datum per row, a `location` column for error messages, and any of
`YIELD_COLUMNS`, with canonical species and centrality labels. Only this module converts rows to a Dataset.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from hrgx.arrays import Indices
from hrgx.data import limits
from hrgx.data.bins import DEFAULT_BIN, parse_bin_edges
from hrgx.data.shared_errors import SOURCE_PREFIX, compute_source_digest
from hrgx.data.uncertainty import get_asymmetries, get_errors
from hrgx.errors import InputError
from hrgx.labels import build_attributes
from hrgx.units import get_attributes

# Object dtype, so that assignment never truncates; the metadata lets xarray write a chunked array without loading it.
TEXT_DTYPE = np.dtype(object, metadata={"element_type": str})

YIELD_DIMS = ("energy", "centrality", "species")
LATTICE_DIMS = ("observable", "temperature")
# Variable or column name -> the value where it is missing.
_PROVENANCE = {"status": "", "reference": ""}
_COLLISION_COLUMNS = {"energy": np.nan, "centrality": "", "system": "", "acceptance": ""}
YIELD_VARIABLES = {"value": np.nan, "stat": np.nan, "sys": np.nan, "feed_down": "", "fitted": False, **_PROVENANCE}
LATTICE_VARIABLES = {"value": np.nan, "error_minus": np.nan, "error_plus": np.nan, **_PROVENANCE}
_MEASUREMENT_DETAILS = ({"stat_asymmetry": 0.0, "sys_asymmetry": 0.0}, {"confidence_level": np.nan})
_CORRELATIONS = {"pair_correlation": np.nan, "bin_correlation": np.nan, "pair_bin_correlation": np.nan}
# Each group is stored only if some datum differs from the defaults.
OPTIONAL_VARIABLES: tuple[dict[str, Any], ...] = (*_MEASUREMENT_DETAILS, _CORRELATIONS, {"derived_from": ""})
_OPTIONAL_COLUMNS = {name: default for group in OPTIONAL_VARIABLES for name, default in group.items()}
_OPTIONAL_LATTICE_VARIABLES = ({"bin_correlation": np.nan}, {"fitted": True})
BIN_PROPERTIES = {"npart": np.nan, "dnch_deta": np.nan}
YIELD_COLUMNS = {**YIELD_VARIABLES, **_OPTIONAL_COLUMNS, "fitted": True, **_COLLISION_COLUMNS, **BIN_PROPERTIES}
COORDINATE_PREFIX = "coordinate:"  # of a column of rows that holds a user's own numeric property of each bin
_LONG_NAMES = {
    "value": "measured value",
    "stat": "statistical error",
    "sys": "systematic error, or the total error where only that is known",
    "stat_asymmetry": "(plus - minus) / (plus + minus) of the statistical error",
    "sys_asymmetry": "(plus - minus) / (plus + minus) of the systematic error",
    "confidence_level": "confidence level of an upper limit; NaN for a measurement",
    "pair_correlation": "correlation of sys with the antiparticle in the same bin",
    "bin_correlation": "correlation of sys with other bins or temperatures",
    "pair_bin_correlation": "correlation of sys with the antiparticle in other bins",
    "derived_from": "published datum that this value repeats",
    "error_minus": "error downward",
    "error_plus": "error upward",
    "feed_down": "decays included in the value",
    "fitted": "whether the datum is fitted, or only predicted",
    "status": "how the value was obtained",
    "reference": "source of the value",
    "centrality": "centrality bin",
    "centrality_low": "lower edge of the centrality bin",
    "centrality_high": "upper edge of the centrality bin",
    "species": "hadron species",
    "observable": "observable, made dimensionless by a power of T",
    "system": "colliding system",
    "acceptance": "dN/dy at midrapidity, or 4pi",
    "npart": "mean number of participants",
    "dnch_deta": "charged multiplicity per unit of pseudorapidity",
}


def get_data_attributes(name: str) -> dict[str, str]:
    """Return `units` and `long_name` for the variable `name` of a data set."""
    if name.startswith(COORDINATE_PREFIX):
        return {"long_name": name.removeprefix(COORDINATE_PREFIX)}
    if name.startswith(SOURCE_PREFIX):
        return build_attributes(f"shift by the fully correlated source {name.removeprefix(SOURCE_PREFIX)}")
    if name not in _LONG_NAMES:
        return get_attributes(name)
    return build_attributes(_LONG_NAMES[name], "percent" if name.startswith("centrality_") else "1")


def build_dataset(variables: dict[str, Any], coords: dict[str, Any], name: str) -> xr.Dataset:
    """Build a named Dataset from (dims, values) pairs, adding `units` and `long_name` to each."""
    # Without the fast path, xarray searches every object array for dates.
    variables = {
        key: xr.Variable(dims, values, get_data_attributes(key), fastpath=isinstance(values, np.ndarray))
        for key, (dims, values) in variables.items()
    }
    coords = {key.removeprefix(COORDINATE_PREFIX): (*pair, get_data_attributes(key)) for key, pair in coords.items()}
    return xr.Dataset(variables, coords, {"name": name})


def reject_rows(rows: pd.DataFrame, is_invalid: ArrayLike, template: str) -> None:
    """Raise InputError for the first row where `is_invalid` is true, formatting `template` with its columns."""
    if np.any(is_invalid):
        row = rows.iloc[int(np.argmax(is_invalid))]
        raise InputError(f"{row['location']}: {template.format(**row)}")


def add_default_columns(rows: pd.DataFrame, defaults: dict[str, Any] = YIELD_COLUMNS) -> pd.DataFrame:
    """Return a copy of `rows` with the columns of `defaults` that it lacks."""
    missing = {name: default for name, default in defaults.items() if name not in rows}
    # One concatenation is several times faster than inserting each column.
    return pd.concat([rows, pd.DataFrame(missing, rows.index)], axis=1) if missing else rows.copy()


def list_source_columns(rows: pd.DataFrame) -> list[str]:
    """Return the columns that hold the shifts of fully correlated sources."""
    return [key for key in rows if key.startswith(SOURCE_PREFIX)]


def concat_rows(tables: Sequence[pd.DataFrame], name: str, ignored: Sequence[str] = ()) -> pd.DataFrame:
    """Concatenate the rows of `tables`. `ignored` describes the skipped input and is stored in attrs["ignored"]."""
    if len({"observable" in table for table in tables}) > 1:
        raise InputError(f"{name} contains both yields and lattice data. Choose one kind with tables=.")
    defaults = LATTICE_VARIABLES | {"fitted": True} if "observable" in tables[0] else YIELD_COLUMNS
    used_defaults = {name: default for name, default in defaults.items() if any(name in table for table in tables)}
    completed = [add_default_columns(table, used_defaults) for table in tables]
    rows = add_default_columns(pd.concat(completed, ignore_index=True), defaults)
    rows.attrs["ignored"] = list(ignored)
    return rows


def select_optional_variables(rows: Any, groups: Sequence[dict] = OPTIONAL_VARIABLES) -> dict[str, Any]:
    """Return the default of each optional variable in `groups` that `rows` (a DataFrame or a dict of columns) need."""

    def is_needed(name: str, default: Any) -> bool:
        column = np.asarray(rows[name] if name in rows else [])
        return bool((pd.notna(column) & (column != default)).any())

    needed_groups = (group for group in groups if any(is_needed(*item) for item in group.items()))
    return {name: default for group in needed_groups for name, default in group.items()}


def _check_yields(rows: pd.DataFrame) -> None:
    value, stat, sys = (rows[name].to_numpy(float) for name in ("value", "stat", "sys"))
    error = np.hypot(np.nan_to_num(stat), np.nan_to_num(sys))
    reject_rows(rows, (value <= 0) | np.isinf(value), "the yield of {species} is {value:g}; it must be above zero.")
    reject_rows(rows, (stat < 0) | (sys < 0), "an error of {species} is negative. Give its magnitude.")
    reject_rows(rows, np.isinf(stat) | np.isinf(sys), "an error of {species} is infinite. Mark it as not fitted.")
    for name in ("stat_asymmetry", "sys_asymmetry"):
        reject_rows(
            rows,
            abs(rows[name].to_numpy(float)) > 1,
            f"the {name} of {{species}} is {{{name}:g}}; it must be from -1 to 1.",
        )
    reject_rows(rows, np.isnan(value) & (error > 0), "{species} has an error but no value. Give both or neither.")
    is_limit, is_fitted = rows["confidence_level"].notna().to_numpy(), rows["fitted"].to_numpy(bool)
    hint = "Give the limit alone, as in <2.3e-7 (90% CL), or remove the mark if it is a measurement."
    reject_rows(rows, is_limit & (error > 0), f"{{species}} is marked as an upper limit but has an error. {hint}")
    lacks_error = (value > 0) & (error == 0) & is_fitted & ~is_limit
    reject_rows(rows, lacks_error, "{species} has no error above zero. Give one, or mark the row as not fitted.")
    for name, is_unset in (("energy", rows["energy"].isna()), ("centrality", rows["centrality"] == "")):
        if not is_unset.all():
            reject_rows(rows, is_unset, f"{{species}} has no {name}, though other data do. Give it, or pass {name}=.")


def _find_unique_rows(rows: pd.DataFrame, flat_indices: Indices, columns: Sequence[str], label_column: str) -> Indices:
    """Return one row index per flat index, preferring rows with a value. Duplicates must agree in `columns`."""
    order = np.argsort(rows["value"].isna().to_numpy(), kind="stable")
    _, first_indices, inverse = np.unique(flat_indices[order], return_index=True, return_inverse=True)
    originals = np.empty(len(rows), int)
    originals[order] = order[first_indices][inverse]
    duplicates = np.flatnonzero((originals != np.arange(len(rows))) & rows["value"].notna().to_numpy())
    for name in columns:
        column = rows[name].to_numpy()
        old, new = column[originals[duplicates]], column[duplicates]
        is_equal = np.isclose(old, new, rtol=1e-12, atol=0, equal_nan=True) if old.dtype.kind == "f" else old == new
        for index in np.flatnonzero(~is_equal)[:1]:
            row, original = rows.iloc[duplicates[index]], rows.iloc[originals[duplicates[index]]]
            conflict = f"different {name}: '{new[index]}' here and '{old[index]}' at {original['location']}"
            hint = "Remove one, or add a column that distinguishes them."
            raise InputError(f"{row['location']}: {row[label_column]} is given twice with {conflict}. {hint}")
    return order[first_indices]


def _scatter_values(values: np.ndarray, flat_indices: Indices, shape: tuple[int, ...], fill_value: Any) -> np.ndarray:
    array = np.full(shape, fill_value, TEXT_DTYPE if isinstance(fill_value, str) else type(fill_value))
    array.reshape(-1)[flat_indices] = values
    return array


def _build_energy_coord(rows: pd.DataFrame, name: str, energy_indices: Indices, energy_count: int) -> tuple[Any, Any]:
    """Return (dims, values) of the column `name`, which must be constant at each energy; a scalar if all agree."""
    column = rows[name].to_numpy(object)
    is_set = column != ""
    values = _scatter_values(column[is_set][::-1], energy_indices[is_set][::-1], (energy_count,), "")
    expected, hint = values[energy_indices], "Open them as separate data sets."
    problem = f"the {name} is {{{name}}}, but {{expected}} for other data at this energy"
    if (is_conflict := is_set & (column != expected)).any():
        reject_rows(rows.assign(expected=expected), is_conflict, f"{problem}. {hint}")
    return ((), np.array(values[0], object)) if len(set(values)) == 1 else ("energy", values)


def build_yields(rows: pd.DataFrame, name: str) -> xr.Dataset:
    """Build a Dataset over (energy, centrality, species). A single energy or bin becomes a scalar coordinate."""
    if rows.empty or rows["value"].isna().all():
        raise InputError(f"{name} contains no yields. Give at least one species with a value and an error.")
    rows = add_default_columns(rows)
    _check_yields(rows)
    energies, energy_indices = np.unique(rows["energy"].to_numpy(float), return_inverse=True)
    species_indices, species = pd.factorize(rows["species"].to_numpy(object))
    bin_indices, bins = pd.factorize(rows["centrality"].replace("", DEFAULT_BIN).to_numpy(object))
    shape, location = (len(energies), len(bins), len(species)), rows["location"].iloc[-1]
    limits.check_limit(location, len(species), limits.MAX_SPECIES, "species")
    limits.check_limit(location, len(bins), limits.MAX_BINS, "centrality bins")
    limits.check_limit(location, math.prod(shape), limits.MAX_CELLS, "combinations of energy, centrality and species")

    low, high = np.array([parse_bin_edges(label) for label in bins]).T
    bin_order = np.lexsort((high, low))
    flat_indices = np.ravel_multi_index((energy_indices, np.argsort(bin_order)[bin_indices], species_indices), shape)
    has_value, is_limit = (pd.notna(rows[key].to_numpy()) for key in ("value", "confidence_level"))
    if not has_value.all():
        rows.loc[~has_value, ["fitted", "feed_down"]] = False, ""
    if is_limit.any():
        rows.loc[is_limit, ["stat", "sys"]] = np.nan
    sources = dict.fromkeys(list_source_columns(rows), np.nan)
    for key in sources:
        rows[key] = rows[key].fillna(0).where(has_value & ~is_limit)
    optional_variables = select_optional_variables(rows)
    details = [key for group in _MEASUREMENT_DETAILS for key in group if key in optional_variables]
    compared_columns = ("value", "stat", "sys", "feed_down", "fitted", *details, *sources)
    unique_rows = _find_unique_rows(rows, flat_indices, compared_columns, "species")

    variables = {
        key: (YIELD_DIMS, _scatter_values(rows[key].to_numpy()[unique_rows], flat_indices[unique_rows], shape, default))
        for key, default in (YIELD_VARIABLES | optional_variables | sources).items()
    }
    coords: dict[str, Any] = {
        "energy": ("energy", energies),
        "centrality": ("centrality", bins[bin_order]),
        "species": ("species", species),
        "centrality_low": ("centrality", low[bin_order]),
        "centrality_high": ("centrality", high[bin_order]),
        **{key: _build_energy_coord(rows, key, energy_indices, len(energies)) for key in ("system", "acceptance")},
    }
    for key in (*BIN_PROPERTIES, *(key for key in rows if key.startswith(COORDINATE_PREFIX))):
        # Papers differ slightly on these. Reversing the order makes the first row take precedence.
        if len(row_indices := np.flatnonzero(rows[key].notna())[::-1]):
            values, targets = rows[key].to_numpy(float)[row_indices], flat_indices[row_indices] // shape[2]
            grid = _scatter_values(values, targets, shape[:2], math.nan)
            coords[key] = (YIELD_DIMS[:2], grid)
    data = build_dataset(variables, coords, name)
    for key in sources:
        data.variables[key].attrs["digest"] = compute_source_digest(data.variables[key].values)
    data = data.isel({dim: 0 for dim in YIELD_DIMS[:2] if data.sizes[dim] == 1})
    return data.drop_vars("energy") if np.isnan(energies[0]) else data


def build_lattice(rows: pd.DataFrame, name: str) -> xr.Dataset:
    """Build a Dataset over (observable, temperature), with temperatures in MeV in ascending order."""
    if rows.empty:
        raise InputError(f"{name} contains no data. Give at least one row under the header.")
    rows = add_default_columns(rows, LATTICE_VARIABLES)
    temperature, minus, plus = rows["temperature"], rows["error_minus"], rows["error_plus"]
    reject_rows(rows, ~(temperature > 0), "{observable} needs a temperature above zero, in MeV.")
    reject_rows(rows, temperature < 2, "T = {temperature:g} MeV is too low. For GeV, use the header 'T [GeV]'.")
    has_error = (minus >= 0) & (plus >= 0) & (minus + plus > 0)
    reject_rows(rows, rows["value"].notna() != has_error, "{observable} needs both a value and an error above zero.")
    observable_indices, observables = pd.factorize(rows["observable"].to_numpy(object))
    temperatures, temperature_indices = np.unique(temperature.to_numpy(float), return_inverse=True)
    shape, location = (len(observables), len(temperatures)), rows["location"].iloc[-1]
    limits.check_limit(location, math.prod(shape), limits.MAX_CELLS, "combinations of observable and temperature")
    flat_indices = np.ravel_multi_index((observable_indices, temperature_indices), shape)
    unique_rows = _find_unique_rows(rows, flat_indices, ("value", "error_minus", "error_plus"), "observable")
    variables = {
        key: (LATTICE_DIMS, _scatter_values(rows[key].to_numpy()[unique_rows], flat_indices[unique_rows], shape, fill))
        for key, fill in (LATTICE_VARIABLES | select_optional_variables(rows, _OPTIONAL_LATTICE_VARIABLES)).items()
    }
    coords = {"observable": ("observable", observables), "temperature": ("temperature", temperatures)}
    return build_dataset(variables, coords, name)


def is_lattice(data: xr.Dataset) -> bool:
    """Return whether `data` has the coordinates `observable` and `temperature`, and no `species`."""
    return all(dim in data.coords for dim in LATTICE_DIMS) and "species" not in data.coords


def extract_yield_rows(data: xr.Dataset) -> pd.DataFrame:
    """Convert a yields Dataset to rows: its measurements, and the species that are only to be predicted."""
    name = data.attrs.get("name", "the data set")
    if not {"value", "species"} <= set(data.variables):
        raise InputError(f"{name} contains no yields: it needs `value` along `species`.")
    if extra_dims := [dim for dim in data["value"].dims if dim not in YIELD_DIMS]:
        raise InputError(f"{name} has the dimension {extra_dims[0]!r}. Select one of its labels first.")
    stat, sys = get_errors(data)
    data = data.assign({"stat": stat, "sys": sys, **get_asymmetries(data)})
    keys = {key: key for key in ("species", *YIELD_COLUMNS) if key in data.variables}
    for key, coord in data.coords.items():
        is_bin_property = coord.dtype.kind in "iuf" and set(coord.dims) <= set(YIELD_DIMS[:2])
        if is_bin_property and key not in (*YIELD_COLUMNS, *_LONG_NAMES):
            keys[f"{COORDINATE_PREFIX}{key}"] = str(key)
    arrays = xr.broadcast(data["value"], *(data[key] for key in keys.values()))[1:]
    columns = {key: array.values.ravel() for key, array in zip(keys, arrays, strict=True)}
    rows = add_default_columns(pd.DataFrame(columns))
    rows = rows.fillna({key: fill for key, fill in (YIELD_COLUMNS | YIELD_VARIABLES).items() if pd.notna(fill)})
    rows = rows[rows["value"].notna() | (rows["status"] != "")]
    for key in ("stat", "sys", *_OPTIONAL_COLUMNS):
        rows = rows.assign(**{key: rows[key].where(rows["value"].notna(), YIELD_COLUMNS[key])})
    bins = "" if set(rows["centrality"]) == {DEFAULT_BIN} else rows["centrality"]
    return rows.assign(location=name, centrality=bins, fitted=rows["fitted"].astype(bool)).reset_index(drop=True)
