"""The figures of a report, as images at a size at which their text is legible."""

import base64
import io
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import hrgx.plots as plots
from hrgx.errors import InputError
from hrgx.models.protocol import Model
from hrgx.plots import plot_data, style
from hrgx.plots.matplotlib_types import Figure
from hrgx.plots.scan_series import choose_bin_coordinate
from hrgx.results.format import get_fit_dims, read_settings
from hrgx.results.mixture import is_mixture

MAX_CORNER_PARAMETERS = 12  # which fit the width of a page
MAX_CORNER_BINS = 3
MAX_VERSUS_PARAMETERS = 12
# CSS pixels per inch. The smallest text, of 7 pt, is then 10 px high, and at least 9 px on a phone.
_PIXELS_PER_INCH, _MIN_PIXELS_PER_INCH = 103, 93
_PULLS_CAPTION = "Data against the model at the minimum of chi2, with pulls."


class ReportImage(NamedTuple):
    """A base64-encoded PNG with its widths in CSS pixels. If `png` is empty, `caption` gives the reason."""

    caption: str
    png: str = ""
    width: int = 0
    min_width: int = 0  # On a narrower screen the image scrolls.


def _render_image(caption: str, plot: Callable[..., Figure], *arguments: Any, **options: Any) -> ReportImage:
    try:
        with style.disable_pyplot():
            figure = plot(*arguments, **options)
    except InputError as error:
        return ReportImage(f"Omitted: {caption} {error}")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=170)
    widths = (round(scale * figure.get_figwidth()) for scale in (_PIXELS_PER_INCH, _MIN_PIXELS_PER_INCH))
    return ReportImage(caption, base64.b64encode(buffer.getvalue()).decode(), *widths)


def _render_corner_images(fit: xr.Dataset, max_bins: int, trace: bool) -> Iterator[ReportImage]:
    """Yield one corner plot or, if its cells would be too small, one for each of `max_bins` evenly spread bins."""
    caption = f"{'Posterior' if plot_data.is_posterior(fit) else 'Gaussian errors'} of each parameter and pair"
    indices, bins = plot_data.find_parameter_indices(fit), fit["parameter_bin"].values
    groups = {caption: indices}
    if len(indices) > MAX_CORNER_PARAMETERS and fit.sizes.get("centrality", 1) > 1:
        labels = fit["centrality"].values
        groups = {
            f"{caption} in the bin {label}, one of {len(labels)}": [i for i in indices if bins[i] in ("", label)]
            for label in labels[np.linspace(0, len(labels) - 1, max_bins).round().astype(int)]
        }
    for text, group in groups.items():
        text += f": the first {MAX_CORNER_PARAMETERS} of {len(group)}" * (len(group) > MAX_CORNER_PARAMETERS)
        names = fit["parameter"].values[group[:MAX_CORNER_PARAMETERS]].tolist()
        selection = None if group == indices and len(group) <= MAX_CORNER_PARAMETERS else names
        yield _render_image(f"{text}.", plots.corner, fit, selection, trace=trace)


def _render_bin_images(result: xr.Dataset) -> Iterator[ReportImage]:
    """Yield a figure of column width for each parameter that differs between bins."""
    coordinate = choose_bin_coordinate(result)
    names = [name for name in plot_data.get_default_parameter_names(result) if "centrality" in result[name].dims]
    for name in names[:MAX_VERSUS_PARAMETERS]:
        yield _render_image(f"{name} against {coordinate}.", plots.versus, result, coordinate, name)


def render_fit_images(fit: xr.Dataset, model: Model | None, in_sweep: bool) -> Iterator[ReportImage]:
    """Yield the figures of a single fit. One that is `in_sweep` has only a corner plot."""
    has_trace = plot_data.is_posterior(fit) and not is_mixture(fit)
    if in_sweep:
        yield from _render_corner_images(fit, 1, has_trace)
        return
    if fit.sizes.get("centrality", 1) > 1:
        yield from _render_bin_images(fit)
    elif "freezeout" in fit.dims:
        yield _render_image("Parameters by freeze-out.", plots.boxes, fit)
    yield _render_image(_PULLS_CAPTION, plots.pulls, fit)
    if has_trace:
        yield _render_image("Chi-squared per degree of freedom along the chains.", plots.trace, fit)
    yield from _render_corner_images(fit, MAX_CORNER_BINS, trace=False)
    if fit["datum_temperature"].notnull().any():
        yield _render_image("Prior and fitted model against the data.", plots.bands, fit, model=model)
    if read_settings(fit)["correlated"]:
        yield _render_image("Correlation and covariance of the data, as fitted.", plots.covariance, fit)


def render_overview_images(result: xr.Dataset) -> Iterator[ReportImage]:
    """Yield the figures that compare the fits of a sweep."""
    if "energy" in get_fit_dims(result):
        yield _render_image("Parameters against the collision energy.", plots.energy_scan, result)
        if {"T", "mu_B"} <= set(plot_data.get_parameter_names(result)):
            yield _render_image("Freeze-out points in the plane of mu_B and T.", plots.phase_diagram, result)
    elif result.sizes.get("centrality", 1) == 1:
        yield _render_image("Parameters of each fit.", plots.overview, result)
    if result.sizes.get("centrality", 1) > 1:
        yield from _render_bin_images(result)
    yield _render_image(_PULLS_CAPTION, plots.pulls, result)
