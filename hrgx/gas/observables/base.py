"""The base class of the observables of a gas."""

from abc import abstractmethod
from dataclasses import dataclass

from hrgx.data.observations import Datum
from hrgx.gas.options import GasOptions
from hrgx.models.observable import Observable


@dataclass(frozen=True)
class GasObservable(Observable):
    options: GasOptions

    @staticmethod
    @abstractmethod
    def accepts_datum(datum: Datum) -> bool: ...
