import json

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import hrgx


def test_evidence_of_gaussian_is_analytic(regression, regression_posteriors):
    table = hrgx.evidence(regression_posteriors["parabola"], model=regression.models["parabola"])
    assert table["log_evidence_error"] < 0.015
    assert abs(table["log_evidence"] - regression.compute_log_evidence(3)) < min(0.05, 4 * table["log_evidence_error"])
    assert table["log_evidence_by_prior"].sel(prior_width=2).isnull().all()  # a normal prior has no range to widen


def test_biased_draws_do_not_bias_evidence_of_emulated_result(regression, regression_posteriors):
    result, model = regression_posteriors["line"].copy(), regression.models["line"]
    result["slope"] = result["slope"] + 1.2 * result["slope"].std()
    biased = hrgx.evidence(result, model=model)["log_evidence"]
    settings = json.loads(result["settings"].item()) | {"emulated": True}
    actual = hrgx.evidence(result.assign(settings=json.dumps(settings)), model=model)["log_evidence"]
    expected = regression.compute_log_evidence(2)
    assert abs(actual - expected) < 0.05 < abs(biased - expected)


def test_two_modes_are_summed_independently_of_their_draw_counts(fast_sampling_options):
    def compute_outputs(x, y):
        return {"square": x * x, "sum": y + x**3, "identity": x}

    model = hrgx.Model(compute_outputs, {"x": (-3, 3), "y": (-20, 20)}, vectorized=True)
    measured = {"square": (4, 0.2), "sum": (1, 0.5), "identity": (0.5, 1.5)}
    result = hrgx.calibrate(hrgx.from_measurements(measured), model, **fast_sampling_options | {"ess": 1000})
    outputs = compute_outputs(*np.meshgrid(np.linspace(-3, 3, 601), np.linspace(-20, 20, 401)))
    log_likelihood = sum(stats.norm(*measured[name]).logpdf(values) for name, values in outputs.items())
    expected = logsumexp(log_likelihood) - np.log(600 * 400)
    assert result["modes"] == 2
    assert abs(hrgx.evidence(result, model=model)["log_evidence"] - expected) < 0.05
    # Resample to equal draw counts in both modes, although one holds 70% of the posterior.
    x = result["x"].values.ravel()
    indices = np.stack([np.resize(np.flatnonzero(mask), x.size // 2) for mask in (x > 0, x < 0)], axis=1)
    indices = indices.reshape(result["x"].shape)
    resampled = result.assign({name: result[name].copy(data=result[name].values.ravel()[indices]) for name in "xy"})
    assert abs(hrgx.evidence(resampled, model=model)["log_evidence"] - expected) < 0.05


def test_evidence_matches_quadrature_over_temperature_and_radius(
    central, get_total_error, fast_sampling_options, tmp_path
):
    data, fixed = central.sel(energy=2760), {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
    T, R = np.linspace(140, 170, 301)[:-1] + 0.05, np.linspace(8, 14, 601)[:-1] + 0.005
    density = hrgx.HRG().densities(data["species"].values, T=T).transpose("temperature", "species").values
    yields = density[:, None] * (4 / 3 * np.pi * R**3)[:, None]
    log_likelihood = stats.norm(data["value"].values, get_total_error(data)).logpdf(yields).sum(-1)
    priors = {"T": (140, 170), "R": (8, 14)}
    result = data.calibrate(likelihood="gaussian", priors=priors, fixed=fixed, **fast_sampling_options | {"ess": 1000})
    table = hrgx.evidence(result)
    assert abs(table["log_evidence"] - (logsumexp(log_likelihood) - np.log(log_likelihood.size))) < 0.05
    window = log_likelihood[abs(T - float(result["T"].median())) < 30 / 8]
    by_prior = table["log_evidence_by_prior"].sel(prior="T")
    assert abs(by_prior.sel(prior_width=0.25) - (logsumexp(window) - np.log(window.size))) < 0.05
    assert by_prior.sel(prior_width=2) == pytest.approx(float(table["log_evidence"]) - np.log(2))
    xr.testing.assert_allclose(hrgx.evidence(hrgx.save(result, tmp_path / "fit.nc")), table)


def test_log_evidences_of_independent_bins_add(fast_sampling_options):
    data = (
        hrgx.open_dataset("alice-pbpb-5020", correlated=False)
        .isel(centrality=[2, 3])
        .drop_sel(species=["K0S", "(p + pbar)/2"])
    )
    joint, *per_bin = (
        float(hrgx.evidence(selection.calibrate(fixed={"sigma_th": 0}, **fast_sampling_options))["log_evidence"])
        for selection in (data, data.isel(centrality=0), data.isel(centrality=1))
    )
    assert joint == pytest.approx(sum(per_bin), abs=0.05)


def test_best_fit_and_too_few_draws_are_rejected(central, posterior):
    with pytest.raises(hrgx.InputError, match="needs a posterior"):
        hrgx.evidence(hrgx.fit(central.sel(energy=39)))
    with pytest.raises(hrgx.InputError, match="at least 200 draws"):
        hrgx.evidence(posterior.isel(walker=[0]))
