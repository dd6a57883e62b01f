"""Likelihoods. To add one, write a module that subclasses `Likelihood` and list it in `LIKELIHOODS`."""

from hrgx.stats.likelihoods.base import Likelihood
from hrgx.stats.likelihoods.gaussian import GaussianLikelihood
from hrgx.stats.likelihoods.log_normal import LogNormalLikelihood
from hrgx.stats.likelihoods.log_ratio import LogRatioLikelihood

# By the value of the option `likelihood`.
LIKELIHOODS: dict[str, type[Likelihood]] = {"log-normal": LogNormalLikelihood, "gaussian": GaussianLikelihood}
# By the value of the option `basis`: the class that replaces the chosen one, whose nuisance parameters it takes.
BASES: dict[str, type[Likelihood] | None] = {"yields": None, "pca": LogRatioLikelihood}
