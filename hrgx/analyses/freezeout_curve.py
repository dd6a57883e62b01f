"""The freeze-out curve: T and mu_B as functions of the collision energy, fitted to the posteriors of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import xarray as xr

from hrgx.analyses.curve_fit import CURVE_PARAMETERS as CURVE_PARAMETERS
from hrgx.analyses.curve_fit import DRAW_COUNT, FORMS, MIN_VARIANCE, SCATTERS, fit_curve
from hrgx.analyses.feed_down_convention import serialise_measurements
from hrgx.arrays import Array
from hrgx.data.observations import Datum
from hrgx.errors import InputError, check_choice
from hrgx.gas.model import HRG
from hrgx.hadrons.feed_down_settings import DEFAULT_FEED_DOWN
from hrgx.labels import build_dataset, build_variable, map_core_dims
from hrgx.models.parameters import Role
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, get_fit_dims, iterate_fits, read_models, read_settings, require_posterior
from hrgx.results.mapping import map_fits
from hrgx.results.mixture import refuse_mixture
from hrgx.results.validation import validate_result
from hrgx.seeds import derive_generator, resolve_seed
from hrgx.sweeps.outputs import Field, FitOutput, get_fields
from hrgx.units import get_attributes

CHARGED_PIONS = "pi+ + pi-"
_LEVELS = (0.025, 0.16, 0.5, 0.84, 0.975)


@dataclass(frozen=True)
class _FreezeoutPoint:
    """T and mu_B of one fit and, for predictions at other energies, draws of the model's inputs and the pion yield."""

    mean: Annotated[Array, Field("posterior mean", ("pair",), "MeV")]
    covariance: Annotated[Array, Field("posterior covariance", ("pair", "pair2"), "MeV^2")]
    inputs: Annotated[Array, Field("the model's parameters at each energy, each in its own unit", ("draw", "input"))]
    pions: Annotated[Array, Field("fitted yield of charged pions", ("draw",))]
    sigma_th: Annotated[Array, Field("scale of the model's error", ("draw",))]


def _extract_point(input_names: Sequence[str], fit: StoredFit) -> FitOutput:
    if not (regions := fit.selected_regions):
        return FitOutput.from_records(_FreezeoutPoint(*np.full(5, np.nan)))
    if len(regions) > 1:
        raise InputError("A curve needs one centrality bin and one freeze-out. Select one: .sel(centrality='0-5').")
    parameter_map, full_theta = fit.plan.parameter_map, fit.full_theta.reshape(-1, fit.full_theta.shape[-1])
    pair = parameter_map.map_inputs(CURVE_PARAMETERS, regions)(full_theta)[:, 0]
    rows = np.linspace(0, len(full_theta) - 1, DRAW_COUNT).round().astype(int)
    draws, pions, sigma_th = full_theta[rows], np.full(DRAW_COUNT, np.nan), np.zeros(DRAW_COUNT)
    if fit.has_model_error:
        sigma_th = parameter_map.map_nuisance(["sigma_th"])["sigma_th"](draws)
    if isinstance(fit.plan.model, HRG):
        datum = Datum(CHARGED_PIONS, regions[0].centrality, DEFAULT_FEED_DOWN)
        get_offset = (lambda name: np.ravel(fit.get_offset(name))[rows]) if fit.has_model_error else None
        pions = fit.plan.predict_data([datum], draws, strict=True, get_offset=get_offset)[:, 0]
    inputs = parameter_map.map_inputs(input_names, regions)(draws)[:, 0]
    return FitOutput.from_records(_FreezeoutPoint(pair.mean(axis=0), np.cov(pair.T), inputs, pions, sigma_th))


def _get_input_names(result: xr.Dataset, model: Model | None) -> list[str]:
    model, *others = read_models(result, model)
    if others:
        raise InputError("The fits of this result use different models. Select one, as in .sel(variant='baseline').")
    names = [name for name, spec in model.parameter_specs.items() if spec.role is Role.INPUT]
    if not set(CURVE_PARAMETERS) <= set(names):
        raise InputError(f"A freeze-out curve needs T and mu_B, but the model has {', '.join(names)}.")
    return names


def evaluate_curve(curve: xr.Dataset, energies: xr.DataArray, streams: Sequence[object]) -> dict[str, xr.DataArray]:
    """Return draws of T and mu_B at `energies`, with the scatter. Energies with equal `streams` scatter together."""
    form = FORMS[curve.attrs["form"]]
    T, mu_B = form(energies, [curve[name].reset_coords(drop=True) for name in form.coefficients])
    if "T_scatter" in curve:  # format 1 has none
        shape = len(SCATTERS), curve.sizes["draw"]
        deviates = [derive_generator(0, "scatter", stream).standard_normal(shape) for stream in streams]
        T_shift, mu_B_shift = (
            curve[name].reset_coords(drop=True) * xr.DataArray(rows, dims=(*energies.dims, "draw"))
            for name, rows in zip(SCATTERS, np.swapaxes(deviates, 0, 1), strict=True)
        )
        T, mu_B = T + T_shift, mu_B * np.exp(mu_B_shift)
    return {"T": T.assign_attrs(get_attributes("T")), "mu_B": mu_B.assign_attrs(get_attributes("mu_B"))}


def freezeout_curve(
    result: xr.Dataset, form: str = "polynomial", *, seed: int | None = None, model: Model | None = None
) -> xr.Dataset:
    """Return T and mu_B against the collision energy, fitted to the posteriors along `energy`; lazy if they are.

    Both forms have mu_B = d / (1 + e sqrt(s)). "polynomial" has T = T_lim - b mu_B^2 - c mu_B^4, and "sigmoid"
    T = T_lim / (1 + (E_half / sqrt(s))^(1 / width)). Each energy enters with its T-mu_B covariance. It also scatters
    about the curve, by `T_scatter` in MeV and by the fraction `mu_B_scatter`, which are fitted too; their priors are
    half-Cauchy with the scales 2 MeV and 0.02, cut at 20 MeV and 0.3. `seed` defaults to the result's.

    Returns
    -------
    xarray.Dataset
        The coefficients and scatters over `draw`; the bands `T` and `mu_B` over (quantile, curve_energy), which include
        the scatter; `T_measured` and `mu_B_measured` with errors and `correlation`; and `chi2` and `ndf` without
        scatter. Pass it to `predict_at` for the yields at another energy.
    """
    require_posterior(result := validate_result(result))
    refuse_mixture(result)
    check_choice("form", form, FORMS)
    if "energy" not in get_fit_dims(result) or not (result["energy"] > 0).all():
        raise InputError("A freeze-out curve needs a result along `energy`, with the collision energies in GeV.")
    if len(repeated := result.indexes["energy"][result.indexes["energy"].duplicated()]):
        raise InputError(f"`result` holds the energy {repeated[0]:g} GeV twice. Keep one: .drop_duplicates('energy').")
    result, names, first_fit = result.sortby("energy"), _get_input_names(result, model), next(iterate_fits(result))
    coords = {dim: build_variable(dim, CURVE_PARAMETERS, "parameter") for dim in ("pair", "pair2")}
    coords["draw"] = build_variable("draw", np.arange(DRAW_COUNT), "draw")
    coords["input"] = build_variable("input", names, "parameter of the model")
    points = map_fits(result, partial(_extract_point, names), get_fields(_FreezeoutPoint), coords, model)
    mean, covariance = points["mean"], points["covariance"]
    energies, seed = result["energy"].values, resolve_seed(read_settings(first_fit)["seed"] if seed is None else seed)
    inputs = [(mean, ["energy", "pair"]), (covariance, ["energy", "pair", "pair2"])]
    function, output_dims = partial(fit_curve, form, energies, seed), [["draw", "coefficient"], [], []]
    entries = FORMS[form].parameters
    draws, chi2, ndf = map_core_dims(function, inputs, output_dims, draw=DRAW_COUNT, coefficient=len(entries))
    curve = {
        name: draws.isel(coefficient=index).assign_attrs(units=entry.units, long_name=entry.long_name)
        for index, (name, entry) in enumerate(entries.items())
    }
    grid = xr.DataArray(np.geomspace(energies[0] / 1.25, energies[-1] * 1.25, 120), dims="curve_energy")
    # One stream for the whole grid keeps the bands smooth.
    for name, values in evaluate_curve(xr.Dataset(curve, attrs={"form": form}), grid, [None] * len(grid)).items():
        error = covariance.sel(pair=name, pair2=name, drop=True).where(lambda variance: variance > MIN_VARIANCE) ** 0.5
        curve[name] = values.quantile(_LEVELS, "draw", skipna=False).assign_attrs(get_attributes(name))
        curve[f"{name}_measured"] = mean.sel(pair=name, drop=True).assign_attrs(long_name=f"posterior mean of {name}")
        curve[f"{name}_error"] = error.assign_attrs(units="MeV", long_name=f"standard deviation of {name}")
    correlation = covariance.sel(pair="T", pair2="mu_B", drop=True) / curve["T_error"] / curve["mu_B_error"]
    statistics = {
        "chi2": (chi2, "chi-squared of the best curve without scatter"),
        "ndf": (ndf, "fitted values less coefficients"),
        "error_scale": ((chi2 / ndf.where(ndf > 0)).fillna(1).clip(1) ** 0.5, "Birge ratio; the bands do not use it"),
        "correlation": (correlation, "posterior correlation of T and mu_B"),
    }
    table = (
        xr.Dataset(curve)
        .assign(build_dataset(statistics).data_vars)
        .assign(points[["inputs", "pions", *["sigma_th"] * ("model_offset" in result)]].data_vars)
    )
    table = table.assign({name: first_fit[name].variable for name in ("settings", "hadron_list")})
    return table.assign_attrs(serialise_measurements(result), form=form).assign_coords(
        curve_energy=xr.Variable("curve_energy", grid.values, get_attributes("energy")),
        quantile=build_variable("quantile", _LEVELS, "quantile of the band"),
    )
