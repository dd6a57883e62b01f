import csv
import io

import pytest
import xarray as xr

from hrgx.errors import InputError
from hrgx.hadrons import open_catalog
from hrgx.hadrons.tables import BUILTIN_DIRECTORY


def write_nuclei(directory, transform):
    for path in BUILTIN_DIRECTORY.glob("nuclei-*"):
        (directory / path.name).write_text(transform(path.read_text()), encoding="utf-8")
    return directory


def save_as_spreadsheet(text, delimiter):
    """Reverse the columns, add one, quote every cell, and change the case of the header."""
    comments = [[line] for line in text.splitlines() if line.startswith("#")]
    header, *rows = csv.reader(line for line in text.splitlines() if not line.startswith("#"))
    table = [[cell.upper() for cell in header[::-1]] + ["note"], ["", ""], *([*row[::-1], "a, b"] for row in rows)]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(comments + table)
    return "\ufeff" + buffer.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_table_saved_by_a_spreadsheet_is_unchanged(tmp_path, delimiter):
    directory = write_nuclei(tmp_path, lambda text: save_as_spreadsheet(text, delimiter))
    xr.testing.assert_identical(open_catalog(directory), open_catalog("nuclei"))


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("He3 pi-,model", ",model", "a channel of hypertriton without daughters"),
        ("1875.6129", "1875,6129", "line 5: found 18 cells for 17 columns"),
        ("1000010020", "1" * 20, "line 5: pdg must be an integer"),
        ("threshold,", "mass,", "exactly one column for each of mass, threshold"),
        ("\nHe4,", "\nHe 4,", "one printable word"),
    ],
)
def test_errors_name_the_cause(tmp_path, original, replacement, message):
    with pytest.raises(InputError, match=message):
        open_catalog(write_nuclei(tmp_path, lambda text: text.replace(original, replacement)))
