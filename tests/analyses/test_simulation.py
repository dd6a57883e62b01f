import numpy as np
import pytest
from scipy import stats

import hrgx
from hrgx.analyses.simulation import simulate_fit
from hrgx.sweeps.sweep import Sweep

FIT_OPTIONS = {"priors": {"T": (140, 170), "R": (5, 9)}, "fixed": {"mu_B": 100, "mu_S": 20, "mu_Q": 0}}


@pytest.mark.parametrize("errors", ["fixed", "log-normal", "measured", "mixed", "truth"])
def test_simulated_data_have_errors_and_correlations_of_error_model(central, errors):
    template = Sweep.from_data(hrgx.correlate(central.sel(energy=2760)), None, **FIT_OPTIONS).fits[0]
    measured, rng, pulls = template.observations, np.random.default_rng(0), []
    for _ in range(200):
        fit = simulate_fit(template, "", errors, 1, rng)
        simulated, truth = fit.observations, template.predict_data(fit.truth[None])[0]
        quoted_scale = {"fixed": measured.value, "truth": truth}.get(errors, simulated.value) / measured.value
        np.testing.assert_allclose(simulated.sys, measured.sys * quoted_scale)
        np.testing.assert_allclose(simulated.stat, measured.stat * (1 if errors == "mixed" else quoted_scale))
        sys = measured.sys * (1 if errors == "fixed" else truth / measured.value)
        stat = measured.stat * (1 if errors in ("fixed", "mixed") else truth / measured.value)
        cholesky = np.linalg.cholesky(np.outer(sys, sys) * measured.correlation + np.diag(stat**2))
        residual = truth * np.log(simulated.value / truth) if errors == "log-normal" else simulated.value - truth
        pulls.append(np.linalg.solve(cholesky, residual))
    whitened = np.transpose(pulls)
    np.testing.assert_allclose(whitened @ whitened.T / 200, np.eye(len(whitened)), atol=0.35)


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_chi2_of_simulated_data_at_the_truth_has_its_distribution_with_both_extra_errors(central, build_fit, basis):
    fixed = FIT_OPTIONS["fixed"] | {"sigma_m": 0.1, "sigma_th": 0.2}
    template = build_fit(hrgx.correlate(central.sel(energy=39)), basis=basis, priors={"T": (140, 170)}, fixed=fixed)
    rng = np.random.default_rng(0)
    fits = [simulate_fit(template, "", "log-normal", 1, rng) for _ in range(200)]
    chi2 = [fit.problem.compute_block_chi2(fit.truth[None]).sum() for fit in fits]
    assert stats.kstest(chi2, stats.chi2(10 if basis == "yields" else 9).cdf).pvalue > 0.01


def test_upper_limit_cannot_be_simulated(build_fit):
    data = hrgx.from_yields({"pi+": (150, 10), "K+": (30, 3), "phi": "<9"}, feed_down="strong+em")
    with pytest.raises(hrgx.InputError, match="Leave out phi"):
        simulate_fit(build_fit(data, **FIT_OPTIONS), "", "log-normal", 1, np.random.default_rng(0))
