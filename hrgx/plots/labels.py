"""Formatting of axis labels, tick labels, titles and legend entries as matplotlib text."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from hrgx.data.bins import DEFAULT_BIN
from hrgx.errors import InputError
from hrgx.hadrons import parse_species
from hrgx.units import QUANTITIES, get_quantity

CHI2_NDF = r"$\chi^2/\mathrm{ndf}$"
_COORDINATE_LABELS = {
    "npart": r"$\langle N_\mathrm{part} \rangle$",
    "dnch_deta": r"$\langle \mathrm{d}N_\mathrm{ch}/\mathrm{d}\eta \rangle$",
    "centrality": "centrality (%)",
}
_DIMENSIONLESS_SYMBOLS = {
    "pressure": "P/T^4",
    "energy_density": r"\varepsilon/T^4",
    "entropy_density": "s/T^3",
    "trace_anomaly": "I/T^4",
    "heat_capacity": "C_V/T^3",
    "speed_of_sound_squared": "c_s^2",
}


def escape_text(text: object) -> str:
    """Escape "$", which starts mathtext, and a leading "_", which hides a legend entry."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def format_units(units: str) -> str:
    """Return a label suffix such as " (fm$^{-3}$)", or "" for a dimensionless quantity."""
    if units in ("", "1"):
        return ""
    return " (" + re.sub(r"\^(-?\d+)", r"$^{\1}$", escape_text(units.replace("percent", "%"))) + ")"


def format_bin(label: object) -> str:
    """Format a centrality bin: "0-5" becomes "0–5%"."""
    return re.sub(r"(?<![\w.-])([\d.]+)-([\d.]+)%?$", r"\1–\2%", escape_text(label))


def split_parameter_label(label: str, dataset: xr.Dataset | None = None) -> tuple[str, list[str]]:
    """Return the name and the qualifiers (bin, freeze-out) of a parameter: ("T", ["0-5"]) for "T[0-5]".

    They are read from the coordinates of `dataset` if it is a result. Other tables store only `label`, which is parsed.
    """
    if dataset is not None and "parameter_name" in dataset.coords and label in dataset["parameter"].values:
        index = np.argmax(dataset["parameter"].values == label)
        name, *qualifiers = (dataset[f"parameter_{key}"].values.flat[index] for key in ("name", "bin", "freezeout"))
        # A single-bin result records its bin in `parameter_bin` but omits it from the label.
        return name, [qualifier for qualifier in qualifiers if qualifier and qualifier in label.removeprefix(name)]
    if match := re.fullmatch(r"(.*?)\[(.+)\]", label):
        return match[1], [qualifier.strip() for qualifier in match[2].split(",")]
    return label, []


def format_quantity(label: str, dataset: xr.Dataset | None = None, *, units: bool = True, separator: str = " ") -> str:
    """Return the symbol and unit of a quantity, followed by `separator` and its bin or freeze-out, if any.

    The `units` attribute in `dataset` takes precedence, because a user model may reuse a built-in name such as `a`.
    """
    name, qualifiers = split_parameter_label(label, dataset)
    if name in _COORDINATE_LABELS:
        return _COORDINATE_LABELS[name]
    text = f"${name}$" if re.fullmatch("[A-Za-z]", name) else escape_text(name)
    text = f"${get_quantity(name).symbol}$" if name in QUANTITIES else text
    if units:
        attributes = next((dataset[key].attrs for key in (label, name) if dataset is not None and key in dataset), {})
        text += format_units(attributes.get("units", get_quantity(name).units))
    return text + separator + ", ".join(map(format_bin, qualifiers)) if qualifiers else text


def format_species(name: object) -> str:
    """Return a species, sum or ratio as mathtext, and any other name, such as a user model's output, as text."""
    try:
        expression = parse_species(str(name))
    except InputError:
        return escape_text(name)
    return f"${expression.symbol}$" if expression.label == name else escape_text(name)


def format_yield(result: xr.Dataset) -> str:
    """Return the symbol of a yield of `result`: dN/dy if its data are at midrapidity."""
    is_midrapidity = "acceptance" in result.coords and set(result["acceptance"].values.flat) == {"dN/dy"}
    return r"$\mathrm{d}N/\mathrm{d}y$" if is_midrapidity else "yield"


def format_observable(name: object) -> str:
    """Return the dimensionless symbol of a lattice observable, such as P/T^4; fall back to `format_species`."""
    if name in _DIMENSIONLESS_SYMBOLS:
        return f"${_DIMENSIONLESS_SYMBOLS[str(name)]}$"
    if match := re.fullmatch(r"chi(\d+)([BQS]+)", str(name)):
        return rf"$\chi_{{{match[1]}}}^{{{match[2]}}}$"
    return format_species(name)


def format_coordinate(dim: Hashable, value: object) -> str:
    """Format a coordinate `value` of `dim` for a title or legend: "39 GeV", "0–5%" or a variant name."""
    if isinstance(value, str):
        return {"centrality": format_bin, "species": format_species}.get(str(dim), escape_text)(value)
    text = f"{value:g}" if isinstance(value, float) else escape_text(value)
    if dim in ("energy", "temperature"):
        return f"{text} {get_quantity(str(dim)).units}"
    return f"{format_quantity(str(dim))} = {text}"


def format_tick(dim: Hashable, value: object) -> str:
    """Format a coordinate `value` of `dim` as a tick label, without units."""
    if dim == "pc":
        return f"PC{value}"
    if dim == "parameter":
        return format_quantity(str(value), units=False)
    if dim in ("datum", "ratio", "observable"):
        return format_observable(value)
    return f"{value:g}" if isinstance(value, float) else format_coordinate(dim, value)


def format_title(data: xr.Dataset | xr.DataArray) -> str:
    """Join the scalar coordinates energy, centrality and variant of `data`, skipping those that are not set."""
    names = [name for name in ("energy", "centrality", "variant") if name in data.coords]
    values = {name: data[name].item() for name in names if data[name].ndim == 0}
    return ", ".join(
        format_coordinate(name, value) for name, value in values.items() if value and value == value != DEFAULT_BIN
    )


def format_chi2(fit: xr.Dataset) -> str:
    return f"{CHI2_NDF} = {float(fit['chi2']):.1f}/{float(fit['ndf']):.0f}"
