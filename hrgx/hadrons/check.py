"""Consistency checks for hadron lists."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from math import isfinite

import numpy as np
import xarray as xr

from hrgx.hadrons.names import KAON_MIXTURES
from hrgx.hadrons.schema import CHARGES, extract_records, get_metadata
from hrgx.hadrons.states import DECAY_CLASSES, NON_HADRONS, Channel, State, conjugate_state, sum_branchings
from hrgx.labels import build_variable

Fault = tuple[str, str, str]  # kind, species, detail
_LONG_NAMES = {"kind": "kind of fault", "species": "species at fault", "detail": "what is wrong"}
_UNLISTED_DAUGHTERS = {*NON_HADRONS, *KAON_MIXTURES}  # valid without an entry in the catalog


def _find_species_faults(states: dict[str, State]) -> Iterator[Fault]:
    code_counts = Counter(state.pdg for state in states.values())
    for name, state in states.items():
        for field in ("mass", "width", "threshold", "degeneracy", "light_quarks"):
            if not (isfinite(value := getattr(state, field)) and value >= 0):
                yield "value", name, f"{field} is {value:g}"
        if state.decay not in DECAY_CLASSES:
            yield "value", name, f"decay is {state.decay!r}, not one of {', '.join(DECAY_CLASSES)}"
        if state.pdg and code_counts[state.pdg] > 1:
            yield "value", name, f"shares the PDG code {state.pdg} with another species"
        if name not in NON_HADRONS and state.statistics not in (0, 1 if state.B % 2 else -1):
            yield "value", name, f"statistics is {state.statistics:+d} with B = {state.B}"
        for field, charge in (("strange_quarks", "S"), ("charm_quarks", "C")):
            if not getattr(state, field) >= abs(getattr(state, charge)):
                yield "value", name, f"{field} is {getattr(state, field):g} with {charge} = {getattr(state, charge)}"
        if name in KAON_MIXTURES and state.degeneracy and "K0" in states:
            yield "value", name, "is produced in addition to K0, so neutral kaons count twice; set its degeneracy to 0"
        expected = conjugate_state(state)
        if (actual := states.get(expected.name)) is None:
            yield "antiparticle", name, f"{expected.name} is missing"
        elif fields := [field for index, field in enumerate(State._fields[:-1]) if actual[index] != expected[index]]:
            yield "antiparticle", name, f"is not the charge conjugate of {expected.name} in {', '.join(fields)}"


def _find_channel_faults(channel: Channel, states: dict[str, State]) -> Iterator[Fault]:
    parent = states[channel.parent]
    reaction = f"{parent.name} -> {' '.join(channel.daughters)}"
    if not 0 <= channel.branching <= 1 + 1e-9:
        yield "value", parent.name, f"{reaction} has the branching fraction {channel.branching:g}"
    if missing := [name for name in channel.daughters if name not in states and name not in _UNLISTED_DAUGHTERS]:
        yield "missing daughter", parent.name, f"{reaction}: the list has no {', '.join(dict.fromkeys(missing))}"
        return
    deltas = [-charge for charge in parent.charges]
    for name in channel.daughters:
        charges = states[name].charges if name in states else (0, NON_HADRONS.get(name, (0, 0))[1], 0, 0)
        deltas = [delta + charge for delta, charge in zip(deltas, charges, strict=True)]
    # K0S and K0L carry strangeness +1 or -1, and weak decays change flavour.
    mixture_count = sum(name in KAON_MIXTURES for name in channel.daughters)
    deltas[2] = min(range(deltas[2] - mixture_count, deltas[2] + mixture_count + 1, 2), key=abs)
    conserved = CHARGES[:2] if parent.decay == "weak" else CHARGES
    if violations := [f"{label} by {delta:+d}" for label, delta in zip(conserved, deltas, strict=False) if delta]:
        yield "conservation", parent.name, f"{reaction} changes {', '.join(violations)}"


def _find_sum_faults(states: dict[str, State], channels: list[Channel], tolerance: float) -> Iterator[Fault]:
    branching_sums = sum_branchings(channels)
    for name, state in states.items():
        if name in branching_sums and not abs(branching_sums[name] - 1) <= tolerance:
            yield "sum", name, f"branching fractions add up to {branching_sums[name]:.6g}"
        elif name not in branching_sums and not state.stable:
            yield "no decays", name, "is flagged unstable but has no channels"


def _find_cycles(channels: list[Channel]) -> Iterator[Fault]:
    decay_graph: dict[str, list[str]] = defaultdict(list)
    for channel in channels:
        decay_graph[channel.parent] += channel.daughters
    while True:
        try:
            TopologicalSorter(decay_graph).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
        yield "cycle", cycle[0], " -> ".join(cycle)
        decay_graph[cycle[0]] = [name for name in decay_graph[cycle[0]] if name != cycle[1]]


def check_catalog(catalog: xr.Dataset, *, tolerance: float = 1e-3) -> xr.Dataset:
    """Return the `kind`, `species` and `detail` of each inconsistency in `catalog`, along the dimension `fault`.

    The kinds are "conservation", "sum" (the branching sum differs from 1 by more than `tolerance`), "no decays",
    "missing daughter", "cycle", "antiparticle" and "value". Channels that are closed at the pole mass are not faults.
    """
    state_list, channels = extract_records(catalog)
    states = {state.name: state for state in state_list}
    faults = [fault for channel in channels for fault in _find_channel_faults(channel, states)]
    faults += [*_find_sum_faults(states, channels, tolerance), *_find_cycles(channels), *_find_species_faults(states)]
    columns = {name: np.array([fault[index] for fault in faults], str) for index, name in enumerate(_LONG_NAMES)}
    variables = {name: build_variable("fault", column, _LONG_NAMES[name]) for name, column in columns.items()}
    return xr.Dataset(variables, attrs={"name": get_metadata(catalog)["name"]})
