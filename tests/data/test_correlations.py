import math
import re

import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr

from hrgx import Model, fit
from hrgx.data import correlate, covariance, from_measurements, open_dataset
from hrgx.data.correlations import drop_correlations
from hrgx.data.matrices import get_correlation_matrix
from hrgx.errors import InputError

MEASUREMENTS = {"a": (1.0, 0.1, 0.3), "b": (2.9, 0.2, 0.4), "c": (5.4, 0.5)}
STAT, SYS = np.array([0.1, 0.2, 0]), np.array([0.3, 0.4, 0.5])
OBSERVABLE_CORRELATION = np.array([[1, 0.6, -0.2], [0.6, 1, 0.4], [-0.2, 0.4, 1]])


def get_pair_correlation(data, first, second):
    return get_correlation_matrix(data, [first, second])[0, 1]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("0-5", "pi+"), ("0-5", "pi-"), 0.65),
        (("0-5", "K+"), ("0-5", "pbar"), 0.45),
        (("0-5", "p"), ("0-5", "K0S"), 0.25),
        (("0-5", "phi"), ("0-5", "Lambda"), 0.15),
        (("0-10", "Xi-"), ("0-10", "Omegabar+"), 0.475),
        (("10-20", "pi+"), ("10-20", "Omega-"), 0.15),
        (("20-40", "K0S"), ("20-40", "(K*0 + K*0bar)/2"), 0),
        (("0-5", "p"), ("10-20", "p"), math.exp(-2)),
        (("0-5", "p"), ("0-10", "Xi-"), 0.25 * math.exp(-0.5)),
        (("0-10", "Xi-"), ("20-40", "Xi-"), math.exp(-3)),
    ],
)
def test_default_correlation_is_species_factor_times_bin_factor(first, second, expected):
    assert get_pair_correlation(correlate(open_dataset("alice-pbpb-2760")), first, second) == pytest.approx(expected)


def test_strength_acts_on_species_and_length_on_bins(alice_data):
    data = correlate(correlate(alice_data), strength=0.5, length=3)
    assert get_pair_correlation(data, ("0-5", "p"), ("5-10", "p")) == pytest.approx(math.exp(-1 / 3))
    assert get_pair_correlation(data, ("0-5", "p"), ("5-10", "pbar")) == pytest.approx(0.325 * math.exp(-1 / 3))
    assert get_pair_correlation(correlate(alice_data, length=0), ("0-5", "p"), ("5-10", "p")) == 0
    pp_data = correlate(open_dataset("alice-pp-7000"))
    assert get_pair_correlation(pp_data, ("I", "K0S"), ("III", "K0S")) == pytest.approx(math.exp(-2))
    assert get_correlation_matrix(alice_data, [("0-5", "p")]) is None


def test_error_message_gives_the_maximum_positive_definite_strength(alice_data):
    with pytest.raises(InputError, match="not positive definite at strength=2") as error_info:
        correlate(alice_data, strength=2)
    max_strength = float(re.search(r"maximum is strength=(\d\.\d+)", str(error_info.value))[1])
    assert max_strength == pytest.approx(1 / 0.65, abs=1e-3)  # the particle-antiparticle correlation reaches 1
    assert np.linalg.eigvalsh(correlate(alice_data, strength=max_strength)["correlation"].values.reshape(99, 99))[0] > 0
    with pytest.raises(InputError, match="not positive definite"):
        correlate(alice_data, strength=max_strength + 0.001)


def test_covariance_is_kronecker_product_plus_statistical_variance(alice_data):
    data = correlate(alice_data)
    species = get_correlation_matrix(data, [("0-5", name) for name in alice_data["species"].values])
    bins = np.exp(-abs(np.subtract.outer(range(9), range(9))))
    stat, sys = (alice_data[name].fillna(0).values.T.ravel() for name in ("stat", "sys"))
    actual = covariance(data)
    assert actual.dims == ("species", "centrality", "species2", "centrality2")
    np.testing.assert_allclose(
        actual.values.reshape(99, 99), np.kron(species, bins) * np.outer(sys, sys) + np.diag(stat**2)
    )
    independent = covariance(drop_correlations(alice_data))
    np.testing.assert_allclose(independent.values.reshape(99, 99), np.diag(stat**2 + sys**2))


@pytest.mark.parametrize(
    "select_subset",
    [
        lambda data: data.sel(species=["phi", "pi-", "p"], centrality=["40-50", "0-5"]),
        lambda data: data.drop_sel(species=["pi+", "K-"], centrality="5-10"),
        lambda data: data.sel(centrality="20-30"),
        lambda data: data.sel(species="p"),
        lambda data: data.where(data["value"] > 3),
        lambda data: data.transpose(..., "centrality").chunk(species=2),
    ],
)
def test_selection_and_netcdf_preserve_the_covariance(select_subset, tmp_path):
    full_data = correlate(open_dataset("star-auau"))
    select_subset(full_data).to_netcdf(tmp_path / "subset.nc")
    subset = covariance(open_dataset(tmp_path / "subset.nc").sel(energy=200))
    expected = covariance(full_data.sel(energy=200)).sel(
        {dim: subset[dim].values for dim in ("species", "centrality", "species2", "centrality2")}
    )
    assert subset.count() > 4
    np.testing.assert_allclose(subset, expected.where(subset.notnull()))


def test_energy_is_a_sweep_dimension():
    data = correlate(open_dataset("central"))
    assert covariance(data).dims == ("energy", "species", "species2")
    assert get_pair_correlation(data.sel(energy=39).squeeze(), ("0-5", "p"), ("0-5", "pbar")) == 0.65
    with pytest.raises(InputError, match="depend on 'energy'"):
        get_correlation_matrix(data, [("0-5", "p")])


def test_custom_matrices_replace_default_factors_and_are_validated(alice_data):
    data = alice_data.sel(species=["p", "K+"], centrality=["0-5", "5-10"])
    pair = ("0-5", "p"), ("5-10", "K+")
    frame = pd.DataFrame([[1, 0, -0.3], [0, 1, 0], [-0.3, 0, 1]], *[["K+", "π+", "proton"]] * 2)
    assert get_pair_correlation(correlate(data, matrix=frame), *pair) == pytest.approx(-0.3 / math.e)
    assert get_pair_correlation(correlate(data, matrix=[[1, 0.2], [0.2, 1]], strength=2), *pair) == pytest.approx(
        0.4 / math.e
    )
    bins = xr.DataArray([[1, 0.8], [0.8, 1]], dict.fromkeys(["centrality", "centrality2"], pd.Index(["0-5%", "5-10%"])))
    assert get_pair_correlation(correlate(data, matrix=bins), *pair) == pytest.approx(0.45 * 0.8)
    full_matrix = correlate(alice_data, strength=0.3, length=2)["correlation"].T
    assert get_pair_correlation(correlate(data, matrix=full_matrix), *pair) == pytest.approx(0.135 * math.exp(-0.5))
    for options, message in [
        ({"matrix": [[1, 0.2], [0.3, 1]]}, "symmetric"),
        ({"matrix": [[4, 0.2], [0.2, 1]]}, "ones on its diagonal"),
        ({"matrix": [[1, 1.25], [1.25, 1]]}, r"strength=0\.799"),
        ({"matrix": np.eye(3)}, "must be 2 x 2"),
        ({"matrix": frame.iloc[:2, :2]}, "no species 'p'"),
        ({"matrix": bins.where(bins == 1, 1.1)}, "at any strength"),
        ({"matrix": bins, "length": 2}, "no effect"),
        ({"strength": -1}, "`strength` must be a non-negative scalar, got -1"),
        ({"length": math.nan}, "`length` must be a non-negative scalar"),
    ]:
        with pytest.raises(InputError, match=message):
            correlate(data, **options)


def test_lattice_data_are_correlated_in_temperature():
    lattice = open_dataset("lattice-hotqcd")
    assert get_pair_correlation(correlate(lattice), ("pressure", 140), ("pressure", 160)) == pytest.approx(1 / math.e)
    data = correlate(lattice, length=pint.Quantity(0.01, "GeV")).sel(temperature=slice(140, 160))
    assert get_pair_correlation(data, ("pressure", 140), ("pressure", 160)) == pytest.approx(math.exp(-2))
    assert get_pair_correlation(data, ("pressure", 150), ("chi2B", 150)) == 0
    error = (data["error_minus"] + data["error_plus"]).sel(observable="pressure").values / 2
    np.testing.assert_allclose(np.diag(covariance(data.sel(observable="pressure"))), error**2)
    with pytest.raises(InputError, match="none without matrix="):
        correlate(lattice, strength=0.5)


@pytest.mark.parametrize(
    "factors", [{"error": 2}, {"error_minus": 2, "error_plus": 2}, {"error_minus": -1, "error_plus": 3}]
)
def test_covariance_uses_the_same_errors_as_the_fit(central, factors):
    data = drop_correlations(central.sel(energy=39))
    data = data.assign({name: factor * data["sys"] for name, factor in factors.items()})
    actual = covariance(data)
    assert actual.sel(species="pi+", species2="pi+").item() == pytest.approx(4 * 20.1**2)
    np.testing.assert_allclose(actual, fit(data)["covariance"])


def test_covariance_of_measurements_is_diagonal_by_default():
    actual = covariance(from_measurements(MEASUREMENTS))
    assert actual.dims == ("observable", "observable2")
    np.testing.assert_allclose(actual, np.diag(STAT**2 + SYS**2))


def test_measurements_are_correlated_by_label():
    frame = pd.DataFrame(OBSERVABLE_CORRELATION, list(MEASUREMENTS), list(MEASUREMENTS)).iloc[::-1, ::-1]
    data = correlate(correlate(from_measurements(MEASUREMENTS), matrix=np.eye(3)), matrix=frame, strength=0.5)
    assert get_pair_correlation(data, ("", "c"), ("", "a")) == pytest.approx(-0.1)
    subset = covariance(data.sel(observable=["b", "a"]))
    np.testing.assert_allclose(subset, [[0.2, 0.3 * 0.4 * 0.3], [0.3 * 0.4 * 0.3, 0.1]])


def test_measurements_in_several_bins_have_the_default_bin_correlation():
    data = from_measurements(MEASUREMENTS).expand_dims(centrality=["0-5", "5-10"])
    data = correlate(data, matrix=OBSERVABLE_CORRELATION, length=2)
    assert get_pair_correlation(data, ("0-5", "a"), ("5-10", "b")) == pytest.approx(0.6 * math.exp(-0.5))
    assert covariance(data).dims == ("observable", "centrality", "observable2", "centrality2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "matrix= is needed"),
        ({"strength": 0.5}, "matrix= is needed"),
        ({"matrix": OBSERVABLE_CORRELATION, "length": 2}, "no effect"),
        ({"matrix": OBSERVABLE_CORRELATION, "strength": 2}, "not positive definite at strength=2"),
    ],
)
def test_invalid_options_for_measurements_raise(options, message):
    with pytest.raises(InputError, match=message):
        correlate(from_measurements(MEASUREMENTS), **options)


@pytest.mark.parametrize("coords", [{}, {"centrality": "0-5"}])
@pytest.mark.parametrize("strength", [1, 0.5])
def test_fit_of_correlated_measurements_equals_generalised_least_squares(coords, strength):
    def compute_line(intercept, slope):
        return {name: intercept + slope * x for x, name in enumerate(MEASUREMENTS)}

    data = from_measurements(MEASUREMENTS).assign_coords(coords)
    data = correlate(data, matrix=OBSERVABLE_CORRELATION, strength=strength)
    result = fit(data, Model(compute_line, {"intercept": (-10, 10), "slope": (-10, 10)}))

    correlation = strength * OBSERVABLE_CORRELATION + (1 - strength) * np.eye(3)
    np.testing.assert_allclose(covariance(data), correlation * np.outer(SYS, SYS) + np.diag(STAT**2))
    # A fit rescales correlated systematic errors to its prediction, and records the factor.
    scaled_sys = SYS * result["sys_scale"].values
    precision = np.linalg.inv(correlation * np.outer(scaled_sys, scaled_sys) + np.diag(STAT**2))
    design, values = np.vander(range(3), 2, increasing=True), data["value"].values
    parameter_covariance = np.linalg.inv(design.T @ precision @ design)
    parameters = parameter_covariance @ design.T @ precision @ values
    residuals = values - design @ parameters
    np.testing.assert_allclose([result["intercept"], result["slope"]], parameters, rtol=1e-6)
    np.testing.assert_allclose(
        [result["intercept_error"], result["slope_error"]], np.diag(parameter_covariance) ** 0.5, rtol=1e-4
    )
    assert result["chi2"].item() == pytest.approx(residuals @ precision @ residuals)
