"""The inference problem: parameters with priors, and independent blocks of data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices
from hrgx.stats.likelihoods.base import Likelihood
from hrgx.stats.parameters import Parameter
from hrgx.stats.predictor import Predictor
from hrgx.stats.priors import Prior
from hrgx.stats.transform import Transform

_MIN_TILT_RATIO = 0.85  # a tilt is constant below this, where extrapolating its power would favour low values


def find_connected_groups(count: int, links: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return the sorted groups into which `links`, each a list of distinct connected indices, join 0 to `count` - 1."""
    if any(len(link) == count for link in links):  # the usual case, which need not wait 0.1 s for the import
        return [list(range(count))]
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(count))
    for link in links:
        for index in link[1:]:
            groups.merge(link[0], index)
    return sorted(map(sorted, groups.subsets()))


class Block(NamedTuple):
    """Data whose errors are independent of all other blocks. `rows` are their indices among the fit's data."""

    name: str
    rows: Indices
    predictor: Predictor
    likelihood: Likelihood

    @property
    def parameter_indices(self) -> set[int]:
        input_maps = (self.predictor.inputs, self.predictor.radius, *self.likelihood.nuisance.values())
        return set().union(*(input_map.parameter_indices for input_map in input_maps))

    def reindex_parameters(self, new_indices: Indices) -> "Block":
        nuisance = {name: source.reindex_parameters(new_indices) for name, source in self.likelihood.nuisance.items()}
        predictor = self.predictor.reindex_parameters(new_indices)
        return Block(self.name, self.rows, predictor, replace(self.likelihood, nuisance=nuisance))

    def compute_residuals(self, theta: Array, soft: bool = False) -> tuple[Array, Array | float]:
        if soft:
            return self.likelihood.compute_residuals(theta, self.predictor(theta), soft=True)
        return self.likelihood.compute_residuals(theta, *self.predictor.compute_distribution(theta))


@dataclass(frozen=True, eq=False)
class Problem:
    """A posterior. Methods take points `theta` (..., n, parameters) and return one value, or row, per point.

    A stacked problem holds many fits that differ only in their measured values; its points are (fits, n, parameters).
    """

    parameters: tuple[Parameter, ...]
    blocks: tuple[Block, ...]

    @property
    def labels(self) -> list[str]:
        return [parameter.label for parameter in self.parameters]

    @property
    def rows(self) -> Indices:
        return np.concatenate([block.rows for block in self.blocks])

    @cached_property
    def transform(self) -> Transform:
        return Transform(self.parameters)

    @cached_property
    def bounds(self) -> Array:
        """(2, parameters): the lower and upper bounds of the priors."""
        return np.array([(parameter.prior.low, parameter.prior.high) for parameter in self.parameters]).T

    @cached_property
    def non_flat_indices(self) -> list[int]:
        return [index for index, parameter in enumerate(self.parameters) if not parameter.prior.is_flat]

    @cached_property
    def penalised_indices(self) -> list[int]:
        """The parameters whose priors add -2 log density to the cost of a minimisation."""
        return [index for index, parameter in enumerate(self.parameters) if not parameter.prior.is_range]

    @cached_property
    def _non_flat_groups(self) -> dict[Prior, list[int]]:
        groups: dict[Prior, list[int]] = {}
        for index in self.non_flat_indices:
            groups.setdefault(self.parameters[index].prior, []).append(index)
        return groups

    @cached_property
    def _tilts(self) -> tuple[list[int], Array, Array] | None:
        tilts = {index: parameter.tilt for index, parameter in enumerate(self.parameters) if parameter.tilt}
        exponents, pivots = np.reshape(list(tilts.values()), (-1, 2)).T
        return (list(tilts), exponents, pivots) if tilts else None

    @cached_property
    def _flat_log_prior(self) -> float:
        return -float(np.log(np.delete(self.bounds[1] - self.bounds[0], self.non_flat_indices)).sum())

    @property
    def rank(self) -> int:
        """The number of independent data."""
        return sum(block.likelihood.rank for block in self.blocks)

    @property
    def ndf(self) -> int:
        return self.rank - sum(not parameter.is_nuisance for parameter in self.parameters)

    @cached_property
    def log_norm(self) -> Array:
        return np.sum([block.likelihood.log_norm for block in self.blocks], axis=0)

    def select_fits(self, fit_indices: Indices) -> "Problem":
        """Index the fits of a stacked problem. A problem that is not stacked serves for every index."""
        if self.log_norm.ndim == 1:
            return self
        blocks = (block._replace(likelihood=block.likelihood.select_fits(fit_indices)) for block in self.blocks)
        return Problem(self.parameters, tuple(blocks))

    def marginalise_rows(self, rows: Sequence[int]) -> "Problem":
        """Integrate out the data at `rows`. The parameters and the errors of the other data are unchanged."""
        blocks = list(self.blocks)
        for index, block in enumerate(blocks):
            if (is_removed := np.isin(block.rows, rows)).any():
                blocks[index] = block._replace(likelihood=block.likelihood.marginalise_data(is_removed))
        return Problem(self.parameters, tuple(blocks))

    def compute_residuals(self, theta: Array, soft: bool = False) -> tuple[Array, Array | float]:
        """Return the residuals of all blocks, and the sum of their log-determinants."""
        if len(self.blocks) == 1:
            return self.blocks[0].compute_residuals(theta, soft)
        residuals, log_determinants = zip(*(block.compute_residuals(theta, soft) for block in self.blocks), strict=True)
        return np.concatenate(residuals, axis=-1), sum(log_determinants)

    def compute_block_chi2(self, theta: Array) -> Array:
        """Return (..., n, blocks)."""
        return np.stack([(block.compute_residuals(theta)[0] ** 2).sum(-1) for block in self.blocks], axis=-1)

    def compute_conditional(self, theta: Array) -> tuple[Array, Array]:
        """Return the pull and the log density of the datum at each of `rows`, given all the others."""
        pairs = [b.likelihood.compute_conditional(theta, *b.predictor.compute_distribution(theta)) for b in self.blocks]
        pulls, log_densities = zip(*pairs, strict=True)
        return np.concatenate(pulls, axis=-1), np.concatenate(log_densities, axis=-1)

    def draw_nuisance_noise(self, theta: Array, values: Array, rng: np.random.Generator) -> Array | float:
        # sigma_m is common to all blocks.
        return self.blocks[0].likelihood.draw_nuisance_noise(theta, values, rng)

    def compute_log_likelihood(self, theta: Array) -> Array:
        """Return the normalised log-likelihood, -inf where the model is undefined."""
        residuals, log_determinant = self.compute_residuals(theta)
        with np.errstate(over="ignore", invalid="ignore"):
            value = self.log_norm - (np.vecdot(residuals, residuals) + log_determinant) / 2
        return np.where(np.isnan(value), -np.inf, value)

    def compute_log_prior(self, theta: Array) -> Array:
        is_inside = ((theta >= self.bounds[0]) & (theta <= self.bounds[1])).all(-1)
        terms = (prior.compute_log_density(theta[..., group]).sum(-1) for prior, group in self._non_flat_groups.items())
        return np.where(is_inside, self._flat_log_prior + sum(terms) + self.compute_log_tilt(theta), -np.inf)

    def compute_log_tilt(self, theta: Array) -> Array | float:
        if self._tilts is None:
            return 0.0
        indices, exponents, pivots = self._tilts
        return np.log((theta[..., indices] / pivots).clip(_MIN_TILT_RATIO)) @ exponents

    def compute_log_prob(self, theta: Array) -> Array:
        """Return log-prior plus log-likelihood at (n, parameters). The model is not evaluated outside the priors."""
        value = self.compute_log_prior(theta)
        is_inside = np.isfinite(value)
        if is_inside.all():
            return value + self.compute_log_likelihood(theta)
        value[~is_inside] = -np.inf
        if is_inside.any():
            value[is_inside] += self.compute_log_likelihood(theta[is_inside])
        return value

    def compute_prior_quantiles(self, levels: Array) -> Array:
        """Return the points at the prior quantiles `levels` (..., parameters). Uniform levels give prior draws."""
        columns = [entry.prior.compute_quantile(levels[..., index]) for index, entry in enumerate(self.parameters)]
        return np.stack(columns, axis=-1)

    def split_independent(self) -> list[tuple[Indices, "Problem"]]:
        """Return the independent subproblems, each with the indices of its parameters in this problem."""
        used = [block.parameter_indices for block in self.blocks]
        links = [[b for b, indices in enumerate(used) if index in indices] for index in range(len(self.parameters))]
        # A block without free parameters only adds a constant, so it joins the first subproblem.
        links.append([b for b, indices in enumerate(used) if not indices] + [list(map(bool, used)).index(True)])
        subproblems = []
        for group in find_connected_groups(len(self.blocks), links):
            indices = np.array(sorted(set().union(*(used[b] for b in group))))
            new_indices = np.zeros(len(self.parameters), np.intp)
            new_indices[indices] = np.arange(len(indices))
            blocks = tuple(self.blocks[b].reindex_parameters(new_indices) for b in group)
            subproblems.append((indices, Problem(tuple(self.parameters[index] for index in indices), blocks)))
        return subproblems
