"""Colours, figure creation and axis configuration. No function leaves matplotlib's settings changed."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from math import ceil
from typing import Any, ParamSpec

import numpy as np

from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.plots.labels import format_quantity
from hrgx.plots.matplotlib_types import Axes, AxesArgument, ColorType, Figure

# The Okabe-Ito palette, which is colour-blind safe.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">")
MODEL, ACCENT, PRIOR, DATA, GUIDE = COLOURS[0], COLOURS[1], COLOURS[4], "#000000", "#999999"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
COLUMN_WIDTH, PAGE_WIDTH = 3.4, 7.0  # inches, in a two-column journal
FIGURE_SIZE = (COLUMN_WIDTH, 2.7)
MAX_PANELS = 64
# The relative size "small", which legends use, is then 7.5 pt.
_JOURNAL_SETTINGS = {
    "font.size": 9,
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "axes.titlesize": "medium",
    "legend.fontsize": "small",
    "legend.title_fontsize": "small",
    "figure.dpi": 160,
    "axes.linewidth": 0.7,
    "lines.linewidth": 1.2,
}

Arguments = ParamSpec("Arguments")

_pyplot_disabled = ContextVar("pyplot_disabled", default=False)


def get_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def get_marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def sample_colormap(count: int) -> list[ColorType]:
    from matplotlib import colormaps

    return list(colormaps[SEQUENTIAL](np.linspace(0, 0.85, count)))


def build_palette(count: int, dims: Sequence[Hashable] = ()) -> list[ColorType]:
    """Return colours for `count` series along `dims`: sequential if they are ordered or many, else categorical."""
    is_ordered = len(dims) == 1 and dims[0] in ("energy", "centrality", "temperature")
    return sample_colormap(count) if count > (2 if is_ordered else 7) else list(COLOURS[:count])


@contextmanager
def disable_pyplot() -> Iterator[None]:
    """Create figures without registering them with pyplot, so that they are never displayed and need no closing."""
    token = _pyplot_disabled.set(True)
    try:
        yield
    finally:
        _pyplot_disabled.reset(token)


def use_journal_style(plot: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Decorate `plot` so that a figure that it creates has fonts and lines for print. A user's `ax` keeps its style."""

    @wraps(plot)
    def plot_with_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        from hrgx.plots.journal_figure import override_defaults

        if options.get("ax") is not None:
            return plot(*arguments, **options)
        with override_defaults(_JOURNAL_SETTINGS):
            figure = plot(*arguments, **options)
            # Ticks are created and counted when the figure is drawn, which is after the settings are restored.
            for ax in (ax for parent in figure.axes for ax in (parent, *parent.child_axes)):
                for axis in (ax.xaxis, ax.yaxis):
                    axis.set_tick_params("both", labelsize=axis.get_major_ticks(1)[0].label1.get_fontsize())
            return figure

    return plot_with_style


def create_figure(size: tuple[float, float], layout: Any = "constrained") -> Figure:
    """Create an empty figure of `size` inches, through pyplot unless `disable_pyplot` is active."""
    from hrgx.plots.journal_figure import JournalFigure

    if _pyplot_disabled.get():
        return JournalFigure(figsize=size, layout=layout)
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout=layout, FigureClass=JournalFigure)


def round_up_width(width: float) -> float:
    """Return the width of a column or a page if that holds `width` inches, and else `width`."""
    return COLUMN_WIDTH if width <= COLUMN_WIDTH else max(width, PAGE_WIDTH)


def apply_tick_style(ax: Axes) -> Axes:
    ax.tick_params(which="both", direction="in", top=True, right=True)
    return ax


def create_panel(ax: Axes | None = None, size: tuple[float, float] = FIGURE_SIZE) -> tuple[Figure, Axes]:
    """Return the figure and `ax`, or a new figure of `size` inches and its Axes if `ax` is None."""
    figure, axes = create_panels(1, ax, size=size)
    return figure, axes[0]


def create_panels(
    count: int,
    ax: AxesArgument = None,
    *,
    columns: int = 3,
    size: tuple[float, float] = (2.3, 2.4),
    **subplot_options: Any,
) -> tuple[Figure, list[Axes]]:
    """Return a figure and `count` Axes in row-major order: those of `ax`, or new ones.

    `size` is the minimum width and the height of each, in inches. The figure fills the width of a column or a page.
    """
    if ax is not None:
        user_axes = list(np.ravel(np.array(ax, object)))
        if len(user_axes) < count:
            raise InputError(f"This figure has {count} panels, but ax holds {len(user_axes)}. Pass {count} Axes.")
        return user_axes[0].figure.figure, user_axes[:count]
    if not 0 < count <= MAX_PANELS:
        raise InputError(f"This figure supports 1 to {MAX_PANELS} panels, got {count}. Change the selection.")
    rows = ceil(count / columns)
    columns = ceil(count / rows)
    figure = create_figure((round_up_width(size[0] * columns), size[1] * rows))
    axes = list(figure.subplots(rows, columns, squeeze=False, **subplot_options).flat)
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, [apply_tick_style(panel) for panel in axes[:count]]


def create_panel_pairs(
    count: int, ax: Sequence[Axes] | None, size: tuple[float, float], columns: int = 1
) -> tuple[Figure, list[tuple[Axes, Axes]]]:
    """Return a figure and `count` pairs (main Axes, lower Axes): those of `ax`, or new ones as in `create_panels`."""
    if ax is not None:
        figure, axes = create_panels(2 * count, ax)
        return figure, list(zip(axes[::2], axes[1::2], strict=True))
    rows, columns = ceil(count / columns), min(columns, count)
    figure = create_figure((round_up_width(size[0] * columns), size[1] * rows))
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[2.6, 1] * rows)
    pairs = []
    for row, column in (divmod(index, columns) for index in range(count)):
        main_ax = apply_tick_style(figure.add_subplot(grid[2 * row, column]))
        main_ax.tick_params(labelbottom=False)
        pairs.append((main_ax, apply_tick_style(figure.add_subplot(grid[2 * row + 1, column], sharex=main_ax))))
    return figure, pairs


def has_x_tick_labels(ax: Axes) -> bool:
    """False for a panel that shares the x axis of the one below it."""
    return ax.xaxis.get_major_ticks(1)[0].label1.get_visible()


def set_log_x_axis(ax: Axes) -> None:
    """Make x logarithmic, with decimal tick labels; between the decades too if these are few."""
    ax.set_xscale("log")
    (low, high), is_narrow = ax.get_xlim(), ax.get_window_extent().width < 1.5 * ax.figure.dpi
    digits = "234568" if high < 4 * low else "" if high > 100 * low else "3" if is_narrow else "25"
    if digits or 1e-3 < low < high < 1e5:
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    ax.xaxis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in digits else "")


def set_energy_axis(ax: Axes, show_label: bool = True) -> None:
    """Make x a logarithmic collision-energy axis."""
    set_log_x_axis(ax)
    if show_label:
        ax.set_xlabel(format_quantity("energy"))


def set_category_axis(ax: Axes, labels: Sequence[str], max_characters: int = 45) -> None:
    """Put `labels` at x = 0, 1, ..., rotated if their total rendered length exceeds about `max_characters`."""
    lengths = (len(re.sub(r"\\(mathrm|overline|,)|[${}^_ ]|(?<=\\\w)\w+", "", label)) for label in labels)
    rotation = 0
    if (max(lengths, default=0) + 1) * len(labels) > max_characters:
        rotation = 90 if len(labels) > max_characters / 3 else 45
    alignment: dict[str, Any] = {"ha": "right", "rotation_mode": "anchor"} if rotation == 45 else {}
    ax.set_xticks(range(len(labels)), labels, rotation=rotation, **alignment)
    ax.set_xlim(-0.6, len(labels) - 0.4)


def needs_log_scale(values: Array, min_factor: float) -> bool:
    """Whether the finite `values` are positive and span more than `min_factor`."""
    finite = values[np.isfinite(values)]
    return bool(len(finite) and finite.min() > 0 and finite.max() > min_factor * finite.min())


def select_y_scale(ax: Axes, values: Array, min_factor: float = 30) -> None:
    if needs_log_scale(values, min_factor):
        ax.set_yscale("log")
        ax.yaxis.set_minor_formatter("")
