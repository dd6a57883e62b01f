"""Time emulators and Sobol indices: python tests/benchmarks/time_emulation.py [accuracy calibration sobol cross-ev]"""

import sys
import time
from contextlib import contextmanager

import hrgx

TABLE_1_PRIORS = {"T": (120, 180), "mu_B": (0, 450), "mu_S": (-10, 150), "mu_Q": (-20, 30)}
CENTRAL = hrgx.open_dataset("central")
missed_labels = []


def report_measurement(label, value, limit, text):
    if limit is not None and not value < limit:
        missed_labels.append(label)
    print(f"{label}: {text}" + ("" if limit is None else f"; limit {limit:g}") + " MISSED" * (label in missed_labels))


@contextmanager
def time_block(label, limit=None):
    wall_time, cpu_time = time.perf_counter(), time.process_time()
    yield
    wall_time, cpu_time = time.perf_counter() - wall_time, time.process_time() - cpu_time
    report_measurement(label, wall_time, limit, f"{wall_time:.1f} s ({cpu_time:.1f} s of CPU)")


def compute_max_mean_shift(emulated, exact, names):
    """Return the largest difference of posterior means over `names`, in standard deviations of `exact`."""
    sample_dims = ["walker", "draw"]
    shifts = abs(emulated[names].mean(sample_dims) - exact[names].mean(sample_dims)) / exact[names].std(sample_dims)
    return max(shifts[name].max().item() for name in names)


def measure_accuracy():
    for seed in (1, 2, 3):
        with time_block("Design and training, 12 outputs at 450 + 50 points"):
            emulator = hrgx.Emulator.train(hrgx.design(hrgx.HRG(), TABLE_1_PRIORS, outputs=CENTRAL, seed=seed))
        error = 100 * abs(emulator.validation["ratio"] - 1).max().item()
        report_measurement(f"Largest held-out error in Table 1's box, seed {seed}", error, 0.2, f"{error:.4f}%")


def time_calibration():
    data = CENTRAL.sel(energy=39)
    options = {"basis": "pca", "priors": TABLE_1_PRIORS | {"sigma_m": (0.001, 0.04)}, "seed": 1, "progress": False}
    exact = data.calibrate(ess=40_000, **options)
    with time_block("Emulated calibration with default settings, training included"):
        data.calibrate(emulator="gp", **options)
    with time_block("The same with 100 walkers from the prior, 1000 + 5000 steps, all kept", 60):
        emulated = data.calibrate(emulator="gp", walkers=100, burn_in=1000, steps=5000, start="prior", **options)
    mean_shift = compute_max_mean_shift(emulated, exact, list(TABLE_1_PRIORS))
    report_measurement("Its means against the exact model's", mean_shift, 0.1, f"{mean_shift:.3f} sigma")


def time_sobol():
    result = CENTRAL.calibrate(basis="pca", priors=TABLE_1_PRIORS, seed=1, progress=False)
    with time_block("Sobol indices of 45 ratios at 8 energies", 10):
        result.hrgx.sobol(of="ratios", seed=1)


def time_cross_ev():
    data, gas = hrgx.open_dataset("alice-pbpb-2760-nine-bins"), hrgx.HRG(interaction="cross-ev")
    options = {"priors": {"T": (120, 170), "R": (2.2, 14)}, "fixed": {"mu_B": 0, "mu_S": 0, "mu_Q": 0}}
    options |= {"ess": 2000, "seed": 1, "progress": False}
    with time_block("Exact cross-EV fit of 26 parameters to an ESS of 2000"):
        exact = data.calibrate(gas, **options)
    with time_block("The same emulated, training included"):
        emulated = data.calibrate(gas, emulator="gp", **options)
    mean_shift = compute_max_mean_shift(emulated, exact, ["T", "R", *gas.interaction_parameters])
    text = f"{mean_shift:.3f} sigma, R-hat {emulated['r_hat'].max().item():.3f}"
    report_measurement("Its means against the exact model's", mean_shift, None, text)
    print(emulated["notes"].item())


if __name__ == "__main__":
    benchmarks = {
        "accuracy": measure_accuracy,
        "calibration": time_calibration,
        "sobol": time_sobol,
        "cross-ev": time_cross_ev,
    }
    CENTRAL.sel(energy=39).hrgx.fit()  # loads the compiled kernels
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
    sys.exit(bool(missed_labels))
