"""Chi-squared profiles over one or two parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import InputError, check_choice
from hrgx.labels import build_variable
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_fits
from hrgx.results.validation import validate_result
from hrgx.stats.cost import split_points
from hrgx.stats.optimize import find_modes, minimise_cost
from hrgx.sweeps.outputs import Field, FitOutput, get_fields
from hrgx.units import convert_units

MAX_POINTS = 40_000


@dataclass(frozen=True)
class _Profile:
    chi2: Annotated[Array, Field("profile chi-squared", ("steps",))]
    delta_chi2: Annotated[Array, Field("rise above the best fit", ("steps",))]


def _scan_profile(requested: Mapping[str, Array | None], point_count: int, fit: StoredFit) -> FitOutput:
    fit = fit if "sigma_th" in requested else fit.drop_model_error()
    problem, transform, best_theta = fit.problem, fit.problem.transform, fit.read_by_parameter("best")
    labels, grids = [fit.layout.get_label(key) for key in fit.plan.keys], {}
    best = minimise_cost(problem, transform.to_search(best_theta[None])).select_rows(0)
    errors = np.diagonal(transform.invert_precision(best.precision)) ** 0.5
    limits = (best.u + np.array([[-4], [4]]) * errors).clip(transform.low, transform.high)
    default_low, default_high = transform.from_search(limits)
    for label, grid in requested.items():
        check_choice("free parameter", label, labels)
        prior = problem.parameters[index := labels.index(label)].prior
        if grid is not None and (grid.min() < prior.low or grid.max() > prior.high):
            raise InputError(f"The scan of {label} leaves its range, {prior}. Fit with wider priors.")
        grids[label] = np.linspace(default_low[index], default_high[index], point_count) if grid is None else grid
    mesh, scanned = np.stack(np.meshgrid(*grids.values(), indexing="ij"), axis=-1), list(map(labels.index, grids))
    theta = np.tile(best_theta, (mesh[..., 0].size, 1))
    theta[:, scanned] = mesh.reshape(len(theta), -1)
    target, frozen = transform.to_search(theta), np.isin(np.arange(len(labels)), scanned)
    cost = np.full(len(theta), np.inf)
    # Each point is minimised from every mode, so that the profile follows the global minimum.
    modes = find_modes(problem, np.random.default_rng(0)).select_rows(0)
    for start in (best.u, *modes.u[np.isfinite(modes.cost)][1:]):
        for rows in split_points(problem, len(target)):
            points = np.where(frozen, target[rows], start)
            coarse = minimise_cost(problem, points, frozen=frozen, soft=True, tolerance=0.02, anchor=start)
            cost[rows] = np.minimum(cost[rows], minimise_cost(problem, coarse.u, frozen=frozen).cost)
    delta_chi2 = np.where(np.isfinite(cost), cost - best.cost, np.nan).reshape(mesh.shape[:-1])
    return FitOutput.from_records(_Profile(delta_chi2 + float(fit.dataset["chi2"]), delta_chi2), grids)


def profile(
    result: xr.Dataset,
    parameters: str | Sequence[str] | Mapping[str, Any],
    *,
    points: int = 41,
    model: Model | None = None,
) -> xr.Dataset:
    """Return chi-squared over one or two parameters, minimised over all others, for a best fit or a posterior.

    `parameters` are labels such as "T" or "T[0-5]", each scanned at `points` values over four errors either side, or
    a dict of labels and values. The result has `chi2` and `delta_chi2` over `<label>_step`, and the values as
    coordinates. A prior that is not flat, and the normalisation that sigma_m changes, count as penalties. sigma_th is
    0, as for `chi2`, unless it is scanned.
    """
    result = validate_result(result)
    labels = [parameters] if isinstance(parameters, str) else list(dict.fromkeys(parameters))
    if len(labels) not in (1, 2):
        raise InputError(f"A profile is over one parameter or two, got {len(labels)}.")
    layout, grids, fields, coords = read_layout(result), {}, {}, {}
    names = {layout.get_label(key): key.name for key in layout.keys}
    for label in labels:
        check_choice("free parameter", label, names)
        values = parameters[label] if isinstance(parameters, Mapping) else None
        grids[label] = None if values is None else np.ravel(convert_units(names[label], values))
    sizes = {label: points if grid is None else len(grid) for label, grid in grids.items()}
    if not 0 < math.prod(sizes.values()) <= MAX_POINTS:
        raise InputError(f"A profile takes from 1 to {MAX_POINTS} points.")
    for label, size in sizes.items():
        dim, quantity = f"{label}_step", layout.quantities[names[label]]
        fields[label] = Field(quantity.long_name, (dim,), quantity.units)
        coords[dim] = build_variable(dim, np.arange(size), "step of the scan")
    fields = get_fields(_Profile, steps=list(coords)) | fields
    return map_fits(result, partial(_scan_profile, grids, points), fields, coords, model).set_coords(labels)
