import numpy as np
import pytest

from hrgx.emulation.gaussian_process import GaussianProcess, build_regressor, fit_hyperparameters


def test_fit_recovers_noise_and_low_rank_predictor_matches_scikit_learn():
    rng = np.random.default_rng(1)
    points, test_points = rng.random((200, 2)), rng.random((30, 2))
    values = np.sin(5 * points[:, 0]) + rng.normal(0, 0.01, 200)
    hyperparameters = fit_hyperparameters(points, values)
    _, active_length, inactive_length, noise_variance = hyperparameters
    assert noise_variance**0.5 == pytest.approx(0.01, rel=0.2)
    assert inactive_length > 10 * active_length
    mean, variance = GaussianProcess.from_data(points, values, hyperparameters).compute_moments(test_points)
    expected_mean, expected_sd = build_regressor(points, values, hyperparameters).predict(test_points, return_std=True)
    np.testing.assert_allclose(mean, expected_mean, atol=0.05 * expected_sd.min())
    np.testing.assert_allclose(variance**0.5, expected_sd, rtol=0.02)
