"""Chi-squared fits. Fits that differ only in their measured values are minimised together, as one batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.checkpoint import CheckpointStore
from hrgx.context.fit_context import FitContext
from hrgx.context.options import Sequential
from hrgx.context.plan import FitPlan
from hrgx.context.resolver import RADIUS_FORMULA, VOLUME_FORMULA, Tie
from hrgx.errors import format_list
from hrgx.files import PathLike
from hrgx.fitting.best_fit import describe_best_fits, get_rejection_warning
from hrgx.fitting.data_checks import warn_about_data
from hrgx.labels import build_variable
from hrgx.models.parameters import ParameterKey
from hrgx.models.protocol import Model
from hrgx.results.format import build_result_schema, write_result
from hrgx.results.layout import Layout
from hrgx.results.records import CovarianceRecord
from hrgx.stats.cost import differentiate_function
from hrgx.stats.profiles import compute_profile_errors
from hrgx.sweeps.outputs import Field, FitOutput, get_fields
from hrgx.sweeps.runner import Fits, Progress, SweepTask, run_sweep
from hrgx.sweeps.sweep import Data, Sweep, group_fits_by_structure, stack_fits

_SEARCH_SEED = 0  # fixed, so that a fit is repeatable
_MAX_BATCH_ELEMENTS = 2_000_000
_ERROR_SUFFIXES = {
    "_error": "error of the {}",
    "_error_minus": "profile error below the {}",
    "_error_plus": "profile error above the {}",
}


def _propagate_covariance(fit: FitContext, best: Array, covariance: Array) -> Array:
    """Propagate `covariance` (fits, d, d) from search coordinates to the reported values."""
    transform = fit.problem.transform

    def compute_reported(u: Array) -> Array:
        return fit.plan.compute_reported(fit.append_marginalised_radii(transform.from_search(u)))

    values, jacobian = differentiate_function(compute_reported, transform, transform.to_search(best), 1e-5)
    covariance = jacobian.mT @ covariance @ jacobian
    # The error of a marginalised volume would lack the part that cancels from the ratios.
    first_volume = values.shape[-1] - len(fit.plan.parameter_map.marginalised)
    covariance[:, first_volume:], covariance[:, :, first_volume:] = np.nan, np.nan
    return covariance


def _convert_size_errors(plan: FitPlan, best: Array, errors: Array) -> None:
    """In the profile `errors` (fits, 2, reported keys), fill in a volume's from its radius's, or the reverse."""
    parameter_map, keys = plan.parameter_map, plan.reported_keys
    limits = best[:, None] + np.array([[-1], [1]]) * errors[..., : best.shape[1]]
    shifts = abs(parameter_map.derived_map(limits) - parameter_map.derived_map(best[:, None]))
    for column, (key, source) in enumerate(parameter_map.derived.items()):
        if not isinstance(source, Tie) or source.formula not in (RADIUS_FORMULA, VOLUME_FORMULA):
            continue
        if isinstance(source.arguments[0], ParameterKey):
            errors[..., keys.index(key)] = shifts[..., column]


@dataclass(frozen=True, eq=False)
class _FitTask(SweepTask):
    layout: Layout

    def split_batches(self, fits: Fits) -> Iterator[Sequence[int]]:
        for group in group_fits_by_structure(fits):
            fit = fits[group[0]]
            elements_per_fit = (len(fit.plan.keys) + 8) ** 2 * len(fit.observations.data) + len(self.layout.data) ** 2
            batch_size = 1 if fit.plan.offset_names else max(1, _MAX_BATCH_ELEMENTS // elements_per_fit)
            yield from (group[start : start + batch_size] for start in range(0, len(group), batch_size))

    def run_batch(self, fits: Fits, store: CheckpointStore, progress: Progress) -> Iterator[FitOutput]:
        batch = stack_fits(fits)
        modes, exact = batch.find_modes(_SEARCH_SEED), batch.drop_model_error()
        layout, plan, keys, best = self.layout, batch.plan, batch.plan.reported_keys, batch.get_best_theta(modes)
        covariance, is_bounded = np.zeros((*best.shape, best.shape[1])), np.zeros(best.shape, bool)
        profile_errors = np.full((len(best), 2, len(keys)), np.nan)
        for (indices, problem), minima in zip(batch.subproblems, modes, strict=True):
            best_mode = minima.select_rows(np.s_[:, 0])
            covariance[:, indices[:, None], indices] = problem.transform.invert_precision(best_mode.precision)
            profile_errors[..., indices], reaches_bound = compute_profile_errors(problem, best_mode)
            is_bounded[:, indices] = reaches_bound.any(axis=1)
        covariance = _propagate_covariance(batch, best, covariance)
        reported = plan.compute_reported(batch.append_marginalised_radii(best[:, None]))[:, 0]
        columns = layout.split_by_name(plan, reported.T)
        _convert_size_errors(plan, best, profile_errors)
        errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)), profile_errors[:, 0], profile_errors[:, 1]
        for suffix, error in zip(_ERROR_SUFFIXES, errors, strict=True):
            columns |= layout.split_by_name(plan, error.T, suffix)
        covariance = layout.align_parameters(keys, layout.align_parameters(keys, covariance.T).swapaxes(0, 1))
        exact_modes = modes if exact is batch else exact.find_modes(_SEARCH_SEED)
        for index, record in enumerate(describe_best_fits(batch, layout, best, exact, exact_modes)):
            if labels := [layout.get_label(keys[column]) for column in np.flatnonzero(is_bounded[index])]:
                note = f"A bound of its range or of the model cuts short the profile error of {format_list(labels)}."
                record = replace(record, notes=f"{record.notes}\n{note}".lstrip())
            parameters = {name: column[..., index] for name, column in columns.items()}
            warning = get_rejection_warning(record) and fits[index].prefix_label(get_rejection_warning(record))
            yield FitOutput.from_records(record, CovarianceRecord(covariance[..., index]), parameters, warning=warning)


def fit_sweep(sweep: Sweep, checkpoint: PathLike | None = None) -> xr.Dataset:
    layout, fields = Layout.from_sweep(sweep), dict[str, Field]()
    for suffix, template in _ERROR_SUFFIXES.items():
        fields |= layout.get_parameter_fields((), suffix, template)
    coords = {"parameter2": build_variable("parameter2", [layout.get_label(key) for key in layout.keys], "parameter")}
    schema = build_result_schema(sweep, layout, fields | get_fields(CovarianceRecord), coords)
    warn_about_data(sweep)
    build_dataset = partial(write_result, sweep, layout, schema, {})
    return run_sweep(_FitTask(layout), sweep, schema, CheckpointStore.open(checkpoint), build_dataset)


def fit(
    data: Data,
    model: Model | None = None,
    *,
    likelihood: str = "log-normal",
    basis: str = "yields",
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    tied: Mapping[str, Any] | None = None,
    shared: Sequence[str] = (),
    components: int | None = None,
    sequential: Sequential = False,
    checkpoint: PathLike | None = None,
) -> xr.Dataset:
    """Return the global minimum of chi-squared, with the options of `calibrate`; lazy if the data are chunked.

    A flat prior is the search range, and any other prior that is passed adds its -2 log density as a penalty.
    `sigma_th` is 0 unless it is set.

    Returns
    -------
    xarray.Dataset
        Each parameter, with `<name>_error` from the covariance and `<name>_error_minus` and `<name>_error_plus` from
        the profile; `parameter_covariance`, `chi2`, `ndf`, `p_value` and `pull`. `notes` report any other minimum.
    """
    options: dict[str, Any] = {"likelihood": likelihood, "basis": basis, "priors": priors, "tied": tied}
    options |= {"shared": shared, "components": components, "sequential": sequential}
    return fit_sweep(Sweep.from_data(data, model, fixed, **options), checkpoint)
