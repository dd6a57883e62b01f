import sys
from pathlib import Path

import pytest

from hrgx.hadrons import open_catalog

sys.path.insert(0, str(Path(__file__).parent))  # for the reference modules, which prove_accuracy.py also imports


@pytest.fixture(scope="session")
def select_catalog():
    """Return a function that restricts the built-in catalog to the named species and their decay channels."""

    def select_species(*names):
        catalog = open_catalog(nuclei=True).sel(species=list(names))
        return catalog.isel(channel=catalog.parent.isin(names).values)

    return select_species
