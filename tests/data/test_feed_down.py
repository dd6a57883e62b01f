import pytest

from hrgx.data import from_yields, open_dataset, resolve_feed_down, with_feed_down
from hrgx.errors import InputError

SPECIES = ["pi+", "p", "pbar", "Lambda + Lambdabar", "p / pi+", "Lambda / p"]


@pytest.mark.parametrize("species", ["p", "Lambdabar", "(p + pbar)/2", "K+ / p", "n"])
def test_nucleons_and_lambdas_have_no_default(species):
    with pytest.raises(InputError, match=r"not stated.*feed_down='strong\+em'.*'weak'"):
        resolve_feed_down(species, "")


def test_settings_resolve_to_numerator_and_denominator():
    assert resolve_feed_down("K+ / pi+", "") == ("strong+em", "strong+em")
    assert resolve_feed_down("p", "none") == ("none", "none")
    assert resolve_feed_down("p / pi+", "weak / strong") == ("weak", "strong")
    with pytest.raises(InputError, match="not a ratio"):
        resolve_feed_down("p", "weak / strong")


@pytest.mark.parametrize(
    ("feed_down", "expected"),
    [
        ("Strong + EM", ["strong+em"] * 6),
        ({"proton": "weak"}, ["", "weak", "weak", "", "weak / strong+em", ""]),
        (
            {"p": "weak", "pbar": "none", "others": "strong"},
            ["strong", "weak", "none", "strong", "weak / strong", "strong / weak"],
        ),
        ({"p / pi+": "weak", "Lambda": "strong"}, ["", "", "", "strong", "weak", ""]),
    ],
)
def test_missing_settings_are_filled_in_a_copy(feed_down, expected):
    data = from_yields(dict.fromkeys(SPECIES, (1, 0.1)))
    assert with_feed_down(data, feed_down)["feed_down"].values.tolist() == expected
    assert (data["feed_down"] == "").all()


def test_existing_settings_change_only_with_overwrite():
    partially_set = from_yields(dict.fromkeys(["p", "Lambda"], (1, 0.1)), feed_down={"p": "weak"})
    assert with_feed_down(partially_set, "strong")["feed_down"].values.tolist() == ["weak", "strong"]
    star_data = open_dataset("star-auau")
    for feed_down in ("strong+em", {"p": "strong+em"}):
        with pytest.raises(InputError, match=r"state the feed-down 'weak' for p.*overwrite=True"):
            with_feed_down(star_data, feed_down)
    overwritten = with_feed_down(star_data, {"p": "none"}, overwrite=True)["feed_down"]
    assert ((overwritten == "none") == (star_data["value"].notnull() & star_data["species"].isin(["p", "pbar"]))).all()
    assert with_feed_down(partially_set.sel(species="Lambda"), "weak")["feed_down"] == "weak"
    with pytest.raises(InputError, match="names d, which is not in data"):
        with_feed_down(partially_set, {"d": "weak"})


def test_partial_feed_down_is_the_same_from_a_mapping_and_from_a_column(open_content):
    yields = dict.fromkeys(["Lambda", "Lambdabar", "Lambda / pi+", "K+"], (1, 0.1))
    data = from_yields(yields, feed_down={"Lambda": {"Omega-": 0.5}})
    partial = "strong+em + 0.5 Omega-"
    assert data["feed_down"].values.tolist() == [partial, partial, f"{partial} / strong+em", ""]
    table = open_content(
        "species,value,error,feed-down\nLambda,1,0.1,Strong+EM + 0.5 Ω-\nLambdabar,1,0.1,", feed_down={"Omega-": 0.5}
    )
    assert table["feed_down"].values.tolist() == [partial, partial]
    with pytest.raises(InputError, match=r"1\.5"):
        from_yields(yields, feed_down={"Lambda": {"Omega-": 1.5}})


def test_products_take_one_setting_for_each_side():
    data = from_yields({"t * p / (d * d)": (0.3, 0.03)}, feed_down={"p": "weak"})
    assert resolve_feed_down(data["species"].item(), data["feed_down"].item()) == ("weak", "strong+em")
