"""Tied parameters. The data are noiseless, so the best fit equals the truth."""

import numpy as np
import pytest
import xarray as xr

import hrgx

SUMS = ["pi+ + pi-", "K+ + K-", "p + pbar", "Xi- + Xibar+"]
MULTIPLICITIES = {"0-10": 700.0, "10-40": 80.0, "40-70": 25.0, "70-100": 6.0}
MULTIPLICITY_OPTIONS = {
    "tied": {"volume": "v * dnch_deta", "gamma_s": "1 - A * exp(-dnch_deta / B)"},
    "priors": {"v": (0.5, 10), "A": (0, 1), "B": (5, 300)},
    "shared": ["T"],
}
MULTIPLICITY_TRUTH = {"T": 157, "v": 2.2, "A": 0.35, "B": 40}
ENERGIES = [7.7, 19.6, 62.4]
ENERGY_OPTIONS = {
    "tied": {"mu_B": "d / (1 + e * energy)", "mu_S": "mu_B / 4"},
    "priors": {"d": (500, 2000), "e": (0.1, 1)},
    "fixed": {"mu_Q": 0},
}


@pytest.fixture(scope="module")
def multiplicity_data(build_exact_yields):
    parts = []
    for label, x in MULTIPLICITIES.items():
        radius, gamma_s = np.cbrt(2.2 * x * 3 / (4 * np.pi)), 1 - 0.35 * np.exp(-x / 40)
        parts.append(build_exact_yields(species=SUMS, R=radius, centrality=label, T=157, gamma_s=gamma_s))
    return hrgx.merge_yields(parts).assign_coords(dnch_deta=("centrality", list(MULTIPLICITIES.values())))


@pytest.fixture(scope="module")
def energy_data(build_exact_yields):
    potentials = {energy: 1300 / (1 + 0.28 * energy) for energy in ENERGIES}
    parts = [
        build_exact_yields(energy=x, centrality="0-5", T=150, mu_B=mu, mu_S=mu / 4) for x, mu in potentials.items()
    ]
    return hrgx.merge_yields(parts)


@pytest.fixture(scope="module")
def energy_fit(energy_data):
    return energy_data.hrgx.fit(**ENERGY_OPTIONS)


def assert_parameters(best, expected):
    assert {name: best[name].item() for name in expected} == pytest.approx(expected, rel=1e-3)


def test_ties_to_multiplicity_recover_the_truth_and_propagate_errors(multiplicity_data):
    best, x = multiplicity_data.hrgx.fit(**MULTIPLICITY_OPTIONS), np.array(list(MULTIPLICITIES.values()))
    assert_parameters(best, MULTIPLICITY_TRUTH)
    assert best["ndf"] == 16 - 4
    np.testing.assert_allclose(best["gamma_s"], 1 - 0.35 * np.exp(-x / 40), rtol=1e-3)
    np.testing.assert_allclose(4 / 3 * np.pi * best["R"] ** 3, best["volume"])
    np.testing.assert_allclose(best["volume_error"], x * best["v_error"].item(), rtol=1e-3)


def test_several_systems_make_one_fit_with_their_own_coordinates(multiplicity_data, tmp_path):
    parts = [
        multiplicity_data.isel(centrality=[0, 1]).assign_coords(system="Pb-Pb"),
        multiplicity_data.isel(centrality=[2, 3]).assign_coords(system="pp"),
    ]
    best = hrgx.fit(parts, **MULTIPLICITY_OPTIONS)
    assert_parameters(best, MULTIPLICITY_TRUTH)
    assert best["dnch_deta"].to_series().to_dict() == {
        "Pb-Pb 0-10": 700, "Pb-Pb 10-40": 80, "pp 40-70": 25, "pp 70-100": 6,
    }  # fmt: skip
    best.hrgx.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(hrgx.open_dataset(tmp_path / "fit.nc").hrgx.predict(), best["observed"], rtol=1e-3)


def test_each_fit_of_a_sweep_ties_to_its_own_coordinates(multiplicity_data):
    scale = xr.DataArray([1, 2], dims="run")
    data = xr.concat([multiplicity_data] * 2, "run").assign_coords(dnch_deta=scale * multiplicity_data["dnch_deta"])
    np.testing.assert_allclose(data.hrgx.fit(**MULTIPLICITY_OPTIONS)["v"], [2.2, 1.1], rtol=1e-3)


def test_naming_energy_joins_the_energies(energy_fit):
    assert_parameters(energy_fit, {"d": 1300, "e": 0.28})
    assert energy_fit["ndf"] == 30 - 8
    assert_parameters(energy_fit.sel(energy=19.6), {"T": 150, "mu_B": 1300 / 6.488, "mu_S": 325 / 6.488})


def test_joint_energy_fit_can_be_selected_and_analysed_after_saving(energy_fit, tmp_path):
    energy_fit.hrgx.save(tmp_path / "fit.nc")
    selected = hrgx.open_dataset(tmp_path / "fit.nc").sel(energy=19.6)
    expected = hrgx.HRG().densities("phi", T=150, mu_B=1300 / 6.488, mu_S=325 / 6.488).item() * 4 / 3 * np.pi * 7**3
    assert selected.hrgx.predict("phi").item() == pytest.approx(expected, rel=1e-3)


def test_joint_energy_fit_is_lazy_if_the_data_are(energy_data, energy_fit):
    lazy = energy_data.chunk(energy=1).hrgx.fit(**ENERGY_OPTIONS)
    assert lazy["T"].chunks is not None
    xr.testing.assert_allclose(lazy.sel(energy=7.7)["mu_B"].compute(), energy_fit.sel(energy=7.7)["mu_B"])


def test_energy_in_a_formula_is_in_GeV_whatever_the_unit_of_the_data(energy_data):
    data = energy_data.assign_coords(energy=("energy", 1000 * np.array(ENERGIES), {"units": "MeV"}))
    assert_parameters(data.hrgx.fit(**ENERGY_OPTIONS), {"e": 0.28})


def test_correlated_source_is_common_to_the_joined_energies(energy_data):
    options = ENERGY_OPTIONS | {"shared": ["volume"]}
    baseline = energy_data.hrgx.fit(**options)
    scaled = energy_data.hrgx.correlate(sources={"normalisation": "10%"}).hrgx.fit(**options)
    baseline_error, scaled_error = ((best["volume_error"] / best["volume"]).item() for best in (baseline, scaled))
    assert scaled_error == pytest.approx(np.hypot(baseline_error, 0.1), rel=1e-3)


def test_posterior_holds_the_tied_parameters_at_each_draw(energy_data, fast_sampling_options):
    result = energy_data.calibrate(**ENERGY_OPTIONS, shared=["T", "R"], **fast_sampling_options)
    expected = result["d"] / (1 + result["e"] * result["energy"])
    np.testing.assert_allclose(result["mu_B"], expected.transpose(*result["mu_B"].dims))
    assert abs(result["d"].mean() - 1300) < 0.5 * result["d"].std()


def test_volume_takes_the_place_of_the_radius(build_exact_yields):
    data, volume = build_exact_yields(species=SUMS, T=150), 4 / 3 * np.pi * 7**3
    by_radius, by_volume = data.hrgx.fit(), data.hrgx.fit(priors={"volume": (100, 9000)})
    for best in (by_radius, by_volume):
        assert_parameters(best, {"T": 150, "R": 7, "volume": volume})
    assert_parameters(by_volume, {name: by_radius[name].item() for name in ("R_error", "volume_error")})
    for name in ("R_error_minus", "volume_error_plus"):
        assert by_volume[name].item() == pytest.approx(by_radius[name].item(), rel=0.003)
    fixed = data.hrgx.fit(fixed={"volume": volume})
    assert_parameters(fixed, {"T": 150})
    assert fixed["ndf"] == by_radius["ndf"] + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tied": {"gamma_s": "A * dnch"}, "priors": {"A": (0, 1)}}, "gamma_s names 'dnch', which is neither"),
        ({"tied": {"gamma_s": "A"}}, "names 'A'.*give it a prior"),
        ({"tied": {"gamma_s": "erf(T)"}}, "tie of gamma_s is invalid.*Unknown function 'erf'"),
        ({"tied": {"gamma_S": "T / 200"}}, "Unknown parameter 'gamma_S'"),
        ({"tied": {"gamma_s": "gamma_q", "gamma_q": "gamma_s"}}, "circular: gamma_s -> gamma_q -> gamma_s"),
        ({"tied": {"T": "T + 1"}}, "circular: T -> T"),
        ({"tied": {"volume": "R"}}, "circular"),
        ({"tied": {"gamma_s": "1 - A"}, "priors": {"A": (0, 2)}}, "gamma_s.* = 1 - A leaves the range of gamma_s"),
        ({"tied": {"T": "log(100 - dnch_deta)"}}, r"T\[0-10\] = .* leaves the range of T"),
        ({"tied": {"T": "150 + dnch_deta"}, "shared": ["T"]}, "'dnch_deta', which differs between bins"),
        ({"tied": {"T": "150"}, "fixed": {"T": 150}}, "T is tied, and also fixed"),
        ({"tied": {"volume": "dnch_deta"}, "priors": {"R": (1, 9)}}, "R and volume are one parameter"),
        ({"tied": {"gamma_s": "chi2"}, "priors": {"chi2": (0, 1)}}, "cannot hold a parameter named 'chi2'"),
        ({"tied": "T = 150"}, "take a dict"),
        ({"tied": {"mu_S": "mu_B / 4"}, "model": hrgx.HRG(strangeness_neutral=True)}, "mu_S is solved"),
        ({"tied": {"T": "150 + mu_S"}, "model": hrgx.HRG(strangeness_neutral=True)}, "'mu_S', which is solved"),
    ],
)
def test_invalid_tie_is_named(multiplicity_data, options, message):
    with pytest.raises(hrgx.InputError, match=message):
        hrgx.fit(multiplicity_data, **options)


def test_coordinate_that_a_bin_lacks_is_named(multiplicity_data):
    data = multiplicity_data.assign_coords(dnch_deta=("centrality", [700, np.nan, 25, 6]))
    with pytest.raises(hrgx.InputError, match="'dnch_deta', which the data do not give for the bin '10-40'"):
        data.hrgx.fit(**MULTIPLICITY_OPTIONS)
