"""Predictions at a collision energy that was not measured, from a freeze-out curve."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
import xarray as xr

from hrgx.analyses.curve_fit import FORMS, SCATTERS
from hrgx.analyses.feed_down_convention import FeedDownArgument, Part, label_feed_down, resolve_parts
from hrgx.analyses.freezeout_curve import CHARGED_PIONS, evaluate_curve
from hrgx.analyses.predict import describe_prediction
from hrgx.arrays import Array
from hrgx.data.observations import Datum
from hrgx.errors import InputError, check_choice
from hrgx.gas.model import HRG
from hrgx.hadrons import parse_species
from hrgx.hadrons.feed_down_settings import DEFAULT_FEED_DOWN
from hrgx.labels import build_attributes, build_variable, map_core_dims
from hrgx.models.observable import Binning, Expansion
from hrgx.models.protocol import Model
from hrgx.response import Response
from hrgx.results.format import read_models, read_options
from hrgx.seeds import derive_generator
from hrgx.stats.predictor import UNIT_VOLUME_RADIUS
from hrgx.stats.priors import Prior
from hrgx.units import convert_units, get_attributes

# The option of `HRG` that solves each potential. Q/B is that of gold and lead.
_CONSTRAINTS = {"mu_S": ("strangeness_neutral", True), "mu_Q": ("charge_to_baryon", 0.4)}


def _interpolate_draws(values: xr.DataArray, energies: xr.DataArray) -> xr.DataArray:
    """Interpolate each draw linearly in ln(energy) between the fits; beyond them, take the nearest fit."""
    nodes, targets = np.log(values["energy"].values), np.log(energies.values)

    def interpolate_row(row: Array) -> Array:
        is_finite = np.isfinite(row)
        return np.interp(targets, nodes[is_finite], row[is_finite]) if is_finite.any() else targets * np.nan

    inputs = [(values.reset_coords(drop=True).rename(energy="node"), ["node"])]
    return map_core_dims(interpolate_row, inputs, [["energy"]], energy=len(targets))


def _build_point(
    curve: xr.Dataset, energies: xr.DataArray, names: Sequence[str], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the model inputs `names`: from `overrides`, else from the curve, else interpolated."""
    point = evaluate_curve(curve, energies, energies.values.tolist()) | dict(overrides)
    for name in (name for name in names if name not in point):
        point[name] = _interpolate_draws(curve["inputs"].sel(input=name), energies).assign_attrs(get_attributes(name))
    return point


def _multiply(factors: Iterable[Any]) -> xr.DataArray:
    return reduce(operator.mul, factors)


def _evaluate_outputs(response: Response, point: Mapping[str, Any]) -> xr.DataArray:
    def evaluate_points(*inputs: Array) -> Array:
        points = np.stack(np.broadcast_arrays(*inputs), axis=-1)
        values = response(points.reshape(-1, len(inputs)))
        if (is_undefined := np.isnan(values).any(axis=1)).any() and np.isfinite(points).all():
            location = zip(response.inputs, points.reshape(len(values), -1)[is_undefined.argmax()], strict=True)
            raise InputError(
                f"The model has no value at {is_undefined.sum()} of {len(values)} draws, such as "
                f"{', '.join(f'{name} = {value:g}' for name, value in location)}. Choose an energy nearer to the fits."
            )
        return values.reshape(*points.shape[:-1], -1)

    return xr.apply_ufunc(
        evaluate_points,
        *(point[name] for name in response.inputs),
        output_core_dims=[["output"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"output": len(response.outputs)}},
    )


def _evaluate_parts(
    model: Model, parts: Sequence[Part], point: Mapping[str, Any], sigma_th: xr.DataArray | None
) -> list[xr.DataArray]:
    """Return each of `parts` at unit volume, with an offset of the scale `sigma_th` on ln(density) of each species."""
    data = [Datum(part.name, feed_down=part.feed_down) for part in parts]
    observable = model.get_observable(data[0])
    expansions = [cast(Expansion, observable.expand_datum(datum, Binning({"": {"": 1.0}}))) for datum in data]
    response, outputs = observable.build_response([term.output for item in expansions for term in item.terms])
    values = _evaluate_outputs(response, point)
    if sigma_th is not None:
        normal = [
            derive_generator(0, "offset", name).standard_normal(sigma_th.sizes["draw"]) * (name is not None)
            for name in map(observable.get_offset_name, outputs)
        ]
        values = values * np.exp(sigma_th * xr.DataArray(normal, dims=("output", "draw")))
    columns = {output: values.isel(output=index) for index, output in enumerate(outputs)}
    return [
        _multiply(
            sum(term.weight * columns[term.output] for term in terms) ** exponent
            for terms, exponent in ((expansion.numerator, 1), *expansion.factors)
        )
        for expansion in expansions
    ]


def _require_pions(pions: Array) -> Array:
    if np.isnan(pions).any():
        raise InputError("The fits have no volume, since their data are ratios. Ask for ratios, or give R= in fm.")
    return pions


def _interpolate_pions(curve: xr.Dataset, energies: xr.DataArray) -> xr.DataArray:
    """V and T are anticorrelated in each fit, so the pion yield is interpolated, not V itself."""
    low, high = curve["energy"].values[[0, -1]]
    if ((energies < low) | (energies > high)).any():
        raise InputError(f"The volume is known only from {low:g} to {high:g} GeV. Ask for ratios, or give R= in fm.")
    pions = np.exp(_interpolate_draws(xr.ufuncs.log(curve["pions"]), energies))
    return xr.apply_ufunc(_require_pions, pions, dask="parallelized", output_dtypes=[float])


def _predict_yields(
    curve: xr.Dataset, energies: xr.DataArray, gas: HRG, parts: Sequence[Part], overrides: dict[str, Any]
) -> list[xr.DataArray]:
    rules, radius = read_options(curve).rules, overrides.pop("R", None)
    if radius is not None and not (radius > 0).all():
        raise InputError("R must be positive.")
    # A fitted potential belongs to the mu_B of its own energy, so here it follows from the conserved charges.
    fitted = set(gas.parameters) - {*overrides, *(rule.name for rule in rules if not isinstance(rule.setting, Prior))}
    gas = gas.replace(**dict(option for name, option in _CONSTRAINTS.items() if name in fitted))
    gas = gas.adapt_to_data([Datum(part.name) for part in parts])
    for name in gas.parameters if radius is not None else ():
        if gas.parameter_specs[name].fallback == "R" and all(rule.name != name for rule in rules):
            overrides.setdefault(name, radius)
    point = _build_point(curve, energies, gas.parameters, overrides)
    sigma_th = _interpolate_draws(curve["sigma_th"], energies) if "sigma_th" in curve else None
    *values, pion_density = _evaluate_parts(gas, [*parts, Part(CHARGED_PIONS, DEFAULT_FEED_DOWN)], point, sigma_th)
    hadrons = gas.hadrons
    powers = [parse_species(part.name, hadrons).volume_power for part in parts]
    if not any(powers):
        return values
    volume = (
        _interpolate_pions(curve, energies) / pion_density if radius is None else (radius / UNIT_VOLUME_RADIUS) ** 3
    )
    return [value * volume**power for value, power in zip(values, powers, strict=True)]


def _validate_curve(curve: xr.Dataset) -> xr.Dataset:
    """Return `curve` sorted by energy. Raise InputError if a selection or conversion has invalidated it."""
    if curve.attrs.get("form") not in FORMS:
        raise InputError("This needs the result of freezeout_curve.")
    entries = FORMS[curve.attrs["form"]].parameters
    required = {*entries, "inputs", "pions", "settings", "hadron_list"} - set(SCATTERS)
    if not required <= set(curve.data_vars) or not {"energy", "draw"} <= set(curve.dims):
        raise InputError("`curve` needs all the variables of freezeout_curve, and its dimensions energy and draw.")
    for name, units in ({name: entry.units for name, entry in entries.items()} | {"energy": "GeV"}).items():
        if name in curve.variables and (actual := curve[name].attrs.get("units", units)) != units:
            raise InputError(f"`curve[{name!r}]` must be in {units}, as freezeout_curve returns it, got {actual!r}.")
    if {"energy", "draw"} & set(curve["settings"].dims):
        raise InputError("`curve` was masked or concatenated. Select with .sel or .isel, or fit the curve again.")
    return curve.sortby("energy")


def predict_at(
    curve: xr.Dataset,
    energy: Any,
    species: str | Sequence[str],
    *,
    feed_down: FeedDownArgument = None,
    model_error: bool = True,
    model: Model | None = None,
    **parameters: Any,
) -> xr.DataArray:
    """Return yields and ratios over `draw` at one `energy` in GeV or several, from a `freezeout_curve`.

    T and mu_B come from the curve. mu_S and mu_Q, if they were fitted, come from zero net strangeness and Q/B = 0.4.
    Any other parameter, such as gamma_s, is interpolated in ln(energy). The volume is that which gives the pion yield,
    interpolated between the neighbouring fits as a power of the energy; beyond the fits, yields need `R` in fm.
    `parameters` set `R` or `volume`, or replace any of these.

    The draws include the scatter about the curve and, unless `model_error` is False, the model's error: a normal offset
    for each species, with the interpolated `sigma_th`. `feed_down` defaults to what `predict` uses for the same sweep;
    the coordinate `feed_down` says which was used.
    """
    curve = _validate_curve(curve).drop_vars([] if model_error else "sigma_th", errors="ignore")
    targets = np.asarray(convert_units("energy", energy))
    if targets.ndim > 1 or not targets.size or not (np.isfinite(targets) & (targets > 0)).all():
        raise InputError(f"energy must be a positive sqrt(s_NN) in GeV, or a list of them, got {energy!r}.")
    energies, (model,) = xr.DataArray(np.atleast_1d(targets), dims="energy"), read_models(curve, model)
    names, overrides = [species] if isinstance(species, str | int) else list(species), {}
    if "volume" in parameters and isinstance(model, HRG) and "R" not in parameters:
        radius = UNIT_VOLUME_RADIUS * np.cbrt(convert_units("volume", parameters.pop("volume")))
        parameters["R"] = radius.assign_attrs(get_attributes("R")) if isinstance(radius, xr.DataArray) else radius
    for name, value in parameters.items():
        check_choice("parameter", name, model.parameter_specs)
        overrides[name] = convert_units(name, value)
        if not isinstance(overrides[name], xr.DataArray) and overrides[name].ndim:
            raise InputError(f"{name} must be a single number, or a DataArray.")
    if not names:
        raise InputError("species is empty. Name at least one.")
    parts = resolve_parts(curve, model, list(dict.fromkeys(model.resolve_names(names))), feed_down)
    all_parts = [part for item in parts.values() for part in item]
    if isinstance(model, HRG):
        factors = iter(_predict_yields(curve, energies, model, all_parts, overrides))
    else:
        point = _build_point(curve, energies, list(model.parameter_specs), overrides)
        factors = iter(_evaluate_parts(model, all_parts, point, None))
    products = {name: _multiply(next(factors) ** part.exponent for part in item) for name, item in parts.items()}
    # Each species keeps the spelling that was passed.
    positions = list(map(list(parts).index, model.resolve_names(names)))
    values = xr.concat(xr.broadcast(*products.values(), energies)[:-1], "species").isel(species=positions)
    labels = label_feed_down(parts)[positions]
    values = values.assign_coords(
        energy=("energy", energies.values, get_attributes("energy")),
        species=build_variable("species", list(map(str, names)), "species"),
        feed_down=labels,
    )
    values = values.transpose(..., "energy", "species", "draw").rename("prediction")
    values.attrs = build_attributes("predicted yield or ratio") | describe_prediction(
        [model], list(parts), "sigma_th" in curve
    )
    values.attrs["feed_down"] = "; ".join(dict.fromkeys(labels.values))
    is_scalar = {"energy": targets.ndim == 0, "species": isinstance(species, str | int)}
    return values.isel({dim: 0 for dim, flag in is_scalar.items() if flag})
