"""From the observations of a fit to the measurements that a likelihood takes, and the checks on both."""

from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices, Mask
from hrgx.data.observations import Observations
from hrgx.errors import InputError
from hrgx.stats.likelihoods.base import Measurements
from hrgx.stats.likelihoods.log_normal import find_logarithmic

_MIN_INDEPENDENT_VARIANCE = 1e-10  # the fraction of each datum's variance that the data before it must not explain


def find_limits(observations: Observations) -> Mask:
    """Return which data are upper limits. Stacked fits agree in that."""
    levels = observations.confidence_level
    return np.zeros(len(observations.data), bool) if levels is None else np.isfinite(np.atleast_2d(levels)[0])


def find_two_sided_rows(observations: Observations) -> tuple[int, ...]:
    """Return the data whose errors differ upward and downward, in any of the stacked fits."""
    asymmetries = [x for x in (observations.stat_asymmetry, observations.sys_asymmetry) if x is not None]
    return tuple(np.flatnonzero(np.vstack(asymmetries).any(axis=0)).tolist()) if asymmetries else ()


def _label_correlated_groups(correlation: Array) -> tuple[int, ...]:
    """Return for each datum the first row to which a chain of correlations connects it."""
    is_linked, labels = correlation != 0, np.arange(len(correlation), dtype=np.int32)
    while ((smallest := np.where(is_linked, labels, labels[:, None]).min(axis=1)) != labels).any():
        labels = smallest[smallest]
    return tuple(labels.tolist())


class ErrorStructure(NamedTuple):
    """The properties of the errors on which the plan of a fit depends."""

    groups: tuple[int, ...] = ()  # of each datum; data of different groups are independent. Empty if all are
    limit_rows: tuple[int, ...] = ()
    two_sided_rows: tuple[int, ...] = ()

    @classmethod
    def from_observations(cls, observations: Observations) -> "ErrorStructure":
        groups = () if observations.correlation is None else _label_correlated_groups(observations.correlation)
        limit_rows = np.flatnonzero(find_limits(observations))
        return cls(groups, tuple(limit_rows.tolist()), find_two_sided_rows(observations))


def convert_limits(observations: Observations) -> tuple[Array, Array]:
    """Return the values, and the variance that each datum gains as a limit.

    A limit is a measurement of 0 whose error gives that limit for a non-negative quantity with a flat prior.
    """
    if (levels := observations.confidence_level) is None:
        return observations.value, np.zeros_like(observations.value)
    from scipy.special import ndtri

    error = np.nan_to_num(observations.value / ndtri((1 + levels) / 2))
    return np.where(np.isfinite(levels), 0, observations.value), error**2


def _compute_side_variances(observations: Observations) -> Array | None:
    """Return (..., 2, data): the squared total error downward and upward; None if all errors are symmetric."""
    asymmetries = observations.stat_asymmetry, observations.sys_asymmetry
    if all(asymmetry is None for asymmetry in asymmetries):
        return None
    signs, variances = np.array([[-1], [1]]), np.zeros(1)
    for error, asymmetry in zip((observations.stat, observations.sys), asymmetries, strict=True):
        factors = 1 + signs * (0 if asymmetry is None else asymmetry[..., None, :])
        variances = variances + (error[..., None, :] * factors) ** 2
    return variances


def select_measurements(observations: Observations, rows: Indices, is_positive: Mask) -> Measurements:
    """Return the measurements of `rows`, without volumes. `is_positive` is over all data."""
    value, limit_variance = (array[..., rows] for array in convert_limits(observations))
    covariance, sides = observations.compute_covariance(rows), _compute_side_variances(observations)
    if observations.confidence_level is not None:
        covariance = covariance + limit_variance[..., None] * np.eye(len(rows))
    if sides is not None:
        sides = sides[..., rows] + limit_variance[..., None, :]
        sides = None if (sides[..., 0, :] == sides[..., 1, :]).all() else sides
    membership = np.zeros((len(rows), 0))
    return Measurements(value, covariance, membership, None, is_positive[rows], observations.stat[..., rows], sides)


def compute_pulls(measurements: Measurements, predicted: Array) -> Array:
    """Return data minus `predicted` over each datum's own error on that side, in the logarithm where that is fitted."""
    value, sides = measurements.value, measurements.side_variances
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = np.where(find_logarithmic(measurements), value * np.log(value / predicted), value - predicted)
        variance = np.diagonal(measurements.covariance, axis1=-2, axis2=-1)
        if sides is not None:
            variance = np.where(difference > 0, sides[..., 0, :], sides[..., 1, :])
        return difference / np.sqrt(variance)


def check_values(observations: Observations, needs_logarithm: Mask, allows_limits: bool) -> None:
    """Raise InputError for the first fitted datum whose value or error is invalid."""
    data, value, error = observations.data, observations.value, observations.stat + observations.sys
    is_fitted, is_limit = np.array([datum.fitted for datum in data]), find_limits(observations)
    has_invalid_error = (observations.stat < 0) | (observations.sys < 0) | ~(error > 0) | np.isinf(error)
    violations = {
        "is not finite": ~np.isfinite(value),
        "must be positive, since the likelihood takes its logarithm. Give it as an upper limit, leave it out, or use "
        "likelihood='gaussian' with basis='yields'": (needs_logarithm | is_limit) & (value <= 0),
        "needs a positive, finite error": has_invalid_error & ~is_limit,
        "is an upper limit, which needs basis='yields'": is_limit & (not allows_limits),
    }
    for message, is_violated in violations.items():
        for index in map(tuple, np.argwhere(np.broadcast_to(is_violated & is_fitted, value.shape))[:1]):
            datum = data[index[-1]]
            raise InputError(f"{datum.source}: {datum} = {value[index]:g} ± {error[index]:g} {message}.")


def check_covariance(observations: Observations, rows: Indices) -> None:
    """Raise InputError, naming the first datum at fault, if the covariance of `rows` is not positive definite."""
    from scipy.linalg.lapack import dpotrf

    rows = rows[~find_limits(observations)[rows]]
    for covariance in observations.compute_covariance(rows).reshape(-1, len(rows), len(rows)) if len(rows) else ():
        if order := dpotrf(covariance - _MIN_INDEPENDENT_VARIANCE * np.diag(np.diag(covariance)))[1]:
            datum = observations.data[rows[order - 1]]
            raise InputError(
                f"{datum.source}: the covariance of the fitted data is not positive definite, because the correlations "
                f"of {datum} with the data before it leave it no error of its own. Weaken those correlations, give it "
                "a statistical error, or leave it out."
            )
