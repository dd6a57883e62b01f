"""Lattice QCD data: scaled bulk observables of the grand-canonical gas at zero potentials and gammas of 1."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hrgx.arrays import Array
from hrgx.data.observations import Datum
from hrgx.gas.bulk import BulkResponse
from hrgx.gas.observables.base import GasObservable
from hrgx.gas.options import GasOptions, get_interaction_parameters
from hrgx.models.observable import Binning, Expansion, Term
from hrgx.models.parameters import GLOBAL
from hrgx.response import Response

# The other options describe the fireball, and do not apply to the lattice.
_EQUILIBRIUM_OPTIONS = ("catalog", "statistics", "widths", "interaction", "groups", "phase_shifts")


@dataclass(frozen=True, eq=False)
class LatticeResponse:
    """`response`, whose first input is T, at each of `temperatures`, as a function of its other inputs."""

    response: Response
    temperatures: tuple[float, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.response.inputs[1:]

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"{name} {T:g}" for T in self.temperatures for name in self.response.outputs)

    def __call__(self, points: Array) -> Array:
        grid = np.empty((len(points), len(self.temperatures), points.shape[1] + 1))
        grid[..., 0], grid[..., 1:] = self.temperatures, points[:, None]
        return self.response(grid.reshape(-1, grid.shape[-1])).reshape(len(points), -1)


class LatticeObservable(GasObservable):
    """Its outputs are pairs (name, temperature)."""

    is_binned = is_extensive = False

    @staticmethod
    def accepts_datum(datum: Datum) -> bool:
        return datum.is_lattice

    def expand_datum(self, datum: Datum, binning: Binning) -> Expansion:
        return Expansion((Term(GLOBAL, (datum.name, datum.temperature)),))

    def build_response(self, outputs: Sequence[Any]) -> tuple[Response, Sequence[Hashable]]:
        names, temperatures = (tuple(dict.fromkeys(column)) for column in zip(*outputs, strict=True))
        options = GasOptions(**{name: getattr(self.options, name) for name in _EQUILIBRIUM_OPTIONS})
        inputs = "T", *(["k_piN"] if options.phase_shifts else []), *get_interaction_parameters(options)
        response = BulkResponse(options, inputs, names, scaled=True)
        return LatticeResponse(response, temperatures), [(name, T) for T in temperatures for name in names]
