"""Wide tables, which have one column of values for each centrality bin, species or lattice observable."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from hrgx.data import limits
from hrgx.data.bins import parse_bin_edges
from hrgx.data.readers.headers import MAX_HEADER_LENGTH, Column, parse_header
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.scale_factors import split_unit_factor
from hrgx.data.readers.table_columns import resolve_header_factor, try_parse_observable
from hrgx.data.readers.table_rows import Table
from hrgx.errors import InputError

_BIN_ROLES = {"centrality", "centrality_low", "energy", "npart", "dnch_deta"}


def _select_label_parser(columns: Sequence[Column], options: ReadOptions) -> tuple[str, Callable[[str], str]]:
    """Return the dimension that the other headers leave for the columns of values, and the parser of its labels."""
    roles = {column.role for column in columns}
    if "value" in roles:
        return "", str
    if roles & {"species", "code"}:
        return "centrality", lambda header: "" if math.isnan(parse_bin_edges(header)[0]) else header
    if "temperature" in roles:
        return "observable", try_parse_observable
    if not roles & _BIN_ROLES and not any(column.label for column in columns):
        return "", str
    options = options.disambiguate_species(column.header for column in columns if not column.role)
    return "species", lambda header: "" if header.isdigit() else options.try_parse_label(header)


def label_wide_columns(columns: Sequence[Column], options: ReadOptions) -> tuple[str, list[Column]]:
    """Return the dimension whose labels head the columns of values ("" for a long table), and the labelled columns."""
    dim, parse_label = _select_label_parser(columns, options)
    labelled = [
        replace(column, label=parse_label(split_unit_factor(column.header)[0]))
        if dim and not column.role and not column.label and len(column.header) <= MAX_HEADER_LENGTH
        else column
        for column in columns
    ]
    return dim if any(column.label for column in labelled) else "", labelled


def _parse_named_error(header: str, value_header: str) -> Column | None:
    """Return the error column that `header` is if it names `value_header`, as "K+ stat", "err_K+" and "dK+" do."""
    before, name, after = header.partition(split_unit_factor(value_header)[0])
    if name and before and after:  # the name may also occur within a word, as "p" does in "sys_up_p"
        before, name, after = header.rpartition(name)
    if not name:
        return None
    match = re.fullmatch(r"\0[\s_.:]+(.+)|(.+?)(?:[\s_.:]+\0|\s*\(\0\))|[dΔδ]_?\0", f"{before}\0{after}")
    column = match and parse_header(match[1] or match[2] or "error")
    return column if column and column.role == "error" else None


def _assign_error_columns(columns: Sequence[Column]) -> dict[int, dict[Column, int]]:
    """Map the index of each column of values to its error columns and their indices."""
    errors: dict[int, dict[Column, int]] = {index: {} for index, column in enumerate(columns) if column.label}
    named_indices = set()
    for index, column in enumerate(columns):
        for value_index in () if column.label else errors:
            if error := _parse_named_error(column.header, columns[value_index].header):
                errors[value_index][error] = index
                named_indices.add(index)
                break
    # An error column that names no values belongs to those before it, provided that every column of values has one.
    unnamed_indices = {index for index, column in enumerate(columns) if column.role == "error"} - named_indices
    for value_index in errors if unnamed_indices else ():
        indices = list(takewhile(unnamed_indices.__contains__, range(value_index + 1, len(columns))))
        errors[value_index] |= {columns[index]: index for index in indices}
    assigned_indices = {index for group in errors.values() for index in group.values()}
    if unnamed_indices and not (unnamed_indices <= assigned_indices and all(errors.values())):
        hint = "Follow each column of values by its errors, under distinct headers, or write cells as 'value ± error'."
        raise InputError(f"it is unclear which values {columns[max(unnamed_indices)].header!r} belongs to. {hint}")
    return errors


def melt_table(table: Table, dim: str, options: ReadOptions) -> Table:
    """Convert a wide table, whose labelled columns are along `dim`, to a long one."""
    errors = _assign_error_columns(table.columns)
    limits.check_limit("the table", len(errors) * len(table.locations), limits.MAX_ROWS, "values")
    used_indices = {*errors, *(index for group in errors.values() for index in group.values())}
    id_indices = [index for index in range(len(table.columns)) if index not in used_indices]
    error_columns = list(dict.fromkeys(column for group in errors.values() for column in group))
    column_count = len(id_indices) + len(error_columns)
    limits.check_limit("the table", column_count * len(errors) * len(table.locations), 4 * limits.MAX_CELLS, "cells")
    columns = [*(table.columns[index] for index in id_indices), *error_columns]
    columns += [Column(role, role) for role in (dim, "value")]
    cells: list[list[str]] = [[] for _ in columns]
    locations, factors, row_count = [], [], len(table.locations)
    for value_index, group in errors.items():
        column = table.columns[value_index]
        # A header that is a whole species, such as "(p + pbar)/2", has no scale factor.
        is_plain = column.header not in options.columns and split_unit_factor(column.header)[1] == 1
        factor = resolve_header_factor("" if is_plain else column.header, list(group), options)
        factors.append(options.get_scale(column.header) or factor)
        block = [table.cells[index] for index in id_indices]
        block += [table.cells[group[error]] if error in group else [""] * row_count for error in error_columns]
        block += [[column.label] * row_count, table.cells[value_index]]
        for target, source in zip(cells, block, strict=True):
            target.extend(source)
        locations += [f"{location}, under {column.header!r}" for location in table.locations]
    return Table(columns, [*cells], locations, np.repeat(factors, row_count))
