"""Derivatives of the pressure by the potentials, to fourth order.

A derivative of order n is the derivative of a net density along n - 1 charges. Each quantity is stored with its mixed
derivatives along each subset of these, indexed by bit mask. The derivatives along a subset satisfy the same linear
equations as first derivatives, with sources built from smaller subsets. This avoids finite-difference cancellation.
"""

from hrgx.arrays import Array
from hrgx.physics.definitions import IntArray
from hrgx.physics.jit import compile_helper
from hrgx.physics.mean_field import solve_response
from hrgx.physics.records import GasState

_LOG_Z, _N, _FREE_FRACTION = range(3)


@compile_helper
def compute_susceptibility(gas: GasState, charges: IntArray, partials: Array) -> float:
    """Return the derivative of P / T by mu / T along `charges`: four indices into CHARGES, padded with -1."""
    order = 1
    while order < 4 and charges[order] >= 0:
        order += 1
    for cls in gas.classes:
        cls.d_density = gas.sectors[cls.sector].free_fraction * cls.n
    for subset in range(1, 1 << (order - 1)):
        is_singleton = subset & (subset - 1) == 0
        for i in range(len(gas.classes)):
            cls, d_log_z = gas.classes[i], partials[i, _LOG_Z]  # partials: scratch of shape (class, quantity, subset)
            d_log_z[subset] = cls.numbers[charges[1 + subset // 2]] if is_singleton else 0.0
            # Faa di Bruno's formula: sums over the partitions of the subset into two blocks and into three.
            pairs, triple, cls.source_density = 0.0, d_log_z[1] * d_log_z[2] * d_log_z[4] if subset == 7 else 0.0, 0.0
            for block in range(1, subset):
                if block & subset == block:
                    pairs += d_log_z[block] * d_log_z[subset - block] / 2
                    cls.source_density += partials[i, _FREE_FRACTION, block] * partials[i, _N, subset - block]
            cls.source_psi = cls.n * d_log_z[subset] + cls.n2 * pairs + cls.n3 * triple
            cls.source_n = cls.n2 * d_log_z[subset] + cls.n3 * pairs + cls.n4 * triple
        solve_response(gas, 0.0)
        for i in range(len(gas.classes)):
            cls, sector = gas.classes[i], gas.sectors[gas.classes[i].sector]
            partials[i, _LOG_Z, subset] -= cls.volume * sector.d_shift
            partials[i, _N, subset], partials[i, _FREE_FRACTION, subset] = cls.d_n, sector.d_free_fraction
    total = 0.0
    for cls in gas.classes:
        total += cls.numbers[charges[0]] * cls.d_density
    return total
