import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.cbook import is_math_text

from hrgx.plots.labels import escape_text, format_quantity, format_species, split_parameter_label


@pytest.mark.parametrize(
    ("name", "label"),
    [("T", "$T$ (MeV)"), ("T[0-5]", "$T$ (MeV) 0–5%"), ("gamma_s", r"$\gamma_s$"), ("volume", "$V$ (fm$^{3}$)")],
)
def test_quantity_label_has_symbol_unit_and_bin(name, label):
    assert format_quantity(name) == label


def test_only_canonical_species_names_become_mathtext():
    assert format_species("pbar") == r"$\overline{\mathrm{p}}$"
    assert [format_species(name) for name in ("v2", "rho", "211")] == ["v2", "rho", "211"]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(r"$\{}^_a 1-", min_size=1, max_size=12))
def test_escaped_text_is_not_mathtext(text):
    assert not is_math_text(escape_text(text))
    assert not escape_text(text).startswith("_")


def test_parameter_coordinates_agree_with_parsed_labels(binned_fit, single_posterior):
    for result in (binned_fit, binned_fit.sel(centrality="20-30"), single_posterior):
        for label in result["parameter"].values:
            assert split_parameter_label(label, result) == split_parameter_label(label)
