"""Each kind of option reaches its Python call, and an invalid one is refused before sampling."""

import inspect
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import hrgx
from hrgx.cli import main, options
from hrgx.cli.inputs import build_model, load_datasets

BINS = ["10-20", "50-60"]


@pytest.mark.parametrize(
    ("function", "table", "other_keywords"),
    [
        (hrgx.HRG, options.GAS_OPTIONS, {"catalog"}),
        (hrgx.fit, options.FIT_OPTIONS, {"data", "model", "checkpoint"}),
        (hrgx.calibrate, options.FIT_OPTIONS + options.SAMPLING_OPTIONS, {"data", "model", "checkpoint", "progress"}),
        (hrgx.open_dataset, options.READER_OPTIONS, {"source", "feed_down", "correlated", "chunks"}),
    ],
)
def test_every_python_keyword_has_an_option(function, table, other_keywords):
    assert {option.key for option in table} == inspect.signature(function).parameters.keys() - other_keywords


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")  # this model does not describe the data
def test_parameter_options_match_the_python_call():
    arguments = ["--select", f"centrality={','.join(BINS)}", "--likelihood", "gaussian", "--shared", "T"]
    arguments += ["--tie", "volume=v * dnch_deta", "--prior", "v=0.5:10", "--prior", "T=norm(156,2)"]
    arguments += ["--fix", "gamma_s[10-20]=1.1", "--error-source", "normalisation=5%", "-o", "fit.nc"]
    assert main(["fit", "alice-pbpb-5020", *arguments]) == 0
    data = hrgx.open_dataset("alice-pbpb-5020").sel(centrality=BINS).hrgx.correlate(sources={"normalisation": "5%"})
    expected = data.hrgx.fit(
        likelihood="gaussian",
        shared=["T"],
        tied={"volume": "v * dnch_deta"},
        priors={"v": (0.5, 10), "T": stats.norm(156, 2)},
        fixed={"gamma_s": {"10-20": 1.1}},
    )
    xr.testing.assert_equal(hrgx.open_dataset("fit.nc"), expected)


def test_correlate_applies_to_lattice_data_and_feed_down_does_not():
    sources = [{"source": name} for name in ("alice-pbpb-2760", "lattice-hotqcd")]
    _, lattice = load_datasets({"data": sources, "correlate": 1.0, "feed_down": {"others": "strong+em"}})
    xr.testing.assert_identical(lattice, hrgx.open_dataset("lattice-hotqcd").hrgx.correlate())


def test_bins_are_merged_without_the_builtin_correlations():
    name = "alice-pbpb-2760-nine-bins"
    settings = {
        "data": [{"source": name}],
        "correlated": False,
        "merge_bins": ["0-20"],
        "select": {"species": "pi+,K+"},
    }
    expected = hrgx.open_dataset(name, correlated=False).sel(species=["pi+", "K+"]).hrgx.merge_bins(["0-20"])
    xr.testing.assert_identical(load_datasets(settings)[0], expected)


def test_covariance_file_describes_the_data_before_species_are_selected(write_yields):
    data = hrgx.open_dataset(write_yields("yields.csv"))
    np.save("covariance.npy", matrix := np.outer(data["value"], data["value"]) * (0.005 + 0.01 * np.eye(7)))
    settings = {"data": [{"source": "yields.csv"}], "covariance": "covariance.npy", "select": {"species": "pi+,K+"}}
    np.testing.assert_allclose(load_datasets(settings)[0].hrgx.covariance().squeeze(), matrix[np.ix_([0, 2], [0, 2])])


def test_reader_options_of_a_joint_fit_skip_builtin_data():
    Path("kaons.csv").write_text("value,error\n32000,2900\n")
    sources = [{"source": "kaons.csv"}, {"source": "lattice-hotqcd"}]
    kaons, _ = load_datasets({"data": sources, "species": {"": "K+"}, "scale": {"": 0.001}})
    assert kaons["value"].sel(species="K+").item() == pytest.approx(32)


def test_model_options_match_the_python_call():
    gas = build_model({"max_mass": 2000, "charm": True, "nuclei": "excited", "ensemble": "canonical", "conserved": "C"})
    expected = hrgx.HRG(hrgx.open_catalog(max_mass=2000), ensemble="canonical", conserved="C")
    assert gas == expected.with_charm().with_nuclei(excited=True)


def test_derived_quantities_and_tables_match_the_python_calls(capsys):
    arguments = ["--predict", "Omega-", "--predict", "K+ / pi+", "--thermodynamics", "--derived-table", "derived.csv"]
    arguments += ["--table", "table.tex", "--table-columns", "npart,T", "--interval", "sd", "--data-table", "data.tex"]
    assert main(["fit", "alice-pbpb-5020", "--select", f"centrality={','.join(BINS)}", "-o", "fit.nc", *arguments]) == 0
    assert "energy_density" in capsys.readouterr().out
    best, table = hrgx.open_dataset("fit.nc"), pd.read_csv("derived.csv", index_col=["quantity", "centrality"])
    np.testing.assert_allclose(table.loc["Omega-", "error"], best.hrgx.predict("Omega-", with_error=True)["error"])
    np.testing.assert_allclose(table.loc["pressure", "value"], best.hrgx.thermodynamics()["pressure"])
    assert Path("table.tex").read_text() == best.hrgx.to_latex(columns=["npart", "T"], interval="sd")
    assert Path("data.tex").read_text() == best.hrgx.to_latex(table="data")


def test_average_is_quoted_and_the_variants_are_saved():
    Path("run.toml").write_text("data = 'central'\nselect.energy = 39\nvariants.classical.statistics = 'boltzmann'")
    arguments = ["--average", "equal", "--table", "table.csv", "-o", "all.nc", "--figure", "figure.png"]
    assert (
        main(["calibrate", "--config", "run.toml", "--walkers", "64", "--ess", "200", "--seed", "1", *arguments]) == 0
    )
    assert Path("table.csv").read_text() == hrgx.open_dataset("all.nc").hrgx.average(weights="equal").hrgx.to_csv()


@pytest.mark.parametrize("arguments", [[], ["--versus", "dnch_deta", "--plot", "T", "--plot", "K+ / pi+"]])
def test_figure_of_many_bins(arguments):
    assert main(["fit", "alice-pbpb-2760-nine-bins", "--figure", "figure.pdf", *arguments]) == 0
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--predict Omegaa", "Omegaa"),
        ("--table t.tex --table-columns T,sigma_th,mu_b", "mu_b"),
        ("--table t.tex --interval 80", "Unknown interval"),
        ("--table t.csv --interval 90", "needs a --table of type .tex"),
        ("--figure f.png --versus multiplicity", "multiplicity"),
        ("--figure f.png --versus energy --plot Tch", "Tch"),
        ("--plot T", "needs --versus"),
        ("--average equal", "needs variants"),
        ("--config variants.toml --average equal", "no pions"),
        ("--config variants.toml --systematics data=pions", "'pions'"),
        ("--config variants.toml --systematics-table t.tex --table-columns T,p_value", "p_value"),
        ("--tie mu_B=tanhh(energy)", "tanhh"),
        ("--prior T=normal(156,2)", "'normal' is not a continuous distribution"),
        ("--prior T=gamma(a)", "gamma(a, loc, scale)"),
        ("--prior T=150", "expected two bounds"),
        ("--fix T=150 --fix T[0-5]=160", "already set"),
        ("--without d", "Unknown measured species"),
        ("--select rapidity=0", "Unknown dimension"),
        ("--covariance c.csv --correlate 1", "already contains all correlations"),
        ("--write-config missing/run.toml", "Cannot write"),
        ("--seed -1", "expected an integer from 0"),
    ],
)
def test_invalid_option_is_refused_before_sampling(arguments, message, run_refused):
    Path("variants.toml").write_text("variants.'no pions'.without = ['pi+', 'pi-']")
    assert message in run_refused("calibrate", "central", "--select", "energy=7.7,39", "-o", "a.nc", *arguments.split())
    assert os.listdir() == ["variants.toml"]
