"""The evidence of a posterior, and its dependence on the widths of the priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import check_integer
from hrgx.labels import build_variable
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, iterate_fits, read_settings, require_posterior
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_fits
from hrgx.results.validation import validate_result
from hrgx.seeds import derive_generator
from hrgx.stats.evidence import Estimate, estimate_log_evidence
from hrgx.stats.priors import Prior
from hrgx.sweeps.outputs import Field, FitOutput, get_fields

DEFAULT_EVALUATIONS = 16_000
_PRIOR_DIMS = ("prior", "prior_width")
_WIDTH_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)


@dataclass(frozen=True)
class Evidence:
    log_evidence: Annotated[float, Field("natural logarithm of the evidence")]
    log_evidence_error: Annotated[float, Field("Monte Carlo error of the log evidence")]
    log_evidence_by_prior: Annotated[Array, Field("log evidence with one parameter's priors rescaled", _PRIOR_DIMS)]


def estimate_subproblems(fit: StoredFit, evaluations: int) -> list[Estimate]:
    """Return the log evidence of each subproblem; that of the fit is their sum."""
    exact, estimates = not fit.settings.get("emulated"), []
    for indices, problem in fit.subproblems:
        rng = derive_generator(fit.settings["seed"], "evidence", fit.theta[0, 0, indices].tobytes())
        estimates.append(estimate_log_evidence(problem, fit.theta[..., indices], rng, evaluations, exact))
    return estimates


def _estimate_rescaling(priors: Sequence[Prior], draws: Array, factor: float) -> float:
    """Return the change in log evidence if each of `priors` had `factor` times its range; NaN if unknown."""
    if factor == 1:
        return 0.0
    grid = np.linspace(0, 1, 2001).clip(1e-12, 1 - 1e-12)
    quantiles = [prior.compute_quantile(grid) for prior in priors]
    levels = np.array([np.interp(*pair, grid) for pair in zip(draws.T, quantiles, strict=True)])
    if factor > 1:
        # Only a posterior that vanishes before the bounds of a flat prior is known to gain nothing from a wider one.
        margin = np.minimum(levels, 1 - levels) / levels.std(axis=1, keepdims=True)
        is_contained = all(prior.is_range for prior in priors) and (margin < 0.5).mean(axis=1).max() < 0.005
        return -len(priors) * np.log(factor) if is_contained else np.nan
    low = (np.median(levels, axis=1, keepdims=True) - factor / 2).clip(0, 1 - factor)
    is_inside = ((levels >= low) & (levels <= low + factor)).all(axis=0)
    return np.log(is_inside.mean()) - len(priors) * np.log(factor) if is_inside.sum() >= 200 else np.nan


def build_evidence(fit: StoredFit, names: Sequence[str], estimates: Sequence[Estimate]) -> Evidence:
    """`names` are the parameters whose priors are rescaled."""
    value, variance = np.sum(estimates, axis=0)
    # The factor on the prior of T shapes the posterior, but differs between models, so it must not count as evidence.
    value -= np.mean(fit.problem.compute_log_tilt(fit.theta))
    table = np.full((len(names), len(_WIDTH_FACTORS)), value)
    for indices, problem in fit.subproblems:
        draws = fit.theta[..., indices].reshape(-1, len(indices))
        for row, name in zip(table, names, strict=True):
            if columns := [column for column, parameter in enumerate(problem.parameters) if parameter.name == name]:
                priors = [problem.parameters[column].prior for column in columns]
                row += [_estimate_rescaling(priors, draws[:, columns], factor) for factor in _WIDTH_FACTORS]
    return Evidence(value, variance**0.5, table)


def build_prior_coords(results: Sequence[xr.Dataset]) -> dict[str, xr.Variable]:
    names = dict.fromkeys(name for result in results for name in read_layout(result).quantities)
    settings = (read_settings(fit) for result in results for fit in iterate_fits(result))
    if all(name != "volume" for document in settings for name, *_ in document["priors"]):
        names.pop("volume", None)
    return {
        "prior": build_variable("prior", list(names), "parameter"),
        "prior_width": build_variable("prior_width", _WIDTH_FACTORS, "factor on its range"),
    }


def check_evaluations(evaluations: int) -> None:
    check_integer("evaluations", evaluations, 200, 10**6)


def _compute_evidence(names: Sequence[str], evaluations: int, fit: StoredFit) -> FitOutput:
    return FitOutput.from_records(build_evidence(fit, names, estimate_subproblems(fit, evaluations)))


def evidence(result: xr.Dataset, *, evaluations: int = DEFAULT_EVALUATIONS, model: Model | None = None) -> xr.Dataset:
    """Return the `log_evidence` of a posterior, with normalised priors, and its error; lazy if the result is.

    `log_evidence_by_prior` is its value if the priors of one parameter, in all bins, had `prior_width` times their
    range. That is NaN where the draws do not determine it, as for a wider range when the posterior reaches a bound.
    The model is evaluated at `evaluations` points, and a few thousand more, for each independent subproblem. A
    result that was sampled with an emulator gives the evidence of the exact model.
    """
    require_posterior(result := validate_result(result))
    check_evaluations(evaluations)
    coords = build_prior_coords([result])
    function = partial(_compute_evidence, coords["prior"].values.tolist(), evaluations)
    return map_fits(result, function, get_fields(Evidence), coords, model)
