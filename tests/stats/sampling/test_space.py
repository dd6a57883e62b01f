import numpy as np
import pytest
from scipy import stats

import hrgx
from hrgx.stats.sampling.space import SamplingSpace
from hrgx.sweeps.sweep import Sweep

CASES = {
    "default": {},
    "scipy priors": {"priors": {"T": stats.norm(160, 20), "gamma_s": stats.gamma(9, scale=0.1), "sigma_m": (0, 0.3)}},
    "sequential": {"sequential": True},
    "volume": {"priors": {"volume": (100, 5000), "mu_B": (0, 400)}},
    "pca": {"basis": "pca"},
}


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_density_of_x_is_the_posterior_times_the_jacobian(options):
    fit = Sweep.from_data(hrgx.open_dataset("central").sel(energy=39), None, None, **options).fits[0].add_model_error()
    problem, space = fit.problem, SamplingSpace(fit.problem)
    theta = fit.get_best_theta(fit.find_modes(0)) * 0.98 + 0.01
    x = space.to_x(theta)
    log_prob, blobs = space.compute_log_prob(x)
    np.testing.assert_allclose(blobs[:, :-1], theta, rtol=1e-10)
    assert blobs[0, -1] == pytest.approx(problem.compute_block_chi2(theta).sum())
    steps = 1e-6 * np.diag(space.width)
    derivatives = (space.compute_log_prob(x + steps)[1] - space.compute_log_prob(x - steps)[1])[:, :-1] / 2e-6
    log_jacobian = np.linalg.slogdet(derivatives).logabsdet - np.log(space.width).sum()
    assert log_prob[0] == pytest.approx(problem.compute_log_prob(theta)[0] + log_jacobian, abs=1e-5)
    slopes = (space.compute_log_prob(x - steps)[0] - space.compute_log_prob(x + steps)[0]) / 2e-6
    np.testing.assert_allclose(space.linearise_density(x)[0][0] * space.width, slopes, rtol=0.01, atol=0.02)


def test_bound_of_a_divided_parameter_is_exact():
    data = hrgx.open_dataset("central").sel(energy=39)
    problem = Sweep.from_data(data, None, None, priors={"mu_B": (50, 110)}).fits[0].problem
    space, theta = SamplingSpace(problem), np.array([[160, mu_B, 25, -3, 6] for mu_B in (49.9, 50.1, 109.9, 110.1)])
    assert np.isfinite(space.compute_log_prob(space.to_x(theta))[0]).tolist() == [False, True, True, False]
