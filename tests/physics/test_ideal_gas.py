import numpy as np
import pytest
from reference_gas import ReferenceGas
from scipy.integrate import quad
from scipy.special import kn, zeta

from hrgx import HRG
from hrgx.errors import InputError
from hrgx.hadrons import open_catalog

HBAR_C = 197.3269804


def integrate_density(mass, mu, temperature, eta, order=0):
    """Return the density of one state, or if `order` is non-zero its third derivative by mu / T, by `quad`."""

    def evaluate_integrand(p):
        f = 1 / (np.exp((np.hypot(p, mass) - mu) / temperature) + eta)
        variance = f * (1 - eta * f)
        return p**2 * (variance * (1 - 6 * eta * variance) if order else f)

    max_momentum = np.sqrt((max(mu, mass) + 50 * temperature) ** 2 - mass**2)
    breakpoints = [np.sqrt(max(mu**2 - mass**2, 0)), max_momentum / 100, max_momentum / 10]
    return quad(evaluate_integrand, 0, max_momentum, points=breakpoints, epsabs=0, epsrel=1e-9, limit=200)[0] / (
        2 * np.pi**2 * HBAR_C**3
    )


def get_mass(name):
    return float(open_catalog().mass.sel(species=name))


def test_boltzmann_density_matches_bessel_function():
    mass = get_mass("Xi-")
    expected = 2 * mass**2 * 140 * kn(2, mass / 140) / (2 * np.pi**2 * HBAR_C**3)
    expected *= 0.7**2 * 1.2 * np.exp((300 - 2 * 60 + 10) / 140)
    point = {"T": 140, "mu_B": 300, "mu_S": 60, "mu_Q": -10, "gamma_s": 0.7, "gamma_q": 1.2}
    assert HRG(statistics="boltzmann").densities("Xi-", feed_down="none", **point) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("gap", [100, 60, 50, 10, 0.1, 1e-6])
def test_pion_density_matches_quadrature_up_to_condensation(gap):
    mass = get_mass("pi+")
    actual = HRG().densities("pi+", feed_down="none", T=100, mu_Q=mass - gap)
    assert actual == pytest.approx(integrate_density(mass, mass - gap, 100, -1), rel=1e-8)


@pytest.mark.parametrize(("temperature", "mu"), [(5, 1100), (10, 960), (20, 938), (20, 925), (60, 1500)])
def test_degenerate_nucleon_density_and_chi4_match_quadrature(select_catalog, temperature, mu):
    gas, mass = HRG(select_catalog("p")), get_mass("p")
    assert gas.densities("p", T=temperature, mu_B=mu) == pytest.approx(
        2 * integrate_density(mass, mu, temperature, 1), rel=1e-8
    )
    expected = 2 * integrate_density(mass, mu, temperature, 1, order=3) * (HBAR_C / temperature) ** 3
    assert gas.susceptibilities("chi4B", T=temperature, mu_B=mu).chi4B == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("point", [{"mu_Q": get_mass("pi+") + 1e-9}, {"mu_Q": -200}, {"mu_S": 500}, {"gamma_q": 1.7}])
def test_bose_condensation_raises(point):
    with pytest.raises(InputError, match="Bose condensation"):
        HRG().densities("p", T=150, **point)
    assert HRG(statistics="boltzmann").densities("p", T=150, **point) > 0


def test_broad_boson_condensation_threshold_is_minimum_mass(select_catalog):
    rho = select_catalog("rho+")
    min_mass = float((rho.mass - 2 * rho.width)[0])
    status = HRG(rho, widths="breit-wigner").densities(T=100, mu_Q=[min_mass - 1, min_mass + 1], errors="nan").status
    assert status.values.tolist() == [0, 2]
    assert HRG(rho).densities(T=100, mu_Q=min_mass + 1) > 0


def test_breit_wigner_density_matches_nested_quadrature(select_catalog):
    delta = select_catalog("Delta++")
    pole, width, threshold = (float(delta[name][0]) for name in ("mass", "width", "threshold"))
    bounds = max(threshold, pole - 2 * width), pole + 2 * width

    def compute_line_shape(mass):
        return mass / ((mass**2 - pole**2) ** 2 + (pole * width) ** 2)

    expected = (
        4 * quad(lambda mass: compute_line_shape(mass) * integrate_density(mass, 700, 80, 1), *bounds, epsabs=0)[0]
    )
    actual = HRG(delta, widths="breit-wigner").densities("Delta++", T=80, mu_B=700)
    assert actual == pytest.approx(expected / quad(compute_line_shape, *bounds, epsabs=0)[0], rel=1e-8)


@pytest.mark.parametrize("widths", ["breit-wigner", "energy-dependent"])
def test_narrow_widths_are_treated_as_zero(select_catalog, widths):
    catalog = select_catalog("phi", "eta", "K+", "K-")
    np.testing.assert_array_equal(HRG(catalog, widths=widths).densities(T=150), HRG(catalog).densities(T=150))


def test_unresolved_fermi_surface_in_broad_resonance_is_inaccurate(select_catalog):
    actual = HRG(select_catalog("N(1440)+"), widths="breit-wigner").densities(T=[5, 150], mu_B=1600, errors="nan")
    assert actual.status.values.tolist() == [5, 0]


def test_high_threshold_channel_is_thermally_suppressed(select_catalog):
    """The N(1535) branching ratio to eta is about 0.5 at the pole, and zero at the masses populated at low T."""
    hadrons = select_catalog("N(1535)+", "eta", "p", "n", "pi+", "pi0")
    hadrons["degeneracy"] = hadrons.degeneracy.where(hadrons.species != "eta", 0)
    ratio = HRG(hadrons, widths="energy-dependent").densities("eta / N(1535)+", T=[20, 200]).values
    assert ratio[0] < 1e-4 < 0.2 < ratio[1]


@pytest.mark.parametrize(("statistics", "factor"), [(-1, zeta(4)), (0, 1), (1, 7 / 8 * zeta(4))])
def test_massless_gas_matches_stefan_boltzmann_law(select_catalog, statistics, factor):
    catalog = select_catalog("n" if statistics == 1 else "pi0")
    catalog["degeneracy"].values[:] = 1
    catalog = catalog.assign(mass=0 * catalog.mass, width=0 * catalog.width, statistics=0 * catalog.pdg + statistics)
    actual = HRG(catalog, widths="breit-wigner").thermodynamics(T=150, scaled=True)
    assert actual.pressure == pytest.approx(factor / np.pi**2, rel=1e-8)
    assert actual.speed_of_sound_squared == pytest.approx(1 / 3, rel=1e-8)


def test_zero_degeneracy_species_is_populated_only_by_decays():
    gas = HRG()
    assert gas.densities("f0(500)", feed_down="none", T=155) == 0
    assert gas.densities("f0(500)", T=155) > 0


def test_nucleus_densities_scale_with_gamma_per_quark():
    gas = HRG(statistics="boltzmann").with_nuclei()
    densities = gas.densities(["d", "hypertriton", "He4bar"], T=150, gamma_q=[1, 1.1], gamma_s=[1, 0.5])
    np.testing.assert_allclose(densities[1, 1] / densities[0, 0], [1.1**6, 1.1**8 * 0.5, 1.1**12], rtol=1e-12)


def test_densities_are_continuous_across_table_intervals():
    boundaries = 1 / (1 / 400 + 3.5e-4 * np.array([1, 2, 11, 100, 500]))
    below, on_boundary, above = (
        HRG().densities(["pi+", "Omega-"], T=boundaries * (1 + offset)).values for offset in (-1e-15, 0, 1e-15)
    )
    np.testing.assert_allclose(below, above, rtol=1e-8)
    np.testing.assert_allclose(on_boundary, above, rtol=1e-8)


def test_spectrum_is_normalised_with_threshold_just_below_pole():
    """The N(2250) has a threshold 1 MeV below its pole, so its width increases by eight orders of magnitude."""
    full_catalog = open_catalog()
    gas = HRG(
        full_catalog.sel(species=["N(2250)0"]).isel(channel=(full_catalog.parent == "N(2250)0").values),
        widths="energy-dependent",
    )
    expected = ReferenceGas(gas, full_catalog).solve_state({"T": 150})["density"]
    assert gas.densities(T=150) == pytest.approx(expected, rel=1e-7, abs=0)
