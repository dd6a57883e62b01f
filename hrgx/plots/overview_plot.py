"""One figure for any result, whatever its numbers of fits, bins and parameters."""

from math import prod

import numpy as np
import xarray as xr

from hrgx.plots import artists, plot_data, style
from hrgx.plots.corner_plot import corner
from hrgx.plots.energy_scans import energy_scan, phase_diagram
from hrgx.plots.labels import escape_text, format_quantity
from hrgx.plots.matplotlib_types import Figure
from hrgx.plots.parameter_intervals import forest
from hrgx.plots.residuals import pulls
from hrgx.plots.scan_series import choose_bin_coordinate
from hrgx.plots.versus_plot import versus
from hrgx.results.format import get_fit_dims
from hrgx.results.validation import validate_result

MAX_PARAMETERS = 12
MAX_SERIES = 20
MAX_POINTS = 64  # in one series


def _plot_by_index(result: xr.Dataset, names: list[str]) -> Figure:
    """Plot each of `names` against a running index over all fits and bins, without loading a lazy result's chains."""
    table = plot_data.compute_parameter_quantiles(result, names).assign(_failed=result["status"] != "ok").compute()
    figure, axes = style.create_panels(len(names), columns=2, size=(style.COLUMN_WIDTH, 2.0))
    for ax, name in zip(axes, names, strict=True):
        rows = table[name].values.reshape(-1, len(plot_data.QUANTILES))
        ax.vlines(range(len(rows)), rows[:, 1], rows[:, 3], style.MODEL, alpha=0.4, lw=0.7)
        ax.plot(rows[:, 2], ".", color=style.MODEL, ms=3)
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        dims = escape_text(", ".join(map(str, table[name].dims[:-1])))
        ax.set(xlabel=f"index along {dims}" if dims else "", ylabel=format_quantity(name, result))
    artists.add_failure_count(axes[0], table["_failed"])
    artists.add_legend(axes, outside=True)
    return figure


@style.use_journal_style
def overview(result: xr.Dataset) -> Figure:
    """Plot the figure that suits `result`, for any number of fits and bins. It shows up to 12 parameters.

    That is `phase_diagram` for several energies, or `energy_scan` without mu_B; `versus` for several bins or another
    sweep; `forest` for the variants of one bin; and `corner` for one posterior or `pulls` for one best fit. Where these
    would be illegible, each parameter is plotted against the index of the fit.
    """
    result = validate_result(result)
    names = plot_data.get_default_parameter_names(result)[:MAX_PARAMETERS]
    sizes = {dim: result.sizes[dim] for dim in (*get_fit_dims(result), "centrality") if result.sizes.get(dim, 1) > 1}
    freezeout_count = result.sizes.get("freezeout", 1)
    if not sizes:
        if not plot_data.is_posterior(result):
            return pulls(result)
        result = plot_data.load_result(result, 1)
        indices = plot_data.find_parameter_indices(result)[:MAX_PARAMETERS]
        return corner(result, result["parameter"].values[indices].tolist())
    dim = next((dim for dim in ("energy", "centrality") if dim in sizes), max(sizes, key=sizes.__getitem__))
    if sizes[dim] > MAX_POINTS or prod(sizes.values()) // sizes[dim] * freezeout_count > MAX_SERIES:
        return _plot_by_index(result, names)
    if list(sizes) == ["variant"] and freezeout_count == 1 and "baseline" in result["variant"].values:
        return forest(result, names)
    coordinate = choose_bin_coordinate(result) if dim == "centrality" else dim
    if coordinate == "energy" and np.all(result["energy"].values > 0):
        return phase_diagram(result) if {"T", "mu_B"} <= set(names) else energy_scan(result, names)
    return versus(result, coordinate, [name for name in names if dim in result[name].dims or name == "T"] or names)
