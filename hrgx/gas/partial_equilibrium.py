"""Evaluates partial chemical equilibrium: the constraints at T, then the cooling to T_kin."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hrgx.arrays import Array, Indices
from hrgx.physics.definitions import CHARGE_COUNT, SOLVABLE, Evaluation, FrozenSpecies, OutputWeights, System
from hrgx.physics.evaluator import DensityEvaluator, KineticEvaluator
from hrgx.physics.status import OK


def _find_conjugates(system: System) -> Indices | None:
    """Return the index of each species' antiparticle, or None if the gas is not symmetric under charge conjugation."""
    assert system.frozen is not None
    hadrons, counts = system.hadrons, system.frozen.counts
    properties = [hadrons.mass, hadrons.width, hadrons.threshold, hadrons.degeneracy, hadrons.statistics]
    rows = np.column_stack([hadrons.charges, hadrons.conserved_numbers[:, CHARGE_COUNT:], *properties])
    conjugate_rows = np.column_stack([-hadrons.charges, rows[:, CHARGE_COUNT:]])
    # A stable sort pairs species with equal properties in the order of the list.
    order, conjugate_order = np.lexsort(rows.T), np.lexsort(conjugate_rows.T)
    conjugates = np.empty(len(rows), np.intp)
    conjugates[order] = conjugate_order
    if not np.array_equal(rows[conjugates], conjugate_rows):
        return None
    frozen_conjugates = counts[conjugates[system.frozen.species]].argmax(1)
    return conjugates if np.allclose(counts[conjugates][:, frozen_conjugates], counts, 1e-12, 0) else None


def _merge_conjugates(system: System, conjugates: Indices) -> System:
    """Return the gas in which one neutral species stands for a hadron and its antiparticle."""
    assert system.frozen is not None
    hadrons, (species, counts, _) = system.hadrons, system.frozen
    multiplicity = 1 + np.sign(conjugates - np.arange(len(conjugates)))
    hadrons = replace(hadrons, degeneracy=hadrons.degeneracy * multiplicity, charges=0 * hadrons.charges)
    pairs, columns = np.unique(np.minimum(species, conjugates[species]), return_inverse=True)
    frozen = FrozenSpecies(pairs, counts @ np.eye(len(pairs))[columns], None)
    return system._replace(hadrons=hadrons, frozen=frozen)


class PartialEquilibriumEvaluator:
    """Gives the densities that `weights` select, per fm^3 at T, or without `weights` KINETIC_THERMODYNAMICS.

    At zero potentials, particles and antiparticles are merged, which halves the species and the unknowns.
    """

    def __init__(self, system: System, inputs: tuple[str, ...], weights: OutputWeights | None) -> None:
        solved = {"mu_S": system.strangeness_neutral, "mu_Q": system.charge_to_baryon is not None}
        solved_names = [name for name, is_solved in (solved | {"gamma_c": system.charm_balance}).items() if is_solved]
        self._solved_columns = [SOLVABLE.index(name) for name in solved_names]
        if solved_names:
            no_outputs = OutputWeights(np.zeros((len(system.hadrons.mass), 0)))
            self._solve_constraints = DensityEvaluator(system._replace(frozen=None), inputs, no_outputs)
        self._system = system._replace(strangeness_neutral=False, charge_to_baryon=None, charm_balance=False)
        if weights and weights.channels is not None and system.widths != "energy-dependent":
            by_species = weights.species.copy()
            np.add.at(by_species, system.hadrons.parent, system.hadrons.branching[:, None] * weights.channels)
            weights = OutputWeights(by_species)
        self._inputs, self._weights = (*inputs, *solved_names), weights
        self._potential_columns = [index for index, name in enumerate(self._inputs) if name.startswith("mu_")]

    @cached_property
    def _general_evaluator(self) -> KineticEvaluator:
        return KineticEvaluator(self._system, self._inputs, self._weights)

    @cached_property
    def _symmetric_evaluator(self) -> KineticEvaluator:
        system, weights = self._system, self._weights
        if system.widths == "energy-dependent" or (conjugates := _find_conjugates(system)) is None:
            return self._general_evaluator
        weights = weights and OutputWeights((weights.species + weights.species[conjugates]) / 2)
        return KineticEvaluator(_merge_conjugates(system, conjugates), self._inputs, weights)

    def _cool_points(self, points: Array) -> Evaluation:
        has_potentials = points[:, self._potential_columns].any(axis=1)
        if not has_potentials.any():
            return self._symmetric_evaluator(points)
        if has_potentials.all():
            return self._general_evaluator(points)
        general, symmetric = self._general_evaluator(points[has_potentials]), self._cool_points(points[~has_potentials])
        order = np.argsort(np.argsort(~has_potentials, kind="stable"))
        pairs: Iterable[Any] = zip(general, symmetric, strict=True)
        return Evaluation(*(np.concatenate(pair)[order] for pair in pairs))

    def __call__(self, points: Array) -> Evaluation:
        if not self._solved_columns:
            return self._cool_points(points)
        _, solved, status = self._solve_constraints(points)
        evaluation = self._cool_points(np.column_stack([points, solved[:, self._solved_columns]]))
        return evaluation._replace(status=np.where(status == OK, evaluation.status, status))
