"""Predicted yields, and the decomposition of a yield by parent species."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import xarray as xr

from hrgx.analyses.origins import origins as compute_origins
from hrgx.analyses.predict import predict
from hrgx.errors import InputError
from hrgx.models.protocol import Model
from hrgx.plots import artists, plot_data, style
from hrgx.plots.labels import escape_text, format_species, format_title
from hrgx.plots.matplotlib_types import Axes, Figure
from hrgx.results.records import SAMPLE_DIMS
from hrgx.results.validation import validate_result

SPECIES_PER_ROW = 50
MAX_SPECIES = 1200
MAX_ORIGIN_SERIES = 12
DRAW_COUNT = 2000


def _format_feed_down_title(data: xr.Dataset | xr.DataArray, feed_down: xr.DataArray | str) -> str:
    settings = escape_text(", ".join(sorted(set(np.ravel(feed_down)) - {""})))
    return "\n".join(filter(None, [format_title(data), settings and f"feed-down: {settings}"]))


@style.use_journal_style
def predictions(
    predicted: xr.DataArray | xr.Dataset,
    species: plot_data.Names = None,
    *,
    model: Model | None = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """Plot predictions as 68% boxes with 95% whiskers, and the same divided by their medians in a lower panel.

    `predicted` is the output of `hrgx.predict`, or a result from which to predict `species`: by default the measured
    species, or with "all" the entire hadron list, in rows of 50. Bins and fits are grouped by species. `ax` holds a
    main and a lower Axes for each row.
    """
    if isinstance(predicted, xr.Dataset):
        predicted = validate_result(predicted)
        if species is None:
            measured = predicted["datum_name"].values[predicted["datum_temperature"].isnull().values]
            species = list(dict.fromkeys(measured)) or None
        predicted = predict(plot_data.thin_draws(predicted, DRAW_COUNT), species, model=model)
    elif species is not None:
        raise InputError(f"species={species!r} requires a result. Select from predictions with .sel(species=...).")
    x_dim = "species" if "species" in predicted.coords else "datum"
    if x_dim not in predicted.coords or not 0 < predicted[x_dim].size <= MAX_SPECIES:
        raise InputError(f"predicted must be the output of hrgx.predict, with 1 to {MAX_SPECIES} species.")
    quantiles = plot_data.compute_quantiles(predicted if x_dim in predicted.dims else predicted.expand_dims(x_dim))
    dims = [dim for dim in quantiles.dims if dim not in (x_dim, "quantile")]
    plot_data.check_series_count(quantiles, dims)
    # Computing both variables together samples a lazy result only once.
    feed_down = predicted.coords.get("feed_down", xr.DataArray(""))
    loaded = xr.Dataset({"quantiles": quantiles.variable, "settings": feed_down.variable}).compute()
    quantiles = quantiles.drop_vars("feed_down", errors="ignore").copy(data=loaded["quantiles"].values)
    quantiles = quantiles.transpose(..., x_dim, "quantile")
    series, names = plot_data.split_series(quantiles, dims), quantiles[x_dim].values.tolist()
    rows = np.array_split(np.arange(len(names)), ceil(len(names) / SPECIES_PER_ROW))
    width = style.COLUMN_WIDTH if len(rows[0]) * max(0.2, 0.06 * len(series)) < 2.8 else style.PAGE_WIDTH
    figure, pairs = style.create_panel_pairs(len(rows), ax, (width, 3.2))
    offsets, box_width = artists.compute_group_offsets(len(series), 0.7)
    colours = style.build_palette(len(series), dims)
    # Typesetting hundreds of mathtext labels would dominate the run time.
    format_name = format_species if len(rows) == 1 else escape_text
    for (main_ax, relative_ax), indices in zip(pairs, rows, strict=True):
        y = quantiles.values[..., indices, :]
        style.select_y_scale(main_ax, y[y != 0])  # A state disabled in the hadron list must not force a linear scale.
        for (label, series_quantiles), offset, colour in zip(series, offsets, colours, strict=True):
            values, x = series_quantiles.values[indices], np.arange(len(indices)) + offset
            left, right, medians = x - box_width / 2, x + box_width / 2, values[:, 2:3]
            artists.draw_boxes(main_ax, left, right, values, colour, label)
            artists.draw_boxes(relative_ax, left, right, values / np.where(medians == 0, np.nan, medians), colour)
        style.set_category_axis(relative_ax, [format_name(names[index]) for index in indices], int(12 * width))
        main_ax.set_ylabel("prediction")
        relative_ax.set_ylabel("/ median")
    pairs[0][0].set_title(_format_feed_down_title(predicted, loaded["settings"]), size="medium")
    artists.add_legend([main_ax for main_ax, _ in pairs], outside=ax is None)
    return figure


@style.use_journal_style
def origins(
    found: xr.Dataset,
    species: str | int | None = None,
    *,
    parents: int = 12,
    samples: Sequence[str] = (*SAMPLE_DIMS, "chain", "sample"),
    ax: Axes | None = None,
) -> Figure:
    """Plot the fractions of a yield that are primordial, from the largest `parents`, and from all other parents.

    `found` is the output of `hrgx.origins` or `HRG.origins`, or a result together with `species`. A bar is the median
    over the dimensions `samples`, with the 68% interval. Other dimensions, such as temperature, give grouped bars.
    """
    table = found
    if species is not None:
        table = compute_origins(validate_result(table), species)
    if "share" not in table or "parent" not in table.dims:
        raise InputError("The input has no variable share along parent. Pass a result and species, or hrgx.origins.")
    if parents < 1:
        raise InputError(f"parents, the number of parents to label, must be at least 1, got {parents}.")
    samples = [samples] if isinstance(samples, str) else samples
    dims = [dim for dim in table["share"].dims if dim not in ("parent", *samples)]
    hint = "Select a subset, or pass sample dimensions as samples=."
    plot_data.check_series_count(table, dims, MAX_ORIGIN_SERIES, hint)
    table = table.compute()
    names, percentages = table["parent"].values, 100 * table["share"].transpose("parent", ...).drop_vars("parent")
    totals = np.nansum(percentages.values.reshape(len(names), -1), axis=1)
    order = sorted(range(len(names)), key=lambda index: (names[index] != "primordial", -abs(totals[index])))
    major, minor = order[: parents + 1], order[parents + 1 :]
    labels, bar_values = [format_species(name) for name in names[major]], percentages[major]
    if minor:
        labels.append(f"{len(minor)} others" if len(minor) > 1 else "1 other")
        bar_values = xr.concat([bar_values, percentages[minor].sum("parent", skipna=False)], "parent")
    quantiles = plot_data.compute_quantiles(bar_values, samples)
    for name, index in (("share_lower", 1), ("share_upper", 3)):
        if name in table:  # The intervals of the minor parents do not determine the interval of their sum.
            quantiles[{"quantile": index, "parent": slice(len(major))}] = 100 * table[name].isel(parent=major).variable
    series = plot_data.split_series(quantiles, dims)
    figure, panel = style.create_panel(ax, (style.COLUMN_WIDTH, 0.8 + len(labels) * max(0.18, 0.07 * len(series))))
    y, (offsets, height) = np.arange(len(labels)), artists.compute_group_offsets(len(series))
    for (label, values), offset, colour in zip(series, offsets, style.build_palette(len(series), dims), strict=True):
        _, low, median, high, _ = values.transpose("quantile", "parent").values
        errors = None if np.isnan(low).all() else np.nan_to_num([median - low, high - median]).clip(0)
        bars = panel.barh(y + offset, median, height, xerr=errors, color=colour, label=label, error_kw={"lw": 1})
        if len(series) == 1:
            panel.bar_label(bars, fmt="%.1f", padding=3, size="small")
    panel.margins(x=0.12)
    panel.set_yticks(y, labels)
    panel.tick_params(axis="y", length=0)
    panel.set(ylim=(len(y) - 0.4, -0.6), xlabel=f"share of {format_species(table.attrs.get('species', 'yield'))} (%)")
    feed_down = table.get("feed_down", table.attrs.get("feed_down", ""))
    panel.set_title(_format_feed_down_title(table, feed_down), size="medium")
    artists.add_legend([panel], outside=ax is None)
    return figure
