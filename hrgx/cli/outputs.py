"""What the command line prints and writes from a result."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
import xarray as xr

from hrgx import plots
from hrgx.analyses.average import average
from hrgx.analyses.compare import check_same_data
from hrgx.analyses.predict import predict
from hrgx.analyses.thermodynamics import thermodynamics
from hrgx.analyses.variants import BASELINE, systematics
from hrgx.cli.options import Settings
from hrgx.errors import InputError, check_choice
from hrgx.files import replace_atomically
from hrgx.plots.matplotlib_types import Figure
from hrgx.report.page import report
from hrgx.results.rows import format_value
from hrgx.results.summary import summary
from hrgx.results.tables import check_latex_options, to_csv, to_latex, write_csv

_THERMODYNAMIC_NAMES = ("pressure", "energy_density", "entropy_density", "baryon_density")
_INTERVALS = {"68": 68, "90": 90, "95": 95, "sd": "sd"}
# Whether these are valid depends on the data and the model.
RESULT_DEPENDENT_KEYS = {"predict", "thermodynamics", "systematics", "average", "table_columns", "versus"}


def get_latex_keys(settings: Settings) -> list[str]:
    """Return the keys of the tables of parameters that are requested as LaTeX."""
    return [key for key in ("table", "systematics_table") if settings.get(key, "").lower().endswith(".tex")]


def check_output_settings(settings: Settings, is_posterior: bool, has_variants: bool) -> None:
    """Raise InputError for an output option that would have no effect, or that the kind of result cannot satisfy."""
    latex_keys = get_latex_keys(settings)
    variants_requirement = has_variants, "variants, which a configuration file defines in tables [variants.NAME]"
    requirements = [
        ("versus", "figure" in settings, "--figure"),
        ("plot", "versus" in settings, "--versus"),
        ("derived_table", settings.get("predict") or settings.get("thermodynamics"), "--predict or --thermodynamics"),
        ("table_columns", latex_keys, "a --table of type .tex"),
        ("interval", "table" in latex_keys, "a --table of type .tex"),
        *((key, *variants_requirement) for key in ("average", "systematics", "systematics_table")),
        ("average", is_posterior, "a posterior, from `hrgx calibrate`"),
    ]
    for key, is_met, requirement in requirements:
        if key in settings and not is_met:
            raise InputError(f"--{key.replace('_', '-')} needs {requirement}.")
    if "interval" in settings:
        check_choice("interval", str(settings["interval"]), _INTERVALS if is_posterior else ["68", "sd"])


def _build_frame(table: xr.Dataset) -> pd.DataFrame:
    """Return `value` and `error` with one column per dimension, and a row for each entry that exists."""
    dims = [*(dim for dim in table["value"].dims if dim != "quantity"), "quantity"]
    frame = table.to_dataframe(dims).reset_index().dropna(subset="value")
    return frame[[*dims, "value", "error", *(name for name in ("unit", "feed_down") if name in frame)]]


def _format_frame(frame: pd.DataFrame, error_names: list[str]) -> str:
    rounded = {name: list(map(format_value, frame[name], frame["error"])) for name in ("value", *error_names)}
    return frame.assign(**rounded).fillna("").to_string(index=False)


def print_text(text: object) -> None:
    """Print `text`. A reader that has closed the pipe, as `head` does, is not an error."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise the flush at exit fails again


class Outputs:
    """The outputs that `settings` request of `result`. Each derived Dataset is computed once."""

    def __init__(self, result: xr.Dataset, settings: Settings) -> None:
        self.result, self.settings = result, settings
        self.has_failed_fit = bool((result["status"] != "ok").any())

    @cached_property
    def quoted_result(self) -> xr.Dataset:
        return average(self.result, weights=self.settings["average"]) if "average" in self.settings else self.result

    @cached_property
    def summary(self) -> xr.Dataset:
        return summary(self.quoted_result)

    @cached_property
    def systematics(self) -> xr.Dataset:
        return systematics(self.result, sources=self.settings.get("systematics"))

    @cached_property
    def derived_frame(self) -> pd.DataFrame:
        frames = []
        if species := self.settings.get("predict"):
            frames.append(
                _build_frame(predict(self.quoted_result, species, with_error=True).rename(species="quantity"))
            )
        if self.settings.get("thermodynamics"):
            table, names = thermodynamics(self.quoted_result, with_error=True), _THERMODYNAMIC_NAMES
            columns = {
                column: table[[name + suffix for name in names]].to_dataarray("quantity").drop_vars("quantity")
                for column, suffix in (("value", ""), ("error", "_error"))
            }
            coords = {"quantity": list(names), "unit": ("quantity", [table[name].attrs["units"] for name in names])}
            frames.append(_build_frame(xr.Dataset(columns, coords)))
        return pd.concat(frames) if frames else pd.DataFrame()

    def build_figure(self) -> Figure:
        if "versus" in self.settings:
            return plots.versus(self.quoted_result, self.settings["versus"], self.settings.get("plot"))
        return plots.overview(self.quoted_result)

    def _write_figure(self, path: str) -> None:
        with replace_atomically(path) as temporary_path:
            # The target of a symbolic link can have another suffix.
            self.build_figure().savefig(temporary_path, format=Path(path).suffix[1:].lower(), dpi=200)

    def _write_table(self, table: xr.Dataset, path: str) -> None:
        if path.lower().endswith(".csv"):
            to_csv(table, path)
        else:
            interval = _INTERVALS[str(self.settings.get("interval", 68))] if "systematic" not in table else 68
            to_latex(table, path, columns=self.settings.get("table_columns"), interval=interval)  # type: ignore[arg-type]

    def _print_systematics(self) -> None:
        table = self.systematics[["value", "error", "systematic"]]
        dims = list(table["value"].dims)
        frame = table.to_dataframe(dims).reset_index().dropna(subset="value")[[*dims, *table.data_vars, "unit"]]
        text = _format_frame(frame.replace({"unit": {"1": ""}}), ["error", "systematic"])
        print_text(f"\nThe baseline, with systematic errors from the variants:\n{text}")

    def _iterate_steps(self) -> Iterator[Callable[[], object]]:
        settings, variant_names = self.settings, list(self.result.indexes.get("variant", ()))
        yield lambda: print_text(self.summary)
        if BASELINE in variant_names and len(variant_names) > 1 and not self.has_failed_fit:
            yield self._print_systematics
        if settings.get("predict") or settings.get("thermodynamics"):
            yield lambda: print_text(f"\n{_format_frame(self.derived_frame, ['error'])}")
        writers: dict[str, Callable[[str], object]] = {
            "table": lambda path: self._write_table(self.summary, path),
            "systematics_table": lambda path: self._write_table(self.systematics, path),
            "data_table": lambda path: to_latex(self.quoted_result, path, table="data"),
            "derived_table": lambda path: write_csv(self.derived_frame, path),
            "figure": self._write_figure,
            "report": lambda path: report(self.result, path),
        }
        yield from (partial(write, settings[key]) for key, write in writers.items() if key in settings)

    def write_all(self) -> int:
        """Print and write everything, even if one output fails. Return the exit status: 1 if a fit failed, else 0."""
        errors: list[Exception] = []
        for run_step in self._iterate_steps():
            try:
                run_step()
            except (InputError, OSError) as error:
                errors.append(error)
        if not errors:
            return int(self.has_failed_fit)
        for message in {str(error) for error in errors} - {str(errors[0])}:
            errors[0].add_note(message)
        raise errors[0]


def try_outputs(run_fit: Callable[[], xr.Dataset], settings: Settings) -> None:
    """Raise the InputError that an output of a posterior would raise, from a best fit and before any sampling."""
    trial = {key: value for key, value in settings.items() if key != "average"}
    for key in trial.keys() & {"table_columns", "plot"}:
        if settings.get("likelihood") != "gaussian":  # a best fit has no sigma_th
            trial[key] = [name for name in trial[key] if name != "sigma_th"] or None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        best = run_fit()
        latex_keys, columns = get_latex_keys(settings), trial.get("table_columns")
        if settings.keys() & {"systematics", "systematics_table"}:
            errors = systematics(best, sources=settings.get("systematics"))
            check_latex_options(errors, columns=columns if "systematics_table" in latex_keys else None)
        if "average" in settings:
            check_same_data({name: best.sel(variant=name, drop=True) for name in best["variant"].values.tolist()})
            best = best.sel(variant=BASELINE, drop=True)
        outputs = Outputs(best, trial)
        _ = outputs.derived_frame
        check_latex_options(best, columns=columns if "table" in latex_keys else None)
        if "versus" in trial:
            outputs.build_figure()
