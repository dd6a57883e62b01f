import numpy as np

from hrgx.results.format import StoredFit


def test_likelihood_is_invariant_under_species_order_and_choice_of_ratios(independent_central, get_total_error):
    data = independent_central.sel(energy=19.6)
    best = data.hrgx.fit(basis="pca")
    rng = np.random.default_rng(0)
    shuffled = data.isel(species=rng.permutation(10)).hrgx.fit(basis="pca")
    stored = StoredFit.from_dataset(best)
    problem, theta = stored.problem, stored.read_by_parameter("best") + rng.normal(0, 3, (5, 4))
    np.testing.assert_allclose(
        StoredFit.from_dataset(shuffled).problem.compute_log_prob(theta), problem.compute_log_prob(theta), atol=1e-8
    )
    residuals = np.log(problem.blocks[0].predictor(theta) / data["value"].values)
    for _ in range(3):
        order = rng.permutation(10)
        tree = np.array([np.eye(10)[order[index]] - np.eye(10)[rng.choice(order[:index])] for index in range(1, 10)])
        ratios, covariance = residuals @ tree.T, tree * (get_total_error(data) / data["value"].values) ** 2 @ tree.T
        chi2 = np.vecdot(ratios @ np.linalg.inv(covariance), ratios)
        np.testing.assert_allclose(problem.compute_block_chi2(theta)[:, 0], chi2)
    assert data.hrgx.fit(basis="pca", components=6)["ndf"] == 2
