"""Reader for Excel workbooks. Every visible sheet that has a header is a table."""

import re
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

import pandas as pd

from hrgx.data import limits
from hrgx.data.readers.input_files import ARCHIVE_ERRORS, InputFile
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.table_layout import HEADER_HINT, Line, find_header, parse_table
from hrgx.data.schema import concat_rows
from hrgx.errors import InputError, check_choice

SUFFIXES = (".xlsx", ".xlsm")

Range = tuple[int, int, int, int]  # first column, first row, last column and last row, counted from 1


def is_workbook(file: InputFile) -> bool:
    return file.path.suffix.lower() in (*SUFFIXES, ".xls", ".ods")


def _format_cell(cell: Any, formula: Any, location: str) -> str:
    if cell.value is None and formula.data_type == "f" and cell.data_type != "str":
        raise InputError(f"{location}: the formula in {formula.coordinate} has no stored result. Save the file again.")
    if cell.value is None:
        return ""
    if cell.data_type == "e":
        raise InputError(f"{location}: {cell.coordinate} contains the error {cell.value}. Correct or clear it.")
    # A cell displayed as 9% stores 0.09, unless the percent sign is a literal in its format.
    if cell.data_type == "n" and "%" in cell.number_format:
        is_literal = '"%"' in cell.number_format or "\\%" in cell.number_format
        return f"{cell.value * (1 if is_literal else 100):.12g}%"
    return str(cell.value)


def _list_merged_ranges(archive: zipfile.ZipFile, sheet: Any) -> list[Range]:
    """Return the merged ranges of `sheet`, which openpyxl reports only after creating every cell in them."""
    from openpyxl.utils import range_boundaries

    references = re.findall(rb'[<:]mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', archive.read(sheet._worksheet_path))
    return [range_boundaries(reference.decode()) for reference in references]


def _fill_merged_cells(name: str, rows: dict[int, list[str]], merged_ranges: list[Range]) -> None:
    """Repeat the text of each merged range down its first column. `rows` holds the non-empty rows by number."""
    row_numbers, filled_count = list(rows), 0
    for first_column, first_row, last_column, last_row in merged_ranges:
        text = "".join(rows.get(first_row, [])[first_column - 1 : first_column])
        if last_column > first_column > 1 and re.match(r"[\d.]+(?:$|\s*[±+(])", text):
            hint = "Unmerge the cells, and put it in the column that it belongs to."
            raise InputError(f"{name}, row {first_row}: {text!r} spans several columns. {hint}")
        covered = (
            row_numbers[bisect_right(row_numbers, first_row) : bisect_right(row_numbers, last_row)] if text else []
        )
        filled_count += len(covered) * first_column
        limits.check_limit(name, filled_count, 4 * limits.MAX_CELLS, "merged cells")
        for row in map(rows.__getitem__, covered):
            row += [""] * (first_column - len(row))
            row[first_column - 1] = text


def _read_rows(name: str, value_sheet: Any, formula_sheet: Any) -> Iterator[tuple[int, list[str]]]:
    for sheet in (value_sheet, formula_sheet or value_sheet):
        sheet.reset_dimensions()  # the stored dimensions may be too small or too large
    cell_count = 0
    rows = zip(value_sheet, formula_sheet, strict=True) if formula_sheet else ((row, row) for row in value_sheet)
    for row_number, (cells, formulas) in enumerate(rows, 1):
        cell_count += len(cells) + 1
        limits.check_limit(name, cell_count, limits.MAX_CELLS, "cells")
        location = f"{name}, row {row_number}"
        texts = [_format_cell(cell, formula, location) for cell, formula in zip(cells, formulas, strict=True)]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            yield row_number, texts


def _load_sheets(file: InputFile, archive: zipfile.ZipFile, options: ReadOptions) -> dict[str, list[Line] | None]:
    """Return the lines of each selected sheet by title; None for a hidden sheet."""
    import openpyxl

    limits.check_limit(
        file.name, sum(info.file_size for info in archive.infolist()), limits.MAX_BYTES, "unpacked bytes"
    )
    sheet_paths = [name for name in archive.namelist() if "worksheets/" in name]
    has_formulas = any(re.search(rb"[<:]f[ >]", archive.read(name)) for name in sheet_paths)
    values = openpyxl.load_workbook(BytesIO(file.content), read_only=True, data_only=True)
    formulas = openpyxl.load_workbook(BytesIO(file.content), read_only=True) if has_formulas else None
    titles = [sheet.title for sheet in values.worksheets]
    for title in options.tables:
        check_choice(f"sheet of {file.name}", title, titles)
    sheets: dict[str, list[Line] | None] = dict.fromkeys(options.tables or titles)
    for title in sheets:
        if options.tables or values[title].sheet_state == "visible":
            name = f"{file.name}, sheet {title!r}"
            rows = dict(_read_rows(name, values[title], formulas and formulas[title]))
            _fill_merged_cells(name, rows, _list_merged_ranges(archive, values[title]))
            sheets[title] = [(f"{name}, row {number}", texts) for number, texts in rows.items()]
    return sheets


def read_workbook(file: InputFile, options: ReadOptions) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(), zipfile.ZipFile(BytesIO(file.content)) as archive:
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
            sheets = _load_sheets(file, archive, options)
    except InputError:
        raise
    except (*ARCHIVE_ERRORS, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{file.name} cannot be read as a workbook ({error}). Save it as .xlsx or CSV.") from None
    options = replace(options, require_columns=options.require_columns and len(sheets) == 1)
    tables, ignored = [], []
    for title, lines in sheets.items():
        name = f"{file.name}, sheet {title!r}"
        if lines is None:
            ignored.append(f"{name}: hidden")
        elif options.tables or find_header([row for _, row in lines], options) is not None:
            width = max((len(row) for _, row in lines), default=0)
            limits.check_limit(name, width * len(lines), limits.MAX_CELLS, "cells")
            padded_lines = [(location, [*row, *[""] * (width - len(row))]) for location, row in lines]
            tables.append(parse_table(name, padded_lines, options))
        elif lines:
            ignored.append(f"{name}: no header of a table")
    if not tables:
        raise InputError(f"{file.name}: no visible sheet has a header. {HEADER_HINT}")
    for reason in ignored:
        warnings.warn(f"{reason}, so it is not read. Choose sheets with tables=.", stacklevel=2)
    return concat_rows(tables, file.name, ignored)
