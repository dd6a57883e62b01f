"""LaTeX tables of parameters and of data against the model. They need no package."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from hrgx.errors import InputError, check_choice
from hrgx.hadrons import parse_species
from hrgx.results.rows import Row, format_chi2, format_value, iterate_labelled_fits, iterate_rows

Cells = dict[str, str]  # the text of one row, by heading

_TEXT_COMMANDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = {c: f"\\text{name}{{}}" for c, name in _TEXT_COMMANDS.items()} | {c: f"\\{c}" for c in "&%$#_{}"}
_HEADINGS = {
    "energy": r"$\sqrt{s_{NN}}$ (GeV)",
    "centrality": "Centrality",
    "freezeout": "Freeze-out",
    "variant": "Variant",
    "system": "System",
    "npart": r"$\langle N_\mathrm{part}\rangle$",
    "dnch_deta": r"$\langle\mathrm{d}N_\mathrm{ch}/\mathrm{d}\eta\rangle$",
    "chi2": r"$\chi^2$/ndf",
    "chi2_by_bin": r"$\chi^2$/ndf (bin)",
    "p_value": "$p$",
}
DATA_HEADINGS = {"data": "Data", "model": "Model", "pull": "Pull", "feed_down": "Feed-down"}
_MAX_COLUMNS = 8  # a single row with more is written as a column


def _escape_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:g}".replace("-", "$-$") if np.isfinite(value) else ""
    return " ".join(str(value).split()).translate(str.maketrans(_ESCAPES))


def _get_heading(name: str) -> str:
    return _HEADINGS.get(name, _escape_text(name))


def _format_labels(labels: Mapping[str, Any]) -> Cells:
    cells = {_get_heading(name): _escape_text(label) for name, label in labels.items()}
    if (heading := _HEADINGS["centrality"]) in cells:
        cells[heading] = re.sub(r"(?<![\w.-])([\d.]+)-([\d.]+)$", r"\1--\2\\%", cells[heading])
    return cells


def _format_measurement(value: float, errors: Sequence[float | tuple[float, float]], precision: float = np.nan) -> str:
    """Return `value` followed by each finite error, a number or a pair (minus, plus).

    Numbers are rounded to the second significant digit of `precision`, by default the largest error.
    """
    errors = [error for error in errors if np.isfinite(error).all()]
    if not np.isfinite(value):
        return ""
    if np.isnan(precision):
        precision = max((float(np.max(error)) for error in errors), default=np.nan)
    magnitude = np.fmax(abs(value), precision)
    exponent = int(np.floor(np.log10(magnitude))) if 0 < magnitude < 1e-3 or magnitude >= 1e6 else 0

    def format_number(number: float) -> str:
        return format_value(number / 10.0**exponent, precision / 10.0**exponent)

    text = format_number(value)
    for position, error in enumerate(errors):
        if isinstance(error, tuple):
            text += r"\,{}" * bool(position) + f"^{{+{format_number(error[1])}}}_{{-{format_number(error[0])}}}"
        else:
            text += rf" \pm {format_number(error)}"
    if exponent:
        text = (f"({text})" if errors else text) + rf" \times 10^{{{exponent}}}"
    return f"${text}$"


def _format_estimate(name: str, interval: int | str, row: Row) -> str:
    get_number = partial(row.get_number, parameter=name)
    if row.status != "ok":
        return "failed"
    if "systematic" in row.table:
        error = get_number("error")
        return _format_measurement(get_number("value"), [error, get_number("systematic")], error)
    if "median" not in row.table:
        sides = get_number("error_minus"), get_number("error_plus")
        is_profiled = interval != "sd" and np.isfinite(sides).all()
        return _format_measurement(get_number("map"), [sides if is_profiled else get_number("error")])
    if interval == "sd":
        return _format_measurement(get_number("mean"), [get_number("sd")])
    median = get_number("median")
    return _format_measurement(median, [(median - get_number("lower"), get_number("upper") - median)])


def _format_joint_chi2(row: Row) -> str:
    text = format_chi2(row.get_number("chi2"), row.get_number("ndf")) if row.is_first else ""
    return f"{text} (not converged)" if text and row.get_number("converged") == 0 else text


def _format_p_value(row: Row) -> str:
    p_value = row.get_number("p_value") if row.is_first else np.nan
    return _format_measurement(p_value, [], p_value)


def _list_columns(table: xr.Dataset, interval: int | str) -> dict[str, tuple[str, Callable[[Row], str]]]:
    """Return the heading and the cell formatter of every available column."""
    columns: dict[str, tuple[str, Callable[[Row], str]]] = {}

    def format_coordinate(name: str, row: Row) -> str:
        return _escape_text(row.table[name].item()) if name in row.table.coords else ""

    for name, coord in table.coords.items():
        if set(coord.dims) <= {*table["chi2"].dims, "centrality"} and name != "level":
            columns[str(name)] = _get_heading(str(name)), partial(format_coordinate, str(name))
    for name, unit, symbol in zip(*(table[key].values for key in ("parameter_name", "unit", "symbol")), strict=True):
        unit = re.sub(r"\\textasciicircum\{\}(-?\d+)", r"$^{\1}$", _escape_text(unit))
        columns[name] = f"${symbol}$" + f" ({unit})" * (unit != "1"), partial(_format_estimate, name, interval)
    if "chi2_by_bin" in table:
        columns["chi2_by_bin"] = (
            _HEADINGS["chi2_by_bin"],
            lambda row: format_chi2(row.get_number("chi2_by_bin"), row.get_number("ndf_by_bin")),
        )
    columns["chi2"] = _HEADINGS["chi2"], _format_joint_chi2
    return columns | ({"p_value": (_HEADINGS["p_value"], _format_p_value)} if "p_value" in table else {})


def _format_tabular(label_rows: Sequence[Cells], headings: Sequence[str], value_rows: Sequence[Sequence[str]]) -> str:
    titles = list(dict.fromkeys(title for labels in label_rows for title in labels))
    rows = [[*titles, *headings]]
    rows += [
        [*(labels.get(title, "") for title in titles), *cells]
        for labels, cells in zip(label_rows, value_rows, strict=True)
    ]
    alignment = "l" * len(titles) + "c" * len(headings)
    if len(value_rows) == 1 and len(headings) > _MAX_COLUMNS:
        rows, alignment = [list(column) for column in zip(*rows, strict=True)], "lc"
    # After a line break, LaTeX would read a leading bracket or star as an option.
    rows = [[f"{{{cell}}}" if cell[:1] in ("[", "*") else cell for cell in row] for row in rows]
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline"]
    return "\n".join([*lines, *body, r"\hline", r"\end{tabular}", ""])


def check_parameter_options(table: xr.Dataset, names: Sequence[str] | None, interval: int | str) -> None:
    """`table` may also be a lazy result with the coordinates of a summary, which is not computed."""
    check_choice("interval", interval, [*table["level"].values.tolist(), "sd"] if "level" in table.dims else [68, "sd"])
    for name in names or ():
        check_choice("column", name, _list_columns(table, interval))


def format_parameter_table(table: xr.Dataset, names: Sequence[str] | None, interval: int | str) -> str:
    """`table` is a summary or the output of `systematics`. `names` are the columns, or None for the default ones."""
    if "level" in table.dims and interval != "sd":
        table = table.sel(level=interval)
    columns, rows = _list_columns(table, interval), list(iterate_rows(table, "value" if "value" in table else "map"))
    if names is None:
        multiplicity = [name for name in ("npart", "dnch_deta") if name in table.coords and table[name].notnull().any()]
        by_bin = ["chi2_by_bin"] if "chi2_by_bin" in table and table.sizes.get("centrality", 1) > 1 else []
        parameters = dict.fromkeys(name for row in rows for name in row.parameter_indices)
        names = [*multiplicity[:1], *sorted(parameters, key=lambda name: name.startswith("sigma_")), *by_bin, "chi2"]
    selected = [columns[name] for name in names if not any(name in row.labels for row in rows)]
    cells = [[format_cell(row) for _, format_cell in selected] for row in rows]
    return _format_tabular([_format_labels(row.labels) for row in rows], [heading for heading, _ in selected], cells)


def _format_datum_name(name: str, temperature: float) -> str:
    if np.isfinite(temperature):
        return f"{_escape_text(name)} at {temperature:g} MeV"
    try:
        expression = parse_species(name)
    except InputError:
        return _escape_text(name)
    return f"${expression.symbol}$" if expression.label == name else _escape_text(name)


def _format_datum(datum: Mapping[str, Any]) -> Cells:
    sizes = {kind: datum[kind] for kind in ("stat", "sys") if datum[kind] > 0}
    errors = [
        (size * (1 - asymmetry), size * (1 + asymmetry)) if (asymmetry := datum.get(f"{kind}_asymmetry")) else size
        for kind, size in sizes.items()
    ]
    # The smaller error keeps one digit, unless it is below 1% of the larger.
    largest = max(sizes.values(), default=datum["observed"])
    precision = float(np.clip(10 * min(sizes.values(), default=largest), largest / 10, largest))
    measured = _format_measurement(datum["observed"], errors, precision)
    pull = f"${datum['pull']:z.1f}$" if np.isfinite(datum["pull"]) else ""
    if np.isfinite(level := datum.get("confidence_level", np.nan)):
        measured = rf"$<$ {_format_measurement(datum['observed'], [], precision)} ({100 * level:g}\% CL)"
    return {
        "data": measured,
        "model": _format_measurement(datum["predicted"], [], precision),
        "pull": pull if datum["fitted"] else f"({pull})" * bool(pull),
        "feed_down": _escape_text(datum["feed_down"]),
    }


def format_data_table(result: xr.Dataset, names: Sequence[str] | None) -> str:
    """Return the data of each fit beside the prediction at the best parameters."""
    names = ("data", "model", "pull") if names is None else names
    table = result[[name for name, item in result.data_vars.items() if item.dims[-1:] == ("datum",) or name == "chi2"]]
    fitted_bins = set(result["parameter_bin"].values) - {""}
    selected_bins = set(result["centrality"].values.flat) if "centrality" in result.coords else fitted_bins
    label_rows, value_rows = [], []
    for labels, fit in iterate_labelled_fits(table.compute()):
        columns = {str(name): item.values for name, item in fit.variables.items() if item.dims == ("datum",)}
        for index in np.flatnonzero(np.isfinite(columns["observed"])):
            datum = {name: values[index] for name, values in columns.items()}
            if fitted_bins <= selected_bins or datum["datum_bin"] in (*selected_bins, ""):
                cells, bin_label = (
                    _format_datum(datum),
                    {"centrality": datum["datum_bin"]} if datum["datum_bin"] else {},
                )
                symbol = _format_datum_name(datum["datum_name"], datum["datum_temperature"])
                label_rows.append(_format_labels(labels | bin_label))
                value_rows.append([symbol, *(cells[name] for name in names)])
    varying = {title for labels in label_rows for title in labels if labels[title] != label_rows[0].get(title)}
    varying |= {title for labels in label_rows for title in label_rows[0] if title not in labels}
    label_rows = [{title: text for title, text in labels.items() if title in varying} for labels in label_rows]
    return _format_tabular(label_rows, ["", *(DATA_HEADINGS[name] for name in names)], value_rows)
