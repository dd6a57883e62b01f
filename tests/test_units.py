"""The conversion of users' values to the units of the table of quantities."""

import numpy as np
import pint
import pytest
import xarray as xr

import hrgx
from hrgx.units import convert_units


def attach_units(value, units):
    return xr.DataArray(value, attrs={"units": units})


@pytest.mark.parametrize(
    "value",
    [
        attach_units(0.155, "GeV"),
        attach_units(0.155, "GeV").variable,
        attach_units(0.155, pint.Unit("GeV")),
        attach_units([0.155], "GeV").chunk(),
        attach_units(155, None),
        xr.DataArray(pint.Quantity(np.array([0.155]), "GeV"), attrs={"units": "GeV"}),
        [attach_units(0.155, "GeV"), pint.Quantity(155e3, "keV"), 155],
        [[pint.Quantity(0.155, "GeV")], [155]],
    ],
)
def test_conversion_is_applied_once(value):
    converted = convert_units("T", value)
    np.testing.assert_allclose(converted, 155)
    np.testing.assert_allclose(convert_units("T", converted), 155)


def test_conversion_leaves_its_input_unchanged():
    value = attach_units([80.0], "percent")
    assert convert_units("gamma_s", value).item() == pytest.approx(0.8)
    xr.testing.assert_identical(value, attach_units([80.0], "percent"))


def test_quantity_is_converted_in_its_own_registry():
    registry = pint.UnitRegistry()
    registry.formatter.default_format = "~L"
    registry.define("pion_mass = 139.57 MeV")
    assert convert_units("T", 2 * registry.pion_mass) == pytest.approx(279.14)
    assert convert_units("T", xr.DataArray(np.array([0.1]) * registry.GeV)).item() == pytest.approx(100)
    with pytest.raises(hrgx.InputError, match="converts to MeV"):
        convert_units("T", 2 * registry.fm)


def test_unit_attribute_of_an_array_subclass_is_honoured():
    array_type = type("ArrayWithUnit", (np.ndarray,), {"unit": "GeV"})
    assert convert_units("T", np.array([0.15]).view(array_type)) == pytest.approx([150])


@pytest.mark.parametrize("name", [None, "energy", "mu_B"])
def test_unit_inherited_from_another_quantity_is_rejected(name, central):
    mu_B = (1308 / (1 + 0.273 * central["energy"])).rename(name)
    with pytest.raises(hrgx.InputError, match=r"unit of the energy.*drop_attrs"):
        convert_units("mu_B", mu_B)
    for corrected in (mu_B.drop_attrs(), mu_B.assign_attrs(units="MeV")):
        np.testing.assert_array_equal(convert_units("mu_B", corrected), mu_B)


def test_unit_that_the_user_set_survives_arithmetic():
    assert convert_units("mu_S", attach_units(0.4, "GeV").rename("mu_B") / 5).item() == pytest.approx(80)


def test_only_unreserved_names_accept_a_dimensionless_array():
    assert convert_units("b", attach_units(2.0, "1")).item() == 2
    with pytest.raises(hrgx.InputError, match="converts to MeV"):
        convert_units("mu_B", attach_units(2.0, "1"))


def test_masked_value_becomes_nan():
    np.testing.assert_array_equal(convert_units("T", np.ma.array([150, 160], mask=[False, True])), [150, np.nan])


@pytest.mark.parametrize("value", [attach_units(1, "(MeV"), attach_units(1, "MeV/"), xr.DataArray("hot"), [1, [2, 3]]])
def test_invalid_value_raises_input_error(value):
    with pytest.raises(hrgx.InputError, match=r"^T "):
        convert_units("T", value)
