import numpy as np
import pytest

import hrgx


def test_primordial_fraction_is_ratio_of_predictions_without_and_with_decays(posterior):
    table = hrgx.origins(posterior, "p")
    fraction = hrgx.predict(posterior, "p", feed_down="none").variable / hrgx.predict(posterior, "p").variable
    primordial = table.isel(parent=0)
    assert (primordial["parent"], table["feed_down"]) == ("primordial", "weak")
    assert abs(primordial["share"] - fraction.mean()) < 0.2 * fraction.std()
    assert primordial["share_error"] == pytest.approx(float(fraction.std()), rel=0.15)
    assert table["share"].sum() == pytest.approx(1)
    assert (np.diff(table["share"][1:]) <= 0).all()
    assert "Lambda" in table["parent"].values
    assert "Lambda" not in hrgx.origins(posterior, "p", feed_down="strong")["parent"].values


def test_lazy_sequential_fit_uses_temperature_of_each_bin_and_freezeout():
    best = hrgx.fit(
        hrgx.open_dataset("alice-pbpb-5020").drop_sel(species="K0S").isel(centrality=[0, 4]).chunk(), sequential=True
    )
    table = hrgx.origins(best, "Lambda")
    assert table["share"].chunks is not None
    T = float(best["T"].isel(centrality=1).sel(freezeout="strange"))
    expected = hrgx.HRG().origins("Lambda", T=T)["share"]
    np.testing.assert_allclose(table["share"].isel(centrality=1).sel(parent=expected["parent"].values), expected)


def test_ratios_are_rejected(posterior):
    with pytest.raises(hrgx.InputError, match="one species"):
        hrgx.origins(posterior, "p / pi+")
