"""Feed-down settings: the named conventions, partial weak feed-down, and their canonical text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hrgx.errors import InputError, check_choice
from hrgx.hadrons.expressions import Terms
from hrgx.hadrons.names import NET_BARYON, get_antiparticle, get_pdg_code, load_builtin_states
from hrgx.hadrons.parsing import parse_species
from hrgx.hadrons.states import parse_pdg_code

FEED_DOWNS = ("none", "strong", "strong+em", "weak", "unstable")
DEFAULT_FEED_DOWN = "strong+em"
# These decay weakly, but metres from the collision, so no experiment counts their daughters.
LONG_LIVED_SPECIES = ("pi+", "pi-", "K+", "K-", "K0L", "n", "nbar")

_ALIASES = {"primordial": "none", "strong+electromagnetic": "strong+em", "strong+em+weak": "weak"}
_FALLBACK_KEY = "others"
_EXCEPT_SEPARATOR = " except "
_EXAMPLE = "{'Xi-': 0.5, 'Omega-': 1} or 'strong+em + 0.5 Xi- + 1 Omega-'"

# A convention's name, the text of a partial feed-down, or {weak parent: fraction}.
FeedDownLike = str | Mapping[Any, float]


class FeedDown(NamedTuple):
    """The decays that a yield includes. `str` gives the canonical text, which `parse_feed_down` inverts.

    `fractions` are pairs (weak parent, fraction), each of which also applies to the parent's antiparticle. They add
    that fraction of the whole decay chain of the parent's "strong+em" yield. `final_species` do not decay.
    """

    convention: str
    fractions: tuple[tuple[str, float], ...] = ()
    final_species: tuple[str, ...] = ()

    def __str__(self) -> str:
        terms = [f"{np.format_float_positional(fraction, trim='-')} {name}" for name, fraction in self.fractions]
        text = " + ".join([self.convention, *terms])
        return text + _EXCEPT_SEPARATOR + " ".join(self.final_species) if self.final_species else text


def _parse_single_name(text: Any, role: str) -> str:
    expression = parse_species(text)
    if expression.factors != (((expression.names[0], 1.0),),):
        raise InputError(f"{role} in feed_down must be one species, got {text!r}.")
    return expression.names[0]


def _parse_parent(text: Any) -> str:
    """Return the particle, never the antiparticle, of a weakly decaying pair. A PDG code is checked in the list."""
    name = _parse_single_name(text, "A weak parent")
    if name in ("K0S", "K0", "K0bar"):
        return "K0S"
    state = load_builtin_states().get(name)
    if name in (NET_BARYON, *LONG_LIVED_SPECIES) or (state and state.decay != "weak"):
        raise InputError(
            f"feed_down gives a fraction for {name}, which does not decay weakly near the collision. Name hyperons, "
            f"hypernuclei or K0S, as in {_EXAMPLE}."
        )
    is_antiparticle = (parse_pdg_code(name) or get_pdg_code(name)) < 0
    return get_antiparticle(name) if is_antiparticle else name


def _parse_fractions(items: list[tuple[Any, Any]]) -> tuple[tuple[str, float], ...]:
    fractions: dict[str, float] = {}
    for text, fraction in items:
        name = _parse_parent(text)
        if isinstance(fraction, bool) or not isinstance(fraction, Real) or not 0 <= float(fraction) <= 1:
            raise InputError(f"The feed-down fraction of {text} must be a number from 0 to 1, got {fraction!r}.")
        if fractions.setdefault(name, float(fraction)) != fraction:
            raise InputError(
                f"feed_down gives {name} two fractions, {fractions[name]:g} and {fraction}. A parent's fraction also "
                "applies to its antiparticle; give the antiparticle's daughter its own setting instead."
            )
    return tuple(sorted((name, fraction) for name, fraction in fractions.items() if fraction))


@lru_cache(maxsize=1024)
def _parse_text(text: str) -> FeedDown:
    setting, _, final_species = text.partition(_EXCEPT_SEPARATOR)
    convention, *cells = re.split(r"\+\s*([0-9.]+(?:[eE]-?[0-9]+)?)(?:\s*\*\s*|\s+)", setting)
    convention = "".join(convention.lower().split())
    convention = _ALIASES.get(convention, convention)
    if convention not in FEED_DOWNS and convention.startswith(DEFAULT_FEED_DOWN + "+"):
        raise InputError(f"Unknown feed-down {text!r}. Give each weak parent a fraction, as in {_EXAMPLE}.")
    check_choice("feed-down", convention if convention in FEED_DOWNS else text, FEED_DOWNS)
    if cells and convention != DEFAULT_FEED_DOWN:
        raise InputError(f"In the feed-down {text!r}, fractions of weak parents can be added only to 'strong+em'.")
    numbers = [float(cell) if cell.count(".") <= 1 and cell.strip(".") else cell for cell in cells[::2]]
    fractions = _parse_fractions(list(zip(map(str.strip, cells[1::2]), numbers, strict=True)))
    return FeedDown(convention, fractions, tuple(sorted(set(final_species.split()))))


def parse_feed_down(setting: FeedDownLike) -> FeedDown:
    """Validate one setting: a name in `FEED_DOWNS`, {weak parent: fraction}, or text like "strong+em + 0.5 Omega-"."""
    if isinstance(setting, Mapping):
        return FeedDown(DEFAULT_FEED_DOWN, _parse_fractions(list(setting.items())))
    if not isinstance(setting, str):
        choices = ", ".join(FEED_DOWNS)
        raise InputError(f"A feed-down must be one of {choices}, or fractions such as {_EXAMPLE}; got {setting!r}.")
    return _parse_text(str(setting))


def normalise_feed_down(setting: FeedDownLike) -> str:
    """Return the canonical text of one setting. It contains no slash or comma."""
    return str(parse_feed_down(setting))


def is_by_species(feed_down: object) -> bool:
    """Return whether `feed_down` maps species to settings, as opposed to being one setting."""
    return isinstance(feed_down, Mapping) and any(isinstance(value, str | Mapping) for value in feed_down.values())


@dataclass(frozen=True)
class FeedDownTable:
    """The canonical setting of each species, for calls that take one `feed_down` for many species."""

    default: str
    by_species: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_argument(cls, feed_down: FeedDownLike | Mapping[Any, FeedDownLike]) -> "FeedDownTable":
        """`feed_down` is one setting, or maps species, and "others" (by default "strong+em"), to settings."""
        if not (isinstance(feed_down, Mapping) and is_by_species(feed_down)):
            return cls(normalise_feed_down(feed_down))  # type: ignore[arg-type]
        settings = {
            key if key == _FALLBACK_KEY else _parse_single_name(key, "A key"): normalise_feed_down(setting)  # type: ignore[arg-type]
            for key, setting in feed_down.items()
        }
        return cls(settings.pop(_FALLBACK_KEY, DEFAULT_FEED_DOWN), tuple(sorted(settings.items())))

    def get_setting(self, terms: Terms) -> str:
        """Return the setting of a sum: that of its members, else of their antiparticles, else the default."""
        if not self.by_species:
            return self.default
        by_species = {get_antiparticle(name): setting for name, setting in self.by_species} | dict(self.by_species)
        settings = {by_species[name] for name, _ in terms if name in by_species}
        if len(settings) > 1:
            raise InputError(f"feed_down has different settings for the members of a sum: {', '.join(dict(terms))}.")
        return settings.pop() if settings else self.default

    def __str__(self) -> str:
        entries = [f"{setting} for {name}" for name, setting in self.by_species]
        return "; ".join([*entries, f"{self.default} for {_FALLBACK_KEY}"]) if entries else self.default
