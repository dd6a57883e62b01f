"""The data of one fit as flat arrays, extracted from labelled Datasets."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices, Mask
from hrgx.data import shared_errors
from hrgx.data.bins import parse_bin_edges
from hrgx.data.matrices import get_correlation_matrix, get_matrix_origin
from hrgx.data.schema import is_lattice
from hrgx.data.shared_errors import COEFFICIENTS, DatumKeys, Origins, list_source_variables
from hrgx.data.uncertainty import add_symmetric_error, build_covariance, get_asymmetries, get_errors, split_covariance
from hrgx.data.validation import get_datum_dims, validate_data
from hrgx.errors import InputError

MAX_DATA_PER_FIT = 3000  # the covariance is dense
_EDGE_COORDS = ("centrality_low", "centrality_high")
DATUM_DIMS = ("centrality", "species", "observable", "temperature")  # any other dimension separates independent fits
# The optional arrays of `Observations`, each with the element that None stands for.
_OPTIONAL_ARRAYS = {"stat_asymmetry": 0.0, "sys_asymmetry": 0.0, "confidence_level": np.nan, "is_derived": False}


class Datum(NamedTuple):
    """The identity of one measured value. `system` is set only in a fit that joins several collision systems."""

    name: str
    centrality: str = ""
    feed_down: str = ""
    fitted: bool = True
    temperature: float | None = None  # in MeV, for lattice data
    edges: tuple[float, float] | None = None  # of the centrality bin, in percent
    source: str = ""
    system: str = ""

    @property
    def is_lattice(self) -> bool:
        return self.temperature is not None

    @property
    def key(self) -> tuple[str, str, str, float | None]:
        return self.source, self.centrality, self.name, self.temperature

    def __str__(self) -> str:
        if self.is_lattice:
            return f"{self.name} at {self.temperature:g} MeV"
        return f"{self.name} in {self.centrality}" if self.centrality else self.name


@dataclass(frozen=True, eq=False)
class Observations:
    """The values and errors of `data`. Arrays may have a leading axis of stacked fits.

    `stat` and `sys` are the means of the two sides of each error, and an asymmetry is (plus - minus) / (plus + minus).
    `confidence_level` is NaN for a measurement; for an upper limit, `value` is the limit and both errors are 0.
    `is_derived` marks fitted data that are not new measurements. An optional array is None if no datum needs it.
    """

    data: tuple[Datum, ...]
    value: Array
    stat: Array
    sys: Array
    reference: np.ndarray
    correlation: Array | None = None  # of the systematic errors; never stacked
    sys_scale: Array | float = 1.0
    stat_asymmetry: Array | None = None
    sys_asymmetry: Array | None = None
    confidence_level: Array | None = None
    correlation_origin: str = ""  # "user", "built-in", or empty if the errors are independent
    is_derived: Mask | None = None  # never stacked
    # The shifts of each fully correlated source by (digest, name). `sys` and `correlation` already include them.
    source_shifts: Mapping[tuple[str, str], Array] = field(default_factory=dict)

    @property
    def covariance(self) -> Array:
        return build_covariance(self.stat, self.sys * self.sys_scale, self.correlation)

    @property
    def variance(self) -> Array:
        """The diagonal of `covariance`."""
        return self.stat**2 + (self.sys * self.sys_scale) ** 2

    @property
    def structure_key(self) -> Hashable:
        """A key that is equal for the fits that `stack_observations` can stack."""
        is_limit = None if self.confidence_level is None else np.isfinite(self.confidence_level)
        arrays = (None if x is None else x.tobytes() for x in (self.correlation, self.is_derived, is_limit))
        return self.data, self.correlation_origin, *arrays

    def compute_covariance(self, rows: Indices | Sequence[int]) -> Array:
        """Return the block (..., rows, rows) of `covariance` without building the whole matrix."""
        rows = np.asarray(rows, np.intp)
        correlation = None if self.correlation is None else self.correlation[np.ix_(rows, rows)]
        return build_covariance(self.stat[..., rows], (self.sys * self.sys_scale)[..., rows], correlation)


def _collect_arrays(parts: Sequence[Observations], names: Sequence[str]) -> dict[str, list[np.ndarray]]:
    """Return the arrays `names` of all `parts`, omitting an optional array that no part has."""
    arrays = {}
    for name in names:
        items = [getattr(part, name) for part in parts]
        if any(item is not None for item in items):
            pairs = zip(items, parts, strict=True)
            arrays[name] = [np.full(len(p.data), _OPTIONAL_ARRAYS[name]) if x is None else x for x, p in pairs]
    return arrays


def stack_observations(fits: Sequence[Observations]) -> Observations:
    """Stack measurements of the same data, which must have the same `structure_key`."""
    names = ("value", "stat", "sys", "stat_asymmetry", "sys_asymmetry", "confidence_level")
    arrays: dict[str, Any] = {name: np.array(items) for name, items in _collect_arrays(fits, names).items()}
    return replace(fits[0], **arrays)


def _fill_nan(array: np.ndarray, fill_value: float = 0.0) -> Array:
    return np.where(np.isnan(array), fill_value, array).astype(float, copy=False)


def _add_covariance(observations: Observations, covariance: Array) -> Observations:
    """Return `observations` with `covariance` added to their systematic errors."""
    sys, asymmetry = observations.sys, observations.sys_asymmetry
    if asymmetry is not None:
        asymmetry = add_symmetric_error(sys, asymmetry, np.sqrt(np.diag(covariance)))
    sys, correlation = split_covariance(build_covariance(0 * sys, sys, observations.correlation) + covariance)
    return replace(observations, sys=sys, correlation=correlation, sys_asymmetry=asymmetry)


def _share_repeated_errors(observations: Observations, origins: Origins, for_fit: bool) -> Observations:
    """Make values of one origin share its statistical error. `for_fit` also makes them count as one measurement."""
    groups = origins.list_groups(np.array([datum.fitted or not for_fit for datum in observations.data]))
    if not groups:
        return observations
    rows = np.arange(len(observations.data))
    shared_stat = np.where(np.isin(rows, np.concatenate(groups)), observations.stat, 0.0)
    covariance, is_derived = shared_errors.build_repeated_stat_covariance(origins, shared_stat), None
    if for_fit:
        covariance += shared_errors.build_difference_covariance(groups, observations.value, observations.variance**0.5)
        is_derived = np.isin(rows, np.concatenate([group[1:] for group in groups]))
    origin, stat = observations.correlation_origin or "built-in", observations.stat - shared_stat
    return replace(
        _add_covariance(observations, covariance), stat=stat, is_derived=is_derived, correlation_origin=origin
    )


def _add_sources(observations: Observations, shifts: dict[tuple[str, str], Array]) -> Observations:
    matrix = np.array(list(shifts.values()))
    return replace(_add_covariance(observations, matrix.T @ matrix), source_shifts=shifts, correlation_origin="user")


class DatasetArrays:
    """A validated Dataset as arrays (*sweep, row, name), so that extracting one fit's data takes microseconds.

    A row is a centrality bin or, in lattice data, a temperature.
    """

    def __init__(
        self, dataset: xr.Dataset, name: str, sweep_sizes: dict[str, int], use_builtin_correlations: bool = True
    ) -> None:
        self.dataset = dataset = validate_data(dataset, name)
        self.name, self.sweep_dims, self.is_lattice = name, tuple(sweep_sizes), is_lattice(dataset)
        variables, (row_dim, name_dim) = dataset.variables, get_datum_dims(dataset)
        self.names = [str(label) for label in variables[name_dim].values.ravel()]
        self.row_labels = variables[row_dim].values.ravel().tolist() if row_dim in dataset.coords else [""]
        sizes = {**sweep_sizes, row_dim: len(self.row_labels), name_dim: len(self.names)}

        def broadcast_variable(variable: str, default: object) -> np.ndarray:
            if variable in variables:
                return variables[variable].set_dims(sizes).values
            return np.broadcast_to(np.array(default, object if default == "" else None), tuple(sizes.values()))

        self.value = broadcast_variable("value", np.nan).astype(float)
        self.columns = [error.set_dims(sizes).values for error in get_errors(dataset)]
        self.columns += map(broadcast_variable, ("feed_down", "fitted", "reference", "status"), ("", True, "", ""))
        optional = {**get_asymmetries(dataset), "confidence_level": variables.get("confidence_level")}
        self.optional = {key: array.set_dims(sizes).values for key, array in optional.items() if array is not None}
        source_keys = [(variables[key].attrs.get("digest", name), key) for key in list_source_variables(dataset)]
        self.shifts = {key: broadcast_variable(key[1], 0.0) for key in source_keys}
        self.matrix_origin, self.shared_columns = get_matrix_origin(dataset), []
        if not use_builtin_correlations:
            self.matrix_origin = "user" if self.matrix_origin == "user" else ""
        elif not variables.keys().isdisjoint(shared_errors.BUILTIN_VARIABLES):
            self.shared_columns = [broadcast_variable("derived_from", "")]
            self.shared_columns += (broadcast_variable(key, 0.0) for key in COEFFICIENTS)
        # A label that is a range decides, since the coordinates of the edges may be stale or masked.
        edges = np.array([parse_bin_edges(str(label)) for label in self.row_labels]).reshape(-1, 2)
        if self.names and np.isnan(edges).any() and all(key in variables for key in _EDGE_COORDS):
            columns = [broadcast_variable(key, np.nan)[(0,) * len(sweep_sizes)][:, 0] for key in _EDGE_COORDS]
            edges = np.where(np.isnan(edges), np.transpose(columns), edges)
        self.edges = [None if np.isnan(low + high) else (low, high) for low, high in edges.tolist()]
        self.collision = [broadcast_variable(key, "")[..., :1, :1] for key in ("system", "energy", "acceptance")]
        # Fits with the same structure share one tuple of data, which makes comparing them cheap.
        self._get_data, self._get_labels = cache(self._build_data), cache(self._build_labels)

    def _build_labels(self, indices: bytes) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        rows, columns = np.divmod(np.frombuffer(indices, np.intp), len(self.names) or 1)
        return tuple(self.names[column] for column in columns), tuple(self.row_labels[row] for row in rows)

    def _build_data(self, indices: bytes, feed_downs: tuple[str, ...], fitted: bytes, system: str) -> tuple[Datum, ...]:
        data = []
        for index, feed_down, is_fitted in zip(np.frombuffer(indices, np.intp), feed_downs, fitted, strict=True):
            row, column = divmod(index, len(self.names))
            datum, label = Datum(self.names[column], fitted=bool(is_fitted), source=self.name), self.row_labels[row]
            if self.is_lattice:
                data.append(datum._replace(temperature=float(label)))
            else:
                datum = datum._replace(centrality=f"{system} {label}".strip(), edges=self.edges[row], system=system)
                data.append(datum._replace(feed_down=feed_down))
        return tuple(data)

    def find_measured_indices(self, fit_index: tuple[int, ...]) -> Indices:
        """Return the flat indices in (row, name) of the data that `extract_fit` returns."""
        return np.flatnonzero(~np.isnan(self.value[fit_index]))

    def _select_matrix(self, fit_index: tuple[int, ...], indices: Indices) -> Array | None:
        if not self.matrix_origin or not len(indices):
            return None
        selection = self.dataset.isel(dict(zip(self.sweep_dims, fit_index, strict=True)), missing_dims="ignore")
        names, rows = self._get_labels(indices.tobytes())
        labels = zip(names, rows, strict=True) if self.is_lattice else zip(rows, names, strict=True)
        return get_correlation_matrix(selection, list(labels))

    def extract_fit(self, fit_index: tuple[int, ...], system: str = "", *, for_fit: bool = True) -> Observations:
        """Return the data at `fit_index`. Only `for_fit` are the values that repeat one datum made to count once."""
        indices = self.find_measured_indices(fit_index)
        if len(indices) > MAX_DATA_PER_FIT:
            raise InputError(f"{self.name} has {len(indices)} values in one fit; the limit is {MAX_DATA_PER_FIT}.")

        def select_data(column: np.ndarray) -> np.ndarray:
            return column[fit_index].ravel()[indices]

        value, stat, sys, feed_down, fitted, reference, status = map(select_data, (self.value, *self.columns))
        optional: dict[str, Any] = {}
        for key, column in self.optional.items():
            if _fill_nan(array := select_data(column)).any():
                optional[key] = _fill_nan(array, _OPTIONAL_ARRAYS[key])
        is_measurement = np.isnan(optional["confidence_level"]) if "confidence_level" in optional else True
        stat, sys = (np.where(is_measurement & ~np.isnan(error), error, 0.0) for error in (stat, sys))

        correlation, origin, origins = self._select_matrix(fit_index, indices), self.matrix_origin, None
        if self.shared_columns and len(indices):
            derived_from, *coefficients = map(select_data, self.shared_columns)
            keys = DatumKeys(*self._get_labels(indices.tobytes()), tuple(reference), tuple(derived_from))
            shared = shared_errors.build_shared_correlation(keys, _fill_nan(np.array(coefficients)).tobytes())
            if shared is not None:
                # Data have a matrix or coefficients, never both; a merged Dataset may hold some of each kind.
                correlation = shared if correlation is None else correlation + shared - np.eye(len(shared))
                origin = origin or "built-in"
            if any(keys.derived_from):
                origins = shared_errors.find_origins(keys)
                fitted = fitted & ~(for_fit & shared_errors.find_redundant_copies(origins, fitted))

        data = self._get_data(indices.tobytes(), tuple(feed_down), fitted.tobytes(), system)
        references = [
            f"{citation} ({method})" if method and method != "published" else citation
            for citation, method in zip(reference, status, strict=True)
        ]
        optional["correlation_origin"] = "" if correlation is None else origin
        observations = Observations(data, value, stat, sys, np.array(references, object), correlation, **optional)
        if origins is not None:
            observations = _share_repeated_errors(observations, origins, for_fit)
        shifts = {key: _fill_nan(select_data(array)) * is_measurement for key, array in self.shifts.items()}
        return _add_sources(observations, shifts) if shifts else observations


def _label_systems(sources: Sequence[DatasetArrays], fit_index: tuple[int, ...]) -> list[str]:
    """Return a label for the collision system of each source; all are empty if the yields come from one system."""
    collisions = []
    for source in sources:
        system, energy, acceptance = (column[fit_index].item() for column in source.collision)
        collisions.append((system, f"{energy:g} GeV" if energy and not np.isnan(energy) else "", acceptance))
    labels = []
    for system, energy, acceptance in collisions:
        # A table that names no system takes that of another table at its energy.
        systems, _, acceptances = zip(*(other for other in collisions if other[1] == energy), strict=True)
        acceptance = acceptance if len(set(acceptances) - {""}) > 1 else ""
        parts = system or next(filter(None, systems), ""), energy, acceptance
        labels.append(" ".join(filter(None, parts)))
    yield_labels = {label for label, source in zip(labels, sources, strict=True) if not source.is_lattice}
    return labels if len(yield_labels) > 1 else [""] * len(sources)


def _join_correlations(parts: Sequence[Observations]) -> Array:
    """Return the correlation of all `parts`. Only a source that they share correlates two of them."""
    bounds = np.cumsum([0, *(len(part.data) for part in parts)])
    slices, correlation = [slice(*pair) for pair in pairwise(bounds)], np.eye(bounds[-1])
    for rows, part in zip(slices, parts, strict=True):
        if part.correlation is not None:
            correlation[rows, rows] = part.correlation
    loadings = [{key: shift / np.where(p.sys > 0, p.sys, 1) for key, shift in p.source_shifts.items()} for p in parts]
    for first, second in permutations(np.flatnonzero(list(map(len, loadings))), 2):
        for key in loadings[first].keys() & loadings[second].keys():
            correlation[slices[first], slices[second]] += np.outer(loadings[first][key], loadings[second][key])
    return correlation


def join_observations(parts: Sequence[Observations]) -> Observations:
    """Concatenate the data of `parts`, which may come from different data sets or from several energies of one."""
    data = sum((part.data for part in parts), ())
    names = ("value", "stat", "sys", "reference", *_OPTIONAL_ARRAYS)
    arrays: dict[str, Any] = {name: np.concatenate(items) for name, items in _collect_arrays(parts, names).items()}
    first_sources: dict[tuple[object, ...], str] = {}
    for datum, number in zip(data, arrays["value"].tolist(), strict=True):
        if datum.fitted and (first := first_sources.setdefault((*datum.key[1:], number), datum.source)) != datum.source:
            raise InputError(f"{first} and {datum.source} both hold {datum} = {number:g}. Drop one of the two.")
    origins = {part.correlation_origin for part in parts}
    correlation = _join_correlations(parts) if any(part.correlation is not None for part in parts) else None
    origin = "user" if "user" in origins else max(origins)
    return Observations(data, correlation=correlation, correlation_origin=origin, **arrays)


def extract_observations(sources: Sequence[DatasetArrays], fit_index: tuple[int, ...]) -> Observations:
    """Return the data of all `sources` for the fit at `fit_index` in the sweep."""
    if len(sources) == 1:
        return sources[0].extract_fit(fit_index)
    systems = _label_systems(sources, fit_index)
    return join_observations(
        [source.extract_fit(fit_index, label) for source, label in zip(sources, systems, strict=True)]
    )
