import numpy as np
import pytest

import hrgx
from hrgx.gas.responses import get_density_response
from hrgx.sweeps.sweep import Sweep, stack_fits

DATA = hrgx.open_dataset("central").sel(energy=11.5).hrgx.correlate()
THETA = np.random.default_rng(1).normal([150, 300, 65, -5], [4, 20, 10, 8], (6, 4))


def compute_pca_chi2(data):
    problem = stack_fits(Sweep.from_data(data, None, basis="pca").fits).problem
    return problem.compute_block_chi2(THETA[None]).ravel()


@pytest.mark.parametrize("seed", range(3))
def test_pca_likelihood_equals_that_of_any_spanning_ratios_in_any_species_order(seed):
    rng, chi2 = np.random.default_rng(seed), compute_pca_chi2(DATA)
    np.testing.assert_allclose(compute_pca_chi2(DATA.isel(species=rng.permutation(10))), chi2, rtol=1e-8)
    pca = DATA.hrgx.ratio_pca()
    spanning_tree = hrgx.independent_ratios(pca["value"].copy(data=rng.random(45)))["ratio"].values
    pca = pca.sel(ratio=spanning_tree, ratio2=spanning_tree)
    outputs = tuple(zip(DATA["species"].values, DATA["feed_down"].values, strict=True))
    densities = get_density_response(hrgx.HRG()._options, outputs)(np.c_[THETA, np.ones((6, 2))])
    log_densities = dict(zip(DATA["species"].values, np.log(densities).T, strict=True))
    pairs = zip(pca["numerator"].values, pca["denominator"].values, strict=True)
    log_ratios = [log_densities[numerator] - log_densities[denominator] for numerator, denominator in pairs]
    residuals = np.transpose(log_ratios) - pca["log_ratio"].values
    expected = np.vecdot(residuals @ np.linalg.inv(pca["log_covariance"].values), residuals)
    np.testing.assert_allclose(expected, chi2, rtol=1e-8)


def test_compare_ratios_agrees_with_predict_and_ratio_pca():
    result = DATA.calibrate(basis="pca", priors={"T": (120, 180)}, seed=1, ess=300, walkers=64, draws=32)
    table, pca = result.hrgx.compare_ratios(), DATA.hrgx.ratio_pca()
    ratios = result.hrgx.predict(pca["ratio"].values.tolist(), model_error=False)
    ratios = ratios.drop_vars("feed_down").rename(species="ratio")
    median = table.sel(stage="posterior", level=0.5)
    np.testing.assert_allclose(median["predicted"], ratios.median(["walker", "draw"]))
    np.testing.assert_allclose(median["component"], pca.hrgx.to_components(ratios).median(["walker", "draw"]))
    assert table["chi2_ndf"] == pytest.approx((((ratios - pca["value"]) / pca["error"]) ** 2).sum("ratio").mean() / 41)
    width = table["predicted"].sel(level=0.84) / table["predicted"].sel(level=0.16)
    assert (width.sel(stage="prior") > width.sel(stage="posterior")).all()
