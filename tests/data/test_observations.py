"""The extraction of one fit's data, and the validation of the Dataset that precedes it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hrgx.data import correlate, from_dataframe, from_yields, open_dataset
from hrgx.data.observations import DatasetArrays, extract_observations, stack_observations
from hrgx.errors import InputError

CENTRAL = open_dataset("central")
DATA = CENTRAL.sel(energy=39)
BINS = open_dataset("alice-pbpb-5020").isel(centrality=[1, 2])
LATTICE = open_dataset("lattice-hotqcd").sel(observable=["pressure"])


def extract_data(data):
    return DatasetArrays(data, "data", {}).extract_fit(())


def assert_equal_observations(actual, expected):
    assert actual.data == expected.data
    assert actual.reference.tolist() == expected.reference.tolist()
    np.testing.assert_allclose(actual.covariance, expected.covariance)


def test_optional_arrays_are_none_unless_needed_and_are_padded():
    plain, special = from_yields({"K+": (30, 3), "d": (1, 0.1)}), from_yields({"K+": "31 +6 -2", "d": "<2"})
    first, second = extract_data(plain), extract_data(special)
    assert (first.sys_asymmetry, first.confidence_level, second.stat_asymmetry) == (None, None, None)
    np.testing.assert_array_equal(stack_observations([first, second]).sys_asymmetry, [[0, 0], [0.5, 0]])
    joined = extract_observations([DatasetArrays(plain, "a", {}), DatasetArrays(special, "b", {})], ())
    np.testing.assert_array_equal(joined.confidence_level, [np.nan, np.nan, np.nan, 0.95])
    np.testing.assert_array_equal(joined.sys, [3, 0.1, 4, 0])
    assert first.structure_key != second.structure_key
    assert extract_data(LATTICE.sel(temperature=140)).sys_asymmetry == pytest.approx([0.003 / 0.147])


def test_covariance_of_rows_is_a_block_of_the_whole():
    observations = stack_observations([extract_data(BINS), extract_data(BINS.assign(sys=2 * BINS["sys"]))])
    rows = [9, 0, 3]
    np.testing.assert_array_equal(observations.compute_covariance(rows), observations.covariance[:, rows][..., rows])


def test_memory_is_linear_in_independent_bins():
    rows = [(f"bin{index}", name, 30, 3) for index in range(900) for name in ("K+", "K-", "pi+")]
    data = from_dataframe(pd.DataFrame(rows, columns=["centrality", "species", "value", "error"]))
    tracemalloc.start()
    extract_data(data).compute_covariance([0, 1, 2])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2700**2  # an eighth of one dense matrix


@pytest.mark.parametrize("data", [DATA, BINS, correlate(BINS), correlate(BINS, sources={"a": "5%"})])
def test_masking_equals_dropping(data):
    expected = extract_data(data.drop_sel(species=data["species"].values[1]))
    for drop in (False, True):
        assert_equal_observations(
            extract_data(data.where(data["species"] != data["species"].values[1], drop=drop)), expected
        )


def test_concatenation_with_a_bare_dataset_takes_the_defaults():
    extra = xr.Dataset({"value": ("species", [0.2]), "sys": ("species", [0.02])}, {"species": ["Omega-"]})
    observations = extract_data(xr.concat([DATA.reset_coords(drop=True), extra], "species"))
    assert (observations.data[-1].fitted, observations.data[-1].feed_down, observations.reference[-1]) == (True, "", "")
    assert observations.covariance[-1].tolist() == [0] * 10 + [0.02**2]


def test_error_beside_stat_and_sys_is_their_total():
    assert_equal_observations(extract_data(DATA.assign(error=np.hypot(DATA["stat"], DATA["sys"]))), extract_data(DATA))
    np.testing.assert_allclose(
        extract_data(DATA.assign(error=0.2 * DATA["value"])).variance, (0.2 * DATA["value"]) ** 2
    )


def test_status_declares_an_upper_limit():
    data = DATA.copy(deep=True)
    data["status"].loc[["p", "pbar"]] = ["Upper limit", "upper limit (90% CL)"]
    observations = extract_data(data)
    np.testing.assert_array_equal(observations.confidence_level[3:6], [np.nan, 0.95, 0.9])
    assert observations.variance[4] == 0


def test_units_attributes_are_converted():
    in_percent = DATA.assign(sys=(100 * DATA["sys"] / DATA["value"]).assign_attrs(units="%"))
    assert_equal_observations(extract_data(in_percent), extract_data(DATA))
    in_gev = LATTICE.assign_coords(temperature=("temperature", LATTICE["temperature"].values / 1000, {"units": "GeV"}))
    assert_equal_observations(extract_data(in_gev), extract_data(LATTICE))
    in_tev = DATA.assign_coords(energy=((), 0.039, {"units": "TeV"}))
    assert DatasetArrays(in_tev, "data", {}).dataset["energy"] == 39


def test_relabelled_bins_take_the_edges_of_their_labels():
    assert extract_data(BINS.assign_coords(centrality=["0-30", "30-40"])).data[0].edges == (0, 30)
    assert extract_data(BINS.assign_coords(centrality=["a", "b"])).data[0].edges == (10, 20)


def concat_along(dim, *parts):
    return xr.concat(parts, dim, data_vars="all", coords="different", compat="equals", join="outer")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.isel(species=[0, 0]), r"species 'pi\+' twice"),
        (DATA.isel(species=[0, 1]).assign_coords(species=["pi+", "piplus"]), r"'piplus' twice, also as 'pi\+'"),
        (DATA.isel(species=[0, 1]).assign_coords(species=["K+ + K-", "K- + K+"]), "twice"),
        (BINS.assign_coords(centrality=["0-5", "0-5%"]), "centrality '0-5%' twice"),
        (BINS.stack(datum=["centrality", "species"]), "varies along 'datum'.*unstack"),
        (concat_along("energy", DATA, DATA.assign_coords(energy=27, centrality="0-10")), "varies along 'energy'"),
        (concat_along("species", DATA.isel(species=[0]), CENTRAL.isel(energy=0, species=[1])), "energy differs"),
        (BINS.drop_vars("centrality"), "'centrality' has no labels"),
        (BINS.assign(value=BINS["value"].isel(centrality=0, drop=True)), "`value` lacks the dimension 'centrality'"),
        (DATA.assign(sys=DATA["sys"] * xr.DataArray([1, 2], dims="scale")), "`sys` has the dimension 'scale'"),
        (DATA.assign(fitted=xr.full_like(DATA["status"], "no")), "`fitted` must hold True or False"),
        (DATA.assign(error=DATA["stat"] / 2), "is their total, but is below `stat`"),
        (DATA.assign(error_minus=DATA["sys"]), "only one of"),
        (DATA.assign(confidence_level=95.0), "above 0.5 and below 1"),
        (DATA.assign(status="lower limit"), "lower limit cannot be fitted"),
        (LATTICE.assign_coords(temperature=LATTICE["temperature"] / 1000), "too low"),
    ],
)
def test_invalid_dataset_names_the_cause(data, message):
    with pytest.raises(InputError, match=f"^data: .*{message}"):
        extract_data(data)
