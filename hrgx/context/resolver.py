"""Decides where each parameter of each region comes from: a prior, a fixed value or a formula."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hrgx.context.options import FitOptions
from hrgx.errors import InputError, build_unknown_name_error, check_choice, format_list
from hrgx.models.observable import ExpandedDatum
from hrgx.models.parameters import GLOBAL, ParameterKey, ParameterSpec, Region, Role, Scope, Setting
from hrgx.models.protocol import Model
from hrgx.stats.formula import Formula
from hrgx.stats.priors import Prior
from hrgx.units import get_quantity

VOLUME, SIGMA_TH = "volume", "sigma_th"
SIGMA_TH_PRIOR = Prior(0.0, 1.0, "half-cauchy", (0.02,))
VOLUME_FORMULA, RADIUS_FORMULA = Formula("4 / 3 * pi * R ** 3"), Formula("cbrt(3 / 4 / pi * volume)")
_PROPORTION_FORMULA = Formula("value * scale / reference_scale")


class Tie(NamedTuple):
    """The parameter `key` as `formula` of `arguments`, one for each of the formula's names."""

    key: ParameterKey
    formula: Formula
    arguments: tuple["Source", ...]


Source = ParameterKey | Tie | float  # a free parameter, a formula, or a fixed value


def find_free_keys(source: Source) -> set[ParameterKey]:
    if isinstance(source, Tie):
        return set().union(*map(find_free_keys, source.arguments))
    return {source} if isinstance(source, ParameterKey) else set()


def _get_format_1_priors(specs: Mapping[str, ParameterSpec]) -> dict[str, ParameterSpec]:
    """Return the specs of a gas with the default priors under which results of format 1 were made."""
    has_radii = any(spec.scope is Scope.GLOBAL and spec.quantity.units == "fm" for spec in specs.values())
    priors = {"T": Prior(30, 170 if has_radii else 220), "R": Prior(0.3, 30)}
    return {name: specs[name]._replace(fit_prior=prior) for name, prior in priors.items()}


def collect_specs(model: Model, options: FitOptions, has_offsets: bool) -> dict[str, ParameterSpec]:
    """Return the parameters of the formulas, the model and the likelihood, in the order of a result."""
    specs = {name: ParameterSpec(get_quantity(name, True), Scope.GLOBAL, role=Role.TIE) for name in options.tie_names}
    for name, spec in model.parameter_specs.items():
        specs[name] = spec if options.use_model_scopes else spec._replace(scope=Scope.PER_BIN)
        if spec.role is Role.RADIUS:
            specs[VOLUME] = specs[name]._replace(quantity=get_quantity(VOLUME), role=Role.VOLUME, fit_prior=None)
    if options.format_version == 1 and VOLUME in specs and model.serialise_model():
        specs |= _get_format_1_priors(specs)
    for name in options.nuisance_names:
        default = specs[name].default if name in specs else 0.0
        default = SIGMA_TH_PRIOR if name == SIGMA_TH and options.model_error and has_offsets else default
        specs[name] = ParameterSpec(get_quantity(name), Scope.GLOBAL, default, role=Role.NUISANCE, non_negative=True)
    return specs


class Resolver:
    """Chooses, for each parameter in each region, between the user's rules and the declared default.

    `data` are the fitted, binned data that depend on each region.
    """

    def __init__(self, model: Model, options: FitOptions, data: Mapping[Region, Sequence[ExpandedDatum]]) -> None:
        self.model, self.options, self.data = model, options, data
        self.has_offsets = any(datum.offset_names for region_data in data.values() for datum in region_data)
        self.specs = collect_specs(model, options, self.has_offsets)
        self.radius = next((name for name, spec in self.specs.items() if spec.role is Role.RADIUS), None)
        self.rules = {(rule.name, rule.label): rule.setting for rule in options.rules}
        self.coordinates = {(name, label): value for name, label, value in options.coordinates}
        self.unused_rules = set(self.rules)
        self.priors: dict[ParameterKey, Prior] = {}
        self.sources: dict[tuple[str, Region], Source] = {}
        self.zeroed: list[tuple[str, str]] = []  # (name, bin) of the inputs that symmetry fixes at 0
        self._pending: list[tuple[str, Region]] = []
        self._odd_bins = {
            name: {r.centrality for r, items in data.items() if any(name not in d.expansion.even_inputs for d in items)}
            for name, spec in self.specs.items()
            if spec.role is Role.INPUT
        }
        self._bin_regions: dict[str, list[Region]] = {}
        for region in data:
            self._bin_regions.setdefault(region.centrality, []).append(region)

    def is_global(self, name: str) -> bool:
        is_single_bin = GLOBAL in self.data and len(self.data) == 2  # data without a bin join the only bin
        aliases = (VOLUME, self.radius) if self.radius and name in (VOLUME, self.radius) else (name,)
        return self.specs[name].scope is Scope.GLOBAL or is_single_bin or any(map(self.options.shared.count, aliases))

    def _find_setting(self, name: str, region: Region) -> Setting | Formula | None:
        """Return the user's most specific setting."""
        for label in (*filter(None, GLOBAL if self.is_global(name) else region), ""):
            if (name, label) in self.rules:
                self.unused_rules.discard((name, label))
                return self.rules[name, label]
        return None

    def resolve_source(self, name: str, region: Region) -> Source:
        if (name, region) in self._pending:
            cycle = [pending for pending, _ in self._pending[self._pending.index((name, region)) :]]
            raise InputError(f"The ties are circular: {' -> '.join([*cycle, name])}. Give one of them a prior.")
        if (name, region) not in self.sources:
            self._pending.append((name, region))
            source = self.sources[name, region] = self._find_source(name, region)
            self._pending.pop()
            if self.specs[name].scope is Scope.GLOBAL:
                self.sources[name, GLOBAL] = source
        return self.sources[name, region]

    def _find_source(self, name: str, region: Region) -> Source:
        spec, setting = self.specs[name], self._find_setting(name, region)
        key = ParameterKey(name, GLOBAL if self.is_global(name) else region)
        if name == self.radius and self._find_setting(VOLUME, region) is not None:
            if setting is not None:
                raise InputError(f"{name} and volume are one parameter, but both are set. Keep one of the two.")
            return Tie(key, RADIUS_FORMULA, (self.resolve_source(VOLUME, region),))
        if setting is None and spec.role is Role.VOLUME:
            return Tie(key, VOLUME_FORMULA, (self.resolve_source(str(self.radius), region),))
        if isinstance(setting, Formula):
            return Tie(key, setting, tuple(self._resolve_argument(item, key, region) for item in setting.names))
        if setting is None and spec.fallback:
            return self.resolve_source(spec.fallback, region)
        if setting is None and self._is_even(name, region):
            self.zeroed.append((name, region.centrality))
            setting = 0.0
        elif not self.is_global(name) and (shared := self._share_between_freezeouts(key)) is not None:
            return shared
        setting = next((item for item in (setting, spec.fit_prior, spec.default) if item is not None), None)
        if setting is None:
            raise InputError(f"The model's parameter {name} needs a prior or a fixed value.")
        self._check_range(name, setting)
        if not isinstance(setting, Prior):
            return setting
        if region == GLOBAL and len(self.data) > 1 and not self.is_global(name):
            raise InputError(f"{name} takes one value per bin, but some data have no bin. List {name} in shared=.")
        self.priors[key] = setting
        return key

    def _is_even(self, name: str, region: Region) -> bool:
        """Left free, an input in which all data are even would have false mirror minima, so it defaults to 0."""
        if name not in self._odd_bins or region not in self.data:
            return False
        return not self._odd_bins[name] if self.is_global(name) else region.centrality not in self._odd_bins[name]

    def _check_range(self, name: str, setting: Setting) -> None:
        minimum = setting
        if isinstance(minimum, Prior):  # a far tail below zero, as of a Gaussian, is allowed
            minimum = minimum.low if minimum.is_flat else float(minimum.compute_quantile(1e-3))
        if minimum < 0 and self.specs[name].non_negative:
            raise InputError(f"{name} cannot be negative, but its prior or fixed value reaches {minimum:g}.")
        self.model.require_range(name, setting)

    def _share_between_freezeouts(self, key: ParameterKey) -> Source | None:
        """Return the source that a sequential freeze-out takes from another in its bin, or None if it has its own."""
        name, region = key
        if not region.freezeout:
            return None
        reference, *others = siblings = self._bin_regions[region.centrality]
        scale = self.specs[name].proportional_to
        is_separate = any((name, sibling.freezeout) in self.rules for sibling in siblings)
        if scale and not is_separate and self.options.format_version > 1:
            if region == reference or isinstance(source := self.resolve_source(name, reference), float):
                return None
            scales = self.resolve_source(scale, region), self.resolve_source(scale, reference)
            return Tie(key, _PROPORTION_FORMULA, (source, *scales))
        donor = next((sibling for sibling in (reference, *others) if self._is_determined(name, sibling)), region)
        return None if donor == region or self._is_determined(name, region) else self.resolve_source(name, donor)

    def _is_determined(self, name: str, region: Region) -> bool:
        terms = (term for datum in self.data[region] for term in datum.expansion.terms if term.region == region)
        return any(name not in term.indirect_inputs for term in terms)

    def _resolve_argument(self, name: str, key: ParameterKey, region: Region) -> Source:
        """Return the source of `name` in the formula of `key`."""
        location = f"The tie of {key.name} names {name!r}"
        if name in self.model.solved:
            raise InputError(f"{location}, which is solved from the model's constraints. Tie to its inputs.")
        is_common = self.is_global(key.name) and len(self.data) > 1
        if name in self.specs:
            if is_common and not self.is_global(name):
                raise InputError(f"{location}, which differs between bins, but {key.name} is common to all bins.")
            return self.resolve_source(name, region)
        labels = [other.centrality for other in self.data] if is_common or region == GLOBAL else [region.centrality]
        values = {self.coordinates.get((name, label)) for label in labels}
        if not any(coordinate == name for coordinate, _ in self.coordinates):
            raise InputError(
                f"{location}, which is neither a parameter of the model nor a numeric coordinate of the data. If it "
                f"is a new parameter, give it a prior, as in priors={{{name!r}: (low, high)}}."
            )
        if len(values) != 1:
            raise InputError(f"{location}, which differs between bins, but {key.name} is common to all bins.")
        if (value := values.pop()) is None:
            raise InputError(f"{location}, which the data do not give for the bin {labels[0]!r}.")
        return value

    def check_unused_rules(self) -> None:
        for name in self.options.shared:
            check_choice("shared parameter", name, (n for n, s in self.specs.items() if s.role is not Role.NUISANCE))
        if (setting := self.rules.get((SIGMA_TH, ""))) == 0:
            self.unused_rules.discard((SIGMA_TH, ""))
        elif setting is not None and not (SIGMA_TH in self.specs and self.has_offsets):
            raise InputError("sigma_th needs likelihood='log-normal', and yields fitted with an hrgx.HRG. Omit it.")
        labels: Collection[str] = dict.fromkeys(label for region in self.data for label in region if label)
        for name, label in sorted(self.unused_rules):
            if name in self.model.solved:
                raise InputError(f"{name} is solved from the model's constraints, so it cannot be set or tied.")
            check_choice("parameter", name, self.specs)
            if all(name != used_name for used_name, _ in self.sources):
                basis = self.options.basis
                raise InputError(f"These data, in the basis {basis!r}, do not depend on {name}. Omit it.")
            if label and self.is_global(name):
                raise InputError(f"{name} is common to all bins, so it cannot be set for {label!r} alone.")
            if label and label not in labels:
                raise build_unknown_name_error(f"bin for {name}", label, labels)

    def describe_zeroed(self) -> list[str]:
        if not self.zeroed:
            return []
        names, bins = (dict.fromkeys(column) for column in zip(*self.zeroed, strict=True))
        location = "" if len(bins) == len(self._bin_regions) else f" in {format_list(bins)}"
        zeroed_names = ", ".join(name for name in self.specs if name in names)
        reason = "every fitted datum is even under charge conjugation, so the data cannot determine their sign"
        return [f"{zeroed_names} fixed at 0{location}: {reason}."]
