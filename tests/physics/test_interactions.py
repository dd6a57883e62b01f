import numpy as np
import pytest
import xarray as xr
from reference_gas import RADIUS_NAMES, ReferenceGas
from scipy.optimize import brentq

from hrgx import HRG
from hrgx.errors import InputError
from hrgx.gas.responses import get_density_response

RADII = dict(zip(RADIUS_NAMES, [0.1, 0.5, 0.35, 0.25, 0.0, 0.45, 0.2, 0.6], strict=True))
POINT = {"T": 150, "mu_B": 300, "mu_S": 60, "mu_Q": -10}


@pytest.mark.parametrize(
    ("interaction", "zero_couplings"), [("cross-ev", {}), ("diagonal-ev", {}), ("van-der-waals", {"a": 0, "b": 0})]
)
def test_zero_couplings_reproduce_ideal_gas(interaction, zero_couplings):
    gas = HRG(interaction=interaction)
    xr.testing.assert_allclose(gas.densities(**POINT, **zero_couplings), HRG().densities(**POINT), rtol=1e-12, atol=0)
    xr.testing.assert_allclose(
        gas.thermodynamics(**POINT, **zero_couplings), HRG().thermodynamics(**POINT), rtol=1e-12, atol=0
    )


def test_sector_solver_matches_per_species_reference():
    gas = HRG(interaction="cross-ev")
    expected = ReferenceGas(gas).solve_state(POINT | RADII)["density"]
    np.testing.assert_allclose(gas.densities(feed_down="none", **POINT, **RADII), expected, rtol=1e-8)


def test_cross_ev_equals_diagonal_ev_for_equal_radii():
    point = POINT | dict.fromkeys(RADIUS_NAMES, 0.4)
    cross, diagonal = (HRG(interaction=name).densities(**point) for name in ("cross-ev", "diagonal-ev"))
    np.testing.assert_allclose(cross, diagonal, rtol=1e-8)


@pytest.mark.parametrize(
    ("radius_name", "members", "non_members"),
    [
        ("r_M", ["pi+", "eta", "eta'"], ["phi", "K+"]),
        ("r_MS1", ["K+", "K*0"], ["phi", "pi+"]),
        ("r_MS2", ["phi"], ["eta", "K+"]),
        ("r_B", ["p", "Delta++"], ["pbar", "Lambda"]),
        ("r_Bbar", ["pbar"], ["p", "Lambdabar"]),
        ("r_BS1", ["Lambda", "Lambdabar"], ["Xi-", "p"]),
        ("r_BS2", ["Xi-", "Xibar+"], ["Omega-"]),
        ("r_BS3", ["Omega-", "Omegabar+"], ["Xi-"]),
    ],
)
def test_each_radius_affects_only_its_group(radius_name, members, non_members):
    """In diagonal EV, a Boltzmann hadron with volume v is suppressed by exp(-v P / T) relative to v = 0."""
    gas, point = HRG(interaction="diagonal-ev", statistics="boltzmann"), {"T": 150, radius_name: 0.5}
    ratio = gas.densities(members + non_members, feed_down="none", **point) / gas.densities(feed_down="none", T=150)
    suppression = np.exp(-16 * np.pi / 3 * 0.5**3 * float(gas.thermodynamics(**point).pressure) / 150)
    np.testing.assert_allclose(ratio / ratio[-1], [suppression] * len(members) + [1] * len(non_members), rtol=1e-8)


def test_custom_groups_reproduce_flavour_groups():
    groups = {"protons": ["p"], "nucleons": "B", "anti": "antibaryons", "others": "rest"}
    custom_gas = HRG(interaction="cross-ev", groups=groups | {"hyperons": ["BS1", "BS2", "BS3"]})
    actual = custom_gas.densities(**POINT, r_protons=0.5, r_nucleons=0.5, r_anti=0.3, r_others=0.1, r_hyperons=0.2)
    radii = dict(zip(RADIUS_NAMES, [0.1, 0.5, 0.3, 0.1, 0.1, 0.2, 0.2, 0.2], strict=True))
    np.testing.assert_allclose(actual, HRG(interaction="cross-ev").densities(**POINT, **radii), rtol=1e-8)


@pytest.mark.parametrize("interaction", ["cross-ev", "diagonal-ev", "van-der-waals"])
def test_solver_converges_for_random_points(interaction):
    gas, rng = HRG(interaction=interaction), np.random.default_rng(3)
    ranges = {"T": (20, 250), "mu_B": (-1000, 1000), "mu_S": (-250, 250), "mu_Q": (-90, 90), "a": (0, 800)}
    ranges |= {"b": (0.5, 8), "gamma_s": (0.3, 1.2), "gamma_q": (1, 1)} | dict.fromkeys(RADIUS_NAMES, (-0.2, 1))
    points = np.column_stack([rng.uniform(*ranges[name], 3000) for name in gas.parameters])
    points[:, 6:] = points[:, 6:].clip(0)
    assert (get_density_response(gas._options, (("p", "weak"), ("K-", "none")))(points) > 0).all()


def test_repulsion_prevents_condensation():
    point = {"T": 150, "gamma_q": 1.7}
    assert HRG(interaction="cross-ev").densities("pi0", **point, r_M=0.5) > 0
    with pytest.raises(InputError, match="Bose condensation"):
        HRG(interaction="cross-ev").densities("pi0", **point, r_M=0.05)


@pytest.mark.parametrize("couplings", [{"r_B": -0.1}, {"a": -1}, {"b": -1}, {"b": 0}, {"r_M": np.nan}])
def test_unphysical_couplings_raise(couplings):
    with pytest.raises(InputError, match="out of range"):
        HRG(interaction="cross-ev" if "r_" in str(couplings) else "van-der-waals").densities("p", T=150, **couplings)


def test_van_der_waals_baryons_do_not_affect_mesons_or_antibaryons():
    gas, point = HRG(interaction="van-der-waals"), {"T": 100, "mu_B": 800, "feed_down": "none"}
    ratio = gas.densities(["pi+", "K-", "pbar", "p"], **point) / HRG().densities(**point)
    np.testing.assert_allclose(ratio[:3], 1, rtol=1e-5)
    assert ratio[3] < 0.8


def locate_transition(gas, temperature):
    """Return the mu_B bracket and the size of the largest density jump, by iterative grid refinement."""
    lower, upper = 880, 940
    for _ in range(7):
        mu = np.linspace(lower, upper, 21)
        jumps = np.diff(gas.densities("net-baryon", T=temperature, mu_B=mu))
        lower, upper = mu[jumps.argmax()], mu[jumps.argmax() + 1]
    return lower, upper, jumps.max()


def test_nuclear_critical_point_matches_literature(select_catalog):
    """arXiv:1504.01363 reports T = 19.7 MeV and n = 0.072 fm^-3."""
    gas = HRG(select_catalog("p", "n"), interaction="van-der-waals")
    critical_temperature = brentq(lambda temperature: locate_transition(gas, temperature)[2] - 2e-3, 15, 25, xtol=0.01)
    assert critical_temperature == pytest.approx(19.7, abs=0.05)
    mu = locate_transition(gas, critical_temperature + 0.05)[0]
    assert gas.thermodynamics(T=critical_temperature + 0.05, mu_B=mu).baryon_density == pytest.approx(0.072, abs=0.002)


def test_pressure_is_continuous_across_phase_transition():
    gas = HRG(interaction="van-der-waals")
    lower, upper, _ = locate_transition(gas, 10)
    phases = gas.thermodynamics(T=10, mu_B=[lower, upper])
    assert phases.baryon_density[0] < 0.01 < 0.13 < phases.baryon_density[1]
    assert phases.pressure[0] == pytest.approx(float(phases.pressure[1]), rel=1e-5)


@pytest.mark.parametrize(
    ("interaction", "point"),
    [
        ("van-der-waals", {"T": 19.7, "mu_B": 908.52, "a": 329, "b": 3.42}),
        ("van-der-waals", {"T": 20.5, "mu_B": 907.44, "a": 329, "b": 3.42}),
        ("cross-ev", {"T": 300, "mu_B": 300, "mu_Q": 383, "r_M": 0.3, "r_B": 0.4}),
    ],
)
def test_diverging_heat_capacity_matches_reference(select_catalog, interaction, point):
    gas = HRG(select_catalog("p", "n", "pi+", "pi-", "Delta++"), interaction=interaction)
    reference = ReferenceGas(gas)
    expected = reference.compute_thermodynamics(point, reference.solve_state(point))["heat_capacity"]
    assert gas.thermodynamics(**point).heat_capacity == pytest.approx(expected, rel=1e-9)


def test_singular_susceptibility_raises(select_catalog):
    gas = HRG(select_catalog("p", "n", "pi+", "pi-", "Delta++"), interaction="cross-ev")
    point = {"T": 300, "mu_B": 300, "mu_Q": 383.095, "r_M": 0.3, "r_B": 0.4}
    assert gas.densities("pi+", **point) > 0
    with pytest.raises(InputError, match="derivatives diverge"):
        gas.susceptibilities("chi2Q", **point)
