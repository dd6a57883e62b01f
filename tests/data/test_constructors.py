import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hrgx.data import from_dataframe, from_measurements, from_yields, open_dataset
from hrgx.errors import InputError


def test_python_objects_and_files_give_equal_datasets(open_content):
    expected = open_content("species,value,error\npi+,93.4,8.4\npbar,0.39,0.05\nLambdabar,0.2,0.02\n")
    frame = pd.DataFrame({"Yield": [93.4, 0.39, 0.2], "err": [8.4, 0.05, 0.02]}, ["π+", "anti-p", "Lambdabar"])
    original_frame = frame.copy()
    xr.testing.assert_equal(from_dataframe(frame), expected)
    xr.testing.assert_equal(from_dataframe(frame.assign(pdg=[211.0, -2212, -3122]).reset_index(drop=True)), expected)
    xr.testing.assert_allclose(
        from_yields({"pi+": (93.4, 8.4), -2212: "0.39 ± 0.05", "Lambdabar": (0.2, "10%")}), expected
    )
    pd.testing.assert_frame_equal(frame, original_frame)
    assert from_dataframe(frame.assign(energy=np.float32(62.4)))["energy"] == 62.4
    assert from_yields({"p": (5, 0.1, 0.4)})["stat"] == 0.1
    with pytest.raises(InputError, match=r"row 'anti-p'.*above zero"):
        from_dataframe(frame.assign(Yield=[1, -1, 1]))
    with pytest.raises(InputError, match=r"\['p'\]: give \(value, error\)"):
        from_yields({"p": 5})


def test_dataset_round_trips_through_a_dataframe():
    data = open_dataset("star-auau")
    xr.testing.assert_equal(from_dataframe(data.to_dataframe()), data)


@pytest.mark.parametrize("factors", [{"error": 2}, {"error_minus": 1, "error_plus": 3}])
def test_other_error_columns_are_read_as_sys(central, factors):
    data = central.assign({name: factor * central["sys"] for name, factor in factors.items()}).drop_vars("sys")
    np.testing.assert_allclose(from_dataframe(data.to_dataframe())["sys"], 2 * central["sys"])


def test_single_measurement_error_is_systematic():
    data = from_measurements({"v2": (0.06, 0.004), "slope": (-3, 0.1, 0.2)}, name="flow")
    assert data["observable"].values.tolist() == ["v2", "slope"]
    assert data.to_dataarray().values.tolist() == [[0.06, -3], [0, 0.1], [0.004, 0.2]]
    assert data.attrs["name"] == "flow"
