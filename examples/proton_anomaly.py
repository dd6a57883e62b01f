"""The proton anomaly at the LHC, with and without pion-nucleon phase shifts: python examples/proton_anomaly.py"""

import numpy as np
from presentation import build_parser, format_chi2_ndf, format_with_error, print_table, save_figure

import hrgx
from hrgx import plots

OPTIONS = {"likelihood": "gaussian", "fixed": {"mu_B": 0, "mu_S": 0, "mu_Q": 0}}


def plot_pulls(fits, species):
    figure, ax = plots.style.create_panel(size=(7, 3.6))
    offsets, width = plots.artists.compute_group_offsets(len(fits))
    for index, (label, fit) in enumerate(fits.items()):
        pulls = fit["pull"].values[: len(species)]
        ax.bar(np.arange(len(species)) + offsets[index], pulls, width, color=plots.style.get_colour(index), label=label)
    plots.style.set_category_axis(ax, [plots.labels.format_species(name) for name in species])
    ax.axhline(0, color="k", lw=0.8)
    ax.set(ylabel="(data $-$ model) / error", title="ALICE, Pb-Pb, 2.76 TeV, 0-10%")
    plots.artists.add_legend([ax], outside=True)
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    yields = hrgx.open_dataset("alice-pbpb-2760")
    species = [name for name in yields["species"].values if "*" not in name]
    yields = yields.sel(species=species).hrgx.merge_bins(["0-10"])
    lattice = hrgx.open_dataset("lattice-hotqcd").sel(observable=["chi11BQ"], temperature=[155])
    resonances = hrgx.HRG(widths="breit-wigner")
    waves = resonances.replace(phase_shifts="pi-N")
    fits = {
        "N* and Delta resonances": yields.hrgx.fit(resonances, **OPTIONS),
        "phase shifts": yields.hrgx.fit(waves, **OPTIONS),
        "k_piN with the lattice": hrgx.fit([yields, lattice], waves, priors={"k_piN": (0, 3)}, **OPTIONS),
    }
    fits = {name: fit.squeeze() for name, fit in fits.items()}
    rows = {}
    for name, fit in fits.items():
        rows[name] = {"chi2/ndf": format_chi2_ndf(fit), "T (MeV)": format_with_error(fit["T"], fit["T_error"], 1)}
        rows[name]["proton pull"] = f"{fit['pull'].values[species.index('p')]:+.1f}"
        if "k_piN" in fit:
            rows[name]["k_piN"] = format_with_error(fit["k_piN"], fit["k_piN_error"], 2)
    print_table("Best fits at zero potentials, with Gaussian errors", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_pulls(fits, species), output_directory, "proton-anomaly")


if __name__ == "__main__":
    main()
