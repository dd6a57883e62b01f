"""Time fits and calibrations through Python, Dask and the command line.

python time_inference.py [SECTION...]   with sections from: python, large, command, dask. By default all.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

import hrgx

ZERO_POTENTIALS = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
CONSTRAINED_GAS = hrgx.HRG(strangeness_neutral=True, charge_to_baryon=0.4)
SAMPLING_OPTIONS = {"seed": 1, "progress": False}


def time_call(label, function, *, warm_up=True):
    if warm_up:
        function()
    start = time.perf_counter()
    result = function()
    seconds, diagnostics = time.perf_counter() - start, ""
    if isinstance(result, xr.Dataset) and "log_prob" in result:
        diagnostics = f"ESS >= {float(result['ess'].min()):.0f}, R-hat <= {float(result['r_hat'].max()):.3f}"
    print(f"{label:58}{seconds:9.3f} s  {diagnostics}", flush=True)
    return result


def time_calibration(label, data, model=None, *, warm_up=False, **options):
    return time_call(label, lambda: hrgx.calibrate(data, model, **options, **SAMPLING_OPTIONS), warm_up=warm_up)


def time_process(label, *arguments, **environment):
    """Run Python with `arguments`; print the wall time and the peak memory of the process or its largest worker."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    assert status == 0, label
    print(f"{label:58}{time.perf_counter() - start:9.3f} s  {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def make_noisy_trials(data, trial_count):
    noise = np.random.default_rng(0).standard_normal((trial_count, data.sizes["species"]))
    return data.assign(value=data["value"] * xr.DataArray(1 + 0.04 * noise, dims=("trial", "species")))


def time_python_api():
    central, na49 = hrgx.open_dataset("central"), hrgx.open_dataset("na49-4pi").sel(energy=17.27)
    one_energy = central.sel(energy=39)
    time_call("fit, one energy", one_energy.hrgx.fit)
    priors = {"gamma_s": (0.3, 1.5)}
    time_call("fit, NA49, constrained, with gamma_s", lambda: na49.hrgx.fit(CONSTRAINED_GAS, priors=priors))
    for trial_count in (1000, 10_000):
        trials = make_noisy_trials(central.sel(energy=2760), trial_count)
        time_call(f"fit, {trial_count} of T and R", lambda trials=trials: trials.hrgx.fit(fixed=ZERO_POTENTIALS))
    posterior = time_calibration("calibrate, one energy", one_energy, warm_up=True)
    time_calibration("calibrate, one energy, constrained PCA", one_energy, CONSTRAINED_GAS, basis="pca", warm_up=True)
    # Constructing the gas is part of the cost of a first call, so it happens inside the timed function.
    for widths in ("breit-wigner", "energy-dependent"):
        time_call(
            f"calibrate, first with {widths} widths",
            lambda widths=widths: one_energy.calibrate(hrgx.HRG(widths=widths), **SAMPLING_OPTIONS),
            warm_up=False,
        )
    time_call(
        "calibrate, first with a changed list",
        lambda: one_energy.calibrate(hrgx.HRG(hrgx.open_catalog(max_mass=2100)), **SAMPLING_OPTIONS),
        warm_up=False,
    )
    time_calibration("calibrate, 100 walkers x (1000 + 5000) steps", one_energy, walkers=100, burn_in=1000, steps=5000)
    sweep = time_calibration("calibrate, eight energies", central)
    species = ["phi", "Omega-", "K+ / pi+"]
    for size_label, result in (("one energy", posterior), ("eight energies", sweep)):
        time_call(f"summary, {size_label}", lambda result=result: repr(result.hrgx.summary()))
        time_call(f"predict three species, {size_label}", lambda result=result: result.hrgx.predict(species))
        time_call(f"predict all species, {size_label}", lambda result=result: result.hrgx.predict("all"), warm_up=False)
        time_call(f"to_inference_data, {size_label}", result.hrgx.to_inference_data)
        time_call(f"save, {size_label}", lambda result=result: result.hrgx.save("result.nc") and None)
        time_call(f"reopen, {size_label}", lambda: hrgx.open_dataset("result.nc") and None)
        for name in ("evidence", "leave_one_out", "predictive_p_value"):
            time_call(f"{name}, {size_label}", getattr(result.hrgx, name))


def time_large_fits():
    gas, alice = hrgx.HRG(interaction="cross-ev"), hrgx.open_dataset("alice-pbpb-2760-nine-bins")
    lattice = hrgx.open_dataset("lattice-wuppertal-budapest").sel(temperature=slice(110, 160))
    lattice = lattice.sel(observable=[name for name in lattice["observable"].values if "chi" not in name])
    options = {"priors": {"T": (120, 170)}, "fixed": ZERO_POTENTIALS}
    time_calibration("cross-EV, lattice, 8 parameters", lattice, gas, warm_up=True)
    time_call("cross-EV, chi-squared fit, 26 parameters", lambda: alice.hrgx.fit(gas, **options))
    time_calibration("cross-EV, yields, 26 parameters", alice, gas, **options)
    time_calibration("cross-EV, correlated yields and lattice", [alice.hrgx.correlate(), lattice], gas, **options)
    star = hrgx.open_dataset("star-auau")
    time_calibration("star-auau at 200 GeV, 45 parameters", star.sel(energy=200))
    time_calibration("star-auau, six energies, gamma_s free", star, priors={"gamma_s": (0.2, 1.5)})
    pp_data = hrgx.open_dataset("alice-pp-7000")
    for ensemble in ("strangeness-canonical", "canonical"):
        model = hrgx.HRG(ensemble=ensemble)
        pp_data.isel(centrality=0).hrgx.fit(model)
        time_calibration(f"pp, one class, {ensemble}", pp_data.isel(centrality=4), model)
    flags = "--interaction cross-ev --prior T=120:170 --fix mu_B=0 --fix mu_S=0 --fix mu_Q=0 --seed 1 --no-progress"
    arguments = ["-m", "hrgx", "calibrate", "alice-pbpb-2760-nine-bins", *flags.split()]
    time_process("cross-EV, yields, as a command", *arguments)


def time_command_line():
    calibrate_arguments = ["-m", "hrgx", "calibrate", "central", "-o", "freezeout.nc", "--no-progress"]
    cache_directory = str(Path("numba").resolve())
    time_process("hrgx calibrate central, compiling", *calibrate_arguments, NUMBA_CACHE_DIR=cache_directory)
    time_process("hrgx calibrate central", *calibrate_arguments, NUMBA_CACHE_DIR=cache_directory)
    time_process("import hrgx", "-c", "import hrgx")
    time_process("hrgx list", "-m", "hrgx", "list")
    time_process("hrgx fit central", "-m", "hrgx", "fit", "central")
    time_process("hrgx summary", "-m", "hrgx", "summary", "freezeout.nc")
    time_process("hrgx summary --report", "-m", "hrgx", "summary", "freezeout.nc", "--report", "report.html")


def time_dask_cluster():
    from distributed import Client, LocalCluster

    def read_peak_memory_mb():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024

    one_energy = hrgx.open_dataset("central").sel(energy=39)
    cluster_options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for worker_count, trial_counts in ((1, [64]), (2, [64, 640])):
        with LocalCluster(n_workers=worker_count, **cluster_options) as cluster, Client(cluster) as client:
            client.run(lambda: one_energy.calibrate(**SAMPLING_OPTIONS) and None)
            for trial_count in trial_counts:
                data = make_noisy_trials(one_energy, trial_count).chunk(trial=1)
                time_call(
                    f"{trial_count} fits streamed, {worker_count} workers",
                    lambda data=data: data.calibrate(seed=1).hrgx.save("sweep.nc").close(),
                    warm_up=False,
                )
                worker_memory_mb = max(client.run(read_peak_memory_mb).values())
                print(f"    peak memory: workers {worker_memory_mb} MB, client {read_peak_memory_mb()} MB")


if __name__ == "__main__":
    sections = {
        "command": time_command_line,
        "dask": time_dask_cluster,
        "python": time_python_api,
        "large": time_large_fits,
    }
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        for name in sys.argv[1:] or sections:
            sections[name]()
