"""Reader for HEPData's CSV export: `#:` lines of metadata and qualifiers, then one block per dependent variable."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from hrgx.data import limits
from hrgx.data.readers.cell_parsers import is_comment
from hrgx.data.readers.delimited import split_rows
from hrgx.data.readers.hepdata.selection import extract_rows
from hrgx.data.readers.hepdata.variables import (
    DependentVariable,
    Entry,
    Point,
    QuotedError,
    build_citation,
    split_units,
)
from hrgx.data.readers.input_files import InputFile
from hrgx.data.readers.numeric_columns import normalise_decimals
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.table_layout import Line
from hrgx.data.text import NUMBER
from hrgx.errors import InputError

_METADATA = re.compile(r'\s*"?#:\s*(table_doi|name|description|data_file|data_license|keyword \w+):\s*(.*)')
_MARKER = re.compile(r'\s*"?#:')
_MAX_METADATA_LINES = 500
_PAIR_SUFFIXES = ((" LOW", " HIGH"), (" +", " -"))


def is_hepdata_csv(file: InputFile) -> bool:
    return any(_METADATA.match(line) for line in file.lines[:50])


def _detect_separator(line: str) -> str:
    """Return the separator of `line`. HEPData writes commas, but a spreadsheet may have saved the file again."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    return "\t" if "\t" in unquoted.strip() else ";" if unquoted.count(";") > 1 or "," not in unquoted else ","


def _split_metadata(file: InputFile) -> tuple[dict[str, str], list[str]]:
    """Return the metadata by key, and the lines of `file` with those of the metadata left blank."""
    metadata, lines = {}, list(file.lines)
    marker_indices = [index for index, line in enumerate(lines[:_MAX_METADATA_LINES]) if _MARKER.match(line)]
    for index, next_index in zip(marker_indices, [*marker_indices[1:], 0], strict=True):
        if match := _METADATA.match(lines[index]):
            # A description's further lines have no marker. It is always followed by more metadata.
            end = next_index if next_index and _METADATA.match(lines[next_index]) else index + 1
            end = end if match[1] in ("description", "data_license") else index + 1
            metadata[match[1]] = " ".join(text.rstrip('",;\t ') for text in (match[2], *lines[index + 1 : end])).strip()
            lines[index:end] = [""] * (end - index)
    return metadata, lines


def _is_header(row: Sequence[str]) -> bool:
    """Return whether `row` has no cell that could be a value."""
    return not any(cell == "-" or NUMBER.fullmatch(cell.lstrip("< ").replace(",", ".")) for cell in row)


def _split_blocks(name: str, texts: list[str]) -> Iterator[tuple[list[list[str]], list[Line]]]:
    """Yield (qualifier rows, header and data lines) for each block."""
    header = next((line for line in texts if line.strip(",;\t ") and not line.lstrip('" ').startswith("#")), "")
    separator = _detect_separator(header)
    qualifiers: list[list[str]] = []
    lines: list[Line] = []
    follows_gap = False  # whether the previous row was blank or a comment
    for line_number, row in split_rows(name, texts, separator):
        row = [cell.strip() for cell in row]
        has_marker = bool(row) and row[0].startswith("#:")
        if lines and (has_marker or (any(row) and follows_gap and not is_comment(row[0]) and _is_header(row))):
            yield qualifiers, lines
            qualifiers, lines = [], []
        follows_gap = not any(row) or is_comment(row[0])
        if has_marker and not _METADATA.match(row[0]):
            # Split the line again with a leading space: split_rows removes the quotes from comment lines.
            line = texts[line_number - 1]
            [(_, (key, *values))] = split_rows(name, [f" {line}"], _detect_separator(line))
            qualifiers.append([key.strip().removeprefix("#:"), *(value.strip() for value in values)])
        elif not follows_gap:
            lines.append((f"{name}, line {line_number}", row))
    if lines:
        yield qualifiers, lines


def _group_columns(location: str, header: Sequence[str]) -> dict[int, list[int]]:
    """Map the column index of each variable to the start indices of its column pairs (bin edges or errors)."""
    pair_starts: dict[int, list[int]] = {}
    index = 0
    while index < len(header):
        name, next_name = header[index].upper(), [*header, ""][index + 1].upper()
        suffixes = next((pair for pair in _PAIR_SUFFIXES if name.endswith(pair[0])), None)
        if suffixes and pair_starts and next_name == name.removesuffix(suffixes[0]) + suffixes[1]:
            pair_starts[max(pair_starts)].append(index)
            index += 2
            continue
        if suffixes or name.endswith((" HIGH", " -")) or not name:
            raise InputError(f"{location}: unexpected column {index + 1}, {header[index]!r}. Download the table again.")
        pair_starts[index] = []
        index += 1
    return pair_starts


def _list_error_labels(headers: Sequence[str]) -> list[str]:
    """Return the labels of the errors under `headers`. The export numbers those that repeat, as sys_1 and sys_2."""
    labels = [header[:-2] for header in headers]
    stems = [re.sub(r"_\d+$", "", label) for label in labels]
    return [
        stem if {f"{stem}_1", f"{stem}_2"} <= set(labels) else label for stem, label in zip(stems, labels, strict=True)
    ]


def _normalise_decimals(body: list[Line], decimal: str | None) -> list[Line]:
    """Return `body` with decimal points. A spreadsheet that saved the file again may have written commas."""
    locations = [location for location, _ in body]
    columns: list[Sequence[str]] = list(zip(*(row for _, row in body), strict=False))
    indices = [index for index, cells in enumerate(columns) if not re.search("[a-df-z]", "".join(cells), re.I)]
    for index, cells in zip(
        indices, normalise_decimals([columns[i] for i in indices], locations, decimal), strict=True
    ):
        columns[index] = cells
    return list(zip(locations, zip(*columns, strict=True), strict=True))


def _parse_block(
    qualifiers: list[list[str]], lines: list[Line], reference: str, decimal: str | None
) -> Iterator[DependentVariable]:
    (header_location, header), *body = lines
    limits.check_limit(header_location, len(header), limits.MAX_COLUMNS, "columns")
    while not header[-1]:
        header = header[:-1]
    for location, row in body:
        if len(row) < len(header) or any(row[len(header) :]):
            raise InputError(f"{location}: {len(row)} cells under a header of {len(header)}. Download the table again.")
    body = _normalise_decimals(body, decimal)
    pair_starts = _group_columns(header_location, header)
    # The dependent variables start at the first variable with errors, else at the last variable. An earlier one
    # without errors shows in a qualifier that has several values.
    with_errors = [index for index, starts in pair_starts.items() if starts and header[starts[0]].endswith(" +")]
    with_qualifiers = [
        index for row in qualifiers[:1] for index in pair_starts if index and any(row[index : index + 1])
    ]
    is_packed = len(with_qualifiers) > 1 and not qualifiers[0][1]
    first_dependent = min([*with_errors, *(with_qualifiers if is_packed else ()), max(pair_starts)])
    dependent_indices = [index for index in pair_starts if index >= first_dependent]
    limits.check_limit(header_location, len(body) * len(dependent_indices), limits.MAX_POINTS, "points")
    axes = [
        (split_units(header[index]), [index, *(start + side for start in starts[:1] for side in (0, 1))])
        for index, starts in pair_starts.items()
        if index < first_dependent
    ]
    coordinates = [[Entry(*title, *(row[index] for index in indices)) for title, indices in axes] for _, row in body]

    offset = 0 if axes else 1  # the name of a qualifier takes the place of the first axis
    bounds = [1, *(index + offset for index in dependent_indices[1:]), None]
    for index, start, end in zip(dependent_indices, bounds, bounds[1:], strict=False):
        # Older exports do not quote a comma in a qualifier, so its value may span several cells.
        texts = ((row[0], ", ".join(filter(None, row[start:end]))) for row in qualifiers)
        entries = [Entry(*split_units(name), text) for name, text in texts if text]
        labels = _list_error_labels([header[first] for first in pair_starts[index]])
        points = []
        for (location, row), entries_of_row in zip(body, coordinates, strict=True):
            errors = [
                QuotedError(label, *row[first : first + 2])
                for label, first in zip(labels, pair_starts[index], strict=True)
            ]
            points.append(Point(location, entries_of_row, row[index], errors))
        yield DependentVariable(*split_units(header[index]), entries, points, reference)


def _restore_reactions(
    variable: DependentVariable, qualifiers: list[list[str]], omitted: list[str]
) -> DependentVariable:
    """Add the `omitted` reactions to a column that had several. Older exports keep the first, and pad its row."""
    is_padded = {row[0].strip(): not row[-1] for row in qualifiers}
    if not is_padded.get("RE") or (len(is_padded) > 1 and all(is_padded.values())):
        return variable
    return variable._replace(qualifiers=[*variable.qualifiers, *(Entry("RE", "", reaction) for reaction in omitted)])


def read_hepdata_csv(file: InputFile, options: ReadOptions) -> pd.DataFrame:
    limits.check_limit(file.name, len(file.lines), 2 * limits.MAX_POINTS, "lines")
    metadata, lines = _split_metadata(file)
    reference = metadata.get("table_doi", build_citation(file))
    blocks = [
        (block[0], variable)
        for block in _split_blocks(file.name, lines)
        for variable in _parse_block(*block, reference, options.decimal)
    ]
    stated = {entry.value for _, variable in blocks for entry in variable.qualifiers}
    reactions = [reaction.strip() for reaction in metadata.get("keyword reactions", "").split("|")]
    omitted = [reaction for reaction in reactions if reaction and reaction not in stated and len(reactions) > 1]
    variables = [
        _restore_reactions(variable, qualifiers, omitted)._replace(description=metadata.get("description", ""))
        for qualifiers, variable in blocks
    ]
    return extract_rows(file.name, variables, options)
