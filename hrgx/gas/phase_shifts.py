"""Pion-nucleon phase shifts as a line shape, in place of the N* and Delta resonances (arXiv:1808.03102).

The waves of each isospin and charge form one species, with the weight (2J + 1) / pi d delta / dM over its mass M.
The weight can be negative.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.errors import InputError
from hrgx.gas.catalog import FrozenCatalog, load_serialised
from hrgx.hadrons import get_antiparticle, serialise_catalog
from hrgx.hadrons.schema import build_catalog, extract_records, get_metadata
from hrgx.hadrons.states import Channel, add_antiparticles
from hrgx.physics.definitions import Hadrons, Spectrum
from hrgx.physics.spectra import get_legendre_rule

BUILTIN_TABLE = "pi-N"
_BUILTIN_PATH = Path(__file__).parents[1] / "catalogs" / "phase-shifts" / "pi-N.csv"
_COLUMNS = ["isospin", "spin", "orbital", "mass", "phase"]
_WAVE_COLUMNS = _COLUMNS[:3]
_MASS_RANGE = 1000.0, 10_000.0  # MeV
_MAX_ROW_COUNT = 20_000
_MAX_PHASE_STEP = 120.0  # degrees between adjacent masses; more indicates a phase that is reduced modulo 180
_PANEL_WIDTH, _PANEL_ORDER = 20.0, 7  # MeV; integrates the Boltzmann factor at T = 5 MeV to 1e-9

_NUCLEONS = ("p", "n", "pbar", "nbar")
# Name: isospin, electric charge, and the squared Clebsch-Gordan coefficient of each decay.
_SCATTERING_SPECIES = {
    "N(piN)+": (0.5, 1, {"n pi+": 2 / 3, "p pi0": 1 / 3}),
    "N(piN)0": (0.5, 0, {"p pi-": 2 / 3, "n pi0": 1 / 3}),
    "Delta(piN)++": (1.5, 2, {"p pi+": 1.0}),
    "Delta(piN)+": (1.5, 1, {"p pi0": 2 / 3, "n pi+": 1 / 3}),
    "Delta(piN)0": (1.5, 0, {"n pi0": 2 / 3, "p pi-": 1 / 3}),
    "Delta(piN)-": (1.5, -1, {"n pi-": 1.0}),
}


@dataclass(frozen=True)
class PhaseShiftTable:
    """A validated table of partial waves, as JSON `text`, which is quick to hash."""

    text: str

    def to_columns(self) -> dict[str, list[float]]:
        return json.loads(self.text)


def _read_table(source: Any) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike) and not os.path.isfile(Path(source).expanduser()):
        raise InputError(f"phase_shifts={str(source)!r} is neither {BUILTIN_TABLE!r} nor a file.")
    if not isinstance(source, str | os.PathLike | Mapping | pd.DataFrame):
        raise InputError(f"phase_shifts must be {BUILTIN_TABLE!r}, a CSV file's path or a DataFrame, got {source!r}.")
    try:
        if isinstance(source, str | os.PathLike):
            return pd.read_csv(source, comment="#", skipinitialspace=True, nrows=_MAX_ROW_COUNT + 1)
        return source.to_dataframe().reset_index() if isinstance(source, xr.Dataset) else pd.DataFrame(source)
    except (OSError, ValueError) as error:
        raise InputError(f"phase_shifts cannot be read as a table: {error}") from error


def _validate_rows(table: pd.DataFrame) -> None:
    isospin, spin, orbital, mass, phase = (table[column] for column in _COLUMNS)
    rules = {
        "every value must be a finite number": np.isfinite(table).all(axis=1),
        "isospin must be 0.5 or 1.5": isospin.isin([0.5, 1.5]),
        "orbital must be a non-negative integer": (orbital >= 0) & (orbital % 1 == 0),
        "spin must be orbital + 1/2 or orbital - 1/2, and positive": ((spin - orbital).abs() == 0.5) & (spin > 0),
        f"mass must be between {_MASS_RANGE[0]:g} and {_MASS_RANGE[1]:g} MeV": mass.between(*_MASS_RANGE),
        "a wave must not repeat a mass": ~table.duplicated([*_WAVE_COLUMNS, "mass"]),
        "a wave needs at least two masses": table.duplicated(_WAVE_COLUMNS, keep=False),
    }
    phase_steps = table.sort_values("mass").groupby(_WAVE_COLUMNS)["phase"].diff().reindex(phase.index)
    rule = f"the phase must be continuous, changing by at most {_MAX_PHASE_STEP:g} degrees between adjacent masses"
    rules[rule] = ~(phase_steps.abs() > _MAX_PHASE_STEP)
    for rule, is_valid in rules.items():
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise InputError(f"Row {row + 1} of phase_shifts, {table.iloc[row].to_dict()}, is invalid: {rule}.")


def parse_phase_shifts(source: Any) -> str | PhaseShiftTable | None:
    """Return None, the name of the built-in table, or a snapshot of the user's table."""
    if source is None or (isinstance(source, str) and source == BUILTIN_TABLE):
        return source
    table = _read_table(source)
    if missing := [column for column in _COLUMNS if column not in table]:
        raise InputError(f"phase_shifts lacks the column {missing[0]!r}. It needs {', '.join(_COLUMNS)}.")
    if not 0 < len(table) <= _MAX_ROW_COUNT:
        raise InputError(f"phase_shifts must have between 2 and {_MAX_ROW_COUNT} rows.")
    table = table[_COLUMNS].apply(pd.to_numeric, errors="coerce").astype(float).reset_index(drop=True)
    _validate_rows(table)
    return PhaseShiftTable(json.dumps(table.sort_values(_COLUMNS).to_dict("list")))


@cache
def _load_builtin_table() -> pd.DataFrame:
    return _read_table(_BUILTIN_PATH)


def _build_spectrum(waves: pd.DataFrame) -> Spectrum:
    """Return the summed weight of `waves`, on Gauss panels within which every interpolant is one cubic."""
    from scipy.interpolate import PchipInterpolator

    knots = np.unique(waves["mass"])
    edges = np.interp(
        np.arange((panel_counts := np.ceil(np.diff(knots) / _PANEL_WIDTH)).sum() + 1),
        np.append(0, panel_counts.cumsum()),
        knots,
    )
    t, dt = get_legendre_rule(_PANEL_ORDER)
    mass, spacing = (edges[:-1, None] + np.outer(np.diff(edges), t)).ravel(), np.outer(np.diff(edges), dt).ravel()
    density = np.zeros(len(mass))
    for _, wave in waves.groupby(_WAVE_COLUMNS):
        slope = PchipInterpolator(wave["mass"], wave["phase"], extrapolate=False)(mass, 1)
        density += (2 * wave["spin"].iloc[0] + 1) * np.nan_to_num(slope) / 180
    return Spectrum(float(knots[0]), mass, density * spacing, spacing)


@lru_cache(maxsize=8)
def add_scattering_species(catalog: FrozenCatalog) -> FrozenCatalog:
    """Return `catalog`, followed by the species of `_SCATTERING_SPECIES`, each followed by its antiparticle."""
    if missing := [name for name in (*_NUCLEONS, "pi+", "pi-", "pi0") if name not in catalog.names]:
        raise InputError(f"phase_shifts needs all pions and nucleons, but the hadron list lacks {missing[0]}.")
    states, channels = extract_records(catalog.dataset)
    template = states[catalog.names.index("p")]._replace(pdg=0, degeneracy=1, decay="strong", stable=False)
    for name, (_, charge, decays) in _SCATTERING_SPECIES.items():
        states += add_antiparticles([template._replace(name=name, Q=charge, origin="phase shifts")])
        for daughters, branching in decays.items():
            channels.append(Channel(name, branching, tuple(daughters.split()), "isospin"))
            channels.append(
                Channel(states[-1].name, branching, tuple(map(get_antiparticle, daughters.split())), "isospin")
            )
    return load_serialised(serialise_catalog(build_catalog(states, channels, **get_metadata(catalog.dataset))))


@lru_cache(maxsize=8)
def replace_baryon_resonances(hadrons: Hadrons, names: tuple[str, ...], table: str | PhaseShiftTable) -> Hadrons:
    """Return the `hadrons` of `add_scattering_species`, which produce the waves of `table` and no N* or Delta."""
    waves = _load_builtin_table() if isinstance(table, str) else pd.DataFrame(table.to_columns())
    spectra = {isospin: _build_spectrum(rows) for isospin, rows in waves.groupby("isospin")}
    scattering_spectra = {
        names.index(name) + offset: spectra[isospin]
        for name, (isospin, _, _) in _SCATTERING_SPECIES.items()
        for offset in (0, 1)
        if isospin in spectra
    }
    baryon_number, _, strangeness, _ = hadrons.charges.T
    is_removed = (abs(baryon_number) == 1) & (strangeness == 0) & (hadrons.charm_quarks == 0)
    is_removed &= ~np.isin(names, _NUCLEONS) & ~np.isin(np.arange(len(names)), list(scattering_spectra))
    degeneracy = np.where(is_removed, 0.0, hadrons.degeneracy)
    return replace(hadrons, degeneracy=degeneracy, scattering_spectra=scattering_spectra)
