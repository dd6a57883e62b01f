"""Datasets from Python objects: a DataFrame, or a mapping from names to values and errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.data import limits
from hrgx.data.collision import Centrality, parse_metadata
from hrgx.data.feed_down import FeedDown
from hrgx.data.opening import assemble_dataset
from hrgx.data.readers.headers import parse_header
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.table_columns import resolve_column
from hrgx.data.readers.table_layout import Line, parse_table
from hrgx.data.readers.table_rows import Table, parse_measurements
from hrgx.data.schema import get_data_attributes, select_optional_variables
from hrgx.errors import InputError
from hrgx.labels import build_variable

Entry = Sequence[float | str] | str

_ENTRY_HINT = "give (value, error) or (value, stat, sys)"


def _format_cell(cell: object) -> str:
    """Convert `cell` to text, so that Python objects go through the same parser and validation as files."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell is pd.NA or (isinstance(cell, float | np.floating) and np.isnan(cell)):
        return ""
    return str(cell).removesuffix(".0")  # PDG codes in a column with missing values are floats


def _format_entries(entries: Mapping[Any, Entry], name: str) -> list[Line]:
    """Return the cells (label, value, stat, sys) of each entry."""
    lines: list[Line] = []
    for label, entry in entries.items():
        row: list[Any] = list(entry) if isinstance(entry, tuple | list) or np.ndim(entry) == 1 else []
        if isinstance(entry, str):
            row = [entry, "", ""]
        elif len(row) == 2:
            row.insert(1, "")
        if len(row) != 3:
            raise InputError(f"{name}[{label!r}]: {_ENTRY_HINT}, not {entry!r}.")
        lines.append((f"{name}[{label!r}]", [str(label), *map(_format_cell, row)]))
    return lines


def from_dataframe(
    frame: pd.DataFrame,
    *,
    feed_down: FeedDown | None = None,
    energy: Any = None,
    centrality: Centrality | None = None,
    system: str | None = None,
    acceptance: str | None = None,
    columns: Mapping[Any, str | None] | None = None,
    rows: Mapping[str, Any] | None = None,
    scale: float | Mapping[Any, float] | None = None,
    species: Mapping[str, str] | str | None = None,
    decimal: str | None = None,
    name: str = "data",
) -> xr.Dataset:
    """Read yields or lattice data from `frame`, with the same rules and options as a table in `open_dataset`.

    Named index levels are treated as columns, and so is an unnamed index of species.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"frame must be a pandas DataFrame, got a {type(frame).__name__}.")
    limits.check_limit(name, len(frame), limits.MAX_ROWS, "rows")
    locations = [f"{name}, row {label!r}" for label in frame.index]
    options = ReadOptions.from_arguments(columns=columns, species=species, decimal=decimal, rows=rows, scale=scale)
    roles = {resolve_column(str(header), options).role for header in frame.columns}
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif pd.api.types.is_string_dtype(frame.index) and not roles & {"species", "code", "observable"}:
        frame = frame.rename_axis("species").reset_index()
    # Format NumPy scalars rather than Python floats, so that a float32 energy of 62.4 stays 62.4.
    body = zip(*([_format_cell(cell) for cell in column.to_numpy()] for _, column in frame.items()), strict=True)
    lines = [(f"{name}, header", list(map(str, frame.columns))), *zip(locations, body, strict=False)]
    return assemble_dataset(
        parse_table(name, lines, options), name, parse_metadata(energy, centrality, system, acceptance), feed_down
    )


def from_yields(
    yields: Mapping[str | int, Entry],
    *,
    energy: Any = None,
    centrality: Centrality | None = None,
    feed_down: FeedDown | None = None,
    system: str | None = None,
    acceptance: str | None = None,
    name: str = "yields",
) -> xr.Dataset:
    """Build the Dataset of one energy and bin from a mapping of species to yields.

    Each yield is `(value, error)`, `(value, stat, sys)` or text such as "93.4 ± 8.4"; an error may be text such as
    "9%". "34 +12 -1.5" has a two-sided error. "<2.3e-7" is an upper limit at 95% confidence, and "<2.3e-7 (90% CL)"
    states another level. The options are those of `open_dataset`.
    """
    if not isinstance(yields, Mapping) or not yields:
        raise InputError("`yields` must map species to yields, as in {'pi+': (93.4, 8.4), 'K+': (20.8, 1.7)}.")
    lines = [(name, ["species", "value", "stat", "sys"]), *_format_entries(yields, name)]
    rows = parse_table(name, lines, ReadOptions())
    return assemble_dataset(rows, name, parse_metadata(energy, centrality, system, acceptance), feed_down)


def from_measurements(measurements: Mapping[str, Entry], *, name: str = "measurements") -> xr.Dataset:
    """Build data for a user's `Model` from a mapping of output names to measurements.

    Each measurement has one of the forms that `from_yields` takes. Its value may be zero or negative.
    """
    if not isinstance(measurements, Mapping) or not measurements:
        raise InputError("`measurements` must map names to values and errors, as in {'v2': (0.061, 0.004)}.")
    locations, cells = zip(*_format_entries(measurements, name), strict=True)
    labels, *columns = zip(*cells, strict=True)
    rows = parse_measurements(Table([*map(parse_header, ("value", "stat", "sys"))], [*columns], locations))
    is_limit, errors = ~np.isnan(rows["confidence_level"]), np.nan_to_num([rows["stat"], rows["sys"]])
    for index in np.flatnonzero(np.isnan(rows["value"]) | (errors.any(axis=0) == is_limit))[:1].tolist():
        raise InputError(f"{locations[index]}: {_ENTRY_HINT} with a positive error, or an upper limit without one.")
    rows["stat"], rows["sys"] = np.where(is_limit, np.nan, errors)
    keys = ("value", "stat", "sys", *select_optional_variables(rows))
    variables = {key: ("observable", rows[key], get_data_attributes(key)) for key in keys}
    return xr.Dataset(
        variables, {"observable": build_variable(["observable"], list(labels), "observable")}, {"name": name}
    )
