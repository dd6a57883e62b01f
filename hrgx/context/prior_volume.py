"""Keeps the flat priors of many bins from driving a posterior with sigma_th to high temperatures.

Yield ratios depend less on T and on the potentials the hotter the gas is, so a hotter bin has a wider posterior and
more prior mass in it. That factor counts once per bin. The offsets of sigma_th let all bins heat up together at little
cost in likelihood, and the factor then decides: nine bins at the LHC would come out above 200 MeV. So the prior is
divided by this factor for all bins but one (the adjustment of Cox and Reid, J. R. Stat. Soc. B 49 (1987) 1), in the
form of a power of T about the minimum of chi2. It has no effect on a single bin, and is 1 at that minimum.
"""

import numpy as np

from hrgx.arrays import Array
from hrgx.models.parameters import ParameterKey
from hrgx.stats.parameters import Tilt
from hrgx.stats.problem import Problem

_LOG_STEP = 0.1  # of the temperatures, up and down


def _compute_log_volume(problem: Problem, theta: Array, is_per_bin: np.ndarray) -> Array:
    """Return the log volume of the posterior of the per-bin parameters at each row of `theta`; NaN if undefined."""
    transform = problem.transform
    points, step = transform.build_difference_stencil(transform.to_search(theta), 1e-6, 1e-5)
    residuals = problem.compute_residuals(transform.from_search(points[:, np.r_[True, is_per_bin]]), soft=True)[0]
    jacobian = (residuals[:, 1:] - residuals[:, :1]) * (transform.width / step)[:, is_per_bin, None]
    is_defined = np.isfinite(jacobian).all(axis=(1, 2))
    jacobian[~is_defined] = 0
    return np.where(is_defined, -np.linalg.slogdet(jacobian @ jacobian.mT + np.eye(is_per_bin.sum()))[1] / 2, np.nan)


def compute_temperature_tilts(problem: Problem, keys: list[ParameterKey], best: Array) -> dict[ParameterKey, Tilt]:
    """Return the factor on the prior of each T. `problem`, with `keys` and the minimum `best`, has no sigma_th."""
    is_tilted = np.array([parameter.name == "T" and parameter.prior.is_range for parameter in problem.parameters])
    is_per_bin, steps = np.array([bool(key.region.centrality) for key in keys]), _LOG_STEP * np.array([-1, 0, 1])
    log_volume = _compute_log_volume(problem, best * np.exp(steps[:, None] * is_tilted), is_per_bin)
    if (is_defined := np.isfinite(log_volume)).sum() < 2 or not is_tilted.any():
        return {}
    slope = np.polyfit(steps[is_defined], log_volume[is_defined], 1)[0]
    exponent = -slope * (1 - 1 / len({key.region.centrality for key in keys} - {""})) / is_tilted.sum()
    return {keys[index]: Tilt(float(exponent), float(best[index])) for index in np.flatnonzero(is_tilted)}
