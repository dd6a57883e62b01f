import numpy as np

import hrgx


def test_sensitivity_shows_total_indices_and_renders_invalid_mathtext(invalid_mathtext_model):
    indices = hrgx.sobol(invalid_mathtext_model, samples=64, seed=1)
    figure = indices.hrgx.plot.sensitivity(log=True)
    figure.draw_without_rendering()
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), indices["total"].clip(1e-4, 1))
