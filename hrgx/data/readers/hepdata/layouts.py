"""Reader for HEPData tables in YAML and JSON, in the submission layout or that of the website's JSON export."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from hrgx.data import limits
from hrgx.data.readers.hepdata.documents import get_field, load_documents
from hrgx.data.readers.hepdata.selection import extract_rows
from hrgx.data.readers.hepdata.variables import (
    DependentVariable,
    Entry,
    Point,
    QuotedError,
    build_citation,
    split_units,
)
from hrgx.data.readers.input_files import InputFile, NoYieldsError
from hrgx.data.readers.read_options import ReadOptions
from hrgx.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json")

_QUALIFIER_KEYS = ("name", "units", "value")


def is_hepdata(file: InputFile) -> bool:
    return file.path.suffix.lower() in SUFFIXES


def _check_keys(node: dict[str, Any], valid_keys: tuple[str, ...], location: str) -> None:
    """Reject unknown keys, because a misspelt one would silently drop an error or a bin edge."""
    for key in node:
        if key not in valid_keys:
            raise InputError(f"{location}: the key {key!r} is not one of {', '.join(valid_keys)}. Fix or remove it.")


def _parse_entry(name: str, units: str, node: Any, location: str) -> Entry:
    entry = Entry(name, units, *(get_field(node, key, str, location) for key in ("value", "low", "high")))
    if not (entry.value or entry.low or entry.high):
        raise InputError(f"{location}: {name!r} has neither a value nor edges.")
    return entry


def _parse_point(node: Any, coordinates: list[Entry], location: str) -> Point:
    value = get_field(node, "value", str, location, required=True)
    _check_keys(node, ("value", "errors", "group"), location)
    errors = []
    for error in get_field(node, "errors", list, location):
        label = get_field(error, "label", str, location)
        if "hide" in error:  # the website's placeholder for no error
            continue
        _check_keys(error, ("label", "symerror", "asymerror"), location)
        if "asymerror" in error:
            sides = get_field(error, "asymerror", dict, location)
            plus, minus = (get_field(sides, key, str, location, required=True) for key in ("plus", "minus"))
            errors.append(QuotedError(label, plus, minus))
        elif magnitude := get_field(error, "symerror", str, location, required=True):
            errors.append(QuotedError(label, magnitude))
        elif value not in ("", "-"):
            raise InputError(f"{location}: the error {label!r} is empty. Give its magnitude, or remove it.")
    return Point(location, coordinates, value, errors)


def _parse_name_and_units(variable: Any, location: str) -> tuple[str, str]:
    header = get_field(variable, "header", dict, location, required=True)
    name, units = get_field(header, "name", str, location, required=True), get_field(header, "units", str, location)
    return (name, units) if units else split_units(name)  # the CSV export does not distinguish the two


def _parse_submission(document: dict[str, Any], name: str, reference: str) -> Iterator[DependentVariable]:
    independent_variables = get_field(document, "independent_variables", list, name, required=True)
    limits.check_limit(name, len(independent_variables), 20, "independent variables")
    axes = []
    for variable in independent_variables:
        header = _parse_name_and_units(variable, f"{name}, independent variables")
        nodes = get_field(variable, "values", list, name, required=True)
        limits.check_limit(name, len(nodes), limits.MAX_POINTS, "points")
        axes.append([_parse_entry(*header, node, f"{name}, point {number}") for number, node in enumerate(nodes, 1)])
    point_count = 0
    for column_number, variable in enumerate(get_field(document, "dependent_variables", list, name), 1):
        location = f"{name}, column {column_number}"
        header = _parse_name_and_units(variable, location)
        nodes = get_field(variable, "values", list, location, required=True)
        _check_keys(variable, ("header", "qualifiers", "values"), location)
        qualifiers = []
        for node in get_field(variable, "qualifiers", list, location):
            title, units, text = (
                get_field(node, key, str, location, required=key != "units") for key in _QUALIFIER_KEYS
            )
            title, units = (title, units) if units else split_units(title)
            qualifiers.append(Entry(title, units, text))
        point_count += len(nodes)
        limits.check_limit(name, point_count, limits.MAX_POINTS, "points")
        for axis in axes:
            if len(axis) != len(nodes):
                raise InputError(f"{location}: {len(nodes)} values for {len(axis)} bins. Write '-' for a missing one.")
        rows = enumerate(zip(nodes, *axes, strict=True), 1)
        points = [_parse_point(node, entries, f"{location}, point {number}") for number, (node, *entries) in rows]
        yield DependentVariable(*header, qualifiers, points, reference)


def _parse_colspan(node: Any, location: str) -> int:
    text = get_field(node, "colspan", str, location) or "1"
    if not (text.isascii() and text.isdigit() and len(text) < 4):
        raise InputError(f"{location}: 'colspan' must be an integer from 0 to 999, got {text!r}.")
    return int(text)


def _expand_colspans(parent: Any, list_key: str, text_key: str, location: str) -> list[str]:
    """Return the `text_key` field of each node in `parent[list_key]`, repeated for every column that it spans."""
    nodes = get_field(parent, list_key, list, location)
    limits.check_limit(location, sum(_parse_colspan(node, location) for node in nodes), limits.MAX_COLUMNS, "columns")
    return [get_field(node, text_key, str, location) for node in nodes for _ in range(_parse_colspan(node, location))]


def _parse_export(document: dict[str, Any], name: str, reference: str) -> Iterator[DependentVariable]:
    """Parse the website's layout, in which each row has independent values `x` and dependent values `y`."""
    headers = [split_units(text) for text in _expand_colspans(document, "headers", "name", name)]
    qualifier_nodes = get_field(document, "qualifiers", dict, name)
    qualifiers = {title: _expand_colspans(qualifier_nodes, title, "value", name) for title in qualifier_nodes}
    rows = [[get_field(row, key, list, name) for key in "xy"] for row in get_field(document, "values", list, name)]
    axis_count = len(rows[0][0]) if rows else len(headers)
    limits.check_limit(name, len(rows) * (len(headers) - axis_count), limits.MAX_POINTS, "points")
    for number, (x, y) in enumerate(rows, 1):
        if len(x) != axis_count or len(x) + len(y) != len(headers):
            raise InputError(f"{name}, point {number}: {len(x) + len(y)} values under {len(headers)} headers.")
    for title, values in qualifiers.items():
        if rows and len(values) != len(headers) - axis_count:
            raise InputError(f"{name}: the qualifier {title!r} does not span the columns. Download the YAML instead.")
    for column, header in enumerate(headers[axis_count:]):
        points = []
        for number, (x, y) in enumerate(rows, 1):
            location = f"{name}, column {column + 1}, point {number}"
            entries = [_parse_entry(*axis, node, location) for axis, node in zip(headers, x, strict=False) if axis[0]]
            points.append(_parse_point(y[column], entries, location))
        column_qualifiers = [Entry(*split_units(title), values[column]) for title, values in qualifiers.items()]
        yield DependentVariable(*header, column_qualifiers, points, reference)


def read_hepdata(file: InputFile, options: ReadOptions) -> pd.DataFrame:
    documents = [document for document in load_documents(file) if isinstance(document, dict)]
    tables = [node for node in documents if "dependent_variables" in node or {"headers", "values"} <= set(node)]
    if not tables:
        if any({"data_file", "data_tables"} & set(document) for document in documents):
            raise NoYieldsError(f"{file.name}: this is a record's index, not a table. Open its directory.")
        raise InputError(f"{file.name} is not a HEPData table: it has no 'dependent_variables'.")
    variables: list[DependentVariable] = []
    for table in tables:
        table = {**file.metadata, **table}
        title = get_field(table, "name", str, file.name)
        name = f"{file.name}, {title}" if len(tables) > 1 else file.name
        doi = get_field(table, "table_doi", str, name) or get_field(table, "doi", str, name)
        parse_layout = _parse_submission if "dependent_variables" in table else _parse_export
        description = get_field(table, "description", str, name)
        columns = parse_layout(table, name, doi or build_citation(file))
        variables += (column._replace(description=description) for column in columns)
    return extract_rows(file.name, variables, options)
