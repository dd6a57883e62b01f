"""The variables of a result, apart from the parameters. Their names are keys of the stored format."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hrgx.arrays import Array
from hrgx.sweeps.outputs import LAZY_TEXT, Field

SAMPLE_DIMS = ("walker", "draw")
_DATUM, _PARAMETER = ("datum",), ("parameter",)
_PARAMETER_PAIR, _BURN_IN = ("parameter", "parameter2"), ("walker", "burn_in_draw")


@dataclass(frozen=True)
class InputRecord:
    observed: Annotated[Array, Field("measured value", _DATUM)]
    stat: Annotated[Array, Field("statistical error", _DATUM)]
    sys: Annotated[Array, Field("systematic error", _DATUM)]
    fitted: Annotated[np.ndarray, Field("whether the datum is meant to be fitted", _DATUM, dtype=bool)]
    feed_down: Annotated[np.ndarray, Field("decays that the datum includes", _DATUM, dtype=object)]
    reference: Annotated[np.ndarray, Field("source of the datum", _DATUM, dtype=object)]
    stat_asymmetry: Annotated[Array, Field("(plus - minus) / (plus + minus) of the statistical error", _DATUM)]
    sys_asymmetry: Annotated[Array, Field("(plus - minus) / (plus + minus) of the systematic error", _DATUM)]
    confidence_level: Annotated[Array, Field("confidence level of an upper limit; NaN for a measurement", _DATUM)]
    derived: Annotated[np.ndarray, Field("whether the value was derived from other data", _DATUM, dtype=bool)]
    settings: Annotated[str, Field("model, priors and options of the fit, as JSON", dtype=object)]


@dataclass(frozen=True)
class BestFitRecord:
    """Common to a chi-squared fit and a posterior."""

    best: Annotated[Array, Field("parameters at the highest posterior density, each in its own unit", _PARAMETER)]
    chi2: Annotated[float, Field("minimum of chi-squared, without sigma_th")]
    ndf: Annotated[int, Field("independent data less free parameters")]
    p_value: Annotated[float, Field("probability of a larger chi-squared")]
    chi2_by_dataset: Annotated[Array, Field("each data set's part of chi2", ("dataset",))]
    chi2_by_bin: Annotated[Array, Field("chi-squared of the data of one bin alone", ("bins",))]
    ndf_by_bin: Annotated[Array, Field("data of one bin less its own free parameters", ("bins",))]
    predicted: Annotated[Array, Field("prediction at the minimum of chi-squared", _DATUM)]
    pull: Annotated[Array, Field("data minus prediction, over the error", _DATUM)]
    covariance: Annotated[Array, Field("covariance of the data, as fitted", ("datum", "datum2"))]
    sys_scale: Annotated[Array, Field("factor on the systematic error; 1 except in results of format 1", _DATUM)]
    modes: Annotated[int, Field("number of posterior modes found")]
    notes: Annotated[str, Field("what to know before using the fit, one to a line", dtype=LAZY_TEXT)]


@dataclass(frozen=True)
class CovarianceRecord:
    parameter_covariance: Annotated[Array, Field("covariance of the parameters, in their units", _PARAMETER_PAIR)]


@dataclass(frozen=True)
class OffsetRecord:
    """In a posterior with sigma_th."""

    model_offset: Annotated[Array, Field("error of the model's ln(yield)", ("offset_species", *SAMPLE_DIMS))]
    prior_exponent: Annotated[Array, Field("k of the factor (value / prior_pivot)^k on the prior", _PARAMETER)]
    prior_pivot: Annotated[Array, Field("value at which that factor is 1, in the parameter's unit", _PARAMETER)]


@dataclass(frozen=True)
class PosteriorRecord:
    log_prob: Annotated[Array, Field("log of the prior times the likelihood", SAMPLE_DIMS)]
    sample_chi2: Annotated[Array, Field("chi-squared of each draw", SAMPLE_DIMS)]
    converged: Annotated[bool, Field("whether the run passed every test of convergence", dtype=bool)]
    r_hat: Annotated[Array, Field("rank-normalised R-hat across the ensembles", _PARAMETER)]
    split_r_hat: Annotated[Array, Field("split R-hat across the ensembles", _PARAMETER)]
    ess: Annotated[Array, Field("bulk effective sample size", _PARAMETER)]
    autocorrelation_time: Annotated[Array, Field("integrated autocorrelation time, in steps", _PARAMETER)]
    steps: Annotated[Array, Field("production steps, over which the draws are evenly spread", _PARAMETER)]
    reach: Annotated[Array, Field("step size of the sampler's local move", _PARAMETER)]
    burn_in: Annotated[Array, Field("thinned burn-in, each parameter in its own unit", (*_PARAMETER, *_BURN_IN))]
    burn_in_chi2: Annotated[Array, Field("chi-squared through the burn-in", _BURN_IN)]
    burn_in_step: Annotated[
        Array, Field("step of the burn-in; half of the walkers restart half way", ("burn_in_draw",))
    ]
