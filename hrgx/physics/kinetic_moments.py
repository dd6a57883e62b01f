"""The moments of a gas in which each species has a fugacity of its own, as in partial chemical equilibrium.

Most species are so dilute that three terms of the series suffice. They are summed in one loop over plain arrays, which
LLVM vectorises; the others go through their class records.

The potential of a broad boson can pass the low end of its mass range. Above z = 1/2 at that end, its density is
therefore proportional to z: the Bose enhancement keeps the value that it has at z = 1/2.
"""

import math
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.chebyshev_table import evaluate_term, get_row_span
from hrgx.physics.gas_state import RECIPROCALS, sum_node_moments
from hrgx.physics.ideal_gas import count_required_terms
from hrgx.physics.jit import compile_helper, compile_inline, compile_ir_inline
from hrgx.physics.records import GasState, Record

LOG_Z, N, N2, ENTROPY, D_ENTROPY = range(5)  # N2 and D_ENTROPY are derivatives by ln z
_DILUTE_TERM_COUNT = 3
_MAX_BROAD_LOG_Z = math.log(0.5)


class Moments(NamedTuple):
    """Thread-local arrays, at the temperature of the last `load_terms`."""

    state: Array  # (quantity, class)
    terms: Array  # (2 k, class): the first terms of the density, with their signs and weights; then of beta e
    series: Array  # (class, k, 2): the terms of the density and of the energy, as far as they have been read


def allocate_moments(class_count: int, max_terms: int) -> Moments:
    state, terms = np.zeros((D_ENTROPY + 1, class_count)), np.zeros((2 * _DILUTE_TERM_COUNT, class_count))
    return Moments(state, terms, np.zeros((class_count, max_terms, 2)))


@compile_inline
def _get_weight(point: Record, cls: Record) -> float:
    return point.k_piN if cls.is_scattering else 1.0


@compile_helper
def load_terms(gas: GasState, moments: Moments) -> None:
    """Read the first terms of each class at the current temperature. The energy row follows that of the density."""
    point, terms = gas.point[0], moments.terms
    for class_index in range(len(gas.classes)):
        cls, column = gas.classes[np.uint64(class_index)], np.uint64(class_index)
        (start, length), factor, cls.loaded_count = get_row_span(gas, cls.row_start), _get_weight(point, cls), 0
        for k in range(_DILUTE_TERM_COUNT):
            offset, factor = start + min(k, length - 1), factor if k < length else 0.0
            terms[k, column] = factor * evaluate_term(gas, offset)
            terms[_DILUTE_TERM_COUNT + k, column] = factor * point.beta * evaluate_term(gas, offset + length)
            factor *= cls.sign


@compile_ir_inline
def _sum_dilute_series(moments: Moments) -> None:
    log_z, n, n2, entropy, d_entropy = (
        moments.state[LOG_Z],
        moments.state[N],
        moments.state[N2],
        moments.state[ENTROPY],
        moments.state[D_ENTROPY],
    )
    terms = moments.terms
    for i in range(len(log_z)):
        n[i] = math.exp(log_z[i])
    for i in range(len(log_z)):
        z, log_z_i = n[i], log_z[i]
        n_1, n_2, n_3 = z * terms[0, i], z * z * terms[1, i], z * z * z * terms[2, i]
        e_1, e_2, e_3 = z * terms[3, i], z * z * terms[4, i], z * z * z * terms[5, i]
        density, variance = n_1 + n_2 + n_3, n_1 + 2 * n_2 + 3 * n_3
        n[i], n2[i] = density, variance
        entropy[i] = n_1 + n_2 / 2 + n_3 / 3 + e_1 + e_2 + e_3 - log_z_i * density
        d_entropy[i] = e_1 + 2 * e_2 + 3 * e_3 - log_z_i * variance


@compile_ir_inline
def _sum_series(gas: GasState, cls: Record, series: Array, is_limited: bool) -> None:
    """Set psi, n, n2, e and en of a class that uses the table."""
    start, length = get_row_span(gas, cls.row_start)
    term_count = min(cls.term_count, length)
    for k in range(cls.loaded_count, term_count):
        series[np.uint64(k), 0] = evaluate_term(gas, start + k)
        series[np.uint64(k), 1] = evaluate_term(gas, start + length + k)
    cls.loaded_count = max(cls.loaded_count, term_count)
    psi = n = n2 = e = en = 0.0
    z_power, ratio, order = cls.weight * cls.z, cls.sign * cls.z, 1.0
    for k in range(term_count):
        n_term, e_term = z_power * series[np.uint64(k), 0], z_power * series[np.uint64(k), 1]
        psi, n, n2 = psi + n_term * RECIPROCALS[np.uint64(k)], n + n_term, n2 + n_term * order
        e, en, z_power, order = e + e_term, en + e_term * order, z_power * ratio, order + 1
    if is_limited:  # psi and e are the integrals of n and en over ln z
        psi, e, n2 = n + (psi - n) / cls.weight, en + (e - en) / cls.weight, n
    cls.psi, cls.n, cls.n2, cls.e, cls.en = psi, n, n2, e, en


@compile_ir_inline
def compute_moments(gas: GasState, moments: Moments, needs_records: bool) -> float:
    """Fill `moments.state` from its row LOG_Z, and return the entropy density.

    The records of dilute classes are set only if `needs_records`.
    """
    point, state, entropy = gas.point[0], moments.state, 0.0
    _sum_dilute_series(moments)
    max_dilute_log_z, point.bypasses_table = -math.inf if needs_records else point.max_log_z[_DILUTE_TERM_COUNT], 0
    for class_index in range(len(gas.classes)):
        i = np.uint64(class_index)
        cls, log_z = gas.classes[i], state[LOG_Z, i]
        cls.log_z, cls.term_count = log_z, 1
        if log_z > max_dilute_log_z:
            is_limited = log_z > _MAX_BROAD_LOG_Z and cls.sign > 0 and cls.node_stop > cls.node_start + 1
            cls.weight = math.exp(log_z - _MAX_BROAD_LOG_Z) if is_limited else _get_weight(point, cls)
            cls.log_z = _MAX_BROAD_LOG_Z if is_limited else log_z
            cls.z, cls.term_count = math.exp(cls.log_z), count_required_terms(point, cls.log_z) if cls.sign else 1
            if cls.term_count:
                _sum_series(gas, cls, moments.series[i], is_limited)
            else:
                point.bypasses_table = 1
                sum_node_moments(point, cls, gas.nodes)
            state[N, i], state[N2, i] = cls.n, cls.n2
            state[ENTROPY, i] = cls.psi + point.beta * cls.e - log_z * cls.n
            state[D_ENTROPY, i] = point.beta * cls.en - log_z * cls.n2
        entropy += state[ENTROPY, i]
    return entropy
