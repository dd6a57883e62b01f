"""Bounded least squares from many starting points at once, and the modes of a posterior."""

from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices, Mask
from hrgx.errors import InputError
from hrgx.stats.boundary import follow_boundary, move_inside
from hrgx.stats.colouring import JacobianPattern, find_jacobian_pattern
from hrgx.stats.cost import Perturbation, get_search_bounds, linearise_cost, select_fits, split_points
from hrgx.stats.problem import Problem

# Thresholds on the cost, -2 log posterior, above that of the best mode.
MAX_SAMPLED_COST_GAP = 20.0
_MAX_REPORTED_COST_GAP = 50.0
_START_COUNT = 8  # independent searches per fit
_DRAWS_PER_START = 8
_MIN_MODE_DISTANCE = 4.0  # in standard deviations
_MAX_ITERATIONS = 300
_MIN_BLOCKED_DAMPING = 0.03  # a search that converges freely ends with less


class Minima(NamedTuple):
    """Points `u` in search coordinates. `cost` is -2 log posterior plus a constant; `precision` half its Hessian."""

    u: Array
    cost: Array
    precision: Array

    def select_rows(self, index: int | tuple[slice, int]) -> "Minima":
        return Minima(self.u[index], self.cost[index], self.precision[index])


def _run_levenberg_marquardt(
    problem: Problem,
    u: Array,
    fit_indices: Indices,
    frozen: Mask,
    soft: bool,
    tolerance: float,
    perturbation: Perturbation | None,
    pattern: JacobianPattern | None,
) -> tuple[Minima, Mask]:
    """Return the minima from the rows of `u`, and which searches ended at the boundary of the model's domain."""
    width, (low, high) = problem.transform.width, get_search_bounds(problem.transform)
    u, identity = u.clip(low, high), np.eye(u.shape[-1])
    cost, gradient, precision = linearise_cost(select_fits(problem, fit_indices), u, soft, perturbation, pattern)
    damping, active = np.full(len(u), 1e-4), np.flatnonzero(np.isfinite(cost))
    has_left_domain = np.zeros(len(u), bool)
    for _ in range(_MAX_ITERATIONS):
        slope, current = gradient[active], u[active]
        is_free = ~(frozen[active] | ((current <= low) & (slope > 0)) | ((current >= high) & (slope < 0)))
        matrix = precision[active] * (is_free[:, :, None] & is_free[:, None, :])
        diagonal = damping[active, None] * (matrix.diagonal(axis1=1, axis2=2) / 100 + 100 / width**2)
        step = -np.linalg.solve(matrix + diagonal[..., None] * identity, (slope * is_free)[..., None])[..., 0]
        is_unconverged = -np.vecdot(step, slope) > tolerance
        active, trial = active[is_unconverged], (current + step).clip(low, high)[is_unconverged]
        if not len(active):
            break
        active_perturbation = perturbation and Perturbation(*(array[active] for array in perturbation))
        active_problem = select_fits(problem, fit_indices[active])
        linearisation = linearise_cost(active_problem, trial, soft, active_perturbation, pattern)
        is_better = linearisation.cost < cost[active]
        has_left_domain[active] |= linearisation.cost == np.inf
        damping[active] = np.maximum(damping[active] * np.where(is_better, 0.3, 8), 1e-8)
        improved = active[is_better]
        for array, update in zip((u, cost, gradient, precision), (trial, *linearisation), strict=True):
            array[improved] = update[is_better]
    return Minima(u, cost, precision), has_left_domain & (damping > _MIN_BLOCKED_DAMPING)


def minimise_cost(
    problem: Problem,
    start: Array,
    fit_indices: Indices | None = None,
    frozen: Mask | bool = False,
    soft: bool = False,
    tolerance: float = 1e-5,
    perturbation: Perturbation | None = None,
    anchor: Array | None = None,
) -> Minima:
    """Run Levenberg-Marquardt from each row of `start`, on the stacked fit `fit_indices`, with `frozen` held constant.

    SciPy's solvers take one start at a time; stepping all of them together makes thousands of fits cheap. With
    `anchor`, a valid point for each row, a start at which the model is undefined is first moved into its domain.
    """
    is_frozen = np.broadcast_to(frozen, start.shape)
    fits = np.zeros(len(start), np.intp) if fit_indices is None else fit_indices
    if anchor is not None:
        start, anchor = start.clip(*get_search_bounds(problem.transform)), np.broadcast_to(anchor, start.shape)
    minima = Minima(np.empty(start.shape), np.empty(len(start)), np.empty((*start.shape, start.shape[-1])))
    is_blocked, pattern = np.zeros(len(start), bool), find_jacobian_pattern(problem)

    def run_searches(rows: Indices, u: Array) -> None:
        for batch in split_points(problem, len(rows)):
            selected = rows[batch]
            noise = perturbation and Perturbation(*(array[selected] for array in perturbation))
            updates, is_blocked[selected] = _run_levenberg_marquardt(
                problem, u[batch], fits[selected], is_frozen[selected], soft, tolerance, noise, pattern
            )
            for array, update in zip(minima, updates, strict=True):
                array[selected] = update

    run_searches(np.arange(len(start)), start)
    if anchor is not None and len(rows := np.flatnonzero(minima.cost == np.inf)):
        points = [move_inside(select_fits(problem, fits[[i]]), anchor[i], start[i], is_frozen[i]) for i in rows]
        run_searches(rows, np.array(points))
    # The other searches only supply starting points, so they need not be exact.
    for row in np.flatnonzero(is_blocked) if not soft and perturbation is None else ():
        single = select_fits(problem, fits[[row]])
        minima.u[row] = follow_boundary(single, minima.u[row], is_frozen[row], tolerance)
        minima.cost[[row]], _, minima.precision[[row]] = linearise_cost(single, minima.u[[row]])
    return minima


def _draw_starting_points(problem: Problem, fit_count: int, rng: np.random.Generator) -> Array:
    """Return (fits, starts, parameters): the best prior draw in each of equal slices of the first parameter."""
    names = [parameter.name for parameter in problem.parameters]
    # Parameters of one name start equal, so the probability of a valid point does not fall with the number of bins.
    first_indices = [names.index(name) for name in names]
    for draw_count in (_DRAWS_PER_START, 32 * _DRAWS_PER_START):
        levels = rng.uniform(0.02, 0.98, (_START_COUNT, draw_count, len(names)))
        levels[..., 0] = (levels[..., 0] + np.arange(_START_COUNT)[:, None]) / _START_COUNT
        theta = problem.compute_prior_quantiles(levels[..., first_indices])
        residuals = problem.compute_residuals(theta.reshape(1, -1, len(names)), soft=True)[0]
        cost = np.fmin(np.vecdot(residuals, residuals), np.inf)  # which replaces NaN
        cost = cost.reshape(fit_count, _START_COUNT, draw_count)
        if np.isfinite(cost).any(axis=(1, 2)).all():
            return problem.transform.to_search(theta[np.arange(_START_COUNT), cost.argmin(-1)])
    raise InputError(
        f"The model has no value anywhere in the priors of {', '.join(dict.fromkeys(names))}: a boson condenses, a "
        "constraint has no solution, or a parameter is outside the model's range. Check the priors and fixed values."
    )


def _mask_duplicates(minima: Minima, prior_width: Array, min_distance: float) -> Minima:
    """Sort (fits, starts) by cost, and give infinite cost to minima within `min_distance` sigma of a better one."""
    order = np.arange(len(minima.cost))[:, None], minima.cost.argsort(axis=1)
    u, cost, precision = (array[order] for array in minima)
    offset = u[:, None] - u[:, :, None]
    distance = np.vecdot(offset @ (precision + np.diag(prior_width**-2)), offset)
    is_duplicate = np.triu(np.minimum(distance, distance.mT) < min_distance**2, 1).any(axis=1)
    return Minima(u, np.where(is_duplicate, np.inf, cost), precision)


def find_modes(problem: Problem, rng: np.random.Generator, fit_count: int = 1) -> Minima:
    """Return the distinct local maxima of each stacked fit as (fits, starts), best first, padded with infinite cost."""
    width, fit_indices = problem.transform.width, np.arange(fit_count).repeat(_START_COUNT)
    starts = _draw_starting_points(problem, fit_count, rng).reshape(len(fit_indices), -1)
    coarse = minimise_cost(problem, starts, fit_indices, soft=True, tolerance=0.02)
    minima = Minima(*(array.reshape(fit_count, _START_COUNT, *array.shape[1:]) for array in coarse))
    minima = _mask_duplicates(minima, width, 1.0)
    is_candidate = minima.cost < 3 * abs(minima.cost[:, :1]) + 4 * _MAX_REPORTED_COST_GAP
    minima.cost[~is_candidate] = np.inf
    refined = minimise_cost(problem, minima.u[is_candidate], fit_indices[is_candidate.ravel()])
    for array, update in zip(minima, refined, strict=True):
        array[is_candidate] = update
    minima = _mask_duplicates(minima, width, _MIN_MODE_DISTANCE)
    minima.cost[minima.cost > minima.cost[:, :1] + _MAX_REPORTED_COST_GAP] = np.inf
    return minima
