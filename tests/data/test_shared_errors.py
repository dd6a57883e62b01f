"""The correlations that built-in data sets carry, and their interpolated and assumed values."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hrgx import HRG, fit
from hrgx.data import correlate, covariance, from_dataframe, list_datasets, merge_yields, open_dataset
from hrgx.data.correlations import drop_correlations
from hrgx.data.observations import DatasetArrays, extract_observations
from hrgx.errors import InputError


def extract_data(data, use_builtin_correlations=True):
    return DatasetArrays(data, "data", {}, use_builtin_correlations).extract_fit(())


def get_correlation(data, first, second):
    observations = extract_data(data)
    rows = [list(map(str, observations.data)).index(label) for label in (first, second)]
    return observations.correlation[rows[0], rows[1]]


def list_fits(name):
    data = open_dataset(name)
    return [data.isel(energy=index) for index in range(data.sizes["energy"])] if "energy" in data.dims else [data]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("p in 5-10", "pbar in 5-10", 0.97),
        ("p in 10-20", "p in 40-50", 0.8),
        ("p in 10-20", "pbar in 5-10", 0.785),
        ("p in 10-20", "p in 80-90", 0.8 * (0.3 / 3.6) / (0.04 / 0.36)),  # the median relative error is that of 50-60
        ("Xi- in 0-10", "Xibar+ in 0-10", 0.9),
        ("p in 0-5", "K+ in 0-5", 0),
    ],
)
def test_matrix_has_the_tabulated_coefficients(first, second, expected):
    assert get_correlation(open_dataset("alice-pbpb-2760"), first, second) == pytest.approx(expected)


def test_published_uncorrelated_part_is_not_shared_between_bins():
    total = covariance(open_dataset("alice-ppb-5020").sel(species="phi"))
    expected = np.sqrt((0.0299**2 - 0.0196**2) * (0.00557**2 - 0.00369**2))
    assert total.sel(centrality="0-5", centrality2="60-80").item() == pytest.approx(expected)


@pytest.mark.parametrize("name", list_datasets())
def test_covariance_keeps_the_tabulated_errors_and_is_well_conditioned(name):
    rng = np.random.default_rng(1)
    for data in list_fits(name):
        described = DatasetArrays(data, name, {}).extract_fit((), for_fit=False)
        np.testing.assert_allclose(described.variance, extract_data(data, False).variance)
        subset = data.where(xr.DataArray(rng.random(data["value"].shape) < 0.7, dims=data["value"].dims))
        for observations in (described, extract_data(data), extract_data(subset)):
            error = observations.variance**0.5
            assert np.linalg.eigvalsh(observations.covariance / np.outer(error, error))[0] > 0.005


@pytest.mark.parametrize("name", ["central", "alice-pbpb-2760-nine-bins", "alice-ppb-5020", "lattice-hotqcd"])
def test_switching_off_gives_the_plain_table(name, get_correlation_origin):
    directory = "lattice" if name.startswith("lattice") else "yields"
    table = open_dataset(str(files("hrgx") / "catalogs" / directory / f"{name}.csv"))
    table = table.isel(energy=-1) if "energy" in table.dims else table
    data, expected = list_fits(name)[-1], extract_data(table)
    assert (get_correlation_origin(data), get_correlation_origin(table)) == ("built-in", "")
    for actual in (extract_data(data, False), extract_data(drop_correlations(data))):
        assert actual.structure_key == expected.structure_key == (expected.data, "", None, None, None)
        np.testing.assert_array_equal(actual.covariance, expected.covariance)


@pytest.mark.parametrize(
    "transform",
    [
        lambda data, path: data.transpose().chunk(centrality=2),
        lambda data, path: xr.concat([data.isel(species=slice(3)), data.isel(species=slice(3, None))], "species"),
        lambda data, path: merge_yields([data.isel(centrality=slice(1)), data.isel(centrality=slice(1, None))]),
        lambda data, path: from_dataframe(data.to_dataframe()),
        lambda data, path: data.to_netcdf(path / "data.nc") or open_dataset(path / "data.nc"),
    ],
)
def test_correlations_survive_ordinary_operations(alice_data, transform, tmp_path):
    actual, expected = extract_data(transform(alice_data, tmp_path)), extract_data(alice_data)
    assert actual.data == expected.data
    np.testing.assert_allclose(actual.covariance, expected.covariance)


def test_covariance_commutes_with_selection(alice_data):
    labels = {"species": ["pbar", "Xi-", "p"], "centrality": ["30-40", "0-5", "20-30"]}
    expected = covariance(alice_data).sel(labels | {f"{dim}2": values for dim, values in labels.items()})
    np.testing.assert_allclose(covariance(alice_data.sel(labels)), expected)


def test_correlate_replaces_builtin_correlations_and_sources_add_to_them(alice_data):
    replaced = extract_data(correlate(alice_data), False)
    assert (replaced.correlation_origin, replaced.is_derived) == ("user", None)
    np.testing.assert_allclose(replaced.covariance, extract_data(correlate(drop_correlations(alice_data))).covariance)
    with_source = correlate(alice_data, sources={"normalisation": "10%"})
    for use_builtin in (True, False):
        before, after = extract_data(alice_data, use_builtin), extract_data(with_source, use_builtin)
        np.testing.assert_allclose(after.covariance, before.covariance + np.outer(before.value, before.value) / 100)
        assert after.correlation_origin == "user"


def test_joined_data_report_the_users_origin(alice_data):
    parts = alice_data, correlate(open_dataset("lattice-hotqcd"))
    sources = [DatasetArrays(data, str(index), {}) for index, data in enumerate(parts)]
    observations = extract_observations(sources, ())
    assert (observations.correlation_origin, observations.is_derived.sum()) == ("user", 15)
    assert not observations.correlation[:99, 99:].any()


def test_assumed_value_is_fitted_only_without_its_origin():
    data = open_dataset("central").sel(energy=2760)
    assert [datum.name for datum in extract_data(data).data if not datum.fitted] == ["Lambdabar"]
    assert all(datum.fitted for datum in extract_data(data.drop_sel(species="Lambda")).data)
    assert all(datum.fitted for datum in extract_data(data, False).data)
    pair = covariance(data.sel(species=["Lambda", "Lambdabar"])).values
    assert pair[0, 1] / pair[0, 0] > 0.98


def test_interpolated_values_share_the_errors_of_their_origin(alice_data):
    total = covariance(alice_data.sel(species="Xi-", centrality=["0-5", "5-10"])).values
    assert total[0, 1] / np.sqrt(total[0, 0] * total[1, 1]) == pytest.approx(0.98, abs=0.001)
    # Of its 99 values, 69 are published and 30 repeat 15 others.
    assert extract_data(alice_data).is_derived.sum() == 15
    assert extract_data(alice_data.sel(centrality=["0-5", "20-30"])).is_derived is None


def compute_temperature_errors(data, pions, shared):
    """Return the errors of T in a linearised fit of ln(yield), with a free volume in each bin of `pions`."""
    observations = extract_data(data)
    rows = [row for row, datum in enumerate(observations.data) if datum.fitted]
    names = [observations.data[row].name for row in rows]
    log_densities = np.log(HRG().densities(sorted(set(names)), T=xr.DataArray([155.5, 156.5], dims="step")))
    slopes = log_densities.diff("step").squeeze().sel(species=names).values
    low, high = pions["centrality_low"].values, pions["centrality_high"].values
    edges = np.array([observations.data[row].edges for row in rows])
    weights = (edges[:, :1] <= low) * (high <= edges[:, 1:]) * (high - low) * pions.values
    weights /= weights.sum(axis=1, keepdims=True)
    jacobian = np.hstack([slopes[:, None] * (1 if shared else weights), weights])
    relative = observations.compute_covariance(rows) / np.outer(observations.value[rows], observations.value[rows])
    return np.diag(np.linalg.inv(jacobian.T @ np.linalg.solve(relative, jacobian)))[: 1 if shared else 9] ** 0.5


@pytest.mark.parametrize("shared", [True, False])
def test_interpolation_does_not_shrink_the_error_of_the_temperature(alice_data, shared):
    published = open_dataset("alice-pbpb-2760").drop_sel(species="K0S", centrality="80-90")
    pions = alice_data["value"].sel(species="pi+")
    ratio = compute_temperature_errors(alice_data, pions, shared) / compute_temperature_errors(published, pions, shared)
    assert (1 if shared else 0.98) < ratio.min() <= ratio.max() < 1.05


def test_shape_of_the_errors_does_not_lift_a_common_temperature_above_the_hottest_bin():
    data, priors = open_dataset("alice-pp-7000"), {"gamma_s": (0.2, 1.5)}
    separate, common = (
        fit(drop_correlations(data).isel(centrality=[0]), priors=priors),
        fit(data, priors=priors, shared=["T"]),
    )
    assert 155 < common["T"] < separate["T"].item()


def test_inconsistent_coefficients_name_the_datum():
    frame = pd.DataFrame({"species": ["K+", "K-"], "value": 9, "sys": 1, "pair_correlation": [0.5, 1.2]})
    with pytest.raises(InputError, match="K- in all has inconsistent pair_correlation"):
        covariance(from_dataframe(frame))
