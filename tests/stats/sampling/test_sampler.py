"""The sampler on posteriors that are known exactly, tails included, and its verdict on runs that are wrong."""

import emcee
import numpy as np
import pytest
from scipy import stats

import hrgx
from hrgx.stats.sampling import sampler
from hrgx.stats.sampling.chain import Chain
from hrgx.stats.sampling.mixture import Mixture
from hrgx.stats.sampling.moves import DifferentialEvolutionMove, IndependentMove, LocalMove
from hrgx.stats.sampling.proposal import Proposal
from hrgx.stats.sampling.space import SamplingSpace
from hrgx.sweeps.sweep import Sweep

DIMENSION = 6
COVARIANCE = 0.7 ** abs(np.subtract.outer(np.arange(DIMENSION), np.arange(DIMENSION)))
LOW, HIGH = np.array([0, -1, -3, -0.5, -3, -2]), np.array([3, 1, 0.5, 3, 3, 0])
NAMES = [f"x{index}" for index in range(DIMENSION)]
BIN_COUNT = 8


@pytest.fixture(scope="module")
def reference_draws():
    """Rejection samples of a correlated Gaussian, truncated to the box from LOW to HIGH."""
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(DIMENSION), COVARIANCE, 1_500_000)
    return draws[((draws > LOW) & (draws < HIGH)).all(axis=1)]


def build_truncated_gaussian():
    whitening = np.linalg.inv(np.linalg.cholesky(COVARIANCE))

    def whiten_parameters(**x):
        return dict(zip("ijklmn", whitening @ np.array([x[name] for name in NAMES]), strict=True))

    model = hrgx.Model(whiten_parameters, dict(zip(NAMES, zip(LOW, HIGH, strict=True), strict=True)), vectorized=True)
    return hrgx.from_measurements(dict.fromkeys("ijklmn", (0, 1))), model


def assert_moments_match(draws, reference_draws):
    sd = reference_draws.std(axis=0)
    np.testing.assert_allclose(draws.mean(axis=0) / sd, reference_draws.mean(axis=0) / sd, atol=0.05)
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.035)
    np.testing.assert_allclose(np.corrcoef(draws.T), np.corrcoef(reference_draws.T), atol=0.05)


@pytest.mark.parametrize("name", ["differential-evolution", "independent", "local", "both"])
def test_each_move_samples_a_correlated_bounded_distribution(name, reference_draws):
    space, rng = SamplingSpace(Sweep.from_data(*build_truncated_gaussian()).fits[0].problem), np.random.default_rng(1)
    # The components are displaced, unequal and too wide, so only a correct acceptance rule recovers the target.
    precision = np.linalg.inv(np.cov(reference_draws.T)) * np.array([0.5, 0.8])[:, None, None]
    mixture = Mixture.from_precisions(reference_draws.mean(axis=0) + np.array([[0.3], [-0.2]]), precision, space.width)
    proposal = Proposal(space, rng)
    proposal.mixture = Mixture(mixture.mean, mixture.whitening, np.log([0.3, 0.7]))
    if name == "both":  # about half of the walkers then count as having a high weight
        log_prob = space.compute_log_prob(reference_draws[:500])[0]
        proposal.median_log_weight = np.median(proposal.compute_log_weights(reference_draws[:500], log_prob)) - 2
        proposal.efficiency = 0
    local_move = LocalMove(proposal, 0.6, rng)
    move = {
        "differential-evolution": DifferentialEvolutionMove(4),
        "independent": IndependentMove(local_move, 900),
        "both": IndependentMove(local_move, 900),
        "local": local_move,
    }[name]
    start = Chain.from_x(space, rng.uniform(LOW, HIGH, (512, DIMENSION)))
    ensemble = emcee.EnsembleSampler(*start.x.shape, space.compute_log_prob, moves=move, vectorize=True)
    state = emcee.State(*start, random_state=np.random.RandomState(2).get_state())
    draws = [state.coords.copy() for state in ensemble.sample(state, iterations=120, thin_by=8, store=False)]
    assert_moments_match(np.concatenate(draws[30:]), reference_draws)


def test_calibrate_samples_a_correlated_bounded_distribution(reference_draws):
    data, model = build_truncated_gaussian()
    result = data.calibrate(model, seed=1, ess=8000)
    assert_moments_match(np.stack([result[name].values.ravel() for name in NAMES], axis=1), reference_draws)


def build_two_modes():
    """The mode at x = -1 is three times as narrow as that at +3, so it holds a quarter of the posterior."""
    model = hrgx.Model(lambda x, y: {"u": np.maximum(x, -3 * x), "v": y}, {"x": (-5, 5), "y": (-5, 5)}, vectorized=True)
    return hrgx.from_measurements({"u": (3, 0.1), "v": (0, 1)}), model


def test_two_modes_get_their_true_weights_and_are_reported():
    data, model = build_two_modes()
    result = data.calibrate(model, seed=1)
    assert result["modes"] == 2
    assert "Another mode" in result["notes"].item()
    assert float((result["x"] < 0).mean()) == pytest.approx(0.25, abs=0.02)


def build_curved_funnel():
    """Each t_i is (s^3 +- 0.05) exp(s), so the posterior of s is N(0, 0.5) tilted by exp(8 s): N(2, 0.5) exactly.

    The mode is at s = 0, four standard deviations from the mass, which lies in a widening, curved valley.
    """

    def compute_outputs(s, **t):
        return {"s": s, **{name: value * np.exp(-s) - 0.1 * s**3 for name, value in t.items()}}

    names = [f"t{index}" for index in range(BIN_COUNT)]
    model = hrgx.Model(compute_outputs, {"s": (-3, 4.5)} | dict.fromkeys(names, (-200, 1200)), vectorized=True)
    return hrgx.from_measurements({"s": (0, 0.5)} | dict.fromkeys(names, (0, 0.3))), model


@pytest.mark.parametrize("seed", [1, 2])
def test_tails_of_a_curved_funnel_match_the_exact_posterior(seed):
    data, model = build_curved_funnel()
    result, exact = data.calibrate(model, seed=seed), stats.norm(2, 0.5)
    assert result["converged"]
    assert float(result["s"].mean()) == pytest.approx(2, abs=0.07 * 0.5)
    assert float(result["s"].std()) == pytest.approx(0.5, rel=0.06)
    np.testing.assert_allclose(result["s"].quantile([0.025, 0.975]), exact.ppf([0.025, 0.975]), atol=0.3 * 0.5)


def test_posterior_against_many_bounds_is_exponential():
    names = [f"t{index}" for index in range(4)]
    model = hrgx.Model(lambda **t: t, dict.fromkeys(names, (0, 10)), vectorized=True)
    result = hrgx.from_measurements(dict.fromkeys(names, (-0.25, 0.1))).calibrate(model, seed=1, ess=2000)
    exact = stats.truncnorm(2.5, 100, -0.25, 0.1)
    np.testing.assert_allclose(result["t0"].quantile([0.5, 0.975]), exact.ppf([0.5, 0.975]), rtol=0.1)


@pytest.fixture
def blind_first_search(monkeypatch):
    """Make the mode search and the first search of the prior miss x < 0, so that the adaptation never sees it."""
    draw_starts, select_modes, calls = sampler.draw_dispersed_starts, sampler.select_modes, []

    def draw_blind_starts(*arguments):
        calls.append(theta := draw_starts(*arguments))
        return theta[theta[:, 0] > 0] if len(calls) == 1 else theta

    monkeypatch.setattr(sampler, "draw_dispersed_starts", draw_blind_starts)
    monkeypatch.setattr(sampler, "select_modes", lambda minima: (modes := select_modes(minima))[modes[:, 0] > 0])


def test_run_that_missed_a_mode_samples_again_or_says_so(blind_first_search):
    data, model = build_two_modes()
    with pytest.warns(hrgx.FitWarning, match="second search of the prior found"):
        assert not data.calibrate(model, seed=1, steps=256, draws=64)["converged"]


def test_run_that_missed_a_mode_recovers_its_weight(blind_first_search):
    data, model = build_two_modes()
    result = data.calibrate(model, seed=1)
    assert result["converged"]
    assert float((result["x"] < 0).mean()) == pytest.approx(0.25, abs=0.02)


def test_proposal_that_cannot_learn_a_region_never_converges(blind_first_search, monkeypatch):
    monkeypatch.setattr(Proposal, "cover_points", lambda *arguments: 0)
    data, model = build_two_modes()
    with pytest.warns(hrgx.FitWarning, match="different starting points disagree"):
        assert not data.calibrate(model, seed=1, max_steps=300)["converged"]


def test_posterior_of_nearly_uninformative_data_converges():
    data = hrgx.open_dataset("central").sel(energy=39)
    result = data.assign(value=0.5 * data["sys"]).calibrate(likelihood="gaussian", seed=1, ess=500, max_steps=2000)
    assert result["converged"]
    assert float(result["mu_Q"].std()) == pytest.approx(200 / 12**0.5, rel=0.1)  # that of its flat prior
