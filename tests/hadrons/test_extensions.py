import numpy as np
import pytest
import xarray as xr
from scipy.special import kve

from hrgx.gas.catalog import freeze_catalog
from hrgx.hadrons import check_catalog, open_catalog, write_fist_catalog


@pytest.fixture(scope="module")
def full_catalog():
    return freeze_catalog("pdg2026-all").with_charm.with_excited_nuclei


def compute_yields(frozen, names, T, mu_B=0.0):
    """Return Boltzmann yields after strong and electromagnetic decays, in arbitrary units."""
    mass, charges = frozen.dataset["mass"].values, frozen.dataset["charges"].values
    primordial = (
        frozen.dataset["degeneracy"].values * mass**2 * kve(2, mass / T) * np.exp((charges[:, 0] * mu_B - mass) / T)
    )
    return primordial @ frozen.compute_output_weights(tuple((name, "strong+em") for name in names), False).species


def test_tables_are_consistent(full_catalog):
    assert check_catalog(full_catalog.dataset).sizes["fault"] == 0
    assert full_catalog.with_charm is full_catalog is full_catalog.with_excited_nuclei


def test_decays_conserve_all_charges(full_catalog):
    is_stable, charges = full_catalog.dataset["stable"].values, full_catalog.dataset["charges"].values
    final_charges = full_catalog.get_feed_down_matrix("strong+em")[:, is_stable] @ charges[is_stable]
    np.testing.assert_allclose(final_charges, charges, atol=1e-6)


@pytest.mark.parametrize(
    ("parent", "name", "expected"),  # the PDG's inclusive fractions
    [
        ("psi(2S)", "J/psi", 0.615),
        ("D*+", "D0", 0.677),
        ("Sigma_c(2520)0bar", "Lambda_cbar-", 1),
        ("Xi_c'+", "Xi_c+", 1),
    ],
)
def test_charm_feed_down(full_catalog, parent, name, expected):
    weights = full_catalog.get_feed_down_matrix("strong+em") @ full_catalog.get_weights(name)
    assert full_catalog.get_weights(parent) @ weights == pytest.approx(expected, rel=0.01)


def test_levels_feed_light_nuclei():
    base, names = freeze_catalog("pdg2026"), ["d", "He3", "He4"]
    gain = compute_yields(base.with_excited_nuclei, names, 100, 700) / compute_yields(base.with_nuclei, names, 100, 700)
    assert gain == pytest.approx([1.35, 2.5, 2.9], rel=0.03)


def test_unconfirmed_states_extend_the_established_list(pdg_catalog):
    catalog = open_catalog("pdg2026-all")
    established = catalog.isel(species=slice(pdg_catalog.sizes["species"]), channel=slice(pdg_catalog.sizes["channel"]))
    xr.testing.assert_equal(established, pdg_catalog)
    origin = catalog["origin"].drop_sel(species=pdg_catalog["species"].values)
    assert origin.str.contains("not established").all()
    assert "model-chosen spin" in origin.sel(species="Xi(1620)0").item()


def test_thermal_fist_files_carry_charm_and_levels(full_catalog, tmp_path):
    restored = open_catalog(write_fist_catalog(full_catalog.dataset, tmp_path))
    lossy_variables = ["pdg", "origin", "rule", "light_quarks"]
    xr.testing.assert_equal(restored.drop_vars(lossy_variables), full_catalog.dataset.drop_vars(lossy_variables))


def test_species_under_another_name_is_found_and_not_added_twice(full_catalog):
    subset = full_catalog.dataset.sel(species=["pi+", "pi-", "J/psi", "psi(4230)"]).isel(channel=[])
    subset = subset.assign_coords(species=["pi+", "pi-", "Psi1", "Y"]).assign(stable=lambda data: data["stable"] | True)
    extended = freeze_catalog(subset).with_charm
    assert not {"J/psi", "psi(4230)"} & set(extended.names)
    assert extended.get_weights("J/psi").tolist() == extended.get_weights("Psi1").tolist()
    assert "Psi1 gamma" in extended.dataset["daughters"]
