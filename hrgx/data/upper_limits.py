"""Upper limits: their notation in a value, their confidence level, and a `status` that declares one."""

import math
import re

from hrgx.data.text import UNSIGNED_NUMBER, is_missing, normalise_text, parse_number
from hrgx.errors import InputError

DEFAULT_CONFIDENCE_LEVEL = 0.95

_CL = r"c\.? ?l\.?|c\.?i\.?|confidence(?: level)?"
_PERCENTAGE = rf"({UNSIGNED_NUMBER}) ?\\?%"
_LIMIT = re.compile(
    rf"(?:<=?|[≤⩽]|\\leq?|\\lt)\s*(.+?)(?:(?:\s*[(,@]\s*|\s+)(?:at |@ ?)?{_PERCENTAGE} ?(?:{_CL})?\)?)?", re.I
)
_LOWER_LIMIT = re.compile(r">|[≥⩾]|\\geq?|\\gt")
_LIMIT_PHRASE = re.compile(
    r"(?<![a-z])(?:(lower)[ _-]?(?:limit|bound)|(?:upper|c\.?l\.?)[ _-]?(?:limit|bound)|u\.?l\b|^\W*limit$)"
)
_UNSUPPORTED = "a lower limit cannot be fitted. Remove it."


def parse_confidence_level(text: str) -> float:
    """Return a fraction from "90%", "90", "0.9" or "90% CL"; NaN for a missing value."""
    if is_missing(text):
        return math.nan
    number = parse_number(re.sub(rf"\\?%|{_CL}", "", normalise_text(text), flags=re.I))
    level = number / 100 if number > 1 or "%" in text else number
    if not 0.5 < level < 1:
        raise InputError(f"the confidence level {text!r} must be above 50% and below 100%.")
    return level


def split_upper_limit(text: str) -> tuple[str, float] | None:
    """Return the number and the confidence level (NaN if not stated) of "<2e-7 (90% CL)"; None if not a limit."""
    if _LOWER_LIMIT.match(text):
        raise InputError(f"{text!r}: {_UNSUPPORTED}")
    match = _LIMIT.fullmatch(text)
    return match and (match[1], parse_confidence_level(f"{match[2]}%") if match[2] else math.nan)


def parse_limit_phrase(text: str) -> tuple[bool, float]:
    """Return whether a status or header declares an upper limit, and its confidence level (NaN if not stated)."""
    if not (match := _LIMIT_PHRASE.search(text.strip().lower())):
        return False, math.nan
    if match[1]:
        raise InputError(f"{text!r}: {_UNSUPPORTED}")
    percentage = re.search(_PERCENTAGE, text)
    return True, parse_confidence_level(percentage[0]) if percentage else math.nan


def remove_limit_phrase(text: str) -> str:
    """Return `text` without the words that `parse_limit_phrase` reads."""
    return re.sub(rf"{_LIMIT_PHRASE.pattern}|{_PERCENTAGE}|(?<![a-z])(?:{_CL})(?![a-z])", " ", text, flags=re.I)


def resolve_confidence_level(*stated_levels: float) -> float:
    """Return the confidence level of a limit from every field that may state it (NaN where one does not)."""
    levels = sorted({round(level, 9) for level in stated_levels if not math.isnan(level)})
    if len(levels) > 1:
        raise InputError(f"the limit has two confidence levels, {levels[0]:.0%} and {levels[1]:.0%}. Remove one.")
    return levels[0] if levels else DEFAULT_CONFIDENCE_LEVEL
