"""Conversion of text columns with known roles to rows of yields or lattice data."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hrgx.data.collision import label_bins, parse_acceptance, parse_bin, parse_system
from hrgx.data.feed_down import parse_feed_down
from hrgx.data.readers.cell_parsers import parse_boolean, parse_cells, parse_measurement
from hrgx.data.readers.error_components import build_source_name, combine_errors, combine_errors_and_sources
from hrgx.data.readers.headers import STORED_NUMBERS, Column, build_coordinate_name
from hrgx.data.readers.input_files import prefix_errors
from hrgx.data.readers.numeric_columns import (
    Cells,
    MeasurementColumns,
    parse_measurement_columns,
    parse_number_column,
    parse_shift_column,
)
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.scale_factors import parse_factor, scale_rows
from hrgx.data.schema import BIN_PROPERTIES, COORDINATE_PREFIX, reject_rows
from hrgx.data.text import is_missing, normalise_name, parse_energy
from hrgx.data.upper_limits import parse_confidence_level, parse_limit_phrase, resolve_confidence_level
from hrgx.errors import InputError, build_unknown_name_error

# Conventional symbols, as `normalise_name` returns them.
_OBSERVABLE_ALIASES = {
    "pressure": ("pt4",),
    "energy_density": ("et4", "εt4", "epsilont4"),
    "entropy_density": ("st3",),
    "trace_anomaly": ("it4", "e3pt4", "ε3pt4", "interactionmeasure"),
    "heat_capacity": ("cvt3",),
    "speed_of_sound_squared": ("cs2",),
}


@dataclass(frozen=True)
class Table:
    """A column-major table: `cells[i]` belongs to `columns[i]`, and has one cell for each of `locations`."""

    columns: list[Column]
    cells: list[Cells]
    locations: Sequence[str]
    factors: np.ndarray | float = 1.0  # from the headers of the values
    participant_multiple: float = 0  # the values are yields divided by this multiple of Npart

    def add_column(self, column: Column, cell: str) -> "Table":
        """Return the table with a column that has `cell` in every row."""
        return replace(self, columns=[*self.columns, column], cells=[*self.cells, [cell] * len(self.locations)])

    def select_columns(self, role: str) -> list[tuple[Column, Cells]]:
        return [(column, cells) for column, cells in zip(self.columns, self.cells, strict=True) if column.role == role]

    def parse_numbers(self, *roles: str) -> dict[str, np.ndarray]:
        """Return the numbers for each of `roles` that has a column."""
        return {
            role: parse_number_column(cells, self.locations, column.header)
            for role in roles
            for column, cells in self.select_columns(role)
        }

    def parse_columns(self, **parsers: Callable[[str], object]) -> dict[str, np.ndarray]:
        """Return the parsed cells for each role in `parsers` that has a column."""
        return {
            role: parse_cells(cells, parser, self.locations, column.header)
            for role, parser in parsers.items()
            for column, cells in self.select_columns(role)
        }


def _parse_limit_flag(cell: str) -> bool:
    try:
        return not is_missing(cell) and parse_boolean(cell)
    except InputError as error:
        raise InputError(f"{error} Write a limit in the column of values, as in <2.3e-7.") from None


def _parse_confidence_levels(table: Table, measurements: MeasurementColumns) -> np.ndarray:
    """Return the confidence level of each row that its value, status or flag marks as an upper limit, else NaN."""
    cells = table.parse_columns(
        status=parse_limit_phrase,
        confidence_level=parse_confidence_level,
        upper_limit=_parse_limit_flag,
    )
    is_limit, stated_levels = measurements.is_limit, [measurements.confidence_levels]
    if "status" in cells:
        is_declared, status_levels = np.array(list(cells["status"]), float).T
        is_limit, stated_levels = is_limit | (is_declared > 0), [*stated_levels, status_levels]
    if "upper_limit" in cells:
        is_limit = is_limit | cells["upper_limit"].astype(bool)
    if "confidence_level" in cells:
        stated_levels.append(cells["confidence_level"].astype(float))
        is_limit = is_limit | ~np.isnan(stated_levels[-1])
    levels = np.full(len(is_limit), np.nan)
    for row in np.flatnonzero(is_limit & ~np.isnan(measurements.values)).tolist():
        with prefix_errors(table.locations[row]):
            levels[row] = resolve_confidence_level(*(column[row] for column in stated_levels))
    return levels


def parse_measurements(table: Table) -> dict[str, Any]:
    """Return the location, value, errors and confidence level of each row of a table that has a value column."""
    parsed = parse_measurement_columns(
        *table.select_columns("value")[0], table.select_columns("error"), table.locations
    )
    levels = _parse_confidence_levels(table, parsed)
    shifts = {
        build_source_name(column.header): parse_shift_column(column, cells, parsed.values, table.locations)
        for column, cells in table.select_columns("correlated")
    }
    shifts = {name: np.where(np.isnan(levels), shift, np.nan) for name, shift in shifts.items()}
    errors = combine_errors_and_sources(parsed.components, shifts, table.locations)
    return {"location": table.locations, "value": parsed.values, **errors, "confidence_level": levels}


def _parse_factors(table: Table) -> np.ndarray:
    """Return the product of the scale factors in the table's headers and columns."""
    columns = table.select_columns("scale")
    factors = [parse_cells(cells, parse_factor, table.locations, column.header) for column, cells in columns]
    return np.prod([np.ones(len(table.locations)) * table.factors, *factors], axis=0).astype(float)


def _check_bins(rows: pd.DataFrame) -> pd.DataFrame:
    """Name the bins if only their properties distinguish them, and require each coordinate to be constant in a bin."""
    energy_key = ["energy"] if "energy" in rows else []
    coordinates = [key for key in rows if key.startswith(COORDINATE_PREFIX)]
    properties = [key for key in (*BIN_PROPERTIES, *coordinates) if key in rows]
    if properties and (rows["centrality"] == "").all() and rows.duplicated([*energy_key, "species"]).any():
        rows = label_bins(rows, properties[0])
    for key in coordinates:
        first = rows.groupby([*energy_key, "centrality"], dropna=False)[key].transform("first")
        problem = f"{key.removeprefix(COORDINATE_PREFIX)} differs from an earlier row of this bin"
        reject_rows(rows, rows[key].notna() & (rows[key] != first), f"{problem}. A coordinate has one value per bin.")
    return rows


def parse_yield_rows(table: Table, options: ReadOptions) -> pd.DataFrame:
    """Return the rows of a table that has a species and a value column."""
    locations, table_options = table.locations, options.disambiguate_species(table.select_columns("species")[0][1])
    rows = table.parse_columns(status=str.strip, reference=str.strip, species=table_options.parse_scaled_label)
    labels, label_factors = zip(*rows["species"], strict=True)
    rows["species"], factors = np.array(labels, object), np.array(label_factors) * _parse_factors(table)
    rows |= table.parse_columns(feed_down=parse_feed_down, fitted=parse_boolean, derived_from=str.strip)
    rows |= table.parse_numbers(*STORED_NUMBERS)
    rows |= table.parse_columns(system=parse_system, acceptance=parse_acceptance)
    for column, cells in table.select_columns("energy"):
        parser = partial(parse_energy, default_unit=column.units)
        rows["energy"] = parse_cells(cells, parser, locations, column.header).astype(float)
    for role, measurements in table.parse_columns(npart=parse_measurement, dnch_deta=parse_measurement).items():
        exponent = table.select_columns(role)[0][0].exponent
        rows[role] = np.array([measurement.value for measurement in measurements]) ** exponent
    for column, cells in table.select_columns("coordinate"):
        with prefix_errors(locations[0]):
            key = COORDINATE_PREFIX + build_coordinate_name(column.header)
        rows[key] = parse_number_column(cells, locations, column.header)
    for column, cells in table.select_columns("code"):
        codes = parse_cells(cells, lambda cell: cell.strip() and options.parse_label(cell), locations, column.header)
        for row in np.flatnonzero((codes != "") & (codes != rows["species"]))[:1]:
            problem = f"the code {cells[row]} is {codes[row]}, not {rows['species'][row]}"
            raise InputError(f"{locations[row]}: {problem}. Correct one, or pass columns={{{column.header!r}: None}}.")
    matches = [table.select_columns(role) for role in ("centrality", "centrality_low", "centrality_high")]
    bin_cells = zip(*(pairs[0][1] if pairs else [""] * len(locations) for pairs in matches), strict=True)
    rows["centrality"] = parse_cells(bin_cells, lambda cells: parse_bin(*cells), locations, "centrality")
    [(column, cells)] = table.select_columns("value")
    if "dndy" in normalise_name(column.header) and "acceptance" not in rows:
        rows["acceptance"] = np.full(len(cells), "dN/dy", object)
    if table.participant_multiple:
        factors = factors * table.participant_multiple * rows["npart"]
    return _check_bins(scale_rows(pd.DataFrame(parse_measurements(table) | rows), factors))


def parse_observable(text: str) -> str:
    name = normalise_name(text)
    if match := re.fullmatch(r"(?:chi|χ)(\d+)([bqs]+)", name):
        return f"chi{match[1]}{match[2].upper()}"
    for observable, aliases in _OBSERVABLE_ALIASES.items():
        if name in (normalise_name(observable), *aliases):
            return observable
    raise build_unknown_name_error("observable", text, [*_OBSERVABLE_ALIASES, "chi2B", "chi11BS", "chi4B and so on"])


def parse_lattice_rows(table: Table) -> pd.DataFrame:
    """Return the rows of a table that has an observable, a temperature and a value column."""
    rows = table.parse_columns(status=str.strip, reference=str.strip, observable=parse_observable)
    rows |= table.parse_numbers("bin_correlation") | table.parse_columns(fitted=parse_boolean)
    [(column, cells)] = table.select_columns("temperature")
    mev_per_unit = {"": 1, "mev": 1, "gev": 1000}.get(column.units)
    if mev_per_unit is None:
        raise InputError(f"{table.locations[0]}, column {column.header!r}: give temperatures in MeV or GeV.")
    if mev_per_unit == 1:
        cells = [re.sub(r"\s*MeV\s*$", "", cell) for cell in cells]
    rows["temperature"] = np.round(parse_number_column(cells, table.locations, column.header) * mev_per_unit, 9)
    [(column, cells)] = table.select_columns("value")
    parsed = parse_measurement_columns(column, cells, table.select_columns("error"), table.locations)
    for row in np.flatnonzero(~np.isnan(_parse_confidence_levels(table, parsed)))[:1]:
        raise InputError(f"{table.locations[row]}: lattice data cannot be upper limits. Remove the row.")
    stat, sys = combine_errors(parsed.components, table.locations)
    total = np.where(np.isnan(stat) & np.isnan(sys), np.nan, np.hypot(np.nan_to_num(stat), np.nan_to_num(sys)))
    factors = _parse_factors(table)
    rows["error_minus"], rows["error_plus"] = total * factors
    return pd.DataFrame({"location": table.locations, "value": parsed.values * factors, **rows})
