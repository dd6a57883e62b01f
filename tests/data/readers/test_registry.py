"""Properties of every reader: values round-trip, and a corrupted file gives valid data or an InputError."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hrgx.data import from_yields, open_dataset, write_fist_yields
from hrgx.errors import InputError

PDG_CODES = {"pi+": 211, "K-": -321, "K0S": 310, "pbar": -2212, "Lambda": 3122, "Xibar+": -3312, "d": 1000010020}
POSITIVE_FLOATS = st.floats(1e-9, 1e4)
YIELDS = st.dictionaries(st.sampled_from(sorted(PDG_CODES)), st.tuples(POSITIVE_FLOATS, POSITIVE_FLOATS), min_size=1)
HYPOTHESIS_SETTINGS = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=15,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def build_text_writer(template, header=""):
    return lambda yields: (
        header + "".join(template.format(name, PDG_CODES[name], *pair) for name, pair in yields.items())
    )


def build_hepdata_document(yields):
    return {
        "independent_variables": [{"header": {"name": "particle"}, "values": [{"value": name} for name in yields]}],
        "dependent_variables": [
            {
                "header": {"name": "dN/dy"},
                "values": [{"value": value, "errors": [{"symerror": error}]} for value, error in yields.values()],
            }
        ],
    }


def build_workbook(yields):
    content = io.BytesIO()
    pd.DataFrame(yields, ["value", "error"]).T.rename_axis("species").to_excel(content)
    return content.getvalue()


WRITERS = {
    "commas.csv": build_text_writer("{0},{2},{3}\n", "species,value,error\n"),
    "tabs.tsv": build_text_writer("{3}\t{1}\t{2}\r\n", "err\tPDG\tyield\r\n"),
    "spaces.txt": build_text_writer("{0}  {2} ± {3}\n", "particle dN/dy\n"),
    "semicolons.csv": lambda yields: build_text_writer("{0};{2:.15e};{3}\n", "species;value;error\n")(yields).replace(
        ".", ","
    ),
    "fist.dat": build_text_writer("1 {1} 0 3 0 {2} {3}\n"),
    "legacy-fist.dat": build_text_writer("0;{1};{2};{3}\n"),
    "thermus.txt": build_text_writer("{1}\tSTAR\t{2}\t{3}\n"),
    "hepdata.csv": build_text_writer("{0},{2},{3},-{3}\n", "#: name: Table 1\nparticle,dN/dy,error +,error -\n"),
    "hepdata.json": lambda yields: json.dumps(build_hepdata_document(yields)),
    "hepdata.yaml": lambda yields: yaml.safe_dump(build_hepdata_document(yields)),
    "book.xlsx": build_workbook,
}


def assert_yields_equal(data, yields):
    assert data["species"].values.tolist() == list(yields)
    np.testing.assert_allclose(np.transpose([data["value"], data["sys"]]), list(yields.values()), rtol=1e-11)


@pytest.mark.parametrize("name", WRITERS)
@HYPOTHESIS_SETTINGS
@given(yields=YIELDS)
def test_yields_round_trip_through_each_format(open_content, name, yields):
    assert_yields_equal(open_content(WRITERS[name](yields), name), yields)


@HYPOTHESIS_SETTINGS
@given(yields=YIELDS)
def test_yields_round_trip_through_write_fist_yields(tmp_path, yields):
    write_fist_yields(from_yields(yields, feed_down="weak"), tmp_path / "out.dat")
    assert_yields_equal(open_dataset(tmp_path / "out.dat"), yields)


@pytest.mark.parametrize("name", WRITERS)
def test_corrupted_files_give_valid_data_or_input_error(open_content, name):
    content = WRITERS[name]({"pi+": (93.4, 8.4), "pbar": (0.39, 0.05), "Lambda": (14.9, 1.1)})
    content = content.encode() if isinstance(content, str) else content
    replacements = [b"", *(text.encode() for text in [*',;\t\n "#%-+[]{}:e.0±\0', "1e999", "null"])]
    rng = np.random.default_rng(1)
    error_count = 0
    for _ in range(60):
        start = rng.integers(len(content))
        corrupted = content[:start] + replacements[rng.integers(len(replacements))] + content[start + rng.integers(4) :]
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                data = open_content(corrupted, name)
        except InputError as error:
            error_count += name in str(error)
            continue
        fitted = data.where(data["fitted"], drop=True)
        assert (np.isfinite(fitted["value"]) & (fitted["value"] > 0) & (fitted["sys"] > 0)).all()
    assert error_count > 10
