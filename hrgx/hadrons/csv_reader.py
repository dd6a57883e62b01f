"""Read a hadron list in the native format, and the built-in tables."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import xarray as xr

from hrgx.errors import InputError
from hrgx.hadrons.names import KAON_MIXTURES, get_antiparticle, load_builtin_states
from hrgx.hadrons.schema import build_catalog
from hrgx.hadrons.states import (
    ANNIHILATION_RULE,
    NON_HADRONS,
    Channel,
    State,
    add_antiparticles,
    conjugate_state,
    rename_species,
)
from hrgx.hadrons.tables import BUILTIN_DIRECTORY, DECAYS_SUFFIX, SPECIES_SUFFIX, read_provenance, read_table
from hrgx.hadrons.validation import validate_names


def read_csv_catalog(path: Path, decay_paths: Sequence[Path] | None) -> xr.Dataset:
    """Read NAME-species.csv, and `decay_paths` or by default NAME-decays.csv. Later files override earlier ones."""
    catalog_name = path.name[: -len(SPECIES_SUFFIX)]
    states = add_antiparticles(read_table(path, State))
    if not states:
        raise InputError(f"{path} contains no species.")
    validate_names(states, path)
    conjugates = {name: get_antiparticle(name) for name in [*load_builtin_states(), *NON_HADRONS, *KAON_MIXTURES]}
    conjugates |= {state.name: conjugate_state(state).name for state in states}
    channels: list[Channel] = []
    for decay_path in [path.with_name(catalog_name + DECAYS_SUFFIX)] if decay_paths is None else decay_paths:
        table = read_table(decay_path, Channel)
        if unknown_names := {name for row in table for name in (row.parent, *row.daughters)} - set(conjugates):
            raise InputError(f"{decay_path} refers to {min(unknown_names)!r}, which is not a species of {path.name}.")
        if parents := [row.parent for row in table if not row.daughters and row.rule != ANNIHILATION_RULE]:
            raise InputError(f"{decay_path} has a channel of {parents[0]} without daughters. Name them, or delete it.")
        table += [rename_species(row, conjugates) for row in table if conjugates[row.parent] != row.parent]
        overridden_parents = {row.parent for row in table}
        channels = [row for row in channels if row.parent not in overridden_parents] + table
    indices = {state.name: index for index, state in enumerate(states)}
    channels = sorted((row for row in channels if row.parent in indices), key=lambda row: indices[row.parent])
    return build_catalog(states, channels, name=catalog_name, **read_provenance(path))


@cache
def load_builtin_table(table: str) -> xr.Dataset:
    """Return one of `names.TABLES`. The Dataset is shared, so it must not be modified."""
    return read_csv_catalog(BUILTIN_DIRECTORY / (table + SPECIES_SUFFIX), None)
