"""Reduction of quoted error components to one statistical and one systematic error, without double counting."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from hrgx.arrays import Array
from hrgx.data.shared_errors import SOURCE_PREFIX
from hrgx.data.text import normalise_text
from hrgx.errors import InputError

_FILLER = r"sys(t(em(atic(al)?s?)?)?)?|stat(istic(al|s)?)?|and|plus|oplus|with|of|the|in|quad[a-z]*|added|abs(olute)?"
_FILLER += r"|rel(ative)?|frac(tional)?|percent|pct|exp(erimental)?|data|y|dn|dy|value|yield"
_CONJUNCTION = r"[^,]*?(?:\+|&|⊕|plus|\band\b)[^,]*?|[a-z]*[\s._/-]*"
_STAT_AND_SYS = rf"stat(?:{_CONJUNCTION})sys|sys(?:[^,]*?(?:\+|&|⊕|plus|\band\b)\W*)stat"


def classify_error(label: str) -> str:
    """Return the kind of error: "stat", "sys", "sys source", "sys uncorrelated", "sys total", "total" or "error"."""
    text = re.sub(r"\\[a-z]*(?:rm|text|sigma)", " ", normalise_text(label).lower())
    words = re.sub(r"err(ors?)?|unc(ert(aint(y|ies))?)?(?![a-z])|sigma|[\W\d_]+", " ", text).split()
    qualifiers = [word for word in words if not re.fullmatch(_FILLER, word)]
    has_sys, has_stat = "sys" in text, re.search(r"(?<![a-z])(stat(?!e)|sta$)", " ".join(words))
    if has_stat and not has_sys:
        return "stat"
    if has_stat and re.search(_STAT_AND_SYS, text):
        # With a further qualifier, as in "stat. and point-to-point syst.", other errors are quoted beside it.
        return "stat" if any(not re.match("tot|combined", word) for word in qualifiers) else "total"
    if re.search(r"(un|non).?cor", text):
        return "sys uncorrelated"
    if qualifiers and all(re.match("tot|combined", word) for word in qualifiers):
        return "sys total" if has_sys else "total"
    if qualifiers or has_stat:
        return "sys source"
    return "sys" if has_sys else "error"


def parse_error_units(label: str) -> str:
    """Return "%" or "relative" if an error's label says that its numbers are percentages or fractions, else ""."""
    if re.search(r"(?<![\d.\s])\s*(\\?%|percent|pct)", f"({label}".replace("$", ""), re.I):
        return "%"
    return "relative" if re.search(r"(?<![a-z])(rel|relative|frac|fractional)(?![a-z{])", label, re.I) else ""


def _fill_nan(values: Array, fallback: Array) -> Array:
    return np.where(np.isnan(values), fallback, values)


def _add_in_quadrature(first: Array, second: Array) -> Array:
    return np.where(np.isnan(first), second, np.hypot(first, np.nan_to_num(second)))


def _subtract_in_quadrature(total: Array, component: Array) -> Array:
    return np.sqrt(np.maximum(total**2 - np.nan_to_num(component) ** 2, 0))


def _check_total(total: Array, stat: Array, sys: Array, locations: Sequence[str]) -> None:
    total, stat, sys = np.mean([total, stat, sys], axis=1)
    for row in np.flatnonzero((total < 0.9 * np.fmax(stat, sys)) | (total > 1.1 * (stat + sys)))[:1]:
        problem = f"the error {total[row]:g} is not the total of stat {stat[row]:g} and sys {sys[row]:g}"
        hint = "If it is an additional source, pass columns={its header: 'sys'}; to ignore it, {its header: None}."
        raise InputError(f"{locations[row]}: {problem}. {hint}")


def combine_errors(components: Iterable[tuple[str, Array]], locations: Sequence[str]) -> tuple[Array, Array]:
    """Return (stat, sys) from (kind, magnitudes) pairs; NaN where absent.

    Every array has the shape (2, locations): the downward and the upward errors, which are combined separately.
    """
    sums: defaultdict[str, Array] = defaultdict(lambda: np.full((2, len(locations)), np.nan))
    for kind, magnitudes in components:
        sums[kind] = _add_in_quadrature(sums[kind], magnitudes)
    stat, sys, uncorrelated, total, error = (sums[key] for key in ("stat", "sys", "sys uncorrelated", "total", "error"))
    # By convention, an uncorrelated error that does not exceed "sys" is already included in it. So are the other
    # sources, if together with the uncorrelated error they add up to it.
    is_breakdown = np.isclose(np.hypot(uncorrelated, sums["sys source"]), sys, rtol=0.05).all(0)
    sys = _add_in_quadrature(sys, np.where((uncorrelated <= sys).all(0), np.nan, uncorrelated))
    sys = _fill_nan(sums["sys total"], np.where(is_breakdown, sys, _add_in_quadrature(sums["sys source"], sys)))
    # Named sources that fall short of a quoted total are not the whole systematic error.
    is_incomplete = np.isnan(sums["sys"]) & np.isnan(sums["sys total"]) & (total > 1.1 * np.hypot(stat, sys))
    sys = np.where(is_incomplete, _subtract_in_quadrature(total, stat), sys)
    # An unqualified "error" is whichever of stat and sys is absent; if both are present, it is their total.
    _check_total(np.where(np.isnan(stat + sys), np.nan, error), stat, sys, locations)
    _check_total(total, stat, sys, locations)
    stat, sys = np.where(np.isnan(sys), stat, _fill_nan(stat, error)), _fill_nan(sys, error)
    inferred_stat = np.where(np.isnan(sys), stat, _fill_nan(stat, _subtract_in_quadrature(total, sys)))
    return inferred_stat, _fill_nan(sys, _subtract_in_quadrature(total, stat))


def build_source_name(label: str) -> str:
    """Return the variable for the fully correlated source `label`: "sys,norm. (%)" gives "sys_source_norm"."""
    name = re.sub(r"\W+", "_", re.sub(rf"^{SOURCE_PREFIX}|^syst?\b\.?[, ]+(?=\w)", "", label)).strip("_")
    return SOURCE_PREFIX + name


def combine_errors_and_sources(
    components: Iterable[tuple[str, Array]], shifts: Mapping[str, Array], locations: Sequence[str]
) -> dict[str, Array]:
    """Return the columns of rows that hold errors: the mean and asymmetry of stat and sys, and `shifts`.

    The fully correlated sources in `shifts` are not a part of sys, even if the table quotes a total that has them.
    """
    sources = [("sys source", np.tile(abs(shift), (2, 1))) for shift in shifts.values()]
    stat, sys = combine_errors([*components, *sources], locations)
    if sources:
        correlated = np.sqrt(np.nansum([errors**2 for _, errors in sources], axis=0))
        sys = np.where(np.isclose(sys, correlated, atol=0), 0, _subtract_in_quadrature(sys, correlated))
    columns = dict(shifts)
    for name, (minus, plus) in (("stat", stat), ("sys", sys)):
        columns[name] = (minus + plus) / 2
        asymmetry = np.divide(plus - minus, plus + minus, out=np.zeros(len(plus)), where=plus + minus > 0)
        columns[f"{name}_asymmetry"] = asymmetry
    return columns
