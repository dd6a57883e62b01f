"""Two-sided errors and upper limits, from Python objects and from files."""

import numpy as np
import pytest
import xarray as xr

from hrgx.data import from_measurements, from_yields, merge_yields, open_dataset
from hrgx.errors import InputError


def get_sides(datum, name="sys"):
    asymmetry = float(datum.get(f"{name}_asymmetry", 0))
    return float(datum[name]) * (1 - asymmetry), float(datum[name]) * (1 + asymmetry)


@pytest.mark.parametrize("constructor", [from_yields, from_measurements])
@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("34 +12 -1.5", (1.5, 12)),
        ("34 -1.5 +12", (1.5, 12)),
        ("$34_{-1.5}^{+12}$", (1.5, 12)),
        ((34, "+10% -5%"), (1.7, 3.4)),
        ("34 +12 -0", (0, 12)),
        ("34 +0 -12", (12, 0)),
        ("34 +3 +1", (3, 3)),
        ("34 ± 1 +3 -12 +4 -5", (13, 5)),
    ],
)
def test_both_sides_are_kept(constructor, entry, expected):
    assert get_sides(constructor({"p": entry}).squeeze()) == pytest.approx(expected)


@pytest.mark.parametrize("constructor", [from_yields, from_measurements])
@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("<2.3e-7", 0.95),
        ("≤ 2.3 × 10⁻⁷", 0.95),
        ("<2.3e-7 (90% CL)", 0.9),
        ("< 2.3e-7 at 99.7% C.L.", 0.997),
        (r"$<2.3\times10^{-7}$ @ 90\% CL", 0.9),
    ],
)
def test_limit_notation(constructor, text, level):
    data = constructor({"p": (34, 3), "He4": text})
    np.testing.assert_allclose(data["value"], [34, 2.3e-7])
    np.testing.assert_allclose(data["confidence_level"], [np.nan, level])
    assert np.isnan([data["stat"][1], data["sys"][1]]).all()


@pytest.mark.parametrize("constructor", [from_yields, from_measurements])
@pytest.mark.parametrize(
    ("entry", "message"),
    [(">3", "lower limit"), ("<3 (30% CL)", "above 50%"), ("<3 ± 1", "not an upper limit"), (("<3", 1), "upper limit")],
)
def test_invalid_limits_are_refused(constructor, entry, message):
    with pytest.raises(InputError, match=message):
        constructor({"He4": entry})


def test_symmetric_measurements_have_no_optional_variables():
    assert not {"stat_asymmetry", "sys_asymmetry", "confidence_level"} & set(from_yields({"p": "34 +3 -3"}))


@pytest.mark.parametrize(
    ("header", "cell", "level"),
    [
        ("status", "upper limit", 0.95),
        ("status", "Upper limit (90% CL)", 0.9),
        ("CL", "90", 0.9),
        ("limit", "yes", 0.95),
    ],
)
def test_column_marks_a_limit(open_content, header, cell, level):
    data = open_content(f"species,value,error,{header}\np,34,3,\nHe4,2e-7,,{cell}\n")
    np.testing.assert_allclose(data["confidence_level"], [np.nan, level])
    with pytest.raises(InputError, match=r"line 2: He4 is marked as an upper limit but has an error"):
        open_content(f"species,value,error,{header}\nHe4,2e-7,1e-7,{cell}\n")


def test_side_columns(open_content):
    data = open_content("species,value,stat+,stat-,sys up,sys down\np,34,2,1,12,-1.5\nK+,90,1,1,-3,5\n")
    assert get_sides(data.sel(species="p"), "stat") == pytest.approx((1, 2))
    assert get_sides(data.sel(species="p")) == pytest.approx((1.5, 12))
    assert get_sides(data.sel(species="K+")) == pytest.approx((3, 5))


def test_merging_and_saving_keep_sides_and_limits(tmp_path):
    first = from_yields({"p": "34 +12 -1.5", "He4": "<2e-7 (90% CL)"}, centrality="0-5")
    merged = merge_yields([first, from_yields({"p": (20, 2)}, centrality="5-10")])
    np.testing.assert_allclose(merged["sys_asymmetry"], [[10.5 / 13.5, 0], [0, 0]])
    np.testing.assert_allclose(merged["confidence_level"], [[np.nan, 0.9], [np.nan, np.nan]])
    merged.to_netcdf(tmp_path / "data.nc")
    xr.testing.assert_equal(open_dataset(tmp_path / "data.nc"), merged)
    with pytest.raises(InputError, match="different sys_asymmetry"):
        merge_yields([first, from_yields({"p": "34 +1.5 -12"}, centrality="0-5")])


def test_exported_table_reopens_with_its_optional_variables(open_content):
    data = from_yields({"p": "34 ± 1 +12 -1.5", "He4": "<2e-7 (90% CL)"}, centrality="0-5")
    data = data.assign(bin_correlation=("species", [0.5, np.nan]), derived_from=("species", ["", "He4 in 0-10"]))
    reopened = open_content(data.to_dataframe().to_csv())
    xr.testing.assert_allclose(reopened[list(data)], data)


@pytest.mark.parametrize(
    "text",
    [
        "species value\nHe4 < 2e-7 (90% CL)\np 34 +12 -1.5",
        "species value error\nHe4 <2e-7 (90% CL) -\np 34 +12 -1.5",
        "species value err+ err-\nHe4 <2e-7 (90% CL) - -\np 34 +12 -1.5",
    ],
)
def test_space_delimited_tables(open_content, text):
    data = open_content(text)
    np.testing.assert_allclose(data["confidence_level"], [0.9, np.nan])
    assert get_sides(data.sel(species="p")) == pytest.approx((1.5, 12))
