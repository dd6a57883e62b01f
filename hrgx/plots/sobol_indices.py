"""Heat maps of Sobol indices."""

import numpy as np
import xarray as xr

from hrgx.errors import InputError, check_choice
from hrgx.plots import plot_data, style
from hrgx.plots.labels import format_bin, format_coordinate, format_tick, format_title
from hrgx.plots.matplotlib_types import AxesArgument, Figure

INDEX_LABELS = {"total": "total Sobol index $S_T$", "first": "first-order Sobol index $S_1$"}
MAX_ROWS = 150
LOG_SCALE_MINIMUM = 1e-4


def _group_data(table: xr.DataArray) -> list[tuple[str, xr.DataArray]]:
    """Split `table` by lattice temperature or bin, and relabel `datum` with the species or observable name."""
    keys = zip(table["datum_bin"].values, table["datum_temperature"].values.tolist(), strict=True)
    labels = [format_bin(centrality) if np.isnan(T) else format_coordinate("temperature", T) for centrality, T in keys]
    table = table.assign_coords(datum=table["datum_name"].values)
    return [(group, table.isel(datum=[label == group for label in labels])) for group in dict.fromkeys(labels)]


@style.use_journal_style
def sensitivity(indices: xr.Dataset, *, index: str = "total", log: bool = False, ax: AxesArgument = None) -> Figure:
    """Plot the "total" or "first"-order `index` from `sobol` for each output and parameter.

    `log` selects a logarithmic colour scale. Each energy, bin and lattice temperature has one panel.
    """
    check_choice("index", index, INDEX_LABELS)
    if not isinstance(indices, xr.Dataset) or index not in indices or "parameter" not in indices.dims:
        raise InputError(f"indices must be the output of hrgx.sobol, with the variable {index} along parameter.")
    table = indices[index]
    row_dim = next((dim for dim in ("datum", "ratio", "pc", "observable") if dim in table.dims), None)
    if row_dim is None:
        raise InputError("indices has no dimension of outputs. Select outputs with a list, which keeps the dimension.")
    dims = [dim for dim in table.dims if dim not in (row_dim, "parameter")]
    heatmaps = []
    for label, series in plot_data.split_series(table.transpose(..., row_dim, "parameter"), dims, style.MAX_PANELS):
        series = series.dropna(row_dim, how="all")
        groups = _group_data(series) if row_dim == "datum" else [("", series)]
        for group_label, matrix in groups:
            title = ", ".join(filter(None, [label, group_label if len(groups) > 1 else ""]))
            heatmaps += [(title or format_title(table), matrix)] if matrix.size else []
    if not 0 < (row_count := max((len(matrix) for _, matrix in heatmaps), default=0)) <= MAX_ROWS:
        raise InputError(f"This figure supports 1 to {MAX_ROWS} outputs, got {row_count}. Change the selection.")
    x_labels = [format_tick("parameter", name) for name in table["parameter"].values]
    width = 0.6 + max(0.9, 0.13 * len(x_labels)) + 0.8 * (len(heatmaps) == 1)
    size, columns = (width, max(1.9, 0.7 + 0.14 * row_count)), max(int(style.PAGE_WIDTH / width), 1)
    figure, axes = style.create_panels(len(heatmaps), ax, columns=columns, size=size)
    norm, minimum = ("log", LOG_SCALE_MINIMUM) if log else (None, 0)
    for panel, (title, matrix) in zip(axes, heatmaps, strict=True):
        image = panel.imshow(matrix.clip(minimum, 1), style.SEQUENTIAL, norm, vmin=minimum, vmax=1, aspect="auto")
        panel.set_yticks(range(len(matrix)), [format_tick(row_dim, name) for name in matrix[row_dim].values])
        panel.set_xticks(
            range(len(x_labels)), x_labels, rotation=90 if len(x_labels) > (5 if len(heatmaps) == 1 else 3) else 0
        )
        panel.set_title(title, size="medium")
        panel.tick_params(length=0)
    figure.colorbar(image, ax=axes, label=INDEX_LABELS[index], pad=0.03, extend="min" if log else "neither")
    return figure
