import numpy as np
import pytest

import hrgx
from hrgx.plots import covariance, parameter_correlations, posterior_differences


def test_covariance_is_ordered_by_species_then_bin(binned_data):
    data = binned_data.hrgx.correlate(strength=1.0)
    correlation, total = (ax.images[0].get_array() for ax in covariance(data).axes[:2])
    first, second = data.isel(species=0, centrality=2), data.isel(species=1, centrality=0)
    indices = {"species": 0, "centrality": 2, "species2": 1, "centrality2": 0}
    assert total[2, 3] == hrgx.covariance(data).isel(indices) > 0
    assert correlation[2, 3] == pytest.approx(total[2, 3] / float(first["sys"] * second["sys"]))


def test_covariance_of_result_matches_covariance_of_data(binned_data, binned_fit):
    data_matrix, fit_matrix = (covariance(source).axes[1].images[0].get_array() for source in (binned_data, binned_fit))
    np.testing.assert_allclose(data_matrix, fit_matrix)


def test_covariance_rejects_multiple_energies():
    with pytest.raises(hrgx.InputError, match=r"sel\(energy="):
        covariance(hrgx.open_dataset("central"))


def test_posterior_differences_and_correlations_match_tables(scan_posterior, single_posterior):
    reference = scan_posterior.sel(energy=7.7)
    table = hrgx.compare_posteriors(single_posterior, reference).drop_sel(parameter="volume", parameter2="volume")
    divergence, shrinkage, _, change = posterior_differences(single_posterior, reference).axes
    np.testing.assert_allclose([bar.get_height() for bar in divergence.patches], table["jensen_shannon"])
    np.testing.assert_allclose([bar.get_height() for bar in shrinkage.patches], 100 * table["shrinkage"])
    np.testing.assert_allclose(change.images[0].get_array(), table["spearman_difference"])
    np.testing.assert_allclose(parameter_correlations(single_posterior).axes[0].images[0].get_array(), table["pearson"])
