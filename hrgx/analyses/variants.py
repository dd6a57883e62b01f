"""Named alternatives of one analysis, and the systematic error that their spread implies."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.context.options import FIT_OPTION_NAMES
from hrgx.errors import InputError, check_choice
from hrgx.fitting.calibrate import calibrate_sweep
from hrgx.fitting.fit import fit_sweep
from hrgx.gas.model import HRG
from hrgx.hadrons import parse_species
from hrgx.labels import build_attributes, build_dataset, build_variable
from hrgx.models.protocol import Model, check_model
from hrgx.results.format import get_sample_dims, select_parameter
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_datasets
from hrgx.results.summary import has_all_bins, label_parameters, restrict_chi2_to_bins, select_present_parameters
from hrgx.results.validation import validate_result
from hrgx.stats.formula import Formula
from hrgx.stats.sampling.options import SAMPLING_OPTION_NAMES, SamplingOptions
from hrgx.sweeps.outputs import Field, FitOutput, get_fields
from hrgx.sweeps.sweep import Data, Sweep, stack_sweeps

BASELINE = "baseline"
_GAS_OPTION_NAMES = tuple(inspect.signature(HRG).parameters)
_METHOD_OPTION_NAMES = {
    "calibrate": (*SAMPLING_OPTION_NAMES, "seed", "emulator", "checkpoint", "progress"),
    "fit": ("checkpoint",),
}
# The options that map parameter names to settings. A variant adds to these, and replaces any other option.
_SETTING_OPTION_NAMES = ("priors", "fixed", "tied")
_EQUIVALENT_PARAMETERS = {"R": "volume", "volume": "R"}
_ALL_BINS = ""


def exclude_species(data: Data, species: str | Sequence[str]) -> list[xr.Dataset]:
    """Return `data` with `species` predicted but not fitted, so that the variant still shows their pulls."""
    datasets = [data] if isinstance(data, xr.Dataset) else list(data)
    labels = [parse_species(name).label for name in ([species] if isinstance(species, str) else species)]
    for label in labels:
        check_choice("measured species", label, [name for item in datasets for name in item.indexes.get("species", ())])
    return [
        item.assign(fitted=xr.where(item["species"].isin(labels), False, item.get("fitted", True)))
        if "species" in item.dims
        else item
        for item in datasets
    ]


def _split_by_bin(setting: Any) -> dict[str, Any]:
    """Return one parameter's prior, fixed value or tie by bin; the key of a setting for all bins is empty."""
    if isinstance(setting, xr.DataArray) and setting.dims == ("centrality",):
        return {str(label): setting.sel(centrality=label) for label in setting["centrality"].values}
    return (
        {str(label): item for label, item in setting.items()} if isinstance(setting, Mapping) else {_ALL_BINS: setting}
    )


def _merge_settings(baseline: Mapping[str, Any], changes: Mapping[str, Any], solved: Sequence[str]) -> dict[str, Any]:
    """Return `priors`, `fixed` and `tied`: those of `changes`, and the baseline's for all other parameters and bins."""
    replaced = {(name, _ALL_BINS) for name in solved}
    for option in _SETTING_OPTION_NAMES:
        for name, setting in (changes.get(option) or {}).items():
            names = (name, _EQUIVALENT_PARAMETERS.get(name, name))
            replaced |= {(item, label) for item in names for label in _split_by_bin(setting)}
    merged: dict[str, Any] = {}
    for option in _SETTING_OPTION_NAMES:
        by_name = {
            name: {label: item for label, item in _split_by_bin(setting).items() if (name, label) not in replaced}
            for name, setting in (baseline.get(option) or {}).items()
            if (name, _ALL_BINS) not in replaced
        }
        for name, setting in (changes.get(option) or {}).items():
            additions = {label: item for label, item in _split_by_bin(setting).items() if item is not None}
            by_name[name] = by_name.get(name, {}) | additions
        merged[option] = {
            name: by_bin[_ALL_BINS] if set(by_bin) == {_ALL_BINS} else by_bin
            for name, by_bin in by_name.items()
            if by_bin
        }
    return merged


def _list_formula_names(settings: Mapping[str, Any]) -> set[str]:
    texts = (text for setting in (settings.get("tied") or {}).values() for text in _split_by_bin(setting).values())
    return {name for text in texts if isinstance(text, str) for name in Formula(text).names}


def _build_variant(data: Data, model: Model | None, baseline: Mapping[str, Any], changes: Mapping[str, Any]) -> Sweep:
    if not isinstance(changes, Mapping):
        raise InputError(f"An alternative must be a dict of changes, such as {{'without': 'p'}}, got {changes!r}.")
    for key in changes:
        check_choice("change", key, ["data", "model", "without", *FIT_OPTION_NAMES, *_GAS_OPTION_NAMES])
    data, model = changes.get("data", data), changes.get("model", model)
    check_model(model := HRG() if model is None else model)
    if gas_changes := {key: value for key, value in changes.items() if key in _GAS_OPTION_NAMES}:
        if not isinstance(model, HRG):
            raise InputError(f"{', '.join(gas_changes)} is an option of hrgx.HRG, but the model is {model!r}.")
        model = model.replace(**gas_changes)
    options = {**baseline, **{key: value for key, value in changes.items() if key in FIT_OPTION_NAMES}}
    options |= _merge_settings(baseline, changes, model.solved if changes else ())
    # The parameters that only a replaced formula used lose their priors and fixed values.
    unused = _list_formula_names(baseline) - _list_formula_names(options) - {*model.parameter_specs, "volume"}
    for option in _SETTING_OPTION_NAMES:
        options[option] = {name: setting for name, setting in options[option].items() if name not in unused}
    data = exclude_species(data, changes["without"]) if "without" in changes else data
    return Sweep.from_data(data, model, **options)


def variants(
    data: Data,
    alternatives: Mapping[str, Mapping[str, Any]],
    model: Model | None = None,
    *,
    method: str = "calibrate",
    **options: Any,
) -> xr.Dataset:
    """Run the analysis as given, named "baseline", and each of its `alternatives`, along the dimension `variant`.

    Parameters
    ----------
    alternatives
        For each name, what changes: any option of `HRG`; `model`; `data`; `without`, species to leave out; or an
        option of `fit`, such as `likelihood` or `shared`. `priors`, `fixed` and `tied` add to the baseline's, bin by
        bin, and None removes a setting.
    method
        "calibrate" or "fit". `options` are those of that function.
    """
    check_choice("method", method, _METHOD_OPTION_NAMES)
    for key in options:
        check_choice("option", key, FIT_OPTION_NAMES + _METHOD_OPTION_NAMES[method])
    if BASELINE in alternatives:
        raise InputError(f"{BASELINE!r} names the analysis without changes. Give the alternative another name.")
    baseline = {key: options.pop(key) for key in FIT_OPTION_NAMES if key in options}
    sampling = SamplingOptions(**{key: options.pop(key) for key in SAMPLING_OPTION_NAMES if key in options})
    sweeps = {}
    for name, changes in {BASELINE: {}, **alternatives}.items():
        try:
            sweeps[str(name)] = _build_variant(data, model, baseline, changes)
        except InputError as error:
            raise InputError(f"Variant {name!r}: {error}") from None
    sweep = stack_sweeps(sweeps, "variant", "variant of the analysis")
    return fit_sweep(sweep, **options) if method == "fit" else calibrate_sweep(sweep, sampling, **options)


@dataclass(frozen=True)
class _Estimates:
    """A parameter that is common to several regions in the baseline can have a range of values in a variant."""

    lowest: Annotated[Array, Field("lowest estimate over the regions of the parameter", ("parameter",))]
    highest: Annotated[Array, Field("highest estimate over the regions of the parameter", ("parameter",))]
    error: Annotated[Array, Field("error of the estimate", ("parameter",))]


def _compute_estimates(fit: xr.Dataset) -> FitOutput:
    layout, sample_dims = read_layout(fit), get_sample_dims(fit)
    variables = fit[list(layout.quantities)]
    means = variables.mean(sample_dims, skipna=False) if sample_dims else variables
    if sample_dims:
        errors = variables.std(sample_dims, ddof=1, skipna=False)
    else:
        errors = xr.Dataset({name: fit[f"{name}_error"] for name in layout.quantities})
    # `select_parameter` takes the maximum over the regions that a key does not name.
    negated, highest, error = (
        np.array([select_parameter(table, key) for key in layout.keys]) for table in (-means, means, errors)
    )
    return FitOutput.from_records(_Estimates(-negated, highest, error))


def resolve_sources(sources: Mapping[str, Sequence[str]], names: Sequence[str]) -> dict[str, list[str]]:
    """Return the variants of each source. Each of `names` that `sources` omits is a source of its own."""
    if not isinstance(sources, Mapping):
        raise InputError(f"sources must be a dict such as {{'widths': ['zero', 'breit-wigner']}}, got {sources!r}.")
    groups: dict[str, list[str]] = {}
    source_by_variant: dict[str, str] = {}
    for source, members in sources.items():
        groups[str(source)] = [members] if isinstance(members, str) else list(map(str, members))
        if not groups[str(source)]:
            raise InputError(f"sources[{source!r}] is empty. Name at least one variant.")
        for name in groups[str(source)]:
            check_choice(f"variant in sources[{source!r}]:", name, names)
            if name != BASELINE and (other := source_by_variant.setdefault(name, source)) != source:
                raise InputError(f"The variant {name!r} is in the sources {other!r} and {source!r}. Keep it in one.")
    for name in (name for name in names if name not in (BASELINE, *source_by_variant)):
        if name in groups:
            raise InputError(
                f"The source {name!r} has the name of a variant that it does not list. Add it, or rename it."
            )
        groups[name] = [name]
    return groups


def systematics(result: xr.Dataset, *, sources: Mapping[str, Sequence[str]] | None = None) -> xr.Dataset:
    """Return the baseline's `value` and `error` of each parameter, each variant's `shift`, and the systematic error.

    Values are posterior means, or the best values of a fit. The error from one source is its envelope, the largest
    absolute shift of its variants, and independent sources add in quadrature. Where a variant splits a parameter by
    bin or freeze-out, its shift is the largest one.

    Parameters
    ----------
    sources
        The variants that are alternatives for the same choice, as in {"hadron list": ["2020", "2026"]}. A variant in
        no source is its own.

    Returns
    -------
    xarray.Dataset
        Also `systematic_by_source`, their total `systematic`, and the totals of the shifts in each direction,
        `systematic_minus` and `systematic_plus`. `to_latex` and `to_csv` accept it.
    """
    result = validate_result(result)
    is_complete, result = has_all_bins(result), select_present_parameters(result)
    if "variant" not in result.dims or BASELINE not in result["variant"].values or result.sizes["variant"] < 2:
        raise InputError("This needs the result of variants, with the baseline and at least one alternative.")
    if not result.indexes["variant"].is_unique:
        raise InputError("`result` holds a variant twice. Give each variant its own name.")
    groups = resolve_sources({} if sources is None else sources, result["variant"].values.tolist())
    table = map_datasets(result, _compute_estimates, get_fields(_Estimates), {})
    copied_names = [
        name for name in ("best", "chi2", "ndf", "chi2_by_bin", "ndf_by_bin", "converged", "status") if name in result
    ]
    table = table.assign({name: result[name].variable for name in copied_names}).compute()
    if (is_failed := table["status"] != "ok").any():
        raise InputError(f"The spread would miss a variant that failed: {table['status'].values[is_failed.values][0]}")
    baseline = table.sel(variant=BASELINE, drop=True)
    value = baseline["highest"].where(baseline["best"].notnull())
    down, up = value - table["lowest"], table["highest"] - value
    shift = up.where(up >= down, -down).drop_sel(variant=BASELINE).transpose("variant", ...)
    minus, plus = (
        xr.concat([side.clip(0).sel(variant=names).max("variant") for names in groups.values()], "source")
        for side in (down, up)
    )
    envelope = minus.where(minus > plus, plus)

    def add_in_quadrature(by_source: xr.DataArray) -> xr.DataArray:
        return (by_source**2).sum("source", min_count=1) ** 0.5

    columns = {
        "value": (value, "the baseline's value"),
        "error": (baseline["error"].where(value.notnull()), "the baseline's error"),
        "shift": (shift, "variant minus baseline"),
        "systematic": (add_in_quadrature(envelope), "sources added in quadrature"),
        "systematic_minus": (add_in_quadrature(minus), "shifts down, added in quadrature over the sources"),
        "systematic_plus": (add_in_quadrature(plus), "shifts up, added in quadrature over the sources"),
        "systematic_by_source": (envelope, "largest absolute shift of the source's variants"),
    }
    errors = build_dataset(
        {name: (array, f"{text}, in the parameter's unit") for name, (array, text) in columns.items()}
    )
    errors = errors.assign({name: baseline[name].variable for name in copied_names if name not in ("best", "status")})
    if "converged" in table:
        errors["converged"] = table["converged"].all("variant").variable
        errors["converged"].attrs = build_attributes("whether every variant converged")
    errors = errors.assign_coords(source=build_variable("source", list(groups), "source of systematic error"))
    errors = label_parameters(errors, result.sel(variant=BASELINE, drop=True))
    return errors if is_complete else restrict_chi2_to_bins(errors)
