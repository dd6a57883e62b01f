"""The stored steps of a run, and the verdict on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array, Indices, split_batches
from hrgx.stats.sampling import diagnostics
from hrgx.stats.sampling.space import SamplingSpace

_TAIL_ESS_FRACTION = 0.3  # of the target; the estimate is the least of many noisy ones


class Chain(NamedTuple):
    """Snapshots (step, walker, ...). `log_prob` is the density of the sampler's coordinates `x`."""

    x: Array
    log_prob: Array
    blobs: Array  # the parameters, then chi2

    @classmethod
    def from_x(cls, space: SamplingSpace, x: Array) -> "Chain":
        log_prob, blobs = space.compute_log_prob(x.reshape(-1, x.shape[-1]))
        return cls(x, log_prob.reshape(x.shape[:-1]), blobs.reshape(*x.shape[:-1], -1))

    @classmethod
    def from_theta(cls, space: SamplingSpace, theta: Array) -> "Chain":
        rows = theta.reshape(-1, theta.shape[-1])
        return cls.from_x(
            space, np.concatenate([space.to_x(rows[batch]) for batch in split_batches(len(rows))]).reshape(theta.shape)
        )

    @property
    def theta(self) -> Array:
        return self.blobs[..., :-1]

    def select_steps(self, steps: slice | list[int]) -> "Chain":
        return Chain(*(array[steps] for array in self))

    def select_walkers(self, walkers: slice | Indices) -> "Chain":
        return Chain(*(array[:, walkers] for array in self))


def concatenate_chains(chains: Sequence[Chain], axis: int = 0) -> Chain:
    return Chain(*(np.concatenate(arrays, axis) for arrays in zip(*chains, strict=True)))


class Assessment(NamedTuple):
    """The diagnostics of a chain. `faults` say why it is not a sample of the posterior, however long it is."""

    r_hat: Array
    ess: Array
    tail_ess: float
    faults: tuple[str, ...]

    @classmethod
    def from_chain(cls, chain: Chain, production: Chain, ensemble_count: int) -> "Assessment":
        """`production` are the steps of `chain` that the result keeps."""
        r_hat, ess = diagnostics.diagnose_draws(production.theta.swapaxes(0, 1), ensemble_count)
        statistics, faults = diagnostics.WalkerStatistics(chain.x), []
        if stuck_count := statistics.find_stuck_walkers().sum():
            faults.append(f"{stuck_count} walkers are stuck")
        if statistics.detect_start_dependence():
            faults.append("walkers with different starting points disagree")
        if statistics.detect_drift():
            faults.append("the walkers still drift")
        return cls(np.nan_to_num(r_hat, nan=np.inf), np.nan_to_num(ess), statistics.compute_tail_ess(), tuple(faults))

    def compute_shortfall(self, target_ess: int) -> float:
        """Return the factor by which the effective sample sizes miss their targets; at most 1 if they meet them."""
        return target_ess / max(min(self.ess.min(), self.tail_ess / _TAIL_ESS_FRACTION), 1)

    def list_failures(self, target_ess: int) -> list[str]:
        failures = list(self.faults)
        if not self.r_hat.max() < diagnostics.MAX_R_HAT:
            failures.append(f"the largest R-hat is {self.r_hat.max():.3f} (target below {diagnostics.MAX_R_HAT})")
        if self.ess.min() < target_ess:
            failures.append(f"the smallest ESS is {self.ess.min():.0f} (target {target_ess})")
        if self.tail_ess < (target := _TAIL_ESS_FRACTION * target_ess):
            failures.append(f"the smallest ESS in the tails is {self.tail_ess:.0f} (target {target:.0f})")
        return failures
