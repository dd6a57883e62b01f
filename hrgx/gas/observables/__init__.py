"""The kinds of data that a gas predicts. To add one, write a module like these and list it in `OBSERVABLES`."""

from hrgx.gas.observables.base import GasObservable
from hrgx.gas.observables.lattice import LatticeObservable
from hrgx.gas.observables.yields import YieldObservable

# A datum belongs to the first that accepts it.
OBSERVABLES: list[type[GasObservable]] = [LatticeObservable, YieldObservable]
