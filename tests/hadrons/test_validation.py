import shutil

import numpy as np
import pytest

from hrgx.errors import InputError
from hrgx.gas.catalog import freeze_catalog
from hrgx.hadrons import open_catalog
from hrgx.hadrons.tables import BUILTIN_DIRECTORY


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda catalog: catalog.assign(branching=catalog["branching"] * 100), "100. It must be .* not a percentage"),
        (lambda catalog: catalog.assign(branching=catalog["branching"] * np.nan), "branching fraction nan"),
        (lambda catalog: catalog.isel(channel=[0, 1, 0, 1]), "add up to 2"),
        (lambda catalog: catalog.assign(mass=catalog["mass"] / 1000), "in MeV"),
        (lambda catalog: catalog.assign(width=catalog["width"].assign_attrs(units="GeV")), "units 'GeV'"),
        (lambda catalog: catalog.assign(degeneracy=-catalog["degeneracy"]), "pi0 the degeneracy -1"),
        (lambda catalog: catalog.assign(statistics=catalog["statistics"] * 2), "the statistics -2"),
        (lambda catalog: catalog.assign(statistics=-catalog["statistics"]), "makes mesons fermions"),
        (lambda catalog: catalog.assign(decay=catalog["decay"].str.upper()), "the decay 'EM'"),
        (lambda catalog: catalog.assign(charges=catalog["charges"] / 3), "must be an integer"),
        (lambda catalog: catalog.assign(stable=catalog["stable"].where(False)), "must be true or false"),
        (lambda catalog: catalog.assign(mass=1000.0), "mass has the dimensions"),
        (lambda catalog: catalog.where(catalog["mass"] < 1000), "use sel, isel or drop_sel"),
        (lambda catalog: catalog.drop_sel(species="Sigma0"), "has Sigma0bar but not Sigma0"),
    ],
)
def test_invalid_dataset_is_refused(small_catalog, modify, message):
    with pytest.raises(InputError, match=message):
        freeze_catalog(modify(small_catalog))


def test_list_without_antibaryons_is_valid(small_catalog):
    assert freeze_catalog(small_catalog.sel(species=["pi+", "pi-", "p", "n"])).names == ("pi+", "pi-", "p", "n")


@pytest.mark.parametrize(
    ("suffix", "original", "replacement", "message"),
    [
        ("decays", "0.25,", "nan,", "hypertriton -> He3 pi- the branching fraction nan"),
        ("decays", "0.25,", "25,", "not a percentage"),
        ("species", ",weak,", ",slow,", "hypertriton the decay 'slow'"),
        ("species", "1875.6129", "inf", "d the mass inf"),
    ],
)
def test_invalid_table_is_refused(tmp_path, suffix, original, replacement, message):
    for path in BUILTIN_DIRECTORY.glob("nuclei-*"):
        shutil.copy(path, tmp_path)
    path = tmp_path / f"nuclei-{suffix}.csv"
    path.write_text(path.read_text().replace(original, replacement))
    with pytest.raises(InputError, match=f"nuclei-species.csv gives .*{message}"):
        open_catalog(tmp_path)
