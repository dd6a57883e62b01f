import pytest

from hrgx.data import open_dataset
from hrgx.data.observations import DATUM_DIMS, DatasetArrays


@pytest.fixture(scope="module")
def alice_data():
    return open_dataset("alice-pbpb-2760-nine-bins")


@pytest.fixture
def open_content(tmp_path):
    """Return a function that writes text or bytes to a temporary file and opens it."""

    def write_and_open(content, file_name="yields.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_dataset(path, **options)

    return write_and_open


@pytest.fixture
def get_correlation_origin():
    """The origin of the correlations that the first fit to a Dataset would use."""

    def extract_origin(data):
        sizes = {dim: size for dim, size in data["value"].sizes.items() if dim not in DATUM_DIMS}
        return DatasetArrays(data, "data", sizes).extract_fit((0,) * len(sizes)).correlation_origin

    return extract_origin
