"""Read the 12-column tables of hydrodynamics codes, such as the mass-ordered PDG2016+ and QM2016+ lists.

Each species has one row of `COLUMNS`. In a file with decays, a row for each channel follows it: the parent's code, the
number of daughters, the branching fraction, and the daughters' codes padded with zeros.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hrgx.errors import InputError, issue_fit_warning
from hrgx.hadrons.completion import complete_quark_content, find_builtin
from hrgx.hadrons.fist_reader import DecayModes, DecayTable, collect_states, infer_decay_class, normalise_name
from hrgx.hadrons.names import load_builtin_states, load_names_by_code
from hrgx.hadrons.states import NON_HADRONS, Channel, State, compute_threshold, count_quarks
from hrgx.hadrons.tables import iterate_records, parse_energy, parse_float, parse_integer, read_lines
from hrgx.hadrons.validation import MAX_BRANCHING_SUM

COLUMNS = ("code", "name", "mass", "width", "degeneracy", *"BSC", "bottom", "isospin", "Q", "channel count")
_FIRST_EXCITED_CODE = 10_000
_MIN_COMPLETE_SUM = 0.98

Entry = tuple[str, dict[str, str], DecayModes]  # location, cells by column, channels


def _iterate_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    # Thermal-FIST marks such a table with a first line "iSS".
    return ((location, line.split()) for location, line in iterate_records(path, read_lines(path)) if line != "iSS")


def is_mass_ordered(path: Path) -> bool:
    """Return whether the first row of `path` has the 12 columns, the first of them a code."""
    _, cells = next(_iterate_rows(path), ("", []))
    return len(cells) == len(COLUMNS) and cells[0].lstrip("-").isdigit()


def _parse_channel(location: str, cells: list[str]) -> tuple[float, list[int]]:
    count = abs(parse_integer(location, "the number of daughters", cells[1]))  # negative for a channel below threshold
    branching = parse_float(location, "the branching fraction", cells[2], 0, MAX_BRANCHING_SUM)
    daughters = [code for cell in cells[3:] if (code := parse_integer(location, "a daughter's PDG code", cell))]
    if len(daughters) < count:  # published tables understate some counts, so the codes take precedence
        raise InputError(f"{location}: the channel declares {count} daughters, but has {len(daughters)}.")
    return branching, daughters


def _read_entries(path: Path) -> list[Entry]:
    entries: list[Entry] = []
    for location, cells in _iterate_rows(path):
        if len(cells) == len(COLUMNS):
            entries.append((location, dict(zip(COLUMNS, cells, strict=True)), []))
        elif entries and 4 <= len(cells) <= 9 and cells[0] == entries[-1][1]["code"]:
            entries[-1][2].append(_parse_channel(location, cells))
        else:
            expected = (
                f"a species has {len(COLUMNS)} ({', '.join(COLUMNS)}), and a channel starts with its parent's code"
            )
            raise InputError(f"{location}: found {len(cells)} columns, but {expected}. Start comments with #.")
    if any(modes for _, _, modes in entries):
        for location, row, modes in entries:
            # Published tables miscount some, so the count matters only if the fractions confirm that rows are missing.
            is_short = len(modes) < parse_integer(location, "the channel count", row["channel count"])
            if is_short and sum(branching for branching, _ in modes) < _MIN_COMPLETE_SUM:
                raise InputError(f"{location}: {row['channel count']} channels are declared, but {len(modes)} follow.")
    return entries


def read_mass_ordered_decays(path: Path) -> Iterator[tuple[int, DecayModes]]:
    """Yield each parent's code and channels. The list is empty for a stable species, which decays to itself here."""
    for location, row, modes in _read_entries(path):
        if modes:
            code = parse_integer(location, "the PDG code", row["code"])
            yield code, [(branching, daughters) for branching, daughters in modes if daughters != [code]]


def _parse_state(location: str, row: dict[str, str], origin: str, decays: DecayTable) -> State:
    code = parse_integer(location, "the PDG code", row["code"])
    B, Q, S, C = (parse_integer(location, key, row[key], -1000, 1000) for key in "BQSC")
    builtin = load_builtin_states().get(load_names_by_code().get(code, ""))
    if builtin and builtin.stable and abs(code) < _FIRST_EXCITED_CODE and builtin.charges != (B, Q, S, C):
        raise InputError(f"{location}: the charges are not those of {builtin.name}. The columns: {', '.join(COLUMNS)}.")
    mass, width = (parse_energy(location, key, row[key]) for key in ("mass", "width"))
    degeneracy = parse_float(location, "the degeneracy", row["degeneracy"])
    name = normalise_name(location, row["name"], code, (B, Q, S, C))
    flavours = (B, Q, S, C, 0.0, 0.0, count_quarks(name, B))
    state = State(name, code, mass, width, 0.0, degeneracy, B % 2 or -1, *flavours, "", False, origin)
    if entry := decays.get(code) or decays.get(-code):
        is_stable = not entry[1]
    else:
        is_stable = builtin.stable if (builtin := find_builtin(state)) else not width
    return infer_decay_class(state._replace(stable=is_stable))


def read_mass_ordered_states(path: Path, decays: DecayTable) -> list[State]:
    """Return the hadrons in `path` and their antiparticles. Statistics and quark content follow from the charges."""
    rows = [(location, _parse_state(location, row, path.name, decays)) for location, row, _ in _read_entries(path)]
    # Published tables have misprinted widths of antiparticles.
    widths = {state.pdg: state.width for _, state in rows if state.pdg > 0}
    for index, (location, state) in enumerate(rows):
        if state.pdg < 0 and (width := widths.get(-state.pdg, state.width)) != state.width:
            remedy = f"The particle's width of {width:g} MeV is used for both."
            issue_fit_warning(f"{location}: the antiparticle {state.pdg} has the width {state.width:g} MeV.", [remedy])
            rows[index] = location, state._replace(width=width)
    # The photon has a row only because it is a daughter.
    return complete_quark_content(collect_states(path, (row for row in rows if row[1].name not in NON_HADRONS)))


def find_decay_files(path: Path) -> list[Path]:
    """Return `path` if it has channels, else decays_<name> in its directory if that exists."""
    if any(len(cells) != len(COLUMNS) for _, cells in _iterate_rows(path)):
        return [path]
    return [candidate for candidate in [path.with_name(f"decays_{path.name}")] if candidate.is_file()]


def add_thresholds(states: Sequence[State], channels: Sequence[Channel]) -> list[State]:
    """Return `states` with the thresholds that the format lacks, computed from `channels`."""
    masses = {state.name: state.mass for state in states}
    by_parent: dict[str, list[Channel]] = {state.name: [] for state in states}
    for channel in channels:
        by_parent[channel.parent].append(channel)
    return [
        state._replace(threshold=compute_threshold(state, by_parent[state.name], masses))
        if state.decay == "strong"
        else state
        for state in states
    ]
