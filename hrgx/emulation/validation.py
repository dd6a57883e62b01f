"""Validation of an emulator against its model, at points that it was not trained on."""

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.labels import build_variable

_LEVELS = (0.68, 0.95, 0.997)
MAX_UNEXPLAINED_VARIANCE = 0.25  # as a fraction of the outputs' variance over the design, on average
MAX_NORMALISED_RMS = 3.0  # of one output's residuals, in the emulator's standard deviations
NEGLIGIBLE_RELATIVE_ERROR = 1e-3  # relative to an output's spread; such an error needs no accurate estimate


def build_validation(
    held_out: xr.Dataset, mean: Array, deviation: Array, residual: Array, relative_error: Array
) -> xr.Dataset:
    """`residual` is in units of the emulator's `deviation`, and `relative_error` in those of each output's spread."""
    from scipy.special import erfinv

    exact, names, dims = held_out["value"].values, held_out["observable"].values, ("point", "observable")
    units, failures = held_out["value"].attrs.get("units", "1"), []
    rms_residual, rms_error = np.sqrt((residual**2).mean(axis=0)), np.sqrt((relative_error**2).mean(axis=0))
    if not (rms_error**2).mean() <= MAX_UNEXPLAINED_VARIANCE:
        failures.append(f"its errors are {rms_error.max():.0%} of the spread of {names[rms_error.argmax()]}")
    if (rms := np.where(rms_error > NEGLIGIBLE_RELATIVE_ERROR, rms_residual, 0)).max() > MAX_NORMALISED_RMS:
        failures.append(f"its errors for {names[rms.argmax()]} are {rms.max():.1f} times as large as it estimates")
    is_covered = abs(residual)[..., None] < 2**0.5 * erfinv(_LEVELS)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(exact == mean, 1, exact / mean)
    variables = {
        "exact": build_variable(dims, exact, "output of the model", units),
        "emulated": build_variable(dims, mean, "mean of the emulator", units),
        "error": build_variable(dims, deviation, "standard deviation of the emulator", units),
        "ratio": build_variable(dims, ratio, "model over emulator"),
        "residual": build_variable(dims, residual, "model minus emulator, in its standard deviations"),
        "coverage": build_variable("level", is_covered.mean(axis=(0, 1)), "fraction of the values within the interval"),
        "passed": build_variable((), not failures, "whether the emulator may be used"),
    }
    coords = {dim: held_out[dim].variable for dim in dims} | {"level": build_variable("level", _LEVELS, "probability")}
    return xr.Dataset(variables, coords, {"failure": ", and ".join(failures)})


def describe_validation(validation: xr.Dataset) -> str:
    error = abs(validation["ratio"].values - 1)
    return (
        f"at {validation.sizes['point']} held-out points it errs by {100 * np.median(error):.2g}% typically and "
        f"{100 * error.max():.2g}% at most, and {validation['coverage'].sel(level=0.95).item():.0%} of the values lie "
        "in its 95% intervals"
    )
