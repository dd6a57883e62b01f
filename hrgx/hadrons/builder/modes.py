"""Read the decay modes of one PDG database entry as a tree."""

import re
import sqlite3
from dataclasses import dataclass, field
from typing import NamedTuple

from hrgx.hadrons.builder.database import parse_central_value
from hrgx.hadrons.builder.multiplets import normalise_multiplet_name

_SEEN_WEIGHTS = {"large": 5.0, "seen": 1.0, "small": 0.3, "possibly seen": 0.3}
_ALIASES = {"sigma": "f0(500)", "nubar_e": "nu_ebar"}
# (pattern, replacement), applied in order to the text after the arrow.
_REWRITE_RULES = (
    (r"0\*\*,\+\+", ""),
    (r"Sigma\^\*\(1385\)", "Sigma(1385)"),
    (r"^rho pi \+ pi\+ pi- pi0$", "rho pi"),
    (r"^\(Xi pi \) K$", "Xi pi K"),
    (r"^\( (.+) \)\([SD]-wave\).*", r"\1"),
    (r"^2\(pi pi\)_\{S-wave\}", "sigma sigma"),
    (r"\(pi pi\)_\{S-wave\}", "sigma"),
    (r"^2\(pi\+ pi-\)", "2pi+ 2pi-"),
    (r"\s*(,| \[| \((including|not|-->)| \+ ?c\.c\.|\([SD]-wave\)| -->).*", ""),
    (r"K0[SL]", "K0"),
    (r"(?<![\w)])(\d) ?(pi|gamma)([-+0]*)", lambda match: " ".join([match[2] + match[3]] * int(match[1]))),
)
# Headings whose submodes are independent, and rows that duplicate part of another row.
_NO_FINAL_STATE_PATTERN = r"(neutral|charged) modes|neutrals .*|\(pi\+ pi- pi0 \) S-wave|\(K pi\)(\+-|0)"
# The database attaches some submodes to the row printed above them: (pdg_id, wrong parent) -> correct parent.
_PARENT_CORRECTIONS = {("M034", "pi0 pi0 pi0"): "3pi", ("B038", "Sigma(1385) pi, D-wave"): "Lambda pi pi"}
_CHARGE_SUFFIXES = {"": None, "0": (0,), "+": (1,), "-": (-1,), "++": (2,), "+-": (1, -1), "-+": (1, -1)}


class Product(NamedTuple):
    """One decay product: a multiplet, photon or lepton, with its possible charges if the PDG specifies them."""

    name: str
    is_antiparticle: bool = False
    charges: tuple[int, ...] | None = None


FinalState = tuple[Product, ...]


@dataclass
class Mode:
    """One row of the PDG's decay table. `fraction` is None unless the row has a numeric value."""

    text: str
    fraction: float | None = None
    is_lower_limit: bool = False
    is_excluded: bool = False  # an upper limit, or "not seen"
    seen_weight: float = 0.0  # from _SEEN_WEIGHTS
    submodes: list["Mode"] = field(default_factory=list)


def is_flavoured_meson(name: str) -> bool:
    """The PDG often writes K for an antikaon, and D likewise, so flavour conservation selects between the two."""
    return name.startswith(("K", "D")) and not name.startswith("Delta")


def parse_final_state(text: str) -> FinalState:
    """Parse PDG notation into sorted products. The result is empty for a row that is not a distinct final state."""
    if re.fullmatch(_NO_FINAL_STATE_PATTERN, text):
        return ()
    for pattern, replacement in _REWRITE_RULES:
        text = re.sub(pattern, replacement, text)
    products = []
    for token in text.split():
        token = _ALIASES.get(token, token)
        if re.fullmatch(r"gamma|(e|mu)[-+]|nu_\w+", token):
            products.append(Product(token))
            continue
        has_bar, base_name = "bar" in token, token.replace("bar", "")
        stem = base_name.rstrip("+-0")
        charges = _CHARGE_SUFFIXES[base_name[len(stem) :]]
        name = normalise_multiplet_name(stem)
        if stem in ("p", "n"):
            charges = (int(stem == "p") * (-1 if has_bar else 1),)
        products.append(Product(name, has_bar and not is_flavoured_meson(name), charges))
    return tuple(sorted(products, key=str))


def strip_charges(final_state: FinalState) -> FinalState:
    """Return `final_state` with the charges of all products unspecified."""
    return tuple(sorted((product._replace(charges=None) for product in final_state), key=str))


def parse_fraction(text: str) -> float | None:
    """Return the central value of a branching fraction such as "(3 -- 11) E-2" or "0.05 to 0.35", or None."""
    mantissa, exponent = re.sub(r"E-\d+", "", text), "".join(re.findall(r"E-(\d+)", text)[-1:])
    value = parse_central_value(mantissa)
    return None if value is None else value * 10.0 ** -int(exponent or 0) / (100 if "%" in mantissa else 1)


def read_modes(database: sqlite3.Connection, pdg_id: str) -> list[Mode]:
    """Return the top-level modes of the database entry `pdg_id` in the PDG's order, each with its submodes."""
    rows = database.execute(
        "SELECT pdgid.pdgid, parent_pdgid, description, value, value_text, limit_type FROM pdgid "
        "LEFT JOIN pdgdata ON pdgid_id = pdgid.id AND in_summary_table "
        "WHERE pdgid.pdgid GLOB ? AND data_type LIKE 'BFX%' ORDER BY pdgid.sort, pdgdata.sort",
        (pdg_id + ".*",),
    )
    modes: dict[str, Mode] = {}
    parent_ids = {}
    for mode_id, parent_id, description, value, value_text, limit_type in rows:
        value_text = (value_text or "").strip()
        mode = Mode(description.partition("-->")[2].strip(), is_lower_limit=limit_type == "L")
        if limit_type == "U" or value_text == "not seen":
            mode.is_excluded = True
        else:
            mode.fraction = value if value is not None else parse_fraction(value_text)
            mode.seen_weight = _SEEN_WEIGHTS.get(value_text, 0.0)
        modes.setdefault(mode_id, mode)
        parent_ids[mode_id] = parent_id
    modes_by_text = {mode.text: mode for mode in modes.values()}
    for mode_id, mode in modes.items():
        if parent := modes.get(parent_ids[mode_id]):
            modes_by_text.get(_PARENT_CORRECTIONS.get((pdg_id, parent.text), ""), parent).submodes.append(mode)
    return [mode for mode_id, mode in modes.items() if parent_ids[mode_id] not in modes]
