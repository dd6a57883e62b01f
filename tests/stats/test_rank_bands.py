import numpy as np

from hrgx.stats.rank_bands import assess_ranks


def test_band_rejects_one_percent_of_uniform_ranks_and_all_skewed_ranks():
    trials = np.random.default_rng(0).uniform(size=(3000, 3, 200))
    assert 0.004 < np.mean([not assess_ranks(ranks)[2].all() for ranks in trials]) < 0.017
    assert not assess_ranks(trials[0] ** 1.6)[2].any()
