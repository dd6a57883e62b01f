import numpy as np
import pytest

import hrgx
from hrgx.plots import profile, trace


def test_profile_delta_chi2_is_consistent_with_profile_error(scan_fits, find_artists, get_legend_labels):
    figure, fit = profile(scan_fits.hrgx.profile("T")), scan_fits.sel(energy=39)
    curve = find_artists(figure.axes[0], "39 GeV")[0].get_data()
    assert np.interp(float(fit["T"] + fit["T_error_plus"]), *curve) == pytest.approx(1, abs=0.03)
    assert "19.6 GeV (failed)" in get_legend_labels(figure)


def test_profile_contours_of_linear_model_match_analytic_ellipses(user_model_posterior, find_artists):
    model, result = user_model_posterior
    ax = profile(result.hrgx.profile(["a", "b"], model=model)).axes[0]
    design = np.array([[1, 1], [1, -1], [1, 2]]) / 0.1
    for path, delta_chi2 in zip(find_artists(ax, "contours")[0].get_paths(), (2.279, 5.991), strict=True):
        np.testing.assert_allclose(np.sum(((path.vertices - [1, 2]) @ design.T) ** 2, axis=1), delta_chi2, atol=0.03)
    assert ax.get_xlabel() == "$a$"


def test_profile_rejects_fit_result(scan_fits):
    with pytest.raises(hrgx.InputError, match=r"hrgx\.profile"):
        profile(scan_fits)


def test_trace_shows_burn_in_then_production(scan_posterior, find_artists):
    ax, fit = trace(scan_posterior).axes[1], scan_posterior.sel(energy=39)
    burn_in, production = (find_artists(ax, name)[0].get_xydata() for name in ("burn-in", "production"))
    assert ax.get_title() == "39 GeV"
    np.testing.assert_array_equal(burn_in[:, 0], fit["burn_in_step"])
    assert production[-1, 0] - burn_in[-1, 0] == 32
    np.testing.assert_allclose(production[:, 1], fit["sample_chi2"].median("walker") / fit["ndf"], rtol=0.03)


def test_trace_rejects_best_fit(scan_fits):
    with pytest.raises(hrgx.InputError, match="posterior"):
        trace(scan_fits)
