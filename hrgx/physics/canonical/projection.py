"""The work arrays of the canonical projection, and its set of distinct charge vectors.

The axes are the exactly conserved charges, padded with unused ones. A `shift` is a charge vector q for which
Z(total - q) / Z(total) is required: that of a cluster, or for thermodynamics that of two clusters. A `group` holds the
shifts that are equal on axes 0 and 1. Both are found through hash tables, since their bounding box is nearly empty.
"""

from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.definitions import CHARGE_COUNT, IntArray
from hrgx.physics.jit import compile_helper, compile_inline
from hrgx.physics.records import Records, build_dtype

ORIGIN = 2048  # arrays over one charge hold the charge 0 at this index
MAX_NODE_COUNT = 1 << 16
MAX_RECURSION_LENGTH = 1024
_AXES = (CHARGE_COUNT,)
_HASH_BITS = 18
_CAPACITY = 1 << (_HASH_BITS - 1)
_KEY_BITS = 15  # per axis. A key is linear in the charges, so the key of a sum is the sum of the keys.

# `index` is ORIGIN + charge. `mean` is the mean number of clusters, and `phase` the current one on axes 2 and 3.
_SHIFT = build_dtype("mean ratio", "key slot", ("group", "u8"), ("index", "u8", _AXES), ("phase", "c16"))
_GROUP = build_dtype("", "key slot", ("index", "u8", (2,)), ("mean", "c16"), ("partition", "c16"))
_STATE = build_dtype(
    "cutoff total_mean neutral_mean",  # terms below exp(-cutoff) are neglected
    # The first `cluster_count` shifts and `cluster_group_count` groups have clusters.
    "axis_count shift_count group_count cluster_count cluster_group_count",
    ("recursion_length", "i8", (2,)),
    # `node_count` is 0 if axis 0 uses the recursion.
    *((name, "i8", _AXES) for name in ("total", "max_hadron_charge", "max_charge", "max_shift", "node_count")),
)


class Projection(NamedTuple):
    """Thread-local work arrays. Those over one charge are indexed by ORIGIN + charge."""

    state: Records  # one _STATE
    shifts: Records  # the first is the zero vector
    groups: Records
    slots: IntArray  # (2, hash): one more than the index of a shift and of a group; 0 if empty
    term_shifts: IntArray  # (class, k): the index of the shift of a cluster of k + 1 hadrons
    marginal: Array  # (axis, charge): the mean number of clusters
    roots: np.ndarray  # (axis, node): the roots of unity
    phases: np.ndarray  # (axis, charge), at the current nodes
    means_1d: np.ndarray  # over axis 0, Fourier transformed along the others at the current nodes
    z_1d: np.ndarray  # Z at the shifts along axis 0, at the current nodes
    one_sided_z: np.ndarray  # (2, n): Z of the clusters that are positive on axis 0, and of the negative ones
    marginal_z: Array  # `z_1d` at zero angles
    errors: Array  # error bounds of the ratios, by the shift along axis 0


def allocate_projection(totals: list[int], max_hadron_charges: list[int], series_shape: tuple[int, ...]) -> Projection:
    """Return the work arrays. Only the pages that a point touches take memory."""
    state, length = np.zeros(1, _STATE), 2 * ORIGIN + 1
    state["axis_count"] = len(totals)
    state["total"][0, : len(totals)], state["max_hadron_charge"][0, : len(totals)] = totals, max_hadron_charges
    return Projection(
        state,
        np.zeros(_CAPACITY, _SHIFT),
        np.zeros(_CAPACITY, _GROUP),
        np.zeros((2, 1 << _HASH_BITS), np.int64),
        np.zeros(series_shape, np.int64),
        np.zeros((CHARGE_COUNT, length)),
        np.zeros((CHARGE_COUNT, MAX_NODE_COUNT), complex),
        np.zeros((CHARGE_COUNT, length), complex),
        np.zeros(length, complex),
        np.zeros(length, complex),
        np.zeros((2, MAX_RECURSION_LENGTH), complex),
        np.zeros(length),
        np.zeros(length),
    )


@compile_inline
def encode_charge(charge: int, axis: int) -> int:
    """Return the contribution of `charge` on `axis` to a key."""
    return charge << (_KEY_BITS * axis)


@compile_inline
def _find_slot(slots: IntArray, entries: Records, key: int) -> np.int64:
    """Return the slot that holds `key`, or the empty one for it, by Fibonacci hashing and linear probing."""
    slot = np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _HASH_BITS))
    while slots[slot] and entries[slots[slot] - 1].key != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@compile_helper
def add_shift(projection: Projection, key: int) -> int:
    """Return the index of the shift `key`, which is added if it is new, or -1 if it exceeds the arrays."""
    state, slots = projection.state[0], projection.slots
    slot = _find_slot(slots[0], projection.shifts, key)
    if slots[0, slot]:
        return slots[0, slot] - 1
    if state.shift_count == _CAPACITY:
        return -1
    shift, remainder, group_key = projection.shifts[state.shift_count], key, 0
    for axis in range(CHARGE_COUNT):
        charge = ((remainder + (1 << (_KEY_BITS - 1))) & ((1 << _KEY_BITS) - 1)) - (1 << (_KEY_BITS - 1))
        if abs(charge) > ORIGIN:
            return -1
        remainder, shift.index[axis] = (remainder - charge) >> _KEY_BITS, ORIGIN + charge
        state.max_shift[axis] = max(state.max_shift[axis], abs(charge))
        group_key += encode_charge(charge, axis) if axis < 2 else 0
    group_slot = _find_slot(slots[1], projection.groups, group_key)
    if not slots[1, group_slot]:
        group = projection.groups[state.group_count]
        group.key, group.slot, group.index[0], group.index[1] = group_key, group_slot, shift.index[0], shift.index[1]
        slots[1, group_slot] = state.group_count = state.group_count + 1
    shift.key, shift.slot, shift.group, shift.mean = key, slot, slots[1, group_slot] - 1, 0.0
    slots[0, slot] = state.shift_count = state.shift_count + 1
    return state.shift_count - 1


@compile_inline
def clear_shifts(projection: Projection) -> None:
    """Remove all shifts but the zero vector."""
    state = projection.state[0]
    for shift in projection.shifts[: state.shift_count]:
        projection.slots[0, shift.slot] = 0
    for group in projection.groups[: state.group_count]:
        projection.slots[1, group.slot] = 0
    state.shift_count = state.group_count = 0
    for axis in range(CHARGE_COUNT):
        state.max_shift[axis] = 0
    add_shift(projection, np.int64(0))


@compile_inline
def finish_clusters(projection: Projection) -> None:
    """Mark the shifts added so far as those of the clusters."""
    state = projection.state[0]
    state.cluster_count, state.cluster_group_count = state.shift_count, state.group_count
    for axis in range(CHARGE_COUNT):
        state.max_charge[axis] = state.max_shift[axis]
