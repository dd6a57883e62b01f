"""The types of option values: how each is parsed from a command line, and recognised in a configuration file."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from hrgx.errors import InputError


class ValueType(NamedTuple):
    """`parse_text` raises ValueError for text that it cannot parse. Its results are values that TOML can store."""

    description: str
    parse_text: Callable[[str], Any]
    is_valid: Callable[[Any], bool]


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_label(value: object) -> bool:
    return _is_text(value) or _is_number(value)


def _is_list(value: object, is_item: Callable[[Any], bool] = _is_text) -> bool:
    return isinstance(value, list) and all(map(is_item, value))


def _is_table(value: object, is_item: Callable[[Any], bool]) -> bool:
    return isinstance(value, dict) and all(map(is_item, value.values()))


_DISTRIBUTION = re.compile(r"(\w+)\((.+)\)")


def _parse_prior(text: str) -> str | list[float]:
    return text if _DISTRIBUTION.fullmatch(text) else [float(bound) for bound in text.split(":")]


def _is_prior(value: Any) -> bool:
    return bool(_DISTRIBUTION.fullmatch(value)) if _is_text(value) else _is_list(value, _is_number) and len(value) == 2


def build_prior(name: str, value: Any) -> Any:
    """Return `value`, or each item of a table by bin, with text such as "norm(156, 2)" as a SciPy distribution."""
    if isinstance(value, dict):
        return {label: build_prior(name, item) for label, item in value.items()}
    if not (isinstance(value, str) and (match := _DISTRIBUTION.fullmatch(value))):
        return value
    from scipy import stats

    if not isinstance(family := getattr(stats, match[1], None), stats.rv_continuous):
        raise InputError(f"The prior of {name}: {match[1]!r} is not a continuous distribution of scipy.stats.")
    try:
        return family(*map(float, match[2].split(",")))
    except (TypeError, ValueError):
        signature = ", ".join(filter(None, [family.shapes, "loc", "scale"]))
        raise InputError(f"The prior of {name} needs numbers, as in {match[1]}({signature}), got {value!r}.") from None


def build_choice_type(*choices: str) -> ValueType:
    return ValueType(f"one of {', '.join(map(repr, choices))}", str, choices.__contains__)


def allow_table(item_type: ValueType) -> ValueType:
    """Return a type that also accepts a table of values of `item_type`."""
    return item_type._replace(is_valid=lambda value: item_type.is_valid(value) or _is_table(value, item_type.is_valid))


TEXT = ValueType("text", str, _is_text)
TEXT_LIST = ValueType("a list of text", lambda text: [item.strip() for item in text.split(",")], _is_list)
FLAG = ValueType("true or false", bool, lambda value: isinstance(value, bool))
NUMBER = ValueType("a number", float, _is_number)
INTEGER = ValueType("an integer", int, lambda value: type(value) is int)
COUNT = ValueType("a positive integer", int, lambda value: type(value) is int and value > 0)
SEED = ValueType("an integer from 0 to 2^63 - 1", int, lambda value: type(value) is int and 0 <= value < 2**63)
LABEL = ValueType("text or a number", str, _is_label)
LABELS = ValueType("one or more labels", str, lambda value: _is_label(value) or _is_list(value, _is_label))
PRIOR = ValueType("two bounds, or a distribution such as norm(156, 2)", _parse_prior, _is_prior)
FRACTION = ValueType("a fraction such as 0.1 or 10%", lambda text: text if "%" in text else float(text), _is_label)
FEED_DOWN = ValueType("a feed-down setting", str, lambda value: _is_text(value) or _is_table(value, _is_number))
# In a configuration file, these may also name groups of species.
FLAG_OR_GROUPS = FLAG._replace(is_valid=lambda value: isinstance(value, bool) or _is_table(value, _is_list))
TEXT_OR_GROUPS = TEXT._replace(is_valid=lambda value: _is_text(value) or _is_table(value, _is_list))
