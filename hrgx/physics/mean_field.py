"""The mean-field solver for all interactions, and the linear response of the gas.

With the exclusion matrix b and the attraction a, the shift and the free volume fraction f of each sector g satisfy

    shift_g = sum_h b_gh psi_h - 2 a_g n_g / T,    f_g = 1 - sum_h b_hg n_h,    n_g = f_g n_g(ideal).

With attraction, b is diagonal, so the sectors decouple.
"""

import math

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.gas_state import compute_moments, set_fugacities, shift_fugacities
from hrgx.physics.jit import compile_helper, compile_inline, compile_ir_inline
from hrgx.physics.lu_solver import factor_lu, solve_lu, solve_lu_transposed
from hrgx.physics.records import EXCLUSION, SECTOR_JACOBIAN, GasState, Record
from hrgx.physics.status import NOT_CONVERGED, OK

_MAX_ITERATIONS = 400
# Step tolerances, by order of convergence. A class that bypasses the table may be close to condensation, where its
# curvature is unbounded.
_CUBIC_TOLERANCE, _QUADRATIC_TOLERANCE, _BYPASS_TOLERANCE = 1e-3, 5e-6, 1e-10


@compile_helper
def _factor_jacobian(gas: GasState) -> None:
    size, b, jacobian = len(gas.sectors), gas.matrices[EXCLUSION], gas.matrices[SECTOR_JACOBIAN]
    for g in range(size):
        for h in range(size):
            jacobian[g, h] = b[g, h] * gas.sectors[h].n
        jacobian[g, g] += 1
    factor_lu(jacobian, size)


@compile_inline
def _solve_shift_changes(gas: GasState, psi_changes: Array, shift_changes: Array) -> None:
    """Solve J shift_changes = b psi_changes, with the factored sector Jacobian J."""
    size, b = len(gas.sectors), gas.matrices[EXCLUSION]
    for g in range(size):
        total = 0.0
        for h in range(size):
            total += b[g, h] * psi_changes[h]
        shift_changes[g] = total
    solve_lu(gas.matrices[SECTOR_JACOBIAN], size, shift_changes)


@compile_inline
def _sum_excluded_fraction(gas: GasState, densities: Array, g: int) -> float:
    total = 0.0
    for h in range(len(gas.sectors)):
        total += gas.matrices[EXCLUSION, h, g] * densities[h]
    return total


@compile_helper
def set_free_fractions(gas: GasState) -> int:
    """Set the free volume fractions and return the status. Also factor the Jacobian for `solve_response`."""
    densities = gas.vectors[0]
    _factor_jacobian(gas)
    for g in range(len(gas.sectors)):
        densities[g] = gas.sectors[g].n
    solve_lu_transposed(gas.matrices[SECTOR_JACOBIAN], len(gas.sectors), densities)
    for g in range(len(gas.sectors)):
        gas.sectors[g].free_fraction = 1 - _sum_excluded_fraction(gas, densities, g)
        if not gas.sectors[g].free_fraction > 0:
            return NOT_CONVERGED
    return OK


@compile_inline
def _apply_final_step(gas: GasState) -> None:
    """Add `d_shift` to the shifts. It is small enough for a Taylor expansion to update the moments."""
    for sector in gas.sectors:
        sector.shift += sector.d_shift
    for cls in gas.classes:
        sector = gas.sectors[np.uint64(cls.sector)]
        d_log_z = -cls.volume * sector.d_shift
        d_n = (cls.n2 + cls.n3 * d_log_z / 2) * d_log_z
        cls.log_z += d_log_z
        cls.z *= 1 + d_log_z * (1 + d_log_z / 2 * (1 + d_log_z / 3))
        cls.n += d_n
        cls.n2 += cls.n3 * d_log_z
        sector.n += cls.volume * d_n
        sector.n2 += cls.volume**2 * cls.n3 * d_log_z


@compile_inline
def _add_curvature_correction(gas: GasState) -> None:
    """Correct the Newton step for the second derivatives (Chebyshev's method), which saves one iteration."""
    curvature_terms, corrections = gas.vectors[1], gas.vectors[0]
    for g in range(len(gas.sectors)):
        d_shift = gas.sectors[g].d_shift
        curvature_terms[g] = gas.sectors[g].n2 * d_shift**2 / (2 + 2 / 3 * d_shift)
    _solve_shift_changes(gas, curvature_terms, corrections)
    for g in range(len(gas.sectors)):
        gas.sectors[g].d_shift += corrections[g]


@compile_ir_inline
def _solve_repulsive(gas: GasState) -> int:
    """Solve for the shifts by Newton's method with backtracking. Without attraction the solution is unique."""
    size, steps = len(gas.sectors), gas.vectors[0]
    best_norm, step_length = math.inf, 1.0
    for _ in range(_MAX_ITERATIONS):
        compute_moments(gas)
        norm = 0.0
        for g in range(size):
            residual = -gas.sectors[g].shift
            for h in range(size):
                residual += gas.matrices[EXCLUSION, g, h] * gas.sectors[h].psi
            steps[g] = residual
            norm += abs(residual)
        if not norm < best_norm and step_length > 1e-3 and best_norm < math.inf and not norm < 1e-6:
            step_length /= 2
        else:
            best_norm, step_length, max_step = norm, 1.0, 0.0
            _factor_jacobian(gas)
            solve_lu(gas.matrices[SECTOR_JACOBIAN], size, steps)
            for g in range(size):
                sector = gas.sectors[g]
                sector.previous_shift, sector.d_shift = sector.shift, steps[g]
                max_step = max(max_step, abs(steps[g]))
            if not norm < math.inf:
                break
            if max_step < 1 and not gas.point[0].bypasses_table:
                _add_curvature_correction(gas)
            if max_step < (_BYPASS_TOLERANCE if gas.point[0].bypasses_table else _CUBIC_TOLERANCE):
                _apply_final_step(gas)
                return OK
        for sector in gas.sectors:
            sector.shift = max(sector.previous_shift + step_length * sector.d_shift, 0.0)
    return NOT_CONVERGED


@compile_ir_inline
def _solve_phase(gas: GasState, liquid: bool) -> int:
    """Find a stable root by a bracketed Newton method, from the close-packed limit if `liquid`, else the dilute one."""
    for g in range(len(gas.sectors)):
        sector = gas.sectors[g]
        sector.min_shift = -2 * sector.attraction / gas.matrices[EXCLUSION, g, g] if sector.attraction else 0.0
        sector.max_shift = math.inf
        sector.shift = sector.min_shift if liquid else 0.0
    for _ in range(_MAX_ITERATIONS):
        compute_moments(gas)
        converged, tolerance = True, _BYPASS_TOLERANCE if gas.point[0].bypasses_table else _QUADRATIC_TOLERANCE
        for g in range(len(gas.sectors)):
            sector, b = gas.sectors[g], gas.matrices[EXCLUSION, g, g]
            free_fraction = 1 / (1 + b * sector.n)
            residual = sector.shift - b * sector.psi + 2 * sector.attraction * free_fraction * sector.n
            slope = 1 / free_fraction - 2 * sector.attraction * free_fraction**2 * sector.n2
            sector.d_shift = -residual / slope
            if slope > 0 and abs(sector.d_shift) < tolerance * min(slope, 1.0):
                continue
            if residual > 0:
                sector.max_shift = sector.shift
            else:
                sector.min_shift = sector.shift
            lower, upper = sector.min_shift, sector.max_shift
            if upper - lower < 1e-11:
                sector.d_shift = 0.0
                continue
            converged = False
            # Accept even a slowly converging Newton step, because bisection could skip the nearest root.
            if slope > 0 and lower < sector.shift + sector.d_shift < upper:
                sector.shift += sector.d_shift
            else:
                sector.shift = (lower + upper) / 2 if upper < math.inf else lower + 10
        if converged:
            _apply_final_step(gas)
            return OK
    return NOT_CONVERGED


@compile_ir_inline
def _solve_attractive(gas: GasState) -> int:
    """Select the root with the highest pressure in each sector."""
    has_two_phases = False
    for g in range(len(gas.sectors)):
        # A classical gas has two phases below T = 8 a / (27 b). The factor 1.5 is a margin for bosonic nuclei.
        has_two_phases |= 8 * gas.sectors[g].attraction > 27 * gas.matrices[EXCLUSION, g, g] / 1.5
    for phase in range(2):
        status = _solve_phase(gas, phase == 1)
        if status != OK or not has_two_phases:
            return status
        compute_moments(gas)
        for g in range(len(gas.sectors)):
            sector = gas.sectors[g]
            psi = sector.psi - sector.attraction * (sector.n / (1 + gas.matrices[EXCLUSION, g, g] * sector.n)) ** 2
            if phase == 0 or psi > sector.best_psi:
                sector.best_shift, sector.best_psi = sector.shift, psi
            sector.shift = sector.best_shift
    compute_moments(gas)
    return OK


@compile_ir_inline
def solve_mean_field(gas: GasState, needs_moments: bool) -> int:
    """Solve the gas at the current potentials and return the status. An ideal gas sets n and n2 if `needs_moments`."""
    set_fugacities(gas)
    if gas.point[0].interacting:
        status = _solve_attractive(gas) if gas.point[0].attractive else _solve_repulsive(gas)
        return set_free_fractions(gas) if status == OK else status
    if needs_moments:
        compute_moments(gas)
    else:
        shift_fugacities(gas)
    return OK


@compile_helper
def estimate_stability(gas: GasState) -> float:
    """Return the distance of a solved gas from condensation and from a critical point.

    Errors in the shifts and in the solved potentials are amplified by approximately its inverse.
    """
    stability = 1.0
    if gas.point[0].bypasses_table:
        for cls in gas.classes:
            depends_on_solver = gas.sectors[cls.sector].shift != 0
            for constraint in gas.constraints:
                depends_on_solver |= cls.numbers[constraint.potential] != 0
            if depends_on_solver and cls.sign > 0 and cls.mass > 0:
                stability = min(stability, abs(cls.log_z))
    if gas.point[0].attractive:
        for sector in gas.sectors:
            stability = min(stability, (1 - 2 * sector.attraction * sector.free_fraction**3 * sector.n2) / 6)
    return stability


@compile_inline
def set_sources(cls: Record, d_log_z: float, d_minus_beta: float) -> None:
    """Set the source terms of `cls` for a change of ln z by `d_log_z`, and of -beta by `d_minus_beta` at fixed z."""
    cls.source_psi, cls.source_n, cls.source_density = cls.n * d_log_z, cls.n2 * d_log_z, 0.0
    if d_minus_beta:
        cls.source_psi += cls.e * d_minus_beta
        cls.source_n += cls.en * d_minus_beta


@compile_inline
def solve_sector_response(gas: GasState, d_psi: Array, d_densities: Array, d_minus_beta: float) -> None:
    """Set `d_shift`, `d_density` and `d_free_fraction` of each sector from its sources. Overwrites `d_densities`."""
    size, d_shifts = len(gas.sectors), gas.vectors[0]
    _solve_shift_changes(gas, d_psi, d_shifts)
    for g in range(size):
        sector = gas.sectors[g]
        sector.d_shift = d_shifts[g]
        if sector.attraction:
            coupling = 2 * sector.attraction * sector.free_fraction**2
            sector.d_shift += coupling * (d_minus_beta / gas.point[0].beta * sector.n - d_densities[g])
            sector.d_shift /= 1 - coupling * sector.free_fraction * sector.n2
        d_densities[g] -= sector.free_fraction * sector.n2 * sector.d_shift
    solve_lu_transposed(gas.matrices[SECTOR_JACOBIAN], size, d_densities)
    for g in range(size):
        gas.sectors[g].d_density = d_densities[g]
        gas.sectors[g].d_free_fraction = -_sum_excluded_fraction(gas, d_densities, g)


@compile_helper
def solve_response(gas: GasState, d_minus_beta: float) -> None:
    """Set the changes of the shifts, free fractions and densities due to the source terms and `d_minus_beta`."""
    d_densities, d_psi = gas.vectors[1], gas.vectors[2]
    for g in range(len(gas.sectors)):
        gas.sectors[g].d_shift = gas.sectors[g].d_free_fraction = d_densities[g] = d_psi[g] = 0.0
    if gas.point[0].interacting:
        for cls in gas.classes:
            g = cls.sector
            d_psi[g] += cls.source_psi
            d_densities[g] += cls.volume * (gas.sectors[g].free_fraction * cls.source_n + cls.source_density)
        solve_sector_response(gas, d_psi, d_densities, d_minus_beta)
    for cls in gas.classes:
        sector = gas.sectors[np.uint64(cls.sector)]
        cls.d_n = cls.source_n - cls.n2 * cls.volume * sector.d_shift
        cls.d_density = sector.free_fraction * cls.d_n + sector.d_free_fraction * cls.n + cls.source_density
