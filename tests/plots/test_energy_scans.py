import numpy as np
import pytest
import xarray as xr
from matplotlib.path import Path

import hrgx
from hrgx.plots import energy_scan, freezeout_curve, phase_diagram


def test_boxes_and_whiskers_match_credible_intervals(scan_posterior, find_artists, get_extents):
    ax = energy_scan(scan_posterior).axes[1]
    boxes, whiskers = (get_extents(find_artists(ax, name)[0]) for name in ("boxes", "whiskers"))
    quantiles = np.quantile(scan_posterior["mu_B"].values.reshape(2, -1), [0.025, 0.16, 0.84, 0.975], axis=1)
    np.testing.assert_allclose(np.sqrt(boxes[:, 0] * boxes[:, 1]), [7.7, 39])
    np.testing.assert_allclose([whiskers[:2, 2], boxes[:, 2], boxes[:, 3], whiskers[2:, 3]], quantiles)
    star = hrgx.star_fits().sel(fit="GCEY", centrality="0-5")
    np.testing.assert_array_equal(ax.containers[0][0].get_ydata(), star["mu_B"])
    assert not energy_scan(scan_posterior, star=None).axes[1].containers


def test_best_fits_show_errors_and_failure_count(scan_fits, find_artists, get_extents, get_legend_labels):
    figure, successful = energy_scan(scan_fits, "T"), scan_fits.sel(energy=[7.7, 39])
    boxes = get_extents(find_artists(figure.axes[0], "boxes")[0])
    np.testing.assert_allclose(
        boxes[:, 2:].T, [successful["T"] - successful["T_error_minus"], successful["T"] + successful["T_error_plus"]]
    )
    assert "1 of 3 fits failed" in get_legend_labels(figure)


def test_ellipses_enclose_nominal_fraction_of_draws(scan_posterior, find_artists):
    fit = scan_posterior.sel(energy=7.7)
    points = np.c_[fit["mu_B"].values.ravel(), fit["T"].values.ravel()]
    ellipses = find_artists(phase_diagram(scan_posterior).axes[0], "ellipses")[0].get_paths()
    fractions = [Path(ellipses[index].vertices).contains_points(points).mean() for index in (0, 2)]
    assert fractions == pytest.approx([0.68, 0.95], abs=0.025)


def test_ellipses_match_covariance_of_each_bin(binned_data, find_artists):
    fit = binned_data.hrgx.fit(fixed={"mu_S": 0, "mu_Q": 0})
    pair = ["mu_B[20-30]", "T[20-30]"]
    covariance = fit["parameter_covariance"].sel(parameter=pair, parameter2=pair).values
    for result, index in ((fit, 1), (fit.sel(centrality="20-30"), 0)):
        outline = find_artists(phase_diagram(result).axes[0], "ellipses")[index].get_paths()[0].vertices
        offsets = outline - fit["best"].sel(parameter=pair).values
        np.testing.assert_allclose(np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=1), -2 * np.log(0.32))


def test_nine_bins_are_side_by_side_and_have_two_series_of_ellipses(nine_bin_scan, find_artists, get_extents):
    ax = energy_scan(nine_bin_scan, "T").axes[0]
    extents = np.array([get_extents(boxes) for boxes in find_artists(ax, "boxes")]).transpose(1, 0, 2)
    assert (np.diff(extents[..., :2].ravel()) > 0).all()
    assert np.diff(ax.transData.transform(np.c_[extents[0, 0, :2], [1, 1]])[:, 0]) > 3 * ax.figure.dpi / 72
    ax = phase_diagram(nine_bin_scan, star=None).axes[0]
    assert len(find_artists(ax, "ellipses")) == 2
    np.testing.assert_allclose(find_artists(ax, "30–40%")[0].get_ydata(), nine_bin_scan["T"].sel(centrality="30-40"))


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")
def test_joint_scan_is_one_series(find_artists, get_extents):
    data = hrgx.open_dataset("central").sel(energy=[7.7, 19.6, 39])
    fit = data.hrgx.fit(tied={"mu_B": "d / (1 + e * energy)"}, priors={"d": (500, 2500), "e": (0.05, 1)})
    (medians,) = map(get_extents, find_artists(energy_scan(fit, "mu_B").axes[0], "medians"))
    np.testing.assert_allclose(np.sqrt(medians[:, 0] * medians[:, 1]), [7.7, 19.6, 39])
    np.testing.assert_allclose(medians[:, 2], fit["d"] / (1 + fit["e"] * fit["energy"]))
    assert [text.get_text() for text in phase_diagram(fit).axes[0].texts] == ["7.7 GeV", "19.6 GeV", "39 GeV"]


def test_invalid_inputs_raise_input_error(binned_fit, user_model_posterior):
    with pytest.raises(hrgx.InputError, match="mu_B was not fitted"):
        phase_diagram(binned_fit)
    with pytest.raises(hrgx.InputError, match="energy"):
        energy_scan(user_model_posterior[1])


def test_freezeout_curve_shows_median_and_measured_values(scan_posterior):
    # The curve requires three fits; the third is a copy relabelled with an LHC energy.
    last = scan_posterior.sel(energy=[39]).assign_coords(energy=[2760.0])
    sweep = xr.concat([scan_posterior, last.assign(mu_B=last["mu_B"] - 100)], "energy", data_vars="minimal")
    curve = hrgx.freezeout_curve(sweep)
    for ax, name in zip(freezeout_curve(curve).axes, ("T", "mu_B"), strict=True):
        np.testing.assert_allclose(ax.lines[0].get_ydata(), curve[name].sel(quantile=0.5))
        np.testing.assert_allclose(np.array(ax.lines[1].get_ydata(), float), curve[f"{name}_measured"])
