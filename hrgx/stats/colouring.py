"""Sparse Jacobians: parameters that change no residual in common share one finite-difference step.

In a fit of many bins with independent errors, the number of steps then does not grow with the number of bins.
"""

from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, ArrayPair, Indices, Mask
from hrgx.stats.problem import Block, Problem

_MIN_PARAMETER_COUNT = 40  # below this, dense arrays are faster


class JacobianPattern(NamedTuple):
    """The `colours` of the parameters, and the elements of the Jacobian of the cost terms that can differ from 0."""

    colours: Indices
    parameters: Indices  # sorted
    terms: Indices

    def build_stencil(self, u: Array, step: Array) -> Array:
        """Return `u` (n, d) and its neighbour for each colour, as (n, 1 + colours, d)."""
        return u[:, None] + step[:, None] * (np.arange(-1, self.colours.max() + 1)[:, None] == self.colours)

    def compute_derivatives(self, values: Array, step: Array) -> Array:
        """Map the `values` (n, 1 + colours, terms) at the stencil to the elements (n, elements) of the Jacobian."""
        shifted = values[:, 1 + self.colours[self.parameters], self.terms]
        return (shifted - values[:, 0, self.terms]) / step[:, self.parameters]

    def build_normal_equations(self, terms: Array, derivatives: Array) -> ArrayPair:
        """Return half the gradient of the cost, and the Gauss-Newton matrix. The last of `terms` is not squared."""
        from scipy.sparse import csr_array

        shape = len(self.colours), terms.shape[-1]
        structure = self.terms, np.searchsorted(self.parameters, np.arange(shape[0] + 1))
        gradient, precision = np.empty((len(terms), shape[0])), np.empty((len(terms), shape[0], shape[0]))
        for row, elements in enumerate(derivatives):
            gradient[row] = csr_array((elements, *structure), shape) @ np.append(terms[row, :-1], 0.5)
            jacobian = csr_array((elements * (self.terms < shape[1] - 1), *structure), shape)
            precision[row] = (jacobian @ jacobian.T).toarray()
        return gradient, precision


def _chain_dependence(first: Mask, second: Mask) -> Mask:
    return first.astype(np.float32) @ second.astype(np.float32) > 0


def _find_block_dependence(block: Block, probes: Array) -> Mask | None:
    """Return (parameters, residuals + 1): which residuals, and whether the log-determinant, depend on a parameter."""
    predictor, by_datum = block.predictor, block.likelihood.find_residual_dependence()
    if by_datum is None or predictor.is_uncertain:
        return None
    by_region = np.isnan(predictor.inputs(probes)).any(axis=-1) | np.isnan(predictor.radius(probes))[..., 0]
    is_term = np.any([weights != 0 for weights in (predictor.numerator, *(x.weights for x in predictor.factors))], 0)
    region_data = is_term.reshape(by_region.shape[1], -1, is_term.shape[1]).any(axis=1)
    dependence = np.pad(_chain_dependence(by_region, _chain_dependence(region_data, by_datum)), [(0, 0), (0, 1)])
    for source in block.likelihood.nuisance.values():
        dependence[list(source.parameter_indices)] = True
    return dependence


def find_jacobian_pattern(problem: Problem) -> JacobianPattern | None:
    """Return None if the Jacobian is too small or too dense to gain from its pattern."""
    if (count := len(problem.parameters)) < _MIN_PARAMETER_COUNT:
        return None
    probes = np.where(np.eye(count), np.nan, 0.5)  # NaN passes through every formula
    residuals, penalty = [], np.isin(np.arange(count), problem.penalised_indices)
    for block in problem.blocks:
        if (dependence := _find_block_dependence(block, probes)) is None:
            return None
        residuals.append(dependence[:, :-1])
        penalty |= dependence[:, -1]
    dependence = np.column_stack([*residuals, penalty])
    colours, is_taken = np.empty(count, np.intp), np.zeros((count // 3, dependence.shape[1]), bool)
    for index, row in enumerate(dependence):
        if (has_conflict := is_taken[:, row].any(axis=1)).all():
            return None
        colours[index] = has_conflict.argmin()
        is_taken[colours[index]] |= row
    return JacobianPattern(colours, *np.nonzero(dependence))
