import pickle

import numpy as np
import pytest

from hrgx import HRG
from hrgx.errors import InputError
from hrgx.gas.observables import LatticeObservable
from hrgx.gas.responses import get_density_response


def build_bulk_response(gas, names):
    """Return the response, with T as its first input, that a fit to lattice data evaluates."""
    lattice_response, _ = LatticeObservable(gas._options).build_response([(name, 150.0) for name in names])
    return lattice_response.response


def test_responses_agree_with_labelled_methods():
    gas = HRG(interaction="van-der-waals", strangeness_neutral=True)
    parameters = gas.defaults | {"T": 150, "mu_B": 300, "b": 2}
    points = np.array([[parameters[name] for name in gas.parameters]] * 2)
    points[1, 0] = -1
    response = pickle.loads(pickle.dumps(get_density_response(gas._options, (("p", "weak"), ("p", "none")))))
    assert (response.inputs, response.outputs) == (gas.parameters, ("p [weak]", "p [none]"))
    with_weak_decays = gas.densities("p", feed_down="weak", **parameters)
    primordial = gas.densities("p", feed_down="none", **parameters)
    np.testing.assert_allclose(response(points), [[with_weak_decays, primordial], [np.nan] * 2], rtol=1e-9)
    np.testing.assert_allclose(gas.build_solved_response()(points), [[with_weak_decays.mu_S], [np.nan]], rtol=1e-9)
    with pytest.raises(InputError, match="shape"):
        response(points[:, :3])

    names = ("chi2B", "trace_anomaly", "speed_of_sound_squared", "R42B")
    lattice = build_bulk_response(gas, names)
    expected = HRG(interaction="van-der-waals").equation_of_state(names, scaled=True, T=150, b=2)
    assert (lattice.inputs, lattice.outputs) == (("T", "a", "b"), names)
    np.testing.assert_allclose(lattice(np.array([[150, 329, 2]]))[0], expected.to_dataarray(), rtol=1e-12)
    assert build_bulk_response(HRG(ensemble="canonical"), names) == build_bulk_response(HRG(), names)
