"""Quantities derived from the parameters of a result: at each draw, or as a value with an error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import InputError, format_list, issue_fit_warning
from hrgx.labels import Coordinates
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, get_sample_dims, read_models
from hrgx.results.mapping import evaluate_draws, map_datasets
from hrgx.results.mixture import expose_variant_settings
from hrgx.results.rows import iterate_labelled_fits
from hrgx.results.summary_text import format_title
from hrgx.seeds import derive_generator
from hrgx.sweeps.outputs import Field, FitOutput

# Maps a fit and full parameter vectors (*points, parameters) to values (..., *points).
DerivedFunction = Callable[[StoredFit, Array], Array]

_RELATIVE_STEP = 1e-3  # of each parameter's error
_VOLUME_DRAW_COUNT = 4000


def reject_undefined(values: Array, names: Sequence[str], region_labels: Sequence[str]) -> Array:
    """Return `values` (regions, names, *points), with NaN at all points of an entry that is undefined at any.

    The other draws alone would be a biased sample. Warn of such entries; raise InputError if a name has no other.
    """
    counts = np.isnan(values).reshape(*values.shape[:2], -1).sum(axis=-1)
    if not (is_undefined := counts > 0).any():
        return values
    point_count = values[0, 0].size

    def describe_entry(row: int, column: int) -> str:
        name = names[column] + f" in {region_labels[row]}" * (len(region_labels) > 1)
        if counts[row, column] < point_count:
            return (
                f"{name} is undefined at {counts[row, column]} of {point_count} points: the gas has no value there, as "
                "when added nuclei condense, or the draws are masked. Narrow the priors, or fit with .with_nuclei()."
            )
        return f"The fit does not determine {name}: it lacks the volume or the freeze-out, or the gas is undefined."

    for column in np.flatnonzero(is_undefined.all(axis=0))[:1]:
        raise InputError(describe_entry(0, column))
    entries = np.argwhere(is_undefined)
    labels = format_list(f"{names[column]} in {region_labels[row]}" for row, column in entries)
    issue_fit_warning(
        f"These derived values are undefined, and are set to NaN: {labels}.", [describe_entry(*entries[0])]
    )
    values[is_undefined] = np.nan
    return values


def _propagate_error(fit: StoredFit, function: DerivedFunction) -> tuple[Array, Array]:
    """Return `function` at a best fit, and its error from the covariance of the parameters, to first order."""
    labels = fit.dataset["parameter"].values[fit.layout.get_key_indices(fit.plan.keys)]
    covariance = fit.dataset["parameter_covariance"].sel(parameter=labels, parameter2=labels).values
    count, (low, high) = len(labels), fit.problem.bounds
    best = np.where(np.isnan(fit.full_theta[:count]), fit.read_by_parameter("best"), fit.full_theta[:count])
    steps = np.diag(_RELATIVE_STEP * np.minimum(np.sqrt(np.diag(covariance)), high - low))
    upper, lower = (best + steps).clip(low, high), (best - steps).clip(low, high)
    points = fit.append_marginalised_radii(np.vstack([best, upper, lower]))
    if fit.plan.parameter_map.marginalised:  # a volume that was integrated out has an error even at fixed parameters
        rng = derive_generator(0, "volumes")
        points = np.vstack([points, fit.append_marginalised_radii(np.tile(best, (_VOLUME_DRAW_COUNT, 1)), rng)])
    value, above, below, volume_draws = np.split(function(fit, points), [1, 1 + count, 1 + 2 * count], axis=-1)
    widths = np.diag(upper - lower)
    jacobian = (above - below) / np.where(widths > 0, widths, 1)
    variance = ((jacobian @ covariance) * jacobian).sum(axis=-1)
    return value[..., 0], np.sqrt(variance.clip(0) + (volume_draws.var(axis=-1) if volume_draws.size else 0))


@dataclass(frozen=True)
class _DerivedTask:
    function: DerivedFunction
    model: Model | None
    with_error: bool

    def _evaluate_stored(self, fit: StoredFit) -> Array:
        return self.function(fit, fit.full_theta)

    def _compute_columns(self, dataset: xr.Dataset) -> dict[str, Array]:
        if self.with_error and "log_prob" not in dataset:
            value, error = _propagate_error(StoredFit.from_dataset(dataset, self.model), self.function)
            return {"value": value, "error": error}
        values = evaluate_draws(dataset, self.model, self._evaluate_stored)
        if not self.with_error:
            return {"value": values}
        axes = tuple(range(-len(get_sample_dims(dataset)), 0))
        return {"value": values.mean(axis=axes), "error": values.std(axis=axes, ddof=1)}

    def __call__(self, dataset: xr.Dataset) -> FitOutput:
        try:
            return FitOutput(self._compute_columns(dataset))
        except InputError as error:
            title = format_title(next(iterate_labelled_fits(dataset))[0])
            return FitOutput(error=f"{title}: {error}".removeprefix(": "), exception=error)


def map_derived(
    result: xr.Dataset,
    function: DerivedFunction,
    field: Field,
    coords: Coordinates,
    model: Model | None,
    with_error: bool,
) -> xr.Dataset:
    """Return `value` over the dimensions of `field` and the draws of a validated `result`, or `value` and `error`.

    The error is a posterior's standard deviation, or is propagated from a best fit's covariance.
    """
    read_models(expose_variant_settings(result), model)
    sample_dims = get_sample_dims(result)
    fields = {"value": field._replace(dims=(*field.dims, *sample_dims))}
    if with_error:
        is_posterior = "log_prob" in result
        if is_posterior and np.prod([result.sizes[dim] for dim in sample_dims]) < 2:
            raise InputError("with_error needs several draws of a posterior, but `result` holds one.")
        error_name = "posterior standard deviation" if is_posterior else "error from the covariance of the parameters"
        fields = {"value": field, "error": field._replace(long_name=error_name)}
    return map_datasets(result, _DerivedTask(function, model, with_error), fields, coords)
