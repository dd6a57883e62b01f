import numpy as np
import pytest

import hrgx


def test_bayes_factor_and_cross_validation_are_analytic(regression, regression_posteriors):
    table, log_evidence = hrgx.compare(regression_posteriors, model=regression.models), regression.compute_log_evidence
    parabola = table.sel(variant="parabola")
    assert parabola["log_bayes_factor"] == pytest.approx(log_evidence(3) - log_evidence(2), abs=0.05)
    assert parabola["delta_chi2"] == regression_posteriors["parabola"]["chi2"] - regression_posteriors["line"]["chi2"]
    assert parabola["delta_ndf"] == -1
    assert (table["refits"] >= 1).all()
    masks = ~np.eye(len(regression.x), dtype=bool)
    pointwise = np.array([[log_evidence(count) - log_evidence(count, mask) for mask in masks] for count in (2, 3)])
    np.testing.assert_allclose(table["elpd_loo"], pointwise.sum(axis=1), atol=0.2)
    expected_error = np.diff(pointwise, axis=0).std() * len(regression.x) ** 0.5
    assert parabola["delta_elpd_loo_error"] == pytest.approx(expected_error, rel=0.1)
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in table.variables.values())


def test_comparison_is_lazy_and_independent_of_data_order(regression, regression_posteriors, fast_sampling_options):
    model, reversed_data = regression.models["line"], regression.data.isel(observable=slice(None, None, -1))
    reversed_result = hrgx.calibrate(reversed_data.chunk(), model, **fast_sampling_options)
    table = hrgx.compare({"a": regression_posteriors["line"], "b": reversed_result}, reference="b", model=model)
    assert table["log_bayes_factor"].chunks is not None
    assert table["variant"].values.tolist() == ["b", "a"]
    row = table.compute().sel(variant="a")
    assert abs(row["log_bayes_factor"]) < 0.05
    assert row["delta_elpd_loo_error"] < 0.25


@pytest.mark.parametrize(
    ("modify_data", "options", "message"),
    [
        (lambda data: data.drop_sel(species="p"), {}, "differ in p in 0-5"),
        (lambda data: data.assign(sys=data["sys"] * 2), {}, "data or errors differ"),
        (lambda data: data, {"basis": "pca"}, "bases are 'yields' and 'pca'"),
        (lambda data: data.expand_dims("energy"), {}, "do not hold the same fits"),
    ],
)
def test_different_data_or_bases_are_rejected_before_sampling(central, posterior, modify_data, options, message):
    lazy_result = modify_data(central.sel(energy=39)).chunk().calibrate(**options)
    with pytest.raises(hrgx.InputError, match=message):
        hrgx.compare({"a": posterior, "b": lazy_result})


def test_pca_fits_need_same_components_and_marginalised_volumes(central, fast_sampling_options):
    data, options = central.sel(energy=39), fast_sampling_options | {"basis": "pca", "likelihood": "gaussian"}
    result = hrgx.variants(data, {"truncated": {"components": 7}, "no mu_Q": {"fixed": {"mu_Q": 0}}}, **options)
    sequential = data.calibrate(sequential=True, shared=["mu_B", "mu_S", "mu_Q"], **options)
    for results in (result, result.chunk(), {"single": result.sel(variant="baseline"), "sequential": sequential}):
        with pytest.raises(hrgx.InputError, match="different combinations"):
            hrgx.compare(results, loo=False)["log_bayes_factor"].compute()
    # Savage-Dickey ratio: the Bayes factor of a nested model is the posterior density over the prior's at its value.
    mu_Q, table = result["mu_Q"].sel(variant="baseline"), hrgx.compare(result.drop_sel(variant="truncated"), loo=False)
    expected = np.log(float((abs(mu_Q) < 6).mean()) / 0.06)
    assert table["log_bayes_factor"].sel(variant="no mu_Q") == pytest.approx(expected, abs=0.2)


def test_single_posterior_is_rejected(posterior):
    with pytest.raises(hrgx.InputError, match="two or more"):
        hrgx.compare(posterior)


def test_identical_gases_have_equal_evidence(central, fast_sampling_options):
    point_like = {"model": hrgx.HRG(interaction="diagonal-ev", groups={"all": ["rest"]}), "fixed": {"r_all": 0}}
    data, options = central.sel(energy=62.4), fast_sampling_options | {"ess": 1000}
    table = hrgx.compare(
        {"ideal": data.calibrate(**options), "point-like": data.calibrate(**point_like, **options)}, loo=False
    )
    assert abs(table["log_bayes_factor"].sel(variant="point-like")) < 0.1


def test_limits_at_different_confidence_levels_are_different_data():
    yields = {"pi+ + pi-": (1340, 96), "K+ + K-": (200, 16), "p + pbar": (63, 5)}
    datasets = {text: hrgx.from_yields(yields | {"phi": text}, feed_down="strong+em") for text in ("<9", "<9 (90% CL)")}
    with pytest.raises(hrgx.InputError, match="errors differ in phi"):
        hrgx.compare({text: data.chunk().calibrate() for text, data in datasets.items()})


@pytest.mark.filterwarnings("ignore:Check these fits")  # of the single freeze-out
@pytest.mark.parametrize("strange_T", [148.0, 165.0])
def test_bayes_factor_favours_sequential_freezeout_only_if_temperatures_differ(
    build_exact_yields, fast_sampling_options, strange_T
):
    non_strange = build_exact_yields(species=["pi+", "pi-", "p", "pbar"], T=148, R=9, mu_B=60, mu_S=12)
    strange_species = ["K+", "K-", "Lambda", "Lambdabar", "Xi-", "Xibar+", "Omega-", "phi"]
    strange = build_exact_yields(species=strange_species, T=strange_T, R=9 * (148 / strange_T) ** 2, mu_B=60, mu_S=12)
    data, alternatives = (
        hrgx.merge_yields([non_strange, strange]),
        {"two": {"sequential": True, "shared": ["mu_B", "mu_S"]}},
    )
    results = hrgx.variants(data, alternatives, fixed={"mu_Q": 0, "sigma_th": 0}, **fast_sampling_options)
    T = results["T"].sel(variant="two", freezeout=["non-strange", "strange"])
    assert (abs(T.mean(["walker", "draw"]) - [148, strange_T]) < 0.5 * T.std(["walker", "draw"])).all()
    log_bayes_factor = hrgx.compare(results, loo=False)["log_bayes_factor"].sel(variant="two")
    assert log_bayes_factor < -3 if strange_T == 148 else log_bayes_factor > 3
