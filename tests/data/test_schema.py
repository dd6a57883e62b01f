import pytest
import xarray as xr

from hrgx.data.schema import is_lattice


@pytest.mark.parametrize(
    ("coords", "expected"),
    [
        ({"observable": ["pressure"], "temperature": [150]}, True),
        ({"observable": "pressure", "temperature": 150}, True),
        ({"observable": ["v2"]}, False),
        ({"species": ["p"], "temperature": 150}, False),
        ({"species": ["p"], "observable": "dN/dy", "temperature": 150}, False),
    ],
)
def test_lattice_data_have_observable_and_temperature_but_no_species(coords, expected):
    assert is_lattice(xr.Dataset(coords=coords)) is expected
