"""The canonical densities of the ideal gas.

The gas is first solved grand-canonically, with mean charges equal to the totals. Term k of a class with charges q
is then multiplied by Z(total - k q) / Z(total), which preserves quantum statistics (arXiv:1906.03145).
The first `axis_count` constraints are the exactly conserved charges, and define the axes of the projection.
"""

import math

import numpy as np

from hrgx.arrays import Array
from hrgx.physics import gas_state
from hrgx.physics.canonical.partition_function import compute_partition_ratios
from hrgx.physics.canonical.projection import Projection, add_shift, clear_shifts, encode_charge, finish_clusters
from hrgx.physics.chebyshev_table import evaluate_term, get_row_span
from hrgx.physics.constraints import compute_residual, solve_constraints
from hrgx.physics.jit import compile_helper, compile_inline, compile_ir_inline, compile_kernel
from hrgx.physics.records import CONSTRAINT_JACOBIAN, EXCLUSION, Batch, GasState, Record
from hrgx.physics.status import INACCURATE, NO_SOLUTION, OK

TOLERANCE = 1e-7
_MAX_STEP = 1.0  # in mu / T


@compile_inline
def get_key(gas: GasState, projection: Projection, cls: Record) -> int:
    """Return the key of the exact charges of `cls`, which is 0 if it has none."""
    key = 0
    for axis in range(projection.state[0].axis_count):
        key += encode_charge(int(cls.numbers[gas.constraints[axis].potential]), axis)
    return key


@compile_helper
def _add_clusters(gas: GasState, projection: Projection, needs_pairs: bool) -> int:
    """Add the shifts and mean numbers of the clusters, and those of their pairs if `needs_pairs`. Return the status."""
    state = projection.state[0]
    clear_shifts(projection)
    for class_index in range(len(gas.classes)):
        cls = gas.classes[class_index]
        key = get_key(gas, projection, cls)
        if not key:
            continue
        if not cls.term_count:
            return INACCURATE
        # In a small volume even a dilute cluster contributes if it can balance the charge of one hadron. Each
        # additional member must be balanced too, so it is suppressed by two powers of the fugacity.
        balancing_size = 9
        for axis in range(state.axis_count if cls.sign else 0):
            charge = abs(int(cls.numbers[gas.constraints[axis].potential]))
            if charge:
                balancing_size = min(balancing_size, state.max_hadron_charge[axis] // charge)
        required_count = max(cls.term_count, balancing_size + (cls.term_count + 1) // 2)
        cls.term_count, weight = gas_state.load_series(gas, class_index, required_count), cls.z * gas.point[0].volume
        for k in range(cls.term_count):
            shift_index = projection.term_shifts[class_index, k] = add_shift(projection, (k + 1) * key)
            if shift_index < 0:
                return INACCURATE
            projection.shifts[shift_index].mean += weight * gas.series[class_index, k] / (k + 1)
            weight *= cls.sign * cls.z
    finish_clusters(projection)
    for i in range(state.cluster_count if needs_pairs else 0):
        for j in range(i + 1):
            if add_shift(projection, projection.shifts[i].key + projection.shifts[j].key) < 0:
                return INACCURATE
    return OK


@compile_ir_inline
def _set_canonical_densities(gas: GasState, projection: Projection) -> None:
    for class_index in range(len(gas.classes)):
        cls = gas.classes[class_index]
        if get_key(gas, projection, cls):
            cls.n = 0.0
            for k in range(cls.term_count - 1, -1, -1):
                ratio = projection.shifts[projection.term_shifts[class_index, k]].ratio
                cls.n = cls.z * (cls.sign * cls.n + gas.series[class_index, k] * ratio)


@compile_helper
def _take_broyden_step(gas: GasState, axis_count: int, is_first: bool) -> bool:
    """Move the potentials of the constraints that are not exact charges. Return True instead if they have converged.

    The ideal gas leaves the matrix EXCLUSION free for the inverse Jacobian, and `start_alpha` for the last residual.
    """
    constraints, inverse, scratch = (
        gas.constraints[axis_count:],
        gas.matrices[EXCLUSION],
        gas.matrices[CONSTRAINT_JACOBIAN],
    )
    residual_change, predicted_step, update = scratch[0], scratch[1], scratch[2]
    size, residual_norm, step_norm = len(constraints), 0.0, 0.0
    for i in range(size):
        residual = compute_residual(gas, constraints[i])
        residual_change[i], constraints[i].start_alpha = residual - constraints[i].start_alpha, residual
        residual_norm, step_norm = residual_norm + abs(residual), step_norm + constraints[i].step ** 2
    if residual_norm < 1e-11 or (not is_first and step_norm < 1e-22):
        return True
    denominator = 0.0
    for i in range(size):
        predicted_step[i] = update[i] = 0.0
        for j in range(size):
            if is_first:
                inverse[i, j] = (i == j) / 1.5
            predicted_step[i] += inverse[i, j] * residual_change[j]
            update[i] += constraints[j].step * inverse[j, i]
        denominator += constraints[i].step * predicted_step[i]
    for i in range(size if not is_first and denominator > 0.01 * step_norm else 0):
        for j in range(size):
            inverse[i, j] += (constraints[i].step - predicted_step[i]) * update[j] / denominator
    for i in range(size):
        step = 0.0
        for j in range(size):
            step -= inverse[i, j] * constraints[j].start_alpha
        constraints[i].step = min(max(step, -_MAX_STEP), _MAX_STEP)
        gas.point[0].alpha[constraints[i].potential] += constraints[i].step
    return False


@compile_ir_inline
def solve_ensemble(gas: GasState, projection: Projection, needs_pairs: bool, full_precision: bool) -> tuple[int, float]:
    """Set the ratios and the canonical n of each class. Return the status and the probability of the totals.

    Further constraints, such as Q/B or N_cc, start from their grand-canonical solution.
    """
    axis_count = projection.state[0].axis_count
    for iteration in range(80):
        status = solve_constraints(gas, axis_count if iteration else len(gas.constraints))
        if status == OK:
            gas_state.compute_moments(gas)
            status = gas_state.check_fugacities(gas)
        if status == OK:
            status = _add_clusters(gas, projection, needs_pairs)
        if status != OK:
            return status, math.nan
        probability = compute_partition_ratios(projection, full_precision or len(gas.constraints) > axis_count)
        if not probability > 0:
            return INACCURATE, math.nan
        _set_canonical_densities(gas, projection)
        if _take_broyden_step(gas, axis_count, iteration == 0):
            return OK, probability
    return NO_SOLUTION, math.nan


@compile_ir_inline
def _set_outputs(gas: GasState, projection: Projection, values: Array, margins: Array) -> int:
    """Set the outputs `values` and return the status. `margins` sums their tolerances minus their error bounds."""
    for column in range(len(values)):
        values[column] = margins[column] = 0.0
    for class_index in range(len(gas.classes)):
        cls = gas.classes[class_index]
        if not cls.term_count:
            gas_state.add_node_outputs(gas, class_index, values)
            continue
        is_charged = get_key(gas, projection, cls) != 0
        # Fermions in a volume below their thermal wavelength can have a negative density, which counts as error.
        tolerance = TOLERANCE if cls.n >= 0 or cls.is_scattering else -1.0
        for row in range(cls.output_start, cls.row_stop):
            start, length = get_row_span(gas, row)
            total = error = 0.0
            z_power = cls.weight * cls.z
            for k in range(min(length, cls.term_count)):
                shift = projection.shifts[projection.term_shifts[class_index, k] if is_charged else 0]
                term = z_power * evaluate_term(gas, start + k)
                total += term * shift.ratio
                error += abs(term) * projection.errors[shift.index[0]]
                z_power *= cls.sign * cls.z
            values[gas.row_outputs[row]] += total
            margins[gas.row_outputs[row]] += abs(total) * tolerance - error
    status = OK
    for margin in margins:
        if not margin >= 0:
            status = INACCURATE
    return status


@compile_kernel
def compute_densities(gas: GasState, batch: Batch, projection: Projection, margins: Array) -> None:
    """Write the outputs, in fm^-3, to `batch.values`. `margins` is scratch, with one entry per output.

    A point whose error bound is too large with the reduced cutoff is computed again in full precision.
    """
    for index in range(len(batch.points)):
        status = gas_state.load_point(gas, batch.points, batch.exclusion, batch.attraction, index)
        for attempt in range(2 if status == OK else 0):
            status, _ = solve_ensemble(gas, projection, np.bool_(False), attempt > 0)
            if status == OK:
                status = _set_outputs(gas, projection, batch.values[index], margins)
            if status != INACCURATE:
                break
        batch.status[index] = gas_state.finalise_point(gas, status, batch.values[index], batch.solved[index])
