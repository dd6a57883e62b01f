"""An immutable hadron list: hashable by content, small when pickled, and converted to arrays once."""

import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
import xarray as xr

from hrgx import hadrons
from hrgx.arrays import Array, Mask
from hrgx.errors import InputError, issue_fit_warning
from hrgx.hadrons.completion import prepare_catalog
from hrgx.hadrons.decay_coverage import check_decay_coverage, find_incomplete_species
from hrgx.hadrons.expressions import Terms
from hrgx.hadrons.feed_down import compute_channel_yields
from hrgx.hadrons.merging import extend_catalog
from hrgx.hadrons.names import CHARM_TABLE, EXCITED_NUCLEI_TABLE, KAON_MIXTURES, NET_BARYON, load_builtin_states
from hrgx.hadrons.states import NON_HADRONS
from hrgx.physics.definitions import CHARGES, Hadrons, OutputWeights

_QUARK_COUNTS = ("strange_quarks", "light_quarks", "charm_quarks")


class FrozenCatalog:
    """Create with `freeze_catalog`, which returns one object for equal lists, so that they share their caches."""

    def __init__(self, compressed: bytes) -> None:
        self._compressed = compressed
        self.text = zlib.decompress(compressed).decode()
        self.dataset = hadrons.deserialise_catalog(self.text)  # read-only
        self.names: tuple[str, ...] = tuple(self.dataset["species"].values.tolist())
        self._has_parent: Mask = np.isin(self.dataset["parent"].values, self.names)
        self.get_weights = cache(self._compute_weights)
        self.get_feed_down_matrix = lru_cache(maxsize=16)(partial(hadrons.feed_down_matrix, self.dataset))
        self.get_sum_feed_down = lru_cache(maxsize=4096)(self._compute_sum_feed_down)
        self.parse_expression = lru_cache(maxsize=4096)(lambda text: hadrons.parse_species(text, self.dataset))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FrozenCatalog) and self._compressed == other._compressed

    def __hash__(self) -> int:
        return hash(self._compressed)

    def __reduce__(self) -> tuple[Callable[[bytes], "FrozenCatalog"], tuple[bytes]]:
        return _load_compressed, (self._compressed,)

    @cached_property
    def quantum(self) -> Hadrons:
        """The list as arrays, with the statistics that it states."""
        data, indices = self.dataset, {name: index for index, name in enumerate(self.names)}
        names = ("mass", "width", "threshold", "degeneracy", "statistics", *_QUARK_COUNTS)
        columns: dict[str, Any] = {name: data[name].values.astype(float) for name in names}
        if not columns["degeneracy"].any():
            raise InputError("The hadron list has no species with a positive degeneracy.")
        columns["threshold"] = np.nan_to_num(columns["threshold"])
        mass, spin, count = self._sum_daughters(columns["mass"], columns["degeneracy"])
        return Hadrons(
            charges=data["charges"].sel(charge=list(CHARGES)).transpose("species", ...).values.astype(float),
            parent=np.array([indices[name] for name in data["parent"].values[self._has_parent]], np.int64),
            branching=data["branching"].values[self._has_parent],
            daughter_mass=mass,
            daughter_spin=spin,
            daughter_count=count,
            **columns,
        )

    def _sum_daughters(self, masses: Array, degeneracies: Array) -> Array:
        """Return the total mass, spin and count of each channel's hadrons, including those cut from the list."""
        states = {name: (state.mass, state.degeneracy) for name, state in load_builtin_states().items()}
        states |= dict.fromkeys(KAON_MIXTURES, states["K0"])
        # A degeneracy of 0 only stops production. The last digit of a hadron's PDG code is still 2J + 1.
        code_degeneracies = (abs(self.dataset["pdg"].values) % 10).tolist()
        for name, mass, degeneracy, from_code in zip(self.names, masses, degeneracies, code_degeneracies, strict=True):
            states[name] = float(mass), float(degeneracy or from_code or states.get(name, (0, 1))[1])
        sums = []
        for row in self.dataset["daughters"].values[self._has_parent].tolist():
            daughters = [states[name] for name in row.split() if name in states and name not in NON_HADRONS]
            spins = [max(degeneracy - 1, 0) / 2 for _, degeneracy in daughters]
            sums.append((sum(mass for mass, _ in daughters), sum(spins), len(daughters)))
        return np.array(sums, float).reshape(-1, 3).T

    @cached_property
    def boltzmann(self) -> Hadrons:
        """The list as arrays, with classical statistics for all species."""
        return replace(self.quantum, statistics=np.zeros(len(self.names)))

    def _add_table(self, table: str) -> "FrozenCatalog":
        """Add the species of a built-in table. The rest is not completed again, so a stored list keeps its values."""
        extended = extend_catalog(self.dataset, table)
        is_unchanged = extended.sizes["species"] == len(self.names)
        return self if is_unchanged else load_serialised(hadrons.serialise_catalog(extended))

    @cached_property
    def with_nuclei(self) -> "FrozenCatalog":
        """The list with d, t, He3, He4 and the hypertriton."""
        return self._add_table("nuclei")

    @cached_property
    def with_excited_nuclei(self) -> "FrozenCatalog":
        """The list with the light nuclei, their particle-unstable levels, and the hypernuclei up to five baryons."""
        return self.with_nuclei._add_table(EXCITED_NUCLEI_TABLE)

    @cached_property
    def with_charm(self) -> "FrozenCatalog":
        """The list with the established charmed hadrons and charmonia."""
        return self._add_table(CHARM_TABLE)

    def _compute_weights(self, name: str) -> Array:
        """Return the weight of each species in the yield `name`."""
        if name in self.names and name not in KAON_MIXTURES:
            return 1.0 * (np.array(self.names) == name)
        return hadrons.get_species_weights(self.dataset, name)

    def _compute_sum_feed_down(self, terms: Terms, feed_down: str) -> str:
        """Return the canonical `feed_down` for the members of a sum, under which no particle is counted twice.

        A member that feeds another one of the same sign, as Sigma0 in "Lambda + Sigma0", does not decay.
        """
        setting = hadrons.parse_feed_down(feed_down)
        members = [(name, weight) for name, weight in terms if name != NET_BARYON]
        if len(members) < 2:
            return str(setting)
        weights = np.array([self.get_weights(name) for name, _ in members])
        signs = np.sign([weight for _, weight in members])
        fed_counts = (weights @ self.get_feed_down_matrix(str(setting)) - weights) @ weights.T
        np.fill_diagonal(fed_counts, 0)
        is_feeding = ((fed_counts > 0) & (signs[:, None] == signs)).any(axis=1)
        parents = np.array(self.names)[weights[is_feeding].any(axis=0)].tolist()
        return str(setting._replace(final_species=tuple(sorted({*setting.final_species, *parents}))))

    @cached_property
    def _is_complete(self) -> bool:
        return not np.any(find_incomplete_species(self.dataset))

    def check_decays(self, names: Sequence[str], feed_down: str) -> None:
        """Raise InputError if the yields `names` need decays that the list lacks, and warn of completed ones."""
        if not self._is_complete and (names := [name for name in names if name != NET_BARYON]):
            weights = np.column_stack([self.get_weights(name) for name in names])
            check_decay_coverage(self.dataset, feed_down, self.get_feed_down_matrix(feed_down), names, weights)

    def compute_output_weights(self, outputs: tuple[tuple[str, str], ...], by_channel: bool) -> OutputWeights:
        """`outputs` are pairs (name, feed-down). `by_channel` separates the first decay of each primordial hadron."""
        species = np.zeros((len(self.names), len(outputs)))
        channels = np.zeros((len(self.quantum.parent), len(outputs))) if by_channel else None
        for feed_down in {feed_down for _, feed_down in outputs}:
            columns = [column for column, output in enumerate(outputs) if output[1] == feed_down]
            self.check_decays([outputs[column][0] for column in columns], feed_down)
            weights = np.column_stack([self.get_weights(outputs[column][0]) for column in columns])
            final_weights = self.get_feed_down_matrix(feed_down) @ weights
            species[:, columns] = weights if by_channel else final_weights
            if channels is not None:
                channel_yields = compute_channel_yields(self.dataset, feed_down, final_weights, weights)
                channels[:, columns] = channel_yields[self._has_parent]
        for column, (name, _) in enumerate(outputs):
            if name == NET_BARYON:  # decays conserve it, and feed-down would count both parent and daughter
                species[:, column] = self.get_weights(name)
                if channels is not None:
                    channels[:, column] = 0
        return OutputWeights(species, channels)


CatalogLike = str | os.PathLike[str] | xr.Dataset | FrozenCatalog


@lru_cache(maxsize=32)
def _load_compressed(compressed: bytes) -> FrozenCatalog:
    return FrozenCatalog(compressed)


@lru_cache(maxsize=8)
def load_serialised(text: str) -> FrozenCatalog:
    """Return the catalog whose `text` this is."""
    return _load_compressed(zlib.compress(text.encode(), 1))


@cache
def _load_builtin(name: str) -> FrozenCatalog:
    return load_serialised(hadrons.serialise_catalog(hadrons.open_catalog(name)))


@lru_cache(maxsize=8)
def _prepare_serialised(text: str) -> tuple[FrozenCatalog, list[str]]:
    original = load_serialised(text)
    dataset, notes = prepare_catalog(original.dataset)
    return original if dataset is original.dataset else load_serialised(hadrons.serialise_catalog(dataset)), notes


def freeze_catalog(catalog: CatalogLike) -> FrozenCatalog:
    """Return a snapshot of a built-in list, or of a file or a Dataset after validating and completing it."""
    if isinstance(catalog, FrozenCatalog):
        return catalog
    if isinstance(catalog, str) and catalog in hadrons.CATALOGS:
        return _load_builtin(catalog)
    dataset = catalog if isinstance(catalog, xr.Dataset) else hadrons.open_catalog(catalog)
    frozen, notes = _prepare_serialised(hadrons.serialise_catalog(dataset))
    if notes:
        issue_fit_warning(f"The hadron list {frozen.dataset.attrs['name']!r} is incomplete or inconsistent.", notes)
    return frozen
