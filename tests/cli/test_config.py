"""The options --config and --write-config."""

import os
import shutil
import tomllib
from pathlib import Path

import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import hrgx
from hrgx.cli import main
from hrgx.cli.config import _format_value, read_config, write_config

TEXT = st.text("aZ9-_. =#'\"\\\n\t\x00\x7f\xe9\u2028\U0001d70b", max_size=6)
FAST_SAMPLING_ARGUMENTS = ["--walkers", "64", "--ess", "200"]
BASE_CONFIG = "data = 'central'\nselect.energy = 39\n"


def test_written_configuration_repeats_a_run_with_a_random_seed(monkeypatch):
    seeds = iter([3, 4])
    monkeypatch.setattr("secrets.randbits", lambda bits: next(seeds))
    options = ["--select", "energy=39", "--prior", "T=norm(156, 5)", "--fix", "mu_Q=0", *FAST_SAMPLING_ARGUMENTS]
    assert main(["calibrate", "central", *options, "--write-config", "run.toml", "-o", "a.nc", "--table", "a.csv"]) == 0
    assert tomllib.loads(Path("run.toml").read_text())["seed"] == 3
    os.remove("a.csv")
    assert main(["calibrate", "--config", "run.toml", "-o", "b.nc"]) == 0
    xr.testing.assert_identical(hrgx.open_dataset("a.nc"), hrgx.open_dataset("b.nc"))
    assert sorted(os.listdir()) == ["a.nc", "b.nc", "run.toml"]


def test_relative_paths_follow_the_configuration_file(write_yields, monkeypatch):
    write_yields("project/data/central")  # a file with the name of a built-in data set
    os.mkdir("project/runs")
    monkeypatch.chdir("project")
    assert main(["fit", "data/central", "-o", "runs/fit.nc", "--write-config", "data/run.toml"]) == 0
    expected = hrgx.open_dataset("runs/fit.nc")
    os.remove("runs/fit.nc")
    monkeypatch.chdir("..")
    shutil.move("project", "moved")
    assert main(["fit", "--config", "moved/data/run.toml"]) == 0
    xr.testing.assert_identical(hrgx.open_dataset("moved/runs/fit.nc"), expected)


def test_command_line_overrides_the_file_but_keeps_its_outputs_intact(central, run_refused):
    Path("run.toml").write_text(BASE_CONFIG + "output = 'a.nc'\npriors.gamma_s = [0.3, 1.5]\nfixed.mu_Q = 0")
    Path("a.nc").write_text("earlier result")
    command = ["fit", "--config", "run.toml", "--fix", "gamma_s=0.9"]
    assert "would overwrite its a.nc" in run_refused(*command)
    assert main([*command, "-o", "b.nc"]) == 0
    assert hrgx.open_dataset("b.nc")["T"].equals(
        central.sel(energy=39).hrgx.fit(fixed={"gamma_s": 0.9, "mu_Q": 0})["T"]
    )
    assert Path("a.nc").read_text() == "earlier result"


def test_variants_and_data_entries_match_the_python_calls(central, capsys):
    Path("run.toml").write_text("""
        data = [{source = "central", select = {energy = [39]}, without = "Xi-"}]
        fixed.mu_Q = 0
        statistics = "boltzmann"
        systematics.model = ["quantum", "free mu_Q"]
        systematics_table = "errors.csv"
        [variants.quantum]
        statistics = false
        [variants."free mu_Q"]
        fixed.mu_Q = false
        [variants.unconstrained]
        fixed = false
        shared = false
        [variants."no protons"]
        without = ["p", "pbar"]
    """)
    assert main(["fit", "--config", "run.toml", "--write-config", "copy.toml"]) == 0
    assert "systematic" in capsys.readouterr().out
    data = central.sel(energy=39)
    data["fitted"] = data["fitted"] & (data["species"] != "Xi-")
    alternatives = {
        "quantum": {"statistics": "quantum"},
        "free mu_Q": {"fixed": {"mu_Q": None}},
        "unconstrained": {"fixed": {"mu_Q": None}},
        "no protons": {"without": ["p", "pbar"]},
    }
    result = data.hrgx.variants(alternatives, hrgx.HRG(statistics="boltzmann"), method="fit", fixed={"mu_Q": 0})
    expected = result.hrgx.systematics(sources={"model": ["quantum", "free mu_Q"]}).hrgx.to_csv()
    assert Path("errors.csv").read_text() == expected
    assert read_config("run.toml", "fit").items() <= read_config("copy.toml", "fit").items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("widhts = 'zero'", "Unknown key 'widhts'. The nearest are: widths"),
        ("[model]\nwidths = 'zero'", "Unknown key 'model'"),
        ("variants.a.seeed = 1", "Unknown key in variants.a: 'seeed'"),
        ("variants.a.data = [{source = 'central', sheet = 'x'}]", "Unknown key in variants.a.data: 'sheet'"),
        ("variants.a.data = [{energy = 39}]", "needs the key 'source'"),
        ("variants.a = 1", "variants.a must be a table"),
        ("variants.a.widths = 'bw'", "Variant 'a'"),
        ("sequential = 'no'", "sequential must be true or false"),
        ("priors.T = 156", "priors.T must be two bounds"),
        ("priors = 'T'", "priors must be a table"),
        ("shared = false", "shared must be text"),
        ("seed = 1", "'seed' applies to `hrgx calibrate` only"),
        ("command = 'calibrate'", "It has command = 'calibrate'"),
        ("widths = zero", "not valid TOML"),
        ("# \xe9", "not UTF-8"),
    ],
)
def test_invalid_configuration_is_refused_by_name(text, message, run_refused):
    Path("run.toml").write_text(BASE_CONFIG + text, encoding="latin-1")
    assert message in run_refused("fit", "--config", "run.toml")


def test_configuration_cannot_replace_itself(run_refused):
    Path("run.toml").write_text(BASE_CONFIG)
    assert "would overwrite the input" in run_refused("fit", "--config", "run.toml", "--write-config", "./run.toml")


def test_values_without_a_key_survive_a_round_trip():
    expected = {"species": {"": "K+"}, "feed_down": {"others": {"Xi-": 0.5}}, "columns": {"a.b c": "", "2": "p"}}
    write_config("run.toml", "fit", expected)
    assert read_config("run.toml", "fit") == expected


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        TEXT | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False),
        lambda items: st.lists(items, max_size=3) | st.dictionaries(TEXT, items, max_size=3),
        max_leaves=6,
    )
)
def test_any_value_is_written_as_valid_toml(value):
    assert tomllib.loads(f"key = {_format_value(value)}") == {"key": value}
