import io

import numpy as np
import pytest
from matplotlib.path import Path

import hrgx
from hrgx.plots import corner


def fit_tick_scale(ax, axis, cell):
    """Return the linear map from parameter values to Axes coordinates, fitted to the tick labels of `cell`."""
    ticks = [
        (float(text.get_text().replace("−", "-")), text.xy[axis])
        for text in ax.texts
        if getattr(text, "xyann", None) == [(0, -3), (-3, 0)][axis] and np.floor(text.xy[axis]) == cell
    ]
    assert len(ticks) > 1
    return np.poly1d(np.polyfit(*np.transpose(ticks), 1))


def test_contours_enclose_nominal_fraction_of_draws(single_posterior, find_artists):
    ax = corner(single_posterior, ["mu_B", "mu_S"]).axes[0]
    points = np.c_[
        fit_tick_scale(ax, 0, 0)(single_posterior["mu_B"].values.ravel()),
        fit_tick_scale(ax, 1, -1)(single_posterior["mu_S"].values.ravel()),
    ]
    for path, level in zip(find_artists(ax, "contours")[0].get_paths(), (0.68, 0.95), strict=True):
        inside = np.logical_xor.reduce([Path(polygon).contains_points(points) for polygon in path.to_polygons()])
        assert inside.mean() == pytest.approx(level, abs=0.025)


def test_mean_median_and_truth_lines_match_tick_scale(single_posterior, find_artists):
    skewed = single_posterior.assign(R=np.exp(single_posterior["R"]))
    ax = corner(skewed, ["T", "R"], truths={"R": 300}).axes[0]
    for name, value in (("mean", skewed["R"].mean()), ("median", skewed["R"].median()), ("truth", 300)):
        assert find_artists(ax, name)[0].get_segments()[-1][0, 0] == pytest.approx(
            fit_tick_scale(ax, 0, 1)(float(value))
        )


def test_best_fit_shows_errors_for_selected_bins(binned_fit):
    texts = [text.get_text() for text in corner(binned_fit, ["T", "R[20-30]"]).axes[0].texts]
    names = ["$T$ (MeV)\n0–5%", "$T$ (MeV)\n20–30%", "$T$ (MeV)\n60–70%", "$R$ (fm)\n20–30%"]
    assert list(dict.fromkeys(text for text in texts if "%" in text)) == names
    central_fit = binned_fit.sel(centrality="0-5")
    assert rf"${float(central_fit['T']):.1f} \pm {float(central_fit['T_error']):.1f}$" in texts


def test_sweep_is_overlaid_and_failed_fits_are_labelled(scan_fits, find_artists):
    ax = corner(scan_fits).axes[0]
    assert len(find_artists(ax, "contours")) == 2
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["7.7 GeV", "19.6 GeV (failed)", "39 GeV"]


def test_user_parameters_have_no_unit_and_inset_shows_trace(user_model_posterior):
    figure = corner(user_model_posterior[1], trace=True)
    figure.savefig(io.BytesIO())
    assert {"$a$", "$b$"} <= {text.get_text() for text in figure.axes[0].texts}
    assert figure.axes[0].child_axes[0].get_xlabel() == "step"


def test_invalid_inputs_raise_input_error(single_posterior, scan_posterior, scan_fits):
    with pytest.raises(hrgx.InputError, match="Unknown parameter 'muB'"):
        corner(single_posterior, "muB")
    with pytest.raises(hrgx.InputError, match=r"sel\(energy="):
        corner(scan_posterior, trace=True)
    with pytest.raises(hrgx.InputError, match="failed"):
        corner(scan_fits.sel(energy=19.6))
    with pytest.raises(hrgx.InputError, match="result of calibrate or fit"):
        corner(hrgx.open_dataset("central"))
