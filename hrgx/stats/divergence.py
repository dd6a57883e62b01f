"""Correlations within a sample, and differences between two samples. A constant parameter gives NaN."""

import numpy as np

from hrgx.arrays import Array

_BINS_PER_SAMPLE = 16


def compute_correlations(draws: Array) -> tuple[Array, Array]:
    """Return the Pearson and Spearman matrices of `draws` (parameters, ...)."""
    from scipy.stats import rankdata

    rows = draws.reshape(len(draws), -1)
    is_varying, (pearson, spearman) = np.ptp(rows, axis=1) > 0, np.full((2, len(rows), len(rows)), np.nan)
    if is_varying.any():
        pearson[np.ix_(is_varying, is_varying)] = np.corrcoef(rows[is_varying])
        spearman[np.ix_(is_varying, is_varying)] = np.corrcoef(rankdata(rows[is_varying], axis=1))
    return pearson, spearman


def compute_jensen_shannon(first: Array, second: Array) -> float:
    """Return the divergence in bits, from 0 for equal distributions to 1 for disjoint ones.

    It does not depend on the scale of the parameter, so the bin edges are the quantiles of both samples.
    """
    from scipy.special import rel_entr

    edges = np.unique([np.quantile(sample, np.linspace(0, 1, _BINS_PER_SAMPLE + 1)) for sample in (first, second)])
    p, q = (np.histogram(sample, edges)[0] / len(sample) for sample in (first, second))
    return float((rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum() / np.log(4))


def compare_marginals(draws: Array, reference: Array, level: float) -> tuple[float, float, float]:
    """Return the divergence, the shrinkage of the central `level`% interval, and the shift of the mean in sigmas."""
    draws, reference = draws.ravel(), reference.ravel()
    if not (np.ptp(draws) > 0 and np.ptp(reference) > 0):
        return np.nan, np.nan, np.nan
    width, reference_width = (np.ptp(np.quantile(x, 0.5 + np.array([-level, level]) / 200)) for x in (draws, reference))
    shift = (draws.mean() - reference.mean()) / reference.std()
    return compute_jensen_shannon(draws, reference), 1 - width / reference_width, shift
