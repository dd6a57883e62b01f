"""The measured value of a yield or ratio in each bin of a fit, from one datum or from a combination of data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.data import resolve_feed_down
from hrgx.data.uncertainty import split_covariance
from hrgx.hadrons import Expression, parse_species
from hrgx.hadrons.expressions import Terms
from hrgx.hadrons.names import get_antiparticle
from hrgx.plots import plot_data

_TOLERANCE = 1e-9
_Vector = dict[tuple[str, object], float]  # a weight for each species in each segment of centrality


class Measurement(NamedTuple):
    bin: str
    point: plot_data.Points  # of scalars
    feed_down: tuple[tuple[str, str], ...]  # (species, setting)


def _split_bins(fit: xr.Dataset) -> dict[str, dict[object, float]]:
    """Return the fraction of each bin in each segment between the bin edges of its system. A named class is one."""
    rows = list(zip(*(fit[f"datum_{key}"].values.tolist() for key in ("bin", "system", "low", "high")), strict=True))
    fractions: dict[str, dict[object, float]] = {}
    for label, system, low, high in {row[0]: row for row in rows}.values():
        edges = sorted({edge for row in rows if row[1] == system for edge in row[2:] if low <= edge <= high})
        segments = zip(edges, np.diff(edges), strict=False)
        fractions[label] = {(system, start): width / (high - low) for start, width in segments} or {label: 1.0}
    return fractions


class _DataTable:
    """The data of a single fit, with each yield as a linear form in the yields of species in segments of centrality."""

    def __init__(self, fit: xr.Dataset, is_symmetric: bool) -> None:
        is_yield = fit["observed"].notnull().values & fit["datum_temperature"].isnull().values
        self.rows, self.points, self.fractions = (
            np.flatnonzero(is_yield).tolist(),
            plot_data.read_points(fit),
            _split_bins(fit),
        )
        self.names, self.bins, self.settings = (fit[key].values for key in ("datum_name", "datum_bin", "feed_down"))
        self.covariance = np.nan_to_num(fit["covariance"].sel(datum2=fit["datum"].values).values)
        self.conjugation_modes = (False, True) if is_symmetric else (False,)
        self.expressions = {name: parse_species(name) for name in set(self.names[self.rows])}

    def _expand_terms(self, terms: Terms, label: str, merge_conjugates: bool) -> _Vector:
        vector: _Vector = {}
        for name, weight in terms:
            species = min(name, get_antiparticle(name)) if merge_conjugates else name
            for segment, fraction in self.fractions[label].items():
                vector[species, segment] = vector.get((species, segment), 0) + weight * fraction
        return vector

    def _solve_weights(self, target: _Vector, rows: list[int], merge_conjugates: bool) -> Array | None:
        """Return weights on all data that give `target` from the yields `rows`, or None if there are none."""
        expansions = ((row, self.expressions[self.names[row]].numerator, self.bins[row]) for row in rows)
        vectors = {row: self._expand_terms(terms, label, merge_conjugates) for row, terms, label in expansions}
        vectors = {row: vector for row, vector in vectors.items() if vector.keys() & target.keys()}
        exact = {row: vector for row, vector in vectors.items() if vector.keys() == target.keys()}
        for candidates in filter(None, (exact, vectors)):
            keys = list(dict.fromkeys(key for vector in (target, *candidates.values()) for key in vector))
            matrix = np.array(
                [[vector.get(key, 0) for vector in (target, *candidates.values())] for key in keys], float
            )
            solution = np.linalg.lstsq(matrix[:, 1:], matrix[:, 0], rcond=None)[0]
            if abs(matrix[:, 1:] @ solution - matrix[:, 0]).max() < _TOLERANCE:
                weights = np.zeros(len(self.names))
                weights[list(candidates)] = np.where(abs(solution) > _TOLERANCE, solution, 0)
                return weights
        return None

    def combine_yields(self, terms: Terms, label: str) -> tuple[Array, str] | None:
        """Return the weights and the common feed-down of yields whose sum is `terms` in the bin `label`, or None."""
        by_setting: dict[str, list[int]] = {}
        for row in self.rows:
            is_linear = len(self.expressions[self.names[row]].factors) == 1 and not self.points.is_limit[row]
            if is_linear and self.fractions[self.bins[row]].keys() <= self.fractions[label].keys():
                by_setting.setdefault(resolve_feed_down(self.names[row], self.settings[row])[0], []).append(row)
        for merge_conjugates in self.conjugation_modes:
            target = self._expand_terms(terms, label, merge_conjugates)
            for setting, rows in by_setting.items():
                if (weights := self._solve_weights(target, rows, merge_conjugates)) is not None:
                    return weights, setting
        return None

    def propagate_errors(self, value: float, gradient: Array) -> plot_data.Points:
        """Return `value` with errors to first order. Each datum enters with the side that moves `value` that way."""
        used = np.flatnonzero(gradient)
        points, correlation = self.points.select_rows(used), split_covariance(self.covariance[np.ix_(used, used)])[1]
        shifts = (gradient[used] * np.where(sign * gradient[used] > 0, points.plus, points.minus) for sign in (-1, 1))
        minus, plus = (np.sqrt(np.maximum(shift @ correlation @ shift, 0)) for shift in shifts)
        return plot_data.Points(*map(np.asarray, (value, minus, plus, False, points.is_fitted.all())))


def _label_feed_down(expression: Expression, settings: list[str]) -> tuple[tuple[str, str], ...]:
    return tuple(
        (name, setting) for terms, setting in zip(expression.factors, settings, strict=True) for name, _ in terms
    )


def _measure_in_bin(table: _DataTable, expression: Expression, label: str) -> Iterator[Measurement]:
    counts = len(expression.numerator_factors), len(expression.denominator_factors)
    rows = [row for row in table.rows if table.bins[row] == label and table.names[row] == expression.label]
    for row in rows:
        settings = np.repeat(resolve_feed_down(table.names[row], table.settings[row]), counts).tolist()
        yield Measurement(label, table.points.select_rows(row), _label_feed_down(expression, settings))
    if rows:
        return
    combinations = [item for terms in expression.factors if (item := table.combine_yields(terms, label))]
    if len(combinations) < sum(counts):
        return
    weights, exponents = np.array([weights for weights, _ in combinations]), np.repeat([1.0, -1.0], counts)
    if (factors := weights @ np.nan_to_num(table.points.value)).all():
        value = np.prod(factors**exponents)
        point = table.propagate_errors(value, value * (exponents / factors) @ weights)
        # A wide bin that merely averages narrower ones would repeat their points.
        if label in table.bins[weights.any(axis=0)]:
            yield Measurement(label, point, _label_feed_down(expression, [setting for _, setting in combinations]))


def find_measurements(fit: xr.Dataset, name: str, is_symmetric: bool) -> list[Measurement]:
    """Return the measurements of the yield, ratio or product `name` in the data of a single fit of an HRG.

    Where no datum has that name, its factors are built from measured yields, averaged over narrower bins if needed, and
    the errors are propagated with the fit's correlations. If `is_symmetric`, an antiparticle equals its particle.
    """
    table, expression = _DataTable(fit, is_symmetric), parse_species(name)
    return [
        item for label in dict.fromkeys(table.bins[table.rows]) for item in _measure_in_bin(table, expression, label)
    ]
