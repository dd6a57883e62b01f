"""Chooses the number of Fourier nodes of each axis, and the lengths of the recursion, from bounds on the tails of Z."""

import math

import numpy as np

from hrgx.physics.canonical.projection import MAX_NODE_COUNT, MAX_RECURSION_LENGTH, ORIGIN, Projection
from hrgx.physics.definitions import CHARGE_COUNT
from hrgx.physics.jit import compile_helper, compile_inline, compile_ir_inline

FULL_CUTOFF = 35.0  # terms below exp(-FULL_CUTOFF) are lost in rounding
_MIN_CUTOFF = 21.0
_MIN_FOURIER_CLUSTERS = 100.0  # with more clusters of unit charge on axis 0, that axis uses a Fourier sum
_MAX_CLUSTERS = 1e7


@compile_inline
def _compute_variance(projection: Projection, axis: int) -> float:
    variance, max_charge = 0.0, projection.state[0].max_charge[axis]
    for charge in range(-max_charge, max_charge + 1):
        variance += abs(projection.marginal[axis, ORIGIN + charge]) * charge**2
    return variance


@compile_helper
def _compute_tail_bound(projection: Projection, axis: int, sign: int, is_one_sided: bool, cutoff: float) -> int:
    """Return the largest non-negligible deviation of `sign` times the charge on `axis`, by Chernoff's bound.

    It is measured from the total. If `is_one_sided`, only the clusters of that sign count, and it is measured from 0.
    """
    state, marginal = projection.state[0], projection.marginal[axis]
    # Any tilt gives a bound. The best one lies below those of a Gaussian and of a Skellam distribution.
    scale = 2 * cutoff / _compute_variance(projection, axis)
    bound, tilt = math.inf, min(1.3 * math.sqrt(scale), 1 + math.log(2 + scale), 24.0)
    while tilt > 1e-4:
        exponent, exp_tilt, power = cutoff, math.exp(tilt), 1.0
        for charge in range(1, state.max_charge[axis] + 1):
            power = min(power * exp_tilt, 1e300)
            exponent += abs(marginal[ORIGIN + sign * charge]) * (power - 1)
            if not is_one_sided:
                exponent += marginal[ORIGIN - sign * charge] * (1 / power - 1)
        if exponent / tilt > bound and bound < MAX_NODE_COUNT:
            break
        bound, tilt = min(bound, exponent / tilt), tilt / 1.3
    return int(min(max(bound - (0 if is_one_sided else sign * state.total[axis]), 0.0), MAX_NODE_COUNT))


@compile_ir_inline
def _sum_marginals(projection: Projection) -> None:
    state, marginal = projection.state[0], projection.marginal
    for axis in range(CHARGE_COUNT):
        for charge in range(-state.max_charge[axis], state.max_charge[axis] + 1):
            marginal[axis, ORIGIN + charge] = 0.0
    state.total_mean = 0.0
    for shift in projection.shifts[: state.cluster_count]:
        state.total_mean += shift.mean
        for axis in range(CHARGE_COUNT):
            marginal[axis, shift.index[axis]] += shift.mean
    state.neutral_mean = marginal[0, ORIGIN]


@compile_ir_inline
def _set_recursion_lengths(projection: Projection) -> bool:
    """Z is a sum of products of the two one-sided Z, so it can also end where both are moderately small."""
    state, axis, is_one_sided = projection.state[0], np.int64(0), np.bool_(True)
    for side in range(2):
        state.recursion_length[side] = _compute_tail_bound(
            projection, axis, 1 - 2 * side, is_one_sided, state.cutoff / 2 + 2
        )
    positive_bound, negative_bound = state.recursion_length[0], state.recursion_length[1]
    for side in range(2):
        joint_bound = max(positive_bound, negative_bound + state.total[0]) - side * state.total[0]
        bound = _compute_tail_bound(projection, axis, 1 - 2 * side, is_one_sided, state.cutoff)
        state.recursion_length[side] = min(bound, joint_bound) + state.max_shift[0] + 1
    return max(state.recursion_length[0], state.recursion_length[1]) < MAX_RECURSION_LENGTH


@compile_ir_inline
def choose_node_counts(projection: Projection, full_precision: bool) -> bool:
    """Set the cutoff, the node counts and the recursion lengths. Return False if they exceed the work arrays.

    Without `full_precision`, the cutoff only just resolves a hadron whose suppression is typical of the volume.
    """
    state = projection.state[0]
    _sum_marginals(projection)
    if not abs(state.total_mean) < _MAX_CLUSTERS:
        return False
    state.cutoff = FULL_CUTOFF if full_precision or state.axis_count == 1 else _MIN_CUTOFF
    for axis in range(1, state.axis_count):
        if state.max_charge[axis]:
            cutoff = _MIN_CUTOFF + 3 * math.log(1 + 3 / _compute_variance(projection, axis))
            state.cutoff = min(max(state.cutoff, cutoff), FULL_CUTOFF)
    unit_mean = projection.marginal[0, ORIGIN + 1] + projection.marginal[0, ORIGIN - 1] if state.max_charge[0] else 0.0
    is_recursive = unit_mean <= _MIN_FOURIER_CLUSTERS
    is_within_limits = _set_recursion_lengths(projection) if is_recursive else True
    for axis in range(CHARGE_COUNT):
        max_shift, tail_bound = state.max_shift[axis], 0
        for side in range(2 if max_shift and (axis or not is_recursive) else 0):
            side_bound = _compute_tail_bound(projection, axis, 1 - 2 * side, np.bool_(False), state.cutoff)
            tail_bound = max(tail_bound, side_bound)
        if axis == 0:
            state.node_count[0] = 0 if is_recursive else tail_bound + max_shift + 1
        else:
            # The margin covers the charge of a hadron and, for rare ones, of what balances it on axis 0. Large shifts
            # alias more, but their clusters are so rare that the tail bound covers them. The count is odd, so that
            # all nodes except the first form conjugate pairs.
            margin = state.max_hadron_charge[axis] * (2 if state.cutoff > 28 else 1)
            state.node_count[axis] = (max(tail_bound, max_shift) + margin) | 1 if max_shift else 1
        is_within_limits &= state.node_count[axis] < MAX_NODE_COUNT
    return is_within_limits
