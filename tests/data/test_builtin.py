import csv
from importlib.resources import files

import numpy as np
import pytest

from hrgx.data import list_datasets, merge_yields, open_dataset, star_cumulants, star_fits


@pytest.mark.parametrize("name", list_datasets())
def test_dataset_contains_every_csv_row(name):
    data = open_dataset(name)
    text = (files("hrgx") / "catalogs" / ("lattice" if "lattice" in name else "yields") / f"{name}.csv").read_text()
    rows = list(csv.DictReader(text.splitlines()))
    keys = [key for key in ("energy", "centrality", "species", "observable", "temperature") if key in rows[0]]
    records = data.to_dataframe().reset_index().set_index(keys).to_dict("index")
    assert int(data["value"].count()) == len(rows)
    for row in rows:
        datum = records[tuple(float(row[key]) if key in ("energy", "temperature") else row[key] for key in keys)]
        for column in set(row) - {*keys, "sys_uncorrelated"}:
            if isinstance(datum[column], float):
                if row[column] or column != "npart":  # may come from centrality.csv
                    np.testing.assert_allclose(datum[column], float(row[column] or "nan"), rtol=1e-14)
            else:
                assert str(datum[column]).lower() == row[column].lower()
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in data.variables.values())


def test_coordinates_describe_the_collisions():
    central = open_dataset("central")
    assert central["value"].dims == ("energy", "species")
    assert central["system"].values.tolist() == ["Au-Au"] * 7 + ["Pb-Pb"]
    assert central["npart"].sel(energy=62.4) == 346.5
    assert (central["centrality"], central["centrality_high"]) == ("0-5", 5)
    assert open_dataset("na49-4pi")["acceptance"] == "4pi"
    pp = open_dataset("alice-pp-7000")
    assert pp["centrality"].values.tolist()[3:5] == ["IV", "V"]
    assert pp["centrality_low"].isnull().all()
    assert pp["dnch_deta"].sel(centrality="X") == 2.26
    assert open_dataset("lattice-wuppertal-budapest").indexes["temperature"].is_monotonic_increasing


def test_string_assignment_does_not_truncate():
    data = open_dataset("central")
    data["status"].loc[{"species": "p"}] = "x" * 99
    assert data["status"].sel(energy=39, species="p").item() == "x" * 99


def test_star_fits_have_published_values_and_units():
    fits = star_fits()
    fit = fits.sel(energy=7.7, centrality="0-5", fit="GCER")
    assert (fit["T"], fit["mu_B_error"]) == (144.3, 16.4)
    assert fit["R"].isnull()
    assert fits["T_error"].attrs["units"] == "MeV"


def test_wide_bins_take_the_mean_coordinates_of_their_parts():
    wide_bin = open_dataset("alice-pbpb-5020").sel(centrality="0-10")
    assert wide_bin["dnch_deta"] == pytest.approx((1943 + 1587) / 2)
    assert wide_bin["npart"] == pytest.approx((398 + 372.2 + 345.6 + 320.1) / 4)


def test_caution_accompanies_a_dataset_and_its_merges():
    nuclei = open_dataset("alice-pbpb-5020-nuclei")
    assert "Deuterons are not fitted" in merge_yields([open_dataset("alice-pbpb-5020"), nuclei]).attrs["caution"]
    assert "caution" not in open_dataset("central").attrs


def test_changes_to_an_opened_dataset_do_not_persist():
    open_dataset("central")["value"].values[:] = 0
    star_fits()["T"].values[:] = 0
    assert open_dataset("central")["value"].min() > 0
    assert star_fits()["T"].min() > 100


def test_star_cumulants_have_published_values_and_acceptance():
    ratios = star_cumulants()
    datum = ratios.sel(energy=19.6, observable="C4/C2")
    assert (datum["value"], datum["stat"], datum["pt_max"]) == (0.14055, 0.32877, 2)
    assert ratios["value"].count() == 27
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in ratios.variables.values())
