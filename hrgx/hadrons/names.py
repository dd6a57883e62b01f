"""Canonical species names, with their PDG codes, antiparticles and symbols. None of these depends on a catalog."""

import re
from functools import cache

from hrgx.errors import build_unknown_name_error
from hrgx.hadrons.states import (
    NON_HADRONS,
    State,
    add_antiparticles,
    conjugate_name,
    conjugate_state,
    is_nuclear_level,
    parse_pdg_code,
)
from hrgx.hadrons.tables import BUILTIN_DIRECTORY, SPECIES_SUFFIX, read_table

CHARM_TABLE, UNCONFIRMED_TABLE, EXCITED_NUCLEI_TABLE = "pdg2026-charm", "pdg2026-unconfirmed", "excited-nuclei"
TABLES = ("pdg2026", "nuclei", CHARM_TABLE, EXCITED_NUCLEI_TABLE, UNCONFIRMED_TABLE)
# The tables of each built-in list.
CATALOGS = {"pdg2026": ("pdg2026",), "pdg2026-all": ("pdg2026", UNCONFIRMED_TABLE), "nuclei": ("nuclei",)}
NET_BARYON = "net-baryon"
# PDG codes of the short- and long-lived neutral kaons. Each is half K0 and half K0bar.
KAON_MIXTURES = {"K0S": 310, "K0L": 130}
NUCLEI = frozenset(name + suffix for name in ("d", "t", "He3", "He4", "hypertriton") for suffix in ("", "bar"))

_GREEK_PATTERN = "pi|eta|rho|omega|phi|psi|chi|Delta|Lambda|Sigma|Xi|Omega"
_ELEMENTS = {1: "H", 2: "He", 3: "Li"}


@cache
def load_table_states(table: str) -> dict[str, State]:
    """Return the species of one of `TABLES`, antiparticles included, by name."""
    particles = read_table(BUILTIN_DIRECTORY / (table + SPECIES_SUFFIX), State)
    return {state.name: state for state in add_antiparticles(particles)}


@cache
def load_builtin_states() -> dict[str, State]:
    """Return the hadrons and nuclei of all built-in tables, antiparticles included, by name."""
    return {name: state for table in TABLES for name, state in load_table_states(table).items()}


@cache
def _load_codes_by_name() -> dict[str, int]:
    hadron_codes = {name: state.pdg for name, state in load_builtin_states().items()}
    return hadron_codes | KAON_MIXTURES | {name: code for name, (code, _) in NON_HADRONS.items()}


@cache
def load_names_by_code() -> dict[int, str]:
    """Return the canonical name of each built-in PDG code, the photon and leptons included.

    Unconfirmed states and nuclear levels are omitted: other lists assign their codes differently.
    """
    omitted = {name for name, state in load_builtin_states().items() if is_nuclear_level(state)}
    omitted |= set(load_table_states(UNCONFIRMED_TABLE))
    return {code: name for name, code in _load_codes_by_name().items() if code and name not in omitted}


def list_canonical_names() -> list[str]:
    """Return every species name that is valid without a catalog."""
    return [*load_builtin_states(), *KAON_MIXTURES, NET_BARYON]


def get_pdg_code(name: str) -> int:
    """Return the PDG code of a canonical `name`, or 0 if the PDG has not assigned one."""
    if name in _load_codes_by_name():
        return _load_codes_by_name()[name]
    if name == NET_BARYON or parse_pdg_code(name):
        return parse_pdg_code(name)
    raise build_unknown_name_error("species", name, list_canonical_names())


def get_antiparticle(name: str) -> str:
    """Return the antiparticle's canonical name. Self-conjugate species (K0S, phi) and net-baryon map to themselves."""
    if name in load_builtin_states():
        return conjugate_state(load_builtin_states()[name]).name
    if name in (*KAON_MIXTURES, NET_BARYON, "gamma"):
        return name
    if name in NON_HADRONS:
        return conjugate_name(name, is_baryon=False)
    code = get_pdg_code(name)
    quark_digits = f"{abs(code) // 10 % 1000:03d}"
    is_quarkonium = abs(code) < 10**9 and quark_digits[0] == "0" and quark_digits[1] == quark_digits[2] != "0"
    return name if is_quarkonium else str(-code)


def format_symbol(name: str) -> str:
    """Return Matplotlib mathtext, without dollar signs, for `name`, which need not be canonical."""
    if name in KAON_MIXTURES:
        return rf"\mathrm{{K}}^{{0}}_{{\mathrm{{{name[-1]}}}}}"
    if name == NET_BARYON:
        return r"\mathrm{B}-\overline{\mathrm{B}}"
    if name not in load_builtin_states():
        return r"\mathrm{" + re.sub(r"[^A-Za-z0-9()+*/-]+", r"\\,", name or " ") + "}"
    base_name = name.replace("bar", "")
    bar_template = "%s" if base_name == name else r"\overline{%s}"
    if (state := load_builtin_states()[name]).B not in (-1, 0, 1) and base_name not in ("d", "t"):
        element = bar_template % rf"\mathrm{{{_ELEMENTS[abs(state.Q)]}}}"
        return (
            rf"{{}}^{{{abs(state.B)}}}"
            + r"_{\Lambda}" * bool(state.S)
            + element
            + "".join(base_name.partition("(")[1:])
        )
    if name == "J/psi":
        return r"\mathrm{J}/\psi"
    match = re.fullmatch(r"(D(?=s)|[A-Za-z]+)_?([cs]?)(\d(?=[*'(]))?([*']?)(\(\w+\))?([-+0]*)", base_name)
    assert match, name
    letter, flavour, spin, modifier, mass, charge = match.groups("")
    symbol = bar_template % (rf"{{\{letter}}}" if re.fullmatch(_GREEK_PATTERN, letter) else rf"\mathrm{{{letter}}}")
    subscript = rf"\mathrm{{{flavour}}}" * bool(flavour) + spin
    superscript = modifier.replace("'", r"\prime") + ("" if mass else charge)
    symbol += (f"_{{{subscript}}}" if subscript else "") + (f"^{{{superscript}}}" if superscript else "")
    return symbol + mass + (f"^{{{charge}}}" if mass and charge else "")
