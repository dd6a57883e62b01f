import dask
import numpy as np
import pandas as pd
import pytest

import hrgx
from hrgx import InputError


def test_design_is_lazy_latin_hypercube(smooth_model):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("The design was computed.")):
        design = hrgx.design(smooth_model, points=40, chunks=10, seed=1)
    assert design["value"].data.npartitions == 4
    strata = (40 * (design["inputs"] - design["low"]) / (design["high"] - design["low"])).astype(int)
    assert (np.sort(strata, axis=0) == np.arange(40)[:, None]).all()
    np.testing.assert_array_equal(design["value"], smooth_model(design["inputs"].values))


def test_gas_design_contains_densities_of_numerator_and_denominator():
    gas, fixed = hrgx.HRG(), {"mu_B": 200}
    design = hrgx.design(gas, {"T": (120, 180)}, outputs=["K+ / pi+"], feed_down="weak", fixed=fixed, points=4)
    expected = gas.densities(["K+", "pi+"], feed_down="weak", T=design["T"], **fixed)
    np.testing.assert_allclose(design["value"], expected.transpose("point", ...), rtol=1e-10)


@pytest.mark.parametrize("priors", [None, {"T": (120, 180)}])
def test_gas_design_rejects_generic_measurements_as_outputs(priors):
    with pytest.raises(InputError):
        hrgx.design(hrgx.HRG(), priors, outputs=hrgx.from_measurements({"v2": (0.06, 0.004)}))


@pytest.mark.parametrize(
    ("columns", "parameters", "message"),
    [
        ({"f": [1, "n/a", 3]}, ["x"], "'f' in row 1 is not a finite number"),
        ({}, ["z"], "Unknown column 'z'"),
        ({}, {"x": (0, 1)}, "'x' in row 2 is out of its range"),
        ({"x": 1}, ["x"], "same in every row"),
    ],
)
def test_table_errors_name_column_and_row(columns, parameters, message):
    with pytest.raises(InputError, match=message):
        hrgx.design_from_table(pd.DataFrame({"x": [0, 1, 2], "f": [1, 2, 3]} | columns), parameters)
