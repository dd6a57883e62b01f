"""The rows of a table of estimates: one for each fit, centrality bin and freeze-out, with a column per parameter."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr


class Row(NamedTuple):
    labels: dict[str, Any]  # the coordinates that identify the row
    table: xr.Dataset  # selected at the row's fit and bin
    parameter_indices: dict[str, int]  # for each parameter name, its index along `parameter` in this row
    is_first: bool  # of the rows of its fit

    def get_number(self, name: str, parameter: str | None = None) -> float:
        """Return the variable `name`, of `parameter` if given; NaN if this row has none."""
        if name not in self.table.variables or parameter not in (None, *self.parameter_indices):
            return np.nan
        values = self.table.variables[name].values
        return float(values if parameter is None else values[self.parameter_indices[parameter]])

    @property
    def status(self) -> str:
        return str(self.table["status"].item()) if "status" in self.table else "ok"


def format_value(value: float, error: float) -> str:
    """Round `value` to the second significant digit of `error`."""
    if not np.isfinite(value):
        return "-"
    if not (error > 0 and np.isfinite(error)):
        return f"{value:.4g}"
    return f"{value:z.{max(1 - int(np.floor(np.log10(error))), 0)}f}"


def format_chi2(chi2: float, ndf: float, decimals: int = 1) -> str:
    return f"{chi2:.{decimals}f}/{round(ndf, 1):g}" if np.isfinite(chi2) else ""


def iterate_labelled_fits(table: xr.Dataset) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Yield each fit of a result or summary, with its labels along the sweep and its scalar energy and bin."""
    dims = table["chi2"].dims
    for index in np.ndindex(table["chi2"].shape):
        positions = dict(zip(dims, index, strict=True))
        fit = table.isel(positions)
        scalars = {name: coord.values.item() for name, coord in fit.coords.variables.items() if not coord.dims}
        labels = {str(name): scalars.get(name, positions.get(name)) for name in (*dims, "energy", "centrality")}
        yield {name: label for name, label in labels.items() if label not in (None, "") and label == label}, fit


def iterate_rows(table: xr.Dataset, value_name: str) -> Iterator[Row]:
    """Yield the rows of a summary or of `systematics`. A fit has the parameters for which `value_name` is finite."""
    columns = (table[f"parameter_{suffix}"].values.tolist() for suffix in ("name", "bin", "freezeout"))
    keys = list(enumerate(zip(*columns, strict=True)))
    for fit_labels, fit in iterate_labelled_fits(table):
        fit_keys = list(itertools.compress(keys, np.isfinite(fit[value_name].values)))
        bins = list(dict.fromkeys(key[1] for _, key in fit_keys if key[1]))
        if "centrality" in fit.dims:
            bins = [label for label in fit["centrality"].values.tolist() if label in bins]
        freezeouts = sorted({key[2] for _, key in fit_keys if key[2]})
        for position, (label, freezeout) in enumerate(itertools.product(bins or [""], freezeouts or [""])):
            indices = {key[0]: index for index, key in fit_keys if key[1] in ("", label) and key[2] in ("", freezeout)}
            row_table, labels = fit, dict(fit_labels)
            if "centrality" in fit.dims:
                row_table = fit.sel(centrality=label) if label else fit.drop_dims("centrality")
            if "centrality" in fit.dims and label:
                if "energy" in fit.coords and fit["energy"].dims == ("centrality",):  # one fit of several energies
                    labels["energy"] = row_table["energy"].item()
                    label = label.replace(f"{labels['energy']:g} GeV ", "")
                labels["centrality"] = label
            labels |= {"freezeout": freezeout} if freezeout else {}
            yield Row(labels, row_table, indices, position == 0)
