"""Table 2 and the ten figures of the ratio paper: python examples/ratio_paper.py FOLDER

"Resolving Ratio Redundancy in Chemical Freeze-out Studies with Principal Component Analysis and Bayesian Calibration"
"""

import argparse
from pathlib import Path

import pandas as pd

import hrgx
from hrgx import plots

TABLE_1_PRIORS = {"T": (120, 180), "mu_B": (0, 450), "mu_S": (-10, 150), "mu_Q": (-20, 30)}
SIGMA_M_PRIOR = {"sigma_m": (0.001, 0.04)}
CONSTRAINED_GAS = hrgx.HRG(strangeness_neutral=True, charge_to_baryon=0.4)
CASES = {
    "I": (hrgx.HRG(), TABLE_1_PRIORS | SIGMA_M_PRIOR),
    "II": (CONSTRAINED_GAS, {"T": TABLE_1_PRIORS["T"], "mu_B": TABLE_1_PRIORS["mu_B"]} | SIGMA_M_PRIOR),
}
# The means of the paper's Table 2, from 7.7 to 2760 GeV.
PAPER_MEANS = {
    "I": {
        "T": [145, 151, 157, 158, 161, 163, 169, 155],
        "mu_B": [422, 307, 203, 154, 108, 69, 29, 4],
        "chi2/ndf": [2.12, 1.91, 1.87, 1.69, 0.75, 1.52, 0.52, 0.81],
    },
    "II": {
        "T": [143, 150, 156, 159, 160, 162, 169, 155],
        "mu_B": [419, 311, 204, 155, 111, 60, 31, 4],
        "chi2/ndf": [1.97, 1.68, 1.60, 1.33, 0.33, 1.10, 0.42, 0.55],
    },
}


def build_comparison_table(result, paper_means):
    """Return a DataFrame, indexed by energy, of the posterior means, `paper_means` and their differences."""
    means = result[["T", "mu_B", "mu_S", "mu_Q", "sigma_m"]].mean(["walker", "draw"])
    ratios = result.hrgx.compare_ratios()
    means = means.assign({"chi2/ndf": ratios["chi2_ndf"], "chi2/ndf sd": ratios["chi2_ndf_sd"]})
    table = means.reset_coords(drop=True).to_dataframe()
    for name, values in paper_means.items():
        column_index = table.columns.get_loc(name)
        table.insert(column_index + 1, f"{name} paper", values)
        if name != "chi2/ndf":
            table.insert(column_index + 2, f"{name} diff", table[name] - values)
    return table


def generate_figures(data, result):
    """Yield (file stem, figure) for each of the paper's figures; `result` is the posterior of Case I."""
    pca, result_39_gev = data.hrgx.ratio_pca(), result.sel(energy=39)
    yield "01-explained-variance", plots.explained_variance(pca.sel(energy=39))
    yield "02-loadings", plots.loadings(pca.sel(energy=39))
    emulator = hrgx.Emulator.train(hrgx.design(hrgx.HRG(), TABLE_1_PRIORS, outputs=data.sel(energy=39), seed=1))
    print(emulator)
    yield "03-emulator", plots.validation(emulator)
    yield "04-sensitive-ratios", plots.leading_ratios(result.hrgx.sobol(of="ratios", seed=1))
    yield "05-posterior", plots.corner(result_39_gev, list(TABLE_1_PRIORS), trace=True)
    yield "06-ratios", plots.ratio_bands(result_39_gev)
    yield "07-energy-scan", plots.energy_scan(result)
    yield "08-leading-ratios", plots.leading_ratios(pca)
    yield "09-component-sensitivity", plots.sensitivity(result.hrgx.sobol(of="components", seed=1))
    yield "10-leading-ratios-overall", plots.leading_ratios(pca, overall=True)
    yield "phase-diagram", plots.phase_diagram(result)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", metavar="FOLDER", type=Path, help="for the tables and figures")
    output_directory = parser.parse_args().output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    data, results, tables = hrgx.open_dataset("central", correlated=False), {}, {}
    for case, (gas, priors) in CASES.items():
        # The paper draws the initial walker positions from the priors, which its chi-squared trace shows.
        lazy_result = data.chunk(energy=1).calibrate(
            gas, basis="pca", likelihood="gaussian", priors=priors, start="prior", seed=1
        )
        result = results[case] = lazy_result.hrgx.save(output_directory / f"case-{case}.nc")
        (output_directory / f"table-2-case-{case}.txt").write_text(f"{result.hrgx.summary()}\n", encoding="utf-8")
        table = tables[case] = build_comparison_table(result, PAPER_MEANS[case])
        print(f"\nCase {case} (MeV; chi2/ndf over all 45 ratios)")
        decimals = {column: 2 if "chi2" in column else 1 for column in table} | {"sigma_m": 3}
        print(table.round(decimals).to_string())
        max_diff = table[["T diff", "mu_B diff"]].abs().max()
        print(f"Largest differences: T {max_diff['T diff']:.1f} MeV, mu_B {max_diff['mu_B diff']:.1f} MeV\n")
    pd.concat(tables, names=["case"]).to_csv(output_directory / "table-2-means.csv", float_format="%.4g")
    with plots.style.disable_pyplot():
        for name, figure in generate_figures(data, results["I"]):
            figure.savefig(output_directory / f"{name}.png", dpi=150)
    print(f"Table 2 and the figures are in {output_directory}")


if __name__ == "__main__":
    main()
