"""Chi-squared as a function of parameters (profiles) and of the sampler step (traces)."""

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.plots import artists, plot_data, style
from hrgx.plots.labels import CHI2_NDF, format_quantity, format_title
from hrgx.plots.matplotlib_types import Axes, AxesArgument, ColorType, Figure
from hrgx.results.format import require_posterior
from hrgx.results.mixture import refuse_mixture
from hrgx.results.validation import validate_result

MAX_TRACE_PANELS = 24
_DELTA_CHI2 = r"$\Delta\chi^2$"


def _draw_contours(ax: Axes, grids: list[Array], delta_chi2: Array, colour: ColorType, filled: bool) -> None:
    thresholds, alphas = [artists.compute_delta_chi2(level) for level in artists.CREDIBLE_LEVELS], (0.55, 0.2)
    if filled:
        ax.contourf(*grids, delta_chi2, [-np.inf, *thresholds], colors=[(colour, alpha) for alpha in alphas])
        for level, threshold, alpha in zip(artists.CREDIBLE_LEVELS, thresholds, alphas, strict=True):
            artists.add_legend_patch(ax, f"{level:.0%}: {_DELTA_CHI2} = {threshold:.2f}", colour, alpha)
    ax.contour(*grids, delta_chi2, thresholds, colors=[colour], linewidths=[1.3, 0.7]).set_gid("contours")


@style.use_journal_style
def profile(scan: xr.Dataset, *, ax: Axes | None = None) -> Figure:
    """Plot the `scan` from `hrgx.profile`: delta chi2 along one parameter, or the 68% and 95% contours of two.

    The fits of a sweep are overlaid.
    """
    dims = list(map(str, scan["delta_chi2"].dims)) if "delta_chi2" in scan else []
    step_dims = [dim for dim in dims if dim.endswith("_step")]
    if not step_dims or min(scan.sizes[dim] for dim in step_dims) < 2:
        raise InputError("scan must be a profile with at least two points, as from result.hrgx.profile('T').")
    names, fit_dims = [dim.removesuffix("_step") for dim in step_dims], [dim for dim in dims if dim not in step_dims]
    series = plot_data.split_series(scan, fit_dims)
    figure, panel = style.create_panel(ax)
    for (label, fit_scan), colour in zip(series, style.build_palette(len(series), fit_dims), strict=True):
        fit_scan = fit_scan.sortby(names)
        grids = [fit_scan[name].values for name in names]
        delta_chi2 = fit_scan["delta_chi2"].transpose(*step_dims[::-1]).values
        if np.isnan(delta_chi2).all():
            artists.add_legend_entry(panel, f"{label} (failed)", ls="")
        elif len(names) == 1:
            panel.plot(grids[0], delta_chi2, color=colour, label=label)
        else:
            _draw_contours(panel, grids, delta_chi2, colour, filled=len(series) == 1)
            artists.add_legend_entry(panel, label, color=colour)
    if len(names) == 1:
        for sigma in (1, 2, 3):
            panel.axhline(sigma**2, color=style.GUIDE, lw=0.7, ls=":")
        panel.secondary_yaxis("right").set_yticks([1, 4, 9], [rf"{sigma}$\sigma$" for sigma in (1, 2, 3)])
        panel.tick_params(right=False)
        panel.set_ylim(bottom=min(0, *(np.nan_to_num(fit_scan["delta_chi2"]).min() for _, fit_scan in series)))
    y_label = format_quantity(names[1], scan) if len(names) > 1 else _DELTA_CHI2
    panel.set(xlabel=format_quantity(names[0], scan), ylabel=y_label)
    panel.set_title(format_title(scan), size="medium")
    artists.add_legend([panel], outside=ax is None)
    return figure


def draw_trace(ax: Axes, fit: xr.Dataset) -> None:
    """Draw the median and central 68% of chi2/ndf over the walkers at each step, and the best-fit value."""
    require_posterior(fit)
    refuse_mixture(fit)
    ndf, burn_in_steps, draws = float(fit["ndf"]), fit["burn_in_step"].values, fit["draw"].values
    production_steps = burn_in_steps[-1] + float(fit["steps"].max()) * (draws + 1) / (draws.max() + 1)
    burn_in = "burn-in", burn_in_steps, "burn_in_chi2", style.PRIOR
    production = "production", production_steps, "sample_chi2", style.MODEL
    y_values = []
    for label, steps, variable, colour in (burn_in, production):
        chi2 = fit[variable].transpose("walker", ...).values / (ndf or 1)
        # NaN marks a walker outside the model's domain. It is ranked as inf, which "nearest" never interpolates.
        chi2 = np.where(np.isnan(chi2), np.inf, chi2)
        low, median, high = np.quantile(chi2, plot_data.QUANTILES[1:4], axis=0, method="nearest")
        ax.fill_between(steps, low, high, color=colour, alpha=0.3, lw=0)
        ax.plot(steps, median, color=colour, lw=1.2, label=label)
        y_values += [low, median, high]
    ax.axvline(burn_in_steps[-1], color=style.GUIDE, lw=0.8)
    label = r"best fit without $\sigma_\mathrm{th}$" if "model_offset" in fit else "best fit"
    ax.axhline(float(fit["chi2"]) / (ndf or 1), color=style.DATA, lw=0.8, ls="--", label=label)
    style.select_y_scale(ax, np.concatenate(y_values))
    ax.set(xlabel="step", ylabel=CHI2_NDF if ndf else r"$\chi^2$", xlim=(0, production_steps.max()))


@style.use_journal_style
def trace(result: xr.Dataset, *, ax: AxesArgument = None) -> Figure:
    """Plot the walkers' median and central 68% of chi2/ndf during burn-in and production, with one panel per fit."""
    require_posterior(result := validate_result(result))
    refuse_mixture(result)
    fits = plot_data.load_fits(result, MAX_TRACE_PANELS)
    figure, axes = style.create_panels(len(fits), ax, columns=4, size=(1.7, 2.3 if len(fits) < 3 else 1.8))
    for panel, (label, fit) in zip(axes, fits, strict=True):
        panel.set_title((label or format_title(fit)) + " (failed)" * plot_data.has_failed(fit), size="medium")
        if not plot_data.has_failed(fit):
            draw_trace(panel, fit)
    artists.add_legend(axes, outside=ax is None)
    return figure
