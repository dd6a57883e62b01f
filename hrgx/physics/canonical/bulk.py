"""The thermodynamics of the canonical ensembles. A sound wave compresses the correlation volume with the gas."""

import math

import numpy as np

from hrgx.arrays import Array
from hrgx.physics import gas_state
from hrgx.physics.canonical.ensemble import TOLERANCE, get_key, solve_ensemble
from hrgx.physics.canonical.projection import ORIGIN, Projection, add_shift
from hrgx.physics.chebyshev_table import evaluate_term, get_row_span
from hrgx.physics.jit import compile_helper, compile_ir_inline, compile_kernel
from hrgx.physics.records import Batch, GasState
from hrgx.physics.status import INACCURATE, OK
from hrgx.physics.thermodynamics import HEAT, LOG_V, MEAN, fill_thermodynamics, get_quantity


@compile_ir_inline
def _add_pair_correlations(projection: Projection, volume: float, moments: Array, cluster_means: Array) -> None:
    """Charge conservation correlates all pairs of charged clusters."""
    for first in range(1, projection.state[0].cluster_count):
        for second in range(1, projection.state[0].cluster_count):
            shift, shift2 = projection.shifts[first], projection.shifts[second]
            pair_ratio = projection.shifts[add_shift(projection, shift.key + shift2.key)].ratio
            correlation = volume * (pair_ratio - shift.ratio * shift2.ratio)
            for i in range(MEAN):
                for j in range(MEAN):
                    moments[i, j] += cluster_means[first, i] * correlation * cluster_means[second, j]


@compile_helper
def _fill_moments(
    gas: GasState, projection: Projection, moments: Array, cluster_means: Array
) -> tuple[float, float, float]:
    """Fill `moments`. Return the energy density, the grand-canonical psi, and the entropy's error bound.

    The scratch array `cluster_means` receives the grand-canonical means of the clusters of each shift.
    """
    point, state = gas.point[0], projection.state[0]
    energy, total_psi, error = 0.0, 0.0, projection.errors[ORIGIN] / point.volume
    for j in range(MEAN):
        for i in range(MEAN + 1):
            moments[i, j] = 0.0
        for i in range(state.cluster_count):
            cluster_means[i, j] = 0.0
    for class_index in range(len(gas.classes)):
        cls = gas.classes[class_index]
        is_charged, z_power = get_key(gas, projection, cls) != 0, cls.z
        for k in range(1, cls.term_count + 1 if is_charged else 2):
            psi, n, n2, e, en, ee, shift_index = cls.psi, cls.n, cls.n2, cls.e, cls.en, cls.ee, 0
            if is_charged:
                n, shift_index = z_power * gas.series[class_index, k - 1], projection.term_shifts[class_index, k - 1]
                e = cls.weight * z_power * evaluate_term(gas, get_row_span(gas, cls.row_start + 1)[0] + k - 1)
                ee = cls.weight * z_power * k * evaluate_term(gas, get_row_span(gas, cls.row_start + 2)[0] + k - 1)
                psi, n2, en = n / k, n * k, e * k
                z_power *= cls.sign * cls.z
            shift = projection.shifts[shift_index]
            energy, total_psi = energy + shift.ratio * (e + cls.mass * n), total_psi + psi
            for i in range(LOG_V):
                x_i, beta_i = get_quantity(point, cls, i), point.beta * (i >= HEAT)
                cluster_means[shift_index, i] += x_i * n + beta_i * e
                for j in range(LOG_V):
                    x_j, beta_j = get_quantity(point, cls, j), point.beta * (j >= HEAT)
                    covariance = x_i * x_j * n2 + (x_i * beta_j + x_j * beta_i) * en + beta_i * beta_j * ee
                    moments[i, j] += shift.ratio * covariance
            cluster_means[shift_index, LOG_V] += psi
            error += (
                abs(get_quantity(point, cls, np.int64(HEAT)) * n + point.beta * e) * projection.errors[shift.index[0]]
            )
    for i in range(MEAN):
        for shift_index in range(state.cluster_count):
            moments[MEAN, i] += projection.shifts[shift_index].ratio * cluster_means[shift_index, i]
        moments[i, LOG_V] = moments[LOG_V, i] = moments[MEAN, i]
    _add_pair_correlations(projection, point.volume, moments, cluster_means)
    for constraint in gas.constraints[: state.axis_count]:
        moments[constraint.potential, constraint.potential] = 0.0
        moments[MEAN, constraint.potential] = constraint.density
    return energy, total_psi, error


@compile_kernel
def compute_bulk(gas: GasState, batch: Batch, projection: Projection, moments: Array, cluster_means: Array) -> None:
    """Write THERMODYNAMICS to `batch.values`. `moments` and `cluster_means` (cluster, MEAN) are scratch."""
    for index in range(len(batch.points)):
        status, probability = gas_state.load_point(gas, batch.points, batch.exclusion, batch.attraction, index), 0.0
        if status == OK:
            status, probability = solve_ensemble(gas, projection, np.bool_(True), np.bool_(True))
        if status == OK:
            gas_state.compute_higher_moments(gas)
            energy, psi, error = _fill_moments(gas, projection, moments, cluster_means)
            log_partition = psi + math.log(probability) / gas.point[0].volume
            fill_thermodynamics(gas.point[0], moments, energy, log_partition, batch.values[index])
            status = OK if error < TOLERANCE * abs(batch.values[index, 2]) else INACCURATE
        batch.status[index] = gas_state.finalise_point(gas, status, batch.values[index], batch.solved[index])
