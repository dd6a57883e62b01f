"""Strange baryon radii from lattice susceptibilities: python examples/lattice_susceptibilities.py [FOLDER]"""

import numpy as np
from presentation import build_parser, format_chi2_ndf, format_with_error, print_table, save_figure

import hrgx
from hrgx import plots

# Isospin symmetry determines chi11BQ and chi11QS from these, so fitting all six would count the same information twice.
SUSCEPTIBILITIES = ["chi2B", "chi2Q", "chi2S", "chi11BS"]
TRUE_RADIUS = 0.3  # fm, of every group in the synthetic data
T_CROSSOVER = 155  # MeV


def open_lattice_data(name):
    data = hrgx.open_dataset(f"lattice-{name}")
    return data.sel(observable=["pressure", *SUSCEPTIBILITIES], temperature=slice(None, T_CROSSOVER))


def compute_observables(gas, temperature, radius):
    point = {"T": temperature} | dict.fromkeys(gas.interaction_parameters, radius)
    values = gas.susceptibilities(SUSCEPTIBILITIES, **point)
    return values.assign(pressure=gas.thermodynamics(scaled=True, **point)["pressure"]).to_dataarray("observable")


def make_synthetic_data(data, gas):
    """Return `data` with exact model values and unchanged errors: the best case for constraining the radii."""
    values = compute_observables(gas, data["temperature"], TRUE_RADIUS).sel(observable=data["observable"])
    return data.assign(value=data["value"].copy(data=values.where(data["value"].notnull()).values))


def print_crossover_susceptibilities(gas, datasets):
    rows = {name: {} for name in SUSCEPTIBILITIES}
    for name, cells in rows.items():
        for label, data in datasets.items():
            datum = data.sel(observable=name, temperature=T_CROSSOVER)
            cells[label] = format_with_error(datum["value"], (datum["error_minus"] + datum["error_plus"]) / 2, 4)
        for radius in [0, TRUE_RADIUS]:
            value = compute_observables(gas, T_CROSSOVER, radius).sel(observable=name)
            cells[f"all radii {radius} fm"] = f"{float(value):.4f}"
    print_table(f"Susceptibilities at {T_CROSSOVER} MeV", rows)


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    gas = hrgx.HRG(interaction="cross-ev")
    wuppertal, hotqcd = open_lattice_data("wuppertal-budapest"), open_lattice_data("hotqcd")
    print_crossover_susceptibilities(gas, {"Wuppertal-Budapest": wuppertal, "HotQCD": hotqcd})
    datasets = {
        "WB, pressure alone": wuppertal.sel(observable=["pressure"]),
        "WB": wuppertal,
        "WB without chi2S": wuppertal.drop_sel(observable="chi2S"),
        "HotQCD": hotqcd,
        "synthetic": make_synthetic_data(wuppertal, gas),
    }
    # Lattice data have a Gaussian likelihood. `correlate` replaces the built-in correlations by one form for all sets.
    results = {name: data.hrgx.correlate().calibrate(gas, seed=1) for name, data in datasets.items()}
    rows = {name: {} for name in results}
    for name, result in results.items():
        for parameter in ["r_BS1", "r_BS2", "r_BS3"]:
            rows[name][f"`{parameter}`"] = "{:.2f} to {:.2f}".format(*np.quantile(result[parameter], [0.025, 0.975]))
        rows[name] |= {"chi2/ndf": format_chi2_ndf(result), "converged": "yes" if result["converged"] else "no"}
    print_table("95% intervals (fm); the prior's is 0.015 to 0.585", rows, "Data")
    with plots.style.disable_pyplot():
        save_figure(plots.boxes(results), output_directory, "susceptibilities-radii")
        save_figure(plots.bands(results["WB"]), output_directory, "susceptibilities-bands")


if __name__ == "__main__":
    main()
