"""The likelihood that is Gaussian in the principal components of all log-ratios, from which the volume cancels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hrgx.arrays import Array
from hrgx.stats.likelihoods.base import Measurements
from hrgx.stats.likelihoods.log_normal import LogNormalLikelihood
from hrgx.stats.parameters import InputMap
from hrgx.stats.ratios import compute_ratio_components


def _build_projection(log_covariance: Array, membership: Array, component_count: int | None) -> Array:
    """Return an orthonormal basis (..., data, rank) of the principal components in each volume, and all other data."""
    identity = np.eye(len(membership))
    non_members = identity[:, ~membership.any(axis=1)]
    columns = [np.broadcast_to(non_members, (*log_covariance.shape[:-2], *non_members.shape))]
    for rows in map(np.flatnonzero, membership.T):
        if len(rows) > 1:
            components = compute_ratio_components(log_covariance[..., rows[:, None], rows])
            # Orthonormal columns keep the normalisation, and so the evidence, independent of the standardisation.
            columns.append(identity[:, rows] @ np.linalg.qr(components.projection[..., :component_count]).Q)
    return np.concatenate(columns, axis=-1)


@dataclass(frozen=True, eq=False)
class LogRatioLikelihood(LogNormalLikelihood):
    """Its differences are ln(prediction / y), so it is a density in the logarithms."""

    marginalises_volume: ClassVar[bool] = True

    log_covariance: Array
    volume_membership: Array

    @classmethod
    def _build_fields(cls, measurements: Measurements, nuisance: Mapping[str, InputMap]) -> dict[str, Any]:
        value, covariance, membership, component_count = measurements[:4]
        log_covariance, sides = covariance / (value[..., :, None] * value[..., None, :]), measurements.side_variances
        basis = _build_projection(log_covariance, membership, component_count)
        sides = None if sides is None else sides / value[..., None, :] ** 2
        relative = measurements._replace(covariance=log_covariance, side_variances=sides)
        return cls._factorise_covariance(relative, nuisance, np.ones_like(value), basis) | {
            "is_log_datum": value[..., None, :] > 0,
            "log_covariance": log_covariance,
            "volume_membership": np.broadcast_to(membership, (*value.shape[:-1], *membership.shape)),
        }

    def _compute_soft_difference(self, predicted: Array) -> Array:
        return self._compute_difference(predicted)

    def project_data(self, vector: Array) -> Array:
        return vector @ np.linalg.qr(self.whitening).Q

    def estimate_log_volumes(self, theta: Array, predicted: Array, rng: np.random.Generator | None) -> Array:
        is_used = self.volume_membership.any(axis=tuple(range(self.volume_membership.ndim - 1)))
        # In the eigenbasis of the covariance, sigma_m adds to the diagonal, so each draw can have its own.
        variance, rotation = np.linalg.eigh(self.log_covariance)
        weights = 1 / (variance[..., None, :] + self._compute_sigma_squared("sigma_m", theta))
        membership = rotation.mT @ self.volume_membership[..., is_used]
        products = (membership[..., None] * membership[..., None, :]).reshape(*membership.shape[:-1], -1)
        covariance = np.linalg.inv((weights @ products).reshape(*weights.shape[:-1], is_used.sum(), -1))
        scores = (-self._compute_difference(predicted) @ rotation * weights) @ membership
        estimates = np.vecdot(covariance, scores[..., None, :])
        if rng is not None:
            estimates += np.vecdot(np.linalg.cholesky(covariance), rng.standard_normal(estimates.shape)[..., None, :])
        log_volumes = np.zeros((*estimates.shape[:-1], len(is_used)))
        log_volumes[..., is_used] = estimates
        return log_volumes
