"""How a model declares its parameters, and how users' priors and fixed values are parsed."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.errors import InputError
from hrgx.stats.formula import Formula
from hrgx.stats.priors import Prior
from hrgx.units import Quantity, convert_units

Setting = Prior | float  # free with this prior, or fixed at this value


class Region(NamedTuple):
    """One set of model inputs: a centrality bin and a sequential freeze-out. An empty label means all of them."""

    centrality: str = ""
    freezeout: str = ""


GLOBAL = Region()


class ParameterKey(NamedTuple):
    """A parameter's name, and the region in which it applies."""

    name: str
    region: Region = GLOBAL

    @property
    def label(self) -> str:
        """Such as "T" or "T[0-5]"."""
        return self.name if self.region == GLOBAL else f"{self.name}[{', '.join(filter(None, self.region))}]"

    def drop_centrality(self) -> "ParameterKey":
        return ParameterKey(self.name, Region("", self.region.freezeout))


class Scope(Enum):
    PER_BIN = auto()  # one parameter per region, unless a fit lists it in `shared`
    GLOBAL = auto()


class Role(Enum):
    INPUT = auto()  # an input of the model's responses
    RADIUS = auto()  # the radius of the volume that turns densities into yields
    VOLUME = auto()  # that volume, which the user may set in place of the radius
    TIE = auto()  # a parameter that only the user's formulas name
    NUISANCE = auto()  # a parameter of the likelihood


class ParameterSpec(NamedTuple):
    """One parameter. In a fit, the order of precedence is the user's setting, `fallback`, `fit_prior`, `default`."""

    quantity: Quantity
    scope: Scope
    default: Setting | None = None
    fit_prior: Prior | None = None  # frees the parameter in fits, but not in designs
    fallback: str | None = None  # another parameter, whose value this one takes
    role: Role = Role.INPUT
    non_negative: bool = False
    log_scale: bool = False  # optimised and sampled in its logarithm, if its prior excludes 0
    sampling_power: float = 1.0  # the logarithms of the outputs are most nearly linear in this power of it
    proportional_to: str | None = None  # sequential freeze-outs share the ratio to this parameter


class Rule(NamedTuple):
    """A user's setting of a parameter, for the bin or freeze-out `label`, or for all if that is empty."""

    name: str
    label: str
    setting: Setting | Formula


def parse_prior(name: str, value: Any) -> Prior:
    """Return the prior of the parameter `name` from a pair of bounds or a frozen SciPy distribution."""
    if isinstance(value, Prior):
        return value
    if hasattr(value, "dist"):  # a frozen distribution; an isinstance check would import scipy.stats for every pair
        from scipy import stats

        low, high = map(float, value.support())
        if not isinstance(value.dist, stats.rv_continuous) or value.dist.name not in vars(stats) or not low < high:
            raise InputError(f"The prior of {name} must be a valid, continuous distribution from scipy.stats.")
        keywords = tuple(sorted((key, float(argument)) for key, argument in value.kwds.items()))
        return Prior(low, high, value.dist.name, tuple(map(float, value.args)), keywords)
    bounds = np.asarray(convert_units(name, value))
    if bounds.shape != (2,) or not np.isfinite(bounds).all() or bounds[0] >= bounds[1]:
        raise InputError(
            f"The prior of {name} must be a finite pair (low, high) with low < high, or a frozen SciPy "
            f"distribution, got {value!r}. To fix it, use fixed={{{name!r}: value}}."
        )
    return Prior(float(bounds[0]), float(bounds[1]))


def _iterate_by_label(settings: Mapping[str, Any] | None) -> Iterator[tuple[str, str, Any]]:
    """Yield (name, label, value) from a value for all bins, a dict by bin, or a DataArray along centrality."""
    if settings is not None and not isinstance(settings, Mapping):
        raise InputError(f"priors, fixed and tied take a dict by parameter name, got {settings!r}.")
    for name, value in (settings or {}).items():
        if isinstance(value, xr.DataArray) and "centrality" in value.dims:
            value = {label: value.sel(centrality=label) for label in value["centrality"].values}
        for label, item in (value if isinstance(value, Mapping) else {"": value}).items():
            yield name, str(label), item


def parse_rules(
    priors: Mapping[str, Any] | None, fixed: Mapping[str, Any] | None, tied: Mapping[str, Any] | None = None
) -> tuple[Rule, ...]:
    """Return the options `priors`, `fixed` and `tied` as rules, sorted by name and label."""
    settings: dict[tuple[str, str], Setting | Formula]
    settings = {(name, label): parse_prior(name, value) for name, label, value in _iterate_by_label(priors)}
    for name, label, value in _iterate_by_label(fixed):
        number = np.asarray(convert_units(name, value))
        if number.ndim or not np.isfinite(number):
            raise InputError(f"fixed[{name!r}] must be a finite number, a dict of them by bin, or a DataArray.")
        if (name, label) in settings:
            raise InputError(f"{name} is both fixed and given a prior. Keep one of the two.")
        settings[name, label] = float(number)
    for name, label, text in _iterate_by_label(tied):
        if (name, label) in settings:
            raise InputError(f"{name} is tied, and also fixed or given a prior. Keep one of the two.")
        try:
            settings[name, label] = Formula(text)
        except InputError as error:
            raise InputError(f"The tie of {name} is invalid. {error}") from None
    return tuple(Rule(*key, settings[key]) for key in sorted(settings))
