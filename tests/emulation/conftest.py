import numpy as np
import pytest

import hrgx


def compute_smooth_outputs(x, y):
    return {"growth": np.exp(3 * x + y * y), "signed": np.sin(2 * y) * x, "sum": x + y + 1, "constant": 0.0}


@pytest.fixture(scope="session")
def smooth_model():
    return hrgx.Model(compute_smooth_outputs, {"x": (1, 2), "y": (-1, 1)}, vectorized=True)


@pytest.fixture(scope="session")
def smooth_emulator(smooth_model):
    return hrgx.Emulator.train(hrgx.design(smooth_model, points=90, seed=1))
