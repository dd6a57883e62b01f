"""The canonical partition function Z(Q), as the ratios Z(total - shift) / Z(total) for a set of charge shifts.

At the saddle point the gas consists of independent Poisson numbers of clusters: k hadrons of one class, with k times
its charge. Z is the probability of their total. Axes 1 to 3 are projected by trapezoid sums over Fourier angles, which
skip negligible nodes, and so is axis 0 in a large volume. In a small volume axis 0 uses a recursion without
cancellation, which keeps the rarest hadrons accurate.
"""

import cmath
import math

import numpy as np

from hrgx.physics.canonical.node_counts import FULL_CUTOFF, choose_node_counts
from hrgx.physics.canonical.projection import MAX_RECURSION_LENGTH, ORIGIN, Projection
from hrgx.physics.definitions import CHARGE_COUNT
from hrgx.physics.jit import compile_helper, compile_inline, compile_ir_inline

_ROUNDING_ERROR = 2e-16
_PRUNING_MARGIN = 4.0  # on the cutoff, since more nodes lie near it than in the peak
_INVERSES = 1 / np.maximum(np.arange(MAX_RECURSION_LENGTH), 1)


@compile_inline
def _get_index(charge: int) -> np.uint64:
    """Return the index of `charge`. An unsigned index spares numba's check for negative ones."""
    return np.uint64(ORIGIN + charge)


@compile_inline
def _scale_complex(value: complex, factor: float) -> complex:
    """Return `value * factor` without converting `factor` to a complex number."""
    return complex(value.real * factor, value.imag * factor)


@compile_inline
def _set_phases(projection: Projection, axis: int, node: int) -> complex:
    """Set the phases of the shifts on `axis` at `node`, and return the conjugate phase of the total."""
    state, phases, roots = projection.state[0], projection.phases[axis], projection.roots[axis]
    node_count, root_index = state.node_count[axis], 0
    for charge in range(state.max_shift[axis] + 1):
        phase = phases[_get_index(charge)] = roots[np.uint64(root_index)]
        phases[_get_index(-charge)] = phase.conjugate()
        root_index += node - (node_count if root_index + node >= node_count else 0)
    return roots[-state.total[axis] * node % node_count] if state.total[axis] else 1 + 0j


@compile_ir_inline
def _project_by_recursion(projection: Projection) -> None:
    """Fill `z_1d`: solve n Z(n) = sum_m m means(m) Z(n - m) for the clusters of each sign, and convolve the two."""
    state, means = projection.state[0], projection.means_1d
    max_charge, positive_z, negative_z = state.max_charge[0], projection.one_sided_z[0], projection.one_sided_z[1]
    max_positive, max_negative = state.recursion_length[0], state.recursion_length[1]
    for m in range(2, max_charge + 1):
        means[_get_index(m)] = _scale_complex(means[_get_index(m)], m)
        means[_get_index(-m)] = _scale_complex(means[_get_index(-m)], m)
    positive_z[0] = negative_z[0] = positive = negative = 1 + 0j
    positive_mean, negative_mean = means[_get_index(1)], means[_get_index(-1)]
    for n in range(1, max(max_positive, max_negative) + 1):
        positive, negative = positive * positive_mean, negative * negative_mean
        for m in range(2, min(n, max_charge) + 1):
            positive += means[_get_index(m)] * positive_z[np.uint64(n - m)]
            negative += means[_get_index(-m)] * negative_z[np.uint64(n - m)]
        positive_z[np.uint64(n)] = positive = _scale_complex(positive, _INVERSES[np.uint64(n)])
        negative_z[np.uint64(n)] = negative = _scale_complex(negative, _INVERSES[np.uint64(n)])
    norm = cmath.rect(math.exp(means[ORIGIN].real - state.total_mean), means[ORIGIN].imag)
    for shift in range(-state.max_shift[0], state.max_shift[0] + 1):
        net_charge, total = state.total[0] - shift, 0j
        for n in range(max(-net_charge, 0), min(max_negative, max_positive - net_charge) + 1):
            total += positive_z[np.uint64(n + net_charge)] * negative_z[np.uint64(n)]
        projection.z_1d[_get_index(shift)] = total * norm


@compile_ir_inline
def _project_by_fourier_sum(projection: Projection) -> None:
    """Fill `z_1d` by the trapezoid rule, summing outward from the single peak that the unit charges produce."""
    state, means, phases = projection.state[0], projection.means_1d, projection.phases[0]
    node_count, max_charge, max_shift = state.node_count[0], state.max_charge[0], state.max_shift[0]
    for shift in range(-max_shift, max_shift + 1):
        projection.z_1d[_get_index(shift)] = 0
    first_harmonic = means[ORIGIN + 1] + means[ORIGIN - 1].conjugate()
    peak_node = round(-math.atan2(first_harmonic.imag, first_harmonic.real) / (2 * math.pi) * node_count)
    for sign in (1, -1):
        for distance in range(0 if sign > 0 else 1, node_count // 2 + 1 if sign > 0 else (node_count + 1) // 2):
            total_phase = _set_phases(projection, 0, (peak_node + sign * distance) % node_count)
            exponent = complex(-state.total_mean, 0.0)
            for charge in range(-max_charge, max_charge + 1):
                exponent += means[_get_index(charge)] * phases[_get_index(charge)]
            if exponent.real < -state.cutoff - _PRUNING_MARGIN and distance > 3:
                break
            value = cmath.rect(math.exp(exponent.real) / node_count, exponent.imag) * total_phase
            for shift in range(-max_shift, max_shift + 1):
                projection.z_1d[_get_index(shift)] += value * phases[_get_index(shift)]


@compile_ir_inline
def _transform_outer_axes(projection: Projection) -> bool:
    """Sum the means of each group at the current phases of axes 2 and 3. Return False if Z is negligible there.

    Clusters that are neutral on axes 0 and 1 factor out of Z, so their damping bounds it.
    """
    state, phases, groups = projection.state[0], projection.phases, projection.groups
    for group in groups[: state.group_count]:
        group.mean = group.partition = 0
    damping = 0.0
    for shift in projection.shifts[: state.shift_count]:
        shift.phase = phases[2, shift.index[2]] * phases[3, shift.index[3]]
        groups[shift.group].mean += _scale_complex(shift.phase, shift.mean)
        damping += shift.mean * (1 - shift.phase.real) if shift.group == 0 else 0.0
    return damping < state.cutoff + _PRUNING_MARGIN


@compile_ir_inline
def _project_inner_axes(projection: Projection, weight: float, is_first: bool) -> None:
    """Set the `partition` of each group. Clusters that are neutral on axis 0 bound Z at each node of axis 1."""
    state, phases, means, z_1d = projection.state[0], projection.phases[1], projection.means_1d, projection.z_1d
    max_shift = state.max_shift[0]
    for node in range(state.node_count[1]):
        total_phase = _set_phases(projection, 1, node)
        for charge in range(-max(state.max_charge[0], 1), max(state.max_charge[0], 1) + 1):
            means[_get_index(charge)] = 0
        for group in projection.groups[: state.cluster_group_count]:
            means[group.index[0]] += group.mean * phases[group.index[1]]
        if means[ORIGIN].real < state.neutral_mean - state.cutoff - _PRUNING_MARGIN:
            continue
        if state.node_count[0]:
            _project_by_fourier_sum(projection)
        else:
            _project_by_recursion(projection)
        for shift in range(-max_shift, max_shift + 1):
            value = z_1d[_get_index(shift)]
            projection.errors[_get_index(shift)] += weight * (abs(value.real) + abs(value.imag))
            z_1d[_get_index(shift)] = value * total_phase
            if is_first and node == 0:
                projection.marginal_z[_get_index(shift)] = abs(value.real)
        for group in projection.groups[: state.group_count]:
            group.partition += z_1d[group.index[0]] * phases[group.index[1]]


@compile_helper
def compute_partition_ratios(projection: Projection, full_precision: bool) -> float:
    """Set the `ratio` of each shift and `errors`, and return the probability of the totals, or NaN on failure."""
    state, errors, marginal_z = projection.state[0], projection.errors, projection.marginal_z
    if not choose_node_counts(projection, full_precision):
        return math.nan
    counts, shifts = state.node_count, projection.shifts[: state.shift_count]
    for axis in range(CHARGE_COUNT):
        for node in range(counts[axis]):
            projection.roots[axis, node] = cmath.rect(1.0, 2 * math.pi * node / counts[axis])
    for shift in shifts:
        shift.ratio = 0.0
    for charge in range(-state.max_shift[0], state.max_shift[0] + 1):
        errors[ORIGIN + charge] = 0.0

    # Z is real, so the nodes of the outer axes and their conjugates contribute equally.
    for node_3 in range(counts[3] // 2 + 1):
        phase_3 = _set_phases(projection, 3, node_3)
        for node_2 in range(counts[2] if node_3 else counts[2] // 2 + 1):
            total_phase, is_first = phase_3 * _set_phases(projection, 2, node_2), node_2 == 0 and node_3 == 0
            weight = (1 if is_first else 2) / (counts[1] * counts[2] * counts[3])
            if _transform_outer_axes(projection):
                _project_inner_axes(projection, weight, is_first)
                for group in projection.groups[: state.group_count]:
                    group.partition *= total_phase
                for shift in shifts:
                    shift.ratio += weight * (projection.groups[shift.group].partition * shift.phase).real

    probability = shifts[0].ratio
    for shift in shifts:
        shift.ratio /= probability
    # Each of the nearest images on the grid of charges has at most exp(-cutoff) of the probability of its peak.
    aliasing_error = 4 * math.exp(-state.cutoff) / marginal_z[ORIGIN] if state.cutoff < FULL_CUTOFF else 0.0
    for index in range(ORIGIN - state.max_shift[0], ORIGIN + state.max_shift[0] + 1):
        rounding_error = _ROUNDING_ERROR * (errors[index] * (8 + abs(state.total_mean)) + 3 * marginal_z[index])
        errors[index] = rounding_error / probability + aliasing_error * marginal_z[index]
    return probability if probability > 0 else math.nan
