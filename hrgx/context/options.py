"""The options that `calibrate` and `fit` share, validated and hashable."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, TypedDict

import numpy as np

from hrgx.data.netcdf import FORMAT_VERSION
from hrgx.errors import InputError, check_choice
from hrgx.gas.model import HRG
from hrgx.hadrons import parse_species
from hrgx.models.observable import FreezeoutGroups
from hrgx.models.parameters import Role, Rule, parse_rules
from hrgx.models.protocol import Model, check_model
from hrgx.stats.formula import Formula
from hrgx.stats.likelihoods import BASES, LIKELIHOODS, Likelihood
from hrgx.stats.priors import Prior

DEFAULT_LIKELIHOOD = "log-normal"
FIT_OPTION_NAMES = ("likelihood", "basis", "priors", "fixed", "tied", "shared", "components", "sequential")
Sequential = bool | Mapping[str, Sequence[str]]


class Settings(TypedDict, total=False):
    """The JSON document in the variable `settings` of a result. Only a posterior has the last three keys.

    Format 1 lacks the keys from `likelihood` to `correlation_origin`.
    """

    model: Mapping[str, Any] | None  # None for a model that the result cannot store
    basis: str
    priors: Sequence[Sequence[Any]]  # name, label, then the fields of `Prior`
    fixed: Sequence[Sequence[Any]]  # name, label, value
    shared: Sequence[str]
    components: int | None
    sequential: bool | FreezeoutGroups
    correlated: bool
    likelihood: str
    model_error: bool
    tied: Sequence[Sequence[str]]  # name, label, formula
    tie_names: Sequence[str]
    coordinates: Sequence[Sequence[Any]]  # name, bin, value
    correlation_origin: str
    seed: int
    emulated: bool
    sampling: Mapping[str, Any]


@dataclass(frozen=True)
class FitOptions:
    model: Model
    likelihood: str
    basis: str
    rules: tuple[Rule, ...]
    shared: tuple[str, ...]
    components: int | None
    sequential: bool | FreezeoutGroups
    coordinates: tuple[tuple[str, str, float], ...] = ()  # name, bin and value of those that the formulas name
    model_error: bool = False  # sigma_th is free by default
    use_model_scopes: bool = True  # if false, only the parameters in `shared` are common to all bins
    format_version: int = FORMAT_VERSION  # a stored fit keeps the defaults of its version

    @classmethod
    def from_arguments(
        cls,
        model: Model | None = None,
        *,
        likelihood: str = DEFAULT_LIKELIHOOD,
        basis: str = "yields",
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        tied: Mapping[str, Any] | None = None,
        shared: Sequence[str] = (),
        components: int | None = None,
        sequential: Sequential = False,
    ) -> "FitOptions":
        check_model(model := HRG() if model is None else model)
        check_choice("likelihood", likelihood, LIKELIHOODS)
        check_choice("basis", basis, BASES)
        groups = _parse_groups(sequential)
        shared_names = (shared,) if isinstance(shared, str) else tuple(sorted(shared))
        rules = parse_rules(priors, fixed, tied)
        if isinstance(model, HRG):
            model = model.adapt_to_parameters({rule.name for rule in rules})
        options = cls(model, likelihood, basis, rules, shared_names, components, groups)
        if components is not None and (not options.likelihood_type.marginalises_volume or components < 1):
            raise InputError("components is the number of principal components to keep, and needs basis='pca'.")
        return options

    @property
    def likelihood_type(self) -> type[Likelihood]:
        """The likelihood of the binned data."""
        return BASES[self.basis] or LIKELIHOODS[self.likelihood]

    @property
    def nuisance_names(self) -> tuple[str, ...]:
        return LIKELIHOODS[self.likelihood].nuisance_names

    @property
    def is_as_tabulated(self) -> bool:
        """Whether data are taken as in the literature: no built-in correlations, and each datum counts as new."""
        return not LIKELIHOODS[self.likelihood].is_logarithmic

    @property
    def formulas(self) -> list[Formula]:
        return [rule.setting for rule in self.rules if isinstance(rule.setting, Formula)]

    def _list_new_names(self) -> list[str]:
        """Return the names in formulas that are not parameters of the model or the likelihood."""
        if not self.formulas:
            return []
        reserved = {*self.model.parameter_specs, *self.model.solved, *self.nuisance_names}
        if any(spec.role is Role.RADIUS for spec in self.model.parameter_specs.values()):
            reserved.add("volume")
        return list(dict.fromkeys(name for formula in self.formulas for name in formula.names if name not in reserved))

    @property
    def tie_names(self) -> list[str]:
        """The new parameters that formulas introduce."""
        return [name for name in self._list_new_names() if any(rule.name == name for rule in self.rules)]

    @property
    def coordinate_names(self) -> list[str]:
        """The other new names in formulas, which must be coordinates of the data."""
        return [name for name in self._list_new_names() if name not in self.tie_names]

    def drop_model_error(self) -> "FitOptions":
        return replace(self, model_error=False, rules=tuple(rule for rule in self.rules if rule.name != "sigma_th"))

    @property
    def hadron_list(self) -> str:
        """The serialised hadron list; empty for a model that results cannot store."""
        return serialised.hadron_list if (serialised := self.model.serialise_model()) else ""

    def to_settings(self) -> Settings:
        return {
            "model": serialised.settings if (serialised := self.model.serialise_model()) else None,
            "likelihood": self.likelihood,
            "model_error": self.model_error,
            "basis": self.basis,
            "priors": [(name, label, *astuple(prior)) for name, label, prior in self.rules if isinstance(prior, Prior)],
            "fixed": [rule for rule in self.rules if isinstance(rule.setting, float)],
            "tied": [(name, label, item.text) for name, label, item in self.rules if isinstance(item, Formula)],
            "tie_names": self.tie_names,
            "coordinates": self.coordinates,
            "shared": self.shared,
            "components": self.components,
            "sequential": self.sequential,
        }

    @classmethod
    def from_settings(cls, settings: Settings, model: Model) -> "FitOptions":
        rules = [Rule(name, label, Prior(*fields)) for name, label, *fields in _convert_to_tuples(settings["priors"])]
        rules += [Rule(name, label, float(value)) for name, label, value in settings["fixed"]]
        rules += [Rule(name, label, Formula(text)) for name, label, text in settings.get("tied", ())]
        return cls(
            model,
            settings.get("likelihood", "gaussian"),
            settings["basis"],
            tuple(sorted(rules, key=lambda rule: (rule.name, rule.label))),
            tuple(settings["shared"]),
            settings["components"],
            _convert_to_tuples(settings["sequential"]),
            _convert_to_tuples(settings.get("coordinates", ())),
            settings.get("model_error", False),
            format_version=FORMAT_VERSION if "likelihood" in settings else 1,
        )


def _convert_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_to_tuples, value)) if isinstance(value, list | tuple) else value


def _parse_groups(groups: Sequential) -> bool | FreezeoutGroups:
    if not isinstance(groups, Mapping):
        if not isinstance(groups, bool | np.bool_):
            raise InputError(f"sequential takes True, False or a dict such as {{'early': ['Xi-']}}, got {groups!r}.")
        return bool(groups)
    lists = {group: [members] if isinstance(members, str) else members for group, members in groups.items()}
    parsed = tuple(
        (str(group), tuple(name for member in members for name in parse_species(member).names))
        for group, members in lists.items()
    )
    names = [name for _, members in parsed for name in set(members)]
    if duplicates := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"{', '.join(duplicates)}: a species can be in only one of the sequential groups.")
    return parsed
