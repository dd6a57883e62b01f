from math import factorial

import numpy as np
import pytest
import xarray as xr
from scipy.special import ive

from hrgx import HRG
from hrgx.errors import InputError

SPECIES = ["pi+", "K+", "K-", "p", "Lambda", "Xi-", "Omegabar+", "phi"]


def compute_radius(volume):
    return (3 * np.asarray(volume) / (4 * np.pi)) ** (1 / 3)


@pytest.mark.parametrize("totals", [{}, {"B": 2, "Q": 2}, {"B": -1, "S": 1}])
def test_densities_match_explicit_sum_over_occupations(select_catalog, totals):
    hadrons = select_catalog("pi+", "pi-", "K+", "K-", "p", "pbar", "Lambda", "Lambdabar")
    means = 3 * HRG(hadrons, statistics="boltzmann").densities(feed_down="none", T=160).values
    occupations = np.indices([6] * 8, np.int8).reshape(8, -1).T
    charges = occupations @ hadrons.charges.sel(charge=["B", "Q", "S"]).values
    occupations = occupations[(charges == [totals.get(charge, 0) for charge in "BQS"]).all(1)]
    weights = (means**occupations / np.array([factorial(n) for n in range(7)])[occupations]).prod(1)
    gas = HRG(hadrons, statistics="boltzmann", ensemble="canonical", total_charges=totals)
    actual = gas.densities(feed_down="none", T=160, R=compute_radius(3))
    np.testing.assert_allclose(3 * actual, weights @ occupations / weights.sum(), rtol=1e-6)


@pytest.mark.parametrize("ensemble", ["strangeness-canonical", "canonical"])
def test_kaon_gas_matches_bessel_ratio_for_all_volumes(select_catalog, ensemble):
    hadrons, volumes = select_catalog("K+", "K-"), np.geomspace(1, 1e5, 16)
    grand_canonical = float(HRG(hadrons, statistics="boltzmann").densities("K+", T=150))
    actual = HRG(hadrons, statistics="boltzmann", ensemble=ensemble).densities("K+", T=150, R_c=compute_radius(volumes))
    kaon_counts = 2 * grand_canonical * volumes
    np.testing.assert_allclose(actual, grand_canonical * ive(1, kaon_counts) / ive(0, kaon_counts), rtol=1e-9)


def test_pion_gas_matches_bose_recursion(select_catalog):
    """Z(N) of N bosons follows from the single-particle sums at T / k; Q = 0 requires N of each sign."""
    pions, volume = select_catalog("pi+", "pi-"), 10
    single_particle_z = volume * HRG(pions, statistics="boltzmann").densities("pi+", T=150 / np.arange(1, 30)).values
    partition = [1.0]
    for n in range(1, 30):
        partition.append(single_particle_z[:n] @ partition[::-1] / n)
    expected = np.arange(30) @ np.square(partition) / np.square(partition).sum() / volume
    actual = HRG(pions, ensemble="canonical").densities("pi+", T=150, R=compute_radius(volume))
    assert actual == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize(
    ("options", "limit_options", "point"),
    [
        ({"ensemble": "canonical"}, {}, {}),
        ({"ensemble": "strangeness-canonical"}, {"strangeness_neutral": True}, {"mu_B": 400, "mu_Q": -10}),
        (
            {"ensemble": "strangeness-canonical", "charge_to_baryon": 0.4},
            {"strangeness_neutral": True, "charge_to_baryon": 0.4},
            {"mu_B": 400},
        ),
    ],
)
def test_large_volume_converges_to_grand_canonical_limit(options, limit_options, point):
    point, radii = point | {"T": 150}, compute_radius([1e4, 1e5])
    for compute_values in (
        lambda gas, **point: gas.densities(SPECIES, **point),
        lambda gas, **point: gas.thermodynamics(**point),
    ):
        deviation = compute_values(HRG(**options), R=radii, **point) / compute_values(HRG(**limit_options), **point) - 1
        if isinstance(deviation, xr.Dataset):  # omit the heat capacity: one ensemble fixes S, the other mu_S
            deviation = deviation[["pressure", "entropy_density", "speed_of_sound_squared"]].to_dataarray()
        small_volume_error, large_volume_error = abs(deviation).transpose("R", ...).values
        assert (small_volume_error < 0.02).all()
        assert (large_volume_error < 0.15 * small_volume_error + 1e-8).all()


@pytest.mark.parametrize(
    ("options", "point"),
    [
        ({"ensemble": "canonical", "total_charges": {"B": 2, "Q": 1}}, {}),
        ({"ensemble": "strangeness-canonical"}, {"mu_B": 400, "mu_Q": -10}),
    ],
)
def test_thermodynamics_matches_finite_differences(options, point):
    gas, temperature, volume, step = HRG(**options), 140, 40, 1e-3
    factors = 1 + step * np.array([-1, 0, 1])
    grid = gas.thermodynamics(T=temperature * factors, R=compute_radius(volume * factors), **point)
    grid = {name: values.values for name, values in grid.transpose("temperature", ...).items()}
    volumes = volume * factors
    net_charges = [grid[name] * volumes for name in ("baryon_density", "charge_density")] if point else []
    entropy, energy = grid["entropy_density"] * volumes, grid["energy_density"] * volumes
    potential = energy - temperature * factors[:, None] * entropy - sum(map(np.multiply, point.values(), net_charges))

    def differentiate_grid(values):
        return np.array([values[2, 1] - values[0, 1], values[1, 2] - values[1, 0]]) / (2 * step)

    expected = [temperature * entropy[1, 1], volume * grid["pressure"][1, 1]]
    np.testing.assert_allclose(-differentiate_grid(potential), expected, rtol=1e-4)
    assert grid["heat_capacity"][1, 1] == pytest.approx(differentiate_grid(entropy)[0] / volume, rel=1e-4)
    if not point:
        isentrope = differentiate_grid(entropy)[::-1] * [1, -1]
        d_pressure, d_energy = (differentiate_grid(grid[name]) @ isentrope for name in ("pressure", "energy_density"))
        expected = d_pressure / d_energy
        assert grid["speed_of_sound_squared"][1, 1] == pytest.approx(expected, rel=1e-4)


def test_net_charges_equal_total_charges():
    gas = HRG(ensemble="canonical", total_charges={"B": 100, "Q": 40, "S": -1})
    actual = gas.hadrons.charges.dot(gas.densities(feed_down="none", T=120, R=compute_radius(1000)))
    np.testing.assert_allclose(1000 * actual.sel(charge=["B", "Q", "S"]), [100, 40, -1], rtol=1e-7)


def test_correlation_radius_overrides_fireball_radius():
    gas = HRG(ensemble="strangeness-canonical")
    assert gas.densities("Xi-", T=150, R=5, R_c=1) == gas.densities("Xi-", T=150, R=1)
    assert gas.densities("Xi-", T=150, R=1) < 0.2 * gas.densities("Xi-", T=150, R=5)


def test_density_below_rounding_error_raises():
    with pytest.raises(InputError, match="1e-7"):
        HRG(ensemble="canonical").densities("K+", T=12, R=1)


@pytest.mark.parametrize("conserved", ["B", "Q", "C", "BS", "QS", "SC", "BQC", "BQSC"])
def test_any_subset_of_charges_matches_a_fourier_transform(conserved):
    gas, volume = HRG(statistics="boltzmann").with_charm(), 12
    totals = dict.fromkeys(conserved[:1], 1)
    potentials = {
        f"mu_{name}": mu for name, mu in zip("BQSC", (200, -20, 60, 30), strict=True) if name not in conserved
    }
    point = {"T": 160, "gamma_c": 80, "feed_down": "none", **potentials}
    means = volume * gas.densities(**point).values
    charges = gas.hadrons.charges.sel(charge=list(conserved)).values
    grid = np.zeros([28] * len(conserved))
    np.add.at(grid, tuple(charges.T), means)
    partition = np.fft.irfftn(np.exp(np.fft.rfftn(grid) - means.sum()))
    total = np.array([totals.get(name, 0) for name in conserved])
    expected = means * partition[tuple((total - charges).T)] / partition[tuple(total)]
    canonical = gas.replace(ensemble="canonical", conserved=conserved, total_charges=totals)
    np.testing.assert_allclose(volume * canonical.densities(R=compute_radius(volume), **point), expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conserved": "B"}, "needs ensemble='canonical'"),
        ({"ensemble": "canonical", "conserved": "BX"}, "one or more of B, Q, S and C"),
        ({"ensemble": "canonical", "conserved": ""}, "one or more of B, Q, S and C"),
        ({"ensemble": "canonical", "conserved": "S", "strangeness_neutral": True}, "already fixes"),
        ({"ensemble": "canonical", "conserved": "S", "total_charges": {"B": 1}}, "does not conserve"),
    ],
)
def test_invalid_choice_of_exact_charges_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        HRG(**options)
