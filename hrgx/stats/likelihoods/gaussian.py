"""The likelihood that is Gaussian in the measured values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from hrgx.arrays import Array, ArrayPair, Indices, Mask
from hrgx.stats.likelihoods.base import LOG_2PI, Likelihood, Measurements
from hrgx.stats.parameters import InputMap
from hrgx.stats.sparse import LinearMap

_MIN_SIDE_FRACTION = 0.01  # of the mean error; a side of zero would be a wall that no optimiser can follow


def skew_noise(noise: Array, variance: Array, side_variances: Array | None) -> Array:
    """Map Gaussian `noise` to the split normal distribution of data minus truth that two-sided errors imply."""
    if side_variances is None:
        return noise
    from scipy.special import ndtr, ndtri

    above, below = np.sqrt(side_variances / variance).clip(_MIN_SIDE_FRACTION)  # a value is high by its downward error
    level = ndtr(noise / np.sqrt(variance)) * (above + below)
    lower, upper = below * ndtri(level / (2 * below)), -above * ndtri((above + below - level) / (2 * above))
    return np.where(above == below, noise, np.sqrt(variance) * np.where(level < below, lower, upper))


@dataclass(frozen=True, eq=False)
class GaussianLikelihood(Likelihood):
    """`whitening` (data, rank) maps differences to unit normals.

    sigma_m adds an independent error to each datum. sigma_th adds the errors `loadings`, each common to many data: the
    normal offsets of the model's outputs, integrated out. The first of the two that is not 0 raises the variance of
    each whitened difference to 1 + sigma^2 * `inflation`, so no matrix is factorised per point unless both are used.
    """

    nuisance_names: ClassVar[tuple[str, ...]] = ("sigma_m",)

    whitening: Array
    inflation: Array  # (..., 1, rank)
    value: Array  # (..., 1, data)
    variance: Array  # (..., 1, data)
    unit: Array  # (..., 1, data): the difference that corresponds to a relative change of 1
    loadings: Array  # (..., data, offsets)
    side_variances: Array | None  # (..., 2, data)

    @classmethod
    def from_measurements(cls, measurements: Measurements, nuisance: Mapping[str, InputMap]) -> Self:
        return cls(**cls._build_fields(measurements, nuisance))

    @classmethod
    def _build_fields(cls, measurements: Measurements, nuisance: Mapping[str, InputMap]) -> dict[str, Any]:
        return cls._factorise_covariance(measurements, nuisance, measurements.value, None)

    @staticmethod
    def _factorise_covariance(
        measurements: Measurements, nuisance: Mapping[str, InputMap], unit: Array, basis: Array | None
    ) -> dict[str, Any]:
        """Return the fields for the combinations `basis` (data, rank) of the differences; None means all data."""
        covariance, offset_loadings = measurements.covariance, measurements.offset_loadings
        cholesky = np.linalg.cholesky(covariance if basis is None else basis.mT @ covariance @ basis)
        whitening, inflation = np.linalg.inv(cholesky).mT, np.zeros(cholesky.shape[:-1])
        whitening = whitening if basis is None else basis @ whitening
        if offset_loadings is None or "sigma_th" not in nuisance:
            offset_loadings = np.zeros((unit.shape[-1], 0))
            nuisance = {name: source for name, source in nuisance.items() if name != "sigma_th"}
        loadings = unit[..., None] * offset_loadings
        if nuisance:
            extra_error = unit[..., None] * whitening if "sigma_m" in nuisance else loadings.mT @ whitening
            inflation, rotation = np.linalg.eigh(extra_error.mT @ extra_error)
            whitening = whitening @ rotation
        variance = np.diagonal(covariance, axis1=-2, axis2=-1)[..., None, :]
        side_variances = measurements.side_variances
        return {
            "nuisance": nuisance,
            "log_norm": -(np.log(np.diagonal(cholesky, axis1=-2, axis2=-1)) + LOG_2PI / 2).sum(-1, keepdims=True),
            "whitening": whitening,
            "inflation": inflation[..., None, :].clip(0),
            "value": measurements.value[..., None, :],
            "variance": variance,
            "unit": unit[..., None, :],
            "loadings": loadings,
            "side_variances": None if side_variances is None else side_variances.clip(_MIN_SIDE_FRACTION**2 * variance),
        }

    @property
    def rank(self) -> int:
        return self.whitening.shape[-1]

    @cached_property
    def _apply_whitening(self) -> LinearMap:
        return LinearMap(self.whitening)

    def select_fits(self, fit_indices: Indices) -> Self:
        arrays = {name: item for name, item in vars(self).items() if isinstance(item, np.ndarray)}
        return replace(self, **{name: array[fit_indices] for name, array in arrays.items()})  # type: ignore[arg-type]

    def find_residual_dependence(self) -> Mask | None:
        return None if len(self.nuisance) == 2 else self.whitening.any(axis=tuple(range(self.whitening.ndim - 2)))

    def _compute_difference(self, predicted: Array) -> Array:
        """Return model minus data."""
        return predicted - self.value

    def _compute_soft_difference(self, predicted: Array) -> Array:
        """Return a difference that grows only logarithmically, for a search from a distant start."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            logarithm, error = np.arcsinh(predicted / self.value * 1e30) - np.arcsinh(1e30), 3 * self.variance**0.5
            is_significant = self.value**2 > 4 * self.variance
            return np.where(is_significant, self.unit * logarithm, error * np.arcsinh((predicted - self.value) / error))

    def _compute_slope(self, predicted: Array) -> Array:
        """Return the derivative of each difference by its prediction."""
        return np.ones_like(predicted)

    def _compute_sigma_squared(self, name: str, theta: Array) -> Array | float:
        return self.nuisance[name](theta)[..., None] ** 2 if name in self.nuisance else 0.0

    def _whiten_difference(self, theta: Array, difference: Array) -> Array:
        if self.side_variances is not None:
            # Scaling each side to the mean error keeps the likelihood continuous. Extra errors add to either side.
            extra = self._compute_sigma_squared("sigma_m", theta) * self.unit**2
            extra = extra + self._compute_sigma_squared("sigma_th", theta) * (self.loadings**2).sum(-1)[..., None, :]
            side = np.where(difference > 0, self.side_variances[..., 1:, :], self.side_variances[..., :1, :])
            difference = difference * np.sqrt((self.variance + extra) / (side + extra))
        with np.errstate(invalid="ignore"):
            return self._apply_whitening(difference)

    def _compute_variance(self, theta: Array) -> Array:
        """Return the variance of each whitened difference, with the first nuisance parameter alone."""
        return 1 + self.inflation * self._compute_sigma_squared(next(iter(self.nuisance), ""), theta)

    def _factorise_total_covariance(
        self, theta: Array, predicted: Array, model_covariance: Array | None
    ) -> Array | None:
        """Return the Cholesky factor of the covariance of the whitened differences, or None if that is diagonal."""
        if model_covariance is None and len(self.nuisance) < 2:
            return None
        total = self._compute_variance(theta)[..., None] * np.eye(self.rank)
        if len(self.nuisance) == 2:
            loadings = self.loadings.mT @ self.whitening
            sigma_squared = np.expand_dims(self._compute_sigma_squared("sigma_th", theta), -1)
            total = total + sigma_squared * (loadings.mT @ loadings)[..., None, :, :]
        if model_covariance is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                jacobian = self.whitening[..., None, :, :] * self._compute_slope(predicted)[..., None]
                emulated = jacobian.mT @ model_covariance @ jacobian
            emulated[~np.isfinite(emulated).all(axis=(-2, -1))] = 0  # the residuals are NaN there anyway
            total = total + emulated
        return np.linalg.cholesky(total)

    def compute_residuals(
        self, theta: Array, predicted: Array, model_covariance: Array | None = None, soft: bool = False
    ) -> tuple[Array, Array | float]:
        difference = self._compute_soft_difference(predicted) if soft else self._compute_difference(predicted)
        residuals = self._whiten_difference(theta, difference)
        if (cholesky := self._factorise_total_covariance(theta, predicted, model_covariance)) is not None:
            for row in range(self.rank):  # forward substitution, vectorised over the batch
                solved_sum = np.vecdot(cholesky[..., row, :row], residuals[..., :row])
                residuals[..., row] = (residuals[..., row] - solved_sum) / cholesky[..., row, row]
            return residuals, 2 * np.log(np.diagonal(cholesky, axis1=-2, axis2=-1)).sum(-1)
        if not self.nuisance:
            return residuals, 0.0
        variance = self._compute_variance(theta)
        return residuals / np.sqrt(variance), np.log(variance).sum(-1)

    def compute_conditional(self, theta: Array, predicted: Array, model_covariance: Array | None) -> ArrayPair:
        residuals = self._whiten_difference(theta, self._compute_difference(predicted))
        if (cholesky := self._factorise_total_covariance(theta, predicted, model_covariance)) is None:
            weight = 1 / self._compute_variance(theta)
            gradient, precision = (residuals * weight) @ self.whitening.mT, weight @ self.whitening.mT**2
        else:
            inverse = np.linalg.inv(cholesky)
            mixing = self.whitening @ inverse.mT
            gradient, precision = (mixing @ (inverse @ residuals[..., None]))[..., 0], (mixing**2).sum(-1)
        deviation = precision**-0.5
        pull = -gradient * deviation
        return pull, -(pull**2 + LOG_2PI) / 2 - np.log(deviation)

    def draw_offsets(self, theta: Array, predicted: Array, rng: np.random.Generator) -> Array:
        # Matheron's rule: correct a draw from the prior by the regression on the data that it would have given.
        sigma_squared, loadings = self._compute_sigma_squared("sigma_th", theta), self.loadings.mT @ self.whitening
        offsets = np.sqrt(sigma_squared) * rng.standard_normal((len(theta), len(loadings)))
        residuals = self._whiten_difference(theta, self._compute_difference(predicted)) + offsets @ loadings
        noise, variance = rng.standard_normal(residuals.shape), self._compute_variance(theta)
        if (cholesky := self._factorise_total_covariance(theta, predicted, None)) is None:
            weights = (residuals + noise) / variance
        else:
            weights = np.linalg.solve(cholesky @ cholesky.mT, (residuals + noise * variance**0.5)[..., None])[..., 0]
        return offsets - sigma_squared * (weights @ loadings.T)

    def marginalise_data(self, is_removed: Mask) -> Self:
        # The rows are normalised, so that a precise datum does not mask an imprecise one in the rank count.
        norms = np.linalg.norm(self.whitening[is_removed], axis=1)
        norms[norms == 0] = 1
        _, singular_values, directions = np.linalg.svd(self.whitening[is_removed] / norms[:, None])
        count = int((singular_values > 1e-9).sum())
        null_space = directions[count:].T
        inflation, rotation = np.linalg.eigh(null_space.T * self.inflation @ null_space)
        log_norm = self.log_norm + count * LOG_2PI / 2 - np.log(singular_values[:count]).sum() - np.log(norms).sum()
        whitening = self.whitening @ null_space @ rotation
        return replace(self, whitening=whitening, inflation=inflation[None], log_norm=log_norm)

    def project_data(self, vector: Array) -> Array:
        return vector

    def draw_nuisance_noise(self, theta: Array, values: Array, rng: np.random.Generator) -> Array | float:
        if "sigma_m" not in self.nuisance:
            return 0.0
        error = self.nuisance["sigma_m"](theta)[..., None] * values
        return error * rng.standard_normal(error.shape)

    def _skew_noise(self, noise: Array) -> Array:
        """`noise` is in the unit of the values, which need not be that of the differences."""
        if self.side_variances is None:
            return noise
        scale = (self.value[0] / self.unit[0]) ** 2 if self.marginalises_volume else 1
        return skew_noise(noise, self.variance[0] * scale, self.side_variances * scale)

    def simulate_data(self, predicted: Array, noise: Array) -> Array:
        return predicted + self._skew_noise(noise)
