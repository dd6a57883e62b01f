"""Emulator predictions compared with the exact model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from hrgx.emulation.emulator import Emulator
from hrgx.errors import InputError
from hrgx.plots import artists, style
from hrgx.plots.labels import format_observable, format_units
from hrgx.plots.matplotlib_types import Axes, Figure


def _format_legend_label(output: str) -> str:
    """Drop the temperature or feed-down suffix of `output`, so that one observable or species has one legend entry."""
    return format_observable(output.partition(" ")[0] if output.endswith("]") or output[-1:].isdigit() else output)


def _create_axes() -> list[Axes]:
    figure = style.create_figure((style.PAGE_WIDTH, 3.8))
    axes = figure.subplot_mosaic("AC;BC", width_ratios=[3, 2], height_ratios=[5, 2])
    main_ax, ratio_ax, residual_ax = (style.apply_tick_style(axes[key]) for key in "ABC")
    ratio_ax.sharex(main_ax)
    main_ax.tick_params(labelbottom=False)
    return [main_ax, ratio_ax, residual_ax]


@style.use_journal_style
def validation(emulator: Emulator | xr.Dataset, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot an emulator, or its `validation`, at the held-out points: model against emulator, ratio and residuals."""
    table = emulator.validation if isinstance(emulator, Emulator) else emulator
    if not isinstance(table, xr.Dataset) or "emulated" not in table:
        raise InputError(f"emulator must be an Emulator or its validation table, got {type(emulator).__name__}.")
    figure, (main_ax, ratio_ax, residual_ax) = style.create_panels(3, _create_axes() if ax is None else ax)
    labels = [_format_legend_label(output) for output in table["observable"].values.tolist()]
    for index, label in enumerate(dict.fromkeys(labels)):
        group = table.isel(observable=[output_label == label for output_label in labels])
        emulated, exact, errors, ratios = (group[key].values.ravel() for key in ("emulated", "exact", "error", "ratio"))
        options: dict[str, Any] = {"fmt": style.get_marker(index), "color": style.get_colour(index), "elinewidth": 0.6}
        main_ax.errorbar(emulated, exact, xerr=errors, label=label, markersize=3, **options)
        relative_errors = np.divide(errors, abs(emulated), out=np.zeros_like(errors), where=emulated != 0)
        ratio_ax.errorbar(emulated, 100 * (ratios - 1), 100 * relative_errors, markersize=3, **options)
    low, high = table["exact"].values.min(), table["exact"].values.max()
    if low > 0 and high > 30 * low:
        main_ax.set(xscale="log", yscale="log")
        ratio_ax.set_xscale("log")
    guide_style: dict[str, Any] = {"color": style.GUIDE, "linestyle": "--", "linewidth": 0.8, "zorder": 0}
    main_ax.plot([low, high], [low, high], **guide_style)
    ratio_ax.axhline(0, **guide_style)
    units = format_units(table["exact"].attrs.get("units", "1"))
    main_ax.set_ylabel(f"model{units}")
    ratio_ax.set(xlabel=f"emulator{units}", ylabel="deviation (%)")
    residuals = table["residual"].values.ravel()
    x = np.linspace(-1, 1, 201) * max(4.0, float(abs(residuals).max()))
    residual_ax.hist(residuals, x[::5].tolist(), density=True, color=style.MODEL, alpha=0.6)
    residual_ax.plot(x, np.exp(-(x**2) / 2) / (2 * np.pi) ** 0.5, color=style.DATA, lw=1, label="standard normal")
    residual_ax.set(xlabel=r"(model − emulator) / $\sigma$", ylabel="probability density")
    residual_ax.margins(y=0.15)
    residual_ax.legend(frameon=False, fontsize="small", loc="upper right")
    artists.add_legend([main_ax], outside=ax is None)
    return figure
