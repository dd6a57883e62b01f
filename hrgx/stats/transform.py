"""The three coordinate systems of a posterior, and the maps between them.

`theta` are the parameters. The optimiser works in search coordinates `u`, the logarithms of log-scale parameters, where
posteriors are closer to Gaussian. The unconstrained coordinates `v` are the probit of a `u` with two bounds, and the
logarithm of one with a single bound.
"""

from collections.abc import Sequence

import numpy as np

from hrgx.arrays import Array, Mask
from hrgx.stats.likelihoods.base import LOG_2PI
from hrgx.stats.parameters import Parameter


class Transform:
    """`low`, `high` and `width` are the bounds and the approximate standard deviation of each prior, in `u`."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.log_scale = np.array([parameter.log_scale for parameter in parameters])
        priors, levels = [parameter.prior for parameter in parameters], np.array([0.21, 0.79])
        points = np.array([[prior.low, prior.high, *prior.compute_quantile(levels)] for prior in priors], float).T
        self._bounds = points[:2]
        self.low, self.high, lower_quantile, upper_quantile = self.to_search(points)
        self.width = (upper_quantile - lower_quantile) / 2
        has_low, has_high = np.isfinite(self.low), np.isfinite(self.high)
        self._is_two_sided, self._is_one_sided = has_low & has_high, has_low ^ has_high
        self._origin = np.where(has_low, self.low, np.where(has_high, self.high, 0.0))
        self._length = np.where(self._is_two_sided, self.high - self.low, np.where(has_high, -self.width, self.width))

    def to_search(self, theta: Array) -> Array:
        return np.log(theta, out=theta.astype(float), where=self.log_scale)

    def from_search(self, u: Array) -> Array:
        return np.exp(u, out=u.copy(), where=self.log_scale)

    def unconstrain_search(self, u: Array) -> Array:
        from scipy.special import ndtri

        x = (u - self._origin) / self._length
        probit, logarithm = ndtri(x.clip(1e-12, 1 - 1e-12)), np.log(x.clip(1e-12))
        return np.where(self._is_two_sided, probit, np.where(self._is_one_sided, logarithm, x))

    def to_unconstrained(self, theta: Array) -> Array:
        return self.unconstrain_search(self.to_search(theta))

    def constrain_search(self, v: Array, columns: Mask) -> tuple[Array, Array]:
        """Return `u` and the log-determinant of d u / d v, for the `columns` of `v` alone."""
        from scipy.special import ndtr

        v, two_sided, one_sided = v[..., columns], self._is_two_sided[columns], self._is_one_sided[columns]
        x = ndtr(v)
        if not two_sided.all():
            x = np.where(two_sided, x, np.where(one_sided, np.exp(v.clip(max=50)), v))
        constant = np.log(abs(self._length[columns])).sum() - two_sided.sum() * LOG_2PI / 2
        return self._origin[columns] + self._length[columns] * x, v @ one_sided - (v * v) @ two_sided / 2 + constant

    def build_difference_stencil(self, u: Array, relative_step: float, margin: float) -> tuple[Array, Array]:
        """Return `u` (n, d) and its d finite-difference neighbours as (n, 1 + d, d), and the steps (n, d).

        A step points down within `margin` prior widths of the upper bound.
        """
        step = relative_step * self.width * np.where(u + margin * self.width > self.high, -1, 1)
        return u[:, None] + step[:, None] * np.eye(u.shape[-1] + 1, u.shape[-1], -1), step

    def invert_precision(self, precision: Array) -> Array:
        """Return the covariance in `u`. An unconstrained direction comes out a thousand times as wide as its prior."""
        widths = np.outer(self.width, self.width)
        return np.linalg.inv(precision * widths + 1e-6 * np.eye(len(widths))) * widths
