"""A proposal for a posterior: a mixture of Student-t distributions, each from a linearisation of the model.

The covariances come from the Jacobian at chosen anchor points, not from samples, so they are as good in a tail that
few walkers have seen as in the bulk. Only the weights are fitted. Adding anchors where the proposal is thinnest is
incremental mixture importance sampling (Raftery and Bao, Biometrics 66 (2010) 1162).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma

import numpy as np

from hrgx.arrays import Array, ArrayPair, split_batches
from hrgx.stats.sampling.space import SamplingSpace

_UNIFORM_WEIGHT = 0.15  # the part of the weight that all components share equally, whatever the samples say
_EM_ITERATIONS = 12
_MAX_BATCH_ELEMENTS = 200_000  # standardised coordinates at once, so that they stay in the CPU cache
_OVERSAMPLING = 1, 4, 16, 32  # draws per missing point, in successive attempts
_MAX_PRECISION = 1e24  # in units of the prior; beyond this, a derivative has overflowed


def _match_bounds(space: SamplingSpace, mean: Array, precision: Array) -> ArrayPair:
    """Return Gaussians whose peaks lie within the bounds.

    Where a peak lies outside, the density falls off almost exponentially from the bound. The marginal of the worst such
    coordinate is replaced by a Gaussian of that range, the others follow it, and so on.
    """
    if space.is_inside(mean).all():
        return mean, precision
    scale, rows = np.outer(space.width, space.width), np.arange(len(mean))
    covariance, precision = np.linalg.inv(precision * scale) * scale, precision.copy()
    for _ in range(2 * mean.shape[1]):
        offset, variance = mean.clip(space.low, space.high) - mean, np.diagonal(covariance, axis1=1, axis2=2)
        if not offset.any():
            break
        column = (offset**2 / variance).argmax(axis=1)
        offset, variance = offset[rows, column], variance[rows, column]
        distance, regression = abs(offset) / np.sqrt(variance), covariance[rows, column] / variance[:, None]
        new_variance = variance / (1 + distance) ** 2
        mean = mean + regression * (offset + np.sign(offset) * np.sqrt(new_variance) * np.tanh(distance) / 2)[:, None]
        covariance -= (variance - new_variance)[:, None, None] * regression[:, :, None] * regression[:, None]
        precision[rows, column, column] += 1 / new_variance - 1 / variance
    return mean, precision


@dataclass(frozen=True, eq=False)
class Mixture:
    """Component k has the standardised coordinates `whitening[k] @ (x - mean[k])`."""

    mean: Array  # (k, d)
    whitening: Array  # (k, d, d)
    log_weight: Array  # (k,)

    @classmethod
    def from_precisions(cls, mean: Array, precision: Array, scale: Array) -> "Mixture":
        """`scale` (d,) is a typical length of each coordinate, which keeps the factorisation well conditioned."""
        eigenvalues, vectors = np.linalg.eigh(precision * np.outer(scale, scale))
        whitening = np.sqrt(eigenvalues.clip(1e-3))[..., None] * vectors.mT / scale
        return cls(mean, whitening, np.full(len(mean), -np.log(len(mean))))

    @classmethod
    def from_samples(cls, samples: Array, scale: Array) -> "Mixture":
        """Return one component, somewhat wider than `samples` (n, d)."""
        covariance = 1.5 * np.atleast_2d(np.cov((samples / scale).T)) + 1e-12 * np.eye(len(scale))
        precision = np.linalg.inv(covariance) / np.outer(scale, scale)
        return cls.from_precisions(samples.mean(axis=0)[None], precision[None], scale)

    @classmethod
    def from_anchors(cls, space: SamplingSpace, anchors: Array, kernel_width: Array) -> "Mixture":
        """Approximate the posterior times a Gaussian kernel with `kernel_width` (k, d) about each of `anchors`."""
        gradient, precision = space.linearise_density(anchors)
        # A nuisance parameter sets the covariance of the others, which is that at the anchor, so it stays there.
        is_model = ~space.is_nuisance
        gradient, precision = gradient * is_model, precision * np.outer(is_model, is_model)
        is_valid = (precision * np.outer(space.width, space.width) < _MAX_PRECISION).all(axis=(1, 2))
        precision = np.where(is_valid[:, None, None], precision, 0) * (1 + 1e-12 * np.eye(anchors.shape[1]))
        precision += np.eye(anchors.shape[1]) * (space.width**-2 + kernel_width**-2)[:, None]
        mean = anchors - np.linalg.solve(precision, (gradient * is_valid[:, None])[..., None])[..., 0]
        return cls.from_precisions(*_match_bounds(space, mean, precision), space.width)

    @property
    def degrees_of_freedom(self) -> float:
        return 6.0 + 2 * self.mean.shape[1]

    @cached_property
    def _factor(self) -> Array:
        return np.linalg.inv(self.whitening)

    @cached_property
    def _log_norm(self) -> Array:
        degrees, dimension = self.degrees_of_freedom, self.mean.shape[1]
        constant = lgamma((degrees + dimension) / 2) - lgamma(degrees / 2) - dimension / 2 * np.log(degrees * np.pi)
        return constant + np.linalg.slogdet(self.whitening).logabsdet

    @cached_property
    def _projection(self) -> tuple[Array, Array, Array]:
        """A centre, and the matrix and offset that map points relative to it to all standardised coordinates."""
        centre = self.mean.mean(axis=0)
        offset = np.vecdot(self.whitening, (self.mean - centre)[:, None]).ravel()
        return centre, self.whitening.reshape(-1, len(centre)).T.copy(), offset

    def add_components(self, other: "Mixture") -> "Mixture":
        """Return the mixture of all components of both, with equal weights."""
        mean, whitening = np.concatenate([self.mean, other.mean]), np.concatenate([self.whitening, other.whitening])
        return Mixture(mean, whitening, np.full(len(mean), -np.log(len(mean))))

    def select_heaviest(self, count: int) -> "Mixture":
        if count >= len(self.mean):
            return self
        indices = np.sort(np.argsort(-self.log_weight)[:count])
        log_weight = self.log_weight[indices]
        return Mixture(self.mean[indices], self.whitening[indices], log_weight - np.logaddexp.reduce(log_weight))

    def compute_distances(self, x: Array) -> Array:
        """Return the squared standardised distances (n, k)."""
        centre, matrix, offset = self._projection
        standardised = (x - centre) @ matrix
        standardised -= offset
        standardised = standardised.reshape(len(x), *self.mean.shape)
        return np.einsum("nkd,nkd->nk", standardised, standardised)

    def _compute_log_components(self, distances: Array) -> Array:
        exponent = (self.degrees_of_freedom + self.mean.shape[1]) / 2
        return self._log_norm - exponent * np.log1p(distances / self.degrees_of_freedom)

    def compute_responsibilities(self, distances: Array) -> ArrayPair:
        """Return the log density (n,), and the probability (n, k) of each component, at points with `distances`."""
        terms = self._compute_log_components(distances) + self.log_weight
        peak = terms.max(axis=1)
        terms = np.exp(terms - peak[:, None])
        total = terms.sum(axis=1)
        return peak + np.log(total), terms / total[:, None]

    def compute_log_density(self, x: Array) -> Array:
        batches = split_batches(len(x), max(_MAX_BATCH_ELEMENTS // self.mean.size, 16))
        return np.concatenate([self.compute_responsibilities(self.compute_distances(x[rows]))[0] for rows in batches])

    def scale_noise(self, components: np.ndarray, noise: Array) -> Array:
        """Map `noise` (n, d) from the standardised coordinates of `components` (n,) to displacements."""
        if noise.size * noise.shape[1] < 100_000:
            return np.einsum("nij,nj->ni", self._factor[components], noise)
        displacements, order = np.empty_like(noise), np.argsort(components, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(components[order])) + 1):
            displacements[rows] = noise[rows] @ self._factor[components[rows[0]]].T
        return displacements

    def draw_points(self, count: int, rng: np.random.Generator, components: np.ndarray | None = None) -> Array:
        if components is None:
            components = np.searchsorted(np.cumsum(np.exp(self.log_weight))[:-1], rng.random(count))
        scale = np.sqrt(self.degrees_of_freedom / rng.chisquare(self.degrees_of_freedom, (count, 1)))
        noise = scale * rng.standard_normal((count, self.mean.shape[1]))
        return self.mean[components] + self.scale_noise(components, noise)

    def draw_inside(self, space: SamplingSpace, count: int, rng: np.random.Generator) -> Array:
        """Discard draws outside the bounds, up to a limit. That scales the density inside by a constant."""
        points = np.empty((0, self.mean.shape[1]))
        for factor in _OVERSAMPLING:
            draws = self.draw_points(factor * (count - len(points)), rng)
            if len(points := np.concatenate([points, draws[space.is_inside(draws)]])) >= count:
                return points[:count]
        return rng.permutation(np.concatenate([points, np.full((count - len(points), points.shape[1]), np.nan)]))

    def fit_weights(self, space: SamplingSpace, samples: Array, rng: np.random.Generator) -> "Mixture":
        """Return the mixture with the maximum-likelihood weights for `samples`, given that it is cut at the bounds."""
        count, draw_count = len(self.mean), 24
        draws = self.draw_points(count * draw_count, rng, np.arange(count).repeat(draw_count))
        inside_fraction = (space.is_inside(draws).reshape(count, -1).sum(axis=1) + 1) / (draw_count + 1)
        log_densities = self._compute_log_components(self.compute_distances(samples)) - np.log(inside_fraction)
        densities, weight = np.exp(log_densities - log_densities.max(axis=1, keepdims=True)), np.full(count, 1 / count)
        for _ in range(_EM_ITERATIONS):
            weight = (1 - _UNIFORM_WEIGHT / 10) * weight * (1 / (densities @ weight) @ densities) / len(samples)
            weight += _UNIFORM_WEIGHT / 10 / count
        weight = ((1 - _UNIFORM_WEIGHT) * weight + _UNIFORM_WEIGHT / count) / inside_fraction
        return replace(self, log_weight=np.log(weight / weight.sum()))
