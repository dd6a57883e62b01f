"""The registry of file formats. To add one, write a module with its two functions and add an entry to `READERS`."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from hrgx.data.readers import delimited, fist, thermus, workbook
from hrgx.data.readers.hepdata import csv_export, layouts
from hrgx.data.readers.input_files import InputFile
from hrgx.data.readers.read_options import ReadOptions
from hrgx.errors import InputError


@dataclass(frozen=True)
class Reader:
    """A file format: how to detect it, and how to read it into the rows that `hrgx.data.schema` describes."""

    suffixes: tuple[str, ...]  # of the files to load from a directory or archive
    matches_file: Callable[[InputFile], bool]
    read_rows: Callable[[InputFile, ReadOptions], pd.DataFrame]
    supports_table_selection: bool = False  # whether `ReadOptions.tables` applies within one file
    has_headers: bool = True  # whether the options that refer to headers apply


# Keyed by the `format` argument of `open_dataset`. Detection uses the first match.
READERS = {
    "xlsx": Reader(workbook.SUFFIXES, workbook.is_workbook, workbook.read_workbook, supports_table_selection=True),
    "hepdata": Reader(layouts.SUFFIXES, layouts.is_hepdata, layouts.read_hepdata),
    "hepdata-csv": Reader((".csv",), csv_export.is_hepdata_csv, csv_export.read_hepdata_csv),
    "fist": Reader((".dat", ".txt"), fist.is_fist, fist.read_fist, has_headers=False),
    "thermus": Reader((".dat", ".txt"), thermus.is_thermus, thermus.read_thermus, has_headers=False),
    "table": Reader((".csv", ".tsv", ".txt", ".dat"), lambda file: True, delimited.read_delimited),
}


def read_rows(file: InputFile, format: str | None, options: ReadOptions) -> pd.DataFrame:
    """Read `file` in `format`, or in the detected format if that is None."""
    reader = READERS[format] if format else next(reader for reader in READERS.values() if reader.matches_file(file))
    if options.tables and not reader.supports_table_selection:
        raise InputError(f"{file.name} is one table, so tables= does not apply. Open its directory to select tables.")
    has_header_options = options.rows or options.scale or options.default_species
    if not reader.has_headers and (has_header_options or (options.columns and options.require_columns)):
        raise InputError(f"{file.name} has fixed columns, so columns=, rows=, scale= and one species= do not apply.")
    return reader.read_rows(file, options)
