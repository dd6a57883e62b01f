import numpy as np
import pint
import pytest
import xarray as xr

from hrgx.errors import InputError
from hrgx.hadrons import NUCLEI, check_catalog, feed_down_matrix, merge_catalogs, open_catalog


def test_mutating_opened_catalog_does_not_affect_cache():
    open_catalog()["mass"].loc["p"] = 1
    assert open_catalog()["mass"].sel(species="p") == pytest.approx(938.272, abs=1e-3)


def test_max_mass_drops_heavier_species_and_their_channels(pdg_catalog):
    filtered = open_catalog(max_mass=pint.Quantity(1.2, "GeV"))
    xr.testing.assert_identical(filtered, open_catalog(pdg_catalog, max_mass=1200))
    assert set(filtered["species"].values) == set(pdg_catalog["species"].values[pdg_catalog["mass"] <= 1200])
    assert set(filtered["parent"].values) <= set(filtered["species"].values)
    for invalid_mass in (2.0, pint.Quantity(2000, "fm"), [1000, 2000], "heavy"):
        with pytest.raises(InputError, match="max_mass"):
            open_catalog(max_mass=invalid_mass)


def test_nuclei_option_adds_consistent_light_nuclei(pdg_catalog):
    catalog = open_catalog(nuclei=True)
    assert set(catalog["species"].values) - set(pdg_catalog["species"].values) == NUCLEI
    assert catalog["light_quarks"].sel(species="hypertritonbar") == 8
    assert check_catalog(catalog).sizes["fault"] == 0
    assert open_catalog(catalog, nuclei=True).sizes == catalog.sizes
    mass = catalog["mass"].to_series()
    binding_energies = [mass["p"] + mass["n"] - mass["d"], 2 * (mass["p"] + mass["n"]) - mass["He4"]]
    assert binding_energies == pytest.approx([2.2246, 28.296], abs=1e-3)


def test_merging_complementary_subsets_restores_catalog(pdg_catalog):
    is_heavy = (pdg_catalog["mass"] > 1500).values
    subsets = pdg_catalog.isel(species=is_heavy), pdg_catalog.isel(species=~is_heavy)
    merged = merge_catalogs(*subsets, pdg_catalog).sel(species=pdg_catalog["species"])
    np.testing.assert_allclose(feed_down_matrix(merged, "weak"), feed_down_matrix(pdg_catalog, "weak"), atol=1e-14)


def test_merge_conflict_raises_unless_prefer_is_set(pdg_catalog, small_catalog):
    with pytest.raises(InputError, match="disagree about pi0"):
        merge_catalogs(pdg_catalog, small_catalog)
    for prefer, expected in (("first", pdg_catalog), ("last", small_catalog)):
        merged = merge_catalogs(pdg_catalog, small_catalog, prefer=prefer)
        assert merged.sizes["species"] == pdg_catalog.sizes["species"] + 2
        assert merged["mass"].sel(species="eta") == expected["mass"].sel(species="eta")
        assert (merged["parent"] == "eta").sum() == (expected["parent"] == "eta").sum()


def test_merge_resolves_daughters_identified_by_pdg_code(small_catalog, write_fist_files):
    extra_catalog = open_catalog(
        write_fist_files("9913122 Z 0 2.5 2 1 1 0 -1 0 1 0 0.1 2", "9913122\n1\n1 9903122 111")
    )
    merged = merge_catalogs(extra_catalog, small_catalog)
    assert merged["daughters"].values[:2].tolist() == ["Y_new pi0", "Y_newbar pi0"]


@pytest.mark.parametrize("source", ["pdg2020", "", 3, xr.Dataset()])
def test_invalid_source_raises_input_error(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        open_catalog(source)
