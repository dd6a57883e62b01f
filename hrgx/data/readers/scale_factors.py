"""Scale factors and normalisations in the header or label of a value."""

import math
import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hrgx.data.schema import list_source_columns, reject_rows
from hrgx.data.text import is_missing, normalise_text, parse_number
from hrgx.errors import InputError

UNSCALED_UNITS = re.compile(r"|1|-|dn/?dy|data|exp\.?|measured|(per |/)?event|4 ?(pi|π)|\|y\|.*|mid-?rapidity", re.I)

_MAX_DESCRIPTION_LENGTH = 900
_POWER = re.compile(r"(?<![\d.])10\s*(?:\^|\*\*)\s*(?:\{\s*([-+]?\d+)\s*\}|\(([-+]?\d+)\)|([-+]?\d+))")
_UNIT_FACTOR = re.compile(r"[(\[]\s*(?:(?:in )?units of |in |[x×*·] ?)?(1(?:\.0*)?e-\d{1,2}|0\.0*1)\s*[)\]]", re.I)
_LITERAL_FACTOR = r"(?<![\d.])1(?:\.0*)?e[-+]?\d+|(?<![-\d.])10{2,}(?![\d.]| ?(?:-|\\?%|[gmt]ev))"
_UNCLEAR_FACTOR = re.compile(
    rf"{_LITERAL_FACTOR}|(?:(?:(?<![a-z])|(?<=dy))x|[×*·/]|times) ?(?:[1-9]|0\.)[\d.]*"
    r"|^\d[\d.]*(?= ?[x×*·] ?| d)|(?<![\w.])e-\d+",
    re.I,
)
_NORMALISATION = re.compile(
    r"n\W?_?\W*(?:part|coll|bin|trig)|participant|wounded|branching|(?<![a-z])(?-i:BR|B_\S+|B ?dN|T_?\W?AA)(?![a-z])"
    r"|arb\.|a\.u\.|(?<![a-z])(?-i:[mµμunp]b)(?![a-z])|[(\[]\\?%[)\]]|scaled|/\W*d? ?N\W?_?\W*ch",
    re.I,
)
_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
_FRACTION = re.compile(rf"\\frac{_GROUP}{_GROUP}")
_DESCRIBED_SCALE = re.compile(
    r"(?:scaled|multiplied|divided)(?: up| down)? by (?:a |the )?(?:factors? (?:of )?)?\d[\d.e-]*(?<!\.)"
    r"|(?:in units of |(?<![\d ]) ?[x×] ?)1e[-+]?\d+",
    re.I,
)
_NPART = r"(?:<|\\langle|mean\()?\s*N_?\{*\s*(?:\\[a-z]+\s*\{?)?part\}*\s*(?:>|\\rangle|\)(?=\s*[/)]))?"
_HALF = r"(?:0\.5|\(?1/2\)?|\\frac\{1\}\{2\})\s*[x×*·]?\s*"
_TIMES = r"\s*[x×*·]?\s*"
# Pattern -> the multiple of Npart by which the yield was divided.
_PER_PARTICIPANT = {
    rf"(?:^1\s*)?/\s*[(\[]\s*(?:{_HALF}{_NPART}|{_NPART}\s*(?:/\s*2|[x×*·]\s*0\.5))\s*[)\]]|/\s*{_HALF}{_NPART}": 0.5,
    rf"^\(?\s*2\s*/\s*\(?{_NPART}\s*\)*{_TIMES}": 0.5,
    r"per (?:participa(?:nt|ting)(?: nucleon)? pair|pair of participants)": 0.5,
    rf"^\(?\s*1\s*/\s*\(?{_NPART}\s*\)*(?!\W*/){_TIMES}|/\s*(?:\({_NPART}\)|{_NPART})(?!\W*/)|per participant": 1.0,
}


def normalise_powers(text: str) -> str:
    """Return `text` with each power of ten written as in "1e-3", and without LaTeX spacing."""
    text = re.sub(r"\$|\\(?:left|right)(?![a-z])|\\[,;! ]", "", normalise_text(text))
    return _POWER.sub(r"1e\1\2\3", re.sub(r"\\(?:times|cdot)", "×", text))


def split_unit_factor(text: str) -> tuple[str, float]:
    """Return `text` without a bracketed negative power of ten, as in "dN/dy (x 10^-4)", and that factor or 1.

    Only this form is unambiguous: "x 10^3" may be the unit of the numbers, or a factor already applied to them.
    """
    if "1" in text and (match := _UNIT_FACTOR.search(normalised := normalise_powers(text))):
        return f"{normalised[: match.start()]} {normalised[match.end() :]}".strip(), float(match[1])
    return text, 1.0


def split_participants(header: str) -> tuple[str, float]:
    """Return `header` without a division by Npart, and the divisor as a multiple of Npart (0 if there is none)."""
    if "part" in header.lower():
        text = _FRACTION.sub(
            lambda match: f"{match[1]}/({match[2]})" if "part" in match[2] else match[0], normalise_powers(header)
        )
        for pattern, multiple in _PER_PARTICIPANT.items():
            remainder, count = re.subn(pattern, " ", text, count=1, flags=re.I)
            if count:
                return remainder.strip(), multiple
    return header, 0.0


def find_unclear_scale(text: str) -> tuple[str, str]:
    """Return a description of the scale factor or normalisation in `text` and a value for `scale=`; "" if none."""
    text = normalise_powers(text)
    if match := re.search(_LITERAL_FACTOR, text, re.I):
        number = float(match[0])
        suggestion = f"{min(number, 1 / number):g}" if 0 < number < math.inf else "factor"
        return f"the scale factor {number:g}, which may be a unit or may have been applied to the numbers", suggestion
    if match := _NORMALISATION.search(text):
        return f"a normalisation ({match[0]})", "factor"
    if match := _UNCLEAR_FACTOR.search(text):
        return f"the scale factor {match[0]!r}", "factor"
    return "", ""


def find_described_scale(text: str) -> str:
    """Return the phrase in which a title or description says that the numbers are scaled, else ""."""
    match = _DESCRIBED_SCALE.search(normalise_powers(text[:_MAX_DESCRIPTION_LENGTH]))
    return match[0].strip() if match else ""


def parse_label_factor(text: str) -> float:
    """Return the factor that the header or label `text` states. Raise InputError if it is ambiguous."""
    remainder, factor = split_unit_factor(text)
    description, suggestion = find_unclear_scale(remainder)
    if description:
        hint = f"Give the factor that converts the numbers to yields, as in scale={{{text!r}: {suggestion}}}."
        raise InputError(f"{text!r} has {description}. {hint}")
    return factor


def parse_factor(cell: str) -> float:
    """Return the factor in a cell such as "0.01" or "x10^-2"; 1 for a missing value."""
    factor = 1.0 if is_missing(cell) else parse_number(normalise_powers(cell).strip("()[]").lstrip("xX×*· "))
    if not factor > 0:
        raise InputError(f"the scale factor {cell!r} must be above zero.")
    return factor


def scale_rows(rows: pd.DataFrame, factors: ArrayLike) -> pd.DataFrame:
    """Return `rows` with their values and errors multiplied by `factors`, which are NaN where Npart is unknown."""
    if np.all(np.equal(factors, 1)):
        return rows
    is_unknown = np.isnan(np.asarray(factors, float)) & rows["value"].notna()
    reject_rows(rows, is_unknown, "the value of {species} is per participant, but Npart is missing. Add it.")
    return rows.assign(**{name: rows[name] * factors for name in ("value", "stat", "sys", *list_source_columns(rows))})
