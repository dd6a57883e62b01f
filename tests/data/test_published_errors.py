import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hrgx.data import correlate, covariance, from_measurements, from_yields, merge_yields, open_dataset
from hrgx.data.observations import DatasetArrays, extract_observations
from hrgx.errors import InputError

NAMES = ["pi+", "K+", "Xi-"]
DATA = from_yields({"pi+": (180, 2, 18), "K+": (30, 1, 3), "Xi-": (1.5, 0.1, 0.2)}, centrality="0-5", energy=39)
ERRORS = np.array([20, 3, 0.25])
MATRIX = np.outer(ERRORS, ERRORS) * np.array([[1, 0.5, -0.2], [0.5, 1, 0.3], [-0.2, 0.3, 1]])
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)


def replace_element(row, column, value):
    matrix = MATRIX.copy()
    matrix[row, column] = value
    return matrix


@pytest.mark.parametrize(
    "matrix",
    [
        MATRIX,
        MATRIX.tolist(),
        pd.DataFrame(MATRIX),
        FRAME.iloc[::-1, [1, 0, 2]].rename(index={"pi+": "piplus"}),
        FRAME.rename(index="{} in 0-5".format, columns=lambda name: f"{name} in 0-5%"),
        xr.DataArray(MATRIX, {"species": NAMES, "species2": NAMES}),
    ],
)
def test_covariance_is_used_as_given(matrix):
    data = correlate(DATA, covariance=matrix)
    np.testing.assert_allclose(covariance(data), MATRIX)
    np.testing.assert_array_equal(data["stat"], DATA["stat"])


def test_covariance_below_the_statistical_errors_replaces_them():
    np.testing.assert_allclose(covariance(correlate(DATA, covariance=MATRIX / 100)), MATRIX / 100)


@pytest.mark.parametrize(
    ("file_name", "write_file"),
    [
        ("c.csv", FRAME.to_csv),
        ("c.csv", lambda path: FRAME.to_csv(path, index=False, sep=";")),
        ("c.txt", lambda path: path.write_text(FRAME.to_string())),
        ("c.dat", lambda path: np.savetxt(path, MATRIX, header="covariance")),
        ("c.npy", lambda path: np.save(path, MATRIX)),
        ("c.nc", lambda path: covariance(correlate(DATA, covariance=MATRIX)).to_netcdf(path)),
        ("c.csv", lambda path: covariance(correlate(DATA, covariance=MATRIX)).to_dataframe().to_csv(path)),
    ],
)
def test_covariance_is_read_from_files(tmp_path, file_name, write_file):
    write_file(tmp_path / file_name)
    np.testing.assert_allclose(covariance(correlate(DATA, covariance=tmp_path / file_name)), MATRIX)


@pytest.mark.parametrize("name", ["central", "alice-pbpb-5020", "lattice-hotqcd"])
def test_covariance_of_a_dataset_round_trips(name):
    data = open_dataset(name)
    expected = 2 * covariance(correlate(data))
    np.testing.assert_allclose(covariance(correlate(data, covariance=expected)), expected, atol=1e-14)


def test_unlabelled_covariance_follows_the_order_of_value(alice_data):
    data = alice_data.isel(centrality=[0, 5, 8], species=[0, 2, 7])
    expected = covariance(data)
    by_species = expected.values.reshape(9, 9)
    np.testing.assert_allclose(covariance(correlate(data.transpose(), covariance=by_species)), expected)
    with pytest.raises(InputError, match=r"in another order.*Use the order pi\+ in 0-5, K\+ in 0-5"):
        correlate(data, covariance=by_species)
    frame = expected.stack(row=["species", "centrality"], column=["centrality2", "species2"]).to_pandas()
    np.testing.assert_allclose(covariance(correlate(data, covariance=frame)), expected)


def test_covariance_omits_limits_and_may_omit_unfitted_data():
    data = from_yields({"pi+": (180, 18), "He4": "<1e-6", "K+": (30, 3), "K*0": (9, 2)})
    data["fitted"].loc["K*0"] = False
    actual = covariance(correlate(data, covariance=MATRIX[:2, :2]))
    np.testing.assert_allclose(np.diag(actual), [400, np.nan, 9, 4])
    measurements = from_measurements({"a": (1, 0.1), "b": (2, 0.1)})
    np.testing.assert_allclose(covariance(correlate(measurements, covariance=np.eye(2))), np.eye(2))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(4), r"3 x 3, in the order pi\+, K\+, Xi-; got the shape \(4, 4\)"),
        (FRAME.drop(columns="K+"), r"no row and column for 'K\+'"),
        (FRAME.rename(index={"K+": "piplus"}), "'piplus' twice"),
        (FRAME.rename(index="{} in 5-10".format), r"no row and column for 'pi\+'"),
        (covariance(DATA).assign_coords(energy=200), "no energy = 39"),
        (np.tril(MATRIX), r"not symmetric: 0 for pi\+ and K\+"),
        (replace_element(2, 1, np.nan), r"Xi- and K\+ is not finite"),
        (replace_element(1, 1, -9), r"variance of K\+ is -9"),
        (replace_element(1, 1, 2), r"not positive definite: the data before K\+, mostly pi\+"),
        (np.outer(ERRORS, ERRORS), "not positive definite.*Add the statistical errors"),
        (MATRIX / np.outer(ERRORS, ERRORS), "correlation matrix. Pass it as matrix="),
        ([["a"] * 3] * 3, "must hold numbers"),
        ("missing.csv", "missing.csv cannot be read"),
    ],
)
def test_invalid_covariance_names_the_cause(matrix, message):
    with pytest.raises(InputError, match=message):
        correlate(DATA, covariance=matrix)


def test_covariance_rejects_other_options_and_several_energies():
    with pytest.raises(InputError, match="used as given"):
        correlate(DATA, covariance=MATRIX, strength=1)
    with pytest.raises(InputError, match="each energy needs its own"):
        correlate(open_dataset("central"), covariance=np.eye(10))


@pytest.mark.parametrize(
    ("source", "shifts"),
    [
        ("10%", [18, 3, 0.15]),
        (0.1, [18, 3, 0.15]),
        ([1, -2, 0], [1, -2, 0]),
        ({"Xi-": "-10%", "piplus": 4}, [4, 0, -0.15]),
        (pd.Series({"K+": 2.0}), [0, 2, 0]),
        (0.1 * DATA["value"].sel(species=["Xi-", "K+"]), [0, 3, 0.15]),
        (xr.DataArray([10, 0, 0], {"species": NAMES}, attrs={"units": "%"}), [18, 0, 0]),
    ],
)
def test_source_adds_the_outer_product_of_its_shifts(source, shifts):
    for data in (DATA, correlate(DATA), correlate(DATA, covariance=MATRIX)):
        actual = covariance(correlate(data, sources={"the source": source}))
        np.testing.assert_allclose(actual, covariance(data) + np.outer(shifts, shifts))


def test_normalisation_cancels_in_ratios_and_skips_limits():
    data = from_yields({"K+": (30, 3), "K- / K+": (0.8, 0.1), "He4": "<1e-6"})
    observations = DatasetArrays(correlate(data, sources={"normalisation": "10%"}), "data", {}).extract_fit(())
    np.testing.assert_allclose(observations.variance, [18, 0.01, 0])


def test_source_correlates_the_parts_of_one_dataset_only():
    central = open_dataset("central")
    parts = [correlate(central, sources={"a": "10%"}).isel(energy=index) for index in (0, 1)]
    parts.append(correlate(central.isel(energy=2), sources={"a": "10%"}))
    joined = extract_observations([DatasetArrays(part, str(index), {}) for index, part in enumerate(parts)], ())
    first, second = joined.value[:10], joined.value[10:20]
    np.testing.assert_allclose(joined.covariance[:10, 10:20], np.outer(first, second) / 100)
    assert not joined.covariance[:20, 20:].any()
    merged = merge_yields([parts[0].isel(species=slice(4)), parts[0].isel(species=slice(4, None))])
    np.testing.assert_allclose(covariance(merged), covariance(parts[0]))


def test_source_from_a_table_correlates_its_energies(open_content):
    text = "energy,species,value,error,scale\n39,K+,30,3,2\n200,K+,50,4,5\n"
    data = open_content(text, columns={"scale": "correlated"})
    joined = extract_observations([DatasetArrays(data.isel(energy=index), str(index), {}) for index in (0, 1)], ())
    np.testing.assert_allclose(joined.covariance, [[13, 10], [10, 41]])


def test_sources_survive_selection_and_saving(tmp_path):
    correlate(DATA, sources={"a/b": "10%"}).to_netcdf(tmp_path / "data.nc")
    actual = covariance(open_dataset(tmp_path / "data.nc").sel(species=["K+", "pi+"]))
    assert actual.values[0, 1] == pytest.approx(3 * 18)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ("10%", "must map names"),
        ({"a": 10}, "source 'a': the fraction must be below 1"),
        ({"a": "ten"}, "not a number"),
        ({"a": [1, 2]}, "shape of `value`"),
        ({"a": [1, np.nan, 2]}, "not finite"),
        ({"a": {"p": "3%"}}, "'p' must name data"),
        ({"a": {"0-5": 3}}, "names several data"),
        ({"a": xr.DataArray([1, 2], {"species": ["K+", "p"]})}, "no species 'p'"),
        ({"a b": 0.1, "a-b": 0.1}, "already have it"),
    ],
)
def test_invalid_source_names_the_cause(sources, message):
    with pytest.raises(InputError, match=message):
        correlate(DATA, sources=sources)
