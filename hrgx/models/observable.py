"""The `Observable` interface: how one kind of datum is predicted from the outputs of a model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from math import nan
from typing import ClassVar, NamedTuple

from hrgx.data.bins import find_finest_bins
from hrgx.data.observations import Datum
from hrgx.models.parameters import Region
from hrgx.response import Response

FreezeoutGroups = tuple[tuple[str, tuple[str, ...]], ...]  # the name and the species of each


class Binning(NamedTuple):
    """How the data of a fit map to regions."""

    weights: Mapping[str, Mapping[str, float]]  # for each published bin, the weight of each fitted bin in it
    sequential: bool | FreezeoutGroups = False

    @classmethod
    def from_data(cls, data: Sequence[Datum], sequential: bool | FreezeoutGroups) -> "Binning":
        weights: dict[str, dict[str, float]] = {}
        for system in dict.fromkeys(datum.system for datum in data if not datum.is_lattice):
            system_data = [datum for datum in data if datum.system == system and not datum.is_lattice]
            edges = {datum.centrality: datum.edges or (nan, nan) for datum in system_data}
            fitted_edges = {datum.centrality: edges[datum.centrality] for datum in system_data if datum.fitted}
            finest, fitted_weights = find_finest_bins(fitted_edges)
            weights |= {label: fitted_weights[label] for label in finest} | fitted_weights
            # Data that are not fitted may lie in further wide bins, but must not refine the fitted bins.
            for label in (label for label in edges if label not in fitted_edges):
                new_weights = find_finest_bins({name: edges[name] for name in (*finest, label)})[1]
                if label in new_weights and set(new_weights[label]) <= set(finest):
                    weights[label] = new_weights[label]
        return cls(weights, sequential)


class Term(NamedTuple):
    """`weight` times one output of the observable's response, in one region."""

    region: Region
    output: Hashable
    weight: float = 1.0
    indirect_inputs: tuple[str, ...] = ()  # model inputs that affect the output too weakly for it to determine them


class Expansion(NamedTuple):
    """A datum as a sum of terms, times further sums with the exponent 1 or -1."""

    numerator: tuple[Term, ...]
    factors: tuple[tuple[tuple[Term, ...], int], ...] = ()
    even_inputs: tuple[str, ...] = ()  # model inputs whose signs charge conjugation flips, if it preserves the datum

    @property
    def terms(self) -> tuple[Term, ...]:
        return sum((terms for terms, _ in self.factors), self.numerator)

    @property
    def volume_power(self) -> int:
        """1 for a yield, 0 for a ratio."""
        return 1 + sum(exponent for _, exponent in self.factors)

    @property
    def regions(self) -> set[Region]:
        return {term.region for term in self.terms}


class Observable(ABC):
    """One kind of datum of one model. Instances are hashable, and data with equal observables share a response."""

    # Predicted from the parameters of centrality bins, with errors that scale with the value and the fit's likelihood.
    # Other data depend on global parameters only, and are always Gaussian.
    is_binned: ClassVar[bool] = True
    # The outputs are densities, to be multiplied by the volume of their region.
    is_extensive: ClassVar[bool] = True

    @abstractmethod
    def expand_datum(self, datum: Datum, binning: Binning) -> Expansion | None:
        """Return the terms of `datum`, or None if the fitted bins do not tile its bin."""

    @abstractmethod
    def build_response(self, outputs: Sequence[Hashable]) -> tuple[Response, Sequence[Hashable]]:
        """Return a response that gives at least the `outputs` of some terms, and its outputs in column order."""

    def normalise_name(self, name: str) -> str:
        return name

    def is_positive(self, datum: Datum) -> bool:
        """Whether the true value is above zero for all parameters, so that a likelihood may take its logarithm."""
        return False

    def get_offset_name(self, output: Hashable) -> str | None:
        """Return the label of the model error that scales `output`. Outputs with one label share one offset."""
        return None


class ExpandedDatum(NamedTuple):
    observable: Observable
    expansion: Expansion

    @property
    def needs_volume(self) -> bool:
        """False for a ratio within one region, from which the volume cancels."""
        expansion = self.expansion
        return self.observable.is_extensive and (expansion.volume_power != 0 or len(expansion.regions) > 1)

    @property
    def offset_names(self) -> set[str]:
        return set(filter(None, (self.observable.get_offset_name(term.output) for term in self.expansion.terms)))
