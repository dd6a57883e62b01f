"""Quantum van der Waals forces between two baryons and between two antibaryons (arXiv:1609.03975)."""

import numpy as np

from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.physics.definitions import Hadrons, Interaction, InteractionParameter
from hrgx.physics.interactions.radius_groups import RadiusGroups

# The defaults reproduce the binding energy and the saturation density of nuclear matter.
PARAMETERS = {"a": InteractionParameter(329.0, (0.0, 800.0)), "b": InteractionParameter(3.42, (0.5, 8.0))}


def fill_van_der_waals_couplings(parameters: Array, exclusion: Array, attraction: Array) -> None:
    """Set the couplings of sectors 0 (antibaryons) and 2 (baryons). Sector 1 (mesons) does not interact."""
    for point in range(len(parameters)):
        attraction[point, 0] = attraction[point, 2] = parameters[point, 0]
        exclusion[point, 0, 0] = exclusion[point, 2, 2] = parameters[point, 1]


def build_van_der_waals(hadrons: Hadrons, groups: RadiusGroups) -> Interaction:
    """Return the interaction with the same a and b for all baryons and nuclei."""
    if groups is not None:
        raise InputError("interaction='van-der-waals' has no radius groups: omit groups=.")
    sectors = 1 + np.sign(hadrons.charges[:, 0]).astype(np.int64)
    return Interaction(PARAMETERS, 3, sectors, np.ones(len(sectors)), fill_van_der_waals_couplings)
