"""Free parameters, and the map from a parameter vector to model inputs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices
from hrgx.stats.formula import Formula
from hrgx.stats.priors import Prior


class Tilt(NamedTuple):
    """The factor (value / pivot)^exponent on a prior."""

    exponent: float
    pivot: float


class Parameter(NamedTuple):
    """A free parameter. Several may share a `name`, such as one per bin; the `label` is unique."""

    name: str
    label: str
    prior: Prior
    log_scale: bool = False  # optimised and sampled in its logarithm
    is_nuisance: bool = False  # belongs to the likelihood, not to the model
    power: float = 1.0  # the model is closer to linear in this power of the parameter
    divisor: str = ""  # or in its ratio to the parameter with this label
    tilt: Tilt | None = None  # applies to a posterior, not to a minimisation


class TiedInputs(NamedTuple):
    """The elements of an `InputMap` at `positions` are `formula` of `arguments` (elements, the formula's names)."""

    positions: tuple[Indices, ...]
    formula: Formula
    arguments: "InputMap"


@dataclass(frozen=True, eq=False)
class InputMap:
    """An array whose elements are the parameter at `index` where that is not negative, else `ties` or `constant`."""

    index: Indices
    constant: Array
    ties: tuple[TiedInputs, ...] = ()

    @property
    def parameter_indices(self) -> set[int]:
        return set(self.index[self.index >= 0].tolist()).union(*(tie.arguments.parameter_indices for tie in self.ties))

    def __call__(self, theta: Array) -> Array:
        """Map (..., parameters) to (..., *index.shape)."""
        values = np.where(self.index >= 0, theta[..., self.index], self.constant)
        for positions, formula, arguments in self.ties:
            values[..., *positions] = formula(arguments(theta))  # type: ignore[index]
        return values

    def reindex_parameters(self, new_indices: Indices) -> "InputMap":
        ties = tuple(tie._replace(arguments=tie.arguments.reindex_parameters(new_indices)) for tie in self.ties)
        return InputMap(np.where(self.index >= 0, new_indices[self.index], -1), self.constant, ties)
