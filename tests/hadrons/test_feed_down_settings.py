import numpy as np
import pytest

from hrgx.errors import InputError
from hrgx.gas.catalog import freeze_catalog
from hrgx.hadrons import FeedDownTable, feed_down_matrix, normalise_feed_down, parse_species


def compute_final_weights(catalog, text, feed_down, by_channel=False):
    """Return the yield of the sum `text` per primordial particle of each species."""
    frozen = freeze_catalog(catalog)
    terms = frozen.parse_expression(text).numerator
    setting = frozen.get_sum_feed_down(terms, feed_down)
    output = frozen.compute_output_weights(tuple((name, setting) for name, _ in terms), by_channel)
    weights = output.species.copy()
    if by_channel:
        np.add.at(weights, frozen.quantum.parent, frozen.quantum.branching[:, None] * output.channels)
    return dict(zip(frozen.names, weights @ [weight for _, weight in terms], strict=True))


@pytest.mark.parametrize(
    "setting",
    [
        {"Xi-": 0.25, "Omega-": 1},
        {"anti-Omega": 1.0, 3312: np.float32(0.25), "Xibar+": 0.25, "Lambda": 0},
        "Strong+EM+0.25*Ξ- +1.0 Omega-",
        "strong+em + 1 Omega- + 0.25 Xi-",
    ],
)
def test_partial_feed_down_has_one_text(setting):
    assert normalise_feed_down(setting) == "strong+em + 1 Omega- + 0.25 Xi-"


def test_text_of_positive_parents_round_trips():
    text = normalise_feed_down({"Sigma+": 1e-5, "Xi0": 1 / 3, "K0": 1})
    assert text == f"strong+em + 1 K0S + 0.00001 Sigma+ + {1 / 3} Xi0" == normalise_feed_down(text)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"Xi-": 50}, "from 0 to 1, got 50"),
        ({"Xi-": np.nan}, "from 0 to 1"),
        ({"Sigma0": 0.5}, "Sigma0, which does not decay weakly"),
        ({"K+": 0.5}, "does not decay weakly near"),
        ({"Xi- + Xi0": 0.5}, "one species"),
        ({"Xi-": 0.5, "Xibar+": 0.4}, "two fractions"),
        ({"Lamda": 0.5}, "nearest are: Lambda"),
        ("weak + 0.5 Xi-", "only to 'strong"),
        ("strong+em + Xi-", "a fraction"),
        ("all", "Unknown feed-down 'all'"),
        (None, "got None"),
    ],
)
def test_invalid_setting_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        normalise_feed_down(setting)


@pytest.mark.parametrize("by_channel", [False, True])
def test_fraction_applies_to_whole_chain_of_prompt_parents(small_catalog, by_channel):
    setting = normalise_feed_down({"Xi-": 0.5, "Lambda": 0.1, "K0S": 0.2})
    protons = compute_final_weights(small_catalog, "pbar", setting, by_channel)
    assert [protons[name] for name in ("Xibar+", "Lambdabar", "Y_newbar", "Xi-")] == pytest.approx(
        [0.32, 0.064, 0.064, 0]
    )
    pions = compute_final_weights(small_catalog, "pi-", setting, by_channel)
    assert [pions["Xi-"], pions["K0bar"]] == pytest.approx([0.5 * 1.64, 0.2 * 0.346])


def test_all_parents_in_full_equal_weak_feed_down(pdg_catalog):
    parents = dict.fromkeys(["K0S", "Lambda", "Sigma+", "Sigma-", "Xi-", "Xi0", "Omega-"], 1)
    np.testing.assert_allclose(
        feed_down_matrix(pdg_catalog, parents), feed_down_matrix(pdg_catalog, "weak"), atol=1e-12
    )


def test_parent_must_decay_weakly_in_the_list(small_catalog):
    for parent, message in [("Omega-", "has no Omega-"), (9903122, "does not decay weakly in")]:
        with pytest.raises(InputError, match=message):
            feed_down_matrix(small_catalog, {parent: 0.5})


@pytest.mark.parametrize("by_channel", [False, True])
@pytest.mark.parametrize(
    ("text", "feed_down", "parent", "expected"),
    [
        ("Lambda + Sigma0", "strong+em", "Y_new", 1),
        ("Lambda + Sigma0", "strong", "Y_new", 1),
        ("Lambda + Sigma0 - Lambdabar - Sigma0bar", "weak", "Sigma0bar", -1),
        ("Lambda - Sigma0", "strong+em", "Y_new", 0.25),
        ("p + Lambda + Xi-", "weak", "Xi-", 1),
        ("Lambda + Xi-", "strong+em + 0.5 Xi-", "Xi-", 1),
        ("K+ + K*0", "strong", "K*0", 1),
        ("K0S + pi+", "weak", "K0", 0.5),
    ],
)
def test_sum_counts_each_particle_once(small_catalog, text, feed_down, parent, expected, by_channel):
    assert compute_final_weights(small_catalog, text, feed_down, by_channel)[parent] == pytest.approx(expected)


def test_table_selects_setting_by_species():
    table = FeedDownTable.from_argument({"Λ": {"Omega-": 0.5}, "p": "weak", "pbar": "none"})
    settings = [table.get_setting(parse_species(text).numerator) for text in ("Lambdabar", "p + n", "pbar", "pi+")]
    assert settings == ["strong+em + 0.5 Omega-", "weak", "none", "strong+em"]
    assert str(FeedDownTable.from_argument({"Omega-": 0.5})) == "strong+em + 0.5 Omega-"
    with pytest.raises(InputError, match="different settings"):
        table.get_setting(parse_species("p + pbar").numerator)
