"""Figures of yield ratios and their principal components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from hrgx.analyses.compare_ratios import compare_ratios
from hrgx.data.ratio_pca import from_components, independent_ratios, require_pca, to_components
from hrgx.errors import InputError, check_choice
from hrgx.models.protocol import Model
from hrgx.plots import artists, plot_data, style
from hrgx.plots.labels import format_quantity, format_species, format_tick, format_title
from hrgx.plots.matplotlib_types import Axes, AxesArgument, Figure

MAX_RATIOS = 300  # tick labels on one axis
VARIANCE_THRESHOLDS = (0.96, 0.99)
DRAW_COUNT = 200


def _load_single_table(table: xr.Dataset, component_variable: str) -> xr.Dataset:
    """Load a table of one energy and bin, and drop the ratios and components that are NaN."""
    table = plot_data.squeeze_extra_dims(table, component_variable, "pc").compute()
    has_ratio = table["value"].notnull().values
    if not 0 < has_ratio.sum() <= MAX_RATIOS:
        raise InputError(f"This figure supports 1 to {MAX_RATIOS} ratios, got {has_ratio.sum()}. Change the selection.")
    masks = {"ratio": has_ratio, "ratio2": has_ratio, "pc": table[component_variable].notnull().values}
    return table.isel(masks, missing_dims="ignore")


def _set_ratio_axis(ax: Axes, table: xr.Dataset) -> None:
    style.set_category_axis(ax, [format_species(label) for label in table["ratio"].values])
    ax.tick_params(axis="x", labelsize="small")


def _compute_width(table: xr.Dataset) -> float:
    return 0.9 + 0.11 * table.sizes["ratio"]


@style.use_journal_style
def explained_variance(pca: xr.Dataset, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot the cumulative variance of one `ratio_pca`, and the reconstruction error for random draws of the data."""
    require_pca(pca)
    pca = _load_single_table(pca, "eigenvalue")
    figure, (variance_ax, scatter_ax, error_ax) = style.create_panels(3, ax, columns=1, size=(style.COLUMN_WIDTH, 1.9))
    spectrum = pca["spectrum"].dropna("mode")
    variance_ax.plot(spectrum["mode"], 100 * spectrum.cumsum() / spectrum.sum(), "o-", color=style.MODEL, ms=3.5)
    for index, threshold in enumerate(VARIANCE_THRESHOLDS, start=1):
        variance_ax.axhline(100 * threshold, color=style.get_colour(index), ls="--", lw=1, label=f"{threshold:.0%}")
    variance_ax.set(xlabel="principal components", ylabel="cumulative variance (%)", title=format_title(pca))
    variance_ax.legend(frameon=False, loc="lower right")

    mean, covariance, scale = (pca[name].values for name in ("log_ratio", "log_covariance", "scale"))
    log_draws = np.random.default_rng(0).multivariate_normal(mean, covariance, DRAW_COUNT, method="eigh")
    draws = xr.DataArray(np.exp(log_draws), {"ratio": pca["ratio"].values}, ("draw", "ratio"))
    reconstructed = from_components(pca, to_components(pca, draws)).transpose(*draws.dims).values
    x, y = (((log_ratios - mean) / scale).ravel() for log_ratios in (log_draws, np.log(reconstructed)))
    point_style: dict[str, Any] = {"s": 4, "color": style.MODEL, "linewidths": 0, "rasterized": True}
    scatter_ax.axline((0, 0), slope=1, color=style.GUIDE, linewidth=0.8, zorder=0)
    scatter_ax.scatter(x, y, **point_style)
    scatter_ax.set(xlabel="standardised log-ratio", ylabel=f"from {pca.sizes['pc']} components")
    quotients = (reconstructed / draws.values).ravel()
    error_ax.scatter(x, quotients, **point_style)
    y_limit = max(0.01, 1.1 * abs(quotients - 1).max())
    error_ax.set(xlabel="standardised log-ratio", ylabel="rebuilt / original ratio", ylim=(1 - y_limit, 1 + y_limit))
    return figure


@style.use_journal_style
def loadings(pca: xr.Dataset, *, ax: Axes | None = None) -> Figure:
    """Plot the loading of every ratio on every component of one `ratio_pca`, and on the first with zero variance."""
    require_pca(pca)
    pca = _load_single_table(pca, "eigenvalue")
    matrix, eigenvalues = pca["loading"].transpose("pc", "ratio").values, pca["eigenvalue"].values
    discarded_eigenvalues = pca["spectrum"].dropna("mode").values[len(matrix) :]
    if len(discarded_eigenvalues) and abs(discarded_eigenvalues[0]) < 1e-9:
        matrix, eigenvalues = np.vstack([matrix, np.zeros(matrix.shape[1])]), np.r_[eigenvalues, 0]
    figure, panel = style.create_panel(ax, (_compute_width(pca) + 1.1, 1.2 + 0.2 * len(matrix)))
    image = panel.imshow(matrix, cmap=style.DIVERGING, vmin=-1, vmax=1, aspect="auto")
    _set_ratio_axis(panel, pca)
    tick_labels = [rf"PC{number}, $\lambda$ = {value:.2f}" for number, value in enumerate(eigenvalues, start=1)]
    panel.set_yticks(range(len(matrix)), tick_labels)
    panel.set(xlim=(-0.5, matrix.shape[1] - 0.5), title=format_title(pca))
    panel.tick_params(length=0)
    figure.colorbar(image, ax=panel, label="loading", pad=0.015)
    return figure


@style.use_journal_style
def leading_ratios(scores: xr.Dataset, *, overall: bool = False, ax: AxesArgument = None) -> Figure:
    """Plot the `independent_ratios` of a `ratio_pca` or of `sobol(..., of="ratios")`, coloured by score.

    Loadings have one panel per energy, and Sobol indices one per parameter. `overall` merges those panels.
    """
    table, has_loadings = independent_ratios(scores, overall=overall), "loading" in scores
    dims = [dim for dim in table["score"].dims if dim != "place"]
    if not dims:
        table, dims = table.expand_dims(column=[format_title(table)]), ["column"]
    x_dim = "pc" if "pc" in dims else dims[0]
    panel_dims = [dim for dim in dims if dim != x_dim]
    row_count, column_count = table.sizes["place"], table.sizes[x_dim]
    plot_data.check_series_count(table, [x_dim], style.MAX_PANELS)
    series = plot_data.split_series(table.transpose(..., "place", x_dim), panel_dims, style.MAX_PANELS)
    max_label_length = max(len(str(ratio)) for _, ranking in series for ratio in ranking["ratio"].values.flat)
    width = 0.9 + (0.5 if max_label_length < 22 else 1.1) * column_count + 0.7 * (len(series) == 1)
    columns = 2 if width <= style.PAGE_WIDTH / 2 else 1
    figure, axes = style.create_panels(len(series), ax, columns=columns, size=(width, 0.7 + 0.19 * row_count))
    is_signed = has_loadings and not overall
    colormap, min_score = (style.DIVERGING, -1) if is_signed else (style.SEQUENTIAL, 0)
    for panel, (label, ranking) in zip(axes, series, strict=True):
        image = panel.imshow(ranking["score"], cmap=colormap, vmin=min_score, vmax=1, aspect="auto")
        for (row, column), ratio in np.ndenumerate(ranking["ratio"].values):
            if ratio:
                luminance = np.dot(image.to_rgba(ranking["score"].values[row, column]), [0.3, 0.59, 0.11, 0])
                colour = "black" if luminance > 0.5 else "white"
                panel.text(column, row, format_species(ratio), ha="center", va="center", fontsize=7, color=colour)
        panel.set_xticks(range(column_count), [format_tick(x_dim, value) for value in ranking[x_dim].values])
        panel.set_yticks(range(row_count), ranking["place"].values)
        panel.set(xlabel=format_quantity("energy") if x_dim == "energy" else "", ylabel="rank")
        panel.set_title(format_tick("parameter", ranking["parameter"].item()) if panel_dims == ["parameter"] else label)
        panel.tick_params(length=0)
    score_label = "loading" if is_signed else "largest absolute loading" if has_loadings else "total Sobol index $S_T$"
    figure.colorbar(image, ax=axes, label=score_label, pad=0.02, aspect=12 + 4 * len(series))
    return figure


def _draw_interval_bars(ax: Axes, quantiles: xr.DataArray, colour: str, label: str) -> None:
    """Draw the 95% and 68% intervals of `quantiles` (item, level) as bars."""
    from matplotlib.colors import to_rgb

    for low, high, weight, legend_label in ((0.025, 0.975, 0.45, None), (0.16, 0.84, 1.0, label)):
        bottom, top = quantiles.sel(level=low).values, quantiles.sel(level=high).values
        # Tints are opaque, because overlapping transparent bars would blend into colours that the legend lacks.
        tint = tuple(1 - weight * (0.75 if label == "posterior" else 0.45) * (1 - np.array(to_rgb(colour))))
        ax.bar(range(len(quantiles)), top - bottom, 0.8, bottom, color=tint, label=legend_label)
    ax.use_sticky_edges = False


@style.use_journal_style
def ratio_bands(
    result: xr.Dataset, *, before: str = "prior", model: Model | None = None, ax: Sequence[Axes] | None = None
) -> Figure:
    """Plot 68% and 95% bands of one posterior against the data's principal components and all ratios.

    `before` selects the background band: "prior" or "burn-in". Pass a user model again as `model`.
    """
    check_choice("before", before, ["prior", "burn-in"])
    table = result if "component_error" in result else compare_ratios(result, model=model)
    table = _load_single_table(table, "component_error").transpose(..., "level")
    figure, axes = style.create_panels(3, ax, columns=1, size=(_compute_width(table), 2.0), height_ratios=[3, 4, 2])
    component_ax, ratio_ax, relative_ax = axes
    point_style: dict[str, Any] = {"fmt": "o", "color": style.DATA, "markersize": 3, "elinewidth": 0.9, "label": "data"}
    for stage, colour in ((before, style.PRIOR), ("posterior", style.MODEL)):
        _draw_interval_bars(component_ax, table["component"].sel(stage=stage), colour, stage)
        _draw_interval_bars(ratio_ax, table["predicted"].sel(stage=stage), colour, stage)
    errors, posterior = table["component_error"].values, table.sel(stage="posterior")
    component_ax.errorbar(range(len(errors)), np.zeros(len(errors)), errors, **point_style)
    style.set_category_axis(
        component_ax,
        [format_tick("pc", pc) for pc in table["pc"].values],
        max_characters=int(12 * figure.get_figwidth()),
    )
    y_limit = max(6 * errors.max(), 1.1 * abs(posterior["component"]).max())
    component_ax.set(ylabel="principal component", title=format_title(table), ylim=(-y_limit, y_limit))
    x, median = np.arange(table.sizes["ratio"]), posterior["predicted"].sel(level=0.5, drop=True)
    ratio_ax.errorbar(x, table["value"], table["error"], **point_style)
    ratio_ax.set(yscale="log", ylabel="ratio", xlim=(-0.6, len(x) - 0.4))
    shown = np.r_[table["value"].values, posterior["predicted"].values.ravel()]
    ratio_ax.set_ylim(np.nanmin(shown) / 5, np.nanmax(shown) * 5)  # The prior can span tens of decades.
    ratio_ax.set_xticks(x, [])
    _draw_interval_bars(relative_ax, posterior["predicted"] / median, style.MODEL, "posterior")
    relative_ax.errorbar(x, table["value"] / median, table["error"] / median, **point_style)
    relative_ax.set_ylabel("data / model")
    _set_ratio_axis(relative_ax, table)
    artists.add_legend([component_ax], outside=ax is None)
    return figure
