"""The cost that the optimiser minimises, -2 log posterior plus a constant, and its derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, ArrayPair, Indices, split_batches
from hrgx.stats.colouring import JacobianPattern
from hrgx.stats.problem import Problem
from hrgx.stats.transform import Transform

_MAX_BATCH_ELEMENTS = 2_000_000  # of the Jacobians of one batch of points
_RELATIVE_STEP = 1e-6  # of finite differences, in prior widths
_BOUND_MARGIN = 1e-9  # in prior widths; a prior that is not flat may vanish on its bounds


class Perturbation(NamedTuple):
    """Per starting point: `noise` added to the residuals, and the `centre` of a Gaussian with the priors' widths."""

    noise: Array
    centre: Array


class Linearisation(NamedTuple):
    """At each point: the cost, infinite where the model is undefined; half its gradient; its Gauss-Newton matrix."""

    cost: Array
    gradient: Array
    precision: Array


def select_fits(problem: Problem, fit_indices: Indices) -> Problem:
    """Return the stacked fit of each point. The arrays of a single fit broadcast, so they are not copied."""
    return problem if problem.log_norm.size == 1 else problem.select_fits(fit_indices)


def split_points(problem: Problem, count: int) -> list[slice]:
    """Return slices of `count` points, each small enough to linearise in one call."""
    size = len(problem.parameters) + 1
    return split_batches(count, max(1, _MAX_BATCH_ELEMENTS // (size * max(size, problem.rank))))


def get_search_bounds(transform: Transform) -> ArrayPair:
    return transform.low + _BOUND_MARGIN * transform.width, transform.high - _BOUND_MARGIN * transform.width


def compute_cost_terms(problem: Problem, u: Array, soft: bool = False) -> Array:
    """Map search coordinates (..., n, d) to the residuals, followed by the rest of the cost as a last column."""
    theta = problem.transform.from_search(u)
    residuals, penalty = problem.compute_residuals(theta, soft)
    for index in problem.penalised_indices:
        penalty = penalty - 2 * problem.parameters[index].prior.compute_log_density(theta[..., index])
    terms = np.empty((*residuals.shape[:-1], residuals.shape[-1] + 1))
    terms[..., :-1], terms[..., -1] = residuals, penalty
    return terms


def sum_cost_terms(terms: Array) -> Array:
    with np.errstate(all="ignore"):
        cost = np.vecdot(terms[..., :-1], terms[..., :-1]) + terms[..., -1]
    return np.where(np.isfinite(cost), cost, np.inf)


def differentiate_function(
    function: Callable[[Array], Array], transform: Transform, u: Array, relative_step: float = _RELATIVE_STEP
) -> ArrayPair:
    """Return the values (n, m) of `function` at `u` (n, d), and its Jacobian (n, d, m) by finite differences.

    `function` maps (n, 1 + d, d) to (n, 1 + d, m). A step to where it is undefined is taken the other way.
    """
    points, step = transform.build_difference_stencil(u, relative_step, 10 * relative_step)
    values = function(points)
    if not (is_finite := np.isfinite(values)).all():
        rows, columns = np.nonzero((is_finite[:, :1] & ~is_finite[:, 1:]).any(axis=-1))
        if len(rows):
            step[rows, columns] *= -1
            points[rows, columns + 1, columns] = u[rows, columns] + step[rows, columns]
            values = function(points)
    with np.errstate(all="ignore"):
        return values[:, 0], (values[:, 1:] - values[:, :1]) / step[..., None]


def _compute_prior_curvature(problem: Problem, u: Array, index: int) -> Array:
    """Return minus the second derivative of the log prior of one parameter where that is positive, else 0."""
    transform, prior = problem.transform, problem.parameters[index].prior
    shift = 1e-3 * transform.width[index]
    stencil = u[:, index] + np.array([[-shift], [0], [shift]])
    log_density = prior.compute_log_density(np.exp(stencil) if transform.log_scale[index] else stencil)
    return np.nan_to_num(-np.diff(log_density, 2, axis=0)[0] / shift**2, posinf=0, neginf=0).clip(0)


def _linearise_sparse(problem: Problem, u: Array, soft: bool, pattern: JacobianPattern) -> Linearisation | None:
    """Leave out the curvature of the priors. Return None if a step leaves the model's domain."""
    step = problem.transform.build_difference_stencil(u, _RELATIVE_STEP, 10 * _RELATIVE_STEP)[1]
    values = compute_cost_terms(problem, pattern.build_stencil(u, step), soft)
    is_valid = np.isfinite(cost := sum_cost_terms(values[:, 0]))
    values[~is_valid] = 0
    if not np.isfinite(values).all():
        return None
    return Linearisation(cost, *pattern.build_normal_equations(values[:, 0], pattern.compute_derivatives(values, step)))


def _linearise_dense(problem: Problem, u: Array, soft: bool, perturbation: Perturbation | None) -> Linearisation:
    """Leave out the curvature of the priors."""

    def compute_terms(points: Array) -> Array:
        terms = compute_cost_terms(problem, points, soft)
        if perturbation is None:
            return terms
        terms[..., :-1] += perturbation.noise[:, None]
        return np.concatenate([(points - perturbation.centre[:, None]) / problem.transform.width, terms], axis=-1)

    terms, derivatives = differentiate_function(compute_terms, problem.transform, u)
    derivatives[~np.isfinite(derivatives)] = 0
    jacobian = derivatives[..., :-1]
    gradient = np.vecdot(jacobian, terms[:, None, :-1]) + derivatives[..., -1] / 2
    gradient[~np.isfinite(gradient)] = 0
    return Linearisation(sum_cost_terms(terms), gradient, jacobian @ jacobian.mT)


def linearise_cost(
    problem: Problem,
    u: Array,
    soft: bool = False,
    perturbation: Perturbation | None = None,
    pattern: JacobianPattern | None = None,
) -> Linearisation:
    """Linearise at the rows of `u`, with one call of the model. A stacked `problem` has one fit per row."""
    with np.errstate(all="ignore"):
        sparse = _linearise_sparse(problem, u, soft, pattern) if pattern and not perturbation else None
        linearisation = sparse or _linearise_dense(problem, u, soft, perturbation)
        for index in problem.penalised_indices:
            linearisation.precision[:, index, index] += _compute_prior_curvature(problem, u, index)
    return linearisation
