"""A modified result gives the answer of the original, or an InputError."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.results.validation import validate_result

SAMPLE_DIMS = ["walker", "draw"]
CONCAT_OPTIONS = {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"}


def convert_to_gev(result):
    return result.assign({name: (result[name] / 1000).assign_attrs(units="GeV") for name in ("T", "mu_B")})


REVERSIBLE_MODIFICATIONS = {
    "transposed": lambda result: result.transpose(),
    "stacked": lambda result: result.stack(sample=SAMPLE_DIMS),
    "stacked and unstacked": lambda result: result.stack(sample=SAMPLE_DIMS).unstack(),
    "converted": convert_to_gev,
    "masked nowhere": lambda result: result.where(result["T"] > 0),
    "sorted along parameter": lambda result: result.sortby("parameter"),
    "lazy and transposed": lambda result: result.chunk(energy=1).transpose(),
}


@pytest.fixture(scope="module")
def sweep(eager_posterior):
    return eager_posterior.isel(energy=[0, 1])


@pytest.fixture(scope="module")
def two_bin_fit():
    return (
        hrgx.open_dataset("star-auau")
        .sel(energy=39)
        .drop_sel(species="K0S")
        .sel(centrality=["0-5", "10-20"])
        .expand_dims(run=1)
        .hrgx.fit()
    )


def test_unmodified_result_is_returned_unchanged(sweep, two_bin_fit):
    assert validate_result(sweep) is sweep
    assert validate_result(two_bin_fit) is two_bin_fit


@pytest.mark.parametrize("modify", REVERSIBLE_MODIFICATIONS.values(), ids=REVERSIBLE_MODIFICATIONS)
def test_reversible_modification_changes_no_answer(sweep, modify):
    modified = modify(sweep)
    np.testing.assert_allclose(hrgx.predict(modified, "pbar"), hrgx.predict(sweep, "pbar"), rtol=1e-9)
    actual, expected = (hrgx.summary(result).sel(parameter=["T", "mu_B"]) for result in (modified, sweep))
    for name in ("mean", "upper", "map", "ess"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-9)


def test_masked_fits_count_as_failed(sweep):
    masked, expected = sweep.where(sweep["energy"] > 10), hrgx.summary(sweep)["mean"]
    table = hrgx.summary(masked)
    np.testing.assert_array_equal(table["mean"], expected.where(expected["energy"] > 10))
    assert "masked" in repr(table)
    assert hrgx.predict(masked, "K+").isnull().all(SAMPLE_DIMS).values.tolist() == [True, False]
    dropped = sweep.where(sweep["energy"] > 10, drop=True)
    np.testing.assert_array_equal(hrgx.summary(dropped)["mean"], expected[1:])


def test_results_with_different_species_concatenate(central):
    parts = [central.sel(energy=39).hrgx.fit(), central.sel(energy=62.4).drop_sel(species="K-").hrgx.fit()]
    joined = xr.concat(parts, "energy", **CONCAT_OPTIONS)
    np.testing.assert_allclose(hrgx.predict(joined, "K-"), [hrgx.predict(part, "K-") for part in parts])
    np.testing.assert_allclose(hrgx.predict(joined), joined["predicted"])
    np.testing.assert_allclose(hrgx.summary(joined)["error"].sel(parameter="T"), joined["T_error"])


def test_results_of_different_bins_are_refused_when_concatenated(two_bin_fit):
    data = hrgx.open_dataset("star-auau").sel(energy=39).drop_sel(species="K0S")
    parts = [data.sel(centrality=label).hrgx.fit() for label in two_bin_fit["centrality"].values]
    with pytest.raises(hrgx.InputError, match="varies along centrality"):
        hrgx.summary(xr.concat(parts, "centrality", **CONCAT_OPTIONS))


def test_bins_selected_with_where_or_swapped_keep_their_predictions(two_bin_fit):
    expected = hrgx.predict(two_bin_fit, "phi")
    selected = two_bin_fit.where(two_bin_fit["centrality"] == "10-20", drop=True)
    np.testing.assert_allclose(hrgx.predict(selected, "phi"), expected[:, 1:])
    np.testing.assert_allclose(hrgx.predict(two_bin_fit.swap_dims(centrality="npart"), "phi"), expected)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda result: result.where(result["T"] > result["T"].median()), "varies along walker, draw"),
        (lambda result: result.rename(draw="step"), "'step'"),
        (lambda result: result.sel(parameter="T"), "no dimension parameter"),
        (lambda result: result.isel(draw=slice(0)), "empty along draw"),
        (lambda result: result[["T", "mu_B"]], "all its variables"),
        (lambda result: result["T"], "all its variables"),
        (lambda result: result.assign(T=result["T"].assign_attrs(units="fm")), "MeV"),
    ],
)
def test_lossy_modification_is_refused(sweep, modify, message):
    for analyse in (hrgx.summary, hrgx.predict):
        with pytest.raises(hrgx.InputError, match=message):
            analyse(modify(sweep))


def test_dropped_bin_label_of_a_format_1_result_is_refused():
    result = hrgx.open_dataset(Path(__file__).parents[1] / "saved" / "format-1.nc")
    with pytest.raises(hrgx.InputError, match="without drop=True"):
        hrgx.summary(result.sel(centrality="5-10", drop=True))


@pytest.mark.parametrize("selection", [{"draw": slice(3)}, {"walker": slice(5)}, {"walker": 0, "draw": slice(3)}])
def test_sliced_draws_report_their_own_diagnostics(posterior, selection):
    sliced = posterior.isel(selection)
    table = hrgx.summary(sliced)
    assert posterior["converged"]
    assert not table["converged"]
    assert not (table["ess"] > sliced["T"].size).any()
    assert f"{sliced['T'].size} selected draws" in repr(table)
