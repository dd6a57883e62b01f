import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hrgx.errors import InputError
from hrgx.hadrons import check_catalog, open_catalog, serialise_catalog

deterministic_settings = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=120,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def test_reader_converts_names_and_values(small_catalog):
    expected_names = {"K*0", "K*0bar", "f0(980)", "Xi-", "Xibar+", "pi-", "Y_new", "Y_newbar"}
    assert expected_names < set(small_catalog["species"].values)
    antikaon_resonance = small_catalog.sel(species="K*0bar")
    assert [antikaon_resonance[key].item() for key in ("pdg", "mass", "width", "threshold")] == [-313, 896, 47, 634]
    assert antikaon_resonance["charges"].values.tolist() == [0, 0, -1, 0]
    assert small_catalog["daughters"][small_catalog["parent"] == "K*0bar"].values.tolist() == ["K- pi+", "K0bar pi0"]
    assert small_catalog["light_quarks"].sel(species=["eta", "Xi-"]).values.tolist() == [0.66667, 1]
    assert " ".join(small_catalog["decay"].sel(species=["p", "eta", "Xi-", "Y_new"]).values) == "stable em weak strong"


def test_legacy_format_matches_current_format(write_fist_files, small_list_text, small_catalog):
    rows = [line.split() for line in small_list_text.splitlines()[1:]]
    legacy_order = (2, 1, 0, 4, 5, 3, 8, 6, 7, 9, 10, 11, 12, 13)
    list_text = "\n".join(";".join(row[index] for index in legacy_order) for row in rows)
    decays_text = """8
        221 2  60 3 111 111 111  40 2 22 22
        313 2  60 2 321 -211  40 2 311 111
        9010221 1  100 2 211 -211
        321 1  100 2 211 111
        3122 2  64 2 2212 -211  36 2 2112 111
        3212 1  100 2 3122 22
        3312 1  100 2 3122 -211
        9903122 2  75 2 3212 111  25 2 3122 221"""
    for layout in (decays_text, "\n".join(decays_text.split())):
        xr.testing.assert_identical(open_catalog(write_fist_files(list_text, layout)), small_catalog)


def test_later_decay_files_override_earlier_ones(write_fist_files, tmp_path):
    path = write_fist_files(decays_text=None)
    with pytest.raises(InputError, match=r"no decays\.dat"):
        open_catalog(path)
    with pytest.raises(InputError, match="contains no decays"):
        open_catalog(write_fist_files(decays_text=""))
    assert set(open_catalog(path, decays=[])["rule"].values) == {"mixing"}
    path = write_fist_files().rename(tmp_path / "list-custom.dat")
    (tmp_path / "decays-custom.dat").write_text("221\n1\n0.9 22 22\n")
    catalog = open_catalog(path)
    assert catalog["branching"][catalog["parent"] == "eta"].values.tolist() == [0.9]
    assert "Lambda" in catalog["parent"]
    assert "Lambda" not in open_catalog(path, decays=tmp_path / "decays-custom.dat")["parent"]


def test_file_that_is_not_utf8_is_refused(write_fist_files, small_list_text):
    path = write_fist_files()
    for encoding in ("utf-16", "latin-1"):
        path.write_text("# é\n" + small_list_text, encoding=encoding)
        with pytest.raises(InputError, match=r"list\.dat is not UTF-8"):
            open_catalog(path)


def test_only_ground_states_decay_weakly(write_fist_files, small_list_text):
    rows = [
        "9000321 kappa+ 1 0.72 1 -1 0 1 1 0 1 0 0.48 0.635",
        "9010327 K3+ 1 2.32 7 -1 0 1 1 0 1 0 0 0",
        "443 J/psi(1S) 1 3.097 3 -1 0 0 0 0 0 2 0 0",
        "4322 Xi(c)'+ 1 2.578 2 1 1 1 -1 1 1 1 0 0",
        "4422 Xicc++ 1 3.62 2 1 1 2 0 2 0 2 0 0",
        "1020000020 DiLambda 1 2.23 1 -1 2 0 -2 0 2 0 0 0",
    ]
    decay = open_catalog(write_fist_files(small_list_text + "\n".join(rows)))["decay"]
    names = ["kappa+", "K3+", "J/psi", "Xi_c'+", "Xicc++", "DiLambda"]
    assert decay.sel(species=names).values.tolist() == ["stable", "stable", "stable", "em", "weak", "weak"]


def test_explicit_antiparticle_is_not_duplicated(write_fist_files, small_list_text, small_catalog):
    xr.testing.assert_identical(
        open_catalog(write_fist_files(small_list_text + "-2212 anti-p 1 0.938 2 1 -1 -1 0 0 0 0 0 0")), small_catalog
    )


def test_duplicate_names_get_code_suffix(write_fist_files, small_list_text):
    catalog = open_catalog(write_fist_files(small_list_text + "9913122 Y_new 1 1.9 2 1 1 0 -1 0 1 0 0 0"))
    assert catalog["mass"].sel(species=["Y_new[9903122]", "Y_new[9913122]bar"]).values.tolist() == [1800, 1900]


@pytest.mark.parametrize(
    ("file_index", "original", "replacement", "message"),
    [
        (0, "0.938", "0,938", r"list.dat, line 9: the mass in GeV"),
        (0, "0.938", "938", r"line 9: the mass in GeV must be a number from 0 to 100"),
        (0, "0.938", "nan", "line 9"),
        (0, "2212 p 1", "2212 p", "line 9: found 13 columns"),
        (0, "2112 n", "2212 n", "line 10: the code 2212 is listed twice"),
        (0, "2112 n", "-2212 n", "line 10: -2212 is not the charge conjugate"),
        (0, "# code", "code", "line 1: the PDG code"),
        (1, "0.64", "64", r"decays.dat, line 19: a branching fraction of 3122"),
        (1, "221\n2\n", "221\n3\n", "line 7"),
        (1, "3122\n2\n", "3122\n1\n", "line 20"),
        (1, "0.25 3122 221\n", "", "end of file, expected a channel of 9903122"),
    ],
)
def test_parse_errors_report_location(
    write_fist_files, small_list_text, small_decays_text, file_index, original, replacement, message
):
    texts = [small_list_text, small_decays_text]
    texts[file_index] = texts[file_index].replace(original, replacement)
    with pytest.raises(InputError, match=message):
        open_catalog(write_fist_files(*texts))


@deterministic_settings
@given(st.randoms(use_true_random=False), st.sampled_from(["\n", "\r\n", "\n\n", " # é 1 2\n"]), st.booleans())
def test_whitespace_comments_and_bom_are_ignored(
    write_fist_files, small_list_text, small_decays_text, small_catalog, random, line_ending, has_bom
):
    def reformat_text(text):
        separator = random.choice(["\t", "   ", " \t"])
        lines = [separator + separator.join(line.split()) for line in text.splitlines()[random.randrange(2) :]]
        return "\ufeff" * has_bom + line_ending.join(lines)

    path = write_fist_files(reformat_text(small_list_text), reformat_text(small_decays_text))
    assert serialise_catalog(open_catalog(path)) == serialise_catalog(small_catalog)


@deterministic_settings
@given(st.integers(0, 1), st.floats(0, 1), st.integers(0, 12), st.text("0123456789 -.e;#\nKp+", max_size=4))
def test_corrupt_files_parse_or_raise_input_error(
    write_fist_files, small_list_text, small_decays_text, file_index, relative_offset, deleted_length, inserted_text
):
    texts = [small_list_text, small_decays_text]
    offset = int(relative_offset * len(texts[file_index]))
    texts[file_index] = texts[file_index][:offset] + inserted_text + texts[file_index][offset + deleted_length :]
    try:
        catalog = open_catalog(write_fist_files(*texts))
    except InputError:
        return
    assert "antiparticle" not in check_catalog(catalog)["kind"].values.tolist()
    assert np.isfinite(catalog["mass"]).all()
