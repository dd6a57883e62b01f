"""Box-and-whisker glyphs, measured points, confidence ellipses and legends that several figures share."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.plots.matplotlib_types import Axes, ColorType
from hrgx.plots.plot_data import Points

CREDIBLE_LEVELS = (0.68, 0.95)
MAX_LEGEND_ENTRIES = 32
_MARKER_LABELS = ("data", "model", "upper limit", "not fitted")  # listed last


def compute_group_offsets(count: int, group_width: float = 0.8) -> tuple[Array, float]:
    """Return the offsets from a tick of `count` adjacent bars that span `group_width`, and the width of one bar."""
    return (np.arange(count) - (count - 1) / 2) * group_width / count, group_width / count


def draw_boxes(ax: Axes, left: Array, right: Array, quantiles: Array, colour: ColorType, label: str = "") -> None:
    """Draw a 68% box, a median line and 95% whiskers for each row of `quantiles` (n, 5), from `compute_quantiles`."""
    from matplotlib.collections import LineCollection, PolyCollection

    def build_paths(*vertices: tuple[Array, Array]) -> list[Array]:
        paths = np.array(vertices).transpose(2, 0, 1)
        return list(paths[np.isfinite(paths).all(axis=(1, 2))])

    (low_95, low, median, high, high_95), centre = quantiles.T, (left + right) / 2
    boxes = build_paths((left, low), (right, low), (right, high), (left, high))
    whiskers = build_paths((centre, low_95), (centre, low)) + build_paths((centre, high), (centre, high_95))
    medians = build_paths((left, median), (right, median))
    ax.add_collection(PolyCollection(boxes, fc=(colour, 0.35), ec=colour, lw=0.7, label=label, gid="boxes"))
    ax.add_collection(LineCollection(whiskers, colors=colour, lw=0.9, gid="whiskers"))
    ax.add_collection(LineCollection(medians, colors=colour, lw=1.5, gid="medians"))
    ax.autoscale_view()


def draw_points(ax: Axes, x: Array, points: Points, colours: Any, marker: str = "o", size: float = 3.5) -> None:
    """Draw `points` with two-sided error bars, open if not fitted, and upper limits as arrows from the limit downward.

    `colours` is one colour, or a list of one per point.
    """
    from matplotlib.colors import to_rgba_array
    from matplotlib.path import Path

    edges: Any = np.broadcast_to(to_rgba_array(colours), (len(x), 4))
    faces, value = np.where(points.is_fitted[:, None], edges, 1.0), points.value
    if (mask := ~points.is_limit).any():
        ax.vlines(x[mask], (value - points.minus)[mask], (value + points.plus)[mask], edges[mask], lw=0.8, gid="errors")
        ax.scatter(
            x[mask], value[mask], size**2, fc=faces[mask], ec=edges[mask], marker=marker, lw=0.7, zorder=3, gid="data"
        )
    if (mask := points.is_limit).any():
        vertices = np.array([(-0.3, 0), (0.3, 0), (0, 0), (0, -0.6), (-0.2, -0.6), (0, -1), (0.2, -0.6), (0, -0.6)])
        arrow = Path(vertices, [Path.MOVETO, Path.LINETO, Path.MOVETO, *[Path.LINETO] * 5])
        ax.scatter(
            x[mask], value[mask], 20**2, fc=faces[mask], ec=edges[mask], marker=arrow, lw=0.8, zorder=3, gid="limits"
        )
        ax.margins(y=0.12)  # The length of an arrow is in points, which autoscaling ignores.
        add_legend_entry(ax, "upper limit", color="0.3", marker=r"$\downarrow$", mew=0.3, ls="")
    if not points.is_fitted.all():
        add_legend_entry(ax, "not fitted", color="0.3", marker="o", mfc="white", mew=0.7, ms=3.5, ls="")


def compute_delta_chi2(level: float) -> float:
    """Return the delta chi2 whose contour encloses the probability `level` of a bivariate Gaussian."""
    return -2 * np.log1p(-level)


def compute_ellipse(centre: Array, covariance: Array, delta_chi2: float) -> Array:
    """Return the vertices (n, 2) of the ellipse at the squared Mahalanobis distance `delta_chi2` from `centre`."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 73)
    circle = np.sqrt(delta_chi2) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return centre + circle * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T


def add_legend(axes: Sequence[Axes], outside: bool, title: str | None = None) -> None:
    """Add one legend for all `axes`: below them if `outside`, which makes the figure taller, else inside the first."""
    entries = {label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    if not entries:
        return
    labels = sorted(entries, key=lambda label: label in _MARKER_LABELS)
    if len(labels) > MAX_LEGEND_ENTRIES:
        # A subsample identifies a sequential palette. The last three entries explain the markers and always remain.
        labels = labels[: -3 : ceil(len(labels) / (MAX_LEGEND_ENTRIES - 3))] + labels[-3:]
    handles = [entries[label] for label in labels]
    options: dict[str, Any] = {"frameon": False, "fontsize": "small", "title": title, "title_fontsize": "small"}
    options |= {"handlelength": 1.4, "handletextpad": 0.5, "columnspacing": 1.2, "labelspacing": 0.35}
    if not outside:
        axes[0].legend(handles, labels, **options)
        return
    figure, column_count = axes[0].figure.figure, min(len(labels), 8)
    while True:
        column_count = ceil(len(labels) / ceil(len(labels) / column_count))  # the fewest that need no further row
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=column_count, **options)
        width, height = np.divide(legend.get_window_extent().size, figure.dpi)
        if column_count == 1 or width < 0.97 * figure.get_figwidth():
            break
        legend.remove()
        column_count = min(ceil(column_count * figure.get_figwidth() / width), column_count - 1)
    figure.set_size_inches(max(figure.get_figwidth(), width), figure.get_figheight() + height)


def add_legend_entry(ax: Axes, label: str, **line_style: Any) -> None:
    ax.plot([], [], label=label, **line_style)


def add_failure_count(ax: Axes, failed: xr.DataArray) -> None:
    if failed.any():
        add_legend_entry(ax, f"{int(failed.sum())} of {failed.size} fits failed", ls="")


def add_legend_patch(ax: Axes, label: str, colour: ColorType, alpha: float) -> None:
    add_legend_entry(ax, label, color=colour, alpha=alpha, lw=7, solid_capstyle="butt")
