"""The corner plot. All cells are drawn in one Axes, because matplotlib takes many seconds to create hundreds."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices
from hrgx.errors import InputError, check_choice
from hrgx.plots import artists, plot_data, style
from hrgx.plots.chi2_plots import draw_trace
from hrgx.plots.labels import format_bin, format_quantity, format_title, split_parameter_label
from hrgx.plots.matplotlib_types import Axes, ColorType, Figure
from hrgx.results.format import get_fit_dims, select_parameter
from hrgx.results.layout import read_layout
from hrgx.results.summary import format_value
from hrgx.units import convert_units

MAX_PARAMETERS = 48
MAX_OVERLAID_FITS = 8
MAX_COLUMN_PARAMETERS = 5  # in a figure of column width
MIN_CELL_WIDTH = 0.48  # inches; a figure is wider than a page if its cells would be narrower
BIN_COUNT = 36  # per histogram axis
CELL_SIZE = 0.94  # Cell (row, column) spans x from column to column + CELL_SIZE, and y from -row to -row + CELL_SIZE.
REGION_ALPHAS = (0.65, 0.25)


def _extract_draws(fit: xr.Dataset, indices: list[int]) -> Array:
    """Return (parameter, draw), NaN for parameters that `fit` lacks. A best fit is sampled from its covariance."""
    best = fit["best"].values[indices]
    if plot_data.is_posterior(fit):
        keys = read_layout(fit).keys
        draws = np.array([select_parameter(fit, keys[i]).values.ravel() for i in indices])  # type: ignore[union-attr]
        return np.where(np.isfinite(best)[:, None], draws, np.nan)
    covariance = fit["parameter_covariance"].sel(parameter2=fit["parameter"].values).values[np.ix_(indices, indices)]
    errors = np.sqrt(np.diagonal(covariance))
    with np.errstate(invalid="ignore"):
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(covariance / np.outer(errors, errors)))
    normal = np.random.default_rng(0).standard_normal((len(indices), 20_000))
    # Whitened antithetic draws reproduce the mean and covariance exactly.
    normal = np.linalg.solve(np.linalg.cholesky(normal @ normal.T / normal.shape[1]), normal)
    return best[:, None] + errors[:, None] * (eigenvectors * np.sqrt(eigenvalues.clip(0)) @ np.c_[normal, -normal])


def _compute_limits(draws: Array, truth: float) -> tuple[float, float]:
    """Return axis limits for `draws` (fit, draw), clipped to their range so that smoothing stops at a prior bound."""
    quantiles = np.array([np.quantile(row, [0, 0.002, 0.998, 1]) for row in draws if np.isfinite(row).all()])
    (minimum, low), (high, maximum) = quantiles[:, :2].min(axis=0), quantiles[:, 2:].max(axis=0)
    margin = 0.12 * (high - low) or 1.0
    low, high = (max(low - margin, minimum), min(high + margin, maximum)) if maximum > minimum else (low - 1, high + 1)
    return float(np.fmin(low, truth - margin / 2)), float(np.fmax(high, truth + margin / 2))


def _compute_enclosed_mass(y_bins: Indices, x_bins: Indices) -> Array:
    """Return, for each 2D bin, the fraction of draws in bins of higher density. The arguments are bin indices."""
    from scipy.ndimage import gaussian_filter

    size = BIN_COUNT + 2  # including the underflow and overflow bins
    counts = np.bincount(y_bins * size + x_bins, minlength=size**2).reshape(size, size)[1:-1, 1:-1]
    order = np.argsort(-gaussian_filter(counts.astype(float), 1.3), axis=None)
    # Smoothing only ranks the bins. The raw counts are accumulated, so that smoothing cannot widen a region.
    sorted_counts, mass = counts.ravel()[order], np.empty(counts.size)
    mass[order] = (np.cumsum(sorted_counts) - sorted_counts / 2) / len(y_bins)
    return mass.reshape(counts.shape)


def _draw_marginals(ax: Axes, scaled_draws: Array, colour: ColorType, filled: bool) -> None:
    """Draw histograms and contours of `scaled_draws` (parameter, draw), whose axis limits map to 0 and 1."""
    count, finite_rows = len(scaled_draws), np.flatnonzero(np.isfinite(scaled_draws).all(axis=1))
    bins = (np.floor(np.nan_to_num(scaled_draws) * BIN_COUNT * (1 - 1e-12)).clip(-1, BIN_COUNT) + 1).astype(np.intp)
    edges, fill = np.linspace(0, CELL_SIZE, BIN_COUNT + 1), (colour, 0.25 if filled else 0)
    for row in finite_rows:
        counts = np.bincount(bins[row], minlength=BIN_COUNT + 2)[1:-1]
        heights = 0.9 * CELL_SIZE * counts / max(int(counts.max()), 1)
        ax.stairs(heights - row, edges + row, baseline=-row, fill=True, facecolor=fill, edgecolor=colour, linewidth=0.9)
    if len(finite_rows) < 2:
        return
    # Each cell is padded to its frame and followed by a NaN row and column, which terminate its contours.
    nodes = np.r_[0, (edges[1:] + edges[:-1]) / 2, CELL_SIZE, (1 + CELL_SIZE) / 2]
    mass = np.full((count, len(nodes), count, len(nodes)), np.nan)
    for column, row in combinations(finite_rows, 2):
        mass[count - 1 - row, :-1, column, :-1] = np.pad(_compute_enclosed_mass(bins[row], bins[column]), 1, "edge")
    x = (np.arange(count)[:, None] + nodes).ravel()
    grid = (x, x - (count - 1), mass.reshape(len(x), -1))
    if filled:
        ax.contourf(*grid, [-1, *artists.CREDIBLE_LEVELS], colors=[(colour, alpha) for alpha in REGION_ALPHAS])
    ax.contour(*grid, artists.CREDIBLE_LEVELS, colors=[colour], linewidths=[0.9, 0.5]).set_gid("contours")


def _draw_frames(ax: Axes, labels: list[str], limits: Array, font_size: float, is_dense: bool) -> None:
    """Draw the frame, ticks and axis labels of every cell."""
    from matplotlib.collections import LineCollection
    from matplotlib.ticker import MaxNLocator

    count = len(labels)
    square = CELL_SIZE * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    lines = [square + np.array([column, -row]) for row in range(count) for column in range(row + 1)]
    tick_style: dict[str, Any] = {"fontsize": 7, "textcoords": "offset points", "annotation_clip": False}
    label_style, padding = dict[str, Any](tick_style, fontsize=font_size), -26
    x_padding, rotation = (padding, 90) if is_dense else (-14, 0)
    for index, (label, (low, high)) in enumerate(zip(labels, limits, strict=True)):
        margin = 0.08 * (high - low)
        ticks = MaxNLocator(3 if is_dense else 4, steps=[1, 2, 4, 5, 10]).tick_values(low + margin, high - margin)
        ticks = ticks[(ticks > low + margin) & (ticks < high - margin)]
        for tick, offset in zip(ticks, CELL_SIZE * (ticks - low) / (high - low), strict=True):
            text, x, y = f"{round(tick, 12):z.8g}".replace("-", "−"), offset + index, offset - index
            lines += [np.array([(x, -row), (x, 0.04 - row)]) for row in range(index, count)]
            lines += [np.array([(column, y), (column + 0.04, y)]) for column in range(index)]
            ax.annotate(text, (x, 1 - count), (0, -3), ha="center", va="top", rotation=rotation, **tick_style)
            if index:
                ax.annotate(text, (0, y), (-3, 0), ha="right", va="center", **tick_style)
        x, y = CELL_SIZE / 2 + index, CELL_SIZE / 2 - index
        ax.annotate(label, (x, 1 - count), (0, x_padding), ha="center", va="top", **label_style)
        if index:
            ax.annotate(label, (0, y), (padding, 0), ha="right", va="center", ma="center", rotation=90, **label_style)
    ax.add_collection(LineCollection(lines, colors="0.2", linewidths=0.6, clip_on=False))
    ax.set(xlim=(0, count - 1 + CELL_SIZE), ylim=(1 - count, CELL_SIZE))
    ax.set_axis_off()


def _draw_point_estimates(
    ax: Axes, fit: xr.Dataset, labels: list[str], draws: Array, scaled_draws: Array, is_dense: bool
) -> None:
    """Draw each parameter's mean and median as lines, and print the median with its 68% interval above the cell."""
    rows, offsets, is_posterior = np.arange(len(draws)), CELL_SIZE * scaled_draws, plot_data.is_posterior(fit)
    options: dict[str, Any] = {"ymin": -rows, "ymax": CELL_SIZE - rows, "lw": 1}
    ax.vlines(rows + np.median(offsets, axis=1), color="k", label="median" if is_posterior else "best fit", **options)
    if is_posterior:
        ax.vlines(rows + offsets.mean(axis=1), color=style.ACCENT, linestyles="--", label="mean", **options)
    for row, (low, median, high) in enumerate(np.quantile(draws, plot_data.QUANTILES[1:4], axis=1).T):
        sd = draws[row].std()
        value, minus, plus = (format_value(term, (high - low) / 2) for term in (median, median - low, high - median))
        text = f"${value}^{{+{plus}}}_{{-{minus}}}$" if is_posterior else rf"${value} \pm {format_value(sd, sd)}$"
        x, alignment = row + CELL_SIZE / 2, "center"
        if is_dense:
            x, alignment = row + 0.02, "left"
        if len(draws) > MAX_COLUMN_PARAMETERS and is_dense and row < len(draws) - 2:
            text = f"{format_quantity(labels[row], fit, units=False)}: {text}"
        ax.text(x, CELL_SIZE + 0.02 - row, text, ha=alignment, va="bottom", size=7.5 if is_dense else 9)


def _format_axis_label(label: str, result: xr.Dataset, is_dense: bool) -> str:
    """Return the symbol and unit, then the bin. A narrow cell omits the collision system, for which it has no room."""
    name, qualifiers = split_parameter_label(label, result)
    if not is_dense or not any(" " in qualifier for qualifier in qualifiers):
        return format_quantity(label, result, separator="\n")
    return f"{format_quantity(name, result)}\n{format_bin(qualifiers[0].split()[-1])}"


def _select_default_indices(result: xr.Dataset) -> list[int]:
    """Return the default parameters along `parameter`, without the tied ones if there would be too many."""
    indices, names = plot_data.find_parameter_indices(result), result["parameter_name"].values
    tied_names = plot_data.get_tied_names(result) if len(indices) > MAX_PARAMETERS else ()
    return [index for index in indices if names[index] not in tied_names]


@style.use_journal_style
def corner(
    result: xr.Dataset,
    parameters: plot_data.Names = None,
    *,
    truths: Mapping[str, Any] | None = None,
    trace: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot each parameter's posterior with its mean and median, and the 68% and 95% credible regions of each pair.

    A best fit is shown as a Gaussian with its covariance. Up to eight fits of a sweep, such as variants, are overlaid.

    Parameters
    ----------
    parameters
        Names such as "T", which selects all its bins, or "T[0-5]". By default, all parameters but one of R and
        volume. Up to 5 fill the width of a column, and up to 12 that of a page.
    truths
        Values to mark, keyed by parameter label, such as the true values of synthetic data.
    trace
        Whether to add an inset of chi2/ndf during burn-in and production. Requires a single posterior.
    """
    result = plot_data.load_result(result, 1 if trace else MAX_OVERLAID_FITS)
    fits = plot_data.split_series(result, get_fit_dims(result))
    indices = (
        _select_default_indices(result) if parameters is None else plot_data.find_parameter_indices(result, parameters)
    )
    if len(indices) > MAX_PARAMETERS:
        hint = "Pass a subset as parameters=, or select bins."
        raise InputError(f"A corner plot supports up to {MAX_PARAMETERS} parameters, got {len(indices)}. {hint}")
    draws, labels = np.array([_extract_draws(fit, indices) for _, fit in fits]), result["parameter"].values[indices]
    is_finite = np.isfinite(draws).all(axis=2).any(axis=0)
    if not is_finite.all() and (parameters is not None or not is_finite.any()):
        raise InputError(f"Cannot plot parameter {labels[~is_finite][0]}: it has no error, or has masked draws.")
    draws, labels = draws[:, is_finite], labels[is_finite]
    count, true_values = len(labels), np.full(len(labels), np.nan)
    for label, value in (truths or {}).items():
        check_choice("parameter", label, result["parameter"].values)
        true_values[labels == label] = convert_units(split_parameter_label(label, result)[0], value)
    limits = np.array([_compute_limits(draws[:, index], true_values[index]) for index in range(count)])
    scaled_draws = (draws - limits[:, :1]) / np.diff(limits)

    margins = np.array([0.68, 0.68]), np.array([0.3, 0.26])  # inches: left and bottom, then right and top
    figure_width = style.round_up_width(1 + MIN_CELL_WIDTH * count if count > MAX_COLUMN_PARAMETERS or not trace else 7)
    inset_outside = trace and count < 5  # The upper triangle is then too small for both the inset and the legend.
    width = figure_width - margins[0][0] - margins[1][0] - 3.2 * inset_outside
    if ax is None:
        size = np.array([figure_width, width + margins[0][1] + margins[1][1]])
        ax = style.create_figure(tuple(size), "none").add_axes((*(margins[0] / size), *(width / size)))
    is_dense = ax.get_window_extent().width / ax.figure.dpi < 0.9 * count
    colours = style.build_palette(len(fits), get_fit_dims(result))
    for (label, fit), fit_draws, colour in zip(fits, scaled_draws, colours, strict=True):
        _draw_marginals(ax, fit_draws, colour, filled=len(fits) == 1)
        if len(fits) > 1:
            artists.add_legend_entry(ax, f"{label} (failed)" if plot_data.has_failed(fit) else label, color=colour)
        else:
            _draw_point_estimates(ax, result, labels.tolist(), draws[0], fit_draws, is_dense)
    if len(fits) == 1 and count > 1:
        for level, alpha in zip(artists.CREDIBLE_LEVELS, REGION_ALPHAS, strict=True):
            artists.add_legend_patch(ax, f"{level:.0%} region", colours[0], alpha)
    if truths:
        offsets, rows = CELL_SIZE * (true_values - limits[:, 0]) / np.diff(limits)[:, 0], np.arange(count)
        ax.vlines(rows + offsets, 1 - count, CELL_SIZE - rows, style.get_colour(2), lw=1, label="truth")
        ax.hlines(offsets[1:] - rows[1:], 0, rows[1:] - 1 + CELL_SIZE, style.get_colour(2), lw=1)
    axis_labels = [_format_axis_label(label, result, is_dense) for label in labels]
    _draw_frames(ax, axis_labels, limits, 7.5 if is_dense else 9, is_dense)
    title = format_title(fits[0][1] if len(fits) == 1 else result)
    legend_size = "small" if width < 3.4 else "medium"
    legend_style: dict[str, Any] = {"fontsize": legend_size, "title_fontsize": legend_size, "labelspacing": 0.25}
    legend_style |= {
        "handlelength": 1.2,
        "borderaxespad": 0,
        "bbox_to_anchor": (1, 1 + 0.15 / width) if count > 1 else None,
    }
    ax.legend(loc="upper right", frameon=count == 1, title=title, **legend_style)
    if trace:
        inset = ax.inset_axes((1 + 0.75 / width, 0.4, 2.5 / width, 0.5) if inset_outside else (0.72, 0.62, 0.28, 0.16))
        draw_trace(style.apply_tick_style(inset), fits[0][1])
        spacing: dict[str, Any] = {"handlelength": 1.2, "columnspacing": 0.8, "borderaxespad": 0.1}
        inset.legend(fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, **spacing)
    return ax.figure.figure
