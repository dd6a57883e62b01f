"""Chebyshev series in 1/T for each row and power of the fugacity, built lazily per interval.

Term k of a row is the sum over its masses m of (weight) x (Boltzmann density at T / k) x exp(k m0 / T), where m0 is
the minimum mass of the class. It includes the mass integrals and the feed-down, and is independent of the potentials.
"""

import math
import threading

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.definitions import IntArray
from hrgx.physics.ideal_gas import count_required_terms, integrate_boltzmann
from hrgx.physics.jit import compile_inline, compile_kernel, sum_double_series
from hrgx.physics.records import CHEBYSHEV_SIZE, GasState
from hrgx.physics.status import MAX_T, MIN_T, NOT_TABULATED, OK

_MIN_BETA, _INTERVAL_WIDTH = 1 / MAX_T, 3.5e-4  # 1/MeV
_INTERVAL_COUNT = int((1 / MIN_T - _MIN_BETA) / _INTERVAL_WIDTH) + 1

_NODE_ANGLES = np.pi * (np.arange(CHEBYSHEV_SIZE) + 0.5) / CHEBYSHEV_SIZE
_NODE_POSITIONS = (1 + np.cos(_NODE_ANGLES)) / 2
_VALUES_TO_COEFFICIENTS = np.linalg.inv(np.cos(np.outer(np.arange(CHEBYSHEV_SIZE), _NODE_ANGLES)))


@compile_inline
def set_temperature(gas: GasState, temperature: float) -> int:
    """Set `beta`, the `interval` and the polynomial values `chebyshev` of the point. Return OK or NOT_TABULATED."""
    point = gas.point[0]
    point.beta = 1 / temperature
    position = (point.beta - _MIN_BETA) / _INTERVAL_WIDTH
    point.interval = int(position)
    x = 2 * (position - point.interval) - 1
    point.chebyshev[0], point.chebyshev[1] = 1.0, x
    for degree in range(2, CHEBYSHEV_SIZE):
        point.chebyshev[degree] = 2 * x * point.chebyshev[degree - 1] - point.chebyshev[degree - 2]
    is_tabulated = 0 < gas.offsets[point.interval, len(gas.row_outputs)] * CHEBYSHEV_SIZE <= len(gas.coefficients)
    return OK if is_tabulated else NOT_TABULATED


@compile_inline
def get_row_span(gas: GasState, row: int) -> tuple[int, int]:
    """Return the offset and the term count of `row`. Further terms are negligible wherever the series is used."""
    interval = np.uint64(gas.point[0].interval)
    start = gas.offsets[interval, np.uint64(row)]
    return start, gas.offsets[interval, np.uint64(row + 1)] - start


@compile_inline
def evaluate_term(gas: GasState, offset: int) -> float:
    """Return the term at `offset` in the table, at the temperature of the current point."""
    return sum_double_series(gas.coefficients, offset, 1, 0.0, gas.point[0].chebyshev)


@compile_kernel
def _tabulate_rows(gas: GasState, betas: Array, offsets: IntArray, values: Array, scratch: Array) -> None:
    """Fill `values` (term, beta) at the row `offsets`. If `values` is empty, write the row lengths to `offsets`.

    The rows of `scratch` are exp(-mass_gap beta), its weighted power, the density, then T / k and ln(T / k) for each k.
    """
    point = gas.point[0]
    for cls in gas.classes:
        for node_index in range(cls.node_start, cls.node_stop):
            node = gas.nodes[node_index]
            mass_gap, term_count = node.mass - cls.mass, 1
            if cls.sign != 0:
                max_log_z = point.max_log_z[point.max_terms] - mass_gap * betas[CHEBYSHEV_SIZE - 1]
                term_count = min(count_required_terms(point, max_log_z) + point.extra_terms, point.max_terms)
            if not len(values):
                for row in range(cls.row_start, cls.output_start):
                    offsets[row] = max(offsets[row], term_count)
                for entry in range(node.entry_start, node.entry_stop):
                    row = gas.entries[entry].row
                    offsets[row] = max(offsets[row], term_count)
                continue
            for j in range(CHEBYSHEV_SIZE):
                scratch[0, j], scratch[1, j] = math.exp(-mass_gap * betas[j]), node.weight
            for k in range(term_count):
                for j in range(CHEBYSHEV_SIZE):
                    temperature, log_x = scratch[3 + 2 * k, j], node.log_mass - scratch[4 + 2 * k, j]
                    scratch[1, j] *= scratch[0, j]
                    weight = scratch[1, j] * temperature**3
                    n = scratch[2, j] = weight * integrate_boltzmann(log_x, 0)
                    values[offsets[cls.row_start] + k, j] += n
                    if point.needs_energy:
                        e = weight * temperature * integrate_boltzmann(log_x, 1)
                        ee = weight * temperature**2 * integrate_boltzmann(log_x, 2)
                        values[offsets[cls.row_start + 1] + k, j] += e + mass_gap * n
                        values[offsets[cls.row_start + 2] + k, j] += ee + mass_gap * (2 * e + mass_gap * n)
                for entry in range(node.entry_start, node.entry_stop):
                    offset, weight = np.uint64(offsets[gas.entries[entry].row] + k), gas.entries[entry].weight
                    for _ in range(gas.entries[entry].derivative):
                        weight *= k + 1
                    for j in range(CHEBYSHEV_SIZE):
                        values[offset, j] += weight * scratch[2, j]


class ChebyshevTable:
    """The coefficients of all intervals built so far. It is append-only, so readers need no lock."""

    def __init__(self, row_count: int) -> None:
        self.offsets = np.zeros((_INTERVAL_COUNT, row_count + 1), np.int64)
        self.coefficients = np.empty(0)
        self._term_count = 0
        self._lock = threading.Lock()

    def build_intervals(self, gas: GasState, temperatures: Array) -> None:
        """Build the missing intervals that contain `temperatures`, in MeV."""
        positions = (1 / temperatures - _MIN_BETA) / _INTERVAL_WIDTH
        # The kernel may round a temperature on a boundary into either interval.
        for interval in np.unique(np.clip([positions - 1e-9, positions + 1e-9], 0, _INTERVAL_COUNT - 1).astype(int)):
            with self._lock:
                if not self.offsets[interval, -1]:
                    self._append_interval(gas, interval)

    def _append_interval(self, gas: GasState, interval: int) -> None:
        betas = _MIN_BETA + _INTERVAL_WIDTH * (interval + _NODE_POSITIONS)
        temperatures = 1 / np.outer(np.arange(1, gas.point["max_terms"][0] + 1), betas)
        scratch = np.empty((3 + 2 * len(temperatures), CHEBYSHEV_SIZE))
        scratch[3::2], scratch[4::2] = temperatures, np.log(temperatures)
        row_lengths = np.zeros(self.offsets.shape[1], np.int64)
        _tabulate_rows(gas, betas, row_lengths[1:], np.empty((0, CHEBYSHEV_SIZE)), scratch)
        offsets = row_lengths.cumsum()
        values = np.zeros((offsets[-1], CHEBYSHEV_SIZE))
        _tabulate_rows(gas, betas, offsets, values, scratch)

        start, stop = self._term_count, self._term_count + len(values)
        coefficients = self.coefficients
        if stop * CHEBYSHEV_SIZE > len(coefficients):
            coefficients = np.empty(2 * stop * CHEBYSHEV_SIZE)
            coefficients[: start * CHEBYSHEV_SIZE] = self.coefficients[: start * CHEBYSHEV_SIZE]
        coefficients[start * CHEBYSHEV_SIZE : stop * CHEBYSHEV_SIZE] = (values @ _VALUES_TO_COEFFICIENTS).ravel()
        self.coefficients, self._term_count = coefficients, stop
        # The last offset marks the interval as built. It is out of bounds for any stale array that lacks the interval.
        self.offsets[interval, :-1] = start + offsets[:-1]
        self.offsets[interval, -1] = stop
