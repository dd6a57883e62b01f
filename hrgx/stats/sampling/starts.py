"""Starting points that are more dispersed than the posterior, found without any sampling."""

import numpy as np

from hrgx.arrays import Array
from hrgx.stats.optimize import MAX_SAMPLED_COST_GAP, Perturbation, minimise_cost
from hrgx.stats.problem import Problem

_NOISE_SCALE = 1.3  # of the perturbation of the data, in standard deviations
_CENTRE_SCALE = 2.0  # of the pull toward a draw from the prior


def draw_dispersed_starts(problem: Problem, modes: Array, count: int, rng: np.random.Generator) -> Array:
    """Return parameters (up to `count`, d) by randomised maximum likelihood (Oliver, He and Reynolds 1996).

    Each is the best fit to its own noisy copy of the data, pulled toward its own draw from the prior. So they spread
    along every valley as far as the prior allows. Half of the searches start at `modes` (n, d), given in search
    coordinates, and half in the prior, where they can find a mode that the others lack.
    """
    transform, dimension = problem.transform, modes.shape[1]
    centres = transform.to_search(problem.compute_prior_quantiles(rng.uniform(0.002, 0.998, (count, dimension))))
    starts = modes[np.arange(count) % len(modes)]
    pulled = starts + _CENTRE_SCALE * (centres - starts)
    # Parameters of one name start equal, so the probability of a valid point does not fall with the number of bins.
    names = [parameter.name for parameter in problem.parameters]
    searches = centres[count // 2 :, [names.index(name) for name in names]]
    starts[count // 2 :] = minimise_cost(problem, searches, soft=True, tolerance=1.0).u
    # Noise in the data does not spread a nuisance parameter, so most searches hold it on a grid over its prior.
    is_nuisance = np.array([parameter.is_nuisance for parameter in problem.parameters])
    frozen = is_nuisance & (np.arange(count) % 4 > 0)[:, None]
    bounds = transform.to_unconstrained(
        problem.compute_prior_quantiles(np.repeat([[0.03], [0.995]], dimension, axis=1))
    )
    grid = rng.permuted(np.linspace(bounds[0], bounds[1], count), axis=0)
    starts = np.where(frozen, transform.constrain_search(grid, np.ones(dimension, bool))[0], starts)
    perturbation = Perturbation(_NOISE_SCALE * rng.standard_normal((count, problem.rank)), pulled)
    minima = minimise_cost(problem, starts, frozen=frozen, tolerance=0.5, perturbation=perturbation)
    theta = transform.from_search(minima.u)
    theta = theta.clip(*problem.bounds)
    cost = -2 * problem.compute_log_likelihood(np.concatenate([transform.from_search(modes), theta]))
    max_gap = MAX_SAMPLED_COST_GAP + 3 * _NOISE_SCALE**2 * dimension
    return theta[cost[len(modes) :] < cost[: len(modes)].min() + max_gap]
