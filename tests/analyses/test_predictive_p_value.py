import numpy as np
import pytest

import hrgx


@pytest.mark.parametrize("likelihood", ["gaussian", "log-normal"])
def test_p_value_is_fraction_of_replicas_with_larger_chi2(independent_central, get_total_error, likelihood):
    data, fixed = independent_central.sel(energy=39), {"sigma_th": 0}
    posterior, value = data.calibrate(likelihood=likelihood, fixed=fixed, seed=1), data["value"].values
    predicted = hrgx.predict(posterior).transpose(..., "datum").values
    difference = predicted - value if likelihood == "gaussian" else value * np.log(predicted / value)
    chi2 = ((difference / get_total_error(data)) ** 2).sum(-1)
    replica_chi2 = (np.random.default_rng(0).standard_normal(predicted.shape) ** 2).sum(-1)
    assert hrgx.predictive_p_value(posterior) == pytest.approx(np.mean(replica_chi2 > chi2), abs=0.015)


def test_inactive_upper_limit_leaves_the_p_value_unchanged(fast_sampling_options):
    yields = {"pi+ + pi-": (1340, 96), "K+ + K-": (200, 16), "p + pbar": (63, 5), "Xi- + Xibar+": (6.6, 0.5)}
    datasets = (hrgx.from_yields(yields | limit, feed_down="strong+em") for limit in ({}, {"phi": "<1e4"}))
    options = fast_sampling_options | {"fixed": {"sigma_th": 0}, "ess": 2000}
    expected, actual = (hrgx.predictive_p_value(data.calibrate(**options)).item() for data in datasets)
    assert actual == pytest.approx(expected, rel=0.1)
