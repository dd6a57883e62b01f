"""T_kin against centrality, from the K*0 and the rho0 in Pb-Pb at 2.76 TeV: python examples/kinetic_freezeout.py"""

import numpy as np
from presentation import build_parser, format_mean_and_sd, format_with_error, print_table, save_figure

import hrgx
from hrgx import plots

BINS = ["0-20", "20-40", "40-60", "60-80"]
SPECIES = ["pi+", "pi-", "K+", "K-", "p", "pbar", "Lambda", "K0S", "phi", "(K*0 + K*0bar)/2"]
# Thermal-FIST's chi-squared fits to these bins, with the PDG2014 list and zero widths, in MeV.
REFERENCE_T_KIN, REFERENCE_ERROR = [113.5, 123, 135, 156], [8.5, 11, 15, 25]


def plot_temperatures(posterior):
    figure, ax = plots.style.create_panel()
    positions = np.arange(len(BINS))
    for index, (name, label) in enumerate({"T": "$T$", "T_kin": r"$T_\mathrm{kin}$"}.items()):
        low, median, high = posterior[name].quantile([0.16, 0.5, 0.84], ["walker", "draw"]).values
        colour = plots.style.get_colour(index)
        ax.errorbar(
            positions + 0.1 * (index - 1), median, [median - low, high - median], fmt="o", c=colour, label=label
        )
    label = r"$T_\mathrm{kin}$, Thermal-FIST"
    ax.errorbar(positions + 0.1, REFERENCE_T_KIN, REFERENCE_ERROR, fmt="s", color="0.4", mfc="w", label=label)
    plots.style.set_category_axis(ax, [f"{label}%" for label in BINS])
    ax.set(xlabel="centrality", ylabel="temperature (MeV)", title="ALICE, Pb-Pb, 2.76 TeV")
    plots.artists.add_legend([ax], outside=True)
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    yields = hrgx.open_dataset("alice-pbpb-2760").sel(species=SPECIES).hrgx.merge_bins(BINS)
    rho = hrgx.open_dataset("alice-pbpb-resonances").sel(energy=2760, species=["rho0"], centrality=BINS)
    # Partial equilibrium fits the short-lived resonances, which an equilibrium gas only predicts.
    options = {"likelihood": "gaussian", "fixed": {"mu_B": 0, "mu_S": 0, "mu_Q": 0}, "seed": 1, "ess": 1000}
    posterior = hrgx.calibrate([yields, rho], hrgx.HRG(partial_equilibrium=True), **options)
    rows = {}
    for label, reference, error in zip(BINS, REFERENCE_T_KIN, REFERENCE_ERROR, strict=True):
        draws = posterior.sel(centrality=label)
        rows[label] = {name: format_mean_and_sd(draws[name], 1) for name in ("T", "T_kin", "expansion")}
        rows[label]["T_kin, Thermal-FIST"] = format_with_error(reference, error, 1)
    print_table("Posterior means and widths, with T_kin below T; temperatures in MeV", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_temperatures(posterior), output_directory, "kinetic-freezeout")


if __name__ == "__main__":
    main()
