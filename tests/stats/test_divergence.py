import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from hrgx.stats.divergence import compute_jensen_shannon


@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (1, 1), (0, 0.1), (2, 3), (50, 1)])
def test_jensen_shannon_of_samples_matches_that_of_densities(mean, sd):
    x, rng = np.linspace(-15, 60, 20_001), np.random.default_rng(1)
    expected = jensenshannon(stats.norm.pdf(x) + 1e-200, stats.norm.pdf(x, mean, sd) + 1e-200, base=2) ** 2
    actual = compute_jensen_shannon(rng.normal(size=20_000), rng.normal(mean, sd, 8000))
    assert actual == pytest.approx(expected, abs=0.02)
