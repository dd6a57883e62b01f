"""The feed-down with which one call predicts each species, common to all fits of a result."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.data import resolve_feed_down
from hrgx.data.observations import Datum
from hrgx.errors import InputError
from hrgx.gas.model import HRG
from hrgx.gas.observables import YieldObservable
from hrgx.hadrons import Expression, FeedDownTable, parse_species
from hrgx.hadrons.expressions import Terms
from hrgx.hadrons.feed_down_settings import DEFAULT_FEED_DOWN
from hrgx.labels import build_variable
from hrgx.models.protocol import Model

FeedDownArgument = str | Mapping[Any, Any] | None


class Part(NamedTuple):
    """A factor of a prediction that one datum can represent."""

    name: str
    feed_down: str
    exponent: int = 1


def _merge_settings(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the setting of each name; the default for one that has several."""
    settings: dict[str, str] = {}
    conflicts = {name for name, setting in pairs if settings.setdefault(name, setting) != setting}
    return settings | dict.fromkeys(conflicts, DEFAULT_FEED_DOWN)


def _list_measurements(result: xr.Dataset) -> list[tuple[str, str]]:
    """Return the distinct pairs of name and feed-down in all fits of `result`."""
    if "measured_feed_down" in result.attrs:  # a freeze-out curve
        return [(name, setting) for name, setting in json.loads(result.attrs["measured_feed_down"])]
    if "datum_name" not in result.coords:
        return []
    settings = result["feed_down"].variable.transpose(..., "datum").values
    names = np.broadcast_to(result["datum_name"].values, settings.shape)
    pairs = dict.fromkeys(zip(names.ravel().tolist(), settings.ravel().tolist(), strict=True))
    return [(name, setting) for name, setting in pairs if isinstance(setting, str) and setting]


def serialise_measurements(result: xr.Dataset) -> dict[str, str]:
    """Return the attributes with which a freeze-out curve keeps the convention of `result`."""
    return {"measured_feed_down": json.dumps(_list_measurements(result))}


@dataclass(frozen=True)
class FeedDownConvention:
    """`overrides` are the settings of whole expressions, which take precedence over those of their members."""

    table: FeedDownTable
    overrides: Mapping[str, str]
    is_requested: bool

    @classmethod
    def from_measurements(
        cls, measurements: Sequence[tuple[str, str]], requested: FeedDownArgument, names: Iterable[str]
    ) -> "FeedDownConvention":
        """Return the `requested` convention for `names`, by default that of `measurements` (name, feed-down).

        A species takes the setting with which it was measured, else that of a sum or ratio that holds it, else that of
        its antiparticle. Where measurements differ, it takes "strong+em".
        """
        if isinstance(requested, str) and "/" in requested:  # one setting for each side of a ratio
            return cls(FeedDownTable(DEFAULT_FEED_DOWN), dict.fromkeys(names, requested), True)
        if requested:
            return cls(FeedDownTable.from_argument(requested), {}, True)
        members = []
        for name, setting in measurements:
            expression = parse_species(name)
            sides = expression.numerator_factors, expression.denominator_factors
            for factors, side_setting in zip(sides, resolve_feed_down(name, setting), strict=True):
                members += [(member, side_setting) for terms in factors for member, _ in terms]
        measured = _merge_settings(measurements)
        by_species = {name: measured.get(name, setting) for name, setting in _merge_settings(members).items()}
        return cls(FeedDownTable(DEFAULT_FEED_DOWN, tuple(by_species.items())), measured, False)

    def _get_sum_setting(self, terms: Terms) -> str:
        try:
            return self.table.get_setting(terms)
        except InputError:
            if self.is_requested:
                raise
            return DEFAULT_FEED_DOWN

    def split_expression(self, name: str, expression: Expression) -> list[Part]:
        """Return the parts whose product is `name`: one, unless the factors on one side differ in feed-down."""
        if name in self.overrides:
            return [Part(name, self.overrides[name])]
        sides = filter(None, (expression.numerator_factors, expression.denominator_factors))
        parts = [
            [Part(Expression((terms,)).label, self._get_sum_setting(terms), exponent) for terms in factors]
            for factors, exponent in zip(sides, (1, -1), strict=False)
        ]
        if any(part.feed_down != side[0].feed_down for side in parts for part in side):
            return [part for side in parts for part in side]
        return [Part(name, " / ".join(dict.fromkeys(side[0].feed_down for side in parts)))]


def _is_yield(gas: HRG, name: str) -> bool:
    return isinstance(gas.get_observable(Datum(name)), YieldObservable)


def resolve_parts(
    result: xr.Dataset, model: Model, names: Sequence[str], requested: FeedDownArgument
) -> dict[str, list[Part]]:
    """Return the parts of each of `names`, for a result or a freeze-out curve of `model`."""
    if not isinstance(model, HRG):
        if requested:
            raise InputError("feed_down applies to an hrgx.HRG only, but this result was made with your own model.")
        return {name: [Part(name, "")] for name in names}
    measurements = [(name, setting) for name, setting in _list_measurements(result) if _is_yield(model, name)]
    convention = FeedDownConvention.from_measurements(measurements, requested, names)
    listed_names, parts = set(model.resolve_names(None)), {name: [Part(name, "")] for name in names}
    for name in (name for name in names if _is_yield(model, name)):
        expression = Expression.from_name(name) if name in listed_names else parse_species(name)
        parts[name] = convention.split_expression(name, expression)
    return parts


def multiply_parts(parts: Mapping[str, Sequence[Part]], values: Array) -> Array:
    """Map `values` (all parts in order, ...) to their products (names, ...)."""
    exponents = [part.exponent for item in parts.values() for part in item]
    if len(exponents) == len(parts):
        return values
    starts = np.cumsum([0, *map(len, parts.values())])[:-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.multiply.reduceat((values.T**exponents).T, starts)


def label_feed_down(parts: Mapping[str, Sequence[Part]]) -> xr.Variable:
    """Return the coordinate `feed_down` along species."""
    labels = [
        " / ".join(" * ".join(part.feed_down for part in side) for _, side in groupby(item, lambda part: part.exponent))
        for item in parts.values()
    ]
    return build_variable("species", labels, "decays that the prediction includes")
