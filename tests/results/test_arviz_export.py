import numpy as np
import pytest
from scipy import stats

from hrgx.results.arviz_import import import_arviz


def test_inference_data_match_the_posterior(central):
    result = central.sel(energy=39).calibrate(likelihood="gaussian", priors={"R": (1, 21)}, seed=1, progress=False)
    exported, (walker_count, draw_count) = result.hrgx.to_inference_data(), result["T"].shape
    assert exported.posterior["T"].shape == (4, walker_count // 4 * draw_count)
    np.testing.assert_array_equal(exported.posterior["T"][1, :draw_count], result["T"][walker_count // 4])
    assert float(import_arviz().ess(exported)["T"]) == pytest.approx(result["ess"].sel(parameter="T").item())
    log_prior_volume = np.log(190 * 2000 * 600 * 200 * 20)
    np.testing.assert_allclose(
        exported.log_likelihood["value"].sum("datum") - log_prior_volume, exported.sample_stats["lp"], atol=1e-6
    )
    expected_sd = np.hypot(result.hrgx.predict().std(["walker", "draw"]).values, np.diag(result["covariance"]) ** 0.5)
    np.testing.assert_allclose(exported.posterior_predictive["value"].std(["chain", "draw"]), expected_sd, rtol=0.03)


def test_replicas_scatter_log_normally_about_predictions_with_model_error(posterior):
    replicas = posterior.hrgx.to_inference_data().posterior_predictive["value"].values.reshape(-1, 10)
    deviations = np.log(replicas / posterior.hrgx.predict().values.reshape(10, -1).T)
    relative_errors = np.diag(posterior["covariance"]) ** 0.5 / posterior["observed"].values
    np.testing.assert_allclose(deviations.std(axis=0), relative_errors, rtol=0.03)


def test_pointwise_likelihood_is_conditional_and_includes_model_error(posterior):
    first_draw, value = posterior.isel(walker=0, draw=0), posterior["observed"].values
    mean = np.log(first_draw.hrgx.predict(model_error=False).values)
    pair_membership = np.repeat(np.eye(5), 2, axis=0)
    covariance = posterior["covariance"].values / np.outer(value, value)
    covariance += first_draw["sigma_th"].item() ** 2 * pair_membership @ pair_membership.T
    joint = stats.multivariate_normal(mean, covariance).logpdf(np.log(value))
    others = stats.multivariate_normal(mean[1:], covariance[1:, 1:]).logpdf(np.log(value[1:]))
    actual = posterior.hrgx.to_inference_data().log_likelihood["value"][0, 0, 0]
    assert actual == pytest.approx(joint - others - np.log(value[0]))


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_loo_of_a_sweep_with_missing_data_is_the_sum_over_its_fits(central, fast_sampling_options, tmp_path):
    data = central.sel(energy=[7.7, 39, 200])
    data = data.assign(value=data["value"].where((data["energy"] > 10) | (data["species"] != "Xi-")))
    sweep = data.calibrate(**fast_sampling_options).where(data["energy"] < 100)
    sweep.hrgx.to_arviz_file(tmp_path / "sweep.nc")
    exported = import_arviz().from_netcdf(tmp_path / "sweep.nc")
    assert exported.log_likelihood["value"].sizes["datum"] == 19

    def compute_elpd(inference_data):
        table = import_arviz().loo(inference_data)
        return table.elpd_loo if import_arviz().__version__.startswith("0.") else table.elpd

    expected = sum(compute_elpd(sweep.isel(energy=index).hrgx.to_inference_data()) for index in range(2))
    assert compute_elpd(exported) == pytest.approx(expected, abs=0.5)


def test_arviz_opens_the_exported_file(posterior, tmp_path):
    posterior.hrgx.to_arviz_file(tmp_path / "arviz.nc")
    exported = import_arviz().from_netcdf(tmp_path / "arviz.nc")
    assert float(exported.posterior["T"].mean()) == pytest.approx(float(posterior["T"].mean()))
