"""Time the gas: single labelled points, the sampler's batches, first calls and large tables.

python time_model.py [--cold] also times compilation, in a process with an empty cache.
"""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hrgx

SPECIES = ["pi+", "pi-", "K+", "K-", "p", "pbar", "Lambda", "Lambdabar", "Xi-", "Xibar+"]
CONSTRAINTS = {"strangeness_neutral": True, "charge_to_baryon": 0.4}
GAS_OPTIONS = {
    "ideal": {},
    "breit-wigner": {"widths": "breit-wigner"},
    "energy-dependent": {"widths": "energy-dependent"},
    "constrained": CONSTRAINTS,
    "cross-ev": {"interaction": "cross-ev"},
    "van-der-waals": {"interaction": "van-der-waals"},
    "strangeness-canonical": {"ensemble": "strangeness-canonical"},
    "canonical": {"ensemble": "canonical"},
}
PARAMETER_RANGES = {"T": (140, 170), "mu_B": (20, 420), "mu_S": (0, 100), "mu_Q": (-20, 0), "gamma_s": (0.8, 1)}
PARAMETER_RANGES |= {"gamma_q": (1, 1), "R_c": (1.8, 2.2), "k_c": (1, 1), "a": (300, 350), "b": (3, 4)}


def measure_seconds(function, *args, repeat=1, **keywords):
    min_seconds = np.inf
    for _ in range(repeat):
        start = time.perf_counter()
        function(*args, **keywords)
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return min_seconds


def time_batches():
    print(f"{'':22} {'tables':>8} {'1 point':>9} {'30':>9} {'3000':>9} {'labelled':>9} {'bulk':>9}")
    rng = np.random.default_rng(0)
    for name, options in GAS_OPTIONS.items():
        gas = hrgx.HRG(**options)
        ranges = [PARAMETER_RANGES.get(parameter, (0.05, 0.55)) for parameter in gas.parameters]
        points = np.column_stack([rng.uniform(low, high, 3000) for low, high in ranges])
        parameters = dict(zip(gas.parameters, points[0].tolist(), strict=True))
        gas.densities("phi", **parameters)
        response = gas.build_response(SPECIES, "weak")
        temperature_scan = np.repeat(points[:1], 300, axis=0)
        temperature_scan[:, 0] = np.geomspace(30, 220, len(temperature_scan))
        table_seconds = measure_seconds(response, temperature_scan)
        durations = [measure_seconds(response, points[:size], repeat=3 if size > 30 else 50) for size in (1, 30, 3000)]
        durations.append(measure_seconds(gas.densities, SPECIES, repeat=50, **parameters))
        durations.append(measure_seconds(gas.thermodynamics, repeat=50, **parameters))
        print(f"{name:22} {table_seconds:7.2f}s " + " ".join(f"{duration * 1e6:7.0f}us" for duration in durations))


def time_labelled_calls():
    gas, neutral_gas, temperatures = hrgx.HRG(), hrgx.HRG(**CONSTRAINTS), np.linspace(100, 170, 10_000)
    cross_ev_gas, entropy_ratios = hrgx.HRG(interaction="cross-ev"), range(20, 420, 40)
    calls = {
        "HRG()": hrgx.HRG,
        "pickle and unpickle": lambda: pickle.loads(pickle.dumps(gas)),
        "all species, 1 point": lambda: gas.densities(T=155),
        "all species, 10,000 points": lambda: gas.densities(T=temperatures),
        "origins, 1 point": lambda: gas.origins("p", T=155),
        "chi2B and chi4B, cross-EV, 1 point": lambda: cross_ev_gas.susceptibilities(["chi2B", "chi4B"], T=155, r_B=0.4),
        "10 isentropes of 1,000 points": lambda: neutral_gas.isentropes(entropy_ratios, T=temperatures[::10]).load(),
    }
    for name, call in calls.items():
        print(f"{name:40} {measure_seconds(call, repeat=5) * 1e3:9.3f} ms")


def time_large_table():
    gas = hrgx.HRG(**CONSTRAINTS)
    with tempfile.TemporaryDirectory() as directory:
        table = gas.equation_of_state(T=np.linspace(20, 200, 1000), mu_B=np.linspace(0, 900, 1000))
        seconds = measure_seconds(table.to_netcdf, Path(directory) / "table.nc")
    peak_rss_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{'a million constrained points to netCDF':40} {seconds:9.3f} s; the process peaked at {peak_rss_mb:.0f} MB")


def time_compilation():
    for name in ("ideal", "constrained", "canonical"):
        code = f"import hrgx; hrgx.HRG(**{GAS_OPTIONS[name]}).densities('p', T=155{', R=2' * (name == 'canonical')})"
        with tempfile.TemporaryDirectory() as directory:
            command, env = [sys.executable, "-c", code], os.environ | {"NUMBA_CACHE_DIR": directory}
            cold_seconds = measure_seconds(subprocess.run, command, env=env, check=True)
            warm_seconds = measure_seconds(subprocess.run, command, env=env, check=True)
        print(f"{name:22} first process {cold_seconds:5.1f} s, later ones {warm_seconds:4.1f} s")


if __name__ == "__main__":
    time_large_table()
    time_batches()
    time_labelled_calls()
    if "--cold" in sys.argv:
        time_compilation()
