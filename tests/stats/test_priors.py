import numpy as np
import pytest
from scipy import stats

import hrgx
from hrgx.stats.priors import Prior


@pytest.mark.parametrize("prior", [stats.norm(1, 0.5), stats.gamma(3, scale=0.3), stats.beta(2, 3, loc=-1, scale=4)])
def test_posterior_with_a_scipy_prior_matches_quadrature(prior):
    model = hrgx.Model(lambda x: {"u": x}, {"x": prior}, vectorized=True)
    result = hrgx.from_measurements({"u": (0.2, 0.6)}).calibrate(model, seed=1)
    grid = np.linspace(-4, 5, 90_001)
    density = prior.pdf(grid) * stats.norm.pdf(grid, 0.2, 0.6)
    mean = np.average(grid, weights=density)
    assert float(result["x"].mean()) == pytest.approx(mean, abs=0.02)
    assert float(result["x"].std()) == pytest.approx(np.average((grid - mean) ** 2, weights=density) ** 0.5, rel=0.04)
    assert result["best"].item() == pytest.approx(grid[density.argmax()], abs=0.003)


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (Prior(0.3, 30, "log-flat"), stats.loguniform(0.3, 30)),
        (Prior(0, 1, "half-cauchy", (0.02,)), stats.halfcauchy(scale=0.02)),
    ],
)
def test_default_families_match_the_truncated_scipy_distribution(prior, reference):
    levels, mass = np.linspace(0.001, 0.999, 11), reference.cdf(prior.high)
    quantiles = prior.compute_quantile(levels)
    np.testing.assert_allclose(quantiles, reference.ppf(levels * mass))
    np.testing.assert_allclose(prior.compute_log_density(quantiles), reference.logpdf(quantiles) - np.log(mass))
    assert (prior.compute_log_density(np.array([-1, prior.low - 0.01, prior.high + 0.01])) == -np.inf).all()


def test_gases_share_one_default_prior_per_parameter():
    gases = [hrgx.HRG(), *(hrgx.HRG(interaction=name) for name in ("diagonal-ev", "cross-ev", "van-der-waals"))]
    assert {gas.parameter_specs["T"].fit_prior for gas in gases} == {Prior(30, 220)}
    assert {gas.parameter_specs["R"].fit_prior for gas in gases} == {Prior(0.3, 30, "log-flat")}
