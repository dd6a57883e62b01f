"""The labelled shape of a result: its bins, parameters and data, each the union over the fits of a sweep."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.context.plan import FitPlan
from hrgx.context.resolver import Tie
from hrgx.data.observations import Datum
from hrgx.errors import InputError
from hrgx.labels import build_variable
from hrgx.models.parameters import GLOBAL, ParameterKey, Region
from hrgx.sweeps.outputs import Field
from hrgx.sweeps.sweep import Sweep, group_fits_by_structure
from hrgx.units import Quantity, get_quantity


@dataclass(frozen=True, eq=False)
class Layout:
    """`bins` is empty if there is no centrality dimension, and `freezeouts` without sequential freeze-out."""

    bins: tuple[str, ...]
    freezeouts: tuple[str, ...]
    keys: tuple[ParameterKey, ...]
    data: tuple[Datum, ...]
    datasets: tuple[str, ...]
    quantities: Mapping[str, Quantity]  # of each parameter name
    offset_names: tuple[str, ...] = ()  # the species whose model error a posterior holds

    @classmethod
    def from_sweep(cls, sweep: Sweep) -> "Layout":
        fits = [sweep.fits[group[0]] for group in group_fits_by_structure(sweep.fits)]
        plans = [fit.plan for fit in fits]
        structures = dict.fromkeys(fit.observations.data for fit in sweep.fits)
        data = tuple({datum.key: datum for structure in structures for datum in structure}.values())
        regions = {region for plan in plans for region in plan.regions}
        used_bins = {region.centrality for region in regions} - {""}
        systems = list(dict.fromkeys(datum.system for datum in data))
        bin_order = {datum.centrality: (systems.index(datum.system), datum.edges or (np.inf,)) for datum in data}
        bins = sorted((label for label in bin_order if label in used_bins), key=bin_order.__getitem__)
        keys = list(dict.fromkeys(key for plan in plans for key in plan.reported_keys))
        names = list(dict.fromkeys(key.name for key in keys))
        keys.sort(key=lambda key: (names.index(key.name), ["", *bins].index(key.region.centrality)))
        specs = {name: spec for plan in plans for name, spec in plan.parameter_map.specs.items()}
        return cls(
            tuple(bins) if len(bins) > 1 or "centrality" in sweep.coords.dims else (),
            tuple(sorted({region.freezeout for region in regions} - {""})),
            tuple(keys),
            data,
            tuple(dict.fromkeys(block.name for fit in fits for block in fit.drop_model_error().plan.blocks)),
            {name: specs[name].quantity if name in specs else get_quantity(name, "R" not in specs) for name in names},
            tuple(dict.fromkeys(name for plan in plans for name in plan.offset_names)),
        )

    def to_coords(self) -> dict[str, xr.Variable]:
        data, keys = self.data, self.keys
        has_bins = len({datum.centrality for datum in data} - {""}) > 1
        labels = [str(datum) if has_bins or datum.is_lattice else datum.name for datum in data]
        counts = Counter(labels)
        labels = [f"{label} ({data[row].source})" if counts[label] > 1 else label for row, label in enumerate(labels)]
        low, high = np.array([datum.edges or (np.nan, np.nan) for datum in data], float).T
        temperatures = np.array([datum.temperature for datum in data], float)
        coords = {
            "parameter": build_variable("parameter", [self.get_label(key) for key in keys], "parameter"),
            "parameter_name": build_variable("parameter", [key.name for key in keys], "the parameter's variable"),
            "parameter_bin": build_variable("parameter", [key.region.centrality for key in keys], "its centrality bin"),
            "parameter_freezeout": build_variable(
                "parameter", [key.region.freezeout for key in keys], "its freeze-out"
            ),
            "dataset": build_variable("dataset", self.datasets, "data set"),
            "datum": build_variable("datum", labels, "datum"),
            "datum2": build_variable("datum2", labels, "datum"),
            "datum_name": build_variable("datum", [datum.name for datum in data], "species or observable"),
            "datum_bin": build_variable("datum", [datum.centrality for datum in data], "published centrality bin"),
            "datum_low": build_variable("datum", low, "lower edge of the bin", "percent"),
            "datum_high": build_variable("datum", high, "upper edge of the bin", "percent"),
            "datum_temperature": build_variable("datum", temperatures, "lattice temperature", "MeV"),
            "datum_set": build_variable("datum", [datum.source for datum in data], "data set"),
            "datum_system": build_variable("datum", [d.system for d in data], "collision system, if there are several"),
        }
        if self.bins:
            coords["centrality"] = build_variable("centrality", self.bins, "centrality bin")
        if self.freezeouts:
            long_name = "group of species that freeze out together"
            coords["freezeout"] = build_variable("freezeout", self.freezeouts, long_name)
        return coords

    @property
    def bin_dims(self) -> tuple[str, ...]:
        return ("centrality",) if self.bins else ()

    def get_label(self, key: ParameterKey) -> str:
        return (key if self.bins else key.drop_centrality()).label

    def check_parameter_names(self, reserved_names: Iterable[Hashable]) -> None:
        """Raise InputError for a parameter name that collides with another variable, or that netCDF forbids."""
        reserved = set(reserved_names)
        for name in self.quantities:
            if name in reserved or not re.fullmatch(r"\w[^/\[]*", name):
                raise InputError(f"A result cannot hold a parameter named {name!r}. Give it another name.")

    @cached_property
    def parameter_dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each parameter's variable, before those of the samples."""
        dims = {}
        for name in self.quantities:
            bins, freezeouts = zip(*(key.region for key in self.keys if key.name == name), strict=True)
            dims[name] = self.bin_dims * any(bins) + ("freezeout",) * any(freezeouts)
        return dims

    def get_parameter_fields(self, dims: Sequence[str], suffix: str = "", template: str = "{}") -> dict[str, Field]:
        """Return the fields of `split_by_name`. `template` turns a parameter's long name into the field's."""
        return {
            name + suffix: Field(template.format(long_name), (*self.parameter_dims[name], *dims), units)
            for name, (units, long_name, _) in self.quantities.items()
        }

    def split_by_name(self, plan: FitPlan, values: Array, suffix: str = "") -> dict[str, Array]:
        """Return `values` (reported keys, ...) as one array per parameter name.

        Regions in which a parameter is fixed hold the fixed value, but NaN in a derived array, which has a `suffix`.
        """
        by_key, arrays = dict(zip(plan.reported_keys, values, strict=True)), {}
        for name, dims in self.parameter_dims.items():
            table = np.full((max(len(self.bins), 1), max(len(self.freezeouts), 1), *values.shape[1:]), np.nan)
            for region in plan.regions if dims else [*plan.regions[:1], GLOBAL]:
                key = ParameterKey(name, region)
                source = key if key in by_key else plan.parameter_map.sources.get((name, region))
                source = source.key if isinstance(source, Tie) else source
                if (shared_key := ParameterKey(name, GLOBAL)) in by_key:
                    source = shared_key
                row = self.bins.index(region.centrality) if "centrality" in dims else 0
                has_column = "freezeout" in dims and region.freezeout
                column = self.freezeouts.index(region.freezeout) if has_column else slice(None)
                if isinstance(source, ParameterKey):
                    table[row, column] = by_key[source]
                elif source is not None and not suffix:
                    table[row, column] = source
            arrays[name + suffix] = table[tuple(slice(None) if dim in dims else 0 for dim in Region._fields)]
        return arrays

    def get_key_indices(self, keys: Sequence[ParameterKey]) -> list[int]:
        return [self.keys.index(key) for key in keys]

    def align_parameters(self, keys: Sequence[ParameterKey], values: Array) -> Array:
        """Return `values` (keys, ...) along the dimension `parameter`."""
        table = np.full((len(self.keys), *values.shape[1:]), np.nan)
        table[self.get_key_indices(keys)] = values
        return table

    @cached_property
    def _datum_indices(self) -> dict[Hashable, int]:
        return {datum.key: index for index, datum in enumerate(self.data)}

    def get_datum_indices(self, data: Sequence[Datum]) -> list[int]:
        return [self._datum_indices[datum.key] for datum in data]

    def align_data(self, data: Sequence[Datum], values: Any, fill_value: float | str = np.nan) -> np.ndarray:
        """Return `values` (data, ...) along the dimension `datum`."""
        table = np.full((len(self.data), *np.shape(values)[1:]), fill_value, object if fill_value == "" else None)
        table[self.get_datum_indices(data)] = values
        return table


def read_layout(result: xr.Dataset) -> Layout:
    """Invert `Layout.to_coords`, for the bins that `result` still has."""

    def zip_coords(*names: str) -> Iterator[Any]:
        return zip(*(result[name].values.ravel().tolist() for name in names), strict=True)

    columns = ("datum_name", "datum_bin", "datum_temperature", "datum_low", "datum_high", "datum_set", "datum_system")
    data = tuple(
        Datum(name, label, "", True, None if np.isnan(T) else T, None if np.isnan(low) else (low, high), source, system)
        for name, label, T, low, high, source, system in zip_coords(*columns)
    )
    bins, freezeouts = (tuple(result[dim].values.tolist()) if dim in result.dims else () for dim in Region._fields)
    rows = zip_coords("parameter_name", "parameter_bin", "parameter_freezeout")
    keys = tuple(ParameterKey(name, Region(*region)) for name, *region in rows)
    is_user_model = not any(result["hadron_list"].values.flat)
    texts = (text for text in set(result["settings"].values.flat) if '"tie_names": ["' in str(text))
    tie_names = {name for text in texts for name in json.loads(text)["tie_names"]}
    quantities = {key.name: get_quantity(key.name, is_user_model or key.name in tie_names) for key in keys}
    offset_names = tuple(result["offset_species"].values.ravel().tolist()) if "offset_species" in result.coords else ()
    return Layout(
        bins, freezeouts, keys, data, tuple(result["dataset"].values.ravel().tolist()), quantities, offset_names
    )
