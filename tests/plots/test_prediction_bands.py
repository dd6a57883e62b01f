import warnings

import numpy as np
import pytest

import hrgx
from hrgx.plots import bands


def test_linear_model_bands_match_analytic_intervals(user_model_posterior, find_artists, get_extents):
    model, result = user_model_posterior
    ax = bands(result, model=model).axes[0]
    # The sum of two flat priors on (-5, 5) is triangular on (-10, 10).
    bound = 10 * (1 - np.sqrt(0.05))
    np.testing.assert_allclose(get_extents(find_artists(ax, "prior 95%")[0])[0, 2:], [-bound, bound], atol=0.7)
    design = np.array([[1, 1], [1, -1], [1, 2]])
    error = 0.1 * np.sqrt(np.diag(design @ np.linalg.pinv(design)))
    expected = (design @ [1, 2])[:, None] + error[:, None] * [-1, 1]
    np.testing.assert_allclose(get_extents(find_artists(ax, "posterior")[0])[:, 2:], expected, atol=0.02)
    assert find_artists(bands(result, before="burn-in", model=model).axes[0], "burn-in")
    with pytest.raises(hrgx.InputError, match="model="):
        bands(result)


def test_posterior_band_includes_the_model_error(single_posterior, find_artists, get_extents):
    result = single_posterior.isel(draw=slice(3))  # few enough that none is dropped
    extents = get_extents(find_artists(bands(result).axes[0], "posterior")[0])[:, 2:]
    with_error, without_error = (
        result.hrgx.predict(model_error=flag).quantile([0.16, 0.84], ["walker", "draw"]).T for flag in (True, False)
    )
    np.testing.assert_allclose(extents, with_error)
    assert not np.allclose(extents, without_error, rtol=1e-3)


def test_yields_use_bin_centres_as_x_values(binned_fit, binned_data, find_artists):
    figure = bands(binned_fit, before=None)
    assert len(figure.axes) == binned_data.sizes["species"]
    x, y = find_artists(figure.axes[0], "median")[0].get_data()
    np.testing.assert_array_equal(x, [2.5, 25, 65])
    np.testing.assert_allclose(y, binned_fit.hrgx.predict(binned_data["species"].values[0]))


def test_lattice_data_are_plotted_against_temperature(find_artists):
    data = hrgx.open_dataset("lattice-wuppertal-budapest").sel(observable=["pressure"], temperature=slice(120, 150))
    gas = hrgx.HRG(interaction="cross-ev")
    fixed = {name: 0.1 for name in gas.parameters if name.startswith("r_") and name != "r_M"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hrgx.FitWarning)
        fit = data.hrgx.fit(gas, fixed=fixed)
    ax = bands(fit).axes[0]
    x, y = find_artists(ax, "median")[0].get_data()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$T$ (MeV)", "$P/T^4$")
    np.testing.assert_allclose(y, gas.thermodynamics(T=x, r_M=float(fit["r_M"]), scaled=True, **fixed)["pressure"])
    np.testing.assert_array_equal(find_artists(hrgx.plots.pulls(fit).axes[0], "data")[0].get_offsets()[:, 0], x)
