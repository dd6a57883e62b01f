import numpy as np

import hrgx


def test_validation_shows_exact_values_and_escapes_output_names(invalid_mathtext_model):
    emulator = hrgx.Emulator.train(hrgx.design(invalid_mathtext_model, points=30, seed=1))
    figure = hrgx.plots.validation(emulator)
    figure.draw_without_rendering()
    assert figure.legends[0].texts[0].get_text() == r"\$\frac\$ y"
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), emulator.validation["exact"][:, 0])
