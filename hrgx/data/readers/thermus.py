"""Reader for THERMUS data files, which do not specify the feed-down."""

import re

import pandas as pd

from hrgx.data.readers.input_files import InputFile, prefix_errors
from hrgx.data.readers.read_options import ReadOptions
from hrgx.data.readers.species_codes import build_row, parse_integer, parse_species_code
from hrgx.data.text import normalise_text, parse_number
from hrgx.errors import InputError
from hrgx.hadrons.tables import iterate_records

_CHARGED_HADRONS = {2: "h-", 3: "h+"}
_PREDICT_ONLY_THRESHOLD = 1e-15


def _split_fields(text: str) -> list[str]:
    fields = re.split(r" *\t\s*", text) if "\t" in text else text.split()
    return [normalise_text(field).strip('"') for field in fields]


def _is_data_row(fields: list[str]) -> bool:
    # The label must not be numeric, or a ratio without a label would be read as a yield.
    return len(fields) in (4, 5) and not re.fullmatch(r"[-+\d.,]*", fields[-3])


def is_thermus(file: InputFile) -> bool:
    # A text table with a commented header may also start with a code, a word and two numbers.
    has_header = any(re.match(r"#\W*(pdg|species|particle)\b", line, re.I) for line in file.lines[:50])
    fields = _split_fields(file.get_first_record()[:200])
    return _is_data_row(fields) and not has_header and fields[0].removeprefix("-").isdigit()


def _parse_thermus_code(code: str, options: ReadOptions) -> str:
    if code not in options.species:
        if parse_integer(code) in _CHARGED_HADRONS:
            hint = "Start the line with #, or name its members, as in species={'2': 'pi- + K- + pbar'}."
            raise InputError(f"id {code} is {_CHARGED_HADRONS[int(code)]}, which hrgx does not define. {hint}")
        if int(code) == 3130:  # the mean in THERMUS, but the sum in Thermal-FIST
            return options.parse_label("(K*0 + K*0bar)/2")
    return parse_species_code(code, options)


def read_thermus(file: InputFile, options: ReadOptions) -> pd.DataFrame:
    rows = []
    for location, text in iterate_records(file.name, file.lines):
        with prefix_errors(location):
            if not _is_data_row(fields := _split_fields(text)):
                raise InputError("expected 'id label value error' or 'id1 id2 label value error'; label is a word.")
            sides = [_parse_thermus_code(code, options) for code in fields[:-3]]
            value, error = map(parse_number, fields[-2:])
            row = build_row(sides, value, error, predict_only=0 <= value < _PREDICT_ONLY_THRESHOLD)
            rows.append(row | {"location": location, "reference": fields[-3]})
    return pd.DataFrame(rows)
