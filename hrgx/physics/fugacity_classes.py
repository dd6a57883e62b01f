"""Groups species into fugacity classes, and converts output weights into the rows of the Chebyshev table."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.definitions import CHARGE_COUNT, HBAR_C, Hadrons, IntArray, OutputWeights, Spectrum, System
from hrgx.physics.records import FUGACITY_CLASS, MASS_NODE, ROW_ENTRY, Records

# From the weights (mass node, column) of a species and its relative excluded volume, to the weights
# (mass node, output, j) of the j-th derivative of its density by ln z.
WeightTransform = Callable[[Array, float], Array]

_MAX_MASS_RANGE = 2500.0  # MeV; the table cannot interpolate a class with a wider range of masses
_MAX_SINGLETON_MASS = 1000.0  # MeV


class ClassLayout(NamedTuple):
    """Each class has one row for its total, optionally two for its energy, and one per output it contributes to."""

    classes: Records
    nodes: Records
    entries: Records
    row_outputs: IntArray
    lightest_species: IntArray  # of each class


def _group_species(system: System, spectra: list[Spectrum], sectors: IntArray, volumes: Array) -> list[list[int]]:
    """Return the species indices of each class. Both the classes and their members are sorted by minimum mass."""
    hadrons, min_mass = system.hadrons, [spectrum.min_mass for spectrum in spectra]
    is_scattering = np.isin(np.arange(len(spectra)), list(hadrons.scattering_spectra))
    columns = [hadrons.conserved_numbers[:, CHARGE_COUNT:], hadrons.statistics, volumes, is_scattering]
    if system.frozen:  # hardly two species hold the same frozen numbers, so each is a class
        columns.append(np.arange(len(spectra)))
    charges, conjugates, traits = (
        list(map(tuple, rows.tolist())) for rows in (hadrons.charges, -hadrons.charges, np.column_stack(columns))
    )
    species_by_key = defaultdict(list)
    for i in sorted(np.flatnonzero(hadrons.degeneracy > 0).tolist(), key=min_mass.__getitem__):
        # This key sorts antiparticles next to their particles, so net charges cancel exactly at mu = 0.
        species_by_key[max(charges[i], conjugates[i]), traits[i], charges[i], sectors[i]].append(i)
    class_members = []
    for _, species in sorted(species_by_key.items()):
        # Pions, kaons and nucleons often require quadrature. Singleton classes keep the resonances on the table.
        first = species[0]
        if hadrons.statistics[first] and len(spectra[first].mass) == 1 and hadrons.mass[first] < _MAX_SINGLETON_MASS:
            class_members.append([species.pop(0)])
        while species:
            class_members.append([i for i in species if min_mass[i] <= min_mass[species[0]] + _MAX_MASS_RANGE])
            species = species[len(class_members[-1]) :]
    return sorted(class_members, key=lambda members: min_mass[members[0]])


def _compute_node_weights(hadrons: Hadrons, spectrum: Spectrum, index: int, weights: OutputWeights) -> Array:
    """Return the weights (mass node, column) of species `index`; one row if they do not depend on the mass."""
    if weights.channels is None:
        return weights.species[index][None]
    channels = hadrons.parent == index
    branching = hadrons.branching[channels][None] if spectrum.branching is None else spectrum.branching
    return weights.species[index] + branching @ weights.channels[channels]


def build_layout(
    system: System,
    spectra: list[Spectrum],
    weights: OutputWeights,
    needs_energy: bool,
    transform: WeightTransform | None = None,
) -> ClassLayout:
    """Return the fugacity classes of `system`, their mass nodes, and the weight of each node in each row."""
    hadrons, interaction = system.hadrons, system.interaction
    sectors = interaction.species_sector if interaction else np.zeros(len(spectra), np.int64)
    volumes = interaction.species_volume if interaction else np.ones(len(spectra))
    class_members = _group_species(system, spectra, sectors, volumes)
    classes = np.zeros(len(class_members), FUGACITY_CLASS)
    row_outputs: list[int] = []
    entry_rows, entry_derivatives, entry_weights, entry_counts = [], [], [], []
    for cls, members in zip(classes, class_members, strict=True):
        cls["row_start"] = len(row_outputs)
        row_outputs += [-1] * (3 if needs_energy else 1)
        cls["output_start"] = len(row_outputs)
        contributions = []
        for index in members:
            node_weights = _compute_node_weights(hadrons, spectra[index], index, weights)
            node_weights = transform(node_weights, volumes[index]) if transform else node_weights[..., None]
            outputs, derivatives = np.nonzero(node_weights.any(0))
            shape = len(spectra[index].mass), len(outputs)
            contributions.append((outputs, derivatives, np.broadcast_to(node_weights[:, outputs, derivatives], shape)))
        class_outputs = np.unique(np.concatenate([outputs for outputs, _, _ in contributions]))
        for outputs, derivatives, node_weights in contributions:
            entry_rows.append(np.tile(len(row_outputs) + np.searchsorted(class_outputs, outputs), len(node_weights)))
            entry_derivatives.append(np.tile(derivatives, len(node_weights)))
            entry_weights.append(node_weights.ravel())
            entry_counts.append(np.full(len(node_weights), len(outputs)))
        row_outputs += class_outputs.tolist()
        cls["row_stop"] = len(row_outputs)

    lightest = [members[0] for members in class_members]
    node_counts = [sum(len(spectra[index].mass) for index in members) for members in class_members]
    classes["mass"] = [spectra[index].min_mass for index in lightest]
    classes["sign"] = -hadrons.statistics[lightest]
    classes["volume"] = volumes[lightest]
    classes["sector"] = sectors[lightest]
    numbers = hadrons.conserved_numbers[lightest]
    classes["numbers"][:, : numbers.shape[1]] = numbers
    classes["is_scattering"] = [index in hadrons.scattering_spectra for index in lightest]
    classes["node_stop"] = np.cumsum(node_counts)
    classes["node_start"] = classes["node_stop"] - node_counts

    species_order = np.concatenate(class_members)
    nodes = np.zeros(sum(node_counts), MASS_NODE)
    nodes["mass"] = np.concatenate([spectra[index].mass for index in species_order])
    nodes["log_mass"] = np.log(np.maximum(nodes["mass"], 1e-30))
    nodes["spacing"] = np.concatenate([spectra[index].spacing for index in species_order])
    nodes["weight"] = np.concatenate([spectra[index].weight * hadrons.degeneracy[index] for index in species_order])
    nodes["weight"] /= 2 * np.pi**2 * HBAR_C**3
    nodes["entry_stop"] = np.cumsum(np.concatenate(entry_counts))
    nodes["entry_start"] = nodes["entry_stop"] - np.concatenate(entry_counts)

    entries = np.zeros(nodes["entry_stop"][-1], ROW_ENTRY)
    entries["row"], entries["weight"] = np.concatenate(entry_rows), np.concatenate(entry_weights)
    entries["derivative"] = np.concatenate(entry_derivatives)
    return ClassLayout(classes, nodes, entries, np.array(row_outputs), np.array(lightest))
