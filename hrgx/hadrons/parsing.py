"""Parse sums, means, products and ratios of species."""

import re
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral

import xarray as xr

from hrgx.errors import InputError, build_unknown_name_error
from hrgx.hadrons.expressions import Expression, Terms
from hrgx.hadrons.names import NET_BARYON, get_antiparticle, list_canonical_names
from hrgx.hadrons.spelling import convert_to_ascii, find_matching_names, resolve_name
from hrgx.hadrons.states import conjugate_name

NameMap = Mapping[str, str]  # text -> species name in a catalog
Factors = list[dict[str, float]]  # the species weights of each factor of a product

MAX_EXPRESSION_LENGTH = 300
MAX_FACTORS = 8
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
# "+" is an operator if a name follows and it is not a charge suffix before a space; "-" needs surrounding spaces.
_SUM_OPERATOR = r"\s\+\s*(?=-?[\w(])|(?<=.)\+(?!(?i:bar))(?=\w|\((?!\d+\)))|\s-\s(?=-?[\w(])"
# "*" is an operator between spaces, or before a name or a parenthesis; in K*0, K*bar and K*(892)0 it is not.
_PRODUCT_OPERATOR = r"\s\*\s|\*\s*(?!(?i:bar|plus|minus|zero))(?=[A-Za-z]|\((?!\d+\)))"
# Only squares: He^3 and He^4 are names.
_SQUARE_SUFFIX = r"(?:\s*\^\s*2|\^\{2\}|²|\s*\*\*\s*2)(?=\$?\s*(?:$|[)/*×·}]|\\times|\\cdot))"


def _split_operands(text: str, operator_pattern: str) -> list[tuple[str, str]]:
    """Split `text` on operators outside parentheses into (preceding operator, operand) pairs."""
    operands, start, operator = [], 0, ""
    for match in re.finditer(operator_pattern, text):
        if text.count("(", 0, match.start()) == text.count(")", 0, match.start()):
            operands.append((operator, text[start : match.start()].strip()))
            start, operator = match.end(), match[0].strip()
    return [*operands, (operator, text[start:].strip())]


def _strip_parentheses(text: str) -> str:
    while text.startswith("(") and text.endswith(")"):
        if any(text.count("(", 0, end) == text.count(")", 0, end) for end in range(1, len(text))):
            break
        text = text[1:-1].strip()
    return text


def _scale_weights(weights: dict[str, float], factor: float) -> dict[str, float]:
    return {name: weight * factor for name, weight in weights.items()}


def _parse_sum(text: str, aliases: NameMap) -> dict[str, float]:
    text = _strip_parentheses(text)
    if text in aliases:
        return {aliases[text]: 1.0}
    terms = _split_operands(text, _SUM_OPERATOR)
    if len(terms) == 1:
        return _parse_term(text, aliases)
    if len(_split_operands(text, "/")) > 1 and not all(re.fullmatch(rf"[^/]*/\s*{_NUMBER}", term) for _, term in terms):
        raise InputError(f"The division in {text!r} is ambiguous. Use parentheses, as in '(p + pbar)/2'.")
    # "Xi" and "Omega" may mean a particle or a sum; followed by the antiparticle, they mean the particle.
    for name in ("Xi-", "Omega-"):
        if terms[0][1].lower() == name[:-1].lower() and find_matching_names(terms[1][1]) == [get_antiparticle(name)]:
            terms[0] = ("", name)
    weights: dict[str, float] = {}
    for operator, term in terms:
        for name, weight in _parse_sum(term, aliases).items():
            weights[name] = weights.get(name, 0.0) + (-weight if operator == "-" else weight)
    return weights


def _parse_term(text: str, aliases: NameMap) -> dict[str, float]:
    if name := resolve_name(text):
        return {aliases.get(name, name): 1.0}
    if (quotient := re.fullmatch(rf"(.+)/\s*({_NUMBER})", text)) and 0 < float(quotient[2]) < 100:
        return _scale_weights(_parse_sum(quotient[1].strip(), aliases), 1 / float(quotient[2]))
    # A space, "*", "(" or "K" must follow a factor, so that 4H or 6He is never parsed as a product.
    if (product := re.fullmatch(rf"({_NUMBER})(?:\s*\*\s*|\s+|(?=[(K]))(.+)", text)) and float(product[1]) < 100:
        return _scale_weights(_parse_sum(product[2], aliases), float(product[1]))
    if len(_split_product(text, aliases)) > 1 or text.endswith("**2"):
        raise InputError(f"{text!r} is not a species. A product can contain sums, but a sum cannot contain products.")
    raise build_unknown_name_error("species", text, dict.fromkeys([*list_canonical_names(), *aliases.values()]))


def _split_product(text: str, aliases: NameMap) -> list[str]:
    """Return the factors of `text`. A leading number is the weight of the next factor, not a factor or a PDG code."""
    if text in aliases or len(_split_operands(text, _SUM_OPERATOR)) > 1 or find_matching_names(text):
        return [text]
    factors = [""]
    for _, operand in _split_operands(text, _PRODUCT_OPERATOR):
        is_weight = re.fullmatch(_NUMBER, operand) and float(operand) < 100
        factors[-1:] = [f"{factors[-1]}{operand} * "] if is_weight else [factors[-1] + operand, ""]
    return factors if factors[-1] else factors[:-1]


def _split_ratio(text: str, aliases: NameMap) -> list[str]:
    # A slash is not the ratio operator inside a name (J/psi) or before a number below 100 (a mean).
    name_lookaheads = "".join(f"(?!{re.escape(name.partition('/')[2])})" for name in aliases if "/" in name)
    ratio_operator = rf"(?!(?<=[Jj])/(?i:psi))/{name_lookaheads}(?!\s*[0-9]{{1,2}}(?:\.[0-9]+)?\s*(?:$|/|[-+]\s))"
    sides = [side for _, side in _split_operands(text, ratio_operator)]
    if len(sides) > 2 or (len(sides) == 2 and any(len(_split_operands(side, _SUM_OPERATOR)) > 1 for side in sides)):
        raise InputError(f"The division in {text!r} is ambiguous. Use parentheses, as in '(p + pbar) / pi+'.")
    if len(sides) == 2 and len(_split_product(sides[1], aliases)) > 1:
        raise InputError(f"The division in {text!r} is ambiguous. Use parentheses, as in 't * p / (d * d)'.")
    return sides


def _parse_factors(text: str, aliases: NameMap) -> tuple[Factors, Factors]:
    """Return the factors of the numerator and of the denominator."""
    text = _strip_parentheses(text)
    if text in aliases:
        return [{aliases[text]: 1.0}], []
    if len(sides := _split_ratio(text, aliases)) == 2:
        parts = [_parse_factors(sides[0], aliases), _parse_factors(sides[1], aliases)[::-1]]
    elif len(operands := _split_product(text, aliases)) > 1:
        parts = [_parse_factors(operand, aliases) for operand in operands]
    elif text.endswith("**2") and _is_one_operand(text[:-3]):
        parts = [_parse_factors(text[:-3], aliases)] * 2
    else:
        return [_parse_sum(text, aliases)], []
    numerator, denominator = ([factor for part in parts for factor in part[side]] for side in (0, 1))
    if len(numerator) + len(denominator) > MAX_FACTORS:
        raise InputError(f"{text!r} has more than {MAX_FACTORS} factors.")
    return numerator, denominator


def _is_one_operand(text: str) -> bool:
    """Return whether a power after `text` applies to all of it."""
    return not text[:1].isdigit() and len(_split_operands(text, _SUM_OPERATOR)) == 1


@lru_cache(maxsize=1)
def _get_name_ranks() -> dict[str, int]:
    return {name: index for index, name in enumerate(list_canonical_names())}


def _sort_factors(factors: Factors) -> tuple[Terms, ...]:
    """Order each sum as the built-in list, and the product in reverse, as in t * p."""
    ranks = _get_name_ranks()

    def get_key(term: tuple[str, float]) -> tuple[object, ...]:
        return term[1] < 0, ranks.get(term[0], len(ranks)), term[0][0] == "-", term

    sums = [tuple(sorted(weights.items(), key=get_key)) for weights in factors]
    return tuple(sorted(sums, key=lambda terms: list(map(get_key, terms)), reverse=True))


def _is_conjugation_invariant(factors: Factors, antiparticles: NameMap) -> bool:
    conjugates = [
        {antiparticles.get(name) or get_antiparticle(name): weight for name, weight in weights.items()}
        for weights in factors
    ]
    return all(NET_BARYON not in weights and factors.count(weights) == conjugates.count(weights) for weights in factors)


def _parse_expression(text: str, aliases: NameMap, ascii_aliases: NameMap, antiparticles: NameMap) -> Expression:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise InputError(f"The species {text[:40]!r}... is longer than {MAX_EXPRESSION_LENGTH} characters.")
    sides: tuple[Factors, Factors]
    if text in aliases:
        sides = [{aliases[text]: 1.0}], []
    else:
        sides = _parse_factors(convert_to_ascii(re.sub(_SQUARE_SUFFIX, "**2", text)), ascii_aliases)
    for weights in sides[0] + sides[1]:
        if not all(abs(weight) > 1e-9 for weight in weights.values()) or max(weights.values()) < 0:
            raise InputError(f"In {text!r} a species cancels or has zero weight, or all weights are negative.")
    is_even = all(_is_conjugation_invariant(side, antiparticles) for side in sides)
    return Expression(_sort_factors(sides[0]), _sort_factors(sides[1]), is_even)


@lru_cache(maxsize=4096)
def _parse_without_catalog(text: str) -> Expression:
    return _parse_expression(text, {}, {}, {})


@lru_cache(maxsize=16)
def _build_name_maps(
    names: tuple[str, ...], codes: tuple[int, ...], has_charge: tuple[bool, ...], is_baryon: tuple[bool, ...]
) -> tuple[NameMap, NameMap, NameMap]:
    """Map a catalog's names and codes to species, verbatim and in ASCII, and map its species to antiparticles."""
    aliases = {str(code): name for code, name in zip(codes, names, strict=True) if code}
    aliases |= {name: name for name in names}
    # convert_to_ascii drops underscores and other markup, so catalog names must also match in converted form.
    ascii_aliases = {convert_to_ascii(alias): name for alias, name in aliases.items() if not alias.isalnum()} | aliases
    rows = zip(names, has_charge, is_baryon, strict=True)
    antiparticles = {name: conjugate_name(name, baryon) if charged else name for name, charged, baryon in rows}
    return aliases, ascii_aliases, antiparticles


def parse_species(text: str | int, catalog: xr.Dataset | None = None) -> Expression:
    """Parse a species, or a sum, difference, mean, product or ratio of species, such as "t * p / (d * d)".

    `text` uses names in ASCII, Unicode, LaTeX or HEPData's upper case, or PDG codes. A hadron code without a built-in
    name becomes the name, and is looked up in the hadron list when yields are computed. The names and codes in
    `catalog` are also accepted, and take precedence.
    """
    if isinstance(text, bool) or not isinstance(text, str | Integral):
        raise InputError(f"A species must be a name or an integer PDG code, got {text!r}.")
    text = str(text).strip()
    if catalog is None:
        return _parse_without_catalog(text)
    charges = catalog["charges"].variable.transpose("species", "charge").values
    is_baryon = charges[:, catalog["charge"].values.tolist().index("B")] != 0
    columns = (catalog["species"].values, catalog["pdg"].values, charges.any(axis=1), is_baryon)
    return _parse_expression(text, *_build_name_maps(*(tuple(column.tolist()) for column in columns)))
