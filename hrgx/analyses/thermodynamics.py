"""The thermodynamics of the gas at freeze-out."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import xarray as xr

from hrgx.analyses.derived import map_derived, reject_undefined
from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.gas.bulk import KINETIC_THERMODYNAMICS
from hrgx.gas.labels import get_bulk_attributes
from hrgx.gas.model import HRG
from hrgx.labels import build_variable
from hrgx.models.parameters import Region
from hrgx.physics.definitions import THERMODYNAMICS
from hrgx.results.format import StoredFit, needs_user_model, read_models
from hrgx.results.mixture import expose_variant_settings
from hrgx.results.validation import validate_result
from hrgx.sweeps.outputs import Field


def _compute_thermodynamics(names: Sequence[str], scaled: bool, fit: StoredFit, full_theta: Array) -> Array:
    if not fit.plan.regions:
        raise InputError("A fit to lattice data alone has no freeze-out. Use HRG.thermodynamics at given temperatures.")
    gas, regions, layout = cast(HRG, fit.plan.model), fit.selected_regions, fit.layout
    values = np.full((len(layout.bins) or 1, len(layout.freezeouts) or 1, len(names), *full_theta.shape[:-1]), np.nan)
    if regions:
        points = fit.plan.parameter_map.map_inputs(gas.parameters, regions)(
            full_theta.reshape(-1, full_theta.shape[-1])
        )
        parameters = {
            name: xr.DataArray(array, dims=("region", "point"))
            for name, array in zip(gas.parameters, points.T, strict=True)
        }
        table = gas.thermodynamics(scaled=scaled, errors="nan", **parameters)
        by_region = np.stack([table[name].values for name in names], axis=1)
        by_region = reject_undefined(by_region, names, [", ".join(filter(None, item)) for item in regions])
        for region, rows in zip(regions, by_region, strict=True):
            row = layout.bins.index(region.centrality) if layout.bins else 0
            # The one freeze-out of a variant without `sequential` fills all groups, as its parameters do.
            column = (
                layout.freezeouts.index(region.freezeout) if layout.freezeouts and region.freezeout else slice(None)
            )
            values[row, column] = rows.reshape(values.shape[2:])
    return values[slice(None) if layout.bins else 0, slice(None) if layout.freezeouts else 0]


def thermodynamics(result: xr.Dataset, *, scaled: bool = False, with_error: bool = False) -> xr.Dataset:
    """Return the variables of `HRG.thermodynamics` at freeze-out, for each draw or at a best fit; lazy if `result` is.

    They include `energy_density`, `entropy_density` and the net `baryon_density`, in each bin and freeze-out of the
    fit, and are those of the fit's own gas: with partial equilibrium, at T_kin. `sigma_th` does not enter.

    Parameters
    ----------
    scaled
        Make each variable dimensionless by a power of T. By default they are in MeV and fm.
    with_error
        Return each variable with `<name>_error`: the mean and standard deviation of a posterior, or the best value and
        the error propagated from the covariance of the parameters.
    """
    result = validate_result(result)
    if needs_user_model(all_settings := expose_variant_settings(result)):
        raise InputError("thermodynamics needs an hrgx.HRG, but this result was made with your own model.")
    is_kinetic = any(cast(HRG, gas).partial_equilibrium for gas in read_models(all_settings, None))
    names = KINETIC_THERMODYNAMICS if is_kinetic else THERMODYNAMICS
    field = Field("value", (*(dim for dim in Region._fields if dim in result.dims), "quantity"))
    coords = {"quantity": build_variable("quantity", names, "quantity")}
    table = map_derived(result, partial(_compute_thermodynamics, names, scaled), field, coords, None, with_error)
    variables = {}
    for name in names:
        attrs, selected = get_bulk_attributes(name, scaled), table.sel(quantity=name, drop=True)
        variables[name] = selected["value"].assign_attrs(attrs)
        if with_error:
            long_name = f"error of the {attrs['long_name']}"
            variables[f"{name}_error"] = selected["error"].assign_attrs(attrs, long_name=long_name)
    return xr.Dataset(variables)
