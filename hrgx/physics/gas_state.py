"""Operations on one point: loading its inputs, computing the moments of each class, and summing the outputs."""

import math

import numpy as np

from hrgx.arrays import Array
from hrgx.physics import records
from hrgx.physics.chebyshev_table import evaluate_term, get_row_span, set_temperature
from hrgx.physics.definitions import CHARGE_COUNT, CHARM_QUARKS
from hrgx.physics.ideal_gas import count_required_terms, integrate_moments
from hrgx.physics.jit import compile_helper, compile_inline, sum_double_series
from hrgx.physics.records import EXCLUSION, MAX_TERMS, GasState, Record, Records
from hrgx.physics.status import CONDENSED, INACCURATE, MAX_T, MIN_T, OK, OUT_OF_RANGE

RECIPROCALS = 1 / np.arange(1.0, MAX_TERMS + 1)
_MAX_FERMION_LOG_Z = 1e4


@compile_inline
def project_numbers(cls: Record, direction: Array) -> float:
    """Return the scalar product of the conserved numbers of `cls` with `direction`."""
    return sum_double_series(cls.numbers, 0, 1, 0.0, direction)


@compile_inline
def get_input(point: Record, points: Array, index: int, name_index: int, default: float) -> float:
    """Return the input INPUT_NAMES[name_index] of point `index`, or `default` if the batch lacks it."""
    return points[index, point.input_columns[name_index]] if point.input_columns[name_index] >= 0 else default


@compile_inline
def load_point(gas: GasState, points: Array, exclusion: Array, attraction: Array, index: int) -> int:
    """Reset `gas` to the inputs and couplings of point `index`, and return the status."""
    point, temperature = gas.point[0], points[index, 0]
    for column in range(points.shape[1]):
        if not math.isfinite(points[index, column]):
            return OUT_OF_RANGE
    point.k_piN = get_input(point, points, index, records.K_PIN, 1.0)
    point.volume = 4 * math.pi / 3 * get_input(point, points, index, records.R_C, 1.0) ** 3
    pair_count = get_input(point, points, index, records.N_CC, 1.0)
    pair_volume = 4 * math.pi / 3 * get_input(point, points, index, records.R_CC, 1.0) ** 3
    if not (MIN_T <= temperature <= MAX_T and min(point.volume, pair_count, pair_volume) > 0 and point.k_piN >= 0):
        return OUT_OF_RANGE
    for column in range(CHARGE_COUNT):
        point.alpha[column] = get_input(point, points, index, column, 0.0) / temperature
    for column in range(CHARGE_COUNT, CHARM_QUARKS + 1):
        gamma = get_input(point, points, index, column, 1.0)
        if not gamma > 0:
            return OUT_OF_RANGE
        point.alpha[column] = math.log(gamma) if gamma != 1 else 0.0
    for constraint in gas.constraints:
        is_charm_balance = constraint.potential == CHARM_QUARKS
        constraint.density = 2 * pair_count / pair_volume if is_charm_balance else constraint.total / point.volume

    point.attractive = point.high_precision = 0
    for g in range(len(gas.sectors)):
        sector = gas.sectors[g]
        sector.shift, sector.free_fraction = 0.0, 1.0
        if point.interacting:
            sector.attraction = attraction[index, g] / temperature
            point.attractive |= sector.attraction > 0
            if not (sector.attraction == 0 or (sector.attraction > 0 and exclusion[index, g, g] > 0)):
                return OUT_OF_RANGE
            for h in range(len(gas.sectors)):
                if not exclusion[index, g, h] >= 0:
                    return OUT_OF_RANGE
                gas.matrices[EXCLUSION, g, h] = exclusion[index, g, h]

    for cls in gas.classes:
        cls.loaded_count, cls.weight = 0, point.k_piN if cls.is_scattering else 1.0
    return set_temperature(gas, temperature)


@compile_inline
def set_fugacities(gas: GasState) -> None:
    """Set the unshifted fugacities from the potentials and gammas."""
    point = gas.point[0]
    for cls in gas.classes:
        cls.unshifted_log_z = project_numbers(cls, point.alpha) - cls.mass * point.beta
        cls.unshifted_z = math.exp(cls.unshifted_log_z)


@compile_inline
def shift_fugacities(gas: GasState) -> None:
    """Apply the sector shifts, and select the tabulated series or the sum by mass node for each class."""
    point = gas.point[0]
    point.bypasses_table = 0
    for sector in gas.sectors:
        sector.z_factor = math.exp(-sector.shift)
    for cls in gas.classes:
        sector = gas.sectors[np.uint64(cls.sector)]
        log_z = cls.log_z = cls.unshifted_log_z - cls.volume * sector.shift
        cls.z = cls.unshifted_z * sector.z_factor if cls.volume == 1 and abs(sector.shift) < 100 else math.exp(log_z)
        cls.term_count = 0 if point.high_precision else count_required_terms(point, log_z) if cls.sign != 0 else 1
        point.bypasses_table |= cls.term_count == 0


@compile_inline
def load_series(gas: GasState, class_index: int, term_count: int) -> int:
    """Read up to `term_count` terms of the total row of a class into `gas.series`, and return the number available."""
    cls = gas.classes[class_index]
    if cls.loaded_count >= term_count:
        return term_count
    start, length = get_row_span(gas, cls.row_start)
    term_count = min(term_count, length)
    series, weight = gas.series[np.uint64(class_index)], cls.weight
    for k in range(cls.loaded_count, term_count):
        series[np.uint64(k)] = weight * evaluate_term(gas, start + k)
    cls.loaded_count = term_count
    return term_count


@compile_inline
def _integrate_node(point: Record, cls: Record, node: Record) -> tuple[float, ...]:
    log_z = min(cls.log_z, 0.0 if cls.sign > 0 else _MAX_FERMION_LOG_Z) - (node.mass - cls.mass) * point.beta
    return integrate_moments(point, node.mass * point.beta, node.log_mass + math.log(point.beta), log_z, cls.sign)


@compile_helper
def sum_node_moments(point: Record, cls: Record, nodes: Records) -> None:
    """Set the moments of a class that bypasses the table."""
    cls.psi = cls.n = cls.n2 = cls.n3 = cls.n4 = cls.e = cls.en = cls.ee = 0.0
    temperature = 1 / point.beta
    for node_index in range(cls.node_start, cls.node_stop):
        node = nodes[node_index]
        psi, n, n2, n3, n4, e, en, ee = _integrate_node(point, cls, node)
        weight, mass_gap = cls.weight * node.weight * temperature**3, node.mass - cls.mass
        cls.psi += weight * psi
        cls.n += weight * n
        cls.n2 += weight * n2
        cls.n3 += weight * n3
        cls.n4 += weight * n4
        cls.e += weight * (temperature * e + mass_gap * n)
        cls.en += weight * (temperature * en + mass_gap * n2)
        cls.ee += weight * (temperature**2 * ee + mass_gap * (2 * temperature * en + mass_gap * n2))
    if cls.sign > 0 and cls.log_z > 0:
        # Extrapolate beyond condensation, which solver iterates may cross. `check_fugacities` rejects a solution there.
        cls.n2 = 4 * cls.n
        cls.psi += (cls.n + cls.n2 * cls.log_z / 2) * cls.log_z
        cls.n += cls.n2 * cls.log_z


@compile_helper
def compute_moments(gas: GasState) -> None:
    """Set psi, n, n2 and n3 of each class, and their sums per sector, at the current shifts."""
    shift_fugacities(gas)
    for sector in gas.sectors:
        sector.psi = sector.n = sector.n2 = 0.0
    for class_index in range(len(gas.classes)):
        cls = gas.classes[class_index]
        if cls.term_count:
            psi = n = n2 = n3 = 0.0
            z_power, ratio, order = cls.z, cls.sign * cls.z, 1.0
            for k in range(load_series(gas, class_index, cls.term_count)):
                term = z_power * gas.series[np.uint64(class_index), np.uint64(k)]
                psi, n, n2 = psi + term * RECIPROCALS[np.uint64(k)], n + term, n2 + term * order
                n3, z_power, order = n3 + term * order**2, z_power * ratio, order + 1
            cls.psi, cls.n, cls.n2, cls.n3 = psi, n, n2, n3
        else:
            sum_node_moments(gas.point[0], cls, gas.nodes)
        sector = gas.sectors[np.uint64(cls.sector)]
        sector.psi += cls.psi
        sector.n += cls.volume * cls.n
        sector.n2 += cls.volume**2 * cls.n2


@compile_helper
def compute_higher_moments(gas: GasState) -> None:
    """Set n4, e, en and ee of the classes that use the table. Call `compute_moments` first."""
    for class_index in range(len(gas.classes)):
        cls = gas.classes[class_index]
        if not cls.term_count:
            continue
        cls.n4 = cls.e = cls.en = cls.ee = 0.0
        e_start, ee_start = get_row_span(gas, cls.row_start + 1)[0], get_row_span(gas, cls.row_start + 2)[0]
        z_power = cls.z
        for k in range(min(cls.term_count, cls.loaded_count)):
            n_term, e_term = (
                z_power * gas.series[class_index, k],
                cls.weight * z_power * evaluate_term(gas, e_start + k),
            )
            cls.n4 += n_term * (k + 1) ** 3
            cls.e += e_term
            cls.en += e_term * (k + 1)
            cls.ee += cls.weight * z_power * evaluate_term(gas, ee_start + k) * (k + 1)
            z_power *= cls.sign * cls.z


@compile_inline
def is_condensed(cls: Record) -> bool:
    """Return whether `cls` is a Bose condensate. z = 1 is valid for massless bosons, such as a listed photon."""
    return cls.sign > 0 and (cls.log_z > 0 or (cls.log_z == 0 and cls.mass > 0))


@compile_helper
def check_fugacities(gas: GasState) -> int:
    """Return CONDENSED, or INACCURATE if the mass nodes do not resolve a Fermi surface, or OK."""
    point, status = gas.point[0], OK
    if not point.bypasses_table:
        return status
    for cls in gas.classes:
        if is_condensed(cls):
            return CONDENSED
        if cls.term_count == 0 and cls.sign < 0:
            for node_index in range(cls.node_start, cls.node_stop):
                node = gas.nodes[node_index]
                spacing, node_log_z = node.spacing * point.beta, cls.log_z - (node.mass - cls.mass) * point.beta
                if cls.log_z > _MAX_FERMION_LOG_Z or (spacing > 1 and abs(node_log_z) < spacing):
                    status = INACCURATE
    return status


@compile_helper
def add_node_outputs(gas: GasState, class_index: int, values: Array) -> None:
    """Add the grand-canonical contribution of a class that bypasses the table to the outputs `values`."""
    point, cls = gas.point[0], gas.classes[class_index]
    for node_index in range(cls.node_start, cls.node_stop):
        node = gas.nodes[node_index]
        if node.entry_stop > node.entry_start:
            weight = gas.sectors[cls.sector].free_fraction * cls.weight * node.weight / point.beta**3
            moments = _integrate_node(point, cls, node)
            for entry_index in range(node.entry_start, node.entry_stop):
                entry = gas.entries[entry_index]
                values[gas.row_outputs[entry.row]] += weight * moments[1 + entry.derivative] * entry.weight


@compile_inline
def add_class_outputs(gas: GasState, class_index: int, values: Array) -> None:
    """Add the grand-canonical contribution of one class to the outputs `values`."""
    cls = gas.classes[np.uint64(class_index)]
    if not cls.term_count:
        add_node_outputs(gas, class_index, values)
        return
    ratio, prefactor = cls.sign * cls.z, cls.weight * cls.z * gas.sectors[np.uint64(cls.sector)].free_fraction
    # Locals, because LLVM would read the records again after each write to `values`.
    point, term_count, one = gas.point[0], cls.term_count, np.uint64(1)
    offsets, first_row = gas.offsets[np.uint64(point.interval)], np.uint64(cls.output_start)
    stop = offsets[first_row]
    for row in range(first_row, np.uint64(cls.row_stop)):
        start, stop = stop, offsets[row + one]
        total = sum_double_series(gas.coefficients, start, min(stop - start, term_count), ratio, point.chebyshev)
        values[np.uint64(gas.row_outputs[row])] += prefactor * total


@compile_inline
def finalise_point(gas: GasState, status: int, values: Array, solved: Array) -> int:
    """Write SOLVABLE, with an expansion of 1, and return the final status. A failed point has NaN in both arrays."""
    point = gas.point[0]
    for value in values:
        if status == OK and not math.isfinite(value):
            status = INACCURATE
    for column in range(CHARGE_COUNT):
        solved[column] = point.alpha[column] / point.beta
    solved[-2], solved[-1] = math.exp(point.alpha[CHARM_QUARKS]) if point.has_charm else 1.0, 1.0
    if status != OK:
        for array in (values, solved):
            for column in range(len(array)):
                array[column] = math.nan
    return status
