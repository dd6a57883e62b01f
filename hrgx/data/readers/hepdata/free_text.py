"""Extraction of known fields from the free text of HEPData headers, qualifiers and descriptions."""

import re
from functools import lru_cache

from hrgx.data.readers.conditions import RAPIDITY_RANGE, convert_to_plain_text
from hrgx.data.readers.read_options import ReadOptions
from hrgx.hadrons import get_antiparticle, parse_species

_MAX_TEXT_LENGTH = 900
_MAX_EXPRESSION_WORDS = 7
_NUCLEUS = "Au|Pb|Cu|Xe|Ru|Zr|Ar|Sc|Be|Al|Ne|U|O|C"
_YIELD_TERM = re.compile(
    r"(?:\(?1\)? ?/ ?\(?N ?(?:ev(?:en)?ts?|ev|INEL(?:>0)?|NSD)\)*[ *]*)?"
    r"(?:[<(]\s*(?=[^<>()]*[>)]))?(?:\(d ?N(\S{0,20}?)\) / \(d ?y\)|d ?N ?([^/\s]{0,20}) ?/ ?d ?y(?:rap)?)(?:\s*>)?"
    r"|(?:pT.)?(?:integrated )?\byields?\b",
    re.I,
)
_FIELDS = {
    "rapidity": RAPIDITY_RANGE,
    "energy": re.compile(r"(?:(?:sqrt|√) ?\(?s(?: ?NN)?\)? ?= ?)?(?<![\d.])(\d[\d.]* ?[GT]eV)(?!/)", re.I),
    "centrality": re.compile(r"(?<![\d.])(\d[\d.]* ?%? ?(?:-+|to) ?\d[\d.]* ?(?:%|pct))", re.I),
    # Without a sign between the beams, case matters: "pbar" is not Pb-Ar.
    "system": re.compile(
        rf"(?<![A-Za-z])((?i:(?:{_NUCLEUS}|p|d) ?[-+] ?(?:{_NUCLEUS}))"
        rf"|(?:{_NUCLEUS}|p|d) ?(?:{_NUCLEUS})|p ?[-+]? ?p)(?![A-Za-z+])"
    ),
}
_FILLER = re.compile(
    r"(?<![a-z])(?:INEL ?(?:> ?0)?|NSD|(?-i:MB)|min(?:imum|\.)? ?bias|inelastic|inclusive|primary|events?|data|exp"
    r"|measured|experiment(?:al)?|collisions?|central(?:ity)?|V0[MAC]|FT0[MAC]|ZN[AC]|CL1|ALICE|STAR|PHENIX|BRAHMS"
    r"|PHOBOS|HADES|NA49|NA61|CMS|in|at|for|of|on)(?![a-z])\.?",
    re.I,
)
_MEAN_PHRASE = r"(?:average[ds]?|mean) (?:of|over|between)\b[^.]{0,50}(?:anti|bar|charge)|(?:charge|anti\S*).averaged"
_SUM_PHRASE = r"\bsum(?:med)? (?:of|over)\b[^.]{0,50}(?:anti|bar|charge)"


def split_yield_term(header: str) -> tuple[bool, str]:
    """Return whether `header` has "dN/dy" or "yield", and the rest of it as plain text."""
    text = convert_to_plain_text(header)
    remainder, count = _YIELD_TERM.subn(lambda match: f" {match[1] or match[2] or ''} ", text)
    if remainder.count(")") > remainder.count("("):  # the bracket of "(dN/dy)"
        remainder = remainder.replace(")", "", 1)
    return count > 0, remainder


def split_fields(text: str, options: ReadOptions) -> tuple[list[tuple[str, str]], str]:
    """Return the (role, value) pairs in a text such as "K+, Au+Au 39 GeV, 0-5%", and the part that is none of them."""
    if options.try_parse_label(text):
        return [("species", text)], ""
    text = convert_to_plain_text(text)
    fields = []
    for role, pattern in _FIELDS.items():
        if len(matches := list(pattern.finditer(text))) == 1:
            fields.append((role, matches[0][matches[0].lastindex or 0]))
            text = pattern.sub(" ", text)
    text = re.sub(r"\([\s,;]*\)|\[[\s,;]*\]", " ", _FILLER.sub(" ", text))
    text = " ".join(re.sub(r"[,;:|]", " ", text).split())
    if text and options.try_parse_label(text):
        return [*fields, ("species", text)], ""
    return fields, text


def split_reaction(text: str, options: ReadOptions) -> tuple[str, str]:
    """Return the beams and the product of "PB PB --> PHI < K- K+ > X"; both are "" if `text` has no arrow."""
    beams, *products = re.split(r"\s*-+>\s*", convert_to_plain_text(text))
    if not products:
        return "", ""
    product = re.sub(r"\s*<[^<>]*>", "", products[0])
    # In "K+ X" the plus is a charge; in "phi + X" and "K+ + X" the last one is not.
    candidates = [re.sub(suffix, "", product) for suffix in (r"\s\+\s*X$", r"(?<=[\s+\-)])X$", r"\+\s*X$")]
    candidates = [candidate.strip() for candidate in candidates if candidate != product]
    return beams, next(filter(options.try_parse_label, candidates), product)


@lru_cache(maxsize=64)
def _list_described_sums(description: str) -> frozenset[str]:
    """Return the labels of the sums and means that `description` writes out, taking the longest expression first."""
    words, labels = description.split(), set()
    is_used = [False] * len(words)
    for length in range(_MAX_EXPRESSION_WORDS, 0, -1):
        for start in range(len(words) - length + 1):
            text = " ".join(words[start : start + length]).rstrip(".,;:")
            is_candidate = "+" in text and re.search("bar|anti|-", text, re.I)
            if (
                is_candidate
                and not any(is_used[start : start + length])
                and (label := ReadOptions().try_parse_label(text))
            ):
                labels.add(label)
                is_used[start : start + length] = [True] * length
    return frozenset(labels)


def find_described_alternative(label: str, table_labels: set[str], description: str) -> str:
    """Return the sum or mean of particle and antiparticle that `description` gives in place of `label`, else ""."""
    expression = parse_species(label)
    name = expression.names[0]
    if not description or len(expression.factors) > 1 or get_antiparticle(name) == name:
        return ""
    total = parse_species(f"{name} + {get_antiparticle(name)}").label
    mean = parse_species(f"({total})/2").label
    is_single = label == name and get_antiparticle(name) not in table_labels
    text = convert_to_plain_text(description[:_MAX_TEXT_LENGTH])
    labels = _list_described_sums(text)
    says_mean = mean in labels or re.search(_MEAN_PHRASE, text, re.I)
    says_sum = not says_mean and (total in labels or re.search(_SUM_PHRASE, text, re.I))
    if label == total and says_mean and not re.search(_SUM_PHRASE, text, re.I) and mean not in table_labels:
        return mean
    return total if (label == mean or is_single) and says_sum and total not in table_labels else ""
