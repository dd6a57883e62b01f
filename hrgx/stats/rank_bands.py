"""A test of the uniformity of ranks, with the simultaneous bands of Sailynoja et al., arXiv:2103.10522.

ArviZ's ECDF bands cover neither the counts within central intervals nor several parameters at once.
"""

from functools import lru_cache

import numpy as np

from hrgx.arrays import Array, Mask

_CONFIDENCE = 0.99
LEVELS = (68, 95)  # of the central intervals, in percent
QUANTILES = np.array([0.025, 0.08, 0.16, 0.24, 0.32, 0.41, 0.5, 0.59, 0.68, 0.76, 0.84, 0.92, 0.975])
_PROBABILITIES = np.r_[QUANTILES, np.array(LEVELS) / 100]


def _count_ranks(ranks: Array) -> Array:
    """Count `ranks` (..., simulations) below each of `QUANTILES`, and then within each central interval."""
    is_below = ranks[..., None, :] < QUANTILES[:, None]
    is_within = abs(ranks[..., None, :] - 0.5) < np.array(LEVELS)[:, None] / 200
    return np.concatenate([is_below, is_within], axis=-2).sum(axis=-1)


@lru_cache(maxsize=32)
def _compute_band(simulation_count: int, parameter_count: int) -> Array:
    """Return bounds (2, counts) on `_count_ranks` that uniform ranks of all parameters satisfy at `_CONFIDENCE`.

    The counts of one parameter are correlated, which simulation accounts for. Bonferroni's bound combines the
    parameters, since it holds for any correlation between them.
    """
    from scipy.stats import binom

    risk, outcomes = (1 - _CONFIDENCE) / parameter_count, np.arange(simulation_count + 1)[:, None]
    distribution, edges = binom(simulation_count, _PROBABILITIES), np.r_[0, QUANTILES, 1]
    tail = np.minimum(distribution.cdf(outcomes), distribution.sf(outcomes - 1))
    trial_count = int(np.clip(100 / risk, 0, 400_000))
    trials = np.random.default_rng(0).multinomial(simulation_count, np.diff(edges), trial_count)
    counts = trials @ _count_ranks((edges[1:] + edges[:-1])[:, None] / 2)
    is_allowed = tail >= np.quantile(tail[counts, np.arange(len(_PROBABILITIES))].min(axis=1), risk, method="lower")
    return np.array([is_allowed.argmax(axis=0), simulation_count - is_allowed[::-1].argmax(axis=0)])


def assess_ranks(ranks: Array) -> tuple[Array, Array, Mask]:
    """Return the fractions (parameters, counts) of `ranks`, their band (2, counts), and the parameters within it."""
    count, is_free = int(np.isfinite(ranks).any(axis=0).sum()), np.isfinite(ranks).any(axis=1)
    if not count:
        return np.full((len(ranks), len(_PROBABILITIES)), np.nan), np.full((2, len(_PROBABILITIES)), np.nan), is_free
    counts, band = _count_ranks(ranks), _compute_band(count, int(is_free.sum()))
    is_within = ((counts >= band[0]) & (counts <= band[1])).all(axis=1) | ~is_free
    return np.where(is_free[:, None], counts / count, np.nan), band / count, is_within
