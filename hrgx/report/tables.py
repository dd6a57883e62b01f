"""The tables of a report: the overview, the settings and the data."""

from collections.abc import Iterator, Mapping
from itertools import islice
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np
import xarray as xr

from hrgx.context.resolver import Tie
from hrgx.data.error_checks import describe_errors
from hrgx.gas.model import HRG
from hrgx.models.parameters import ParameterKey
from hrgx.models.protocol import Model
from hrgx.plots import plot_data
from hrgx.results.format import StoredFit, get_fit_dims, read_observations, read_settings
from hrgx.results.layout import read_layout
from hrgx.results.mixture import INDEX_VARIABLE, is_mixture, split_mixture
from hrgx.results.rows import format_chi2, format_value
from hrgx.results.validation import MIXTURE_DIM
from hrgx.stats.priors import Prior

# The settings that `_describe_parameters` and `describe_errors` express in other rows.
_REPHRASED_SETTINGS = (
    *("priors", "fixed", "tied", "tie_names", "coordinates", "model_error"),
    *("model", "likelihood", "correlated", "correlation_origin"),
)


class Table(NamedTuple):
    """A table of text. The first cell of each row is its row header."""

    header: list[str]
    rows: list[list[str]]
    omitted_count: int = 0  # of rows


def format_fit_name(result: xr.Dataset, index: tuple[int, ...]) -> str:
    labels = {dim: result[dim].values[i] for dim, i in zip(get_fit_dims(result), index, strict=True)}
    return ", ".join(f"{dim} = {value}{' GeV' if dim == 'energy' else ''}" for dim, value in labels.items())


def _format_error(error: float, asymmetry: float) -> str:
    return f"+{error * (1 + asymmetry):.3g} −{error * (1 - asymmetry):.3g}" if asymmetry else f"{error:.3g}"


def build_data_table(fit: xr.Dataset) -> tuple[Table, list[str]]:
    """Return the table of data and predictions, and the sources that its last column cites by number."""
    names = ("datum", "observed", "stat", "sys", "predicted", "pull", "fitted", "feed_down", "datum_set", "reference")
    columns = {name: fit[name].values for name in names}
    for name in ("stat_asymmetry", "sys_asymmetry", "confidence_level", "derived"):
        columns[name] = plot_data.read_optional(fit, name)
    sources, rows = dict[str, int](), []
    for index in plot_data.find_data_indices(fit):
        datum = {name: column[index] for name, column in columns.items()}
        citation = ": ".join(filter(None, (datum["datum_set"], datum["reference"]))) or "not stated"
        value, error = f"{datum['observed']:.6g}", np.hypot(datum["stat"], datum["sys"])
        errors = [_format_error(datum[name], datum[f"{name}_asymmetry"]) for name in ("stat", "sys")]
        if level := datum["confidence_level"]:
            value, errors = f"< {value} ({100 * level:g}% CL)", ["-", "-"]
        fitted = "no" if not datum["fitted"] else "yes (derived)" if datum["derived"] else "yes"
        comparison = format_value(datum["predicted"], error), format_value(datum["pull"], 0.1)
        source = f"[{sources.setdefault(citation, len(sources) + 1)}]"
        rows.append([datum["datum"], value, *errors, *comparison, fitted, datum["feed_down"], source])
    header = ["datum", "value", "stat", "sys", "model", "pull", "fitted", "feed-down", "source"]
    return Table(header, rows), list(sources)


def _describe_parameters(fit: StoredFit) -> Iterator[list[str]]:
    """Yield each parameter's prior, fixed value or formula, including the defaults."""
    parameter_map = fit.plan.parameter_map
    constraints: dict[tuple[str, str], list[str]] = {}  # (parameter name, description) -> parameter labels

    def add_constraint(key: ParameterKey, text: str, has_units: bool = True) -> None:
        units = parameter_map.specs[key.name].quantity.units if has_units else "1"
        constraints.setdefault((key.name, text if units == "1" else f"{text} {units}"), []).append(key.label)

    for key, parameter in parameter_map.parameters.items():
        add_constraint(key, str(parameter.prior))
    for (name, region), source in parameter_map.sources.items():
        if isinstance(source, float):
            add_constraint(ParameterKey(name, region), f"fixed at {source:g}")
        elif isinstance(source, Tie):
            verb = "tied to" if source.formula in fit.options.formulas else "derived as"
            add_constraint(source.key, f"{verb} {source.formula.text}", has_units=False)
    for (name, text), labels in constraints.items():
        is_unique = sum(other_name == name for other_name, _ in constraints) == 1
        yield [name if is_unique else ", ".join(dict.fromkeys(labels)), text]
    if tilts := fit.find_prior_tilts():
        factors = (f"({key.label} / {tilt.pivot:.4g} MeV)^{tilt.exponent:.3g}" for key, tilt in tilts.items())
        yield ["factor on the prior", f"{', '.join(factors)}; it offsets the prior volume of the bins at high T"]
    yield from ([name, "solved from the constraints"] for name in fit.plan.model.solved)
    if parameter_map.marginalised:
        yield ["volume", "integrated out"]


def _describe_specified_rules(settings: Mapping[str, Any]) -> Iterator[list[str]]:
    """Yield the priors, fixed values and formulas that the user set, for a fit whose defaults cannot be rebuilt."""
    rules = [(name, label, str(Prior(*fields))) for name, label, *fields in settings["priors"]]
    rules += [(name, label, f"fixed at {value:g}") for name, label, value in settings["fixed"]]
    rules += [(name, label, f"tied to {text}") for name, label, text in settings.get("tied", ())]
    yield from ([f"{name}[{label}]" if label else name, text] for name, label, text in rules)
    yield ["other parameters", "the model's defaults"]


def _build_settings_table(fit: xr.Dataset, model: Model | None) -> Table:
    settings: dict[str, Any] = dict(read_settings(fit))
    options = {
        "likelihood": settings.get("likelihood", "gaussian"),
        "errors": describe_errors(read_observations(fit, read_layout(fit))),
    }
    if not plot_data.has_failed(fit):
        has_model_error = "sigma_th" in fit and bool((fit["sigma_th"] > 0).any())
        has_model_error |= any(rule[0] == "sigma_th" and rule[2] for rule in settings["fixed"])
        options["model error"] = "sigma_th, which chi2 and p leave out" if has_model_error else "none (sigma_th = 0)"
    options |= settings["model"] or {"model": "user-defined; not stored in the result"}
    for name, value in settings.items():
        if name not in _REPHRASED_SETTINGS:
            options |= value if isinstance(value, dict) else {name: value}
    options["shared"] = ", ".join(settings["shared"]) or None
    if plot_data.has_failed(fit) or (settings["model"] is None and model is None):
        parameter_rows = _describe_specified_rules(settings)
    else:
        stored_fit = StoredFit.from_dataset(fit, model)
        if settings["model"]:
            options["hadron list"] = cast(HRG, stored_fit.plan.model).hadrons.attrs.get("name", "user-defined")
        parameter_rows = _describe_parameters(stored_fit)
    rows = [[name, str(value)] for name, value in options.items() if value not in (None, [])]
    return Table(["setting", "value"], [*rows[:3], *parameter_rows, *rows[3:]])


def build_settings_tables(fit: xr.Dataset, model: Model | None) -> dict[str, Table]:
    """Tabulate all options of a single fit under the heading "", or those of each variant of a mixture."""
    if not is_mixture(fit):
        return {"": _build_settings_table(fit, model)}
    tables = {}
    for mask, part in split_mixture(fit):
        variant = fit.isel({MIXTURE_DIM: int(fit[INDEX_VARIABLE].values[mask].flat[0])})
        tables[f"{variant[MIXTURE_DIM].item()}, weight {float(variant['weight']):.3g}"] = _build_settings_table(
            part, model
        )
    return tables


def _format_interval(quantiles: np.ndarray) -> str:
    _, low, median, high, _ = quantiles
    precision = max((high - low) / 2, 1e-5 * abs(median)) * (high > low)  # A saturated tie has an error near 0.
    value, plus, minus = (format_value(x, precision) for x in (median, high - median, median - low))
    return f"{value} +{plus} −{minus}" if high > low else value


def build_overview_table(result: xr.Dataset, quantiles: xr.Dataset, units: dict[str, str], max_rows: int) -> Table:
    """Tabulate each fit and bin: its status, its chi2, and the parameters that do not vary by freeze-out.

    It needs only the `quantiles` of a lazy sweep, and not its chains.
    """
    fit_dims = get_fit_dims(result)
    bins: list[str] = quantiles["centrality"].values.tolist() if quantiles.sizes.get("centrality", 1) > 1 else []
    sizes = {dim: result.sizes[dim] for dim in fit_dims} | ({"centrality": len(bins)} if bins else {})
    quantiles, result = (
        table if bins or "centrality" not in table.dims else table.squeeze("centrality")
        for table in (quantiles, result)
    )
    names = [str(name) for name in quantiles if set(quantiles[name].dims) <= {*sizes, "quantile"}]
    parameter_sizes = {**sizes, "quantile": len(plot_data.QUANTILES)}
    parameter_columns = [quantiles[name].variable.set_dims(parameter_sizes).values for name in names]
    status_names = ("status", "converged", "chi2", "ndf", "p_value", "chi2_by_bin", "ndf_by_bin")
    status_columns = {name: result[name].variable.set_dims(sizes).values for name in status_names if name in result}
    has_bin_chi2, rows = bool(bins) and "chi2_by_bin" in result, []
    header = ["fit" if fit_dims else "bin", "status"]
    header += [name if units[name] == "1" else f"{name} ({units[name]})" for name in names]
    header += [*["chi2/ndf of the bin"] * has_bin_chi2, "chi2/ndf", "p"]
    for index in islice(np.ndindex(*sizes.values()), max_rows):
        fit = {name: column[index] for name, column in status_columns.items()}
        label = ", ".join(
            filter(None, [format_fit_name(result, index[: len(fit_dims)]), bins[index[-1]] if bins else ""])
        )
        row = [label, "failed"]
        if fit["status"] == "ok":
            row = [label, "ok" if fit.get("converged", True) else "not converged"]
            row += [_format_interval(column[index]) for column in parameter_columns]
            row += [format_chi2(fit["chi2_by_bin"], fit["ndf_by_bin"])] if has_bin_chi2 else []
            if not bins or index[-1] == 0:
                row += [format_chi2(fit["chi2"], fit["ndf"]), f"{fit['p_value']:.2g}" if fit["ndf"] else "-"]
        rows.append(row + [""] * (len(header) - len(row)))
    return Table(header, rows, prod(sizes.values()) - len(rows))
