"""A result holds all that is needed to rebuild, predict from and extend its fits."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import hrgx
from hrgx.results.format import StoredFit


def test_predictions_equal_direct_model_evaluations(posterior):
    parameters = {name: posterior[name] for name in ("T", "mu_B", "mu_S", "mu_Q")}
    gas, volume = hrgx.HRG().with_nuclei(), 4 / 3 * np.pi * posterior["R"] ** 3
    predict = partial(posterior.hrgx.predict, model_error=False)
    predicted = predict(["Omega-", "p", "d", "p / pi+"])
    assert predicted["feed_down"].values.tolist() == ["strong+em", "weak", "strong+em", "weak / strong+em"]
    protons = gas.densities("p", feed_down="weak", **parameters)
    expected = [
        gas.densities("Omega-", **parameters) * volume,
        protons * volume,
        gas.densities("d", **parameters) * volume,
        protons / gas.densities("pi+", **parameters),
    ]
    np.testing.assert_allclose(predicted, np.array(expected), rtol=1e-7)
    np.testing.assert_allclose(predict().sel(datum="p"), predict("p").squeeze())
    assert (predict("p", feed_down="strong+em") < 0.8 * protons * volume).all()
    assert posterior.isel(draw=[0]).hrgx.predict("all").notnull().all()


def test_pca_and_yield_bases_predict_the_same_yields(build_exact_yields):
    data = build_exact_yields(T=155, mu_B=100, mu_S=20)
    linear, ratios = (data.calibrate(basis=basis, seed=1).hrgx.predict("phi") for basis in ("yields", "pca"))
    assert float(ratios.mean()) == pytest.approx(float(linear.mean()), rel=0.004)
    assert float(ratios.std()) == pytest.approx(float(linear.std()), rel=0.05)


def test_reopened_result_restores_the_model_and_posterior_density(central, fast_sampling_options, tmp_path):
    gas = hrgx.HRG(hrgx.open_catalog(max_mass=1900), strangeness_neutral=True)
    result = (
        central.sel(energy=39)
        .hrgx.correlate()
        .calibrate(gas, priors={"T": stats.norm(160, 5)}, fixed={"mu_Q": -2}, **fast_sampling_options)
    )
    result.hrgx.save(tmp_path / "result.nc")
    reopened = xr.load_dataset(tmp_path / "result.nc")
    xr.testing.assert_identical(reopened, result)
    stored = StoredFit.from_dataset(reopened)
    assert stored.options.model == gas
    np.testing.assert_allclose(stored.problem.compute_log_prob(stored.theta[0]), result["log_prob"][0], atol=1e-7)
    xr.testing.assert_identical(pickle.loads(pickle.dumps(result)).hrgx.predict("phi"), reopened.hrgx.predict("phi"))


def test_format_version_1_opens():
    result = hrgx.open_dataset(Path(__file__).parents[1] / "saved" / "format-1.nc")
    assert result.attrs["hrgx_format"] == 1
    assert result.hrgx.summary()["mean"].sel(parameter="T[0-5]").item() == pytest.approx(
        result["T"][0, 0].values.mean()
    )
    assert result.hrgx.predict("Lambda").notnull().all()


def test_extend_preserves_the_draws_and_appends_new_ones(posterior):
    extended = posterior.hrgx.extend()
    xr.testing.assert_equal(extended["T"].isel(draw=slice(64)), posterior["T"])
    assert set(extended.variables) == set(posterior.variables)
    assert (extended["ess"] > 1.6 * posterior["ess"]).all()
    assert float(extended["T"][:, 64:].std()) == pytest.approx(float(posterior["T"].std()), rel=0.04)
    xr.testing.assert_equal(posterior.chunk().hrgx.extend(4).compute(), posterior.hrgx.extend(4))


def test_dataset_that_is_not_a_result_raises_input_error(central):
    with pytest.raises(hrgx.InputError, match="result of calibrate or fit"):
        central.hrgx.summary()
