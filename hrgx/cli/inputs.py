"""The arguments of `fit`, `calibrate` and `variants` that the settings of a run describe."""

import inspect
import sys
from typing import Any

import numpy as np
import xarray as xr

from hrgx.analyses.variants import exclude_species
from hrgx.cli.config import is_builtin_name
from hrgx.cli.options import (
    DATASET_OPTIONS,
    FIT_OPTIONS,
    GAS_OPTIONS,
    MODEL_OPTIONS,
    PARAMETER_KEYS,
    READER_OPTIONS,
    Settings,
    merge_settings,
    select_settings,
)
from hrgx.cli.value_types import build_prior
from hrgx.data import correlate, merge_bins, open_dataset, with_feed_down
from hrgx.errors import InputError, check_choice
from hrgx.fitting.fit import fit
from hrgx.gas.model import HRG
from hrgx.hadrons import open_catalog, parse_species

_CORRELATION_KEYS = {"correlate", "correlation_length"}


def _apply_selection(data: xr.Dataset, dim: str, selection: Any) -> xr.Dataset:
    """`selection` is a number, a list of labels, or text: comma-separated labels, or a numeric range low:high."""
    labels, is_numeric = data[dim].values.ravel().tolist(), data[dim].dtype.kind in "fi"
    tokens = selection.split(",") if isinstance(selection, str) else np.ravel(selection).tolist()
    try:
        if is_numeric and isinstance(selection, str) and ":" in selection:
            low, high = map(float, selection.split(":"))
            selected = [label for label in labels if low <= label <= high] or [selection]
        else:
            selected = [float(token) if is_numeric else str(token).strip() for token in tokens]
    except ValueError:
        message = f"--select {dim} expects numbers, such as 39 or 7.7,39 or 110:160, got {selection!r}."
        raise InputError(message) from None
    if dim == "species":
        selected = [label if label in labels else parse_species(label).label for label in selected]
    for label in (selected := list(dict.fromkeys(selected))):
        check_choice(dim, label, labels)
    is_scalar = len(selected) == 1 and dim in ("energy", "centrality")
    return data.sel({dim: selected[0] if is_scalar else selected}) if dim in data.dims else data


def _open_source(entry: Settings) -> xr.Dataset:
    options = select_settings(entry, READER_OPTIONS)
    if "columns" in options:
        options["columns"] = {key: role or None for key, role in entry["columns"].items()}
    for key in options.keys() & {"species", "scale"}:
        if "" in entry[key] and len(entry[key]) > 1:
            raise InputError(f"--{key} takes one value for the whole file, or values of the form KEY=VALUE; not both.")
        options[key] = entry[key].get("", entry[key])
    if "correlated" in entry:
        options["correlated"] = entry["correlated"]
    data = open_dataset(entry["source"], **options)
    if "value" not in data:
        raise InputError(f"{entry['source']} contains no measurements. For a saved result, use `hrgx summary`.")
    for line in data.attrs.get("ignored", "").splitlines():
        print(f"Not read: {line}", file=sys.stderr)
    if "caution" in data.attrs:
        print(f"Caution for {entry['source']}: {data.attrs['caution']}", file=sys.stderr)
    return data


def _prepare_dataset(data: xr.Dataset, entry: Settings) -> xr.Dataset:
    """Apply those settings of `entry` that suit the kind of `data`."""
    if "feed_down" in entry and "species" in data.coords:
        data = with_feed_down(data, entry["feed_down"])
    selections = {dim: labels for dim, labels in entry.get("select", {}).items() if dim in data.coords}
    if "energy" in selections:
        data = _apply_selection(data, "energy", selections.pop("energy"))
    if "covariance" in entry:  # before the other selections, since the matrix describes the data as published
        if entry.keys() & _CORRELATION_KEYS:
            raise InputError("A covariance already contains all correlations. Omit either it or correlate.")
        data = correlate(data, covariance=entry["covariance"])
    for dim, labels in selections.items():
        data = _apply_selection(data, dim, labels)
    if entry.keys() & _CORRELATION_KEYS:
        data = correlate(data, strength=entry.get("correlate", 1.0), length=entry.get("correlation_length"))
    if "species" not in data.coords:
        return data
    if entry.get("error_sources"):
        data = correlate(data, sources=entry["error_sources"])
    return merge_bins(data, entry["merge_bins"]) if "merge_bins" in entry else data


def _check_settings_apply(settings: Settings, datasets: list[xr.Dataset]) -> None:
    """Raise InputError for a setting that suits none of `datasets`, or that is ambiguous for several."""
    selectable_dims = {name: None for data in datasets for name in data.coords if data[name].dims in ((), (name,))}
    for dim in settings.get("select", ()):
        check_choice("dimension", dim, selectable_dims)
    has_yields = ["species" in data.coords for data in datasets]
    hint = "Set it for each data set in a configuration file, as in data = [{source = ..., %s = ...}, ...]."
    for key in ("feed_down", "error_sources", "merge_bins"):
        if key in settings and not any(has_yields):
            raise InputError(f"{key} applies to yields, but the data contain none.")
    if "covariance" in settings and len(datasets) > 1:
        raise InputError(f"A covariance describes one data set. {hint % 'covariance'}")
    if "correlation_length" in settings and len(set(has_yields)) > 1:
        raise InputError(f"The correlation length of lattice data has another unit. {hint % 'correlation_length'}")


def load_datasets(settings: Settings) -> list[xr.Dataset]:
    """Open and prepare each entry of `data`. An entry's own settings take precedence over those of the run."""
    common, entries = select_settings(settings, DATASET_OPTIONS), settings["data"]
    is_builtin = [is_builtin_name("source", entry["source"]) for entry in entries]
    for_builtin = {key: value for key, value in common.items() if key not in select_settings(common, READER_OPTIONS)}
    # In a joint fit with files, the run's options for reading describe those files only.
    merged = [
        merge_settings(for_builtin if flag and not all(is_builtin) else common, entry)
        for entry, flag in zip(entries, is_builtin, strict=True)
    ]
    datasets = [_open_source(entry) for entry in merged]
    _check_settings_apply(common, datasets)
    for index, (entry, data) in enumerate(zip(entries, datasets, strict=True)):
        _check_settings_apply(merge_settings({}, entry), [data])
        datasets[index] = _prepare_dataset(data, merged[index])
        if entry.get("without"):
            (datasets[index],) = exclude_species(datasets[index], entry["without"])
    return exclude_species(datasets, common["without"]) if common.get("without") else datasets


def build_model(settings: Settings) -> HRG:
    catalog = {"source": settings["catalog"]} if "catalog" in settings else {}
    catalog |= {key: settings[key] for key in ("decays", "max_mass") if key in settings}
    arguments = [open_catalog(**catalog)] if catalog.keys() - {"source"} else catalog.values()
    gas = HRG(*arguments, **select_settings(settings, GAS_OPTIONS))
    if settings.get("charm"):
        gas = gas.with_charm()
    return gas.with_nuclei(excited=settings["nuclei"] == "excited") if "nuclei" in settings else gas


def build_fit_options(settings: Settings) -> dict[str, Any]:
    options = select_settings(settings, FIT_OPTIONS)
    if options.get("priors"):
        options["priors"] = {name: build_prior(name, value) for name, value in options["priors"].items()}
    return options


def build_alternatives(settings: Settings) -> dict[str, dict[str, Any]]:
    """Return the argument `alternatives` of `variants`."""
    alternatives = {}
    for name, changes in settings["variants"].items():
        merged = merge_settings(settings, changes)
        try:
            alternatives[name] = build_fit_options(changes)
            for key in (key for key, value in changes.items() if value is None and key in alternatives[name]):
                default = inspect.signature(fit).parameters[key].default
                alternatives[name][key] = dict.fromkeys(settings.get(key, ())) if key in PARAMETER_KEYS else default
            if "data" in changes or select_settings(changes, DATASET_OPTIONS):
                alternatives[name]["data"] = load_datasets(merged)
            if select_settings(changes, MODEL_OPTIONS):
                alternatives[name]["model"] = build_model(merged)
        except InputError as error:
            raise InputError(f"Variant {name!r}: {error}") from None
    return alternatives
