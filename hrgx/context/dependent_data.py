"""Finds sums, ratios and wide bins whose values follow from other data, and so hold no new information."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from random import Random

from hrgx.models.observable import Expansion

_ZERO_TOLERANCE = 1e-9  # for the elements of a gradient, which are of order 1

SparseVector = dict[Hashable, float]  # by region and output of the model


def _compute_log_gradient(expansion: Expansion, values: SparseVector) -> SparseVector:
    gradient: SparseVector = defaultdict(float)
    for terms, exponent in ((expansion.numerator, 1), *expansion.factors):
        total = sum(term.weight * values[term.region, term.output] for term in terms)
        for term in terms:
            gradient[term.region, term.output] += exponent * term.weight / (total or 1)
    return gradient


def _eliminate_pivots(vector: SparseVector, basis: Mapping[Hashable, SparseVector]) -> SparseVector:
    """Return the non-zero remainder of `vector`. `basis` holds rows in echelon form, by pivot and without it."""
    while pivots := [key for key in vector if key in basis]:
        for pivot in pivots:
            factor = vector.pop(pivot)
            for key, value in basis[pivot].items():
                vector[key] = vector.get(key, 0.0) - factor * value
    return {key: value for key, value in vector.items() if abs(value) > _ZERO_TOLERANCE}


def find_dependent_rows(expansions: Mapping[int, Expansion]) -> list[int]:
    """Return the rows that are functions of the others. Data with fewer terms, then earlier rows, are kept.

    A datum is such a function if its gradient, at generic values of the model's outputs, is in the span of theirs.
    """
    rng = Random(0)
    values: SparseVector = defaultdict(lambda: rng.uniform(1, 2))
    basis: dict[Hashable, SparseVector] = {}
    dependent = []
    for row in sorted(expansions, key=lambda row: (len(expansions[row].factors), len(expansions[row].terms), row)):
        if remainder := _eliminate_pivots(_compute_log_gradient(expansions[row], values), basis):
            pivot = max(remainder, key=lambda key: abs(remainder[key]))
            basis[pivot] = {key: value / remainder[pivot] for key, value in remainder.items() if key != pivot}
        elif len(expansions[row].terms) > 1:
            dependent.append(row)
    return sorted(dependent)
