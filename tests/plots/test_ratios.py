"""The ratio figures plot the values of their input tables."""

import numpy as np
import pytest

import hrgx
from hrgx import InputError
from hrgx.plots import style
from hrgx.plots.labels import format_species

DATA = hrgx.open_dataset("central").sel(energy=[7.7, 39], species=["pi+", "K+", "K-", "p", "pbar"])
PCA = DATA.hrgx.ratio_pca()


@pytest.fixture(autouse=True)
def _disable_pyplot():
    with style.disable_pyplot():
        yield


def test_explained_variance_and_loadings_match_pca():
    pca = PCA.sel(energy=39)
    variance_ax, scatter_ax, _ = pca.hrgx.plot.explained_variance().axes
    np.testing.assert_allclose(variance_ax.lines[0].get_ydata()[:4], 100 * pca["explained_variance"].cumsum())
    np.testing.assert_allclose(*scatter_ax.collections[0].get_offsets().T, atol=1e-5)
    matrix = pca.hrgx.plot.loadings().axes[0].images[0].get_array()
    np.testing.assert_array_equal(matrix, np.vstack([pca["loading"].T, np.zeros(10)]))
    with pytest.raises(InputError, match=r"sel\(energy="):
        PCA.hrgx.plot.loadings()


@pytest.mark.parametrize("overall", [False, True])
def test_leading_ratios_labels_each_cell(overall):
    expected = PCA.hrgx.independent_ratios(overall=overall)
    expected = expected if overall else expected.isel(energy=0)
    axes = PCA.hrgx.plot.leading_ratios(overall=overall).axes[0]
    np.testing.assert_array_equal(axes.images[0].get_array(), expected["score"].T)
    assert [text.get_text() for text in axes.texts] == [*map(format_species, expected["ratio"].T.values.flat)]


def test_ratio_bands_show_the_posterior_interval():
    result = DATA.sel(energy=39).calibrate(basis="pca", fixed={"mu_Q": 0}, seed=1, ess=200, walkers=64)
    bars = next(
        container
        for container in result.hrgx.plot.ratio_bands().axes[1].containers
        if container.get_label() == "posterior"
    )
    expected = result.hrgx.compare_ratios()["predicted"].sel(stage="posterior", level=0.16)
    np.testing.assert_allclose([bar.get_y() for bar in bars], expected)
