"""The yields of a fit as all their ratios, and as the principal components of those."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices
from hrgx.context.fit_context import FitContext
from hrgx.data.observations import Datum
from hrgx.data.ratio_pca import build_ratio_coords, is_ratio
from hrgx.errors import InputError
from hrgx.labels import build_variable
from hrgx.stats.ratios import RatioComponents, compute_ratio_components, find_ratio_indices


class BinRatios(NamedTuple):
    """The fitted yields of one bin: their `rows` among the data, and the indices of their ratios along `ratio`."""

    bin_index: int
    rows: list[int]
    ratio_indices: Indices
    value: Array
    components: RatioComponents

    def compute_log_ratios(self, yields: Array) -> Array:
        """Map (..., data) to (..., ratios)."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(yields[..., self.rows]) @ self.components.differences.T

    def compute_scores(self, yields: Array) -> Array:
        """Map (..., data) to (..., components), which are zero for the measured values."""
        differences, scale, _, vectors = self.components
        return (self.compute_log_ratios(yields) - differences @ np.log(self.value)) / scale @ vectors


class RatioSpace(NamedTuple):
    """The bins and species of a whole sweep, between which ratios are formed."""

    bins: tuple[str, ...]
    species: tuple[str, ...]

    @classmethod
    def from_data(cls, data: Sequence[Datum]) -> "RatioSpace":
        yields = [datum for datum in data if not datum.is_lattice and not is_ratio(datum.name)]
        if len(species := tuple(dict.fromkeys(datum.name for datum in yields))) < 2:
            raise InputError("Ratios need the yields of at least two species.")
        return cls(tuple(dict.fromkeys(datum.centrality for datum in yields)), species)

    @property
    def bin_dims(self) -> tuple[str, ...]:
        return ("centrality",) if len(self.bins) > 1 else ()

    def to_coords(self) -> dict[str, xr.Variable]:
        bin_coords = {dim: build_variable(dim, self.bins, "centrality bin") for dim in self.bin_dims}
        return build_ratio_coords(self.species) | bin_coords

    def allocate_table(self, dim: str, *shape: int) -> Array:
        """Return NaN over (bins, `dim`, *shape), where `dim` is "ratio" or "pc"."""
        count = len(self.species)
        return np.full((len(self.bins), count - 1 if dim == "pc" else count * (count - 1) // 2, *shape), np.nan)

    def iterate_bins(self, fit: FitContext) -> Iterator[BinRatios]:
        """Yield each bin in which `fit` has at least two yields."""
        observations, covariance = fit.observations, fit.observations.covariance
        for bin_index, label in enumerate(self.bins):
            members = sorted(
                (self.species.index(datum.name), row)
                for row, datum in enumerate(observations.data)
                if row in fit.plan.binned_rows and datum.centrality == label and datum.name in self.species
            )
            if len(members) < 2:
                continue
            species, rows = np.transpose(members)
            if len(set(species)) < len(species) or ((value := observations.value[rows]) <= 0).any():
                raise InputError(f"Ratios need one positive value of each species, which the bin {label!r} lacks.")
            log_covariance = covariance[np.ix_(rows, rows)] / np.outer(value, value)
            components = compute_ratio_components(log_covariance).normalise_signs()
            yield BinRatios(bin_index, rows.tolist(), find_ratio_indices(species, len(self.species)), value, components)
