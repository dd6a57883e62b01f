"""Models that consist of one response, whose outputs are matched to the data by name."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from hrgx.arrays import Array
from hrgx.data.observations import Datum
from hrgx.errors import InputError, check_choice
from hrgx.hadrons import parse_species
from hrgx.models.observable import Binning, Expansion, Observable, Term
from hrgx.models.parameters import ParameterSpec, Region, Scope, Setting
from hrgx.models.protocol import OutputSelection
from hrgx.response import Response
from hrgx.units import get_quantity


@dataclass(frozen=True)
class OutputObservable(Observable):
    """A named output of `response`. A lattice datum is matched to the output "<name> <temperature>"."""

    response: Response

    def expand_datum(self, datum: Datum, binning: Binning) -> Expansion | None:
        if binning.sequential:
            raise InputError("Sequential freeze-out needs an hrgx.HRG as the model.")
        output = f"{datum.name} {datum.temperature:g}" if datum.is_lattice else datum.name
        check_choice("output of the model", output, self.response.outputs)
        weights = {"": 1.0} if datum.is_lattice else binning.weights.get(datum.centrality, {})
        terms = tuple(Term(Region(label), output, weight) for label, weight in weights.items())
        return Expansion(terms) if terms else None

    def build_response(self, outputs: Sequence[Hashable]) -> tuple[Response, Sequence[Hashable]]:
        return self.response, self.response.outputs

    def is_positive(self, datum: Datum) -> bool:
        """Only yields have a feed-down. Other measurements may have any sign."""
        return bool(datum.feed_down) and parse_species(datum.name).is_positive


class ResponseModel(ABC):
    """Implements `Model` for a subclass that is itself a `Response`."""

    solved: tuple[str, ...] = ()

    def __init__(self, defaults: Mapping[str, Setting], shared: Collection[str], outputs: Sequence[str]) -> None:
        self.inputs, self.outputs = tuple(defaults), tuple(outputs)
        self.parameter_specs = {}
        for name, default in defaults.items():
            quantity, scope = get_quantity(name, is_user_model=True), Scope.GLOBAL if name in shared else Scope.PER_BIN
            is_length = quantity.units == "fm"
            spec = ParameterSpec(quantity, scope, default, non_negative=is_length, log_scale=is_length)
            self.parameter_specs[name] = spec

    @abstractmethod
    def __call__(self, points: Array, /) -> Array: ...

    def get_observable(self, datum: Datum) -> Observable:
        return OutputObservable(self)

    def adapt_to_data(self, data: Sequence[Datum]) -> "ResponseModel":
        return self

    def resolve_names(self, names: Sequence[str] | None) -> list[str]:
        for name in names or ():
            check_choice("output of the model", name, self.outputs)
        return list(self.outputs if names is None else names)

    def build_response(self, outputs: OutputSelection = None, feed_down: str | None = None) -> Response:
        if outputs is not None or feed_down is not None:
            raise InputError(f"outputs= and feed_down= apply to an hrgx.HRG only; {self!r} has outputs of its own.")
        return self

    def build_solved_response(self) -> Response:
        raise NotImplementedError

    def require_range(self, name: str, setting: Setting) -> None:
        return None

    def serialise_model(self) -> None:
        return None
