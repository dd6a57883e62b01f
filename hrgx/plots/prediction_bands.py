"""Prior, burn-in and posterior prediction bands, compared with the data."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import xarray as xr

from hrgx.analyses.predict import predict
from hrgx.arrays import Array, Indices
from hrgx.errors import check_choice
from hrgx.models.protocol import Model
from hrgx.plots import artists, plot_data, style
from hrgx.plots.labels import format_bin, format_observable, format_quantity, format_species, format_title
from hrgx.plots.matplotlib_types import Axes, AxesArgument, Figure
from hrgx.plots.residuals import get_value_label
from hrgx.plots.scan_series import XAxis, choose_bin_coordinate, locate_bins, read_x_axis
from hrgx.results.format import StoredFit, read_models, require_posterior
from hrgx.results.mixture import expose_variant_settings, is_mixture
from hrgx.results.validation import validate_result

DRAW_COUNT = 1000


class _PanelData(NamedTuple):
    indices: Indices  # along `datum`
    x: np.ndarray
    tick_labels: list[str] | None  # None if x is continuous
    axis_labels: dict[str, str]  # keyword arguments of `Axes.set`
    x_axis: XAxis | None = None  # of the bins of several collision systems


def _sample_parameters(fit: StoredFit, stage: str) -> Array:
    """Return parameter vectors (draw, parameter) from the `stage` "prior" or "burn-in"."""
    parameter_count, rng = len(fit.plan.keys), np.random.default_rng(0)
    if stage == "prior":
        return fit.problem.compute_prior_quantiles(rng.random((parameter_count, DRAW_COUNT)).T)
    require_posterior(fit.dataset)
    draws = fit.read_by_parameter("burn_in").reshape(-1, parameter_count)
    return draws[rng.permutation(len(draws))[:DRAW_COUNT]]


def _compute_stage_quantiles(fit: StoredFit, stage: str) -> Array:
    """Return (datum, quantile) of the finite predictions in the `stage` "prior" or "burn-in", with sigma_th."""
    rng, parameter_map = np.random.default_rng(1), fit.plan.parameter_map
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        draws = fit.append_marginalised_radii(_sample_parameters(fit, stage))
        sigma_th = parameter_map.map_nuisance(["sigma_th"])["sigma_th"](draws) if fit.has_model_error else 0
        predictions = fit.predict_data(draws, cache(lambda _: sigma_th * rng.standard_normal(len(draws)))).T
    finite_rows = [row[np.isfinite(row)] for row in predictions]
    quantiles = [np.quantile(row if len(row) else [np.nan], plot_data.QUANTILES) for row in finite_rows]
    return fit.layout.align_data(fit.observations.data, np.array(quantiles))


def _group_data(fit: xr.Dataset) -> Iterator[_PanelData]:
    """Yield one panel for a single bin of yields or else one per species, and then one per lattice observable."""
    indices = plot_data.find_data_indices(fit)
    names, bins, T, systems = (fit[f"datum_{key}"].values for key in ("name", "bin", "temperature", "system"))
    bin_centres = (fit["datum_low"].values + fit["datum_high"].values) / 2
    lattice_indices, yield_indices = indices[np.isfinite(T[indices])], indices[np.isnan(T[indices])]
    unique_bins = list(dict.fromkeys(bins[yield_indices]))
    if len(unique_bins) == 1:
        species_labels = [format_species(name) for name in names[yield_indices]]
        yield _PanelData(yield_indices, np.arange(len(yield_indices)), species_labels, {"ylabel": get_value_label(fit)})
    else:
        x_axis, x_label = None, format_quantity("centrality")
        if (coordinate := choose_bin_coordinate(fit)) != "centrality":
            x_axis = read_x_axis(fit, coordinate)
            bin_centres[yield_indices] = locate_bins(fit, x_axis.values.values, bins[yield_indices])
        is_numeric = np.isfinite(bin_centres[yield_indices]).all() and (
            x_axis is not None or len(set(systems[yield_indices])) == 1
        )
        tick_labels = None if is_numeric else [format_bin(label) for label in unique_bins]
        for species in dict.fromkeys(names[yield_indices]):
            group = yield_indices[names[yield_indices] == species]
            x = bin_centres[group] if is_numeric else np.array([unique_bins.index(label) for label in bins[group]])
            axis_labels = {"title": format_species(species), "xlabel": x_label if is_numeric else ""}
            yield _PanelData(
                group,
                x,
                tick_labels,
                axis_labels | {"ylabel": get_value_label(fit.isel(datum=group))},
                x_axis if is_numeric else None,
            )
    for name in dict.fromkeys(names[lattice_indices]):
        group = lattice_indices[names[lattice_indices] == name]
        yield _PanelData(group, T[group], None, {"xlabel": format_quantity("T"), "ylabel": format_observable(name)})


def _draw_band(ax: Axes, x: Array, quantiles: Array, continuous: bool, colour: str, label: str, alpha: float) -> None:
    """Draw the 68% and 95% bands and the median: as curves if `continuous`, else as one segment per datum."""
    if not continuous:
        x = (x[:, None] + [-0.4, 0.4, np.nan]).ravel()
        quantiles = np.repeat(quantiles, 3, axis=0)
    low_95, low, median, high, high_95 = quantiles.T
    if (high_95 > low_95).any():
        ax.fill_between(x, low_95, high_95, color=colour, alpha=alpha, lw=0, gid=f"{label} 95%")
        ax.fill_between(x, low, high, color=colour, alpha=1.5 * alpha, lw=0, label=label)
    if label in ("posterior", "best fit"):
        ax.plot(x, median, color=colour, lw=1, label=label if label == "best fit" else None, gid="median")


@style.use_journal_style
def bands(
    result: xr.Dataset, *, before: str | None = "prior", model: Model | None = None, ax: AxesArgument = None
) -> Figure:
    """Plot 68% and 95% prediction bands against lattice data by temperature, and against yields by centrality.

    `before` selects the background band: "prior", "burn-in" or None; the output of `average` has none. The bands of a
    posterior include `sigma_th`. Axis limits follow the data, so a wide prior band is clipped. A best fit is drawn as a
    line. Pass a user model again as `model`, because a result cannot store it.
    """
    check_choice("before", before, ("prior", "burn-in", None))
    result = validate_result(result)
    read_models(expose_variant_settings(result), model)  # Raises InputError before a lazy `result` is sampled.
    result = plot_data.load_single_fit(result)
    thinned, layers = plot_data.thin_draws(result, DRAW_COUNT), []
    if before and not is_mixture(result):
        layers.append(
            (_compute_stage_quantiles(StoredFit.from_dataset(thinned, model), before), style.PRIOR, before, 0.1)
        )
    fit_quantiles = plot_data.compute_quantiles(predict(thinned, model=model)).values
    layers.append((fit_quantiles, style.MODEL, plot_data.get_result_kind(result), 0.3))
    groups = list(_group_data(result))
    size = style.FIGURE_SIZE if len(groups) == 1 else (2.3, 1.9) if len(groups) < 10 else (1.75, 1.6)
    figure, axes = style.create_panels(len(groups), ax, columns=3 if len(groups) < 10 else 4, size=size)
    points, systems = plot_data.read_points(result), result["datum_system"].values
    for panel, (indices, x, tick_labels, axis_labels, x_axis) in zip(axes, groups, strict=True):
        x, indices = np.sort(x), indices[np.argsort(x, kind="stable")]
        if x_axis is not None and x_axis.is_logarithmic:
            panel.set_xscale("log")
        artists.draw_points(panel, x, points.select_rows(indices), style.DATA, size=3)
        artists.add_legend_entry(panel, "data", color=style.DATA, marker="o", ms=3, ls="")
        y = np.r_[points.value[indices], fit_quantiles[indices].ravel()]
        style.select_y_scale(panel, y, min_factor=5 if panel.get_xscale() == "log" else 30)
        panel.update_datalim(np.c_[np.full(len(y), x[0]), y][np.isfinite(y)])
        panel.margins(y=0.2)
        panel.set(ylim=panel.get_ylim(), **axis_labels)
        # Systems overlap in multiplicity, so each has its own band, unless each is a single point.
        band_labels = systems[indices] if len(set(systems[indices])) < len(indices) else np.zeros(len(indices))
        for mask, (quantiles, colour, label, alpha) in product(
            (band_labels == key for key in dict.fromkeys(band_labels)), layers
        ):
            is_continuous = tick_labels is None and np.ptp(x[mask]) > 0
            _draw_band(panel, x[mask], quantiles[indices[mask]], is_continuous, colour, label, alpha)
        if tick_labels is not None:
            style.set_category_axis(panel, tick_labels, 40 if len(groups) == 1 else 22)
        elif x_axis is not None:
            x_axis.configure_axis(panel)
    artists.add_legend(axes, outside=ax is None, title=format_title(result))
    return figure
