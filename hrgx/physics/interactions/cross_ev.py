"""Cross-term excluded volume: each pair of hard spheres has its own minimum distance (arXiv:1606.06218)."""

import math

from hrgx.arrays import Array
from hrgx.physics.definitions import Hadrons, Interaction
from hrgx.physics.interactions.radius_groups import RadiusGroups, build_excluded_volume


def fill_cross_couplings(radii: Array, exclusion: Array, attraction: Array) -> None:
    """Set `exclusion` to 2 b_gg b_gh / (b_gg + b_hh), with the virial coefficient b_gh = 2 pi (r_g + r_h)^3 / 3."""
    for point in range(len(radii)):
        for g in range(radii.shape[1]):
            r_g = radii[point, g]
            for h in range(g):
                r_h = radii[point, h]
                if r_g > 0 or r_h > 0:
                    factor = 4 * math.pi / 3 * (r_g + r_h) ** 2 / (r_g * r_g - r_g * r_h + r_h * r_h)
                    exclusion[point, g, h], exclusion[point, h, g] = factor * r_g**3, factor * r_h**3
            exclusion[point, g, g] = 16 * math.pi / 3 * r_g**3


def build_cross_ev(hadrons: Hadrons, groups: RadiusGroups) -> Interaction:
    """Return the interaction with one radius per group."""
    return build_excluded_volume(hadrons, groups, fill_cross_couplings)
