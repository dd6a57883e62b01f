"""Normalisation and parsing of text, shared by the file readers and the keyword arguments."""

import math
import re
import unicodedata

from hrgx.data.limits import MAX_CELL_LENGTH
from hrgx.errors import InputError

UNSIGNED_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
NUMBER = re.compile(rf"[-+]?{UNSIGNED_NUMBER}", re.A)
POWER_OF_TEN = re.compile(r"\s*(?:x|×|\*|·|\\times|\\cdot)\s*10\s*(?:\^|\*\*|(?=-))[{(]?([-+]?\d+)[})]?")

_UNICODE_REPLACEMENTS = str.maketrans(dict.fromkeys("‐‑‒–—―−", "-") | dict.fromkeys("\u200b\ufeff"))
_MISSING_MARKERS = {"", "-", "--", "---", "nan", "na", "n/a", "#n/a", "null", "~", ".nan"}
_LATEX_COMMAND = re.compile(r"\\(?:math[a-z]+|text[a-z]*|rm|it|bf|left|right|langle|rangle|frac)(?![a-z])")
_GEV_PER_UNIT = {"mev": 1e-3, "gev": 1.0, "tev": 1e3}


def normalise_text(text: str) -> str:
    """Return `text` with ASCII digits, spaces and minus signs. Text above `MAX_CELL_LENGTH` raises InputError."""
    text = " ".join(text.split())
    if len(text) > MAX_CELL_LENGTH:
        raise InputError(f"{text[:30]!r}... exceeds the limit of {MAX_CELL_LENGTH:,} characters. Shorten it.")
    if text.isascii():
        return text
    text = re.sub("[⁻⁺]?[⁰¹²³⁴-⁹]+", r"^\g<0>", text)  # NFKC alone would turn 10³ into 103
    return unicodedata.normalize("NFKC", text).translate(_UNICODE_REPLACEMENTS).strip()


def normalise_name(text: str) -> str:
    """Return `text` in lower case, without spaces, punctuation and LaTeX commands."""
    return re.sub(r"[\W_]+", "", _LATEX_COMMAND.sub("", normalise_text(text)).replace("√", "sqrt").lower())


def is_missing(text: str) -> bool:
    return normalise_text(text).lower() in _MISSING_MARKERS


def parse_number(text: str) -> float:
    """Return a finite number, or NaN for a missing value."""
    if is_missing(text):
        return math.nan
    literal = POWER_OF_TEN.sub(r"e\1", normalise_text(text).strip("$"))
    if not NUMBER.fullmatch(literal) or not math.isfinite(float(literal)):
        raise InputError(f"{text!r} is not a number. Write it like 93.4 or 8e-7.")
    return float(literal)


def parse_energy(text: str, default_unit: str = "") -> float:
    """Return sqrt(s_NN) in GeV from "39", "39 GeV" or "2.76 TeV". `default_unit` applies if `text` has none."""
    if is_missing(text):
        return math.nan
    match = re.fullmatch(rf"({UNSIGNED_NUMBER})\s*(.*)", normalise_text(text).replace("$", ""))
    unit = ((match and match[2]) or normalise_text(default_unit) or "GeV").lower()
    if not match or unit not in _GEV_PER_UNIT or not parse_number(match[1]) > 0:
        hint = "Give sqrt(s_NN), not a beam energy, like 39, 39 GeV or 2.76 TeV."
        raise InputError(f"{f'{text} {default_unit}'.strip()!r} is not a collision energy. {hint}")
    # Round so that energy=62.4 selects 0.0624 TeV.
    return float(f"{float(match[1]) * _GEV_PER_UNIT[unit]:.12g}")
