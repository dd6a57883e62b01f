"""The curves of a quantity against a coordinate of a result: which dimension each follows, and how they are split."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices
from hrgx.data.bins import average_over_bin
from hrgx.errors import InputError, check_choice
from hrgx.plots import plot_data, style
from hrgx.plots.labels import escape_text, format_bin, format_coordinate, format_quantity, format_tick
from hrgx.plots.matplotlib_types import Axes, ColorType
from hrgx.results.format import get_fit_dims

_BIN_EDGES = ("centrality_low", "centrality_high")


class XAxis(NamedTuple):
    """`values` has the position of each fit and bin. A curve follows `dim`, which is None for a scalar coordinate."""

    name: str
    values: xr.DataArray
    dim: Hashable | None
    tick_labels: list[str] | None = None  # of a categorical axis

    @property
    def is_logarithmic(self) -> bool:
        """Centrality is a percentage, and so never logarithmic."""
        min_factor = {"energy": 1, "centrality": np.inf, "npart": 50}.get(self.name, 30)
        return self.tick_labels is None and style.needs_log_scale(np.ravel(self.values), min_factor)

    def configure_axis(self, ax: Axes, show_label: bool = True) -> None:
        if self.tick_labels is not None:
            style.set_category_axis(ax, self.tick_labels, 30)
            return
        if self.is_logarithmic:
            style.set_log_x_axis(ax)
        if show_label:
            ax.set_xlabel(format_quantity(self.name, xr.Dataset({self.name: self.values.variable})))


class Series(NamedTuple):
    label: str
    indexers: dict[Hashable, int]  # along the dimensions that the curve does not follow
    indices: Indices  # along `XAxis.dim`, in the order of x
    x: Array
    rows: Array  # (point, column)


def read_bin_systems(result: xr.Dataset) -> dict[str, str]:
    """Return the collision system of each bin of the data; "" unless the fit joins several."""
    return dict(zip(result["datum_bin"].values.tolist(), result["datum_system"].values.tolist(), strict=True))


def read_x_axis(result: xr.Dataset, name: str) -> XAxis:
    """Return the coordinate `name` of a validated `result`. "centrality" is the centre of each bin if that is known."""
    outer_dims = {*get_fit_dims(result), "centrality", "freezeout"}
    check_choice("coordinate", name, [key for key, coord in result.coords.items() if set(coord.dims) <= outer_dims])
    values = xr.DataArray(result[name].variable).compute()
    dims = sorted(values.dims, key=lambda dim: (values.sizes[dim] > 1, dim == "centrality"))
    dim = dims[-1] if dims else None
    if name == "centrality" and set(_BIN_EDGES) <= set(result.coords):
        centres = xr.DataArray(sum(result[edge].variable for edge in _BIN_EDGES) / 2)
        values = centres if centres.notnull().all() else values
    if values.dtype.kind not in "iuf":
        labels = list(dict.fromkeys(values.values.flat))
        positions = np.reshape([float(labels.index(label)) for label in values.values.flat], values.shape)
        return XAxis(name, values.copy(data=positions), dim, [format_tick(name, label) for label in labels])
    if not np.isfinite(values).any():
        raise InputError(f"The coordinate {name} has no finite value in this result. Choose another.")
    return XAxis(name, values.astype(float), dim)


def choose_bin_coordinate(result: xr.Dataset) -> str:
    """Return the coordinate that best orders the bins of a fit: "centrality", unless it joins several systems."""
    if len(set(read_bin_systems(result).values()) - {""}) > 1:
        for name in ("dnch_deta", "energy", "npart"):
            values = result[name].values.ravel() if name in result.coords else np.array([np.nan])
            if np.isfinite(values).all() and len(set(values)) == result.sizes.get("centrality"):
                return name
    return "centrality"


def locate_bins(fit: xr.Dataset, x_by_bin: Array, labels: Iterable[str]) -> Array:
    """Return x in the data's bins `labels`, from its values in the bins of `fit`: their mean in a wider bin."""
    systems, fit_bins = read_bin_systems(fit), np.atleast_1d(fit["centrality"].values).tolist()
    by_system: dict[str, dict[str, float]] = {}
    for label, value in zip(fit_bins, x_by_bin, strict=True):
        by_system.setdefault(system := systems.get(label, ""), {})[label.removeprefix(system).strip()] = value
    pairs = ((systems[label], label.removeprefix(systems[label]).strip()) for label in labels)
    return np.array([average_over_bin(label, by_system.get(system, {})) for system, label in pairs], float)


def _group_bins(result: xr.Dataset, x: Array) -> list[str]:
    """Return the legend label of each bin: its system, or its centrality class if x is constant within each system."""
    labels, systems_by_bin = result["centrality"].values.tolist(), read_bin_systems(result)
    systems = [systems_by_bin.get(label, "") for label in labels]
    if len(set(systems)) == 1:
        return [""] * len(labels)
    if len({(system, value) for system, value in zip(systems, np.nan_to_num(x), strict=True)}) > len(set(systems)):
        return list(map(escape_text, systems))
    return [format_bin(label.removeprefix(system).strip()) for label, system in zip(labels, systems, strict=True)]


def split_into_series(result: xr.Dataset, x_axis: XAxis, table: xr.DataArray) -> list[Series]:
    """Split `table`, whose last dimension holds its columns, into curves. They omit the points with a NaN x."""
    sizes = {**x_axis.values.sizes, **table.sizes}
    column_dim, curve_dims = table.dims[-1], [] if x_axis.dim is None else [x_axis.dim]
    dims = [dim for dim in sizes if dim not in (x_axis.dim, column_dim)]
    plot_data.check_series_count(result, dims)
    sizes = {dim: sizes[dim] for dim in (*dims, *curve_dims)}
    all_x = x_axis.values.variable.set_dims(sizes).values
    all_rows, series = table.variable.set_dims({**sizes, column_dim: table.shape[-1]}).values, []
    for index in np.ndindex(*(sizes[dim] for dim in dims)):
        x, rows = np.atleast_1d(all_x[index]), np.atleast_2d(all_rows[index])
        labels = [format_coordinate(dim, result[dim].values.tolist()[i]) for dim, i in zip(dims, index, strict=True)]
        has_groups = x_axis.dim == "centrality" and "centrality" in table.dims
        groups, order = np.array(_group_bins(result, x) if has_groups else [""] * len(x)), np.argsort(x, kind="stable")
        for group in dict.fromkeys(groups.tolist()):
            indices = order[(groups[order] == group) & np.isfinite(x[order])]
            label = ", ".join(filter(None, [*labels, group]))
            series.append(Series(label, dict(zip(dims, index, strict=True)), indices, x[indices], rows[indices]))
    return series


def assign_colours(series: Sequence[Series]) -> dict[str, ColorType]:
    """Return a colour for each label. An unlabelled curve among labelled ones is common to them all, and grey."""
    labels = list(dict.fromkeys(item.label for item in series if item.label))
    dims = list(dict.fromkeys(dim for item in series for dim in item.indexers))
    dims = dims or ["centrality"] * all(label.endswith("%") for label in labels)
    palette = style.build_palette(len(labels), dims)
    return {"": "0.3" if labels else style.MODEL, **dict(zip(labels, palette, strict=True))}
