import numpy as np
import pytest
from scipy import stats

import hrgx
from hrgx.stats.colouring import find_jacobian_pattern
from hrgx.stats.cost import linearise_cost

BIN_COUNT = 24
SPECIES = ["pi+", "pi-", "K+ / pi+", "K-", "p", "pbar"]


@pytest.fixture(scope="module")
def data(build_exact_yields):
    """Narrow bins, and a phi in one wide bin."""
    parts = [build_exact_yields(species=SPECIES, centrality=f"{i}-{i + 1}", T=150, mu_B=99) for i in range(BIN_COUNT)]
    merged = hrgx.merge_yields([*parts, build_exact_yields(species=["phi"], centrality="0-2", T=150)])
    return merged.assign_coords(position=("centrality", np.linspace(0, 1, BIN_COUNT + 1)))


@pytest.mark.parametrize(
    "options",
    [
        {"shared": ["T"]},
        {"shared": ["T"], "basis": "pca"},
        {"shared": ["T"], "priors": {"sigma_m": (0, 1), "T": stats.norm(150, 9)}, "likelihood": "gaussian"},
        {"tied": {"T": "max(a, 100) + b * position"}, "priors": {"a": (50, 200), "b": (-9, 9)}},
    ],
    ids=["yields", "pca", "penalties", "tie"],
)
def test_coloured_linearisation_equals_the_dense_one(build_fit, data, options):
    problem = build_fit(data, fixed={"mu_Q": 0}, **options).problem
    levels = np.random.default_rng(0).uniform(0.5, 0.6, (2, len(problem.parameters)))
    u, pattern = problem.transform.to_search(problem.compute_prior_quantiles(levels)), find_jacobian_pattern(problem)
    assert pattern.colours.max() < 8
    for actual, expected in zip(linearise_cost(problem, u, pattern=pattern), linearise_cost(problem, u), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-8 * abs(expected).max())


def test_correlated_bins_have_no_pattern(build_fit, data):
    assert find_jacobian_pattern(build_fit(data.hrgx.correlate(strength=0), shared=["T"]).problem) is None
