import copy
import io
import json
import tarfile
import zipfile

import numpy as np
import pytest
import xarray as xr
import yaml

from hrgx.data import limits, open_dataset
from hrgx.errors import InputError

BINS = {"header": {"name": "CENTRALITY", "units": "PCT"}, "values": [{"low": 0, "high": 10}, {"low": 10, "high": 30}]}
VALUES = [
    {
        "value": 50,
        "errors": [
            {"label": "stat", "symerror": 1},
            {"label": "sys,a", "symerror": "6%"},
            {"label": "sys,b", "asymerror": {"plus": -5, "minus": 3}},
        ],
    },
    {
        "value": "20",
        "errors": [{"label": "stat.", "symerror": 0.5}, {"label": "sys,b", "asymerror": {"plus": "", "minus": -4}}],
    },
]
CSV_EXPORT = """#: name: Table 1
#: description: Yields, with a 5" gap
#: RE,,,PB PB --> PHI < K- K+ > X
#: SQRT(S)/NUCLEON [TeV],,,2.76
CENT [PCT],CENT [PCT] LOW,CENT [PCT] HIGH,DN/DYRAP,stat +,stat -,"sys,a +","sys,a -","sys,b +","sys,b -"
5,0,10,50,1,-1,6%,-6%,-5,3
20,10,30,20,0.5,-0.5,0,0,0,-4

"""


def build_column(product="PHI < K- K+ >", name="DN/DYRAP", values=VALUES, **qualifiers):
    qualifier_nodes = [{"name": "SQRT(S)/NUCLEON", "units": "TeV", "value": 2.76}]
    qualifier_nodes += [{"name": "RE", "value": f"PB PB --> {product} X"}] if product else []
    qualifier_nodes += [{"name": key, "value": value} for key, value in qualifiers.items()]
    return {"header": {"name": name}, "qualifiers": qualifier_nodes, "values": copy.deepcopy(values)}


def build_table(*columns, axes=(BINS,)):
    return {"independent_variables": list(axes), "dependent_variables": list(columns or [build_column()])}


def build_yaml(*columns, **options):
    return yaml.safe_dump(build_table(*columns, **options))


JSON_EXPORT = {
    "headers": [{"name": "CENTRALITY [PCT]", "colspan": 1}, {"name": "DN/DYRAP", "colspan": 1}],
    "qualifiers": {"RE": [{"value": "PB PB --> PHI X", "colspan": 1}], "SQRT(S)/NUCLEON": [{"value": "2.76 TeV"}]},
    "values": [{"x": [x], "y": [y | {"group": 0}]} for x, y in zip(BINS["values"], VALUES, strict=True)],
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", build_yaml()),
        ("t.json", json.dumps(build_table())),
        ("t.json", json.dumps(JSON_EXPORT)),
        ("t.csv", CSV_EXPORT),
    ],
    ids=["yaml", "json", "export", "csv"],
)
def test_each_format_gives_the_same_table(open_content, name, text):
    data = open_content(text, name).sel(species="phi")
    assert data["centrality"].values.tolist() == ["0-10", "10-30"]
    np.testing.assert_allclose([data["value"], data["stat"]], [[50, 20], [1, 0.5]])
    np.testing.assert_allclose(data["sys"] * (1 + data["sys_asymmetry"]), [np.hypot(3, 3), 0])
    np.testing.assert_allclose(data["sys"] * (1 - data["sys_asymmetry"]), [np.hypot(3, 5), 4])
    assert [data[key].item() for key in ("energy", "system", "acceptance")] == [2760, "Pb-Pb", "dN/dy"]
    assert (data["feed_down"] == "").all()


def test_csv_variables_are_read_from_separate_or_shared_blocks(open_content):
    second_block = CSV_EXPORT.split("\n", 2)[2].replace("PHI < K- K+ >", "PBAR").replace(",50,", ",40,")
    assert open_content(CSV_EXPORT + second_block)["value"].values.tolist() == [[50, 40], [20, 20]]
    single_block = (
        "#: name: T\n#: RE,P P --> PI+ X,,,P P --> K+ X\nCentrality,dN/dy,e +,e -,dN/dy,e +,e -\n0-5%,9,1,-1,2,.2,-.2\n"
    )
    assert open_content(single_block)["value"].to_series().to_dict() == {"pi+": 9, "K+": 2}


@pytest.mark.parametrize(
    "non_yield_column",
    [
        build_column("PI+", "MEAN(PT)"),
        build_column("PI+", "dN/dy (model)"),
        build_column("PI+", "dN/dy/(Npart/2)"),
        build_column("PI+", "D2N/DPT/DYRAP"),
        build_column("PI+", "d^2N/dydpT"),
        build_column("PI+", "Yield ratio"),
        build_column("PI+", "$\\pi^+$"),
        build_column("PI+", Model="EPOS"),
        build_column("PI+", PT="0.5-2 GeV"),
        build_column("PI+", values=[{"value": 1}, {"value": 2}]),
        build_column("PI+") | {"header": {"name": "dN/dy", "units": "GeV"}},
    ],
)
def test_non_yield_columns_are_skipped_and_listed(open_content, non_yield_column):
    data = open_content(build_yaml(build_column(), non_yield_column), "t.yaml")
    assert data["species"].values.tolist() == ["phi"]
    assert "column 2" in data.attrs["ignored"]


def test_species_are_inferred_from_headers_qualifiers_and_axes(open_content):
    columns = [
        build_column("", "$\\mathrm{d}N/\\mathrm{d}y$ ($K^{+}$)"),
        build_column("", Particle="$\\Lambda+\\bar{\\Lambda}$"),
    ]
    data = open_content(build_yaml(*columns, build_column("CHARGED", "DNch/DETARAP")), "t.yaml")
    assert data["species"].values.tolist() == ["K+", "Lambda + Lambdabar"]
    assert data["dnch_deta"].values.tolist() == [50, 20]
    axis = {"header": {"name": "Particle Type"}, "values": [{"value": "Xi"}, {"value": "Xibar"}]}
    data = open_content(build_yaml(build_column("", Centrality="0-5%"), axes=[axis]), "t.yaml")
    assert data["value"].to_series().to_dict() == {"Xi-": 50, "Xibar+": 20}


def test_ambiguous_species_raise_with_an_example_mapping(open_content):
    text = build_yaml(build_column(), build_column("K+ K-"), build_column("P", Particle="pbar"))
    with pytest.raises(InputError, match=r"(?s)2: 'DN/DYRAP'.*K\+ K-.*columns=\{2: 'pi\+', 3: 'pi\+'\}"):
        open_content(text, "t.yaml")
    data = open_content(text, "t.yaml", columns={2: "K+ + K-", 3: None})
    assert data["species"].values.tolist() == ["phi", "K+ + K-"]
    with pytest.raises(InputError, match="no column '7'"):
        open_content(text, "t.yaml", columns={7: "p"})


def test_total_errors_and_sums_are_not_double_counted(open_content):
    errors = [{"label": label, "symerror": error} for label, error in [("stat", 3), ("sys", 4), ("total", 5)]]
    incomplete_column = build_column("XIBAR+", values=[{"value": 9, "errors": errors}, {"value": "-"}])
    data = open_content(build_yaml(build_column("XI-"), incomplete_column, build_column("(XI- + XIBAR+)")), "t.yaml")
    np.testing.assert_equal(data["sys"].sel(species="Xibar+").values, [4, np.nan])
    assert data["fitted"].values.tolist() == [[True, True, False], [True, False, True]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (build_yaml(axes=[BINS | {"header": {"name": "PT"}}]), "depends on 'PT'"),
        (build_yaml(build_column(values=VALUES[:1])), "1 values for 2 bins"),
        (build_yaml().replace("symerror: 1", "symerr: 1"), "point 1: the key 'symerr'"),
        (build_yaml().replace("value: 50", "value: [50]"), "point 1: 'value' must be a number"),
        (build_yaml().replace("value: 50", "value: !!python/name:os.sep ''"), "has an error but no value"),
        ("dependent_variables: []\ndependent_variables: []", "given twice"),
        ("a: [1", "not valid YAML.*line"),
        ("[" * 100_000, "nest(ed more than|ing depth)"),
        ("- " * 100_000, "nest(ed more than|ing depth)"),
        ("a: 1", "not a HEPData table"),
        ("data_file: Table1.yaml", "Open its directory"),
    ],
    ids=range(11),
)
def test_invalid_documents_raise_with_the_file_name(open_content, text, message):
    with pytest.raises(InputError, match=rf"(?s)t\.yaml.*{message}"):
        open_content(text, "t.yaml")


RECORD_FILES = {
    "submission.yaml": "comment: a record\n---\ndata_file: Table1.yaml\n",
    "Table1.yaml": build_yaml(build_column("PI+", "D2N/DPT/DYRAP")),
    "Table2.yaml": build_yaml(),
    "Table_3.yaml": build_yaml(build_column("K0S")),
    "notes.txt": "An attachment.",
}


def write_collection(directory, suffix, files):
    path = directory / f"record{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(f"record/{name}", text)
    elif suffix:
        with tarfile.open(path, "w:gz") as archive:
            for name, text in files.items():
                entry = tarfile.TarInfo(f"record/{name}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
    else:
        path.mkdir(exist_ok=True)
        for name, text in files.items():
            (path / name).write_text(text)
    return path


@pytest.mark.parametrize("suffix", ["", ".zip", ".tar.gz"])
def test_record_tables_are_merged_selected_and_validated(tmp_path, suffix, monkeypatch):
    path = write_collection(tmp_path, suffix, RECORD_FILES)
    data = open_dataset(path)
    assert data["species"].values.tolist() == ["phi", "K0S"]
    assert all(name in data.attrs["ignored"] for name in ("Table1.yaml", "notes.txt"))
    assert list(tmp_path.iterdir()) == [path]
    xr.testing.assert_equal(open_dataset(path, tables="Table 3"), data.sel(species=["K0S"]))
    with pytest.raises(InputError, match="Unknown table"):
        open_dataset(path, tables=["Table 9"])
    conflicting_files = RECORD_FILES | {"Table4.yaml": build_yaml().replace("value: 50", "value: 51")}
    with pytest.raises(InputError, match=r"Table4\.yaml.*phi is given twice.*Table2\.yaml"):
        open_dataset(write_collection(tmp_path, suffix, conflicting_files))
    monkeypatch.setattr(limits, "MAX_BYTES", 1500)
    with pytest.raises(InputError, match="exceed the limit"):
        open_dataset(path)


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_truncated_archive_raises(tmp_path, suffix):
    path = write_collection(tmp_path, suffix, RECORD_FILES)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="download it again"):
        open_dataset(path)


def test_record_index_names_tables_and_attachments(tmp_path):
    index = (
        "additional_resources: [{location: old.yaml}]\n---\nname: Figure 2\ndata_file: a.yaml\n---\ndata_file: b.yaml"
    )
    files = {"submission.yaml": index, "a.yaml": build_yaml(), "b.yaml": build_yaml(build_column("K0S"))}
    files |= {"old.yaml": build_yaml(build_column("PI+")), "cuts.json": "{}", "scripts/values.txt": "1 2 3"}
    path = write_collection(tmp_path, ".zip", files)
    assert open_dataset(path)["species"].values.tolist() == ["phi", "K0S"]
    assert open_dataset(path, tables="Figure 2")["species"].values.tolist() == ["phi"]


def test_energy_given_by_edges(open_content):
    axis = {
        "header": {"name": "SQRT(S)", "units": "TeV"},
        "values": [{"low": 7, "high": 7}, {"low": 12.5, "high": 13.5}],
    }
    assert open_content(build_yaml(axes=[axis]), "t.yaml")["energy"].values.tolist() == [7000, 13000]


def test_csv_blocks_without_axes_or_qualifiers(open_content):
    text = "#: name: T\nK+ dN/dy,sys +,sys -\n30,2,-2\n\nK+ <pT>\n0.7\n\np dN/dy,sys +,sys -\n9,1,-1\n"
    assert open_content(text)["value"].to_series().to_dict() == {"K+": 30, "p": 9}


def test_older_csv_export_with_an_omitted_reaction(open_content):
    keywords = "#: keyword reactions: PB PB --> PHI < K- K+ > X | PB PB --> K0S X\n#: RE"
    text = CSV_EXPORT.replace("#: RE", keywords)
    assert open_content(text)["species"].values.tolist() == ["phi"]
    with pytest.raises(InputError, match=r"ambiguous species.*K0S"):
        open_content(text.replace("> X\n#: SQRT", "> X,,,\n#: SQRT"))


def test_yaml_aliases_count_as_the_nodes_that_they_repeat(open_content):
    levels = [f"n{level}: &n{level} [{', '.join([f'*n{level - 1}'] * 50)}]" for level in range(1, 6)]
    with pytest.raises(InputError, match="repeated by YAML aliases exceed the limit"):
        open_content("\n".join(["n0: &n0 [1]", *levels, build_yaml()]), "t.yaml")


def test_csv_saved_again_with_decimal_commas(open_content):
    text = "#: name: T\n#: RE;;;P P --> K+ X\nCENT;CENT LOW;CENT HIGH;dN/dy;sys +;sys -\n1,25;0;2,5;30,5;2,5;-2,5\n"
    data = open_content(text).squeeze()
    assert (data["centrality"], data["value"], data["sys"]) == ("0-2.5", 30.5, 2.5)
