"""Read masses, widths and lifetimes from the PDG database."""

import re
from pathlib import Path
from sqlite3 import Connection, connect

_MEV_PER_UNIT = {"eV": 1e-6, "keV": 1e-3, "MeV": 1.0, "GeV": 1e3}


def open_database() -> Connection:
    """Open the `pdg` package's database read-only. The package's object API has no value for an estimated range."""
    import pdg

    return connect((Path(pdg.__file__).parent / "pdg.sqlite").as_uri() + "?mode=ro", uri=True)


def read_established_codes(edition: str) -> set[int]:
    import particle.data

    lines = (particle.data.basepath / f"mass_width_{edition}.txt").read_text().splitlines()
    return {int(code) for line in lines if not line.startswith("*") for code in line[:32].split()}


def parse_central_value(text: str) -> float | None:
    """Return b for "a to b to c", otherwise the mean of the numbers in `text`, or None if there are none."""
    numbers = [float(number) for number in re.findall(r"\d+\.?\d*", text)]
    if len(numbers) == 3:
        return numbers[1]
    return sum(numbers) / len(numbers) if numbers else None


def read_property(database: Connection, pdg_id: str, data_type: str, charge: int) -> float | None:
    """Return the Breit-Wigner mass (`data_type` M) or width (G) in MeV, or lifetime (T) in s, of one charge state."""
    rows = database.execute(
        "SELECT flags, description, value, value_text, unit_text FROM pdgid JOIN pdgdata ON pdgid_id = pdgid.id "
        "WHERE pdgid.pdgid GLOB ? AND data_type = ? AND in_summary_table AND coalesce(limit_type, 'R') = 'R' "
        "ORDER BY pdgid.sort, pdgdata.sort",
        (pdg_id + "*", data_type),
    )
    charge_flag = {0: "0", 1: "+", -1: "-", 2: "2"}[charge]
    candidates = []
    for flags, description, value, value_text, unit in rows:
        charges = set(flags.replace("2+", "2")) & set("02+-")
        value = value if value is not None else parse_central_value(value_text or "")
        if value is not None and (unit in _MEV_PER_UNIT or data_type == "T"):
            rank = ("POLE" in description.upper(), bool(charges) and charge_flag not in charges, "D" not in flags)
            candidates.append(((*rank, not charges), value * _MEV_PER_UNIT.get(unit, 1.0)))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def read_latest_measurement(database: Connection, pdg_id: str, data_type: str) -> float | None:
    """Return the most recent Breit-Wigner mass (`data_type` M) or width (G) in MeV, for entries without an average."""
    rows = database.execute(
        "SELECT entry.value, entry.value_text, entry.unit_text FROM pdgid "
        "JOIN pdgmeasurement AS measurement ON measurement.pdgid_id = pdgid.id "
        "JOIN pdgmeasurement_values AS entry ON pdgmeasurement_id = measurement.id "
        "JOIN pdgreference ON pdgreference.id = pdgreference_id "
        "WHERE pdgid.pdgid GLOB ? AND data_type = ? AND description NOT LIKE '%POLE%' AND entry.limit_type IS NULL "
        "ORDER BY publication_year DESC, pdgid.sort, measurement.sort, entry.sort",
        (pdg_id + "*", data_type),
    )
    for value, value_text, unit in rows:
        value = value if value is not None else parse_central_value(value_text or "")
        if value and unit in _MEV_PER_UNIT:
            return value * _MEV_PER_UNIT[unit]
    return None
