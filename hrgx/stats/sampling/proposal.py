"""Adapts the mixture proposal: importance sampling shows where it is too thin, and it gains components there."""

from dataclasses import dataclass, field

import numpy as np

from hrgx.arrays import Array
from hrgx.stats.sampling.mixture import Mixture
from hrgx.stats.sampling.space import SamplingSpace

_INITIAL_ANCHORS = 6
_MAX_COMPONENTS = 240
_MAX_LOG_WEIGHT = 1.5  # of posterior over proposal, above its median in the posterior; a point beyond gets an anchor
_DRAW_COUNTS = 384, 4096  # the least and most per round
_TARGET_EFFECTIVE_DRAWS = 40  # per round, and per parameter
_DRAWS_PER_ANCHOR = 100
_FIT_SAMPLE_COUNT = 1024  # per round
_POOR_EFFICIENCY = 0.15


@dataclass(eq=False)
class Proposal:
    """The `mixture`, and `samples` (n, d) that approximate the posterior, with the typical log weight among them."""

    space: SamplingSpace
    rng: np.random.Generator
    mixture: Mixture = field(init=False)
    samples: Array = field(init=False)
    median_log_weight: float = field(init=False)
    efficiency: float = 1.0  # effective draws per draw in the last round
    acceptance_rate: float = 1.0  # that independent draws would have had in the last round
    round_count: int = 0

    @classmethod
    def from_points(cls, space: SamplingSpace, modes: Array, samples: Array, rng: np.random.Generator) -> "Proposal":
        """Anchor the first components at the parameters `modes`, and at some of the points `samples` (n, d)."""
        proposal = cls(space, rng)
        # The anchors are evenly spread over the last parameter, which is a nuisance parameter if there is one.
        proposal.samples = samples[np.argsort(samples[:, -1], kind="stable")]
        indices = np.linspace(0, len(samples) - 1, _INITIAL_ANCHORS * (1 + space.is_nuisance.any())).astype(int)
        centres = space.to_x(modes).clip(space.low, space.high)
        centres[:, space.is_nuisance] = np.median(samples[:, space.is_nuisance], axis=0)  # 0 would be at -infinity
        centres = centres[np.isfinite(centres).all(axis=1)]
        width = proposal._choose_kernels(anchors := np.concatenate([centres, proposal.samples[indices]]))
        width[: len(centres), ~space.is_nuisance] = np.inf
        proposal.mixture = Mixture.from_anchors(space, anchors, width)
        return proposal

    @property
    def is_poor(self) -> bool:
        """Whether the posterior is so far from the mixture that it needs narrow components, and many rounds."""
        return self.efficiency < _POOR_EFFICIENCY

    def _choose_kernels(self, anchors: Array) -> Array:
        """A kernel takes at most a few dimensions' worth of variance from its component, so it is narrow only if d is
        small. That of a nuisance parameter is always narrow, since the covariance of all others depends on it.
        """
        deviation = np.maximum(self.samples.std(axis=0), 1e-9 * self.space.width)
        log_range = (-1.2, 0.2) if self.is_poor else (-0.8, 1.6)
        factor = np.sqrt(anchors.shape[1] / 2) * np.exp(self.rng.uniform(*log_range, (len(anchors), 1)))
        width = factor * np.maximum(deviation, abs(anchors - self.samples.mean(axis=0)) / 1.5)  # wider in a tail
        return np.where(self.space.is_nuisance, np.minimum(0.5 * deviation, 0.3), width)

    def compute_log_weights(self, x: Array, log_prob: Array) -> Array:
        return log_prob - self.mixture.compute_log_density(x)

    def cover_points(self, x: Array, log_weights: Array, max_count: int) -> int:
        """Add components at up to `max_count` of the points `x` whose weight is high, and return their number."""
        excess, indices = np.unique(self.median_log_weight - log_weights, return_index=True)
        if len(indices := indices[-excess > _MAX_LOG_WEIGHT][:max_count]):
            self.mixture = self.mixture.add_components(
                Mixture.from_anchors(self.space, x[indices], self._choose_kernels(x[indices]))
            )
        return len(indices)

    def fit_weights(self, walkers: Array) -> None:
        self.mixture = self.mixture.fit_weights(self.space, np.concatenate([self.samples, walkers]), self.rng)

    def adapt_mixture(self, walkers: Array, log_prob: Array) -> int:
        """Run one round of importance sampling, and return the number of new components.

        The `walkers` (n, d) show regions that the draws may have missed.
        """
        count = int(np.clip(_TARGET_EFFECTIVE_DRAWS * walkers.shape[1] / self.efficiency, *_DRAW_COUNTS))
        x = self.mixture.draw_inside(self.space, count, self.rng)
        x = x[self.space.is_inside(x)] if self.space.is_inside(x).any() else walkers
        log_weights = self.compute_log_weights(x, self.space.compute_log_prob(x)[0])
        walker_log_weights = self.compute_log_weights(walkers, log_prob)
        if not np.isfinite(log_weights).any():
            x, log_weights = walkers, walker_log_weights
        weights = np.exp(log_weights - log_weights.max())
        self.efficiency = weights.sum() ** 2 / (weights @ weights) / count
        descending = np.sort(weights)[::-1]
        self.acceptance_rate = descending @ (2 * np.arange(len(weights)) + 1) / weights.sum() / count
        # Truncating the largest weights keeps a few lucky draws from deciding the next mixture.
        weights = weights.clip(max=descending[descending > 0][: int(count**0.5) // 2][-1])
        indices = self.rng.choice(len(x), min(count, _FIT_SAMPLE_COUNT), p=weights / weights.sum())
        earlier = self.samples[: 2 * _FIT_SAMPLE_COUNT if self.is_poor and self.round_count > 2 else 0]
        self.samples, self.median_log_weight = np.vstack([x[indices], earlier]), float(np.median(log_weights[indices]))
        self.round_count += 1
        max_count = 3 + count // _DRAWS_PER_ANCHOR
        self.mixture = self.mixture.select_heaviest(_MAX_COMPONENTS - max_count)
        new_count = self.cover_points(np.vstack([x, walkers]), np.r_[log_weights, walker_log_weights], max_count)
        if self.is_poor:  # the Jacobian of a noisy model is useless, but the scatter of the points is not
            self.mixture = self.mixture.add_components(
                Mixture.from_samples(np.vstack([self.samples, walkers]), self.space.width)
            )
        self.fit_weights(walkers)
        return new_count
