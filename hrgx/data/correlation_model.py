"""The default model for the correlation of systematic errors between species, bins and temperatures."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from hrgx.arrays import Array
from hrgx.data.bins import Edges, find_finest_bins
from hrgx.hadrons import get_antiparticle, parse_species

# Hadrons grouped by reconstruction method. K0S is identified from its decay vertex, like Lambda.
_SPECIES_GROUPS = {
    **dict.fromkeys(("pi+", "pi-", "K+", "K-", "p", "pbar"), "light"),
    **dict.fromkeys(("K0S", "Lambda", "Lambdabar", "Xi-", "Xibar+"), "strange"),
    **dict.fromkeys(("Omega-", "Omegabar+"), "Omega"),
    "phi": "phi",
}
# Midpoints of the ranges in Table 4 of the cross-term excluded-volume study, which has none for phi with hyperons.
_ANTIPARTICLE_CORRELATION = 0.65
_GROUP_CORRELATIONS = {
    ("light", "light"): 0.45,
    ("light", "strange"): 0.25,
    ("light", "phi"): 0.15,
    ("Omega", "light"): 0.15,
    ("strange", "strange"): 0.475,
    ("Omega", "strange"): 0.475,
    ("phi", "strange"): 0.15,
    ("Omega", "phi"): 0.15,
}


def _get_pair_correlation(first: str, second: str) -> float:
    if first == second:
        return 1.0
    if get_antiparticle(first) == second:
        return _ANTIPARTICLE_CORRELATION
    first_group, second_group = sorted(_SPECIES_GROUPS.get(name, "") for name in (first, second))
    return _GROUP_CORRELATIONS.get((first_group, second_group), 0.0)


def build_species_correlation(species: Sequence[str]) -> Array:
    """Return the (n, n) correlation. A sum averages over its members; ratios and products are uncorrelated."""
    expressions = map(parse_species, species)
    members = [expression.names if len(expression.factors) == 1 else () for expression in expressions]
    matrix = np.eye(len(species))
    for i, j in combinations(range(len(species)), 2):
        if correlations := [_get_pair_correlation(*pair) for pair in product(members[i], members[j])]:
            matrix[i, j] = matrix[j, i] = sum(correlations) / len(correlations)
    return matrix


def compute_bin_positions(bins: Mapping[str, Edges], fitted_labels: Sequence[str]) -> Array:
    """Return the midpoints of `bins` in units of the finest fitted bins. Named classes follow, one unit apart."""
    finest = [bins[label] for label in find_finest_bins({label: bins[label] for label in fitted_labels})[0]]
    edges = [edge for pair in finest if not np.isnan(sum(pair)) for edge in pair]
    positions = np.array([sum(pair) / 2 for pair in bins.values()])
    is_class = np.isnan(positions)
    if edges:
        positions = np.interp(positions, edges, np.arange(1, len(edges) + 1) // 2)
    positions[is_class] = len(edges) // 2 + 0.5 + np.arange(is_class.sum())
    return positions
