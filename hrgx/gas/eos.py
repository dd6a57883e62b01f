"""Equation-of-state tables: lazy grids, and trajectories of fixed entropy per baryon."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices
from hrgx.errors import InputError
from hrgx.gas.bulk import BulkResponse
from hrgx.gas.grids import get_dimension_name, parse_parameter
from hrgx.physics.definitions import Evaluation
from hrgx.physics.status import NO_SOLUTION, OK, OUT_OF_RANGE

_POINTS_PER_TASK = 50_000  # about a second of work, and a few MB
_MAX_MU_B = 2048.0  # MeV


def chunk_parameters(parameters: Mapping[str, Any], chunks: Mapping[str, int] | None, cost: int = 1) -> dict[str, Any]:
    """Return `parameters` as Dask arrays with `chunks`, by default sized for points of this relative `cost`."""
    columns = {name: parse_parameter(name, value) for name, value in parameters.items()}
    arrays = [column for column in columns.values() if isinstance(column, xr.DataArray)]
    sizes = {dim: size for array in arrays for dim, size in array.sizes.items()}
    chunk_sizes: dict[Any, Any]
    if chunks is None:
        chunk_sizes = {dim: size for array in arrays for dim, size in array.chunksizes.items()}
        budget = _POINTS_PER_TASK // cost
        for dim, size in reversed(sizes.items()):
            length = max(chunk_sizes[dim]) if dim in chunk_sizes else math.ceil(size / math.ceil(size / budget or 1))
            chunk_sizes.setdefault(dim, length or -1)
            budget = max(budget // max(length, 1), 1)
    else:
        chunk_sizes = {name if name in sizes else get_dimension_name(name): size for name, size in chunks.items()}
        if unknown_dims := set(chunk_sizes) - set(sizes):
            raise InputError(f"chunks names {unknown_dims.pop()!r}, but the table's dimensions are {list(sizes)}.")
    return {
        name: column.chunk({dim: chunk_sizes.get(dim, -1) for dim in column.dims}) if column.ndim else column
        for name, column in columns.items()
    }


def evaluate_isentrope(response: BulkResponse, points: Array) -> Evaluation:
    """Evaluate `response` at `points` whose mu_B column holds the entropy per baryon instead."""
    from scipy.optimize.elementwise import find_root

    column = response.inputs.index("mu_B")
    densities = BulkResponse(response.options, response.inputs, ("baryon_density", "entropy_density"), scaled=False)
    target, points = points[:, column], points.copy()
    is_valid = np.isfinite(target) & (target != 0)

    def compute_mismatch(mu_B: Array, rows: Indices) -> Array:
        """Return a function of n_B / s that increases with mu_B and is 0 at the target."""
        points[rows, column] = np.where(abs(mu_B) < _MAX_MU_B, mu_B, np.nan)  # the ends are slow to evaluate
        baryon_density, entropy_density = densities(points[rows]).T
        with np.errstate(all="ignore"):
            mismatch = np.arcsinh(np.sign(target[rows]) * (baryon_density / entropy_density * target[rows] - 1))
        # The gas is undefined only far from mu_B = 0, so the sign of mu_B continues the function there.
        return np.where(np.isfinite(mismatch), mismatch, np.copysign(1e3, mu_B))

    rows, tolerances = np.flatnonzero(is_valid), {"fatol": 1e-11, "xrtol": 1e-13}
    root = find_root(compute_mismatch, (-_MAX_MU_B, _MAX_MU_B), args=(rows,), tolerances=tolerances)
    # A remaining mismatch is a jump at a phase transition, or a target beyond the range of the gas.
    is_solved = is_valid.copy()
    is_solved[is_valid] = abs(root.f_x) <= 1e-8
    points[is_valid, column] = root.x
    points[~is_solved, column] = 0
    values, solved, status = response.evaluate_points(points)
    status[~is_solved & (status == OK)] = NO_SOLUTION
    status[~is_valid] = OUT_OF_RANGE
    values[status != OK] = solved[status != OK] = np.nan
    return Evaluation(values, solved, status)
