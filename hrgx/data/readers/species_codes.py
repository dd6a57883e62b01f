"""The numeric species codes common to Thermal-FIST and THERMUS."""

import math
import re
from collections.abc import Sequence
from typing import Any

from hrgx.data.readers.read_options import ReadOptions
from hrgx.errors import InputError
from hrgx.hadrons import get_antiparticle, parse_species

NET_BARYON_CODE = 1
NUCLEONS_CODE = 22122112
_NEUTRAL_KAON_CODES = (130, 310)
_NUCLEUS_DIGIT_COUNT = 10


def parse_integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise InputError(f"{text!r} is not an integer.")
    return int(text)


def parse_species_code(text: str, options: ReadOptions) -> str:
    """Return the label of a PDG code. 1 is the net baryon number, and a trailing zero adds the antiparticle."""
    code = parse_integer(text)
    if text in options.species:
        return options.parse_label(text)
    if code in (NET_BARYON_CODE, NUCLEONS_CODE):
        return options.parse_label("net-baryon" if code == NET_BARYON_CODE else "p + n")
    if code % 10 or not code or code in _NEUTRAL_KAON_CODES or len(str(abs(code))) == _NUCLEUS_DIGIT_COUNT:
        return options.parse_label(str(code))
    name = options.parse_label(str(abs(code) // 10))
    if get_antiparticle(name) == name:
        raise InputError(f"{code} adds {name} to its antiparticle, but {name} is self-conjugate. Write {code // 10}.")
    return options.parse_label(f"{name} + {get_antiparticle(name)}")


def build_row(sides: Sequence[str], value: float, error: float, *, predict_only: bool) -> dict[str, Any]:
    """Build the row of a yield (one label in `sides`) or a ratio (two). A `predict_only` row has no value."""
    label = parse_species(" / ".join(f"({side})" if " " in side else side for side in sides)).label
    if predict_only:
        return {"species": label, "value": math.nan, "sys": math.nan, "status": "predict only"}
    if math.isnan(value):
        raise InputError(f"{label} has no value.")
    return {"species": label, "value": value, "sys": error, "status": ""}
