"""Divides the data of a fit into blocks with independent errors, and builds the predictor of each."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices
from hrgx.context.measurements import ErrorStructure
from hrgx.context.options import FitOptions
from hrgx.context.parameter_map import ParameterMap
from hrgx.context.resolver import find_free_keys
from hrgx.data.observations import Datum
from hrgx.models.observable import ExpandedDatum, Expansion, Observable
from hrgx.models.parameters import GLOBAL, ParameterKey, Region
from hrgx.stats.likelihoods import GaussianLikelihood, Likelihood
from hrgx.stats.predictor import Factor, Predictor
from hrgx.stats.problem import find_connected_groups


class BlockPlan(NamedTuple):
    """The structure of a `Block`."""

    name: str
    rows: Indices
    predictor: Predictor
    likelihood: type[Likelihood]
    is_binned: bool
    volume_membership: Array
    offset_names: tuple[str | None, ...] = ()  # of each output of the response


def build_predictor(
    parameter_map: ParameterMap, observable: Observable, expansions: Sequence[Expansion], include_marginalised: bool
) -> tuple[Predictor, tuple[str | None, ...]]:
    """Return the predictor of `expansions`, and the offset name of each output of its response."""
    terms = [term for expansion in expansions for term in expansion.terms]
    regions = list(dict.fromkeys(term.region for term in terms))
    response, outputs = observable.build_response([term.output for term in terms])
    region_indices, output_indices = ({item: index for index, item in enumerate(items)} for items in (regions, outputs))
    layers: dict[tuple[int, int], Array] = {}  # by position among a datum's factors, and exponent
    for column, expansion in enumerate(expansions):
        for position, (factor, exponent) in enumerate(((expansion.numerator, 1), *expansion.factors)):
            if (position, exponent) not in layers:
                layers[position, exponent] = np.zeros((len(regions) * len(outputs), len(expansions)))
            for term in factor:
                row = region_indices[term.region] * len(outputs) + output_indices[term.output]
                layers[position, exponent][row, column] += term.weight
    numerator = layers.pop((0, 1))
    factors = tuple(Factor(weights, exponent) for (_, exponent), weights in layers.items())
    radius = parameter_map.map_radii([r if observable.is_extensive else None for r in regions], include_marginalised)
    predictor = Predictor(response, parameter_map.map_inputs(response.inputs, regions), radius, numerator, factors)
    return predictor, tuple(map(observable.get_offset_name, outputs))


def _group_by_data_set(
    data: Sequence[Datum], rows: list[int], errors: ErrorStructure, by_system: bool
) -> list[list[int]]:
    """Return `rows` by data set, or by collision system; as one group if errors are shared between those."""
    groups: dict[str, list[int]] = {}
    for row in rows:
        groups.setdefault(data[row].system if by_system else data[row].source, []).append(row)
    labels = [{errors.groups[row] for row in group} for group in groups.values()] if errors.groups else []
    return [rows] if sum(map(len, labels)) > len(set().union(*labels)) else list(groups.values())


def _split_unconnected(
    rows: list[int], expanded: Mapping[int, ExpandedDatum], parameter_map: ParameterMap, errors: ErrorStructure
) -> list[list[int]]:
    """Split `rows` into groups that share no region, no free parameter and no error."""
    free_keys: dict[Region, list[ParameterKey]] = {}
    for (_, region), source in parameter_map.sources.items():
        free_keys.setdefault(region, []).extend(find_free_keys(source))
    links: dict[Hashable, set[int]] = {}
    for index, row in enumerate(rows):
        if errors.groups:
            links.setdefault(errors.groups[row], set()).add(index)
        for region in expanded[row].expansion.regions:
            for link in (region, *free_keys.get(region, ()), *free_keys.get(GLOBAL, ())):
                links.setdefault(link, set()).add(index)
    groups = find_connected_groups(len(rows), [list(indices) for indices in links.values()])
    return [[rows[index] for index in group] for group in groups]


def _build_volume_membership(items: Sequence[ExpandedDatum], marginalised: Sequence[Region]) -> Array:
    """Return (data, marginalised regions): 1 where a datum is proportional to the volume of that region."""
    membership = np.zeros((len(items), len(marginalised)))
    for row, (observable, expansion) in enumerate(items if marginalised else ()):
        if observable.is_extensive and expansion.volume_power == 1:
            regions = expansion.regions
            membership[row] = [regions == {region} for region in marginalised]
    return membership


def plan_blocks(
    options: FitOptions,
    data: Sequence[Datum],
    expanded: Mapping[int, ExpandedDatum],
    parameter_map: ParameterMap,
    errors: ErrorStructure,
) -> Iterator[BlockPlan]:
    """Yield one block per data set and observable, split further wherever nothing connects its bins."""
    by_observable: dict[Observable, list[int]] = {}
    for row, item in sorted(expanded.items(), key=lambda pair: not pair[1].observable.is_binned):
        by_observable.setdefault(item.observable, []).append(row)
    for observable, all_rows in by_observable.items():
        likelihood = options.likelihood_type if observable.is_binned else GaussianLikelihood
        # The offsets of sigma_th are common to all data sets, and a marginalised volume to those of one system.
        if parameter_map.has_model_error and observable.is_binned:
            groups = [all_rows]
        else:
            data_sets = _group_by_data_set(data, all_rows, errors, by_system=likelihood.marginalises_volume)
            groups = [part for rows in data_sets for part in _split_unconnected(rows, expanded, parameter_map, errors)]
        for rows in groups:
            items = [expanded[row] for row in rows]
            name = " + ".join(dict.fromkeys(data[row].source for row in rows))
            predictor, offset_names = build_predictor(parameter_map, observable, [x.expansion for x in items], False)
            membership = _build_volume_membership(items, parameter_map.marginalised)
            yield BlockPlan(name, np.array(rows), predictor, likelihood, observable.is_binned, membership, offset_names)
