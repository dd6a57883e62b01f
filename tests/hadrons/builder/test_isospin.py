from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from hrgx.hadrons.builder.isospin import compute_isospin_weight


@pytest.mark.parametrize("isospins", [(1, 0.5), (1.5, 1), (1, 1, 1), (0.5, 1, 1.5)])
def test_isospin_weights_match_diagonalised_casimir_operator(isospins):
    basis = list(product(*(np.arange(-j, j + 1) for j in isospins)))
    raising_operator = np.zeros((len(basis), len(basis)))
    for (column, projections), (index, j) in product(enumerate(basis), enumerate(isospins)):
        if projections[index] < j:
            row = basis.index((*projections[:index], projections[index] + 1, *projections[index + 1 :]))
            raising_operator[row, column] = np.sqrt(j * (j + 1) - projections[index] * (projections[index] + 1))
    total_projection = np.sum(basis, axis=1)
    eigenvalues, eigenvectors = np.linalg.eigh(
        raising_operator.T @ raising_operator + np.diag(total_projection * (total_projection + 1))
    )
    for total in np.arange(sum(isospins) % 1, sum(isospins) + 1):
        expected = (eigenvectors[:, np.isclose(eigenvalues, total * (total + 1))] ** 2).sum(axis=1)
        states = [
            tuple((Fraction(j), Fraction(m)) for j, m in zip(isospins, projections, strict=True))
            for projections in basis
        ]
        actual = [float(compute_isospin_weight(state, Fraction(total))) for state in states]
        assert actual == pytest.approx(expected, abs=1e-9)
