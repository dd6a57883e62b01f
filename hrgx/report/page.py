"""Rendering of a result as one self-contained HTML page."""

import json
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hrgx.errors import InputError
from hrgx.files import PathLike, check_writable, replace_atomically
from hrgx.models.protocol import Model
from hrgx.plots import plot_data
from hrgx.report import images, tables
from hrgx.results.diagnostics import update_diagnostics
from hrgx.results.format import get_fit_dims, read_models
from hrgx.results.mixture import expose_variant_settings
from hrgx.results.summary import summary
from hrgx.results.validation import validate_result

MAX_SECTIONS = 12
MAX_ROWS = 200  # in the overview table, and in the list of warnings
MAX_LOADED_BYTES = 500e6  # A larger lazy result is not loaded entirely, and its overview has no figures.
_STATUS_VARIABLES = ("status", "notes", "chi2", "ndf", "chi2_by_bin", "ndf_by_bin", "p_value", "converged")


def _describe_convergence(fit: xr.Dataset) -> str:
    if not plot_data.is_posterior(fit):
        return f"Chi-squared fit. Minima found: {float(fit['modes']):.0f}."
    return (
        f"{'Converged' if fit['converged'] else 'Not converged'}: R-hat up to {float(fit['r_hat'].max()):.3f}, "
        f"ESS at least {float(fit['ess'].min()):.0f}, from {fit.sizes.get('walker', 1)} walkers in "
        f"{len(np.unique(fit['chain']))} ensembles and {float(fit['steps'].max()):.0f} production steps."
    )


def _build_section(name: str, fit: xr.Dataset, model: Model | None, in_sweep: bool) -> dict[str, Any]:
    title, table, lines = next(summary(fit).iterate_sections())
    data, sources = tables.build_data_table(fit)
    section: dict[str, Any] = {"name": name or title, "lines": lines, "data": data, "sources": sources, "images": []}
    section["settings"] = tables.build_settings_tables(fit, model)
    if not plot_data.has_failed(fit):
        rows = [[str(label), *row] for label, row in zip(table.index, table.values.tolist(), strict=True)]
        section["summary"] = tables.Table(["parameter", *table.columns], rows)
        section["convergence"] = _describe_convergence(fit)
        section["images"] = list(images.render_fit_images(fit, model, in_sweep))
    return section


def _collect_warnings(result: xr.Dataset) -> list[tuple[str, str]]:
    """Return (fit name, message) pairs: failed fits first, then unconverged fits, then all others."""
    status, notes = result["status"].values, result["notes"].values
    converged = result["converged"].values if "converged" in result else np.ones(status.shape, bool)
    order = sorted(np.ndindex(status.shape), key=lambda index: (status[index] == "ok", converged[index]))
    messages = {i: str(notes[i]).splitlines() if status[i] == "ok" else [f"Failed: {status[i]}"] for i in order}
    return [(tables.format_fit_name(result, index), line) for index, lines in messages.items() for line in lines]


def _build_template_context(result: xr.Dataset, model: Model | None) -> dict[str, Any]:
    import dask

    dims, shape, fit_count = get_fit_dims(result), result["status"].shape, result["status"].size
    has_bins = result.sizes.get("centrality", 1) > 1
    load_all = not result["status"].chunks or result.nbytes <= MAX_LOADED_BYTES or not dims
    result = update_diagnostics(result.compute() if load_all else result)
    flat_indices = np.linspace(0, fit_count - 1, min(fit_count, MAX_SECTIONS)).round().astype(int)
    section_indices = [np.unravel_index(index, shape) for index in flat_indices]
    # A single compute call samples each fit of a lazy result only once.
    metadata, quantiles, *fits = dask.compute(
        result[[name for name in (*_STATUS_VARIABLES, "settings", "hadron_list", "observed") if name in result]],
        plot_data.compute_parameter_quantiles(
            result, plot_data.get_parameter_names(result) if dims or has_bins else []
        ),
        *(result.isel(dict(zip(dims, index, strict=True))) for index in section_indices),
    )
    names = [tables.format_fit_name(metadata, index) for index in section_indices]
    names = [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, start=1)]
    units = {str(name): result[name].attrs["units"] for name in quantiles}
    placeholder = images.ReportImage("The overview figures are omitted, because they need all chains in memory.")
    return {
        "is_posterior": plot_data.is_posterior(result),
        "datasets": list(dict.fromkeys(result["datum_set"].values)),
        "fit_count": fit_count,
        "failure_count": int((metadata["status"] != "ok").sum()),
        "warnings": _collect_warnings(metadata),
        "max_rows": MAX_ROWS,
        "is_sweep": bool(dims),
        "has_bins": has_bins,
        "overview": tables.build_overview_table(metadata, quantiles, units, MAX_ROWS) if dims or has_bins else None,
        "overview_images": (list(images.render_overview_images(result)) if load_all else [placeholder]) if dims else [],
        "sections": [_build_section(name, fit, model, bool(dims)) for name, fit in zip(names, fits, strict=True)],
        "versions": json.loads(result.attrs.get("versions", "{}")),
        "digest": result.attrs.get("hadron_list_sha256", ""),
    }


def report(result: xr.Dataset, path: PathLike, *, title: str | None = None, model: Model | None = None) -> Path:
    """Write a posterior or a best fit as one self-contained HTML page, and return its path.

    The page contains the warnings, summary, convergence, figures, settings, and the data with their sources. A sweep
    or a fit of several bins starts with one row per fit and bin. A sweep has sections for up to 12 fits; the page
    states what it omits. A lazy result is computed once. Pass a user model again as `model`, because a result cannot
    store it.
    """
    import jinja2

    output_path = check_writable(path)
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"path must end in .html, got {path}.")
    result = validate_result(result)
    if model is not None:
        read_models(expose_variant_settings(result), model)  # Raises InputError if `model` does not apply.
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(resources.files("hrgx.report").joinpath("report.html").read_text("utf-8"))
    html = template.render(_build_template_context(result, model), title=title)
    with replace_atomically(output_path) as temporary_path:
        temporary_path.write_text(html, "utf-8")
    return output_path
