"""The registry of interactions. Each module defines exclusion and attraction couplings, which `mean_field` solves."""

from collections.abc import Callable

from hrgx.physics.definitions import Hadrons, Interaction
from hrgx.physics.interactions.cross_ev import build_cross_ev
from hrgx.physics.interactions.diagonal_ev import build_diagonal_ev
from hrgx.physics.interactions.radius_groups import RadiusGroups
from hrgx.physics.interactions.van_der_waals import build_van_der_waals

INTERACTIONS: dict[str, Callable[[Hadrons, RadiusGroups], Interaction]] = {
    "cross-ev": build_cross_ev,
    "diagonal-ev": build_diagonal_ev,
    "van-der-waals": build_van_der_waals,
}
