"""Minimisation along the boundary of a model's domain, such as the limit of Bose condensation.

A model reports only NaN beyond its boundary. Bisection measures that as one plane per region, and each step solves a
quadratic programme within those planes. Distances are in prior widths. `problem` holds a single fit.
"""

from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Mask
from hrgx.stats.cost import compute_cost_terms, get_search_bounds, linearise_cost, sum_cost_terms
from hrgx.stats.problem import Problem

_MIN_DISTANCE, _MAX_DISTANCE = 1e-11, 0.2  # the range in which a boundary is sought
_BISECTION_COUNT = 15
_MIN_GAP = 1e-7
# The boundary is curved, so steps are tried that end inside its planes by these fractions of their length.
_RELATIVE_MARGINS = (0, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)
_STEP_FRACTIONS = np.array([1, 0.4, 0.1, 0.02])
_REGULARISATION = 0.1
_MAX_ITERATIONS = 40


class _Planes(NamedTuple):
    """The domain is `normals` @ step < `gaps`."""

    normals: Array
    gaps: Array


def _find_valid_regions(problem: Problem, points: Array) -> Mask:
    """Return (points, regions of all blocks): where the model has a value."""
    theta = problem.transform.from_search(points)[None]
    return np.hstack([np.isfinite(block.predictor.compute_amounts(theta)).all(axis=-1) for block in problem.blocks])


def _measure_planes(problem: Problem, u: Array) -> _Planes:
    """Return the boundaries near the valid point `u`, from where they cut the coordinate axes."""
    axes, bounds = np.vstack([np.eye(len(u)), -np.eye(len(u))]), get_search_bounds(problem.transform)

    def probe_axes(directions: Array, log_distance: Array | float) -> Mask:
        points = u + directions * problem.transform.width * np.exp(log_distance)
        return _find_valid_regions(problem, np.vstack([u, points]).clip(*bounds))[1:]

    is_valid = probe_axes(axes, np.log(_MAX_DISTANCE))
    axis_indices, regions = np.nonzero(~is_valid)
    inner, outer = (np.full(len(regions), np.log(distance)) for distance in (_MIN_DISTANCE, _MAX_DISTANCE))
    for _ in range(_BISECTION_COUNT if len(regions) else 0):
        middle = (inner + outer) / 2
        is_inside = probe_axes(axes[axis_indices], middle[:, None])[np.arange(len(regions)), regions]
        inner, outer = np.where(is_inside, middle, inner), np.where(is_inside, outer, middle)
    inverse_distance = np.zeros(is_valid.shape)
    inverse_distance[axis_indices, regions] = np.exp(-inner)
    normals = inverse_distance.T @ axes
    norms = np.linalg.norm(normals, axis=1)
    return _Planes(normals[norms > 0] / norms[norms > 0, None], 1 / norms[norms > 0])


def _solve_programme(precision: Array, gradient: Array, matrix: Array, limits: Array) -> Array:
    """Minimise x @ (`gradient` + `precision` @ x / 2) with `matrix` @ x <= `limits`; NaN if no x satisfies that.

    It is reduced to non-negative least squares as in Lawson and Hanson, Solving Least Squares Problems, chapter 23.
    """
    from scipy.optimize import nnls

    eigenvalues, vectors = np.linalg.eigh(precision)
    factor = vectors / np.sqrt(eigenvalues.clip(0) + _REGULARISATION)
    unconstrained = -factor @ (gradient @ factor)
    if not (excess := matrix @ unconstrained - limits).max(initial=0):
        return unconstrained
    system, target = np.vstack([-(matrix @ factor).T, excess]), np.eye(len(gradient) + 1)[-1]
    residual = system @ nnls(system, target, maxiter=30 * len(limits))[0] - target
    return unconstrained - factor @ residual[:-1] / (residual[-1] if residual[-1] < -1e-12 else np.nan)


def _propose_points(
    problem: Problem, u: Array, origin: Array, gradient: Array, precision: Array, is_free: Mask
) -> Array:
    """Return for each margin the minimum of the quadratic around `origin` that is inside the planes measured at `u`."""
    width, (low, high) = problem.transform.width, get_search_bounds(problem.transform)
    planes, shift, identity = _measure_planes(problem, u), (origin - u) / width, np.eye(len(u))
    matrix = np.vstack([planes.normals, identity, -identity])[:, is_free]
    limits = np.r_[planes.gaps - planes.normals @ shift - _MIN_GAP, (high - origin) / width, (origin - low) / width]
    is_plane, is_used = np.arange(len(limits)) < len(planes.gaps), np.isfinite(limits) & matrix.any(axis=1)
    quadratic = (precision * np.outer(width, width))[np.ix_(is_free, is_free)], (gradient * width)[is_free]
    steps = np.zeros((len(_RELATIVE_MARGINS), len(u)))
    for step, margin in zip(steps, _RELATIVE_MARGINS, strict=True):
        tightened = limits - is_plane * margin * np.linalg.norm(shift + np.nan_to_num(steps[0]))
        step[is_free] = _solve_programme(*quadratic, matrix[is_used], tightened[is_used])
    return origin + np.nan_to_num(steps) * width


def _select_best(problem: Problem, points: Array) -> tuple[Array, float]:
    points = points.reshape(1, -1, points.shape[-1]).clip(*get_search_bounds(problem.transform))
    cost = sum_cost_terms(compute_cost_terms(problem, points))[0]
    return points[0, cost.argmin()], cost.min()


def follow_boundary(problem: Problem, u: Array, frozen: Mask, tolerance: float) -> Array:
    """Return the minimum within the model's domain, starting from the valid point `u`."""
    for _ in range(_MAX_ITERATIONS):
        cost, gradient, precision = (array[0] for array in linearise_cost(problem, u[None]))
        steps = _propose_points(problem, u, u, gradient, precision, ~frozen) - u
        trial, trial_cost = _select_best(problem, u + _STEP_FRACTIONS[:, None, None] * steps)
        u = trial if trial_cost < cost else u
        if not trial_cost < cost - tolerance:
            break
    return u


def move_inside(problem: Problem, anchor: Array, target: Array, frozen: Mask) -> Array:
    """Return a point in the domain near `target`, with its `frozen` coordinates; an invalid point if none is found.

    `anchor` is any valid point.
    """
    if frozen.all():
        return target
    path = np.linspace(anchor, target, 64)
    last_valid = path[_find_valid_regions(problem, path).all(axis=1).cumprod().sum() - 1]
    precision = linearise_cost(problem, last_valid[None]).precision[0]
    return _select_best(problem, _propose_points(problem, last_valid, target, 0 * target, precision, ~frozen))[0]
