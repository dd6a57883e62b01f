import numpy as np
import pytest
from scipy.special import ive, kn

from hrgx import HRG, InputError
from hrgx.physics.definitions import HBAR_C

POINT = {"T": 156, "mu_B": 200, "mu_S": 45, "mu_Q": -5}


def compute_volume(radius):
    return 4 / 3 * np.pi * np.asarray(radius) ** 3


def test_fugacity_has_mu_C_and_one_gamma_c_per_charm_quark():
    gas = HRG(statistics="boltzmann").with_charm()
    actual = gas.densities(["D0bar", "Lambda_c+", "J/psi"], feed_down="none", gamma_c=20, mu_C=-30, **POINT)
    hadrons = gas.hadrons.sel(species=actual.species.values)
    fugacities = [20, 20, 400] * np.exp(np.array([30, 200 - 5 - 30, 0]) / 156)
    expected = hadrons.degeneracy * hadrons.mass**2 * 156 * kn(2, hadrons.mass / 156) / (2 * np.pi**2 * HBAR_C**3)
    np.testing.assert_allclose(actual, fugacities * expected, rtol=1e-7)


def test_exact_charm_suppresses_open_charm_by_a_bessel_ratio():
    gas, radii = HRG(statistics="boltzmann").with_charm(), np.array([0.7, 3, 10, 40])
    grand_canonical = gas.densities(feed_down="none", gamma_c=25, **POINT)
    charm = gas.hadrons.charges.sel(charge="C", drop=True)
    is_singly_charmed = (abs(charm) < 2).values
    gas, charm = gas.replace(catalog=gas.hadrons.isel(species=is_singly_charmed)), charm[is_singly_charmed]
    positive, negative = (float(grand_canonical.where(charm == sign).sum()) for sign in (1, -1))
    x = 2 * compute_volume(radii) * np.sqrt(positive * negative)
    canonical = gas.replace(ensemble="canonical", conserved="C")
    factors = canonical.densities(["D0", "J/psi"], feed_down="none", gamma_c=25, R=radii, **POINT) / grand_canonical
    np.testing.assert_allclose(
        factors.sel(species="D0"), np.sqrt(negative / positive) * ive(1, x) / ive(0, x), rtol=1e-7
    )
    np.testing.assert_allclose(factors.sel(species="J/psi"), 1, rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interaction": "van-der-waals", "strangeness_neutral": True},
        {"ensemble": "canonical", "conserved": "C"},
        {"ensemble": "canonical", "conserved": "C", "strangeness_neutral": True, "charge_to_baryon": 0.4},
        {"ensemble": "canonical", "conserved": "SC", "widths": "breit-wigner"},
    ],
)
def test_gamma_c_gives_the_number_of_charm_pairs(options):
    gas, pair_counts = HRG(**options).with_charm(), [1e-3, 0.5, 13]
    densities = gas.densities(feed_down="none", T=156, mu_B=200, N_cc=pair_counts, R=6)
    np.testing.assert_allclose(compute_volume(6) * densities.dot(gas.hadrons.charm_quarks) / 2, pair_counts, rtol=1e-7)
    if gas.strangeness_neutral:
        np.testing.assert_allclose(densities.dot(gas.hadrons.charges.sel(charge="S")), 0, atol=1e-9)
    radius = {"R": 6} if gas.conserved else {}
    direct = gas.densities(
        feed_down="none", T=156, mu_B=200, gamma_c=densities["gamma_c"].reset_coords(drop=True), **radius
    )
    np.testing.assert_allclose(direct, densities, rtol=1e-7)


def test_charm_pairs_fill_the_fireball_and_not_the_correlation_volume():
    gas = HRG(ensemble="canonical", conserved="C").with_charm()
    densities = gas.densities(feed_down="none", T=156, N_cc=2, R=8, R_c=3)
    assert compute_volume(8) * densities.dot(gas.hadrons.charm_quarks) / 2 == pytest.approx(2, rel=1e-7)


def test_charm_susceptibility_is_the_derivative_of_the_net_charm():
    gas = HRG().with_charm()
    net_charm = gas.densities(feed_down="none", mu_C=[39.9, 40.1], **POINT).dot(gas.hadrons.charges.sel(charge="C"))
    expected = float(net_charm.diff("mu_C")[0]) / 0.2 * HBAR_C**3 / 156**2
    assert gas.susceptibilities("chi2C", mu_C=40, **POINT)["chi2C"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("gas", "parameters", "message"),
    [
        (HRG(), {"gamma_c": 2}, "with_charm"),
        (HRG(), {"N_cc": 2, "R": 5}, "with_charm"),
        (HRG().with_charm(), {"N_cc": 2}, "needs the radius R"),
        (HRG().with_charm(), {"N_cc": 2, "R": 5, "gamma_c": 3}, "solved from N_cc"),
        (HRG().with_charm(), {"N_cc": 0, "R": 5}, "must be positive"),
        (HRG(ensemble="canonical", conserved="C").with_charm(), {"mu_C": 1, "R": 5}, "conserves C exactly"),
    ],
)
def test_invalid_charm_parameters_are_refused(gas, parameters, message):
    with pytest.raises(InputError, match=message):
        gas.densities("pi+", T=155, **parameters)
