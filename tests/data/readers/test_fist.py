import numpy as np
import pytest

from hrgx.data import correlate, from_yields, open_dataset, write_fist_yields
from hrgx.errors import InputError


def list_records(data, *names):
    return list(zip(*(data[name].values.tolist() for name in ("species", *names)), strict=True))


def test_species_and_feed_down_codes_are_decoded(open_content):
    data = open_content(
        "# a comment\n1 1 0 0 0 350 10\n1 310 0 1 0 80 4\n0 3130 0 2 0 20 3 # rescatters\n1 33340 0 3 0 1.2 0.2\n"
        "1 -1000010020 0 4 0 0.1 0.01\n1 22122112 2110 2 3 0.3 0.03\n",
        "yields.dat",
    )
    assert list_records(data, "value", "feed_down", "fitted") == [
        ("net-baryon", 350, "none", True),
        ("K0S", 80, "unstable", True),
        ("K*0 + K*0bar", 20, "weak", False),
        ("Omega- + Omegabar+", 1.2, "strong+em", True),
        ("dbar", 0.1, "strong", True),
        ("(p + n) / (pi+ + pi-)", 0.3, "weak / strong+em", True),
    ]


def test_legacy_layout_is_read(open_content):
    data = open_content("0;211;600;30;40;2\n1;321;211;0.15;0.01\n1;2212;211;0.05;0.003;0.004;2;3\n", "legacy.dat")
    assert list_records(data, "sys", "feed_down") == [
        ("pi+", 50, "weak"),
        ("K+ / pi+", 0.01, "unstable"),
        ("p / pi+", 0.005, "weak / strong+em"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 211 0 3 0 9 1\n1 321 0 3 0 9", "seven columns"),
        ("1 211 0 3 0 9 1\n1 321 0 5 0 9 1", "must be 0 to 4"),
        ("1 211 0 3 0 9 1\n1 11 0 3 0 9 1", "Unknown species"),
        ("1 211 0 3 0 9 1\n1 3330 0 3 0 9 1", "self-conjugate"),
        ("1 211 0 3 0 9 1\n1 321 0 3 0 0 1", "above zero"),
        ("1 211 0 3 0 9 1\n1 211 0 2 0 9 1", "twice with different feed_down"),
        ("0;211;9;1\n1;321;9;1", "expected"),
    ],
)
def test_invalid_rows_raise_with_the_line_number(open_content, text, message):
    with pytest.raises(InputError, match=rf"data\.dat, line 2: .*{message}"):
        open_content(text, "data.dat")


def test_export_writes_codes_and_preserves_the_file_on_failure(tmp_path):
    path = tmp_path / "out.dat"
    data = from_yields(
        {"(p + pbar)/2": (30, 3, 4), "K+ / pi+": (0.15, 0.01), "net-baryon": (300, 9)}, feed_down={"p": "weak"}
    )
    write_fist_yields(data, path)
    assert np.loadtxt(path).tolist() == [
        [1, 22120, 0, 2, 0, 60, 10],
        [1, 321, 211, 3, 3, 0.15, 0.01],
        [1, 1, 0, 3, 0, 300, 9],
    ]
    for invalid_data, target, message in [
        (open_dataset("central"), path, "one energy"),
        (from_yields({"p": (1, 1)}), path, "not stated"),
        (from_yields({"pi+ + K+": (1, 1)}), path, "no code"),
        (data, tmp_path / "absent" / "out.dat", "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            write_fist_yields(invalid_data, target)
    assert list(tmp_path.iterdir()) == [path]
    assert open_dataset(path)["value"].values.tolist() == [60, 0.15, 300]


@pytest.mark.parametrize("errors", [{"error": 5.0}, {"error_minus": 4.0, "error_plus": 4.0}])
def test_export_uses_other_error_variables_instead_of_sys(tmp_path, errors):
    write_fist_yields(from_yields({"K+": (30, 3, 1)}).assign(errors), tmp_path / "out.dat")
    assert np.loadtxt(tmp_path / "out.dat").tolist() == [1, 321, 0, 3, 0, 30, 5]


@pytest.mark.parametrize(
    ("entry", "sources", "message", "expected"),
    [
        ("30 +5 -3", None, "two-sided errors of K", [1, 321, 0, 3, 0, 30, 4]),
        ("<30", None, "upper limits of K", [0, 321, 0, 3, 0, 30, 0]),
        ("30 ± 4", {"normalisation": "10%"}, "correlations", [1, 321, 0, 3, 0, 30, 5]),
    ],
)
def test_export_simplifies_errors_only_on_request(tmp_path, entry, sources, message, expected):
    data, path = from_yields({"K+": entry, "pi+": (200, 9)}), tmp_path / "out.dat"
    data = correlate(data, sources=sources) if sources else data
    with pytest.raises(InputError, match=f"{message}.*simplify=True"):
        write_fist_yields(data, path)
    write_fist_yields(data, path, simplify=True)
    assert np.loadtxt(path)[0].tolist() == expected
    assert message in path.read_text()
    assert open_dataset(path)["value"].values.tolist() == [30, 200]


def test_export_reports_built_in_correlations_and_refuses_partial_feed_down(tmp_path):
    with pytest.warns(UserWarning, match="built-in correlations"):
        write_fist_yields(open_dataset("central").sel(energy=39), tmp_path / "out.dat")
    write_fist_yields(open_dataset("central", correlated=False).sel(energy=39), tmp_path / "out.dat")
    with pytest.raises(InputError, match="partial feed-down"):
        write_fist_yields(from_yields({"Lambda": (9, 1)}, feed_down={"Omega-": 0.5}), tmp_path / "out.dat")


def test_export_writes_through_a_symbolic_link(tmp_path):
    (tmp_path / "link.dat").symlink_to("target.dat")
    write_fist_yields(from_yields({"K+": (30, 3)}), tmp_path / "link.dat")
    assert open_dataset(tmp_path / "target.dat")["value"] == 30
