"""The meaning of a HEPData column, from its header, qualifiers and axes.

Every part is understood, known not to affect the numbers, or recorded as an `Objection`.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hrgx.data.bins import parse_bin_edges
from hrgx.data.collision import parse_acceptance, parse_bin, parse_system
from hrgx.data.feed_down import parse_feed_down
from hrgx.data.readers import conditions
from hrgx.data.readers.cell_parsers import parse_measurement
from hrgx.data.readers.headers import IGNORED, build_coordinate_name, parse_header
from hrgx.data.readers.hepdata.free_text import split_fields, split_reaction, split_yield_term
from hrgx.data.readers.hepdata.variables import DependentVariable, Entry, QuotedError
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.scale_factors import (
    UNSCALED_UNITS,
    find_described_scale,
    find_unclear_scale,
    split_participants,
    split_unit_factor,
)
from hrgx.data.schema import BIN_PROPERTIES, COORDINATE_PREFIX
from hrgx.data.text import NUMBER, normalise_name, parse_energy, parse_number
from hrgx.data.upper_limits import parse_confidence_level, parse_limit_phrase, remove_limit_phrase
from hrgx.errors import InputError, check_choice

_METADATA_ROLES = ("centrality", "energy", "system", *BIN_PROPERTIES, "coordinate", "feed_down", "acceptance")
_SPECIES_ROLES = ("species", "reaction")
_KINEMATIC_ROLES = ("rapidity", "momentum")
# Qualifiers that describe how a number was obtained, and qualifiers whose name says nothing about their value.
_PROVENANCE_NAME = re.compile(
    r"detectors?|experiment|collaboration|year|run|period|(data)?(set|sample)|(integrated)?lumi(nosity)?|fig(ure)?"
    r"|table|(centrality|multiplicity)?estimator|(analysis|pid|extrapolation)?(method|technique)|analysis|extrapolation"
    r"|(fit)?function|decays?(channel|mode)?|channel|(note|comment|remark)s?|ref(erences?)?|source|status"
)
_GENERIC_NAME = re.compile(r"|(data)?type|label|legend|title|description|(event)?selection|trigger|normali[sz]ation")
_UNKNOWN = "is not understood, and may change the meaning of the numbers"


class Objection(NamedTuple):
    """A reason not to read a column as a yield."""

    reason: str
    option: str = ""  # the argument of `open_dataset` that lifts it; if empty, an entry for the column in columns= does
    entry: str = ""  # the "key: value" to pass in `option`; empty if none would make the column a yield
    is_uncertain: bool = False  # the column may well be a yield, so leaving it out needs a warning


@dataclass
class Interpretation:
    is_yield_header: bool = False
    species_names: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    axis_roles: list[str] = field(default_factory=list)
    common_errors: list[QuotedError] = field(default_factory=list)  # stated once for every point
    factor: float = 1.0
    participant_multiple: float = 0.0  # the values are yields divided by this multiple of Npart
    is_limit: bool = False
    confidence_levels: list[float] = field(default_factory=list)
    is_midrapidity: bool = True
    objections: list[Objection] = field(default_factory=list)
    unused_texts: list[str] = field(default_factory=list)


def find_role(entry: Entry, options: ReadOptions) -> str:
    """Return the role of a qualifier or axis: the one that `options.columns` gives, else that of its name."""
    for key in (entry.name, entry.header):
        if key in options.columns:
            role = options.columns[key] or IGNORED
            check_choice(f"role for {key!r}", role, (*_METADATA_ROLES, *_SPECIES_ROLES, IGNORED))
            return role
    if normalise_name(entry.name) in ("re", "reaction", "reactions"):
        return "reaction"
    roles = (parse_header(entry.header).role, parse_header(entry.name).role)
    known_roles = (*_METADATA_ROLES, "species", "confidence_level")
    return next((role for role in roles if role in known_roles), conditions.classify_kinematics(entry.name))


def _parse_bin_property(entry: Entry) -> float:
    value = parse_measurement(entry.value).value
    return (parse_number(entry.low) + parse_number(entry.high)) / 2 if math.isnan(value) else value


def parse_entry(entry: Entry, role: str) -> dict[str, Any]:
    """Return the columns of a row that `entry` gives if it has `role`."""
    if role == "centrality":
        has_edges = entry.low != entry.high and math.isnan(parse_bin_edges(entry.value)[0])
        return {role: parse_bin("" if has_edges else entry.value, entry.low, entry.high)}
    if role == "energy":
        # A single energy may be written as a range, or as the edges of a bin.
        text = re.sub(r"^(\S+) TO \1\b", r"\1", entry.value, flags=re.I) or repr(_parse_bin_property(entry))
        return {role: parse_energy(text, entry.units or parse_header(entry.name).units)}
    if role in BIN_PROPERTIES:
        return {role: _parse_bin_property(entry) ** parse_header(entry.name).exponent}
    if role == "coordinate":
        return {COORDINATE_PREFIX + build_coordinate_name(entry.name): _parse_bin_property(entry)}
    parsers = {"system": parse_system, "feed_down": parse_feed_down, "acceptance": parse_acceptance}
    return {role: parsers[role](entry.value)} if role in parsers else {}


class _Interpreter:
    """Fills in the `Interpretation` of one column."""

    def __init__(self, variable: DependentVariable, number: int, options: ReadOptions) -> None:
        self.variable, self.number, self.options = variable, number, options
        self.user_scale = options.get_scale(*variable.list_keys(number))
        self.result = Interpretation(factor=self.user_scale or 1.0)
        self.axes = variable.list_axes()

    def add_objection(self, reason: str, option: str = "", entry: str = "", *, is_uncertain: bool = False) -> None:
        self.result.objections.append(Objection(reason, option, entry, is_uncertain))

    def require_scale(self, reason: str, suggestion: str = "factor", *, is_uncertain: bool = True) -> None:
        if self.user_scale is None:
            self.add_objection(reason, "scale", f"{self.number}: {suggestion}", is_uncertain=is_uncertain)

    def check_range(self, kind: str, text: str, subject: str, key: str) -> None:
        if not conditions.is_unrestricted(kind, text):
            self.result.is_midrapidity &= kind != "rapidity"
            reason = f"{subject} restricts the {kind}, so it is not a pT-integrated yield at midrapidity"
            if not key:
                self.require_scale(reason, "1", is_uncertain=False)
            elif self.options.columns.get(key, "") is not None:
                self.add_objection(reason, "columns", f"{key!r}: None")

    def add_free_text(self, text: str, subject: str, key: str) -> str:
        """Record the fields in `text`, and return the rest. `key` is the entry of columns= that would ignore it."""
        fields, remainder = split_fields(text, self.options)
        for role, value in fields:
            if role == "species":
                self.result.species_names.append(value)
            elif role == "rapidity":
                self.check_range(role, value, subject, key)
            elif not (role == "energy" and conditions.MOMENTUM.search(remainder)):
                self.result.metadata = parse_entry(Entry("", "", value), role) | self.result.metadata
        return remainder

    def strip_limit_phrase(self, text: str) -> str:
        is_limit, level = parse_limit_phrase(text)
        self.result.is_limit |= is_limit
        self.result.confidence_levels.append(level)
        return remove_limit_phrase(text) if is_limit else text

    def interpret_header(self) -> None:
        header, factor = split_unit_factor(self.variable.name[:300])
        header, multiple = split_participants(header)
        units, unit_factor = split_unit_factor(f"({self.variable.units.strip()})")
        if self.user_scale is None:
            self.result.factor, self.result.participant_multiple = factor * unit_factor, multiple
        has_yield_term, remainder = split_yield_term(header)
        if has_yield_term:
            remainder = self.strip_limit_phrase(remainder)
        if "dndy" in normalise_name(header):
            self.result.metadata["acceptance"] = "dN/dy"
        remainder = self.add_free_text(remainder, "its header", "")
        description, suggestion = find_unclear_scale(remainder)
        if has_yield_term and not description and NUMBER.fullmatch(remainder):
            description, suggestion = f"the scale factor {remainder}", "factor"
        self.result.is_yield_header = has_yield_term and (not remainder or bool(description))
        if not has_yield_term or remainder:
            self.add_objection("its header is not that of a measured dN/dy")
        if description:
            self.require_scale(f"its header has {description}", suggestion)
        elif conditions.MOMENTUM.search(re.sub(r"pT.integrated", "", remainder, flags=re.I)):
            self.require_scale("its header depends on the momentum", "1", is_uncertain=False)
        if not UNSCALED_UNITS.fullmatch(units[1:-1]):
            description, suggestion = find_unclear_scale(units)
            reason = f"it has the unit {self.variable.units!r}, which may be a scale factor"
            self.require_scale(reason, suggestion or "factor", is_uncertain=bool(description))
        if self.result.factor == 1 and (phrase := find_described_scale(self.variable.description)):
            self.require_scale(f"the table's description has the scale factor {phrase!r}")

    def find_axis_role(self, axis: Sequence[Entry]) -> str:
        """Return the role of an axis from its name or, if that is unknown, from its values."""
        if role := find_role(axis[0], self.options):
            return role
        values = {entry.value for entry in axis}
        if all(re.fullmatch(r"[\d.]+ ?\\?%? ?[-–]+ ?[\d.]+ ?\\?%", value.replace("$", "")) for value in values):
            return "centrality"
        is_named = not any(NUMBER.fullmatch(value) for value in values)
        return "species" if is_named and all(map(self.options.try_parse_label, values)) else ""

    def interpret_axes(self) -> None:
        roles = self.result.axis_roles = [self.find_axis_role(axis) for axis in self.axes]
        bin_axes = [axis for axis, role in zip(self.axes, roles, strict=True) if role in _METADATA_ROLES]
        bins = list(zip(*bin_axes, strict=True))
        for index, (axis, role) in enumerate(zip(self.axes, roles, strict=True)):
            name, texts = axis[0].name, list(dict.fromkeys(entry.text for entry in axis))
            kind = conditions.classify_kinematics(name)
            if role == IGNORED or {name, axis[0].header} & set(self.options.rows):
                self.result.is_midrapidity &= kind != "rapidity" or all(map(conditions.is_midrapidity, texts))
            elif role in _KINEMATIC_ROLES and len(texts) == 1:
                self.check_range(role, texts[0], f"{name!r} = {texts[0]}", name)
            elif role == "momentum":
                self.add_objection(f"it depends on {name!r}, so it is a spectrum", "rows")
            elif role == "rapidity":
                centres = [sum(conditions.parse_range(text)) / 2 for text in texts]
                selection = f"{name!r}: {min(centres, key=abs):g}"
                self.add_objection(f"it depends on {name!r}, with values at more than one {role}", "rows", selection)
            elif role not in (*_METADATA_ROLES, *_SPECIES_ROLES):
                is_numeric = all(NUMBER.fullmatch(entry.value or entry.low) for entry in axis)
                is_per_bin = bins and len(set(zip(bins, axis, strict=True))) == len(set(bins))
                if is_numeric and is_per_bin and conditions.may_describe_events(name):
                    roles[index] = "coordinate"
                else:
                    entry = f"{name!r}: {'coordinate' if is_numeric else 'centrality'!r}"
                    self.add_objection(f"it depends on {name!r}, which is not known to class events", "columns", entry)

    def add_qualifier_with_role(self, entry: Entry, role: str) -> bool:
        """Record a qualifier, and return whether its value is valid for its role."""
        if role == "reaction":
            beams, product = split_reaction(entry.value, self.options)
            self.result.species_names += [product] if product else []
            self.result.metadata = ({"system": parse_system(beams)} if beams else {}) | self.result.metadata
            return bool(product)
        if role in _KINEMATIC_ROLES:
            self.check_range(
                role, f"{entry.value} {entry.units}", f"its qualifier {entry.name!r} = {entry.value!r}", entry.name
            )
        elif role == "confidence_level":
            self.result.confidence_levels.append(parse_confidence_level(entry.value))
            self.result.is_limit |= not any(point.errors for point in self.variable.points)
        elif role in _METADATA_ROLES:
            self.result.metadata |= parse_entry(entry, role)
        elif parse_header(entry.name).role == "error" and "%" in (
            text := entry.value + entry.units.replace("PCT", "%")
        ):
            self.result.common_errors.append(QuotedError(f"sys, {entry.name} (%)", text.replace("$", "")))
        else:
            return False
        return True

    def interpret_qualifier(self, entry: Entry) -> None:
        role, name = find_role(entry, self.options), normalise_name(entry.name)
        # Some collaborations name a column's legend after an axis, whatever it says.
        is_legend = any(axis[0].name == entry.name for axis in self.axes) or (role and role in self.result.axis_roles)
        key = entry.value if is_legend or not name else entry.name
        subject = f"its qualifier {entry.name!r} = {entry.value!r}"
        if self.options.columns.get(key, "") is None or (role == IGNORED and not is_legend):
            is_rapidity = conditions.classify_kinematics(entry.name) == "rapidity"
            text = conditions.convert_to_plain_text(entry.value)
            ranges = [text] if is_rapidity else conditions.RAPIDITY_RANGE.findall(text)
            self.result.is_midrapidity &= all(map(conditions.is_midrapidity, ranges))
            return
        if conditions.CALCULATION.search(f"{entry.name} {entry.value}") and not name.startswith(("extrap", "fit")):
            self.add_objection(f"{subject} denotes a calculation")
            return
        try:
            if not is_legend and self.add_qualifier_with_role(entry, role):
                return
        except InputError as error:
            if split_fields(entry.value, self.options)[1]:
                raise InputError(f"{subject}: {error} To ignore it, pass columns={{{key!r}: None}}.") from None
        is_provenance = _PROVENANCE_NAME.fullmatch(name)
        text = self.strip_limit_phrase(f"{entry.value} {entry.units}".strip())
        if not (is_legend or role or is_provenance or _GENERIC_NAME.fullmatch(name)):
            text = f"{entry.name} {text}"
        if is_provenance and not name.startswith(("note", "comment", "remark")):
            remainder = "" if name.startswith(("decay", "channel")) else split_fields(text, self.options)[1]
        else:
            remainder = self.add_free_text(text, subject, key)
        if not remainder:
            return
        # A legend is harmless if it is one word, or a summary of its axis such as "7.7 to 39 GeV".
        is_plain_legend = is_legend and (
            remainder.isalpha() or not re.sub(r"(?i)[\d\W]|to|and|[gt]ev|pct", "", remainder)
        )
        description, suggestion = find_unclear_scale(remainder)
        if description or conditions.SCALING.search(remainder):
            self.require_scale(f"{subject} has {description or 'a scale factor'}", suggestion or "factor")
        elif conditions.MOMENTUM.search(remainder):
            self.check_range("momentum", text, subject, key)
        elif role == "species" and not is_legend and not conditions.SELECTION.search(remainder):
            self.result.species_names.append(entry.value)
        elif conditions.SELECTION.search(remainder) or not (is_provenance or is_plain_legend):
            self.add_objection(
                f"{subject} {_UNKNOWN} (the entry {key!r}: None in columns= ignores it)", is_uncertain=True
            )
        elif is_legend:
            self.result.unused_texts.append(f"{subject} is not used")


def interpret_column(
    variable: DependentVariable, number: int, options: ReadOptions, *, is_requested: bool
) -> Interpretation:
    """Interpret column `number`. Unless it `is_requested`, stop at a header that is not that of a yield."""
    interpreter = _Interpreter(variable, number, options)
    interpreter.interpret_header()
    if interpreter.result.is_yield_header or is_requested:
        interpreter.interpret_axes()
        for entry in variable.qualifiers:
            interpreter.interpret_qualifier(entry)
    else:
        del interpreter.result.objections[1:]
    return interpreter.result
