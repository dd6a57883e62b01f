"""Conversion of the points of an interpreted HEPData column to rows."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hrgx.data import limits
from hrgx.data.collision import label_bins, parse_system
from hrgx.data.readers.cell_parsers import Sides, parse_cells, parse_error, parse_measurement, parse_shifts
from hrgx.data.readers.error_components import (
    build_source_name,
    classify_error,
    combine_errors_and_sources,
    parse_error_units,
)
from hrgx.data.readers.headers import parse_header
from hrgx.data.readers.hepdata.free_text import split_reaction
from hrgx.data.readers.hepdata.interpretation import Interpretation, Objection, find_role, parse_entry
from hrgx.data.readers.hepdata.variables import DependentVariable, Entry, Point, QuotedError
from hrgx.data.readers.input_files import prefix_errors
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.scale_factors import scale_rows
from hrgx.data.schema import BIN_PROPERTIES, COORDINATE_PREFIX
from hrgx.data.upper_limits import resolve_confidence_level
from hrgx.errors import InputError, check_choice

_UNLABELLED = "error"  # the label that the CSV export gives to an error without one
_ERROR_ROLES = ("stat", "sys", "total", "uncorrelated", "correlated")


def list_error_keys(point: Point) -> list[tuple[str, QuotedError]]:
    """Return the errors of `point` that are not zero, each with the name that it has in the CSV export."""
    labels = [error.label or _UNLABELLED for error in point.errors]
    totals, counts, keyed_errors = Counter(labels), Counter[str](), []
    for label, error in zip(labels, point.errors, strict=True):
        counts[label] += 1
        # The CSV export writes 0 for an error that a point does not have.
        if not all(re.fullmatch(r"[-+]?[0.]*%?|--", side.strip()) for side in (error.plus, error.minus or "")):
            keyed_errors.append((f"{label}_{counts[label]}" if totals[label] > 1 else label, error))
    return keyed_errors


def find_error_objections(variable: DependentVariable, options: ReadOptions) -> Iterator[Objection]:
    labels = {key: error.label for point in variable.points for key, error in list_error_keys(point)}
    for key, label in labels.items():
        if key in options.columns:
            continue
        if label not in ("", _UNLABELLED, key) and not key.endswith("_1"):
            choices = "a part of the first (pass None) or a further source (pass 'sys')"
            reason = f"two errors are labelled {label!r}, and the second may be {choices}"
            yield Objection(reason, "columns", f"{key!r}: None", is_uncertain=True)
        elif re.search(r"(?<![a-z])(c\.?l\.?|limit)(?![a-z])|[2-9] ?(sigma|σ)", label, re.I):
            yield Objection(
                f"the error {label!r} may not be one standard deviation", "columns", f"{key!r}: 'sys'", True
            )


def _parse_error(key: str, error: QuotedError, value: float, options: ReadOptions) -> tuple[str, Sides]:
    if key in options.columns:
        check_choice(f"role for the error {key!r}", options.columns[key], _ERROR_ROLES)
    kind = classify_error(options.columns.get(key) or error.label)
    # In HEPData, every error that is not labelled as a total is a separate source.
    kind = "sys source" if kind == "error" or (key in options.columns and kind == "sys") else kind
    units = parse_error_units(error.label)

    def parse_sides(reference_value: float) -> np.ndarray:
        if error.minus is None:
            return np.abs(parse_error(error.plus, reference_value))
        return np.array(parse_shifts(error.plus, error.minus, reference_value))

    sides = parse_sides(value)
    if units and not error.plus.rstrip().endswith("%"):
        sides = parse_sides(100) * abs(value) / (100 if units == "%" else 1)
    if math.isnan(sides[0]) and not math.isnan(value):
        raise InputError(f"the error {key!r} is {error.plus!r}, not a number.")
    if options.columns.get(key) != "correlated":
        return kind, (sides[0], sides[1])
    if sides[0] != sides[1] and not math.isnan(value):
        raise InputError(f"the correlated source {key!r} must be symmetric.")
    return "correlated", (-sides[1] if error.plus.lstrip().startswith("-") else sides[1],) * 2


def _parse_axes(entries: Sequence[Entry], roles: Sequence[str], options: ReadOptions) -> dict[str, Any]:
    """Return the columns of a row that its axes give, with the text of its species under "species"."""
    row: dict[str, Any] = {}
    for entry, role in zip(entries, roles, strict=True):
        if role == "species":
            row["species"] = entry.value
        elif role == "reaction":
            beams, row["species"] = split_reaction(entry.value, options)
            row.setdefault("system", parse_system(beams))
        # Of a class's name and its percentiles, keep the percentiles.
        elif not (role == "centrality" and re.fullmatch(r"[\d.]+-[\d.]+", row.get(role, ""))):
            row |= parse_entry(entry, role)
    return row


def find_bin_property_columns(
    variable: DependentVariable, table: Sequence[DependentVariable]
) -> dict[str, DependentVariable]:
    """Return the columns of `table` that give Npart or dNch/deta in the bins of `variable`, by role."""

    def get_binning(column: DependentVariable) -> tuple[list[Sequence[Entry]], list[Entry]]:
        collision = [entry for entry in column.qualifiers if find_role(entry, ReadOptions()) in ("energy", "system")]
        return [point.coordinates for point in column.points], collision

    binning, columns = get_binning(variable), {}
    for column in (column for column in reversed(table) if column is not variable):
        if (role := parse_header(column.name).role) in BIN_PROPERTIES and get_binning(column) in (
            binning,
            (binning[0], []),
        ):
            columns[role] = column
    return columns


def _name_bins(rows: pd.DataFrame, roles: Sequence[str]) -> pd.DataFrame:
    """Name the bins after a numeric property, unless a centrality tells them apart."""
    keys = [
        key
        for key in (*BIN_PROPERTIES, *rows)
        if key in rows and (key in BIN_PROPERTIES or key.startswith(COORDINATE_PREFIX))
    ]
    if not keys or "centrality" in roles:
        return rows
    # A qualifier such as "0-100%" describes the whole table.
    is_distinct = (
        "centrality" in rows and not rows.duplicated([key for key in ("energy", "species") if key in rows]).any()
    )
    return rows if is_distinct else label_bins(rows, keys[0])


def build_rows(
    variable: DependentVariable,
    meaning: Interpretation,
    species: str,
    table: Sequence[DependentVariable],
    options: ReadOptions,
) -> pd.DataFrame:
    """Return one row per point of `variable`. `species` is empty if an axis names them."""
    locations = [point.location for point in variable.points]
    for axis, role in zip(variable.list_axes(), meaning.axis_roles, strict=True):
        if role in ("centrality", "coordinate", *BIN_PROPERTIES):
            limits.check_limit(locations[-1], len(set(axis)), limits.MAX_BINS, "centrality bins")
    errors: defaultdict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.full((2, len(locations)), np.nan))
    records = []
    for index, point in enumerate(variable.points):
        with prefix_errors(point.location):
            value, inline_errors, is_limit, level = parse_measurement(point.value)
            for kind, sides in inline_errors.items():
                errors[kind, ""][:, index] = sides
            is_limit = (is_limit or meaning.is_limit) and not math.isnan(value)
            common_errors = [] if is_limit else meaning.common_errors
            for key, error in (*list_error_keys(point), *((error.label, error) for error in common_errors)):
                if options.columns.get(key, "") is not None:
                    kind, sides = _parse_error(key, error, value, options)
                    errors[kind, key][:, index] = sides
            level = resolve_confidence_level(level, *meaning.confidence_levels) if is_limit else math.nan
            record = {"location": point.location, "species": species, "value": value, "confidence_level": level}
            records.append(record | meaning.metadata | _parse_axes(point.coordinates, meaning.axis_roles, options))
    shifts = {build_source_name(key): sides[1] for (kind, key), sides in errors.items() if kind == "correlated"}
    components = [(kind, sides) for (kind, _), sides in errors.items() if kind != "correlated"]
    error_columns = combine_errors_and_sources(components, shifts, locations)
    columns = {key: [record[key] for record in records] for key in records[0]}
    rows = pd.DataFrame(columns | error_columns | {"reference": variable.reference})
    factors = np.full(len(rows), meaning.factor)
    if not species:
        parser = options.disambiguate_species(rows["species"]).parse_scaled_label
        labels, label_factors = zip(*parse_cells(rows["species"], parser, locations, "species"), strict=True)
        rows, factors = rows.assign(species=labels), factors * label_factors
    if not meaning.is_midrapidity:
        rows["acceptance"] = ""
    rows = _name_bins(rows, meaning.axis_roles)
    for role, column in find_bin_property_columns(variable, table).items():
        if role not in rows:
            measurements = parse_cells(
                (point.value for point in column.points), parse_measurement, locations, column.name
            )
            rows[role] = np.array([item.value for item in measurements]) ** parse_header(column.name).exponent
    if meaning.participant_multiple:
        factors = factors * meaning.participant_multiple * rows["npart"].to_numpy(float)
    return scale_rows(rows, factors)
