"""`open_dataset`: the entry point for built-in data sets, files, directories and archives."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.data import limits
from hrgx.data.builtin import DATASETS, read_builtin_rows
from hrgx.data.collision import Centrality, Metadata, fill_metadata, parse_metadata
from hrgx.data.correlations import drop_correlations
from hrgx.data.feed_down import FeedDown, with_feed_down
from hrgx.data.netcdf import open_netcdf
from hrgx.data.readers.hepdata.record import add_index_metadata, split_attachments
from hrgx.data.readers.input_files import InputFile, NoYieldsError, is_collection, load_collection, load_file
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.registry import READERS, read_rows
from hrgx.data.schema import build_lattice, build_yields, concat_rows
from hrgx.data.text import normalise_name
from hrgx.errors import InputError, build_unknown_name_error, check_choice


def assemble_dataset(rows: pd.DataFrame, name: str, metadata: Metadata, feed_down: FeedDown | None) -> xr.Dataset:
    """Build a yield or lattice Dataset from `rows`, filling in `metadata` and `feed_down`."""
    if "observable" not in rows:
        data = build_yields(fill_metadata(rows, metadata), name)
    elif metadata:
        raise InputError(f"{name} contains lattice data, which have no {next(iter(metadata))}.")
    else:
        data = build_lattice(rows, name)
    if ignored := rows.attrs.get("ignored"):
        data.attrs["ignored"] = "\n".join(ignored)
    return data if feed_down is None else with_feed_down(data, feed_down)


def _select_tables(path: Path, files: list[InputFile], names: Sequence[str], suffixes: set[str]) -> list[InputFile]:
    """Return the files that `names` identify, by file name or by the table's name in a HEPData record."""
    selected: dict[str, InputFile] = {}
    for name in names:
        key = normalise_name(PurePath(name).stem if PurePath(name).suffix in suffixes else name)
        matches = [file for file in files if normalise_name(file.path.stem) == key]
        matches = matches or [file for file in files if normalise_name(file.metadata.get("name", "")) == key != ""]
        if not matches:
            raise InputError(f"{path}: {build_unknown_name_error('table', name, [file.path.stem for file in files])}")
        selected |= {file.name: file for file in matches}
    return [selected[name] for name in sorted(selected)]


def _read_collection(path: Path, format: str | None, options: ReadOptions) -> pd.DataFrame:
    suffixes = {suffix for reader in READERS.values() for suffix in reader.suffixes}
    files, skipped_names = load_collection(path, suffixes)
    files, attachment_names = split_attachments(files)
    if options.tables:
        files = _select_tables(path, files, options.tables, suffixes)
    if len(files) > 1 and any(key.isdigit() for key in (*options.columns, *options.scale)):
        raise InputError(f"{path}: column numbers refer to one table. Choose it with tables=, or open its file.")

    tables, ignored = [], [f"{name}: not a table" for name in skipped_names + attachment_names]
    for file in files:
        try:
            tables.append(read_rows(file, format, replace(options, tables=(), require_columns=len(files) == 1)))
            ignored += tables[-1].attrs.get("ignored", [])
        except NoYieldsError as error:
            if options.tables:
                raise
            ignored += error.reasons
        limits.check_limit(str(path), sum(map(len, tables)), limits.MAX_ROWS, "rows")
    if not tables:
        headline = f"{path} has no table of yields. Open a file to see its columns."
        raise InputError("\n  ".join([headline, *ignored[:20]]))
    return concat_rows(tables, str(path), ignored)


def _chunk_dataset(data: xr.Dataset, chunks: Any) -> xr.Dataset:
    """Chunk every variable like `value`. Dask cannot derive "auto" chunks for text, whose size it does not know."""
    return data.chunk(data["value"].reset_coords(drop=True).chunk(chunks).chunksizes)


def open_dataset(
    source: str | os.PathLike[str],
    *,
    feed_down: FeedDown | None = None,
    energy: Any = None,
    centrality: Centrality | None = None,
    system: str | None = None,
    acceptance: str | None = None,
    format: str | None = None,
    tables: str | Sequence[str] | None = None,
    columns: Mapping[Any, str | None] | None = None,
    rows: Mapping[str, Any] | None = None,
    scale: float | Mapping[Any, float] | None = None,
    species: Mapping[str, str] | str | None = None,
    decimal: str | None = None,
    correlated: bool = True,
    chunks: Any = None,
) -> xr.Dataset:
    """Open measured yields, lattice data or a saved result as an xarray Dataset.

    Parameters
    ----------
    source
        A name from `list_datasets()`, or the path of a text table, an xlsx workbook, a HEPData table, a Thermal-FIST
        or THERMUS data file, a directory or archive of these, or a netCDF file. Write "./central" for a file that has
        the name of a built-in data set.
    feed_down
        The decays that the yields include, if the file omits them: one setting, or one for each species.
        See `with_feed_down`.
    energy, centrality, system, acceptance
        Values that the file omits: sqrt(s_NN) (GeV, a quantity, or text with units), a bin such as "0-5", a system
        such as "Pb-Pb", and "dN/dy" or "4pi". A conflicting value in the file raises InputError.
    format
        "table", "xlsx", "hepdata", "hepdata-csv", "fist" or "thermus". Detected from the content by default.
    tables
        The files of a directory or archive, or the sheets of a workbook, to read. By default all that contain yields.
    columns
        For a table, the role of a header, as in {"N": "value", "model": None}, or the species or lattice observable of
        a column of values. For HEPData, the species of a column identified by number or header, as in {2: "pi+"}, or
        the role of an axis, a qualifier or an error label. None ignores it. The role "coordinate" keeps a number that
        describes each bin, "scale" multiplies each row by its cell, and "correlated" makes an error a fully correlated
        source, as in `correlate`.
    rows
        Keeps the rows that have a value in a column or HEPData axis, as in {"Rapidity": 0}.
    scale
        The factor that converts the file's values and errors to yields, for all columns or by header or HEPData column
        number, as in {2: 1e-3}. It replaces any factor in the header.
    species
        Maps the file's species names to hrgx's, as in {"V0": "K0S"}, also within sums and ratios. Or the one species
        of a table that names none.
    decimal
        The decimal mark, "," or ".", for ambiguous numbers such as 1,234.
    correlated
        False drops all correlations, such as those that built-in data sets carry.
    chunks
        Open lazily with these Dask chunks. Otherwise the file is loaded into memory and closed.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"source must be a name or path, got {type(source)}. See from_dataframe and from_yields.")
    if not isinstance(correlated, bool | np.bool_):
        raise InputError(f"correlated must be True or False, got {correlated!r}. To set correlations, call correlate.")
    if format is not None:
        check_choice("format", format, READERS)
    options = ReadOptions.from_arguments(
        columns=columns, species=species, decimal=decimal, rows=rows, scale=scale, tables=tables
    )
    path = Path(source).expanduser()

    if isinstance(source, str) and source in DATASETS:
        if format or options != ReadOptions():
            raise InputError(f"{source} is built in, so options for reading a file do not apply. Select with .sel().")
        table, name = read_builtin_rows(source, correlated), source
    elif not str(source) or not os.path.exists(path):
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"There is no file or directory {str(source)!r}.")
        raise InputError(f"{build_unknown_name_error('data set', str(source), DATASETS)} No file has that name either.")
    elif path.suffix.lower() in (".nc", ".nc4") and not format:
        if options != ReadOptions() or parse_metadata(energy, centrality, system, acceptance):
            raise InputError(f"{path} is a netCDF file, so only the options feed_down and chunks apply.")
        data = open_netcdf(path, chunks)
        data = data if correlated else drop_correlations(data)
        return data if feed_down is None else with_feed_down(data, feed_down)
    elif is_collection(path):
        table, name = _read_collection(path, format, options), path.resolve().name
    else:
        table, name = read_rows(add_index_metadata(load_file(path)), format, options), path.stem
    data = assemble_dataset(table, name, parse_metadata(energy, centrality, system, acceptance), feed_down)
    if source in DATASETS and (caution := DATASETS[str(source)].caution):
        data.attrs["caution"] = caution
    data = data if correlated else drop_correlations(data)
    return data if chunks is None else _chunk_dataset(data, chunks)
