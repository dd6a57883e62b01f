"""The structure of a fit: everything that does not depend on the measured values, built once and cached."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from hrgx.arrays import Array, Mask
from hrgx.context.blocks import BlockPlan, build_predictor, plan_blocks
from hrgx.context.dependent_data import find_dependent_rows
from hrgx.context.measurements import ErrorStructure
from hrgx.context.offsets import OffsetFunction, compute_output_scale
from hrgx.context.options import FitOptions
from hrgx.context.parameter_map import ParameterMap, build_parameter_map
from hrgx.data.observations import Datum
from hrgx.errors import InputError
from hrgx.models.observable import Binning, ExpandedDatum, Expansion, Observable
from hrgx.models.parameters import ParameterKey, Region
from hrgx.models.protocol import Model
from hrgx.stats.predictor import UNIT_VOLUME_RADIUS, Predictor


@dataclass(frozen=True, eq=False)
class FitPlan:
    """`model` is that of the options, adapted to the data. `regions` are those of the fitted, binned data."""

    model: Model
    binning: Binning
    regions: tuple[Region, ...]
    parameter_map: ParameterMap
    blocks: tuple[BlockPlan, ...]
    excluded: tuple[Datum, ...]  # meant to be fitted, but in a bin that the fitted bins do not tile
    dependent: tuple[Datum, ...]  # follow from other fitted data; not fitted, unless data are taken as tabulated
    is_positive: Mask  # of each datum, as its observable declares
    notes: tuple[str, ...]

    @cached_property
    def keys(self) -> list[ParameterKey]:
        """Of the free parameters."""
        return list(self.parameter_map.parameters)

    @cached_property
    def reported_keys(self) -> list[ParameterKey]:
        """What a result holds: the free parameters, the solved and derived ones, and the marginalised volumes."""
        solved = [ParameterKey(name, region) for name in self.model.solved for region in self.regions]
        volumes = [ParameterKey("volume", region) for region in self.parameter_map.marginalised]
        return [*self.keys, *solved, *self.parameter_map.derived, *volumes]

    @cached_property
    def offset_names(self) -> list[str]:
        """The species whose offsets the data constrain; empty if sigma_th is 0."""
        names = (name for block in self.blocks for name in block.offset_names if name)
        return list(dict.fromkeys(names)) if self.parameter_map.has_model_error else []

    @cached_property
    def binned_rows(self) -> set[int]:
        return {row for block in self.blocks if block.is_binned for row in block.rows.tolist()}

    def compute_reported(self, full_theta: Array) -> Array:
        """Return the values (..., keys) of `reported_keys` at the full parameter vectors `full_theta`."""
        columns = [full_theta[..., : len(self.keys)]]
        if self.model.solved and self.regions:
            response = self.model.build_solved_response()
            points = self.parameter_map.map_inputs(response.inputs, self.regions)(full_theta)
            solved = response(points.reshape(-1, points.shape[-1])).reshape(*points.shape[:-1], -1)
            columns.append(solved.mT.reshape(*full_theta.shape[:-1], -1))
        columns.append(self.parameter_map.derived_map(full_theta))
        return np.concatenate([*columns, (full_theta[..., len(self.keys) :] / UNIT_VOLUME_RADIUS) ** 3], axis=-1)

    def determines_datum(self, datum: ExpandedDatum) -> bool:
        regions = datum.expansion.regions
        if datum.observable.is_binned and not regions <= set(self.regions):
            return False
        return not datum.needs_volume or all(map(self.parameter_map.has_volume, regions))

    def predict_data(
        self, data: Sequence[Datum], full_theta: Array, strict: bool = False, get_offset: OffsetFunction | None = None
    ) -> Array:
        """Return (..., data), NaN where the fit does not determine a datum; with `get_offset`, with the model's error.

        A species that the hadron list lacks, or whose feed-down is ambiguous, is NaN too, or an error if `strict`.
        If `strict`, one gas serves for all `data`. Otherwise it is adapted to each, so that unfitted nuclei among the
        data leave the predictions of the fitted data as they were in the fit.
        """
        values = np.full((*full_theta.shape[:-1], len(data)), np.nan)
        for rows, predictor, names in _build_predictors(self, tuple(data), strict):
            scale = get_offset and compute_output_scale(names, get_offset, full_theta.shape[:-1])
            values[..., rows] = predictor(full_theta, scale)
        return values


@lru_cache(maxsize=16)
def _build_predictors(
    plan: FitPlan, data: tuple[Datum, ...], strict: bool
) -> list[tuple[list[int], Predictor, tuple[str | None, ...]]]:
    """Return for each observable the rows of `data` that the fit determines, their predictor, and its offset names."""
    groups: dict[Observable, dict[int, Expansion]] = {}
    common_model = plan.model.adapt_to_data(data) if strict else None
    for row, datum in enumerate(data):
        with nullcontext() if strict else suppress(InputError):
            observable = (common_model or plan.model.adapt_to_data([datum])).get_observable(datum)
            expansion = observable.expand_datum(datum, plan.binning)
            if expansion and plan.determines_datum(ExpandedDatum(observable, expansion)):
                groups.setdefault(observable, {})[row] = expansion
    return [
        (list(expansions), *build_predictor(plan.parameter_map, observable, list(expansions.values()), True))
        for observable, expansions in groups.items()
    ]


def _expand_data(model: Model, fitted: Mapping[int, Datum], binning: Binning) -> dict[int, ExpandedDatum]:
    """Return the expansions by row, without the data whose bins the fitted bins do not tile."""
    expanded = {}
    for row, datum in fitted.items():
        observable = model.get_observable(datum)
        if (expansion := observable.expand_datum(datum, binning)) is not None:
            expanded[row] = ExpandedDatum(observable, expansion)
    return expanded


def _find_dependent(data: Sequence[Datum], expanded: Mapping[int, ExpandedDatum], errors: ErrorStructure) -> list[int]:
    """Return the rows that follow from others in their data set. Another data set is another measurement."""
    groups: dict[tuple[str, Observable], dict[int, Expansion]] = {}
    for row, (observable, expansion) in expanded.items():
        if row not in errors.limit_rows:  # nothing follows from an upper limit
            groups.setdefault((data[row].source, observable), {})[row] = expansion
    return [row for group in groups.values() for row in find_dependent_rows(group)]


def _group_by_region(expanded: Mapping[int, ExpandedDatum], binning: Binning) -> dict[Region, list[ExpandedDatum]]:
    """Return the binned data that depend on each region, in the order of the bins."""
    by_region: dict[Region, list[ExpandedDatum]] = {}
    for item in expanded.values():
        for region in item.expansion.regions if item.observable.is_binned else ():
            by_region.setdefault(region, []).append(item)
    bin_order = {label: index for index, label in enumerate(binning.weights)}
    regions = sorted(by_region, key=lambda region: (bin_order.get(region.centrality, -1), region.freezeout))
    return {region: by_region[region] for region in regions}


def _collect_global_inputs(expanded: Mapping[int, ExpandedDatum]) -> set[str]:
    """Return the model inputs on which the data without a bin depend."""
    names = set[str]()
    for observable, expansion in expanded.values():
        if not observable.is_binned:
            names.update(observable.build_response([term.output for term in expansion.terms])[0].inputs)
    return names


def _find_positive(model: Model, data: Sequence[Datum]) -> Mask:
    is_positive = np.zeros(len(data), bool)
    for row, datum in enumerate(data):
        with suppress(InputError):  # the hadron list may lack a species that is not fitted
            is_positive[row] = model.get_observable(datum).is_positive(datum)
    return is_positive


def _check_ratio_basis(
    data: Sequence[Datum],
    expanded: Mapping[int, ExpandedDatum],
    two_sided: Mapping[int, set[Region]],
    marginalised: Sequence[Region],
    component_count: int | None,
) -> None:
    """Raise InputError for a datum that a likelihood of log-ratios cannot hold."""
    for row, (observable, expansion) in expanded.items():
        if observable.is_binned and expansion.volume_power not in (0, 1):
            raise InputError(f"{data[row]} is neither a yield nor a ratio, so it needs basis='yields'.")
    for row, regions in two_sided.items():
        if component_count is not None or not regions.isdisjoint(marginalised):
            raise InputError(
                f"{data[row]} has a two-sided error, and which side applies depends on the normalisation, which "
                "principal components lack. Use basis='yields', or give it a symmetric error."
            )


@lru_cache(maxsize=256)
def build_plan(options: FitOptions, data: tuple[Datum, ...], errors: ErrorStructure) -> FitPlan:
    if not (fitted := {row: datum for row, datum in enumerate(data) if datum.fitted}):
        raise InputError("There are no data to fit: every value is missing or has fitted = False.")
    model, binning = options.model.adapt_to_data(list(fitted.values())), Binning.from_data(data, options.sequential)
    expanded = _expand_data(model, fitted, binning)
    excluded = tuple(datum for row, datum in fitted.items() if row not in expanded)
    dependent = {row: data[row] for row in _find_dependent(data, expanded, errors)}
    if not options.is_as_tabulated:
        expanded = {row: item for row, item in expanded.items() if row not in dependent}
    by_region = _group_by_region(expanded, binning)
    # The volume decides which side of a two-sided error applies, so it cannot be integrated out.
    two_sided_rows = (row for row in errors.two_sided_rows if row in expanded and expanded[row].needs_volume)
    two_sided = {row: expanded[row].expansion.regions for row in two_sided_rows}
    explicit_volumes = set[Region]().union(*two_sided.values())
    parameter_map = build_parameter_map(model, options, by_region, _collect_global_inputs(expanded), explicit_volumes)
    if options.likelihood_type.marginalises_volume:
        _check_ratio_basis(data, expanded, two_sided, parameter_map.marginalised, options.components)
    notes = () if model is options.model else ("Light nuclei were added to the hadron list, since the data hold some.",)
    return FitPlan(
        model=model,
        binning=binning,
        regions=tuple(by_region),
        parameter_map=parameter_map,
        blocks=tuple(plan_blocks(options, data, expanded, parameter_map, errors)),
        excluded=excluded,
        dependent=tuple(dependent.values()),
        is_positive=_find_positive(model, data),
        notes=(*notes, *parameter_map.notes),
    )
