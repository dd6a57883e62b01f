"""The coordinates `x` in which a posterior is sampled, chosen so that the model is nearly linear in them.

They start from the optimiser's search coordinates `u`, with their bounds: a transformation to the whole line would bend
valleys that are straight. Then:

- A parameter of the likelihood, one whose prior has tails, and one that lies against a bound in many bins are
  unconstrained.
- A parameter that declares a `power` or a `divisor` is replaced accordingly, as in T^-2 and mu / T.
- A radius is replaced by the logarithm of the total yield in its volume. The data fix that well, whereas the volume
  follows the density through orders of magnitude. This shear has a unit Jacobian and needs no extra model evaluation.
"""

from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, ArrayPair, Mask, split_batches
from hrgx.stats.priors import Prior
from hrgx.stats.problem import Problem

_DIFFERENCE_STEP = 1e-6  # in prior widths
_MAX_STENCIL_POINTS = 4096
_MIN_PILED_COUNT = 4  # with so many bounds at once, a Gaussian has little of its mass inside


class Evaluation(NamedTuple):
    """The parameters at some points, and -2 log density there as |residuals|^2 + penalty, less `log_norm`."""

    theta: Array
    residuals: Array
    penalty: Array


def _find_sheared(problem: Problem, is_candidate: Mask) -> Mask:
    """Return which parameters are the radius of some region, and enter the model in no other way."""
    is_radius, is_input = np.zeros((2, len(is_candidate)), bool)
    for predictor in (block.predictor for block in problem.blocks):
        is_radius[predictor.radius.index[predictor.radius.index >= 0]] = True
        for input_map in (predictor.inputs, *(tie.arguments for tie in predictor.radius.ties)):
            is_input[list(input_map.parameter_indices)] = True
    return is_candidate & is_radius & ~is_input


def _is_box(prior: Prior) -> bool:
    """Whether the prior has two bounds, and a finite density at both."""
    bounds = np.array([prior.low, prior.high])
    return prior.is_range or bool(np.isfinite(bounds).all() and np.isfinite(prior.compute_log_density(bounds)).all())


def _find_piled(problem: Problem, mode: Array) -> Mask:
    """Return the parameters of every name of which many have their `mode` on a bound."""
    transform, names = problem.transform, np.array([parameter.name for parameter in problem.parameters])
    is_two_sided = np.isfinite(transform.high - transform.low)
    is_on_bound = np.minimum(mode - transform.low, transform.high - mode) < 1e-6 * transform.width
    return is_two_sided & ((names[:, None] == names) @ (1 * is_on_bound) >= _MIN_PILED_COUNT)


class SamplingSpace:
    """`low` and `high` enclose the prior, and `width` is about its standard deviation, in `x`."""

    def __init__(self, problem: Problem, mode: Array | None = None) -> None:
        """`mode` is the maximum of the posterior, in search coordinates."""
        self.problem, transform, parameters = problem, problem.transform, problem.parameters
        count, labels = len(parameters), problem.labels
        self.is_nuisance = np.array([parameter.is_nuisance for parameter in parameters])
        self._is_piled = np.zeros(count, bool) if mode is None else _find_piled(problem, mode) & ~self.is_nuisance
        is_range = np.array([_is_box(parameter.prior) for parameter in parameters]) & ~self._is_piled
        self._is_unconstrained = self.is_nuisance | self._is_piled | ~(is_range | transform.log_scale)
        self._is_sheared = _find_sheared(problem, transform.log_scale & ~self._is_unconstrained)
        # For each block, (regions, parameters): 1 where a sheared parameter is the region's radius.
        indices = [block.predictor.radius.index for block in problem.blocks]
        self._radius_maps = [1.0 * ((index == np.arange(count)) & self._is_sheared) for index in indices]
        self._shear_weight = 1 / (3 * np.concatenate(self._radius_maps).sum(axis=0).clip(1))
        is_powered = is_range & (transform.low > 0) & [parameter.power != 1 for parameter in parameters]
        self._powered = np.flatnonzero(is_powered)
        self._power = np.array([parameters[index].power for index in self._powered])
        divisors = np.array([labels.index(p.divisor) if p.divisor in labels else -1 for p in parameters])
        self._divided = np.flatnonzero(is_range & (divisors >= 0) & is_powered[divisors])
        self._divisors = divisors[self._divided]

        corners = np.array([transform.low, transform.high, transform.low, transform.high])
        corners[2:, self._powered] = corners[1::-1, self._powered]
        with np.errstate(invalid="ignore"):
            corners = self._convert_search(corners)
        is_unbounded = self._is_unconstrained | self._is_sheared
        self.low = np.where(is_unbounded, -np.inf, corners.min(axis=0))
        self.high = np.where(is_unbounded, np.inf, corners.max(axis=0))
        quantiles = problem.compute_prior_quantiles(np.repeat([[0.21], [0.79]], count, axis=1))
        quantiles = self._convert_search(transform.to_search(quantiles))
        self.width = abs(quantiles[1] - quantiles[0]) / 2

    def _convert_search(self, u: Array) -> Array:
        """Return `x` without the shear."""
        x = np.where(self._is_unconstrained, self.problem.transform.unconstrain_search(u), u)
        x[..., self._divided] /= u[..., self._divisors]
        x[..., self._powered] **= self._power
        return x

    def _restore_search(self, x: Array) -> Array:
        """Invert `_convert_search`."""
        u = x.copy()
        if self._is_unconstrained.any():
            u[..., self._is_unconstrained] = self.problem.transform.constrain_search(x, self._is_unconstrained)[0]
        if len(self._powered):
            u[..., self._powered] = abs(x[..., self._powered]) ** (1 / self._power)
            u[..., self._divided] *= u[..., self._divisors]
        return u

    def is_inside(self, x: Array) -> Mask:
        """Whether `x` is within `low` and `high`."""
        return ((x >= self.low) & (x <= self.high)).all(axis=-1)

    def _compute_shear(self, theta: Array) -> tuple[list[Array | None], Array]:
        """Return each block's amounts at `theta`, whose sheared radii are 1, and the shear (n, parameters)."""
        amounts: list[Array | None] = []
        shear = np.zeros((theta[..., 0].size, theta.shape[-1]))
        for block, radius_map in zip(self.problem.blocks, self._radius_maps, strict=True):
            amounts.append(block_amounts := block.predictor.compute_amounts(theta) if radius_map.any() else None)
            if block_amounts is not None:
                shear += np.log(abs(block_amounts) @ np.ones(block_amounts.shape[-1])) @ radius_map
        return amounts, shear * self._shear_weight

    def to_x(self, theta: Array) -> Array:
        """Map (n, parameters); NaN where the model is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            shear = self._compute_shear(np.where(self._is_sheared, 1.0, theta))[1]
        return self._convert_search(self.problem.transform.to_search(theta)) + shear

    def compute_log_jacobian(self, x: Array, theta: Array) -> Array:
        """Return the log-determinant of d theta / d x."""
        transform = self.problem.transform
        log_jacobian = np.log(theta[..., transform.log_scale]).sum(-1)
        if self._is_unconstrained.any():
            log_jacobian = log_jacobian + transform.constrain_search(x, self._is_unconstrained)[1]
        if len(self._powered):
            log_jacobian = log_jacobian + np.log(theta[..., self._powered]) @ (1 - self._power)
            log_jacobian += np.log(theta[..., self._divisors]).sum(-1) - np.log(abs(self._power)).sum()
        return log_jacobian

    def _evaluate_points(self, x: Array) -> Evaluation:
        """`x` is (n, d), or (n, k, d) for finite differences. The model is never evaluated outside the prior."""
        problem = self.problem
        exact_theta = problem.transform.from_search(np.where(self._is_sheared, 0.0, self._restore_search(x)))
        theta = np.where(self._is_sheared, 1.0, exact_theta.clip(*problem.bounds))
        is_outside = (abs(theta - exact_theta) > 1e-12 * abs(theta)).any(axis=-1)
        amounts, shear = self._compute_shear(theta)
        log_radii = np.where(self._is_sheared, x.reshape(shear.shape) - shear, 0)
        theta = theta * np.exp(log_radii).reshape(theta.shape)
        penalty = np.where(
            is_outside, np.inf, -2 * (problem.compute_log_prior(theta) + self.compute_log_jacobian(x, theta))
        )
        residuals = []
        for block, block_amounts, radius_map in zip(problem.blocks, amounts, self._radius_maps, strict=True):
            if block_amounts is None or block.predictor.is_uncertain:
                block_residuals, log_determinant = block.compute_residuals(theta)
            else:
                block_amounts *= np.exp(3 * log_radii @ radius_map.T)[..., None]
                predicted = block.predictor.combine_amounts(block_amounts.reshape(len(shear), -1))
                predicted = predicted.reshape(*theta.shape[:-1], -1)
                block_residuals, log_determinant = block.likelihood.compute_residuals(theta, predicted)
            residuals.append(block_residuals)
            penalty = penalty + log_determinant
        return Evaluation(theta, np.concatenate(residuals, axis=-1), penalty)

    def compute_log_prob(self, x: Array) -> ArrayPair:
        """Return the log posterior density of `x` (n, d), whose integral is the evidence, and emcee's blobs.

        The blobs (n, d + 1) are the parameters and chi2.
        """
        log_prob, blobs = np.full(len(x), -np.inf), np.full((len(x), x.shape[1] + 1), np.nan)
        indices = np.flatnonzero(self.is_inside(x))
        for rows in (indices[batch] for batch in split_batches(len(indices))):
            with np.errstate(all="ignore"):
                blobs[rows, :-1], residuals, penalty = self._evaluate_points(x[rows])
                blobs[rows, -1] = chi2 = np.vecdot(residuals, residuals)
                log_prob[rows] = self.problem.log_norm - (chi2 + penalty) / 2
        return np.where(log_prob < np.inf, log_prob, -np.inf), blobs

    def linearise_density(self, x: Array) -> ArrayPair:
        """Return the gradient (n, d) of -log density, and its Gauss-Newton matrix (n, d, d)."""
        count, dimension = x.shape
        gradient, precision = np.empty(x.shape), np.empty((count, dimension, dimension))
        step = _DIFFERENCE_STEP * self.width * np.where(x + 2 * _DIFFERENCE_STEP * self.width > self.high, -1, 1)
        for rows in split_batches(count, max(1, _MAX_STENCIL_POINTS // (dimension + 1))):
            with np.errstate(all="ignore"):
                points = x[rows, None] + step[rows, None] * np.eye(dimension + 1, dimension, -1)
                _, residuals, penalty = self._evaluate_points(points)
                jacobian = (residuals[:, 1:] - residuals[:, :1]) / step[rows, :, None]
                jacobian = np.nan_to_num(jacobian, posinf=0, neginf=0)
                slope = np.nan_to_num((penalty[:, 1:] - penalty[:, :1]) / (2 * step[rows]), posinf=0, neginf=0)
                gradient[rows], precision[rows] = np.vecdot(jacobian, residuals[:, :1]) + slope, jacobian @ jacobian.mT
        gradient, piled = np.nan_to_num(gradient, posinf=0, neginf=0), np.flatnonzero(self._is_piled)
        # Against a bound, the curvature comes from the probit, which Gauss-Newton leaves out.
        precision[:, piled, piled] += (x[:, piled] * (x[:, piled] - gradient[:, piled])).clip(0)
        return gradient, precision
