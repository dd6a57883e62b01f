"""No output of the command line replaces an input or another output."""

import os
from pathlib import Path

import pytest

import hrgx
from hrgx.cli import main


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("input/yields.csv", "input/../input/yields.csv"),
        ("input", "input/yields.csv"),
        ("input", "symbolic.csv"),
        ("input", "hard.csv"),
        ("links", "input/yields.csv"),
        ("symbolic.csv", "input/yields.csv"),
    ],
)
def test_table_cannot_replace_the_data(source, output, write_yields, run_refused):
    content = (path := write_yields("input/yields.csv")).read_text()
    os.mkdir("links")
    os.symlink(path, "links/yields.csv")
    os.symlink(path, "symbolic.csv")
    os.link(path, "hard.csv")
    assert "would overwrite the input" in run_refused("fit", source, "--table", output)
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        (["--covariance", "matrix.csv"], "matrix.csv"),
        (["--catalog", "list-species.csv"], "list-species.csv"),
        (["--catalog", "list-species.csv"], "list-decays.csv"),
        (["--config", "run.toml"], "variant.csv"),
    ],
)
def test_table_cannot_replace_another_input(arguments, output, run_refused):
    Path(output).write_text("input")
    Path("run.toml").write_text("variants.other.data = 'variant.csv'")
    assert "would overwrite the input" in run_refused("fit", "central", *arguments, "--table", output)


def test_two_outputs_cannot_share_a_file(run_refused):
    os.symlink("result.nc", "table.csv")
    assert "output of --output" in run_refused("fit", "central", "-o", "result.nc", "--table", "table.csv")


def test_result_may_be_written_again_next_to_the_data(write_yields):
    write_yields("input/yields.csv")
    for _ in range(2):
        assert main(["fit", "input", "-o", "input/result.nc"]) == 0
    assert hrgx.open_dataset("input/result.nc")["status"] == "ok"
