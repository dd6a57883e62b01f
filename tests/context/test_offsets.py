"""The model error sigma_th, against a covariance of the logarithms that is written out by hand."""

import numpy as np
import pytest
import xarray as xr
from scipy import linalg, stats

import hrgx
from hrgx.results.format import StoredFit

GAS = hrgx.HRG()
STATE = {"T": 150, "mu_B": 90, "mu_S": 20, "mu_Q": -2}
POTENTIALS = {name: value for name, value in STATE.items() if name != "T"}
SAMPLE_DIMS = ("walker", "draw")
VOLUME = 4 / 3 * np.pi * 7**3
# The offsets are those of pi+, K+, p, Lambda and Xi-.
LOADINGS = {
    "pi+": [1, 0, 0, 0, 0],
    "pi-": [1, 0, 0, 0, 0],
    "K+ + K-": [0, 1, 0, 0, 0],
    "p": [0, 0, 1, 0, 0],
    "pbar / p": [0, 0, 0, 0, 0],
    "Lambda / pi+": [-1, 0, 0, 1, 0],
    "Xi- * K+ / (Lambdabar * pi-)": [-1, 1, 0, -1, 1],
}
NAMES = list(LOADINGS)
YIELD_COUNT = 4


@pytest.fixture(scope="module")
def truth():
    return GAS.densities(NAMES, **STATE).values * np.where(np.arange(len(NAMES)) < YIELD_COUNT, VOLUME, 1)


def build_data(values, names=NAMES, **metadata):
    yields = {name: (value, 0.05 * value) for name, value in zip(names, values, strict=True)}
    return hrgx.from_yields(yields, feed_down="strong+em", **metadata)


def scatter_values(truth, seed):
    return truth * np.exp(np.random.default_rng(seed).normal(0, 0.1, len(truth)))


def evaluate_log_likelihood(fit, **values):
    return fit.problem.compute_log_likelihood(np.array([[values[key.name] for key in fit.plan.keys]])).item()


def compute_reference(values, truth, loadings, sigma_th, sigma_m=0.0):
    covariance = (0.05**2 + sigma_m**2) * np.eye(len(values)) + sigma_th**2 * np.dot(loadings, np.transpose(loadings))
    return stats.multivariate_normal(np.log(truth), covariance).logpdf(np.log(values)) - np.log(values).sum()


@pytest.mark.parametrize("sigma_m", [0, 0.04])
def test_offsets_pass_through_sums_ratios_and_products(build_fit, truth, sigma_m):
    values = scatter_values(truth, 0)
    fit = build_fit(build_data(values), fixed=POTENTIALS | {"sigma_m": sigma_m}).add_model_error()
    expected = compute_reference(values, truth, list(LOADINGS.values()), 0.15, sigma_m)
    assert evaluate_log_likelihood(fit, T=150, R=7, sigma_th=0.15) == pytest.approx(expected)


def test_sum_of_different_species_weights_their_offsets_by_their_yields(build_fit):
    names = ["pi+", "p", "Xi-", "Lambda + p"]
    truth = GAS.densities(names, **STATE).values * VOLUME
    fraction = truth[1] / truth[3]
    loadings = [*np.eye(4)[:3], [0, fraction, 0, 1 - fraction]]
    fit = build_fit(build_data(truth, names), fixed=POTENTIALS).add_model_error()
    expected = compute_reference(truth, truth * (7.5 / 7) ** 3, loadings, 0.15)
    assert evaluate_log_likelihood(fit, T=150, R=7.5, sigma_th=0.15) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "metadata",
    [({"centrality": "0-5"}, {"centrality": "5-10"}), ({"energy": 20}, {"energy": 40}), ({"name": "a"}, {"name": "b"})],
    ids=["bins", "energies", "data sets"],
)
def test_offsets_are_common_to_all_data_of_a_fit(build_fit, truth, metadata):
    values = [scatter_values(truth, seed) for seed in range(2)]
    parts = [build_data(part, **fields) for part, fields in zip(values, metadata, strict=True)]
    fit = build_fit(parts, fixed=POTENTIALS).add_model_error()
    expected = compute_reference(np.ravel(values), np.tile(truth, 2), 2 * list(LOADINGS.values()), 0.15)
    assert evaluate_log_likelihood(fit, T=150, R=7, sigma_th=0.15) == pytest.approx(expected)


@pytest.mark.parametrize("sigma_m", [0, 0.04])
def test_pca_basis_is_the_density_of_the_log_ratios(build_fit, truth, sigma_m):
    values, loadings = scatter_values(truth, 0), np.array(list(LOADINGS.values()))
    fit = build_fit(build_data(values), basis="pca", fixed=POTENTIALS | {"sigma_m": sigma_m}).add_model_error()
    basis = linalg.null_space([1.0 * (np.arange(len(NAMES)) < YIELD_COUNT)])
    covariance = basis.T @ ((0.05**2 + sigma_m**2) * np.eye(len(NAMES)) + 0.15**2 * loadings @ loadings.T) @ basis
    expected = stats.multivariate_normal(cov=covariance).logpdf(np.log(values / truth) @ basis)
    assert evaluate_log_likelihood(fit, T=150, sigma_th=0.15) == pytest.approx(expected)


def test_marginalised_volume_is_drawn_with_the_sigma_m_of_each_draw(build_fit, truth):
    data = build_data(truth[:YIELD_COUNT], NAMES[:YIELD_COUNT])
    fit = build_fit(data, basis="pca", fixed=POTENTIALS, priors={"sigma_m": (0, 1)})
    theta = np.tile([[150, 0], [150, 0.3]], (10_000, 1, 1))
    radius = fit.append_marginalised_radii(theta.reshape(-1, 2), np.random.default_rng(0))[:, -1].reshape(-1, 2)
    np.testing.assert_allclose(3 * np.log(radius).std(axis=0), np.hypot(0.05, [0, 0.3]) / 2, rtol=0.03)
    np.testing.assert_allclose(np.log(radius / 7).mean(axis=0), 0, atol=0.002)


POOR_NAMES = ["pi+", "pi-", "K+", "p", "pbar", "Lambda", "Xi-"]
POOR_LOADINGS = np.eye(5)[[0, 0, 1, 2, 2, 3, 4]]


@pytest.fixture(scope="module")
def poor_data():
    """The protons are 21% below the model."""
    return build_data(GAS.densities(POOR_NAMES, **STATE).values * VOLUME * 0.79 ** POOR_LOADINGS[:, 2], POOR_NAMES)


@pytest.fixture(scope="module", params=["yields", "pca"])
def poor_posterior(request, poor_data):
    return poor_data.calibrate(fixed=POTENTIALS, basis=request.param, seed=1, progress=False)


@pytest.fixture(scope="module")
def quadrature(poor_data):
    """The posterior density over (T, sigma_th) with the log-volume integrated out, and the protons' mean offset."""
    T, level = np.linspace(30, 220, 381), (np.arange(400) + 0.5) / 400
    sigma_th = stats.halfcauchy.ppf(level * stats.halfcauchy.cdf(1, scale=0.02), scale=0.02)
    densities = GAS.densities(POOR_NAMES, T=xr.DataArray(T, dims="T"), **POTENTIALS).transpose("T", ...).values
    basis = linalg.null_space(np.ones((1, 7)))
    ratios, loadings = np.log(poor_data["value"].values / densities) @ basis, basis.T @ POOR_LOADINGS
    covariances = [0.05**2 * np.eye(6) + sigma**2 * loadings @ loadings.T for sigma in sigma_th]
    density = [stats.multivariate_normal(cov=covariance).pdf(ratios) for covariance in covariances]
    offset = sigma_th[:, None] ** 2 * (np.linalg.solve(covariances, ratios.T).mT @ loadings[:, 2])
    dims = ("sigma_th", "T")
    return xr.Dataset({"density": (dims, density), "offset": (dims, offset)}, {"sigma_th": sigma_th, "T": T})


def test_posterior_matches_quadrature(poor_posterior, quadrature):
    density = quadrature["density"]
    for name, function in (("T", np.positive), ("sigma_th", np.log)):
        weighted = function(quadrature[name]).broadcast_like(density).weighted(density)
        draws = function(poor_posterior[name])
        assert draws.mean().item() == pytest.approx(weighted.mean().item(), abs=0.06 * weighted.std().item())
        assert draws.std().item() == pytest.approx(weighted.std().item(), rel=0.08)
    offset = poor_posterior["model_offset"].sel(offset_species="p")
    expected = quadrature["offset"].weighted(density).mean().item()
    assert offset.mean().item() == pytest.approx(expected, abs=0.06 * offset.std().item())


def test_evidence_matches_quadrature(poor_posterior, poor_data, quadrature):
    expected = np.log(quadrature["density"].mean("sigma_th").integrate("T").item() / 190)
    if "R" in poor_posterior:  # the prior of ln(volume), and the Jacobian from the mean logarithm to the values
        expected -= np.log(3 * np.log(100) * np.sqrt(7)) + np.log(poor_data["value"]).sum().item()
    assert hrgx.evidence(poor_posterior)["log_evidence"].item() == pytest.approx(expected, abs=0.04)


def test_chi2_leaves_out_the_model_error(poor_posterior, poor_data):
    best = poor_data.hrgx.fit(fixed=POTENTIALS)
    assert "sigma_th" not in best
    assert poor_posterior["chi2"].item() == pytest.approx(best["chi2"].item(), abs=1e-3)
    assert poor_posterior["p_value"].item() == pytest.approx(stats.chi2.sf(best["chi2"].item(), 5), rel=1e-3)
    assert "Poor fit" in poor_posterior["notes"].item()
    assert 0.1 < hrgx.predictive_p_value(poor_posterior) < 0.6


def test_predictions_are_the_gas_times_the_offsets(poor_posterior):
    draws = poor_posterior.isel(draw=[0, 1])
    offsets = draws["model_offset"].sel(offset_species=["pi+", "K+", "p", "Lambda", "Xi-"]).transpose(*SAMPLE_DIMS, ...)
    yields = (GAS.densities(POOR_NAMES, T=draws["T"], **POTENTIALS) * draws["volume"]).transpose(*SAMPLE_DIMS, ...)
    predicted = StoredFit.from_dataset(draws).predict_draws()
    np.testing.assert_allclose(predicted, yields * np.exp(offsets.values @ POOR_LOADINGS.T), rtol=1e-6)
    # With the offsets, the predictions follow the data to about the errors of those.
    assert (np.log(predicted / draws["observed"].values) ** 2).mean() ** 0.5 < 0.06


def test_unfitted_species_has_an_offset_of_scale_sigma_th_that_selections_keep(poor_posterior):
    offset = StoredFit.from_dataset(poor_posterior).get_offset("phi")
    assert stats.kstest((offset / poor_posterior["sigma_th"].values).ravel(), "norm").pvalue > 0.001
    selection = poor_posterior.isel(walker=[5, 2], draw=3)
    np.testing.assert_array_equal(StoredFit.from_dataset(selection).get_offset("phi"), offset[[5, 2], 3])


def test_sigma_th_can_be_switched_off_and_needs_the_log_normal_likelihood(build_fit, poor_data):
    for options in ({"fixed": {"sigma_th": 0}}, {"likelihood": "gaussian"}):
        assert "sigma_th" not in build_fit(poor_data, **options).add_model_error().problem.labels
    with pytest.raises(hrgx.InputError, match="sigma_th needs likelihood='log-normal'"):
        poor_data.hrgx.fit(likelihood="gaussian", fixed={"sigma_th": 0.1})
