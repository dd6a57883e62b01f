"""The bulk observables of a gas: thermodynamics, susceptibilities and their ratios."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.errors import InputError, build_unknown_name_error
from hrgx.gas.options import GasOptions, build_system
from hrgx.gas.responses import GasResponse
from hrgx.physics.definitions import CHARGES, HBAR_C, KINETIC_THERMODYNAMICS, THERMODYNAMICS, Evaluation, PointFunction

_TEMPERATURE_POWERS = {"pressure": 4, "energy_density": 4, "trace_anomaly": 4, "speed_of_sound_squared": 0}


def _build_bulk_evaluator(
    options: GasOptions, inputs: tuple[str, ...], thermodynamics: bool, derivatives: tuple[tuple[int, ...], ...]
) -> PointFunction:
    from hrgx.gas.partial_equilibrium import PartialEquilibriumEvaluator
    from hrgx.physics.evaluator import BulkEvaluator

    if options.partial_equilibrium:
        return PartialEquilibriumEvaluator(build_system(options), inputs, None)
    return BulkEvaluator(build_system(options), inputs, thermodynamics, derivatives)


def get_thermodynamic_names(options: GasOptions) -> tuple[str, ...]:
    return KINETIC_THERMODYNAMICS if options.partial_equilibrium else THERMODYNAMICS


def require_fluctuations(options: GasOptions, kind: str) -> None:
    """Raise InputError unless the gas is grand-canonical and in equilibrium. `kind` names the observables."""
    if options.exact_charges:
        raise InputError(f"{kind} are grand-canonical, but got {options.describe_ensemble()}.")
    if options.partial_equilibrium:
        raise InputError(f"{kind} are not implemented with partial_equilibrium=True.")


class Fluctuation(NamedTuple):
    """`factor` times a susceptibility or a ratio of two. Each is given by the charge indices of its derivatives."""

    numerator: tuple[int, ...]
    denominator: tuple[int, ...] = ()
    factor: float = 1.0


def parse_fluctuation(name: str) -> Fluctuation:
    if not isinstance(name, str):
        raise InputError(f"An observable's name must be a string such as 'chi2B', got {name!r}.")
    match = re.fullmatch(r"chi([0-4]{1,4})([BQSC]{1,4})", name)
    if match and len(match[1]) == len(match[2]) == len(set(match[2])) and 1 <= sum(map(int, match[1])) <= 4:
        charges = "".join(charge * int(order) for order, charge in zip(match[1], match[2], strict=True))
        return Fluctuation(tuple(sorted(map(CHARGES.index, charges))))
    if match := re.fullmatch(r"R([1-4])([1-4])([BQSC])", name):
        return Fluctuation((CHARGES.index(match[3]),) * int(match[1]), (CHARGES.index(match[3]),) * int(match[2]))
    if name == "C_BS":
        return Fluctuation((0, 2), (2, 2), -3.0)
    diagonal = [kind + charge for charge in CHARGES for kind in ("chi1", "chi2", "chi3", "chi4", "R12", "R32", "R42")]
    mixed = [f"chi{orders}{pair}" for pair in ("BQ", "BS", "QS") for orders in (11, 21, 12, 22, 31, 13)]
    raise build_unknown_name_error("observable", name, [*THERMODYNAMICS, *diagonal, *mixed, "chi111BQS", "C_BS"])


def get_temperature_power(name: str) -> int:
    """Return the power of T that makes the bulk observable `name` dimensionless."""
    return _TEMPERATURE_POWERS.get(name, 3)


@dataclass(frozen=True)
class BulkResponse(GasResponse):
    """Thermodynamic observables, divided by their power of T if `scaled`, susceptibilities and cumulant ratios."""

    names: tuple[str, ...]
    scaled: bool

    def __post_init__(self) -> None:
        for name, fluctuation in self._fluctuations.items():
            require_fluctuations(self.options, "Susceptibilities")
            if CHARGES.index("C") in fluctuation.numerator and not self.options.has_charm:
                raise InputError(f"{name} needs charmed hadrons in the list. Add them with with_charm().")
        if missing := [name for name in self.names if name in THERMODYNAMICS and name not in self._thermodynamic_names]:
            raise InputError(f"{missing[0]} is not implemented with partial_equilibrium=True.")

    @property
    def _thermodynamic_names(self) -> tuple[str, ...]:
        return get_thermodynamic_names(self.options)

    @cached_property
    def _fluctuations(self) -> dict[str, Fluctuation]:
        return {name: parse_fluctuation(name) for name in self.names if name not in THERMODYNAMICS}

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.names

    def _build_state(self) -> Any:
        names, fluctuations = self.names, self._fluctuations
        # Each denominator comes with the variance of its charge, which distinguishes an odd cumulant from round-off.
        ratios = {name: (f.denominator, f.denominator[:1] * 2) for name, f in fluctuations.items() if f.denominator}
        required = [f.numerator for f in fluctuations.values()] + [part for pair in ratios.values() for part in pair]
        derivatives, thermodynamics = tuple(dict.fromkeys(required)), len(fluctuations) < len(set(names))
        get_column = [*(self._thermodynamic_names if thermodynamics else ()), *derivatives].index
        columns = np.array([get_column(fluctuations[n].numerator if n in fluctuations else n) for n in names], np.intp)
        is_scaled = [name not in ratios if name in fluctuations else self.scaled for name in names]
        powers = np.where(is_scaled, list(map(get_temperature_power, names)), 0.0)
        factors = np.where(powers > 0, HBAR_C**3, [fluctuations.get(name, Fluctuation(())).factor for name in names])
        divisions = [(index, *map(get_column, ratios[name])) for index, name in enumerate(names) if name in ratios]
        evaluator = _build_bulk_evaluator(self.options, self.inputs, thermodynamics, derivatives)
        return evaluator, columns, factors, powers, divisions

    def _evaluate_state(self, points: Array) -> Evaluation:
        evaluator, columns, factors, powers, divisions = self._state
        raw, solved, status = evaluator(points)
        values = raw[:, columns] * factors
        if powers.any():
            temperature = points[:, self.inputs.index("T_kin") if self.options.partial_equilibrium else 0, None]
            values *= np.clip(temperature, 1, 1e3) ** -powers  # clipped temperatures are out of range, and NaN
        for column, denominator, variance in divisions:
            is_resolved = abs(raw[:, denominator]) > 1e-8 * raw[:, variance]
            values[:, column] /= np.where(is_resolved, raw[:, denominator], np.nan)
        return Evaluation(values, solved, status)
