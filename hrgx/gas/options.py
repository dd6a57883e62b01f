"""The options of a gas: their validation, and their translation to a physics `System`."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Mask
from hrgx.errors import InputError, check_choice
from hrgx.gas.catalog import FrozenCatalog
from hrgx.gas.frozen_species import build_frozen_species
from hrgx.gas.phase_shifts import PhaseShiftTable, add_scattering_species, replace_baryon_resonances
from hrgx.hadrons import parse_species
from hrgx.physics.definitions import CHARGES, IntArray, System
from hrgx.physics.interactions import INTERACTIONS
from hrgx.physics.interactions.radius_groups import FLAVOUR_GROUPS, assign_flavour_groups
from hrgx.physics.spectra import WIDTHS
from hrgx.units import convert_units

# The exact charges of each ensemble, unless `conserved` names others.
_ENSEMBLE_CHARGES = {"grand-canonical": "", "strangeness-canonical": "S", "canonical": "BQS"}
_AXIS_ORDER = "BSQC"  # of the canonical projection, whose first axis resolves the rarest hadrons
DEFAULT_FROZEN_WIDTH = 15.0  # MeV

RadiusGroups = tuple[tuple[str, tuple[str, ...]], ...]  # the name and the members of each


@dataclass(frozen=True)
class GasOptions:
    """The validated, hashable form of the arguments of `HRG`."""

    catalog: FrozenCatalog
    statistics: str = "quantum"
    widths: str = "zero"
    interaction: str | None = None
    ensemble: str = "grand-canonical"
    strangeness_neutral: bool = False
    charge_to_baryon: float | None = None
    groups: str | RadiusGroups | None = None
    total_charges: tuple[tuple[str, int], ...] = ()
    conserved: str | None = None
    phase_shifts: str | PhaseShiftTable | None = None
    partial_equilibrium: bool = False
    frozen_width: float = DEFAULT_FROZEN_WIDTH
    charm_balance: bool = False

    def __post_init__(self) -> None:
        check_choice("statistics", self.statistics, ("quantum", "boltzmann"))
        check_choice("widths", self.widths, WIDTHS)
        check_choice("interaction", self.interaction, (None, *INTERACTIONS))
        check_choice("ensemble", self.ensemble, _ENSEMBLE_CHARGES)
        for name in ("strangeness_neutral", "partial_equilibrium", "charm_balance"):
            check_choice(f"value of {name}", getattr(self, name), (False, True))
            object.__setattr__(self, name, bool(getattr(self, name)))
        if (ratio := self.charge_to_baryon) is not None:
            if isinstance(ratio, bool) or not isinstance(ratio, Real) or not math.isfinite(ratio):
                raise InputError(f"charge_to_baryon must be a number such as 0.4, or None, got {ratio!r}.")
            object.__setattr__(self, "charge_to_baryon", float(ratio))
        self._check_ensemble()
        self._check_combination()
        build_system(self)

    @property
    def exact_charges(self) -> str:
        """The letters of the charges that are conserved exactly."""
        return self.conserved or _ENSEMBLE_CHARGES[self.ensemble]

    @property
    def has_charm(self) -> bool:
        return bool(self.catalog.quantum.charm_quarks.any() or self.catalog.quantum.charges[:, -1].any())

    @property
    def system_catalog(self) -> FrozenCatalog:
        """The species of the `System`: those of `catalog`, then any that stand for pion-nucleon scattering."""
        return add_scattering_species(self.catalog) if self.phase_shifts else self.catalog

    def describe_ensemble(self) -> str:
        return f"ensemble={self.ensemble!r}" + (f" with conserved={self.conserved!r}" if self.conserved else "")

    def _check_ensemble(self) -> None:
        exact_charges, ensemble = self.exact_charges, self.describe_ensemble()
        if self.conserved and self.ensemble != "canonical":
            raise InputError(f"conserved={self.conserved!r} needs ensemble='canonical', got {self.ensemble!r}.")
        if exact_charges and self.interaction:
            raise InputError(f"{ensemble} is for the ideal gas: it cannot be combined with {self.interaction!r}.")
        if "S" in exact_charges and self.strangeness_neutral:
            raise InputError(f"{ensemble} already fixes the strangeness exactly: omit strangeness_neutral.")
        if "Q" in exact_charges and self.charge_to_baryon is not None:
            raise InputError(f"{ensemble} fixes Q exactly: use total_charges, not charge_to_baryon.")
        for charge, _ in self.total_charges:
            if charge not in exact_charges:
                raise InputError(f"total_charges gives {charge}, which {ensemble} does not conserve exactly.")

    def _check_combination(self) -> None:
        if self.groups is not None and not self.interaction:
            raise InputError("groups= needs interaction='cross-ev' or 'diagonal-ev'.")
        if self.phase_shifts and self.groups == "mass":
            raise InputError("phase_shifts is not implemented with groups='mass': a partial wave has no pole mass.")
        if self.partial_equilibrium and (self.exact_charges or self.interaction):
            option = f"interaction={self.interaction!r}" if self.interaction else self.describe_ensemble()
            raise InputError(f"partial_equilibrium is not implemented with {option}. Omit one of the two.")
        if self.frozen_width != DEFAULT_FROZEN_WIDTH and not self.partial_equilibrium:
            raise InputError(f"frozen_width={self.frozen_width:g} needs partial_equilibrium=True.")
        if self.charm_balance and not self.has_charm:
            raise InputError("N_cc and charm_balance need charmed hadrons in the list. Add them with with_charm().")

    def to_settings(self) -> dict[str, Any]:
        """Return every option but the catalog, as keywords of `HRG` that JSON can store."""
        settings = {name: value for name, value in vars(self).items() if name != "catalog"}
        if isinstance(self.groups, tuple):
            settings["groups"] = {name: list(members) for name, members in self.groups}
        if isinstance(self.phase_shifts, PhaseShiftTable):
            settings["phase_shifts"] = self.phase_shifts.to_columns()
        settings["frozen_width"] = self.frozen_width if self.partial_equilibrium else None
        return settings | {"total_charges": dict(self.total_charges) or None}


def parse_conserved(conserved: str | Iterable[str] | None) -> str | None:
    """Return the letters of `conserved` in the order of CHARGES."""
    if conserved is None:
        return None
    letters = list(conserved) if isinstance(conserved, Iterable) else []
    if not letters or any(letter not in CHARGES for letter in letters) or len(set(letters)) < len(letters):
        raise InputError(f"conserved must name one or more of B, Q, S and C, once each, as in 'BS', got {conserved!r}.")
    return "".join(charge for charge in CHARGES if charge in letters)


def parse_frozen_width(frozen_width: Any) -> float:
    """Return `frozen_width` in MeV."""
    if frozen_width is None:
        return DEFAULT_FROZEN_WIDTH
    width = np.asarray(convert_units("frozen_width", frozen_width))
    if width.ndim or not 0 <= width < math.inf:
        raise InputError(f"frozen_width must be a finite, non-negative scalar in MeV, got {frozen_width!r}.")
    return float(width)


def parse_totals(totals: Mapping[str, int] | None) -> tuple[tuple[str, int], ...]:
    """Return the non-zero totals as sorted pairs."""
    if totals is not None and not isinstance(totals, Mapping):
        raise InputError(f"total_charges must be a dict such as {{'B': 2, 'Q': 2}}, got {totals!r}.")
    for charge, total in (totals or {}).items():
        check_choice("charge in total_charges", charge, CHARGES)
        if not isinstance(total, Real) or not abs(total) < 1e6 or total != math.floor(total):
            raise InputError(f"total_charges[{charge!r}] must be an integer below a million, got {total!r}.")
    return tuple(sorted((charge, int(total)) for charge, total in (totals or {}).items() if total))


def parse_groups(groups: str | Mapping[str, Any] | None) -> str | RadiusGroups | None:
    """Return each group's members as a tuple of names. A boolean DataArray along `species` selects where it is true."""
    if groups is None or isinstance(groups, str):
        return groups
    if not isinstance(groups, Mapping) or not 0 < len(groups) <= 64:
        raise InputError("groups must be a dict of 1 to 64 groups, such as {'light': ['pi+', 'pi-'], 'heavy': 'rest'}.")
    parsed = []
    for name, members in groups.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_]+", name):
            raise InputError(f"The group name {name!r} must consist of letters, digits and underscores.")
        if isinstance(members, xr.DataArray):
            members = members["species"].values[members.values] if members.dtype == bool else members.values
        parsed.append((name, tuple(map(str, np.ravel(sorted(members) if isinstance(members, set) else members)))))
    return tuple(parsed)


def _select_species(catalog: FrozenCatalog, member: str) -> tuple[int, Mask]:
    """Return the specificity of a group's `member`, and the species that it selects."""
    baryon_number = catalog.quantum.charges[:, 0]
    families = {"mesons": baryon_number == 0, "baryons": baryon_number > 0, "antibaryons": baryon_number < 0}
    if member == "rest":
        return 0, np.ones(len(baryon_number), bool)
    if member in families:
        return 1, families[member]
    if member in FLAVOUR_GROUPS:
        return 2, assign_flavour_groups(catalog.quantum) == FLAVOUR_GROUPS.index(member)
    names = [member] if member in catalog.names else [name for name, _ in parse_species(member).numerator]
    return 3, np.any([catalog.get_weights(name) != 0 for name in names], axis=0)


def _assign_groups(catalog: FrozenCatalog, groups: RadiusGroups) -> IntArray:
    """Return the group index of each species. The most specific member takes precedence."""
    specificity = np.full((len(groups), len(catalog.names)), -1)
    for row, (_, members) in zip(specificity, groups, strict=True):
        for member in members:
            level, is_selected = _select_species(catalog, member)
            row[is_selected] = np.maximum(row[is_selected], level)
    is_best, is_assigned = specificity == specificity.max(0), specificity.max(0) >= 0
    if (is_missing := ~is_assigned & (catalog.quantum.degeneracy > 0)).any():
        examples = ", ".join(np.array(catalog.names)[is_missing][:4])
        raise InputError(f"{is_missing.sum()} species are in no group, among them {examples}. Add 'rest' to one group.")
    for index in np.flatnonzero((is_best.sum(0) > 1) & is_assigned)[:1]:
        names = " and ".join(repr(groups[group][0]) for group in np.flatnonzero(is_best[:, index]))
        raise InputError(f"{catalog.names[index]} is in the groups {names}. Each species needs exactly one.")
    group_indices = is_best.argmax(0)
    for index, (name, _) in enumerate(groups):
        if index not in group_indices:
            raise InputError(f"The group {name!r} has no species.")
    return group_indices


@lru_cache(maxsize=128)
def build_system(options: GasOptions) -> System:
    catalog = options.system_catalog
    hadrons = catalog.quantum if options.statistics == "quantum" else catalog.boltzmann
    if options.phase_shifts:
        hadrons = replace_baryon_resonances(hadrons, catalog.names, options.phase_shifts)
    groups: Any = options.groups
    if isinstance(groups, tuple):
        groups = tuple(name for name, _ in groups), _assign_groups(catalog, groups)
    interaction = INTERACTIONS[options.interaction](hadrons, groups) if options.interaction else None
    totals = dict(options.total_charges)
    exact = tuple((CHARGES.index(name), totals.get(name, 0)) for name in _AXIS_ORDER if name in options.exact_charges)
    frozen = build_frozen_species(catalog, hadrons, options.frozen_width) if options.partial_equilibrium else None
    constraints = options.strangeness_neutral, options.charge_to_baryon, options.charm_balance
    return System(hadrons, options.widths, interaction, exact, *constraints, frozen)


def get_solved_names(options: GasOptions) -> tuple[str, ...]:
    """Return the quantities that the constraints and partial equilibrium determine."""
    is_solved = {
        "mu_S": options.strangeness_neutral,
        "mu_Q": options.charge_to_baryon is not None,
        "gamma_c": options.charm_balance,
        "expansion": options.partial_equilibrium,
    }
    return tuple(name for name in is_solved if is_solved[name])


def get_interaction_parameters(options: GasOptions) -> tuple[str, ...]:
    interaction = build_system(options).interaction
    return tuple(interaction.parameters) if interaction else ()
