"""Gaussian-process emulators of a model, valid within the box of their design."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices, Mask
from hrgx.data.netcdf import open_netcdf, write_netcdf
from hrgx.emulation.gaussian_process import GaussianProcess, fit_hyperparameters
from hrgx.emulation.validation import build_validation, describe_validation
from hrgx.errors import InputError, check_choice, check_integer
from hrgx.files import PathLike
from hrgx.gas.grids import get_dimension_name
from hrgx.labels import build_attributes, build_variable
from hrgx.models.parameters import Setting
from hrgx.models.response_model import ResponseModel
from hrgx.response import UncertainResponse
from hrgx.stats.priors import Prior, get_finite_range
from hrgx.stats.threads import limit_blas_threads
from hrgx.units import convert_units

FORMAT_VERSION = 1
MAX_TRAINING_POINTS = 2000  # the cost grows with the cube
_MIN_HELD_OUT = 3
_BLOCK_SIZE = 256  # points whose kernel matrix fits in the CPU cache
_ROUND_OFF = 1e-12
# Files of hrgx 0.1 lack the variable `shared`. In them these parameters are per bin, and all others shared.
_PER_BIN_NAMES_0_1 = ("T", "mu_B", "mu_S", "mu_Q", "gamma_s", "gamma_q", "R", "R_c")


@dataclass(frozen=True)
class Training:
    """How `calibrate` trains its emulator.

    Parameters
    ----------
    points
        The number of design points to train on.
    held_out
        The number of further points for validation.
    variance
        Emulate the principal components of the outputs, up to this fraction of the variance. By default each output.
    log
        Emulate the logarithm of each output that is positive throughout the design.
    """

    points: int = 450
    held_out: int = 50
    variance: float | None = None
    log: bool = True

    def __post_init__(self) -> None:
        check_integer("held_out", self.held_out, _MIN_HELD_OUT, 100 * MAX_TRAINING_POINTS)
        check_integer("The number of training points", self.points, 6, MAX_TRAINING_POINTS)
        if self.variance is not None and not (isinstance(self.variance, Real) and 0 < self.variance <= 1):
            raise InputError(f"variance is the fraction to keep, above 0 and up to 1, got {self.variance!r}.")


def _require_variables(data: object, kind: str, *names: str) -> None:
    if not isinstance(data, xr.Dataset) or not set(names) <= set(data.variables):
        raise InputError(f"This is not {kind}: that is a Dataset with the variables {', '.join(names)}.")


class _TrainingSet:
    """A design as the processes see it: `points` in the unit cube, and `targets` of zero mean and unit variance.

    The outputs, or their logarithms, are `mean + targets @ mixing`, up to an error of covariance `truncation`.
    """

    def __init__(self, design: xr.Dataset) -> None:
        is_training, self.is_logarithmic = ~design["held_out"].values, design["logarithmic"].values
        self.box = np.array([design["low"].values, design["high"].values])
        self.points = self.normalise_points(design["inputs"].values[is_training])
        values = self.transform_outputs(design["value"].values[is_training])
        self.mean, scale = values.mean(axis=0), values.std(axis=0)
        is_varying = np.ptp(values, axis=0) > _ROUND_OFF * abs(self.mean)
        self.mixing, self.targets = np.diag(scale)[is_varying], (values - self.mean)[:, is_varying] / scale[is_varying]
        # The floor keeps the residuals of a constant output finite.
        self.truncation = np.diag((_ROUND_OFF * self.mean) ** 2 + np.finfo(float).tiny)
        if (fraction := design.attrs.get("variance")) is not None and is_varying.any():
            left, singular, right = np.linalg.svd(self.targets, full_matrices=False)
            count = int(np.searchsorted(np.cumsum(singular**2) / (singular**2).sum(), fraction - 1e-14)) + 1
            components = singular[:, None] * right @ self.mixing / len(values) ** 0.5
            self.targets, self.mixing = left[:, :count] * len(values) ** 0.5, components[:count]
            self.truncation += components[count:].T @ components[count:]
        self.scale = np.where(is_varying, scale, np.where(self.mean, abs(self.mean), 1))

    def normalise_points(self, points: Array) -> Array:
        return (points - self.box[0]) / (self.box[1] - self.box[0])

    def transform_outputs(self, values: Array) -> Array:
        return np.log(values, out=values.astype(float), where=self.is_logarithmic)

    def restore_outputs(self, values: Array) -> Array:
        return np.exp(values, out=values.copy(), where=self.is_logarithmic)

    def restore_moments(self, mean: Array, deviation: Array) -> tuple[Array, Array]:
        values = self.restore_outputs(mean)
        return values, deviation * np.where(self.is_logarithmic, values, 1)


class Emulator(ResponseModel, UncertainResponse):
    """A fast surrogate for a model, with its own uncertainty. Create one with `Emulator.train` or `Emulator.open`.

    Pass it to `calibrate` as `emulator=` beside the model that it replaces, or as the model itself. `dataset` holds its
    design and hyperparameters, `default_priors` its box, and `fixed` the values at which other parameters were held.
    """

    @limit_blas_threads()
    def __init__(self, dataset: xr.Dataset) -> None:
        _require_variables(
            dataset, "a trained emulator", "inputs", "value", "held_out", "signal", "length_scale", "noise"
        )
        if dataset.attrs.get("hrgx_emulator") != FORMAT_VERSION:
            raise InputError(f"This emulator is not in format {FORMAT_VERSION}, which this version of hrgx reads.")
        self.dataset, self._training_set = dataset, (training_set := _TrainingSet(dataset))
        names = dataset["parameter"].values
        self.fixed = dict(zip(dataset["constant"].values.tolist(), dataset["fixed"].values.tolist(), strict=True))
        self.default_priors = dict(zip(names.tolist(), map(Prior, *training_set.box.tolist()), strict=True))
        is_shared = dataset["shared"].values if "shared" in dataset else ~np.isin(names, _PER_BIN_NAMES_0_1)
        super().__init__(self.default_priors, names[is_shared].tolist(), dataset["observable"].values.tolist())
        hyperparameters = np.column_stack([dataset[name].values for name in ("signal", "length_scale", "noise")])
        pairs = zip(training_set.targets.T, hyperparameters, strict=True)
        self._processes = [GaussianProcess.from_data(training_set.points, *pair) for pair in pairs]

    @classmethod
    def train(
        cls, design: xr.Dataset, *, held_out: int | None = None, variance: float | None = None, log: bool = True
    ) -> "Emulator":
        """Fit a Gaussian process to each output of `design`, with the options of `Training`. A lazy design is computed.

        By default a sixth of the points, at most 50, is held out for validation.
        """
        _require_variables(design, "a design", "inputs", "value", "low", "high", "fixed")
        count = design.sizes.get("point", 1)
        held_out = min(50, max(_MIN_HELD_OUT, count // 6)) if held_out is None else held_out
        Training(count - Training(held_out=held_out).held_out, held_out, variance, log)  # validates the options
        design = design.transpose("point", ..., "parameter").compute()
        if len(failed := np.flatnonzero(~np.isfinite(design["value"].values).all(axis=1))):
            first = design["inputs"].isel(point=failed[0]).to_series()
            raise InputError(
                f"The model has no value at {len(failed)} of the {count} design points, such as "
                f"{', '.join(f'{name} = {value:.4g}' for name, value in first.items())}. Narrow the priors."
            )
        is_held_out = np.random.default_rng(0).permutation(count) < held_out  # a user's table may be sorted
        design = design.assign(
            held_out=build_variable("point", is_held_out, "whether the point is kept for validation"),
            logarithmic=build_variable(
                "observable", (design["value"].values > 0).all(axis=0) & log, "emulated as a log"
            ),
        ).assign_attrs(hrgx_emulator=FORMAT_VERSION, variance=variance)
        if variance is None:
            del design.attrs["variance"]
        with limit_blas_threads():
            if not (training_set := _TrainingSet(design)).targets.size:
                raise InputError("The model's outputs are the same at every design point: there is nothing to emulate.")
            fitted = np.array([fit_hyperparameters(training_set.points, values) for values in training_set.targets.T])
        hyperparameters = {
            "signal": build_variable("process", fitted[:, 0], "signal variance, over that of the target"),
            "length_scale": build_variable(
                ("process", "parameter"), fitted[:, 1:-1], "length scale, in widths of the box"
            ),
            "noise": build_variable("process", fitted[:, -1], "noise variance, over that of the target"),
        }
        return cls(design.drop_dims("process", errors="ignore").assign(hyperparameters))

    def save(self, path: PathLike) -> None:
        """Write the emulator to a netCDF file of plain numbers. An existing file is replaced only on success."""
        write_netcdf(self.dataset.drop_encoding(), path)

    @classmethod
    def open(cls, path: PathLike) -> "Emulator":
        """Return the emulator that `save` wrote."""
        try:
            return cls(open_netcdf(Path(path).expanduser()))
        except (OSError, InputError) as error:
            raise InputError(f"Cannot open the emulator {path}: {error}") from error

    def __repr__(self) -> str:
        outcome = "passed" if self.validation["passed"] else "FAILED"
        return f"<Emulator of {len(self.outputs)} outputs over {', '.join(self.inputs)}; validation {outcome}>"

    def __str__(self) -> str:
        kind = "principal components" if "variance" in self.dataset.attrs else "outputs"
        size = f"{len(self._processes)} {kind}, trained on {len(self._training_set.points)} points"
        return f"Emulator of {size}: {describe_validation(self.validation)}."

    def _split_blocks(self, points: Array) -> tuple[list[Array], Mask]:
        """Return blocks of normalised `points`, and which points are outside the box; those move to its centre."""
        normalised = self._training_set.normalise_points(points)
        is_outside = ~np.asarray((abs(normalised - 0.5) <= 0.5 + _ROUND_OFF).all(axis=1))
        normalised[is_outside] = 0.5
        return np.split(normalised, range(_BLOCK_SIZE, len(points), _BLOCK_SIZE)), is_outside

    def _compute_moments(self, points: Array) -> tuple[Array, Array]:
        """Return the transformed means (n, outputs), NaN outside the box, and the variances (n, processes)."""
        blocks, is_outside = self._split_blocks(points)
        by_process = [np.hstack([process.compute_moments(block) for block in blocks]) for process in self._processes]
        moments = np.stack(by_process, axis=-1)
        moments[:, is_outside] = np.nan
        return self._training_set.mean + moments[0] @ self._training_set.mixing, moments[1]

    def _compute_marginals(self, points: Array) -> tuple[Array, Array]:
        mean, variance = self._compute_moments(points)
        return mean, np.sqrt(variance @ self._training_set.mixing**2 + np.diag(self._training_set.truncation))

    @cached_property
    def validation(self) -> xr.Dataset:
        """The model and the emulator at the held-out points, with `ratio`, `residual`, `coverage` and `passed`."""
        held_out, training_set = self.dataset.isel(point=self.dataset["held_out"].values), self._training_set
        mean, deviation = self._compute_marginals(held_out["inputs"].values)
        error = training_set.transform_outputs(held_out["value"].values) - mean
        moments = training_set.restore_moments(mean, deviation)
        return build_validation(held_out, *moments, error / deviation, error / training_set.scale)

    def require_valid(self) -> None:
        """Raise InputError if the emulator failed its validation."""
        if failure := self.validation.attrs["failure"]:
            raise InputError(
                f"The emulator failed its validation: {failure}. Train it on more points, over narrower priors, or "
                "with log=False if an output comes close to zero."
            )

    def require_range(self, name: str, setting: Setting) -> None:
        """Raise InputError for a prior or a fixed value that the emulator was not trained for."""
        low, high = get_finite_range(setting)
        request = f"is fixed at {low:g}" if low == high else f"ranges from {low:g} to {high:g}"
        if name in self.fixed and not low == high == self.fixed[name]:
            raise InputError(f"The emulator was trained at {name} = {self.fixed[name]:g}, but here {name} {request}.")
        if (box := self.default_priors.get(name)) and not box.low <= low <= high <= box.high:
            raise InputError(
                f"The emulator covers {name} from {box.low:g} to {box.high:g} and does not extrapolate, but {name} "
                f"{request}. Stay within its `default_priors`, or train it over a wider range."
            )

    def __call__(self, points: Array, /) -> Array:
        """Map points (n, inputs) to means (n, outputs), with a row of NaN outside the box."""
        self.require_valid()
        blocks, is_outside = self._split_blocks(points)
        means = np.hstack([[process.compute_mean(block) for process in self._processes] for block in blocks]).T
        means[is_outside] = np.nan
        return self._training_set.restore_outputs(self._training_set.mean + means @ self._training_set.mixing)

    def distribution(self, points: Array, outputs: Indices | slice = slice(None)) -> tuple[Array, Array]:
        """Return the means (n, outputs) and their covariance (n, outputs, outputs), truncated components included."""
        self.require_valid()
        training_set, (mean, variance) = self._training_set, self._compute_moments(points)
        values, mixing = training_set.restore_outputs(mean)[:, outputs], training_set.mixing[:, outputs]
        covariance = (mixing.T * variance[:, None]) @ mixing + training_set.truncation[outputs][:, outputs]
        slope = np.where(training_set.is_logarithmic[outputs], values, 1)
        return values, covariance * (slope[:, :, None] * slope[:, None])

    def predict(self, **parameters: Any) -> xr.Dataset:
        """Return the `value` and `error` of each output. Parameters are numbers, quantities, lists or DataArrays."""
        arrays = {}
        for name, argument in parameters.items():
            check_choice("parameter of the emulator:", name, self.inputs)
            if not isinstance(value := convert_units(name, argument), xr.DataArray):
                if value.ndim > 1:
                    raise InputError(f"{name} has several dimensions, so give it as a DataArray that names them.")
                attrs = self.dataset[name].attrs if name in self.dataset.coords else build_attributes(name)
                dim = get_dimension_name(name)
                value = xr.DataArray(value, {dim: xr.Variable(dim, value, attrs)} if value.ndim else None)
            if not value.size:
                raise InputError(f"{name} is empty.")
            for extreme in (np.min(value.values), np.max(value.values)):
                self.require_range(name, float(extreme))
            arrays[name] = value
        if missing := [name for name in self.inputs if name not in arrays]:
            raise InputError(f"The emulator also needs {', '.join(missing)}.")
        grid = xr.broadcast(*xr.align(*(arrays[name] for name in self.inputs), join="exact"))
        marginals = self._compute_marginals(np.column_stack([array.values.ravel() for array in grid]))
        mean, deviation = np.reshape(self._training_set.restore_moments(*marginals), (2, *grid[0].shape, -1))
        dims, units = (*grid[0].dims, "observable"), self.dataset["value"].attrs.get("units", "1")
        variables = {
            "value": build_variable(dims, mean, "mean of the emulator", units),
            "error": build_variable(dims, deviation, "standard deviation of the emulator", units),
        }
        return xr.Dataset(variables, {**grid[0].coords, "observable": self.dataset["observable"].variable})
