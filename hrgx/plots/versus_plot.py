"""Parameters and predictions against a coordinate of the bins or of the sweep."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.analyses.predict import predict
from hrgx.analyses.thermodynamics import thermodynamics
from hrgx.arrays import Array
from hrgx.errors import InputError, format_list
from hrgx.hadrons import parse_species
from hrgx.hadrons.feed_down_settings import DEFAULT_FEED_DOWN
from hrgx.models.protocol import Model
from hrgx.physics.definitions import THERMODYNAMICS
from hrgx.plots import artists, labels, plot_data, style
from hrgx.plots.literature import Literature, draw_comparisons, read_literature
from hrgx.plots.matplotlib_types import Axes, AxesArgument, ColorType, Figure
from hrgx.plots.measured_points import Measurement, find_measurements
from hrgx.plots.scan_series import (
    Series,
    XAxis,
    assign_colours,
    locate_bins,
    read_bin_systems,
    read_x_axis,
    split_into_series,
)
from hrgx.results.format import get_fit_dims, iterate_fits, needs_user_model

MAX_FITS = 1024
MAX_QUANTITIES = 24
DRAW_COUNT = 2000
_FitMeasurements = dict[tuple[int, ...], list[Measurement]]  # by the index of the fit


class _PanelData(NamedTuple):
    quantiles: xr.DataArray
    y_label: str
    is_band: bool = False
    measurements: _FitMeasurements | None = None
    omitted_count: int = 0  # of the measurements with another feed-down than the prediction
    title: str = ""


def _convert_to_quantiles(result: xr.Dataset, table: xr.Dataset | xr.DataArray, names: tuple[str, str]) -> xr.DataArray:
    """Return the quantiles of the draws of `names[0]`, or of a best fit's value with the error `names[1]`."""
    quantiles = plot_data.compute_quantiles(table[names[0]].reset_coords(drop=True))
    if plot_data.is_posterior(result):
        return quantiles
    sigmas = xr.Variable("quantile", [np.nan, -1, 0, 1, np.nan])
    bounds = table[names[0]].variable + sigmas * table[names[1]].variable.fillna(0)
    return quantiles.copy(data=bounds.transpose(*quantiles.dims).values)


def _is_charge_symmetric(result: xr.Dataset) -> bool:
    """Whether the gas has equally many particles and antiparticles in every bin, so that the data of one give both."""
    draws = result.isel({dim: slice(2) for dim in ("walker", "draw") if dim in result.dims})
    ratios = predict(draws, ["p / pbar", "K+ / K-", "pi+ / pi-"], feed_down=DEFAULT_FEED_DOWN).values
    return bool(np.allclose(ratios[np.isfinite(ratios)], 1, rtol=1e-6))


def _collect_measurements(result: xr.Dataset, name: str, is_symmetric: bool) -> _FitMeasurements:
    measurements = {}
    for index, fit in zip(np.ndindex(result["status"].shape), iterate_fits(result), strict=True):
        if needs_user_model(fit):
            points, bins = plot_data.read_points(fit), fit["datum_bin"].values
            rows = np.flatnonzero((fit["datum_name"] == name) & fit["observed"].notnull())
            measurements[index] = [Measurement(bins[row], points.select_rows(row), ()) for row in rows]
        elif not plot_data.has_failed(fit):
            measurements[index] = find_measurements(fit, name, is_symmetric)
    return measurements


def _build_prediction_panel(result: xr.Dataset, name: str, model: Model | None, is_symmetric: bool) -> _PanelData:
    """Predict `name` with the feed-down of most of its measurements, and keep only those."""
    measurements = _collect_measurements(result, name, is_symmetric)
    counts = Counter(item.feed_down for items in measurements.values() for item in items)
    feed_down = counts.most_common(1)[0][0] if counts else ()
    measurements = {
        index: [item for item in items if item.feed_down == feed_down] for index, items in measurements.items()
    }
    options: dict[str, Any] = {"feed_down": dict(feed_down) or None, "model": model}
    if plot_data.is_posterior(result):
        table = predict(plot_data.thin_draws(result, DRAW_COUNT), name, **options).to_dataset(name="value")
    else:
        table = predict(result, name, with_error=True, **options)
    y_label, setting = labels.escape_text(name), str(table["feed_down"].item())
    if not needs_user_model(result):
        expression = parse_species(name)
        y_label = f"${expression.symbol}$" + f" {labels.format_yield(result)}" * (len(expression.factors) == 1)
    title = "" if setting in ("", DEFAULT_FEED_DOWN) else f"feed-down: {labels.escape_text(setting)}"
    quantiles = _convert_to_quantiles(result, table, ("value", "error"))
    return _PanelData(quantiles, y_label, True, measurements, counts.total() - counts[feed_down], title)


def _build_panels(result: xr.Dataset, names: list[str], model: Model | None) -> list[_PanelData]:
    parameters, is_gas = plot_data.get_parameter_names(result), not needs_user_model(result)
    bulk_names = [name for name in names if is_gas and name in THERMODYNAMICS and name not in parameters]
    species = [name for name in names if name not in (*parameters, *bulk_names)]
    for name in species if is_gas else ():
        try:
            parse_species(name)
        except InputError as error:
            raise InputError(
                f"{name!r} is neither a parameter ({format_list(parameters)}) nor a yield. {error}"
            ) from None
    is_symmetric = bool(species) and is_gas and _is_charge_symmetric(result)
    panels = {name: _build_prediction_panel(result, name, model, is_symmetric) for name in species}
    if bulk_names:
        table = thermodynamics(plot_data.thin_draws(result, DRAW_COUNT), with_error=not plot_data.is_posterior(result))
        for name in bulk_names:
            quantiles = _convert_to_quantiles(result, table, (name, f"{name}_error"))
            panels[name] = _PanelData(quantiles, labels.format_quantity(name, table))
    table = plot_data.compute_parameter_quantiles(result, [name for name in names if name in parameters])
    for name in map(str, table):
        panels[name] = _PanelData(
            table[name], labels.format_quantity(name, result), name in plot_data.get_tied_names(result)
        )
    return [panels[name] for name in names]


def _locate_measurements(
    result: xr.Dataset, x_axis: XAxis, series: Series, measurements: _FitMeasurements
) -> list[tuple[float, plot_data.Points]]:
    """Return (x, point) for the measurements that belong to `series`."""
    located, fit_dims = [], get_fit_dims(result)
    if x_axis.dim == "centrality":
        items = measurements.get(tuple(series.indexers[dim] for dim in fit_dims), [])
        x_by_bin = np.full(result.sizes["centrality"], np.nan)
        x_by_bin[series.indices] = series.x
        x = locate_bins(result, x_by_bin, [item.bin for item in items])
        return [(value, item.point) for value, item in zip(x, items, strict=True) if np.isfinite(value)]
    for index, value in zip(series.indices, series.x, strict=True):
        indexers: dict[Hashable, int] = {**series.indexers, x_axis.dim: index}
        bins = np.ravel(result["centrality"]).tolist() if "centrality" in result.coords else []
        label = bins[indexers.get("centrality", 0)] if len(bins) else None
        items = measurements.get(tuple(indexers[dim] for dim in fit_dims), [])
        located += [(value, item.point) for item in items if label not in read_bin_systems(result) or item.bin == label]
    return located


def _draw_band(ax: Axes, x: Array, rows: Array, colour: ColorType, is_continuous: bool) -> None:
    """Draw the median and the 68% interval as a curve and a band, or else as a bar at each x."""
    _, low, median, high, _ = rows.T
    if is_continuous and len(set(x)) > 1:
        ax.fill_between(x, low, high, color=colour, alpha=0.25, lw=0, gid="band")
        ax.plot(x, median, color=colour, lw=1, gid="median")
    else:
        ax.vlines(x, low, high, colour, alpha=0.25, lw=9, gid="band")
        ax.plot(x, median, "_", color=colour, ms=9, gid="median")


def _displace_x(x: Array, x_axis: XAxis, offset: float) -> Array:
    """Shift `x` by the fraction `offset` of the range of the axis."""
    values = x_axis.values.values[np.isfinite(x_axis.values.values)]
    if x_axis.is_logarithmic:
        return x * (values.max() / values.min()) ** offset
    return x + offset * (np.ptp(values) or 1)


def _draw_panel(
    ax: Axes, result: xr.Dataset, x_axis: XAxis, panel: _PanelData, series: list[Series], colours: dict[str, ColorType]
) -> list[Array]:
    """Draw `series`, and return the y values that determine the scale."""
    is_constant = x_axis.dim is not None and x_axis.dim not in panel.quantiles.dims
    is_band = panel.is_band or is_constant
    # Series at the same x would hide each other's error bars.
    is_overlapping = len({value for item in series for value in item.x}) <= 0.5 * sum(len(item.x) for item in series)
    offsets = artists.compute_group_offsets(len(series), min(0.015 * len(series), 0.06) * is_overlapping)[0]
    y_values = []
    for item, offset in zip(series, offsets, strict=True):
        is_finite, colour = np.isfinite(item.rows[:, 2]), colours[item.label]
        x, rows = item.x[is_finite], item.rows[is_finite]
        marker = style.get_marker(list(colours).index(item.label) - 1) if item.label else "o"
        y_values.append(rows[:, 1:4].ravel())
        if is_band:
            _draw_band(ax, x, rows, colour, is_constant or x_axis.tick_labels is None)
        else:
            x, errors = _displace_x(x, x_axis, offset), np.nan_to_num(np.diff(rows[:, 1:4]).T).clip(0)
            line_style = "-" if len(series) > 3 and x_axis.tick_labels is None else ""
            ax.errorbar(x, rows[:, 2], errors, marker=marker, ls=line_style, color=colour, ms=3.2, lw=0.7)
        if located := _locate_measurements(result, x_axis, item, panel.measurements) if panel.measurements else []:
            points = plot_data.Points(*map(np.array, zip(*(point for _, point in located), strict=True)))
            x = _displace_x(np.array([value for value, _ in located]), x_axis, offset)
            artists.draw_points(ax, x, points, colour if len(series) > 1 else style.DATA, marker, 3.2)
            y_values.append(points.value)
            artists.add_legend_entry(ax, "data", color=style.DATA, marker="o", ms=3.2, ls="")
        artists.add_legend_entry(ax, item.label, color=colour, marker=marker, ms=3.2, ls="")
    if is_band:
        artists.add_legend_patch(ax, f"{plot_data.get_result_kind(result)} (68%)", colours[""], 0.25)
    if panel.omitted_count:
        artists.add_legend_entry(ax, f"{panel.y_label}: {panel.omitted_count} omitted (other feed-down)", ls="")
    return y_values


@style.use_journal_style
def versus(
    result: xr.Dataset,
    coordinate: str,
    quantities: plot_data.Names = None,
    *,
    literature: Literature = None,
    model: Model | None = None,
    ax: AxesArgument = None,
) -> Figure:
    """Plot parameters and predictions against a coordinate of the bins or of the sweep, with one panel each.

    A parameter is its median and 68% interval, or its best value and errors; a band if it is tied or shared.
    A prediction is a band, which for a posterior includes `sigma_th`. A band joins the fitted points by straight lines.
    Other dimensions, and the collision systems of a joint fit, are separate series. An axis is logarithmic if it spans
    a factor of more than about 30, and always for the energy.

    Parameters
    ----------
    coordinate
        Such as "energy", "npart", "dnch_deta", "centrality" or "variant". Bins in which it is NaN are counted in the
        legend.
    quantities
        Parameters; variables of `thermodynamics`; and yields, ratios or products. By default, the parameters that vary
        along `coordinate`. A yield or ratio is shown with its measurements, also where these follow from several data:
        the errors are then propagated with the data's correlations. Its feed-down is that of most measurements.
    literature
        Points to compare with, as tables by legend label: {"Other fit": {"npart": [383], "T": [156], "T_error": [2]}}.
        A table is a dict of columns, a DataFrame or a Dataset. `<name>_error_minus` and `<name>_error_plus` give
        two-sided errors.
    model
        The user-defined model of the fit, for its predictions.
    """
    result = plot_data.load_result(result, MAX_FITS)
    x_axis = read_x_axis(result, coordinate)
    if quantities is None:
        defaults = plot_data.get_default_parameter_names(result)
        quantities = [name for name in defaults if x_axis.dim in result[name].dims] or defaults
    names = [quantities] if isinstance(quantities, str) else list(dict.fromkeys(map(str, quantities)))
    if not 0 < len(names) <= MAX_QUANTITIES:
        raise InputError(f"quantities must name 1 to {MAX_QUANTITIES} parameters, yields or ratios, got {len(names)}.")
    comparisons, panels = read_literature(literature, coordinate, names), _build_panels(result, names, model)
    all_series = [split_into_series(result, x_axis, panel.quantiles) for panel in panels]
    colours = assign_colours([item for series in all_series for item in series])
    column_count = 1 if len(names) < 4 else 2 if len(names) == 4 else 3
    size = (2.3, 2.4 if len(names) == 1 else 1.9)
    if x_axis.tick_labels is not None and len(x_axis.tick_labels) > 12:
        column_count, size = 1, (style.PAGE_WIDTH, 2.4)
    figure, axes = style.create_panels(len(names), ax, columns=column_count, size=size, sharex=True)
    for panel_ax, name, panel, series in zip(axes, names, panels, all_series, strict=True):
        y_values = _draw_panel(panel_ax, result, x_axis, panel, series, colours)
        draw_comparisons(panel_ax, comparisons, coordinate, name)
        if not name.startswith("mu_"):  # A potential passes through zero, whatever these values are.
            style.select_y_scale(panel_ax, np.concatenate(y_values))
        if not panel.is_band and x_axis.dim not in (None, *panel.quantiles.dims):
            panel_ax.margins(y=0.6)  # A constant band would fill the panel.
        panel_ax.set_ylabel(panel.y_label)
        panel_ax.set_title(panel.title, size="small", loc="right")
    for panel_ax in axes:
        x_axis.configure_axis(panel_ax, show_label=ax is not None or style.has_x_tick_labels(panel_ax))
    if missing_count := int(x_axis.values.isnull().sum()):
        artists.add_legend_entry(
            axes[-1], f"{missing_count} without {labels.format_quantity(coordinate, units=False)}", ls=""
        )
    artists.add_failure_count(axes[-1], result["status"] != "ok")
    artists.add_legend(axes, outside=ax is None, title=labels.format_title(result))
    figure.align_ylabels(axes)
    return figure
