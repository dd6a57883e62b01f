import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx.plots import origins, predictions


def test_boxes_match_prediction_intervals(single_posterior, find_artists, get_extents):
    predicted = single_posterior.hrgx.predict(["pi+", "Omega-", "K+ / pi+"])
    main_ax, relative_ax = predictions(predicted).axes
    low, median, high = np.quantile(predicted.values.reshape(3, -1), [0.16, 0.5, 0.84], axis=1)
    np.testing.assert_allclose(get_extents(find_artists(main_ax, "boxes")[0])[:, 2:].T, [low, high])
    np.testing.assert_allclose(get_extents(find_artists(relative_ax, "boxes")[0])[:, 3], high / median)
    assert main_ax.get_title() == "39 GeV, 0–5%\nfeed-down: strong+em"


def test_predictions_are_computed_from_a_result(binned_fit, find_artists, get_extents):
    lines = find_artists(predictions(binned_fit, "Omega-").axes[0], "medians")
    np.testing.assert_allclose([get_extents(medians)[0, 2] for medians in lines], binned_fit.hrgx.predict("Omega-"))


def test_long_species_list_wraps_into_rows():
    names = [f"state {index}" for index in range(130)]
    figure = predictions(xr.DataArray(np.arange(130.0) ** 2, {"species": names}))
    assert [label.get_text() for ax in figure.axes[1::2] for label in ax.get_xticklabels()] == names
    assert figure.axes[0].get_yscale() == "log"


def test_origin_fractions_sum_to_one_and_minor_parents_are_merged():
    table = hrgx.HRG().origins("p", T=155)
    ax = origins(table, parents=3).axes[0]
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths[:4], 100 * table["share"][:4])
    assert sum(widths) == pytest.approx(100)
    assert ax.get_yticklabels()[-1].get_text() == f"{table.sizes['parent'] - 4} others"


def test_origins_error_bars_match_sample_quantiles():
    table = hrgx.HRG().origins("p", T=xr.DataArray(np.linspace(145, 165, 21), dims="draw"))
    bar = origins(table).axes[0].collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(bar, 100 * np.quantile(table["share"].sel(parent="primordial"), [0.16, 0.84]))


def test_origins_error_bars_match_posterior_intervals(scan_posterior):
    table = hrgx.origins(scan_posterior, "p").sel(energy=39, parent="primordial")
    bar = origins(scan_posterior, "p").axes[0].collections[1].get_segments()[0][:, 0]
    np.testing.assert_allclose(bar, [100 * table["share_lower"], 100 * table["share_upper"]])
