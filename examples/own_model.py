"""Design, emulator, Sobol indices and posterior for a user-defined model: python examples/own_model.py FOLDER

The model is a blast wave with a linear flow profile, which gives the mean transverse momenta of hadrons. The data
are synthetic, generated from known parameters, so that the posterior can be checked.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.special import i0, k1

import hrgx
from hrgx import plots

MASSES = {"pion": 139.6, "kaon": 493.7, "proton": 938.3, "cascade": 1321.7}  # MeV
TRUE_PARAMETERS = {"T": 100.0, "beta": 0.8}


def compute_blast_wave_means(T, beta):
    """Return each hadron's mean transverse momentum (MeV) at temperature `T` (MeV) and surface velocity `beta`."""
    radius, momentum = (np.arange(30)[:, None] + 0.5) / 30, np.linspace(0, 10_000, 500)
    rapidity, means = np.arctanh(beta * radius), {}
    for name, mass in MASSES.items():
        transverse_mass = np.hypot(momentum, mass)
        radial_integrand = i0(momentum * np.sinh(rapidity) / T) * k1(transverse_mass * np.cosh(rapidity) / T)
        means[name] = np.average(momentum, weights=momentum * transverse_mass * (radius * radial_integrand).sum(axis=0))
    return means


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", metavar="FOLDER", type=Path, help="for the emulator and the figures")
    output_directory = parser.parse_args().output_directory
    output_directory.mkdir(parents=True, exist_ok=True)

    model = hrgx.Model(compute_blast_wave_means, {"T": (60, 160), "beta": (0.5, 0.9)})
    # The model is evaluated only at these 90 points. For a table of existing runs, use hrgx.design_from_table.
    design = hrgx.design(model, points=90, seed=1).compute()
    emulator = hrgx.Emulator.train(design)
    emulator.save(output_directory / "blast-wave.nc")
    print(emulator)

    indices = hrgx.sobol(emulator, seed=1)
    print(indices["total"].to_pandas().round(3))

    true_means = compute_blast_wave_means(**TRUE_PARAMETERS)
    data = hrgx.from_measurements({name: (mean, 0.02 * mean) for name, mean in true_means.items()})
    result = data.calibrate(emulator, seed=1)
    print(f"{result.hrgx.summary()}\nTruth: {TRUE_PARAMETERS}")

    with plots.style.disable_pyplot():
        plots.validation(emulator).savefig(output_directory / "validation.png", dpi=150)
        plots.sensitivity(indices).savefig(output_directory / "sensitivity.png", dpi=150)
        plots.corner(result, truths=TRUE_PARAMETERS).savefig(output_directory / "posterior.png", dpi=150)


if __name__ == "__main__":
    main()
