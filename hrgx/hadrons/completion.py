"""Complete a user's hadron list from the built-in tables, and find the yields that need what is still missing.

A completed channel is marked in its `rule`, and a species whose decays stay unknown in its `origin`. The marks are
stored with the list, so a result is evaluated later exactly as it was fitted.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import xarray as xr

from hrgx.errors import format_list
from hrgx.hadrons.csv_reader import load_builtin_table
from hrgx.hadrons.feed_down_settings import LONG_LIVED_SPECIES
from hrgx.hadrons.names import KAON_MIXTURES, TABLES, load_builtin_states
from hrgx.hadrons.schema import build_catalog, extract_records, get_metadata
from hrgx.hadrons.states import (
    NON_HADRONS,
    Channel,
    State,
    count_quarks,
    find_equivalent,
    rename_species,
    sum_branchings,
)
from hrgx.hadrons.validation import collect_notes, validate_conjugates, validate_statistics, validate_values

COMPLETED_RULE = "completed from the built-in list"
UNKNOWN_DECAYS_MARK = "; decays unknown"
BEAUTY_GROUND_STATES = {511, 521, 531, 541, 5122, 5132, 5232, 5332}
_MIN_CHARMONIUM_MASS = 2900.0  # MeV


@cache
def _load_states_by_charges() -> dict[tuple[int, int, int, int], list[State]]:
    groups = defaultdict(list)
    for state in load_builtin_states().values():
        groups[state.charges].append(state)
    return dict(groups)


@cache
def _load_builtin_channels(table: str) -> dict[str, list[Channel]]:
    groups = defaultdict(list)
    for channel in extract_records(load_builtin_table(table))[1]:
        groups[channel.parent].append(channel)
    return dict(groups)


def find_builtin(state: State) -> State | None:
    """Return the built-in entry of `state`, if there is one."""
    builtin = load_builtin_states().get(state.name)
    if builtin and builtin.charges == state.charges:
        return builtin
    return find_equivalent(state, _load_states_by_charges().get(state.charges, ()))


def complete_quark_content(states: Sequence[State]) -> list[State]:
    """Raise the numbers of strange and charm quarks to |S| and |C|, or to those of the built-in entry.

    Hidden strangeness is a model choice, so it is added only to a list that counts no strange quarks at all. Light
    quarks are counted anew in a list that has none.
    """
    lacks_strange = any(state.S for state in states) and not any(state.strange_quarks for state in states)
    lacks_light = not any(state.light_quarks for state in states)
    completed = []
    for state in states:
        may_be_charmonium = not any(state.charges) and state.mass > _MIN_CHARMONIUM_MASS
        builtin = (find_builtin(state) if lacks_strange or may_be_charmonium else None) or state
        strange = float(max(state.strange_quarks, abs(state.S), builtin.strange_quarks * lacks_strange))
        charm = float(max(state.charm_quarks, abs(state.C), builtin.charm_quarks))
        if lacks_light or (strange, charm) != (state.strange_quarks, state.charm_quarks):
            light = round(max(count_quarks(state.name, state.B) - strange - charm, 0.0), 9)
            state = state._replace(strange_quarks=strange, charm_quarks=charm, light_quarks=light)
        completed.append(state)
    return completed


def _needs_decays(state: State) -> bool:
    """Return whether some feed-down follows the decays of `state`, and they can produce hadrons."""
    if state.name in ("pi0", *KAON_MIXTURES, *NON_HADRONS):  # the decays of K0S have defaults
        return False
    # Weak decays of heavy flavour occur at the vertex, so they do not distinguish one convention from another.
    is_exempt = state.name in LONG_LIVED_SPECIES or state.C or abs(state.pdg) in BEAUTY_GROUND_STATES
    return not state.stable or state.decay in ("strong", "em") or (state.decay == "weak" and not is_exempt)


def _complete_decays(states: list[State], channels: list[Channel]) -> tuple[list[State], list[Channel]]:
    branching_sums = sum_branchings(channels)
    incomplete = {state for state in states if _needs_decays(state) and not branching_sums.get(state.name)}
    if not incomplete:
        return states, channels
    builtins = {state.name: builtin for state in states if (builtin := find_builtin(state))}
    list_names = {builtin.name: name for name, builtin in builtins.items()} | {
        state.name: state.name for state in states
    }
    # Any other daughter passes decays on, which would be lost if the list lacks it.
    valid_daughters = {*list_names, *NON_HADRONS, *KAON_MIXTURES}
    valid_daughters |= {name for name, state in load_builtin_states().items() if state.stable}
    completed_states, completed_channels = [], []
    for state in states:
        origin = state.origin.removesuffix(UNKNOWN_DECAYS_MARK)
        if state in incomplete:
            name = builtins[state.name].name if state.name in builtins else ""
            rows = next((groups[name] for groups in map(_load_builtin_channels, TABLES) if name and name in groups), [])
            if rows and (state.decay == "weak" or all(valid_daughters.issuperset(row.daughters) for row in rows)):
                renamed = (rename_species(row, list_names) for row in rows)
                completed_channels += [row._replace(parent=state.name, rule=COMPLETED_RULE) for row in renamed]
            else:
                origin += UNKNOWN_DECAYS_MARK
        completed_states.append(state._replace(origin=origin))
    return completed_states, channels + completed_channels


def prepare_catalog(catalog: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """Validate `catalog`. Return it completed, or itself if nothing is missing, and notes for the user."""
    original, channels = extract_records(catalog)
    metadata = get_metadata(catalog)
    location = f"The hadron list {metadata['name']!r}"
    validate_values(original, channels, location)
    validate_conjugates(original, location)
    validate_statistics(original, location)
    states, completed_channels = _complete_decays(complete_quark_content(original), channels)
    notes = collect_notes(states, channels)
    if names := [new.name for old, new in zip(original, states, strict=True) if old[:-1] != new[:-1]]:
        cause = "It gave too few strange, charm or light quarks for gamma_s, gamma_c and gamma_q to act"
        notes.insert(0, f"{cause}. They were completed for: {format_list(names, 8)}.")
    is_unchanged = len(completed_channels) == len(channels) and states == original
    return catalog if is_unchanged else build_catalog(states, completed_channels, **metadata), notes
