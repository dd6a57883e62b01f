"""How bins, bases and data sets combine into a fit. The data are noiseless, so the best fit equals the truth."""

import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.results.format import StoredFit

ZERO_POTENTIALS = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
BINS = {"0-5": {"T": 150, "R": 9}, "5-20": {"T": 158, "R": 6}, "20-40": {"T": 164, "R": 4}}
POTENTIALS = {"mu_B": 120, "mu_S": 25, "mu_Q": -4}


@pytest.fixture(scope="module")
def binned_data(build_exact_yields):
    """Three bins, and an Omega that is published for 0-20 only."""
    narrow_bins = [
        build_exact_yields(centrality=label, **parameters, **POTENTIALS) for label, parameters in BINS.items()
    ]
    first, second = (
        build_exact_yields(species=["Omega-"], **BINS[label], **POTENTIALS)["value"].item() for label in ("0-5", "5-20")
    )
    wide_yield = (first + 3 * second) / 4
    return hrgx.merge_yields(
        [*narrow_bins, hrgx.from_yields({"Omega-": (wide_yield, 0.01 * wide_yield)}, centrality="0-20")]
    )


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_wide_bin_is_the_weighted_mean_of_its_narrow_bins(binned_data, basis):
    best = binned_data.hrgx.fit(basis=basis)
    assert list(best["centrality"].values) == list(BINS)
    assert best["chi2"] < 1e-3
    np.testing.assert_allclose(best["T"], [150, 158, 164], atol=0.02)
    # Only the bins that the wide one connects keep their volumes in the PCA basis.
    np.testing.assert_allclose(best["R"], [9, 6, 4 if basis == "yields" else np.nan], atol=0.01)
    assert best["ndf"] == 31 - 15
    subproblems = StoredFit.from_dataset(best).subproblems
    assert [len(indices) for indices, _ in subproblems] == [10, 5 if basis == "yields" else 4]


def test_datum_in_an_untiled_bin_is_excluded_with_a_warning(binned_data):
    data = hrgx.merge_yields([binned_data, hrgx.from_yields({"phi": (1, 0.1)}, centrality="10-60")])
    with pytest.warns(hrgx.FitWarning, match="phi in 10-60"):
        assert "phi in 10-60" in data.hrgx.fit()["notes"].item()


def test_shared_parameters_and_per_bin_settings(binned_data):
    best = binned_data.hrgx.fit(
        shared=["mu_B", "mu_S", "mu_Q"], fixed={"T": {"0-5": 150}}, priors={"R": {"20-40": (1, 3.9)}}
    )
    assert best["mu_B"].dims == ()
    assert best["T"].sel(centrality="0-5") == 150
    assert np.isnan(best["T_error"].sel(centrality="0-5"))
    assert best["R"].sel(centrality="20-40") == pytest.approx(3.9)
    assert "cuts short the profile error of R[20-40]" in best["notes"].item()
    temperatures = xr.DataArray([150, 158, 164], {"centrality": list(BINS)})
    assert "T" not in binned_data.hrgx.fit(fixed={"T": temperatures})


def test_independent_bins_match_separate_calibrations(build_exact_yields, fast_sampling_options):
    data = hrgx.merge_yields([build_exact_yields(centrality=label, **BINS[label]) for label in ("0-5", "20-40")])
    options = fast_sampling_options | {"fixed": {"sigma_th": 0}}  # which would connect the bins
    joint, separate = data.calibrate(**options), data.sel(centrality="20-40").calibrate(**options)
    assert joint["T"].dims == ("centrality", "walker", "draw")
    np.testing.assert_allclose(joint["T"].sel(centrality="20-40").mean(), separate["T"].mean(), atol=0.3)
    selected = joint.sel(centrality="20-40")
    assert list(selected.hrgx.summary()["parameter_bin"].values) == ["20-40"] * 6
    xr.testing.assert_allclose(selected.hrgx.predict("phi"), joint.hrgx.predict("phi").sel(centrality="20-40"))


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_ratios_and_yields_are_fitted_jointly(build_exact_yields, basis):
    species = ["pi+", "pi-", "K+ / pi+", "K- / K+", "p", "pbar / p", "net-baryon", "Lambda"]
    best = build_exact_yields(species=species, T=140, mu_B=300, mu_S=60, mu_Q=-8).hrgx.fit(basis=basis)
    assert [best[name].item() for name in ("T", "mu_B", "mu_S")] == pytest.approx([140, 300, 60], abs=0.05)


def test_fitted_nuclei_extend_the_hadron_list(build_exact_yields):
    best = build_exact_yields(hrgx.HRG().with_nuclei(), ["pi+", "K+", "p", "d", "He3"], T=150).hrgx.fit(
        fixed=ZERO_POTENTIALS
    )
    assert best["T"] == pytest.approx(150, abs=0.01)
    assert "nuclei were added" in best["notes"].item()


def test_joint_fit_shares_only_the_interaction_parameters(build_exact_yields):
    gas = hrgx.HRG(interaction="cross-ev", groups={"meson": ["mesons"], "baryon": ["rest"]})
    radii = {"r_meson": 0.2, "r_baryon": 0.45}
    low_energy, high_energy = (
        build_exact_yields(gas, energy=10, T=140, mu_B=350, mu_S=70, **radii),
        build_exact_yields(gas, energy=200, T=160, **radii),
    )
    omega = build_exact_yields(gas, ["Omega-"], energy=200, T=160, **radii)
    lattice = hrgx.open_dataset("lattice-hotqcd").sel(observable=["pressure", "chi2B"], temperature=[150, 155])
    values = (
        gas.thermodynamics(T=[150, 155], scaled=True, **radii)["pressure"],
        gas.susceptibilities(["chi2B"], T=[150, 155], **radii)["chi2B"],
    )
    lattice["value"][:] = np.array(values)
    best = hrgx.fit([low_energy, high_energy, omega, lattice], gas)
    assert best["chi2"] < 1e-3
    assert best["chi2_by_dataset"].size == 4
    np.testing.assert_allclose(best["T"], [140, 160], atol=0.05)
    assert best["r_baryon"].item() == pytest.approx(0.45, abs=0.003)


def test_unfitted_nuclei_are_predicted_in_their_published_bins(binned_data):
    deuteron = hrgx.from_yields({"d": (0.1, 0.01)}, centrality="0-20")
    best = hrgx.merge_yields([binned_data, deuteron.assign(fitted=deuteron["fitted"] & False)]).hrgx.fit()
    narrow_yields = best.hrgx.predict("d").values
    assert best["predicted"].sel(datum="d in 0-20").item() == pytest.approx(
        (narrow_yields[0] + 3 * narrow_yields[1]) / 4
    )
    assert "nuclei were added" not in best["notes"].item()
