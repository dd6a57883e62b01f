"""Evaluation of a response on labelled parameters: units, broadcasting by name, Dask, and failed points."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import InputError, check_choice
from hrgx.labels import build_attributes
from hrgx.physics.definitions import SOLVABLE, Evaluation, PointFunction
from hrgx.physics.status import STATUS_MESSAGES, STATUS_NAMES
from hrgx.units import convert_units, get_attributes, get_quantity

_OUTPUT_DIM, _SOLVED_DIM = "_output", "_solved"
_STATUS_ATTRIBUTES = {
    **build_attributes("why a point has no value; 0 if it has one"),
    "flag_values": np.arange(len(STATUS_NAMES), dtype=np.int8),
    "flag_meanings": " ".join(STATUS_NAMES),
}


class Grid(NamedTuple):
    """NumPy or Dask `values` over (*dims, outputs)."""

    values: Any
    dims: tuple[Hashable, ...]
    coords: dict[Hashable, Any]

    def to_array(self, template: xr.DataArray) -> xr.DataArray:
        """Return the outputs of each point with the shape, labels, name and attributes of `template`."""
        values = self.values.reshape((*self.values.shape[:-1], *template.shape))
        if not self.dims and not self.coords:
            return template.copy(deep=False, data=values)  # several times faster than the constructor
        labels = dict(template.coords.variables)
        self.reserve_names(list(map(str, labels)))
        variable = xr.Variable((*self.dims, *template.dims), values, template.attrs)
        return xr.DataArray(variable, self.coords | labels, name=template.name)

    def to_dataset(self, attributes: Mapping[str, dict[str, str]]) -> xr.Dataset:
        """Return one variable per output, named by the keys of `attributes`."""
        self.reserve_names(list(attributes))
        columns = enumerate(attributes.items())
        return xr.Dataset({name: (self.dims, self.values[..., j], attrs) for j, (name, attrs) in columns}, self.coords)

    def reserve_names(self, names: list[str]) -> None:
        """Drop input coordinates that collide with `names` in the result."""
        for name in names:
            if name in self.dims:
                raise InputError(f"A parameter has a dimension called {name!r}, which the result needs. Rename it.")
            self.coords.pop(name, None)


def get_dimension_name(parameter: str) -> str:
    """Return the dimension of a list of values of `parameter`. `T` is an attribute of every DataArray."""
    return "temperature" if parameter == "T" else parameter


def parse_parameter(name: str, value: Any) -> Any:
    """Return `value` in the parameter's unit, as a zero-dimensional array or a DataArray."""
    value = convert_units(name, value)
    if isinstance(value, xr.DataArray) or value.ndim == 0:
        return value
    if value.ndim > 1:
        raise InputError(f"{name} has {value.ndim} dimensions without names. Pass it as a DataArray.")
    return xr.DataArray(value, {(dim := get_dimension_name(name)): (dim, value, get_attributes(name))})


@dataclass(frozen=True)
class _BlockTask:
    """Evaluates one block of a grid."""

    function: PointFunction
    inputs: tuple[str, ...]
    passed_names: tuple[str, ...]
    raise_errors: bool

    def __call__(self, *columns: Array) -> tuple[np.ndarray, ...]:
        shape = np.broadcast_shapes(*(np.shape(column) for column in columns))
        points = np.empty((*shape, len(columns)))
        for index, column in enumerate(columns):
            points[..., index] = column
        values, solved, status = self.evaluate_points(points.reshape(-1, len(columns)))
        return values.reshape(*shape, values.shape[1]), solved.reshape(*shape, len(SOLVABLE)), status.reshape(shape)

    def evaluate_points(self, points: Array) -> Evaluation:
        evaluation = self.function(points)
        if self.raise_errors and np.count_nonzero(evaluation.status):
            raise self._build_error(points, evaluation.status)
        return evaluation

    def _build_error(self, points: Array, status: np.ndarray) -> InputError:
        first, *others = np.flatnonzero(status)
        point = dict(zip(self.inputs, points[first], strict=True))
        values = (f"{name} = {point[name]:g} {get_quantity(name).units}" for name in self.passed_names)
        location = ", ".join(value.removesuffix(" 1") for value in values)
        count = f" {len(others)} more points fail." if others else ""
        hint = " Pass errors='nan' to get NaN and a status at such points." if len(points) > 1 else ""
        return InputError(f"The gas has no value at {location}: {STATUS_MESSAGES[status[first]]}.{count}{hint}")


def evaluate_grid(
    function: PointFunction,
    output_count: int,
    parameters: Mapping[str, Any],
    passed_names: tuple[str, ...],
    solved: tuple[str, ...],
    errors: str,
) -> Grid:
    """Apply `function` to all `parameters` in order. The dimensions follow the order of the user's `passed_names`.

    The `solved` quantities become coordinates, and so does the status if `errors` is "nan".
    """
    check_choice("value of errors", errors, ("raise", "nan"))
    task = _BlockTask(function, tuple(parameters), passed_names, errors == "raise")
    columns = {name: parse_parameter(name, parameters[name]) for name in passed_names}
    arguments = [columns.get(name, value) for name, value in parameters.items()]
    arrays = [column for column in columns.values() if isinstance(column, xr.DataArray)]
    dims = tuple(dict.fromkeys(dim for array in arrays for dim in array.dims))
    coords: dict[Hashable, Any] = {}
    if arrays:
        try:
            xr.align(*arrays, join="exact", copy=False)
        except ValueError as error:
            raise InputError(f"Parameters that share a dimension need the same labels along it: {error}") from error
        sizes = {_OUTPUT_DIM: output_count, _SOLVED_DIM: len(SOLVABLE)}
        outputs = xr.apply_ufunc(
            task,
            *arguments,
            output_core_dims=[[_OUTPUT_DIM], [_SOLVED_DIM], []],
            dask="parallelized",
            dask_gufunc_kwargs={"output_sizes": sizes, "allow_rechunk": True},
            output_dtypes=[float, float, np.int8],
            keep_attrs=True,
        )
        values, solution, status = (output.variable.transpose(*dims, ...).data for output in outputs)
        coords = dict(outputs[2].coords.variables)
    else:
        values, solution, status = (array[0] for array in task.evaluate_points(np.array([arguments], float)))
    added = {name: xr.Variable(dims, solution[..., SOLVABLE.index(name)], get_attributes(name)) for name in solved}
    if errors == "nan":
        added["status"] = xr.Variable(dims, status, _STATUS_ATTRIBUTES)
    grid = Grid(values, dims, coords)
    grid.reserve_names([*added, "status"])
    coords.update(added)
    return grid
