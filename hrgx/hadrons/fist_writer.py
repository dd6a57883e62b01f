"""Write a hadron list in Thermal-FIST's format."""

from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import xarray as xr

from hrgx.errors import InputError
from hrgx.files import PathLike, replace_atomically
from hrgx.hadrons.fist_reader import COLUMNS
from hrgx.hadrons.names import load_names_by_code
from hrgx.hadrons.schema import extract_records, get_metadata
from hrgx.hadrons.states import Channel, State, conjugate_state, parse_pdg_code

# The PDG reserves codes that start with 99 for individual programs.
_FIRST_PRIVATE_CODE = 9950001
# For a daughter without any code. It is not in the list, so it contributes nothing.
_PLACEHOLDER_CODE = _FIRST_PRIVATE_CODE - 1


def _select_particles(states: list[State], channels: dict[str, list[Channel]]) -> list[State]:
    """Return one state per conjugate pair, with a non-zero code. The format cannot represent an asymmetric pair."""
    states_by_name = {state.name: state for state in states}
    used_codes = {abs(state.pdg) for state in states}
    unused_codes = (code for code in count(_FIRST_PRIVATE_CODE, 10) if code not in used_codes)
    particles = []
    for state in states:
        conjugate = conjugate_state(state)
        branchings = [sorted(channel.branching for channel in channels[name]) for name in (state.name, conjugate.name)]
        if states_by_name.get(conjugate.name, ())[:-1] != conjugate[:-1] or branchings[0] != branchings[1]:
            problem = f"{conjugate.name} is missing from `catalog` or is not the charge conjugate of {state.name}"
            raise InputError(f"Thermal-FIST generates antiparticles, but {problem}. Select or modify both together.")
        if (state.pdg, state.B, state.S, state.Q, state.C) >= (conjugate.pdg, -state.B, -state.S, -state.Q, -state.C):
            particles.append(state._replace(pdg=state.pdg or next(unused_codes)))
    return particles


def _format_row(*cells: object) -> str:
    return " ".join(f"{cell:>14.14g}" if isinstance(cell, float) else f"{cell!s:>14}" for cell in cells)


def write_fist_catalog(catalog: xr.Dataset, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Write `catalog` to list.dat and decays.dat in the directory `folder`, and return the path of list.dat.

    Species without a PDG code are assigned one from 9950001 up. Existing files are an error unless `overwrite` is true.
    """
    states, all_channels = extract_records(catalog)
    channels = defaultdict(list)
    for channel in all_channels:
        channels[channel.parent].append(channel)
    particles = _select_particles(states, channels)
    codes = {name: code for code, name in load_names_by_code().items()}
    codes |= {state.name: state.pdg for particle in particles for state in (conjugate_state(particle), particle)}
    header = [f"# {key}: {' '.join(value.split())}" for key, value in get_metadata(catalog).items()]
    list_lines = [*header, "# Masses, widths and thresholds are in GeV.", "#" + _format_row(*COLUMNS)[1:]]
    decay_lines = [*header, "# Per parent: its code, the number of channels, then each one's fraction and daughters."]
    for state in particles:
        cells = (state.pdg, state.name, int(state.stable), state.mass / 1000, state.degeneracy, state.statistics)
        flavour_cells = (*state.charges, state.strange_quarks, state.charm_quarks)
        list_lines.append(_format_row(*cells, *flavour_cells, state.width / 1000, state.threshold / 1000))
        if channels[state.name]:
            decay_lines += ["", f"{state.pdg}  # {state.name}", str(len(channels[state.name]))]
        for _, branching, daughters, _ in channels[state.name]:
            daughter_codes = (str(codes.get(name) or parse_pdg_code(name) or _PLACEHOLDER_CODE) for name in daughters)
            decay_lines.append(f"{branching!r:<12} {' '.join(daughter_codes):<32} # {' '.join(daughters)}")
    contents = {Path(folder) / "list.dat": list_lines, Path(folder) / "decays.dat": decay_lines}
    try:
        if not overwrite and (existing_paths := [path for path in contents if path.exists()]):
            raise InputError(f"{existing_paths[0]} exists. Choose another directory, or pass overwrite=True.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:  # neither file is replaced until both are written
            for path, lines in contents.items():
                stack.enter_context(replace_atomically(path)).write_text("\n".join(lines) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the hadron list to {folder}: {error.strerror}.") from error
    return Path(folder) / "list.dat"
