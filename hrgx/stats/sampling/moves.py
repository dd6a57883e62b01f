"""emcee moves that advance several independent ensembles in one model call."""

import numpy as np
from emcee import State
from emcee.model import Model
from emcee.moves import Move

from hrgx.arrays import Array, Indices, Mask
from hrgx.stats.sampling.chain import Chain
from hrgx.stats.sampling.proposal import Proposal

_MAX_BATCH_POINTS = 4096
_HIGH_LOG_WEIGHT = 2.0  # above the median in the posterior


def _apply_metropolis(
    model: Model, state: State, walkers: Indices, proposed: Chain | Array, log_ratio: Array | float
) -> Mask:
    """Accept or reject in place. emcee's routines loop over the walkers, which costs more than the model."""
    x, log_prob, blobs = proposed if isinstance(proposed, Chain) else (proposed, *model.log_prob_fn(proposed))
    with np.errstate(invalid="ignore"):
        accepted = -model.random.standard_exponential(len(walkers)) < log_prob - state.log_prob[walkers] + log_ratio
    moved = walkers[accepted]
    state.coords[moved], state.log_prob[moved], state.blobs[moved] = x[accepted], log_prob[accepted], blobs[accepted]
    return accepted


class DifferentialEvolutionMove(Move):
    """A step along the difference of two walkers in the other half of the same ensemble (ter Braak 2006)."""

    def __init__(self, ensemble_count: int) -> None:
        self.ensemble_count = ensemble_count

    def propose(self, model: Model, state: State) -> tuple[State, Mask]:
        rng, (walker_count, dimension) = model.random, state.coords.shape
        ensembles = np.arange(walker_count).reshape(self.ensemble_count, -1)
        halves = np.array_split(ensembles[:, rng.permutation(ensembles.shape[1])], 2, axis=1)
        accepted = np.zeros(walker_count, bool)
        for active, complement in (halves, halves[::-1]):
            first = rng.randint(complement.shape[1], size=active.shape)
            second = (first + rng.randint(1, complement.shape[1], size=active.shape)) % complement.shape[1]
            head, tail = (state.coords[np.take_along_axis(complement, index, 1).ravel()] for index in (first, second))
            # Short steps follow a curved posterior, and the full difference jumps between modes.
            scale = 2.38 / np.sqrt(2 * dimension) * np.exp(rng.uniform(-1.2, 0.3, active.size))
            scale[rng.random(active.size) < 0.05] = 1
            walkers = active.ravel()
            proposed = state.coords[walkers] + scale[:, None] * (head - tail)
            accepted[walkers] = _apply_metropolis(model, state, walkers, proposed, 0.0)
        return state, accepted


class LocalMove(Move):
    """A Student-t Crank-Nicolson step about one component of the mixture (Grumitt et al., arXiv:2407.07781).

    The component is drawn with its probability at the walker, so the step is reversible with respect to the mixture.
    """

    def __init__(self, proposal: Proposal, step_size: float, rng: np.random.Generator) -> None:
        self.proposal, self.step_size, self.rng = proposal, step_size, rng

    def move_walkers(self, model: Model, state: State, walkers: Indices, min_log_weight: float) -> tuple[Mask, Array]:
        """Return which `walkers` moved, and the mixture's log density at each. No move goes below `min_log_weight`."""
        mixture, rng, x = self.proposal.mixture, self.rng, state.coords[walkers]
        (count, dimension), distances, degrees = x.shape, mixture.compute_distances(x), mixture.degrees_of_freedom
        log_density, probabilities = mixture.compute_responsibilities(distances)
        components = (np.cumsum(probabilities[:, :-1], axis=1) < rng.random((count, 1))).sum(axis=1)
        scale = np.sqrt((degrees + distances[np.arange(count), components]) / rng.chisquare(degrees + dimension, count))
        noise = mixture.scale_noise(components, self.step_size * scale[:, None] * rng.standard_normal(x.shape))
        mean = mixture.mean[components]
        proposed = Chain.from_x(self.proposal.space, mean + np.sqrt(1 - self.step_size**2) * (x - mean) + noise)
        new_log_density = mixture.compute_log_density(proposed.x)
        is_allowed = proposed.log_prob - new_log_density > min_log_weight
        log_ratio = np.where(is_allowed, log_density - new_log_density, -np.inf)
        accepted = _apply_metropolis(model, state, walkers, proposed, log_ratio)
        return accepted, np.where(accepted, new_log_density, log_density)

    def propose(self, model: Model, state: State) -> tuple[State, Mask]:
        return state, self.move_walkers(model, state, np.arange(len(state.coords)), -np.inf)[0]


class IndependentMove(Move):
    """A draw from the mixture of `proposal`, whatever the walker's position.

    Such draws can be evaluated ahead, so about `step_count` steps take only a few calls of the model.

    They rarely replace a walker whose weight, posterior over mixture, is high. If the proposal is poor, such walkers
    also take a step of `local_move`. That step must end at a high weight too, so that it preserves the posterior.
    """

    def __init__(self, local_move: LocalMove, step_count: float) -> None:
        self.local_move, self.remaining_steps = local_move, step_count
        self.proposal, self.rng = local_move.proposal, local_move.rng
        self._queue: list[tuple[Chain, Array]] = []
        self._coords = self._log_density = np.empty(0)

    def _fill_queue(self, walker_count: int) -> None:
        mixture, space = self.proposal.mixture, self.proposal.space
        step_count = int(max(min(self.remaining_steps, _MAX_BATCH_POINTS / walker_count), 1))
        x = mixture.draw_inside(space, step_count * walker_count, self.rng)
        log_density = mixture.compute_log_density(x).reshape(step_count, -1)
        draws = Chain.from_x(space, x.reshape(step_count, walker_count, -1))
        self._queue = [(Chain(*arrays), density) for *arrays, density in zip(*draws, log_density, strict=True)]
        self.remaining_steps -= step_count

    def propose(self, model: Model, state: State) -> tuple[State, Mask]:
        if not self._queue:
            self._fill_queue(len(state.coords))
        if not np.array_equal(self._coords, state.coords):  # another move ran
            self._log_density = self.proposal.mixture.compute_log_density(state.coords)
        proposed, log_density = self._queue.pop()
        accepted = _apply_metropolis(
            model, state, np.arange(len(log_density)), proposed, self._log_density - log_density
        )
        self._log_density = np.where(accepted, log_density, self._log_density)
        threshold = self.proposal.median_log_weight + _HIGH_LOG_WEIGHT if self.proposal.is_poor else np.inf
        if len(walkers := np.flatnonzero(state.log_prob - self._log_density > threshold)):
            self._log_density[walkers] = self.local_move.move_walkers(model, state, walkers, threshold)[1]
        self._coords = state.coords.copy()
        return state, accepted
