import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

from hrgx.errors import InputError
from hrgx.hadrons import NUCLEI, Expression, get_antiparticle, get_pdg_code, open_catalog, parse_species
from hrgx.hadrons.names import UNCONFIRMED_TABLE, list_canonical_names, load_table_states

CANONICAL_NAMES = list_canonical_names()
deterministic_settings = settings(derandomize=True, deadline=None, database=None, max_examples=200)

SPELLINGS = {
    "pi+": ["π+", "π⁺", "piplus", "PI+", r"$\pi^{+}$", "pion+", 211, "+211", np.int64(211)],
    "pi-": ["pi minus", "π−", "-211"],
    "K+": ["ka+", "k+", "K +"],
    "p": ["P", "proton", " p ", 2212],
    "pbar": ["anti-p", "p-bar", "PBAR", "p̄", r"\bar p", r"$\overline{\mathrm{p}}$", "antiproton", "p~"],
    "Lambdabar": [r"$\bar{\Lambda}$", r"\bar\Lambda", "Λ̄", "anti-Lambda", "LAMBDABAR"],
    "Xi-": ["Ξ-", "Ksi-", "XI-"],
    "Xibar+": ["Xibar", "XIBAR+", "anti-Xi-", "anti-Xi+", "Xi+", "Ξ̄⁺"],
    "Omegabar+": ["anti-Omega", -3334],
    "omega": ["ω", "omega(782)"],
    "K0S": ["K0s", "K_S^0", r"$\rm K^{0}_{\mathrm{S}}$", 310],
    "K0": ["k0", "K^0"],
    "K*0": ["K*(892)0", "K*0(892)", "Kstar0", "K^{*}(892)^{0}"],
    "K*0bar": [r"$\overline{K}^{*0}$", "anti-K*0"],
    "K0*(700)0": ["K_0^*(700)^0", "K^{*}_{0}(700)^0"],
    "Sigmabar+": [r"\bar{\Sigma}^+", -3112],
    "Lambda(1520)bar": ["Lambdabar(1520)", r"\bar{\Lambda}(1520)"],
    "He3": ["³He", "3He"],
    "He3bar": [r"$^{3}\overline{\mathrm{He}}$", "anti-He3"],
    "hypertriton": [r"$^{3}_{\Lambda}\mathrm{H}$"],
    "hyperhydrogen4": [r"$^{4}_{\Lambda}\mathrm{H}$", 1010010040],
    "Li4": ["⁴Li"],
    "D0": ["D^0", r"$\mathrm{D}^{0}$", 421],
    "D0bar": ["Dbar0", "anti-D0", r"\bar{D}^0", -421],
    "D+ + D-": ["D⁺ + D⁻", "D++D-"],
    "D*+": ["D*(2010)+", "D^{*+}"],
    "Ds+": ["D_s^+", "DS+", "D(s)", 431],
    "Lambda_c+ / D0": ["Λc+/D0", r"\Lambda_{c}^{+}/D^{0}", "Lambda(c)+ / 421"],
    "Lambda_cbar-": [r"\bar{\Lambda}_c^-", "anti-Lambda_c+", -4122],
    "J/psi": ["J/ψ", "J/PSI", r"J/\psi", "J/psi(1S)", "Jpsi", 443],
    "psi(2S) / J/psi": ["psi(2S)/J/psi", "ψ' / J/ψ"],
    "J/psi / (D0bar * D0)": ["J/psi/(D0*D0bar)"],
    "chi_c0(1P)": ["chi_c0", "chi(c0)(1P)"],
    "Xi- + Xibar+": [r"$\Xi^{-}+\bar{\Xi}^{+}$", "(XI- + XIBAR+)", "Xi + Xibar", "Xibar+ + Xi-"],
    "Omega- + Omegabar+": ["Ω+Ω̄", "3334 + -3334"],
    "pi+ + pi-": ["pi++pi-", "π⁺ + π⁻"],
    "(p + pbar)/2": ["(p+pbar)/2", "0.5*(p + pbar)", r"\frac{p+\bar{p}}{2}", "p/2 + pbar/2"],
    "K+ / pi+": ["K+/pi+", "321 / 211"],
    "p / He3": ["p/3He"],
    "(2 K0S) / (pi+ + pi-)": ["2K0S/(pi++pi-)"],
    "((p + pbar)/2) / K0S": ["(p + pbar)/2 / K0S"],
    "K+ - K-": ["321 - -321", "K⁺ − K⁻"],
    "t * p / (d * d)": [
        "t*p/(d*d)",
        "(p * t) / d^2",
        "t × p / d²",
        "t*p/d**2",
        r"\frac{t \cdot p}{d^{2}}",
        "(t/d) * (p/d)",
    ],
    "K- * pi+ / (K+ * pi-)": ["(K-/K+) / (pi-/pi+)", "K-*pi+/(K+*pi-)"],
    "K*0 * K*+": ["K*0*K*+", "K*(892)+ * K*0(892)"],
    "(2 K0S) * (p + pbar)": ["2*K0S*(p+pbar)", "(pbar + p) * 2 * K0S"],
    "(p - pbar) * (p - pbar)": ["(p - pbar)^2"],
}


@pytest.mark.parametrize("label", SPELLINGS)
def test_spellings_resolve_to_canonical_label(label):
    assert {parse_species(text).label for text in [label, *SPELLINGS[label]]} == {label}


@pytest.mark.parametrize(
    "text",
    [
        *("D", "N", "T", "d+", "Ds", "DBAR", "K", "K*", "K^*_0", "pi", "Xi", "Omega", "OMEGA", "sigma", "anti-Sigma+"),
        *("anti-pi-", "phibar", "π±", "pi+ pi-", "p pbar", "p-pbar", "6He", "Lambda_b0", "", "p +", "p - p", "p/0"),
        *("p + pbar / 2", "p + pbar / pi+", "p / K+ / pi+", "(p + pbar", "(" * 400),
        *("t * p / d * d", "t * p + d", "p + d^2", "2 d^2", "p *", "* p", "p * 2", "**2", "(((p^2)^2)^2)^2"),
        *(1, 22, -111, 33340, 2.5, None, True),
    ],
)
def test_ambiguous_or_invalid_text_raises_input_error(text):
    with pytest.raises(InputError):
        parse_species(text)


def test_errors_suggest_valid_names():
    with pytest.raises(InputError, match="nearest are: Lambda"):
        parse_species("Lamda")
    with pytest.raises(InputError, match=r"Sigmabar-, Sigmabar\+"):
        parse_species("anti-Sigma+")


def test_terms_are_sorted_and_weighted():
    assert parse_species("(pbar + p)/2 / K0S") == Expression(((("p", 0.5), ("pbar", 0.5)),), ((("K0S", 1.0),),), True)
    assert parse_species("p - pbar") == Expression(((("p", 1.0), ("pbar", -1.0)),))


def test_product_is_never_read_as_a_sum_or_ratio():
    product = parse_species("t * (p + pbar) / d")
    assert product.numerator_factors == ((("t", 1.0),), (("p", 1.0), ("pbar", 1.0)))
    assert (product.names, product.volume_power, product.is_positive) == (("t", "p", "pbar", "d"), 1, True)
    assert not parse_species("(p - pbar) / pi+").is_positive
    for attribute in ("numerator", "denominator"):
        with pytest.raises(InputError, match="is a product of yields"):
            getattr(product, attribute)


def test_is_even_detects_charge_conjugation_invariance():
    even_texts = ["K0S", "phi", "p + pbar", "(K*0 + K*0bar)/2", "phi / (pi+ + pi-)", "443", "421 + -421", "p * pbar"]
    non_even_texts = ["p", "K0", "net-baryon", "p - pbar", "p + 2 pbar", "phi / K-", "pbar / p", "421", "p * p * pbar"]
    assert [text for text in even_texts + non_even_texts if parse_species(text).is_even] == even_texts


def test_catalog_names_and_codes_are_accepted(small_catalog, write_fist_files, small_list_text):
    assert parse_species("Y_new + Y_newbar", small_catalog) == Expression(
        ((("Y_new", 1.0), ("Y_newbar", 1.0)),), (), True
    )
    assert parse_species("9903122 / π+", small_catalog).label == "Y_new / pi+"
    assert parse_species(9903122).label == "9903122"
    with pytest.raises(InputError):
        parse_species("Y_new")
    charm_catalog = open_catalog(write_fist_files(small_list_text + "443 J/psi 1 3.097 3 -1 0 0 0 0 0 2 0 0\n"))
    assert parse_species("J/psi / p", charm_catalog) == Expression(((("J/psi", 1.0),),), ((("p", 1.0),),))


def test_canonical_names_and_codes_round_trip():
    for name in CANONICAL_NAMES:
        assert parse_species(name).numerator == ((name, 1.0),)
        assert get_antiparticle(get_antiparticle(name)) == name
        if code := get_pdg_code(name):
            has_common_code = name not in load_table_states(UNCONFIRMED_TABLE) and not re.match(
                r"(H|Li)\d|He5|He4\(", name
            )
            assert parse_species(code).label == (name if has_common_code else str(code))


def test_case_change_never_resolves_to_different_species():
    for name in CANONICAL_NAMES:
        for text in (name.upper(), name.lower(), name.swapcase()):
            try:
                label = parse_species(text).label
            except InputError:
                continue
            assert label == name


def test_symbols_are_unique_and_valid_mathtext():
    assert len({parse_species(name).symbol for name in CANONICAL_NAMES}) == len(CANONICAL_NAMES)
    special_characters = [Expression((((name, 0.25),),)) for name in ("$x$", r"\frac{", "a_b^c%#", "é", "")]
    texts = [*CANONICAL_NAMES[::11], *sorted(NUCLEI), "K0S", "net-baryon", "eta'", "f2'(1525)", "(p + pbar)/2 / K*0bar"]
    texts += ["t * p / (d * d)", "J/psi / Ds0*(2317)-", "Xi_c'0bar + chi_c1(1P)", "He4(12)bar / hyperhelium5"]
    for expression in [*special_characters, *map(parse_species, texts)]:
        assert MathTextParser("path").parse(f"${expression.symbol}$").width > 0


weighted_sums = st.dictionaries(
    st.sampled_from(CANONICAL_NAMES), st.sampled_from([1.0, 2.0, 0.5, 0.25, 1 / 3]), min_size=1, max_size=3
)


@deterministic_settings
@given(st.lists(weighted_sums, min_size=1, max_size=2))
def test_parsing_preserves_weights(sides):
    text = " / ".join("(" + " + ".join(f"{weight!r} {name}" for name, weight in side.items()) + ")" for side in sides)
    expression = parse_species(text)
    assert [dict(side) for side in (expression.numerator, expression.denominator) if side] == sides
    assert parse_species(expression.label) == expression


@deterministic_settings
@given(st.lists(weighted_sums, min_size=1, max_size=2), st.lists(weighted_sums, max_size=1))
def test_product_labels_round_trip(numerator, denominator):
    def format_product(factors):
        return " * ".join(
            "(" + " + ".join(f"{weight:.2f} {name}" for name, weight in terms.items()) + ")" for terms in factors
        )

    expression = parse_species(" / ".join(f"({format_product(side)})" for side in (numerator, denominator * 2) if side))
    assert expression.volume_power == len(numerator) - 2 * len(denominator)
    assert parse_species(expression.label) == expression


@deterministic_settings
@given(st.lists(st.sampled_from([*"+-/() *{}^_$\\.02pK", "bar", "anti", "pi", "Xi", "\\bar", " + "]) | st.text()))
def test_arbitrary_text_round_trips_or_raises_input_error(tokens):
    try:
        expression = parse_species("".join(tokens))
    except InputError:
        return
    assert parse_species(expression.label) == expression
