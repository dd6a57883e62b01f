import numpy as np
import pytest
import xarray as xr

from hrgx import HRG
from hrgx.errors import InputError

CONSTRAINTS = {"strangeness_neutral": True, "charge_to_baryon": 0.4}


def test_table_is_lazy_and_streams_to_netcdf(tmp_path):
    gas, parameters = HRG(**CONSTRAINTS), {"T": [1, 100, 150], "mu_B": np.linspace(0, 600, 5)}
    table = gas.equation_of_state(chunks={"T": 1, "mu_B": 2}, **parameters)
    assert table.pressure.chunks == table.status.chunks == table.mu_S.chunks == ((1, 1, 1), (2, 2, 1))
    table.to_netcdf(tmp_path / "table.nc")
    stored = xr.load_dataset(tmp_path / "table.nc")
    xr.testing.assert_identical(stored, gas.thermodynamics(errors="nan", **parameters))
    assert stored.status.max("mu_B").values.tolist() == [1, 0, 0]


def test_default_chunk_size_of_a_large_table_is_bounded():
    axis = np.linspace(10, 100, 400)
    table = HRG().equation_of_state(["pressure", "chi2B"], T=axis, mu_B=axis, mu_S=axis)
    assert 10_000 < np.prod(table.pressure.data.chunksize) <= 50_000
    assert table.chi2B[-1, 0, 0] == HRG().susceptibilities("chi2B", T=100, mu_B=10, mu_S=10).chi2B


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"T": [150], "chunks": {"mu_B": 1}}, "mu_B"), ({"T": [150], "observables": ["presure"]}, "pressure")],
)
def test_invalid_table_arguments_raise_before_computation(arguments, message):
    with pytest.raises(InputError, match=message):
        HRG().equation_of_state(**arguments)


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ({}, {}),
        (CONSTRAINTS, {}),
        ({"interaction": "cross-ev"}, {"r_B": 0.4, "r_Bbar": 0.1}),
        ({"ensemble": "strangeness-canonical"}, {"R": 3}),
    ],
)
def test_isentropes_have_the_requested_entropy_per_baryon(options, parameters):
    gas = HRG(**options)
    isentropes = gas.isentropes([10, 420, -30], T=[30, 100, 160], **parameters).load()
    assert isentropes.mu_B.dims == ("entropy_per_baryon", "temperature")
    state = gas.thermodynamics(T=isentropes.temperature, mu_B=isentropes.mu_B, **parameters)
    actual = state.entropy_density / state.baryon_density
    np.testing.assert_allclose(actual / isentropes.entropy_per_baryon, 1, rtol=1e-7)


def test_isentrope_points_without_a_solution_have_nan_and_a_status():
    """At 10 MeV, s / n_B jumps from 4.7 in the gas to 0.9 in the liquid."""
    isentropes = HRG(interaction="van-der-waals").isentropes([0, 0.7, 3, 8], T=[10, 1]).load()
    assert isentropes.status.values.tolist() == [[1, 1], [0, 1], [3, 1], [0, 1]]
    assert (isentropes.mu_B.isnull() == (isentropes.status != 0)).all()
    with pytest.raises(InputError, match="solves for mu_B"):
        HRG().isentropes(30, T=[100], mu_B=0)
