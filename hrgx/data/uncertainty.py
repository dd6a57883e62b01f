"""The statistical and systematic errors of a Dataset, and the covariance that follows from them.

Fits, `covariance` and the exporters all read errors through this module, so they cannot disagree.
"""

import numpy as np
import xarray as xr

from hrgx.arrays import Array


def get_errors(data: xr.Dataset) -> tuple[xr.Variable, xr.Variable]:
    """Return the statistical and the systematic error, NaN where absent. Either may lack dimensions of `value`.

    The systematic error is the mean of `error_minus` and `error_plus` if present. Otherwise `error` is the total if
    there is also a `sys`, and else the systematic error.
    """
    variables, missing = data.variables, xr.Variable((), np.nan)
    if "error_plus" in variables:
        sys = (abs(variables["error_plus"]) + abs(variables.get("error_minus", missing))) / 2
    elif "error" in variables and "sys" in variables:
        total, stat = variables["error"], variables.get("stat", missing).fillna(0)
        sys = np.sign(total) * (total**2 - stat**2).clip(0) ** 0.5
        sys = sys.where(total.notnull(), variables["sys"])
    else:
        sys = variables.get("error", variables.get("sys", missing))
    return variables.get("stat", missing), sys


def get_asymmetries(data: xr.Dataset) -> dict[str, xr.Variable]:
    """Return those of `stat_asymmetry` and `sys_asymmetry` that `data` has: (plus - minus) / (plus + minus)."""
    variables = data.variables
    asymmetries = {name: variables[name] for name in ("stat_asymmetry", "sys_asymmetry") if name in variables}
    if "error_plus" in variables and "error_minus" in variables:
        plus, minus = abs(variables["error_plus"]), abs(variables["error_minus"])
        asymmetries["sys_asymmetry"] = (plus - minus) / (plus + minus)
    return asymmetries


def add_symmetric_error(error: Array, asymmetry: Array, addition: Array) -> Array:
    """Return the asymmetry of `error` after `addition` is added to both of its sides in quadrature."""
    plus, minus = (np.hypot(error * (1 + sign * asymmetry), addition) for sign in (1, -1))
    return np.divide(plus - minus, plus + minus, out=np.zeros_like(plus), where=plus + minus > 0)


def split_covariance(covariance: Array) -> tuple[Array, Array]:
    """Return the errors and the correlation matrix of `covariance`. A datum without error is uncorrelated."""
    error = np.sqrt(np.diag(covariance))
    scale = np.where(error > 0, error, 1)
    correlation = covariance / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1)
    return error, correlation


def build_covariance(stat: Array, sys: Array, correlation: Array | None) -> Array:
    """Return (..., n, n) from errors (..., n). `correlation` applies to `sys` only; None means uncorrelated."""
    identity = np.eye(sys.shape[-1])
    correlation = identity if correlation is None else correlation
    return sys[..., :, None] * correlation * sys[..., None, :] + identity * stat[..., None] ** 2
