"""Principal components of all log-ratios of a set of positive values."""

from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices


class RatioComponents(NamedTuple):
    """The N - 1 principal components of the M = N (N - 1) / 2 standardised log-ratios, largest first."""

    differences: Array  # (M, N): maps logarithms to log-ratios
    scale: Array  # (..., M): the standard deviation of each log-ratio
    eigenvalues: Array  # (..., N - 1)
    vectors: Array  # (..., M, N - 1)

    @property
    def projection(self) -> Array:
        """(..., N, N - 1): maps logarithms to components."""
        return self.differences.T @ (self.vectors / self.scale[..., None])

    def normalise_signs(self) -> "RatioComponents":
        """Make the largest entry of each vector positive, so that the signs are the same on every machine."""
        largest = abs(self.vectors).round(9).argmax(axis=-2, keepdims=True)
        return self._replace(vectors=self.vectors * np.sign(np.take_along_axis(self.vectors, largest, axis=-2)))


def build_log_ratio_matrix(size: int) -> Array:
    """Return (M, N), which maps the logarithms of N = `size` values to those of the ratios y_i / y_j, i < j."""
    numerators, denominators = np.triu_indices(size, 1)
    return np.eye(size)[numerators] - np.eye(size)[denominators]


def find_ratio_indices(members: Indices, size: int) -> Indices:
    """Return the indices, among all ratios of `size` values, of the ratios between the sorted indices `members`."""
    return np.flatnonzero(np.isin(np.triu_indices(size, 1), members).all(axis=0))


def find_spanning_tree(weights: Array, vertices: Indices) -> list[int]:
    """Return the edges of the maximum spanning tree, heaviest first. `vertices` is (2, edges); NaN means no edge."""
    from scipy.cluster.hierarchy import DisjointSet

    components = DisjointSet(range(vertices.max() + 1))
    edges = np.argsort(-weights.round(12), kind="stable")[: np.isfinite(weights).sum()].tolist()
    return [edge for edge in edges if components.merge(*vertices[:, edge].tolist())]


def compute_ratio_components(log_covariance: Array) -> RatioComponents:
    """Return the PCA of the log-ratios y_i / y_j, i < j, from the covariance (..., N, N) of the logarithms."""
    size = log_covariance.shape[-1]
    differences = build_log_ratio_matrix(size)
    # The covariance of the ratios is factor @ factor.T, so the thin SVD of `factor` diagonalises it.
    factor = differences @ np.linalg.cholesky(log_covariance)
    scale = np.linalg.norm(factor, axis=-1)
    vectors, singular_values, _ = np.linalg.svd(factor / scale[..., None], full_matrices=False)
    return RatioComponents(differences, scale, singular_values[..., : size - 1] ** 2, vectors[..., : size - 1])
