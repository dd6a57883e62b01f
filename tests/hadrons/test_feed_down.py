import numpy as np
import pytest

from hrgx.errors import InputError
from hrgx.hadrons import (
    FEED_DOWNS,
    count_channel_products,
    feed_down_matrix,
    get_antiparticle,
    get_species_weights,
    open_catalog,
)


def compute_yield(catalog, feed_down, parent, name):
    matrix = feed_down_matrix(catalog, feed_down)
    return get_species_weights(catalog, parent) @ matrix @ get_species_weights(catalog, name)


@pytest.mark.parametrize(
    ("parent", "name", "expected"),  # in the order none, strong, strong+em, weak, unstable
    [
        ("Y_new", "Sigma0", [0, 0.75, 0.75, 0.75, 0.75]),
        ("Y_new", "Lambda", [0, 0.25, 1, 1, 1]),
        ("Y_new", "pi0", [0, 0.75, 1.2, 1.56, 1.2]),
        ("Y_newbar", "pbar", [0, 0, 0, 0.64, 0]),
        ("Xi-", "pi-", [0, 0, 0, 1.64, 0]),
        ("K+", "pi+", [0, 0, 0, 0, 0]),
        ("K*0", "K0S", [0, 0.2, 0.2, 0.2, 0.2]),
        ("K0bar", "pi+", [0, 0, 0, 0.346, 0]),
    ],
)
def test_chain_yields_match_analytic_values(small_catalog, parent, name, expected):
    assert [compute_yield(small_catalog, feed_down, parent, name) for feed_down in FEED_DOWNS] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("stable", [0, 1])
def test_listed_k0s_is_counted_once(write_fist_files, small_list_text, small_decays_text, stable):
    list_text = small_list_text.replace("311 K0 1", f"311 K0 {stable}")
    list_text += "310 K0S 1 0.498 0 -1 0 0 0 0 0 0 0 0\n130 K0L 1 0.498 0 -1 0 0 0 0 0 0 0 0\n"
    decays_text = small_decays_text + "311\n2\n0.5 310\n0.5 130\n310\n1\n0.7 211 -211\n130\n1\n1 211 -211 111\n"
    catalog = open_catalog(write_fist_files(list_text, decays_text + "9010221\n1\n1 310 310\n"))
    for feed_down in FEED_DOWNS[1:]:
        assert compute_yield(catalog, feed_down, "K0", "K0S") == 0.5
        assert compute_yield(catalog, feed_down, "f0(980)", "K0S") == 2
        assert compute_yield(catalog, feed_down, "K0", "pi+") == (0.35 if feed_down == "weak" else 0)


def test_unlisted_k0s_and_k0l_daughters_count_as_neutral_kaons(write_fist_files, small_decays_text):
    catalog = open_catalog(write_fist_files(decays_text=small_decays_text + "9010221\n1\n1 310 130\n"))
    assert [compute_yield(catalog, "strong", "f0(980)", name) for name in ("K0", "K0bar", "K0S")] == [1, 1, 1]


@pytest.mark.parametrize("feed_down", FEED_DOWNS)
def test_matrix_equals_inverse_of_identity_minus_direct_decays(pdg_catalog, feed_down):
    is_parent = pdg_catalog["species"].values[:, None] == pdg_catalog["parent"].values
    direct = (is_parent * pdg_catalog["branching"].values) @ count_channel_products(pdg_catalog, feed_down)
    expected = np.linalg.inv(np.eye(len(direct)) - direct)
    np.testing.assert_allclose(feed_down_matrix(pdg_catalog, feed_down), expected, atol=1e-12)


def test_feed_down_conserves_charges(pdg_catalog):
    is_stable = pdg_catalog["stable"].values
    charges = pdg_catalog["charges"].values
    np.testing.assert_allclose(
        feed_down_matrix(pdg_catalog, "strong+em")[:, is_stable] @ charges[is_stable], charges, atol=1e-6
    )


def test_matrix_is_invariant_under_charge_conjugation(pdg_catalog):
    conjugate_indices = pdg_catalog.indexes["species"].get_indexer(
        [get_antiparticle(name) for name in pdg_catalog["species"].values.tolist()]
    )
    matrix = feed_down_matrix(pdg_catalog, "weak")
    np.testing.assert_allclose(matrix[np.ix_(conjugate_indices, conjugate_indices)], matrix, atol=1e-12)


def test_feed_down_supports_reordered_and_dropped_species(small_catalog):
    reversed_catalog = small_catalog.isel(species=slice(None, None, -1))
    np.testing.assert_allclose(
        feed_down_matrix(reversed_catalog, "weak")[::-1, ::-1], feed_down_matrix(small_catalog, "weak")
    )
    subset = small_catalog.drop_sel(species=["Sigma0"])
    assert compute_yield(subset, "strong+em", "Y_new", "Lambda") == 0.25
    assert compute_yield(subset, "strong", "Y_new", "pi0") == 0.75
    assert not count_channel_products(subset, "weak")[subset["parent"] == "Sigma0"].any()
    assert feed_down_matrix(small_catalog.sel(species=["p"]), "weak").tolist() == [[1]]


def test_species_weights_resolve_names_and_report_missing_species(pdg_catalog, small_catalog):
    assert get_species_weights(small_catalog, "net-baryon") @ small_catalog["mass"].values == 0
    assert get_species_weights(small_catalog, "net-baryon") @ get_species_weights(small_catalog, "pbar") == -1
    assert (get_species_weights(small_catalog, "-9903122") == get_species_weights(small_catalog, "Y_newbar")).all()
    for catalog, name, message in [
        (pdg_catalog, "dbar", "nuclei=True"),
        (pdg_catalog, "521", "has no 521"),
        (pdg_catalog, "D0", r"has no D0.*with_charm\(\)"),
        (pdg_catalog, "Li4", "excited=True"),
        (pdg_catalog, "N(1860)+", "pdg2026-all"),
        (small_catalog, "phi", "has no phi"),
        (small_catalog, "Y_neu", "Y_new"),
        (small_catalog.drop_sel(species="K0bar"), "K0S", "both K0 and K0bar"),
        (small_catalog.sel(species="p"), "p", "Select with a list"),
    ]:
        with pytest.raises(InputError, match=message):
            get_species_weights(catalog, name)


def test_cycle_or_unknown_feed_down_raises_input_error(write_fist_files, small_decays_text, small_catalog):
    with pytest.raises(InputError, match="cycle"):
        feed_down_matrix(
            open_catalog(write_fist_files(decays_text=small_decays_text + "3212\n1\n1 9903122\n")), "strong+em"
        )
    with pytest.raises(InputError, match="strong"):
        feed_down_matrix(small_catalog, "all")
