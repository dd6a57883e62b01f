"""The effect of each species on a fit, from refits without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Mask
from hrgx.errors import InputError, check_choice, format_list
from hrgx.labels import build_variable
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, get_fit_dims
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_fits
from hrgx.results.validation import validate_result
from hrgx.stats.optimize import Minima, find_modes, minimise_cost
from hrgx.stats.problem import Problem
from hrgx.sweeps.outputs import LAZY_TEXT, Field, FitOutput, get_fields

_UNDETERMINED_WIDTHS = 10.0  # a direction is undetermined if its error would exceed this many prior widths
_SECONDARY_MODE_DELTA_CHI2 = 4.0


@dataclass(frozen=True)
class _Influence:
    pull: Annotated[Array, Field("data minus what the other data predict, in standard deviations", ("species",))]
    delta_chi2: Annotated[Array, Field("fall in chi-squared without the species", ("species",))]
    ndf: Annotated[Array, Field("degrees of freedom of that fall", ("species",))]
    notes: Annotated[list[str], Field("why a value is missing or doubtful", ("species",), dtype=LAZY_TEXT)]


class _Refit(NamedTuple):
    theta: Array
    is_undetermined: Mask
    delta_chi2: float
    ndf: int
    pull_sum: float  # positive if the omitted data lie above what the others predict
    secondary_mode_count: int  # further minima that fit the other data almost as well


def _minimise_from(problem: Problem, start: Array, frozen: Mask | bool = False) -> Minima:
    return minimise_cost(problem, start[None], frozen=frozen).select_rows(0)


def _find_undetermined(problem: Problem, u: Array, frozen: Mask) -> tuple[int, Mask]:
    """Return the number of undetermined directions at `u` with `frozen` fixed, and the parameters involved in them."""
    width, precision = problem.transform.width, _minimise_from(problem, u, True).precision * np.outer(~frozen, ~frozen)
    count = (np.linalg.eigvalsh(precision * np.outer(width, width)) < _UNDETERMINED_WIDTHS**-2).sum()
    return int(count), np.diagonal(problem.transform.invert_precision(precision)) > (_UNDETERMINED_WIDTHS * width) ** 2


def _compute_penalised_chi2(problem: Problem, theta: Array) -> float:
    """Return chi2 at `theta` (1, parameters), plus -2 log density of the priors that are more than a range."""
    priors = ((problem.parameters[index].prior, theta[0, index]) for index in problem.penalised_indices)
    return float(problem.compute_block_chi2(theta).sum() - 2 * sum(prior.compute_log_density(x) for prior, x in priors))


def _refit_without(problem: Problem, best: Array, rows: Sequence[int]) -> _Refit:
    """`best` is the maximum of `problem`, in search coordinates."""
    reduced = problem.marginalise_rows(rows)
    modes = find_modes(reduced, np.random.default_rng(0)).select_rows(0)
    local = _minimise_from(reduced, best)
    # Unless another minimum is better, staying in that of the full fit keeps the shifts meaningful.
    u = modes.u[0] if modes.cost[0] < local.cost - 0.01 else local.u
    # Both chi2 use the nuisance parameters of the reduced fit, or sigma_m would absorb an outlier.
    is_nuisance = np.array([parameter.is_nuisance for parameter in problem.parameters])
    full_u = _minimise_from(problem, np.where(is_nuisance, u, best), is_nuisance).u
    theta, full_theta = problem.transform.from_search(np.array([u, full_u]))[:, None]
    delta_chi2 = max(_compute_penalised_chi2(problem, full_theta) - _compute_penalised_chi2(reduced, theta), 0)
    full_count, was_undetermined = _find_undetermined(problem, best, is_nuisance)
    reduced_count, is_undetermined = _find_undetermined(reduced, best, is_nuisance)
    with np.errstate(divide="ignore", invalid="ignore"):
        pull_sum = np.nansum(problem.compute_conditional(theta)[0][0, np.isin(problem.rows, rows)])
    ndf = problem.rank - reduced.rank - (reduced_count - full_count)
    mode_count = int((modes.cost[1:] < modes.cost[0] + _SECONDARY_MODE_DELTA_CHI2).sum())
    return _Refit(theta[0], is_undetermined & ~was_undetermined, delta_chi2, ndf, pull_sum, mode_count)


def _convert_to_sigmas(chi2: float, ndf: int) -> float:
    """Return the two-sided Gaussian deviation with the same p-value."""
    from scipy.special import chdtrc, ndtri

    p = chdtrc(ndf, chi2)
    return float(-ndtri(p / 2) if p > 0 else np.sqrt(max(chi2 - (ndf - 1) * (1 + np.log(chi2 / ndf)), 0)))


def _compute_influence(groups: Sequence[Sequence[str]], fit: StoredFit) -> FitOutput:
    fit = fit.drop_model_error()  # which would absorb an outlier
    plan, best, starts = fit.plan, fit.read_by_parameter("best"), []
    for indices, problem in fit.subproblems:
        starts.append(_minimise_from(problem, problem.transform.to_search(best[indices])).u)
        best[indices] = problem.transform.from_search(starts[-1])
    shifts, notes = np.full((len(plan.reported_keys), len(groups)), np.nan), [""] * len(groups)
    pull, delta_chi2, ndf = np.full((3, len(groups)), np.nan)
    for column, names in enumerate(groups):
        theta, is_undetermined, refits = best.copy(), np.zeros(len(best), bool), []
        for (indices, problem), start in zip(fit.subproblems, starts, strict=True):
            if rows := [row for row in problem.rows if fit.observations.data[row].name in names]:
                refits.append(_refit_without(problem, start, rows))
                theta[indices], is_undetermined[indices] = refits[-1].theta, refits[-1].is_undetermined
        if not refits:
            notes[column] = "Not among the data of this fit."
            continue
        delta_chi2[column], ndf[column], pull_sum, mode_count = np.sum([refit[2:] for refit in refits], axis=0)
        if ndf[column] > 0:
            pull[column] = np.copysign(_convert_to_sigmas(delta_chi2[column], ndf[column]), pull_sum)
        shifts[:, column] = np.subtract(*plan.compute_reported(fit.append_marginalised_radii(np.array([best, theta]))))
        if len(undetermined := np.flatnonzero(is_undetermined)):
            shifts[undetermined, column], shifts[len(best) :, column] = np.nan, np.nan
            labels = [fit.layout.get_label(plan.keys[index]) for index in undetermined]
            notes[column] = f"The other data do not determine {format_list(labels)}."
        elif ndf[column] <= 0:
            notes[column] = "The other data do not predict it."
        elif mode_count:
            notes[column] = "The other data have several minima, so the shifts may be jumps between them."
    shift_arrays = fit.layout.split_by_name(plan, shifts, "_shift")
    return FitOutput.from_records(_Influence(pull, delta_chi2, ndf, notes), shift_arrays)


def leave_one_out(
    result: xr.Dataset,
    species: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    *,
    model: Model | None = None,
) -> xr.Dataset:
    """Refit a best fit or a posterior's maximum without each species in turn, in all its bins; lazy if the result is.

    Parameters
    ----------
    species
        The data to leave out, named as in the result's `datum_name`; by default each fitted one. A dict leaves out
        named groups, as in {"protons": ["p", "pbar"]}.

    Returns
    -------
    xarray.Dataset
        Along `species`: `delta_chi2`, by which chi-squared falls, with its `ndf`; `pull`, the same in standard
        deviations, positive if the data lie above what the others predict; and `T_shift`, `mu_B_shift` and so on,
        the value with the species minus that without. What the other data cannot determine is NaN, with `notes`.
        Like `chi2`, all are taken without sigma_th.
    """
    dims = get_fit_dims(result := validate_result(result))
    fitted_names = list(dict.fromkeys(result["datum_name"].values[result["fitted"].any(dims).values].tolist()))
    selection = fitted_names if species is None else [species] if isinstance(species, str) else species
    members = selection if isinstance(selection, Mapping) else {name: [name] for name in selection}
    groups = {str(label): [names] if isinstance(names, str) else names for label, names in members.items()}
    if not groups or not all(groups.values()):
        raise InputError("Name at least one species to leave out, and at least one in each group.")
    for name in (name for names in groups.values() for name in names):
        check_choice("fitted species", name, fitted_names)
    template = "shift that the species causes in the {}"
    fields = get_fields(_Influence) | read_layout(result).get_parameter_fields(("species",), "_shift", template)
    fields.pop("sigma_th_shift", None)
    if "R" not in result:  # a marginalised volume
        fields.pop("volume_shift", None)
    coords = {"species": build_variable("species", list(groups), "species left out")}
    return map_fits(result, partial(_compute_influence, list(groups.values())), fields, coords, model)
