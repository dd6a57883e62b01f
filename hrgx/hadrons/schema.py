"""The layout of a catalog Dataset, and lossless conversion to and from records and JSON."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from hrgx.errors import InputError
from hrgx.hadrons.states import Channel, State
from hrgx.labels import build_variable

CHARGES = ("B", "Q", "S", "C")
_MEV = ("MeV", "megaelectron_volt")

# Variable name -> (dtype, units, long_name).
_SPECIES_VARIABLES: dict[str, tuple[type, str, str]] = {
    "pdg": (np.int64, "1", "PDG code, 0 if there is none"),
    "mass": (float, "MeV", "pole mass"),
    "width": (float, "MeV", "decay width"),
    "threshold": (float, "MeV", "decay threshold"),
    "degeneracy": (float, "1", "degeneracy"),
    "statistics": (np.int64, "1", "+1 Fermi, -1 Bose, 0 Boltzmann"),
    "strange_quarks": (float, "1", "strange quarks and antiquarks"),
    "charm_quarks": (float, "1", "charm quarks and antiquarks"),
    "light_quarks": (float, "1", "light quarks and antiquarks"),
    "decay": (str, "1", "force that makes the species decay"),
    "stable": (bool, "1", "the list's own stability flag"),
    "origin": (str, "1", "where the entry comes from"),
}
_CHANNEL_VARIABLES: dict[str, tuple[type, str, str]] = {
    "parent": (str, "1", "decaying species"),
    "branching": (float, "1", "branching fraction"),
    "daughters": (str, "1", "decay products"),
    "rule": (str, "1", "rule or file that gave the channel"),
}


def _build_dataset(columns: dict[str, list[Any]], attrs: dict[str, str]) -> xr.Dataset:
    def build_variables(dim: str, layout: dict[str, tuple[type, str, str]]) -> dict[str, xr.Variable]:
        return {
            name: build_variable(dim, np.array(columns[name], dtype), long_name, units)
            for name, (dtype, units, long_name) in layout.items()
        }

    charges = np.array(columns["charges"], np.int64).reshape(-1, len(CHARGES))
    variables = build_variables("species", _SPECIES_VARIABLES)
    variables["charges"] = build_variable(("species", "charge"), charges, "conserved charges")
    species = build_variable("species", np.array(columns["species"], str), "species")
    charge = build_variable("charge", np.array(CHARGES), "baryon number, electric charge, strangeness or charm")
    variables |= build_variables("channel", _CHANNEL_VARIABLES)
    return xr.Dataset(variables, {"species": species, "charge": charge}, attrs)


def build_catalog(states: Sequence[State], channels: Sequence[Channel], **attrs: str) -> xr.Dataset:
    """Return the catalog Dataset of `states` and `channels`. `attrs` are its name, source and licence."""
    columns = {name: [getattr(state, name) for state in states] for name in [*_SPECIES_VARIABLES, "charges"]}
    columns |= {name: [getattr(channel, name) for channel in channels] for name in _CHANNEL_VARIABLES}
    columns["species"] = [state.name for state in states]
    columns["daughters"] = [" ".join(channel.daughters) for channel in channels]
    return _build_dataset(columns, attrs)


def validate_layout(catalog: xr.Dataset) -> None:
    """Raise InputError unless `catalog` has the variables and dimensions of a hadron list, and unique species."""
    if not isinstance(catalog, xr.Dataset):
        raise InputError(f"`catalog` must be a Dataset from open_catalog, got {type(catalog).__name__}.")
    missing = [name for name in ["species", *_SPECIES_VARIABLES, "charges", *_CHANNEL_VARIABLES] if name not in catalog]
    if missing:
        raise InputError(f"The Dataset is not a hadron list: it lacks the variables {', '.join(missing)}.")
    if "species" not in catalog.dims or "channel" not in catalog.dims:
        raise InputError("`catalog` lacks the species or channel dimension. Select with a list: sel(species=['p']).")
    for dim, layout in (("species", _SPECIES_VARIABLES), ("channel", _CHANNEL_VARIABLES)):
        for name, (_, units, _) in layout.items():
            if (variable := catalog.variables[name]).dims != (dim,):
                hint = "To cut a list, use sel, isel or drop_sel."
                raise InputError(f"The hadron list's {name} has the dimensions {variable.dims}, not ({dim!r},). {hint}")
            if (
                units == "MeV"
                and (actual := str(getattr(variable.data, "units", variable.attrs.get("units", units)))) not in _MEV
            ):
                raise InputError(f"The hadron list's {name} has the units {actual!r}. Convert it to MeV.")
    if set(catalog["charges"].dims) != {"species", "charge"} or not set(CHARGES) <= set(catalog["charge"].values.flat):
        raise InputError(
            f"The hadron list's charges must have the dimensions species and charge ({', '.join(CHARGES)})."
        )
    index = catalog.indexes["species"]
    if not index.is_unique:
        raise InputError(f"The hadron list contains the species {index[index.duplicated()][0]} twice.")


def get_metadata(catalog: xr.Dataset) -> dict[str, str]:
    """Return the name, source and licence of `catalog`, with "" for a missing attribute."""
    return {key: str(catalog.attrs.get(key, "")) for key in ("name", "source", "licence")}


def _convert_column(values: np.ndarray, name: str, dtype: type) -> list[Any]:
    """Return `values` as a list of `dtype`. A cast would turn the NaN that `where` leaves into an integer or True."""
    try:
        with np.errstate(invalid="ignore"):
            converted: np.ndarray = values.astype(dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"The variable {name} of the hadron list must be numeric: {error}.") from error
    if dtype in (np.int64, bool) and (is_changed := converted != values).any():
        expected = "true or false" if dtype is bool else "an integer"
        hint = "To cut a list, use sel, isel or drop_sel."
        raise InputError(f"The hadron list has the {name} {values[is_changed][0]}, which must be {expected}. {hint}")
    return converted.tolist()


def _extract_columns(catalog: xr.Dataset) -> dict[str, list[Any]]:
    validate_layout(catalog)
    layout = _SPECIES_VARIABLES | _CHANNEL_VARIABLES
    columns = {
        name: _convert_column(catalog.variables[name].values, name, dtype) for name, (dtype, _, _) in layout.items()
    }
    charges = catalog["charges"].sel(charge=list(CHARGES)).transpose("species", "charge")
    return {
        "species": catalog["species"].values.tolist(),
        "charges": _convert_column(charges.values, "charges", np.int64),
        **columns,
    }


def extract_records(catalog: xr.Dataset) -> tuple[list[State], list[Channel]]:
    """Return the species of `catalog`, and the channels whose parent is one of them."""
    columns = _extract_columns(catalog)
    columns["daughters"] = [tuple(daughters.split()) for daughters in columns["daughters"]]
    columns |= {label: [row[index] for row in columns["charges"]] for index, label in enumerate(CHARGES)}
    states = map(State, columns["species"], *(columns[field] for field in State._fields[1:]))
    channels = map(Channel, *(columns[field] for field in Channel._fields))
    species = set(columns["species"])
    return list(states), [channel for channel in channels if channel.parent in species]


def serialise_catalog(catalog: xr.Dataset) -> str:
    """Return `catalog` as JSON that `deserialise_catalog` restores exactly. Equal catalogs give equal text."""
    columns = _extract_columns(catalog)
    return json.dumps({"attrs": get_metadata(catalog), **columns}, separators=(",", ":"))


def deserialise_catalog(text: str) -> xr.Dataset:
    """Return the catalog that `serialise_catalog` encoded as `text`."""
    try:
        columns = json.loads(text)
        return _build_dataset(columns, columns["attrs"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The stored hadron list is corrupt: {error!r}.") from error
