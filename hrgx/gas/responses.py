"""The responses of a gas: batched maps from parameter arrays to densities and solved quantities."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from hrgx.arrays import Array, Indices
from hrgx.errors import InputError
from hrgx.gas.options import GasOptions, build_system, get_solved_names
from hrgx.gas.parameters import get_input_names
from hrgx.hadrons import normalise_feed_down
from hrgx.physics.definitions import (
    CHARGES,
    SOLVABLE,
    Evaluation,
    OutputWeights,
    PointFunction,
)

POTENTIALS = tuple(f"mu_{charge}" for charge in CHARGES)
_MAX_DIRECT_OUTPUTS = 48  # beyond this, a table of primordial densities is smaller and faster than one of final ones


# The evaluators are imported where they are used, because they import numba.
def _build_density_evaluator(options: GasOptions, inputs: tuple[str, ...], weights: OutputWeights) -> PointFunction:
    from hrgx.gas.partial_equilibrium import PartialEquilibriumEvaluator
    from hrgx.physics.evaluator import DensityEvaluator

    evaluator_type = PartialEquilibriumEvaluator if options.partial_equilibrium else DensityEvaluator
    return evaluator_type(build_system(options), inputs, weights)


@dataclass(frozen=True)
class GasResponse:
    """A `Response` that also reports each point's status. Equal ones share their tables, which are never pickled."""

    options: GasOptions
    inputs: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def outputs(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _build_state(self) -> Any:
        raise NotImplementedError

    @cached_property
    def _state(self) -> Any:
        return _get_shared_state(self)

    def _evaluate_state(self, points: Array) -> Evaluation:
        return self._state(points)

    def evaluate_points(self, points: Array) -> Evaluation:
        points = np.asarray(points, float)
        if points.ndim != 2 or points.shape[1] != len(self.inputs):
            raise InputError(f"points must have one column for each of {self.inputs}, got the shape {points.shape}.")
        if "k_c" in self.inputs:  # the kernels take the radius of the total correlation volume
            points = points.copy()
            points[:, self.inputs.index("R_c")] *= np.cbrt(points[:, self.inputs.index("k_c")].clip(0))
        return self._evaluate_state(points)

    def __call__(self, points: Array, /) -> Array:
        return self.evaluate_points(points).values


@lru_cache(maxsize=32)
def _get_shared_state(response: GasResponse) -> Any:
    return response._build_state()


@dataclass(frozen=True)
class DensityResponse(GasResponse):
    """The density in fm^-3 of each pair (name, feed-down) in `species`."""

    species: tuple[tuple[str, str], ...]

    def __post_init__(self) -> None:
        for name, feed_down in self.species:
            normalise_feed_down(feed_down)
            self.options.catalog.get_weights(name)  # raises for an unknown name

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"{name} [{feed_down}]" for name, feed_down in self.species)

    def _build_state(self) -> Any:
        by_channel = self.options.widths == "energy-dependent"
        weights = self.options.system_catalog.compute_output_weights(self.species, by_channel)
        if len(self.species) <= _MAX_DIRECT_OUTPUTS or by_channel or build_system(self.options).conserved_totals:
            return _build_density_evaluator(self.options, self.inputs, weights), None
        from scipy.sparse import csr_array

        return _get_primordial_evaluator(self.options, self.inputs), csr_array(weights.species.T)

    def _evaluate_state(self, points: Array) -> Evaluation:
        evaluator, feed_down_weights = self._state
        evaluation = evaluator(points)
        if feed_down_weights is None:
            return evaluation
        values = np.empty((len(points), len(self.species)))
        for start in range(0, len(points), 64):  # blocks that fit in the CPU cache
            values[start : start + 64] = (feed_down_weights @ evaluation.values[start : start + 64].T).T
        values[evaluation.status != 0] = np.nan
        return evaluation._replace(values=values)


@lru_cache(maxsize=4)
def _get_primordial_evaluator(options: GasOptions, inputs: tuple[str, ...]) -> PointFunction:
    return _build_density_evaluator(options, inputs, OutputWeights(np.eye(len(options.system_catalog.names))))


@lru_cache(maxsize=32)  # validating the names takes longer than evaluating one point
def get_density_response(options: GasOptions, species: tuple[tuple[str, str], ...]) -> DensityResponse:
    return DensityResponse(options, get_input_names(options), species)


@dataclass(frozen=True)
class SolvedResponse(GasResponse):
    """The potentials in MeV, gamma_c and the expansion, as far as the gas solves for them."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return get_solved_names(self.options)

    def _build_state(self) -> Any:
        weights = self.options.system_catalog.compute_output_weights((), by_channel=False)
        return _build_density_evaluator(self.options, self.inputs, weights)

    def _evaluate_state(self, points: Array) -> Evaluation:
        evaluation = self._state(points)
        return evaluation._replace(values=evaluation.solved[:, [SOLVABLE.index(name) for name in self.outputs]])


@dataclass(frozen=True)
class OriginResponse(GasResponse):
    """The primordial density in fm^-3 of the species `name`, then the contribution of each primordial parent."""

    name: str
    feed_down: str

    @cached_property
    def _parent_weights(self) -> tuple[Indices, OutputWeights]:
        catalog, hadrons = self.options.system_catalog, build_system(self.options).hadrons
        primordial, parent = catalog.get_weights(self.name), hadrons.parent
        channels = catalog.compute_output_weights(((self.name, self.feed_down),), True).channels
        assert channels is not None
        parents = np.unique(parent[(channels[:, 0] != 0) & (hadrons.degeneracy[parent] > 0)])
        by_channel = np.column_stack([np.zeros(len(parent)), channels * (parent[:, None] == parents)])
        by_species = np.column_stack([primordial, np.zeros((len(primordial), len(parents)))])
        return parents, OutputWeights(by_species, by_channel)

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("primordial", *(self.options.system_catalog.names[parent] for parent in self._parent_weights[0]))

    def _build_state(self) -> Any:
        return _build_density_evaluator(self.options, self.inputs, self._parent_weights[1])


@lru_cache(maxsize=8)  # finding the parents takes longer than evaluating one point
def get_origin_response(options: GasOptions, name: str, feed_down: str) -> OriginResponse:
    return OriginResponse(options, get_input_names(options), name, feed_down)
