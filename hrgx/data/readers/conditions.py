"""Recognition of the conditions under which a number was measured: kinematic ranges, models and selections."""

import math
import re

from hrgx.data.readers.scale_factors import normalise_powers
from hrgx.data.text import UNSIGNED_NUMBER, normalise_name
from hrgx.hadrons.spelling import convert_to_ascii

CALCULATION = re.compile(
    r"model|theor|generator|simulat|predict|calculat|pythia|urqmd|hijing|herwig|phojet|dipsy|smash|phsd"
    r"|hydro|coalesc|thermus|(?<![a-z])(?:mc|csm|shm|ampt|epos(?:lhc)?)(?![a-z])",
    re.I,
)
SCALING = re.compile(r"scal(?:e|ing)|factor|multipli(?:er|ed)|divided|exponent|(?<![a-z])units?(?![a-z])", re.I)
SELECTION = re.compile(
    r"[<>]|jet|trigger|(?<![a-z])(?:cuts?|raw|per|ratio|limit)(?![a-z])|uncorrected|not corrected|non-?prompt|secondar"
    r"|feed.?down|forward|backward|toward|away|transverse|near.?side|underlying",
    re.I,
)
MOMENTUM = re.compile(r"(?:(?<![a-z])|(?<=d))[pm] ?t(?![a-z]{2})|momentum", re.I)

_CORRECTION = re.compile(r"norm|weight|eff|branch|^br?$|corr|frac|power|purity|err|unc|sigma|sys|stat|%", re.I)
_NUMBER = rf"[-+]?{UNSIGNED_NUMBER}"
_RAPIDITY_SYMBOL = r"(?:y|eta|η)(?:rap)?(?: ?(?:cms?|lab))?"
RAPIDITY_RANGE = re.compile(
    rf"(?:\|\s*{_RAPIDITY_SYMBOL}\s*\||abs\({_RAPIDITY_SYMBOL}\))(?:cms?|lab)?\s*<\s*{_NUMBER}"
    rf"|{_NUMBER}\s*<\s*\|?{_RAPIDITY_SYMBOL}\|?\s*<\s*{_NUMBER}"
    rf"|(?<![a-z]){_RAPIDITY_SYMBOL}\s*[=≈~]\s*{_NUMBER}|mid-? ?rapidity",
    re.I,
)
_KINEMATIC_NAMES = {
    "rapidity": r"(abs)?((pseudo)?rapidity|y|yrap|eta|η|etarap)(cms?|lab|y|ycms?)?"
    r"(range|interval|bins?|window|cut|acceptance|coverage)?y?",
    "momentum": r"(min|max)?(pt|mt|transversemomentum|mtm0?)(min|max|low|high|range|bins?|cut|interval)?([gm]evc?2?)?",
}
_MAX_MIDRAPIDITY_OFFSET = 0.5  # of a range that does not include y = 0
_MAX_MIDRAPIDITY_WIDTH = 2.5  # on each side of y = 0
_MIN_INTEGRATED_MOMENTUM = 10.0  # GeV; the yield above this is negligible


def convert_to_plain_text(text: str) -> str:
    """Return `text` in ASCII without markup, with "<" and ">" as the only comparisons."""
    text = re.sub(r"\\(?:lt|leq?)(?![a-z])|\.L[TE]\.|≤|<=", "<", normalise_powers(text))
    text = re.sub(r"\\(?:gt|geq?)(?![a-z])|\.G[TE]\.|≥|>=", ">", text)
    text = re.sub(r"\\(?:[lr]?vert|mid)(?![a-z])", "|", re.sub(r"\\[lr]angle|[⟨⟩]", " ", text))
    text = re.sub(r"\\(?:to|(?:long)?rightarrow)(?![a-z])|[→⟶]", " --> ", text)
    return convert_to_ascii(text.replace("\\%", "%"))


def classify_kinematics(name: str) -> str:
    """Return "rapidity" or "momentum" if `name` is that variable, else ""."""
    text = normalise_name(re.sub(r"\((?:(?:P|RF)=[^()]*|[GM]eV[^()]*)\)|\[.*\]", "", name, flags=re.I))
    return next((kind for kind, pattern in _KINEMATIC_NAMES.items() if re.fullmatch(pattern, text)), "")


def may_describe_events(name: str) -> bool:
    """Return whether a number called `name` may be a property of a bin, rather than a correction, error or cut."""
    return not any(
        pattern.search(convert_to_plain_text(name)) for pattern in (_CORRECTION, SCALING, CALCULATION, MOMENTUM)
    )


def parse_range(text: str) -> tuple[float, float]:
    """Return the bounds in "-0.5 TO 0.5", "0 < y < 1", "|y| < 0.5", "> 2" or "0.3"; NaN if there are none."""
    text = convert_to_plain_text(text)
    if match := re.search(rf"({_NUMBER})\s*(?:[GM]eV(?:/c)?\s*)?(?:<[^<>]*<|to|-|,|\.\.)\s*({_NUMBER})", text, re.I):
        return float(match[1]), float(match[2])
    if not (match := re.search(rf"(<|±|\+/?-|>)?\s*({_NUMBER})", text)):
        return math.nan, math.nan
    bound = float(match[2])
    return {None: (bound, bound), ">": (bound, math.inf)}.get(match[1], (-abs(bound), bound))


def is_midrapidity(text: str) -> bool:
    low, high = parse_range(text)
    if math.isnan(low):
        return normalise_name(text) in ("mid", "midrapidity", "central")
    extent = max(abs(low), abs(high))
    return extent <= (_MAX_MIDRAPIDITY_WIDTH if low <= 0 <= high else _MAX_MIDRAPIDITY_OFFSET)


def is_unrestricted(kind: str, text: str) -> bool:
    """Return whether the range `text` of a "rapidity" or "momentum" is that of an integrated midrapidity yield."""
    if kind == "rapidity":
        return is_midrapidity(text)
    low, high = parse_range(text)
    if math.isnan(low) or re.search("inf|∞", text, re.I):
        return not low > 0 and bool(re.search(r"inf|∞|integrated|extrapolated|full|all", text, re.I))
    return low <= 0 and high >= _MIN_INTEGRATED_MOMENTUM * (1000 if "mev" in text.lower() else 1)
