"""One Gaussian process on the unit cube: scikit-learn's marginal likelihood, and a fast predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hrgx.arrays import Array

# For targets of unit variance. Signal over noise stays below 1e13, so that a variance survives round-off.
# A lower noise bound would give accuracy that no data need, at a higher rank and so with a slower predictor.
_SIGNAL_BOUNDS, _LENGTH_BOUNDS, _NOISE_BOUNDS = (1e-3, 1e4), (0.03, 1e3), (1e-9, 2.0)
_COARSE_POINT_COUNT = 128  # for the initial searches
_RANK_TOLERANCE = 0.02  # the kernel matrix is approximated to this fraction of the noise


def build_regressor(points: Array, values: Array, hyperparameters: Array) -> Any:
    """Return scikit-learn's regressor. `hyperparameters` are the signal variance, length scales and noise variance."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    signal, *lengths, noise = hyperparameters
    kernel = ConstantKernel(signal, _SIGNAL_BOUNDS) * RBF(lengths, _LENGTH_BOUNDS) + WhiteKernel(noise, _NOISE_BOUNDS)
    return GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(points, values)


def _optimise_locally(points: Array, values: Array, start: Array) -> tuple[float, Array]:
    from scipy.optimize import minimize

    regressor = build_regressor(points, values, start)

    def compute_cost(logarithms: Array) -> tuple[float, Array]:
        likelihood, gradient = regressor.log_marginal_likelihood(logarithms, eval_gradient=True, clone_kernel=False)
        # Per point, so that the first step is short. It is capped, so that a failed factorisation only shortens a step.
        return min(-likelihood / len(points), 1e3), -gradient / len(points)

    options, bounds = {"ftol": 1e-4, "gtol": 2e-3, "maxfun": 60, "maxls": 6}, regressor.kernel_.bounds
    optimum = minimize(compute_cost, np.log(start), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return optimum.fun, np.exp(optimum.x)


def fit_hyperparameters(points: Array, values: Array) -> Array:
    """Return the signal variance, length scales and noise variance that maximise the marginal likelihood."""
    subset = slice(max(_COARSE_POINT_COUNT, 12 * points.shape[1]))
    starts = [np.r_[1.0, np.full(points.shape[1], length), noise] for length, noise in ((2.0, 1e-3), (0.3, 1e-2))]
    optima = [_optimise_locally(points[subset], values[subset], start) for start in starts]
    coarse = min(optima, key=lambda optimum: optimum[0])
    return _optimise_locally(points, values, coarse[1])[1]


def _compute_log_envelope(scaled: Array) -> Array:
    return -np.vecdot(scaled, scaled)[:, None] / 2


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """The posterior of a process, evaluated with two matrix products.

    The kernel matrix of a smooth function has a low rank. A pivoted Cholesky factorisation selects the few points whose
    kernels span it to well below the noise. All points are fitted, but only those are evaluated.
    """

    lengths: Array
    centres: Array  # (inputs + 2, centres): [x, -x^2 / 2, 1] times this is the logarithm of the kernel
    weights: Array  # (centres,)
    whitening: Array  # (centres, centres)
    prior_variance: float
    noise: float

    @classmethod
    def from_data(cls, points: Array, values: Array, hyperparameters: Array) -> "GaussianProcess":
        from scipy.linalg import lapack, solve_triangular
        from scipy.spatial.distance import cdist

        signal, lengths, noise = hyperparameters[0], hyperparameters[1:-1], hyperparameters[-1]
        scaled = (points - 0.5) / lengths
        kernel = signal * np.exp(-cdist(scaled, scaled, "sqeuclidean") / 2)
        factor, order, rank, _ = lapack.dpstrf(kernel, tol=_RANK_TOLERANCE * min(noise, signal), lower=1)
        factor, order = np.tril(factor)[:, :rank], order - 1
        left, singular, right = np.linalg.svd(factor, full_matrices=False)
        deviation, pivots = np.sqrt(singular**2 + noise), scaled[order[:rank]]
        whitening = signal * solve_triangular(factor[:rank].T, right.T * singular / deviation)
        centres = np.hstack([pivots, np.ones((rank, 1)), _compute_log_envelope(pivots)]).T.copy()
        return cls(lengths, centres, whitening @ (values[order] @ left / deviation), whitening, signal, noise)

    def _compute_kernel(self, points: Array) -> Array:
        scaled = (points - 0.5) / self.lengths
        exponent = np.hstack([scaled, _compute_log_envelope(scaled), np.ones((len(points), 1))]) @ self.centres
        return np.exp(exponent, out=exponent)

    def compute_mean(self, points: Array) -> Array:
        return self._compute_kernel(points) @ self.weights

    def compute_moments(self, points: Array) -> tuple[Array, Array]:
        """Return the mean, and the variance including the noise."""
        kernel = self._compute_kernel(points)
        whitened = kernel @ self.whitening
        return kernel @ self.weights, np.maximum(self.prior_variance - np.vecdot(whitened, whitened), 0) + self.noise
