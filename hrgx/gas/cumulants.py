"""Cumulants of signed sums of final species: the statistics of decay chains and of a binomial acceptance.

Arrays of cumulants and of raw moments hold the orders 1 to 4 on their last axis. Independent counts add their
cumulants, and alternative channels add their moments, weighted by the branching ratios.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.gas.bulk import require_fluctuations
from hrgx.gas.catalog import FrozenCatalog
from hrgx.gas.labels import build_template, parse_expression, parse_single_species
from hrgx.gas.options import GasOptions, build_system
from hrgx.gas.parameters import get_input_names
from hrgx.gas.responses import GasResponse
from hrgx.hadrons import FeedDownTable, count_channel_products
from hrgx.hadrons.names import KAON_MIXTURES, NET_BARYON
from hrgx.labels import build_attributes, build_variable
from hrgx.physics.cumulants import MAX_ORDER, convert_to_cumulants, convert_to_moments
from hrgx.physics.definitions import OutputWeights
from hrgx.physics.evaluator import CumulantEvaluator

ORDERS = np.arange(1, MAX_ORDER + 1)
_NEUTRAL_KAONS = ("K0", "K0bar")


class CountedSum(NamedTuple):
    """A sum of species after `feed_down`. Each member is a name, its weight, and the probability of detecting it."""

    members: tuple[tuple[str, float, float], ...]
    feed_down: str


def _compute_binomial_cumulants(weight: Array | float, probability: float) -> Array:
    return convert_to_cumulants(probability * np.asarray(weight)[..., None] ** ORDERS)


def _average_pair(first: Array, second: Array) -> Array:
    """Return the cumulants of a count that has either of two sets of cumulants, with equal probability."""
    return convert_to_cumulants((convert_to_moments(first) + convert_to_moments(second)) / 2)


class _DecayChains:
    """The distribution of the count that each hadron of `catalog` adds to `counted`."""

    def __init__(self, catalog: FrozenCatalog, counted: CountedSum) -> None:
        self.indices = {name: index for index, name in enumerate(catalog.names)}
        self.parent, self.branching = catalog.quantum.parent, catalog.quantum.branching
        has_parent = np.isin(catalog.dataset["parent"].values, catalog.names)
        self.products = count_channel_products(catalog.dataset, counted.feed_down)[has_parent]
        daughters = [text.split() for text in catalog.dataset["daughters"].values[has_parent].tolist()]
        self.kaons = [self.indices[name] for name in _NEUTRAL_KAONS if name in self.indices]

        # The neutral kaons mix at random, whereas `products` holds mean numbers for them.
        is_mixing = np.isin(self.parent, self.kaons) & np.array([names == ["K0S"] for names in daughters], bool)
        self.k0s_products = self.products[is_mixing].max(0, initial=0.0)
        self.products[is_mixing] = 0
        self.is_open = self.products.any(1)
        unlisted = [name for name in KAON_MIXTURES if name not in self.indices]
        self.mixture_counts = self.is_open * np.array([sum(map(names.count, unlisted)) for names in daughters], float)
        self.mixture_counts *= ~np.isin(self.parent, self.kaons)
        self.products[:, self.kaons] -= self.mixture_counts[:, None] / 2

        # A hadron counts whether or not it decays, except that the net baryon number passes to its daughters.
        self.direct, self.undecayed = np.zeros((2, len(catalog.names), MAX_ORDER))
        self.mixtures = dict.fromkeys(KAON_MIXTURES, np.zeros(MAX_ORDER))
        for name, weight, probability in counted.members:
            weights = catalog.get_weights(name)
            if name in KAON_MIXTURES:
                self.mixtures[name] = _compute_binomial_cumulants(weight, probability)
                weights = 1.0 * (np.array(catalog.names) == name)
            target = self.undecayed if name == NET_BARYON else self.direct
            target += _compute_binomial_cumulants(weight * weights, probability)

    def _compute_mixing_cumulants(self, cumulants: Array) -> Array:
        """Return those of the count that a neutral kaon adds by turning into K0S or K0L."""
        decay_cumulants = np.zeros(MAX_ORDER)
        if self.k0s_products.any() and self.is_open[self.parent == self.indices.get("K0S", -1)].any():
            decay_cumulants = cumulants[self.indices["K0S"]] - self.direct[self.indices["K0S"]]
        elif self.k0s_products.any():
            moments = np.zeros(MAX_ORDER)
            for pair in (("pi+", "pi-"), ("pi0", "pi0")):
                if pions := [self.indices[name] for name in pair if name in self.indices]:
                    branching = self.k0s_products[pions[0]] / pions.count(pions[0])
                    moments += branching * convert_to_moments(cumulants[pions].sum(0))
            decay_cumulants = convert_to_cumulants(moments)
        return _average_pair(self.mixtures["K0S"] + decay_cumulants, self.mixtures["K0L"])

    def _compute_moments(self, cumulants: Array) -> tuple[Array, Array]:
        """Return the moments of each undecayed hadron, and the change by each channel, given those of the daughters."""
        direct = self.direct.copy()
        direct[self.kaons] += self._compute_mixing_cumulants(cumulants)
        kaon_cumulants = [cumulants[index] for index in self.kaons] + [np.zeros(MAX_ORDER)] * 2
        daughters = self.products @ cumulants + self.mixture_counts[:, None] * _average_pair(*kaon_cumulants[:2])
        undecayed = convert_to_moments(direct + self.undecayed)
        decayed = convert_to_moments(direct[self.parent] + daughters)
        return undecayed, self.is_open[:, None] * (decayed - undecayed[self.parent])

    def compute_weights(self) -> tuple[Array, Array]:
        """Return the moments by species and by channel, as in `OutputWeights`. Each pass adds one generation."""
        cumulants = np.zeros_like(self.direct)
        for _ in range(len(cumulants) + 2):
            by_species, by_channel = self._compute_moments(cumulants)
            moments = by_species.copy()
            np.add.at(moments, self.parent, self.branching[:, None] * by_channel)
            previous, cumulants = cumulants, convert_to_cumulants(moments)
            if np.array_equal(previous, cumulants):
                break
        return by_species, by_channel


@dataclass(frozen=True)
class CumulantResponse(GasResponse):
    """The cumulants in fm^-3 of each of `sums`, with the order varying fastest."""

    sums: tuple[CountedSum, ...]

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(f"C{order} [{index}]" for index in range(len(self.sums)) for order in ORDERS)

    def _build_state(self) -> Any:
        weights = [_DecayChains(self.options.system_catalog, counted).compute_weights() for counted in self.sums]
        moments = OutputWeights(*map(np.hstack, zip(*weights, strict=True)))
        return CumulantEvaluator(build_system(self.options), self.inputs, moments)


def parse_acceptance(options: GasOptions, acceptance: Any) -> float | tuple[tuple[str, float], ...]:
    """Return one probability for all species, or pairs of a species and its probability."""
    for name, probability in (acceptance if isinstance(acceptance, Mapping) else {None: acceptance}).items():
        if isinstance(probability, bool) or not isinstance(probability, Real) or not 0 <= float(probability) <= 1:
            argument = "acceptance" if name is None else f"acceptance[{name!r}]"
            raise InputError(f"{argument} must be a probability between 0 and 1, got {probability!r}.")
    if not isinstance(acceptance, Mapping):
        return float(acceptance)
    pairs = [(parse_single_species(options, name, "acceptance"), float(value)) for name, value in acceptance.items()]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"acceptance names a species twice among {list(acceptance)}.")
    return tuple(sorted(pairs))


@lru_cache(maxsize=32)
def get_cumulant_response(
    options: GasOptions,
    texts: tuple[str, ...],
    feed_down: FeedDownTable,
    acceptance: float | tuple[tuple[str, float], ...],
) -> CumulantResponse:
    """Return the response for the sums `texts`, with the result of `parse_acceptance`."""
    require_fluctuations(options, "Cumulants")
    probabilities, default = ({}, acceptance) if isinstance(acceptance, float) else (dict(acceptance), 1.0)
    sums = []
    for text in texts:
        expression = parse_expression(options, text)
        if expression.denominator_factors or expression.is_product:
            raise InputError(f"cumulants takes sums such as 'p - pbar', got {text!r}. Divide the results instead.")
        terms = expression.numerator
        if len(terms) > 1 and NET_BARYON in dict(terms):
            raise InputError(f"cumulants takes {NET_BARYON} alone, not in the sum {text!r}.")
        setting = options.catalog.get_sum_feed_down(terms, feed_down.get_setting(terms))
        options.catalog.check_decays(expression.names, setting)
        sums.append(CountedSum(tuple((*term, probabilities.get(term[0], default)) for term in terms), setting))
    if unused := set(probabilities) - {name for counted in sums for name, _, _ in counted.members}:
        raise InputError(f"acceptance names {min(unused)}, which is in none of the sums {list(texts)}.")
    return CumulantResponse(options, get_input_names(options), tuple(sums))


@lru_cache(maxsize=32)
def get_cumulant_template(texts: tuple[str, ...], is_scalar: bool, feed_down: FeedDownTable) -> xr.DataArray:
    """Return the layout of the cumulants at one point, for `Grid.to_array`."""
    attrs = build_attributes("cumulant per volume", "fm^-3") | {"feed_down": str(feed_down)}
    template = build_template(texts, is_scalar, "cumulant", attrs).expand_dims({"order": MAX_ORDER}, axis=-1)
    return template.assign_coords(order=build_variable("order", ORDERS, "order of the cumulant"))
