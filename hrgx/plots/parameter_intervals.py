"""Parameter intervals of several results or variants: box plots and forest plots."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from hrgx.analyses.variants import systematics
from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.plots import artists, plot_data, style
from hrgx.plots.labels import escape_text, format_bin, format_quantity, format_title
from hrgx.plots.matplotlib_types import AxesArgument, Figure
from hrgx.results.format import get_fit_dims
from hrgx.results.summary import summary
from hrgx.results.validation import validate_result

_RADIUS_LABEL = "hard-core radius (fm)"
_Columns = dict[str, dict[str, Array]]  # x tick label -> series label -> quantiles


def _group_quantiles(results: Mapping[str, xr.Dataset], names: Sequence[str]) -> tuple[dict[str, _Columns], list[str]]:
    """Return the columns of each panel, keyed by y label, and the labels of all series."""
    y_labels = {name: format_quantity(name, next(item for item in results.values() if name in item)) for name in names}
    radii = [name for name in names if name.startswith("r_") and y_labels[name].endswith("(fm)")]
    y_labels |= dict.fromkeys(radii, _RADIUS_LABEL)
    panels: dict[str, _Columns] = {label: {} for label in (_RADIUS_LABEL, *y_labels.values())}
    labels = []
    for result_name, result in results.items():
        result_names = [name for name in plot_data.get_parameter_names(result) if name in names]
        quantiles = plot_data.compute_parameter_quantiles(result, result_names).assign(_failed=result["status"] != "ok")
        dims = [dim for dim in quantiles.dims if dim not in ("centrality", "quantile")]
        for label, series in plot_data.split_series(quantiles, dims):
            label = ", ".join(filter(None, [escape_text(result_name), label]))
            labels.append(f"{label} (failed)" if series["_failed"].all() else label)
            for name in result_names:
                values = series[name]
                bins = np.atleast_1d(values["centrality"].values) if "centrality" in values.coords else ["all bins"]
                for centrality, row in zip(bins, values.values.reshape(-1, 5), strict=True):
                    if np.isfinite(row[2]):
                        tick_label = format_quantity(name, units=False) if name in radii else format_bin(centrality)
                        panels[y_labels[name]].setdefault(tick_label, {})[labels[-1]] = row
    return {y_label: columns for y_label, columns in panels.items() if columns}, labels


@style.use_journal_style
def boxes(
    results: xr.Dataset | Mapping[str, xr.Dataset], parameters: plot_data.Names = None, *, ax: AxesArgument = None
) -> Figure:
    """Draw box plots of results: all hard-core radii in one panel, and each other parameter by centrality.

    Boxes are central 68% intervals and whiskers 95% intervals; for best fits, boxes are the errors. `results` is one
    result or a dict of results by name. Each fit of a sweep, and each freeze-out, is a separate series.
    """
    if not isinstance(results, Mapping) or not len(results):
        raise InputError(f"results must be a result or a non-empty dict of results, got {type(results).__name__}.")
    named_results = {"": results} if isinstance(results, xr.Dataset) else results
    named_results = {name: validate_result(result) for name, result in named_results.items()}
    names = [name for result in named_results.values() for name in plot_data.get_parameter_names(result)]
    if parameters is None:
        names = [name for result in named_results.values() for name in plot_data.get_default_parameter_names(result)]
        names = [name for name in names if name != "R" or "volume" not in names]
    panels, labels = _group_quantiles(named_results, plot_data.select_names(parameters, list(dict.fromkeys(names))))
    if not panels:
        raise InputError("results has no finite value to plot: every fit failed.")
    max_columns = max(len(columns) for columns in panels.values())
    width = min(max(0.9 + max_columns * max(0.25, 0.09 * len(labels)), 1.7), style.PAGE_WIDTH)
    size = (width, 2.0 + 0.06 * max(len(label) for columns in panels.values() for label in columns) * (max_columns > 9))
    figure, axes = style.create_panels(len(panels), ax, columns=int(style.PAGE_WIDTH / width), size=size)
    colours = style.build_palette(len(labels), get_fit_dims(results) if isinstance(results, xr.Dataset) else ())
    for panel, (y_label, columns) in zip(axes, panels.items(), strict=True):
        panel_labels = [label for label in labels if any(label in column for column in columns.values())]
        group_width = min(0.8, 0.4 * len(panel_labels)) * len(columns) / max_columns
        offsets, spacing = artists.compute_group_offsets(len(panel_labels), group_width)
        for label, offset in zip(panel_labels, offsets, strict=True):
            quantiles = np.array([column.get(label, np.full(5, np.nan)) for column in columns.values()])
            x = np.arange(len(columns)) + offset
            artists.draw_boxes(panel, x - 0.42 * spacing, x + 0.42 * spacing, quantiles, colours[labels.index(label)])
        style.set_category_axis(panel, list(columns), int(12 * width))
        panel.set_ylabel(y_label)
    for label, colour in zip(labels, colours, strict=True):
        artists.add_legend_patch(axes[0], label, colour, 0.6)
    artists.add_legend(axes, outside=ax is None)
    return figure


@style.use_journal_style
def forest(
    result: xr.Dataset,
    parameters: plot_data.Names = None,
    *,
    sources: Mapping[str, Sequence[str]] | None = None,
    ax: AxesArgument = None,
) -> Figure:
    """Plot each variant's mean and standard deviation, or best value and error, with one panel per parameter.

    `result` is the output of `hrgx.variants` at one energy. The line is the baseline, and the band is its systematic
    error from `hrgx.systematics`, which takes `sources`. Both are omitted if a variant failed, because the spread would
    be incomplete.
    """
    if "variant" not in get_fit_dims(result := validate_result(result)):
        raise InputError("result has no dimension variant. Pass the output of hrgx.variants.")
    result = plot_data.load_result(plot_data.squeeze_extra_dims(result, "status", "variant"), plot_data.MAX_SERIES)
    labels = result["parameter"].values[plot_data.find_parameter_indices(result, parameters)].tolist()
    y, failed = np.arange(result.sizes["variant"]), (result["status"] != "ok").values
    size = (1.7 if len(labels) != 2 else 3.4, 0.65 + 0.2 * len(y))
    figure, axes = style.create_panels(len(labels), ax, columns=4, size=size, sharey=True)
    table, spread = summary(result), None if failed.any() else systematics(result, sources=sources)
    values, errors = (table["mean"], table["sd"]) if "mean" in table else (table["map"], table["error"])
    tick_labels = [escape_text(name) + " (failed)" * bool(failed[i]) for i, name in enumerate(result["variant"].values)]
    for panel, label in zip(axes, labels, strict=True):
        value, error = values.sel(parameter=label), errors.sel(parameter=label)
        panel.errorbar(value, y, xerr=error, fmt="o", ms=4, color=style.MODEL)
        if spread is not None:
            baseline, systematic = (float(spread[name].sel(parameter=label)) for name in ("value", "systematic"))
            if np.isfinite(baseline + systematic):
                low, high = baseline - systematic, baseline + systematic
                panel.axvline(baseline, color=style.DATA, lw=0.8, label="baseline")
                panel.axvspan(low, high, color=style.PRIOR, alpha=0.25, lw=0, label="systematic error")
        panel.use_sticky_edges = False
        panel.locator_params(axis="x", nbins=4)
        panel.set_yticks(y, tick_labels)
        panel.set(xlabel=format_quantity(label, result), ylim=(len(y) - 0.4, -0.6))
    artists.add_legend(axes, outside=ax is None, title=format_title(result))
    return figure
