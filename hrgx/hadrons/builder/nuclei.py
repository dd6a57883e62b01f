"""Convert the table of nuclear levels to the species and channels that the light nuclei lack."""

import csv
import re

from hrgx.hadrons.states import Channel, State
from hrgx.hadrons.tables import BUILTIN_DIRECTORY, read_lines

LEVELS_PATH = BUILTIN_DIRECTORY / "nuclear-levels.csv"
RULES = {
    "levels": "the fraction in the table of levels",
    "model-chosen": "the bound Lambda decays as a free one, to p pi- twice as often as to n pi0; but half of "
    "hyperhydrogen4 goes to He4 pi-, as experiments assume",
}
_HYPERNUCLEUS_CORES = {"hyperhydrogen4": "t", "hyperhelium4": "He3", "hyperhelium5": "He4"}
_TWO_BODY_FRACTIONS = {"hyperhydrogen4": 0.5}


def _build_weak_channels(name: str) -> list[Channel]:
    core, two_body = _HYPERNUCLEUS_CORES[name], _TWO_BODY_FRACTIONS.get(name, 0.0)
    fractions = {("He4", "pi-"): two_body, (core, "p", "pi-"): (1 - two_body) * 2 / 3}
    fractions[core, "n", "pi0"] = (1 - two_body) / 3
    return [Channel(name, fraction, daughters, "model-chosen") for daughters, fraction in fractions.items() if fraction]


def build_nuclei() -> tuple[list[State], list[Channel]]:
    """Return the particle-unstable levels, and the hypernuclei with four and five baryons."""
    states, channels = [], []
    for row in csv.DictReader(line for line in read_lines(LEVELS_PATH) if not line.startswith("#")):
        name, (B, Q, S) = row["nucleus"], (int(row[charge]) for charge in "BQS")
        level = int(match[1]) if (match := re.search(r"\((\d+)\)", name)) else 0
        code = int(f"10{-S}{Q:03d}{B:03d}{level}") if level < 10 else 0  # the PDG's scheme has one digit for the level
        mass, width, degeneracy = (float(row[column]) for column in ("mass", "width", "degeneracy"))
        flavours = (B, Q, S, 0, float(-S), 0.0, 3.0 * B + S)
        origin = "arXiv:2004.04411" + "; unknown width set to 0" * (not S and not width)
        decay = "weak" if S else "strong"
        states.append(State(name, code, mass, width, 0.0, degeneracy, B % 2 or -1, *flavours, decay, bool(S), origin))
        modes = [mode.split() for mode in row["decays"].split(";") if mode]
        strong_channels = [Channel(name, float(fraction), tuple(daughters), "levels") for fraction, *daughters in modes]
        channels += strong_channels or _build_weak_channels(name)
    return states, channels
