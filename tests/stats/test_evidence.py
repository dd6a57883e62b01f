import numpy as np
import pytest
from scipy import stats

import hrgx
from hrgx.stats.evidence import estimate_log_evidence
from hrgx.sweeps.sweep import Sweep


@pytest.mark.parametrize("is_exact", [True, False], ids=["bridge sampling", "importance sampling"])
def test_estimate_from_independent_draws_matches_conjugate_gaussian(is_exact):
    value, error, prior_sd, rng = 1.5, 0.5, 2.0, np.random.default_rng(0)
    model = hrgx.Model(lambda x: {"y": x}, {"x": stats.norm(0, prior_sd)}, vectorized=True)
    problem = Sweep.from_data(hrgx.from_measurements({"y": (value, error)}), model).fits[0].problem
    variance = 1 / (error**-2 + prior_sd**-2)
    theta = rng.normal(value * variance / error**2, variance**0.5, (16, 128, 1))
    estimate = estimate_log_evidence(problem, theta, rng, 4000, exact=is_exact)
    assert estimate.variance**0.5 < 0.01
    assert abs(estimate.value - stats.norm(0, np.hypot(error, prior_sd)).logpdf(value)) < 4 * estimate.variance**0.5
