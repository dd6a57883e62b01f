"""Layout detection for a grid of text cells from a file or DataFrame: the header and the body."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pandas as pd

from hrgx.data import limits
from hrgx.data.readers.cell_parsers import is_comment
from hrgx.data.readers.headers import STORED_NUMBERS, Column
from hrgx.data.readers.input_files import prefix_errors
from hrgx.data.readers.numeric_columns import normalise_decimals
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.scale_factors import find_described_scale
from hrgx.data.readers.table_columns import apply_header_scale, check_columns, resolve_column
from hrgx.data.readers.table_rows import Table, parse_lattice_rows, parse_yield_rows
from hrgx.data.readers.wide_tables import label_wide_columns, melt_table
from hrgx.errors import InputError, build_unknown_name_error

Line = tuple[str, Sequence[str]]  # (location, cells)

HEADER_HINT = "Start the table with a header such as 'species, value, error', or name its columns with columns=."
MAX_TITLE_LINES = 200
_NUMERIC_ROLES = (
    "value",
    "error",
    "energy",
    "temperature",
    "npart",
    "dnch_deta",
    "centrality_low",
    "centrality_high",
    "confidence_level",
    "scale",
    "coordinate",
    "correlated",
    *STORED_NUMBERS,
)
_MISSING_COLUMN_HINTS = {
    "value": "columns={'its header': 'value'}",
    "species": "columns={'its header': 'species'}, or species='K+' if the table has one species",
    "observable": "columns={'header of the values': 'chi2B'} if the table has one observable",
}
_HORIZONTAL_RULE = re.compile(r"[-=_:+*` ]*")


def _is_header(row: Sequence[str], options: ReadOptions) -> bool:
    if not 2 <= len(row) <= limits.MAX_COLUMNS:
        return False
    columns = [resolve_column(cell, options) for cell in row]
    roles = {column.role for column in columns}
    if roles & {"species", "code", "observable"} and roles & {"value", "error"}:
        return True
    if "value" in roles:
        return bool(roles & {"error", "centrality", "centrality_low", "energy", "temperature"})
    return bool(label_wide_columns(columns, options)[0])


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """Return the index of the first uncommented header in `rows`, else of the last commented one, else None."""
    commented_index = None
    for index, row in enumerate(rows[:MAX_TITLE_LINES]):
        if _is_header(row, options):
            if not row[0].lstrip().startswith("#"):
                return index
            commented_index = index
    return commented_index


def _has_numeric_cells(row: Sequence[str]) -> bool:
    return sum(bool(re.fullmatch(r"[\d.,eE±+\-% ]*\d%?", cell.strip()[:100])) for cell in row[1:]) >= 2


def _select_data_lines(lines: Sequence[Line], columns: list[Column]) -> list[Line]:
    """Drop comments, horizontal rules and repeated headers from `lines`, and check the cell count of the others."""
    header = [column.header for column in columns]
    required_roles = ("", "species", "code", *_NUMERIC_ROLES)
    min_cell_count = max(number for number, column in enumerate(columns, 1) if column.role in required_roles)
    min_cell_count = min(min_cell_count, max(number for number, name in enumerate(header, 1) if name))
    data_lines = []
    for location, row in lines:
        first_cell = row[0].strip() if row else ""
        may_be_markup = not first_cell[:1].isalnum()  # a cheap test that excludes most rows
        if may_be_markup and (is_comment(first_cell) or _HORIZONTAL_RULE.fullmatch("".join(row).strip())):
            continue
        if first_cell == header[0] and [cell.strip() for cell in row] == header:
            continue
        if len(row) < min_cell_count or (len(row) > len(header) and "".join(row[len(header) :]).strip()):
            hint = "Give every column a cell, quote cells that contain the separator, and start comments with #."
            raise InputError(f"{location}: {len(row)} cells under a header of {len(header)}. {hint}")
        data_lines.append((location, row[: len(header)]))
    return data_lines


def _select_rows(body: list[Line], headers: Sequence[str], options: ReadOptions) -> list[Line]:
    """Return the lines of `body` that `options.rows` selects."""
    for index, header in enumerate(headers):
        if header in options.rows:
            cells = [row[index].strip() if index < len(row) else "" for _, row in body]
            is_selected = {cell: options.selects_row(header, cell) for cell in dict.fromkeys(cells)}
            if not any(is_selected.values()):
                raise InputError(f"{body[0][0]}: {build_unknown_name_error(header, options.rows[header], is_selected)}")
            body = [line for line, cell in zip(body, cells, strict=True) if is_selected[cell]]
    return body


def parse_table(name: str, lines: Sequence[Line], options: ReadOptions) -> pd.DataFrame:
    """Return the yield or lattice rows of a table. Titles and comments may precede its header."""
    limits.check_limit(name, len(lines), limits.MAX_ROWS, "rows")
    header_index = find_header([row for _, row in lines[:MAX_TITLE_LINES]], options)
    if header_index is None:
        raise InputError(f"{name}: no header was found. {HEADER_HINT}")
    for location, row in lines[:header_index]:
        if _has_numeric_cells(row) and not row[0].lstrip().startswith("#"):
            raise InputError(f"{location}: numbers precede the header. Move them below it, or start the line with #.")
    location, header_row = lines[header_index]
    columns = [resolve_column(cell, options) for cell in (header_row[0].strip().lstrip("#"), *header_row[1:])]
    headers = [column.header for column in columns]
    if not any(column.role == "species" for column in columns):
        columns = [replace(column, role="species") if column.role == "code" else column for column in columns]
    if not (body := _select_data_lines(lines[header_index + 1 :], columns)):
        raise InputError(f"{location}: there are no data under the header.")

    limits.check_limit(name, len(body) * len(headers), 4 * limits.MAX_CELLS, "cells")
    labels = {cell.strip() for _, row in body for cell in row} if options.scale else ()
    if (key := options.find_unknown_key(headers, labels)) is not None:
        raise InputError(f"{location}: {build_unknown_name_error('column', key, headers)}")
    body = _select_rows(body, headers, options)
    transposed = zip_longest(headers, *(row for _, row in body), fillvalue="")
    wide_dim, columns = label_wide_columns(columns, options)
    table = Table(columns, [cells[1:] for cells in transposed], [row_location for row_location, _ in body])
    with prefix_errors(location):
        table = melt_table(table, wide_dim, options) if wide_dim else apply_header_scale(table, options)
    if not options.scale and np.all(table.factors == 1) and not table.select_columns("scale"):
        for title_location, row in lines[:header_index]:
            if phrase := find_described_scale(" ".join(row)):
                hint = "Give the factor that converts the numbers to yields with scale=; scale=1 leaves them unchanged."
                raise InputError(f"{title_location}: the title has the scale factor {phrase!r}. {hint}")
    if options.default_species:
        if table.select_columns("species"):
            raise InputError(f"{location}: the table names its species, so species= must be a mapping of names.")
        table = table.add_column(Column("species", "species"), options.default_species)
    table = check_columns(table, location, options)
    numeric_indices = [index for index, column in enumerate(table.columns) if column.role in _NUMERIC_ROLES]
    normalised = normalise_decimals([table.cells[index] for index in numeric_indices], table.locations, options.decimal)
    for index, cells in zip(numeric_indices, normalised, strict=True):
        table.cells[index] = cells

    is_lattice_table = bool(table.select_columns("temperature")) and not table.select_columns("species")
    for role in ("value", "observable" if is_lattice_table else "species"):
        if not table.select_columns(role):
            raise InputError(f"{location}: there is no {role} column. Add one, or pass {_MISSING_COLUMN_HINTS[role]}.")
    for role in (
        ("species", "energy", "centrality", "coordinate", "correlated")
        if is_lattice_table
        else ("observable", "temperature")
    ):
        for column, _ in table.select_columns(role):
            kind = "lattice data" if is_lattice_table else "yields"
            raise InputError(
                f"{location}: {kind} have no {role} column. Pass columns={{{column.header!r}: None}} to skip it."
            )
    return parse_lattice_rows(table) if is_lattice_table else parse_yield_rows(table, options)
