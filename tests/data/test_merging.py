import math

import numpy as np
import pytest
import xarray as xr

from hrgx.data import correlate, covariance, from_yields, merge_bins, merge_yields, open_dataset
from hrgx.data.correlations import drop_correlations
from hrgx.data.matrices import get_correlation_matrix
from hrgx.errors import InputError


def test_merging_preserves_values_and_correlations(alice_data):
    nuclei = open_dataset("alice-pbpb-2760-nuclei")
    merged = merge_yields([correlate(alice_data), nuclei, nuclei])
    assert merged["value"].count() == 103
    assert merged["value"].sel(centrality="0-10", species="d") == 0.0982
    assert merged["npart"].sel(centrality="0-10") == 356.1
    assert get_correlation_matrix(merged, [("0-5", "p"), ("5-10", "pbar")])[0, 1] == pytest.approx(0.65 / math.e)
    assert get_correlation_matrix(merged, [("0-5", "p"), ("0-10", "d")])[0, 1] == 0
    central = correlate(open_dataset("central"), strength=0.5)
    xr.testing.assert_equal(merge_yields([central.isel(energy=[5, 6, 7]), central.isel(energy=slice(5))]), central)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"energy": 2760, "centrality": "0-5"}, "p is given twice with different value"),
        ({"energy": 2760, "centrality": "0-1", "system": "pp"}, "separate data sets"),
        ({"centrality": "0-1"}, "no energy"),
    ],
)
def test_conflicting_data_raise(alice_data, options, message):
    with pytest.raises(InputError, match=message):
        merge_yields([alice_data, from_yields({"p": (30, 3)}, **options)])


def test_other_error_variables_are_merged_as_sys(alice_data):
    stat, sys = alice_data["stat"], alice_data["sys"]
    for errors in ({"error": np.hypot(stat.fillna(0), 2 * sys)}, {"error_minus": sys, "error_plus": 3 * sys}):
        merged = merge_yields([alice_data.assign(errors)])
        np.testing.assert_allclose(merged["sys"], 2 * sys)
        np.testing.assert_array_equal(merged["stat"], stat)


def test_merging_preserves_builtin_correlations_and_separate_sources(alice_data):
    first = correlate(alice_data, sources={"normalisation": "10%"})
    second = correlate(open_dataset("alice-pbpb-2760-nuclei"), matrix=np.eye(4), sources={"normalisation": "5%"})
    total = covariance(merge_yields([first, second]))
    for part in map(covariance, (first, second)):
        np.testing.assert_allclose(total.sel({dim: part[dim].values for dim in part.dims}), part)
    assert total.sel(species="p", centrality="0-5", species2="d", centrality2="0-10") == 0


@pytest.mark.parametrize(
    "set_correlations",
    [
        lambda data: data,
        drop_correlations,
        lambda data: correlate(data, length=2),
        lambda data: correlate(data, sources={"tracking": {"p": "3%", "Xi-": "-4%"}}),
    ],
)
def test_merge_bins_propagates_the_whole_covariance(alice_data, set_correlations, get_correlation_origin):
    data = set_correlations(alice_data)
    merged = merge_bins(data, ["0-30", (30, 80)])
    bin_weights = np.array([[5, 5, 10, 10, 0, 0, 0, 0, 0], [0, 0, 0, 0, 10, 10, 10, 10, 10]]) / [[30], [50]]
    np.testing.assert_allclose(merged["value"], bin_weights @ data["value"].values)
    np.testing.assert_allclose(merged["npart"], bin_weights @ data["npart"].values)
    np.testing.assert_allclose(merged["dnch_deta"], bin_weights @ data["dnch_deta"].values)
    weights = np.kron(bin_weights, np.eye(11))
    expected, actual = (
        covariance(item).transpose("centrality", "species", "centrality2", "species2").values for item in (data, merged)
    )
    np.testing.assert_allclose(actual.reshape(22, 22), weights @ expected.reshape(99, 99) @ weights.T, atol=1e-12)
    assert get_correlation_origin(merged) == get_correlation_origin(data)
    assert merged["centrality_high"].values.tolist() == [30, 80]


def test_merge_bins_recovers_a_published_bin_from_interpolated_values(alice_data):
    merged = merge_bins(alice_data, "0-10").sel(species="Xi-", centrality="0-10")
    assert merged["value"].item() == pytest.approx(3.34, rel=0.005)
    assert covariance(merged).item() ** 0.5 == pytest.approx(np.hypot(0.06, 0.24), rel=0.01)


def test_merge_bins_uses_the_bins_of_each_species_and_energy():
    data = open_dataset("star-auau").sel(energy=[39, 200])
    with pytest.warns(UserWarning, match=r"Lambda in 0-20 \(its bins do not tile it\)"):
        merged = merge_bins(data, ["0-20"])
    assert merged["value"].sel(energy=39, species="Lambda").isnull()
    alice = merge_bins(open_dataset("alice-pbpb-2760"), ["0-20", "20-80"])
    assert alice["value"].sel(centrality="0-20", species="Xi-") == pytest.approx((3.34 + 2.53) / 2)
    assert not alice["fitted"].sel(species="(K*0 + K*0bar)/2").any()
    pions = data["value"].sel(species="pi+", centrality=["0-5", "5-10", "10-20"]).values @ [0.25, 0.25, 0.5]
    np.testing.assert_allclose(merged["value"].sel(species="pi+", centrality="0-20"), pions)
    assert merged["feed_down"].sel(energy=39, species="p", centrality="0-20") == "weak"


def test_merge_bins_accepts_an_energy_without_data():
    data = open_dataset("star-auau").sel(energy=[39, 200], species=["pi+"])
    merged = merge_bins(data.where(data["energy"] > 100), ["0-10"])
    np.testing.assert_array_equal(merged["value"].values.ravel(), [np.nan, (322 + 257) / 2])


def test_merge_bins_keeps_two_sided_errors_and_limits():
    central = from_yields({"K+": "30 +4 -2", "He4": "<1e-6"}, centrality="0-10")
    merged = merge_bins(merge_yields([central, from_yields({"K+": "20 +4 -2"}, centrality="10-20")]), ["0-10"])
    assert merged["confidence_level"].sel(species="He4").item() == 0.95
    assert merged["sys_asymmetry"].sel(species="K+").item() == pytest.approx(1 / 3)
    assert merge_bins(central, ["0-10"])["value"].values.tolist() == [[30, 1e-6]]


@pytest.mark.parametrize(
    ("name", "bins", "message"),
    [
        ("alice-pbpb-2760", ["0-10", "5-20"], "0-10 and 5-20 overlap"),
        ("alice-pbpb-2760", ["0-15"], "No species can be merged into 0-15"),
        ("alice-pbpb-2760", ["central"], "ranges in percent"),
        ("alice-pp-7000", ["0-10"], "The bins are I, II"),
        ("alice-xexe-5440-ratios", ["0-30"], "mean of ratios"),
        ("lattice-hotqcd", ["0-10"], "needs yields"),
    ],
)
def test_merge_bins_rejects_invalid_bins(name, bins, message):
    with pytest.raises(InputError, match=message):
        merge_bins(open_dataset(name), bins)
