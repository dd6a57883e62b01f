"""Headers, qualifiers, axes and error labels as collaborations write them. Each table is read as YAML and as CSV."""

import ast
import csv
import io
import re

import numpy as np
import pytest
import xarray as xr
import yaml

from hrgx.data import open_dataset
from hrgx.errors import InputError

BINS = ("Centrality", [(0, 10), (10, 40)])
NPART = ("$\\langle N_{\\rm part} \\rangle$", [300, 100])
ERRORS = (("stat", 1), ("sys", 4))
REACTION = "AU AU --> K+ X"


def format_yaml(header, qualifiers, axes, errors, values):
    def build_entry(value):
        return dict(zip(("low", "high"), value, strict=True)) if isinstance(value, tuple) else {"value": value}

    error_nodes = [{"label": label, "symerror": error} for label, error in errors]
    column = {
        "header": {"name": header},
        "qualifiers": [{"name": name, "value": value} for name, value in qualifiers],
        "values": [{"value": value, "errors": error_nodes} for value in values],
    }
    axis_nodes = [{"header": {"name": name}, "values": list(map(build_entry, entries))} for name, entries in axes]
    return yaml.safe_dump({"independent_variables": axis_nodes, "dependent_variables": [column]})


def format_csv(header, qualifiers, axes, errors, values):
    columns = []
    for name, entries in axes:
        edges = [entry if isinstance(entry, tuple) else (entry, entry) for entry in entries]
        columns.append([name, *(np.mean(entry) if isinstance(entry, tuple) else entry for entry in entries)])
        if any(low != high for low, high in edges):
            columns += [
                [f"{name} {side}", *cells]
                for side, cells in zip(("LOW", "HIGH"), zip(*edges, strict=True), strict=True)
            ]
    rows = [[f"#: {name}", *[""] * (len(columns) - 1), value] for name, value in qualifiers]
    columns.append([header, *values])
    labels = [label for label, _ in errors]
    for index, (label, error) in enumerate(errors):
        name = f"{label}_{labels[: index + 1].count(label)}" if labels.count(label) > 1 else label
        columns += [[f"{name} +", *[error] * len(values)], [f"{name} -", *[f"-{error}"] * len(values)]]
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows([*rows, *zip(*columns, strict=True)])
    return stream.getvalue()


@pytest.fixture
def write_table(tmp_path):
    """Return a function that writes one table in both formats, and returns their paths."""

    def write_both_formats(
        header="dN/dy", qualifiers=None, *, axes=(BINS,), errors=ERRORS, values=(50, 20), description="Yields."
    ):
        qualifiers = {"RE": REACTION} | (qualifiers or {})
        table = header, [item for item in qualifiers.items() if item[1] is not None], axes, errors, values
        metadata = {"name": "Table 1", "description": description, "data_file": "table.yaml"}
        (tmp_path / "submission.yaml").write_text(yaml.safe_dump(metadata))
        (tmp_path / "table.yaml").write_text(format_yaml(*table), encoding="utf-8")
        preamble = "".join(f"#: {key}: {text}\n" for key, text in metadata.items())
        (tmp_path / "table.csv").write_text(preamble + format_csv(*table), encoding="utf-8")
        return tmp_path / "table.yaml", tmp_path / "table.csv"

    return write_both_formats


def open_both(paths, **options):
    from_yaml, from_csv = (open_dataset(path, **options) for path in paths)
    xr.testing.assert_equal(from_yaml, from_csv)
    return from_yaml.squeeze()


def follow_advice(paths, cause, **options):
    """Check that both files are refused for `cause`, and open them with the arguments that the message gives."""
    for path in paths:
        with pytest.raises(InputError, match=cause) as refusal:
            open_dataset(path, **options)
    arguments = re.search(r"(?:To read it, pass|as in) (columns=.*\})", str(refusal.value))[1]
    call = ast.parse(f"f({arguments.replace(': factor', ': 0.5')})", mode="eval").body
    return open_both(paths, **{keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords})


@pytest.mark.parametrize(
    "name",
    [
        "Centrality classes",
        "centrality interval (%)",
        "V0M multiplicity percentile",
        "V0A event class",
        "Collision centrality [%]",
        "V0M multiplicity (%)",
        "$\\sigma/\\sigma_{\\rm INEL>0}$ (%)",
    ],
)
def test_centrality_axes(write_table, name):
    data = open_both(write_table(axes=[(name, [(0, 10), "NSD"])]))
    assert data["value"].to_series().to_dict() == {"0-10": 50, "NSD": 20}


@pytest.mark.parametrize("edges", [(10, 5), (0, 120), (-5, 5), ("a", "b")])
def test_invalid_edges_get_the_message_of_text_tables(open_content, edges):
    table = format_yaml("dN/dy K+", [], [("Centrality", [edges])], ERRORS, [50])
    messages = []
    for name, text in [
        ("t.yaml", table),
        ("t.csv", "cent_low,cent_high,species,value,error\n{},{},K+,5,1".format(*edges)),
    ]:
        with pytest.raises(InputError) as refusal:
            open_content(text, name)
        messages.append(str(refusal.value).rpartition(": ")[2])
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("$\\langle dN_{ch}/d\\eta_{lab} \\rangle_{|\\eta_{lab}| < 0.5}$", [(990, 1010), (60, 68)]),
        ("DNCH/DETARAP (-0.5 < ETARAP < 0.5)", [1000, 64]),
        ("$\\langle\\mathrm{d}N_{\\mathrm{ch}}/\\mathrm{d}\\eta\\rangle^{1/3}_{|\\eta|<0.5}$", [10, 4]),
    ],
)
def test_multiplicity_axes(write_table, name, values):
    data = open_both(write_table(qualifiers={"Event class": "INEL>0"}, axes=[(name, values)]))
    np.testing.assert_allclose([data["dnch_deta"], data["value"]], [[1000, 64], [50, 20]])


def test_other_numeric_axes_become_coordinates(write_table):
    axis = ("$\\langle N_{coll} \\rangle$", [900, 200])
    assert open_both(write_table(axes=[BINS, axis]))["N_coll"].values.tolist() == [900, 200]
    follow_advice(write_table(axes=[BINS, ("Efficiency", [0.8, 0.9])]), "depends on 'Efficiency'")
    data = follow_advice(write_table(axes=[axis]), "depends on.*coll")
    assert data["centrality"].values.tolist() == ["N_coll 900", "N_coll 200"]


@pytest.mark.parametrize(
    ("header", "qualifiers"),
    [
        ("$(1/N_{ev})\\,dN/dy$", {"RE": "Au+Au $\\to K^{+}$ + X", "YRAP": "-0.5 TO 0.5", "Detector": "TPC"}),
        ("$\\langle dN/dy \\rangle$", {"RE": "Au Au → K+X", "$|y|$": "< 0.1", "PT": "> 0", "Type": "data"}),
        ("$\\frac{dN_{K^+}}{dy}$", {"RE": None, "Collision system": "Au+Au", "Year": "2010"}),
        ("dN/dy ($K^+$, $|y|<0.5$) in Au+Au", {"RE": None, "Normalization": "INEL"}),
        ("$K^+$ yield", {"RE": None, "Centrality": "Au+Au, STAR", "Rapidity": "0 < y < 0.5"}),
        ("$dN/dy|_{y=0}$", {"RE": None, "": "$K^+$, Au+Au", "Centrality estimator": "V0M"}),
    ],
)
def test_species_and_system_from_headers_and_qualifiers(write_table, header, qualifiers):
    data = open_both(write_table(header, qualifiers))
    assert (data["species"], data["system"], *data["value"]) == ("K+", "Au-Au", 50, 20)


@pytest.mark.parametrize(
    ("qualifiers", "expected"),
    [
        ({"SQRT(S)/NUCLEON [GeV]": "39.0 TO 39.0", "Centrality bins": "0-5% central"}, (39, "0-5")),
        ({"$\\sqrt{s_{NN}}$": "2.76 TeV", "CENTRALITY [PCT]": "0 TO 5"}, (2760, "0-5")),
        ({"Label": "$\\sqrt{s_{NN}}$ = 200 GeV, $10-20\\%$"}, (200, "10-20")),
    ],
)
def test_energy_and_centrality_qualifiers(write_table, qualifiers, expected):
    data = open_both(write_table(qualifiers=qualifiers, axes=[], values=[50]))
    assert (data["energy"], data["centrality"]) == expected


@pytest.mark.parametrize(
    ("header", "axes", "expected"),
    [
        ("dN/dy [$10^{-2}$]", [BINS], [0.5, 0.2]),
        ("dN/dy (×10⁻²)", [BINS], [0.5, 0.2]),
        ("dN/dy (in units of 1e-2)", [BINS], [0.5, 0.2]),
        ("(dN/dy)/($\\langle N_{\\rm part}\\rangle$/2)", [NPART], [7500, 1000]),
        ("$(2/N_{part})\\,dN/dy$", [BINS, NPART], [7500, 1000]),
        ("$\\frac{dN/dy}{0.5\\,\\langle N_{part} \\rangle}$", [NPART], [7500, 1000]),
        ("$\\frac{2}{N_{part}} \\frac{dN}{dy}$", [NPART], [7500, 1000]),
        ("$\\frac{1}{N_{part}/2} \\frac{dN}{dy}$", [NPART], [7500, 1000]),
        ("dN/dy per participant pair", [NPART], [7500, 1000]),
        ("Yield/$N_{part}$ ($10^{-3}$)", [NPART], [15, 2]),
    ],
)
def test_unambiguous_scales_are_applied(write_table, header, axes, expected):
    data = open_both(write_table(header, axes=axes))
    np.testing.assert_allclose([data["value"], data["sys"] * [50 / 4, 20 / 4]], [expected, expected])


@pytest.mark.parametrize(
    ("table", "factor"),
    [
        ({"header": "$d/p \\times 10^{3}$"}, 1e-3),
        ({"header": "$10^3$ dN/dy"}, 1e-3),
        ({"header": "dN/dy (x100)"}, 1e-2),
        ({"header": "dN/dy [$10^{3}$]"}, 1e-3),
        ({"header": "dN/dy x 5"}, 0.5),
        ({"header": "dN/dy / $N_{coll}$"}, 0.5),
        ({"header": "BR $\\times$ dN/dy"}, 0.5),
        ({"header": "dN/dy [mb]"}, 0.5),
        ({"header": "dN/dy / <dNch/deta>"}, 0.5),
        ({"header": "2 dN/dy"}, 0.5),
        ({"qualifiers": {"Scale factor": "4"}}, 0.5),
        ({"qualifiers": {"Centrality": "× 4"}}, 0.5),
        ({"qualifiers": {"Particle": "$K^+ \\times 10^2$"}}, 1e-2),
        ({"description": "The yields are scaled by a factor of 2."}, 0.5),
    ],
)
def test_ambiguous_scales_are_refused_even_for_a_named_column(write_table, table, factor):
    data = follow_advice(write_table(**table), "scale factor|normalisation", columns={1: "K+"})
    np.testing.assert_allclose([data["value"], data["stat"]], factor * np.array([[50, 20], [1, 1]]))


def test_yields_per_participant_need_npart(write_table):
    paths = write_table("dN/dy/(0.5*Npart)", axes=[], values=[0.2])
    with pytest.raises(InputError, match="per participant"):
        open_dataset(paths[0], columns={1: "K+"})
    assert open_both(paths, scale=150)["value"] == pytest.approx(30)


@pytest.mark.parametrize(
    ("qualifiers", "cause", "acceptance"),
    [
        ({"ABS(YRAP)": "1.2 TO 2.2"}, "restricts the rapidity", ""),
        ({"Comment": "2 < y < 4"}, "restricts the rapidity", ""),
        ({"$y_{cms}$": "-4 - -2.5"}, "restricts the rapidity", ""),
        ({"$p_{\\rm T}$ range (GeV/c)": "0.4-2"}, "restricts the momentum", "dN/dy"),
        ({"Centrality": "$2 < p_{t} <3 GeV/c$"}, "restricts the momentum", "dN/dy"),
        ({"Selection": "pT > 1 GeV"}, "restricts the momentum", "dN/dy"),
    ],
)
def test_kinematic_cuts_are_refused_even_for_a_named_column(write_table, qualifiers, cause, acceptance):
    data = follow_advice(write_table(qualifiers=qualifiers), cause, columns={1: "K+"})
    assert (data["acceptance"], *data["value"]) == (acceptance, 50, 20)


@pytest.mark.parametrize("qualifiers", [{"Region": "Transverse"}, {"Trigger": "high multiplicity"}, {"PLAB": "158"}])
def test_unknown_qualifiers_are_never_ignored_silently(write_table, qualifiers):
    paths = write_table(qualifiers=qualifiers)
    with pytest.warns(UserWarning, match="read as requested, though its qualifier"):
        follow_advice(paths, "not understood")
    assert open_both(paths, columns=dict.fromkeys(qualifiers))["value"].values.tolist() == [50, 20]


def test_rapidity_axis_needs_one_row(write_table):
    paths = write_table(axes=[("y", [(-0.7, -0.3), (-0.1, 0.1), (2, 3)])], values=[40, 50, 9])
    central = follow_advice(paths, "more than one rapidity")
    assert (central["value"], central["acceptance"]) == (50, "dN/dy")
    assert open_both(paths, rows={"y": 2.2})["acceptance"] == ""
    with pytest.raises(InputError, match="Unknown y '1'"):
        open_dataset(paths[0], rows={"y": 1})


@pytest.mark.parametrize(
    ("product", "description", "expected"),
    [
        ("(XI- + XIBAR+)", "Yields of $\\frac{\\Xi^- + \\bar{\\Xi}^+}{2}$.\nSee the paper.\n", "(Xi- + Xibar+)/2"),
        ("(XI- + XIBAR+)", "The average of particle and antiparticle.", "(Xi- + Xibar+)/2"),
        ("XI-", "Yield of $\\Xi^{-}+\\bar{\\Xi}^{+}$ in each class.", "Xi- + Xibar+"),
    ],
)
def test_description_that_contradicts_the_reaction(write_table, product, description, expected):
    paths = write_table(qualifiers={"RE": f"P P --> {product} X"}, description=description)
    assert follow_advice(paths, "the description gives the (mean|sum)")["species"] == expected


def test_description_that_agrees_with_the_reaction(write_table):
    paths = write_table(qualifiers={"RE": "P P --> (K+ + K-) X"}, description="Mean yield of K+ + K-, averaged over y.")
    assert open_both(paths)["species"] == "K+ + K-"


@pytest.mark.parametrize(
    ("errors", "stat", "sys"),
    [
        ([("stat", 1), ("sys", 5), ("sys,uncor.", 3)], 1, 5),
        ([("stat", 1), ("sys", 5), ("sys,uncorrelated", 3), ("sys,correlated", 4)], 1, 5),
        ([("stat", 1), ("sys,total uncorrelated", 3), ("sys,total correlated", 4)], 1, 5),
        ([("stat", 1), ("sys,PID", 3), ("syst. (MC stat.)", 4)], 1, 5),
        ([("stat. and type A sys.", 6), ("type B sys.", 5)], 6, 5),
        ([("stat", 3), ("sys,uncorrelated", 1), ("Stat.+Syst.", 5)], 3, 4),
        ([("stat", "2%"), ("sys. [%]", 10)], 1, 5),
        ([("stat", 1), ("syst.[rel.]", 0.1)], 1, 5),
        ([("error", 3), ("error", 4)], np.nan, 5),
    ],
)
def test_error_labels(write_table, errors, stat, sys):
    data = open_both(write_table(axes=[], values=[50], errors=errors))
    np.testing.assert_allclose([data["stat"], data["sys"]], [stat, sys])


def test_error_in_a_qualifier_is_added(write_table):
    data = open_both(write_table(qualifiers={"Global uncertainty": "6%"}))
    np.testing.assert_allclose(data["sys"], np.hypot(4, [3, 1.2]))


def test_repeated_error_label_needs_a_decision(write_table):
    paths = write_table(errors=[("sys", 4), ("sys", 3)])
    assert (follow_advice(paths, "two errors are labelled 'sys'")["sys"] == 4).all()
    assert (open_both(paths, columns={"sys_2": "sys"})["sys"] == 5).all()


@pytest.mark.parametrize(
    ("table", "level"),
    [
        ({"values": ["<2e-7"]}, 0.95),
        ({"values": ["< 2e-7"], "qualifiers": {"CL": "90%"}}, 0.9),
        ({"values": [2e-7], "header": "90% CL upper limit on dN/dy"}, 0.9),
        ({"values": [2], "header": "dN/dy [1e-7]", "qualifiers": {"Type": "Upper limit (99% C.L.)"}}, 0.99),
    ],
)
def test_upper_limits(write_table, table, level):
    data = open_both(write_table(axes=[], errors=[], **table))
    np.testing.assert_allclose([data["value"], data["confidence_level"], data["sys"]], [2e-7, level, np.nan])


def test_named_error_becomes_a_correlated_source(write_table):
    paths = write_table(errors=[*ERRORS, ("sys,normalization", "10%")])
    data = open_both(paths, columns={"sys,normalization": "correlated"})
    np.testing.assert_allclose([data["sys"], data["sys_source_normalization"]], [[4, 4], [5, 2]])


def test_species_in_a_header_are_not_taken_for_beams(write_table):
    data = open_both(write_table("2d/(p+pbar)", {"RE": None}), columns={1: "2 d / (p + pbar)"})
    assert data["system"] == ""
