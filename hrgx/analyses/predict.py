"""Predictions from a posterior or a best fit, for measured or unmeasured quantities."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, Literal, overload

import numpy as np
import xarray as xr

from hrgx.analyses.derived import map_derived, reject_undefined
from hrgx.analyses.feed_down_convention import FeedDownArgument, Part, label_feed_down, multiply_parts, resolve_parts
from hrgx.arrays import Array
from hrgx.context.plan import OffsetFunction
from hrgx.data.observations import Datum
from hrgx.errors import InputError, format_list, issue_fit_warning
from hrgx.labels import build_variable
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, read_models
from hrgx.results.layout import read_layout
from hrgx.results.mixture import expose_variant_settings
from hrgx.results.validation import validate_result
from hrgx.sweeps.outputs import Field

Species = str | Sequence[str] | None


def _get_offset_function(fit: StoredFit, model_error: bool) -> OffsetFunction | None:
    return cache(fit.get_offset) if model_error and fit.has_model_error else None


def _predict_data(model_error: bool, fit: StoredFit, full_theta: Array) -> Array:
    removed_bins = {region.centrality for region in set(fit.plan.regions) - set(fit.selected_regions)}
    removed_bins -= {region.centrality for region in fit.selected_regions}
    weights = fit.plan.binning.weights
    data = [datum for datum in fit.observations.data if not removed_bins & set(weights.get(datum.centrality, ()))]
    values = fit.plan.predict_data(data, full_theta, get_offset=_get_offset_function(fit, model_error))
    is_missing = np.isnan(values).reshape(-1, len(data))
    if (is_partial := is_missing.any(axis=0) & ~is_missing.all(axis=0)).any():
        labels = format_list(data[row] for row in np.flatnonzero(is_partial))
        issue_fit_warning("These predictions are NaN, since they are undefined at some of the draws:", [labels])
        values[..., is_partial] = np.nan
    return fit.layout.align_data(data, np.moveaxis(values, -1, 0))


def _predict_species(parts: Mapping[str, list[Part]], model_error: bool, fit: StoredFit, full_theta: Array) -> Array:
    if not fit.plan.regions:
        raise InputError("A fit to lattice data alone has no freeze-out to predict yields at.")
    fitted_bins = list(dict.fromkeys(region.centrality for region in fit.selected_regions))
    bins, get_offset, rows = fit.layout.bins or fitted_bins[:1], _get_offset_function(fit, model_error), []
    for label in fitted_bins:
        data = [Datum(part.name, label, part.feed_down) for item in parts.values() for part in item]
        part_values = fit.plan.predict_data(data, full_theta, strict=True, get_offset=get_offset)
        rows.append(multiply_parts(parts, np.moveaxis(part_values, -1, 0)))
    values = np.full((len(bins) or 1, len(parts), *full_theta.shape[:-1]), np.nan)
    if rows:
        values[list(map(bins.index, fitted_bins))] = reject_undefined(np.array(rows), list(parts), fitted_bins)
    return values if fit.layout.bins else values[0]


def describe_prediction(models: Sequence[Model], names: Sequence[str], has_model_error: bool) -> dict[str, str]:
    """Return the attributes that say how a prediction was made."""
    data = [Datum(name) for name in names]
    return {
        "model": "; ".join(dict.fromkeys(repr(model.adapt_to_data(data)) for model in models)),
        "model_error": "sigma_th included" if has_model_error else "not included",
    }


@overload
def predict(
    result: xr.Dataset, species: Species = None, *, with_error: Literal[False] = False, **options: Any
) -> xr.DataArray: ...
@overload
def predict(
    result: xr.Dataset, species: Species = None, *, with_error: Literal[True], **options: Any
) -> xr.Dataset: ...
def predict(  # type: ignore[misc]
    result: xr.Dataset,
    species: Species = None,
    *,
    feed_down: FeedDownArgument = None,
    with_error: bool = False,
    model_error: bool = True,
    model: Model | None = None,
) -> xr.DataArray | xr.Dataset:
    """Return yields and ratios for each draw of a posterior, or at a best fit; lazy if the result is.

    One gas serves for all `species`: the fit's, with light nuclei if any is asked for. The attribute `model` names
    it. A quantity that is undefined at some draws raises InputError; in a sweep, that fit is NaN, with a warning.

    Parameters
    ----------
    species
        Species, sums, ratios and products, or "all" for the whole hadron list. By default the result's data, along
        `datum`, each with its own feed-down.
    feed_down
        One setting, or a dict by species. By default, that with which each species or its antiparticle was measured;
        "strong+em" if it was not, or if the fits of a sweep differ. The coordinate `feed_down` says which was used.
    with_error
        Return a Dataset of `value` and `error`: the mean and standard deviation of a posterior, or the best value and
        the error propagated from the covariance of the parameters.
    model_error
        Include the model's own error, if the posterior has `sigma_th`. The attribute `model_error` says whether it is
        included. With False, a draw is the model's value at that draw's parameters.
    model
        The user-defined model of the fit, which a result cannot store. A different gas is an error.
    """
    result, names = validate_result(result), list[str]()
    models, model_error = read_models(expose_variant_settings(result), model), model_error and "model_offset" in result
    suffix = ", with the model's error" * model_error
    species = species.values.tolist() if isinstance(species, xr.DataArray) else species
    if species is None:
        if feed_down:
            raise InputError("The data have their own feed-down. To choose another, also name the species.")
        field = Field(f"prediction for the datum{suffix}", ("datum",))
        table = map_derived(result, partial(_predict_data, model_error), field, {}, model, with_error)
        table = table.assign_coords(feed_down=result["feed_down"].variable)
    else:
        if not (requested := [species] if isinstance(species, str | int) else list(species)):
            raise InputError("species is empty. Name at least one, or omit it to predict the data.")
        names = list(dict.fromkeys(models[0].resolve_names(None if requested == ["all"] else requested)))
        parts = resolve_parts(result, models[0], names, feed_down)
        field = Field(f"predicted yield or ratio{suffix}", (*read_layout(result).bin_dims, "species"))
        coords = {"species": build_variable("species", names, "species"), "feed_down": label_feed_down(parts)}
        table = map_derived(result, partial(_predict_species, parts, model_error), field, coords, model, with_error)
        if isinstance(species, str | int) and species != "all":
            table = table.isel(species=0)
    output = table if with_error else table["value"].rename("prediction")
    return output.assign_attrs(describe_prediction(models, names, model_error))
