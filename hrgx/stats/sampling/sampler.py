"""Runs emcee on a problem: adapts a proposal, tests it on new starting points, and samples with it frozen.

Adaptation can hide a tail: walkers leave it, the proposal forgets it, and R-hat sees nothing. So after the adaptation,
half of the walkers restart from a new search of the whole prior. If they settle where the proposal is thin, it gains
components there, and is then frozen. A frozen, reversible move that lets walkers leave a region also lets them enter it
at the right rate. So the run has converged if no walker stays behind, both halves agree, and the new components hold
next to none of the posterior. Otherwise all of this is repeated with new points.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.checkpoint import CheckpointStore
from hrgx.stats.optimize import MAX_SAMPLED_COST_GAP, Minima, find_modes
from hrgx.stats.problem import Problem
from hrgx.stats.sampling import diagnostics
from hrgx.stats.sampling.chain import Assessment, Chain, concatenate_chains
from hrgx.stats.sampling.options import SamplingOptions
from hrgx.stats.sampling.proposal import Proposal
from hrgx.stats.sampling.space import SamplingSpace
from hrgx.stats.sampling.starts import draw_dispersed_starts

BURN_IN_SEGMENTS = 16
_ADAPTATION_SEGMENTS = 8  # half of the walkers restart after these
_SETTLING_SEGMENTS = 3  # the proposal is frozen after these more
_PRODUCTION_SEGMENT_DRAWS = 64
_SEARCH_COUNT = 32  # optimisations in each search of the prior
_TARGET_LOCAL_ACCEPTANCE = 0.4
_MAX_IDLE_ROUNDS = 2  # the adaptation bounds after so many rounds in a row have added no component
_MIN_REPLACEMENTS = 50  # of the typical walker, before a fault counts
_MIN_POOR_STEPS_PER_ESS = 0.375
_MAX_NEW_MASS = 0.02  # of the posterior, where only the components from the second search have any density


class SamplerRun(NamedTuple):
    """A completed run."""

    space: SamplingSpace
    production: Chain
    burn_in: Chain
    burn_in_step: Array
    step_count: int
    step_size: float
    autocorrelation_time: Array
    assessment: Assessment


@dataclass(eq=False)
class Sampler:
    """One run. It is a fixed sequence of seeded segments, so a checkpoint need only store their outputs."""

    problem: Problem
    minima: Minima
    options: SamplingOptions
    seed: np.random.SeedSequence
    store: CheckpointStore = field(default_factory=CheckpointStore)
    report_progress: Callable[[int], object] = int
    step_size: float = 0.6  # of the local steps
    proposal: Proposal = field(init=False)
    segment_count: int = 0

    def __post_init__(self) -> None:
        self.modes = select_modes(self.minima)
        self.space = SamplingSpace(self.problem, self.modes[0])

    def spawn_generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed.spawn(1)[0])

    @property
    def independent_fraction(self) -> float:
        """The fraction of the steps that are independent draws. Local moves take over if few of those are accepted."""
        return float(np.clip(1 - 0.03 / max(self.proposal.acceptance_rate, 1e-9), 0.2, 0.92))

    def run_segment(self, previous: Chain, draws: int, thin: int, is_local: bool = False) -> Chain:
        """Continue from the last step of `previous`, with all moves or only the local one."""
        import emcee

        from hrgx.stats.sampling.moves import DifferentialEvolutionMove, IndependentMove, LocalMove

        rng, compute_log_prob, fraction = self.spawn_generator(), self.space.compute_log_prob, self.independent_fraction

        def sample_segment() -> dict[str, Array]:
            local_move = LocalMove(self.proposal, self.step_size, rng)
            moves: list[tuple[emcee.moves.Move, float]] = [(local_move, 0.8 * (1 - fraction))]
            if not is_local:
                moves.append((DifferentialEvolutionMove(self.options.ensembles), 0.2 * (1 - fraction)))
                moves.append((IndependentMove(local_move, fraction * draws * thin), fraction))
            sampler = emcee.EnsembleSampler(*previous.x.shape[1:], compute_log_prob, moves=moves, vectorize=True)
            sampler.log_prob_fn = compute_log_prob  # emcee's wrapper prints a traceback, even on Ctrl-C
            random_state = np.random.RandomState(rng.integers(2**32)).get_state()
            start = emcee.State(*(array[-1] for array in previous), random_state=random_state, copy=True)
            chain = Chain(*(np.empty((draws, *array.shape[1:])) for array in previous))
            states = sampler.sample(start, iterations=draws, thin_by=thin, store=False, skip_initial_state_check=True)
            for index, state in enumerate(states):
                chain.x[index], chain.log_prob[index], chain.blobs[index] = state.coords, state.log_prob, state.blobs
                self.report_progress(thin)
            return chain._asdict()

        self.segment_count += 1
        return Chain(**self.store.load_or_compute(f"segment-{self.segment_count}", sample_segment))

    def run_production(self, previous: Chain, draws: int, thin: int) -> Chain:
        segments = [previous]
        for offset in range(0, draws, _PRODUCTION_SEGMENT_DRAWS):
            segments.append(self.run_segment(segments[-1], min(_PRODUCTION_SEGMENT_DRAWS, draws - offset), thin))
        return concatenate_chains(segments[1:])

    def _place_walkers(self, theta: Array, count: int) -> Chain:
        """Return `count` walkers at those of the points `theta` that have any probability, else at the best mode."""
        points = Chain.from_theta(
            self.space, np.concatenate([theta, self.problem.transform.from_search(self.modes[:1])])[None]
        )
        valid = np.flatnonzero(np.isfinite(points.log_prob[0, :-1]))
        return points.select_walkers(np.resize(valid, count) if len(valid) else np.full(count, -1))

    def _search_prior(self, count: int) -> Chain:
        theta = draw_dispersed_starts(self.problem, self.modes, _SEARCH_COUNT, self.spawn_generator())
        return self._place_walkers(theta, count)

    def adapt_proposal(self, walkers: Chain, step_counts: list[int]) -> list[Chain]:
        """Run a segment of each of `step_counts`, each after a round of adaptation. Return the last step of each."""
        snapshots, idle_count = [walkers], 0
        for step_count in step_counts:
            x, log_prob, _ = snapshots[-1].select_steps([-1])
            for _ in range(3 if self.proposal.is_poor and len(snapshots) > 3 else 1):
                if idle_count < _MAX_IDLE_ROUNDS:
                    idle_count = 0 if self.proposal.adapt_mixture(x[0], log_prob[0]) else idle_count + 1
            # Local steps carry each walker to the bulk of its own region, which shows whether the proposal covers that.
            snapshots.append(segment := self.run_segment(snapshots[-1], 1, step_count, is_local=True))
            acceptance_rate = 1 - np.mean(segment.log_prob == log_prob) ** (1 / step_count)
            self.step_size = np.clip(
                self.step_size * np.exp(1.5 * (acceptance_rate - _TARGET_LOCAL_ACCEPTANCE)), 0.02, 0.7
            )
        return snapshots[1:]

    def _run_burn_in(self, start: Chain, effort: int) -> tuple[Chain, Array, int]:
        """Return `start` and the last step of each segment, their step numbers, and the number of new components."""
        options, proposal, count = self.options, self.proposal, self.options.walkers // 2
        steps = np.diff(
            np.linspace(0, options.burn_in or BURN_IN_SEGMENTS * effort, BURN_IN_SEGMENTS + 1).round()
        ).astype(int)
        snapshots = [start, *self.adapt_proposal(start, steps[:_ADAPTATION_SEGMENTS].tolist())]
        if not options.burn_in:  # a few times the interval at which a walker is replaced
            fraction = self.independent_fraction
            rate = (
                fraction * proposal.acceptance_rate + (1 - fraction) * _TARGET_LOCAL_ACCEPTANCE * self.step_size**2 / 2
            )
            steps[_ADAPTATION_SEGMENTS:] = effort * round(1 / max(float(rate), 0.005))
        # Importance sampling weighs distant modes long before walkers have spread between them.
        resampled = Chain.from_x(
            self.space, np.resize(proposal.samples, (1, options.walkers - count, start.x.shape[-1]))
        )
        segment, new_count = concatenate_chains([resampled, self._search_prior(count)], axis=1), 0
        for index, step_count in enumerate(steps[_ADAPTATION_SEGMENTS:].tolist()):
            if index == _SETTLING_SEGMENTS:
                x = segment.x[-1]
                new_count = proposal.cover_points(x, proposal.compute_log_weights(x, segment.log_prob[-1]), count // 2)
                proposal.fit_weights(x)
            snapshots.append(segment := self.run_segment(segment, 1, step_count))
        return concatenate_chains(snapshots), np.cumsum([0, *steps]), new_count

    def _assess_chain(self, chain: Chain, production: Chain, new_count: int) -> Assessment:
        assessment, mixture = Assessment.from_chain(chain, production, self.options.ensembles), self.proposal.mixture
        if new_count:
            probabilities = mixture.compute_responsibilities(
                mixture.compute_distances(diagnostics.thin_draws(production.x, 1000))
            )[1]
            if (mass := np.mean(probabilities[:, -new_count:].sum(axis=1) > 0.99)) > _MAX_NEW_MASS:
                fault = f"a second search of the prior found {mass:.0%} of the posterior that the first had missed"
                return assessment._replace(faults=(*assessment.faults, fault))
        return assessment

    def _sample_frozen(
        self, burn_in: Chain, new_count: int, max_steps: int, effort: int
    ) -> tuple[Chain, Chain, int, Assessment]:
        """Sample until the targets are met, or the proposal needs more adaptation.

        Return the chain, its kept steps, its thinning and its assessment.
        """
        options, draws = self.options, self.options.draw_count
        thin = (options.steps or draws) // draws
        chain = self.run_production(burn_in, draws, thin)
        while True:
            stride, step_count = len(chain.x) // draws, len(chain.x) * thin
            production = chain.select_steps(slice(stride - 1, None, stride))
            assessment = self._assess_chain(chain, production, new_count)
            shortfall = assessment.compute_shortfall(options.ess)
            is_final = options.steps or step_count + 2 * draws * thin > max_steps
            # Some walkers look stuck by chance until the typical one has been replaced many times.
            replacement_count = step_count * max(self.proposal.acceptance_rate, 0.02)
            is_faulty = assessment.faults and replacement_count > _MIN_REPLACEMENTS * effort
            # Under a poor proposal, a short run may meet its targets before walkers have entered the thin regions.
            is_short = self.proposal.is_poor and step_count < _MIN_POOR_STEPS_PER_ESS * options.ess
            if is_final or is_faulty or not (is_short or assessment.list_failures(options.ess)):
                return chain, production, thin, assessment
            target_steps = step_count * np.clip(1.1 * shortfall, 2 if assessment.faults else 1.2, 3)
            while len(chain.x) * thin < target_steps and (len(chain.x) + 2 * draws) * thin <= max_steps:
                chain = concatenate_chains([chain, self.run_production(chain, draws, thin)])
                if len(chain.x) == 8 * draws:  # thin the stored chain to bound the memory
                    chain, thin = chain.select_steps(slice(1, None, 2)), 2 * thin

    def _cover_chain(self, chain: Chain) -> None:
        """Add components at the points of `chain` that the proposal covers worst."""
        points = diagnostics.thin_draws(np.concatenate([chain.x, chain.log_prob[..., None]], axis=-1), 4096)
        self.proposal.cover_points(points[:, :-1], self.proposal.compute_log_weights(points[:, :-1], points[:, -1]), 32)
        self.proposal.fit_weights(chain.x[-1])

    def extend_chain(self, chain: Chain, draws: int, thin: int) -> Chain:
        """Return `chain` with more `draws`, from a new proposal. The walkers continue from their last step."""
        modes, last_step = self.problem.transform.from_search(self.modes), chain.select_steps([-1])
        self.proposal = Proposal.from_points(
            self.space, modes, diagnostics.thin_draws(chain.x, 1024), self.spawn_generator()
        )
        self.adapt_proposal(last_step, [1] * _ADAPTATION_SEGMENTS)
        return concatenate_chains([chain, self.run_production(last_step, draws, thin)])

    def run_until_converged(self) -> SamplerRun:
        options, problem, effort = self.options, self.problem, 1
        start, remaining_steps = self._search_prior(options.walkers), options.max_steps
        mode_theta = problem.transform.from_search(self.modes)
        self.proposal = Proposal.from_points(self.space, mode_theta, start.x[0], self.spawn_generator())
        if options.start == "prior":
            levels = self.spawn_generator().uniform(size=start.x.shape[1:])
            start = self._place_walkers(problem.compute_prior_quantiles(levels), options.walkers)
        while True:
            burn_in, boundaries, new_count = self._run_burn_in(start, effort)
            chain, production, thin, assessment = self._sample_frozen(burn_in, new_count, remaining_steps, effort)
            step_count = len(chain.x) * thin
            remaining_steps -= step_count + (boundaries[-1] if effort > 1 else 0)
            is_exhausted = remaining_steps < 2 * (boundaries[-1] + options.draw_count * thin)
            if options.steps or is_exhausted or not assessment.list_failures(options.ess):
                time = thin * diagnostics.compute_autocorrelation_time(chain.theta)
                return SamplerRun(
                    self.space, production, burn_in, boundaries, step_count, self.step_size, time, assessment
                )
            self._cover_chain(chain)
            start, effort = chain.select_steps([-1]), effort + 1


def select_modes(minima: Minima) -> Array:
    """Return the modes of significant weight, in search coordinates."""
    return minima.u[minima.cost <= minima.cost[0] + MAX_SAMPLED_COST_GAP]


def sample_problem(problem: Problem, options: SamplingOptions, seed: np.random.SeedSequence) -> tuple[Array, bool]:
    """Return draws (walker, draw, parameters) of an auxiliary problem, and whether the run converged."""
    modes = find_modes(problem, np.random.default_rng(seed)).select_rows(0)
    run = Sampler(problem, modes, options, seed).run_until_converged()
    return run.production.theta.swapaxes(0, 1), not run.assessment.list_failures(options.ess)
