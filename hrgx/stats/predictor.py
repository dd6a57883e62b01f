"""Predictions of data from parameters: model inputs per evaluation, then weighted sums and ratios of the outputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices, Mask
from hrgx.response import Response, UncertainResponse
from hrgx.stats.parameters import InputMap
from hrgx.stats.sparse import LinearMap

UNIT_VOLUME_RADIUS = (3 / (4 * np.pi)) ** (1 / 3)


class Factor(NamedTuple):
    """A further sum by which data are multiplied (`exponent` 1) or divided (-1); a zero column of `weights` means 1."""

    weights: Array
    exponent: int


@dataclass(frozen=True, eq=False)
class Predictor:
    """Evaluates `response` once per region, such as a bin, scales by the region's volume, and forms sums and ratios.

    `inputs` has the shape (regions, response inputs) and `radius` (regions, 1). `numerator` and the `factors` are
    weights (regions * response outputs, data).
    """

    response: Response
    inputs: InputMap
    radius: InputMap
    numerator: Array
    factors: tuple[Factor, ...] = ()

    @classmethod
    def from_outputs(cls, response: Response, output_indices: Indices) -> "Predictor":
        """Return the predictor whose parameters are the inputs of `response`, and whose data are some outputs."""
        input_count = len(response.inputs)
        inputs = InputMap(np.arange(input_count)[None], np.zeros((1, input_count)))
        radius = InputMap(np.array([[-1]]), np.array([[UNIT_VOLUME_RADIUS]]))
        return cls(response, inputs, radius, np.eye(len(response.outputs))[:, output_indices])

    @property
    def is_uncertain(self) -> bool:
        return isinstance(self.response, UncertainResponse)

    def reindex_parameters(self, new_indices: Indices) -> "Predictor":
        inputs, radius = self.inputs.reindex_parameters(new_indices), self.radius.reindex_parameters(new_indices)
        return replace(self, inputs=inputs, radius=radius)

    def _map_parameters(self, theta: Array) -> tuple[Array, Array]:
        """Return the model inputs (n * regions, inputs) and the volumes (n, regions, 1)."""
        theta = theta.reshape(-1, theta.shape[-1])
        radius = self.radius(theta) / UNIT_VOLUME_RADIUS
        return self.inputs(theta).reshape(radius.size, len(self.response.inputs)), radius * radius * radius

    @cached_property
    def _sum_numerator(self) -> LinearMap:
        return LinearMap(self.numerator)

    @cached_property
    def _factor_sums(self) -> list[tuple[LinearMap, Mask]]:
        return [(LinearMap(weights), ~weights.any(axis=0)) for weights, _ in self.factors]

    def _compute_factors(self, amounts: Array) -> list[Array]:
        return [sum_terms(amounts) + is_absent for sum_terms, is_absent in self._factor_sums]

    def combine_amounts(self, amounts: Array) -> Array:
        """Map `amounts` (n, regions * outputs), the outputs times their volumes, to the predictions (n, data)."""
        predicted = self._sum_numerator(amounts)
        if self.factors:
            with np.errstate(divide="ignore", invalid="ignore"):
                for sums, (_, exponent) in zip(self._compute_factors(amounts), self.factors, strict=True):
                    predicted = predicted * sums if exponent > 0 else predicted / sums
        return predicted

    def compute_jacobian(self, amounts: Array) -> Array:
        """Return the derivative (n or 1, regions * outputs, data) of `combine_amounts`."""
        jacobian, scale = self.numerator[None], np.ones(1)
        for sums, (weights, exponent) in zip(self._compute_factors(amounts), self.factors, strict=True):
            jacobian = jacobian + exponent * weights * (amounts @ self.numerator / sums)[:, None]
            scale = scale * sums[:, None] ** exponent
        return jacobian * scale

    def _evaluate_changed_regions(self, points: Array) -> Array:
        """Evaluate `points` (rows, k, regions, inputs), reusing the outputs of each row's first point where equal.

        A finite-difference step moves one region, or only a volume, so most regions repeat.
        """
        is_changed = (points != points[:, :1]).any(axis=-1)
        is_changed[:, 0] = True
        indices = np.cumsum(is_changed).reshape(is_changed.shape) - 1
        return self.response(points[is_changed])[np.where(is_changed, indices, indices[:, :1]).ravel()]

    @cached_property
    def _distinct_region_count(self) -> int:
        """1 if the regions differ only in their volumes, as with one T for all bins; else all of them."""
        index, constant = self.inputs.index, self.inputs.constant
        return (
            1 if not self.inputs.ties and (index == index[0]).all() and (constant == constant[0]).all() else len(index)
        )

    def compute_amounts(self, theta: Array) -> Array:
        """Map (..., parameters) to the outputs times their volumes, as (n, regions, outputs)."""
        points, volume = self._map_parameters(theta)
        points = points.reshape(*volume.shape[:2], len(self.response.inputs))[:, : self._distinct_region_count]
        if theta.ndim == 3:
            outputs = self._evaluate_changed_regions(points.reshape(*theta.shape[:2], *points.shape[1:]))
        else:
            outputs = self.response(points.reshape(len(points) * points.shape[1], points.shape[2]))
        return outputs.reshape(*points.shape[:2], -1) * volume

    def __call__(self, theta: Array, output_scale: Array | None = None) -> Array:
        """Map (..., parameters) to (..., data), NaN where the model is undefined.

        `output_scale` (..., outputs) multiplies the outputs of the response in every region.
        """
        amounts = self.compute_amounts(theta)
        if output_scale is not None:
            amounts *= output_scale.reshape(len(amounts), 1, -1)
        return self.combine_amounts(amounts.reshape(len(amounts), -1)).reshape(*theta.shape[:-1], -1)

    def compute_distribution(self, theta: Array) -> tuple[Array, Array | None]:
        """Return the predictions and, for an uncertain response, their first-order covariance (..., data, data)."""
        if not isinstance(self.response, UncertainResponse):
            return self(theta), None
        points, volume = self._map_parameters(theta)
        outputs, covariance = self.response.distribution(points)
        (n, region_count, _), output_count, data_count = volume.shape, outputs.shape[-1], self.numerator.shape[-1]
        amounts = (outputs.reshape(n, region_count, -1) * volume).reshape(n, -1)
        jacobian = (
            self.compute_jacobian(amounts).reshape(-1, region_count, output_count, data_count) * volume[..., None]
        )
        product = covariance.reshape(n, region_count, output_count, output_count) @ jacobian
        total = jacobian.reshape(n, -1, data_count).mT @ product.reshape(n, -1, data_count)
        predicted = self.combine_amounts(amounts).reshape(*theta.shape[:-1], -1)
        return predicted, total.reshape(*theta.shape[:-1], data_count, data_count)
