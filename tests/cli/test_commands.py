import os
import subprocess
import sys

import pytest
import xarray as xr

import hrgx
from hrgx.cli import main
from hrgx.fitting.posterior import PosteriorSampler

FAST_SAMPLING_ARGUMENTS = ["--walkers", "64", "--ess", "200", "--seed", "1", "--no-progress"]


@pytest.mark.parametrize("command", ["", "calibrate", "fit", "summary"])
def test_help_is_printed(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert capsys.readouterr().out.startswith(f"usage: hrgx {command}")


def test_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"hrgx {hrgx.__version__}\n"


def test_list_prints_builtin_datasets(capsys):
    assert main(["list"]) == 0
    assert "alice-pbpb-2760-nine-bins" in capsys.readouterr().out


def test_calibrate_matches_python_api_and_summary_reloads_result(capsys):
    options = [
        "--select",
        "energy=7.7,39",
        "--basis",
        "pca",
        "--prior",
        "T=120:180",
        "--fix",
        "mu_Q=-3",
        "--strangeness-neutral",
    ]
    assert (
        main(["calibrate", "central", "-o", "out.nc", "--figure", "plane.png", *options, *FAST_SAMPLING_ARGUMENTS]) == 0
    )
    calibrate_output = capsys.readouterr().out
    data, gas = hrgx.open_dataset("central").sel(energy=[7.7, 39]), hrgx.HRG(strangeness_neutral=True)
    expected = data.calibrate(
        gas, basis="pca", priors={"T": (120, 180)}, fixed={"mu_Q": -3}, walkers=64, ess=200, seed=1
    )
    assert hrgx.open_dataset("out.nc")["T"].equals(expected["T"])
    assert main(["summary", "out.nc", "--table", "out.tex"]) == 0
    assert capsys.readouterr().out == calibrate_output
    assert sorted(os.listdir()) == ["out.nc", "out.tex", "plane.png"]


def test_fit_reads_csv_and_requires_feed_down(tmp_path, capsys):
    (tmp_path / "user_yields.csv").write_text("species,value,error\npi+,733,54\nK+,109,9\np,34,3\nXi-,3.57,0.27\n")
    command = ["fit", "user_yields.csv", "--fix", "mu_B=0", "--fix", "mu_S=0", "--fix", "mu_Q=0"]
    assert main(command) == 2
    assert "feed-down of p is not stated" in capsys.readouterr().err
    assert main([*command, "--feed-down", "p=strong+em", "--report", "fit.html"]) == 0
    assert "chi2/ndf" in capsys.readouterr().out
    assert "user_yields" in (tmp_path / "fit.html").read_text(encoding="utf-8")


def test_fit_resumes_from_checkpoint(tmp_path, capsys):
    command = ["fit", "central", "--select", "energy=39", "--checkpoint", "checkpoint"]

    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "checkpoint").rglob("*") if path.is_file()}

    assert main(command) == 0
    expected_output, expected_times = capsys.readouterr().out, get_modification_times()
    assert expected_times
    assert main(command) == 0
    assert capsys.readouterr().out == expected_output
    assert get_modification_times() == expected_times


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["centrall"], "Unknown data set"),
        (["central", "-o", "missing/out.nc"], "Cannot write missing/out.nc"),
        (["central", "--table", "out.doc"], "Unknown file type"),
        (["central", "--select", "energy=40"], "Unknown energy 40.0"),
        (["central", "--widths", "bw", "-o", "out.nc"], "breit-wigner"),
        (["central", "--prior", "Tch=1:2", "-o", "out.nc"], "Unknown parameter 'Tch'"),
    ],
)
def test_invalid_arguments_exit_with_status_2_and_write_nothing(arguments, message, capsys):
    assert main(["calibrate", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_full_disk_preserves_existing_output_and_checkpoint(tmp_path, sampled_labels):
    command = ["calibrate", "central", "--select", "energy=39", "-o", "out.nc", *FAST_SAMPLING_ARGUMENTS]
    (tmp_path / "out.nc").write_text("existing content")
    script = f"""
import resource, hrgx.cli
def save_to_full_disk(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    return hrgx.save(*arguments)
hrgx.cli.commands.save = save_to_full_disk
raise SystemExit(hrgx.cli.main({command}))
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 2
    assert "Is the disk full?" in process.stderr
    assert (tmp_path / "out.nc").read_text() == "existing content"
    assert main(command) == 0
    assert sampled_labels == []
    assert hrgx.open_dataset("out.nc")["converged"]


def test_interrupted_command_resumes_although_another_has_finished(monkeypatch, capsys):
    command = ["calibrate", "central", "--walkers", "64", "--ess", "200", "-o", "out.nc", "--select"]
    seeds, labels, sample_fit = iter([3, 4]), [], PosteriorSampler.sample_fit

    def interrupt_second_fit(sampler, fit, *arguments):
        labels.append(fit.label)
        if len(labels) == 2:
            raise KeyboardInterrupt
        return sample_fit(sampler, fit, *arguments)

    monkeypatch.setattr("secrets.randbits", lambda bits: next(seeds))
    monkeypatch.setattr(PosteriorSampler, "sample_fit", interrupt_second_fit)
    assert main([*command, "energy=7.7,39"]) == 130
    assert "Run the same command again" in capsys.readouterr().err
    assert main([*command, "energy=200"]) == 0
    assert main([*command, "energy=7.7,39"]) == 0
    assert labels == [f"energy = {energy}" for energy in (7.7, 39.0, 200.0, 39.0)]
    assert os.listdir() == ["out.nc"]


def test_command_completes_although_the_same_command_overlaps(monkeypatch):
    command = ["calibrate", "central", "--select", "energy=7.7,39", "-o", "out.nc", *FAST_SAMPLING_ARGUMENTS]
    results, sample_fit = [], PosteriorSampler.sample_fit

    def run_second_command(*arguments):
        monkeypatch.setattr(PosteriorSampler, "sample_fit", sample_fit)
        assert main(command) == 0
        results.append(hrgx.open_dataset("out.nc"))
        return sample_fit(*arguments)

    monkeypatch.setattr(PosteriorSampler, "sample_fit", run_second_command)
    assert main(command) == 0
    xr.testing.assert_identical(hrgx.open_dataset("out.nc"), results[0])
    assert os.listdir() == ["out.nc"]


def test_failure_of_one_output_does_not_prevent_the_others(monkeypatch, capsys):
    def raise_disk_full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("hrgx.cli.outputs.to_csv", raise_disk_full)
    assert main(["fit", "central", "--select", "energy=39", "--table", "a.csv", "--data-table", "b.tex"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert os.listdir() == ["b.tex"]


def test_error_names_the_option_for_a_python_keyword(tmp_path, run_refused):
    (tmp_path / "numbers.csv").write_text("1,2,3\n4,5,6\n")
    assert "columns= is --column HEADER=ROLE" in run_refused("fit", "numbers.csv")


def test_closed_pipe_is_not_an_error(monkeypatch):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w") as pipe, monkeypatch.context() as patched:
        patched.setattr(sys, "stdout", pipe)
        assert main(["fit", "central", "--select", "energy=39", "--table", "table.csv"]) == 0
    assert os.listdir() == ["table.csv"]
