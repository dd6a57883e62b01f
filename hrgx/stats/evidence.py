"""The evidence of a problem from posterior draws, by bridge sampling.

After Meng and Wong, Statistica Sinica 6 (1996) 831, with the error of Fruehwirth-Schnatter, Econom. J. 7 (2004) 143.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.stats.optimize import find_modes
from hrgx.stats.problem import Problem
from hrgx.stats.sampling.chain import Chain
from hrgx.stats.sampling.diagnostics import compute_autocorrelation_time, thin_draws
from hrgx.stats.sampling.proposal import Proposal
from hrgx.stats.sampling.sampler import select_modes
from hrgx.stats.sampling.space import SamplingSpace

_MIN_DRAWS_PER_PARAMETER = 10  # to adapt a proposal
_TRAINING_DRAWS = 512
_ADAPTATION_ROUNDS = 4


class Estimate(NamedTuple):
    """A log evidence and the variance of its Monte Carlo error."""

    value: float
    variance: float


def _solve_bridge(posterior_ratios: Array, proposal_ratios: Array, autocorrelation_time: float) -> Estimate:
    """The ratios are log(posterior / proposal) at correlated posterior draws and at independent proposal draws."""
    from scipy.optimize import brentq
    from scipy.special import expit

    log_odds = np.log(len(posterior_ratios) / autocorrelation_time / len(proposal_ratios))

    def compute_terms(log_z: float) -> tuple[Array, Array]:
        return expit(log_z - posterior_ratios - log_odds), expit(proposal_ratios - log_z + log_odds)

    def compute_imbalance(log_z: float) -> float:
        posterior_terms, proposal_terms = compute_terms(log_z)
        return posterior_terms.sum() / autocorrelation_time - proposal_terms.sum()

    upper_bound = max(posterior_ratios.max(), proposal_ratios.max()) + 500
    log_z = brentq(compute_imbalance, posterior_ratios.min() - 500, upper_bound)
    variances = [terms.var() / terms.mean() ** 2 / len(terms) for terms in compute_terms(log_z)]
    return Estimate(log_z, autocorrelation_time * variances[0] + variances[1])


def _average_weights(log_weights: Array) -> Estimate:
    weights = np.exp(log_weights - log_weights.max())
    return Estimate(log_weights.max() + np.log(weights.mean()), weights.var() / weights.mean() ** 2 / len(weights))


def estimate_log_evidence(
    problem: Problem, theta: Array, rng: Generator, evaluations: int, exact: bool = True
) -> Estimate:
    """Estimate from draws `theta` (walker, draw, parameters), with `evaluations` of the model besides the adaptation.

    The proposal is adapted with half of the walkers and bridged to the other half; using the same draws for both would
    bias the result low. Draws that are not `exact`, such as an emulator's, only serve to adapt the proposal, which is
    then importance-sampled. So do those of a posterior with several modes, whose weights then do not matter.
    """
    dimension, half = theta.shape[-1], len(theta) // 2
    if half * theta.shape[1] < (min_count := max(_MIN_DRAWS_PER_PARAMETER * dimension, 100)):
        raise InputError(f"The evidence needs at least {2 * min_count} draws, from two walkers or more.")
    modes = select_modes(find_modes(problem, rng).select_rows(0))
    space = SamplingSpace(problem, modes[0])
    training = Chain.from_theta(space, thin_draws(theta[:half], _TRAINING_DRAWS))
    training = Chain(*(array[np.isfinite(training.log_prob)] for array in training))
    proposal = Proposal.from_points(space, problem.transform.from_search(modes), training.x, rng)
    for _ in range(_ADAPTATION_ROUNDS):
        proposal.adapt_mixture(training.x, training.log_prob)
    use_bridge = exact and len(modes) == 1
    x = proposal.mixture.draw_points(evaluations // 2 if use_bridge else evaluations, rng)
    proposal_ratios = proposal.compute_log_weights(x, space.compute_log_prob(x)[0])
    if not use_bridge:
        return _average_weights(proposal_ratios)
    held_out = theta[half:].reshape(-1, dimension)
    stride = -(-len(held_out) // (evaluations // 2))
    draws = Chain.from_theta(space, held_out[::stride])
    ratios, time = (
        proposal.compute_log_weights(draws.x, draws.log_prob),
        compute_autocorrelation_time(theta.swapaxes(0, 1)),
    )
    return _solve_bridge(ratios[np.isfinite(ratios)], proposal_ratios, max(time.max() / stride, 1))
