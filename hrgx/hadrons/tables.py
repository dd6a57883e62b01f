"""The native catalog format: NAME-species.csv and NAME-decays.csv, without antiparticles."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TypeVar, get_type_hints

from hrgx.errors import InputError
from hrgx.hadrons.states import Channel, State

BUILTIN_DIRECTORY = Path(str(files("hrgx"))) / "catalogs" / "hadrons"
SPECIES_SUFFIX = "-species.csv"
DECAYS_SUFFIX = "-decays.csv"
MAX_FILE_BYTES = 20_000_000
MAX_VALUE = 1e15  # integers up to this value are exact as floats

Record = TypeVar("Record", State, Channel)
# Field type -> its parser, and what that accepts.
_CELL_PARSERS: dict[object, tuple[Callable[[str], object], str]] = {
    str: (str, "text"),
    float: (float, "a number with a decimal point, not a comma"),
    int: (lambda cell: int(cell.removesuffix(".0") if len(cell) <= 16 else ""), "an integer of at most 15 digits"),
    bool: (lambda cell: bool(("false", "true").index(cell.lower())), "True or False"),
    tuple[str, ...]: (lambda cell: tuple(cell.split()), "names"),
}


def read_lines(path: Path) -> list[str]:
    """Return the lines of a species or decay file of at most `MAX_FILE_BYTES`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} exceeds the size limit of {MAX_FILE_BYTES // 10**6} MB for a hadron list.")
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8 and try again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def iterate_records(file_name: str | Path, lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield (location, text) for each of `lines` that is not blank after removing its `#` comment."""
    texts = (line.partition("#")[0].strip() for line in lines)
    return ((f"{file_name}, line {number}", text) for number, text in enumerate(texts, 1) if text)


def parse_float(location: str, field: str, cell: str, low: float = 0, high: float = MAX_VALUE) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not (low <= value <= high):
        limits = f" from {low:g} to {high:g}" if high < MAX_VALUE else " that is not negative" if low == 0 else ""
        raise InputError(f"{location}: {field} must be a number{limits}, got {cell!r}.")
    return value


def parse_integer(location: str, field: str, cell: str, low: float = -MAX_VALUE, high: float = MAX_VALUE) -> int:
    value = parse_float(location, field, cell, low, high)
    if not value.is_integer():
        raise InputError(f"{location}: {field} must be an integer, got {cell!r}.")
    return int(value)


def parse_energy(location: str, field: str, cell: str) -> float:
    """Convert from GeV to MeV. Rounding to 14 digits makes a round trip through a file exact."""
    return float(f"{1000 * parse_float(location, f'the {field} in GeV', cell, 0, 100):.14g}")


def _find_columns(path: Path, line: str, fields: Sequence[str]) -> tuple[str, list[int]]:
    """Return the delimiter of the header `line`, and the column index of each of `fields`."""
    delimiter = max(",;\t", key=line.count)
    header = [cell.strip('" ').lower() for cell in line.split(delimiter)]
    if missing := [field for field in fields if header.count(field.lower()) != 1]:
        raise InputError(
            f"{path}: the header {line[:60]!r} must have exactly one column for each of {', '.join(missing)}. "
            "Start titles and comments with #."
        )
    return delimiter, [header.index(field.lower()) for field in fields]


def read_table(path: Path, record_type: type[Record]) -> list[Record]:
    """Return one `record_type` per row of a CSV file whose header has that type's fields, in any order."""
    # A spreadsheet quotes the comments, and writes empty rows as delimiters.
    numbered_lines = enumerate(read_lines(path), 1)
    lines = [(number, line) for number, line in numbered_lines if line.lstrip(',;" \t')[:1] not in ("", "#")]
    delimiter, columns = _find_columns(path, lines[0][1] if lines else "", record_type._fields)
    parsers = [_CELL_PARSERS[field_type] for field_type in get_type_hints(record_type).values()]
    column_count, records = lines[0][1].count(delimiter) + 1, []
    for line_number, line in lines[1:]:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {line_number}: {error}.") from error
        if len(cells) <= max(columns) or any(cells[column_count:]):
            raise InputError(f"{path}, line {line_number}: found {len(cells)} cells for {column_count} columns.")
        values = []
        for field, column, (parse_cell, expected) in zip(record_type._fields, columns, parsers, strict=True):
            try:
                values.append(parse_cell(cells[column].strip()))
            except ValueError as error:
                message = f"{path}, line {line_number}: {field} must be {expected}, got {cells[column]!r}."
                raise InputError(message) from error
        records.append(record_type._make(values))
    return records


def read_provenance(path: Path) -> dict[str, str]:
    """Return `source` and `licence` from the "# key: value" comments of a table."""
    defaults = {"source": path.name, "licence": "unknown"}
    comments = (line.strip(',;"# ').partition(": ") for line in read_lines(path) if line.lstrip('"').startswith("#"))
    return defaults | {key: value for key, _, value in comments if key in defaults}


def _format_cell(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(value)
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def write_table(path: Path, comments: Iterable[str], records: Sequence[Record]) -> None:
    """Write `comments`, the header and one CSV row per record to `path`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"# {comment}\n" for comment in comments)
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(records[0]._fields)
        writer.writerows(map(_format_cell, record) for record in records)
