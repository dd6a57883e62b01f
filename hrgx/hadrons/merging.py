"""Merge hadron lists, and extend one by a built-in table."""

import xarray as xr

from hrgx.errors import InputError, check_choice
from hrgx.hadrons.csv_reader import load_builtin_table
from hrgx.hadrons.schema import build_catalog, extract_records, get_metadata
from hrgx.hadrons.states import Channel, State, find_equivalent, rename_species


def merge_catalogs(*catalogs: xr.Dataset, prefer: str | None = None) -> xr.Dataset:
    """Return the union of `catalogs`. Entries with the same name or the same PDG code are one species.

    Conflicting properties or decays of a species raise InputError, unless `prefer` is "first" or "last": the species
    and all its channels then come from that catalog.
    """
    check_choice("value of prefer", prefer, (None, "first", "last"))
    if not catalogs:
        raise InputError("merge_catalogs requires at least one hadron list.")
    entries: dict[str, tuple[State, list[Channel]]] = {}
    names_by_code: dict[str, str] = {}
    for catalog in reversed(catalogs) if prefer == "last" else catalogs:
        states, channels = extract_records(catalog)
        merged_names = {state.name: names_by_code.get(str(state.pdg), state.name) for state in states}
        merged_names |= {name: name for name in merged_names if name in entries}
        channels_by_parent: dict[str, list[Channel]] = {name: [] for name in merged_names.values()}
        for channel in channels:
            channels_by_parent[merged_names[channel.parent]].append(rename_species(channel, merged_names))
        for state in states:
            name = merged_names[state.name]
            if name not in entries:
                entries[name] = state, channels_by_parent[name]
                names_by_code |= {str(state.pdg): name} if state.pdg else {}
            elif prefer is None and _get_merge_key(state, channels_by_parent[name]) != _get_merge_key(*entries[name]):
                raise InputError(f"The hadron lists disagree about {name}. Pass prefer='first' or prefer='last'.")
    # A daughter that one catalog identifies only by PDG code may be a species of another catalog.
    channels = [rename_species(channel, names_by_code) for _, group in entries.values() for channel in group]
    metadata = [get_metadata(catalog) for catalog in catalogs]
    attrs = {key: " + ".join(dict.fromkeys(item[key] for item in metadata)) for key in metadata[0]}
    return build_catalog([state for state, _ in entries.values()], channels, **attrs)


def _get_merge_key(state: State, channels: list[Channel]) -> tuple[object, ...]:
    return state._replace(name="", origin=""), sorted((row.branching, sorted(row.daughters)) for row in channels)


def extend_catalog(catalog: xr.Dataset, table: str) -> xr.Dataset:
    """Return `catalog` with those species of the built-in `table` that it lacks under any name or code."""
    states, extension = extract_records(catalog)[0], load_builtin_table(table)
    table_states, table_channels = extract_records(extension)
    equivalents = {state.name: find_equivalent(state, states) for state in table_states}
    names = {name: equivalent.name for name, equivalent in equivalents.items() if equivalent}
    used_codes = {state.pdg for state in states}
    added = [
        state._replace(pdg=0) if state.pdg in used_codes else state for state in table_states if state.name not in names
    ]
    channels = [rename_species(channel, names) for channel in table_channels if channel.parent not in names]
    return merge_catalogs(catalog, build_catalog(added, channels, **extension.attrs), prefer="first")
