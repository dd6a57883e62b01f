import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx import plots


def test_figure_suits_the_result(single_posterior, scan_fits, binned_fit, tied_fit, limit_fit, find_artists):
    assert find_artists(plots.overview(single_posterior).axes[0], "contours")
    assert find_artists(plots.overview(limit_fit).axes[1], "pulls")
    assert find_artists(plots.overview(scan_fits).axes[0], "ellipses")
    assert plots.overview(binned_fit).axes[-1].get_xlabel() == "centrality (%)"
    assert r"\eta" in plots.overview(tied_fit).axes[-1].get_xlabel()


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")
@pytest.mark.parametrize("count", [3, 70])
def test_sweep_of_any_size_shows_every_fit(count):
    data = hrgx.open_dataset("central").sel(energy=39)
    scale = xr.DataArray(np.linspace(1, 1.1, count), dims="step")
    fits = data.assign(value=data["value"] * scale).hrgx.fit()
    np.testing.assert_allclose(np.array(plots.overview(fits).axes[-1].lines[0].get_ydata(), float), fits["R"])


@pytest.mark.parametrize("name", ["overview", "pulls", "bands", "boxes", "phase_diagram", "energy_scan", "predictions"])
def test_mixture_is_plotted(name, mixture):
    assert getattr(plots, name)(mixture).axes[0].has_data()


def test_mixture_has_predictions_of_its_own_draws_and_no_trace(mixture, find_artists):
    result = mixture.isel(draw=slice(4))
    median = find_artists(plots.versus(result, "energy", "Omega-").axes[0], "median")[0].get_ydata()
    assert median == pytest.approx(float(result.hrgx.predict("Omega-").median()))
    with pytest.raises(hrgx.InputError, match="mixture"):
        plots.trace(mixture)
