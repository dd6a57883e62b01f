"""Parsers for single table cells: errors, values with inline errors, and booleans."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hrgx.data.text import NUMBER, POWER_OF_TEN, UNSIGNED_NUMBER, is_missing, normalise_text, parse_number
from hrgx.data.upper_limits import split_upper_limit
from hrgx.errors import InputError

Sides = tuple[float, float]  # the magnitudes of the downward and the upward error

_MAGNITUDE = rf"{UNSIGNED_NUMBER}\s*%?"
_ERROR_VALUE = rf"(?:±\s*({_MAGNITUDE})|([-+]\s*{_MAGNITUDE})\s*[/,]?\s*([-+]\s*{_MAGNITUDE}))"
_ERROR = re.compile(rf"\s*{_ERROR_VALUE}\s*\(?\s*(stat|sys)?[a-z]*\.?\s*\)?")
# Fast paths for the most common forms, which matter in long tables.
_SIMPLE_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?(?:e-?[0-9]{1,2})?"
_SIMPLE_MEASUREMENT = re.compile(rf"({_SIMPLE_NUMBER}) ?(?:±|\+/?-) ?({_SIMPLE_NUMBER})")
_SIMPLE_PERCENTAGE = re.compile(f"{_SIMPLE_NUMBER}%")


class Measurement(NamedTuple):
    value: float
    errors: dict[str, Sides]  # by kind: "error", "stat" or "sys"
    is_limit: bool = False
    confidence_level: float = math.nan  # NaN unless the text states it


def parse_cells(cells: Iterable, parser: Callable[[Any], Any], locations: Sequence[str], header: str) -> np.ndarray:
    """Apply `parser` to a column, once per distinct cell. An InputError cites the first row with that cell."""
    codes, distinct_cells = pd.factorize(np.fromiter(cells, object), use_na_sentinel=False)
    parsed = np.empty(len(distinct_cells), object)
    for code, cell in enumerate(distinct_cells):
        try:
            parsed[code] = parser(cell)
        except InputError as error:
            raise InputError(f"{locations[int(np.argmax(codes == code))]}, column {header!r}: {error}") from None
    return parsed[codes]


def is_comment(text: str) -> bool:
    """Return whether a row's first cell starts a comment. Spreadsheet errors such as #DIV/0! or #N/A do not."""
    text = text.lstrip()
    return text.startswith("#") and not re.match(r"#(?:[A-Z]+(?:/0)?[!?]|N/A|NV\b)", text)


def _parse_magnitude(text: str, value: float) -> float:
    """Parse an absolute number, or a percentage of `value`."""
    text = re.sub(r"^([-+]) ", r"\1", normalise_text(text))
    if text.endswith("%"):
        return parse_number(text.removesuffix("%").removesuffix("\\")) * abs(value) / 100
    return parse_number(text)


def convert_shifts(first: Any, second: Any) -> tuple[Any, Any]:
    """Return the downward and upward errors from the signed shifts of two variations (numbers or arrays).

    Shifts of one sign give a symmetric error of the larger magnitude. They come from a source whose variations both
    move the value one way, or from a minus side written without its sign; this understates neither.
    """
    low, high = np.minimum(first, second), np.maximum(first, second)
    is_same_sign, largest = (low > 0) | (high < 0), np.maximum(abs(low), abs(high))
    return np.where(is_same_sign, largest, abs(low))[()], np.where(is_same_sign, largest, abs(high))[()]


def parse_shifts(plus: str, minus: str, value: float) -> Sides:
    """Return the errors from two signed shifts, as `convert_shifts`. One missing shift is zero; two give NaN."""
    if is_missing(plus) and is_missing(minus):
        return math.nan, math.nan
    return convert_shifts(*(0.0 if is_missing(side) else _parse_magnitude(side, value) for side in (plus, minus)))


def _evaluate_error_match(match: re.Match[str], value: float) -> Sides:
    if not match[1]:
        return parse_shifts(match[2], match[3], value)
    error = _parse_magnitude(match[1], value)
    return error, error


def _normalise_notation(text: str) -> str:
    """Rewrite ASCII and LaTeX notation as "±a" or "+a-b", with powers of ten as exponents."""
    text = re.sub(r"\\pm|\+/?-(?=\s*[\d.])", "±", POWER_OF_TEN.sub(r"e\1", normalise_text(text)))
    text = re.sub(r"_\{(-[^{}]*)\}\s*\^\{(\+[^{}]*)\}", r"\2\1", text)
    return re.sub(r"\^(?=\{?\+)|_(?=\{?-)|[${}]|\\(?=%)|\\,", "", text).strip()


def parse_error(text: str, value: float) -> Sides:
    """Return absolute errors from "8.4", "± 8.4", "9%" (of `value`) or "+8.0 -7.2". A lone number keeps its sign."""
    if _SIMPLE_PERCENTAGE.fullmatch(text):
        error = float(text[:-1]) * abs(value) / 100
    elif match := _ERROR.fullmatch(_normalise_notation(text)):
        return _evaluate_error_match(match, value)
    else:
        error = _parse_magnitude(text, value)
    return error, error


def parse_measurement(text: str) -> Measurement:
    """Parse "93.4", "93.4 ± 8.4", "93.4(84)", "93.4 ± 0.3 ± 9%", "34 +12 -1.5" or the limit "<2e-7 (90% CL)"."""
    if match := _SIMPLE_MEASUREMENT.fullmatch(text):
        return Measurement(float(match[1]), {"error": (float(match[2]),) * 2})
    if is_missing(text):
        return Measurement(math.nan, {})
    notation, scale = _normalise_notation(text), 1.0
    if limit := split_upper_limit(notation):
        if not NUMBER.fullmatch(limit[0]):
            raise InputError(f"{text!r} is not an upper limit. Write it like <2.3e-7 or <2.3e-7 (90% CL).")
        return Measurement(parse_number(limit[0]), {}, True, limit[1])
    if match := re.fullmatch(r"\((.*)\)\s*[eE]([-+]?\d+)", notation):
        notation, scale = match[1].strip(), parse_number(f"1e{match[2]}")
    if match := re.fullmatch(r"(\d+(?:\.(\d*))?)((?:\(\d+\)){1,2})", notation):
        notation = match[1] + "".join(f"±{digits}e-{len(match[2] or '')}" for digits in re.findall(r"\d+", match[3]))
    syntax_error = InputError(f"{text!r} is not a number. Write it like 93.4, 93.4 ± 8.4, 93 ± 1 ± 8 or 93 +9 -7.")
    if not (match := NUMBER.match(notation)):
        raise syntax_error
    value, errors = parse_number(match[0]), []
    while match.end() < len(notation):
        if not (match := _ERROR.match(notation, match.end())) or (not match[4] and re.search("[a-df-z]", match[0])):
            raise syntax_error
        errors.append((match[4], _evaluate_error_match(match, value)))
    default_kinds = ["error"] if len(errors) == 1 else ["stat"] + ["sys"] * len(errors)
    errors_by_kind: dict[str, Sides] = {}
    for (kind, (minus, plus)), default_kind in zip(errors, default_kinds, strict=False):
        old_minus, old_plus = errors_by_kind.get(kind or default_kind, (0, 0))
        errors_by_kind[kind or default_kind] = math.hypot(old_minus, minus * scale), math.hypot(old_plus, plus * scale)
    return Measurement(value * scale, errors_by_kind)


def parse_boolean(text: str) -> bool:
    """Parse a boolean cell; an empty cell is true."""
    word = normalise_text(text).lower()
    if word in ("", "true", "t", "yes", "y", "1", "1.0"):
        return True
    if word in ("false", "f", "no", "n", "0", "0.0"):
        return False
    raise InputError(f"{text!r} is neither true nor false.")
