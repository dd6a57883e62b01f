"""The numeric coordinates of each bin of a fit, such as `energy` and `dnch_deta`, across its data sets."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import xarray as xr

from hrgx.data.observations import Datum
from hrgx.errors import InputError
from hrgx.labels import build_variable

BIN_COORDS = ("centrality", "centrality_low", "centrality_high", "npart", "dnch_deta")
BinCoordinates = dict[str, dict[str, float]]  # by name, then by the label of the bin in the fit


def split_energies(datasets: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Return one data set per energy, by name, so that the energies become collision systems of one fit."""
    parts = {}
    for name, dataset in datasets.items():
        if "energy" not in dataset["value"].dims:
            parts[name] = dataset
            continue
        for index, energy in enumerate(dataset["energy"].values.tolist()):
            if (part_name := f"{name} at {energy:g} GeV") in parts:
                raise InputError(f"{name} holds {energy:g} GeV twice. To fit both, pass a list of data sets.")
            parts[part_name] = dataset.isel(energy=index)
    return parts


def collect_bin_coordinates(
    datasets: Mapping[str, xr.Dataset],
    indexers: Mapping[str, int],
    data: Sequence[Datum],
    names: Collection[str] | None = None,
) -> BinCoordinates:
    """Return the coordinates `names`, by default all, of the fit at `indexers`. `datasets` are by source name."""
    coordinates: BinCoordinates = {}
    for source, system in dict.fromkeys((datum.source, datum.system) for datum in data if not datum.is_lattice):
        dataset = datasets[source].isel(indexers, missing_dims="ignore")
        labels = np.atleast_1d(dataset["centrality"].values).tolist() if "centrality" in dataset.coords else [""]
        for name in map(str, dataset.coords if names is None else set(names) & set(dataset.variables)):
            variable = dataset.variables[name]
            if variable.dtype.kind not in "iuf" or set(variable.dims) - {"centrality"}:
                continue
            for label, value in zip(labels, np.broadcast_to(variable.values, len(labels)).tolist(), strict=True):
                if np.isfinite(value):
                    coordinates.setdefault(name, {}).setdefault(f"{system} {label}".strip(), float(value))
    return coordinates


def join_bin_coordinates(coords: xr.Dataset, datasets: Mapping[str, xr.Dataset], data: Sequence[Datum]) -> xr.Dataset:
    """Return `coords` of a single fit, with one `centrality` dimension for the bins of all data sets if they differ."""
    bins_differ = "centrality" not in coords.coords and any("centrality" in x.dims for x in datasets.values())
    if not bins_differ and not any(datum.system for datum in data):
        return coords
    labels = list(dict.fromkeys(datum.centrality for datum in data if not datum.is_lattice))
    variables = {"centrality": build_variable("centrality", labels, "centrality bin")}
    for name, by_label in collect_bin_coordinates(datasets, {}, data).items():
        attrs = next(dataset[name].attrs for dataset in datasets.values() if name in dataset.coords)
        variables[name] = xr.Variable("centrality", [by_label.get(label, np.nan) for label in labels], attrs)
    stale = [name for name, coord in coords.coords.items() if name in BIN_COORDS or "centrality" in coord.dims]
    coords = coords.drop_vars(stale)
    return coords.assign_coords({name: item for name, item in variables.items() if name not in coords.coords})
