"""Convergence diagnostics for independent ensembles.

R-hat and the effective sample size follow Vehtari et al., Bayesian Analysis 16 (2021) 667, and equal ArviZ's. They are
computed here for all parameters at once, since importing ArviZ takes several times as long as a posterior.
"""

import numpy as np

from hrgx.arrays import Array, Mask

MAX_R_HAT = 1.01
_TAIL_LEVELS = (0.05, 0.95)
_MAX_SIGNIFICANCE = 4.2  # of the largest of many comparisons
_MIN_WALKER_VARIANCE = 0.1  # as a fraction of the variance of all draws


def _normalise_ranks(chains: Array) -> Array:
    """Return the normal scores of `chains` (parameter, ...), with equal values sharing their mean rank."""
    from scipy.special import ndtri

    scores = np.empty(chains.shape)
    for score, values in zip(scores, chains, strict=True):
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        score[...] = ndtri((np.cumsum(counts) - (counts - 1) / 2 - 3 / 8) / (values.size + 1 / 4))[inverse]
    return scores


def _split_chains(draws: Array, ensemble_count: int) -> Array:
    """Return (parameter, half, draw). The walkers of an ensemble are not independent, so each ensemble is one chain."""
    walker_count, draw_count, parameter_count = draws.shape
    chains = np.moveaxis(draws, -1, 0).reshape(
        parameter_count, ensemble_count, walker_count * draw_count // ensemble_count
    )
    half = chains.shape[-1] // 2
    return np.concatenate([chains[..., :half], chains[..., chains.shape[-1] - half :]], axis=1)


def _compare_chains(chains: Array) -> Array:
    length, within = chains.shape[-1], chains.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(chains.mean(axis=-1).var(axis=-1, ddof=1) / within + (length - 1) / length)


def _estimate_ess(chains: Array) -> Array:
    """Sum the autocorrelations of `chains` (parameter, chain, draw) over Geyer's initial monotone sequence."""
    length, size = chains.shape[-1], chains.shape[-2] * chains.shape[-1]
    spectrum = np.fft.rfft(chains - chains.mean(axis=-1, keepdims=True), 2 * length)
    covariance = np.fft.irfft((spectrum * spectrum.conj()).real.mean(axis=1))[:, :length] / length
    variance = covariance[:, :1] + chains.mean(axis=-1).var(axis=-1, ddof=1)[:, None]
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    correlation[:, 0] = 1
    pairs = correlation[:, : length - length % 2].reshape(len(chains), length // 2, 2).sum(axis=-1)
    monotone = np.minimum.accumulate(pairs.clip(0), axis=1)
    end = np.minimum((monotone > 0).sum(axis=1), length // 2 - 1)
    time = 2 * monotone.sum(axis=1) - 1 + correlation[np.arange(len(chains)), 2 * end].clip(0)
    return size / np.maximum(time, 1 / np.log10(size))


def _mask_constants(values: Array, chains: Array) -> Array:
    return np.where(np.ptp(chains, axis=(1, 2)) > 0, values, np.nan)  # a solved potential can be constant


def diagnose_draws(draws: Array, ensemble_count: int) -> tuple[Array, Array]:
    """Return the rank-normalised R-hat and the bulk effective sample size of `draws` (walker, draw, parameter)."""
    chains = _split_chains(draws, ensemble_count)
    medians = np.reshape([np.median(values) for values in chains], (-1, 1, 1))
    scores, deviations = _normalise_ranks(chains), abs(chains - medians)
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.maximum(_compare_chains(scores), _compare_chains(_normalise_ranks(deviations)))
        return _mask_constants(r_hat, chains), _mask_constants(_estimate_ess(scores), chains)


def compute_split_r_hat(draws: Array, ensemble_count: int) -> Array:
    chains = _split_chains(draws, ensemble_count)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _mask_constants(_compare_chains(chains), chains)


def compute_autocorrelation_time(chain: Array) -> Array:
    """Return the integrated time in stored steps of `chain` (step, walker, parameter), with Sokal's window.

    All walkers share one mean: centring each separately, as emcee does, underestimates the time of a short chain.
    """
    step_count = len(chain)
    spectrum = np.fft.rfft(chain[:, :64] - chain.mean(axis=(0, 1)), 2 * step_count, axis=0)
    covariance = np.fft.irfft((spectrum * spectrum.conj()).real.mean(axis=1), axis=0)[:step_count]
    covariance /= np.arange(step_count, 0, -1)[:, None]
    times = 2 * np.cumsum(covariance / covariance[0].clip(1e-300), axis=0) - 1
    is_past_window = np.arange(step_count)[:, None] >= np.minimum(5 * times, step_count // 2)
    return times[is_past_window.argmax(axis=0), np.arange(chain.shape[-1])].clip(1)


def _is_significant(differences: Array) -> bool:
    """Whether the mean of any column of the independent `differences` (count, columns) is clearly not zero."""
    from scipy.special import ndtr, stdtrit

    threshold = stdtrit(len(differences) - 1, ndtr(_MAX_SIGNIFICANCE))
    return bool(
        (abs(differences.mean(axis=0)) * len(differences) ** 0.5 > threshold * differences.std(0, ddof=1)).any()
    )


class WalkerStatistics:
    """Compares the walkers of `chain` (step, walker, parameter) in the location, scale and tails of each parameter."""

    def __init__(self, chain: Array) -> None:
        low, median, high = np.quantile(thin_draws(chain, 4096), [_TAIL_LEVELS[0], 0.5, _TAIL_LEVELS[1]], axis=0)
        self._deviations = chain.clip(low, high) - median  # clipped, so that a heavy tail cannot hide a difference
        self._tails = np.concatenate([chain < low, chain > high], axis=-1)

    def _average_steps(self, steps: slice) -> Array:
        deviations = self._deviations[steps]
        return np.hstack([deviations.mean(axis=0), abs(deviations).mean(axis=0), self._tails[steps].mean(axis=0)])

    def detect_drift(self) -> bool:
        """Test whether the first and last third differ. R-hat misses a drift that is common to all ensembles."""
        third = max(len(self._deviations) // 3, 1)
        return _is_significant(self._average_steps(slice(-third, None)) - self._average_steps(slice(third)))

    def detect_start_dependence(self) -> bool:
        """Test whether the first and second half of the walkers, which started differently, differ."""
        means = self._average_steps(slice(None))
        return _is_significant(means[: len(means) // 2] - means[len(means) - len(means) // 2 :])

    def find_stuck_walkers(self) -> Mask:
        """Return the walkers that hardly moved, as those do in a region that the proposal misses."""
        variance = self._deviations.var(axis=0) / self._deviations.var(axis=(0, 1)).clip(1e-300)
        return variance.mean(axis=-1) < _MIN_WALKER_VARIANCE

    def compute_tail_ess(self) -> float:
        """Return the least effective sample size of a tail's probability, from its scatter between the walkers."""
        fractions = self._tails.mean(axis=0)
        probability, variance = fractions.mean(axis=0), fractions.var(axis=0, ddof=1)
        return float((len(fractions) * probability * (1 - probability) / variance.clip(1e-300)).min())


def thin_draws(values: Array, max_count: int) -> Array:
    """Return at most `max_count` rows (count, columns), evenly spaced over the draws `values` (..., columns)."""
    rows = values.reshape(-1, values.shape[-1])
    return rows[np.linspace(0, len(rows) - 1, min(max_count, len(rows))).astype(int)]
