"""One table of quantities, and the conversion of users' values to its units."""

import re
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.errors import InputError
from hrgx.labels import build_attributes


class Quantity(NamedTuple):
    """The metadata of a variable. `symbol` is matplotlib mathtext without the dollars."""

    units: str
    long_name: str
    symbol: str


_RADIUS_GROUPS = {
    "M": "non-strange mesons",
    "B": "non-strange baryons",
    "Bbar": "non-strange antibaryons",
    "MS1": "singly strange mesons",
    "MS2": "mesons with hidden strangeness",
    "BS1": "singly strange baryons",
    "BS2": "doubly strange baryons",
    "BS3": "triply strange baryons",
}

QUANTITIES = {
    "T": Quantity("MeV", "temperature", "T"),
    "temperature": Quantity("MeV", "temperature", "T"),
    "energy": Quantity("GeV", "collision energy per nucleon pair", r"\sqrt{s_{NN}}"),
    "T_kin": Quantity("MeV", "kinetic freeze-out temperature", r"T_\mathrm{kin}"),
    "mu_B": Quantity("MeV", "baryon chemical potential", r"\mu_B"),
    "mu_S": Quantity("MeV", "strangeness chemical potential", r"\mu_S"),
    "mu_Q": Quantity("MeV", "electric chemical potential", r"\mu_Q"),
    "mu_C": Quantity("MeV", "charm chemical potential", r"\mu_C"),
    "gamma_s": Quantity("1", "strangeness saturation", r"\gamma_s"),
    "gamma_q": Quantity("1", "light-quark saturation", r"\gamma_q"),
    "gamma_c": Quantity("1", "charm fugacity", r"\gamma_c"),
    "N_cc": Quantity("1", "number of charm quark pairs", r"N_{c\bar{c}}"),
    "k_piN": Quantity("1", "factor on the pion-nucleon interaction", r"k_{\pi N}"),
    "R": Quantity("fm", "fireball radius", "R"),
    "R_c": Quantity("fm", "correlation radius", "R_c"),
    "k_c": Quantity("1", "factor on the correlation volume", "k_c"),
    "volume": Quantity("fm^3", "fireball volume", "V"),
    "expansion": Quantity("1", "volume at T_kin over the volume at T", r"V_\mathrm{kin}/V"),
    **{
        f"r_{group}": Quantity("fm", f"hard-core radius of {members}", "r_{" + group.replace("Bbar", r"\bar{B}") + "}")
        for group, members in _RADIUS_GROUPS.items()
    },
    "a": Quantity("MeV fm^3", "van der Waals attraction", "a"),
    "b": Quantity("fm^3", "van der Waals excluded volume", "b"),
    "sigma_m": Quantity("1", "extra relative error on every datum", r"\sigma_m"),
    "sigma_th": Quantity("1", "relative error of the model's yields", r"\sigma_\mathrm{th}"),
    "pressure": Quantity("MeV fm^-3", "pressure", "P"),
    "energy_density": Quantity("MeV fm^-3", "energy density", r"\varepsilon"),
    "entropy_density": Quantity("fm^-3", "entropy density", "s"),
    "trace_anomaly": Quantity("MeV fm^-3", "trace anomaly", "I"),
    "heat_capacity": Quantity("fm^-3", "heat capacity per volume", "C_V"),
    "speed_of_sound_squared": Quantity("1", "squared speed of sound", "c_s^2"),
    "baryon_density": Quantity("fm^-3", "net baryon density", "n_B"),
    "charge_density": Quantity("fm^-3", "net electric charge density", "n_Q"),
    "strangeness_density": Quantity("fm^-3", "net strangeness density", "n_S"),
    "entropy_per_baryon": Quantity("1", "entropy per net baryon", "s/n_B"),
    "r_p": Quantity("fm", "hard-core radius at the proton's mass", "r_p"),
}

# These names have the table's units in a user's model too; there, any other name is dimensionless.
_RESERVED_NAMES = ("T", "mu_B", "mu_S", "mu_Q", "gamma_s", "gamma_q", "R", "R_c", "sigma_m", "sigma_th")


def get_quantity(name: str, is_user_model: bool = False) -> Quantity:
    """Return the table's entry. Radii r_<group> of user-defined groups are lengths; other names are dimensionless."""
    if name in QUANTITIES and (not is_user_model or name in _RESERVED_NAMES):
        return QUANTITIES[name]
    symbol = r"\mathrm{" + re.sub(r"[^A-Za-z0-9]+", r"\\,", name) + "}"
    if name.startswith("r_") and not is_user_model:
        return Quantity("fm", f"hard-core radius of {name[2:]}", symbol)
    return Quantity("1", name, symbol)


def get_attributes(name: str) -> dict[str, str]:
    """Return `units` and `long_name` for an output variable."""
    quantity = get_quantity(name)
    return build_attributes(quantity.long_name, quantity.units)


def _get_conversion_factor(name: str, source_units: Any) -> float:
    """`source_units` is text, or a pint unit, which is converted in its own registry."""
    target_units = get_quantity(name).units
    # A user's model or formula may use an unreserved name, such as `b`, for a plain number.
    if isinstance(source_units, str) and source_units in (target_units, get_quantity(name, is_user_model=True).units):
        return 1.0
    import pint

    try:
        quantity = 1.0 * source_units if isinstance(source_units, pint.Unit) else pint.Quantity(1.0, str(source_units))
        return float(quantity.m_as(target_units))
    except Exception as error:  # pint's parser raises many types of exception, such as tokenize.TokenError
        expected = "no unit" if target_units == "1" else f"a unit that converts to {target_units}"
        raise InputError(f"{name} was given in {str(source_units)!r}, but needs {expected}.") from error


def _get_attribute_factor(name: str, array: xr.DataArray) -> float:
    """Return the factor for the attribute `units`, unless `array` has inherited that from another quantity."""
    units, target = array.attrs["units"], get_quantity(name)
    hint = (
        "xarray keeps the attribute `units` through arithmetic: if the values are already "
        f"{'plain numbers' if target.units == '1' else f'in {target.units}'}, remove it with .drop_attrs()."
    )
    try:
        factor = _get_conversion_factor(name, units)
    except InputError as error:
        raise InputError(f"{error} {hint}") from error
    for source_name, source in QUANTITIES.items() if factor != 1 else ():
        if source.units == units and (array.name == source_name or array.attrs.get("long_name") == source.long_name):
            raise InputError(f"{name} is in {units!r}, the unit of the {source_name} that it was computed from. {hint}")
    return factor


def _convert_array(name: str, array: xr.DataArray) -> xr.DataArray:
    if hasattr(array.data, "magnitude"):
        factor, array = _get_conversion_factor(name, array.data.units), array.copy(False, array.data.magnitude)
    elif array.attrs.get("units") is None or (factor := _get_attribute_factor(name, array)) == 1:
        return array.astype(float, copy=False)
    # The new attribute makes a second conversion harmless.
    return array.copy(False, array.data.astype(float) * factor).assign_attrs(units=get_quantity(name).units)


def convert_units(name: str, value: Any) -> Any:
    """Return `value` as floats in the table's unit: a DataArray (lazy if it was) for a DataArray, else an array."""
    if isinstance(value, float | int):
        return np.asarray(value, float)
    try:
        if isinstance(value, xr.DataArray | xr.Variable):
            return _convert_array(name, value if isinstance(value, xr.DataArray) else xr.DataArray(value))
        # Quantities are recognised by their attributes, so that plain numbers never import pint.
        if hasattr(value, "magnitude"):
            return np.asarray(value.magnitude, float) * _get_conversion_factor(name, value.units)
        if isinstance(value, np.ndarray) and (units := getattr(value, "unit", getattr(value, "units", None))):
            return np.asarray(value, float) * _get_conversion_factor(name, units)  # astropy's and unyt's quantities
        if isinstance(value, np.ma.MaskedArray):
            return np.ma.filled(value.astype(float), np.nan)
        if isinstance(value, list | tuple) and not all(isinstance(item, float | int) for item in value):
            return np.array([convert_units(name, item) for item in value])
        return np.asarray(value, float)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number, a pint quantity, a list or a DataArray, not {value!r}.") from error
