"""The fast examples are run as scripts; the slow ones are only imported."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def _script_environment(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES_DIRECTORY)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name", ["own_model", "star_comparison", "proton_anomaly", "charm_yields", "net_proton_baseline", "excited_nuclei"]
)
def test_fast_example_writes_figures(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "out")])
    runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")
    plt.close("all")
    assert list((tmp_path / "out").glob("*.png"))


@pytest.mark.parametrize(
    "path",
    sorted(set(EXAMPLES_DIRECTORY.glob("*.py")) - {EXAMPLES_DIRECTORY / "presentation.py"}),
    ids=lambda path: path.stem,
)
def test_example_imports_and_defines_main(path):
    assert callable(runpy.run_path(str(path))["main"])
