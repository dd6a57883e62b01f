"""How each kind of error in a Dataset enters a fit, against SciPy's minimum of the written-out chi-squared."""

import numpy as np
import pytest
import xarray as xr
from scipy import optimize, stats

import hrgx

GAS = hrgx.HRG().with_nuclei()
POTENTIALS = {"mu_B": 90, "mu_S": 20, "mu_Q": -2}
YIELDS = {"pi+": (150, 11), "pi-": (146, 12), "K+": (30, 3), "K-": (24, 2.5), "p": (13, 1.5), "Xi-": (1.2, 0.25)}
VALUE, ERROR = np.transpose(list(YIELDS.values()))


def build_data(**entries):
    return hrgx.from_yields(YIELDS | entries, feed_down="strong+em")


def fit_data(data, **options):
    return hrgx.fit(data, GAS, fixed=POTENTIALS, **options)


def assert_equal_minimum(best, names, compute_residuals):
    """`compute_residuals` takes the predicted yields of `names`."""

    def evaluate_point(x):
        return compute_residuals(GAS.densities(names, T=x[0], **POTENTIALS).values * np.exp(x[1]))

    solution = optimize.least_squares(evaluate_point, [150, 7], diff_step=1e-7, x_scale=[5, 0.3])
    assert best["T"].item() == pytest.approx(solution.x[0], abs=0.02)
    assert best["chi2"].item() == pytest.approx(2 * solution.cost, abs=1e-3)


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_correlated_errors_are_gaussian_in_the_logarithms(basis):
    covariance = np.outer(ERROR, ERROR) * (0.6 + 0.4 * np.eye(6))
    best = fit_data(build_data().hrgx.correlate(covariance=covariance), basis=basis)
    cholesky = np.linalg.cholesky(covariance / np.outer(VALUE, VALUE))
    assert_equal_minimum(best, list(YIELDS), lambda y: np.linalg.solve(cholesky, np.log(y / VALUE)))
    np.testing.assert_allclose(best["pull"], np.log(VALUE / best["predicted"]) * VALUE / ERROR)


def test_gaussian_likelihood_uses_a_users_correlations_and_warns_of_their_bias():
    covariance = np.outer(ERROR, ERROR) * (0.6 + 0.4 * np.eye(6))
    with pytest.warns(hrgx.FitWarning, match="biases the predicted yields low"):
        best = fit_data(build_data().hrgx.correlate(covariance=covariance), likelihood="gaussian")
    assert_equal_minimum(best, list(YIELDS), lambda y: np.linalg.solve(np.linalg.cholesky(covariance), y - VALUE))


def test_gaussian_likelihood_leaves_out_the_built_in_correlations(central, independent_central):
    fits = [data.sel(energy=200).hrgx.fit(likelihood="gaussian") for data in (central, independent_central)]
    assert fits[0]["chi2"] == fits[1]["chi2"] == pytest.approx((fits[0]["pull"] ** 2).sum().item())


def test_net_yield_and_imprecise_yield_are_gaussian_in_their_values():
    entries = {"p - pbar": (3, 4), "He4": (2.4e-6, 1.5e-6)}
    value, error = np.transpose(list(entries.values()))
    assert_equal_minimum(
        fit_data(build_data(**entries)),
        [*YIELDS, *entries],
        lambda y: np.r_[np.log(y[:6] / VALUE) * VALUE / ERROR, (y[6:] - value) / error],
    )


@pytest.mark.parametrize("likelihood", ["log-normal", "gaussian"])
def test_likelihood_is_continuous_at_zero_correlation(build_fit, likelihood):
    data = hrgx.open_dataset("alice-pbpb-5020", correlated=False).isel(centrality=[2, 3])
    datasets = data, data.hrgx.correlate(strength=1e-9, length=0)
    problems = [build_fit(item, likelihood=likelihood).add_model_error().problem for item in datasets]
    theta = problems[0].compute_prior_quantiles(np.full((1, len(problems[0].parameters)), 0.65))
    assert problems[1].compute_log_prob(theta) == pytest.approx(problems[0].compute_log_prob(theta), rel=1e-7)


@pytest.mark.parametrize("basis", ["yields", "pca"])
@pytest.mark.parametrize(("plus", "minus"), [(4, 0.5), (0.5, 4)])
def test_two_sided_error_uses_the_side_of_the_prediction(basis, plus, minus):
    best = fit_data(build_data(p=f"13 +{plus} -{minus}"), basis=basis)

    def compute_residuals(y):
        return np.log(y / VALUE) * VALUE / np.where(np.arange(6) == 4, plus if y[4] > 13 else minus, ERROR)

    assert_equal_minimum(best, list(YIELDS), compute_residuals)
    np.testing.assert_allclose(best["pull"], -compute_residuals(best["predicted"].values))


def test_sweep_in_the_pca_basis_may_mix_symmetric_and_two_sided_errors():
    two_sided = build_data(p="13 +4 -0.5")
    asymmetries = {name: 0 * array for name, array in two_sided.items() if name.endswith("_asymmetry")}
    parts = [two_sided.assign(asymmetries), two_sided]
    expected = [fit_data(part, basis="pca")["T"] for part in parts]
    np.testing.assert_allclose(fit_data(xr.concat(parts, "run"), basis="pca")["T"], expected, atol=0.01)


@pytest.mark.parametrize(("text", "level"), [("<2e-6", 0.95), ("<2e-6 (90% CL)", 0.9)])
def test_upper_limit_is_a_half_normal_with_that_quantile_and_no_degree_of_freedom(text, level):
    best, scale = fit_data(build_data(He4=text)), 2e-6 / stats.halfnorm.ppf(level)
    assert_equal_minimum(best, [*YIELDS, "He4"], lambda y: np.r_[np.log(y[:6] / VALUE) * VALUE / ERROR, y[6] / scale])
    assert best["pull"].sel(datum="He4") < -0.2
    assert best["ndf"] == best["ndf_by_bin"] == 4
    assert best["observed"].sel(datum="He4") == 2e-6


def test_errors_survive_saving(tmp_path):
    best = fit_data(build_data(He4="<2e-6", p="13 +4 -0.5").hrgx.correlate(sources={"normalisation": "10%"}))
    best.hrgx.save(tmp_path / "fit.nc")
    temperatures = best["T"].item() + np.array([-best["T_error_minus"], 0, best["T_error_plus"]])
    profile = hrgx.profile(hrgx.open_dataset(tmp_path / "fit.nc"), {"T": temperatures})
    np.testing.assert_allclose(profile["delta_chi2"], [1, 0, 1], atol=0.02)


def test_bins_that_no_correlation_connects_are_separate_problems(build_fit):
    data = hrgx.open_dataset("alice-pbpb-5020", correlated=False).isel(centrality=[2, 3, 4])
    assert [len(build_fit(data.hrgx.correlate(length=length)).subproblems) for length in (0, 1)] == [3, 1]


@pytest.mark.parametrize("value", [0, -2])
def test_non_positive_yield_names_the_datum_and_fits_with_the_gaussian_likelihood(value):
    data = build_data()
    data["value"].loc["Xi-"] = value
    with pytest.raises(hrgx.InputError, match=rf"Xi-.* = {value} ± 0.25 must be positive.*likelihood='gaussian'"):
        fit_data(data)
    data["sys"] *= 10
    assert fit_data(data, likelihood="gaussian")["status"] == "ok"


def test_singular_covariance_names_the_datum():
    data = build_data().hrgx.correlate(covariance=np.outer(ERROR, ERROR) * (0.1 + 0.9 * np.eye(6)))
    correlation = np.eye(6)
    correlation[2:4, 2:4] = 1
    data["correlation"].values = correlation.reshape(data["correlation"].shape)
    with pytest.raises(hrgx.InputError, match=r"not positive definite.*correlations of K- .* Weaken"):
        fit_data(data)


@pytest.mark.parametrize(
    ("entries", "components", "message"),
    [
        ({"He4": "<2e-6"}, None, "He4 .* is an upper limit, which needs basis='yields'"),
        ({"p": "13 +4 -0.5"}, 3, "p in all has a two-sided error.*basis='yields'"),
        ({"d * Lambda": (0.5, 0.1)}, None, "is neither a yield nor a ratio"),
    ],
)
def test_pca_basis_refuses_what_ratios_cannot_hold(entries, components, message):
    with pytest.raises(hrgx.InputError, match=message):
        fit_data(build_data(**entries), basis="pca", components=components)
