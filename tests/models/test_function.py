from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import hrgx
from hrgx import InputError, Model

PRIORS = {"slope": (-5, 5), "offset": stats.norm(0, 100)}
X = np.array([0.0, 1.0, 2.0, 4.0])


def evaluate_line(slope, offset):
    return {f"y{x:g}": offset + slope * x for x in X}


@pytest.mark.parametrize("vectorized", [False, True])
def test_linear_model_matches_least_squares(vectorized):
    y, error = np.array([1.1, 2.9, 5.2, 8.8]), np.array([0.1, 0.2, 0.1, 0.3])
    model = Model(evaluate_line, PRIORS, vectorized=vectorized)
    data = hrgx.from_measurements(dict(zip(model.outputs, zip(y, error, strict=True), strict=True)))
    best = hrgx.fit(data.isel(observable=[2, 0, 3, 1]), model)
    expected, covariance = np.polyfit(X, y, 1, w=1 / error, cov="unscaled")
    np.testing.assert_allclose([best["slope"], best["offset"]], expected, atol=1e-3)
    assert best["slope_error"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.01)


def test_sequence_outputs_fixed_values_and_undefined_points():
    model = Model(lambda x, c: (x * c, np.inf if x > 1 else 1), {"x": (0, 2)}, outputs=["u", "v"], fixed={"c": 3})
    assert (model.inputs, model.defaults) == (("x", "c"), {"c": 3})
    np.testing.assert_array_equal(model(np.array([[0.5, 3], [1.5, 3]])), [[1.5, 1], [np.nan, np.nan]])
    scalar_model = Model(lambda x: x**2, {"x": (0, 2)}, outputs="y", vectorized=True)
    np.testing.assert_array_equal(scalar_model(np.array([[1.0], [2.0]])), [[1], [4]])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda y: {"a": y}, {}, "cannot be called with x"),
        (lambda x: [x], {}, "outputs="),
        (lambda x: [x, x], {"outputs": ["a", "a"]}, "distinct"),
        (lambda x: [x], {"outputs": ["a", "b"]}, "each of its 2 outputs"),
        (lambda x: None, {"outputs": ["a"]}, "one number"),
        (lambda x: pd.Series({"a": x, "c": x}), {"outputs": ["a", "b"]}, "KeyError"),
        (lambda x: [np.emath.sqrt(-x)], {"outputs": ["a"]}, "a is complex"),
        (lambda x: {"a": [1.0]}, {"vectorized": True}, "an array like its arguments"),
        (lambda x: {"a": x}, {"fixed": {"x": 1}}, "has no prior"),
    ],
)
def test_invalid_signature_or_return_value_is_rejected(function, options, message):
    with pytest.raises(InputError, match=message):
        Model(function, {"x": (0, 1)}, **options)(np.full((2, 1), 0.5))


def test_exception_note_names_parameter_values():
    with pytest.raises(ZeroDivisionError) as exception_info:
        Model(lambda x: [1 / x], {"x": (0, 1)}, outputs=["y"])(np.zeros((1, 1)))
    assert "{'x': 0.0}" in exception_info.value.__notes__[0]


@pytest.mark.parametrize("measurement", [1.0, (1, 0), (1, -0.1), (np.nan, 1), (1, 2, 3, 4), "ten"])
def test_measurement_needs_finite_value_and_positive_error(measurement):
    with pytest.raises(InputError, match="'v2'"):
        hrgx.from_measurements({"v2": measurement})


Outputs = namedtuple("Outputs", ["v", "u"])


@pytest.mark.parametrize("outputs", [None, ["u", "v"]])
@pytest.mark.parametrize(
    ("function", "vectorized"),
    [
        (lambda x: pd.Series({"v": 2 * x, "u": x}), False),
        (lambda x: Outputs(2 * x, x), False),
        (lambda x: xr.DataArray([2 * x, x], {"output": ["v", "u"]}), False),
        (lambda x: pd.DataFrame({"v": 2 * x, "u": x}), True),
        (lambda x: pd.DataFrame([2 * x, x], ["v", "u"]), True),
        (lambda x: np.rec.fromarrays([2 * x, x], names="v,u"), True),
    ],
)
def test_labelled_return_value_is_matched_by_name(function, vectorized, outputs):
    model = Model(function, {"x": (0, 4)}, outputs=outputs, vectorized=vectorized)
    values = dict(zip(model.outputs, model(np.array([[1.0], [3.0]])).T.tolist(), strict=True))
    assert values == {"u": [1, 3], "v": [2, 6]}


@pytest.mark.parametrize(
    ("function", "vectorized"),
    [
        (lambda x: {"u": np.ma.sqrt(x), "v": 1}, True),
        (lambda x: {"u": np.ma.sqrt(x), "v": 1}, False),
        (lambda x: np.ma.sqrt([x, x * 0 + 1]), True),
        (lambda x: [x**0.5, 1] if x > 0 else np.nan, False),
    ],
)
def test_masked_value_or_single_nan_marks_an_undefined_point(function, vectorized):
    model = Model(function, {"x": (-1, 4)}, outputs=["u", "v"], vectorized=vectorized)
    np.testing.assert_array_equal(model(np.array([[-1.0], [4.0]])), [[np.nan, np.nan], [2, 1]])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [x, np.linalg.norm([x, x])],
        lambda x: [x, x / x.sum()],
        lambda x: [x, np.nan if (x > 2).any() else x],
        lambda x: np.column_stack([x, 5 * x]) if len(x) > 1 else [x, 5 * x],
    ],
)
def test_vectorized_function_that_mixes_points_is_rejected(function):
    with pytest.raises(InputError, match="for that point alone"):
        Model(function, {"x": (0, 4)}, outputs=["u", "v"], vectorized=True)(np.array([[1.0], [3.0]]))


def test_stochastic_vectorized_function_is_accepted():
    rng = np.random.default_rng(0)
    model = Model(lambda x: {"y": rng.normal(x, 0.1)}, {"x": (0, 4)}, vectorized=True)
    np.testing.assert_allclose(model(np.array([[1.0], [3.0]])), [[1], [3]], atol=0.5)


@pytest.mark.parametrize("name", ["sigma_m", "sigma_th"])
def test_parameter_of_the_likelihood_is_rejected(name):
    with pytest.raises(InputError, match=f"{name} is a parameter of the likelihood"):
        Model(lambda **parameters: {"y": 1}, {name: (0, 1)})
    with pytest.raises(InputError, match=f"{name} is a parameter of the likelihood"):
        hrgx.design_from_table({name: [0, 1], "y": [1, 2]}, [name])


def test_digest_follows_code_and_constants_but_not_counters():
    def build_model(centre, width="1e-9"):
        """The models differ only within `width` of `centre`, which no sample of points would find."""
        source = f"""
call_count, arguments = 0, []
def is_excluded(x):
    return abs(x - centre) < {width}
def evaluate(x):
    global call_count
    call_count += 1
    arguments.append(x)
    return {{"y": 0.0 if is_excluded(x) else x}}
"""
        exec(source, namespace := {"centre": centre})
        return Model(namespace["evaluate"], {"x": (0, 4)})

    model = build_model(1.0)
    assert model.compute_digest() == model.compute_digest() == build_model(1.0).compute_digest()
    assert len({other.compute_digest() for other in (model, build_model(1.1), build_model(1.0, "2e-9"))}) == 3
