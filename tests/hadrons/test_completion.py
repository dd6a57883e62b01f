import numpy as np
import pytest
import xarray as xr

from hrgx.errors import FitWarning, InputError
from hrgx.gas.catalog import freeze_catalog, load_serialised
from hrgx.hadrons import open_catalog, serialise_catalog


def drop_channels(catalog, *parents):
    return catalog.isel(channel=~catalog["parent"].isin(parents).values)


def compute_weights(catalog, name, feed_down):
    frozen = freeze_catalog(catalog)
    return dict(
        zip(frozen.names, frozen.compute_output_weights(((name, feed_down),), False).species[:, 0], strict=True)
    )


def test_builtin_lists_need_no_completion():
    for frozen in (
        freeze_catalog("pdg2026-all").with_charm.with_excited_nuclei,
        freeze_catalog(open_catalog(max_mass=900)),
    ):
        assert freeze_catalog(frozen.dataset) == frozen


@pytest.mark.parametrize(
    ("parents", "name", "feed_down"),
    [
        (("Lambda", "Lambdabar", "Xi-", "Xibar+"), "pbar", "weak"),
        (("Lambda", "Lambdabar"), "p", "strong+em + 0.5 Lambda"),
        (("K0", "K0bar"), "pi+", "weak"),
        (("Sigma0", "Sigma0bar"), "Lambda", "strong+em"),
        (("rho0", "phi"), "pi-", "strong"),
    ],
)
def test_missing_decays_are_completed_and_reported_when_used(pdg_catalog, parents, name, feed_down):
    incomplete = drop_channels(pdg_catalog, *parents)
    compute_weights(incomplete, "Omega-", feed_down)  # not affected, so no warning
    with pytest.warns(FitWarning, match=f"no decays for {parents[0][:3]}"):
        actual = compute_weights(incomplete, name, feed_down)
    assert actual == pytest.approx(compute_weights(pdg_catalog, name, feed_down))


def test_unknown_decays_refuse_only_the_yields_that_they_can_feed(write_fist_files, small_list_text):
    rows = "1000010020 d 1 1.8756 3 -1 2 1 0 0 0 0 0 0\n1000020049 X4 0 3.742 7 -1 4 2 0 0 0 0 0.012 3.7\n"
    path = write_fist_files(small_list_text + rows)
    with pytest.raises(InputError, match="no decays for X4, which can feed d under"):
        compute_weights(path, "d", "strong+em")
    for name, feed_down in [("d", "none"), ("pi+", "strong+em"), ("X4", "strong"), ("net-baryon", "weak")]:
        assert any(compute_weights(path, name, feed_down).values())
    unproduced = open_catalog(path)
    unproduced["degeneracy"].loc[["X4", "X4bar"]] = 0
    assert compute_weights(unproduced, "d", "strong+em")["d"] == 1


def test_unknown_weak_decays_refuse_only_weak_feed_down(write_fist_files, small_list_text):
    path = write_fist_files(small_list_text + "1020000020 DiLambda 1 2.23 1 -1 2 0 -2 0 2 0 0 0")
    assert compute_weights(path, "p", "strong+em + 1 Lambda")["Lambda"] == 0.64
    with pytest.raises(InputError, match="no decays for DiLambda"):
        compute_weights(path, "p", "weak")


def test_decays_through_an_absent_resonance_are_not_completed(pdg_catalog):
    subset = drop_channels(pdg_catalog.sel(species=["pi+", "pi-", "pi0", "h1(1170)"]), "h1(1170)")
    with pytest.raises(InputError, match=r"no decays for h1\(1170\)"):
        compute_weights(subset, "pi+", "strong")


def test_missing_quark_content_is_completed():
    complete = freeze_catalog("pdg2026").with_charm.dataset
    no_flavour = xr.zeros_like(complete["strange_quarks"])
    light_quarks = complete["light_quarks"] + complete["strange_quarks"] + complete["charm_quarks"]
    with pytest.warns(FitWarning, match="too few strange, charm or light quarks"):
        frozen = freeze_catalog(
            complete.assign(strange_quarks=no_flavour, charm_quarks=no_flavour, light_quarks=light_quarks)
        )
    for name in ("strange_quarks", "charm_quarks", "light_quarks"):
        np.testing.assert_allclose(frozen.dataset[name], complete[name], atol=1e-8)


def test_missing_light_quarks_are_counted(small_catalog):
    with pytest.warns(FitWarning, match="gamma_q"):
        frozen = freeze_catalog(small_catalog.assign(light_quarks=0 * small_catalog["light_quarks"]))
    np.testing.assert_allclose(frozen.dataset["light_quarks"], small_catalog["light_quarks"])


def test_stated_hidden_strangeness_is_kept(small_catalog):
    small_catalog["strange_quarks"].loc[["eta", "K+", "K-"]] = 0
    with pytest.warns(FitWarning, match=r"completed for: K\+, K-\."):
        strange_quarks = freeze_catalog(small_catalog).dataset["strange_quarks"]
    assert strange_quarks.sel(species=["eta", "K-"]).values.tolist() == [0, 1]


def test_lost_feed_down_and_asymmetry_are_reported(small_catalog):
    small_catalog["branching"].values[small_catalog["parent"] == "eta"] /= 2
    small_catalog["mass"].loc["p"] = 900
    small_catalog["decay"].loc["f0(980)"] = "stable"
    with pytest.warns(FitWarning, match=r"(?s)less than 0.9: eta.*feed nothing: f0\(980\).*degeneracy: p, pbar"):
        freeze_catalog(small_catalog)


def test_doubtful_kaons_and_phi_are_reported(write_fist_files, small_list_text):
    rows = "310 K0S 1 0.498 1 -1 0 0 0 0 1 0 0 0\n333 phi 0 1.019 3 1 0 0 0 0 0 0 0.004 0.99"
    with pytest.warns(FitWarning, match=r"(?s)kind of spin: phi.*count twice.*: K0S.*does not act on it: phi"):
        freeze_catalog(write_fist_files(small_list_text + rows))


def test_stored_list_is_neither_completed_nor_refused(small_catalog):
    text = serialise_catalog(drop_channels(small_catalog, "Lambda", "Y_new").drop_sel(species="Xibar+"))
    for frozen in (load_serialised(text), load_serialised(text).with_nuclei):
        weights = compute_weights(frozen, "p", "weak")
        assert (weights["Lambda"], weights["Lambdabar"], weights["p"]) == (0, 0, 1)
