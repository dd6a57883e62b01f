import json
import pickle
import subprocess
import sys

import numpy as np
import pint
import pytest
import xarray as xr

from hrgx import HRG
from hrgx.errors import InputError
from hrgx.hadrons import feed_down_matrix, open_catalog

UNITS = pint.get_application_registry()
GAS_OPTIONS = [
    {},
    {"strangeness_neutral": True, "charge_to_baryon": 0.4, "widths": "breit-wigner"},
    {"interaction": "cross-ev", "groups": {"pions": ["pi+", "pi-"], "others": "rest"}},
    {"interaction": "diagonal-ev", "groups": "mass", "statistics": "boltzmann"},
    {"ensemble": "canonical", "total_charges": {"B": 2, "Q": 2}},
]


@pytest.mark.parametrize("options", GAS_OPTIONS)
def test_equality_and_hash_depend_on_catalog_and_options(options):
    gas = HRG(**options)
    copies = [
        HRG(open_catalog(), **options),
        pickle.loads(pickle.dumps(gas)),
        HRG(gas.hadrons, **json.loads(json.dumps(gas.serialise_model().settings))),
        HRG().replace(**options),
    ]
    assert {gas, *copies} == {gas}
    assert gas != gas.replace(widths="energy-dependent") != gas.with_nuclei()
    assert repr(gas).startswith("HRG('pdg2026'")
    assert all(name in repr(gas) for name in options)


def test_gas_is_immutable():
    hadrons = open_catalog()
    gas = HRG(hadrons)
    densities = gas.densities("p", T=150)
    hadrons["mass"] *= 2
    gas.hadrons["mass"].values[:] = 1
    densities["species"].attrs["long_name"] = "changed"
    with pytest.raises(AttributeError):
        gas.widths = "breit-wigner"
    assert gas == HRG() != HRG(hadrons)
    assert gas.hadrons.identical(open_catalog())
    assert gas.densities("p", T=150).species.long_name == "species"


@pytest.mark.parametrize(
    ("options", "parameters", "solved"),
    [
        ({}, "T mu_B mu_S mu_Q gamma_s gamma_q", ""),
        ({"strangeness_neutral": True, "charge_to_baryon": 0}, "T mu_B gamma_s gamma_q", "mu_S mu_Q"),
        ({"interaction": "van-der-waals"}, "T mu_B mu_S mu_Q gamma_s gamma_q a b", ""),
        ({"ensemble": "strangeness-canonical", "charge_to_baryon": 0.4}, "T mu_B gamma_s gamma_q R_c k_c", "mu_Q"),
        ({"ensemble": "canonical"}, "T gamma_s gamma_q R_c k_c", ""),
    ],
)
def test_options_determine_free_and_solved_parameters(options, parameters, solved):
    gas = HRG(**options)
    assert (gas.parameters, gas.solved) == (tuple(parameters.split()), tuple(solved.split()))
    assert set(gas.defaults) == set(gas.parameters) - {"T", "R_c"}
    assert tuple(gas.default_priors) == gas.interaction_parameters


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistics": "fermi"}, "quantum, boltzmann"),
        ({"widths": True}, "breit-wigner"),
        ({"interaction": "ev"}, "cross-ev"),
        ({"ensemble": "micro"}, "strangeness-canonical"),
        ({"strangeness_neutral": "no"}, "strangeness_neutral"),
        ({"charge_to_baryon": True}, "a number"),
        ({"charge_to_baryon": np.nan}, "a number"),
        ({"ensemble": "canonical", "interaction": "cross-ev"}, "ideal gas"),
        ({"ensemble": "strangeness-canonical", "strangeness_neutral": True}, "already fixes"),
        ({"ensemble": "canonical", "charge_to_baryon": 0.4}, "total_charges"),
        ({"total_charges": {"B": 2}}, "does not conserve"),
        ({"ensemble": "canonical", "total_charges": {"B": 0.5}}, "must be an integer"),
        ({"ensemble": "canonical", "total_charges": {"X": 1}}, "B, Q, S, C"),
        ({"ensemble": "canonical", "total_charges": {"C": 1}}, "does not conserve"),
        ({"groups": "mass"}, "needs interaction"),
        ({"interaction": "cross-ev", "groups": "mass"}, "diagonal-ev"),
        ({"interaction": "van-der-waals", "groups": {"all": "rest"}}, "no radius groups"),
        ({"interaction": "cross-ev", "groups": {"m": "mesons"}}, "in no group"),
        ({"interaction": "cross-ev", "groups": {"a": "p", "b": ["p", "rest"]}}, "p is in the groups 'a' and 'b'"),
        ({"interaction": "cross-ev", "groups": {"a": [], "b": "rest"}}, "'a' has no species"),
        ({"interaction": "cross-ev", "groups": {"a": "protton", "b": "rest"}}, "protton"),
        ({"interaction": "cross-ev", "groups": {"a/b": "rest"}}, "letters, digits"),
    ],
)
def test_constructor_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        HRG(**options)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"T": 150, "muB": 0}, "mu_B"),
        ({}, {"mu_B": 0}, "Give T"),
        ({}, {"T": 150, "r_B": 0.3}, "r_B"),
        ({}, {"T": 0.155}, "T = 0.155 MeV.*between 5 and 400"),
        ({}, {"T": [150, np.nan]}, "T = nan MeV.*errors='nan'"),
        ({}, {"T": 150, "gamma_s": 0}, "must be positive"),
        ({}, {"T": 3 * UNITS.fm}, "converts to MeV"),
        ({}, {"T": np.ones((2, 2))}, "DataArray"),
        ({}, {"T": 150, "species": ["protn"]}, "protn"),
        ({}, {"T": 150, "species": ["d"]}, "nuclei"),
        ({}, {"T": 150, "species": []}, "empty"),
        ({}, {"T": 150, "feed_down": "all"}, "strong"),
        ({}, {"T": 150, "errors": "ignore"}, "raise, nan"),
        ({}, {"T": xr.DataArray([150], dims="species")}, "Rename"),
        ({}, {"T": [150], "mu_B": xr.DataArray([0], {"temperature": [160]})}, "same labels"),
        ({"strangeness_neutral": True}, {"T": 150, "mu_S": 0}, "solved"),
        ({"ensemble": "canonical"}, {"T": 150, "R": 2, "mu_B": 0}, "conserves B"),
        ({"ensemble": "canonical"}, {"T": 150}, "R_c or R"),
    ],
)
def test_densities_rejects_invalid_arguments(options, arguments, message):
    with pytest.raises(InputError, match=message):
        HRG(**options).densities(**arguments)


def test_parameters_broadcast_by_name_with_their_units():
    gas = HRG()
    mu_B = xr.DataArray([0.1, 0.2, 0.3], {"energy": [62.4, 19.6, 11.5]}, attrs={"units": "GeV"})
    actual = gas.densities(["p", "K+"], T=[0.14, 0.15] * UNITS.GeV, mu_B=mu_B, mu_S=mu_B / 5, gamma_s=[0.8])
    assert actual.dims == ("temperature", "energy", "gamma_s", "species")
    assert (actual.units, actual.temperature.units, actual.feed_down) == ("fm^-3", "MeV", "strong+em")
    expected = gas.densities("K+", T=150, mu_B=200, mu_S=40, gamma_s=0.8)
    assert actual.sel(temperature=150, energy=19.6, species="K+").item() == pytest.approx(expected.item(), rel=1e-12)
    assert gas.densities(["p"], T=[]).shape == (0, 1)


def test_dask_input_stays_lazy():
    gas = HRG(strangeness_neutral=True)
    temperature = xr.DataArray([100, 150, 160, 500], dims="x").chunk(2)
    lazy = gas.densities(["p", "K+ / pi+"], T=temperature, mu_B=xr.DataArray([0, 1, 2, 3], dims="x"), errors="nan")
    assert lazy.chunks
    assert lazy.mu_S.chunks
    eager = gas.densities(
        ["p", "K+ / pi+"], T=temperature.compute(), mu_B=xr.DataArray(range(4), dims="x"), errors="nan"
    )
    xr.testing.assert_identical(pickle.loads(pickle.dumps(lazy)).compute(), eager)
    lazy_state = gas.thermodynamics(T=temperature)
    with pytest.raises(InputError, match="T = 500 MeV"):
        lazy_state.compute()


def test_failed_points_have_nan_and_a_status_code():
    actual = HRG().densities(T=[150, 1], mu_Q=[0, 200], errors="nan")
    meanings = np.array(actual.status.flag_meanings.split())[actual.status]
    assert meanings.tolist() == [["ok", "bose_condensation"], ["out_of_range"] * 2]
    assert (actual.isnull() == (actual.status != 0)).all()


def test_species_expressions_evaluate_sums_means_and_ratios():
    gas, parameters = HRG(), {"T": 150, "mu_B": 200, "feed_down": "weak"}
    p, pbar, k0, k0bar = gas.densities(["p", "pbar", "K0", "K0bar"], **parameters).values
    actual = gas.densities(["p + pbar", "(p + pbar)/2", "pbar / p", "K0S", 2212], **parameters)
    np.testing.assert_allclose(actual, [p + pbar, (p + pbar) / 2, pbar / p, (k0 + k0bar) / 2, p], rtol=1e-12)
    assert gas.densities("pbar / p", **parameters).units == "1"


@pytest.mark.parametrize("feed_down", ["none", "strong", "strong+em", "weak"])
def test_densities_match_the_feed_down_matrix(feed_down):
    gas, parameters = HRG(), {"T": 150, "mu_B": 200}
    expected = gas.densities(feed_down="none", **parameters).values @ feed_down_matrix(gas.hadrons, feed_down)
    all_densities = gas.densities(feed_down=feed_down, **parameters)
    np.testing.assert_allclose(all_densities, expected, rtol=1e-12)
    species_subset = ["pi+", "K*0", "phi", "Lambda(1520)"]
    subset_densities = gas.densities(species_subset, feed_down=feed_down, **parameters)
    np.testing.assert_allclose(subset_densities, all_densities.sel(species=species_subset), rtol=1e-9)
    net_baryon_density = gas.densities("net-baryon", feed_down=feed_down, **parameters)
    assert net_baryon_density == pytest.approx(float(gas.thermodynamics(**parameters).baryon_density), rel=1e-8)


@pytest.mark.parametrize("options", [{}, {"widths": "energy-dependent"}, {"ensemble": "strangeness-canonical"}])
def test_origins_sum_to_the_total_density(options):
    gas = HRG(open_catalog(max_mass=1450), **options)
    parameters = {"T": 150, "mu_B": 100} | ({"R": 2} if "ensemble" in options else {})
    actual = gas.origins("p", feed_down="weak", **parameters)
    assert actual.density.sum() == pytest.approx(float(gas.densities("p", feed_down="weak", **parameters)), rel=1e-8)
    assert actual.density[0] == pytest.approx(float(gas.densities("p", feed_down="none", **parameters)), rel=1e-8)
    assert actual.parent.values[:2].tolist() == ["primordial", "Delta++"]
    assert actual.share.sum() == pytest.approx(1)
    assert actual.density[1] == pytest.approx(float(gas.densities("Delta++", feed_down="none", **parameters)), rel=1e-8)
    assert gas.origins("p", feed_down="none", **parameters | {"T": [140, 150]}).share.values.tolist() == [[1], [1]]


@pytest.mark.parametrize("name", ["chi5B", "chi23BQ", "chi11BB", "chi2C", "chi0B", "chi11B", "R42"])
def test_unknown_susceptibility_raises(name):
    with pytest.raises(InputError, match=name):
        HRG().susceptibilities([name], T=150)


def test_every_output_has_a_unit_and_a_long_name():
    gas, parameters = HRG(strangeness_neutral=True), {"T": [150], "errors": "nan"}
    results = [
        gas.densities(**parameters).to_dataset(),
        gas.origins("p", **parameters),
        gas.susceptibilities(["chi11BS", "C_BS"], **parameters),
    ]
    for result in [*results, gas.thermodynamics(**parameters), gas.thermodynamics(scaled=True, **parameters)]:
        for variable in result.variables.values():
            assert variable.attrs["long_name"]
            UNITS.Quantity(1, variable.attrs["units"])


def test_constructor_does_not_import_numba():
    code = "import sys, hrgx; hrgx.HRG(interaction='cross-ev'); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_products_and_partial_feed_down_combine_plain_densities():
    gas, point = HRG().with_nuclei(excited=True), {"T": 140, "mu_B": 400}
    t, p, d, lambda_, omega = gas.densities(["t", "p", "d", "Lambda", "Omega-"], **point).values
    assert gas.densities("t * p / (d * d)", **point).item() == pytest.approx(t * p / d**2)
    assert gas.densities("p * p", **point).attrs["units"] == "fm^-6"
    hadrons = gas.hadrons
    weak = feed_down_matrix(hadrons, "weak")[tuple(map(list(hadrons.species.values).index, ["Omega-", "Lambda"]))]
    actual = gas.densities(["Lambda", "p"], feed_down={"Lambda": {"Omega-": 0.5}}, **point)
    np.testing.assert_allclose(actual, [lambda_ + 0.5 * weak * omega, p])


def test_results_of_one_point_share_no_state():
    first = HRG().densities(["p", "K+"], T=150)
    first.attrs["units"] = first["species"].attrs["long_name"] = "changed"
    first.coords["extra"] = 1
    second = HRG().densities(["p", "K+"], T=160)
    assert (second.attrs["units"], second["species"].attrs["long_name"]) == ("fm^-3", "species")
    assert list(second.coords) == ["species"]


@pytest.mark.parametrize("name", ["R", "R_c"])
def test_radius_with_units_is_converted_once(name):
    gas, radius = HRG(ensemble="strangeness-canonical"), xr.DataArray([2e-15], dims="scan", attrs={"units": "m"})
    assert gas.densities("K+", T=155, **{name: radius}).item() == pytest.approx(gas.densities("K+", T=155, R=2).item())


def test_daughter_that_is_not_produced_keeps_its_spin():
    hadrons = HRG().hadrons
    hadrons = hadrons.sel(species=["pi+", "pi-", "pi0", "rho+", "rho-", "rho0", "a1(1260)+", "a1(1260)-", "a1(1260)0"])
    without_rho = hadrons.assign(degeneracy=hadrons.degeneracy.where(~hadrons.species.str.startswith("rho"), 0))
    actual, expected = (
        HRG(catalog, widths="energy-dependent").densities("a1(1260)+", feed_down="none", T=150).item()
        for catalog in (without_rho, hadrons)
    )
    assert actual == pytest.approx(expected, rel=1e-9)
