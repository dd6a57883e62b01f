"""The `Model` protocol for a gas, as a base class of `HRG` so that it stays out of the API reference."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from hrgx.data.observations import Datum
from hrgx.data.schema import is_lattice
from hrgx.errors import InputError
from hrgx.gas.frozen_species import select_short_lived
from hrgx.gas.observables import OBSERVABLES, LatticeObservable, YieldObservable
from hrgx.gas.observables.yields import DEFAULT_FEED_DOWN
from hrgx.gas.options import GasOptions
from hrgx.gas.parameters import get_input_names, get_parameter_specs
from hrgx.gas.responses import SolvedResponse
from hrgx.hadrons import NUCLEI, normalise_feed_down
from hrgx.models.observable import Binning, Observable
from hrgx.models.parameters import ParameterSpec, Setting
from hrgx.models.protocol import OutputSelection, SerialisedModel
from hrgx.response import Response


@dataclass(frozen=True, init=False, repr=False)
class GasModel:
    _options: GasOptions

    @property
    def parameter_specs(self) -> Mapping[str, ParameterSpec]:
        return get_parameter_specs(self._options)

    def get_observable(self, datum: Datum) -> Observable:
        return next(observable for observable in OBSERVABLES if observable.accepts_datum(datum))(self._options)

    def adapt_to_data(self, data: Sequence[Datum]) -> Self:
        """Add the light nuclei if `data` need one that the hadron list lacks."""
        catalog = self._options.catalog
        yields = [catalog.parse_expression(d.name) for d in data if isinstance(self.get_observable(d), YieldObservable)]
        names = {name for expression in yields for name in expression.names}
        if all(name in catalog.names for name in names & set(NUCLEI)):
            return self
        return self._replace_options(catalog=catalog.with_nuclei)

    def adapt_to_parameters(self, names: Collection[str]) -> Self:
        """Return the gas that takes the parameters `names`: with N_cc among them, one that solves for gamma_c."""
        if "N_cc" in names and not self._options.charm_balance:
            return self._replace_options(charm_balance=True)
        return self

    def _replace_options(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        object.__setattr__(changed, "_options", replace(self._options, **changes))
        return changed

    def _find_resonances(self, datum: Datum) -> set[str]:
        """Return the short-lived resonances that `datum` counts and the hadron list has."""
        catalog = self._options.catalog
        try:
            names = set() if datum.is_lattice else set(catalog.parse_expression(datum.name).names)
        except InputError:  # a datum that is not fitted need not be in the list
            return set()
        return names & set(np.array(catalog.names)[select_short_lived(catalog, self._options.frozen_width)].tolist())

    def select_fitted(self, data: Sequence[Datum]) -> tuple[Datum, ...]:
        """Return `data`, in which partial equilibrium marks the short-lived resonances as fitted.

        A ratio stays unfitted if its resonance has a yield in the same bin, since both come from one measurement.
        """
        if not self._options.partial_equilibrium:
            return tuple(data)
        resonances = {d: {(d.system, d.centrality, name) for name in self._find_resonances(d)} for d in data}
        catalog = self._options.catalog
        ratios = {d for d in data if resonances[d] and catalog.parse_expression(d.name).denominator_factors}
        with_yield = {key for datum in data if datum not in ratios for key in resonances[datum]}
        promoted = {d for d in data if resonances[d] and not (d in ratios and resonances[d] & with_yield)}
        return tuple(datum._replace(fitted=True) if datum in promoted else datum for datum in data)

    def resolve_names(self, names: Sequence[str] | None) -> list[str]:
        names = self._options.catalog.names if names is None else list(map(str, names))
        return [self.get_observable(Datum(name)).normalise_name(name) for name in names]

    def build_response(self, outputs: OutputSelection = None, feed_down: str | None = None) -> Response:
        """Return the response that a fit to the data `outputs`, or to those species, evaluates."""
        if outputs is None:
            raise InputError("A gas needs outputs=, such as outputs=['pi+', 'p'] or outputs=data.")
        if isinstance(outputs, list | tuple) and any(isinstance(item, xr.Dataset) for item in outputs):
            raise InputError("outputs takes one Dataset, got a list. Make one design for each.")
        if not isinstance(outputs, xr.Dataset):
            setting = normalise_feed_down(feed_down or DEFAULT_FEED_DOWN)
            species = {(name, setting) for name in np.ravel(np.array(outputs, object))}
        elif feed_down is not None:
            raise InputError("The data state their own feed-down, so omit feed_down=.")
        elif is_lattice(outputs):
            names, temperatures = (np.ravel(outputs[dim]).tolist() for dim in ("observable", "temperature"))
            pairs = [(name, float(T)) for name in names for T in temperatures]
            return LatticeObservable(self._options).build_response(pairs)[0]
        elif not {"species", "feed_down", "fitted"} <= set(outputs.variables):
            raise InputError("outputs must be yields or lattice data, as open_dataset returns them.")
        else:
            columns = xr.broadcast(outputs["species"], outputs["feed_down"], outputs["value"], outputs["fitted"])
            rows = zip(*map(np.ravel, columns), strict=True)
            species = {(name, setting) for name, setting, value, is_fitted in rows if is_fitted and not np.isnan(value)}
        if not (data := [Datum(str(name), feed_down=str(setting)) for name, setting in species]):
            raise InputError("The design has no outputs. Name some species, or pass data that hold fitted values.")
        observable, binning = YieldObservable(self.adapt_to_data(data)._options), Binning({"": {"": 1.0}})
        expansions = filter(None, (observable.expand_datum(datum, binning) for datum in data))
        return observable.build_response([term.output for expansion in expansions for term in expansion.terms])[0]

    def build_solved_response(self) -> Response:
        return SolvedResponse(self._options, get_input_names(self._options))

    def require_range(self, name: str, setting: Setting) -> None:
        """Any range is valid: points at which the gas is undefined have zero probability."""

    def serialise_model(self) -> SerialisedModel:
        return SerialisedModel(self._options.to_settings(), self._options.catalog.text)
