import pytest

from hrgx.hadrons import open_catalog

# A small catalog in Thermal-FIST's format and naming convention. The values are rounded or synthetic.
LIST_TEXT = """\
# code name stable mass degeneracy statistics B Q S C |S| |C| width threshold
111 pi0 1 0.135 1 -1 0 0 0 0 0 0 0 0
211 pi+ 1 0.14 1 -1 0 1 0 0 0 0 0 0
321 K+ 1 0.494 1 -1 0 1 1 0 1 0 0 0
311 K0 1 0.498 1 -1 0 0 1 0 1 0 0 0
221 eta 0 0.548 1 -1 0 0 0 0 1.33333 0 1.3e-06 0.4
313 K*(892)0 0 0.896 3 -1 0 0 1 0 1 0 0.047 0.634
9010221 f(0)(980) 0 0.99 1 -1 0 0 0 0 0 0 0.055 0.28
2212 p 1 0.938 2 1 1 1 0 0 0 0 0 0
2112 n 1 0.94 2 1 1 0 0 0 0 0 0 0
3122 Lambda 1 1.116 2 1 1 0 -1 0 1 0 0 0
3212 Sigma0 0 1.193 2 1 1 0 -1 0 1 0 0 0
3312 Ksi- 1 1.322 2 1 1 -1 -2 0 2 0 0 0
9903122 Y_new 0 1.8 4 1 1 0 -1 0 1 0 0.1 1.33
"""
DECAYS_TEXT = """\
# code, channel count, channels
221
2
0.6 111 111 111
0.4 22 22

313  # K*0
2
0.6 321 -211
0.4 311 111
9010221
1
1 211 -211
321
1
1 211 111
3122
2
0.64 2212 -211
0.36 2112 111
3212
1
1 3122 22
3312
1
1 3122 -211
9903122
2
0.75 3212 111
0.25 3122 221
"""


@pytest.fixture(scope="session")
def small_list_text():
    return LIST_TEXT


@pytest.fixture(scope="session")
def small_decays_text():
    return DECAYS_TEXT


@pytest.fixture
def write_fist_files(tmp_path):
    def write_files(list_text=LIST_TEXT, decays_text=DECAYS_TEXT):
        (tmp_path / "list.dat").write_text(list_text, encoding="utf-8")
        if decays_text is not None:
            (tmp_path / "decays.dat").write_text(decays_text, encoding="utf-8")
        return tmp_path / "list.dat"

    return write_files


@pytest.fixture
def small_catalog(write_fist_files):
    return open_catalog(write_fist_files())


@pytest.fixture(scope="session")
def pdg_catalog():
    return open_catalog()
