"""Select the multiplets of each list from the PDG database, and fill in the values that it lacks."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from sqlite3 import Connection
from typing import NamedTuple

from hrgx.hadrons.builder.database import read_established_codes, read_latest_measurement, read_property
from hrgx.hadrons.states import State

HBAR = 6.582119569e-22  # MeV s
# Established light and strange hadrons; established charmed hadrons and charmonia; other light and strange entries.
ESTABLISHED, CHARM, UNCONFIRMED = SELECTIONS = ("established", "charm", "unconfirmed")

# The database has no star ratings. A state counts as established if the PDG's mass and width file has it, or if it
# is in this manual selection, which that file omits, mostly because they have no Monte Carlo code.
_EXTRA_ESTABLISHED = {"pi2(1880)", "phi(2170)", "K(1460)", "Delta(2200)", "Delta(2420)", "Lambda(2350)", "Omega(2012)"}
_EXTRA_ESTABLISHED |= {f"N({mass})" for mass in (1875, 1880, 1895, 1900, 2060, 2100, 2120, 2220, 2250, 2600)}
_EXTRA_ESTABLISHED |= {"D3*(2750)", "Ds1*(2700)", "Ds3*(2860)", "psi2(3823)", "psi3(3842)", "chi_c0(3915)"}
_EXTRA_ESTABLISHED |= {f"chi_c1({mass})" for mass in (3872, 4140, 4274)} | {"psi(4230)", "psi(4360)", "psi(4660)"}
_EXTRA_ESTABLISHED |= {"Lambda_c(2860)", "Lambda_c(2940)", "Sigma_c(2800)", "Xi_c(2970)", "Xi_c(3055)", "Xi_c(3080)"}
_EXTRA_ESTABLISHED |= {f"Omega_c({mass})" for mass in (3000, 3050, 3065, 3090, 3120, 3185, 3327)}
# The PDG lists the data of the first under pi1(1600); the second has no quantum numbers and would be exotic.
_OMITTED = ("pi1(1400)", "K(3100)")
# Assumptions for values that the database lacks. Any other unknown spin is the lowest possible.
_ASSUMED_SPINS = {"Xi(1690)": "1/2", "Xi(1950)": "5/2", "Xi(2030)": "5/2", "Omega(2012)": "3/2", "Omega(2250)": "3/2"}
_ASSUMED_SPINS |= {"Sigma_c(2800)": "3/2", "Xi_c(3080)": "5/2", "Omega_c(3120)": "5/2"}  # quark-model assignments
_ASSUMED_SPINS |= {f"Omega_c({mass})": "3/2" for mass in (3065, 3090, 3327)}
_ASSUMED_VALUES = {"K(1460)": (1460.0, 300.0)}  # mass and width
_DEFAULT_WIDTH = 200.0  # MeV, for an unconfirmed state; that of a charmed state is below the resolution, and 0
# Repulsion in other isospin channels cancels these two. They occur only as intermediate states in decays.
_ZERO_DEGENERACY = ("f0(500)", "K0*(700)")
# Strange quarks and antiquarks in isoscalars: ideal mixing, but octet and singlet for eta and eta'.
_STRANGEONIA = ("phi", "h1(1415)", "f1(1420)", "eta(1475)", "f2'(1525)", "phi(1680)", "phi3(1850)", "phi(2170)")
HIDDEN_STRANGENESS = {"eta": 4 / 3, "eta'": 2 / 3} | dict.fromkeys(_STRANGEONIA, 2.0)

_EM_DECAYS = ("pi0", "eta", "eta'", "Sigma0", "Ds*+", "Xi_c'+", "Xi_c'0", "Omega_c(2770)0")
_WEAK_CHARM_DECAYS = ("D", "Ds", "Lambda_c", "Xi_c", "Omega_c")

_SHORT_NAMES = {"rho(770)": "rho", "omega(782)": "omega", "eta'(958)": "eta'", "phi(1020)": "phi"}
_SHORT_NAMES |= {"K*(892)": "K*", "Delta(1232)": "Delta", "p": "N", "n": "N"}
_SHORT_NAMES |= {"D*(2007)": "D*", "D*(2010)": "D*", "J/psi(1S)": "J/psi"}
_SHORT_NAMES |= {name: f"{name}(1P)" for name in ("chi_c0", "chi_c1", "chi_c2", "h_c")}


class _Flavour(NamedTuple):
    B: int
    S: int
    C: int
    isospin: str | None = None  # None if the name does not determine it
    charm_pairs: int = 0


# By the name without its mass.
_FLAVOURS = {
    r"(pi|eta|rho|omega|phi|[fabh])\d?'?": _Flavour(0, 0, 0),
    r"K\d?\*?": _Flavour(0, 1, 0, "1/2"),
    "N": _Flavour(1, 0, 0, "1/2"),
    "Delta": _Flavour(1, 0, 0, "3/2"),
    "Lambda": _Flavour(1, -1, 0, "0"),
    "Sigma": _Flavour(1, -1, 0, "1"),
    "Xi": _Flavour(1, -2, 0, "1/2"),
    "Omega": _Flavour(1, -3, 0, "0"),
    r"D\d?\*?": _Flavour(0, 0, 1, "1/2"),
    r"Ds\d?\*?": _Flavour(0, 1, 1, "0"),
    "Lambda_c": _Flavour(1, 0, 1, "0"),
    "Sigma_c": _Flavour(1, 0, 1, "1"),
    "Xi_c'?": _Flavour(1, -1, 1, "1/2"),
    "Omega_c": _Flavour(1, -2, 1, "0"),
    r"J/psi|psi\d?|(eta|chi|h)_c\d?": _Flavour(0, 0, 0, "0", charm_pairs=1),
}
_PARITIES = {"+": 1, "-": -1}


@dataclass(frozen=True)
class Multiplet:
    """An isospin multiplet. `members` are in ascending order of charge; `pdg_ids` are their database identifiers."""

    name: str
    isospin: Fraction
    g_parity: int  # 0 if undefined
    spin: Fraction
    parity: int  # 0 if unknown
    selection: str = ESTABLISHED
    is_spin_assumed: bool = False
    members: tuple[State, ...] = ()
    pdg_ids: tuple[str, ...] = ()

    @property
    def mass(self) -> float:
        return sum(state.mass for state in self.members) / len(self.members)

    @property
    def has_charm(self) -> bool:
        return self.selection == CHARM


def normalise_multiplet_name(description: str) -> str:
    """Return the canonical multiplet name for the PDG's `description`: K2*(1430) for K_2^*(1430)."""
    name = re.sub(r"\(\)|\^|_(?!c)", "", description)
    return _SHORT_NAMES.get(name, name)


def _read_mass_and_width(
    database: Connection, multiplet: Multiplet, pdg_id: str, charge: int
) -> tuple[float, float, list[str]]:
    """Return the mass and width in MeV, and a note on each that is not the PDG's average or estimate."""
    mass, width, lifetime = (read_property(database, pdg_id, data_type, charge) for data_type in "MGT")
    if multiplet.name in _ASSUMED_VALUES:
        return *_ASSUMED_VALUES[multiplet.name], ["model-chosen mass and width"]
    values, notes = {"mass": mass, "width": width or (lifetime and HBAR / lifetime)}, []
    for field, data_type in (("mass", "M"), ("width", "G")):
        if values[field] or multiplet.selection == ESTABLISHED:  # of these, only p and K0 have no width
            continue
        if multiplet.has_charm:
            notes.append("unknown width set to 0")
        elif measurement := read_latest_measurement(database, pdg_id, data_type):
            values[field] = measurement
            notes.append(f"{field} of the latest measurement")
        else:
            values[field] = float(multiplet.name[-5:-1]) if field == "mass" else _DEFAULT_WIDTH
            notes.append(f"model-chosen {field}")
    return round(values["mass"] or 0.0, 4), float(f"{values['width'] or 0:.5g}"), notes


def _read_state(database: Connection, multiplet: Multiplet, pdg_id: str, code: int, flavour: _Flavour, Q: int) -> State:
    B, S, C = flavour[:3]
    charge_suffix = "+" * Q + "-" * -Q or ("0" if multiplet.isospin or C else "")
    name = "np"[Q] if multiplet.name == "N" else multiplet.name + charge_suffix
    mass, width, notes = _read_mass_and_width(database, multiplet, pdg_id, Q if B else abs(Q))
    width = 0.0 if name in ("p", "K0") else width  # neither has a lifetime
    is_weak = multiplet.name in _WEAK_CHARM_DECAYS if multiplet.has_charm else pdg_id.startswith("S")
    decay = "em" if name in _EM_DECAYS else "stable" if name == "p" else "weak" if is_weak else "strong"
    strange_quarks = round(HIDDEN_STRANGENESS.get(multiplet.name, float(abs(S))), 9)
    charm_quarks = float(C + 2 * flavour.charm_pairs)
    flavours = (B, Q, S, C, strange_quarks, charm_quarks, round(2 + B - strange_quarks - charm_quarks, 9))
    degeneracy = 0.0 if multiplet.name in _ZERO_DEGENERACY else float(2 * multiplet.spin + 1)
    is_stable = decay in ("stable", "weak") or name == "pi0"
    notes += ["model-chosen spin"] * multiplet.is_spin_assumed
    if multiplet.selection == UNCONFIRMED:
        notes = ["not established", *notes, *["model-chosen light quark content"] * (not (B or S or multiplet.isospin))]
    origin = "; ".join([f"PDG {pdg_id}", *notes])
    return State(name, code, mass, width, 0.0, degeneracy, 1 if B else -1, *flavours, decay, is_stable, origin)


def _read_multiplet(database: Connection, name: str, flavour: _Flavour, selection: str, rows: list[list]) -> Multiplet:
    default_id, _, _, isospin, g_parity, spin, parity = rows[0]
    is_spin_assumed = name in _ASSUMED_SPINS or not re.fullmatch(r"\d+(/2)?", spin or "")
    spin = Fraction(_ASSUMED_SPINS.get(name, Fraction(flavour.B, 2)) if is_spin_assumed else spin)
    isospin = Fraction(flavour.isospin or isospin)
    parities = _PARITIES.get(g_parity, 0), _PARITIES.get(parity, 0)
    multiplet = Multiplet(name, isospin, parities[0], spin, parities[1], selection, is_spin_assumed)
    ids_by_charge = {int(charge): (pdg_id, code or 0) for pdg_id, code, charge, *_ in rows}
    members, pdg_ids = [], []
    # The database lacks some charge states and has a spurious one, so derive them from the isospin.
    for index in range(int(2 * isospin) + 1):
        Q = int(index - isospin + Fraction(flavour.B + flavour.S + flavour.C, 2))
        sign = -1 if Q < 0 and not flavour.B else 1
        pdg_id, code = ids_by_charge.get(sign * Q, (default_id, 0))
        members.append(_read_state(database, multiplet, pdg_id, sign * code, flavour, Q))
        pdg_ids.append(pdg_id)
    return replace(multiplet, members=tuple(members), pdg_ids=tuple(pdg_ids))


def read_multiplets(database: Connection, edition: str, selection: str) -> dict[str, Multiplet]:
    """Return the multiplets of `selection` by name, in the PDG's order. Unflavoured mesons have both charge signs."""
    established_codes = read_established_codes(edition)
    rows_by_name: dict[str, list[list]] = {}
    for description, *row in database.execute(
        "SELECT description, pdgid.pdgid, mcid, charge, quantum_i, quantum_g, quantum_j, quantum_p "
        "FROM pdgid JOIN pdgparticle ON pdgparticle.pdgid = pdgid.pdgid "
        "WHERE data_type = 'PART' AND flags IN ('M', 'B') AND cc_type != 'A' ORDER BY sort, charge"
    ):
        rows_by_name.setdefault(normalise_multiplet_name(description.rstrip("+-0 ")), []).append(row)
    multiplets = {}
    for name, rows in rows_by_name.items():
        stem = re.sub(r"\(\d+[SP]?\)$", "", name)
        flavour = next((flavour for pattern, flavour in _FLAVOURS.items() if re.fullmatch(pattern, stem)), None)
        if flavour is None or name in _OMITTED:
            continue
        is_established = name in _EXTRA_ESTABLISHED or any(code in established_codes for _, code, *_ in rows)
        has_charm = bool(flavour.C or flavour.charm_pairs)
        if (is_established, has_charm) == (selection != UNCONFIRMED, selection == CHARM):
            multiplets[name] = _read_multiplet(database, name, flavour, selection, rows)
    return multiplets
