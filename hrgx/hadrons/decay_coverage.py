"""Refuse yields that need decays which a list lacks, and report those that use completed ones."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Mask
from hrgx.errors import InputError, format_list, issue_fit_warning
from hrgx.hadrons.completion import COMPLETED_RULE, UNKNOWN_DECAYS_MARK
from hrgx.hadrons.feed_down import find_decaying_species

_MIN_MASS_PER_BARYON = 930.0  # MeV, for a bound nucleon


def find_incomplete_species(catalog: xr.Dataset) -> tuple[Mask, Mask]:
    """Return the masks of the species whose decays are unknown, and of those whose decays were completed."""
    is_unknown = np.char.endswith(catalog["origin"].values.astype(str), UNKNOWN_DECAYS_MARK)
    completed_parents = catalog["parent"].values[catalog["rule"].values == COMPLETED_RULE]
    return is_unknown, np.isin(catalog["species"].values, completed_parents)


def check_decay_coverage(
    catalog: xr.Dataset, feed_down: str, matrix: Array, outputs: Sequence[str], weights: Array
) -> None:
    """Raise InputError if unknown decays can feed one of `outputs`, and warn if completed ones do.

    `matrix` is that of `feed_down`, and `weights` has the shape (species, output).
    """
    is_unknown, is_completed = find_incomplete_species(catalog)
    names, mass = catalog["species"].values, catalog["mass"].values
    baryon_number, list_name = catalog["charges"].sel(charge="B").values, catalog.attrs.get("name", "")
    is_present = catalog["degeneracy"].values @ matrix > 0
    parents = np.flatnonzero(is_unknown & is_present & find_decaying_species(catalog, feed_down))
    # A decay is possible if the parent outweighs the daughter and the baryons that must accompany it.
    thresholds = mass + _MIN_MASS_PER_BARYON * abs(baryon_number[parents, None] - baryon_number)
    is_open = ((mass + catalog["width"].values)[parents, None] > thresholds) & (names[parents, None] != names)
    if (can_feed := is_open @ (weights != 0)).any():
        parent_names = format_list(names[parents[can_feed.any(axis=1)]], 8)
        output_names = format_list(np.array(outputs)[can_feed.any(axis=0)], 8)
        raise InputError(
            f"The hadron list {list_name!r} has no decays for {parent_names}, which can feed {output_names} under "
            f"feed_down={feed_down!r}, and the built-in list cannot supply them. Add their decays, drop them with "
            "open_catalog(...).drop_sel(species=[...]), or use a feed-down that does not follow them."
        )
    if (is_used := is_completed & is_present & (matrix @ weights != weights).any(axis=1)).any():
        headline = f"The hadron list {list_name!r} has no decays for {format_list(names[is_used], 8)}."
        issue_fit_warning(headline, [f"Those of the built-in list are used for feed_down={feed_down!r}."])
