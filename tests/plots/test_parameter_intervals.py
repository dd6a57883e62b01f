import numpy as np
import pytest

import hrgx
from hrgx.plots import boxes, forest


def test_boxes_group_results_by_centrality_bin(
    binned_fit, single_posterior, find_artists, get_extents, get_legend_labels
):
    figure = boxes({"ALICE": binned_fit, "STAR": single_posterior}, ["T", "mu_B"])
    ax = figure.axes[0]
    alice, star = (get_extents(medians) for medians in find_artists(ax, "medians"))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0–5%", "20–30%", "60–70%"]
    np.testing.assert_allclose(alice[:, 2], binned_fit["T"])
    assert star[0, 2] == pytest.approx(float(single_posterior["T"].median()))
    assert -0.5 < alice[0, 1] < star[0, 0] < star[0, 1] < 0.5
    assert get_legend_labels(figure) == ["ALICE", "STAR"]


def test_boxes_draw_one_series_per_freezeout(find_artists, get_extents, get_legend_labels):
    fit = (
        hrgx.open_dataset("central").sel(energy=2760).hrgx.fit(sequential=True, fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0})
    )
    figure = boxes(fit, "T")
    assert get_legend_labels(figure) == list(fit["freezeout"].values)
    np.testing.assert_allclose(
        [get_extents(medians)[0, 2] for medians in find_artists(figure.axes[0], "medians")], fit["T"]
    )


def test_forest_band_adds_sources_in_quadrature(find_artists):
    alternatives = {"no $p$": {"without": ["p", "pbar"]}, "classical": {"statistics": "boltzmann"}}
    result = hrgx.open_dataset("central").sel(energy=39).hrgx.variants(alternatives, method="fit")
    ax, T = forest(result, "T").axes[0], result["T"].values
    band, spread = find_artists(ax, "systematic error")[0], np.hypot(*(T[1:] - T[0]))
    np.testing.assert_allclose(ax.containers[0][0].get_xdata().astype(float), T)
    np.testing.assert_allclose([band.get_x(), band.get_width()], [T[0] - spread, 2 * spread])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["baseline", r"no \$p\$", "classical"]
    band = find_artists(forest(result, "T", sources={"all": list(alternatives)}).axes[0], "systematic error")[0]
    assert band.get_width() == pytest.approx(2 * abs(T[1:] - T[0]).max())


def test_radius_and_volume_are_not_both_shown_by_default(single_posterior, binned_data):
    assert [ax.get_ylabel() for ax in boxes(single_posterior).axes][-2:] == ["$R$ (fm)", r"$\sigma_\mathrm{th}$"]
    assert [ax.get_ylabel() for ax in boxes(single_posterior, ["R", "volume"]).axes] == ["$R$ (fm)", "$V$ (fm$^{3}$)"]
    texts = {text.get_text() for text in hrgx.plots.corner(single_posterior).axes[0].texts}
    assert {"$R$ (fm)", r"$\sigma_\mathrm{th}$"} <= texts
    assert not any("$V$" in text for text in texts)
    fit = binned_data.hrgx.fit(fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0}, priors={"volume": (10, 2e4)})
    assert [ax.get_ylabel() for ax in boxes(fit).axes] == ["$T$ (MeV)", "$V$ (fm$^{3}$)"]


def test_forest_rejects_result_without_variants(scan_fits):
    with pytest.raises(hrgx.InputError, match="variants"):
        forest(scan_fits)
