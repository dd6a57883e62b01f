"""Resolve the spelling of one species to its canonical name. An ambiguous spelling is an error."""

import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache

from hrgx.errors import InputError
from hrgx.hadrons.names import NET_BARYON, load_builtin_states, load_names_by_code
from hrgx.hadrons.states import NON_HADRONS, State, parse_pdg_code

_UNICODE_TO_ASCII = {
    **{
        "π": "pi",
        "η": "eta",
        "ρ": "rho",
        "ω": "omega",
        "ψ": "psi",
        "Ψ": "Psi",
        "χ": "chi",
        "φ": "phi",
        "Φ": "Phi",
        "α": "alpha",
    },
    **{"Δ": "Delta", "∆": "Delta", "Λ": "Lambda", "Σ": "Sigma", "Ξ": "Xi", "Ω": "Omega"},
    **{"\u0304": "bar", "\u0305": "bar", "′": "'", "’": "'", "∗": "*", "×": "*", "·": "*", "⁄": "/"},
    **dict.fromkeys("‐‑‒–—−", "-"),
}
_LATEX_SYMBOLS = {"ast": "*", "star": "*", "prime": "'", "times": "*", "cdot": "*", "varphi": "phi", "pm": "±"}
_LATEX_STYLE = r"\\(?:math(?:rm|it|bf|sf)|text(?:rm|it|bf)?|mbox|rm|it|bf|left|right)(?![A-Za-z])|\\[,;! ]"
_LATEX_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"

# Multiplet -> space-separated synonyms, in lower case.
_SYNONYMS = {
    "pi": "pion",
    "k": "ka kaon",
    "p": "proton protons pr prot",
    "n": "neutron",
    "lambda": "lam",
    "xi": "ksi",
    "eta'": "eta'(958) etaprime etaprime(958)",
    "rho": "rho(770)",
    "phi": "phi(1020)",
    "k*": "k*(892) kstar kstar(892)",
    "delta": "delta(1232)",
    "sigma(1385)": "sigma* sigma*(1385)",
    "xi(1530)": "xi* xi*(1530)",
    "lambda(1520)": "lambda*(1520) lambda1520",
    "d*": "d*(2007) d*(2010) dstar",
    "j/psi": "jpsi j/psi(1s)",
    "etac(1s)": "etac",
    "psi(2s)": "psi2s psi' psi(3686)",
    **{f"{stem}(1p)": stem for stem in ("chic0", "chic1", "chic2", "hc")},
    "sigmac(2455)": "sigmac",
    "d": "deuteron deuterons deut 2h",
    "t": "triton trit 3h h3",
    "he3": "3he he-3 helium3 helium-3",
    "he4": "4he he-4 helium4 helium-4 alpha",
    "hypertriton": "3lambdah lambda3h 3hlambda h3lambda h3l",
    **{f"{element}{count}": f"{count}{element}" for element in ("h", "li") for count in (4, 5)},
    "he5": "5he",
    "hyperhydrogen4": "4lambdah lambda4h 4hlambda h4lambda h4l",
    "hyperhelium4": "4lambdahe lambda4he 4helambda he4lambda he4l",
    "hyperhelium5": "5lambdahe lambda5he 5helambda he5lambda he5l",
}
_STEMS = {synonym: stem for stem, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}
_FULL_NAME_ALIASES = {
    **dict.fromkeys(["k0s", "ks0", "ks", "kshort", "k0short", "k0-short", "k(s)0"], "K0S"),
    **dict.fromkeys(["k0l", "kl0", "kl", "klong", "k0long", "k0-long", "k(l)0"], "K0L"),
    **dict.fromkeys(["net-baryon", "netbaryon", "net-baryons", "netbaryons", "net-b", "netb"], NET_BARYON),
    "omega(782)": "omega",
}
_CHARGE_SUFFIXES = {"++": 2, "--": -2, "+": 1, "-": -1, "0": 0}


@lru_cache(maxsize=32768)
def convert_to_ascii(text: str) -> str:
    """Convert Unicode and LaTeX to ASCII: an overline becomes the suffix "bar"; sub- and superscripts are inlined."""
    text = unicodedata.normalize("NFKD", text).translate(str.maketrans(_UNICODE_TO_ASCII))
    text = re.sub(_LATEX_STYLE, "", text.replace("$", ""))
    text = re.sub(rf"\\[dt]?frac\s*{_LATEX_GROUP}\s*{_LATEX_GROUP}", r"(\1) / (\2)", text)
    text = re.sub(rf"\\(?:bar|overline)\s*(?:{_LATEX_GROUP}|(\\?[A-Za-z]+))", r"\1\2bar", text)
    text = re.sub(r"\\([A-Za-z]+)", lambda command: _LATEX_SYMBOLS.get(command[1], command[1]), text)
    # The subscript is a spin, not a charge: K^*_0 is not K*0.
    text = re.sub(r"\^\{?([*'])\}?_\{?(\d)\}?", r"\2\1", text)
    text = re.sub(r"/ \(([0-9.]+)\)", r"/ \1", text)
    text = re.sub(r"\s*[_^]\s*|[{}]", "", re.sub(r"\{\s+", "{", text))
    return " ".join(text.split())


@cache
def _load_multiplets() -> dict[str, list[State]]:
    multiplets = defaultdict(list)
    for name, state in load_builtin_states().items():
        multiplets[name.replace("bar", "").replace("_", "").rstrip("+-0").lower()].append(state)
    return dict(multiplets)


def _has_bar(state: State) -> bool:
    return "bar" in state.name


def _split_charge(token: str) -> tuple[str, int | None]:
    """Return the multiplet stem and the charge, if specified. The charge may precede the mass, as in K*0(892)."""
    stem = _STEMS.get(token, token)
    if stem not in _load_multiplets() and (match := re.fullmatch(r"(.+?)(\+\+|--|\+|-|0)(\(\d+\))?", token)):
        stem = match[1] + (match[3] or "")
        return _STEMS.get(stem, stem), _CHARGE_SUFFIXES[match[2]]
    return stem, None


def find_matching_names(text: str) -> list[str]:
    """Return every canonical name that the ASCII `text` can denote."""
    if text.endswith((" +", " -")) and len(find_matching_names(text[:-2])) == 1:
        return []  # "K +" is K+, but "p +" is an incomplete sum
    text = text.replace(" ", "")
    token = text.lower()
    if token in _FULL_NAME_ALIASES:
        return [_FULL_NAME_ALIASES[token]]
    token = re.sub(r"-?(plus|minus|zero)", lambda sign: {"plus": "+", "minus": "-", "zero": "0"}[sign[1]], token)
    # Thermal-FIST writes D(s) for Ds+, and Lambda(c)+ for Lambda_c+.
    token = re.sub(r"\(([cs]\d?)\)", r"\1", re.sub(r"^d\(s\d?\)\*?(\(\d+\))?$", r"\g<0>+", token))
    # In Sigmabar+ the charge is the antiparticle's. In anti-Sigma+ and Sigma+bar it may also be the particle's.
    is_antiparticle_charge = bool(re.search(r"[^-+](bar|~)", token))
    token, bar_count = re.subn(r"^anti-?|-?bar|~", "", token)
    stem, charge = _split_charge(token)
    members = _load_multiplets().get(stem, [])
    if stem == "d":
        members = [state for state in members if bool(state.C) == (token in ("d0", "d+", "d-"))]
        if token in ("d+", "d-") and "D" not in text:
            return ["d", "D+"] if token == "d+" and not bar_count else ["dbar", "D-"]
    # Upper-case D, N and T do not denote the deuteron, the neutron and the triton.
    if bar_count > 1 or (re.fullmatch(r"d|[nt][-+0]*", token) and re.search("[DNT]", re.sub("(?i)anti", "", text))):
        return []
    if stem == "omega" and not bar_count and not charge:
        return ["omega"] if text.startswith("omega") else ["omega", "Omega-"]
    if charge is None:
        matches = [state for state in members if _has_bar(state) == bool(bar_count)]
        if bar_count and stem == "xi":
            return ["Xibar+"]
        if bar_count and matches and matches[0].B == 0:
            matches = [state for state in members if (state.S, state.C) == (matches[0].S, matches[0].C)]
    elif bar_count:
        candidates = [state for state in members if _has_bar(state) and abs(state.Q) == abs(charge)]
        matches = [state for state in candidates if is_antiparticle_charge and charge == state.Q] or candidates
    else:
        candidates = [state for state in members if charge == state.Q]
        matches = [state for state in candidates if not _has_bar(state)] or candidates
    return [state.name for state in matches]


def resolve_name(text: str) -> str | None:
    """Return the canonical name for the ASCII `text`, or None. A hadron code without a name is returned as text."""
    if code := parse_pdg_code(text.removeprefix("+")):
        name = load_names_by_code().get(code)
        if name in NON_HADRONS or (name is None and -code in load_names_by_code()):
            return None
        is_hadron_code = re.fullmatch(r"10\d{8}|\d{0,4}[1-5][1-5][1-9]", str(abs(code)))
        return name or (str(code) if is_hadron_code else None)
    matches = find_matching_names(text)
    if len(matches) > 1:
        sum_hint = "a sum with spaces around the plus sign, as in 'Omega- + Omegabar+'"
        raise InputError(f"The species {text!r} is ambiguous: write one of {', '.join(matches)}, or {sum_hint}.")
    return matches[0] if matches else None
