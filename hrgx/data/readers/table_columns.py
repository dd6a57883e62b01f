"""The columns of a text table: the user's roles, scale factors in headers, and columns that have no known role."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hrgx.data.readers import conditions
from hrgx.data.readers.error_components import parse_error_units
from hrgx.data.readers.headers import EXPLICIT_ROLES, IGNORED, ROLES, Column, build_coordinate_name, parse_header
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.scale_factors import (
    UNSCALED_UNITS,
    find_unclear_scale,
    normalise_powers,
    parse_label_factor,
    split_participants,
)
from hrgx.data.readers.table_rows import Table, parse_observable
from hrgx.data.text import NUMBER, is_missing
from hrgx.errors import InputError, build_unknown_name_error

_BIN_ROLES = ("energy", "centrality", "centrality_low", "centrality_high", "npart", "dnch_deta")
_REPEATABLE_ROLES = ("", "error", IGNORED, *EXPLICIT_ROLES)
_NUMBER_OR_BOOLEAN = re.compile(r"[-+±<]?\s*[\d.][\d.,e±+\-% ()]*|true|false|yes|no", re.I)
_DEFINITION = re.compile(r"feed|weak|charge|anti|average", re.I)
_NOTE_ON_VALUE = re.compile(r"[x×*] ?1e|1e[-+]\d|(upper|lower) limit", re.I)


def try_parse_observable(text: str) -> str:
    with suppress(InputError):
        return parse_observable(text)
    return ""


def resolve_column(header: str, options: ReadOptions) -> Column:
    """Parse `header`, or apply its entry in `options.columns`: a role, a species or an observable."""
    header = header.strip()
    if header not in options.columns:
        column = parse_header(header)
        return Column(header, IGNORED) if header in options.rows and not column.role else column
    role = options.columns[header]
    if role is None or role in EXPLICIT_ROLES:
        return Column(header, role or IGNORED, parse_error_units(header) if role == "correlated" else "")
    if (column := parse_header(role)).role:
        return replace(column, header=header)
    if not (label := try_parse_observable(role) or options.try_parse_label(role)):
        raise build_unknown_name_error("column role or species", role, ROLES)
    return Column(header, label=label)


def resolve_header_factor(header: str, error_columns: Sequence[Column], options: ReadOptions) -> float:
    """Return the factor for the values under `header`. Their errors must have the same scale, or state none."""
    powers = re.findall(r"1e[-+]?\d+|10{2,}", normalise_powers(header))
    for column in error_columns:
        if re.findall(r"1e[-+]?\d+|10{2,}", normalise_powers(column.header)) not in ([], powers):
            hint = "Give the errors in the units of the values."
            raise InputError(f"{column.header!r} has another scale factor than {header!r}. {hint}")
    return options.get_scale(header) or parse_label_factor(header)


def apply_header_scale(table: Table, options: ReadOptions) -> Table:
    """Return a long table with the scale factor and the normalisation that its header of values states."""
    for column, _ in table.select_columns("value")[:1]:
        header = column.header
        if options.get_scale(header) is None:
            header, multiple = split_participants(header)
            if multiple and not table.select_columns("npart"):
                hint = f"Add a column npart, or pass scale={{{column.header!r}: {multiple:g} * npart}}."
                raise InputError(f"{column.header!r} is a yield per participant, but Npart is not given. {hint}")
            table = replace(table, participant_multiple=multiple)
        factor = resolve_header_factor(header, [column for column, _ in table.select_columns("error")], options)
        if options.get_scale(header) is None and not UNSCALED_UNITS.fullmatch(column.units):
            problem = f"in {header!r}, {column.units!r} may be a scale factor or denote another quantity"
            raise InputError(f"{problem}. To read the numbers unchanged, pass columns={{{header!r}: 'value'}}.")
        table = replace(table, factors=factor)
    return table


def _list_keys(table: Table, roles: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the cells of each row in the columns that have one of `roles`."""
    columns = [cells for role in roles for _, cells in table.select_columns(role)]
    return list(zip(*columns, strict=True)) if columns else [()] * len(table.locations)


def _is_bin_coordinate(table: Table, header: str, cells: Sequence[str]) -> bool:
    """Return whether a column has one number for each bin, repeated over its species, and is no kind of correction."""
    if not conditions.may_describe_events(header):
        return False
    with suppress(InputError):
        build_coordinate_name(header)
        pairs = [pair for pair in zip(_list_keys(table, _BIN_ROLES), cells, strict=True) if not is_missing(pair[1])]
        is_numeric = all(NUMBER.fullmatch(cell.strip().replace(",", ".")) for cell in {cell for _, cell in pairs})
        bins = {key for key, _ in pairs}
        return is_numeric and bins != {()} and len(set(pairs)) == len(bins) < len(pairs)
    return False


def _may_change_meaning(header: str, texts: set[str]) -> bool:
    if _DEFINITION.search(header):
        return True
    if conditions.SCALING.search(header) and any(re.search(r"\d|%", text) for text in texts):
        return True
    patterns = (conditions.CALCULATION, conditions.SELECTION, conditions.RAPIDITY_RANGE, conditions.SCALING)
    return any(
        _NUMBER_OR_BOOLEAN.fullmatch(text)
        or find_unclear_scale(text)[1] not in ("", "factor")
        or any(pattern.search(text) for pattern in patterns)
        for text in (text[:200] for text in texts)
    )


def _resolve_unknown_column(table: Table, index: int, texts: set[str], location: str) -> str:
    """Return the role of a column whose header is not recognised. Raise InputError if ignoring it may be wrong."""
    header, cells = table.columns[index].header, table.cells[index]
    name = f"{location}: column {index + 1}, {header!r},"
    if not header and index == 0 and all(text.isdigit() for text in texts):
        return IGNORED  # the row index that pandas writes
    keys = _list_keys(table, (*_BIN_ROLES, "species", "observable", "temperature"))
    separates_rows = len(set(zip(keys, cells, strict=True))) > len(set(keys))
    ignore_hint = f"columns={{{header!r}: None}}"
    select_hint = f"rows={{{header!r}: {next(cell.strip() for cell in cells if cell.strip())!r}}}"
    if kind := conditions.classify_kinematics(header):
        if separates_rows:
            raise InputError(f"{name} gives the values at more than one {kind}. Choose one, as in {select_hint}.")
        if not all(conditions.is_unrestricted(kind, text) for text in texts):
            problem = f"restricts the {kind}, so the values are not pT-integrated yields at midrapidity"
            raise InputError(f"{name} {problem}. To read them nevertheless, pass {ignore_hint}.")
        return IGNORED
    if _is_bin_coordinate(table, header, cells):
        return "coordinate"
    hint = f"Pass {ignore_hint} to ignore it, or a species or role instead of None: {', '.join(ROLES)}."
    if separates_rows and table.select_columns("value") and table.select_columns("species"):
        raise InputError(f"{name} is not recognised, but distinguishes rows. Choose some with {select_hint}. {hint}")
    if _may_change_meaning(header, texts):
        raise InputError(f"{name} is not recognised, and may be an error, a scale factor or a selection. {hint}")
    warnings.warn(f"{location}: text column {index + 1}, {header!r}, is not used. {hint}", stacklevel=2)
    return IGNORED


def check_columns(table: Table, location: str, options: ReadOptions) -> Table:
    """Reject duplicate columns, and return `table` with a role for each unknown column that can have one."""
    columns = list(table.columns)
    for index, (column, cells) in enumerate(zip(table.columns, table.cells, strict=True)):
        if column.role not in _REPEATABLE_ROLES and len(duplicates := table.select_columns(column.role)) > 1:
            first, second = (duplicate.header for duplicate, _ in duplicates[:2])
            hint = f"Remove one, or pass columns={{{second!r}: None}}."
            raise InputError(f"{location}: {first!r} and {second!r} both give the {column.role}. {hint}")
        if column.role == "error" and table.columns.count(column) > 1:
            raise InputError(f"{location}: two columns have the header {column.header!r}. Name them 'stat' and 'sys'.")
        if column.role == IGNORED and column.header not in (*options.columns, *options.rows):
            for cell in (
                cell
                for cell in set(cells)
                if re.search("1[0e]|limit", cell, re.I) and _NOTE_ON_VALUE.search(normalise_powers(cell[:200]))
            ):
                hint = f"Write that in the value, or pass columns={{{column.header!r}: None}} to ignore it."
                raise InputError(f"{table.locations[cells.index(cell)]}: {cell!r} qualifies the value. {hint}")
        if not column.role and (texts := {cell.strip() for cell in cells} - {""}):
            columns[index] = replace(column, role=_resolve_unknown_column(table, index, texts, location))
    return replace(table, columns=columns)
