"""The data and the settings of each fit, as a result stores them: the writer and the reader."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from hrgx.context.fit_context import FitContext
from hrgx.context.options import FitOptions, Settings
from hrgx.data.observations import Datum, Observations
from hrgx.errors import InputError
from hrgx.results.layout import Layout
from hrgx.results.records import InputRecord

# The optional arrays of `Observations` by stored name, each with the element that stands for its absence.
_OPTIONAL_ARRAYS = {
    "stat_asymmetry": ("stat_asymmetry", 0.0),
    "sys_asymmetry": ("sys_asymmetry", 0.0),
    "confidence_level": ("confidence_level", np.nan),
    "derived": ("is_derived", 0.0),
}


def build_input_records(fits: Sequence[FitContext], layout: Layout, run_settings: Settings) -> Iterator[InputRecord]:
    @cache
    def serialise_settings(options: FitOptions, is_correlated: bool, origin: str) -> str:
        errors = Settings(correlated=is_correlated, correlation_origin=origin)
        return json.dumps({**options.to_settings(), **errors, **run_settings})

    @cache
    def align_flags(data: tuple[Datum, ...]) -> dict[str, np.ndarray]:
        fitted, feed_downs = [datum.fitted for datum in data], [datum.feed_down for datum in data]
        return {"fitted": layout.align_data(data, fitted, False), "feed_down": layout.align_data(data, feed_downs, "")}

    for fit in fits:
        observations, data = fit.observations, fit.observations.data
        numbers = {"observed": observations.value, "stat": observations.stat, "sys": observations.sys}
        for name, (attribute, default) in _OPTIONAL_ARRAYS.items():
            array = getattr(observations, attribute)
            numbers[name] = np.full(len(data), default) if array is None else array
        table = layout.align_data(data, np.transpose(list(numbers.values())))
        fields: dict[str, Any] = dict(zip(numbers, table.T, strict=True)) | align_flags(data)
        fields["derived"] = fields["derived"] == 1
        fields["reference"] = layout.align_data(data, observations.reference, "")
        is_correlated = observations.correlation is not None
        fields["settings"] = serialise_settings(fit.options, is_correlated, observations.correlation_origin)
        yield InputRecord(**fields)


def read_settings(fit: xr.Dataset) -> Settings:
    return json.loads(fit["settings"].values.item())


def read_observations(fit: xr.Dataset, layout: Layout) -> Observations:
    """Return the data of a single fit, with the errors as they were fitted."""
    if fit.sizes.get("datum") != fit.sizes.get("datum2"):
        raise InputError("This needs all the data of the fit, but some were removed along datum.")
    rows = np.flatnonzero(fit["observed"].notnull())
    names = ("observed", "stat", "sys", "sys_scale", "reference", "feed_down", "fitted")
    value, stat, sys, sys_scale, reference, feed_downs, fitted = (fit.variables[name].values[rows] for name in names)
    data = tuple(
        layout.data[row]._replace(feed_down=str(feed_down), fitted=bool(is_fitted))
        for row, feed_down, is_fitted in zip(rows, feed_downs, fitted, strict=True)
    )
    correlation, settings = None, read_settings(fit)
    if settings["correlated"]:
        error = np.where(sys > 0, sys * sys_scale, 1)
        covariance = fit["covariance"].sel(datum2=fit["datum"].values).values
        correlation = covariance[np.ix_(rows, rows)] / np.outer(error, error)
        np.fill_diagonal(correlation, 1)
    optional: dict[str, Any] = {}
    for name, (attribute, _) in _OPTIONAL_ARRAYS.items():
        if name in fit and np.nan_to_num(array := fit.variables[name].values[rows].astype(float)).any():
            optional[attribute] = array == 1 if name == "derived" else array
    origin = settings.get("correlation_origin", "user" if settings["correlated"] else "")
    return Observations(
        data, value, stat, sys, reference, correlation, sys_scale, correlation_origin=origin, **optional
    )
