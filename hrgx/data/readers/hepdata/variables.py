"""A HEPData table as text, independent of its file format."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hrgx.data.readers.input_files import InputFile


class Entry(NamedTuple):
    """A qualifier, or one value of an independent variable (an axis)."""

    name: str
    units: str
    value: str
    low: str = ""
    high: str = ""

    @property
    def header(self) -> str:
        return f"{self.name} [{self.units}]" if self.units else self.name

    @property
    def text(self) -> str:
        """The range if there is one, else the value."""
        return f"{self.low} to {self.high}" if self.low != self.high else self.value or self.low


class QuotedError(NamedTuple):
    label: str
    plus: str
    minus: str | None = None  # None for a symmetric error


class Point(NamedTuple):
    location: str
    coordinates: Sequence[Entry]
    value: str
    errors: Sequence[QuotedError]


class DependentVariable(NamedTuple):
    name: str
    units: str
    qualifiers: Sequence[Entry]
    points: Sequence[Point]
    reference: str
    description: str = ""  # of the table

    def list_keys(self, number: int) -> tuple[str, ...]:
        """Return the keys by which options refer to this variable, if it is column `number`."""
        return str(number), self.name, Entry(self.name, self.units, "").header

    def list_axes(self) -> list[tuple[Entry, ...]]:
        """Return the entries of each independent variable."""
        return list(zip(*(point.coordinates for point in self.points), strict=True))


def build_citation(file: InputFile) -> str:
    """Return a reference for a table without a DOI: its file name, after the record ID if the path has one."""
    return " ".join(["HEPData", *re.findall(r"HEPData-(ins\d+)", file.name)[-1:], file.path.stem])


def split_units(text: str) -> tuple[str, str]:
    """Split an exported header such as "PT [GEV]" into name and units."""
    match = re.fullmatch(r"(.*) \[([^\[\]]*)\]", text.strip())
    return (match[1], match[2]) if match else (text.strip(), "")
