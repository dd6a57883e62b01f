"""The origin of a yield over a posterior: its primordial fraction and the fraction from each parent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, cast

import numpy as np
import xarray as xr

from hrgx.analyses.feed_down_convention import FeedDownArgument, label_feed_down, resolve_parts
from hrgx.arrays import Array
from hrgx.data.observations import Datum
from hrgx.errors import InputError
from hrgx.gas.model import HRG
from hrgx.labels import build_variable
from hrgx.results.format import StoredFit, needs_user_model, read_models
from hrgx.results.layout import read_layout
from hrgx.results.mapping import evaluate_draws, map_datasets
from hrgx.results.mixture import expose_variant_settings
from hrgx.results.validation import validate_result
from hrgx.sweeps.outputs import Field, FitOutput, get_fields

_MAX_DRAWS = 1024
_REFERENCE_POINT = {"T": 150.0, "T_kin": 150.0, "R_c": 5.0, "R_cc": 5.0, "N_cc": 1.0}
_DIMS = ("bins", "parent")


@dataclass(frozen=True)
class _Fractions:
    share: Annotated[Array, Field("share", _DIMS)]
    share_error: Annotated[Array, Field("standard deviation of the share", _DIMS)]
    share_lower: Annotated[Array, Field("lower end of the share's 68% interval", _DIMS)]
    share_upper: Annotated[Array, Field("upper end of the share's 68% interval", _DIMS)]


def _compute_fractions(name: str, feed_down: str, parents: Sequence[str], fit: StoredFit) -> Array:
    """Return (bins, parents, *sample dimensions)."""
    plan, regions, sample_shape = fit.plan, fit.selected_regions, fit.full_theta.shape[:-1]
    if not plan.regions:
        raise InputError("A fit to lattice data alone has no freeze-out for a yield to come from.")
    gas = cast(HRG, plan.model).adapt_to_data([Datum(name)])
    observable, draws = gas.get_observable(Datum(name)), fit.full_theta.reshape(-1, fit.full_theta.shape[-1])
    bins = fit.layout.bins or [(regions or plan.regions)[0].centrality]
    fractions = np.full((len(bins), len(parents), len(draws)), np.nan)
    for row, label in enumerate(bins):
        expansion = observable.expand_datum(Datum(name, label, feed_down), plan.binning)
        if expansion is None or (region := expansion.terms[0].region) not in regions:
            continue
        points = plan.parameter_map.map_inputs(gas.parameters, [region])(draws)[:, 0]
        parameters = {key: xr.DataArray(points[:, column], dims="draw") for column, key in enumerate(gas.parameters)}
        table = gas.origins(name, feed_down=feed_down, errors="raise", **parameters)
        fractions[row] = table["share"].reindex(parent=list(parents), fill_value=0).transpose("parent", "draw").values
    if regions and np.isnan(fractions).all():
        raise InputError(f"The result holds no freeze-out that {name} belongs to.")
    return fractions.reshape(len(bins), len(parents), *sample_shape)


def _summarise_fractions(function: Callable[[StoredFit], Array], dataset: xr.Dataset) -> FitOutput:
    if "draw" in dataset.dims:
        dataset = dataset.thin(draw=math.ceil(dataset["log_prob"].size / _MAX_DRAWS))
    fractions = evaluate_draws(dataset, None, function)
    fractions = fractions.reshape(*fractions.shape[:2], -1)
    if fractions.shape[-1] == 1:  # a best fit has no spread
        return FitOutput.from_records(_Fractions(fractions[..., 0], *np.full(3, np.nan)))
    lower, upper = np.quantile(fractions, [0.16, 0.84], axis=-1)
    return FitOutput.from_records(_Fractions(fractions.mean(axis=-1), fractions.std(axis=-1), lower, upper))


def origins(result: xr.Dataset, species: str | int, *, feed_down: FeedDownArgument = None) -> xr.Dataset:
    """Return the `share` of a species that is primordial, and that from each `parent`; lazy if the result is.

    Shares are posterior means, with `share_error` and the 68% interval `share_lower` to `share_upper`; a best fit has
    the shares alone. "primordial" comes first, then the largest parent (if lazy, the largest at 150 MeV).
    `feed_down` is that of `predict`. The offset of `sigma_th` scales the whole yield, so it cancels from the shares.
    """
    result = validate_result(result)
    if needs_user_model(all_settings := expose_variant_settings(result)):
        raise InputError("origins follows the decays of an hrgx.HRG, but this result was made with your own model.")
    models, parents = cast(list[HRG], read_models(all_settings, None)), dict[str, None]()
    (name,) = models[0].resolve_names([str(species)])
    parts = resolve_parts(result, models[0], [name], feed_down)
    setting = parts[name][0].feed_down
    for model in models:
        gas = model.adapt_to_data([Datum(name)])
        # The set of parents does not depend on the point.
        point = {key: value for key, value in _REFERENCE_POINT.items() if key in gas.parameters}
        fractions = gas.origins(name, feed_down=setting.partition(" / ")[0], errors="nan", **point)
        parents |= dict.fromkeys(fractions["parent"].values.tolist())
    fields = get_fields(_Fractions, bins=read_layout(result).bin_dims)
    coords = {"parent": build_variable("parent", list(parents), "primordial parent")}
    function = partial(_compute_fractions, name, setting, list(parents))
    table = map_datasets(result, partial(_summarise_fractions, function), fields, coords)
    table["share"].attrs["long_name"] = f"share of {name}"
    if table["share"].chunks is None:
        means = table["share"].mean([dim for dim in table["share"].dims if dim != "parent"]).values[1:]
        table = table.isel(parent=[0, *(1 + index for index in np.argsort(-means, kind="stable") if means[index] != 0)])
    return table.assign_coords(feed_down=label_feed_down(parts)[0]).assign_attrs(species=name)
