"""Reader for text tables delimited by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from hrgx.data.readers.cell_parsers import is_comment
from hrgx.data.readers.input_files import InputFile
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.table_layout import HEADER_HINT, MAX_TITLE_LINES, find_header, parse_table
from hrgx.errors import InputError

NumberedRow = tuple[int, list[str]]  # the line number at which a row starts, and its cells

# In a space-delimited table, the spaces around an operator or before a unit do not separate cells.
_INNER_SPACE = r"\s+(?:[+/±]|\+/?-|\\pm)\s+(?=\S)|\s+(?=±\d|%|[MGT]eV\b|\[|\((?:[MGT]eV|%|stat|sys)[a-z.]*\))"
_TOKEN = re.compile(rf'"([^"]*)"|((?:\S|{_INNER_SPACE})+)')
_NEEDS_TOKENISER = re.compile(r'"|\s(?:[+/±%\[(\\]|[MGT]eV)')
_TWO_WORD_HEADER = re.compile(r"\b((?:stat|syst?|total)\.?)\t(?=err|unc)", re.I)
# In a row with too many cells, these are joined in turn: a limit, the sides of an error, and those with their value.
_INNER_TABS = (
    re.compile(r"(?<=[<≤])\t|\t(?=\(\d+\.?\d*%|C\.?L\b)"),
    re.compile(r"(?<=\t)(\+[\d.]\S*)\t(?=-[\d.])"),
    re.compile(r"\t(?=\+[\d.]\S* ?/?-)"),
)
_PLUS_MINUS = re.compile(r"±|\+/?-|\\pm")


def _split_on_spaces(line: str) -> list[str]:
    if is_comment(line):
        cells = _split_on_spaces(line.lstrip("# \t"))
        return [f"#{cell}" for cell in cells[:1]] + cells[1:]
    line = re.split(r"\s#", line, maxsplit=1)[0] if "#" in line else line
    if not _NEEDS_TOKENISER.search(line):
        return line.split()
    return [quoted or unquoted for quoted, unquoted in _TOKEN.findall(" ".join(line.split()))]


def split_rows(file_name: str, lines: Sequence[str], separator: str) -> Iterator[NumberedRow]:
    if separator == " ":
        yield from enumerate(map(_split_on_spaces, lines), 1)
        return
    # An unbalanced quote in a comment would otherwise start a multi-line cell.
    texts = (line.replace('"', "") + "\n" if line[:1] == "#" and is_comment(line) else line + "\n" for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for row in reader:
            yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file_name}, line {line_number}: invalid CSV row ({error}). Check its quotes.") from None


def _detect_separator(file: InputFile, options: ReadOptions) -> str:
    """Return the separator that yields a header; prefer an uncommented header, then a non-space, then more columns."""
    lines = [line[:20_000] for line in file.lines[:MAX_TITLE_LINES]]
    candidates = []
    for separator in "\t;,| ":
        rows = [
            _split_on_spaces(line) if separator == " " else line.replace('"', "").split(separator) for line in lines
        ]
        if (index := find_header(rows, options)) is not None:
            is_uncommented = not lines[index].lstrip().startswith("#")
            candidates.append((is_uncommented, separator != " ", len(rows[index]), separator))
    if not candidates:
        record = file.get_first_record()
        problem = f"no header was found; the table begins {record[:80]!r}" if record else "the file contains no table"
        raise InputError(f"{file.name}: {problem}. {HEADER_HINT}")
    return max(candidates)[-1]


def _align_columns(rows: list[NumberedRow], options: ReadOptions) -> list[NumberedRow]:
    """Use cell counts to decide whether "stat err" is one header and "93.4 ± 8.4" two cells in space-delimited rows."""
    header_index = find_header([row for _, row in rows[:MAX_TITLE_LINES]], options) or 0
    (header_line_number, header), body = rows[header_index], rows[header_index + 1 :]
    first_row = next((row for _, row in body if len(row) > 1 and not is_comment(row[0])), header)
    joined_header = _TWO_WORD_HEADER.sub(r"\1 ", "\t".join(header)).split("\t")
    if len(joined_header) == len(first_row) and not any(_PLUS_MINUS.search(cell) for cell in first_row):
        header = joined_header

    def align_row(row: list[str]) -> list[str]:
        for pattern in _INNER_TABS:
            if len(row) > len(header):
                row = pattern.sub(lambda match: f"{match[0].strip()} ", "\t".join(row)).split("\t")
        if len(row) >= len(header):
            return row
        cells = [part.strip() for cell in row for part in _PLUS_MINUS.split(cell)]
        return cells if len(cells) == len(header) else row

    return [*rows[:header_index], (header_line_number, header), *((line, align_row(row)) for line, row in body)]


def read_delimited(file: InputFile, options: ReadOptions) -> pd.DataFrame:
    separator = _detect_separator(file, options)
    rows = list(split_rows(file.name, file.lines, separator))
    if separator == " ":
        rows = _align_columns(rows, options)
    return parse_table(file.name, [(f"{file.name}, line {number}", row) for number, row in rows], options)
