from itertools import combinations

import numpy as np
import pytest
import xarray as xr
from scipy.sparse.csgraph import minimum_spanning_tree

import hrgx
from hrgx import InputError
from hrgx.data.correlations import drop_correlations

CENTRAL = hrgx.open_dataset("central")
CENTRAL_39_GEV = CENTRAL.sel(energy=39)


@pytest.fixture(scope="module")
def pca():
    return CENTRAL.hrgx.ratio_pca()


def test_exactly_n_minus_one_eigenvalues_are_nonzero(pca):
    assert (pca.sizes["ratio"], pca.sizes["pc"]) == (45, 9)
    assert ((pca["spectrum"] > 1e-10).sum("mode") == 9).all()
    np.testing.assert_allclose(pca["spectrum"][:, :9], pca["eigenvalue"])
    np.testing.assert_allclose(pca["explained_variance"].sum("pc"), 1)
    np.testing.assert_allclose((pca["loading"] ** 2).sum("pc"), 1)
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in pca.variables.values())


def test_ratio_errors_follow_first_order_propagation_with_correlations():
    data = CENTRAL_39_GEV.hrgx.correlate()
    covariance, value = data.hrgx.covariance(), data["value"]
    relative_covariance = covariance / value / value.rename(species="species2")
    pair = relative_covariance.sel(species=["pi+", "pi-"], species2=["pi+", "pi-"]).values
    actual = data.hrgx.ratio_pca().sel(ratio="pi+ / pi-")
    assert pair[0, 1] > 0
    assert actual["value"].item() == pytest.approx(value.values[0] / value.values[1])
    assert (actual["error"] / actual["value"]).item() ** 2 == pytest.approx(pair[0, 0] + pair[1, 1] - 2 * pair[0, 1])


def test_monte_carlo_agrees_with_the_closed_form_for_small_errors():
    data = CENTRAL_39_GEV.assign(stat=CENTRAL_39_GEV["stat"] / 10, sys=CENTRAL_39_GEV["sys"] / 10).hrgx.correlate()
    closed_form, monte_carlo = data.hrgx.ratio_pca(), data.hrgx.ratio_pca(method="monte-carlo", samples=40_000, seed=1)
    for name in ("value", "error", "scale", "eigenvalue"):
        np.testing.assert_allclose(monte_carlo[name], closed_form[name], rtol=0.03)
    assert (monte_carlo["spectrum"] > 1e-10).sum() == 9
    assert 0 < abs(monte_carlo["covariance"] - closed_form["covariance"]).max() < 0.03 * closed_form["covariance"].max()


def test_ratios_round_trip_through_components_unless_truncated(pca):
    yields = np.random.default_rng(1).lognormal(size=10)
    ratios = xr.DataArray([first / second for first, second in combinations(yields, 2)], {"ratio": pca["ratio"].values})
    restored = pca.hrgx.from_components(pca.hrgx.to_components(ratios[::-1]))
    np.testing.assert_allclose(restored / ratios, 1)
    np.testing.assert_allclose(pca.hrgx.to_components(pca["value"]), 0, atol=1e-12)
    truncated = CENTRAL_39_GEV.hrgx.ratio_pca(components=4)
    assert abs(truncated.hrgx.from_components(truncated.hrgx.to_components(ratios)) / ratios - 1).max() > 0.1


@pytest.mark.parametrize("seed", range(4))
def test_independent_ratios_match_scipy_maximum_spanning_tree(pca, seed):
    score = pca["value"][0].copy(data=np.random.default_rng(seed).normal(size=45))
    graph = np.zeros((10, 10))
    graph[np.triu_indices(10, 1)] = -abs(score)
    tree = hrgx.independent_ratios(score)
    np.testing.assert_allclose(abs(tree["score"]), -np.sort(minimum_spanning_tree(graph).data))
    np.testing.assert_array_equal(score.sel(ratio=tree["ratio"].values), tree["score"])


def test_missing_species_affects_only_ratios_that_contain_it(pca):
    data = CENTRAL.sel(energy=[27, 39]).copy(deep=True)
    data["value"].loc[{"energy": 39, "species": "K-"}] = np.nan
    actual, expected = data.hrgx.ratio_pca(), CENTRAL_39_GEV.drop_sel(species="K-").hrgx.ratio_pca()
    xr.testing.assert_allclose(actual["loading"].sel(energy=27), pca["loading"].sel(energy=27))
    np.testing.assert_allclose(
        actual["loading"].sel(energy=39, ratio=expected["ratio"], pc=expected["pc"]), expected["loading"]
    )
    assert actual["used"].sum("species").values.tolist() == [10, 9]
    assert (actual.hrgx.independent_ratios(overall=True)["ratio"] != "").sum("place").values.tolist() == [9, 8]


def test_bins_are_independent_and_ratio_labels_are_canonical():
    data = hrgx.open_dataset("alice-pbpb-2760-nine-bins").isel(centrality=[0, 4]).hrgx.correlate()
    actual = data.hrgx.ratio_pca()
    np.testing.assert_allclose(actual["eigenvalue"][1], data.isel(centrality=1).hrgx.ratio_pca()["eigenvalue"])
    assert all(hrgx.parse_species(label).label == label for label in actual["ratio"].values)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (CENTRAL_39_GEV.isel(species=[0]), {}, "at least two"),
        (CENTRAL.assign(value=-CENTRAL["value"]), {}, r"energy = 7.7: pi\+ = -93.4 must be positive"),
        (CENTRAL_39_GEV.assign(sys=CENTRAL_39_GEV["value"]), {"method": "monte-carlo"}, "below zero"),
        (CENTRAL_39_GEV, {"components": 0}, "components"),
        (CENTRAL_39_GEV, {"method": "monte-carlo", "samples": 10**9}, "1 GB"),
    ],
)
def test_invalid_data_or_options_raise(data, options, message):
    with pytest.raises(InputError, match=message):
        hrgx.ratio_pca(data, **options)


@pytest.mark.parametrize("error_names", [("error",), ("error_minus", "error_plus")])
def test_other_error_variables_replace_sys(error_names):
    data = drop_correlations(CENTRAL_39_GEV).assign(dict.fromkeys(error_names, 2 * CENTRAL_39_GEV["sys"]))
    pions = CENTRAL_39_GEV.sel(species=["pi+", "pi-"])
    relative_variances = (pions["stat"].fillna(0) ** 2 + 4 * pions["sys"] ** 2) / pions["value"] ** 2
    assert hrgx.ratio_pca(data)["scale"].sel(ratio="pi+ / pi-") ** 2 == pytest.approx(relative_variances.sum().item())


def test_masked_data_limits_and_products_are_excluded():
    masked = hrgx.ratio_pca(CENTRAL_39_GEV.where(CENTRAL_39_GEV["species"] != "p"))
    np.testing.assert_allclose(masked["eigenvalue"], hrgx.ratio_pca(CENTRAL_39_GEV.drop_sel(species="p"))["eigenvalue"])
    data = hrgx.from_yields({"K+": (30, 3), "pi+": (180, 9), "He4": "<1e-6", "t * p / (d * d)": (0.4, 0.05)})
    assert hrgx.ratio_pca(data)["used"].values.tolist() == [1, 1, 0, 0]
