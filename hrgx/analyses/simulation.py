"""Data sets simulated from the priors and errors of a fit."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator

from hrgx.arrays import Array, Mask
from hrgx.context.fit_context import FitContext
from hrgx.context.measurements import find_limits, select_measurements
from hrgx.data.observations import Observations
from hrgx.errors import InputError
from hrgx.models.parameters import ParameterKey
from hrgx.stats.likelihoods.gaussian import skew_noise
from hrgx.stats.parameters import Tilt

ERROR_MODELS = ("fixed", "log-normal", "measured", "mixed", "truth")
_MAX_ATTEMPTS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulatedFit(FitContext):
    truth: Array  # the parameters at which the data were simulated

    def find_prior_tilts(self) -> dict[ParameterKey, Tilt]:
        """The truths of the bins are independent draws from the priors as they stand."""
        return {}


def get_assumed_errors(fit: FitContext) -> str:
    """Return the one of `ERROR_MODELS` that the likelihood of `fit` assumes."""
    return "log-normal" if fit.options.likelihood_type.is_logarithmic else "fixed"


def _find_relative(fit: FitContext, errors: str) -> Mask:
    """Return which of the fit's rows have errors that scale with the value. Lattice data and zeros never do."""
    rows, masks = fit.problem.rows, []
    if errors != "log-normal" or not fit.options.likelihood_type.is_logarithmic:
        return np.isin(rows, list(fit.plan.binned_rows)) & (fit.observations.value[rows] != 0) & (errors != "fixed")
    for block in fit.problem.blocks:  # exactly the data of which the likelihood takes the logarithm
        masks.append(np.ravel(getattr(block.likelihood, "is_log_datum", np.zeros(len(block.rows), bool))))
    return np.concatenate(masks)


def _simulate_data(fit: FitContext, theta: Array, errors: str, scatter: float, rng: Generator) -> Observations | None:
    """Return None if the model is undefined at `theta`, or if relative errors are undefined there."""
    template, rows = fit.observations, fit.problem.rows
    sigma_th = fit.plan.parameter_map.map_nuisance(["sigma_th"]).get("sigma_th")
    get_offset = cache(lambda name: sigma_th(theta) * rng.standard_normal()) if sigma_th else None
    with np.errstate(all="ignore"):
        truth = fit.predict_data(fit.append_marginalised_radii(theta[None]), get_offset)[0, rows]
    value, is_relative = template.value[rows], _find_relative(fit, errors)
    if not np.isfinite(truth).all() or (truth[is_relative] == 0).any():
        return None

    def rescale_errors(new_value: Array) -> Observations:
        numbers = np.array([template.value, template.stat, template.sys])
        numbers[2 if errors == "mixed" else 1 :, rows[is_relative]] *= abs(new_value[is_relative] / value[is_relative])
        return replace(template, value=numbers[0], stat=numbers[1], sys=numbers[2])

    measurements = select_measurements(rescale_errors(truth), rows, fit.plan.is_positive)
    noise = np.linalg.cholesky(measurements.covariance) @ rng.standard_normal(len(rows))
    noise = skew_noise(noise, np.diag(measurements.covariance), measurements.side_variances)
    noise += fit.problem.draw_nuisance_noise(theta, truth, rng)
    measured = truth + scatter * noise
    if errors == "log-normal":
        if (truth[is_relative] <= 0).any():
            return None
        measured[is_relative] = truth[is_relative] * np.exp(scatter * noise[is_relative] / truth[is_relative])
    observations = rescale_errors(truth if errors == "truth" else measured)
    observations.value[rows] = measured
    return observations


def simulate_fit(template: FitContext, label: str, errors: str, scatter: float, rng: Generator) -> SimulatedFit:
    """Draw parameters from the priors of `template`, and simulate data there with its errors.

    Invalid data, such as a negative yield, are drawn again together with their parameters. That selects on the data
    alone, so it leaves the posterior of the accepted data sets unchanged.
    """
    rows = template.problem.rows
    for row in rows[find_limits(template.observations)[rows]][:1]:
        limit = template.observations.data[row]
        raise InputError(f"An upper limit does not say how data scatter, so it cannot be simulated. Leave out {limit}.")
    reason = "The model has no value there."
    for _ in range(_MAX_ATTEMPTS):
        theta = template.problem.compute_prior_quantiles(rng.uniform(size=len(template.plan.keys)))
        if (observations := _simulate_data(template, theta, errors, scatter, rng)) is not None:
            try:
                FitContext(template.options, observations).check_data()
            except InputError as error:
                reason = str(error)
            else:
                return SimulatedFit(template.options, observations, label, truth=theta)
    raise InputError(f"None of {_MAX_ATTEMPTS} prior draws gave data that can be fitted; narrow the priors. {reason}")
