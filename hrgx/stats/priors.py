"""Prior distributions of single parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hrgx.arrays import Array

_TAIL_PROBABILITY = 3e-5  # beyond four standard deviations of a Gaussian


@dataclass(frozen=True)
class Prior:
    """A distribution between `low` and `high`.

    `family` is "flat", "log-flat", "half-cauchy" with its scale in `arguments`, or the name of a SciPy distribution.
    """

    low: float
    high: float
    family: str = "flat"
    arguments: tuple[float, ...] = ()
    keywords: tuple[tuple[str, float], ...] = ()

    @property
    def is_flat(self) -> bool:
        return self.family == "flat"

    @property
    def is_range(self) -> bool:
        """Whether the prior only sets the range of a search for the minimum, and adds no penalty to chi-squared."""
        return self.family in ("flat", "log-flat")

    @cached_property
    def _distribution(self) -> Any:
        from scipy import stats

        return getattr(stats, self.family)(*self.arguments, **dict(self.keywords))

    def compute_log_density(self, x: Array) -> Array:
        # The default priors are written out, since SciPy takes a second to import and 0.1 ms for each call.
        match self.family, self.arguments:
            case "flat", _:
                value = -np.log(self.high - self.low)
            case "log-flat", _:
                value = -np.log(np.maximum(x, self.low) * np.log(self.high / self.low))
            case "half-cauchy", (scale,):
                value = -np.log((scale + x * x / scale) * np.arctan(self.high / scale))
            case _:
                return self._distribution.logpdf(x)
        return np.where((x >= self.low) & (x <= self.high), value, -np.inf)

    def compute_quantile(self, level: Array | float) -> Array:
        match self.family, self.arguments:
            case "flat", _:
                return self.low + (self.high - self.low) * np.asarray(level)
            case "log-flat", _:
                return self.low * (self.high / self.low) ** np.asarray(level)
            case "half-cauchy", (scale,):
                return scale * np.tan(np.arctan(self.high / scale) * np.asarray(level))
        return self._distribution.ppf(level)

    def __str__(self) -> str:
        if self.is_range:
            return f"{self.family} on {self.low:g} to {self.high:g}"
        if self.family == "half-cauchy":
            return f"half-Cauchy with scale {self.arguments[0]:g}, up to {self.high:g}"
        values = [f"{value:g}" for value in self.arguments] + [f"{key}={value:g}" for key, value in self.keywords]
        return f"{self.family}({', '.join(values)})"


def get_finite_range(setting: Prior | float) -> tuple[float, float]:
    """Return the support of a prior or a fixed value, with a far quantile in place of an infinite bound."""
    if not isinstance(setting, Prior):
        return setting, setting
    bounds = np.array([setting.low, setting.high])
    quantiles = setting.compute_quantile(np.array([_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]))
    low, high = np.where(np.isfinite(bounds), bounds, quantiles).tolist()
    return low, high
