"""CPU time to draw and save each figure and the report, for a typical input and one about ten times larger.

Run: python tests/benchmarks/time_plots.py
"""

import io
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

import hrgx
from hrgx import plots
from hrgx.plots import style


def measure_plot_time(plot, *arguments):
    start = time.process_time()
    with style.disable_pyplot():
        plot(*arguments).savefig(io.BytesIO())
    return time.process_time() - start


def main():
    warnings.simplefilter("ignore", hrgx.FitWarning)
    central, alice = hrgx.open_dataset("central"), hrgx.open_dataset("alice-pbpb-2760-nine-bins")
    options = {"seed": 1, "steps": 64, "progress": False}
    sweep = central.calibrate(**options)
    single_fit, binned = sweep.sel(energy=39), alice.calibrate(fixed={"mu_S": 0, "mu_Q": 0}, **options)
    large_sweep = sweep.isel(energy=np.arange(80) % 8).assign_coords(energy=np.geomspace(5, 5000, 80))
    fits = central.sel(energy=39).expand_dims(run=1000).hrgx.fit()

    def fit_variants(count):
        changes = {f"variant {index}": {"fixed": {"gamma_s": 0.7 + 0.01 * index}} for index in range(count)}
        return central.sel(energy=39).hrgx.variants(changes, method="fit")

    cases = [
        (plots.corner, "5 and 27 parameters", single_fit, binned),
        (plots.pulls, "10 and 99 data", single_fit, binned),
        (plots.bands, "10 and 99 data", single_fit, binned),
        (plots.trace, "1 and 8 fits", single_fit, sweep),
        (plots.energy_scan, "8 and 80 energies", sweep, large_sweep),
        (plots.phase_diagram, "8 and 80 energies", sweep, large_sweep),
        (plots.boxes, "1 and 10 results of nine bins", binned, {str(index): binned for index in range(10)}),
        (plots.forest, "4 and 40 variants", fit_variants(3), fit_variants(39)),
        (plots.covariance, "10 and 99 data", single_fit, alice.hrgx.correlate(strength=1.0)),
        (plots.profile, "1 and 8 fits", single_fit.hrgx.profile("T"), sweep.hrgx.profile("T")),
        (plots.origins, "1 and 9 bins", hrgx.origins(single_fit, "p"), hrgx.origins(binned, "p")),
        (plots.predictions, "10 and 448 species", single_fit.hrgx.predict(), single_fit.hrgx.predict("all")),
    ]
    measure_plot_time(plots.corner, single_fit)
    for plot, sizes, *results in cases:
        times = [f"{measure_plot_time(plot, result):5.1f} s" for result in results]
        print(f"{plot.__name__:14} {sizes:32}", *times, flush=True)
    reports: dict[str, xr.Dataset] = {"1 posterior": single_fit, "nine bins": binned, "8 posteriors": sweep}
    for name, result in (reports | {"80 posteriors": large_sweep, "1000 best fits": fits}).items():
        with tempfile.TemporaryDirectory() as directory:
            start = time.process_time()
            size = hrgx.report(result, Path(directory) / "fit.html").stat().st_size
        print(f"{'report':14} {name:32} {time.process_time() - start:5.1f} s {size / 1e6:5.1f} MB", flush=True)


if __name__ == "__main__":
    main()
