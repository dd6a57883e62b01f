"""Freeze-out parameters across collision energies: against the energy, and in the (mu_B, T) plane."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from hrgx.analyses import freezeout_curve as curve
from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.models.protocol import Model
from hrgx.plots import artists, plot_data, style
from hrgx.plots.labels import format_bin, format_chi2, format_coordinate, format_quantity
from hrgx.plots.literature import Comparison, Literature, draw_comparisons, read_literature, read_star_fit
from hrgx.plots.matplotlib_types import Axes, AxesArgument, Figure
from hrgx.plots.scan_series import Series, XAxis, assign_colours, read_x_axis, split_into_series
from hrgx.results.format import get_sample_dims
from hrgx.results.validation import validate_result

MAX_OVERLAID_SERIES = 3  # More series get panels of page width, and ellipses only for some.
MAX_ENERGY_LABELS = 16
_MOMENT_COLUMNS = ["x", "y", "xx", "xy", "yx", "yy", "inner", "outer"]


def _read_star_fit(name: str | None, result: xr.Dataset, series: Sequence[Series]) -> list[Comparison]:
    bins = np.ravel(result["centrality"]).tolist() if "centrality" in result.coords else []
    is_restricted = len(series) > MAX_OVERLAID_SERIES and "energy" in result.coords  # which leaves room for the series
    energies = np.ravel(result["energy"]) if is_restricted else None
    return read_star_fit(name, [*map(format_bin, bins), *(item.label for item in series)], energies)


def _mark_energies(ax: Axes, energies: Array, group_width: float) -> None:
    """Shade and label the group of boxes at each energy, whose offsets could otherwise be read as energies."""
    for energy in energies:
        ax.axvspan(*energy * np.exp([-group_width / 2, group_width / 2]), color="0.95", lw=0, zorder=0)
    low, high = ax.get_xlim()
    decades = [value for value in 10.0 ** np.arange(6) if low < value < high]
    ax.set_xticks([*energies, *(value for value in decades if abs(np.log(value / energies)).min() > np.log(2))])
    ax.set_xticks([], minor=True)


@style.use_journal_style
def energy_scan(
    result: xr.Dataset,
    parameters: plot_data.Names = None,
    *,
    star: str | None = "GCEY",
    literature: Literature = None,
    ax: AxesArgument = None,
) -> Figure:
    """Plot T, mu_B and mu_S, or other `parameters`, against the collision energy, with published values.

    Boxes are central 68% intervals and whiskers 95% intervals; for best fits, boxes are the errors. Bins, variants and
    freeze-outs are side by side at each energy. The energies may be a sweep, or the bins of one joint fit.

    Parameters
    ----------
    star
        A fit of `hrgx.star_fits()`: "GCEY", "GCER", "SCEY", or None. Of several bins, the first and last are shown.
    literature
        Other points, as tables by legend label: {"Other fit": {"energy": [2760], "T": [156.5], "T_error": [1.5]}}. See
        `versus`.
    """
    result = validate_result(result)
    names = plot_data.select_names(parameters, plot_data.get_parameter_names(result))
    if parameters is None:
        names = [name for name in ("T", "mu_B", "mu_S") if name in names] or plot_data.get_default_parameter_names(
            result
        )
    if "energy" not in result.coords or result["energy"].ndim > 1 or not (result["energy"] > 0).all():
        raise InputError("result must have a positive energy coordinate in GeV, with at most one dimension.")
    x_axis, comparisons = read_x_axis(result, "energy"), read_literature(literature, "energy", names)
    quantiles = plot_data.compute_parameter_quantiles(result, names)
    plot_data.check_series_count(quantiles, [dim for dim in quantiles.dims if dim not in (x_axis.dim, "quantile")])
    quantiles = quantiles.assign(_failed=result["status"] != "ok").compute()
    all_series = [split_into_series(result, x_axis, quantiles[name]) for name in names]
    colours, series_count = (
        assign_colours([item for series in all_series for item in series]),
        max(map(len, all_series)),
    )
    log_energy = np.log(np.unique(result["energy"].values))
    log_range, min_gap = max(np.ptp(log_energy), 2), min(np.diff(log_energy), default=np.inf)
    group_width = min(0.85 * min_gap, 0.04 * log_range * series_count)
    is_wide = series_count > MAX_OVERLAID_SERIES
    column_count = 1 if is_wide or len(names) < 3 else 3
    size = (style.PAGE_WIDTH, 2.1) if is_wide else (2.3, 2.1 if column_count == 1 and len(names) > 1 else 2.4)
    figure, axes = style.create_panels(len(names), ax, columns=column_count, size=size, sharex=True)
    for panel, name, series in zip(axes, names, all_series, strict=True):
        panel.set_xscale("log")
        offsets, width = artists.compute_group_offsets(len(series), group_width)
        for item, offset in zip(series, offsets, strict=True):
            left, right = (item.x * np.exp(offset + side * 0.42 * width) for side in (-1, 1))
            label = item.label or (plot_data.get_result_kind(result) if len(colours) == 1 else "")
            artists.draw_boxes(panel, left, right, item.rows, colours[item.label], label)
        star_fits = _read_star_fit(star, result, series)
        factors = {f"STAR {star}, {item.label}": factor for item, factor in zip(series, np.exp(offsets), strict=True)}
        x_factors = [factors.get(comparison.label, 1) for comparison in star_fits]
        draw_comparisons(panel, [*star_fits, *comparisons], "energy", name, x_factors)
        panel.set_ylabel(format_quantity(name, result))
    for panel in axes:
        style.set_energy_axis(panel, show_label=ax is not None or style.has_x_tick_labels(panel))
        if is_wide and len(log_energy) <= MAX_ENERGY_LABELS:
            _mark_energies(panel, np.unique(result["energy"].values), group_width)
    artists.add_failure_count(axes[0], quantiles["_failed"])
    artists.add_legend(axes, outside=ax is None)
    figure.align_ylabels(axes)
    return figure


def _build_parameter_mask(result: xr.Dataset, name: str) -> xr.DataArray:
    """Return a mask along `parameter` that selects the entry of `name` for each bin and freeze-out."""
    mask = result["parameter_name"] == name
    for dim, labels in (("centrality", result["parameter_bin"]), ("freezeout", result["parameter_freezeout"])):
        if dim in result.coords and (dim in result.dims or result[dim].item() in labels.values):
            mask = mask & ((labels == "") | (labels == result[dim]))
    return mask.reset_coords(drop=True)


def _compute_moments(result: xr.Dataset) -> xr.Dataset:
    """Return the mean (x, y) and the covariance (xx, yy, xy) of (mu_B, T) in each bin of each fit.

    `inner` and `outer` are the squared Mahalanobis distances that enclose `CREDIBLE_LEVELS`. Those of a posterior are
    counted from its draws, because `sigma_th` gives it heavier tails than a Gaussian.
    """
    x, y = result["mu_B"], result["T"]
    levels = dict(zip(("inner", "outer"), artists.CREDIBLE_LEVELS, strict=True))
    thresholds = {name: artists.compute_delta_chi2(level) for name, level in levels.items()}
    if plot_data.is_posterior(result):
        sample_dims = get_sample_dims(result)
        dx, dy = (draws - draws.mean(sample_dims, skipna=False) for draws in (x, y))
        terms = {"x": x, "y": y, "xx": dx * dx, "yy": dy * dy, "xy": dx * dy}
        moments = xr.Dataset({name: term.mean(sample_dims, skipna=False) for name, term in terms.items()})
        xx, yy, xy = (moments[name] for name in ("xx", "yy", "xy"))
        determinant = (xx * yy - xy**2).where(lambda value: value > 1e-9 * xx * yy)
        distances = (yy * terms["xx"] - 2 * xy * terms["xy"] + xx * terms["yy"]) / determinant
        distances = distances.chunk(dict.fromkeys(sample_dims, -1)) if distances.chunks else distances
        for name, level in levels.items():
            quantile = distances.quantile(level, sample_dims, skipna=False).drop_vars("quantile")
            moments[name] = quantile.fillna(thresholds[name])
        return moments
    covariance = result["parameter_covariance"].sel(parameter2=result["parameter"].values).fillna(0)
    x_row = xr.dot(covariance, _build_parameter_mask(result, "mu_B"), dim="parameter").rename(parameter2="parameter")
    xy = xr.dot(x_row, _build_parameter_mask(result, "T"), dim="parameter")
    xx, yy = (result[f"{name}_error"].fillna(0) ** 2 for name in ("mu_B", "T"))
    return xr.Dataset({"x": x, "y": y, "xx": xx, "yy": yy, "xy": xy, **thresholds})


def _split_moments(result: xr.Dataset, moments: xr.Dataset) -> list[Series]:
    """Return series whose x is the energy, or 0 if there is none, with the columns `_MOMENT_COLUMNS`."""
    table = moments.assign(yx=moments["xy"])[_MOMENT_COLUMNS].to_dataarray("column")
    has_energy = "energy" in result.coords and result["energy"].ndim < 2 and bool((result["energy"] > 0).all())
    x_axis = read_x_axis(result, "energy") if has_energy else XAxis("", xr.DataArray(0.0), None)
    if np.prod([size for dim, size in moments.sizes.items() if dim != x_axis.dim]) <= plot_data.MAX_SERIES:
        return split_into_series(result, x_axis, table.transpose(..., "column"))
    # A large sweep, such as one over synthetic data sets, is drawn as a single series.
    rows = table.transpose(..., "column").values.reshape(-1, table.sizes["column"])
    return [Series("", {}, np.arange(len(rows)), np.zeros(len(rows)), rows)]


def _annotate_energies(ax: Axes, energies: Array, rows: Array, tops: Array, connect_bins: bool) -> None:
    """Print each energy above the highest of its `tops`, and join its points with a line if `connect_bins`."""
    text_style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 7, "rotation": 90}
    text_style |= {"zorder": 3, "bbox": {"fc": "white", "ec": "none", "alpha": 0.75, "pad": 0.3}}
    for energy in np.unique(energies):
        x, y, top = (column[energies == energy] for column in (rows[:, 0], rows[:, 1], tops))
        ax.annotate(format_coordinate("energy", float(energy)), (x[top.argmax()], top.max()), (0, 3), **text_style)
        if connect_bins:
            ax.plot(x, y, color=style.GUIDE, lw=0.6, zorder=1.5)


@style.use_journal_style
def phase_diagram(
    result: xr.Dataset, *, star: str | None = "GCEY", literature: Literature = None, ax: Axes | None = None
) -> Figure:
    """Plot each fit in the (mu_B, T) plane with its 68% and 95% ellipses, and published values.

    An ellipse has the shape of the covariance, and encloses that fraction of a posterior's draws.
    With more than three energies, or two bins or variants, only the 68% ellipses are drawn. Of more than three bins or
    variants only the first and last have ellipses, and a line joins the points of each energy. `star` and `literature`
    are as in `energy_scan`; a table needs the columns `mu_B` and `T`.
    """
    from matplotlib.collections import PolyCollection

    result = validate_result(result)
    if missing := {"T", "mu_B"} - set(plot_data.get_parameter_names(result)):
        raise InputError(f"result must be a fit of T and mu_B, but {' and '.join(sorted(missing))} was not fitted.")
    comparisons = read_literature(literature, "mu_B", ["T"])
    moments = _compute_moments(result).assign(_failed=result["status"] != "ok").compute()
    series = _split_moments(result, moments.drop_vars("_failed"))
    comparisons, colours = [*_read_star_fit(star, result, series), *comparisons], assign_colours(series)
    is_crowded = len(series) > MAX_OVERLAID_SERIES
    is_wide = is_crowded and len(series[0].x) > 1
    figure, panel = style.create_panel(ax, (style.PAGE_WIDTH, 4.0) if is_wide else (style.COLUMN_WIDTH, 3.0))
    levels = artists.CREDIBLE_LEVELS if len(series) <= 2 and len(series[0].x) <= 3 else artists.CREDIBLE_LEVELS[:1]
    drawn = []
    for index, item in enumerate(series):
        is_finite, colour = np.isfinite(item.rows).all(axis=1), colours[item.label]
        rows, has_ellipses = item.rows[is_finite], not is_crowded or index in (0, len(series) - 1)
        if has_ellipses:
            pairs = product(range(len(levels)), rows)
            paths = [artists.compute_ellipse(row[:2], row[2:6].reshape(2, 2), row[6 + level]) for level, row in pairs]
            alpha = 0.2 / min(len(series), 2)
            panel.add_collection(PolyCollection(paths, fc=(colour, alpha), ec=colour, lw=0.6, gid="ellipses"))
        label, marker = item.label or plot_data.get_result_kind(result), style.get_marker(index if is_crowded else 0)
        panel.plot(rows[:, 0], rows[:, 1], marker, color=colour, ms=4 if is_crowded else 2.5, label=label, zorder=5)
        tops = rows[:, 1] + has_ellipses * np.sqrt(rows[:, 5 + len(levels)] * rows[:, 5])
        drawn.append((item.x[is_finite], rows, tops))
    energies, rows, tops = map(np.concatenate, zip(*drawn, strict=True))
    if energies.all() and len(set(energies)) <= MAX_ENERGY_LABELS:
        _annotate_energies(panel, energies, rows, tops, is_crowded)
    draw_comparisons(panel, comparisons, "mu_B", "T")
    artists.add_failure_count(panel, moments["_failed"])
    panel.autoscale_view()
    low, high = panel.get_ylim()
    panel.set_ylim(low, high + (0.14 if is_wide else 0.22) * (high - low))  # margin for the energy labels
    panel.set(xlabel=format_quantity("mu_B"), ylabel=format_quantity("T"))
    title = " and ".join(f"{level:.0%}" for level in levels) + " regions"
    title += f" of {series[0].label} and {series[-1].label}" * is_crowded
    artists.add_legend([panel], outside=ax is None, title=title)
    return figure


@style.use_journal_style
def freezeout_curve(result: xr.Dataset, *, model: Model | None = None, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot T and mu_B against the collision energy, with the 68% and 95% bands of the fitted curve.

    `result` is a posterior along `energy`, or the output of `hrgx.freezeout_curve`.
    """
    table = result if "T_measured" in result else curve.freezeout_curve(result, model=model)
    table = plot_data.squeeze_extra_dims(table, "error_scale").compute()
    figure, axes = style.create_panels(2, ax, columns=1, size=(style.COLUMN_WIDTH, 2.1), sharex=True)
    energy = table["curve_energy"]
    for panel, name in zip(axes, curve.CURVE_PARAMETERS, strict=True):
        low_95, low, median, high, high_95 = table[name].transpose("quantile", ...).values
        panel.fill_between(energy, low_95, high_95, color=style.MODEL, alpha=0.15, linewidth=0, label="95%")
        panel.fill_between(energy, low, high, color=style.MODEL, alpha=0.35, linewidth=0, label="68%")
        panel.plot(energy, median, color=style.MODEL, label=f"{table.attrs['form'].capitalize()} form")
        errors = table[f"{name}_error"]
        measured = table[f"{name}_measured"].where(np.isfinite(errors))
        panel.errorbar(
            table["energy"], measured, errors, fmt="o", color=style.DATA, markersize=3, lw=0.8, label="Single fits"
        )
        panel.set(ylabel=format_quantity(name), xlim=energy.values[[0, -1]])
        style.set_energy_axis(panel, show_label=panel is axes[-1])
    axes[1].legend(frameon=False, title=format_chi2(table), reverse=True)
    figure.align_ylabels(axes)
    return figure
