"""Diagonal excluded volume: a hadron excludes 16 pi r^3 / 3 for all other hadrons (Z. Phys. C 51, 485)."""

import math

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.definitions import Hadrons, Interaction
from hrgx.physics.interactions.radius_groups import RADIUS, RadiusGroups, build_excluded_volume

PROTON_MASS = 938.272  # MeV


def fill_diagonal_couplings(radii: Array, exclusion: Array, attraction: Array) -> None:
    """Set `exclusion` so that each potential is lowered by the volume of its hadron times the total pressure."""
    for point in range(len(radii)):
        for g in range(radii.shape[1]):
            for h in range(radii.shape[1]):
                exclusion[point, g, h] = 16 * math.pi / 3 * radii[point, g] ** 3


def build_diagonal_ev(hadrons: Hadrons, groups: RadiusGroups) -> Interaction:
    """Return the interaction with one radius per group. "mass" scales the proton's volume by the pole masses."""
    if groups == "mass":
        sectors = np.zeros(len(hadrons.mass), np.int64)
        return Interaction({"r_p": RADIUS}, 1, sectors, hadrons.mass / PROTON_MASS, fill_diagonal_couplings)
    return build_excluded_volume(hadrons, groups, fill_diagonal_couplings)
