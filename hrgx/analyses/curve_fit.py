"""The forms of the freeze-out curve, and the posterior of their coefficients and of the scatter about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.errors import InputError, issue_fit_warning
from hrgx.stats.likelihoods import GaussianLikelihood
from hrgx.stats.likelihoods.base import Measurements
from hrgx.stats.optimize import find_modes
from hrgx.stats.parameters import Parameter
from hrgx.stats.predictor import Predictor
from hrgx.stats.priors import Prior
from hrgx.stats.problem import Block, Problem
from hrgx.stats.sampling.diagnostics import thin_draws
from hrgx.stats.sampling.options import SamplingOptions
from hrgx.stats.sampling.sampler import sample_problem
from hrgx.stats.threads import limit_blas_threads

CURVE_PARAMETERS = ("T", "mu_B")
DRAW_COUNT = 2000
MIN_VARIANCE = 1e-18  # in MeV^2; a parameter below it was fixed


class Coefficient(NamedTuple):
    """A constant of a parametrisation."""

    prior: Prior
    units: str
    long_name: str


class CurveForm(NamedTuple):
    """`temperature` takes the energy in GeV, mu_B in MeV and the first three coefficients; the last two give mu_B."""

    temperature: Callable[..., Any]
    coefficients: dict[str, Coefficient]

    @property
    def parameters(self) -> "dict[str, Coefficient | Scatter]":
        """The coefficients, then the scatters."""
        return {**self.coefficients, **SCATTERS}

    def __call__(self, energy: Any, coefficients: Sequence[Any]) -> tuple[Any, Any]:
        """Return T and mu_B in MeV, for arrays or DataArrays."""
        mu_B = coefficients[3] / (1 + coefficients[4] * energy)
        return self.temperature(energy, mu_B, *coefficients[:3]), mu_B


_MU_B_COEFFICIENTS = {
    "d": Coefficient(Prior(0, 5000), "MeV", "d of mu_B = d / (1 + e sqrt(s))"),
    "e": Coefficient(Prior(0, 2), "GeV^-1", "e of mu_B = d / (1 + e sqrt(s))"),
}
FORMS = {
    # Cleymans, Oeschler, Redlich and Wheaton, Phys. Rev. C 73 (2006) 034905
    "polynomial": CurveForm(
        lambda _, mu_B, a, b, c: a - b * (mu_B / 1000) ** 2 - c * (mu_B / 1000) ** 4,
        {
            "T_lim": Coefficient(Prior(50, 300), "MeV", "limiting temperature"),
            "b": Coefficient(Prior(-1000, 1000), "MeV GeV^-2", "b of T = T_lim - b mu_B^2 - c mu_B^4"),
            "c": Coefficient(Prior(-3000, 3000), "MeV GeV^-4", "c of T = T_lim - b mu_B^2 - c mu_B^4"),
            **_MU_B_COEFFICIENTS,
        },
    ),
    # Andronic, Braun-Munzinger and Stachel, Phys. Lett. B 673 (2009) 142, with the half-way energy as a coefficient
    "sigmoid": CurveForm(
        lambda energy, _, T_lim, E_half, width: T_lim / (1 + (E_half / energy) ** (1 / width)),
        {
            "T_lim": Coefficient(Prior(50, 300), "MeV", "limiting temperature"),
            "E_half": Coefficient(Prior(0.1, 20), "GeV", "energy at which T is half of its limit"),
            "width": Coefficient(Prior(0.1, 2), "1", "width of the rise in ln sqrt(s)"),
            **_MU_B_COEFFICIENTS,
        },
    ),
}


class Scatter(NamedTuple):
    """The standard deviation of one energy about the curve. Its prior is half-Cauchy with `scale`, cut at `maximum`."""

    scale: float
    maximum: float
    units: str
    long_name: str

    def compute_quantile(self, level: Array) -> Array:
        return self.scale * np.tan(level * np.arctan(self.maximum / self.scale))


# mu_B spans three orders of magnitude, so its scatter is relative.
SCATTERS = {
    "T_scatter": Scatter(2.0, 20.0, "MeV", "intrinsic scatter of T about the curve"),
    "mu_B_scatter": Scatter(0.02, 0.3, "1", "intrinsic scatter of ln mu_B about the curve"),
}


@dataclass(frozen=True, eq=False)
class _CurveResiduals:
    """Maps coefficients and the prior quantiles of the scatters to residuals whose squares sum to -2 ln L + constant.

    They are the whitened T and mu_B of each energy, then the root of the scatter's part of the log determinant.
    """

    form: CurveForm
    energies: Array
    mean: Array  # (energies, 2)
    covariance: Array  # (energies, 2, 2)
    has_scatter: bool

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.form.coefficients, *(SCATTERS if self.has_scatter else ()))

    @property
    def outputs(self) -> tuple[str, ...]:
        names = (*CURVE_PARAMETERS, "determinant")
        return tuple(f"{name} {index}" for name in names for index in range(len(self.energies)))

    def __call__(self, points: Array) -> Array:
        columns = list(points.T[..., None])
        T, mu_B = self.form(self.energies, columns)
        # An unmeasured value has no residual, no scatter and unit variance.
        is_measured = np.diagonal(self.covariance, axis1=1, axis2=2) > MIN_VARIANCE
        covariance = np.where(is_measured[:, :, None] & is_measured[:, None], self.covariance, np.eye(2))
        T_offset, mu_B_offset = np.where(is_measured, np.stack([T, mu_B], axis=-1) - self.mean, 0).transpose(2, 0, 1)
        T_variance, mu_B_variance, cross = covariance[:, 0, 0], covariance[:, 1, 1], covariance[:, 0, 1]
        determinant = T_variance * mu_B_variance - cross**2
        if self.has_scatter:
            T_scatter, mu_B_scatter = map(Scatter.compute_quantile, SCATTERS.values(), columns[-2:])
            T_variance = T_variance + is_measured[:, 0] * T_scatter**2
            mu_B_variance = mu_B_variance + is_measured[:, 1] * (mu_B_scatter * mu_B) ** 2
        conditional_variance = mu_B_variance - cross**2 / T_variance
        residuals = (
            T_offset / T_variance**0.5,
            (mu_B_offset - cross / T_variance * T_offset) / conditional_variance**0.5,
            np.log((T_variance * conditional_variance / determinant).clip(1)) ** 0.5,
        )
        return np.concatenate(np.broadcast_arrays(*residuals), axis=-1)

    def build_problem(self) -> Problem:
        rows = np.arange(len(self.outputs))
        measurements = Measurements(np.zeros(len(rows)), np.eye(len(rows)), np.empty((len(rows), 0)))
        block = Block(
            "curve", rows, Predictor.from_outputs(self, rows), GaussianLikelihood.from_measurements(measurements, {})
        )
        priors = {name: entry.prior for name, entry in self.form.coefficients.items()}
        return Problem(tuple(Parameter(name, name, priors.get(name, Prior(0, 1))) for name in self.inputs), (block,))


@limit_blas_threads()
def fit_curve(form: str, energies: Array, seed: int, mean: Array, covariance: Array) -> tuple[Array, float, int]:
    """Return draws of coefficients and scatters, and chi2 and ndf without scatter, from T and mu_B (energies, 2)."""
    is_measured = np.diagonal(covariance, axis1=1, axis2=2) > MIN_VARIANCE  # false for a failed fit too, which is NaN
    if missing := [f"{energy:g} GeV" for energy in energies[np.isnan(mean).any(axis=1)]]:
        issue_fit_warning("The curve leaves out energies that have no fit.", missing)
    if is_measured[:, 0].sum() < 3 or is_measured[:, 1].sum() < 2:
        raise InputError("A freeze-out curve needs a fitted T at three energies or more, and mu_B at two.")
    smooth, scattered = (_CurveResiduals(FORMS[form], energies, mean, covariance, flag) for flag in (False, True))
    problem = smooth.build_problem()
    best = problem.transform.from_search(find_modes(problem, np.random.default_rng(0)).u[0, :1])
    sampling = SamplingOptions(ess=DRAW_COUNT)
    draws, converged = sample_problem(scattered.build_problem(), sampling, np.random.SeedSequence(seed))
    if not converged:
        issue_fit_warning("The freeze-out curve did not converge.", ["Add energies, or try the other form."])
    draws = thin_draws(draws, DRAW_COUNT)
    draws[:, -2:] = np.transpose(list(map(Scatter.compute_quantile, SCATTERS.values(), draws.T[-2:])))
    return draws, float((smooth(best) ** 2).sum()), int(is_measured.sum()) - len(smooth.inputs)
