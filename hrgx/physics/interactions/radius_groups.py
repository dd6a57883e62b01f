"""The radius groups of the excluded-volume interactions."""

import numpy as np

from hrgx.errors import InputError
from hrgx.physics.definitions import CouplingFunction, Hadrons, IntArray, Interaction, InteractionParameter

# None for FLAVOUR_GROUPS, the name of a scheme, or user-defined (group names, group index of each species).
RadiusGroups = str | tuple[tuple[str, ...], IntArray] | None

RADIUS = InteractionParameter(0.0, (0.0, 0.6))
FLAVOUR_GROUPS = ("M", "B", "Bbar", "MS1", "MS2", "BS1", "BS2", "BS3")


def assign_flavour_groups(hadrons: Hadrons) -> IntArray:
    """Return the index into FLAVOUR_GROUPS of each species. A strange antibaryon has the index of its baryon."""
    baryon, strangeness = hadrons.charges[:, 0], np.abs(hadrons.charges[:, 2]).astype(np.int64)
    meson = np.where(strangeness > 0, 3, np.where(hadrons.strange_quarks > 1.5, 4, 0))
    return np.where(baryon == 0, meson, np.where(strangeness > 0, 4 + np.minimum(strangeness, 3), 1 + (baryon < 0)))


def build_excluded_volume(hadrons: Hadrons, groups: RadiusGroups, fill_couplings: CouplingFunction) -> Interaction:
    """Return an interaction with one sector and one radius per group."""
    if isinstance(groups, str):
        raise InputError(f"groups={groups!r} is not supported. Pass a dict of groups, or 'mass' with 'diagonal-ev'.")
    names, sectors = groups or (FLAVOUR_GROUPS, assign_flavour_groups(hadrons))
    parameters = {f"r_{name}": RADIUS for name in names}
    return Interaction(parameters, len(names), sectors, np.ones(len(sectors)), fill_couplings)
