"""Sobol indices of many outputs, with SALib's sampling and estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral

import numpy as np

from hrgx.arrays import Array
from hrgx.errors import InputError

MAX_SAMPLES = 2**16


@lru_cache(maxsize=4)
def _draw_saltelli(dimension: int, samples: int, second_order: bool, seed: int) -> Array:
    from SALib.sample.sobol import sample

    problem = {"num_vars": dimension, "names": list(map(str, range(dimension))), "bounds": [[0, 1]] * dimension}
    return sample(problem, samples, calc_second_order=second_order, seed=seed)


@dataclass(frozen=True)
class SobolEstimator:
    samples: int
    second_order: bool
    seed: int

    def __post_init__(self) -> None:
        if not isinstance(self.samples, Integral) or self.samples not in 2 ** np.arange(4, MAX_SAMPLES.bit_length()):
            raise InputError(f"samples must be a power of two from 16 to {MAX_SAMPLES}, got {self.samples!r}.")

    def draw_levels(self, dimension: int) -> Array:
        """Return (runs, dimension): the quantiles of the parameters at which to evaluate the model."""
        return _draw_saltelli(dimension, self.samples, self.second_order, self.seed)

    def estimate_indices(self, values: Array, varied: Sequence[int], factor_count: int) -> list[Array]:
        """Return the first-order, total and, if enabled, second-order indices of `values` (*outputs, runs).

        Each is followed by the half width of its 95% interval. They are NaN for factors whose index is not in `varied`.
        """
        from SALib.analyze.sobol import analyze

        is_nan = np.isnan(values)
        if (is_failed := is_nan & ~is_nan.all(axis=-1, keepdims=True)).any() or is_nan.all():
            fraction = is_failed.reshape(-1, values.shape[-1]).any(axis=0).mean() or 1
            raise InputError(f"The model has no value in {fraction:.1%} of the parameter box. Narrow it with priors=.")
        problem = {"num_vars": len(varied), "names": list(map(str, varied))}
        ranks = {"S1": 1, "S1_conf": 1, "ST": 1, "ST_conf": 1} | ({"S2": 2, "S2_conf": 2} if self.second_order else {})
        tables = [np.full(values.shape[:-1] + (factor_count,) * rank, np.nan) for rank in ranks.values()]
        for output in map(tuple, np.argwhere(~is_nan[..., 0])):
            indices = dict.fromkeys(ranks, 0.0)
            if np.ptp(values[output]) > 1e-12 * abs(values[output]).max():  # else it is constant
                indices = analyze(problem, values[output], self.second_order, seed=self.seed + 1)  # SALib ignores 0
            for table, (key, rank) in zip(tables, ranks.items(), strict=True):
                symmetric = np.fmax(indices[key], np.transpose(indices[key]))  # SALib fills one triangle
                table[output][np.ix_(*[varied] * rank)] = symmetric
        return tables
