"""Yields after feed-down, and their sums, means and ratios."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from hrgx.data import resolve_feed_down
from hrgx.data.observations import Datum
from hrgx.gas.catalog import FrozenCatalog
from hrgx.gas.observables.base import GasObservable
from hrgx.gas.responses import POTENTIALS, get_density_response
from hrgx.hadrons.expressions import Terms
from hrgx.hadrons.names import NET_BARYON
from hrgx.models.observable import Binning, Expansion, FreezeoutGroups, Term
from hrgx.models.parameters import Region
from hrgx.response import Response

DEFAULT_FEED_DOWN = "strong+em"


@lru_cache(maxsize=4096)
def _is_strange(catalog: FrozenCatalog, name: str) -> bool:
    """Open strangeness, or hidden as in the phi; the strange content of the eta does not count."""
    hadrons = catalog.quantum
    return bool(((hadrons.charges[:, 2] != 0) | (hadrons.strange_quarks > 1.5))[catalog.get_weights(name) != 0].all())


@lru_cache(maxsize=4096)
def _get_particle_name(catalog: FrozenCatalog, name: str) -> str:
    """Return the name of the particle for its antiparticle, and any other `name` unchanged."""
    if name not in catalog.names:
        return name
    codes = catalog.dataset["pdg"].values.tolist()
    code = codes[catalog.names.index(name)]
    return catalog.names[codes.index(-code)] if code < 0 and -code in codes else name


def _assign_freezeout(name: str, is_strange: bool, sequential: bool | FreezeoutGroups) -> str:
    if isinstance(sequential, tuple):
        return next((group for group, members in sequential if name in members), "others")
    return ("strange" if is_strange else "non-strange") if sequential else ""


class YieldObservable(GasObservable):
    """Its outputs are pairs (species, feed-down)."""

    @staticmethod
    def accepts_datum(datum: Datum) -> bool:
        return True

    def expand_datum(self, datum: Datum, binning: Binning) -> Expansion | None:
        if datum.centrality not in binning.weights:
            return None
        catalog = self.options.catalog
        expression, feed_downs = catalog.parse_expression(datum.name), resolve_feed_down(datum.name, datum.feed_down)

        def expand_sum(members: Terms, feed_down: str) -> tuple[Term, ...]:
            terms, feed_down = [], catalog.get_sum_feed_down(members, feed_down)
            for name, weight in members:
                is_strange = _is_strange(catalog, name)
                freezeout = _assign_freezeout(name, is_strange, binning.sequential)
                output = name, "none" if name == NET_BARYON else feed_down
                indirect_inputs = () if is_strange else ("mu_S",)  # which acts only through decays
                for label, bin_weight in binning.weights[datum.centrality].items():
                    terms.append(Term(Region(label, freezeout), output, weight * bin_weight, indirect_inputs))
            return tuple(terms)

        factors = [(expand_sum(members, feed_downs[0]), 1) for members in expression.numerator_factors]
        factors += [(expand_sum(members, feed_downs[1]), -1) for members in expression.denominator_factors]
        return Expansion(factors[0][0], tuple(factors[1:]), POTENTIALS if expression.is_even else ())

    def build_response(self, outputs: Sequence[Any]) -> tuple[Response, Sequence[Hashable]]:
        columns = tuple(sorted(set(outputs)))
        return get_density_response(self.options, columns), columns

    def normalise_name(self, name: str) -> str:
        return self.options.catalog.parse_expression(name).label

    def is_positive(self, datum: Datum) -> bool:
        return self.options.catalog.parse_expression(datum.name).is_positive

    def get_offset_name(self, output: Any) -> str | None:
        """A particle and its antiparticle share an offset, with any feed-down. Baryon number is conserved exactly."""
        return None if output[0] == NET_BARYON else _get_particle_name(self.options.catalog, output[0])
