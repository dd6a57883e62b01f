"""Refuse hadron lists that no calculation can use, and describe doubtful ones, whether from a file or a Dataset."""

from collections import Counter
from collections.abc import Sequence
from math import isfinite
from pathlib import Path

from hrgx.errors import InputError, format_list
from hrgx.hadrons.names import KAON_MIXTURES
from hrgx.hadrons.states import DECAY_CLASSES, NON_HADRONS, Channel, State, conjugate_state, sum_branchings

MAX_SPECIES = 10_000
MAX_MASS = 100_000  # MeV
# Published lists have sums up to 1.2 from overlapping modes. A larger one is in percent, or has repeated channels.
MAX_BRANCHING_SUM = 1.5
_MIN_HEAVIEST_MASS = 100  # MeV; a list that is all lighter than a pion is in GeV
_MIN_BRANCHING_SUM = 0.9
_MIN_BROAD_WIDTH = 2.0  # MeV; some lists give the eta 1.2
_NON_NEGATIVE_FIELDS = ("mass", "width", "degeneracy", "strange_quarks", "charm_quarks")


def _is_word(name: str) -> bool:
    return name.isprintable() and name.split() == [name]


def validate_names(states: Sequence[State], location: str | Path) -> None:
    """Raise InputError for too many species, or for a name that is repeated or cannot be a daughter."""
    if len(states) > MAX_SPECIES:
        raise InputError(f"{location} has {len(states)} species, antiparticles included; the limit is {MAX_SPECIES}.")
    if invalid_names := [state.name for state in states if not _is_word(str(state.name))]:
        raise InputError(f"{location} has the species {invalid_names[0]!r}. A name must be one printable word.")
    if duplicates := [name for name, count in Counter(state.name for state in states).items() if count > 1]:
        raise InputError(f"{location} contains {duplicates[0]} twice. Omit antiparticles: they are generated.")


def _describe_invalid_value(state: State) -> str:
    for field in _NON_NEGATIVE_FIELDS:
        if not (isfinite(value := getattr(state, field)) and value >= 0):
            return f"the {field} {value:g}, which must be a number that is not negative"
    if state.mass > MAX_MASS:
        return f"the mass {state.mass:g} MeV; the limit is {MAX_MASS}"
    if not isfinite(state.light_quarks):
        return f"the light_quarks {state.light_quarks:g}, which must be a finite number"
    if state.statistics not in (-1, 0, 1):
        return f"the statistics {state.statistics}, which must be +1 (Fermi), -1 (Bose) or 0 (Boltzmann)"
    if state.decay not in DECAY_CLASSES:
        return f"the decay {state.decay!r}, which must be one of {', '.join(DECAY_CLASSES)}"
    return ""


def validate_values(states: Sequence[State], channels: Sequence[Channel], location: str | Path) -> None:
    """Raise InputError for the first value that is out of range. `location` names the list in the message."""
    validate_names(states, location)
    for state in states:
        if problem := _describe_invalid_value(state):
            raise InputError(f"{location} gives {state.name} {problem}.")
    if states and (heaviest := max(state.mass for state in states)) < _MIN_HEAVIEST_MASS and heaviest:
        raise InputError(f"{location} has no mass above {heaviest:g}. Give masses, widths and thresholds in MeV.")
    for parent, branching, daughters, _ in channels:
        if not 0 <= branching <= MAX_BRANCHING_SUM:
            reaction = f"{parent} -> {' '.join(daughters)}"
            hint = "It must be a number from 0 to 1, not a percentage."
            raise InputError(f"{location} gives {reaction} the branching fraction {branching:g}. {hint}")
    for parent, total in sum_branchings(channels).items():
        if total > MAX_BRANCHING_SUM:
            raise InputError(f"{location}: the branching fractions of {parent} add up to {total:g}. Scale them to 1.")


def validate_conjugates(states: Sequence[State], location: str) -> None:
    """Raise InputError if a species lacks its antiparticle although others of its baryon number have theirs.

    A list without any antibaryons, as for nuclear matter, is valid.
    """
    names = {state.name for state in states}
    is_paired = {state: conjugate_state(state).name in names for state in states if any(state.charges)}
    paired_baryon_numbers = {abs(state.B) for state in is_paired if is_paired[state]}
    if unpaired := [state for state in is_paired if not is_paired[state] and abs(state.B) in paired_baryon_numbers]:
        raise InputError(
            f"{location} has {format_list((state.name for state in unpaired), 5)} but not "
            f"{format_list((conjugate_state(state).name for state in unpaired), 5)}, so particles and antiparticles "
            "would differ at zero potentials. Keep or drop both of a pair."
        )


def _list_inverted_statistics(states: Sequence[State]) -> list[str]:
    return [
        state.name for state in states if state.name not in NON_HADRONS and state.statistics == -(state.B % 2 or -1)
    ]


def validate_statistics(states: Sequence[State], location: str) -> None:
    """Raise InputError for the opposite sign convention, which some codes use."""
    if len(_list_inverted_statistics(states)) > len(states) / 2:
        raise InputError(
            f"{location} makes mesons fermions and baryons bosons. Use +1 for Fermi and -1 for Bose statistics."
        )


def collect_notes(states: Sequence[State], channels: Sequence[Channel]) -> list[str]:
    """Describe the entries that can be deliberate, and so are used as written, but that change yields."""
    by_name = {state.name: state for state in states}
    pairs = [(state, by_name.get(conjugate_state(state).name, state)) for state in states]
    findings = {
        f"Feed-down is lost from these, whose branching fractions add up to less than {_MIN_BRANCHING_SUM}": [
            name
            for name, total in sum_branchings(channels).items()
            if 0 < total < _MIN_BRANCHING_SUM and by_name[name].decay in ("strong", "em")
        ],
        "These resonances are flagged stable, so they feed nothing": [
            state.name for state in states if state.decay == "stable" and state.width > _MIN_BROAD_WIDTH
        ],
        "These differ from their antiparticles in mass, width or degeneracy": [
            state.name
            for state, other in pairs
            if (state.mass, state.width, state.degeneracy) != (other.mass, other.width, other.degeneracy)
        ],
        "These have the statistics of the other kind of spin": _list_inverted_statistics(states),
        "These are produced in addition to K0, so neutral kaons count twice; set their degeneracy to 0": [
            name for name in KAON_MIXTURES if name in by_name and by_name[name].degeneracy and "K0" in by_name
        ],
        "This has no strange quarks, so gamma_s does not act on it": [
            state.name for state in states if state.name == "phi" and not state.strange_quarks
        ],
    }
    return [f"{text}: {format_list(names, 8)}." for text, names in findings.items() if names]
