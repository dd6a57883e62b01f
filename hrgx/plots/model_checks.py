"""Figures for model checking: leave-one-out influence, model comparison and simulation-based calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from hrgx.analyses.coverage import CHI2
from hrgx.analyses.leave_one_out import leave_one_out as compute_leave_one_out
from hrgx.errors import InputError, check_choice
from hrgx.models.protocol import Model
from hrgx.plots import artists, plot_data, style
from hrgx.plots.labels import escape_text, format_observable, format_quantity, format_tick, format_units
from hrgx.plots.matplotlib_types import Axes, Figure


@style.use_journal_style
def leave_one_out(
    result: xr.Dataset,
    parameters: plot_data.Names = None,
    *,
    model: Model | None = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """Plot each species' pull against the other data, and the shift it causes in `parameters` (default T and mu_B).

    `result` is a result or the table from `hrgx.leave_one_out`.
    """
    table = result if "delta_chi2" in result else compute_leave_one_out(result, model=model)
    table = plot_data.squeeze_extra_dims(table, "pull", "species").compute()
    available = [str(name).removesuffix("_shift") for name in table.data_vars if str(name).endswith("_shift")]
    default_names = [name for name in ("T", "mu_B") if name in available] or available[:2]
    names = default_names if parameters is None else [parameters] if isinstance(parameters, str) else list(parameters)
    for name in names:
        check_choice("parameter", name, available)
    bar_count = max([table["pull"].size, *(table[f"{name}_shift"].size for name in names)])
    width = style.COLUMN_WIDTH if bar_count <= 16 else style.PAGE_WIDTH
    figure, axes = style.create_panels(1 + len(names), ax, columns=1, size=(width, 1.4), sharex=True)
    x = np.arange(table.sizes["species"])
    axes[0].axhspan(-2, 2, color=style.GUIDE, alpha=0.15, linewidth=0)
    axes[0].bar(x, table["pull"], 0.6, color=np.where(abs(table["pull"]) > 2, style.ACCENT, style.MODEL))
    axes[0].set_ylabel(r"Pull ($\sigma$)")
    for panel, name in zip(axes[1:], names, strict=True):
        shifts = table[f"{name}_shift"].transpose(..., "species")
        series = plot_data.split_series(shifts, shifts.dims[:-1], max_count=shifts.size)
        colours = style.sample_colormap(len(series)) if len(series) > 1 else [style.MODEL]
        offsets, bar_width = artists.compute_group_offsets(len(series), 0.8 if shifts.ndim > 1 else 0.6)
        for (label, shift), offset, colour in zip(series, offsets, colours, strict=True):
            panel.bar(x + offset, shift.values, bar_width, color=colour, label=label)
        panel.set_ylabel(f"Shift in {format_quantity(name, units=False)}{format_units(shifts.attrs['units'])}")
    for panel in axes:
        panel.axhline(0, color=style.DATA, linewidth=0.6)
        panel.use_sticky_edges = False
    style.set_category_axis(axes[-1], [format_observable(name) for name in table["species"].values], int(12 * width))
    artists.add_legend(axes, outside=ax is None)
    figure.align_ylabels(axes)
    return figure


@style.use_journal_style
def comparison(table: xr.Dataset, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot the `table` from `hrgx.compare`: each model relative to the reference, with better models to the right.

    The translucent bar spans the log Bayes factors with the prior width of any one parameter halved or doubled.
    """
    if "log_bayes_factor" not in table:
        raise InputError("table has no variable log_bayes_factor. Pass the output of hrgx.compare.")
    table = plot_data.squeeze_extra_dims(table, "log_bayes_factor", "variant").compute()
    x_labels = {"log_bayes_factor": r"$\ln$ Bayes factor", "delta_elpd_loo": r"$\Delta\,\mathrm{elpd}_\mathrm{LOO}$"}
    x_labels = {name: label for name, label in x_labels.items() if name in table}
    y = np.arange(table.sizes["variant"])
    figure, axes = style.create_panels(len(x_labels) + 1, ax, size=(2.3, 0.7 + 0.28 * len(y)), sharey=True)
    log_factors = table["log_bayes_factor_by_prior"].sel(prior_width=slice(0.5, 2))
    low, high = log_factors.min(["prior", "prior_width"]), log_factors.max(["prior", "prior_width"])
    axes[0].hlines(y, low, high, color=style.MODEL, alpha=0.3, linewidth=9)
    for panel, (name, label) in zip(axes, x_labels.items(), strict=False):
        panel.errorbar(table[name], y, xerr=table[f"{name}_error"], fmt="o", color=style.MODEL, markersize=4.5)
        panel.set_xlabel(label)
    axes[-1].plot(-table["delta_chi2"], y, "o", color=style.MODEL, markersize=4.5)
    axes[-1].set_xlabel(r"Fall in $\chi^2$")
    for panel in axes:
        panel.axvline(0, color=style.GUIDE, linewidth=0.8, zorder=0)
        panel.margins(x=0.1)
        panel.set_ylim(len(y) - 0.5, -0.5)
    axes[0].set_yticks(y, [escape_text(name) for name in table["variant"].values])
    return figure


@style.use_journal_style
def coverage(table: xr.Dataset, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot the `table` from `hrgx.coverage`: each parameter's rank ECDF minus uniform, and its interval coverage.

    The grey bands are simultaneous 99% bands for all parameters. A parameter outside a band is drawn in orange.
    """
    if "ecdf_band" not in table:
        raise InputError("table has no variable ecdf_band. Pass the output of hrgx.coverage.")
    table = plot_data.squeeze_extra_dims(table, "calibrated").compute()
    figure, (rank_ax, coverage_ax) = style.create_panels(2, ax, size=(3.4, 2.7))
    band_style: dict[str, Any] = {"color": style.GUIDE, "alpha": 0.3, "linewidth": 0}

    def subtract_uniform(ecdf: xr.DataArray) -> np.ndarray:
        return np.r_[0, ecdf - table["quantile"], 0]

    x, colours = np.r_[0, table["quantile"], 1], np.where(table["within_band"], style.MODEL, style.ACCENT)
    lower, upper = (subtract_uniform(table["ecdf_band"].sel(end=bound)) for bound in ("lower", "upper"))
    rank_ax.fill_between(x, lower, upper, **band_style)
    for name, colour in zip(table["parameter"].values, colours, strict=True):
        rank_ax.plot(x, subtract_uniform(table["ecdf"].sel(parameter=name)), color=colour, linewidth=1, alpha=0.8)
    rank_ax.set(xlim=(0, 1), xlabel="Quantile of the posterior", ylabel="Excess of truths below it")
    for index, level in enumerate(table["level"].values):
        coverage_ax.axhspan(*100 * table["coverage_band"].sel(level=level).values, **band_style)
        coverage_ax.axhline(level, color=style.DATA, linewidth=0.6)
        percentages, marker = 100 * table["coverage"].sel(level=level), style.get_marker(2 * index)
        coverage_ax.scatter(range(len(colours)), percentages, 18, colours, marker=marker, zorder=3)
        coverage_ax.plot([], [], marker, color=style.MODEL, markersize=4, label=f"{level}%")
    coverage_ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0, borderpad=0.1)
    labels = [r"$\chi^2$" if name == CHI2 else format_tick("parameter", name) for name in table["parameter"].values]
    style.set_category_axis(coverage_ax, labels, max_characters=36)
    coverage_ax.set_ylabel("Truths in the interval (%)")
    return figure
