"""The species whose total numbers partial chemical equilibrium conserves, and how many of each a hadron holds."""

import numpy as np

from hrgx.arrays import Mask
from hrgx.errors import InputError
from hrgx.gas.catalog import FrozenCatalog
from hrgx.hadrons import count_channel_products, feed_down_matrix
from hrgx.hadrons.names import KAON_MIXTURES
from hrgx.physics.definitions import FrozenSpecies, Hadrons, OutputWeights


def select_short_lived(catalog: FrozenCatalog, frozen_width: float) -> Mask:
    """Return the hadrons that decay strongly, with a width of at least `frozen_width` in MeV."""
    hadrons = catalog.quantum
    has_decays = np.isin(np.arange(len(catalog.names)), hadrons.parent[hadrons.branching > 0])
    is_broad = (catalog.dataset["decay"].values == "strong") & (hadrons.width >= frozen_width)
    return is_broad & has_decays & (abs(hadrons.charges[:, 0]) <= 1)


def _add_nuclear_constituents(catalog: FrozenCatalog, contents: np.ndarray, is_frozen: Mask) -> None:
    """Add the protons, neutrons and Lambdas of each nucleus to `contents` (species, species)."""
    for index in np.flatnonzero(abs(catalog.quantum.charges[:, 0]) > 1):
        sign = np.sign(catalog.quantum.charges[index, 0])
        baryon_number, charge, strangeness, _ = sign * catalog.quantum.charges[index]
        for name, count in {"p": charge, "n": baryon_number - charge + strangeness, "Lambda": -strangeness}.items():
            name += "bar" * int(sign < 0)
            if count and (name not in catalog.names or not is_frozen[catalog.names.index(name)]):
                raise InputError(f"partial_equilibrium needs {name} in the hadron list, for {catalog.names[index]}.")
            if count:
                contents[index, catalog.names.index(name)] = count


def build_frozen_species(catalog: FrozenCatalog, hadrons: Hadrons, frozen_width: float) -> FrozenSpecies:
    """Return the frozen species among `hadrons`, the arrays of `catalog`. A decay chain ends at the first of them."""
    is_nucleus, is_produced = abs(hadrons.charges[:, 0]) > 1, hadrons.degeneracy > 0
    is_decaying = select_short_lived(catalog, frozen_width) | ~is_produced
    is_decaying[list(hadrons.scattering_spectra)] = True
    # K0S and K0L stand for K0 and K0bar, and a listed photon is not conserved.
    is_mixture = np.isin(catalog.names, list(KAON_MIXTURES)) & ~is_produced
    is_decaying &= ~is_nucleus & ~is_mixture
    is_frozen = is_produced & ~is_decaying & ~is_nucleus & (hadrons.mass > 0)
    contents = np.diag(is_frozen.astype(float))
    contents[np.ix_(is_mixture, is_frozen & np.isin(catalog.names, ["K0", "K0bar"]))] = 0.5
    _add_nuclear_constituents(catalog, contents, is_frozen)
    contents = contents[:, is_frozen]

    dataset = catalog.dataset.assign(stable=("species", ~is_decaying))
    counts = feed_down_matrix(dataset, "unstable") @ contents
    products = count_channel_products(dataset, "unstable")[np.isin(dataset["parent"].values, catalog.names)]
    return FrozenSpecies(np.flatnonzero(is_frozen), counts, OutputWeights(contents, products @ counts))
