import numpy as np
import pytest

import hrgx
from hrgx.stats.formula import Formula


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("1 - x * exp(-y / 50)", lambda x, y: 1 - x * np.exp(-y / 50)),
        ("-x^2 + 2 * y ** -1", lambda x, y: -(x**2) + 2 / y),
        (" x / 2 / y * pi", lambda x, y: x / 2 / y * np.pi),
        ("max(x, 1) - min(ln(y), log10(y))", lambda x, y: np.maximum(x, 1) - np.minimum(np.log(y), np.log10(y))),
    ],
)
def test_formula_equals_its_numpy_expression(text, function):
    arguments = np.random.default_rng(0).uniform(0.5, 2, (3, 4, 2))
    assert Formula(text).names == ("x", "y")
    np.testing.assert_allclose(Formula(text)(arguments), function(arguments[..., 0], arguments[..., 1]))


def test_undefined_and_constant_formulas_keep_the_shape_without_a_warning():
    np.testing.assert_array_equal(Formula("sqrt(x) / x")(np.array([[-1.0], [0], [4]])), [np.nan, np.nan, 0.5])
    np.testing.assert_array_equal(Formula("9 ** 9 ** 9")(np.empty((2, 0))), [np.inf, np.inf])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("expp(x)", "Unknown function 'expp'"),
        ("open('f')", "Unknown function 'open'"),
        ("exp(x, y)", "exp takes 1 argument"),
        ("x.real", "'x.real' is not a number"),
        ("x[0]", "is not a number"),
        ("x if y else 1", "is not a number"),
        ("x % 2", "is not a number"),
        ("2j * x", "is not a number"),
        ("2 x", "syntax error"),
        ("", "syntax error"),
        ("x + " * 100 + "x", "at most 300 characters"),
        (lambda x: x, "must be text"),
    ],
)
def test_other_syntax_is_refused(text, message):
    with pytest.raises(hrgx.InputError, match=message):
        Formula(text)
