"""Files in format 2 stay usable. Literal expected values were computed with hrgx 0.2.0, which wrote them."""

from pathlib import Path

import numpy as np
import pytest

import hrgx
from hrgx.results.format import StoredFit

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"


def test_tied_posterior_keeps_its_priors_correlations_and_model_error():
    result = hrgx.open_dataset(SAVED_DIRECTORY / "format-2-tied-posterior.nc")
    fit = StoredFit.from_dataset(result)
    np.testing.assert_allclose(fit.problem.compute_log_prob(fit.theta[0]), result["log_prob"][0], rtol=0, atol=1e-3)
    predicted = result.hrgx.predict(["p", "phi"], feed_down="strong+em").mean(["walker", "draw"]).sel(energy=39)
    np.testing.assert_allclose(predicted, [17.593572, 5.495209], rtol=1e-5)


def test_best_fit_keeps_its_two_sided_error_and_upper_limit():
    result = hrgx.open_dataset(SAVED_DIRECTORY / "format-2-fit.nc")
    fit = StoredFit.from_dataset(result)
    assert fit.problem.compute_block_chi2(fit.theta[None]).sum() == pytest.approx(result["chi2"].item(), rel=1e-6)
    assert fit.ndf == 2
