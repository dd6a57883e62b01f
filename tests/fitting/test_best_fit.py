import numpy as np
import pytest
import xarray as xr

import hrgx


@pytest.fixture(scope="module")
def binned_data():
    data = hrgx.open_dataset("alice-pbpb-5020", correlated=False).sel(centrality=["10-20", "20-30", "50-60"])
    return data.sel(species=["(pi+ + pi-)/2", "(K+ + K-)/2", "(p + pbar)/2", "phi"])


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_chi2_of_an_independent_bin_is_that_of_its_own_fit(binned_data, basis):
    best = binned_data.hrgx.fit(basis=basis)
    separate = [binned_data.isel(centrality=index).hrgx.fit(basis=basis) for index in range(3)]
    np.testing.assert_allclose(best["chi2_by_bin"], [fit["chi2"] for fit in separate], atol=1e-3)
    np.testing.assert_array_equal(best["ndf_by_bin"], [fit["ndf"] for fit in separate])
    assert separate[0]["chi2_by_bin"] == separate[0]["chi2"]
    assert separate[0]["ndf_by_bin"] == separate[0]["ndf"]


def test_chi2_of_a_correlated_bin_uses_its_block_of_the_covariance(binned_data):
    best = binned_data.hrgx.correlate(strength=0.5).hrgx.fit(shared=["T"])
    difference = (best["observed"] * np.log(best["predicted"] / best["observed"])).values
    for label in best["centrality"].values:
        rows = np.flatnonzero(best["datum_bin"] == label)
        expected = difference[rows] @ np.linalg.solve(best["covariance"].values[np.ix_(rows, rows)], difference[rows])
        assert best["chi2_by_bin"].sel(centrality=label).item() == pytest.approx(expected)
    assert best["ndf_by_bin"].values.tolist() == [3, 3, 3]


def test_rejected_fit_warns(build_exact_yields):
    data = build_exact_yields(T=155)
    data = data.assign(value=data["value"] * xr.where(data["species"] == "K+", 2, 1))
    with pytest.warns(hrgx.FitWarning, match="The model does not describe the data"):
        assert data.hrgx.fit(fixed={"mu_S": 0, "mu_Q": 0})["p_value"] < 1e-7


def test_lattice_data_have_no_chi2_by_bin():
    gas = hrgx.HRG(interaction="diagonal-ev", groups={"all": ["rest"]})
    best = hrgx.open_dataset("lattice-hotqcd").sel(observable=["pressure"], temperature=[150, 155]).hrgx.fit(gas)
    assert best["chi2"].notnull()
    assert best["chi2_by_bin"].isnull()
