"""The likelihood that is Gaussian in the logarithms of positive data, with the covariance C_ij / (y_i y_j)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hrgx.arrays import Array, Mask
from hrgx.stats.likelihoods.base import Measurements
from hrgx.stats.likelihoods.gaussian import GaussianLikelihood
from hrgx.stats.parameters import InputMap

MAX_RELATIVE_STAT = 0.3


def find_logarithmic(measurements: Measurements) -> Mask:
    """Return which data are positive and not dominated by a statistical error above `MAX_RELATIVE_STAT`.

    Such an error does not shrink with the true value, so a logarithm would overstate how far a small one is excluded.
    """
    value, covariance, stat = measurements.value, measurements.covariance, measurements.stat
    variance, limit = np.diagonal(covariance, axis1=-2, axis2=-1), (MAX_RELATIVE_STAT * value) ** 2
    is_logarithmic = (value > 0) & (False if measurements.is_positive is None else measurements.is_positive)
    if stat is None or not (is_logarithmic & (variance > limit)).any():
        return is_logarithmic
    # Of a total error, the part that no other datum shares may be statistical.
    error = np.sqrt(np.where(variance > 0, variance, 1))
    correlation = covariance / (error[..., :, None] * error[..., None, :]) + 1e-9 * np.eye(value.shape[-1])
    unshared = 1 / np.diagonal(np.linalg.inv(correlation), axis1=-2, axis2=-1)
    stat_variance = np.where(stat > 0, stat**2, unshared * variance)
    return is_logarithmic & (stat_variance <= np.maximum(limit, variance / 2))


@dataclass(frozen=True, eq=False)
class LogNormalLikelihood(GaussianLikelihood):
    """The difference of a logarithmic datum y is y ln(prediction / y).

    That has the covariance of y, so other data can stay Gaussian beside it, and the likelihood is a density in y.
    """

    nuisance_names: ClassVar[tuple[str, ...]] = ("sigma_m", "sigma_th")
    is_logarithmic: ClassVar[bool] = True

    is_log_datum: Mask  # (..., 1, data)

    @classmethod
    def _build_fields(cls, measurements: Measurements, nuisance: Mapping[str, InputMap]) -> dict[str, Any]:
        fields = super()._build_fields(measurements, nuisance)
        return fields | {"is_log_datum": find_logarithmic(measurements)[..., None, :]}

    def _compute_difference(self, predicted: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            logarithm = self.unit * np.log(predicted / self.value)
        return logarithm if self.is_log_datum.all() else np.where(self.is_log_datum, logarithm, predicted - self.value)

    def _compute_slope(self, predicted: Array) -> Array:
        return np.where(self.is_log_datum, self.unit / predicted, 1)

    def simulate_data(self, predicted: Array, noise: Array) -> Array:
        noise = self._skew_noise(noise)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return predicted + np.where(self.is_log_datum[0], predicted * np.expm1(noise / self.value[0]), noise)
