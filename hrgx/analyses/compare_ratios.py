"""A posterior against all ratios of its fitted yields, and against their principal components."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import xarray as xr

from hrgx.analyses.ratio_space import RatioSpace
from hrgx.arrays import Array
from hrgx.labels import build_variable
from hrgx.models.parameters import Role
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, require_posterior
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_fits
from hrgx.results.validation import validate_result
from hrgx.sweeps.outputs import Field, FitOutput, get_fields

_LEVELS = (0.025, 0.16, 0.5, 0.84, 0.975)
_STAGES = ("prior", "burn-in", "posterior")
_MAX_DRAWS = 4096  # per stage


@dataclass(frozen=True)
class _RatioComparison:
    value: Annotated[Array, Field("measured ratio", ("bins", "ratio"))]
    error: Annotated[Array, Field("standard deviation of the measured ratio", ("bins", "ratio"))]
    predicted: Annotated[Array, Field("quantile of the model's ratio", ("bins", "ratio", "stage", "level"))]
    component_error: Annotated[Array, Field("standard deviation of the data's principal component", ("bins", "pc"))]
    component: Annotated[Array, Field("quantile of the model's principal component", ("bins", "pc", "stage", "level"))]
    chi2_ndf: Annotated[float, Field("chi-squared per degree of freedom over all ratios: posterior mean")]
    chi2_ndf_sd: Annotated[float, Field("its posterior standard deviation")]


def _compare_fit(space: RatioSpace, fit: StoredFit) -> FitOutput:
    rng, parameter_map, count = np.random.default_rng(0), fit.plan.parameter_map, len(fit.plan.keys)
    prior_draws = fit.problem.compute_prior_quantiles(rng.random((_MAX_DRAWS, count)))
    stages = [prior_draws, fit.read_by_parameter("burn_in"), fit.theta]
    stages = [rng.permutation(theta.reshape(-1, count))[:_MAX_DRAWS] for theta in stages]
    # A marginalised volume cancels from the ratios, so any radius serves.
    padding = (0, 0), (0, len(parameter_map.marginalised))
    predictions = [fit.predict_data(np.pad(theta, padding, constant_values=1)) for theta in stages]
    value, error, component_error = map(space.allocate_table, ("ratio", "ratio", "pc"))
    predicted, component = (space.allocate_table(dim, len(_STAGES), len(_LEVELS)) for dim in ("ratio", "pc"))
    pulls = []
    for item in space.iterate_bins(fit):
        ratio_cells, component_cells = (item.bin_index, item.ratio_indices), (item.bin_index, slice(len(item.rows) - 1))
        measured = np.exp(item.compute_log_ratios(fit.observations.value))
        value[ratio_cells], error[ratio_cells] = measured, measured * item.components.scale
        component_error[component_cells] = item.components.eigenvalues**0.5
        for stage, yields in enumerate(predictions):
            ratios = np.exp(item.compute_log_ratios(yields))
            predicted[(*ratio_cells, stage)] = np.nanquantile(ratios, _LEVELS, axis=0).T
            component[(*component_cells, stage)] = np.nanquantile(item.compute_scores(yields), _LEVELS, axis=0).T
        pulls.append((ratios / measured - 1) / item.components.scale)  # of the last stage, the posterior
    input_count = sum(parameter_map.specs[key.name].role is Role.INPUT for key in fit.plan.keys)
    ndf = sum(pull.shape[1] for pull in pulls) - input_count
    chi2_ndf = (np.hstack(pulls) ** 2).sum(axis=1) / ndf if ndf > 0 else np.array([np.nan])
    record = _RatioComparison(value, error, predicted, component_error, component, chi2_ndf.mean(), chi2_ndf.std())
    return FitOutput.from_records(record)


def compare_ratios(result: xr.Dataset, *, model: Model | None = None) -> xr.Dataset:
    """Compare a posterior with every ratio of its fitted yields, and with their principal components; lazy if it is.

    `predicted` and `component` hold quantiles for the prior, the burn-in and the posterior; the data's components are
    zero. `chi2_ndf` is the posterior mean of a chi-squared that counts all ratios as if they were independent, over
    their number less that of the free parameters. It serves to compare with papers that quote it: the ratios are
    correlated, so it is no test of the fit. Like `chi2`, all leave out sigma_th. `model` is a user-defined model, which
    a result cannot store.
    """
    require_posterior(result := validate_result(result))
    space = RatioSpace.from_data(read_layout(result).data)
    coords = space.to_coords() | {"stage": build_variable("stage", _STAGES, "source of the draws")}
    coords["level"] = build_variable("level", _LEVELS, "cumulative probability")
    fields = get_fields(_RatioComparison, bins=space.bin_dims)
    return map_fits(result, partial(_compare_fit, space), fields, coords, model)
