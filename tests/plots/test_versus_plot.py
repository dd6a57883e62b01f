import numpy as np
import pytest

import hrgx
from hrgx.plots import versus


def read_band(ax, find_artists, index=0):
    """Return x, and the lower and upper edges, of a filled band."""
    vertices = find_artists(ax, "band")[index].get_paths()[0].vertices
    x = np.unique(vertices[:, 0])
    return x, *([reduce(vertices[vertices[:, 0] == value, 1]) for value in x] for reduce in (min, max))


def test_parameters_follow_the_bins_of_each_fit(nine_bin_scan, get_legend_labels):
    figure = versus(nine_bin_scan, "npart", ["T", "volume"])
    fit = nine_bin_scan.sel(energy=39).sortby("npart")
    points, _, (bars,) = figure.axes[0].containers[1]
    np.testing.assert_allclose(np.array(points.get_data(), float), [fit["npart"], fit["T"]])
    np.testing.assert_allclose([bar[1, 1] for bar in bars.get_segments()], fit["T"] + fit["T_error_plus"])
    assert get_legend_labels(figure) == ["19.6 GeV", "39 GeV"]
    assert [(ax.get_xscale(), ax.get_yscale()) for ax in figure.axes] == [("linear", "linear"), ("linear", "log")]
    assert figure.axes[1].get_xlabel() == r"$\langle N_\mathrm{part} \rangle$"
    assert len(versus(nine_bin_scan, "energy", "T").axes[0].containers) == 9


def test_posterior_band_and_measured_yield(scan_posterior, find_artists):
    result = scan_posterior.isel(draw=slice(4))
    ax = versus(result, "energy", "p").axes[0]
    x, *edges = read_band(ax, find_artists)
    np.testing.assert_allclose(edges, result.hrgx.predict("p").quantile([0.16, 0.84], ["walker", "draw"]))
    np.testing.assert_allclose(find_artists(ax, "data")[0].get_offsets().T, [x, result["observed"].sel(datum="p")])
    assert (ax.get_xscale(), ax.get_title("right")) == ("log", "feed-down: weak")


def test_ratio_of_correlated_data_and_error_of_best_fit(scan_fits, find_artists, get_legend_labels):
    figure, fits = versus(scan_fits, "energy", "pbar / p"), scan_fits.sel(energy=[7.7, 39])
    expected = fits.hrgx.predict("pbar / p", with_error=True)
    np.testing.assert_allclose(read_band(figure.axes[0], find_artists)[2], expected["value"] + expected["error"])
    data = hrgx.open_dataset("central").sel(energy=39, species=["pbar", "p"])
    value, covariance = data["value"].values, hrgx.covariance(data).values
    assert covariance[0, 1] > 0
    gradient = np.array([1, -value[0] / value[1]]) / value[1]
    bounds = value[0] / value[1] + np.sqrt(gradient @ covariance @ gradient) * np.array([-1, 1])
    np.testing.assert_allclose(find_artists(figure.axes[0], "errors")[0].get_segments()[1][:, 1], bounds)
    assert "1 of 3 fits failed" in get_legend_labels(figure)


def test_systems_are_series_and_wide_bins_use_mean_yields(tied_fit, find_artists, get_legend_labels):
    figure = versus(tied_fit, "dnch_deta", ["T", "gamma_s", "Omega- / pi+"])
    T_ax, gamma_ax, ratio_ax = figure.axes
    assert {"p-Pb 5020 GeV", "Pb-Pb 2760 GeV"} <= set(get_legend_labels(figure))
    assert (len(find_artists(T_ax, "band")), ratio_ax.get_xscale()) == (1, "log")
    x, y = find_artists(gamma_ax, "median")[1].get_data()
    np.testing.assert_allclose(y, 1 - float(tied_fit["A"]) * np.exp(-x / float(tied_fit["B"])))
    small_points, large_points = (item.get_offsets() for item in ratio_ax.collections if item.get_gid() == "data")
    large = hrgx.open_dataset("alice-pbpb-2760")
    omega, narrow = large["value"].sel(species="Omega-", centrality="0-10"), large.sel(centrality=["0-5", "5-10"])
    expected = narrow["dnch_deta"].mean(), omega / narrow["value"].sel(species="pi+").mean()
    np.testing.assert_allclose(max(large_points.tolist()), expected)
    # In p-Pb only the sum of both pions is measured, which gives pi+ because all potentials are 0.
    small = hrgx.open_dataset("alice-ppb-5020")["value"].sel(centrality="0-5")
    assert max(small_points.tolist())[1] == pytest.approx(
        2 * small.sel(species="Omega-") / small.sel(species="pi+ + pi-")
    )


def test_antiparticles_are_not_substituted_at_finite_potentials(find_artists):
    fits = hrgx.open_dataset("central").sel(energy=[7.7, 39]).drop_sel(species="Xibar+").hrgx.fit()
    xi_ax, anti_xi_ax = versus(fits, "energy", ["Xi-", "Xibar+"]).axes
    assert len(find_artists(xi_ax, "data")[0].get_offsets()) == 2
    assert not [item for item in anti_xi_ax.collections if item.get_gid() == "data"]


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")
def test_points_with_another_feed_down_are_counted_and_omitted(find_artists, get_legend_labels):
    fits = hrgx.open_dataset("central").sel(energy=[39, 200, 2760]).hrgx.fit()
    figure = versus(fits, "energy", "p / pi+")
    np.testing.assert_array_equal(find_artists(figure.axes[0], "data")[0].get_offsets()[:, 0], [39, 200])
    model = fits["predicted"].sel(datum="p") / fits["predicted"].sel(datum="pi+")
    np.testing.assert_allclose(find_artists(figure.axes[0], "median")[0].get_ydata()[:2], model[:2])
    assert any("1 omitted" in label for label in get_legend_labels(figure))


def test_bins_without_the_coordinate_are_counted(tied_fit, get_legend_labels):
    count = int(tied_fit["npart"].isnull().sum())
    assert any(label.startswith(f"{count} without") for label in get_legend_labels(versus(tied_fit, "npart", "R")))


def test_thermodynamics_against_centrality(binned_fit):
    ax = versus(binned_fit, "centrality", "energy_density").axes[0]
    expected = [[2.5, 25, 65], binned_fit.hrgx.thermodynamics()["energy_density"]]
    np.testing.assert_allclose(np.array(ax.containers[0][0].get_data(), float), expected)
    assert ax.get_ylabel() == r"$\varepsilon$ (MeV fm$^{-3}$)"


def test_user_labels_stay_text(user_model_posterior, find_artists):
    model, result = user_model_posterior
    figure = versus(result.assign_coords({"$x": r"$\b{$"}), "$x", ["a", r"$\bad{"], model=model)
    figure.draw_without_rendering()
    assert figure.axes[1].get_ylabel() == r"\$\bad{"
    assert find_artists(figure.axes[1], "data")[0].get_offsets()[0, 1] == 5


@pytest.mark.parametrize(
    ("coordinate", "quantities", "message"),
    [
        ("Npart", "T", "coordinate 'Npart'"),
        ("datum", "T", "coordinate"),
        ("npart", "muB", "neither"),
        ("npart", [], "1 to"),
    ],
)
def test_invalid_names_raise_input_error(binned_fit, coordinate, quantities, message):
    with pytest.raises(hrgx.InputError, match=message):
        versus(binned_fit, coordinate, quantities)
