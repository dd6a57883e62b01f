import numpy as np
import pytest

import hrgx
from hrgx import Emulator, InputError


def test_validation_fails_for_undersampled_function(smooth_emulator):
    model = hrgx.Model(lambda x, y: {"f": np.sin(400 * x * y)}, {"x": (1, 2), "y": (-1, 1)}, vectorized=True)
    invalid_emulator = Emulator.train(hrgx.design(model, points=60, seed=1))
    assert smooth_emulator.validation["passed"]
    assert not invalid_emulator.validation["passed"]
    with pytest.raises(InputError, match="failed its validation"):
        hrgx.calibrate(hrgx.from_measurements({"f": (0, 0.1)}), invalid_emulator, fixed={"y": 0})


def test_validation_fails_for_underestimated_errors(smooth_emulator):
    dataset = smooth_emulator.dataset
    shifted = dataset.assign(value=dataset["value"] * (1 + 0.02 * dataset["held_out"]))
    with pytest.raises(InputError, match="times as large as it estimates"):
        Emulator(shifted).require_valid()
