"""Detection of a column's role from its header."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from hrgx.data.readers.conditions import RAPIDITY_RANGE, convert_to_plain_text, is_midrapidity
from hrgx.data.readers.error_components import classify_error, parse_error_units
from hrgx.data.readers.scale_factors import normalise_powers, split_participants, split_unit_factor
from hrgx.data.schema import YIELD_COLUMNS, YIELD_DIMS
from hrgx.data.shared_errors import SOURCE_PREFIX
from hrgx.data.text import normalise_name, normalise_text
from hrgx.errors import InputError

IGNORED = "ignored"
MAX_HEADER_LENGTH = 200
# Variables of a Dataset that are read under their own names, so that an exported table can be opened again.
STORED_NUMBERS = ("stat_asymmetry", "sys_asymmetry", "pair_correlation", "bin_correlation", "pair_bin_correlation")

_ESTIMATOR = r"(v0[mac]?|vzero[ac]?|ft0[mac]|zn[ac]|cl[01]|spd)?"
_CLASS = r"(bins?|class(es)?|ranges?|intervals?|percentiles?|selection|percent(age)?|pct)"
# Matched against `normalise_name(header)`, with or without the units.
_ROLE_PATTERNS = {
    "species": r"(identified)?(particle|hadron|species)s?(types?|names?|species)?|name",
    "code": r"pdg(code|id)?|pid",
    "value": r"(measured|integrated|ptintegrated)?(values?|val|yields?|dndy(rap)?)(dndy|data|exp)?|multiplicity|data",
    "energy": r"(collision|cm|cms|cent(er|re)ofmass)?energy|(energy)?(sqrt|root)s(nn|nucleon)?|snn|ecm|cmenergies",
    "centrality": rf"{_ESTIMATOR}(collision|event)?{_ESTIMATOR}(cent(r|rality|ralities)?{_CLASS}{{0,2}}"
    rf"|(multiplicity|mult|activity)?(event)?(class(es)?|percentiles?){_CLASS}?){_ESTIMATOR}|bin",
    "centrality_low": r"cent(rality)?(low|lo|min|from)|cmin",
    "centrality_high": r"cent(rality)?(high|hi|max|to)|cmax",
    "feed_down": r"feeddown",
    "fitted": r"(is)?fit(ted)?|use|used|included?",
    "status": r"status",
    "confidence_level": r"cl|confidence(level)?",
    "upper_limit": r"(is)?(upper)?limit",
    "reference": r"ref|references?|source|citation",
    "system": r"(collision|colliding)?systems?|collisions?(type|species)?",
    "acceptance": r"acceptance",
    "npart": r"(mean|average|avg)?(numberof)?(npart|participants|participa(nt|ting)nucleons)",
    "dnch_deta": r"(mean|average|avg)?dn(ch|charged)?d(eta|η)(rap)?(lab|cms?)?",
    "observable": r"observable|quantity",
    "temperature": r"t|temp|temperature",
    **{name: normalise_name(name) for name in (*STORED_NUMBERS, "derived_from")},
    IGNORED: r"(note|comment|remark)s?|id|index|no|row|mass|year|date|experiment|collaboration|unnamed\d+",
}
EXPLICIT_ROLES = ("scale", "coordinate", "correlated")  # given in columns=, since no usual header implies them
_UNLISTED_ROLES = ("code", IGNORED, "derived_from", *STORED_NUMBERS)
ROLES = (
    *(role for role in _ROLE_PATTERNS if role not in _UNLISTED_ROLES),
    "error",
    "stat",
    "sys",
    "total",
    *EXPLICIT_ROLES,
)
_RESERVED_NAMES = {*YIELD_COLUMNS, *YIELD_DIMS, "centrality_low", "centrality_high", "correlation", "error"}
_PERCENTILE = rf"^{_ESTIMATOR}(event)?(mult|central|mostcentral|(sigma|σ){{2}})"
_ERROR_WORD = re.compile(r"(?<![a-z])(err|unc|sigma|σ|stat(?!us|e)|sys(?!tem(?!atic))|total$)|error|±|\+/?-$")
_SIDE_PATTERNS = {
    "plus": r"\+$|^\+|(?<![a-z])(plus|up|upper|high|hi)(?![a-z])",
    "minus": r"-$|^-|(?<![a-z])(minus|down|dn|lower|low|lo)(?![a-z])",
}
_UNITS = re.compile(r"[(\[]([^()\[\]]*)[)\]]|(?:[ _,/]|\bin )((?:a ?)?[mgt]ev|pct|percent)$|(%)", re.I)


@dataclass(frozen=True)
class Column:
    """A parsed header. `role` is empty if unknown; `error_kind` and `error_side` apply to the role "error"."""

    header: str
    role: str = ""
    units: str = ""
    error_kind: str = ""  # see `classify_error`
    error_side: str = ""  # "plus" or "minus"; empty if symmetric
    exponent: int = 1  # 3 if the cells are cube roots
    label: str = ""  # the species, bin or observable of a column of values in a wide table


def _find_role(text: str) -> str:
    name = normalise_name(text)
    return next((role for role, pattern in _ROLE_PATTERNS.items() if re.fullmatch(pattern, name)), "")


def _parse_error_header(header: str, text: str) -> Column:
    text = re.sub(r"±|\+/?-$|σ", " error", text).strip()
    units = parse_error_units(text)
    text = re.sub(r"[x×*]? ?(1e[-+]?\d+|10{2,})", "", normalise_powers(text))  # checked against the value's header
    text = re.sub(r"%|percent|pct|(?<![a-z])(rel|frac|abs)[a-z]*|value|yield|dn/?dy|[()\[\]]", "", text).strip()
    side = next((side for side, pattern in _SIDE_PATTERNS.items() if re.search(pattern, text)), "")
    text = re.sub(_SIDE_PATTERNS[side], "", text) if side else text
    kind = classify_error(text)
    if kind == "sys source" and not re.search("sys|corr|norm|global", text):
        return Column(header)  # the error of another quantity, such as Npart
    return Column(header, "error", units, kind, side)


def _parse_multiplicity_header(header: str) -> Column | None:
    """Parse dNch/deta or Npart with a midrapidity range or a cube root, as in "<dNch/deta>^{1/3}_{|eta|<0.5}"."""
    text = convert_to_plain_text(header)
    text = RAPIDITY_RANGE.sub(lambda match: "" if is_midrapidity(match[0]) else match[0], text)
    text, root_count = re.subn(r"\(?1\)? ?/ ?3|^(?:sqrt\[3\]|∛|cbrt)", "", text)
    role = _find_role(text)
    return Column(header, role, exponent=3**root_count) if role in ("dnch_deta", "npart") else None


@lru_cache(maxsize=4096)
def parse_header(header: str) -> Column:
    if len(header) > MAX_HEADER_LENGTH:
        return Column(header)
    if header.startswith(SOURCE_PREFIX):
        return Column(header, "correlated")
    text = normalise_text(header).lstrip("# ").lower()
    if role := _find_role(text):
        return Column(header, role, "%" if "%" in text else "")
    if re.search(r"%|percent|pct", text) and re.search(_PERCENTILE, normalise_name(text)):
        return Column(header, "centrality", "%")
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", normalise_text(header)).lstrip("# ").lower()  # splits errPlus
    if _ERROR_WORD.search(words):
        return _parse_error_header(header, words)
    unscaled_header = split_participants(split_unit_factor(header)[0])[0]
    if unscaled_header != header and (column := parse_header(unscaled_header)).role == "value":
        return replace(column, header=header)
    if multiplicity_column := _parse_multiplicity_header(header):
        return multiplicity_column
    # Remove the brackets of sqrt(s), which would otherwise be parsed as units.
    text = re.sub(r"sqrt\s*\((s[^()]*)\)", r"sqrt \1", text.replace("√", "sqrt"))
    units = " ".join("".join(match) for match in _UNITS.findall(text)).strip()
    return Column(header, _find_role(_UNITS.sub("", text)), units)


def build_coordinate_name(header: str) -> str:
    """Return `header` as a name that a formula can use: "<N_coll>" becomes "N_coll"."""
    text = re.sub(r"\\(?:math[a-z]+|text[a-z]*|rm|[lr]angle)|\[.*\]| \(.*\)|[{}]", "", normalise_text(header))
    name = re.sub(r"\W+", "_", text).strip("_")
    if not name.isidentifier() or name in _RESERVED_NAMES:
        raise InputError(f"{header!r} cannot name a coordinate. Rename it, or pass columns={{{header!r}: None}}.")
    return name
