"""Simulation-based calibration of hrgx's posteriors: prints a Markdown table and draws coverage.png.

    python examples/prove_error_bars.py FOLDER [--share 0.1] [--only pca] [--workers 2]

The exit status is 1 if a study whose data follow the likelihood falls outside its confidence band.
"""

import argparse
import sys
import time
from pathlib import Path

import dask
import matplotlib.pyplot as plt

import hrgx

# The parameter ranges of fits to real collisions. The default priors are much wider.
REALISTIC_PRIORS = {"T": (130, 180), "mu_B": (0, 450), "mu_S": (0, 110), "mu_Q": (-20, 20), "R": (4, 12)}


def build_studies():
    """Return {name: (number of data sets, whether they follow the likelihood, arguments of `hrgx.coverage`)}."""
    star = {"data": hrgx.open_dataset("central").sel(energy=39)}
    realistic = star | {"priors": REALISTIC_PRIORS, "errors": "measured"}
    constrained_gas = hrgx.HRG(strangeness_neutral=True, charge_to_baryon=0.4)
    alice = hrgx.open_dataset("alice-pbpb-2760").sel(centrality=["0-5", "5-10", "0-10", "10-20"])
    cross_ev = {
        "data": alice,
        "model": hrgx.HRG(interaction="cross-ev"),
        "priors": {"T": (140, 170), "R": (6, 14)},
        "fixed": {"mu_B": 0, "mu_S": 0, "mu_Q": 0},
    }
    return {
        "yields": (500, True, star),
        "pca": (500, True, star | {"basis": "pca"}),
        "constrained": (500, True, star | {"model": constrained_gas}),
        "cross-ev": (100, True, cross_ev),
        # With absolute errors and the default priors, most simulated yields would be far below their errors.
        "gaussian": (500, True, star | {"likelihood": "gaussian", "priors": REALISTIC_PRIORS}),
        "yields, errors as in tables": (500, False, realistic),
        "gaussian, errors as in tables": (500, False, realistic | {"likelihood": "gaussian"}),
    }


def format_row(name, table):
    """Return the Markdown row of the study `name`, given its result `table` from `hrgx.coverage`."""
    cells = [name, table.attrs["errors"], table.sizes["simulation"], table.sizes["parameter"] - 1]
    for level in table["level"].values:
        coverage, band = (100 * table[variable].sel(level=level).values for variable in ("coverage", "coverage_band"))
        cells.append(f"{coverage.min():.1f} to {coverage.max():.1f} ({band[0]:.1f} to {band[1]:.1f})")
    bias = table["bias"].drop_sel(parameter="chi2").to_series()
    outside_band = table["parameter"].values[~table["within_band"].values]
    cells += [f"{bias[bias.abs().idxmax()]:+.2f} ({bias.abs().idxmax()})", ", ".join(outside_band) or "none"]
    cells.append(f"{int(table['failed'])}, {int((~table['converged']).sum() - table['failed'])}")
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    studies = build_studies()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", metavar="FOLDER", type=Path, help="for the figure and each study's ranks")
    parser.add_argument("--share", dest="fraction", type=float, default=1.0, help="fraction of the data sets to run")
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies), help="run these studies")
    parser.add_argument("--workers", type=int, default=2, help="number of worker processes")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    output_directory = arguments.output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    dask.config.set(scheduler="processes" if arguments.workers > 1 else "synchronous", num_workers=arguments.workers)

    print("| Study | Errors | Data sets | Parameters | 68% covers (band) | 95% covers (band) ", end="")
    print("| Largest bias / sd | Outside a band | Failed, unconverged |\n" + "|---" * 9 + "|", flush=True)
    study_count, passed = len(arguments.only), True
    figure = plt.figure(figsize=(9, 2.5 * study_count), layout="constrained")
    for name, axes in zip(arguments.only, figure.subplots(study_count, 2, squeeze=False), strict=True):
        full_count, matches_likelihood, options = studies[name]
        simulation_count = max(10, round(full_count * arguments.fraction))
        start = time.perf_counter()
        table = hrgx.coverage(simulations=simulation_count, seed=arguments.seed, **options)
        hrgx.save(table, output_directory / f"coverage-{name.replace(',', '').replace(' ', '-')}.nc")
        print(format_row(name, table), flush=True)
        print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
        hrgx.plots.coverage(table, ax=axes)
        axes[0].set_title(name, loc="left")
        passed &= bool(table["calibrated"]) or not matches_likelihood
    figure.savefig(output_directory / "coverage.png", dpi=80)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
