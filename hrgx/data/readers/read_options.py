"""The options of `open_dataset` that readers use."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Real
from typing import Any

from hrgx.data.readers.scale_factors import parse_label_factor, split_unit_factor
from hrgx.data.text import NUMBER, normalise_text
from hrgx.errors import InputError, check_choice
from hrgx.hadrons import get_antiparticle, parse_species

_ALL_COLUMNS = "*"


@lru_cache(maxsize=4096)  # a failure is slow, because its message lists the nearest names
def _try_parse_species(text: str) -> str:
    with suppress(InputError):
        return parse_species(text).label if text else ""
    return ""


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str | None] = field(default_factory=dict)
    species: Mapping[str, str] = field(default_factory=dict)
    tables: tuple[str, ...] = ()
    decimal: str | None = None
    rows: Mapping[str, str] = field(default_factory=dict)
    scale: Mapping[str, float] = field(default_factory=dict)
    default_species: str = ""  # of a table that names none
    require_columns: bool = True  # every key of `columns` must exist; False when reading one of several tables

    @classmethod
    def from_arguments(
        cls, *, columns: Any, species: Any, decimal: str | None, rows: Any, scale: Any, tables: Any = None
    ) -> "ReadOptions":
        """Validate the arguments of `open_dataset` with these names. Keys become text."""
        check_choice("decimal mark", decimal, (None, ".", ","))
        default_species, species = (parse_species(species).label, None) if isinstance(species, str) else ("", species)
        scale = {_ALL_COLUMNS: scale} if isinstance(scale, Real) else scale
        mappings: dict[str, Any] = {"columns": columns, "species": species, "rows": rows, "scale": scale}
        for name, mapping in mappings.items():
            if not isinstance(mapping, Mapping | None):
                raise InputError(f"{name} must be a mapping whose keys are names in the file, got {mapping!r}.")
            convert = (
                (lambda value: value) if name == "scale" else (lambda value: None if value is None else str(value))
            )
            mappings[name] = {str(key): convert(value) for key, value in (mapping or {}).items()}
        for factor in mappings["scale"].values():
            if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
                raise InputError(f"scale must be a number above zero, or a mapping to such numbers, got {factor!r}.")
        if None in (*mappings["species"].values(), *mappings["rows"].values()):
            raise InputError("The values of species= and rows= cannot be None.")
        table_names = (tables,) if isinstance(tables, str) else tuple(map(str, tables or ()))
        return cls(**mappings, tables=table_names, decimal=decimal, default_species=default_species)

    def find_unknown_key(self, names: Collection[str], labels: Collection[str]) -> str | None:
        """Return a key of `columns`, `rows` or `scale` that is not in `names`. `scale` also takes row `labels`."""
        scale_keys = [key for key in self.scale if key != _ALL_COLUMNS and key not in labels]
        keys = (*self.columns, *self.rows, *scale_keys) if self.require_columns else ()
        return next((key for key in keys if key not in names), None)

    def get_scale(self, *keys: str) -> float | None:
        """Return the user's factor for the column that has one of `keys`, or None."""
        return next((self.scale[key] for key in (*keys, _ALL_COLUMNS) if key in self.scale), None)

    def selects_row(self, header: str, value: str, low: str = "", high: str = "") -> bool:
        """Return whether `rows[header]` equals the cell `value`, or lies in the bin from `low` to `high`."""
        selected, value, low, high = map(normalise_text, (self.rows[header], value, low, high))
        if not NUMBER.fullmatch(selected):
            return selected in (value, f"{low}-{high}")
        value_number, low_number, high_number = (
            float(x) if NUMBER.fullmatch(x) else math.nan for x in (value, low, high)
        )
        return math.isclose(float(selected), value_number) or low_number <= float(selected) < high_number

    def disambiguate_species(self, names: Iterable[str]) -> "ReadOptions":
        """Return options in which "Xi" or "Omega" means the particle, not a sum, if `names` has its antiparticle."""
        labels = dict.fromkeys(map(str.strip, names), "")
        if len(labels) > 100:  # more than any real table has; skipping is safe, and makes invalid input fail fast
            return self
        labels = {name: self.try_parse_label(name) for name in labels}
        aliases = {}
        for name in (name for name, label in labels.items() if name and not label):
            for antiparticle in {"Xibar+", "Omegabar+"} & set(labels.values()):
                with suppress(InputError):
                    if parse_species(f"{name} + {antiparticle}").is_even:
                        aliases[name] = get_antiparticle(antiparticle)
        return replace(self, species=aliases | dict(self.species))

    def _rename_species(self, text: str) -> str:
        """Apply `species` to the whole of `text`, or else to each of its operands. Numbers are codes only if whole."""
        names = sorted((name for name in self.species if name in text and not name.isdigit()), key=len, reverse=True)
        if text in self.species or not names:
            return self.species.get(text, text)
        operand = rf"(?<![^\s(/+*])(?:{'|'.join(map(re.escape, names))})(?=$|[\s)/^]|[+*][A-Za-z\\(])"
        return re.sub(operand, lambda match: f"({self.species[match[0]]})", text)

    def parse_label(self, text: str) -> str:
        """Return the canonical label of the species `text`, after applying the `species` mapping."""
        text = text.strip()
        if not text:
            raise InputError("the species is missing.")
        try:
            return parse_species(self._rename_species(text)).label
        except InputError as error:
            raise InputError(f"{error} Correct it, or pass species={{{text!r}: ...}}.") from None

    def try_parse_label(self, text: str) -> str:
        """Return `parse_label(text)`, or "" if `text` is not a species."""
        return _try_parse_species(self._rename_species(text.strip()))

    def parse_scaled_label(self, text: str) -> tuple[str, float]:
        """Return the species and the factor of a row label such as "He3 (x 10^-4)"."""
        text = text.strip()
        label = self.parse_label(text if text in self.species else split_unit_factor(text)[0])
        if text in self.scale:
            return label, self.scale[text]
        is_plain_species = text not in self.species or _try_parse_species(text)
        return label, split_unit_factor(text)[1] if is_plain_species else parse_label_factor(text)
