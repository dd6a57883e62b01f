from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hrgx import HRG
from hrgx.gas.responses import get_density_response

OPTIONS = {"interaction": "cross-ev", "strangeness_neutral": True}


def draw_points(gas, point_count):
    ranges = {"T": (30, 220), "mu_B": (-1000, 1000), "mu_Q": (-150, 150), "gamma_s": (0.5, 1), "gamma_q": (1, 1)}
    rng = np.random.default_rng(5)
    return np.column_stack([rng.uniform(*ranges.get(name, (-0.01, 0.6)), point_count) for name in gas.parameters])


def test_values_are_independent_of_batch_order_and_size():
    gas = HRG(**OPTIONS)
    response, points = get_density_response(gas._options, (("p", "weak"), ("K-", "strong"))), draw_points(gas, 2500)
    batch_values = response(points)
    assert 0.05 < np.isnan(batch_values).all(1).mean() == np.isnan(batch_values).any(1).mean() < 0.5
    np.testing.assert_array_equal(response(points[::-1])[::-1], batch_values)
    np.testing.assert_array_equal(np.vstack([response(point[None]) for point in points[:50]]), batch_values[:50])


def test_concurrent_table_construction_matches_serial():
    gas = HRG(**OPTIONS)
    response, points = get_density_response(gas._options, (("Sigma+", "strong"),)), draw_points(gas, 2000)
    with ThreadPoolExecutor(8) as pool:
        concurrent_values = np.vstack(list(pool.map(response, np.split(points, 200))))
    np.testing.assert_array_equal(
        concurrent_values[:, 0], get_density_response(gas._options, (("Sigma+", "strong"), ("p", "none")))(points)[:, 0]
    )
