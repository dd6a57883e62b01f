import numpy as np
import pytest
import xarray as xr

from hrgx.errors import FitWarning, InputError
from hrgx.hadrons import check_catalog, feed_down_matrix, open_catalog

# Antibaryons are listed for the nucleons only. The values are rounded.
TABLE_TEXT = """\
-2212 Anti-p 0.938 0 2 -1 0 0 0 0.5 -1 1
-2212 1 1 -2212 0 0 0 0
2212 p 0.938 0 2 1 0 0 0 0.5 1 1
2212 1 1 2212 0 0 0 0
2224 Delta1232(++) 1.232 0.117 4 1 0 0 0 1.5 2 1
2224 -2 1.0 2212 211 0 0 0
3212 Sigma(0) 1.193 0 2 1 -1 0 0 1 0 1
3212 2 1 3122 22 0 0 0
3122 Lambda 1.116 0 2 1 -1 0 0 0 0 1
3122 1 1 3122 0 0 0 0
333 phi(1020) 1.019 0.0042 3 0 0 0 0 0 0 2
333 2 0.8 321 -321 0 0 0
333 1 0.2 211 -211 0 0 0
321 Kaon(+) 0.494 0 1 0 1 0 0 0.5 1 1
321 1 1 321 0 0 0 0
211 Pion(+) 0.14 0 1 0 0 0 0 1 1 1
211 1 1 211 0 0 0 0
22 Gamma 0 0 2 0 0 0 0 0 0 1
22 1 1 22 0 0 0 0
"""


@pytest.fixture
def table_path(tmp_path):
    (path := tmp_path / "decays_states.dat").write_text(TABLE_TEXT)
    return path


def test_missing_columns_are_derived(table_path):
    catalog = open_catalog(table_path)
    assert check_catalog(catalog).sizes["fault"] == 0
    assert "gamma" not in catalog["species"]
    table = catalog.sel(species=["pbar", "Deltabar--", "Sigma0bar", "Lambda", "phi", "K-"])
    assert table["statistics"].values.tolist() == [1, 1, 1, 1, -1, -1]
    assert table["strange_quarks"].values.tolist() == [0, 0, 1, 1, 2, 1]
    assert table["light_quarks"].values.tolist() == [3, 3, 2, 2, 0, 1]
    assert table["decay"].values.tolist() == ["stable", "strong", "em", "weak", "strong", "weak"]
    np.testing.assert_allclose(table["threshold"], [0, 1078, 0, 0, 0.8 * 988 + 0.2 * 280, 0])
    index = catalog.indexes["species"].get_loc
    matrix = feed_down_matrix(catalog, "strong+em")
    assert (matrix[index("Deltabar--"), index("pbar")], matrix[index("phi"), index("pi-")]) == (1, 0.2)


def test_miscounted_but_complete_channels_are_read(table_path):
    expected = open_catalog(table_path)
    table_path.write_text(TABLE_TEXT.replace("0.0042 3 0 0 0 0 0 0 2", "0.0042 3 0 0 0 0 0 0 3"))
    xr.testing.assert_identical(open_catalog(table_path), expected)


def test_antiparticle_gets_the_width_of_its_particle(table_path):
    table_path.write_text(TABLE_TEXT.replace("Anti-p 0.938 0", "Anti-p 0.938 0.06"))
    with pytest.warns(FitWarning, match="line 1: the antiparticle -2212 has the width 60"):
        assert open_catalog(table_path)["width"].sel(species="pbar") == 0


def test_list_finds_its_decay_file(table_path, tmp_path):
    rows = [line for line in TABLE_TEXT.splitlines() if len(line.split()) == 12]
    (path := tmp_path / "states.dat").write_text("\n".join(rows))
    xr.testing.assert_equal(open_catalog(path).drop_vars("origin"), open_catalog(table_path).drop_vars("origin"))
    table_path.unlink()
    with pytest.raises(InputError, match=r"has no decays_states\.dat"):
        open_catalog(path)
    assert open_catalog(path, decays=[])["stable"].sel(species=["Lambda", "Sigma0"]).values.tolist() == [True, False]


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("333 1 0.2 211 -211 0 0 0\n", "", "line 11: 2 channels are declared, but 1 follow"),
        ("333 2 0.8 321 -321", "333 3 0.8 321 -321", "line 12: the channel declares 3 daughters"),
        ("333 2 0.8", "333 2 80", "line 12: the branching fraction"),
        ("333 2 0.8", "332 2 0.8", "line 12: found 8 columns"),
        ("Anti-p 0.938", "Anti-p 0.94", "not the charge conjugate"),
        ("0.494 0 1 0 1 0 0 0.5 1 1", "0.494 0 1 0 0 0 1 0.5 1 1", r"line 14: the charges are not those of K\+"),
        ("1.116", "1116", "line 9: the mass in GeV"),
    ],
)
def test_errors_report_location(table_path, original, replacement, message):
    table_path.write_text(TABLE_TEXT.replace(original, replacement))
    with pytest.raises(InputError, match=message):
        open_catalog(table_path)
