"""Runs the kernels on batches of points, with one Chebyshev table per model and one workspace per thread.

The module of each model is imported, and its kernel compiled, only when it is first used.
"""

import threading
import time
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from hrgx.arrays import Array
from hrgx.physics import grand_canonical
from hrgx.physics.chebyshev_table import ChebyshevTable
from hrgx.physics.definitions import (
    CHARM_QUARKS,
    KINETIC_THERMODYNAMICS,
    SOLVABLE,
    THERMODYNAMICS,
    Evaluation,
    OutputWeights,
    System,
)
from hrgx.physics.fugacity_classes import WeightTransform, build_layout
from hrgx.physics.ideal_gas import set_series_limits
from hrgx.physics.jit import compile_kernel
from hrgx.physics.records import (
    CONSTRAINT,
    INPUT_NAMES,
    MAX_TERMS,
    NUMBER_COUNT,
    POINT,
    SECTOR,
    Batch,
    GasState,
    Records,
)
from hrgx.physics.spectra import build_spectra
from hrgx.physics.status import NOT_TABULATED
from hrgx.physics.thermodynamics import MEAN
from hrgx.physics.thread_pool import run_in_threads

_MAX_GRAND_CANONICAL_TERMS = 32  # with more terms, quadrature is as fast as the series
_CHUNK_SIZE = 1024  # the couplings of this many points fit in the CPU cache
_NO_COUPLINGS = np.empty((0, 1, 1)), np.empty((0, 1))
_NOT_TABULATED_BYTE = NOT_TABULATED.to_bytes(signed=True)

_get_coupling_kernel = cache(compile_kernel)
_get_spectra = lru_cache(maxsize=8)(build_spectra)

# A compiled function of (gas, batch, *arguments), and those arguments.
BoundKernel = tuple[Callable[..., None], tuple[object, ...]]


def _build_constraints(system: System) -> Records:
    """Return the constraints, exactly conserved charges first: these locate the saddle point of the projection."""
    totals = dict(system.conserved_totals) | ({2: 0} if system.strangeness_neutral else {})
    totals |= {CHARM_QUARKS: 0} if system.charm_balance else {}
    identity = np.eye(NUMBER_COUNT)
    rows = [(potential, identity[potential], total) for potential, total in totals.items()]
    if system.charge_to_baryon is not None:
        rows.append((1, identity[1] - system.charge_to_baryon * identity[0], 0))
    constraints = np.zeros(len(rows), CONSTRAINT)
    for constraint, row in zip(constraints, rows, strict=True):
        constraint["potential"], constraint["direction"], constraint["total"] = row
    return constraints


class Evaluator:
    """Evaluates `system` at points (point, input). `inputs` are T, any of INPUT_NAMES, then interaction parameters.

    The table holds `weights`, after `transform`, with enough terms for `derivative_order` derivatives of the pressure.
    Subclasses choose the kernel, which writes `output_count` values per point.
    """

    def __init__(
        self,
        system: System,
        inputs: tuple[str, ...],
        weights: OutputWeights,
        output_count: int,
        derivative_order: int = 1,
        transform: WeightTransform | None = None,
    ) -> None:
        self._system, self._output_count, needs_energy = system, output_count, derivative_order > 1
        spectra = _get_spectra(system.hadrons, system.widths)
        self._layout = build_layout(system, spectra, weights, needs_energy, transform)
        self._temperature_columns = [index for index, name in enumerate(inputs) if name in ("T", "T_kin")]
        self._point = np.zeros(1, POINT)
        self._point["input_columns"] = [inputs.index(name) if name in inputs else -1 for name in INPUT_NAMES]
        self._point["interacting"], self._point["needs_energy"] = system.interaction is not None, needs_energy
        max_terms = MAX_TERMS if system.conserved_totals else _MAX_GRAND_CANONICAL_TERMS
        set_series_limits(self._point, derivative_order, max_terms)
        self._point["has_charm"] = system.hadrons.charm_quarks.any() or system.hadrons.charges[:, -1].any()
        if system.conserved_totals:
            self._point["extra_terms"] = np.abs(system.hadrons.charges).max()
        self._table = ChebyshevTable(len(self._layout.row_outputs))
        self._thread_local = threading.local()
        self._seconds_per_point = 2e-6

    def _bind_kernel(self, gas: GasState) -> BoundKernel:
        raise NotImplementedError

    def _allocate_projection(self, gas: GasState) -> object:
        from hrgx.physics.canonical.projection import allocate_projection

        columns, totals = map(list, zip(*self._system.conserved_totals, strict=True))
        max_charges = np.abs(gas.classes["numbers"][:, columns]).max(0).astype(int).tolist()
        return allocate_projection(totals, max_charges, gas.series.shape)

    def _create_state(self) -> GasState:
        layout, interaction, constraints = self._layout, self._system.interaction, _build_constraints(self._system)
        sector_count = interaction.sector_count if interaction else 1
        matrix_size = max(sector_count, len(constraints), 3)
        return GasState(
            self._point.copy(),
            layout.classes.copy(),
            np.zeros(sector_count, SECTOR),
            constraints,
            np.zeros((3, matrix_size, matrix_size)),
            np.zeros((4, matrix_size)),
            np.zeros((len(layout.classes), self._point["max_terms"][0])),
            layout.nodes,
            layout.entries,
            layout.row_outputs,
            self._table.offsets,
            self._table.coefficients,
        )

    def _evaluate_chunk(self, points: Array, values: Array, solved: Array, status: np.ndarray) -> None:
        local, interaction = self._thread_local, self._system.interaction
        if not vars(local):
            gas = self._create_state()
            (local.kernel, local.arguments), local.gas = self._bind_kernel(gas), gas
        if local.gas.coefficients is not self._table.coefficients:
            local.gas = local.gas._replace(coefficients=self._table.coefficients)
        exclusion, attraction = _NO_COUPLINGS
        if interaction:
            attraction = np.zeros((len(points), interaction.sector_count))
            exclusion = np.zeros((*attraction.shape, interaction.sector_count))
            parameters = points[:, points.shape[1] - len(interaction.parameters) :].copy()
            _get_coupling_kernel(interaction.fill_couplings)(parameters, exclusion, attraction)
        local.kernel(local.gas, Batch(points, exclusion, attraction, values, solved, status), *local.arguments)
        if _NOT_TABULATED_BYTE in status.tobytes():  # faster than an array comparison for small batches
            missing = status == NOT_TABULATED
            self._table.build_intervals(local.gas, points[missing][:, self._temperature_columns].ravel())
            retry_results = self._allocate_results(int(missing.sum()))
            self._evaluate_chunk(points[missing], *retry_results)
            values[missing], solved[missing], status[missing] = retry_results

    def _allocate_results(self, size: int) -> Evaluation:
        return Evaluation(
            np.zeros((size, self._output_count)), np.empty((size, len(SOLVABLE))), np.empty(size, np.int8)
        )

    def __call__(self, points: Array) -> Evaluation:
        """Return the values, the quantities SOLVABLE, and the status of each point."""
        if not points.flags.carray:  # C-contiguous, aligned and writeable
            points = points.copy()  # numba would compile another specialisation for a different array type
        values, solved, status = results = self._allocate_results(len(points))

        def evaluate_range(start: int, stop: int) -> None:
            for chunk_start in range(start, stop, _CHUNK_SIZE):
                chunk, start_time = slice(chunk_start, min(chunk_start + _CHUNK_SIZE, stop)), time.thread_time()
                self._evaluate_chunk(points[chunk], values[chunk], solved[chunk], status[chunk])
                self._seconds_per_point = min((time.thread_time() - start_time) / (chunk.stop - chunk_start), 1e-2)

        if len(points) == 1:
            self._evaluate_chunk(points, *results)
        else:
            run_in_threads(evaluate_range, len(points), len(points) * self._seconds_per_point)
        return results


class DensityEvaluator(Evaluator):
    """Its values are the densities that `weights` select, in fm^-3."""

    def __init__(self, system: System, inputs: tuple[str, ...], weights: OutputWeights) -> None:
        super().__init__(system, inputs, weights, weights.species.shape[1])

    def _bind_kernel(self, gas: GasState) -> BoundKernel:
        if not self._system.conserved_totals:
            return _bind_grand_canonical_kernel(gas)
        from hrgx.physics.canonical.ensemble import compute_densities

        return compute_densities, (self._allocate_projection(gas), np.zeros(self._output_count))


def _bind_grand_canonical_kernel(gas: GasState) -> BoundKernel:
    needs_solver = gas.point["interacting"][0] or len(gas.constraints)
    return grand_canonical.compute_densities, (len(gas.constraints) if needs_solver else None,)


class BulkEvaluator(Evaluator):
    """Its values are THERMODYNAMICS if `thermodynamics`, then derivatives of P / T by mu / T, in fm^-3.

    Each of `derivatives` is a tuple of charge indices.
    """

    def __init__(
        self, system: System, inputs: tuple[str, ...], thermodynamics: bool, derivatives: tuple[tuple[int, ...], ...]
    ) -> None:
        self._derivatives = np.array([[*charges, -1, -1, -1][:4] for charges in derivatives], np.int64).reshape(-1, 4)
        output_count = len(THERMODYNAMICS) * thermodynamics + len(derivatives)
        weights = OutputWeights(np.zeros((len(system.hadrons.mass), 0)))
        super().__init__(system, inputs, weights, output_count, max([2, *map(len, derivatives)]))

    def _bind_kernel(self, gas: GasState) -> BoundKernel:
        moments = np.zeros((MEAN + 1, MEAN))
        if not self._system.conserved_totals:
            return grand_canonical.compute_bulk, (self._derivatives, moments, np.zeros((len(gas.classes), 3, 8)))
        from hrgx.physics.canonical.bulk import compute_bulk

        return compute_bulk, (self._allocate_projection(gas), moments, np.zeros((gas.series.size + 1, MEAN)))


class CumulantEvaluator(Evaluator):
    """Its values are the cumulants (sum, order - 1) in fm^-3. `moments` are those of one hadron's count."""

    def __init__(self, system: System, inputs: tuple[str, ...], moments: OutputWeights) -> None:
        from hrgx.physics import cumulants

        transform = cumulants.build_partial_weights if system.interaction else cumulants.build_ideal_weights
        super().__init__(system, inputs, moments, moments.species.shape[1], cumulants.MAX_ORDER, transform)

    def _bind_kernel(self, gas: GasState) -> BoundKernel:
        if not self._system.interaction:
            return _bind_grand_canonical_kernel(gas)
        from hrgx.physics.cumulants import MAX_ORDER, PARTIAL_COUNT, compute_interacting_cumulants

        partials = np.zeros((len(gas.sectors), self._output_count // MAX_ORDER * PARTIAL_COUNT))
        return compute_interacting_cumulants, (partials, np.zeros((len(gas.sectors), 3, MAX_ORDER)))


class KineticEvaluator(Evaluator):
    """Partial equilibrium without constraints: the densities that `weights` select, or else KINETIC_THERMODYNAMICS.

    `weights` are by channel only with energy-dependent widths, and only then does the table hold outputs.
    """

    def __init__(self, system: System, inputs: tuple[str, ...], weights: OutputWeights | None) -> None:
        assert system.frozen is not None
        self._frozen, self._is_bulk, no_outputs = (
            system.frozen,
            weights is None,
            np.zeros((len(system.hadrons.mass), 0)),
        )
        output_count = weights.species.shape[1] if weights else len(KINETIC_THERMODYNAMICS)
        self._weights, channels = weights or OutputWeights(no_outputs)
        self._table_weights = OutputWeights(no_outputs)
        if system.widths == "energy-dependent":
            assert system.frozen.by_channel is not None
            frozen_species, frozen_channels = system.frozen.by_channel
            assert frozen_channels is not None
            channels = np.zeros((len(frozen_channels), self._weights.shape[1])) if channels is None else channels
            species = np.column_stack([self._weights, frozen_species])
            self._table_weights = OutputWeights(species, np.column_stack([channels, frozen_channels]))
        super().__init__(system, inputs, self._table_weights, output_count, derivative_order=2)

    def _bind_kernel(self, gas: GasState) -> BoundKernel:
        from hrgx.physics.kinetic_moments import allocate_moments
        from hrgx.physics.partial_equilibrium import allocate_workspace, compute_kinetic_state

        species = self._layout.lightest_species
        frozen_classes = (species == self._frozen.species[:, None]).argmax(1)
        constants = self._frozen.counts[species], self._weights[species], frozen_classes
        moments, table_output_count = allocate_moments(*gas.series.shape), self._table_weights.species.shape[1]
        return compute_kinetic_state, (allocate_workspace(*constants, moments, table_output_count), self._is_bulk)
