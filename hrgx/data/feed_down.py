"""Feed-down settings: which decays a measured yield includes, and the defaults where a table specifies none."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from hrgx.data.schema import TEXT_DTYPE
from hrgx.data.text import is_missing, normalise_text
from hrgx.errors import InputError, MissingFeedDownError
from hrgx.hadrons import get_antiparticle, is_by_species, normalise_feed_down, parse_species

FeedDown = str | Mapping[str, Any]

_FALLBACK_KEY = "others"
_DEFAULT_SETTING = "strong+em"
# Weak decays add 30 to 55% to these yields, and only some experiments subtract them. They add up to 20% to pions,
# but pion yields are normally corrected.
_SPECIES_WITHOUT_DEFAULT = frozenset(("p", "pbar", "n", "nbar", "Lambda", "Lambdabar"))


def format_feed_down(numerator: str, denominator: str) -> str:
    """Return the stored form of the settings for the two sides of a ratio."""
    return numerator if numerator == denominator else f"{numerator} / {denominator}"


def _parse_sides(setting: Any) -> tuple[str, str]:
    texts = [setting] if isinstance(setting, Mapping) else normalise_text(str(setting)).split("/", 1)
    sides = [normalise_feed_down(text) for text in texts]
    return sides[0], sides[-1]


def parse_feed_down(text: str) -> str:
    """Return the stored form of a feed-down cell, or "" for a missing value."""
    return "" if is_missing(text) else format_feed_down(*_parse_sides(text))


def _get_default_setting(names: Iterable[str]) -> str:
    return "" if _SPECIES_WITHOUT_DEFAULT.intersection(names) else _DEFAULT_SETTING


def resolve_feed_down(species: str, setting: str) -> tuple[str, str]:
    """Return the feed-down of the numerator and the denominator of `species`.

    An empty `setting` raises InputError for nucleons and Lambdas, and means "strong+em" for other species.
    """
    expression = parse_species(species)
    if isinstance(setting, str) and setting:
        numerator, denominator = _parse_sides(setting)
        if numerator != denominator and not expression.denominator_factors:
            raise InputError(f"{species} is not a ratio, so it takes one feed-down, not {setting!r}.")
        return numerator, denominator
    if not _get_default_setting(expression.names):
        raise MissingFeedDownError(
            f"The feed-down of {species} is not stated, and weak decays add 30 to 55% to protons and Lambdas. Pass "
            "feed_down='strong+em' if they were subtracted (ALICE), 'weak' if they are included (STAR's protons), "
            "or one for each species, as in feed_down={'p': 'weak', 'Lambda': 'strong+em'}."
        )
    return _DEFAULT_SETTING, _DEFAULT_SETTING


def _find_setting(label: str, settings: Mapping[str, str], used_keys: set[str]) -> str:
    """Return the setting for `label`, else for its members or their antiparticles, else "". Update `used_keys`."""
    if label in settings:
        used_keys.add(label)
        return settings[label]
    expression = parse_species(label)
    products = (expression.numerator_factors, expression.denominator_factors)
    sides = [[name for terms in factors for name, _ in terms] for factors in products if factors]
    side_settings = []
    for side in sides:
        keys = {name if name in settings else get_antiparticle(name) for name in side} & set(settings)
        used_keys.update(keys)
        if len({settings[key] for key in keys}) > 1:
            raise InputError(f"feed_down has different settings for the members of {label}. Give one for {label!r}.")
        side_settings.append(settings[keys.pop()] if keys else "")
    if not any(side_settings):
        return ""
    defaults = [settings.get(_FALLBACK_KEY, _get_default_setting(side)) for side in sides]
    side_settings = [setting or default for setting, default in zip(side_settings, defaults, strict=True)]
    return format_feed_down(side_settings[0], side_settings[-1]) if all(side_settings) else ""


def with_feed_down(data: xr.Dataset, feed_down: FeedDown, *, overwrite: bool = False) -> xr.Dataset:
    """Return a copy of `data` with the missing feed-down settings filled in.

    `feed_down` is one setting, or a mapping from species to settings. The key "p" also applies to pbar and to sums and
    ratios that contain either, unless these have an entry; the key "others" applies to all remaining species.
    Partial weak feed-down is the setting `{"Omega-": 0.5}`, or the text "strong+em + 0.5 Omega-": strong and
    electromagnetic decays, plus that fraction of each named parent's whole decay chain.

    Existing settings change only with `overwrite=True`. Otherwise InputError is raised for a mapping entry that
    contradicts the data, and for a single setting that contradicts the data and fills in nothing.
    """
    if "feed_down" not in data or "species" not in data.coords:
        raise InputError("feed_down applies to yields only.")
    by_species: Any = feed_down if is_by_species(feed_down) else {_FALLBACK_KEY: feed_down}
    settings = {
        key if key == _FALLBACK_KEY else parse_species(str(key)).label: format_feed_down(*_parse_sides(setting))
        for key, setting in by_species.items()
    }
    used_keys, species = {_FALLBACK_KEY}, data["species"].variable
    species_settings = [_find_setting(str(label), settings, used_keys) for label in species.values.ravel()]
    if unused_keys := [key for key in settings if key not in used_keys]:
        raise InputError(f"feed_down names {unused_keys[0]}, which is not in data: {', '.join(species.values.flat)}.")

    explicit = xr.Variable(species.dims, np.array(species_settings, object).reshape(species.shape))
    requested = explicit.where(explicit != "", settings.get(_FALLBACK_KEY, ""))
    current = data["feed_down"].variable.compute().astype(object).fillna("")
    is_requested = data["value"].variable.compute().notnull() & (requested != "")
    is_updated = is_requested if overwrite else is_requested & (current == "")
    conflicts = is_requested & ~is_updated & (current != requested)
    if is_updated.any() or is_by_species(feed_down):
        conflicts = conflicts & (explicit != "")
    if conflicts.any():
        grids = (variable.set_dims(conflicts.sizes).values for variable in (species, current, requested))
        label, old_setting, new_setting = (grid[conflicts.values][0] for grid in grids)
        hint = "To replace existing settings, call with_feed_down(..., overwrite=True)."
        raise InputError(f"The data state the feed-down {old_setting!r} for {label}, not {new_setting!r}. {hint}")
    updated = current.where(~is_updated, requested).astype(object)
    return data.assign(feed_down=(updated.dims, updated.values.astype(TEXT_DTYPE), data["feed_down"].attrs))
