import numpy as np
import pytest
import xarray as xr
from scipy.optimize import fsolve
from scipy.special import kn

from hrgx import HRG, InputError
from hrgx.physics.definitions import HBAR_C

STABLE = ["pi+", "pi-", "K+", "K-", "p", "pbar", "Lambda", "Xi-", "Omegabar+", "phi"]
POINT = {"T": 155, "mu_B": 250, "mu_S": 50, "mu_Q": -8}


def sum_bose_series(mass, degeneracy, T, mu):
    """Return the density and the entropy density of an ideal Bose gas."""
    k = np.arange(1, 120)[:, None]
    x, weight = k * mass / T, degeneracy * mass**2 * T / k * np.exp(k * mu / T) / (2 * np.pi**2 * HBAR_C**3)
    density = (weight * kn(2, x)).sum(0)
    return density, (weight * mass * kn(3, x)).sum(0) / T - mu / T * density


@pytest.mark.parametrize("mu_Q", [0, 25])
def test_pion_rho_gas_matches_an_independent_solution(select_catalog, mu_Q):
    hadrons = select_catalog("pi+", "pi-", "pi0", "rho+", "rho-", "rho0")
    hadrons = hadrons.isel(channel=[0, 1, 2]).assign(
        parent=("channel", ["rho+", "rho-", "rho0"]),
        daughters=("channel", ["pi+ pi0", "pi- pi0", "pi+ pi-"]),
        branching=("channel", np.ones(3)),
    )
    counts = np.vstack([np.eye(3), [[1, 0, 1], [0, 1, 1], [1, 1, 0]]])

    def compute_totals(T, mu):
        density, entropy = sum_bose_series(hadrons.mass.values, hadrons.degeneracy.values, T, counts @ mu)
        return density, np.append(density @ counts, entropy.sum())

    targets = compute_totals(160, np.array([mu_Q, -mu_Q, 0]))[1]
    *mu, expansion = fsolve(lambda x: x[3] * compute_totals(110, x[:3])[1] / targets - 1, [50, 50, 50, 2], xtol=1e-13)
    actual = HRG(hadrons, partial_equilibrium=True).densities(feed_down="none", T=160, T_kin=110, mu_Q=mu_Q)
    assert actual["expansion"] == pytest.approx(expansion, rel=1e-7)
    np.testing.assert_allclose(actual, expansion * compute_totals(110, np.array(mu))[0], rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "point"),
    [
        ({}, POINT | {"gamma_s": 0.7}),
        ({}, {"T": 155}),
        ({"widths": "breit-wigner"}, {"T": 155}),
        ({"widths": "energy-dependent"}, POINT),
        ({"phase_shifts": "pi-N"}, {"T": 150, "k_piN": 1.3}),
        ({"strangeness_neutral": True, "charge_to_baryon": 0.4}, {"T": 150, "mu_B": 400}),
    ],
)
def test_cooling_conserves_entropy_and_stable_yields(options, point):
    equilibrium, gas = HRG(**options), HRG(partial_equilibrium=True, **options)
    temperatures = [point["T"], 125, 80]
    densities = gas.densities([*STABLE, "K*0"], T_kin=temperatures, **point)
    expected = equilibrium.densities([*STABLE, "K*0"], **point)
    np.testing.assert_allclose(densities[0], expected, rtol=1e-7)
    # With branching ratios that depend on the mass, a frozen omega gives slightly fewer pions when it is colder.
    first = 2 if options.get("widths") == "energy-dependent" else 0
    np.testing.assert_allclose(densities[:, first:-1] / expected[first:-1], 1, rtol=1e-7)
    np.testing.assert_allclose(densities[:, :2] / expected[:2], 1, rtol=1e-3)
    assert (densities.sel(species="K*0").diff("T_kin") < 0).all()
    kinetic, chemical = gas.thermodynamics(T_kin=temperatures, **point), equilibrium.thermodynamics(**point)
    for name in ("entropy_density", "baryon_density"):
        np.testing.assert_allclose(kinetic[name] * kinetic["expansion"], chemical[name], rtol=1e-7, atol=1e-14)
    for name in equilibrium.solved:
        np.testing.assert_allclose(densities[name], expected[name], rtol=1e-7)


@pytest.mark.parametrize("widths", ["zero", "breit-wigner"])
def test_expansion_does_the_work_that_the_energy_loses(widths):
    """dE = -P dV holds only if the entropy and every frozen number are conserved."""
    state = HRG(partial_equilibrium=True, widths=widths).thermodynamics(T_kin=[69.9, 70, 70.1], **POINT)
    volume = state["expansion"].values
    energy = state["energy_density"].values * volume
    assert (energy[0] - energy[2]) / (volume[2] - volume[0]) == pytest.approx(float(state["pressure"][1]), rel=1e-4)


def test_nuclei_follow_the_saha_equation():
    gas = HRG(partial_equilibrium=True, statistics="boltzmann").with_nuclei()
    species = ["hypertriton", "p", "n", "Lambda"]
    kinetic = gas.densities(species, feed_down="none", T_kin=100, **POINT)
    equilibrium = gas.replace(partial_equilibrium=False).densities(species, feed_down="none", T=100)
    fugacities = (kinetic / kinetic["expansion"] / equilibrium).values
    assert fugacities[0] == pytest.approx(fugacities[1:].prod(), rel=1e-7)


def test_frozen_width_decides_whether_a_resonance_is_conserved():
    kept, lost = (
        HRG(partial_equilibrium=True, frozen_width=width).densities("K*0", T=155, T_kin=100) for width in (60, 15)
    )
    assert kept == pytest.approx(float(HRG().densities("K*0", T=155)), rel=1e-7)
    assert lost < 0.8 * kept


def test_batch_with_and_without_potentials_matches_single_points():
    gas, mu_B = HRG(partial_equilibrium=True), [100, 0, 1e-7, 0, 50]
    batch = gas.densities("rho0", T=155, T_kin=110, mu_B=xr.DataArray(mu_B, dims="point").chunk(3)).values
    np.testing.assert_array_equal(batch, [gas.densities("rho0", T=155, T_kin=110, mu_B=value) for value in mu_B])
    assert batch[1] == pytest.approx(batch[2], rel=1e-7)


def test_failed_points_have_a_status_and_no_value():
    gas = HRG(partial_equilibrium=True)
    actual = gas.densities("rho0", T=150, T_kin=[151, 2, 100], gamma_q=[1, 1.6], errors="nan")
    np.testing.assert_array_equal(actual["status"], [[1, 1], [1, 1], [0, 2]])
    assert (actual.isnull() == (actual["status"] != 0)).all()
    assert (actual["expansion"].isnull() == actual.isnull()).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HRG(partial_equilibrium=True, interaction="cross-ev"), "partial_equilibrium .*'cross-ev'"),
        (lambda: HRG(partial_equilibrium=True, ensemble="canonical"), "partial_equilibrium .*'canonical'"),
        (lambda: HRG(frozen_width=5), "needs partial_equilibrium"),
        (lambda: HRG(partial_equilibrium=True, frozen_width=-1), "non-negative"),
        (lambda: HRG().densities("p", T=155, T_kin=100), "needs partial_equilibrium"),
        (lambda: HRG(partial_equilibrium=True).densities("p", T=155), "needs T_kin"),
        (lambda: HRG(partial_equilibrium=True).cumulants("p", T=155, T_kin=100), "not implemented"),
        (lambda: HRG(partial_equilibrium=True).susceptibilities("chi2B", T=155, T_kin=100), "not implemented"),
    ],
)
def test_unsupported_call_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_equation_of_state_defaults_to_the_implemented_observables():
    gas = HRG(partial_equilibrium=True)
    table = gas.equation_of_state(T=155, T_kin=[100, 120]).compute()
    xr.testing.assert_allclose(table.drop_vars("status"), gas.thermodynamics(T=155, T_kin=[100, 120]))
    with pytest.raises(InputError, match="heat_capacity is not implemented"):
        gas.equation_of_state(["heat_capacity"], T=155, T_kin=100)
