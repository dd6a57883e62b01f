"""Solves for the potentials from constraints on conserved numbers: strangeness neutrality, Q/B, totals, or N_cc.

Each constraint is written as ln(positive contributions / negative contributions) = 0. This residual is almost linear
in the potentials, has the same scale at any density, and is not 0/0 at mu_B = 0.
"""

import math

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.gas_state import is_condensed, project_numbers
from hrgx.physics.jit import compile_helper, compile_inline, compile_ir_inline
from hrgx.physics.lu_solver import factor_lu, solve_lu
from hrgx.physics.mean_field import estimate_stability, set_sources, solve_mean_field, solve_response
from hrgx.physics.records import CONSTRAINT_JACOBIAN, GasState, Record
from hrgx.physics.status import CONDENSED, NO_SOLUTION, OK

_MAX_STEP = 30.0  # in mu / T
# One step takes a boson at most this far past condensation, in ln z. After this many steps in a row that lead further
# into a condensate, there is no solution.
_MAX_OVERSHOOT, _MAX_CONDENSED_STEPS = 0.25, 3
# Below this stability the table's error of 1e-9 is too large, and the gas is solved again in high precision.
_MIN_STABILITY, _MIN_DERIVATIVE_STABILITY = 0.005, 0.05


@compile_helper
def compute_residual(gas: GasState, constraint: Record) -> float:
    """Return the residual of `constraint`, or 0 if no hadron carries its charge."""
    positive, negative = max(-constraint.density, 0.0), max(constraint.density, 0.0)
    for cls in gas.classes:
        charge, density = project_numbers(cls, constraint.direction), cls.n * gas.sectors[cls.sector].free_fraction
        positive, negative = positive + max(charge, 0.0) * density, negative + max(-charge, 0.0) * density
    constraint.positive_sum, constraint.negative_sum = positive, negative
    return math.log(positive / negative) if positive or negative else 0.0


@compile_ir_inline
def _solve_newton_step(gas: GasState, constraint_count: int, steps: Array) -> None:
    jacobian = gas.matrices[CONSTRAINT_JACOBIAN]
    for j in range(constraint_count):
        potential = np.uint64(gas.constraints[j].potential)
        if gas.point[0].interacting:
            for cls in gas.classes:
                set_sources(cls, cls.numbers[potential], 0.0)
            solve_response(gas, 0.0)
        else:
            for cls in gas.classes:
                cls.d_density = cls.n2 * cls.numbers[potential]
        for i in range(constraint_count):
            constraint, d_positive, d_negative = gas.constraints[i], 0.0, 0.0
            for cls in gas.classes:
                charge = project_numbers(cls, constraint.direction)
                d_positive += max(charge, 0.0) * cls.d_density
                d_negative += max(-charge, 0.0) * cls.d_density
            positive, negative = constraint.positive_sum, constraint.negative_sum
            jacobian[i, j] = d_positive / positive - d_negative / negative if positive else 1.0 * (i == j)
    factor_lu(jacobian, constraint_count)
    solve_lu(jacobian, constraint_count, steps)


@compile_helper
def _check_condensation(gas: GasState, constraint_count: int) -> int:
    """Return CONDENSED, or NO_SOLUTION if every condensed boson is coupled to a solved potential, or OK."""
    status = OK
    for cls in gas.classes:
        if is_condensed(cls):
            depends_on_solver = False
            for constraint in gas.constraints[:constraint_count]:
                depends_on_solver |= cls.numbers[constraint.potential] != 0
            if not depends_on_solver:
                return CONDENSED
            status = NO_SOLUTION
    return status


@compile_inline
def _limit_step(gas: GasState, constraint_count: int, step_length: float) -> tuple[float, bool]:
    """Return at most `step_length`, limited by condensation, and whether the step leads further into a condensate."""
    is_condensing = False
    for cls in gas.classes:
        if cls.sign > 0:
            d_log_z = 0.0
            for i in range(constraint_count):
                d_log_z += cls.numbers[np.uint64(gas.constraints[i].potential)] * gas.constraints[i].step
            max_change = max(-cls.log_z, 0.0) + _MAX_OVERSHOOT
            if d_log_z * step_length > max_change:
                step_length = max_change / d_log_z
            is_condensing |= cls.log_z > 0 and d_log_z > 0
    return step_length, is_condensing


@compile_helper
def solve_constraints(gas: GasState, constraint_count: int) -> int:
    """Solve the first `constraint_count` constraints by Newton's method with backtracking, and return the status."""
    point, steps = gas.point[0], gas.vectors[3]
    best_norm, step_length, initial_length, restart_count, is_final = math.inf, 1.0, 1.0, 0, constraint_count == 0
    condensed_count = 0
    for _ in range(200):
        status = solve_mean_field(gas, not is_final)
        norm = 0.0
        for i in range(0 if is_final else constraint_count):
            steps[i] = -compute_residual(gas, gas.constraints[i])
            norm += abs(steps[i])
        if is_final or (status == OK and norm < 1e-14):
            if status == OK and point.bypasses_table:
                status = _check_condensation(gas, constraint_count)
            if status != OK or point.high_precision or point.extra_terms or not (constraint_count or point.interacting):
                return status
            if estimate_stability(gas) > (_MIN_DERIVATIVE_STABILITY if point.needs_energy else _MIN_STABILITY):
                return status
            point.high_precision, best_norm, is_final = 1, math.inf, constraint_count == 0
            continue
        if status == OK and (norm < best_norm or norm < 1e-8):
            _solve_newton_step(gas, constraint_count, steps)
            step_norm = 0.0
            for i in range(constraint_count):
                constraint = gas.constraints[i]
                constraint.start_alpha, constraint.step = point.alpha[constraint.potential], steps[i]
                step_norm += abs(steps[i])
            step_length, is_condensing = _limit_step(gas, constraint_count, min(1.0, _MAX_STEP / step_norm))
            best_norm, initial_length = norm, step_length
            condensed_count = condensed_count + 1 if is_condensing else 0
            if condensed_count == _MAX_CONDENSED_STEPS:
                return _check_condensation(gas, constraint_count)
            is_final = step_norm + norm < (1e-8 if point.bypasses_table or point.attractive else 2e-5)
        elif best_norm == math.inf:
            break
        elif step_length > 1e-3 * initial_length:
            step_length /= 2
        elif restart_count < 3:
            # The solution may lie beyond a phase transition, where the residual increases discontinuously.
            best_norm, step_length, restart_count = math.inf, initial_length, restart_count + 1
        else:
            break
        for constraint in gas.constraints[:constraint_count]:
            point.alpha[constraint.potential] = constraint.start_alpha + step_length * constraint.step
    return NO_SOLUTION
