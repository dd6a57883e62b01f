import numpy as np
import pytest
import xarray as xr

import hrgx

ALTERNATIVES = {
    "no protons": {"without": ["p", "pbar"]},
    "no pions": {"without": ["pi+", "pi-"]},
    "gamma_s": {"priors": {"gamma_s": (0.3, 1.5)}},
    "null": {"priors": {"T": (100, 200)}},
}


@pytest.fixture(scope="module")
def variant_fits(central):
    return central.sel(energy=39).hrgx.variants(ALTERNATIVES, method="fit", fixed={"mu_Q": 0})


@pytest.fixture(scope="module")
def two_bins():
    return hrgx.open_dataset("star-auau").sel(energy=39).drop_sel(species="K0S").sel(centrality=["0-5", "10-20"])


def test_sources_are_envelopes_added_in_quadrature(variant_fits):
    shift = (variant_fits["T"] - variant_fits["T"].sel(variant="baseline")).to_series()
    separate = variant_fits.hrgx.systematics().sel(parameter="T")
    assert separate["systematic"] == pytest.approx(np.linalg.norm(shift))
    assert separate["systematic_plus"] == pytest.approx(np.linalg.norm(shift.clip(lower=0)))
    assert separate["systematic_minus"] == pytest.approx(np.linalg.norm(shift.clip(upper=0)))
    grouped = variant_fits.hrgx.systematics(sources={"species": ["no protons", "no pions"]}).sel(parameter="T")
    envelope = shift[["no protons", "no pions"]].abs().max()
    assert grouped["source"].values.tolist() == ["species", "gamma_s", "null"]
    assert grouped["systematic"] == pytest.approx(np.hypot(envelope, shift["gamma_s"]), rel=1e-4)


def test_null_variant_leaves_systematic_error_unchanged(variant_fits):
    with_null, without_null = (hrgx.systematics(fits) for fits in (variant_fits, variant_fits.drop_sel(variant="null")))
    np.testing.assert_allclose(with_null["systematic"], without_null["systematic"], rtol=1e-4)


def test_variant_that_shares_or_splits_a_parameter_counts(two_bins):
    fits = two_bins.hrgx.variants({"shared": {"shared": ["T"]}}, method="fit")
    shift = fits["T"].sel(variant="shared") - fits["T"].sel(variant="baseline")
    np.testing.assert_allclose(hrgx.systematics(fits)["systematic"].sel(parameter=["T[0-5]", "T[10-20]"]), abs(shift))
    swapped = fits.assign_coords(variant=["per bin", "baseline"])
    assert hrgx.systematics(swapped)["systematic"].sel(parameter="T") == pytest.approx(float(abs(shift).max()))


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"species": ["no kaons"]}, "'no kaons'"),
        ({"a": ["null"], "b": ["null"]}, "in the sources 'a' and 'b'"),
        ({"null": ["gamma_s"]}, "name of a variant"),
        ({"a": []}, "empty"),
        (["null"], "must be a dict"),
    ],
)
def test_invalid_sources_are_named(variant_fits, sources, message):
    with pytest.raises(hrgx.InputError, match=message):
        variant_fits.hrgx.systematics(sources=sources)


@pytest.mark.parametrize("value", [{"0-5": 1}, xr.DataArray([1.0], {"centrality": ["0-5"]})])
def test_change_for_one_bin_keeps_baseline_of_other_bins(two_bins, value):
    fits = two_bins.hrgx.variants(
        {"one": {"fixed": {"gamma_s": value}}}, method="fit", likelihood="gaussian", priors={"gamma_s": (0.3, 1.5)}
    )
    baseline, changed = fits["gamma_s"].values
    assert baseline[1] != pytest.approx(1, abs=0.01)
    assert changed == pytest.approx([1, baseline[1]], rel=1e-3)


def test_change_for_one_of_correlated_bins_equals_the_direct_fit(two_bins):
    priors, fixed = {"gamma_s": (0.3, 1.5)}, {"gamma_s": {"0-5": 1}}
    fits = two_bins.hrgx.variants({"one": {"fixed": fixed}}, method="fit", priors=priors)
    np.testing.assert_allclose(fits["gamma_s"][1], two_bins.hrgx.fit(priors=priors, fixed=fixed)["gamma_s"], rtol=1e-5)


def test_settings_by_bin_are_replaced_and_removed_separately(two_bins):
    alternatives = {"removed": {"fixed": {"gamma_s": {"0-5": None}}}, "all": {"fixed": {"gamma_s": 1.1}}}
    fits = two_bins.hrgx.variants(
        alternatives, method="fit", fixed={"gamma_s": {"0-5": 0.9, "10-20": 0.95}}, priors={"T": (100, 200)}
    )
    expected = two_bins.hrgx.fit(fixed={"gamma_s": {"10-20": 0.95}}), two_bins.hrgx.fit(fixed={"gamma_s": 1.1})
    np.testing.assert_allclose(fits["T"][1:], [fit["T"] for fit in expected], atol=0.01)


def test_data_masked_with_where_equal_data_without_those_species(central):
    data, alternatives = central.sel(energy=39), {"no protons": {"without": "p"}}
    masked, dropped = data.where(data["species"] != "Xibar+"), data.drop_sel(species="Xibar+")
    actual, expected = (item.hrgx.variants(alternatives, method="fit")["T"] for item in (masked, dropped))
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_likelihood_and_ties_can_vary(two_bins):
    options = {"tied": {"volume": "v * npart"}, "priors": {"v": (1, 50)}}
    alternatives = {
        "free": {"tied": {"volume": None}},
        "radius": {"priors": {"R": (1, 20)}},
        "gaussian": {"likelihood": "gaussian"},
    }
    fits = two_bins.hrgx.variants(alternatives, method="fit", **options)
    separate = [two_bins.hrgx.fit(**changes) for changes in (options, {}, {}, options | {"likelihood": "gaussian"})]
    np.testing.assert_allclose(fits["volume"], [fit["volume"] for fit in separate], rtol=1e-3)
