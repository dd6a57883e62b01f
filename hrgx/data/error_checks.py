"""Plain statements about the errors of one fit: how they were treated, and whether the data refute that."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import combinations

import numpy as np

from hrgx.data.observations import Datum, Observations
from hrgx.data.shared_errors import get_pair_name

_MAX_P_VALUE = 0.005  # below which a scatter is too small for independent errors
_POLYNOMIAL_DEGREE = 3


def _group_rows(observations: Observations) -> tuple[list[list[int]], list[list[int]]]:
    """Return the rows of each particle-antiparticle pair in one bin, and those of each name across bins."""
    pairs: dict[Hashable, list[int]] = defaultdict(list)
    curves: dict[Hashable, list[int]] = defaultdict(list)
    for row, (datum, variance) in enumerate(zip(observations.data, observations.variance, strict=True)):
        if datum.fitted and variance > 0 and not str(observations.reference[row]).endswith("(interpolated)"):
            pairs[datum.source, datum.centrality, datum.temperature, get_pair_name(datum.name)].append(row)
            curves[datum.source, datum.system, datum.name].append(row)
    return [rows for rows in pairs.values() if len(rows) == 2], list(curves.values())


def _format_range(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values))))


def _describe_correlation(observations: Observations) -> str:
    if observations.correlation is None:
        return "Errors are treated as independent."
    if observations.correlation_origin != "built-in":
        return "Errors are correlated as supplied with the data."
    parts, has_lattice = [], any(datum.is_lattice for datum in observations.data)
    labels = "particle and antiparticle", "bins or temperatures" if has_lattice else "centrality bins"
    for groups, label in zip(_group_rows(observations), labels, strict=True):
        values = [observations.correlation[pair] for rows in groups for pair in combinations(rows, 2)]
        if any(values):
            parts.append(f"{_format_range(values)} between {label}")
    return f"Systematic errors have the built-in correlations{': ' if parts else ''}{', and '.join(parts)}."


def describe_errors(observations: Observations) -> str:
    """Return one or two sentences on how the errors of a single fit are treated."""
    is_fitted = np.array([datum.fitted for datum in observations.data], bool)
    is_copy = np.array([str(text).endswith(("(assumed)", "(interpolated)")) for text in observations.reference], bool)
    asymmetries = [x != 0 for x in (observations.stat_asymmetry, observations.sys_asymmetry) if x is not None]
    is_derived = observations.is_derived is not None and observations.is_derived
    levels = observations.confidence_level
    masks = {
        "derived values not counted as measurements": (is_copy & ~is_fitted) | is_derived,
        "values with two-sided errors": is_fitted & np.any(asymmetries, axis=0),
        "upper limits": is_fitted & (levels is not None and np.isfinite(levels)),
    }
    details = "; ".join(f"{label}: {count}" for label, mask in masks.items() if (count := np.count_nonzero(mask)))
    return _describe_correlation(observations) + (f" {details.capitalize()}." if details else "")


def _get_position(datum: Datum) -> float:
    if datum.temperature is not None:
        return datum.temperature
    return np.nan if datum.edges is None else sum(datum.edges) / 2


def _compute_curve_chi2(observations: Observations, rows: list[int]) -> tuple[float, int]:
    """Return the chi2 and ndf of a cubic through a yield's logarithm against centrality, or a value against T."""
    positions = np.array([_get_position(observations.data[row]) for row in rows])
    value, error = observations.value[rows], observations.variance[rows] ** 0.5
    if np.isnan(positions).any() or len(set(positions)) <= _POLYNOMIAL_DEGREE + 1:
        return 0.0, 0
    if not observations.data[rows[0]].is_lattice and (value > 0).all():
        value, error = np.log(value), error / value
    residuals = np.polynomial.Polynomial.fit(positions, value, _POLYNOMIAL_DEGREE, w=1 / error, full=True)[1][0]
    return float(np.sum(residuals)), len(rows) - _POLYNOMIAL_DEGREE - 1


def check_independence(observations: Observations) -> str | None:
    """Return a sentence if data of a single fit that count as independent scatter far less than their errors.

    A true difference within a pair, or a curve that is no cubic, only adds scatter, so the test holds at any energy.
    """
    from scipy.special import chdtr

    correlation = observations.correlation
    pairs, curves = (
        [rows for rows in groups if correlation is None or not np.triu(correlation[np.ix_(rows, rows)], 1).any()]
        for groups in _group_rows(observations)
    )
    pair_chi2 = sum(np.ptp(observations.value[rows]) ** 2 / observations.variance[rows].sum() for rows in pairs)
    curve_chi2, curve_ndf = np.sum([(0, 0), *(_compute_curve_chi2(observations, rows) for rows in curves)], axis=0)
    tests = {
        "Particles and antiparticles differ": (pair_chi2, len(pairs)),
        "The values scatter about smooth curves": (curve_chi2, int(curve_ndf)),
    }
    for subject, (chi2, ndf) in tests.items():
        if ndf > 1 and chdtr(ndf, chi2) < _MAX_P_VALUE:
            return (
                f"{subject} far less than independent errors allow (chi2 = {chi2:.2g} for {ndf} degrees of freedom), "
                "so the errors are probably correlated, and the fitted errors are unreliable. Use hrgx.correlate."
            )
    return None
