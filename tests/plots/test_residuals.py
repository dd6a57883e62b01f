import io

import numpy as np
import pytest
from matplotlib.colors import to_hex

import hrgx
from hrgx.plots import pulls
from hrgx.plots.labels import format_species


def test_each_datum_aligns_with_its_species_column_and_pull(binned_fit, binned_data, find_artists, get_legend_labels):
    figure = pulls(binned_fit)
    main_ax, pull_ax = figure.axes
    markers, bars = find_artists(main_ax, "data")[0], find_artists(pull_ax, "pulls")[0].get_paths()
    columns = [label.get_text() for label in pull_ax.get_xticklabels()]
    species_by_label = {format_species(name): name for name in binned_data["species"].values}
    rows = (markers.get_offsets(), find_artists(main_ax, "model")[0].get_segments(), bars, markers.get_facecolors())
    assert len(bars) == binned_data["value"].count()
    for (x, y), line, bar, face in zip(*rows, strict=True):
        name = species_by_label[columns[round(x)]]
        datum = binned_data.sel(species=name).isel(centrality=1 + int(np.sign(round(x - round(x), 6))))
        assert y == datum["value"]
        np.testing.assert_allclose(
            bar.vertices[2, 1], y * np.log(y / line[0, 1]) / np.hypot(datum["stat"].fillna(0), datum["sys"])
        )
        assert (to_hex(face) == "#ffffff") == (name == "phi")
    assert get_legend_labels(figure) == ["0–5%", "20–30%", "60–70%", "not fitted", "model"]


def test_selected_bin_shows_only_its_data(binned_fit, binned_data, find_artists):
    markers = find_artists(pulls(binned_fit.sel(centrality="20-30")).axes[0], "data")[0]
    np.testing.assert_array_equal(markers.get_offsets()[:, 1], binned_data["value"].sel(centrality="20-30"))


def test_sweep_uses_one_panel_and_labels_failed_fits(scan_fits, get_legend_labels):
    figure = pulls(scan_fits)
    assert len(figure.axes) == 2
    assert get_legend_labels(figure) == ["7.7 GeV", "39 GeV", "19.6 GeV (failed)", "model"]


def test_lazy_and_reloaded_results_give_equal_predictions(tmp_path, find_artists):
    lazy = hrgx.open_dataset("central").sel(energy=[7.7, 39]).chunk(energy=1).hrgx.fit(basis="pca")
    lazy.hrgx.save(tmp_path / "fit.nc")
    lazy_segments, reloaded_segments = (
        find_artists(pulls(result).axes[0], "model")[0].get_segments()
        for result in (lazy, hrgx.open_dataset(tmp_path / "fit.nc"))
    )
    assert len(lazy_segments) == 20
    np.testing.assert_array_equal(lazy_segments, reloaded_segments)


@pytest.mark.parametrize("plot", [pulls, hrgx.plots.bands])
def test_two_sided_errors_and_upper_limits(plot, limit_fit, find_artists):
    ax = plot(limit_fit).axes[0]
    bars = {round(segment[0, 0]): segment[:, 1] for segment in find_artists(ax, "errors")[0].get_segments()}
    np.testing.assert_allclose(bars[2], [34 - 1.5, 34 + 12])
    arrows = find_artists(ax, "limits")[0]
    np.testing.assert_allclose(arrows.get_offsets(), [[5, 2.3e-6]])
    assert arrows.get_paths()[0].vertices[:, 1].max() == 0 > arrows.get_paths()[0].vertices[:, 1].min()
    assert 5 not in bars


def test_product_of_yields_is_labelled_with_symbols(find_artists):
    table = {"pi+": (733, 54), "p": (34, 3), "d": (0.098, 0.018), "t * p / (d * d)": (0.8, 0.3)}
    fit = hrgx.from_yields(table, feed_down="strong+em", energy=2760).hrgx.fit(fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0})
    figure = pulls(fit)
    figure.draw_without_rendering()
    assert r"\cdot" in figure.axes[1].get_xticklabels()[-1].get_text()
    ax = hrgx.plots.versus(fit, "energy", "t * p / (d * d)").axes[0]
    np.testing.assert_allclose(find_artists(ax, "errors")[0].get_segments()[0][:, 1], [0.5, 1.1])


def test_user_model_output_names_are_escaped(user_model_posterior):
    figure = pulls(user_model_posterior[1])
    figure.savefig(io.BytesIO())
    assert figure.axes[1].get_xticklabels()[0].get_text() == r"cost \$5 or \$6"
    assert figure.axes[0].get_ylabel() == "value"
