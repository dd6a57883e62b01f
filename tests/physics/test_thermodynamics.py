"""Thermodynamic identities, checked with finite differences."""

import numpy as np
import pytest
import xarray as xr

from hrgx import HRG
from hrgx.errors import InputError

HBAR_C = 197.3269804
RADII = {"r_M": 0.15, "r_B": 0.5, "r_Bbar": 0.3, "r_MS1": 0.25, "r_BS1": 0.4, "r_BS3": 0.6}
POINT = {"T": 140, "mu_B": 400, "mu_S": 70, "mu_Q": -15}
MODELS = {
    "ideal": ({}, POINT),
    "breit-wigner": ({"widths": "breit-wigner"}, POINT),
    "cross-ev": ({"interaction": "cross-ev"}, POINT | RADII),
    "diagonal-ev": ({"interaction": "diagonal-ev"}, POINT | RADII),
    "by mass": ({"interaction": "diagonal-ev", "groups": "mass"}, POINT | {"r_p": 0.5}),
    "van-der-waals": ({"interaction": "van-der-waals"}, POINT),
    "liquid": ({"interaction": "van-der-waals"}, POINT | {"T": 12, "mu_B": 950}),
}
NET_DENSITY_NAMES = {"mu_B": "baryon_density", "mu_Q": "charge_density", "mu_S": "strangeness_density"}


def compute_derivative(function, point, name, step=0.05):
    offsets = xr.DataArray(step * np.array([-2, -1, 1, 2]), dims="step")
    stencil = xr.DataArray([1, -8, 8, -1], dims="step")
    return (function(**point | {name: point[name] + offsets}) * stencil).sum() / 12 / step


@pytest.fixture(params=MODELS)
def gas_and_point(request):
    options, point = MODELS[request.param]
    return HRG(**options), point


def test_densities_and_entropy_are_derivatives_of_pressure(gas_and_point):
    gas, point = gas_and_point
    actual, d_by_temperature = gas.thermodynamics(**point), compute_derivative(gas.thermodynamics, point, "T")
    assert actual.entropy_density == pytest.approx(float(d_by_temperature.pressure), rel=1e-6)
    assert actual.heat_capacity == pytest.approx(point["T"] * float(d_by_temperature.entropy_density), rel=1e-6)
    charges = gas.hadrons.charges.dot(gas.densities(feed_down="none", **point))
    for mu, name in NET_DENSITY_NAMES.items():
        d_by_potential = compute_derivative(gas.thermodynamics, point, mu)
        assert actual[name] == pytest.approx(float(d_by_potential.pressure), rel=1e-6, abs=1e-11)
        assert actual[name] == pytest.approx(float(charges.sel(charge=mu[-1])), rel=1e-7)
    enthalpy = point["T"] * actual.entropy_density + sum(
        point[mu] * actual[name] for mu, name in NET_DENSITY_NAMES.items()
    )
    assert actual.energy_density + actual.pressure == pytest.approx(float(enthalpy), rel=1e-8)
    assert actual.trace_anomaly == pytest.approx(float(actual.energy_density - 3 * actual.pressure), rel=1e-12)


@pytest.mark.parametrize(
    ("name", "lower_order_name", "charge"),
    [
        ("chi2B", "chi1B", "B"),
        ("chi11QS", "chi1S", "Q"),
        ("chi111BQS", "chi11BS", "Q"),
        ("chi22BQ", "chi12BQ", "B"),
        ("chi112BQS", "chi111BQS", "S"),
        ("chi4B", "chi3B", "B"),
    ],
)
def test_susceptibility_is_derivative_of_lower_order(gas_and_point, name, lower_order_name, charge):
    gas, point = gas_and_point
    expected = point["T"] * compute_derivative(
        lambda **point: gas.susceptibilities(lower_order_name, **point)[lower_order_name], point, f"mu_{charge}"
    )
    assert gas.susceptibilities(name, **point)[name] == pytest.approx(float(expected), rel=1e-5, abs=0)


def test_first_order_susceptibility_equals_net_density(gas_and_point):
    gas, point = gas_and_point
    expected = gas.thermodynamics(scaled=True, **point).baryon_density
    assert gas.susceptibilities("chi1B", **point).chi1B == pytest.approx(float(expected), rel=1e-12)
    assert expected == pytest.approx(float(gas.thermodynamics(**point).baryon_density) * (HBAR_C / point["T"]) ** 3)


def test_boltzmann_baryon_cumulants_match_skellam_distribution():
    actual = HRG(statistics="boltzmann").susceptibilities(["R12B", "R32B", "R42B", "R31B"], T=150, mu_B=[200, 0])
    np.testing.assert_allclose(actual.isel(mu_B=0).to_dataarray(), [np.tanh(4 / 3)] * 2 + [1, 1], rtol=1e-12)
    np.testing.assert_allclose(actual.isel(mu_B=1).to_dataarray(), [0, 0, 1, np.nan], rtol=1e-12)


def test_koch_ratio_is_three_without_strange_mesons(select_catalog):
    assert pytest.approx(3) == HRG(select_catalog("Lambda", "p")).susceptibilities("C_BS", T=150).C_BS


def test_speed_of_sound_matches_slope_along_isentrope():
    gas = HRG(interaction="cross-ev", strangeness_neutral=True, charge_to_baryon=0.4)
    isentrope = gas.isentropes(20, T=[129.9, 130, 130.1], **RADII).load()
    expected = (isentrope.pressure[2] - isentrope.pressure[0]) / (
        isentrope.energy_density[2] - isentrope.energy_density[0]
    )
    assert isentrope.speed_of_sound_squared[1] == pytest.approx(float(expected), rel=1e-5)


def test_speed_of_sound_for_zero_potentials_is_entropy_over_heat_capacity():
    actual = HRG(interaction="cross-ev").thermodynamics(T=155, **RADII)
    assert actual.speed_of_sound_squared == pytest.approx(
        float(actual.entropy_density / actual.heat_capacity), rel=1e-10
    )


def test_speed_of_sound_with_linearly_dependent_charges(select_catalog):
    """A proton gas has B = Q and S = 0. In the non-relativistic classical limit, c_s^2 = 5 T / (3 m + 7.5 T)."""
    actual = HRG(select_catalog("p"), statistics="boltzmann").thermodynamics(T=5, mu_B=800)
    assert actual.speed_of_sound_squared == pytest.approx(25 / (3 * 938.272 + 37.5), rel=1e-2)


def test_canonical_susceptibilities_raise():
    with pytest.raises(InputError, match="grand-canonical"):
        HRG(ensemble="canonical").susceptibilities("chi2B", T=150, R=2)
