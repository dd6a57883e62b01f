import pytest
import xarray as xr

import hrgx

SPECIES = ["pi+", "pi-", "K+", "K-", "K0S", "p", "pbar", "Lambda"]


def scale_neutral_kaons(data, factor):
    return data.assign(value=data["value"] * xr.where(data["species"] == "K0S", factor, 1))


def test_isospin_conflict_is_reported_for_the_fit_of_a_sweep_that_has_it(build_exact_yields):
    data = build_exact_yields(species=SPECIES, T=155, mu_B=100, mu_S=20, mu_Q=-3)
    sweep = scale_neutral_kaons(data, xr.DataArray([1, 0.86], {"run": ["consistent", "low"]}))
    with pytest.warns(hrgx.FitWarning, match=r"fits\.\nrun = low: .* isospin symmetry: K0S lies 1\d% below"):
        notes = sweep.hrgx.fit()["notes"].values
    assert ["isospin" in text for text in notes] == [False, True]


def test_neutron_excess_at_low_energy_is_no_isospin_conflict(build_exact_yields):
    data = build_exact_yields(species=SPECIES, T=70, mu_B=780, mu_S=130, mu_Q=-14)
    neutral, positive, negative = data["value"].sel(species=["K0S", "K+", "K-"]).values
    assert neutral / (positive + negative) * 2 > 1.1
    assert data.hrgx.fit()["notes"] == ""


@pytest.mark.parametrize(
    ("species", "fixed", "is_noted"),
    [
        (["pi+", "K+", "p", "Lambda", "Xi-", "phi"], {}, True),
        (["pi+", "K+", "p", "Lambda", "Xi-", "phi"], {"mu_B": 0, "mu_S": 0, "mu_Q": 0}, False),
        (["pi+", "K+", "p", "Lambda", "Xi-", "pbar / p"], {}, False),
    ],
)
def test_free_potentials_without_an_antiparticle_are_noted(build_exact_yields, species, fixed, is_noted):
    notes = build_exact_yields(species=species, T=155).hrgx.fit(fixed=fixed)["notes"].item()
    assert ("No antiparticle is fitted" in notes) == is_noted


def test_bins_with_different_species_are_noted_unless_they_share_the_temperature(build_exact_yields):
    names = ["pi+ + pi-", "K+ + K-", "p + pbar", "phi"]
    parts = [build_exact_yields(species=names[:count], centrality=x, T=155) for x, count in (("0-5", 4), ("5-10", 3))]
    data = hrgx.merge_yields(parts)
    assert "different species (no phi in 5-10)" in data.hrgx.fit()["notes"].item()
    assert "different species" not in data.hrgx.fit(shared=["T"])["notes"].item()


def test_warning_names_the_line_of_the_caller():
    with pytest.warns(hrgx.FitWarning, match="isospin") as caught:
        hrgx.open_dataset("star-auau").sel(energy=27, centrality="0-5").hrgx.fit()
    assert {warning.filename for warning in caught} == {__file__}
