"""The kernel of partial chemical equilibrium (arXiv:1908.11730), for the grand-canonical ideal gas.

The gas cools from T to T_kin. The mu / T of each hadron changes by sum_f counts_f shift_f, over the frozen species f.
Newton's method finds the shifts and the expansion that conserve the total number of each f, and the entropy. The
residuals are logarithms of ratios, which are almost linear in the unknowns.
"""

import math
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.physics import gas_state
from hrgx.physics.chebyshev_table import set_temperature
from hrgx.physics.jit import compile_helper, compile_inline, compile_ir_inline, compile_kernel
from hrgx.physics.kinetic_moments import D_ENTROPY, LOG_Z, N2, Moments, N, compute_moments, load_terms
from hrgx.physics.lu_solver import factor_lu, solve_lu
from hrgx.physics.records import T_KIN, Batch, GasState
from hrgx.physics.status import MIN_T, NOT_CONVERGED, OK, OUT_OF_RANGE

_MAX_ITERATIONS = 100
_MAX_STEP = 1.0
# The Jacobian is reused while the mean residual is below the first, and each step reduces it by the second.
_MAX_REUSE_RESIDUAL, _MAX_REUSE_RATE = 5e-5, 0.05
_TOLERANCE = 4e-9  # on the unknowns
# The initial guess: the expansion, and the ratio of a frozen species' total to its primordial number, as powers of
# T / T_kin. They affect only the number of iterations.
_EXPANSION_EXPONENT, _DEPLETION_EXPONENT = 2.85, 1.4


class SparseRows(NamedTuple):
    """A matrix with one row per class, in compressed sparse row format."""

    starts: np.ndarray
    columns: np.ndarray
    values: Array


class Workspace(NamedTuple):
    """Constants and thread-local scratch. Each species is a class of its own."""

    counts: SparseRows  # (class, frozen)
    mean_counts: Array  # with branching ratios that depend on the mass, their thermal averages; else `counts.values`
    weights: SparseRows  # (class, output), unless the table holds the outputs
    frozen_classes: np.ndarray
    moments: Moments
    # The vectors have one entry per frozen species, then one for the entropy or for ln(expansion).
    unknowns: Array
    totals: Array
    targets: Array
    steps: Array
    jacobian: Array
    outputs: Array  # of the table: those of the batch, then the frozen numbers. Empty unless `mean_counts` vary


def _compress_rows(matrix: Array) -> SparseRows:
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return SparseRows(starts.astype(np.uint64), columns.astype(np.uint64), matrix[rows, columns])


def allocate_workspace(
    counts: Array, weights: Array, frozen_classes: np.ndarray, moments: Moments, output_count: int
) -> Workspace:
    """Return the workspace for `counts` (class, frozen), `weights` (class, output) and `output_count` table outputs."""
    sparse_counts, size = _compress_rows(counts), len(frozen_classes) + 1
    constants = sparse_counts, sparse_counts.values.copy(), _compress_rows(weights), frozen_classes
    unknowns, totals, targets, steps = np.zeros((4, size))
    return Workspace(
        *constants, moments, unknowns, totals, targets, steps, np.zeros((size, size)), np.zeros(output_count)
    )


@compile_inline
def _multiply_row(matrix: SparseRows, row: int, vector: Array) -> float:
    total = 0.0
    for entry in range(matrix.starts[np.uint64(row)], matrix.starts[np.uint64(row + 1)]):
        total += matrix.values[entry] * vector[matrix.columns[entry]]
    return total


@compile_inline
def _add_row(matrix: SparseRows, values: Array, row: int, factor: float, vector: Array) -> None:
    """Add `factor` times a row of `matrix`, with the nonzero entries `values`, to `vector`."""
    for entry in range(matrix.starts[np.uint64(row)], matrix.starts[np.uint64(row + 1)]):
        vector[matrix.columns[entry]] += factor * values[entry]


@compile_ir_inline
def _average_counts(gas: GasState, work: Workspace) -> None:
    """Set `mean_counts` from the last outputs of the table."""
    frozen_outputs, counts = work.outputs[len(work.outputs) - len(work.frozen_classes) :], work.counts
    for class_index in range(len(gas.classes)):
        cls, start, stop = gas.classes[class_index], counts.starts[class_index], counts.starts[class_index + 1]
        if cls.n != 0 and cls.node_stop > cls.node_start + 1:
            for entry in range(start, stop):
                frozen_outputs[counts.columns[entry]] = 0.0
            gas_state.add_class_outputs(gas, class_index, work.outputs)
            for entry in range(start, stop):
                work.mean_counts[entry] = frozen_outputs[counts.columns[entry]] / cls.n


@compile_helper
def _compute_totals(gas: GasState, work: Workspace, needs_records: bool) -> None:
    """Set the moments at `work.unknowns`, and `work.totals` per unit of the current volume."""
    state, totals = work.moments.state, work.totals
    for class_index in range(len(gas.classes)):
        shift = _multiply_row(work.counts, class_index, work.unknowns)
        state[LOG_Z, np.uint64(class_index)] = gas.classes[np.uint64(class_index)].unshifted_log_z + shift
    for f in range(len(totals)):
        totals[f] = 0.0
    totals[-1] = compute_moments(gas, work.moments, needs_records)
    if len(work.outputs):
        _average_counts(gas, work)
    for class_index in range(len(gas.classes)):
        _add_row(work.counts, work.mean_counts, class_index, state[N, np.uint64(class_index)], totals)


@compile_ir_inline
def _factor_jacobian(work: Workspace) -> None:
    jacobian, size, counts, state = work.jacobian, len(work.totals), work.counts, work.moments.state
    is_symmetric = len(work.outputs) == 0
    for f in range(size):
        for g in range(size):
            jacobian[f, g] = 0.0
    for class_index in range(state.shape[1]):
        _add_row(counts, counts.values, class_index, state[D_ENTROPY, class_index], jacobian[size - 1])
        start, stop = counts.starts[class_index], counts.starts[class_index + 1]
        for entry in range(start, stop):
            row, weight = jacobian[counts.columns[entry]], work.mean_counts[entry] * state[N2, class_index]
            for other in range(entry if is_symmetric else start, stop):
                row[counts.columns[other]] += weight * counts.values[other]
    for f in range(size - 1 if is_symmetric else 0):
        for g in range(f):
            jacobian[f, g] = jacobian[g, f]
    for f in range(size):
        scale = 1 / work.totals[f]
        for g in range(size):
            jacobian[f, g] *= scale
        jacobian[f, size - 1] = 1.0
    factor_lu(jacobian, size)


@compile_ir_inline
def _solve_unknowns(gas: GasState, work: Workspace, needs_records: bool) -> int:
    """Solve by Newton's method with backtracking, from the guess in `work.unknowns`. Return the status.

    The moments are left as they were before the last step, which is in `work.steps`.
    """
    size, unknowns, steps = len(work.unknowns), work.unknowns, work.steps
    best_norm, step_length, previous_step = math.inf, 0.0, math.inf
    for _ in range(_MAX_ITERATIONS):
        _compute_totals(gas, work, needs_records)
        norm, expansion = 0.0, math.exp(unknowns[-1])
        for f in range(size):
            ratio = expansion * work.totals[f] / work.targets[f]
            norm += abs(ratio - 1) / (1 + ratio) if ratio > 0 else math.inf
        if not (norm < best_norm or norm < 1e-6) and step_length > 0.01:
            step_length /= 2
            for f in range(size):
                unknowns[f] -= step_length * steps[f]
            continue
        if not norm < math.inf:
            break
        if not norm < _MAX_REUSE_RATE * best_norm < math.inf or norm > _MAX_REUSE_RESIDUAL * size:
            _factor_jacobian(work)
        for f in range(size):
            steps[f] = -math.log(expansion * work.totals[f] / work.targets[f])
        solve_lu(work.jacobian, size, steps)
        max_step = 0.0
        for f in range(size):
            max_step = max(max_step, abs(steps[f]))
        best_norm, step_length = norm, min(1.0, _MAX_STEP / max_step)
        for f in range(size):
            unknowns[f] += step_length * steps[f]
        # The next step would be smaller by about twice the last ratio of steps.
        if max_step * (2 * max_step / previous_step if previous_step < 0.1 else 1.0) < _TOLERANCE:
            return OK
        previous_step = max_step
    return NOT_CONVERGED


@compile_ir_inline
def _cool_gas(gas: GasState, work: Workspace, temperature: float, needs_records: bool) -> int:
    """Record the totals at the loaded point, solve the gas at `temperature`, and return the status."""
    point, moments, unknowns = gas.point[0], work.moments, work.unknowns
    chemical_beta, log_ratio = point.beta, -math.log(temperature * point.beta)
    for f in range(len(unknowns)):
        unknowns[f] = 0.0
    for cls in gas.classes:
        cls.unshifted_log_z = gas_state.project_numbers(cls, point.alpha) - cls.mass * point.beta
    load_terms(gas, moments)
    _compute_totals(gas, work, needs_records)
    status = gas_state.check_fugacities(gas)
    if status == OK:
        status = set_temperature(gas, temperature)
    if status != OK:
        return status
    work.targets[-1], unknowns[-1] = work.totals[-1], _EXPANSION_EXPONENT * log_ratio
    depletion = -math.expm1(-_DEPLETION_EXPONENT * log_ratio)
    for f, class_index in enumerate(work.frozen_classes):
        work.targets[f], work.steps[f] = work.totals[f], moments.terms[0, class_index]
        unknowns[f] = depletion * math.log(abs(work.totals[f] / moments.state[N, class_index])) - unknowns[-1]
    for cls in gas.classes:
        cls.unshifted_log_z -= cls.mass * (point.beta - chemical_beta)
    load_terms(gas, moments)
    for f, class_index in enumerate(work.frozen_classes):
        unknowns[f] += gas.classes[class_index].mass * (point.beta - chemical_beta)
        unknowns[f] += math.log(work.steps[f] / moments.terms[0, class_index])
    status = _solve_unknowns(gas, work, needs_records)
    if status == OK and needs_records:
        _compute_totals(gas, work, needs_records)
    fugacity_status = gas_state.check_fugacities(gas)
    return status if fugacity_status == OK else fugacity_status


@compile_ir_inline
def _add_thermodynamics(gas: GasState, work: Workspace, values: Array) -> None:
    """Add KINETIC_THERMODYNAMICS, per unit of the volume at T_kin, to `values`."""
    for cls in gas.classes:
        values[0] += cls.psi / gas.point[0].beta
        values[1] += cls.e + cls.mass * cls.n
        for charge in range(3):
            values[4 + charge] += cls.numbers[charge] * cls.n
    values[2], values[3] = work.totals[-1], values[1] - 3 * values[0]


@compile_ir_inline
def _add_outputs(gas: GasState, work: Workspace, expansion: float, values: Array) -> None:
    """Add the outputs, per unit of the volume at T, to `values`."""
    if len(work.outputs):
        for column in range(len(values)):
            work.outputs[column] = 0.0
        for class_index in range(len(gas.classes)):
            gas_state.add_class_outputs(gas, class_index, work.outputs)
        for column in range(len(values)):
            values[column] += expansion * work.outputs[column]
        return
    state = work.moments.state
    for class_index in range(len(gas.classes)):
        density = state[N, class_index] + state[N2, class_index] * _multiply_row(work.counts, class_index, work.steps)
        _add_row(work.weights, work.weights.values, class_index, expansion * density, values)


@compile_kernel
def compute_kinetic_state(gas: GasState, batch: Batch, work: Workspace, is_bulk: bool) -> None:
    """Add the outputs, per fm^3 of the volume at T, to `batch.values`; or the thermodynamics if `is_bulk`."""
    point = gas.point[0]
    for index in range(len(batch.points)):
        temperature, values = batch.points[index, point.input_columns[T_KIN]], batch.values[index]
        status = OK if MIN_T <= temperature <= batch.points[index, 0] else OUT_OF_RANGE
        if status == OK:
            status = gas_state.load_point(gas, batch.points, batch.exclusion, batch.attraction, index)
        if status == OK:
            status = _cool_gas(gas, work, temperature, is_bulk or len(work.outputs) > 0)
        expansion = math.exp(work.unknowns[-1])
        if status == OK and is_bulk:
            _add_thermodynamics(gas, work, values)
        elif status == OK:
            _add_outputs(gas, work, expansion, values)
        point.beta = 1 / batch.points[index, 0]  # the reported potentials are those at T
        batch.status[index] = gas_state.finalise_point(gas, status, values, batch.solved[index])
        batch.solved[index, -1] *= expansion
