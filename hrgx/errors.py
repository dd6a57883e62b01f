"""The exception and warning types of hrgx, and argument checks that raise them."""

import sys
import traceback
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """Invalid input. The message names the cause, the location and the remedy."""


class MissingFeedDownError(InputError):
    """The data do not state a feed-down that must not be guessed."""


class FitWarning(UserWarning):
    """A result that should not be used before the message has been read."""


def build_unknown_name_error(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """Return the error for a `name` not in `choices`. It lists up to 12 choices, or else the closest matches."""
    names = [str(choice) for choice in choices]
    if len(names) <= 12:
        return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names) or 'none'}.")
    matches = get_close_matches(str(name).lower(), {choice.lower() for choice in names}, n=5, cutoff=0.3)
    hints = [choice for match in matches for choice in names if choice.lower() == match] or names[:12]
    return InputError(f"Unknown {kind} {name!r}. The nearest are: {', '.join(hints)}.")


def check_choice(kind: str, name: object, choices: Iterable[object]) -> None:
    if name not in (valid_choices := list(choices)):
        raise build_unknown_name_error(kind, name, valid_choices)


def check_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < minimum or (maximum is not None and int(value) > maximum):
        bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be an integer {bounds}, got {value!r}.")


def format_list(items: Iterable[object], max_count: int = 30) -> str:
    names = list(map(str, items))
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")


def issue_fit_warning(headline: str, lines: Sequence[str]) -> None:
    overflow = [f"... and {len(lines) - 10} more"] if len(lines) > 10 else []
    # The warning names the user's line: the first frame outside this package.
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    stack_level = next((level for level, name in enumerate(modules, 1) if not name.startswith("hrgx.")), 1)
    warnings.warn("\n".join([headline, *lines[:10], *overflow]), FitWarning, stacklevel=stack_level)
