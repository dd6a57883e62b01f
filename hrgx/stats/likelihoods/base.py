"""The interface between a likelihood and the optimiser, the sampler and the analyses."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from hrgx.arrays import Array, ArrayPair, Indices, Mask
from hrgx.stats.parameters import InputMap

LOG_2PI = float(np.log(2 * np.pi))


class Measurements(NamedTuple):
    """The data of one block. `value`, `covariance` and `side_variances` may have a leading axis of stacked fits."""

    value: Array
    covariance: Array
    volume_membership: Array  # (data, marginalised volumes): 1 where a datum is proportional to that volume
    component_count: int | None = None  # principal components to keep per volume; None keeps all
    is_positive: Mask | None = None  # (data,): the true value cannot be zero or less
    stat: Array | None = None  # the statistical errors; 0 where only the total is known
    side_variances: Array | None = None  # (2, data): the squared errors downward and upward, if they differ
    offset_loadings: Array | None = None  # (data, offsets): d ln(prediction) / d offset, for sigma_th


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """The likelihood of one block of data: ln L = log_norm - (|residuals|^2 + log_determinant) / 2.

    Methods take parameters `theta` (..., n, parameters), the predictions (..., n, data) at those, and the covariance
    (..., n, data, data) of the predictions if the model is an emulator.
    """

    # Non-negative parameters of the likelihood, common to all blocks.
    nuisance_names: ClassVar[tuple[str, ...]] = ()
    # Errors of positive data are relative to the true value, so correlated errors cause no bias.
    is_logarithmic: ClassVar[bool] = False
    # A volume that scales only the data of its own region is integrated out, not sampled.
    marginalises_volume: ClassVar[bool] = False

    nuisance: Mapping[str, InputMap]  # without those that are fixed at 0
    log_norm: Array  # (..., 1)

    @classmethod
    @abstractmethod
    def from_measurements(cls, measurements: Measurements, nuisance: Mapping[str, InputMap]) -> Self: ...

    @property
    @abstractmethod
    def rank(self) -> int:
        """The number of residuals."""

    @abstractmethod
    def select_fits(self, fit_indices: Indices) -> Self:
        """Index the leading axis of a stacked likelihood."""

    @abstractmethod
    def compute_residuals(
        self, theta: Array, predicted: Array, model_covariance: Array | None = None, soft: bool = False
    ) -> tuple[Array, Array | float]:
        """Return the residuals (..., n, rank) and log_determinant. `soft` ones suit a search from a distant start."""

    @abstractmethod
    def compute_conditional(self, theta: Array, predicted: Array, model_covariance: Array | None) -> ArrayPair:
        """Return the pull (data minus model) and the log density of each datum, given all the others."""

    @abstractmethod
    def marginalise_data(self, is_removed: Mask) -> Self:
        """Return the likelihood with the data at `is_removed` integrated out."""

    @abstractmethod
    def project_data(self, vector: Array) -> Array:
        """Return `vector` (data,) in an orthonormal basis of the combinations of data that the likelihood uses."""

    @abstractmethod
    def draw_nuisance_noise(self, theta: Array, values: Array, rng: np.random.Generator) -> Array | float:
        """Draw the noise that sigma_m adds to measurements of `values`."""

    @abstractmethod
    def simulate_data(self, predicted: Array, noise: Array) -> Array:
        """Return simulated measurements, given Gaussian `noise` with the covariance of the data."""

    def find_residual_dependence(self) -> Mask | None:
        """Return (data, rank): which residuals can change with the exact prediction of each datum; None if all."""
        return None

    def draw_offsets(self, theta: Array, predicted: Array, rng: np.random.Generator) -> Array:
        """If sigma_th is among `nuisance`: draw the offsets (n, offsets), given the parameters and the data."""
        raise NotImplementedError

    def estimate_log_volumes(self, theta: Array, predicted: Array, rng: np.random.Generator | None) -> Array:
        """If `marginalises_volume`: return the best log-volumes (..., n, volumes), or with `rng` conditional draws."""
        raise NotImplementedError
