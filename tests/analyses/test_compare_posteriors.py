import numpy as np
import pytest
from scipy import stats

import hrgx


def test_shrinkage_shift_and_correlations_match_applied_transformation(posterior):
    T = posterior["T"]
    transformed = posterior.assign(T=T.mean() + T.std() - (T - T.mean()) / 4, R=np.exp(3 * posterior["R"]))
    table = hrgx.compare_posteriors(transformed, posterior)
    assert table["shrinkage"].sel(parameter="T") == pytest.approx(0.75)
    assert table["shift"].sel(parameter="T") == pytest.approx(1)
    assert table["jensen_shannon"].sel(parameter="mu_B") == 0
    pair = table.sel(parameter="T", parameter2="R")
    draws = T.values.ravel(), posterior["R"].values.ravel()
    assert pair["pearson_reference"] == pytest.approx(stats.pearsonr(*draws).statistic)
    assert pair["spearman_difference"] == pytest.approx(-2 * stats.spearmanr(*draws).statistic)
    assert pair["pearson"] < pair["spearman"]
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in table.variables.values())


def test_lazy_sweep_is_compared_with_single_fit_in_common_parameters(central, posterior, fast_sampling_options):
    sweep = central.sel(energy=[7.7, 39]).chunk(energy=1).calibrate(basis="pca", **fast_sampling_options)
    table = hrgx.compare_posteriors(sweep, posterior)
    assert table["jensen_shannon"].chunks is not None
    assert table["parameter"].values.tolist() == ["T", "mu_B", "mu_S", "mu_Q", "sigma_th", "volume"]
    other_energy, same_energy = table["jensen_shannon"].sel(parameter="mu_B").values
    assert other_energy > 0.99
    assert same_energy < 0.05
    with pytest.raises(hrgx.InputError, match="same labels"):
        hrgx.compare_posteriors(sweep, sweep.isel(energy=[0]))


def test_constant_parameter_has_nan_correlations(posterior):
    matrix = hrgx.parameter_correlations(posterior.assign(mu_Q=posterior["mu_Q"] * 0))["pearson"]
    assert matrix.sel(parameter="mu_Q").isnull().all()
    assert matrix.sel(parameter="T", parameter2="R") < -0.8
