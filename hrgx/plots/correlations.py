"""Correlation and covariance matrices of data and of parameters, and differences between posteriors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from hrgx.analyses import compare_posteriors as analyses
from hrgx.arrays import Array
from hrgx.data import covariance as compute_covariance
from hrgx.errors import InputError, check_choice
from hrgx.plots import plot_data, style
from hrgx.plots.labels import format_observable, format_tick, split_parameter_label
from hrgx.plots.matplotlib_types import Axes, Figure

CORRELATION_KINDS = ("pearson", "spearman")


def _read_result_covariance(result: xr.Dataset) -> tuple[Array, Array, np.ndarray]:
    """Return the total covariance, the statistical errors and the names of the data, grouped by species."""
    fit = plot_data.load_single_fit(result)
    names = fit["datum_name"].values.tolist()
    indices = np.array(sorted(plot_data.find_data_indices(fit), key=lambda index: names.index(names[index])))
    matrix = fit["covariance"].sel(datum2=fit["datum"].values).values
    return matrix[np.ix_(indices, indices)], fit["stat"].values[indices], np.array(names)[indices]


def _compute_data_covariance(data: xr.Dataset) -> tuple[Array, Array, np.ndarray]:
    if "value" not in data:
        raise InputError("data has no variable value. Pass a data set from hrgx.open_dataset, or a result.")
    datum_dims = ("species", "centrality") if "species" in data.coords else ("observable", "temperature")
    data = plot_data.squeeze_extra_dims(data, "value", *datum_dims)
    dims = [dim for dim in datum_dims if dim in data["value"].dims]
    values = data["value"].transpose(*dims)
    matrix = compute_covariance(data).transpose(*dims, *(f"{dim}2" for dim in dims)).values.reshape(values.size, -1)
    indices = np.flatnonzero(values.notnull())
    columns = data.get("stat", xr.DataArray(0.0)).fillna(0), data[datum_dims[0]]
    stat, names = (column.broadcast_like(values).transpose(*dims).values.ravel()[indices] for column in columns)
    return matrix[np.ix_(indices, indices)], stat, names


@style.use_journal_style
def covariance(data: xr.Dataset, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot the correlation of the systematic errors and the total covariance, with one block per species.

    Each block is ordered by bin or temperature. `data` is a data set at one energy, or a result, for which the
    covariance used in the fit is shown.
    """
    from matplotlib.colors import LogNorm, SymLogNorm

    total, stat, names = _read_result_covariance(data) if "observed" in data else _compute_data_covariance(data)
    if not (total > 0).any():
        raise InputError("data has no non-zero errors, so there is no covariance to plot.")
    systematic_errors = np.sqrt((np.diagonal(total) - stat**2).clip(0))
    correlation = total / np.outer(*[np.where(systematic_errors > 0, systematic_errors, np.inf)] * 2)
    np.fill_diagonal(correlation, 1)
    smallest, largest = abs(total[total != 0]).min(), abs(total).max()
    total_style: dict[str, Any] = {"cmap": style.SEQUENTIAL, "norm": LogNorm(smallest, largest)}
    if (total < 0).any():
        total_style = {"cmap": style.DIVERGING, "norm": SymLogNorm(smallest, vmin=-largest, vmax=largest)}
    heatmaps: list[tuple[Array, str, dict[str, Any]]] = [
        (correlation, "correlation of systematic errors", {"cmap": style.DIVERGING, "vmin": -1, "vmax": 1}),
        (total, "total covariance", total_style),
    ]
    block_starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
    # All blocks have one size, so that the labels of species with few bins do not overlap.
    edges = np.interp(np.arange(len(names) + 1), np.r_[block_starts, len(names)], np.arange(len(block_starts) + 1))
    block_centres = np.arange(len(block_starts)) + 0.5
    labels = [format_observable(name) for name in names[block_starts]]
    is_large = len(labels) > 16
    height = min(max(5.6, 0.13 * len(labels)), 12) if is_large else 3.1
    figure, axes = style.create_panels(2, ax, columns=1 if is_large else 2, size=(height + 0.4, height))
    for panel, (matrix, title, image_style) in zip(axes, heatmaps, strict=True):
        figure.colorbar(panel.pcolorfast(edges, edges, matrix, **image_style), ax=panel, shrink=0.8)
        panel.set(aspect="equal", xlim=(0, len(labels)), ylim=(len(labels), 0))
        panel.set_xticks(block_centres, labels, rotation=90)
        panel.set_yticks(block_centres, labels)
        panel.tick_params(length=0)
        for draw_lines in (panel.hlines, panel.vlines):
            draw_lines(range(1, len(labels)), 0, len(labels), "0.3", lw=0.4)
        panel.set_title(title, size="medium")
    return figure


def _drop_redundant_size(table: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """Drop from `table` the one of R and volume that the figures of `result` omit by default."""
    omitted_names = set(plot_data.get_parameter_names(result)) - set(plot_data.get_default_parameter_names(result))
    mask = [split_parameter_label(label)[0] not in omitted_names for label in table["parameter"].values]
    return table.isel(parameter=mask, parameter2=mask)


def _compute_matrix_width(parameter_count: int) -> float:
    return style.round_up_width(1.5 + 0.115 * parameter_count)


def _draw_parameter_matrix(ax: Axes, matrix: xr.DataArray, colour_limit: float, title: str) -> None:
    labels = [format_tick("parameter", label) for label in matrix["parameter"].values]
    values = matrix.transpose("parameter", "parameter2").values
    image = ax.imshow(values, cmap=style.DIVERGING, vmin=-colour_limit, vmax=colour_limit)
    font_size = "small"
    ax.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > 6 else 0, fontsize=font_size)
    ax.set_yticks(range(len(labels)), labels, fontsize=font_size)
    ax.tick_params(length=0)
    ax.set_title(title, fontsize="medium")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    if len(labels) <= 7:
        for (row, column), value in np.ndenumerate(values):
            text = f"{round(value, 2):z.2f}".replace("-", "−") if np.isfinite(value) else ""
            colour = "white" if abs(value) > 0.6 * colour_limit else style.DATA
            ax.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)


@style.use_journal_style
def parameter_correlations(result: xr.Dataset, kind: str = "pearson", *, ax: Axes | None = None) -> Figure:
    """Plot the "pearson" or "spearman" matrix of a posterior, or of the table from `hrgx.parameter_correlations`."""
    check_choice("kind of correlation", kind, CORRELATION_KINDS)
    table = result if kind in result else _drop_redundant_size(analyses.parameter_correlations(result), result)
    table = plot_data.squeeze_extra_dims(table, kind, "parameter", "parameter2").compute()
    width = _compute_matrix_width(table.sizes["parameter"])
    figure, panel = style.create_panel(ax, (width, 0.86 * width))
    _draw_parameter_matrix(panel, table[kind], 1, f"{kind.title()} correlation")
    return figure


@style.use_journal_style
def posterior_differences(
    result: xr.Dataset, reference: xr.Dataset | None = None, kind: str = "spearman", *, ax: Sequence[Axes] | None = None
) -> Figure:
    """Plot each parameter's divergence and shrinkage, the correlation matrix, and its change from the reference.

    Pass two posteriors as `result` and `reference`, or the table from `hrgx.compare_posteriors` as `result`.
    """
    check_choice("kind of correlation", kind, CORRELATION_KINDS)
    if reference is None and "jensen_shannon" not in result:
        raise InputError("reference is None. Pass a second posterior, or the table from hrgx.compare_posteriors.")
    table = (
        result if reference is None else _drop_redundant_size(analyses.compare_posteriors(result, reference), result)
    )
    table = plot_data.squeeze_extra_dims(table, "jensen_shannon", "parameter").compute()
    labels = [format_tick("parameter", label) for label in table["parameter"].values]
    if ax is None:
        width = max(_compute_matrix_width(len(labels)), style.PAGE_WIDTH)
        is_large = _compute_matrix_width(len(labels)) > style.COLUMN_WIDTH
        heights = (3.0, 1.5 * width if is_large else 3.1)
        grid = style.create_figure((width, sum(heights))).add_gridspec(2, 1, height_ratios=heights)
        matrix_grid = grid[1].subgridspec(2, 1) if is_large else grid[1].subgridspec(1, 2)
        bar_axes = np.ravel(grid[0].subgridspec(2, 1).subplots(sharex=True, squeeze=False))
        ax = [*map(style.apply_tick_style, bar_axes), *matrix_grid.subplots(squeeze=False).flat]
    figure, axes = style.create_panels(4, ax)
    x = np.arange(len(labels))
    axes[0].bar(x, table["jensen_shannon"], 0.65, color=style.MODEL)
    axes[0].set_ylabel("Jensen–Shannon\ndivergence (bit)")
    axes[1].bar(x, 100 * table["shrinkage"], 0.65, color=np.where(table["shrinkage"] > 0, style.MODEL, style.ACCENT))
    axes[1].axhline(0, color=style.DATA, linewidth=0.6)
    axes[1].set_ylabel("Interval\nshrinkage (%)")
    style.set_category_axis(axes[1], labels, max_characters=80)
    change = table[f"{kind}_difference"]
    _draw_parameter_matrix(axes[2], table[kind], 1, f"{kind.title()} correlation")
    _draw_parameter_matrix(axes[3], change, max(float(abs(change).fillna(0).max()), 0.1), "Change from the reference")
    figure.align_ylabels(axes[:2])
    return figure
