"""Profile-likelihood errors."""

from functools import partial

import numpy as np

from hrgx.arrays import Array, Indices, Mask
from hrgx.stats.cost import (
    compute_cost_terms,
    differentiate_function,
    get_search_bounds,
    select_fits,
    split_points,
    sum_cost_terms,
)
from hrgx.stats.optimize import Minima, minimise_cost
from hrgx.stats.problem import Problem

_MAX_ITERATIONS = 25
_COST_TOLERANCE = 5e-4
# From this many parameters, a Jacobian per scan is too slow, so scans reuse that of the best fit where they can.
_MIN_LARGE_PARAMETER_COUNT = 60
_MAX_CHORD_ITERATIONS = 6
_MAX_CURVATURE = 0.03  # the norm of the change in the residuals that this Jacobian cannot express
_MAX_BOUND_CORRELATION = 0.05  # with a parameter on its bound, which a scan might release


class _ChordSolver:
    """Minimises near the `best` point of a single fit, with the Jacobian there and one model call per iteration."""

    def __init__(self, problem: Problem, best: Minima) -> None:
        transform = problem.transform
        self._problem, self._best, self._bounds = problem, best, get_search_bounds(transform)
        terms, derivatives = differentiate_function(partial(compute_cost_terms, problem), transform, best.u[None])
        self._residuals, self._jacobian = terms[0, :-1], derivatives[0, :, :-1]
        self._is_pinned = (best.u <= self._bounds[0]) | (best.u >= self._bounds[1])
        is_free_pair = np.outer(~self._is_pinned, ~self._is_pinned)
        self._covariance = transform.invert_precision(best.precision * is_free_pair) * is_free_pair
        covariance = transform.invert_precision(best.precision)
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        is_nuisance = np.array([parameter.is_nuisance for parameter in problem.parameters])
        self._can_scan = ~is_nuisance & (abs(correlation[:, self._is_pinned]) < _MAX_BOUND_CORRELATION).all(axis=1)

    def minimise_scans(self, start: Array, scanned: Indices) -> tuple[Array, Array]:
        """Return the minima with the parameters `scanned` held constant, and their cost; NaN where not accurate."""
        best, cost = self._best, np.full(len(start), np.nan)
        u, active = np.where(self._is_pinned, best.u, start), np.flatnonzero(self._can_scan[scanned])
        for _ in range(_MAX_CHORD_ITERATIONS):
            active = active[((u[active] >= self._bounds[0]) & (u[active] <= self._bounds[1])).all(axis=1)]
            if not len(active):
                break
            terms, shift = compute_cost_terms(self._problem, u[None, active])[0], u[active] - best.u
            with np.errstate(all="ignore"):
                nonlinear = terms[:, :-1] - self._residuals - shift @ self._jacobian
                projected = nonlinear @ self._jacobian.T
                curvature = np.vecdot(nonlinear, nonlinear) - np.vecdot(projected @ self._covariance, projected)
                gradient, columns = projected + shift @ best.precision, scanned[active]
                step = -gradient @ self._covariance
                excess = step[np.arange(len(active)), columns] / self._covariance[columns, columns]
                step -= excess[:, None] * self._covariance[columns]
                is_converged = -np.vecdot(step, gradient) < _COST_TOLERANCE
            is_accurate = is_converged & (curvature < _MAX_CURVATURE**2)
            cost[active[is_accurate]] = sum_cost_terms(terms[is_accurate])
            active = active[~is_converged]
            u[active] += step[~is_converged]
        return u, cost


def _minimise_scans(
    problem: Problem, best: Minima, solvers: list[_ChordSolver], start: Array, fit_indices: Indices, scanned: Indices
) -> tuple[Array, Array]:
    """Return the minima from `start` with the parameters `scanned` held constant, and their cost."""
    u, cost = start.copy(), np.full(len(start), np.nan)
    for index, solver in enumerate(solvers):
        rows = np.flatnonzero(fit_indices == index)
        u[rows], cost[rows] = solver.minimise_scans(start[rows], scanned[rows])
    remaining = np.flatnonzero(np.isnan(cost))
    for rows in (remaining[batch] for batch in split_points(problem, len(remaining))):
        frozen, fits = scanned[rows, None] == np.arange(start.shape[1]), fit_indices[rows]
        minima = minimise_cost(problem, start[rows], fits, frozen, tolerance=_COST_TOLERANCE, anchor=best.u[fits])
        u[rows], cost[rows] = minima.u, minima.cost
    return u, cost


def compute_profile_errors(problem: Problem, best: Minima) -> tuple[Array, Mask]:
    """Return the distances (fits, 2, parameters) down and up to a profile rise of 1, and where a bound comes first.

    That is a bound of the prior, or of the model's domain.
    """
    transform, shape = problem.transform, (len(best.u), 2, best.u.shape[1])
    fit_indices, is_upper, scanned = (index.ravel() for index in np.indices(shape))
    sign, rows = 2.0 * is_upper - 1, np.arange(len(fit_indices))
    centre, covariance = best.u[fit_indices], transform.invert_precision(best.precision)[fit_indices, scanned]
    value, variance = centre[rows, scanned], covariance[rows, scanned]
    max_distance = np.where(is_upper, transform.high[scanned] - value, value - transform.low[scanned])
    # The other parameters follow the scanned one along `direction`, which is updated as the profile bends.
    direction = covariance / variance[:, None] * sign[:, None]
    distance = np.minimum(np.minimum(np.sqrt(variance), transform.width[scanned]), max_distance)
    first_distance = distance.copy()
    # The two sides of the bracket, each as a distance and the square root of the rise there.
    inner, outer = np.zeros((2, len(rows))), np.full((2, len(rows)), np.inf)
    is_bounded = max_distance < 1e-6 * transform.width[scanned]
    active = rows[~is_bounded]
    large_fits = range(len(best.u) if shape[2] >= _MIN_LARGE_PARAMETER_COUNT else 0)
    solvers = [_ChordSolver(select_fits(problem, np.array([index])), best.select_rows(index)) for index in large_fits]
    for _ in range(_MAX_ITERATIONS):
        if not len(active):
            break
        trial = distance[active]
        start = centre[active] + direction[active] * trial[:, None]
        u, cost = _minimise_scans(problem, best, solvers, start, fit_indices[active], scanned[active])
        is_valid = np.isfinite(cost)
        direction[active[is_valid]] = ((u - centre[active]) / trial[:, None])[is_valid]
        rise = np.sqrt((cost - best.cost[fit_indices[active]]).clip(1e-12))
        for side, is_on_side in ((inner, rise < 1), (outer, rise >= 1)):
            side[:, active[is_on_side]] = trial[is_on_side], rise[is_on_side]
        (low, low_rise), (high, high_rise) = inner[:, active], outer[:, active]
        with np.errstate(invalid="ignore"):
            fraction = np.where(np.isinf(high_rise), 0.5, ((1 - low_rise) / (high_rise - low_rise)).clip(0.1, 0.9))
            interpolated = fraction * (high - low) + low
        extrapolated, is_converged = trial / rise.clip(0.25), abs(rise - 1) < 0.005
        is_usable = is_converged | ((extrapolated > low) & (extrapolated < high) & (rise < 1.5))
        distance[active] = np.minimum(np.where(is_usable, extrapolated, interpolated), max_distance[active])
        is_resolved = high - low < 1e-3 * np.where(np.isinf(high_rise), first_distance[active], low)
        is_bounded[active] = ((rise < 1) & (trial >= max_distance[active])) | (is_resolved & np.isinf(high_rise))
        active = active[~(is_converged | is_bounded[active] | is_resolved)]
    limits = transform.from_search(best.u[:, None] + (sign * distance).reshape(shape))
    return abs(limits - transform.from_search(best.u)[:, None]), is_bounded.reshape(shape)
