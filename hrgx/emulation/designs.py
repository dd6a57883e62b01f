"""Designs: the outputs of a model on a Latin hypercube, or a table from an external simulation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.arrays import Array
from hrgx.emulation.restriction import RestrictedResponse, restrict_response
from hrgx.errors import InputError, check_choice, check_integer
from hrgx.gas.model import HRG
from hrgx.gas.responses import DensityResponse
from hrgx.labels import build_attributes, build_variable
from hrgx.models.function import check_parameter_names
from hrgx.models.parameters import Scope, parse_prior
from hrgx.models.protocol import Model, OutputSelection, check_model
from hrgx.seeds import resolve_seed
from hrgx.stats.priors import get_finite_range
from hrgx.units import get_attributes

MAX_POINTS = 1_000_000
_DEFAULT_TASK_COUNT = 32


def _build_design(
    names: Sequence[str], box: Array, inputs: Array, outputs: Sequence[str], values: Array, fixed: Mapping[str, float]
) -> xr.Dataset:
    variables = {
        "inputs": build_variable(("point", "parameter"), inputs, "parameters of the design, each in its own unit"),
        "value": build_variable(("point", "observable"), values, "output of the model"),
        "low": build_variable("parameter", box[0], "lower end of the design, in the parameter's unit"),
        "high": build_variable("parameter", box[1], "upper end of the design, in the parameter's unit"),
        "shared": build_variable(
            "parameter", np.zeros(len(names), bool), "whether it is common to all centrality bins"
        ),
        "fixed": build_variable("constant", np.array([*fixed.values()], float), "fixed value, in the parameter's unit"),
    }
    coords = {
        "point": build_variable("point", np.arange(len(inputs)), "design point"),
        "parameter": build_variable("parameter", names, "parameter"),
        "observable": build_variable("observable", outputs, "output of the model"),
        "constant": build_variable("constant", np.array(list(fixed), str), "parameter that the design holds fixed"),
    }
    return xr.Dataset(variables, coords)


def evaluate_hypercube(
    response: RestrictedResponse, box: Array, point_count: int, seed: int, chunk_size: int | None = None
) -> xr.Dataset:
    """Return the design of `response` on a Latin hypercube over `box` (2, inputs); lazy if `chunk_size` is given."""
    from scipy.stats import qmc

    inputs = box[0] + qmc.LatinHypercube(box.shape[1], seed=seed).random(point_count) * (box[1] - box[0])
    if chunk_size is None:
        values = response(inputs)
    else:
        import dask.array as da

        blocks = da.from_array(inputs, (chunk_size, -1), name=False)  # a random name: a user's function can change
        chunks = blocks.chunks[0], (len(response.outputs),)
        values = blocks.map_blocks(response, chunks=chunks, meta=np.empty((0, 0)), name=f"hrgx-design-{blocks.name}")
    return _build_design(response.inputs, box, inputs, response.outputs, values, response.fixed)


def design(
    model: Model,
    priors: Mapping[str, Any] | None = None,
    *,
    outputs: OutputSelection = None,
    feed_down: str | None = None,
    fixed: Mapping[str, Any] | None = None,
    points: int = 500,
    chunks: int | None = None,
    seed: int | None = None,
) -> xr.Dataset:
    """Return a model's outputs on a Latin hypercube over its priors, as `inputs` and a lazy `value` along `point`.

    A gas's parameters are also coordinates, with their units.

    Parameters
    ----------
    model
        An `HRG` or a `Model`. Parameters that have no prior, from the model or `priors`, keep their defaults.
    priors
        The range of each parameter.
    outputs
        For a gas, species or the data that it will be fitted to. The design holds the densities (fm^-3) of
        all their members, or the scaled lattice observables at each temperature.
    feed_down
        For a list of species; by default "strong+em".
    fixed
        Parameters to hold at other values than their defaults.
    points
        The number of points, those for validation included.
    chunks
        The points in one Dask task. `.compute()` runs the tasks on the current scheduler.
    seed
        Fixes the points. Without one, a seed is drawn and recorded.
    """
    check_integer("points", points, 1, MAX_POINTS)
    check_integer("chunks", chunks := -(-points // _DEFAULT_TASK_COUNT) if chunks is None else chunks, 1, MAX_POINTS)
    check_model(model)
    response, free_priors = restrict_response(model, model.build_response(outputs, feed_down), priors, fixed)
    box, seed = np.transpose([get_finite_range(prior) for prior in free_priors]), resolve_seed(seed)
    result = evaluate_hypercube(response, box, points, seed, chunks)
    result["shared"][:] = [model.parameter_specs[name].scope is Scope.GLOBAL for name in response.inputs]
    if isinstance(model, HRG):
        for name, column in zip(response.inputs, result["inputs"].values.T, strict=True):
            result.coords[name] = xr.Variable("point", column, get_attributes(name))
    if isinstance(response.response, DensityResponse):
        result["value"].attrs = build_attributes("density", "fm^-3")
    return result.assign_attrs(model=repr(model), seed=str(seed))


def design_from_table(
    table: pd.DataFrame | Mapping[str, Any],
    parameters: Sequence[str] | Mapping[str, Any],
    outputs: Sequence[str] | None = None,
) -> xr.Dataset:
    """Return a design from runs of an external simulation, with one row per run.

    Parameters
    ----------
    table
        A DataFrame, or a dict of columns.
    parameters
        The columns that are inputs. A dict gives the range that each was drawn from; a list takes the
        range that the rows cover.
    outputs
        The columns that are outputs; by default all the others.
    """
    if not isinstance(table, pd.DataFrame | Mapping) or len({np.shape(table[name]) for name in table}) != 1:
        raise InputError("The table must be a pandas DataFrame, or a dict of columns of equal length.")
    frame = pd.DataFrame(table).rename(columns=str)
    check_parameter_names(names := [parameters] if isinstance(parameters, str) else list(parameters))
    output_names = [name for name in frame if name not in names] if outputs is None else np.ravel(outputs).tolist()
    columns = [*names, *output_names]
    if not names or not output_names or len(set(columns)) < len(columns) or frame.empty:
        raise InputError("The table needs rows, and distinct columns for at least one parameter and one output.")
    for name in columns:
        check_choice("column", name, frame.columns)
    numbers = frame[columns].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    inputs, values = np.hsplit(numbers, [len(names)])
    box = np.array([inputs.min(axis=0), inputs.max(axis=0)])
    if isinstance(parameters, Mapping):
        box = np.transpose([get_finite_range(parse_prior(name, prior)) for name, prior in parameters.items()])
    violations = {
        "is not a finite number": ~np.isfinite(numbers),
        "is out of its range": (inputs < box[0]) | (inputs > box[1]),
    }
    for message, is_violated in violations.items():
        for row, column in np.argwhere(is_violated)[:1]:
            cell = frame[columns[column]].iloc[row]
            raise InputError(f"The table's {columns[column]!r} in row {frame.index[row]} {message}: {cell}.")
    for column in np.flatnonzero(np.ptp(inputs, axis=0) == 0)[:1]:
        raise InputError(f"The parameter {names[column]!r} is the same in every row. Drop that column from the table.")
    return _build_design(names, box, inputs, output_names, values, {}).assign_attrs(model="a table")
