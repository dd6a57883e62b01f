import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hrgx
from hrgx.results.format import StoredFit
from hrgx.sweeps.sweep import Sweep

SPECIES = ["pi+ + pi-", "K+ + K-", "p + pbar", "Lambda + Lambdabar", "Xi- + Xibar+", "Omega- + Omegabar+"]


def build_bins(count):
    """Yields at T = 155 MeV with the protons 25% low, so that sigma_th is needed."""
    yields = hrgx.HRG().densities(SPECIES, T=155).values * 2000 * [1, 1, 0.75, 1, 1, 1]
    rows = [
        {"centrality": f"{5 * index}-{5 * index + 5}", "species": name, "value": value, "error": 0.08 * value}
        for index in range(count)
        for name, value in zip(SPECIES, yields, strict=True)
    ]
    return hrgx.from_dataframe(pd.DataFrame(rows), feed_down="strong+em")


@pytest.mark.filterwarnings("ignore:(?s).*does not describe the data")
def test_mean_temperature_of_many_bins_is_that_of_one_shared_temperature():
    data, options = build_bins(12), {"seed": 1, "ess": 500, "walkers": 128}
    shared, separate = (data.calibrate(shared=names, **options)["T"] for names in (["T"], []))
    assert float(separate.mean()) == pytest.approx(float(shared.mean()), abs=0.3 * float(shared.std()))
    # A SciPy distribution is taken literally, and shows what twelve flat priors do.
    literal = data.calibrate(priors={"T": stats.uniform(30, 190)}, **options)["T"]
    assert float(literal.mean()) > float(shared.mean() + 2 * shared.std())


@pytest.mark.parametrize(
    ("count", "options"), [(1, {}), (3, {"likelihood": "gaussian"}), (3, {"fixed": {"sigma_th": 0}})]
)
def test_prior_is_flat_for_one_bin_and_without_sigma_th(count, options):
    problem = Sweep.from_data(build_bins(count), None, **{"fixed": None} | options).fits[0].add_model_error().problem
    theta = problem.compute_prior_quantiles(np.full((2, len(problem.labels)), 0.5))
    theta[:, :count] = [[140], [190]]
    assert np.ptp(problem.compute_log_prior(theta)) == 0


def test_evidence_does_not_count_the_factor_and_a_stored_fit_keeps_it():
    data, options = build_bins(3), {"seed": 1, "ess": 1000, "walkers": 128, "fixed": {"sigma_th": 0.03}}
    tilted, literal = (data.calibrate(priors={"T": prior}, **options) for prior in [(30, 220), stats.uniform(30, 190)])
    assert -4 < tilted["prior_exponent"].sel(parameter="T[0-5]") < -1
    assert literal["prior_exponent"].isnull().all()
    assert float(tilted.hrgx.evidence()["log_evidence"]) == pytest.approx(
        float(literal.hrgx.evidence()["log_evidence"]), abs=0.05
    )
    fit = StoredFit.from_dataset(tilted)
    np.testing.assert_allclose(fit.problem.compute_log_prob(fit.theta[0]), tilted["log_prob"][0], atol=1e-6)
