"""The printed form of a summary: the overview of a sweep, and each fit's table and the lines under it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hrgx.data.error_checks import check_independence, describe_errors
from hrgx.data.observations import Observations
from hrgx.results.format import read_observations, read_settings
from hrgx.results.layout import read_layout
from hrgx.results.mixture import is_mixture, split_mixture
from hrgx.results.rows import format_chi2, format_value, iterate_rows

# The heading of each diagnostic, and a number whose second significant digit sets its precision.
DIAGNOSTICS = {
    "r_hat": ("R-hat", 0.01),
    "split_r_hat": ("split R-hat", 0.01),
    "ess": ("ESS", 10),
    "autocorrelation_time": ("autocorr. time", 1),
}


def _describe_single_likelihood(fit: xr.Dataset, observations: Observations) -> str:
    settings = read_settings(fit)
    name, has_gas = settings.get("likelihood", "gaussian"), settings["model"] is not None
    is_yield = [
        not datum.is_lattice and (has_gas or bool(datum.feed_down)) for datum in observations.data if datum.fitted
    ]
    if name == "gaussian" or not any(is_yield):
        name = "Gaussian"
    elif not all(is_yield):
        name += " for yields and Gaussian for the other data"
    if settings["basis"] == "pca":
        name = "Gaussian in the principal components of the log ratios"
    if "model_offset" in fit and (fit["sigma_th"] > 0).any():
        name += ", with the model's error sigma_th, which chi2 and p leave out"
    if np.any(observations.sys_scale != 1):  # format 1
        name += ", with the systematic errors rescaled to a best fit"
    sentences = f"Likelihood: {name}.", describe_errors(observations), check_independence(observations)
    return "\n".join(filter(None, sentences))


def describe_likelihood(fit: xr.Dataset, observations: Observations) -> str:
    """Return lines on the likelihood of a single fit and its treatment of errors; for a mixture, each distinct line."""
    if not is_mixture(fit):
        return _describe_single_likelihood(fit, observations)
    parts = (part for _, part in split_mixture(fit))
    texts = (_describe_single_likelihood(part, read_observations(part, read_layout(part))) for part in parts)
    return "\n".join(dict.fromkeys(line for text in texts for line in text.splitlines()))


def format_title(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {label}{' GeV' * (name == 'energy')}" for name, label in labels.items())


def format_overview(table: xr.Dataset) -> pd.DataFrame:
    """Return the estimates as strings, with one row per fit and, within it, per bin and freeze-out."""
    value_name, error_name = ("mean", "sd") if "mean" in table else ("map", "error")
    units = dict(zip(table["parameter_name"].values, table["unit"].values, strict=True))
    labels, estimates, statistics = [], [], []
    for row in iterate_rows(table, "map"):
        labels.append({"energy (GeV)" if name == "energy" else name: str(label) for name, label in row.labels.items()})
        cells, fit_cells = {}, {}
        for name in row.parameter_indices:
            value, error = row.get_number(value_name, name), row.get_number(error_name, name)
            text = format_value(value, error) + (f" ± {format_value(error, error)}" if np.isfinite(error) else "")
            cells[name if units[name] == "1" else f"{name} ({units[name]})"] = text
        if table.sizes.get("centrality", 1) > 1 and "chi2_by_bin" in table:
            fit_cells["chi2/ndf of the bin"] = format_chi2(row.get_number("chi2_by_bin"), row.get_number("ndf_by_bin"))
        if row.status != "ok":
            fit_cells["status"] = "failed"
        elif row.is_first:
            fit_cells["chi2/ndf"] = format_chi2(row.get_number("chi2"), row.get_number("ndf"))
            fit_cells["p"] = f"{p_value:.2g}" if np.isfinite(p_value := row.get_number("p_value")) else ""
            if "converged" in table:
                fit_cells["converged"] = "yes" if row.get_number("converged") else "no"
        estimates.append(cells)
        statistics.append(fit_cells)
    return pd.concat([pd.DataFrame(part, dtype=object) for part in (labels, estimates, statistics)], axis=1).fillna("")


def format_table(fit: xr.Dataset) -> pd.DataFrame:
    is_posterior, rows = "mean" in fit, {}
    columns = {name: variable.values for name, variable in fit.variables.items()}
    headings = {"mean": "mean", "sd": "sd", "median": "median", "MAP": "map"}
    if not is_posterior:
        headings = {"best": "map", "error": "error", "error_minus": "error_minus", "error_plus": "error_plus"}
    for index in np.flatnonzero(np.isfinite(columns["map"])):
        values = {name: columns[name][index] for name in columns if "parameter" in fit.variables[name].dims}
        error = values["sd" if is_posterior else "error"]
        row = {"unit": "" if values["unit"] == "1" else values["unit"]}
        row |= {heading: format_value(values[name], error) for heading, name in headings.items()}
        if is_posterior:
            for level, low, high in zip(columns["level"], values["lower"], values["upper"], strict=True):
                row[f"{level}%"] = f"{format_value(low, error)} to {format_value(high, error)}"
            row |= {heading: format_value(values[name], scale) for name, (heading, scale) in DIAGNOSTICS.items()}
        rows[values["parameter"]] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def format_footer(fit: xr.Dataset) -> list[str]:
    scope = fit["chi2"].attrs.get("scope", "")
    lines = [f"chi2/ndf = {format_chi2(float(fit['chi2']), float(fit['ndf']), 2)}"]
    if "p_value" in fit and fit["ndf"] > 0:
        lines[0] += f", p = {float(fit['p_value']):.2g}"
    if "mean_chi2_ndf" in fit and np.isfinite(fit["mean_chi2_ndf"]):
        suffix = " (including sigma_th)" * ("sigma_th" in str(fit["likelihood"].item()))
        lines[0] += f"; posterior mean of chi2/ndf{suffix} = {float(fit['mean_chi2_ndf']):.2f}"
    lines[0] += f" ({scope})" * bool(scope)
    if "chi2_by_bin" in fit and fit.sizes.get("centrality", 1) > 1:
        cells = zip(
            fit["centrality"].values, map(format_chi2, fit["chi2_by_bin"].values, fit["ndf_by_bin"].values), strict=True
        )
        lines.append("chi2/ndf by bin: " + ", ".join(f"{label}: {text}" for label, text in cells if text))
    if "chi2_by_dataset" in fit and fit.sizes.get("dataset", 1) > 1:
        contributions = fit["chi2_by_dataset"].dropna("dataset").to_series()
        lines.append("chi2 by data set: " + ", ".join(f"{name} {value:.1f}" for name, value in contributions.items()))
    lines += str(fit["likelihood"].item()).splitlines()
    if feed_down := str(fit["feed_down"].item()):
        lines.append(f"Feed-down: {feed_down}.")
    notes = str(fit["notes"].item()).splitlines()
    return lines + (["Notes on the fit of all bins:", *notes] if scope and notes else notes)
