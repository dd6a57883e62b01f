import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx import plots
from hrgx.analyses.coverage import _assess_calibration
from hrgx.plots import style


def get_bar_heights(ax):
    return [bar.get_height() for bars in ax.containers for bar in bars]


def test_leave_one_out_draws_pulls_and_shifts_per_bin(binned_fit):
    table = hrgx.leave_one_out(binned_fit, ["p", "Xi-"])
    pulls, shifts = plots.leave_one_out(table).axes
    np.testing.assert_allclose(get_bar_heights(pulls), table["pull"])
    np.testing.assert_allclose(
        get_bar_heights(shifts), table["T_shift"].transpose("centrality", "species").values.ravel()
    )
    assert shifts.get_ylabel() == "Shift in $T$ (MeV)"


def test_leave_one_out_rejects_sweep_and_names_dimension(scan_fits):
    with pytest.raises(hrgx.InputError, match="single energy"):
        plots.leave_one_out(hrgx.leave_one_out(scan_fits, "p"))


def test_user_labels_are_escaped(user_model_posterior):
    model, result = user_model_posterior
    plots.leave_one_out(result, model=model).draw_without_rendering()
    figure = plots.comparison(hrgx.compare({"$a": result, r"$\b{$": result}, model=model, loo=False))
    figure.draw_without_rendering()
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [r"\$a", r"\$\b{\$"]


def test_coverage_highlights_parameter_outside_band():
    uniform = (np.arange(100) + 0.5) / 100
    ranks = xr.DataArray([uniform**3, uniform], {"parameter": ["T", "chi2"]}, ("parameter", "simulation"))
    table = _assess_calibration(xr.Dataset({"rank": ranks, "mean": ranks, "truth": ranks, "sd": ranks}))
    biased_line, uniform_line = plots.coverage(table).axes[0].lines
    assert (biased_line.get_color(), uniform_line.get_color()) == (style.ACCENT, style.MODEL)
    assert abs(uniform_line.get_ydata()).max() < 0.01 < 0.3 < biased_line.get_ydata().max()
