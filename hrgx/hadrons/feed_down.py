"""Feed-down along decay chains, and the weight of each species in a measured yield.

In a subset of a catalog, a channel whose parent is missing is ignored. A missing daughter and its descendants are not
counted; the channel's other daughters are.
"""

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices, Mask
from hrgx.errors import InputError, build_unknown_name_error
from hrgx.hadrons.feed_down_settings import LONG_LIVED_SPECIES, FeedDown, FeedDownLike, parse_feed_down
from hrgx.hadrons.names import (
    CHARM_TABLE,
    EXCITED_NUCLEI_TABLE,
    KAON_MIXTURES,
    NET_BARYON,
    UNCONFIRMED_TABLE,
    get_antiparticle,
    load_builtin_states,
    load_table_states,
)
from hrgx.hadrons.schema import extract_records, validate_layout
from hrgx.hadrons.states import find_equivalent, parse_pdg_code

_DECAY_CLASSES = {"none": [], "strong": ["strong"], "strong+em": ["strong", "em"], "weak": ["strong", "em", "weak"]}
_EXTENSION_HINTS = {
    "nuclei": "Add the light nuclei with HRG().with_nuclei(), or with open_catalog(..., nuclei=True).",
    EXCITED_NUCLEI_TABLE: "Add it with HRG().with_nuclei(excited=True).",
    CHARM_TABLE: "Add the charmed hadrons with HRG().with_charm().",
    UNCONFIRMED_TABLE: "It is not established; HRG('pdg2026-all') has it.",
}
_NEUTRAL_KAONS = ("K0", "K0bar")
# Mean pion counts per K0S (PDG: 69.20% to pi+ pi-, 30.69% to two pi0), for catalogs without K0S channels.
_DEFAULT_K0S_PRODUCTS = [("pi+", 0.692), ("pi-", 0.692), ("pi0", 2 * 0.3069)]


def _build_decay_mask(catalog: xr.Dataset, feed_down: FeedDown) -> Mask:
    names = catalog["species"].values
    if feed_down.convention == "unstable":
        is_decaying = ~catalog["stable"].values.astype(bool)
    else:
        is_decaying = np.isin(catalog["decay"].values, _DECAY_CLASSES[feed_down.convention])
        is_decaying &= ~np.isin(names, LONG_LIVED_SPECIES)
    return is_decaying & ~np.isin(names, feed_down.final_species)


def _get_parent_fractions(catalog: xr.Dataset, feed_down: FeedDown) -> Array:
    """Return the fraction of each species' weak decay chain that a partial feed-down includes."""
    fractions = np.zeros(catalog.sizes["species"])
    for name, fraction in feed_down.fractions:
        is_parent = get_species_weights(catalog, name) + get_species_weights(catalog, get_antiparticle(name)) > 0
        if (catalog["decay"].values[is_parent] != "weak").any():
            raise InputError(f"feed_down gives a fraction for {name}, which does not decay weakly in the hadron list.")
        if not np.isin(catalog["parent"].values, catalog["species"].values[is_parent]).any():
            raise InputError(f"feed_down gives a fraction for {name}, but the hadron list has no decays for it.")
        fractions[is_parent] = fraction
    return fractions


def find_decaying_species(catalog: xr.Dataset, feed_down: str) -> Mask:
    """Return the mask of the species whose decays `feed_down` can follow."""
    setting = parse_feed_down(feed_down)
    return _build_decay_mask(catalog, setting) | (_get_parent_fractions(catalog, setting) > 0)


def _split_partial(feed_down: FeedDown) -> tuple[str, str]:
    """Return the settings of the chains before and after the decay of a weak parent."""
    return str(feed_down._replace(fractions=())), str(feed_down._replace(convention="weak", fractions=()))


def _list_k0s_products(catalog: xr.Dataset) -> list[tuple[str, float]]:
    is_k0s = catalog["parent"].values == "K0S"
    rows = zip(catalog["daughters"].values[is_k0s].tolist(), catalog["branching"].values[is_k0s].tolist(), strict=True)
    return [(name, branching) for daughters, branching in rows for name in daughters.split()] or _DEFAULT_K0S_PRODUCTS


def _list_decay_edges(catalog: xr.Dataset, feed_down: FeedDown) -> tuple[Indices, Indices, Indices, Array]:
    """Return the channel index, parent index, daughter index and multiplicity of each counted daughter."""
    validate_layout(catalog)
    indices = {name: index for index, name in enumerate(catalog["species"].values.tolist())}
    is_decaying = dict(zip(indices, _build_decay_mask(catalog, feed_down).tolist(), strict=True))
    # Each `targets` maps a daughter's name to the (species index, multiplicity) pairs that it is counted as.
    species_targets = {name: [(index, 1.0)] for name, index in indices.items()}
    neutral_kaons = [(indices[name], 0.5) for name in _NEUTRAL_KAONS if name in indices]
    default_targets = dict.fromkeys(KAON_MIXTURES, neutral_kaons) | species_targets
    # The K0S yield already includes K0 and K0bar, so these bypass a listed K0S and feed its daughters directly.
    k0s_decays = feed_down.convention == "weak" or is_decaying.get("K0S", False)
    k0s_products = [(indices[name], count) for name, count in _list_k0s_products(catalog) if name in indices]
    mixing_targets = species_targets | {"K0S": k0s_products if k0s_decays else [], "K0L": []}
    flat_edges: list[float] = []
    rows = zip(catalog["parent"].values.tolist(), catalog["daughters"].values.tolist(), strict=True)
    for channel_index, (parent, daughters) in enumerate(rows):
        if is_decaying.get(parent):
            targets = mixing_targets if parent in _NEUTRAL_KAONS else default_targets
            for name in daughters.split():
                for daughter_index, multiplicity in targets.get(name, ()):
                    flat_edges += (channel_index, indices[parent], daughter_index, multiplicity)
    edges = np.array(flat_edges, float).reshape(-1, 4)
    channel_indices, parent_indices, daughter_indices = edges[:, :3].T.astype(np.intp)
    return channel_indices, parent_indices, daughter_indices, edges[:, 3]


def count_channel_products(catalog: xr.Dataset, feed_down: str) -> Array:
    """Return the number of direct daughters of each species, with shape (channel, species).

    Rows are zero for parents that do not decay under `feed_down`. The row of K0 -> K0S counts the daughters of K0S.
    """
    if (setting := parse_feed_down(feed_down)).fractions:
        raise InputError(
            f"This call does not support the partial feed-down {str(setting)!r}. Use 'strong+em' or 'weak'."
        )
    channel_indices, _, daughter_indices, multiplicities = _list_decay_edges(catalog, setting)
    counts = np.zeros((catalog.sizes["channel"], catalog.sizes["species"]))
    np.add.at(counts, (channel_indices, daughter_indices), multiplicities)
    return counts


def compute_channel_yields(catalog: xr.Dataset, feed_down: str, final_weights: Array, weights: Array) -> Array:
    """Return the yields that one decay through each channel adds, with shape (channel, yield).

    `weights` has the shape (species, yield), and `final_weights` is its product with the feed-down matrix.
    """
    if not (setting := parse_feed_down(feed_down)).fractions:
        return count_channel_products(catalog, feed_down) @ final_weights
    prompt, weak = _split_partial(setting)
    fractions = dict(zip(catalog["species"].values.tolist(), _get_parent_fractions(catalog, setting), strict=True))
    channel_fractions = np.array([fractions.get(parent, 0.0) for parent in catalog["parent"].values.tolist()])
    weak_yields = count_channel_products(catalog, weak) @ (feed_down_matrix(catalog, weak) @ weights)
    return count_channel_products(catalog, prompt) @ final_weights + channel_fractions[:, None] * weak_yields


def feed_down_matrix(catalog: xr.Dataset, feed_down: FeedDownLike) -> Array:
    """Return M[i, j], the mean number of species j counted per primordial i, summed over complete decay chains.

    The diagonal is 1, and decaying species also receive feed-down. Branching fractions are not renormalised.
    """
    if (setting := parse_feed_down(feed_down)).fractions:
        prompt, weak = (feed_down_matrix(catalog, part) for part in _split_partial(setting))
        fractions = _get_parent_fractions(catalog, setting)
        parents = np.flatnonzero(fractions)
        return prompt + (prompt * fractions)[:, parents] @ (weak - np.eye(len(weak)))[parents]
    channel_indices, parent_indices, daughter_indices, multiplicities = _list_decay_edges(catalog, setting)
    species_count = catalog.sizes["species"]
    # Only species that occur as a daughter have a column.
    column_species, columns = np.unique(daughter_indices, return_inverse=True)
    direct = np.zeros((species_count, len(column_species)))
    np.add.at(direct, (parent_indices, columns), multiplicities * catalog["branching"].values[channel_indices])
    # Accumulate in topological order, daughters before parents.
    cumulative, adjacency, pending = direct.copy(), direct != 0, np.ones(species_count, bool)
    while pending.any():
        ready = pending & ~adjacency[:, pending[column_species]].any(axis=1)
        if not ready.any():
            names = ", ".join(catalog["species"].values[column_species[pending[column_species]]][:6])
            raise InputError(f"The decay graph has a cycle that includes or descends from {names}. See check_catalog.")
        cumulative[ready] += direct[ready] @ cumulative[column_species]
        pending &= ~ready
    matrix = np.eye(species_count)
    matrix[:, column_species] += cumulative
    return matrix


def get_species_weights(catalog: xr.Dataset, name: str) -> Array:
    """Return the weight of each species of `catalog` in the yield of `name`, one term of an `Expression`.

    K0S and K0L are (K0 + K0bar)/2 plus the species of that name, if the catalog has it. The weights of net-baryon are
    the baryon numbers, and apply to primordial densities.
    """
    validate_layout(catalog)
    names = catalog["species"].values
    if name == NET_BARYON:
        return catalog["charges"].sel(charge="B").values.astype(float)
    code = parse_pdg_code(name)
    weights = (catalog["pdg"].values == code if code else names == name).astype(float)
    if name in KAON_MIXTURES and (is_neutral_kaon := np.isin(names, _NEUTRAL_KAONS)).any():
        if is_neutral_kaon.sum() == 2:
            return weights + 0.5 * is_neutral_kaon
    elif weights.any():
        return weights
    if (state := load_builtin_states().get(name)) and (other := find_equivalent(state, extract_records(catalog)[0])):
        return (names == other.name).astype(float)
    message = f"The hadron list {catalog.attrs.get('name', '')!r} has no {name}."
    for table, hint in _EXTENSION_HINTS.items():
        if name in load_table_states(table):
            raise InputError(f"{message} {hint}")
    if name in KAON_MIXTURES:
        raise InputError(f"{message} It requires both K0 and K0bar.")
    if name in load_builtin_states() or code:
        raise InputError(f"{message} Use a list that contains it, or omit the species.")
    raise build_unknown_name_error("species", name, names)
