"""Open and filter hadron lists."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import xarray as xr

from hrgx.errors import InputError
from hrgx.files import PathLike
from hrgx.hadrons import fist_reader, mass_ordered_reader
from hrgx.hadrons.csv_reader import load_builtin_table, read_csv_catalog
from hrgx.hadrons.merging import extend_catalog, merge_catalogs
from hrgx.hadrons.names import CATALOGS
from hrgx.hadrons.schema import build_catalog, extract_records, get_metadata, validate_layout
from hrgx.hadrons.tables import BUILTIN_DIRECTORY, SPECIES_SUFFIX
from hrgx.hadrons.validation import validate_names, validate_values
from hrgx.units import convert_units


def _read_decay_files(paths: Sequence[Path]) -> fist_reader.DecayTable:
    """Read files of either format. Later entries override earlier ones."""
    table: fist_reader.DecayTable = {}
    for path in paths:
        is_mass_ordered = mass_ordered_reader.is_mass_ordered(path)
        read_decays = mass_ordered_reader.read_mass_ordered_decays if is_mass_ordered else fist_reader.read_fist_decays
        table |= {parent: (path.name, modes) for parent, modes in read_decays(path)}
    return table


def _read_column_catalog(path: Path, decay_paths: Sequence[Path] | None) -> xr.Dataset:
    """Read a list in Thermal-FIST's or the 12-column format."""
    is_mass_ordered, needs_decays = mass_ordered_reader.is_mass_ordered(path), decay_paths != []
    if is_mass_ordered:
        decay_paths = mass_ordered_reader.find_decay_files(path) if decay_paths is None else decay_paths
        decays = _read_decay_files(decay_paths)
        states = mass_ordered_reader.read_mass_ordered_states(path, decays)
    else:
        states = fist_reader.read_fist_states(path)
        decay_paths = fist_reader.find_decay_files(path) if decay_paths is None else decay_paths
        decays = _read_decay_files(decay_paths)
    validate_names(states, path)
    channels = fist_reader.build_channels(decays, states)
    if needs_decays and not all(state.stable for state in states) and all(row.rule == "mixing" for row in channels):
        default_name = f"decays_{path.name}" if is_mass_ordered else "decays.dat"
        cause = (
            f"{decay_paths[-1]} contains no decays for them" if decay_paths else f"its directory has no {default_name}"
        )
        hint = "Specify the file with open_catalog(..., decays=PATH), or pass decays=[] to open the list without one."
        raise InputError(f"{path} lists unstable species, but {cause}. {hint}")
    if is_mass_ordered:
        states = mass_ordered_reader.add_thresholds(states, channels)
    file_names = ", ".join(dict.fromkeys(file.name for file in [path, *decay_paths]))
    source = f"{'12-column' if is_mass_ordered else 'Thermal-FIST'} format: {file_names}"
    name = f"{path.resolve().parent.name}/{path.name}"
    return build_catalog(states, channels, name=name, source=source, licence="that of the files read")


@cache
def _load_builtin_catalog(name: str) -> xr.Dataset:
    tables = [load_builtin_table(table) for table in CATALOGS[name]]
    return merge_catalogs(*tables).assign_attrs(name=name) if len(tables) > 1 else tables[0]


def _find_species_file(source: PathLike) -> Path:
    if source in CATALOGS:
        if len(CATALOGS[str(source)]) > 1:
            raise InputError(f"`decays` cannot replace the several tables of {source!r}. Edit its Dataset instead.")
        return BUILTIN_DIRECTORY / f"{source}{SPECIES_SUFFIX}"
    path = Path(source).expanduser()
    if os.path.isdir(path):
        candidates = [*path.glob("list.dat"), *path.glob("*" + SPECIES_SUFFIX)]
        if len(candidates) != 1:
            raise InputError(f"{path} must contain exactly one list.dat or *{SPECIES_SUFFIX}. Pass the file's path.")
        return candidates[0]
    if not os.path.exists(path):
        raise InputError(f"The hadron list {str(source)!r} is neither a file nor one of: {', '.join(CATALOGS)}.")
    return path


def open_catalog(
    source: PathLike | xr.Dataset = "pdg2026",
    *,
    decays: PathLike | Sequence[PathLike] | None = None,
    max_mass: Any = None,
    nuclei: bool = False,
) -> xr.Dataset:
    """Return a hadron list as a Dataset with explicit antiparticles.

    `source` is "pdg2026" (the established states), "pdg2026-all" (the PDG's unconfirmed ones too), the path of a
    Thermal-FIST list, of a 12-column mass-ordered list or of the builder's tables, or a catalog Dataset.
    `decays` is one or more decay files, to use instead of those in the directory of `source`. `max_mass` (MeV, or a
    pint quantity) drops heavier species and their channels. `nuclei` then adds d, t, He3, He4, the hypertriton and
    their antiparticles where they are missing.

    The list is returned as written. `HRG` completes missing quark content and decays from the built-in list.
    """
    if isinstance(source, xr.Dataset) and decays is None:
        validate_layout(source)
        catalog = source.copy(deep=True)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"`source` must be the name or path of a hadron list, got {type(source).__name__}.")
    elif source in CATALOGS and decays is None:
        catalog = _load_builtin_catalog(str(source)).copy(deep=True)
    else:
        path = _find_species_file(source)
        decay_files = [decays] if isinstance(decays, str | os.PathLike) else decays
        read_catalog = read_csv_catalog if path.name.lower().endswith(SPECIES_SUFFIX) else _read_column_catalog
        catalog = read_catalog(path, None if decay_files is None else [Path(file).expanduser() for file in decay_files])
        validate_values(*extract_records(catalog), path)
    if max_mass is not None:
        catalog = _apply_mass_cut(catalog, max_mass)
    return extend_catalog(catalog, "nuclei") if nuclei else catalog


def _apply_mass_cut(catalog: xr.Dataset, max_mass: Any) -> xr.Dataset:
    # Duck typing avoids the slow import of pint.
    is_energy = hasattr(max_mass, "is_compatible_with") and max_mass.is_compatible_with("MeV")
    limit = convert_units("max_mass", max_mass.m_as("MeV") if is_energy else max_mass)
    if limit.ndim or not (catalog["mass"] <= limit).any():
        raise InputError(f"`max_mass` must be a scalar in MeV, at least the lightest species' mass, got {max_mass!r}.")
    catalog = catalog.isel(species=(catalog["mass"] <= limit).values)
    catalog = catalog.isel(channel=catalog["parent"].isin(catalog["species"].values).values)
    return catalog.assign_attrs(name=f"{get_metadata(catalog)['name']} to {float(limit):g} MeV")
