"""The log-normal likelihood on plain arrays, against SciPy's densities and explicit integrals."""

import numpy as np
import pytest
from scipy import integrate, stats

from hrgx.stats.likelihoods import GaussianLikelihood, LogNormalLikelihood
from hrgx.stats.likelihoods.base import Measurements
from hrgx.stats.likelihoods.log_normal import find_logarithmic
from hrgx.stats.parameters import InputMap

VALUE = np.array([200.0, 190.0, 30.0, 12.0, 0.8])
RELATIVE_ERROR = np.array([0.07, 0.08, 0.1, 0.12, 0.2])
CORRELATION = 0.3 + 0.7 * np.eye(5) + 0.5 * np.outer(*np.eye(5)[:2]) + 0.5 * np.outer(*np.eye(5)[:2]).T
LOG_COVARIANCE = CORRELATION * np.outer(RELATIVE_ERROR, RELATIVE_ERROR)
# Two data share an offset, one is a sum of two species, and the last is a ratio.
LOADINGS = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0.3, 0.7], [-1, 0, 1]])
PREDICTED = VALUE * np.exp(np.random.default_rng(0).normal(0, 0.2, (3, 5)))
THETA = np.array([[0.02, 0.3], [0.1, 0.05], [0.3, 0.1]])  # sigma_m and sigma_th at each row of PREDICTED
NUISANCE_NAMES = [(), ("sigma_m",), ("sigma_th",), ("sigma_m", "sigma_th")]


def build_measurements(value=VALUE, covariance=LOG_COVARIANCE * np.outer(VALUE, VALUE), **fields):  # noqa: B008
    fields = {"is_positive": np.ones(len(value), bool), "stat": np.zeros(len(value))} | fields
    return Measurements(np.asarray(value), np.asarray(covariance), np.zeros((len(value), 0)), **fields)


def build_likelihood(names=(), likelihood_type=LogNormalLikelihood, **fields):
    nuisance = {name: InputMap(np.array(("sigma_m", "sigma_th").index(name)), np.array(0.0)) for name in names}
    return likelihood_type.from_measurements(build_measurements(**fields), nuisance)


def compute_log_likelihood(likelihood, theta, predicted):
    residuals, log_determinant = likelihood.compute_residuals(theta, predicted)
    return likelihood.log_norm - ((residuals**2).sum(-1) + log_determinant) / 2


def build_total_covariance(names, theta):
    sigma_m, sigma_th = theta * np.isin(["sigma_m", "sigma_th"], names)
    return LOG_COVARIANCE + sigma_m**2 * np.eye(5) + sigma_th**2 * LOADINGS @ LOADINGS.T


def compute_reference(names, rows=(0, 1, 2, 3, 4)):
    """Return the log density of the values at `rows`, for each row of PREDICTED."""
    rows, log_value = list(rows), np.log(VALUE[list(rows)])
    covariances = [build_total_covariance(names, theta)[np.ix_(rows, rows)] for theta in THETA]
    pairs = zip(np.log(PREDICTED[:, rows]), covariances, strict=True)
    return np.array([stats.multivariate_normal(*pair).logpdf(log_value) for pair in pairs]) - log_value.sum()


@pytest.mark.parametrize("names", NUISANCE_NAMES)
def test_density_matches_scipy(names):
    likelihood = build_likelihood(names, offset_loadings=LOADINGS)
    np.testing.assert_allclose(compute_log_likelihood(likelihood, THETA, PREDICTED), compute_reference(names))


@pytest.mark.parametrize("names", NUISANCE_NAMES)
def test_removing_data_gives_the_marginal_density(names):
    likelihood = build_likelihood(names, offset_loadings=LOADINGS).marginalise_data(np.isin(range(5), [1, 3]))
    actual = compute_log_likelihood(likelihood, THETA, PREDICTED)
    np.testing.assert_allclose(actual, compute_reference(names, [0, 2, 4]))


@pytest.mark.parametrize("names", NUISANCE_NAMES)
def test_conditional_density_is_the_joint_over_the_marginal(names):
    log_density = build_likelihood(names, offset_loadings=LOADINGS).compute_conditional(THETA, PREDICTED, None)[1]
    marginals = [compute_reference(names, np.delete(range(5), row)) for row in range(5)]
    np.testing.assert_allclose(log_density.T, compute_reference(names) - marginals)


@pytest.mark.parametrize("names", NUISANCE_NAMES[2:])
def test_offsets_match_an_explicit_integral_over_them(names):
    theta, grid = np.array([[0.05, 0.15]]), np.linspace(-0.75, 0.75, 51)
    offsets = np.stack(np.meshgrid(grid, grid, grid), axis=-1).reshape(-1, 3)
    noise = stats.multivariate_normal(np.log(VALUE), build_total_covariance(names[:-1], theta[0]))
    weights = noise.pdf(np.log(PREDICTED[0]) + offsets @ LOADINGS.T) * stats.norm.pdf(offsets, 0, 0.15).prod(-1)
    likelihood = build_likelihood(names, offset_loadings=LOADINGS)
    expected = np.log(weights.sum() * (grid[1] - grid[0]) ** 3 / VALUE.prod())
    assert compute_log_likelihood(likelihood, theta, PREDICTED[:1]).item() == pytest.approx(expected, abs=1e-6)

    draws = likelihood.draw_offsets(theta.repeat(40_000, 0), PREDICTED[:1], np.random.default_rng(1))
    np.testing.assert_allclose(draws.mean(axis=0), np.average(offsets, axis=0, weights=weights), atol=0.002)
    np.testing.assert_allclose(np.cov(draws.T), np.cov(offsets.T, aweights=weights, ddof=0), atol=3e-4)


def test_data_that_can_vanish_stay_gaussian_and_correlated_with_the_others():
    is_positive, covariance = np.arange(5) != 2, LOG_COVARIANCE * np.outer(VALUE, VALUE)
    predicted = PREDICTED * np.where(is_positive, 1, -0.1)
    scale = np.where(is_positive, VALUE, 1)
    differences = np.where(is_positive, np.log(abs(predicted) / VALUE), predicted - VALUE)
    expected = stats.multivariate_normal(cov=covariance / np.outer(scale, scale)).logpdf(differences)
    actual = compute_log_likelihood(build_likelihood(is_positive=is_positive), THETA, predicted)
    np.testing.assert_allclose(actual, expected - np.log(scale).sum())


@pytest.mark.parametrize(
    ("stat", "sys", "correlation", "is_logarithmic"),
    [
        (0.29, 0.1, 0, True),
        (0.31, 0.1, 0, False),
        (0.4, 0.5, 0, True),  # the systematic error dominates
        (0, 0.6, 0, False),  # a total error may be statistical
        (0, 0.6, 1e-9, False),
        (0, 0.6, 0.95, True),  # unless another datum shares it
    ],
)
def test_a_large_statistical_error_stays_gaussian(stat, sys, correlation, is_logarithmic):
    covariance = stat**2 * np.eye(2) + sys**2 * np.array([[1, correlation], [correlation, 1]])
    measurements = build_measurements(np.ones(2), covariance, stat=np.full(2, float(stat)))
    assert find_logarithmic(measurements).tolist() == [is_logarithmic] * 2


TWO_SIDED = {"value": [34.0], "covariance": [[4.0**2]], "side_variances": np.array([[2.0**2], [6.0**2]])}


def test_two_sided_error_is_one_standard_deviation_on_each_side():
    linear, logarithmic = (
        build_likelihood((), kind, **TWO_SIDED) for kind in (GaussianLikelihood, LogNormalLikelihood)
    )
    shifts = np.array([[-2.0], [0], [6]])
    for likelihood, predicted in ((linear, 34 + shifts), (logarithmic, 34 * np.exp(shifts / 34))):
        np.testing.assert_allclose(likelihood.compute_residuals(THETA, predicted)[0].ravel(), [-1, 0, 1], atol=1e-12)


def test_sigma_m_adds_in_quadrature_to_each_side():
    likelihood = build_likelihood(["sigma_m"], GaussianLikelihood, **TWO_SIDED)
    predicted = 34 + np.hypot([[2], [6]], 3.4) * [[-1], [1]]
    np.testing.assert_allclose(likelihood.compute_residuals(THETA[[1, 1]], predicted)[0].ravel(), [-1, 1])


def test_simulated_two_sided_data_follow_the_normalised_likelihood():
    likelihood, grid = build_likelihood((), GaussianLikelihood, **TWO_SIDED), np.linspace(-50, 50, 4001)
    # A value that exceeds the truth by x has the likelihood of a prediction that is lower by x.
    density = np.exp(compute_log_likelihood(likelihood, np.zeros((len(grid), 2)), 34 - grid[:, None]))
    cumulative = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert cumulative[-1] == pytest.approx(1)
    levels = np.linspace(0.01, 0.99, 25)
    simulated = likelihood.simulate_data(np.array([34.0]), stats.norm.ppf(levels, 0, 4)[:, None])
    np.testing.assert_allclose(np.interp(simulated.ravel() - 34, grid, cumulative), levels, atol=1e-4)
