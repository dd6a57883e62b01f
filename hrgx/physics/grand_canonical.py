"""The kernels of the grand-canonical ensemble."""

from hrgx.arrays import Array
from hrgx.physics import gas_state
from hrgx.physics.constraints import solve_constraints
from hrgx.physics.definitions import IntArray
from hrgx.physics.jit import compile_ir_inline, compile_kernel
from hrgx.physics.mean_field import estimate_stability, set_free_fractions
from hrgx.physics.records import Batch, GasState
from hrgx.physics.status import INACCURATE, OK
from hrgx.physics.susceptibilities import compute_susceptibility
from hrgx.physics.thermodynamics import LOG_V, MEAN, fill_grand_canonical_moments, fill_thermodynamics

_MIN_STABILITY = 5e-5  # below this, diverging derivatives have a relative error above 1e-7


@compile_kernel
def compute_densities(gas: GasState, batch: Batch, constraint_count: int | None) -> None:
    """Add the outputs, in fm^-3, to `batch.values`.

    `constraint_count` is None for an unconstrained ideal gas, so that numba does not compile the solvers.
    """
    for index in range(len(batch.points)):
        status = gas_state.load_point(gas, batch.points, batch.exclusion, batch.attraction, index)
        if status == OK:
            if constraint_count is None:
                gas_state.set_fugacities(gas)
                gas_state.shift_fugacities(gas)
            if constraint_count is not None:
                status = solve_constraints(gas, constraint_count)
        if status == OK and gas.point[0].bypasses_table:
            status = gas_state.check_fugacities(gas)
        values = batch.values[index]
        if status == OK:
            for class_index in range(len(gas.classes)):
                gas_state.add_class_outputs(gas, class_index, values)
        batch.status[index] = gas_state.finalise_point(gas, status, values, batch.solved[index])


@compile_ir_inline
def solve_for_derivatives(gas: GasState, batch: Batch, index: int) -> int:
    """Load and solve point `index`, prepare its linear response, and return the status."""
    status = gas_state.load_point(gas, batch.points, batch.exclusion, batch.attraction, index)
    if status == OK:
        status = solve_constraints(gas, len(gas.constraints))
    if status == OK:
        gas_state.compute_moments(gas)
        status = gas_state.check_fugacities(gas)
    if status == OK and gas.point[0].interacting:
        status = set_free_fractions(gas)
    if status == OK and gas.point[0].high_precision and estimate_stability(gas) < _MIN_STABILITY:
        status = INACCURATE
    return status


@compile_kernel
def compute_bulk(gas: GasState, batch: Batch, derivatives: IntArray, moments: Array, partials: Array) -> None:
    """Write one susceptibility per row of `derivatives` to the last columns, and THERMODYNAMICS to any others."""
    column_offset = batch.values.shape[1] - len(derivatives)
    for index in range(len(batch.points)):
        status = solve_for_derivatives(gas, batch, index)
        if status == OK:
            gas_state.compute_higher_moments(gas)
            if column_offset:
                energy = fill_grand_canonical_moments(gas, moments)
                fill_thermodynamics(gas.point[0], moments, energy, moments[MEAN, LOG_V], batch.values[index])
            for row in range(len(derivatives)):
                batch.values[index, column_offset + row] = compute_susceptibility(gas, derivatives[row], partials)
        batch.status[index] = gas_state.finalise_point(gas, status, batch.values[index], batch.solved[index])
