import numpy as np
import pytest
import xarray as xr
from scipy.stats import kstat

from hrgx import HRG, InputError
from hrgx.physics.definitions import HBAR_C

POINT = {"T": 150, "mu_B": 350, "mu_S": 70, "mu_Q": -10}
RADII = {"r_M": 0.2, "r_B": 0.45, "r_Bbar": 0.3, "r_MS1": 0.1, "r_MS2": 0.3, "r_BS1": 0.35, "r_BS2": 0.2, "r_BS3": 0.4}


def sample_counts(hadrons, primordial, decaying, weights, acceptance, rng):
    """Decay the multiplicities `primordial` (event, species) at random, and return the detected sum per event."""
    counts = dict(zip(hadrons.species.values, primordial.T, strict=True))
    counts |= dict.fromkeys(["K0S", "K0L"], 0 * primordial[:, 0])
    for parent in [*hadrons.sortby("mass", ascending=False).species.values, "K0S"]:
        channels = hadrons.isel(channel=hadrons.parent.values == parent)
        daughters, branching = channels.daughters.values, channels.branching.values
        if parent == "K0S":
            daughters, branching = ["pi+ pi-", "pi0 pi0", ""], np.array([0.692, 0.3069, 0.0011])
        if parent in decaying and len(daughters):
            for names, column in zip(
                daughters, rng.multinomial(counts[parent], branching / branching.sum()).T, strict=True
            ):
                counts |= {
                    name: counts[name] + names.split().count(name) * column for name in names.split() if name in counts
                }
    return sum(weight * rng.binomial(counts[name], acceptance.get(name, 1)) for name, weight in weights.items())


@pytest.mark.parametrize(
    ("expression", "weights", "feed_down", "acceptance"),
    [
        ("pi+ + pi-", {"pi+": 1, "pi-": 1}, "strong+em", {}),
        ("pi+ - pi- + 2 p", {"pi+": 1, "pi-": -1, "p": 2}, "weak", {"pi+": 0.7, "p": 0.4}),
        ("K0S - pi+", {"K0S": 1, "pi+": -1}, "weak", {"K0S": 0.8}),
    ],
)
def test_cumulants_match_sampled_decays(select_catalog, expression, weights, feed_down, acceptance):
    resonances = ["eta'", "eta", "omega", "phi", "rho0", "K*0", "K*0bar", "Delta++", "Delta0"]
    hadrons = select_catalog(*resonances, "Lambda", "K0", "K0bar", "K+", "K-", "pi+", "pi-", "pi0", "p", "n")
    gas, point, volume = HRG(hadrons, statistics="boltzmann"), {"T": 300, "mu_B": 200}, 0.4
    rng = np.random.default_rng(3)
    primordial = rng.poisson(volume * gas.densities(feed_down="none", **point).values, (200_000, len(hadrons.species)))
    decaying = [*resonances, *(["Lambda", "K0", "K0bar", "K0S"] if feed_down == "weak" else [])]
    blocks = sample_counts(hadrons, primordial, decaying, weights, acceptance, rng).reshape(50, -1)
    sampled = np.array([[kstat(block, order) for order in (1, 2, 3, 4)] for block in blocks])
    actual = volume * gas.cumulants(expression, feed_down=feed_down, acceptance=acceptance, **point).values
    errors = sampled.std(0) / np.sqrt(len(blocks))
    assert (abs(actual - sampled.mean(0)) < 4 * errors).all()
    assert errors[3] < 0.05 * actual[3]


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ({}, {}),
        ({"phase_shifts": "pi-N"}, {"k_piN": 1.2}),
        ({"interaction": "cross-ev"}, RADII),
        ({"interaction": "diagonal-ev", "groups": "mass"}, {"r_p": 0.4}),
        ({"interaction": "van-der-waals"}, {}),
    ],
)
def test_net_baryon_cumulants_are_the_susceptibilities(options, parameters):
    gas = HRG(**options)
    expected = gas.susceptibilities(["chi1B", "chi2B", "chi3B", "chi4B"], **POINT, **parameters).to_dataarray()
    actual = gas.cumulants("net-baryon", **POINT, **parameters) * (HBAR_C / POINT["T"]) ** 3
    np.testing.assert_allclose(actual, expected, rtol=1e-7)


@pytest.mark.parametrize(("interaction", "parameters"), [("cross-ev", RADII), ("van-der-waals", {})])
def test_interacting_cumulants_match_derivatives_of_a_tilted_pressure(select_catalog, interaction, parameters):
    """The quark columns of the list tilt the potentials: gamma_s that of the proton, gamma_q that of the Delta."""
    hadrons = select_catalog("p", "n", "pi+", "pi0", "Delta+")
    hadrons["strange_quarks"], hadrons["light_quarks"] = (1.0 * (hadrons.species == name) for name in ("p", "Delta+"))
    gas, point = HRG(hadrons, interaction=interaction), {"T": 140, "mu_B": 750, **parameters}
    protons_per_decay = float(hadrons.branching[["p" in names.split() for names in hadrons.daughters.values]].sum())
    t = xr.DataArray(0.8 * np.cos(np.linspace(0, np.pi, 15)), dims="t")
    gamma_s, gamma_q = (1 + probability * np.expm1(t) for probability in (0.6, 0.6 * protons_per_decay))
    psi = gas.thermodynamics(gamma_s=gamma_s, gamma_q=gamma_q, **point)["pressure"] / point["T"]
    expected = np.polynomial.polynomial.polyfit(t, psi, 10)[1:5] * [1, 2, 6, 24]
    np.testing.assert_allclose(gas.cumulants("p", acceptance=0.6, **point), expected, rtol=2e-4)


def test_acceptance_scales_the_factorial_cumulants():
    to_factorial = np.array([[1, 0, 0, 0], [-1, 1, 0, 0], [2, -3, 1, 0], [-6, 11, -6, 1]])
    full, accepted = (to_factorial @ HRG().cumulants("pi+", acceptance=p, **POINT).values for p in (1, 0.3))
    np.testing.assert_allclose(accepted, full * 0.3 ** np.arange(1, 5), rtol=1e-6)


@pytest.mark.parametrize("widths", ["breit-wigner", "energy-dependent"])
def test_first_cumulant_is_the_density(widths):
    gas, species = HRG(widths=widths, strangeness_neutral=True), ["p - pbar", "K0S", "Lambda + Sigma0"]
    point = {"T": xr.DataArray([150, 152], dims="scan").chunk(1), "mu_B": 300, "feed_down": "weak"}
    actual = gas.cumulants(species, **point)
    assert actual.dims == ("scan", "species", "order")
    assert actual.chunks is not None
    xr.testing.assert_allclose(actual.sel(order=1, drop=True), gas.densities(species, **point), rtol=1e-7, atol=0)


@pytest.mark.parametrize(
    ("options", "species", "arguments", "message"),
    [
        ({"ensemble": "canonical"}, "p", {"R": 2}, "grand-canonical"),
        ({}, "p / pi+", {}, "takes sums"),
        ({}, "p", {"acceptance": 1.5}, "between 0 and 1"),
        ({}, "p", {"acceptance": {"K+": 0.5}}, "in none of the sums"),
        ({}, "Lambda", {"feed_down": {"Omega-": 0.5}}, "partial feed-down"),
    ],
)
def test_unsupported_request_is_refused(options, species, arguments, message):
    with pytest.raises(InputError, match=message):
        HRG(**options).cumulants(species, T=155, **arguments)
