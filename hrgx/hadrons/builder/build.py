"""Assemble the species and decay tables."""

import re
from contextlib import closing
from pathlib import Path

from hrgx.errors import InputError, check_choice
from hrgx.files import PathLike
from hrgx.hadrons.builder import nuclei
from hrgx.hadrons.builder.branchings import CHARM_RULES, RULES, ChannelBuilder, select_modes
from hrgx.hadrons.builder.database import open_database
from hrgx.hadrons.builder.modes import read_modes
from hrgx.hadrons.builder.multiplets import CHARM, ESTABLISHED, SELECTIONS, read_multiplets
from hrgx.hadrons.names import EXCITED_NUCLEI_TABLE, load_table_states
from hrgx.hadrons.states import Channel, State, add_antiparticles, compute_threshold
from hrgx.hadrons.tables import DECAYS_SUFFIX, SPECIES_SUFFIX, read_provenance, write_table

TABLES = (*SELECTIONS, EXCITED_NUCLEI_TABLE)
_CLOSED_TAG = " (closed)"
# No feed-down setting includes the decays of these species.
_SPECIES_WITHOUT_CHANNELS = ("p", "n", "pi+", "K+")


def _apply_thresholds(states: list[State], channels: list[Channel], masses: dict[str, float]) -> None:
    """Set the threshold of each strongly decaying state, and mark the channels that are closed at the pole mass."""
    for index, state in enumerate(states):
        if state.decay == "strong":
            state_channels = [channel for channel in channels if channel.parent == state.name]
            states[index] = state._replace(threshold=compute_threshold(state, state_channels, masses))
    for index, channel in enumerate(channels):
        if sum(masses.get(name, 0.0) for name in channel.daughters) >= masses[channel.parent]:
            channels[index] = channel._replace(rule=channel.rule + _CLOSED_TAG)


def _build_hadrons(selection: str) -> tuple[list[State], list[Channel], dict[str, str]]:
    """Return the particles and channels of `selection`, and the database's metadata."""
    states, channels = [], []
    with closing(open_database()) as database:
        metadata = dict(database.execute("SELECT name, value FROM pdginfo"))
        selected = read_multiplets(database, metadata["edition"], selection)
        multiplets = read_multiplets(database, metadata["edition"], ESTABLISHED) | selected
        for multiplet in selected.values():
            for state, pdg_id in zip(multiplet.members[::-1], multiplet.pdg_ids[::-1], strict=True):
                if state.Q < 0 and not state.B:
                    continue
                states.append(state)
                if state.name == "K0":
                    channels += [Channel("K0", 0.5, (mixture,), "mixing") for mixture in ("K0S", "K0L")]
                elif state.name not in _SPECIES_WITHOUT_CHANNELS and not (state.C and state.decay == "weak"):
                    modes = read_modes(database, pdg_id)
                    if selection != ESTABLISHED:
                        modes = select_modes(modes, multiplets, requires_charm=multiplet.has_charm)
                    channels += ChannelBuilder(state, multiplet, modes, multiplets).build_channels()
    members = add_antiparticles(state for multiplet in multiplets.values() for state in multiplet.members)
    _apply_thresholds(states, channels, {state.name: state.mass for state in members})
    return states, channels, metadata


def build_tables(output_directory: PathLike, table: str = ESTABLISHED, *, overwrite: bool = False) -> tuple[Path, Path]:
    """Write the species and decays of one of `TABLES` for the installed `pdg` package, and return their paths."""
    check_choice("table", table, TABLES)
    if table == EXCITED_NUCLEI_TABLE:
        states, channels = nuclei.build_nuclei()
        members = [*load_table_states("pdg2026").values(), *load_table_states("nuclei").values(), *states]
        _apply_thresholds(states, channels, {state.name: state.mass for state in members})
        name, provenance, rules, title = table, read_provenance(nuclei.LEVELS_PATH), nuclei.RULES, "The rules:"
    else:
        states, channels, metadata = _build_hadrons(table)
        name = f"pdg{metadata['edition']}" + f"-{table}" * (table != ESTABLISHED)
        provenance = {
            "source": re.sub("<.*?>", "", metadata["citation"]) + "; modified",
            "licence": metadata["license"],
        }
        rules, title = RULES | (CHARM_RULES if table == CHARM else {}), "Charge states follow isospin. The rules:"
    command = "python -m hrgx.hadrons.builder FOLDER" + f" --table {table}" * (table != ESTABLISHED)
    header = [f"{key}: {value}" for key, value in provenance.items()]
    header.append(f"Made by `{command}`. Antiparticles are made on reading.")
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    paths = Path(output_directory, name + SPECIES_SUFFIX), Path(output_directory, name + DECAYS_SUFFIX)
    if not overwrite and any(path.exists() for path in paths):
        raise InputError(f"{output_directory} contains {name} tables. Choose another directory, or pass --overwrite.")
    write_table(paths[0], [*header, "Masses, widths and thresholds are in MeV. A code of 0 means none."], states)
    rules = rules | {_CLOSED_TAG.strip(): "closed at the pole mass"}
    used_rules = " ".join(channel.rule for channel in channels).split()
    legend = [f"  {rule}: {text}" for rule, text in rules.items() if rule in used_rules]
    write_table(paths[1], [*header, title, *legend], channels)
    return paths
