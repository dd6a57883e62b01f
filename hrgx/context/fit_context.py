"""One fit: its options, its data, and the problem that they define."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from hrgx.arrays import Array, Indices, Mask, split_batches
from hrgx.context.blocks import BlockPlan
from hrgx.context.measurements import (
    ErrorStructure,
    check_covariance,
    check_values,
    compute_pulls,
    find_limits,
    select_measurements,
)
from hrgx.context.offsets import OffsetFunction, compute_offset_loadings, compute_output_scale
from hrgx.context.options import FitOptions
from hrgx.context.plan import FitPlan, build_plan
from hrgx.context.prior_volume import compute_temperature_tilts
from hrgx.data.observations import Observations
from hrgx.errors import InputError, format_list
from hrgx.models.parameters import ParameterKey
from hrgx.response import Response
from hrgx.stats.likelihoods.base import Likelihood
from hrgx.stats.optimize import Minima, find_modes
from hrgx.stats.parameters import Tilt
from hrgx.stats.predictor import UNIT_VOLUME_RADIUS
from hrgx.stats.problem import Block, Problem


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


hash_hadron_list = lru_cache(maxsize=8)(hash_text)  # a hadron list is long, and common to many fits


@dataclass(frozen=True, eq=False)
class FitContext:
    """One fit or, if `observations` are stacked, a batch of fits that differ only in their measured values."""

    options: FitOptions
    observations: Observations
    label: str = ""  # identifies the fit in its sweep, and keys its random streams
    error: str | None = None  # why the fit cannot run
    responses: tuple[Response, ...] | None = None  # emulators that replace the response of each block

    def prefix_label(self, message: object) -> str:
        return f"{self.label}: {message}" if self.label else str(message)

    @cached_property
    def plan(self) -> FitPlan:
        return build_plan(self.options, self.observations.data, ErrorStructure.from_observations(self.observations))

    def build_likelihood(self, block: BlockPlan, indices: Indices | slice = slice(None)) -> Likelihood:
        """Return the likelihood of the data of `block` at `indices`."""
        measurements = select_measurements(self.observations, block.rows[indices], self.plan.is_positive)
        nuisance = self.plan.parameter_map.map_nuisance(self.options.nuisance_names)
        loadings = None
        if self.plan.offset_names and any(block.offset_names):
            loadings = compute_offset_loadings(block, self.plan.offset_names, None)
            if loadings is None:  # the members of a sum take their fractions from the minimum of chi2
                exact, modes = self.chi2_minima
                theta = self.expand_theta(exact, exact.get_best_theta(modes))
                loadings = compute_offset_loadings(block, self.plan.offset_names, theta)
        measurements = measurements._replace(
            volume_membership=block.volume_membership[indices],
            component_count=self.options.components,
            offset_loadings=None if loadings is None else loadings[indices],
        )
        return block.likelihood.from_measurements(measurements, nuisance)

    @cached_property
    def problem(self) -> Problem:
        blocks = []
        for index, block in enumerate(self.plan.blocks):
            predictor = replace(block.predictor, response=self.responses[index]) if self.responses else block.predictor
            blocks.append(Block(block.name, block.rows, predictor, self.build_likelihood(block)))
        tilts, parameters = self.find_prior_tilts(), self.plan.parameter_map.parameters
        return Problem(tuple(item._replace(tilt=tilts.get(key)) for key, item in parameters.items()), tuple(blocks))

    def find_prior_tilts(self) -> dict[ParameterKey, Tilt]:
        """Return the factors on the priors of a posterior with sigma_th and several bins; see `prior_volume`."""
        bins = {key.region.centrality for key in self.plan.keys} - {""}
        if len(bins) < 2 or not (self.options.model_error and self.plan.offset_names):
            return {}
        exact, modes = self.chi2_minima
        return compute_temperature_tilts(exact.problem, exact.plan.keys, exact.get_best_theta(modes)[0])

    @cached_property
    def chi2_minima(self) -> tuple["FitContext", list[Minima]]:
        """The fit without sigma_th, and its modes."""
        exact = self.drop_model_error()
        return exact, exact.find_modes(0)

    @cached_property
    def subproblems(self) -> list[tuple[Indices, Problem]]:
        """The independent factors of `problem`, each with the indices of its parameters."""
        problem = self.problem
        if len(problem.blocks) == 1 and len(problem.blocks[0].parameter_indices) == len(problem.parameters):
            return [(np.arange(len(problem.parameters)), problem)]
        return problem.split_independent()

    @cached_property
    def is_uncounted(self) -> Mask:
        """Which data add no degree of freedom: upper limits, and values derived from other data."""
        is_limit, is_derived = find_limits(self.observations), self.observations.is_derived
        return is_limit if is_derived is None else is_limit | is_derived

    @property
    def measurement_count(self) -> int:
        """The degrees of freedom of chi-squared at the true parameters."""
        return self.problem.rank - int(self.is_uncounted[self.problem.rows].sum())

    @property
    def ndf(self) -> int:
        return max(self.problem.ndf - self.problem.rank + self.measurement_count, 0)

    def add_model_error(self) -> Self:
        """Return the fit in which sigma_th is free, unless the user set it or the likelihood has none."""
        return replace(self, options=replace(self.options, model_error=True))

    def drop_model_error(self) -> Self:
        """Return the fit with sigma_th = 0, which defines chi2. If that differs, it uses the exact model."""
        if not self.plan.parameter_map.has_model_error:
            return self
        return replace(self, options=self.options.drop_model_error(), responses=None)

    def expand_theta(self, other: "FitContext", theta: Array) -> Array:
        """Map parameter vectors of `other`, which is this fit without sigma_th, to this fit with sigma_th = 0."""
        expanded = np.zeros((*theta.shape[:-1], len(self.plan.keys)))
        expanded[..., [self.plan.keys.index(key) for key in other.plan.keys]] = theta
        return expanded

    def check_data(self) -> None:
        """Raise InputError for an invalid value or error, and for a subproblem with fewer data than parameters."""
        likelihood = self.options.likelihood_type
        needs_logarithm = self.plan.is_positive & likelihood.is_logarithmic
        needs_logarithm[list(self.plan.binned_rows)] |= likelihood.marginalises_volume
        check_values(self.observations, needs_logarithm, allows_limits=not likelihood.marginalises_volume)
        for block in self.plan.blocks if self.observations.correlation is not None else ():
            check_covariance(self.observations, block.rows)
        for _, problem in self.drop_model_error().subproblems:
            if problem.ndf < 0:
                dependent = format_list(self.plan.dependent) if not self.options.is_as_tabulated else ""
                raise InputError(
                    f"{problem.rank} independent data cannot determine {problem.rank - problem.ndf} parameters "
                    f"({', '.join(problem.labels)}). Add data, use fixed=, or constrain the model."
                    + (dependent and f" These data follow from the others: {dependent}.")
                )

    def find_modes(self, seed: int) -> list[Minima]:
        """Return the modes (fits, modes) of each subproblem."""
        fit_count = len(np.atleast_2d(self.observations.value))
        return [find_modes(problem, np.random.default_rng(seed), fit_count) for _, problem in self.subproblems]

    def get_best_theta(self, modes: list[Minima]) -> Array:
        """Return (fits, parameters) at the best mode of each subproblem."""
        theta = np.empty((len(modes[0].u), len(self.plan.keys)))
        for (indices, problem), minima in zip(self.subproblems, modes, strict=True):
            theta[:, indices] = problem.transform.from_search(minima.u[:, 0])
        return theta.clip(*self.problem.bounds)

    def draw_offsets(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw the model's error (n, offset names) for each species, given `theta` (n, parameters) and the data."""
        offsets = np.zeros((len(theta), len(self.plan.offset_names)))
        for block in (block for block in self.problem.blocks if "sigma_th" in block.likelihood.nuisance):
            for batch in split_batches(len(theta)):
                offsets[batch] = block.likelihood.draw_offsets(theta[batch], block.predictor(theta[batch]), rng)
        return offsets

    def append_marginalised_radii(
        self, theta: Array, rng: np.random.Generator | None = None, get_offset: OffsetFunction | None = None
    ) -> Array:
        """Return full parameter vectors, with the best radii given `theta` or, with `rng`, conditional draws."""
        log_volumes = np.zeros((*theta.shape[:-1], len(self.plan.parameter_map.marginalised)))
        for block, plan in zip(self.problem.blocks, self.plan.blocks, strict=True):
            if plan.volume_membership.any():
                scale = get_offset and compute_output_scale(plan.offset_names, get_offset, theta.shape[:-1])
                log_volumes += block.likelihood.estimate_log_volumes(theta, block.predictor(theta, scale), rng)
        return np.concatenate([theta, UNIT_VOLUME_RADIUS * np.exp(log_volumes / 3)], axis=-1)

    def predict_data(self, full_theta: Array, get_offset: OffsetFunction | None = None) -> Array:
        """Return (..., data) for all data, fitted or not; NaN for those that the fit does not determine."""
        return self.plan.predict_data(self.observations.data, full_theta, get_offset=get_offset)

    def compute_pulls(self, predicted: Array) -> Array:
        """Return the pulls (..., data) of all data, fitted or not."""
        is_logarithmic = self.plan.is_positive & (not self.options.is_as_tabulated)
        return compute_pulls(
            select_measurements(self.observations, np.arange(predicted.shape[-1]), is_logarithmic), predicted
        )

    def compute_digest(self, probe_model: bool) -> str:
        """Return a hash of the label, options and data, which leaves out a model that cannot be serialised.

        With `probe_model`, the outcome of a mode search, which evaluates it many times, represents such a model.
        """
        observations, hadron_list = self.observations, self.options.hadron_list
        arrays: list[np.ndarray | None] = [
            observations.value,
            observations.stat,
            observations.sys,
            observations.correlation,
        ]
        arrays += [observations.stat_asymmetry, observations.sys_asymmetry, observations.confidence_level]
        arrays.append(observations.is_derived)
        if probe_model and not hadron_list:
            modes = (probe := replace(self)).find_modes(0)
            predictions = probe.predict_data(probe.append_marginalised_radii(probe.get_best_theta(modes)))
            arrays += [predictions, *(array for minima in modes for array in minima)]
        text = json.dumps([self.label, self.options.to_settings(), observations.data, hash_hadron_list(hadron_list)])
        return hash_text(text + "".join(hashlib.sha256(x.tobytes()).hexdigest() for x in arrays if x is not None))
