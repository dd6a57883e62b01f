"""The summary table of a posterior or a best fit."""

import html
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.arrays import Array
from hrgx.data.observations import Observations
from hrgx.errors import InputError
from hrgx.labels import build_variable
from hrgx.models.parameters import Region
from hrgx.results.diagnostics import update_diagnostics
from hrgx.results.format import get_sample_dims, read_observations, read_settings, select_parameter
from hrgx.results.layout import Layout, read_layout
from hrgx.results.mapping import map_datasets
from hrgx.results.rows import format_value as format_value
from hrgx.results.rows import iterate_labelled_fits
from hrgx.results.summary_text import (
    DIAGNOSTICS,
    describe_likelihood,
    format_footer,
    format_overview,
    format_table,
    format_title,
)
from hrgx.results.validation import validate_result
from hrgx.sweeps.outputs import LAZY_TEXT, Field, FitOutput, get_fields

LEVELS = (68, 90, 95)
_GOODNESS_VARIABLES = ("chi2", "ndf", "p_value", "chi2_by_bin", "ndf_by_bin", "chi2_by_dataset")
_COPIED_VARIABLES = (*DIAGNOSTICS, "converged", *_GOODNESS_VARIABLES, "notes", "status")
_FeedDown = Annotated[str, Field("decays that the fitted data include", dtype=LAZY_TEXT)]
_Likelihood = Annotated[str, Field("the likelihood, and how it treats the errors", dtype=LAZY_TEXT)]


@dataclass(frozen=True)
class _PosteriorStatistics:
    mean: Annotated[Array, Field("posterior mean", ("parameter",))]
    sd: Annotated[Array, Field("posterior standard deviation", ("parameter",))]
    median: Annotated[Array, Field("posterior median", ("parameter",))]
    lower: Annotated[Array, Field("lower end of the equal-tailed interval", ("parameter", "level"))]
    upper: Annotated[Array, Field("upper end of the equal-tailed interval", ("parameter", "level"))]
    mean_chi2_ndf: Annotated[float, Field("posterior mean of chi-squared over ndf")]
    feed_down: _FeedDown
    likelihood: _Likelihood


@dataclass(frozen=True)
class _FitErrors:
    error: Annotated[Array, Field("error from the covariance", ("parameter",))]
    error_minus: Annotated[Array, Field("profile-likelihood error below", ("parameter",))]
    error_plus: Annotated[Array, Field("profile-likelihood error above", ("parameter",))]
    feed_down: _FeedDown
    likelihood: _Likelihood


def _describe_feed_down(fit: xr.Dataset, observations: Observations) -> str:
    data = [datum for datum in observations.data if datum.fitted and not datum.is_lattice]
    if read_settings(fit)["model"] is None:
        return ""
    if "centrality" in fit.coords and not fit["centrality"].dims:
        data = [datum for datum in data if datum.centrality == fit["centrality"].item()] or data
    pairs = dict.fromkeys((datum.feed_down or "strong+em (not stated)", datum.name) for datum in data)
    counts, groups = Counter(name for _, name in pairs), dict[str, list[str]]()
    for feed_down, name in pairs:
        groups.setdefault(feed_down, []).append(name + " (some bins)" * (counts[name] > 1))
    if len(groups) == 1:
        return f"{next(iter(groups))} for all"
    return "; ".join(f"{feed_down} for {', '.join(names)}" for feed_down, names in groups.items())


def _compute_statistics(layout: Layout, fit: xr.Dataset) -> FitOutput:
    observations = read_observations(fit, layout)
    descriptions = _describe_feed_down(fit, observations), describe_likelihood(fit, observations)

    # A parameter that this fit fixed, but another fit of the sweep left free, is not in its table.
    is_reported = np.isfinite(fit.variables["best"].values)[:, None]
    region_coords = {dim: fit.variables[dim] for dim in Region._fields if dim in fit.dims}

    def stack_parameters(suffix: str) -> Array:
        # Selecting from a Dataset of these variables alone is several times faster.
        variables = xr.Dataset({name: fit.variables[name + suffix] for name in layout.quantities}, region_coords)
        return np.where(
            is_reported, [np.asarray(select_parameter(variables, key)).ravel() for key in layout.keys], np.nan
        )

    if "log_prob" not in fit:
        error, minus, plus = (stack_parameters(suffix)[:, 0] for suffix in ("_error", "_error_minus", "_error_plus"))
        return FitOutput.from_records(_FitErrors(error, minus, plus, *descriptions))
    draws, tails = stack_parameters(""), (1 - np.array(LEVELS) / 100) / 2
    lower, median, upper = np.split(np.quantile(draws, [*tails, 0.5, *(1 - tails)], axis=1).T, [3, 4], axis=1)
    mean, sd = draws.mean(axis=1), draws.std(axis=1, ddof=1)
    mean_chi2_ndf = fit["sample_chi2"].values.mean() / (float(fit["ndf"]) or np.nan)
    return FitOutput.from_records(
        _PosteriorStatistics(mean, sd, median[:, 0], lower, upper, mean_chi2_ndf, *descriptions)
    )


class Summary(xr.Dataset):
    """A Dataset along `parameter` that prints as one table per fit, with its settings and notes."""

    __slots__ = ()

    @property
    def _is_printable(self) -> bool:
        """False once a selection has removed something that the tables need."""
        if "parameter" not in self.dims or self.chunks or not {"map", "chi2", "ndf", "notes", "status"} <= set(self):
            return False
        has_statistics = "level" in self.dims and {*get_fields(_PosteriorStatistics), *DIAGNOSTICS} <= set(self)
        return has_statistics or set(get_fields(_FitErrors)) <= set(self)

    @property
    def _has_overview(self) -> bool:
        return self["status"].size > 1 or self.sizes.get("centrality", 1) > 1

    def format_overview(self) -> pd.DataFrame:
        """Return one table of rounded strings, with a row per fit and, within it, per bin and freeze-out."""
        return format_overview(self)

    def iterate_sections(self) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
        """Yield, for each fit, its title, its table of rounded strings, and the lines under the table."""
        for labels, fit in iterate_labelled_fits(self):
            if (status := str(fit["status"].item())) != "ok":
                yield format_title(labels), pd.DataFrame(), [f"Failed: {status}"]
            else:
                yield format_title(labels), format_table(fit), format_footer(fit)

    def __repr__(self) -> str:
        if not self._is_printable:
            return super().__repr__()
        overview = [self.format_overview().to_string(index=False)] if self._has_overview else []
        sections = (
            "\n".join(filter(None, [title, "" if table.empty else table.to_string(), *lines]))
            for title, table, lines in self.iterate_sections()
        )
        return "\n\n".join([*overview, *sections])

    def _repr_html_(self) -> str:
        if not self._is_printable:
            return super()._repr_html_()
        overview = self.format_overview().to_html(index=False, border=0) if self._has_overview else ""
        return overview + "".join(
            f"<h4>{html.escape(title)}</h4>{'' if table.empty else table.to_html(border=0)}"
            f"<p>{'<br>'.join(map(html.escape, lines))}</p>"
            for title, table, lines in self.iterate_sections()
        )


def select_present_parameters(result: xr.Dataset) -> xr.Dataset:
    """Return `result` without the labels along `parameter` whose bin, freeze-out or variable was removed."""
    is_present = [select_parameter(result, key) is not None for key in read_layout(result).keys]
    if not any(is_present):
        raise InputError("`result` holds none of its parameters. Select with .sel, and keep all its variables.")
    return result if all(is_present) else result.isel(parameter=is_present)


def has_all_bins(result: xr.Dataset) -> bool:
    if "centrality" not in result.coords:
        return True
    return set(result["parameter_bin"].values) <= {"", *result["centrality"].values.flat}


def restrict_chi2_to_bins(table: xr.Dataset) -> xr.Dataset:
    """Return `table`, which holds some bins of a joint fit, with the chi2, ndf and p-value of those bins."""
    from scipy.special import chdtrc

    if "chi2_by_bin" not in table:  # format 1
        return table.assign(chi2=table["chi2"].assign_attrs(scope="all bins together"))
    dims = [dim for dim in table["chi2_by_bin"].dims if dim == "centrality"]
    chi2, ndf = (table[name].sum(dims, min_count=1) if dims else table[name] for name in ("chi2_by_bin", "ndf_by_bin"))
    scope = "sum over the selected bins" if table.sizes.get("centrality", 1) > 1 else "this bin"
    values = {"chi2": chi2, "ndf": ndf, "p_value": chdtrc(ndf.where(ndf > 0), chi2), "mean_chi2_ndf": chi2 * np.nan}
    table = table.assign({name: table[name].copy(data=item.values) for name, item in values.items() if name in table})
    table["chi2"].attrs["scope"] = scope
    return table.drop_vars("chi2_by_dataset", errors="ignore")


def label_parameters(table: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """Return `table` with the unit and symbol of each parameter, and the coordinates of the bins of `result`."""
    quantities = read_layout(result).quantities
    units, _, symbols = zip(*(quantities[name] for name in table["parameter_name"].values), strict=True)
    coords = {name: coord.variable for name, coord in result.coords.items() if "centrality" in coord.dims}
    coords["unit"] = build_variable("parameter", units, "the parameter's unit")
    coords["symbol"] = build_variable("parameter", symbols, "the parameter's symbol, in LaTeX")
    return table.assign_coords(coords)


def summary(result: xr.Dataset) -> Summary:
    """Return the mean, median, MAP, 68, 90 and 95% intervals and diagnostics of a posterior, or a best fit's errors.

    It prints as one table per fit; several fits or bins start with an overview, a row for each. After a selection,
    chi2 and ndf are those of the selected bins, and ESS, R-hat and `converged` those of the selected draws. A lazy
    result is computed one fit at a time, and its chains are not kept.
    """
    result = validate_result(result)
    is_complete, result = has_all_bins(result), update_diagnostics(select_present_parameters(result))
    function = partial(_compute_statistics, read_layout(result))
    if "log_prob" in result:
        if math.prod(result.sizes[dim] for dim in get_sample_dims(result)) < 2:
            raise InputError("The summary of a posterior needs several draws, but `result` holds one.")
        levels = {"level": build_variable("level", LEVELS, "credible level", "percent")}
        table = map_datasets(result, function, get_fields(_PosteriorStatistics), levels)
    else:
        table = map_datasets(result, function, get_fields(_FitErrors), {})
    copied = {name: result[name].variable for name in _COPIED_VARIABLES if name in result}
    table = table.assign({"map": result["best"].variable} | copied).compute()
    table = label_parameters(table.assign_coords(dataset=result["dataset"].variable), result)
    table = table if is_complete else restrict_chi2_to_bins(table)
    return Summary(table.data_vars, table.coords)
