"""Records for species and decay channels, and charge conjugation."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

DECAY_CLASSES = ("stable", "strong", "em", "weak")
# The rule of the only channels without daughters: the annihilation of charmonia, whose products are not followed.
ANNIHILATION_RULE = "rest-to-light-hadrons"

# Non-hadronic decay products: name -> (PDG code, electric charge).
NON_HADRONS = {
    "gamma": (22, 0),
    **{f"{lepton}-": (code, -1) for lepton, code in (("e", 11), ("mu", 13), ("tau", 15))},
    **{f"{lepton}+": (-code, 1) for lepton, code in (("e", 11), ("mu", 13), ("tau", 15))},
    **{f"nu_{lepton}": (code, 0) for lepton, code in (("e", 12), ("mu", 14), ("tau", 16))},
    **{f"nu_{lepton}bar": (-code, 0) for lepton, code in (("e", 12), ("mu", 14), ("tau", 16))},
}


class State(NamedTuple):
    """One species, with energies in MeV. The field names are the header of a species table."""

    name: str
    pdg: int
    mass: float
    width: float
    threshold: float
    degeneracy: float
    statistics: int
    B: int
    Q: int
    S: int
    C: int
    strange_quarks: float
    charm_quarks: float
    light_quarks: float
    decay: str
    stable: bool
    origin: str

    @property
    def charges(self) -> tuple[int, int, int, int]:
        return self.B, self.Q, self.S, self.C


class Channel(NamedTuple):
    """One decay channel. `rule` is the builder rule or the file name that it comes from."""

    parent: str
    branching: float
    daughters: tuple[str, ...]
    rule: str


def conjugate_name(name: str, is_baryon: bool) -> str:
    """Return the antiparticle's name: K- for K+, K0bar for K0, pbar for p, Xibar+ for Xi-, and vice versa."""
    stem = name.rstrip("+-")
    signs = name[len(stem) :]
    if is_baryon or not signs:
        stem = stem.removesuffix("bar") if stem.endswith("bar") else stem + "bar"
    return stem + signs.translate(str.maketrans("+-", "-+"))


def conjugate_state(state: State) -> State:
    """Return the antiparticle of `state`, which is `state` itself if all its charges are zero."""
    if not any(state.charges):
        return state
    name = conjugate_name(state.name, is_baryon=state.B != 0)
    # Several times faster than _replace.
    return State._make((name, -state.pdg, *state[2:7], -state.B, -state.Q, -state.S, -state.C, *state[11:]))


def add_antiparticles(particles: Iterable[State]) -> list[State]:
    """Return each particle followed by its antiparticle, unless it is self-conjugate."""
    return [state for particle in particles for state in dict.fromkeys([particle, conjugate_state(particle)])]


def rename_species(channel: Channel, new_names: dict[str, str]) -> Channel:
    """Return `channel` with its parent and daughters mapped through `new_names`. Other names are unchanged."""
    daughters = tuple(new_names.get(name, name) for name in channel.daughters)
    return Channel(new_names.get(channel.parent, channel.parent), channel.branching, daughters, channel.rule)


def count_quarks(name: str, baryon_number: int) -> float:
    """Return the number of valence quarks and antiquarks."""
    return 0.0 if name in NON_HADRONS else float(3 * abs(baryon_number) or 2)


def sum_branchings(channels: Iterable[Channel]) -> dict[str, float]:
    """Return the sum of the branching fractions of each parent."""
    sums: dict[str, float] = {}
    for channel in channels:
        sums[channel.parent] = sums.get(channel.parent, 0.0) + channel.branching
    return sums


def is_nuclear_level(state: State) -> bool:
    """Return whether `state` is a particle-unstable nucleus. Each list numbers these in its own way."""
    return abs(state.B) > 1 and not state.stable


def find_equivalent(state: State, candidates: Iterable[State]) -> State | None:
    """Return the entry of another list for `state`: by name, else by code, else, for nuclei and charm, by mass.

    The masses must agree for a code too, because the codes of excited states differ between editions.
    """
    code = 0 if is_nuclear_level(state) else state.pdg
    mass_tolerance = 0.2 if is_nuclear_level(state) else 4 if state.charm_quarks or abs(state.B) > 1 else 0  # MeV
    charges, ranked = state.charges, []
    for other in candidates:
        if other.charges == charges:
            mass_gap = abs(other.mass - state.mass)
            is_same_code = other.pdg == code != 0 and mass_gap < 10 + max(state.width, other.width) / 2
            is_same_mass = other.degeneracy == state.degeneracy and mass_gap < mass_tolerance
            if any(criteria := (other.name == state.name, is_same_code, is_same_mass)):
                ranked.append((criteria, -mass_gap, other))
    return max(ranked)[-1] if ranked else None


def compute_threshold(state: State, channels: Iterable[Channel], masses: Mapping[str, float]) -> float:
    """Return the daughters' total mass, averaged over the open `channels`; without one, two widths below the pole."""
    rows = [
        (channel.branching, sum(masses.get(name, 0.0) for name in channel.daughters))
        for channel in channels
        if channel.daughters
    ]
    open_rows = [(branching, mass) for branching, mass in rows if mass < state.mass and branching]
    if not open_rows:
        return round(max(state.mass - 2 * state.width, 0.0), 2)
    return round(
        sum(branching * mass for branching, mass in open_rows) / sum(branching for branching, _ in open_rows), 2
    )


def parse_pdg_code(name: str) -> int:
    """Return `name` as an integer PDG code, or 0 (the PDG's invalid code) if it is not an integer."""
    return int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else 0
