"""The equation of state from the means and covariances of seven additive quantities.

They are B, Q, S, C; HEAT = (E - sum of all potentials, including the gammas) / T, whose change is that of the entropy;
LOG_T = (E - mu.N) / T, the generator of d ln T at fixed potentials and gammas; and LOG_V, the generator of d ln V.
"""

from hrgx.arrays import Array
from hrgx.physics.definitions import CHARGE_COUNT
from hrgx.physics.jit import compile_helper, compile_inline
from hrgx.physics.mean_field import set_sources, solve_response
from hrgx.physics.records import GasState, Record

_CHARM = CHARGE_COUNT - 1
HEAT, LOG_T, LOG_V = range(CHARGE_COUNT, CHARGE_COUNT + 3)
MEAN = LOG_V + 1  # the row of `moments` that follows the covariance matrix


@compile_inline
def get_quantity(point: Record, cls: Record, index: int) -> float:
    """Return quantity `index` of one hadron at rest at `cls.mass`. Callers add the excess E / T to HEAT and LOG_T."""
    if index < HEAT:
        return cls.numbers[index]
    if index == HEAT:
        return -cls.unshifted_log_z
    quantity = cls.mass * point.beta
    for charge in range(CHARGE_COUNT):
        quantity -= cls.numbers[charge] * point.alpha[charge]
    return quantity


@compile_inline
def _has_potentials(point: Record) -> bool:
    return point.alpha[0] != 0 or point.alpha[1] != 0 or point.alpha[2] != 0 or point.alpha[3] != 0


@compile_helper
def fill_grand_canonical_moments(gas: GasState, moments: Array) -> float:
    """Fill `moments` (MEAN + 1, MEAN) with the covariances and means per volume, and return the energy density."""
    point = gas.point[0]
    psi = energy = 0.0
    for sector in gas.sectors:
        binding = sector.attraction * (sector.free_fraction * sector.n) ** 2
        psi, energy = psi + sector.psi - binding, energy - binding
    for i in range(LOG_V):
        total = energy if i >= HEAT else 0.0
        for cls in gas.classes:
            excess_energy = point.beta * cls.e if i >= HEAT else 0.0
            total += gas.sectors[cls.sector].free_fraction * (get_quantity(point, cls, i) * cls.n + excess_energy)
        moments[MEAN, i] = moments[i, LOG_V] = moments[LOG_V, i] = total
    moments[MEAN, LOG_V] = moments[LOG_V, LOG_V] = psi

    # The HEAT column is never used, and at zero potentials neither are the charge columns.
    for j in range(LOG_V):
        if j == HEAT or (j < HEAT and not _has_potentials(point)) or (j == _CHARM and not point.has_charm):
            continue
        d_minus_beta = point.beta if j == LOG_T else 0.0
        for cls in gas.classes:
            set_sources(cls, get_quantity(point, cls, j), d_minus_beta)
        solve_response(gas, d_minus_beta)
        d_baryon = d_electric = d_strange = d_charm = d_heat = d_generator = d_excess = 0.0
        for sector in gas.sectors:
            d_excess -= 2 * sector.attraction * sector.free_fraction * sector.n * sector.d_density
        for cls in gas.classes:
            sector = gas.sectors[cls.sector]
            d_e = cls.en * (get_quantity(point, cls, j) - cls.volume * sector.d_shift) + cls.ee * d_minus_beta
            d_excess += point.beta * (sector.free_fraction * d_e + sector.d_free_fraction * cls.e)
            d_baryon += cls.numbers[0] * cls.d_density
            d_electric += cls.numbers[1] * cls.d_density
            d_strange += cls.numbers[2] * cls.d_density
            d_charm += cls.numbers[3] * cls.d_density
            d_heat += get_quantity(point, cls, HEAT) * cls.d_density
            d_generator += get_quantity(point, cls, LOG_T) * cls.d_density
        moments[0, j], moments[1, j], moments[2, j], moments[3, j] = d_baryon, d_electric, d_strange, d_charm
        moments[HEAT, j], moments[LOG_T, j] = d_heat + d_excess, d_generator + d_excess

    energy /= point.beta
    for cls in gas.classes:
        energy += gas.sectors[cls.sector].free_fraction * (cls.e + cls.mass * cls.n)
    return energy


@compile_helper
def fill_thermodynamics(point: Record, moments: Array, energy: float, log_partition: float, values: Array) -> None:
    """Write THERMODYNAMICS to `values`. `log_partition` is ln Z per volume; `moments` is overwritten."""
    psi = moments[MEAN, LOG_V]
    values[0], values[1], values[2] = psi / point.beta, energy, moments[MEAN, HEAT] + log_partition
    values[3], values[4] = energy - 3 * psi / point.beta, moments[HEAT, LOG_T]
    for charge in range(3):
        values[6 + charge] = moments[MEAN, charge]

    # A sound wave conserves the charges, so project them out. Skip a charge that is absent or linearly dependent.
    if _has_potentials(point):
        for k in range(CHARGE_COUNT):
            moments[MEAN, k] = moments[k, k]
        for k in range(CHARGE_COUNT):
            if moments[k, k] > 1e-13 * moments[MEAN, k] and moments[k, k] > 1e-290:
                for i in range(k + 1, MEAN):
                    for j in range(k + 1, MEAN):
                        moments[i, j] -= moments[i, k] / moments[k, k] * moments[k, j]
    # Isentropic compression by d ln V = -1.
    d_log_t = (moments[HEAT, LOG_V] + psi) / moments[HEAT, LOG_T]
    d_pressure = moments[LOG_V, LOG_T] * d_log_t - moments[LOG_V, LOG_V] + psi * (d_log_t + 1)
    d_energy = moments[LOG_T, LOG_T] * d_log_t - moments[LOG_T, LOG_V] + energy * point.beta
    values[5] = d_pressure / d_energy
