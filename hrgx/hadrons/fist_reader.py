"""Read Thermal-FIST particle lists and decay tables, in the current and the legacy format."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from hrgx.errors import InputError
from hrgx.hadrons.completion import BEAUTY_GROUND_STATES, find_builtin
from hrgx.hadrons.names import KAON_MIXTURES, get_antiparticle, load_builtin_states, load_names_by_code
from hrgx.hadrons.spelling import find_matching_names
from hrgx.hadrons.states import Channel, State, add_antiparticles, conjugate_state
from hrgx.hadrons.tables import MAX_VALUE, iterate_records, parse_energy, parse_float, parse_integer, read_lines
from hrgx.hadrons.validation import MAX_BRANCHING_SUM

COLUMNS = ("code", "name", "stable", "mass", "degeneracy", "statistics", *"BQSC", "|S|", "|C|", "width", "threshold")
_LEGACY_COLUMNS = ("stable", "name", "code", "degeneracy", "statistics", "mass", "S", "B", "Q", *COLUMNS[9:])
_ENERGY_COLUMNS = ("mass", "width", "threshold")

_MAX_WEAK_WIDTH = 1e-3  # MeV
# The codes of excited states differ between PDG editions; those of ground states and nuclei do not.
_EXCITED_CODES = range(10_000, 10**9)

Row = tuple[str, list[str]]  # location ("<path>, line <number>") and cells
DecayModes = list[tuple[float, list[int]]]  # branching fraction and daughter codes of each channel
DecayTable = dict[int, tuple[str, DecayModes]]  # parent's code -> file name and channels


def infer_decay_class(state: State) -> State:
    """Set `decay`: that of the built-in entry if it is not strong, else from the stability flag and the flavour."""
    builtin = find_builtin(state)
    if builtin and builtin.decay != "strong":
        return state._replace(decay=builtin.decay)
    if state.name in KAON_MIXTURES or abs(state.pdg) in BEAUTY_GROUND_STATES:
        return state._replace(decay="weak")
    # All hadrons of light and strange quarks that decay weakly are built in. Any other is a resonance.
    can_decay_weakly = not builtin and state.width < _MAX_WEAK_WIDTH and (state.C or (state.S and abs(state.B) > 1))
    return state._replace(decay="strong" if not state.stable else "weak" if can_decay_weakly else "stable")


def normalise_name(location: str, raw_name: str, code: int, charges: tuple[int, ...]) -> str:
    """Return the canonical name of a built-in species, otherwise `raw_name` with f(0)(980) rewritten as f0(980)."""
    if not code or not re.fullmatch(r"[^\s\"]*[^\s\"0-9+-][^\s\"]*", raw_name):
        raise InputError(f"{location}: a species requires a name without quotation marks and a non-zero PDG code.")
    raw_name = re.sub(r"\((\d)\)(?=[*']?\()", r"\1", raw_name)
    name_for_code = load_names_by_code().get(code, "")
    if name_for_code and name_for_code not in load_builtin_states() and charges[0] == 0:
        return name_for_code
    for name in [*([] if abs(code) in _EXCITED_CODES else [name_for_code]), *find_matching_names(raw_name)]:
        if name in load_builtin_states() and load_builtin_states()[name].charges == charges:
            return name
    return raw_name


def _parse_state(location: str, line: str, origin: str) -> State:
    is_legacy = line.count(";") >= 3
    columns = _LEGACY_COLUMNS if is_legacy else COLUMNS
    cells = ["".join(cell.split()) for cell in line.split(";")] if is_legacy else line.split()
    if not len(columns) <= len(cells) <= len(columns) + 3 * is_legacy:
        expected = f"a Thermal-FIST list has {len(columns)} ({', '.join(columns)}) and a mass-ordered one 12"
        raise InputError(f"{location}: found {len(cells)} columns, but {expected}. Start titles and comments with #.")
    row = dict(zip(columns, cells, strict=False))
    code = parse_integer(location, "the PDG code", row["code"])
    B, Q, S, C = (parse_integer(location, key, row[key], -1000, 1000) for key in "BQSC")
    strange_quarks, charm_quarks = (parse_float(location, key, row[key]) for key in ("|S|", "|C|"))
    mass, width, threshold = (parse_energy(location, key, row[key]) for key in _ENERGY_COLUMNS)
    is_stable = bool(parse_integer(location, "the stability flag", row["stable"], 0, 1))
    name = normalise_name(location, row["name"], code, (B, Q, S, C))
    degeneracy = parse_float(location, "the degeneracy", row["degeneracy"])
    statistics = parse_integer(location, "the statistics", row["statistics"], -1, 1)
    quark_count = 3 * abs(B) or (2 if abs(code) > 100 else 0)
    flavours = (B, Q, S, C, strange_quarks, charm_quarks, round(quark_count - strange_quarks - charm_quarks, 12))
    state = State(name, code, mass, width, threshold, degeneracy, statistics, *flavours, "", is_stable, origin)
    return infer_decay_class(state)


def read_fist_states(path: Path) -> list[State]:
    """Return the particles in `path`, each followed by its antiparticle."""
    records = iterate_records(path, read_lines(path))
    return collect_states(
        path, ((location, _parse_state(location, line, path.name)) for location, line in records if line.strip(";"))
    )


def collect_states(path: Path, rows: Iterable[tuple[str, State]]) -> list[State]:
    """Return each particle of `rows` and its antiparticle, listed or not. Duplicate names get the suffix [code]."""
    particles: dict[int, State] = {}
    for location, state in rows:
        code = state.pdg
        if code in particles:
            raise InputError(f"{location}: the code {code} is listed twice.")
        if -code in particles and any(state.charges):
            if conjugate_state(particles[-code])[1:] != state[1:]:
                raise InputError(
                    f"{location}: {code} is not the charge conjugate of {-code}. Correct it, or omit the row."
                )
            if code < 0:
                continue
            del particles[-code]  # the name comes from the particle
        particles[code] = state
    if not particles:
        raise InputError(f"{path} contains no species.")
    name_counts = Counter(state.name for state in add_antiparticles(particles.values()))
    for code, state in particles.items():
        if name_counts[state.name] + name_counts[conjugate_state(state).name] > 2:
            particles[code] = state._replace(name=f"{state.name}[{code}]")
    return add_antiparticles(particles.values())


def _read_row(path: Path, rows: Iterator[Row], field: str) -> Row:
    if (row := next(rows, None)) is None:
        raise InputError(f"{path}: unexpected end of file, expected {field}.")
    return row


def _parse_integer_row(row: Row, field: str, low: float = -MAX_VALUE) -> int:
    location, cells = row
    if len(cells) != 1:
        raise InputError(f"{location}: expected only {field}, got {' '.join(cells)!r}. Check the channel count above.")
    return parse_integer(location, field, cells[0], low)


def _parse_current_decays(path: Path, rows: Iterator[Row]) -> Iterator[tuple[int, DecayModes]]:
    for row in rows:
        parent, modes = _parse_integer_row(row, "a parent's PDG code"), []
        for _ in range(_parse_integer_row(_read_row(path, rows, "a channel count"), "a channel count", 0)):
            location, (branching_cell, *daughter_cells) = _read_row(path, rows, f"a channel of {parent}")
            branching = parse_float(location, f"a branching fraction of {parent}", branching_cell, 0, MAX_BRANCHING_SUM)
            daughters = [parse_integer(location, "a daughter's PDG code", cell) for cell in daughter_cells]
            modes.append((branching, daughters))
        yield parent, modes


def _parse_legacy_decays(path: Path, rows: Iterator[Row]) -> Iterator[tuple[int, DecayModes]]:
    tokens = ((location, [cell]) for location, cells in rows for cell in cells)

    def read_integer(field: str, low: float = -MAX_VALUE) -> int:
        return _parse_integer_row(_read_row(path, tokens, field), field, low)

    for _ in range(read_integer("the number of parents", 0)):
        parent, modes = read_integer("a parent's PDG code"), []
        for _ in range(read_integer("a channel count", 0)):
            location, (percentage_cell,) = _read_row(path, tokens, f"a channel of {parent}")
            branching = parse_float(location, f"a branching percentage of {parent}", percentage_cell, 0, 150) / 100
            daughters = [read_integer("a daughter's PDG code") for _ in range(read_integer("a daughter count", 0))]
            modes.append((branching, daughters))
        yield parent, modes
    if extra_token := next(tokens, None):
        raise InputError(f"{extra_token[0]}: the file has more parents than its first line declares.")


def read_fist_decays(path: Path) -> Iterator[tuple[int, DecayModes]]:
    """Yield each parent's code and channels."""
    rows = [(location, line.split()) for location, line in iterate_records(path, read_lines(path))]
    # The legacy format starts with the number of parents, so its third number is a count and not a channel.
    head = [cells for _, cells in rows[:3]]
    is_legacy = len(head) == 3 and (len(head[1]) > 1 or (len(head[2]) == 1 and head[1][0] not in ("0", "1")))
    return (_parse_legacy_decays if is_legacy else _parse_current_decays)(path, iter(rows))


def find_decay_files(path: Path) -> list[Path]:
    """Return those of decays.dat and, for list<suffix>, decays<suffix> that exist in the directory of `path`."""
    names = ["decays.dat", *(["decays" + path.name[4:]] if path.name.startswith("list") else [])]
    return [path.with_name(name) for name in dict.fromkeys(names) if path.with_name(name).is_file()]


def build_channels(entries: DecayTable, states: Sequence[State]) -> list[Channel]:
    """Return the channels of `states`, with names for codes. Antiparticles get conjugate channels."""
    catalog_names = {state.pdg: state.name for state in states}
    used_names = set(catalog_names.values())

    @cache
    def get_name(code: int) -> str:
        builtin_name = load_names_by_code().get(code, str(code))
        return catalog_names.get(code) or (str(code) if builtin_name in used_names else builtin_name)

    @cache
    def get_conjugate_name(code: int) -> str:
        if code in catalog_names:
            return catalog_names.get(-code, catalog_names[code])
        return get_antiparticle(get_name(code)) if code else "0"

    channels = []
    for code, parent in catalog_names.items():
        is_conjugated = -code in entries and -code in catalog_names and (code < 0 or code not in entries)
        rule, modes = entries.get(-code if is_conjugated else code, ("", []))
        get_daughter = get_conjugate_name if is_conjugated else get_name
        channels += [Channel(parent, branching, tuple(map(get_daughter, codes)), rule) for branching, codes in modes]
        if parent in ("K0", "K0bar") and not modes:
            channels += [Channel(parent, 0.5, (mixture,), "mixing") for mixture in KAON_MIXTURES]
    return channels
