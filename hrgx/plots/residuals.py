"""Data compared with the best-fit model, with pulls."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.errors import InputError
from hrgx.plots import artists, labels, plot_data, style
from hrgx.plots.matplotlib_types import Axes, ColorType, Figure
from hrgx.results.format import get_fit_dims, read_settings

MAX_PANEL_PAIRS = 12
MAX_LABELLED_BINS = 12  # With more, the bins of one collision system have one colour.


class _Point(NamedTuple):
    series: str
    series_sort_key: tuple[Any, ...]
    column: Any  # a species name, or a lattice temperature
    measurement: plot_data.Points  # of scalars
    predicted: float
    pull: float


class _PanelData(NamedTuple):
    title: str
    is_lattice: bool
    points: list[_Point]
    fit_label: str = ""


def _collect_points(fit: xr.Dataset, is_lattice: bool) -> list[_Point]:
    """Return the lattice or yield points of `fit`. A series is an observable or bin, split by data set on overlap."""
    indices = plot_data.find_data_indices(fit)
    indices = indices[np.isfinite(fit["datum_temperature"].values[indices]) == is_lattice]
    keys = ("name", "bin", "temperature", "set", "system", "low", "high")
    names, bins, T, sources, systems, low, high = (fit[f"datum_{key}"].values for key in keys)
    predicted, pull, measurements, points = fit["predicted"].values, fit["pull"].values, plot_data.read_points(fit), []
    has_systems = len({bins[i] for i in indices}) > MAX_LABELLED_BINS and len({systems[i] for i in indices}) > 1
    system_order = list(dict.fromkeys(systems))
    has_overlap = len({(names[i], bins[i], np.nan_to_num(T[i])) for i in indices}) < len(indices)
    for i in indices:
        series = labels.format_observable(names[i]) if is_lattice else labels.format_bin(bins[i])
        series = labels.escape_text(systems[i]) if has_systems and not is_lattice else series
        series += f" ({labels.escape_text(sources[i])})" if has_overlap else ""
        sort_key = system_order.index(systems[i]), np.nan_to_num(low[i] + high[i])
        column = T[i] if is_lattice else names[i]
        points.append(_Point(series, sort_key, column, measurements.select_rows(i), predicted[i], pull[i]))
    return points


def _draw_panel_pair(
    main_ax: Axes, pull_ax: Axes, data: _PanelData, colours: dict[str, ColorType], max_characters: int
) -> None:
    from matplotlib.collections import PolyCollection

    columns = list(dict.fromkeys(point.column for point in data.points))
    columns = sorted(columns) if data.is_lattice else columns
    series_ranks = {label: rank for rank, label in enumerate(colours)}
    points = sorted(data.points, key=lambda point: (series_ranks[point.series], point.series_sort_key))
    column_sizes, drawn_counts = Counter(point.column for point in points), Counter[Any]()
    spacing = min(np.diff(columns), default=1.0) if data.is_lattice else 1.0
    width, pull_x = spacing * min(0.86 / max(column_sizes.values()), 0.6), np.empty(len(points))
    for index, point in enumerate(points):
        centre = point.column if data.is_lattice else columns.index(point.column)
        pull_x[index] = centre + width * (drawn_counts[point.column] - (column_sizes[point.column] - 1) / 2)
        drawn_counts[point.column] += 1
    # Lattice observables differ in magnitude, so only their pulls need a horizontal offset.
    x = np.array([point.column for point in points]) if data.is_lattice else pull_x
    measurements = plot_data.Points(*map(np.array, zip(*(point.measurement for point in points), strict=True)))
    predicted, pull = np.array([(point.predicted, point.pull) for point in points]).T
    edges = [colours[point.series] for point in points]
    faces = [colours[point.series] if point.measurement.is_fitted else "white" for point in points]
    half_width = 0.3 * spacing if data.is_lattice else width / 2
    main_ax.hlines(predicted, x - half_width, x + half_width, style.DATA, lw=1, zorder=4, gid="model")
    artists.draw_points(main_ax, x, measurements, edges, size=4 if len(points) <= 40 else 2.5)
    style.select_y_scale(main_ax, np.r_[measurements.value, predicted])
    vertices = [(pull_x + side * 0.42 * width, pull * top) for side, top in ((-1, 0), (1, 0), (1, 1), (-1, 1))]
    bars = np.nan_to_num(np.array(vertices).transpose(2, 0, 1))
    pull_ax.add_collection(PolyCollection(bars, fc=faces, ec=edges, lw=0.6, gid="pulls"))
    for sigma in (1, 2):
        pull_ax.axhspan(-sigma, sigma, color="0.5", alpha=0.12, lw=0, zorder=0)
    y_limit = 1.1 * np.max(abs(pull), initial=2.5, where=np.isfinite(pull))
    pull_ax.set(ylim=(-y_limit, y_limit), ylabel=r"pull ($\sigma$)")
    if data.is_lattice:
        pull_ax.set(xlabel=labels.format_quantity("T"), xlim=(columns[0] - spacing, columns[-1] + spacing))
    else:
        style.set_category_axis(pull_ax, [labels.format_species(name) for name in columns], max_characters)
    for series in dict.fromkeys(point.series for point in points):
        label = series if len(colours) > 1 or data.is_lattice else "data"
        artists.add_legend_entry(main_ax, label, color=colours[series], marker="o", ms=4, ls="")
    artists.add_legend_entry(main_ax, "model", color=style.DATA, lw=1.2)


def get_value_label(fit: xr.Dataset, is_lattice: bool = False) -> str:
    """Return the y label for the data of `fit`."""
    if read_settings(fit)["model"] is None:
        return "value"
    if is_lattice:
        return "lattice observable"
    is_ratio = [" / " in name for name in fit["datum_name"].values]
    yield_label = labels.format_yield(fit)
    return "ratio" if all(is_ratio) else f"{yield_label} or ratio" if any(is_ratio) else yield_label


def _format_panel_title(fit_label: str, fit: xr.Dataset, is_lattice: bool) -> str:
    if is_lattice and fit["datum_temperature"].isnull().any():
        return fit_label  # The yield panel shows the chi2 of the joint fit.
    return ", ".join(filter(None, [fit_label or labels.format_title(fit), labels.format_chi2(fit)]))


def _assign_colours(panels: list[_PanelData], is_lattice: bool, dims: Sequence[str]) -> dict[str, ColorType]:
    """Return a colour for each series in the lattice panels or in the yield panels."""
    points = [point for panel in panels if panel.is_lattice == is_lattice for point in panel.points]
    series = list(dict.fromkeys(point.series for point in sorted(points, key=lambda point: point.series_sort_key)))
    if is_lattice:
        return {label: style.get_colour(index) for index, label in enumerate(series, start=1)}
    is_by_system = dims == ["centrality"] and not any(label.endswith("%") for label in series)
    return dict(zip(series, style.build_palette(len(series), () if is_by_system else dims), strict=True))


@style.use_journal_style
def pulls(result: xr.Dataset, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot the data and the model at the best parameters, with the pulls in a lower panel.

    The model is that at the minimum of chi2, without `sigma_th`. Upper limits are arrows.
    Bins, or the fits of a sweep, are grouped by species. Lattice data have a separate panel, as has each fit of a sweep
    with several bins. Open markers are data that were not fitted. `ax` holds a main and a lower Axes for each panel.
    """
    result = plot_data.load_result(result, plot_data.MAX_SERIES)
    all_fits = plot_data.load_fits(result, plot_data.MAX_SERIES)
    fits = [(label, fit) for label, fit in all_fits if not plot_data.has_failed(fit)]
    panels = [
        _PanelData(_format_panel_title(label, fit, is_lattice), is_lattice, points, label)
        for label, fit in fits
        for is_lattice in (False, True)
        if (points := _collect_points(fit, is_lattice))
    ]
    dims: Sequence[str] = ["centrality"]
    if len(fits) > 1 and all(not data.is_lattice and len({p.series for p in data.points}) == 1 for data in panels):
        points = [point._replace(series=data.fit_label, series_sort_key=()) for data in panels for point in data.points]
        panels, dims = [_PanelData(labels.format_title(result), False, points)], get_fit_dims(result)
    if not 0 < len(panels) <= MAX_PANEL_PAIRS:
        raise InputError(f"This figure supports 1 to {MAX_PANEL_PAIRS} panels, got {len(panels)}. Select fewer fits.")
    colours = {is_lattice: _assign_colours(panels, is_lattice, dims) for is_lattice in (False, True)}
    min_width = max(max(len(data.points) / 11, len({point.column for point in data.points}) / 5) for data in panels)
    width = style.COLUMN_WIDTH if min_width <= 2.9 else style.PAGE_WIDTH
    column_count = 2 if len(panels) > 2 and width == style.COLUMN_WIDTH else 1
    figure, pairs = style.create_panel_pairs(len(panels), ax, (width, 3.2), column_count)
    for (main_ax, pull_ax), data in zip(pairs, panels, strict=True):
        _draw_panel_pair(main_ax, pull_ax, data, colours[data.is_lattice], int(12 * width))
        main_ax.set_ylabel(get_value_label(fits[0][1], data.is_lattice))
        main_ax.set_title(data.title, size="medium")
    for label, fit in all_fits:
        if plot_data.has_failed(fit):
            artists.add_legend_entry(pairs[-1][0], f"{label} (failed)", ls="")
    artists.add_legend([main_ax for main_ax, _ in pairs], outside=ax is None)
    return figure
