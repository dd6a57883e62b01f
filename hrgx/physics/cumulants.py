"""Cumulants of final particle numbers in the grand-canonical ensemble, to fourth order.

If c_i(t) is the cumulant function of the count that one primordial hadron i leaves, that of the gas is
psi(alpha_i + c_i(t)). In the ideal gas its derivatives by t are sums over the hadrons, which the table holds like
densities. An interaction adds the response of the shifts, which is solved order by order in t.
"""

import numpy as np

from hrgx.arrays import Array
from hrgx.physics import gas_state
from hrgx.physics.grand_canonical import solve_for_derivatives
from hrgx.physics.jit import compile_helper, compile_ir_inline, compile_kernel
from hrgx.physics.mean_field import solve_sector_response
from hrgx.physics.records import Batch, GasState
from hrgx.physics.status import OK

MAX_ORDER = 4
PARTIAL_COUNT = (MAX_ORDER + 1) ** 2  # the derivatives of psi by the shift and by t, per sum of species
_LOG_Z, _N, _FREE_FRACTION = range(3)


def convert_to_cumulants(moments: Array) -> Array:
    """Return the cumulants of raw `moments`. The last axis of both holds the orders 1 to 4."""
    m1, m2, m3, m4 = np.moveaxis(moments, -1, 0)
    fourth = m4 - 4 * m3 * m1 - 3 * m2**2 + 12 * m2 * m1**2 - 6 * m1**4
    return np.stack([m1, m2 - m1**2, m3 - 3 * m2 * m1 + 2 * m1**3, fourth], -1)


def _compute_bell_polynomials(cumulants: Array) -> Array:
    """Return (..., r, j): the coefficient of d^j psi / d alpha^j in d^r psi / dt^r, for a count with `cumulants`."""
    c1, c2, c3, c4 = np.moveaxis(cumulants, -1, 0)
    bell = np.zeros((*c1.shape, MAX_ORDER + 1, MAX_ORDER + 1))
    bell[..., 0, 0] = 1
    rows = [c1], [c2, c1**2], [c3, 3 * c1 * c2, c1**3], [c4, 4 * c1 * c3 + 3 * c2**2, 6 * c1**2 * c2, c1**4]
    for order, row in enumerate(rows, 1):
        for j, polynomial in enumerate(row, 1):
            bell[..., order, j] = polynomial
    return bell


def convert_to_moments(cumulants: Array) -> Array:
    """Return the raw moments of `cumulants`: the inverse of `convert_to_cumulants`."""
    return _compute_bell_polynomials(cumulants)[..., 1:, :].sum(-1)


def build_ideal_weights(moments: Array, volume: float) -> Array:
    """A `WeightTransform` from raw moments (sum, order - 1) to the outputs (sum, order - 1) of the ideal gas."""
    bell = _compute_bell_polynomials(convert_to_cumulants(moments.reshape(len(moments), -1, MAX_ORDER)))
    return bell[..., 1:, 1:].reshape(len(moments), -1, MAX_ORDER)


def build_partial_weights(moments: Array, volume: float) -> Array:
    """A `WeightTransform` from raw moments to the outputs (sum, a, r): d^a / d(-shift)^a d^r / dt^r of psi."""
    bell = _compute_bell_polynomials(convert_to_cumulants(moments.reshape(len(moments), -1, MAX_ORDER)))
    weights = np.zeros((*bell.shape[:2], MAX_ORDER + 1, *bell.shape[2:]))
    for a in range(MAX_ORDER + 1):
        size = MAX_ORDER + 1 - a
        weights[:, :, a, :size, a:] = volume**a * bell[..., :size, :size]
    return weights[..., 1:].reshape(len(moments), -1, MAX_ORDER)


@compile_helper
def _compose_series(partials: Array, x: Array, order: int) -> float:
    """Return the coefficient of t^order in F(x(t), t). d^a/dx^a d^r/dt^r F is `partials[(MAX_ORDER + 1) a + r]`."""
    f, a = partials, MAX_ORDER + 1
    if order == 0:
        return f[0]
    if order == 1:
        return f[1] + f[a] * x[1]
    if order == 2:
        return f[2] / 2 + (f[a + 1] + f[2 * a] * x[1] / 2) * x[1] + f[a] * x[2]
    terms_in_x1 = (f[a + 2] / 2 + (f[2 * a + 1] / 2 + f[3 * a] * x[1] / 6) * x[1]) * x[1]
    return f[3] / 6 + terms_in_x1 + (f[a + 1] + f[2 * a] * x[1]) * x[2] + f[a] * x[3]


@compile_ir_inline
def _solve_series(gas: GasState, partials: Array, start: int, series: Array) -> None:
    """Fill `series` (sector, quantity, power of t) with minus the shift, the ideal density and the free fraction."""
    d_densities, d_psi = gas.vectors[1], gas.vectors[2]
    for order in range(1, MAX_ORDER):
        for g in range(len(gas.sectors)):
            x, n, free_fraction = series[g, _LOG_Z], series[g, _N], series[g, _FREE_FRACTION]
            x[order], free_fraction[0] = 0.0, gas.sectors[g].free_fraction
            d_psi[g] = _compose_series(partials[g, start:], x, order)
            n[order], d_densities[g] = _compose_series(partials[g, start + MAX_ORDER + 1 :], x, order), 0.0
            for j in range(order):
                d_densities[g] += free_fraction[j] * n[order - j]
        solve_sector_response(gas, d_psi, d_densities, 0.0)
        for g in range(len(gas.sectors)):
            sector = gas.sectors[g]
            series[g, _LOG_Z, order], series[g, _FREE_FRACTION, order] = -sector.d_shift, sector.d_free_fraction
            series[g, _N, order] -= sector.n2 * sector.d_shift


@compile_kernel
def compute_interacting_cumulants(gas: GasState, batch: Batch, partials: Array, series: Array) -> None:
    """Add the cumulants (sum, order - 1), in fm^-3, to `batch.values`. `partials` is scratch (sector, table output)."""
    for index in range(len(batch.points)):
        status, values = solve_for_derivatives(gas, batch, index), batch.values[index]
        if status == OK:
            for g in range(len(gas.sectors)):
                for column in range(partials.shape[1]):
                    partials[g, column] = 0.0
            for class_index in range(len(gas.classes)):
                gas_state.add_class_outputs(gas, class_index, partials[gas.classes[class_index].sector])
            for g in range(len(gas.sectors)):
                for column in range(partials.shape[1]):
                    partials[g, column] /= gas.sectors[g].free_fraction
            for sum_index in range(len(values) // MAX_ORDER):
                start, factorial = sum_index * PARTIAL_COUNT, 1.0
                _solve_series(gas, partials, start, series)
                # The first derivative by t is the mean count: the free fraction times that of the ideal gas.
                for order in range(MAX_ORDER):
                    for g in range(len(gas.sectors)):
                        for j in range(order + 1):
                            count = _compose_series(partials[g, start + 1 :], series[g, _LOG_Z], order - j)
                            values[sum_index * MAX_ORDER + order] += factorial * series[g, _FREE_FRACTION, j] * count
                    factorial *= order + 1
        batch.status[index] = gas_state.finalise_point(gas, status, values, batch.solved[index])
