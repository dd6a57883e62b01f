"""Samples the posterior of one fit, and turns it into the variables of a result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.checkpoint import CheckpointStore
from hrgx.context.fit_context import FitContext
from hrgx.errors import InputError, format_list
from hrgx.fitting.best_fit import describe_best_fits, get_rejection_warning
from hrgx.fitting.emulated import EmulatorOption, emulate_fit, get_emulator_token
from hrgx.labels import build_variable
from hrgx.results.layout import Layout
from hrgx.results.records import OffsetRecord, PosteriorRecord
from hrgx.seeds import derive_generator, derive_seed, derive_seed_sequence
from hrgx.stats.optimize import Minima, minimise_cost
from hrgx.stats.sampling.chain import Chain
from hrgx.stats.sampling.diagnostics import compute_split_r_hat, diagnose_draws
from hrgx.stats.sampling.options import SamplingOptions
from hrgx.stats.sampling.sampler import BURN_IN_SEGMENTS, Sampler, SamplerRun
from hrgx.stats.sampling.space import SamplingSpace
from hrgx.sweeps.outputs import Field, FitOutput, get_fields
from hrgx.sweeps.runner import Progress

MAX_CHAIN_BYTES = 4 * 2**30  # for the working chain of one fit, and for the result of an eager sweep


def check_memory(layout: Layout, sampling: SamplingOptions, draw_count: int, fit_count: int) -> None:
    size = (
        8
        * sampling.walkers
        * draw_count
        * (len(layout.keys) + len(layout.offset_names) + 2)
        * max(fit_count, 2 if sampling.steps else 8)
    )
    if size > MAX_CHAIN_BYTES:
        raise InputError(
            f"The chains would need {size / 2**30:.1f} GB; the limit is {MAX_CHAIN_BYTES / 2**30:.0f} GB. Keep fewer "
            "draws, or chunk the data and stream the lazy result to a file with .hrgx.save."
        )


def get_posterior_fields(layout: Layout) -> dict[str, Field]:
    return get_fields(PosteriorRecord) | (get_fields(OffsetRecord) if layout.offset_names else {})


def build_sample_coords(layout: Layout, sampling: SamplingOptions, draw_count: int) -> dict[str, xr.Variable]:
    walkers = np.arange(sampling.walkers)
    coords = {
        "walker": build_variable("walker", walkers, "walker"),
        "chain": build_variable("walker", walkers // (sampling.walkers // sampling.ensembles), "independent ensemble"),
        "draw": build_variable("draw", np.arange(draw_count), "draw"),
        "burn_in_draw": build_variable("burn_in_draw", np.arange(BURN_IN_SEGMENTS + 1), "snapshot of the burn-in"),
    }
    coords["draw"].attrs["sampled_count"] = draw_count  # tells a sliced chain from a whole one
    if layout.offset_names:
        coords["offset_species"] = build_variable("offset_species", layout.offset_names, "species and its antiparticle")
    return coords


class Draws(NamedTuple):
    """Arrays over (walker, draw, ...)."""

    theta: Array
    log_prob: Array
    chi2: Array


def _convert_chain(space: SamplingSpace, chain: Chain) -> Draws:
    log_prob = chain.log_prob - space.compute_log_jacobian(chain.x, chain.theta)
    return Draws(chain.theta.swapaxes(0, 1), log_prob.T, chain.blobs[..., -1].T)


def _collect_prior_notes(fit: FitContext, layout: Layout, draws: Array, best: Array) -> Iterator[str]:
    """Report where the priors, not the data, shape `draws` (n, parameters) or their maximum `best`."""
    truncated, unconstrained = [], []
    for (key, parameter), values, peak in zip(fit.plan.parameter_map.parameters.items(), draws.T, best, strict=True):
        if key.name == "sigma_th":  # its prior is meant to matter
            continue
        prior, width = parameter.prior, np.ptp(np.quantile(values, [0.16, 0.84]))
        if width > 0.75 * np.ptp(prior.compute_quantile(np.array([0.16, 0.84]))):
            unconstrained.append(layout.get_label(key))
            continue
        for bound in (prior.low, prior.high) if prior.is_range else ():
            # A Gaussian truncated 2 sigma from its peak has about this fraction of its draws so close to the bound.
            if np.mean(abs(values - bound) < 0.1 * width) > 0.013 or abs(peak - bound) < 1e-4 * width:
                truncated.append(f"{layout.get_label(key)} ({bound:g})")
    exponent = next((parameter.tilt.exponent for parameter in fit.problem.parameters if parameter.tilt), 0)
    if abs(exponent) > 0.5:
        yield (
            f"The prior of T has the factor T^{exponent:.1f}, which cancels the preference for high T that flat priors "
            "on many bins have when sigma_th is free. To turn it off, give T a SciPy prior."
        )
    if truncated:
        yield f"The posterior leans on a bound of the prior: {format_list(truncated)}. Widen it if it is not physical."
    if unconstrained:
        yield f"The data hardly narrow the prior of {format_list(unconstrained)}. The values reflect that prior."


@dataclass(frozen=True, eq=False)
class Posterior:
    """A sampled fit. `modes` and `runs` are those of each subproblem."""

    fit: FitContext
    sampling: SamplingOptions
    modes: list[Minima]
    runs: Sequence[SamplerRun]
    emulator_notes: Sequence[str] = ()

    def _merge_parameters(self, arrays: Sequence[Array]) -> Array:
        """Join arrays (..., parameters) of the subproblems, in the parameter order of the fit."""
        order = np.argsort(np.concatenate([indices for indices, _ in self.fit.subproblems]))
        return np.concatenate(arrays, axis=-1)[..., order]

    def _merge_chains(self, chains: Sequence[Chain]) -> Draws:
        theta, log_prob, chi2 = zip(*map(_convert_chain, (run.space for run in self.runs), chains), strict=True)
        return Draws(self._merge_parameters(theta), np.sum(log_prob, axis=0), np.sum(chi2, axis=0))

    @cached_property
    def draws(self) -> Draws:
        return self._merge_chains([run.production for run in self.runs])

    @cached_property
    def convergence_failure(self) -> str:
        """The note for a run that has not converged; empty for one that has."""
        for run in self.runs:
            if failures := run.assessment.list_failures(self.sampling.ess):
                return (
                    f"Not converged after {run.step_count} steps: {'; '.join(failures)}. The intervals may be wrong. "
                    "Raise max_steps (or steps), or constrain the fit."
                )
        return ""

    @property
    def warning(self) -> str:
        return self.convergence_failure and self.fit.prefix_label(self.convergence_failure)

    def _find_best_theta(self) -> Array:
        """Return (1, parameters): the best mode, or the maximum near the best draw if the search missed that."""
        best = self.fit.get_best_theta(self.modes)
        for (indices, problem), minima, run in zip(self.fit.subproblems, self.modes, self.runs, strict=True):
            theta, log_prob, _ = _convert_chain(run.space, run.production.select_steps([-1]))
            start = theta[log_prob.argmax()]
            if (minimum := minimise_cost(problem, problem.transform.to_search(start))).cost[0] < minima.cost[0, 0]:
                best[:, indices] = problem.transform.from_search(minimum.u).clip(*problem.bounds)
        return best

    def build_output(self, layout: Layout, seed: int) -> FitOutput:
        """`seed` is for the draws of the model's offsets and of marginalised volumes."""
        fit, runs, ensembles, (theta, log_prob, chi2) = self.fit, self.runs, self.sampling.ensembles, self.draws
        free_count = theta.shape[-1]
        best, flat_theta = self._find_best_theta(), theta.reshape(-1, free_count)
        rng = derive_generator(seed, fit.label, "volumes")
        offsets = dict(zip(fit.plan.offset_names, fit.draw_offsets(flat_theta, rng).T, strict=True))
        full_theta = fit.append_marginalised_radii(flat_theta, rng, offsets.__getitem__ if offsets else None)
        reported = fit.plan.compute_reported(full_theta).reshape(*log_prob.shape, -1)
        derived_r_hat, derived_ess = diagnose_draws(reported[..., free_count:], ensembles)
        burn_in = self._merge_chains([run.burn_in for run in runs])

        def align_diagnostic(by_run: Sequence[Array | float], *of_derived: Array) -> Array:
            arrays = [
                np.broadcast_to(value, run.autocorrelation_time.shape) for value, run in zip(by_run, runs, strict=True)
            ]
            values = np.concatenate([self._merge_parameters(arrays), *of_derived])
            return layout.align_parameters(fit.plan.reported_keys[: len(values)], values)

        record = PosteriorRecord(
            log_prob=log_prob,
            sample_chi2=chi2,
            converged=not self.convergence_failure,
            r_hat=align_diagnostic([run.assessment.r_hat for run in runs], derived_r_hat),
            split_r_hat=layout.align_parameters(fit.plan.reported_keys, compute_split_r_hat(reported, ensembles)),
            ess=align_diagnostic([run.assessment.ess for run in runs], derived_ess),
            autocorrelation_time=align_diagnostic([run.autocorrelation_time for run in runs]),
            steps=align_diagnostic([run.step_count for run in runs]),
            reach=align_diagnostic([run.step_size for run in runs]),
            burn_in=layout.align_parameters(fit.plan.keys, np.moveaxis(burn_in.theta, -1, 0)),
            burn_in_chi2=burn_in.chi2,
            burn_in_step=np.array([run.burn_in_step for run in runs]).max(axis=0),
        )
        exact, minima = fit.chi2_minima if fit.plan.parameter_map.has_model_error else (fit, self.modes)
        (best_fit,) = describe_best_fits(fit, layout, best, exact, minima)
        notes = [self.convergence_failure, best_fit.notes, *_collect_prior_notes(fit, layout, flat_theta, best[0])]
        best_fit = replace(best_fit, notes="\n".join(filter(None, [*notes, *self.emulator_notes])))
        parameters = layout.split_by_name(fit.plan, np.moveaxis(reported, -1, 0))
        offset_draws = np.array([offsets.get(name, np.full(log_prob.size, np.nan)) for name in layout.offset_names])
        tilts = np.array([parameter.tilt or (np.nan, np.nan) for parameter in fit.problem.parameters])
        exponents, pivots = layout.align_parameters(fit.plan.keys, tilts).T
        offset_draws = offset_draws.reshape(len(layout.offset_names), *log_prob.shape)
        offset_records = [OffsetRecord(offset_draws, exponents, pivots)] if layout.offset_names else []
        warning = " ".join(filter(None, [self.convergence_failure, get_rejection_warning(best_fit)]))
        warning = warning and fit.prefix_label(warning)
        return FitOutput.from_records(record, best_fit, parameters, *offset_records, warning=warning)


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorSampler:
    """How to sample each fit of a sweep."""

    sampling: SamplingOptions
    seed: int
    emulator: EmulatorOption | None

    def __repr__(self) -> str:
        return f"PosteriorSampler({self.sampling}, {self.seed}, {get_emulator_token(self.emulator)})"

    def sample_fit(self, fit: FitContext, store: CheckpointStore, progress: Progress) -> Posterior:
        search_seed = derive_seed(self.seed, fit.label)
        modes = fit.find_modes(search_seed)
        notes: list[str] = []
        if self.emulator is not None:
            fit, modes, notes = emulate_fit(fit, modes, self.emulator, search_seed)
        runs = []
        for index, ((_, problem), minima) in enumerate(zip(fit.subproblems, modes, strict=True)):
            seed = derive_seed_sequence(self.seed, fit.label, problem.labels)
            sampler = Sampler(problem, minima.select_rows(0), self.sampling, seed, store / f"part-{index}", progress)
            runs.append(sampler.run_until_converged())
        return Posterior(fit, self.sampling, modes, runs, notes)
