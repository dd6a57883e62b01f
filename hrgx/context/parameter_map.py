"""Which parameters of a fit are free, and where each region takes each model input from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hrgx.context.options import FitOptions
from hrgx.context.resolver import SIGMA_TH, VOLUME, Resolver, Source, Tie
from hrgx.errors import InputError
from hrgx.models.observable import ExpandedDatum
from hrgx.models.parameters import GLOBAL, ParameterKey, ParameterSpec, Region, Role
from hrgx.models.protocol import Model
from hrgx.stats.formula import Formula
from hrgx.stats.parameters import InputMap, Parameter, TiedInputs
from hrgx.stats.predictor import UNIT_VOLUME_RADIUS

MAX_PARAMETERS = 600  # a hundred bins with six parameters each
_MAX_INVALID_FRACTION = 0.05  # of the prior, where a tie may leave its parameter's range and give zero probability


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """Maps the free `parameters` to the model inputs of each region, whether per-bin, shared, fixed or tied.

    A full parameter vector holds the free parameters, then the radii of the `marginalised` regions.
    """

    specs: Mapping[str, ParameterSpec]  # of the formulas, the model and the likelihood
    parameters: Mapping[ParameterKey, Parameter]
    sources: Mapping[tuple[str, Region], Source]
    derived: Mapping[ParameterKey, Source]  # what a result reports besides: the tied parameters and the volumes
    radius_sources: Mapping[Region, Source]  # of the regions whose volume scales the data
    marginalised: tuple[Region, ...]  # the regions whose volume the likelihood integrates out
    notes: tuple[str, ...]

    @cached_property
    def _indices(self) -> dict[ParameterKey, int]:
        keys = [*self.parameters, *(ParameterKey(VOLUME, region) for region in self.marginalised)]
        return {key: index for index, key in enumerate(keys)}

    def _build_map(self, sources: Sequence[Sequence[Source]], shape: tuple[int, ...]) -> InputMap:
        flat = [item for row in sources for item in row]
        index = np.array([self._indices[item] if isinstance(item, ParameterKey) else -1 for item in flat], np.intp)
        constant = np.array([0.0 if isinstance(item, tuple) else item for item in flat])
        by_formula: dict[Formula, dict[int, Sequence[Source]]] = {}
        for position, item in enumerate(flat):
            if isinstance(item, Tie):
                by_formula.setdefault(item.formula, {})[position] = item.arguments
        ties = tuple(
            TiedInputs(
                np.unravel_index(list(rows), shape),
                formula,
                self._build_map(list(rows.values()), (len(rows), len(formula.names))),
            )
            for formula, rows in by_formula.items()
        )
        return InputMap(index.reshape(shape), constant.reshape(shape), ties)

    def map_inputs(self, names: Sequence[str], regions: Sequence[Region]) -> InputMap:
        """Return the map to (regions, names); NaN where the fit does not determine an input."""
        sources = self.sources
        defaults = {name: sources.get((name, GLOBAL), np.nan) for name in names}
        rows = [[sources.get((name, region), defaults[name]) for name in names] for region in regions]
        return self._build_map(rows, (len(regions), len(names)))

    def map_radii(self, regions: Sequence[Region | None], include_marginalised: bool = True) -> InputMap:
        """Return the map to (regions, 1); the radius of a unit volume where a region is None or has no radius."""
        sources: dict[Region | None, Source] = dict(self.radius_sources.items())
        if include_marginalised:
            sources |= {region: ParameterKey(VOLUME, region) for region in self.marginalised}
        return self._build_map([[sources.get(region, UNIT_VOLUME_RADIUS)] for region in regions], (len(regions), 1))

    def map_nuisance(self, names: Sequence[str]) -> dict[str, InputMap]:
        """Return a scalar map for each of `names` that the fit has, and that is not fixed at 0."""
        return {name: self._build_map([[item]], ()) for name in names if (item := self.sources.get((name, GLOBAL)))}

    @property
    def has_model_error(self) -> bool:
        return bool(self.sources.get((SIGMA_TH, GLOBAL)))

    @cached_property
    def derived_map(self) -> InputMap:
        return self._build_map([list(self.derived.values())], (len(self.derived),))

    def has_volume(self, region: Region) -> bool:
        """Whether absolute values can be predicted in `region`; always true for a model without a radius."""
        has_radius = any(spec.role is Role.RADIUS for spec in self.specs.values())
        return not has_radius or region in self.marginalised or region in self.radius_sources

    def check_ties(self) -> None:
        """Raise InputError for a tie that is undefined, or negative where it cannot be, in much of the prior."""
        levels = np.random.default_rng(0).uniform(size=(len(self.parameters), 400))
        pairs = zip(self.parameters.values(), levels, strict=True)
        values = self.derived_map(np.column_stack([entry.prior.compute_quantile(level) for entry, level in pairs]))
        for (key, source), column in zip(self.derived.items(), values.T, strict=True):
            is_invalid = ~np.isfinite(column) | ((column < 0) & self.specs[key.name].non_negative)
            if isinstance(source, Tie) and is_invalid.mean() > _MAX_INVALID_FRACTION:
                raise InputError(
                    f"The tie {key.label} = {source.formula.text} leaves the range of {key.name} in "
                    f"{is_invalid.mean():.0%} of the prior, where it gives values such as {column[is_invalid][0]:.3g}. "
                    "Change the formula, or narrow the priors."
                )


def build_parameter_map(
    model: Model,
    options: FitOptions,
    data: Mapping[Region, Sequence[ExpandedDatum]],
    global_inputs: Collection[str],
    explicit_volumes: Collection[Region],
) -> ParameterMap:
    """`data` are the fitted, binned data that depend on each region. The other data depend on `global_inputs`.

    The regions in `explicit_volumes` keep their radius as a parameter, even if the likelihood could integrate it out.
    """
    resolver = Resolver(model, options, data)
    specs, radius, radius_sources, marginalised = resolver.specs, resolver.radius, {}, []
    volumes: dict[ParameterKey, Source] = {}
    for region, region_data in data.items():
        for name in (name for name, spec in specs.items() if spec.role is Role.INPUT):
            resolver.resolve_source(name, region)
        if not any(datum.needs_volume for datum in region_data):
            continue
        is_isolated = region not in explicit_volumes and all(x.expansion.regions == {region} for x in region_data)
        if options.likelihood_type.marginalises_volume and (is_isolated or radius is None):
            marginalised.append(region)
        elif radius is not None:
            radius_sources[region] = resolver.resolve_source(radius, region)
            if options.format_version > 1:
                key = ParameterKey(VOLUME, GLOBAL if resolver.is_global(VOLUME) else region)
                volumes[key] = resolver.resolve_source(VOLUME, region)
    for name, spec in specs.items():
        if name in global_inputs or spec.role is Role.NUISANCE:
            resolver.resolve_source(name, GLOBAL)
    resolver.check_unused_rules()
    if not resolver.priors:
        raise InputError("No parameter is free. Lattice data alone need a model with an interaction; else fix fewer.")
    if len(resolver.priors) > MAX_PARAMETERS:
        raise InputError(
            f"The fit has {len(resolver.priors)} free parameters; the limit is {MAX_PARAMETERS}. Share or fix some, "
            "or fit fewer bins in one call."
        )
    parameters = {
        key: Parameter(
            name,
            key.label,
            prior,
            spec.log_scale and prior.low > 0,
            spec.role is Role.NUISANCE,
            spec.sampling_power,
            getattr(resolver.sources.get((spec.proportional_to or "", key.region)), "label", ""),
        )
        for name, spec in specs.items()
        for key, prior in resolver.priors.items()
        if key.name == name
    }
    derived = {source.key: source for source in resolver.sources.values() if isinstance(source, Tie)} | volumes
    excluded = {*parameters, *(ParameterKey(VOLUME, region) for region in marginalised)}
    derived = {key: source for key, source in derived.items() if key not in excluded}
    notes = tuple(resolver.describe_zeroed())
    parameter_map = ParameterMap(
        specs, parameters, resolver.sources, derived, radius_sources, tuple(marginalised), notes
    )
    if options.formulas:
        parameter_map.check_ties()
    return parameter_map
