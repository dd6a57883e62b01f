import numpy as np
import pytest
import xarray as xr

from hrgx.errors import InputError
from hrgx.hadrons import feed_down_matrix, open_catalog, write_fist_catalog


def test_write_read_round_trip_preserves_catalog(tmp_path):
    catalog = open_catalog(nuclei=True)
    restored = open_catalog(write_fist_catalog(catalog, tmp_path / "new"))
    lossy_variables = ["pdg", "origin", "rule", "light_quarks"]
    xr.testing.assert_equal(restored.drop_vars(lossy_variables), catalog.drop_vars(lossy_variables))
    xr.testing.assert_allclose(restored["light_quarks"], catalog["light_quarks"])
    assert ((restored["pdg"] == catalog["pdg"]) | (catalog["pdg"] == 0)).all()


def test_subset_is_written_only_with_complete_conjugate_pairs(small_catalog, tmp_path):
    subset = small_catalog.drop_sel(species=["Sigma0", "Sigma0bar", "f0(980)"])
    restored = open_catalog(write_fist_catalog(subset, tmp_path / "subset"))
    np.testing.assert_array_equal(feed_down_matrix(restored, "weak"), feed_down_matrix(subset, "weak"))
    with pytest.raises(InputError, match="pbar is missing"):
        write_fist_catalog(small_catalog.drop_sel(species="pbar"), tmp_path / "asymmetric")


def test_existing_files_require_overwrite(small_catalog, small_list_text, tmp_path):
    with pytest.raises(InputError, match="overwrite=True"):
        write_fist_catalog(small_catalog, tmp_path)
    assert (tmp_path / "list.dat").read_text() == small_list_text
    xr.testing.assert_equal(
        open_catalog(write_fist_catalog(small_catalog, tmp_path, overwrite=True))["mass"], small_catalog["mass"]
    )
