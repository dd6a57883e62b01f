import numpy as np
import pytest
import xarray as xr

from hrgx.errors import InputError
from hrgx.hadrons import deserialise_catalog, serialise_catalog


def test_variables_have_units_and_long_name(pdg_catalog):
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in pdg_catalog.variables.values())
    assert (pdg_catalog.attrs["name"], pdg_catalog.attrs["licence"]) == ("pdg2026", "CC BY 4.0")


def test_json_and_netcdf_round_trips_are_exact(pdg_catalog, tmp_path):
    rescaled = pdg_catalog.assign(mass=pdg_catalog["mass"].copy(data=pdg_catalog["mass"].values * np.pi))
    xr.testing.assert_identical(deserialise_catalog(serialise_catalog(rescaled)), rescaled)
    assert serialise_catalog(rescaled) != serialise_catalog(pdg_catalog)
    rescaled.to_netcdf(tmp_path / "list.nc")
    assert serialise_catalog(xr.load_dataset(tmp_path / "list.nc")) == serialise_catalog(rescaled)
    with pytest.raises(InputError, match="corrupt"):
        deserialise_catalog("{}")
