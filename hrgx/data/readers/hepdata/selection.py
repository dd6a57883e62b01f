"""Selection of the HEPData columns that are yields, and of their species. Each column left out is reported."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hrgx.data import limits
from hrgx.data.readers.hepdata.free_text import find_described_alternative
from hrgx.data.readers.hepdata.interpretation import Interpretation, Objection, interpret_column
from hrgx.data.readers.hepdata.rows import build_rows, find_bin_property_columns, find_error_objections, list_error_keys
from hrgx.data.readers.hepdata.variables import DependentVariable
from hrgx.data.readers.input_files import NoYieldsError, prefix_errors
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.schema import concat_rows
from hrgx.errors import InputError, build_unknown_name_error, format_list
from hrgx.hadrons import parse_species

_INFERRED_SPECIES = "value"  # in columns=, reads a column with the species that the table gives
_MAX_LISTED_COLUMNS = 40
_INLINE_ERROR_OR_LIMIT = re.compile(r"[<≤±(]|\\(?:pm|le|lt)|\d ?\+")


@dataclass
class _Candidate:
    """A column, and the decision on it."""

    number: int
    variable: DependentVariable
    meaning: Interpretation
    request: str | None  # its entry in columns=: None if it has none, "" if that leaves it out
    species: str = ""
    problem: str = ""  # why the species is not known

    @property
    def has_species_axis(self) -> bool:
        return bool({"species", "reaction"} & set(self.meaning.axis_roles))

    @property
    def objections(self) -> list[Objection]:
        return [objection for objection in self.meaning.objections if objection.option or not self.request]

    def format_remedy(self) -> str:
        """Return the arguments of `open_dataset` that read this column."""
        species = _INFERRED_SPECIES if self.has_species_axis else self.species or "pi+"
        entries = defaultdict(list, columns=[f"{self.number}: {species!r}"])
        for objection in self.objections:
            # Two objections may both ask for this column's scale.
            if objection.option and not (objection.option == "scale" and entries["scale"]):
                entries[objection.option].append(objection.entry)
        return ", ".join(f"{option}={{{', '.join(items)}}}" for option, items in entries.items())

    def format_status(self) -> str:
        if self.request == "":
            return "not taken as a yield, since columns= leaves it out"
        if not self.objections:
            return self.problem or f"read as {self.species or 'yields'}"
        reasons = "; and ".join(objection.reason for objection in self.objections)
        has_remedy = all(objection.entry or not objection.option for objection in self.objections)
        if has_remedy and (self.meaning.is_yield_header or self.request):
            reasons += f". To read it, pass {self.format_remedy()}"
        return f"not taken as a yield, since {reasons}"


def _select_points(variable: DependentVariable, options: ReadOptions) -> DependentVariable:
    """Return `variable` with the points that `options.rows` selects."""
    points = variable.points
    for index, axis in enumerate(variable.list_axes()):
        for key in {axis[0].name, axis[0].header} & set(options.rows):
            points = [point for point in points if options.selects_row(key, *point.coordinates[index][2:])]
            if not points:
                choices = dict.fromkeys(entry.value or f"{entry.low}-{entry.high}" for entry in axis)
                raise build_unknown_name_error(key, options.rows[key], choices)
    return variable._replace(points=points)


def _examine_column(name: str, number: int, table: Sequence[DependentVariable], options: ReadOptions) -> _Candidate:
    variable = table[number - 1]
    request = next((options.columns[key] or "" for key in variable.list_keys(number) if key in options.columns), None)
    if request == "" or not variable.points:
        return _Candidate(number, variable, Interpretation(objections=[Objection("it is empty")]), request and None)
    with prefix_errors(f"{name}, column {number}"):
        meaning = interpret_column(variable, number, options, is_requested=bool(request))
        candidate = _Candidate(number, variable, meaning, request)
        if not (meaning.is_yield_header or request):
            return candidate
        if request not in (None, _INFERRED_SPECIES):
            if candidate.has_species_axis:
                raise InputError(f"the rows name the species. To read it, pass columns={{{number}: 'value'}}.")
            candidate.species = options.parse_label(request or "")
    if not candidate.species and not candidate.has_species_axis:
        labels = {options.try_parse_label(text) for text in meaning.species_names}
        candidate.species = (labels.pop() if len(labels) == 1 else "") or options.default_species
        names = format_list(map(repr, meaning.species_names))
        candidate.problem = "" if candidate.species else f"a yield of an ambiguous species ({names or 'none is named'})"
    meaning.objections += find_error_objections(variable, options)
    has_errors = any(list_error_keys(point) or _INLINE_ERROR_OR_LIMIT.search(point.value) for point in variable.points)
    if not (has_errors or meaning.is_limit):
        meaning.objections.append(Objection("it has no errors"))
    has_npart = "npart" in (*meaning.axis_roles, *meaning.metadata)
    if meaning.participant_multiple and not (has_npart or "npart" in find_bin_property_columns(variable, table)):
        entry = f"{number}: {meaning.participant_multiple:g} * npart"
        meaning.objections.append(Objection("it is per participant, and the table has no Npart", "scale", entry))
    return candidate


def _resolve_conflicts(candidates: Sequence[_Candidate], options: ReadOptions) -> None:
    """Object to columns that may repeat others, and to species that the table's description contradicts."""
    accepted = [candidate for candidate in candidates if not candidate.objections]
    has_other_yields = not options.require_columns or any(not other.meaning.participant_multiple for other in accepted)
    labels = {candidate.species for candidate in candidates}
    for candidate in accepted:
        if candidate.meaning.participant_multiple and has_other_yields:
            candidate.meaning.objections.append(Objection("it is per participant, and may repeat other yields"))
        elif candidate.species and candidate.request in (None, _INFERRED_SPECIES) and not options.default_species:
            alternative = find_described_alternative(candidate.species, labels, candidate.variable.description)
            if alternative:
                kind = "mean" if "/" in alternative else "sum"
                candidate.problem = f"headed {candidate.species}, but the description gives the {kind} {alternative}"
                candidate.species = alternative


def _mark_derived_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Exclude sums and ratios from the fit if all their members are in `rows`, to avoid double counting."""
    keys = list(zip(rows["energy"].fillna(0), rows["centrality"], rows["species"], strict=True))
    is_measured = (rows["value"] > 0) & rows["confidence_level"].isna()
    measured_keys = {key for key, is_set in zip(keys, is_measured, strict=True) if is_set}
    is_derived = []
    for energy, centrality, label in keys:
        member_keys = [(energy, centrality, name) for name in parse_species(label).names]
        is_derived.append(len(member_keys) > 1 and measured_keys.issuperset(member_keys))
    return rows.assign(fitted=~np.array(is_derived), status=np.where(is_derived, "not fitted: made of other data", ""))


def _format_column_list(candidates: Sequence[_Candidate], examples: Sequence[_Candidate] = ()) -> str:
    lines = []
    for candidate in candidates[:_MAX_LISTED_COLUMNS]:
        variable = candidate.variable
        qualifiers = "; ".join(f"{entry.name}: {entry.value}" for entry in variable.qualifiers) or "no qualifiers"
        lines.append(f"  {candidate.number}: {variable.name!r} ({qualifiers}): {candidate.format_status()}")
    mapping = ", ".join(f"{example.number}: {example.species or 'pi+'!r}" for example in examples) or "1: 'pi+'"
    return "\n".join(["", *lines, f"Name the species of each column of yields, as in columns={{{mapping}}}, or None."])


def _check_option_keys(name: str, table: Sequence[DependentVariable], options: ReadOptions) -> None:
    if not (options.require_columns and (options.columns or options.rows or options.scale)):
        return
    names: dict[str, None] = {}
    labels: set[str] = set()
    for number, variable in enumerate(table, 1):
        axes = variable.list_axes()
        entries = [*variable.qualifiers, *(axis[0] for axis in axes)]
        names |= dict.fromkeys(
            [*variable.list_keys(number), *(key for entry in entries for key in (entry.name, entry.header))]
        )
        names |= dict.fromkeys(key for point in variable.points for key, _ in list_error_keys(point))
        names |= dict.fromkeys(entry.value for entry in variable.qualifiers if entry.value in options.columns)
        labels |= {entry.value for axis in axes for entry in axis}
    if (key := options.find_unknown_key(names, labels)) is not None:
        choices = format_list(map(repr, names), 60)
        raise InputError(f"{name} has no column {key!r}. Its columns, qualifiers, axes and errors are: {choices}.")


def extract_rows(name: str, table: Sequence[DependentVariable], options: ReadOptions) -> pd.DataFrame:
    """Return the rows of the columns that are yields or in `options.columns`. attrs["ignored"] lists the others."""
    limits.check_limit(name, len(table), limits.MAX_COLUMNS, "columns")
    limits.check_limit(name, sum(len(variable.points) for variable in table), limits.MAX_POINTS, "points")
    _check_option_keys(name, table, options)
    with prefix_errors(name):
        table = [_select_points(variable, options) for variable in table]
    candidates = [_examine_column(name, number, table, options) for number in range(1, len(table) + 1)]
    _resolve_conflicts(candidates, options)
    selected = [candidate for candidate in candidates if candidate.request != "" and not candidate.objections]
    for candidate in candidates:
        if candidate.request and candidate.objections:
            raise InputError(f"{name}, column {candidate.number}: {candidate.format_status()}.")
    if unclear := [candidate for candidate in selected if candidate.problem]:
        column_list = _format_column_list(candidates, unclear)
        raise InputError(f"{name}: the species of column {unclear[0].number} is ambiguous.{column_list}")

    ignored, uncertain = [], []
    for candidate in candidates:
        prefix = f"{name}, column {candidate.number} ({candidate.variable.name})"
        doubts = [objection.reason for objection in candidate.meaning.objections if objection.is_uncertain]
        if candidate.request == "" or candidate.objections:
            ignored.append(f"{prefix}: {candidate.format_status()}")
            is_blocked_by_doubt = doubts and all(item.is_uncertain or not item.option for item in candidate.objections)
            uncertain += ignored[-1:] if is_blocked_by_doubt and candidate.meaning.is_yield_header else []
        else:
            ignored += [f"{prefix}: {text}" for text in (*candidate.meaning.unused_texts, *doubts)]
            uncertain += [f"{prefix} is read as requested, though {reason}" for reason in doubts]
    if uncertain and (selected or not options.require_columns):
        warnings.warn("\n".join(uncertain[:10]), stacklevel=2)
    if not selected:
        headline = f"{name}: no column is clearly a measured yield."
        raise NoYieldsError(headline + (_format_column_list(candidates) if table else ""), ignored)
    frames = [build_rows(item.variable, item.meaning, item.species, table, options) for item in selected]
    return _mark_derived_rows(concat_rows(frames, name, ignored))
