import numpy as np
import pytest

from hrgx import HRG
from hrgx.errors import InputError

CONSTRAINED = {"strangeness_neutral": True, "charge_to_baryon": 0.4}


@pytest.mark.parametrize(
    ("options", "point"),
    [
        ({}, {}),
        ({"interaction": "cross-ev"}, {"r_M": 0.2, "r_B": 0.5, "r_BS1": 0.3}),
        ({"interaction": "van-der-waals"}, {}),
    ],
)
def test_solved_potentials_satisfy_constraints_in_unconstrained_gas(options, point):
    point = point | {"T": [40, 100, 160], "mu_B": [-900, 300, 1000]}
    solved = HRG(**CONSTRAINED, **options).densities("p", **point)
    unconstrained = HRG(**options).thermodynamics(**point, mu_S=solved.mu_S, mu_Q=solved.mu_Q)
    np.testing.assert_allclose(unconstrained.charge_density / unconstrained.baryon_density, 0.4, rtol=1e-7)
    np.testing.assert_allclose(unconstrained.strangeness_density / unconstrained.baryon_density, 0, atol=1e-8)


def test_solved_potentials_are_odd_in_mu_b_and_vanish_exactly():
    actual = HRG(**CONSTRAINED).densities("p", T=155, mu_B=[0, 1e-9, 1e-3, 200, -200])
    for mu in (actual.mu_S.values, actual.mu_Q.values):
        assert mu[0] == 0
        assert mu[1] == pytest.approx(1e-6 * mu[2], rel=1e-2, abs=0)
        assert mu[3] == pytest.approx(-mu[4], rel=1e-9)


def test_fixed_mu_s_is_preserved_when_mu_b_is_zero():
    actual = HRG(charge_to_baryon=0.4).thermodynamics(T=155, mu_B=0, mu_S=40)
    assert actual.strangeness_density > 0.005
    assert actual.charge_density == pytest.approx(0.4 * float(actual.baryon_density), rel=1e-7)


def test_neutrality_is_independent_of_quark_content_columns():
    hadrons = HRG().hadrons
    hadrons["strange_quarks"] = 2 * hadrons.strange_quarks
    actual, expected = (
        HRG(catalog, **CONSTRAINED).densities("p", T=150, mu_B=300).mu_S for catalog in (hadrons, "pdg2026")
    )
    assert actual == pytest.approx(float(expected), rel=1e-8)


def test_catalog_without_strangeness_has_zero_mu_s(select_catalog):
    actual = HRG(select_catalog("p", "n", "pi+", "pi-", "pi0"), **CONSTRAINED).thermodynamics(T=100, mu_B=600)
    assert actual.mu_S == 0
    assert actual.charge_density == pytest.approx(0.4 * float(actual.baryon_density), rel=1e-7)
    assert 0 < actual.speed_of_sound_squared < 1 / 3


def test_infeasible_charge_to_baryon_raises(select_catalog):
    with pytest.raises(InputError, match="constraints have no solution"):
        HRG(select_catalog("p", "n"), charge_to_baryon=1.5).densities(T=100, mu_B=600)


def test_neutrality_requiring_kaon_condensate_raises():
    point = {"T": 245, "mu_B": 1000, "gamma_s": 1.5}
    critical_mu_s = float(HRG().hadrons.mass.sel(species="K+")) - 245 * np.log(1.5)
    assert HRG().thermodynamics(**point, mu_S=critical_mu_s - 1e-6).strangeness_density < 0
    with pytest.raises(InputError, match="constraints have no solution"):
        HRG(strangeness_neutral=True).densities("p", **point)


@pytest.mark.parametrize("ratio", [-3, 2.5, 40])
def test_ratio_that_needs_a_pion_condensate_has_no_solution(ratio):
    gas = HRG(charge_to_baryon=ratio)
    actual = gas.densities("p", T=160, mu_B=[0.5, 900], errors="nan")
    np.testing.assert_array_equal(actual["status"], [0, 3])
    state = HRG().thermodynamics(T=160, mu_B=0.5, mu_Q=actual["mu_Q"][0].item())
    assert state["charge_density"] / state["baryon_density"] == pytest.approx(ratio, rel=1e-5)
