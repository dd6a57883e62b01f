"""Collision metadata (energy, centrality, system, acceptance): canonical labels and caller-supplied defaults."""

import math
import re
from typing import Any

import pandas as pd

from hrgx.data.bins import parse_bin_edges, parse_bin_label
from hrgx.data.schema import COORDINATE_PREFIX, add_default_columns, reject_rows
from hrgx.data.text import is_missing, normalise_name, parse_energy
from hrgx.errors import InputError, build_unknown_name_error
from hrgx.units import convert_units

Metadata = dict[str, Any]  # column name -> value
Centrality = str | tuple[float, float]  # a label, or the edges in percent

_BEAM = "pbar|pb|au|cu|xe|ru|zr|ar|sc|be|al|si|ne|in|he3|he|p|d|u|o|c|s"
_ANNOTATED_RANGE = re.compile(r"(.*\d ?\\?%) ?\(?(?:(?:most )?central(?:ity)?|V0[MAC]|FT0[MAC]|ZN[AC]|CL1)\)?", re.I)
_ACCEPTANCES = {"": "", "dndy": "dN/dy", "midrapidity": "dN/dy", "4pi": "4pi", "4π": "4pi"}


def parse_system(text: str) -> str:
    """Return the canonical label: "Pb-Pb" for "PB PB" or "Pb+Pb", "pp" for "P P". Unknown names are unchanged."""
    match = re.fullmatch(f"({_BEAM})(?:197|208)?({_BEAM})(?:197|208)?(?:collisions)?", normalise_name(text))
    if not match:
        return "" if is_missing(text) else text.strip()
    beams = [beam if beam in ("p", "pbar", "d") else beam.capitalize() for beam in match.groups()]
    return "pp" if beams == ["p", "p"] else "-".join(beams)


def parse_acceptance(text: str) -> str:
    """Return "dN/dy", "4pi", or "" if `text` is empty."""
    if (name := normalise_name(text)) not in _ACCEPTANCES:
        raise build_unknown_name_error("acceptance", text, ("dN/dy", "4pi"))
    return _ACCEPTANCES[name]


def parse_bin(name: str, low: str = "", high: str = "") -> str:
    """Return the label of a centrality bin from its name or midpoint and its edges; "" if all are missing."""
    name, low, high = (cell.strip() for cell in (name, low, high))
    if match := _ANNOTATED_RANGE.fullmatch(name.replace("$", "")):
        name = match[1]
    # HEPData's CSV export repeats a named class in place of its edges.
    if (is_missing(low) and is_missing(high)) or name == low == high:
        return "" if is_missing(name) else parse_bin_label(name)
    label = parse_bin_label(f"{low}-{high}")
    if math.isnan(parse_bin_edges(label)[0]):
        raise InputError(f"the centrality from {low!r} to {high!r} is not a range in percent.")
    if re.fullmatch(r"[\d.,]*(?:[eE][-+]?\d+)? ?%?", name):  # a midpoint, not a name
        return label
    if not math.isnan(parse_bin_edges(name)[0]) and parse_bin_label(name) != label:
        raise InputError(f"the centrality {name!r} does not have the edges {low} and {high}.")
    return parse_bin_label(name)


def label_bins(rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """Return `rows` with bins named after the values of their property `key`, as in "npart 338"."""
    name = key.removeprefix(COORDINATE_PREFIX)
    return rows.assign(centrality=[f"{name} {value:g}" if pd.notna(value) else "" for value in rows[key]])


def _convert_energy(energy: Any) -> float:
    if not isinstance(energy, str):
        value = convert_units("energy", energy)
        if value.ndim:
            raise InputError(f"energy= must be a scalar, got {value}. Give several energies in a table column.")
        energy = repr(float(value))
    return parse_energy(energy)


def parse_metadata(energy: Any, centrality: Centrality | None, system: str | None, acceptance: str | None) -> Metadata:
    """Return the arguments that are not None by name, in canonical form."""
    metadata: Metadata = {} if energy is None else {"energy": _convert_energy(energy)}
    if centrality is not None:
        label = "-".join(map(str, centrality)) if isinstance(centrality, tuple | list) else str(centrality)
        metadata["centrality"] = parse_bin_label(label)
    if system is not None:
        metadata["system"] = parse_system(str(system))
    if acceptance is not None:
        metadata["acceptance"] = parse_acceptance(str(acceptance))
    return metadata


def fill_metadata(rows: pd.DataFrame, metadata: Metadata) -> pd.DataFrame:
    """Return `rows` with the columns in `metadata` filled in. A row with a different value raises InputError."""
    rows = add_default_columns(rows)
    for name, value in metadata.items():
        is_conflict = rows[name].notna() & (rows[name] != "") & (rows[name] != value)
        hint = f"{name}= only fills in missing values; to select a subset, open the whole table and use .sel()."
        reject_rows(rows.assign(expected=value), is_conflict, f"the {name} is {{{name}}}, not {{expected}}. {hint}")
        rows[name] = value
    return rows
