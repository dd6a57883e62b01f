import pytest

from hrgx.hadrons import check_catalog, open_catalog


def list_faults(catalog):
    faults = check_catalog(catalog)
    return list(zip(*(faults[key].values.tolist() for key in ("kind", "species", "detail")), strict=True))


def test_consistent_catalogs_have_no_faults(pdg_catalog, small_catalog):
    assert list_faults(pdg_catalog) == list_faults(small_catalog) == []


@pytest.mark.parametrize(
    ("extra_decays", "expected"),
    [
        ("9010221\n1\n1 211 111", ("conservation", "f0(980)", "f0(980) -> pi+ pi0 changes Q by +1")),
        ("9010221\n1\n1 311 311", ("conservation", "f0(980)", "f0(980) -> K0 K0 changes S by +2")),
        ("9010221\n1\n1 310 111", ("conservation", "f0(980)", "f0(980) -> K0S pi0 changes S by -1")),
        ("3122\n1\n1 211 11 -12", ("conservation", "Lambda", "Lambda -> pi+ e- nu_ebar changes B by -1")),
        ("221\n1\n0.7 22 22", ("sum", "eta", "branching fractions add up to 0.7")),
        ("221\n0", ("no decays", "eta", "is flagged unstable but has no channels")),
        ("221\n1\n1 223 22", ("missing daughter", "eta", "eta -> omega gamma: the list has no omega")),
        ("221\n1\n1 221 22", ("cycle", "eta", "eta -> eta")),
    ],
)
def test_invalid_channel_is_reported(write_fist_files, small_decays_text, extra_decays, expected):
    assert list_faults(open_catalog(write_fist_files(decays_text=small_decays_text + extra_decays)))[0] == expected


def test_invalid_species_are_reported(small_catalog):
    assert list_faults(small_catalog.drop_sel(species="Xibar+")) == [("antiparticle", "Xi-", "Xibar+ is missing")]
    small_catalog["strange_quarks"].loc[["Xi-", "Xibar+"]] = 0
    small_catalog["statistics"].loc["pi0"] = 1
    small_catalog["mass"].loc["pbar"] = 900
    assert {name: kind for kind, name, _ in list_faults(small_catalog)} == {
        **dict.fromkeys(["Xi-", "Xibar+", "pi0"], "value"),
        **dict.fromkeys(["p", "pbar"], "antiparticle"),
    }
