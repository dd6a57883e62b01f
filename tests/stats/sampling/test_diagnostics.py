import numpy as np
import pytest
import xarray as xr

from hrgx.results.arviz_import import import_arviz
from hrgx.stats.sampling import diagnostics
from hrgx.stats.sampling.diagnostics import WalkerStatistics


@pytest.fixture
def chain():
    return np.random.default_rng(0).standard_normal((300, 128, 2))


def correlate_steps(chain):
    for step in range(1, len(chain)):
        chain[step] = 0.8 * chain[step - 1] + 0.6 * chain[step]
    return chain


def test_independent_draws_pass_every_test(chain):
    statistics = WalkerStatistics(chain)
    assert not statistics.detect_drift()
    assert not statistics.detect_start_dependence()
    assert not statistics.find_stuck_walkers().any()
    assert statistics.compute_tail_ess() == pytest.approx(300 * 128, rel=0.3)


def test_drift_in_location_or_scale_is_detected(chain):
    assert WalkerStatistics(chain + np.linspace(0, 0.2, 300)[:, None, None]).detect_drift()
    assert WalkerStatistics(chain * np.linspace(1, 1.2, 300)[:, None, None]).detect_drift()


def test_tail_that_half_of_the_walkers_lack_is_detected_where_r_hat_passes(chain):
    chain[:, :64] = np.where(chain[:, :64] > 1.9, chain[:, :64] - 1.9, chain[:, :64])
    assert diagnostics.diagnose_draws(chain.swapaxes(0, 1), 4)[0].max() < diagnostics.MAX_R_HAT
    assert WalkerStatistics(chain).detect_start_dependence()


def test_walker_stuck_in_a_tail_is_found_and_lowers_the_tail_ess(chain):
    chain[:, 5] = 3
    statistics = WalkerStatistics(chain)
    assert np.flatnonzero(statistics.find_stuck_walkers()).tolist() == [5]
    assert statistics.compute_tail_ess() < 1000


def test_autocorrelation_time_of_an_autoregression(chain):
    assert diagnostics.compute_autocorrelation_time(correlate_steps(chain)) == pytest.approx(1.8 / 0.2, rel=0.15)


def test_r_hat_and_ess_equal_those_of_arviz(chain):
    draws = np.exp(correlate_steps(chain)).round(1).swapaxes(0, 1)  # skewed, with ties
    draws[:32, :, 1] *= 1.5
    posterior, arviz = xr.Dataset({"x": (("chain", "draw", "parameter"), draws.reshape(4, -1, 2))}), import_arviz()
    r_hat, ess = diagnostics.diagnose_draws(draws, 4)
    np.testing.assert_allclose(r_hat, arviz.rhat(posterior)["x"], rtol=1e-9)
    np.testing.assert_allclose(ess, arviz.ess(posterior)["x"], rtol=2e-3)
    np.testing.assert_allclose(diagnostics.compute_split_r_hat(draws, 4), arviz.rhat(posterior, method="split")["x"])
