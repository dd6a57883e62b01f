"""From the names that a user asks for to the responses of a gas, and from their outputs to labelled arrays."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.errors import InputError
from hrgx.gas import bulk, responses
from hrgx.gas.grids import Grid
from hrgx.gas.options import GasOptions
from hrgx.hadrons import Expression, FeedDownTable
from hrgx.hadrons.expressions import Terms
from hrgx.labels import build_attributes, build_variable
from hrgx.physics.definitions import CHARGES, THERMODYNAMICS, Evaluation
from hrgx.units import get_attributes

# A product of weighted sums of a response's outputs: for each factor, the columns and their weights.
_Product = tuple[tuple[list[int], Array], ...]


def _multiply_factors(values: Array, factors: _Product) -> Array | int:
    return math.prod((values[:, columns] * weights).sum(1) for columns, weights in factors)


@dataclass(frozen=True, eq=False)
class SpeciesSelection:
    """Species, sums, means, products and ratios, each as a numerator and a denominator in one response's outputs."""

    response: responses.DensityResponse
    template: xr.DataArray  # of the result at one point
    fractions: tuple[tuple[_Product, _Product], ...] | None  # None if they are the outputs themselves

    def evaluate_points(self, points: Array) -> Evaluation:
        evaluation = self.response.evaluate_points(points)
        if self.fractions is None:
            return evaluation
        values = np.empty((len(points), len(self.fractions)))
        with np.errstate(divide="ignore", invalid="ignore"):
            for column, (numerator, denominator) in enumerate(self.fractions):
                values[:, column] = _multiply_factors(evaluation.values, numerator)
                values[:, column] /= _multiply_factors(evaluation.values, denominator)
        return evaluation._replace(values=values)


def _build_density_attributes(volume_powers: set[int]) -> dict[str, str]:
    if volume_powers == {0}:
        return build_attributes("ratio of densities")
    if volume_powers <= {0, 1}:
        return build_attributes("density" + " (ratios have no unit)" * (0 in volume_powers), "fm^-3")
    if len(volume_powers) == 1:
        return build_attributes("product of densities", f"fm^{-3 * min(volume_powers)}")
    return build_attributes("density (products and ratios have other powers of fm)", "fm^-3")


def build_template(texts: tuple[str, ...], is_scalar: bool, name: str, attrs: dict[str, str]) -> xr.DataArray:
    """Return zeros with the species labels `texts`, for `Grid.to_array`."""
    labels = build_variable("species", np.array(texts), "species")
    template = xr.DataArray(np.zeros(len(texts)), {"species": labels}, name=name, attrs=attrs)
    return template[0] if is_scalar else template


@lru_cache(maxsize=32)
def _build_selection(
    options: GasOptions, texts: tuple[str, ...], is_scalar: bool, feed_down: FeedDownTable
) -> SpeciesSelection:
    catalog, expressions = options.catalog, [parse_expression(options, text) for text in texts]
    output_columns: dict[tuple[str, str], int] = {}

    def index_factors(factors: tuple[Terms, ...]) -> _Product:
        settings = [catalog.get_sum_feed_down(terms, feed_down.get_setting(terms)) for terms in factors]
        return tuple(
            (
                [output_columns.setdefault((name, setting), len(output_columns)) for name, _ in terms],
                np.array([weight for _, weight in terms]),
            )
            for terms, setting in zip(factors, settings, strict=True)
        )

    fractions = tuple((index_factors(e.numerator_factors), index_factors(e.denominator_factors)) for e in expressions)
    response = responses.get_density_response(options, tuple(output_columns))
    attrs = _build_density_attributes({e.volume_power for e in expressions}) | {"feed_down": str(feed_down)}
    is_identity = [e.factors for e in expressions] == [(((name, 1.0),),) for name, _ in output_columns]
    is_identity &= not any(e.denominator_factors for e in expressions)
    template = build_template(texts, is_scalar, "density", attrs)
    return SpeciesSelection(response, template, None if is_identity else fractions)


def parse_expression(options: GasOptions, text: str) -> Expression:
    return Expression.from_name(text) if text in options.catalog.names else options.catalog.parse_expression(text)


def parse_species_argument(options: GasOptions, species: object) -> tuple[tuple[str, ...], bool]:
    """Return the distinct texts in the argument `species`, as they were passed, and whether it is a scalar."""
    if species is None:
        return options.catalog.names, False
    if isinstance(species, xr.DataArray):
        species = species.values.tolist()
    if isinstance(species, str) or not isinstance(species, Iterable):
        return (str(species),), True
    if not (texts := tuple(dict.fromkeys(map(str, species)))):
        raise InputError("species is empty. Name at least one, or omit it to get all.")
    return texts, False


_parse_feed_down_text = lru_cache(maxsize=64)(FeedDownTable.from_argument)


def parse_feed_down_argument(feed_down: Any) -> FeedDownTable:
    return _parse_feed_down_text(feed_down) if isinstance(feed_down, str) else FeedDownTable.from_argument(feed_down)


def select_species(options: GasOptions, species: object, feed_down: Any) -> SpeciesSelection:
    """Parse the arguments `species` and `feed_down` of `densities`."""
    return _build_selection(options, *parse_species_argument(options, species), parse_feed_down_argument(feed_down))


def parse_single_species(options: GasOptions, species: str | int, argument: str) -> str:
    expression = parse_expression(options, str(species))
    if expression.denominator_factors or expression.factors != (((expression.factors[0][0][0], 1.0),),):
        raise InputError(f"{argument} takes one species at a time, got {species!r}.")
    return expression.factors[0][0][0]


def label_origins(grid: Grid, response: responses.OriginResponse) -> xr.Dataset:
    density, parents, dims = grid.values, np.array(response.outputs), (*grid.dims, "parent")
    if not grid.dims and isinstance(density, np.ndarray):
        order = np.append(0, 1 + np.argsort(-density[1:], kind="stable"))
        density, parents = density[order], parents[order]
    total = density.sum(axis=-1, keepdims=True)
    variables = {
        "density": build_variable(dims, density, f"density of {response.name}", "fm^-3"),
        "share": build_variable(dims, density / np.where(total == 0, np.nan, total), "share"),
    }
    grid.reserve_names(["parent", *variables])
    coords = grid.coords | {"parent": build_variable("parent", parents, "primordial parent")}
    return xr.Dataset(variables, coords, {"species": response.name, "feed_down": response.feed_down})


def parse_observable_names(names: str | Iterable[str]) -> tuple[str, ...]:
    if not (unique_names := (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))):
        raise InputError("No observable was named. Name at least one, as in ['chi2B', 'chi11BS'].")
    return unique_names


def get_bulk_attributes(name: str, scaled: bool) -> dict[str, str]:
    if name in THERMODYNAMICS:
        attrs, power = get_attributes(name), bulk.get_temperature_power(name)
        return build_attributes(f"{attrs['long_name']} / T^{power}") if scaled and power else attrs
    numerator, denominator, factor = bulk.parse_fluctuation(name)
    chi = ["chi_" + "".join(CHARGES[charge] for charge in charges) for charges in (numerator, denominator)]
    ratio = f"cumulant ratio {f'{factor:g} ' if factor != 1 else ''}{chi[0]} / {chi[1]}"
    return build_attributes(ratio if denominator else f"susceptibility {chi[0]}")
