"""Reader and writer for Thermal-FIST data files. The reader also accepts the legacy semicolon-separated layout."""

import math
import re
import warnings

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.data.feed_down import format_feed_down, resolve_feed_down
from hrgx.data.matrices import get_matrix_origin
from hrgx.data.readers.input_files import InputFile, prefix_errors
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.species_codes import NET_BARYON_CODE, NUCLEONS_CODE, build_row, parse_integer, parse_species_code
from hrgx.data.schema import extract_yield_rows
from hrgx.data.shared_errors import COEFFICIENTS, list_source_variables
from hrgx.data.text import parse_number
from hrgx.data.validation import validate_data
from hrgx.errors import InputError, format_list
from hrgx.files import PathLike, replace_atomically
from hrgx.hadrons import get_antiparticle, get_pdg_code, parse_species
from hrgx.hadrons.tables import iterate_records

_FEED_DOWNS = ("none", "unstable", "weak", "strong+em", "strong")  # indexed by Thermal-FIST's code
_COLUMNS = ("is_fitted", "pdg1", "pdg2", "feeddown1", "feeddown2", "value", "error")
_RECORD = re.compile(r"[01](\s+-?\d+){4}(\s+\S+){2}")
_LEGACY_RECORD = re.compile(r"[01]\s*;\s*-?\d+\s*;[-+\d.eE;\s]+")


def is_fist(file: InputFile) -> bool:
    record = file.get_first_record()
    has_header = any(line.lstrip("#").split()[:3] == list(_COLUMNS[:3]) for line in file.lines[:50])
    return has_header or bool(_RECORD.fullmatch(record) or _LEGACY_RECORD.fullmatch(record))


def _parse_feed_down_code(text: str) -> str:
    if not 0 <= (code := parse_integer(text)) < len(_FEED_DOWNS):
        raise InputError(f"the feed-down code is {code}; it must be 0 to 4.")
    return _FEED_DOWNS[code]


def _convert_legacy_record(text: str) -> list[str]:
    """Return the `_COLUMNS` of a legacy record, whose first field is 0 for a yield and 1 for a ratio."""
    record_type, *fields = (field.strip() for field in text.rstrip("; ").split(";"))
    side_count = {"0": 1, "1": 2}.get(record_type, 0)
    if not side_count or not side_count + 2 <= len(fields) <= 2 * side_count + 3:
        raise InputError("expected '0;pdg;value;err1[;err2;feed]' or '1;pdg1;pdg2;value;err1[;err2;feed1;feed2]'.")
    error = math.hypot(*map(parse_number, fields[side_count + 1 : side_count + 3]))
    feed_down_codes = [*fields[side_count + 3 :], "1", "1"][:2]
    return ["1", *[*fields[:side_count], "0"][:2], *feed_down_codes, fields[side_count], repr(error)]


def read_fist(file: InputFile, options: ReadOptions) -> pd.DataFrame:
    rows = []
    for location, text in iterate_records(file.name, file.lines):
        with prefix_errors(location):
            fields = _convert_legacy_record(text) if ";" in text else text.split()
            if tuple(fields) == _COLUMNS:
                continue
            if len(fields) != len(_COLUMNS) or fields[0] not in ("0", "1"):
                raise InputError(f"expected the seven columns {' '.join(_COLUMNS)}, with is_fitted 0 or 1.")
            side_count = 2 if parse_integer(fields[2]) else 1
            sides = [parse_species_code(code, options) for code in fields[1 : 1 + side_count]]
            settings = [_parse_feed_down_code(code) for code in fields[3 : 3 + side_count]]
            value, is_fitted = parse_number(fields[5]), fields[0] == "1"
            row = build_row(sides, value, parse_number(fields[6]), predict_only=not is_fitted and value == 0)
            feed_down = format_feed_down(settings[0], settings[-1])
            rows.append(row | {"location": location, "fitted": is_fitted, "feed_down": feed_down})
    return pd.DataFrame(rows)


def _encode_terms(terms: tuple[tuple[str, float], ...], label: str) -> tuple[int, float]:
    """Return the code of a species or sum (0 for no `terms`), and the factor from its value to that of the code."""
    if not terms:
        return 0, 1.0
    names, weights = [name for name, _ in terms], {weight for _, weight in terms}
    if len(weights) == 1:
        factor = 1 / weights.pop()
        if len(names) == 1:
            return NET_BARYON_CODE if names == ["net-baryon"] else get_pdg_code(names[0]), factor
        if sorted(names) == ["n", "p"]:
            return NUCLEONS_CODE, factor
        if len(names) == 2 and get_antiparticle(names[0]) == names[1]:
            return 10 * abs(get_pdg_code(names[0])), factor
    raise InputError(f"Thermal-FIST has no code for {label}. Remove it with .drop_sel(species={label!r}).")


def _encode_feed_downs(label: str, setting: str) -> list[int]:
    settings = resolve_feed_down(label, setting)
    if not set(settings) <= set(_FEED_DOWNS):
        hint = "Replace it with with_feed_down(..., overwrite=True)."
        raise InputError(f"Thermal-FIST has no code for the partial feed-down {setting!r} of {label}. {hint}")
    return [_FEED_DOWNS.index(side) for side in settings]


def _sum_sources(data: xr.Dataset) -> np.ndarray:
    """Return the fully correlated sources of each measured datum, added in quadrature."""
    value = data["value"]
    variance = sum((data[name].fillna(0) ** 2 for name in list_source_variables(data)), xr.zeros_like(value))
    return np.sqrt(variance.transpose(*value.dims).values[value.notnull().values])


def _list_losses(data: xr.Dataset, rows: pd.DataFrame) -> list[str]:
    """Describe what the user has stated about `data` and the format cannot hold."""
    losses = ["the correlations"] if list_source_variables(data) or get_matrix_origin(data) == "user" else []
    is_asymmetric = rows[["stat_asymmetry", "sys_asymmetry"]].abs().max(axis=1) > 1e-9
    for feature, mask in (("two-sided errors", is_asymmetric), ("upper limits", rows["confidence_level"].notna())):
        losses += [f"the {feature} of {format_list(rows['species'][mask])}"] if mask.any() else []
    return losses


def write_fist_yields(data: xr.Dataset, path: PathLike, *, simplify: bool = False) -> None:
    """Write the yields of one energy and bin as a Thermal-FIST data file.

    The format has one symmetric, independent error per datum, so errors are added in quadrature. The mean of a particle
    and its antiparticle is written as their sum. An existing file is replaced only on success.

    Data with two-sided errors, upper limits or correlations from `correlate` raise InputError, because a fit of the
    file would differ. The correlations of a built-in data set are left out with a warning, as they are from a fit with
    `likelihood="gaussian"`.

    With `simplify=True`, correlations are dropped, two-sided errors become their mean, and limits are written as not
    fitted. A comment in the file says so.
    """
    data = validate_data(data)
    rows = extract_yield_rows(data).dropna(subset="value")
    rows["shift"] = _sum_sources(data)
    for dim in ("energy", "centrality"):
        if rows[dim].nunique() > 1:
            raise InputError(f"A Thermal-FIST file contains one {dim}. Select it first, with .sel({dim}=...).")
    if rows.empty:
        raise InputError("`data` has no measured yields to write.")
    if (losses := _list_losses(data, rows)) and not simplify:
        hint = "Pass simplify=True to write symmetric, independent errors, and limits as not fitted."
        raise InputError(f"A Thermal-FIST file cannot hold {'; '.join(losses)}. {hint}")
    if get_matrix_origin(data) == "built-in" or (rows[list(COEFFICIENTS)] > 0).any(axis=None):
        losses.append("the built-in correlations")
        if not simplify:
            hint = "Compare with likelihood='gaussian', and pass simplify=True to confirm."
            warnings.warn(f"A Thermal-FIST file cannot hold {losses[-1]}, so they are left out. {hint}", stacklevel=2)
    lines = [*(f"# Left out: {loss}" for loss in losses), "#" + "".join(f"{name:>20}" for name in _COLUMNS)[1:]]
    rows["fitted"] &= rows["confidence_level"].isna()
    for row in rows.fillna({"stat": 0, "sys": 0}).to_dict("records"):
        expression = parse_species(row["species"])
        feed_down1, feed_down2 = _encode_feed_downs(row["species"], row["feed_down"])
        pdg1, factor1 = _encode_terms(expression.numerator, expression.label)
        pdg2, factor2 = _encode_terms(expression.denominator, expression.label)
        error = math.hypot(row["stat"], row["sys"], row["shift"])
        numbers = [f"{number * factor1 / factor2:.12g}" for number in (row["value"], error)]
        fields = [int(row["fitted"]), pdg1, pdg2, feed_down1, feed_down2 if pdg2 else 0, *numbers]
        lines.append("".join(f"{field:>20}" for field in fields))
    try:
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text("\n".join(lines) + "\n", encoding="ascii")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
