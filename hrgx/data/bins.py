"""Centrality bins: labels, edges, and wide bins as weighted means of narrow ones."""

import math
import re
from collections.abc import Mapping

from hrgx.data.text import normalise_text
from hrgx.errors import InputError

Edges = tuple[float, float]

DEFAULT_BIN = "all"
_EDGE = r"(\d+(?:[.,]\d+)?)\s*%?"
_RANGE = re.compile(rf"[(\[]?\s*{_EDGE}\s*(?:-+|to|_|\.\.|,\s)\s*{_EDGE}\s*[)\]]?\s*(?:%|pct|percent)?", re.I)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d.*|\d+[-. /]+{_MONTH}.*|{_MONTH}[-. /]+\d+|\d+/\d+/\d+", re.I)


def parse_bin_edges(label: str) -> Edges:
    """Return the edges in percent of a label such as "0-5"; NaN for a named class such as "I" or "central"."""
    match = _RANGE.fullmatch(normalise_text(label).replace("\\%", "%").replace("$", ""))
    if not match:
        return math.nan, math.nan
    return float(match[1].replace(",", ".")), float(match[2].replace(",", "."))


def parse_bin_label(text: str) -> str:
    """Return the canonical label: "0–5 %" becomes "0-5", and a named class is unchanged."""
    low, high = parse_bin_edges(text)
    if not math.isnan(low):
        if not low < high <= 100:
            raise InputError(f"the centrality {text!r} is not a range from low to high within 0-100%.")
        return f"{low:g}-{high:g}"
    if _DATE.fullmatch(text):
        raise InputError(f"the centrality {text!r} is a date: a spreadsheet has converted it. Write it as '5-10%'.")
    if re.match(r"[-+(]?\d+\s*%?\s*-|\d+\.\d*[1-9]\d*$", normalise_text(text)):
        raise InputError(f"the centrality {text!r} is not a range. Give both edges in percent, such as '0-5'.")
    return normalise_text(text)


def find_tiling(edges: Edges, bins: Mapping[str, Edges]) -> dict[str, float]:
    """Return the weights that express the bin `edges` as a mean of the fewest `bins`; empty if they do not tile it."""
    low, high = edges
    tilings: dict[float, dict[str, float]] = {low: {}}  # by the edge up to which they reach from `low`
    for (start, end), label in sorted((pair, label) for label, pair in bins.items() if low <= pair[0] < high):
        if start in tilings and (end not in tilings or len(tilings[start]) + 1 < len(tilings[end])):
            tilings[end] = {**tilings[start], label: (end - start) / (high - low)}
    return tilings.get(high, {})


def average_over_bin(label: str, values: Mapping[str, float]) -> float:
    """Return the mean in the bin `label` of a quantity that has `values` in other bins; NaN if they do not tile it."""
    if label in values:
        return values[label]
    weights = find_tiling(parse_bin_edges(label), {other: parse_bin_edges(other) for other in values})
    return sum(weight * values[other] for other, weight in weights.items()) if weights else math.nan


def find_finest_bins(bins: Mapping[str, Edges]) -> tuple[list[str], dict[str, dict[str, float]]]:
    """Return the bins to fit, and for each label the weights that express it as a width-weighted mean of those.

    `bins` maps labels to edges in percent. The bins to fit are the largest non-overlapping subset (ties go to the
    widest coverage), sorted by centrality and followed by the labels with NaN edges. The weights omit any bin that
    the fitted bins do not tile exactly.
    """
    classes = [label for label, edges in bins.items() if math.isnan(sum(edges))]
    ranges = sorted((label for label in bins if label not in classes), key=lambda label: bins[label][::-1])

    # Interval scheduling: best[i] is the (count, coverage, labels) of the best subset of the first i ranges.
    best: list[tuple[int, float, tuple[str, ...]]] = [(0, 0.0, ())]
    for index, label in enumerate(ranges):
        low, high = bins[label]
        count, coverage, subset = best[sum(bins[previous][1] <= low for previous in ranges[:index])]
        best.append(max(best[-1], (count + 1, coverage + high - low, (*subset, label)), key=lambda entry: entry[:2]))
    finest = {label: bins[label] for label in best[-1][2]}

    weights = {}
    for label, (low, high) in bins.items():
        widths = {inner: end - start for inner, (start, end) in finest.items() if low <= start < end <= high}
        if label in classes:
            weights[label] = {label: 1.0}
        elif widths and math.isclose(sum(widths.values()), high - low):
            weights[label] = {inner: float(width / (high - low)) for inner, width in widths.items()}
    return [*finest, *classes], weights
