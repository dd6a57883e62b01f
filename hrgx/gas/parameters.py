"""The parameters of a gas, with their defaults and scopes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import xarray as xr

from hrgx.errors import InputError, build_unknown_name_error
from hrgx.gas.grids import parse_parameter
from hrgx.gas.options import GasOptions, build_system, get_solved_names
from hrgx.models.parameters import ParameterSpec, Role, Scope
from hrgx.stats.priors import Prior
from hrgx.units import get_attributes, get_quantity

_POTENTIAL_PRIORS = {"B": Prior(-1000, 1000), "S": Prior(-300, 300), "Q": Prior(-100, 100)}
_T_PRIOR = Prior(30, 220)
_T_KIN_PRIOR = Prior(50, 180)  # the gas has no value, and so zero probability, where T_kin > T
_R_PRIOR = Prior(0.3, 30, "log-flat")  # a flat one would favour large volumes once per bin

_MISSING_INPUT_MESSAGES = {
    "T": "Give T, in MeV.",
    "T_kin": "partial_equilibrium=True needs T_kin, in MeV.",
    "N_cc": "charm_balance=True needs N_cc, the number of charm pairs.",
    "R_cc": "N_cc needs the radius R of the fireball, in fm.",
    "R_c": "A canonical ensemble needs R_c or R, in fm.",
}
_REQUIRED_OPTIONS = {"T_kin": "partial_equilibrium=True", "k_piN": "phase_shifts='pi-N'"}
_REQUIRED_OPTIONS |= dict.fromkeys(["mu_C", "gamma_c"], "charmed hadrons, from with_charm()")


@lru_cache(maxsize=128)
def get_parameter_specs(options: GasOptions) -> Mapping[str, ParameterSpec]:
    """Return the inputs of the gas in order, then the fireball radius."""
    specs: dict[str, ParameterSpec] = {}

    def declare_parameter(name: str, scope: Scope, non_negative: bool = True, **fields: Any) -> None:
        specs[name] = ParameterSpec(get_quantity(name), scope, non_negative=non_negative, **fields)

    exact_charges, interaction = options.exact_charges, build_system(options).interaction
    couplings = interaction.parameters if interaction else {}
    declare_parameter("T", Scope.PER_BIN, fit_prior=_T_PRIOR, sampling_power=-2)
    if options.partial_equilibrium:
        declare_parameter("T_kin", Scope.PER_BIN, fit_prior=_T_KIN_PRIOR)
    for charge, prior in (_POTENTIAL_PRIORS | ({"C": None} if options.has_charm else {})).items():
        if charge not in exact_charges and f"mu_{charge}" not in get_solved_names(options):
            declare_parameter(f"mu_{charge}", Scope.PER_BIN, False, default=0.0, fit_prior=prior, proportional_to="T")
    declare_parameter("gamma_s", Scope.PER_BIN, default=1.0)
    declare_parameter("gamma_q", Scope.PER_BIN, default=1.0)
    if options.charm_balance:
        declare_parameter("N_cc", Scope.PER_BIN, log_scale=True)
        declare_parameter("R_cc", Scope.PER_BIN, fallback="R", log_scale=True)
    elif options.has_charm:
        declare_parameter("gamma_c", Scope.PER_BIN, default=1.0)
    if options.phase_shifts:
        declare_parameter("k_piN", Scope.GLOBAL, default=1.0)
    if exact_charges:
        declare_parameter("R_c", Scope.PER_BIN, fallback="R", log_scale=True)
        declare_parameter("k_c", Scope.GLOBAL, default=1.0)
    for name, parameter in couplings.items():
        declare_parameter(name, Scope.GLOBAL, default=Prior(*parameter.prior))
    declare_parameter("R", Scope.PER_BIN, fit_prior=_R_PRIOR, role=Role.RADIUS, log_scale=True)
    return specs


@lru_cache(maxsize=128)
def get_input_names(options: GasOptions) -> tuple[str, ...]:
    return tuple(name for name, spec in get_parameter_specs(options).items() if spec.role is Role.INPUT)


@lru_cache(maxsize=128)
def get_default_values(options: GasOptions) -> Mapping[str, float]:
    """Return the values of the inputs that a direct evaluation of the gas may omit."""
    interaction = build_system(options).interaction
    specs = get_parameter_specs(options)
    values = {name: spec.default for name, spec in specs.items() if isinstance(spec.default, float)}
    return values | {name: entry.default for name, entry in (interaction.parameters if interaction else {}).items()}


def _build_parameter_error(options: GasOptions, name: str) -> InputError:
    if name in get_solved_names(options):
        source = "N_cc" if name == "gamma_c" else "this gas's constraints"
        return InputError(f"{name} is solved from {source}, so it cannot be given.")
    if name.startswith("mu_") and name[3:] in list(options.exact_charges):
        return InputError(f"{name} is undefined here: {options.describe_ensemble()} conserves {name[-1]} exactly.")
    if name in _REQUIRED_OPTIONS:
        return InputError(f"{name} is not a parameter of this gas. It needs {_REQUIRED_OPTIONS[name]}.")
    return build_unknown_name_error("parameter of this gas:", name, get_input_names(options))


def complete_parameters(options: GasOptions, parameters: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the value of every input in order, and the names of those that `parameters` give."""
    names = get_input_names(options)
    if "R" in parameters and (radii := [name for name in ("R_c", "R_cc") if name in names]):
        radius = parse_parameter("R", parameters["R"])
        if isinstance(radius, xr.DataArray):
            radius = radius.assign_attrs(get_attributes("R"))  # so that it is not converted again
        replacements = {"R": [(name, radius) for name in radii if name not in parameters]}
        parameters = dict(pair for item in parameters.items() for pair in replacements.get(item[0], [item]))
    for name in parameters:
        if name not in names:
            raise _build_parameter_error(options, name)
    values = {**get_default_values(options), **parameters}
    for name in names:
        if name not in values:
            raise InputError(_MISSING_INPUT_MESSAGES[name])
    return {name: values[name] for name in names}, tuple(parameters)
