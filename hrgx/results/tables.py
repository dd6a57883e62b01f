"""Export of a summary or of systematic errors as CSV and as LaTeX."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from hrgx.errors import InputError, check_choice
from hrgx.files import PathLike, replace_atomically
from hrgx.results.latex import DATA_HEADINGS, check_parameter_options, format_data_table, format_parameter_table
from hrgx.results.summary import LEVELS, label_parameters, summary
from hrgx.results.validation import validate_result

_BIN_COLUMNS = ("energy", "npart", "dnch_deta", "chi2_by_bin", "ndf_by_bin")


def _is_table(result: xr.Dataset) -> bool:
    return isinstance(result, xr.Dataset) and "symbol" in result.coords and "settings" not in result


def _get_estimates(result: xr.Dataset) -> xr.Dataset:
    """Return the summary of `result`, or `result` itself if it is a summary or the output of `systematics`."""
    if not _is_table(result):
        return summary(result)
    required = {"chi2", "ndf", *(("value", "error", "systematic") if "systematic" in result else ("map", "status"))}
    if "parameter" not in result.dims or not required <= set(result.data_vars):
        raise InputError(f"The table needs the dimension parameter and the variables {', '.join(sorted(required))}.")
    return result.transpose(*result["chi2"].dims, ...)


def _build_frame(table: xr.Dataset) -> pd.DataFrame:
    """Return one row per fit and parameter. A failed fit keeps one row, for its status."""
    dims, columns = list(map(str, table["chi2"].dims)), dict[str, Any]()
    if "level" in table.dims:
        pairs = [(side, level) for level in table["level"].values for side in ("lower", "upper")]
        columns = {f"{side}_{level}": table[side].sel(level=level, drop=True) for side, level in pairs}
    if "source" in table.dims:
        by_source = table["systematic_by_source"]
        columns = {f"systematic ({name})": by_source.sel(source=name, drop=True) for name in table["source"].values}
    if "centrality" in table.dims:
        names = [name for name in _BIN_COLUMNS if name in table.variables and "centrality" in table[name].dims]
        by_bin = xr.Dataset({name: table[name].variable for name in names}, {"centrality": table["centrality"].values})
        by_parameter = by_bin.reindex(centrality=table["parameter_bin"].values).rename_dims(centrality="parameter")
        columns |= {
            "centrality": table["parameter_bin"].variable,
            **{name: by_parameter[name].variable for name in names},
        }
    table = table.drop_dims(set(table.dims) - {*dims, "parameter"}).assign(columns)
    frame = table.to_dataframe([*dims, "parameter"]).reset_index()
    is_failed = (frame["parameter"] == frame["parameter"].iloc[0]) & (frame.get("status", "ok") != "ok")
    frame = frame[frame["map" if "map" in frame else "value"].notna() | is_failed]
    label_columns = [name for name in dict.fromkeys([*dims, "energy", "centrality"]) if name in frame]
    value_names = (name for name in table.data_vars if name not in label_columns)
    value_columns = sorted(value_names, key=lambda name: "parameter" not in table[name].dims)
    if "likelihood" in frame:
        frame = frame.assign(likelihood=frame["likelihood"].str.replace("\n", " "))
    return frame[[*label_columns, "parameter", "unit", *value_columns]]


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    if not isinstance(cell, str):
        return cell
    # Python 3.11 does not quote a carriage return, which would start a new row.
    return re.sub(r"^(?=\s*[=+\-@]|[\t\n])", "'", cell.replace("\r", "\n"))


def _write_text(text: str, path: PathLike | None) -> str:
    if path is not None:
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    return text


def write_csv(frame: pd.DataFrame, path: PathLike | None) -> str:
    """Return `frame` as CSV, without its index and with formulas escaped, and write it to `path` if given."""
    frame = frame.map(_escape_formula).rename(columns=_escape_formula)
    return _write_text(frame.to_csv(index=False, lineterminator="\n"), path)


def to_csv(result: xr.Dataset, path: PathLike | None = None) -> str:
    """Return the unrounded summary, or the output of `systematics`, as CSV, and write it to `path` if given."""
    return write_csv(_build_frame(_get_estimates(result)), path)


def check_latex_options(
    result: xr.Dataset, *, table: str = "parameters", columns: Sequence[str] | None = None, interval: int | str = 68
) -> list[str] | None:
    """Validate the options of `to_latex` without computing a lazy `result`, and return `columns` as a list."""
    check_choice("table", table, ("parameters", "data"))
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if names == []:
        raise InputError("columns is empty. Name at least one, or omit it.")
    if table == "data":
        for name in names or ():
            check_choice("column", name, DATA_HEADINGS)
    elif _is_table(result):
        check_parameter_options(_get_estimates(result), names, interval)
    else:
        labelled = label_parameters(result := validate_result(result), result)
        check_parameter_options(
            labelled.assign_coords(level=list(LEVELS)) if "log_prob" in result else labelled, names, interval
        )
    return names


def to_latex(
    result: xr.Dataset,
    path: PathLike | None = None,
    *,
    table: str = "parameters",
    columns: Sequence[str] | None = None,
    interval: int | str = 68,
) -> str:
    """Return a LaTeX tabular of a result or of the output of `systematics`, and write it to `path` if given.

    Parameters
    ----------
    table
        "parameters" has a row per fit, bin and freeze-out. For `systematics`, a cell is the value, the fit's error
        and the systematic error. "data" has a row per datum: its value with statistical and systematic error, the
        model at the best parameters, and the pull, in brackets if the datum was not fitted.
    columns
        Of "parameters": names of parameters and of coordinates, such as "npart" and "dnch_deta", and "chi2",
        "chi2_by_bin" and "p_value"; by default Npart, every parameter and chi2. Of "data": "data", "model", "pull"
        and "feed_down". The labels of a row always come first.
    interval
        68, 90 or 95 for a posterior's median and equal-tailed interval; 68 for a best fit's profile errors; or "sd"
        for the mean and standard deviation, or a best fit's error from the covariance.
    """
    names = check_latex_options(result, table=table, columns=columns, interval=interval)
    if table == "data":
        return _write_text(format_data_table(validate_result(result), names), path)
    return _write_text(format_parameter_table(_get_estimates(result), names, interval), path)
