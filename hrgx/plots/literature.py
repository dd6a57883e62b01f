"""Published values that a figure shows for comparison: the user's tables, and STAR's fits."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.arrays import Array
from hrgx.data import star_fits
from hrgx.errors import InputError, check_choice, format_list
from hrgx.plots import style
from hrgx.plots.labels import escape_text, format_bin
from hrgx.plots.matplotlib_types import Axes, ColorType
from hrgx.units import convert_units

Literature = Mapping[str, Any] | None  # tables by legend label
_ERROR_SUFFIXES = ("_error", "_error_minus", "_error_plus")
_MARKERS = ("^", "D", "v", "P", "X", "<", ">", "*")
_COLOURS = (style.ACCENT, style.DATA, style.COLOURS[3], style.COLOURS[4])
_EXAMPLE = "{'Other fit': {'energy': [2760], 'T': [156.5], 'T_error': [1.5]}}"


class Comparison(NamedTuple):
    """One series of points. `label` is escaped."""

    label: str
    columns: Mapping[str, Any]
    marker: str
    colour: ColorType


def _read_columns(label: str, table: Any) -> dict[str, Any]:
    if isinstance(table, xr.Dataset):
        arrays = xr.broadcast(*(table[name] for name in table.variables))
        return {str(name): array for name, array in zip(table.variables, arrays, strict=True)}
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=table.index.name in table.columns)
        return {str(name): column.to_numpy() for name, column in table.items()}
    if not isinstance(table, Mapping):
        raise InputError(
            f"literature[{label!r}] must be a dict of columns, a DataFrame or a Dataset, got {type(table).__name__}. "
            f"For example: literature={_EXAMPLE}."
        )
    return {str(name): column for name, column in table.items()}


def _read_coordinate(columns: Mapping[str, Any], name: str) -> list[Array]:
    """Return the values of `name`, and their errors downward and upward; 0 where no error is given."""
    error_names = [name + suffix for suffix in _ERROR_SUFFIXES]
    for key in columns:
        if re.match(rf"{re.escape(name)}[_ ](err|unc|sd|sigma|stat|sys|plus|minus)", key):
            check_choice("column", key, error_names)
    error, minus, plus = (columns.get(key) for key in error_names)
    if (minus is None) != (plus is None):
        raise InputError(f"{error_names[1]} and {error_names[2]} must be given together.")
    sides = (minus, plus) if minus is not None else (0.0 if error is None else error,) * 2
    value, *errors = (np.ravel(convert_units(name, item)) for item in (columns[name], *sides))
    if any((side < 0).any() for side in errors):
        raise InputError(f"The errors of {name} must not be negative.")
    return [value, *map(np.nan_to_num, errors)]


def _read_xy(columns: Mapping[str, Any], x_name: str, y_name: str) -> Array:
    """Return the rows x, its two errors, y and its two errors, without the points that lack x or y."""
    arrays = [*_read_coordinate(columns, x_name), *_read_coordinate(columns, y_name)]
    if len(arrays[0]) != len(arrays[3]) or not {len(array) for array in arrays} <= {1, len(arrays[0])}:
        lengths = format_list(dict.fromkeys(map(len, arrays)))
        raise InputError(f"{x_name}, {y_name} and their errors must have equal lengths, got {lengths}.")
    rows = np.array(np.broadcast_arrays(*arrays))
    return rows[:, np.isfinite(rows[0] + rows[3])]


def read_literature(literature: Literature, x_name: str, y_names: Sequence[str]) -> list[Comparison]:
    """Validate the user's tables, each of which must have the column `x_name` and one of `y_names`."""
    if literature is None:
        return []
    if isinstance(literature, xr.Dataset) or not isinstance(literature, Mapping):
        raise InputError(f"literature must be a dict of tables by label, as in {_EXAMPLE}.")
    comparisons = []
    for index, (label, table) in enumerate(literature.items()):
        columns = _read_columns(label, table)
        if x_name not in columns or not (names := [name for name in y_names if name in columns]):
            raise InputError(
                f"literature[{label!r}] needs the column {x_name}, and one of {format_list(y_names)}. "
                f"It has {format_list(columns)}."
            )
        try:
            for name in names:
                _read_xy(columns, x_name, name)
        except InputError as error:
            raise InputError(f"literature[{label!r}]: {error}") from None
        marker, colour = _MARKERS[index % len(_MARKERS)], _COLOURS[index % len(_COLOURS)]
        comparisons.append(Comparison(escape_text(label), columns, marker, colour))
    return comparisons


def read_star_fit(name: str | None, labels: Sequence[str], energies: Array | None) -> list[Comparison]:
    """Return STAR's fit `name` in the first and last bins that are among the legend `labels`; else in its first.

    It is restricted to `energies` unless that is None.
    """
    if name is None:
        return []
    table = star_fits()
    check_choice("STAR fit", name, table["fit"].values)
    table = table.sel(fit=name).dropna("centrality", how="all", subset=["T"])
    table = table if energies is None else table.isel(energy=np.isin(table["energy"], energies))
    bins = {format_bin(label): label for label in table["centrality"].values}
    common = [label for label in labels if label in bins] or [format_bin("0-5")]
    styles = zip(dict.fromkeys([common[0], common[-1]]), ("s", "o"), (style.DATA, "0.45"), strict=False)
    return [
        Comparison(f"STAR {name}, {label}", _read_columns(name, table.sel(centrality=bins[label])), marker, colour)
        for label, marker, colour in styles
    ]


def draw_comparisons(
    ax: Axes, comparisons: Sequence[Comparison], x_name: str, y_name: str, x_factors: Sequence[float] = ()
) -> None:
    """Draw open markers for the `comparisons` that have `y_name`. `x_factors` displace the first few of them."""
    for index, (label, columns, marker, colour) in enumerate(comparisons):
        if y_name in columns and (rows := _read_xy(columns, x_name, y_name)).size:
            x = rows[0] * (x_factors[index] if index < len(x_factors) else 1)
            x_errors, y_errors = (errors if errors.any() else None for errors in (rows[1:3], rows[4:6]))
            marker_style: dict[str, Any] = {"mfc": "white", "ms": 3.5, "mew": 0.8, "lw": 0.7, "zorder": 4}
            ax.errorbar(x, rows[3], y_errors, x_errors, fmt=marker, color=colour, label=label, **marker_style)
