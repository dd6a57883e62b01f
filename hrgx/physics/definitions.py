"""The inputs and outputs of the physics layer, as NumPy arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hrgx.arrays import Array

IntArray = NDArray[np.int64]
CouplingFunction = Callable[[Array, Array, Array], None]

# The columns of the matrix of conserved numbers. Each has a potential: mu / T for a charge, and ln(gamma) for quarks.
CHARGES = ("B", "Q", "S", "C")
CHARGE_COUNT = len(CHARGES)
STRANGE_QUARKS, LIGHT_QUARKS, CHARM_QUARKS = range(CHARGE_COUNT, CHARGE_COUNT + 3)


class Spectrum(NamedTuple):
    """The mass nodes of one species, in MeV, with their weights."""

    min_mass: float
    mass: Array
    weight: Array
    spacing: Array  # between adjacent nodes: the resolution of the rule
    branching: Array | None = None  # (mass, channel), if it depends on the mass


@dataclass(frozen=True, eq=False)
class Hadrons:
    """A hadron list. Fields are indexed by species, and from `parent` on by decay channel. Energies are in MeV."""

    mass: Array
    width: Array
    threshold: Array
    degeneracy: Array
    statistics: Array  # +1 Fermi, -1 Bose, 0 Boltzmann
    charges: Array  # (species, CHARGES)
    strange_quarks: Array
    light_quarks: Array
    charm_quarks: Array
    parent: IntArray
    branching: Array
    daughter_mass: Array  # summed over the hadrons of the channel
    daughter_spin: Array  # summed over the hadrons of the channel
    daughter_count: Array
    # The species that stand for pion-nucleon scattering, by index. The parameter k_piN multiplies their weights.
    scattering_spectra: Mapping[int, Spectrum] = field(default_factory=dict)

    @property
    def conserved_numbers(self) -> Array:
        """The matrix (species, column) whose product with the potentials is the logarithm of each fugacity."""
        return np.column_stack([self.charges, self.strange_quarks, self.light_quarks, self.charm_quarks])


class OutputWeights(NamedTuple):
    """The contribution of one primordial hadron to each output."""

    species: Array  # (species, output); excludes the decay of the hadron if `channels` is set
    channels: Array | None = None  # (channel, output), per decay; for branching ratios that depend on the mass


class FrozenSpecies(NamedTuple):
    """The further conserved numbers of partial chemical equilibrium: one column per frozen species."""

    species: IntArray  # the index of each frozen species
    counts: Array  # (species, frozen): the mean number that the decays of one hadron leave
    by_channel: OutputWeights | None  # `counts`, split by the first decay; required with energy-dependent widths


class InteractionParameter(NamedTuple):
    """The default value of a parameter and the bounds of its default prior."""

    default: float
    prior: tuple[float, float]


class Interaction(NamedTuple):
    """A mean-field interaction between sectors, which are sets of species with equal couplings.

    `fill_couplings(parameters, exclusion, attraction)` is compiled by numba. From `parameters` (point, parameter) it
    fills the zeroed arrays `exclusion` (point, sector, sector) in fm^3 and `attraction` (point, sector) in MeV fm^3.
    `exclusion[:, g, h]` is the coefficient of the pressure of sector h in the shift of sector g. Attraction requires
    a diagonal exclusion and volumes of 1. A negative entry marks the point as out of range.
    """

    parameters: dict[str, InteractionParameter]
    sector_count: int
    species_sector: IntArray
    species_volume: Array  # relative to the volume of the sector
    fill_couplings: CouplingFunction


class System(NamedTuple):
    """The definition of a gas. Charge indices refer to CHARGES."""

    hadrons: Hadrons
    widths: str
    interaction: Interaction | None
    conserved_totals: tuple[tuple[int, int], ...]  # (charge index, total) of each exactly conserved charge
    strangeness_neutral: bool
    charge_to_baryon: float | None
    charm_balance: bool = False  # solve gamma_c from N_cc
    frozen: FrozenSpecies | None = None


class Evaluation(NamedTuple):
    """Results with one row per point, NaN where `status` is not OK."""

    values: Array
    solved: Array  # (point, SOLVABLE)
    status: NDArray[np.int8]


PointFunction = Callable[[Array], Evaluation]

SOLVABLE = ("mu_B", "mu_Q", "mu_S", "mu_C", "gamma_c", "expansion")
THERMODYNAMICS = (
    "pressure",
    "energy_density",
    "entropy_density",
    "trace_anomaly",
    "heat_capacity",
    "speed_of_sound_squared",
    "baryon_density",
    "charge_density",
    "strangeness_density",
)
# Partial chemical equilibrium has no derivatives by T.
KINETIC_THERMODYNAMICS = (*THERMODYNAMICS[:4], *THERMODYNAMICS[6:])
HBAR_C = 197.3269804  # MeV fm
