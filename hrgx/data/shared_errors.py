"""Correlations that are stored as one number per datum, and values that repeat a published datum.

Unlike a matrix, such variables survive any selection, concatenation or export of a Dataset. The matrix of one fit is
built from them here.
"""

import hashlib
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices, Mask
from hrgx.errors import InputError
from hrgx.hadrons import get_antiparticle

COEFFICIENTS = ("pair_correlation", "bin_correlation", "pair_bin_correlation")
BUILTIN_VARIABLES = (*COEFFICIENTS, "derived_from")
SOURCE_PREFIX = "sys_source_"  # of the variable that holds the shifts of one fully correlated source

# The fraction of a derived value's variance that is its own, which keeps every covariance well conditioned.
_INTERPOLATION_VARIANCE = 0.02
# The error that a fit gives to the differences between values of one origin, in units of their total error.
_DIFFERENCE_ERROR = 3.0


class DatumKeys(NamedTuple):
    """What decides whether data share errors. Each field has one item per datum."""

    names: tuple[str, ...]
    bins: tuple[object, ...]  # centrality labels, or temperatures
    references: tuple[str, ...]
    derived_from: tuple[str, ...]  # such as "Xi- in 0-10"; empty for a published value


class Origins(NamedTuple):
    """The published datum behind each value."""

    code: Indices  # equal for values of one origin
    is_copy: Mask  # True for an interpolated or assumed value

    @property
    def shared_fraction(self) -> Array:
        """The (n, n) factor by which the errors of two values are less correlated than those of their origins."""
        scale = np.sqrt(1 - _INTERPOLATION_VARIANCE * self.is_copy)
        return np.where(np.eye(len(scale), dtype=bool), 1.0, np.outer(scale, scale))

    def list_groups(self, mask: Mask) -> list[Indices]:
        """Return the indices of each set of two or more values in `mask` that have the same origin."""
        repeated = np.flatnonzero(np.bincount(self.code[mask]) > 1)
        return [np.flatnonzero(mask & (self.code == origin)) for origin in repeated]


def list_source_variables(data: xr.Dataset) -> list[str]:
    return [str(name) for name in data.variables if str(name).startswith(SOURCE_PREFIX)]


def compute_source_digest(shifts: Array) -> str:
    """Return the attribute `digest` of a source. Parts of a Dataset keep it, and so stay correlated when rejoined."""
    return hashlib.sha256(shifts.tobytes()).hexdigest()[:16]


def _encode_labels(*columns: tuple[object, ...]) -> Indices:
    codes: dict[tuple[object, ...], int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in zip(*columns, strict=True)], np.intp)


def _match_labels(*columns: tuple[object, ...]) -> Mask:
    codes = _encode_labels(*columns)
    return codes[:, None] == codes


def _resolve_origins(keys: DatumKeys) -> tuple[tuple[str, ...], tuple[object, ...]]:
    """Return the name and the bin of the published datum behind each value."""
    labels = zip(keys.derived_from, keys.names, keys.bins, strict=True)
    names, bins = zip(*(text.rpartition(" in ")[::2] if text else label for text, *label in labels), strict=True)
    return names, bins


@lru_cache(maxsize=1024)
def get_pair_name(name: str) -> str:
    """Return a name that a particle shares with its antiparticle. Any other label is returned unchanged."""
    with suppress(InputError):
        return min(name, get_antiparticle(name)) if " " not in name else name
    return name


@lru_cache(maxsize=256)
def find_origins(keys: DatumKeys) -> Origins:
    return Origins(_encode_labels(keys.references, *_resolve_origins(keys)), np.array(keys.derived_from, object) != "")


@lru_cache(maxsize=64)
def build_shared_correlation(keys: DatumKeys, coefficients: bytes) -> Array | None:
    """Return the read-only correlation of the systematic errors, or None if they are independent.

    `coefficients` is the buffer of a (3, n) array in the order of `COEFFICIENTS`. Each error is a sum of four
    independent parts, shared by different sets of data, so the matrix is positive semi-definite for any selection.
    """
    pair, bins, pair_bins = np.frombuffer(coefficients).reshape(len(COEFFICIENTS), -1)
    fractions = np.array([pair_bins, bins - pair_bins, pair - pair_bins, 1 - pair - bins + pair_bins])
    for index in np.flatnonzero((fractions < -1e-9).any(axis=0))[:1]:
        raise InputError(
            f"{keys.names[index]} in {keys.bins[index]} has inconsistent {', '.join(COEFFICIENTS)}: the last must lie "
            "between max(0, the sum of the others - 1) and the smaller of the others. To replace them, call correlate."
        )
    names, bin_labels = _resolve_origins(keys)
    is_same_pair = _match_labels(keys.references, tuple(map(get_pair_name, names)))
    is_same_name, is_same_bin = _match_labels(keys.references, names), _match_labels(bin_labels)
    masks = is_same_pair, is_same_name, is_same_pair & is_same_bin, is_same_name & is_same_bin
    loadings = np.sqrt(fractions.clip(0))
    matrix = sum(mask * np.outer(loading, loading) for mask, loading in zip(masks, loadings, strict=True))
    matrix = matrix * find_origins(keys).shared_fraction
    np.fill_diagonal(matrix, 1)
    matrix.flags.writeable = False
    return matrix if np.count_nonzero(matrix) > len(matrix) else None


def find_redundant_copies(origins: Origins, is_fitted: Mask) -> Mask:
    """Return the derived values whose origin is itself fitted. They add nothing to it."""
    return origins.is_copy & np.isin(origins.code, origins.code[is_fitted & ~origins.is_copy])


def build_repeated_stat_covariance(origins: Origins, stat: Array) -> Array:
    """Return the covariance of the statistical errors `stat`, which values of one origin share."""
    return np.outer(stat, stat) * (origins.code[:, None] == origins.code) * origins.shared_fraction


def build_difference_covariance(groups: list[Indices], value: Array, error: Array) -> Array:
    """Return an error on the differences within each of `groups` that leaves the sum of its values unchanged.

    Only that sum was measured. The differences come from the interpolation, and must not constrain a fit.
    """
    covariance = np.zeros((len(value), len(value)))
    for rows in groups:
        # Each column is the shift of one value, less the common factor that restores the sum.
        projection = np.eye(len(rows)) - abs(value[rows, None]) / (abs(value[rows]).sum() or 1)
        shifts = projection * _DIFFERENCE_ERROR * error[rows]
        covariance[np.ix_(rows, rows)] = shifts @ shifts.T
    return covariance
