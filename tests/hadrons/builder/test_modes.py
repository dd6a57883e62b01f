import pytest

from hrgx.hadrons.builder.modes import parse_fraction


@pytest.mark.parametrize(
    ("text", "expected"),
    [("(3 -- 11) E-2", 0.07), ("(10-20)E-2", 0.15), ("0.01 to 0.02 to 0.05", 0.02), (">56 E-2", 0.56), ("seen", None)],
)
def test_parse_fraction_returns_central_value(text, expected):
    assert parse_fraction(text) == pytest.approx(expected)
