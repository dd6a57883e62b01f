import numpy as np

from hrgx.stats.sobol import SobolEstimator


def test_indices_of_linear_function_are_squared_slopes_and_nan_where_undefined():
    estimator, slopes = SobolEstimator(1024, second_order=False, seed=0), np.array([1.0, 3.0])
    linear = estimator.draw_levels(2) @ slopes
    values = np.array([linear, np.full_like(linear, np.nan)])
    first, _, total, _ = estimator.estimate_indices(values, varied=[2, 0], factor_count=3)
    expected = [[0.9, np.nan, 0.1], [np.nan] * 3]
    np.testing.assert_allclose(first, expected, atol=0.01)
    np.testing.assert_allclose(total, expected, atol=0.01)
