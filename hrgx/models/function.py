"""A user's Python function as a model. The package exports `FunctionModel` as `hrgx.Model`."""

import hashlib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import InputError, check_choice
from hrgx.models.fingerprint import describe_function
from hrgx.models.parameters import parse_prior
from hrgx.models.response_model import ResponseModel
from hrgx.units import convert_units

_LIKELIHOOD_PARAMETERS = ("sigma_m", "sigma_th")
_PROBE_POINT_COUNT = 256


def check_parameter_names(names: Collection[str]) -> None:
    """Raise InputError for a name that would make one parameter an input of both the model and the likelihood."""
    if clashes := [name for name in _LIKELIHOOD_PARAMETERS if name in names]:
        raise InputError(
            f"{clashes[0]} is a parameter of the likelihood, so a model cannot have it. Rename the model's parameter, "
            f"or free the likelihood's in the fit, with priors={{{clashes[0]!r}: (0, 1)}}."
        )


def _get_labelled_values(returned: Any) -> Mapping[Any, Any] | None:
    """Return the items of a dict, a named tuple, a record, or a pandas or xarray object with text labels; else None."""
    if isinstance(returned, Mapping):
        return returned
    if isinstance(returned, tuple):
        return returned._asdict() if hasattr(returned, "_asdict") else None
    if isinstance(returned, np.ndarray | np.void):
        return {name: returned[name] for name in returned.dtype.names} if returned.dtype.names else None
    if isinstance(returned, xr.DataArray) and returned.ndim in (1, 2):
        returned = returned.to_pandas()
    if isinstance(returned, pd.DataFrame):
        axes = [returned.items(), returned.iterrows()]
    else:
        axes = [returned.items()] if isinstance(returned, pd.Series) else []
    return next((items for items in map(dict, axes) if all(isinstance(key, str) for key in items)), None)


def _convert_values(name: str, values: Any, shape: tuple[int, ...]) -> Any:
    """Return the values of one output as real numbers, with NaN for those that are masked."""
    if isinstance(values, float):
        return values
    if values is None or (np.ndim(values) and np.shape(values) != shape):
        raise ValueError(f"{name} is not a number, or has the shape {np.shape(values)}")
    if np.iscomplexobj(values):
        raise ValueError(f"{name} is complex")
    return np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else values


class FunctionModel(ResponseModel):
    """A Python function as a model for `calibrate`, `fit`, `design` and `sobol`.

    Parameters
    ----------
    function
        Takes the parameters as keywords. Returns the outputs by name (a dict, a named tuple, or a pandas or xarray
        object), or as a sequence in the order of `outputs`. NaN or a masked value marks a point at which the model is
        undefined. No parameter may be called `sigma_m` or `sigma_th`, which belong to the likelihood.
    priors
        For each parameter, a pair of bounds for a flat prior, or a frozen SciPy distribution.
    outputs
        The names of the outputs. By default the function is called once at the medians of the priors to find them.
    fixed
        Further parameters and their values. The `priors` and `fixed` of a fit override both.
    shared
        Parameters that are common to all centrality bins. Every other parameter takes one value per bin.
    vectorized
        Whether the function takes an array of n values for each parameter, and returns n values for each output.
        The result at one point must not depend on the other points; the first batch is checked for that.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        priors: Mapping[str, Any],
        *,
        outputs: Sequence[str] | None = None,
        fixed: Mapping[str, Any] | None = None,
        shared: Sequence[str] = (),
        vectorized: bool = False,
    ) -> None:
        if not callable(function) or not isinstance(priors, Mapping) or not priors:
            raise InputError("Model takes a function and its priors by name, as in Model(f, {'slope': (0, 2)}).")
        self.function, self.vectorized = function, vectorized
        self.default_priors = {name: parse_prior(name, prior) for name, prior in priors.items()}
        self.defaults: dict[str, float] = {}
        for name, value in (fixed or {}).items():
            number = np.asarray(convert_units(name, value))
            if name in priors or number.ndim or not np.isfinite(number):
                raise InputError(f"fixed[{name!r}] must be one finite number, for a parameter that has no prior.")
            self.defaults[name] = float(number)
        self.inputs, shared = (
            (*self.default_priors, *self.defaults),
            [shared] if isinstance(shared, str) else shared or (),
        )
        self._is_batching_verified = False
        check_parameter_names(self.inputs)
        for name in shared:
            check_choice("shared parameter", name, self.inputs)
        try:
            inspect.signature(function).bind(**dict.fromkeys(self.inputs))
        except TypeError as error:
            raise InputError(f"{self!r} cannot be called with {', '.join(self.inputs)}: {error}.") from error
        names = self._find_outputs() if outputs is None else [outputs] if isinstance(outputs, str) else list(outputs)
        if not names or len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
            raise InputError(f"The outputs of {self!r} need distinct strings as names, got {names!r}.")
        super().__init__({**self.default_priors, **self.defaults}, shared, names)

    def __repr__(self) -> str:
        return f"Model({getattr(self.function, '__name__', type(self.function).__name__)})"

    def _find_outputs(self) -> list[Any]:
        medians = [prior.compute_quantile(0.5) for prior in self.default_priors.values()]
        point = np.array([*medians, *self.defaults.values()])
        returned = _get_labelled_values(self._call_function(point[:, None] if self.vectorized else point.tolist()))
        if returned is None:
            raise InputError(f"{self!r} does not return a dict, so name its return values with outputs=[...].")
        return list(returned)

    def _call_function(self, arguments: Array | Sequence[float]) -> Any:
        keywords = dict(zip(self.inputs, arguments, strict=True))
        try:
            return self.function(**keywords)
        except Exception as error:
            error.add_note(f"Raised by {self!r} at {keywords}. Return NaN where the model has no value.")
            raise

    def _convert_outputs(self, returned: Any, shape: tuple[int, ...]) -> Array:
        """Convert the return value of one call to (outputs, *shape)."""
        try:
            labelled = _get_labelled_values(returned)
            if labelled is not None and (labelled is returned or not labelled.keys().isdisjoint(self.outputs)):
                returned = [labelled[name] for name in self.outputs]
            elif isinstance(returned, Set | pd.DataFrame):
                raise TypeError(f"a {type(returned).__name__} without the names of the outputs has no defined order")
            elif not shape and (returned is np.ma.masked or (isinstance(returned, float) and np.isnan(returned))):
                returned = [np.nan] * len(self.outputs)
            elif len(self.outputs) == 1 and not isinstance(returned, list | tuple) and np.shape(returned) == shape:
                returned = [returned]
            table = np.empty((len(self.outputs), *shape))
            for index, (name, values) in enumerate(zip(self.outputs, returned, strict=True)):
                table[index] = _convert_values(name, values, shape)
        except (KeyError, TypeError, ValueError) as error:
            expected = "an array like its arguments" if self.vectorized else "one number"
            message = f"{self!r} must return {expected} for each of its {len(self.outputs)} outputs ({error!r})."
            raise InputError(message) from error
        return table

    def _evaluate_points(self, points: Array) -> Array:
        if self.vectorized:
            values = self._convert_outputs(self._call_function(points.T.copy()), (len(points),)).T
        else:
            rows = [self._convert_outputs(self._call_function(point), ()) for point in points.tolist()]
            values = np.reshape(rows, (len(points), len(self.outputs)))
        return np.where(np.isfinite(values).all(axis=1, keepdims=True), values, np.nan)

    def _verify_batching(self, points: Array, values: Array) -> None:
        """Raise InputError if `values`, from one call on all `points`, differ from those of a point on its own."""
        spread = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
        for index in (0, len(points) // 2, -1):
            try:
                single, repeated = (self._evaluate_points(points[[index]])[0] for _ in range(2))
            except Exception:  # the caller has not asked for this evaluation, so its failure must not end a fit
                continue
            # The tolerance allows for an adaptive solver, whose steps depend on the whole batch.
            differs = ~np.isclose(values[index], single, rtol=1e-3, atol=1e-3 * spread + 1e-12, equal_nan=True)
            if differs.any() and np.array_equal(single, repeated, equal_nan=True):  # else the function is stochastic
                column = differs.argmax()
                raise InputError(
                    f"{self!r} gives {self.outputs[column]} = {values[index, column]:g} in a batch of points, but "
                    f"{single[column]:g} for that point alone. Look for a sum, mean, norm or any() without axis=, or "
                    "pass vectorized=False."
                )
        self._is_batching_verified = True

    def __call__(self, points: Array, /) -> Array:
        """Map points (n, inputs) to values (n, outputs), with a row of NaN where the model is undefined."""
        values = self._evaluate_points(points)
        if self.vectorized and not self._is_batching_verified and (points != points[:1]).any():
            self._verify_batching(points, values)
        return values

    def compute_digest(self) -> str:
        """Return a hash of the function's code, and of its values across the priors, which reflect mutable state."""
        levels = np.random.default_rng(0).uniform(size=(len(self.default_priors), _PROBE_POINT_COUNT))
        columns = [prior.compute_quantile(row) for prior, row in zip(self.default_priors.values(), levels, strict=True)]
        points = np.column_stack(np.broadcast_arrays(*columns, *self.defaults.values()))
        try:
            with np.errstate(all="ignore"):
                values = self._evaluate_points(points).tobytes()
        except Exception:  # a fit, whose priors may be narrower, need not reach the point that fails
            values = b""
        return hashlib.sha256(describe_function(self.function).encode() + values).hexdigest()
