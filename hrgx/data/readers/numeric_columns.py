"""Parsers for columns of numbers, values and errors. Float literals take a fast path; other cells are parsed singly."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.data.readers.cell_parsers import convert_shifts, parse_cells, parse_error, parse_measurement
from hrgx.data.readers.headers import Column
from hrgx.data.text import parse_number
from hrgx.errors import InputError

Cells = Sequence[str]

_COMMA, _POINT = re.compile(r"\d,\d"), re.compile(r"\.\d")
_UNAMBIGUOUS_DECIMAL_COMMA = re.compile(r"(?<![\d,])(?:0|\d{4,}),\d|,(?:\d{1,2}|\d{4,})(?!\d)|,\d+[eE]")


class MeasurementColumns(NamedTuple):
    values: Array
    components: list[tuple[str, Array]]  # (kind, errors), as `combine_errors` takes them
    is_limit: np.ndarray
    confidence_levels: Array  # NaN unless the cell states one


def normalise_decimals(columns: list[Cells], locations: Sequence[str], decimal: str | None) -> list[Cells]:
    """Return `columns` with decimal points and no thousands separators. An ambiguous comma requires `decimal`."""
    text = "\n".join("\n".join(column) for column in columns)
    if decimal is None and ("," not in text or not _COMMA.search(text)):
        return columns

    def cite_match(pattern: re.Pattern[str]) -> str:
        row, cell = min((row, cell) for column in columns for row, cell in enumerate(column) if pattern.search(cell))
        return f"{locations[row]}: {cell.strip()!r}"

    if decimal is None:
        hint = "Pass decimal=',' or decimal='.', or remove the thousands separators."
        if _POINT.search(text):
            raise InputError(f"{cite_match(_COMMA)} has a comma, but {cite_match(_POINT)} has a point. {hint}")
        if not _UNAMBIGUOUS_DECIMAL_COMMA.search(text):
            raise InputError(f"{cite_match(_COMMA)} may have a decimal comma or a thousands separator. {hint}")
    separator = "," if decimal == "." else "."
    grouped_number = re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+(?!\d)")
    if separator in text:
        remove_separators = partial(grouped_number.sub, lambda match: match[0].replace(separator, ""))
        columns = [list(map(remove_separators, column)) for column in columns]
    return columns if decimal == "." else [[cell.replace(",", ".") for cell in column] for column in columns]


def _try_parse_floats(cells: Cells) -> Array | None:
    """Return the values if every cell is empty or a finite float literal, else None."""
    try:
        values = np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return None
    return None if np.isinf(values).any() or "_" in "".join(cells) else values


def parse_number_column(cells: Cells, locations: Sequence[str], header: str) -> Array:
    values = _try_parse_floats(cells)
    return parse_cells(cells, parse_number, locations, header).astype(float) if values is None else values


def _parse_error_column(column: Column, cells: Cells, values: Array, locations: Sequence[str]) -> Array:
    """Return absolute errors with the shape (2, rows), signed if the column is one side. Relative ones use `values`."""
    scale = {"": np.ones_like(values), "%": np.abs(values) / 100, "relative": np.abs(values)}[column.units]
    errors = _try_parse_floats(cells)
    if errors is None:
        # An error is linear in the value, so evaluating each distinct cell at the values 0 and 1 determines it.
        pairs = parse_cells(cells, lambda cell: (parse_error(cell, 0), parse_error(cell, 1)), locations, column.header)
        absolute, unit_error = np.array(list(pairs)).transpose(1, 2, 0)
        errors = absolute * scale + np.where(unit_error == absolute, 0, (unit_error - absolute) * np.abs(values))
    else:
        errors = np.tile(errors * scale, (2, 1))
    for row in np.flatnonzero((errors[0] < 0) & (column.role == "error" and not column.error_side))[:1]:
        raise InputError(f"{locations[row]}, column {column.header!r}: {cells[row]} is negative. Give its magnitude.")
    return errors


def parse_shift_column(column: Column, cells: Cells, values: Array, locations: Sequence[str]) -> Array:
    """Return the signed, absolute shifts of `values` by a fully correlated source."""
    minus, plus = _parse_error_column(column, cells, values, locations)
    for row in np.flatnonzero(np.isfinite(plus) & (minus != plus))[:1]:
        raise InputError(f"{locations[row]}, column {column.header!r}: a correlated source must be symmetric.")
    return plus


def parse_measurement_columns(
    value_column: Column, value_cells: Cells, error_columns: Sequence[tuple[Column, Cells]], locations: Sequence[str]
) -> MeasurementColumns:
    """Parse a column of values, which may have inline errors or be upper limits, and its columns of errors."""
    header = value_column.header
    components: list[tuple[str, Array]] = []
    is_limit, levels = np.zeros(len(locations), bool), np.full(len(locations), np.nan)
    values = _try_parse_floats(value_cells)
    if values is None:
        numbers, inline_errors, *limits = zip(
            *parse_cells(value_cells, parse_measurement, locations, header), strict=True
        )
        values, is_limit, levels = map(np.array, (numbers, *limits))
        for kind in set().union(*inline_errors):
            components.append((kind, np.array([errors.get(kind, (np.nan, np.nan)) for errors in inline_errors]).T))

    for column, cells in error_columns:
        errors = _parse_error_column(column, cells, values, locations)
        if not column.error_side:
            components.append((column.error_kind, errors))
            continue
        # The nth upward column of a kind is paired with the nth downward column of that kind.
        same_kind = [pair for pair in error_columns if pair[0].error_kind == column.error_kind]
        upward, downward = ([pair for pair in same_kind if pair[0].error_side == side] for side in ("plus", "minus"))
        if len(upward) != len(downward):
            raise InputError(f"{locations[0]}, column {column.header!r}: this error has no column for its other side.")
        if column.error_side == "plus":
            plus, minus = errors[1], _parse_error_column(*downward[upward.index((column, cells))], values, locations)[0]
            for row in np.flatnonzero(np.isnan(minus) != np.isnan(plus))[:1]:
                raise InputError(f"{locations[row]}: one side of {column.header!r} is empty. Write 0 if one-sided.")
            # The minus side is usually written without its sign. A negative plus side shows that both are signed.
            components.append(
                (column.error_kind, np.array(convert_shifts(plus, np.where(plus < 0, minus, -abs(minus)))))
            )
    return MeasurementColumns(values, components, is_limit, levels)
