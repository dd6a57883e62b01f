"""Sums, means, products and ratios of species, and their canonical text."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hrgx.errors import InputError
from hrgx.hadrons.names import NET_BARYON, format_symbol

Terms = tuple[tuple[str, float], ...]  # a weighted sum, as (species, weight) pairs


@dataclass(frozen=True)
class Expression:
    """A product of weighted sums of species, divided by another. `is_even` means invariant under charge conjugation.

    A yield has one numerator factor and no denominator factor; a ratio has one of each.
    """

    numerator_factors: tuple[Terms, ...]
    denominator_factors: tuple[Terms, ...] = ()
    is_even: bool = False

    @classmethod
    def from_name(cls, name: str) -> "Expression":
        """Return the yield of the single species `name`, without parsing it."""
        return cls((((name, 1.0),),))

    @property
    def factors(self) -> tuple[Terms, ...]:
        """The factors of the numerator, then those of the denominator."""
        return self.numerator_factors + self.denominator_factors

    @property
    def names(self) -> tuple[str, ...]:
        """The distinct species in all factors."""
        return tuple(dict.fromkeys(name for terms in self.factors for name, _ in terms))

    @property
    def is_product(self) -> bool:
        """Whether the numerator or the denominator has several factors."""
        return len(self.numerator_factors) > 1 or len(self.denominator_factors) > 1

    @property
    def is_positive(self) -> bool:
        """Whether the value is positive at all potentials, unlike a net yield."""
        return all(weight > 0 and name != NET_BARYON for terms in self.factors for name, weight in terms)

    @property
    def volume_power(self) -> int:
        """The power of the volume that the value is proportional to: 1 for a yield, 0 for a ratio."""
        return len(self.numerator_factors) - len(self.denominator_factors)

    @property
    def numerator(self) -> Terms:
        """The terms of a yield, or of the numerator of a ratio. Raises InputError for a product."""
        return self._get_single_factor(self.numerator_factors)

    @property
    def denominator(self) -> Terms:
        """The terms of the denominator of a ratio; empty for a yield. Raises InputError for a product."""
        return self._get_single_factor(self.denominator_factors)

    @property
    def label(self) -> str:
        """The canonical text, which `parse_species` parses to the same expression."""
        return self._format_text(str, " ", " * ")

    @property
    def symbol(self) -> str:
        """Matplotlib mathtext without dollar signs."""
        return self._format_text(format_symbol, r"\,", r" \cdot ")

    def __str__(self) -> str:
        return self.label

    def _get_single_factor(self, factors: tuple[Terms, ...]) -> Terms:
        if self.is_product:
            raise InputError(f"{self.label} is a product of yields, but this call takes only sums and their ratios.")
        return factors[0] if factors else ()

    def _format_text(self, format_name: Callable[[str], str], space: str, times: str) -> str:
        def format_factor(terms: Terms) -> str:
            text = _format_sum(terms, format_name, space)
            return text if len(self.factors) == 1 or (len(terms) == 1 and terms[0][1] == 1) else f"({text})"

        numerator = times.join(map(format_factor, self.numerator_factors))
        denominator = times.join(map(format_factor, self.denominator_factors))
        if len(self.denominator_factors) > 1:
            return f"{numerator} / ({denominator})"
        return f"{numerator} / {denominator}" if denominator else numerator


def _format_sum(terms: Terms, format_name: Callable[[str], str], space: str) -> str:
    magnitude = abs(terms[0][1])
    divisor = round(1 / magnitude) if magnitude < 1 else 1
    if divisor > 1 and all(abs(weight) == 1 / divisor for _, weight in terms):
        dividend = _format_sum(tuple((name, weight / magnitude) for name, weight in terms), format_name, space)
        return f"({dividend})/{divisor}" if len(terms) > 1 else f"{dividend}/{divisor}"
    text = ""
    for name, weight in terms:
        factor = "" if abs(weight) == 1 else np.format_float_positional(abs(weight), trim="-") + space
        text += (" + " if weight > 0 else " - ") + factor + format_name(name)
    return text.removeprefix(" + ")
