import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from hrgx.errors import InputError
from hrgx.hadrons import feed_down_matrix, open_catalog
from hrgx.hadrons.builder.build import TABLES, build_tables
from hrgx.hadrons.names import CHARM_TABLE, load_table_states
from hrgx.hadrons.tables import BUILTIN_DIRECTORY


def test_builder_reproduces_committed_tables(tmp_path, pdg_catalog):
    subprocess.run([sys.executable, "-m", "hrgx.hadrons.builder", tmp_path], check=True, capture_output=True)
    for name in ("pdg2026-species.csv", "pdg2026-decays.csv"):
        assert (tmp_path / name).read_text() == (BUILTIN_DIRECTORY / name).read_text()
    xr.testing.assert_identical(open_catalog(tmp_path), pdg_catalog)
    with pytest.raises(InputError, match="--overwrite"):
        build_tables(tmp_path)
    species_path = tmp_path / "pdg2026-species.csv"
    species_path.write_text(species_path.read_text().replace("938.2721", "heavy"))
    with pytest.raises(InputError, match=r"line \d+: mass must be a number .* got 'heavy'"):
        open_catalog(species_path)


@pytest.mark.parametrize("table", TABLES[1:])
def test_builder_reproduces_committed_extensions(tmp_path, table):
    for path in build_tables(tmp_path, table):
        assert path.read_text() == (BUILTIN_DIRECTORY / path.name).read_text()


def test_charmed_states_match_particle_package():
    from particle import Particle

    for state in load_table_states(CHARM_TABLE).values():
        if state.pdg:
            reference = Particle.from_pdgid(state.pdg)
            assert (state.mass, state.Q) == (pytest.approx(reference.mass, abs=0.5), reference.charge), state.name


def test_states_match_particle_package(pdg_catalog):
    from particle import Particle

    subset = pdg_catalog.isel(species=(pdg_catalog["pdg"] != 0).values)
    subset = subset.drop_sel(species=["K(1460)+", "K(1460)-", "K(1460)0", "K(1460)0bar"])  # absent from `particle`
    references = [Particle.from_pdgid(code) for code in subset["pdg"].values.tolist()]
    np.testing.assert_allclose(subset["mass"], [reference.mass for reference in references], atol=5)
    np.testing.assert_allclose(subset["width"], [reference.width or 0 for reference in references], rtol=0.1, atol=1e-3)
    assert subset["charges"].sel(charge="Q").values.tolist() == [reference.charge for reference in references]


@pytest.mark.parametrize(
    ("parent", "daughters", "expected"),
    [
        ("Delta+", "p pi0", 0.994 * 2 / 3),
        ("K*0", "K+ pi-", 2 / 3),
        ("phi", "K+ K-", 0.5),
        ("Lambda", "p pi-", 0.641),
        ("Lambda(1520)bar", "pbar K+", 0.45 / 2),
        ("pi2(1670)+", "f2(1270) pi+", 0.5),
    ],
)
def test_branching_fractions_match_reference_values(pdg_catalog, parent, daughters, expected):
    rows = (pdg_catalog["parent"] == parent) & (pdg_catalog["daughters"] == daughters)
    assert pdg_catalog["branching"][rows].sum() == pytest.approx(expected, rel=0.01)


def test_multiplet_feed_down_is_isospin_symmetric(pdg_catalog):
    matrix = xr.DataArray(
        feed_down_matrix(pdg_catalog, "strong"),
        {"parent": pdg_catalog["species"].values, "daughter": pdg_catalog["species"].values},
    )
    multiplets = np.array([name.rstrip("+-0") for name in pdg_catalog["species"].values.tolist()])
    for multiplet in {multiplet for multiplet in multiplets if "(" in multiplet}:
        yields = matrix[multiplets == multiplet].sum("parent").to_series()
        # Only the photon modes, at most a few percent, break isospin.
        assert [yields["p"], yields["Xi-"], yields["Sigma+"]] == pytest.approx(
            [yields["n"], yields["Xi0"], yields["Sigma-"]], abs=0.02
        )
