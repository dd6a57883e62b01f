"""Strangeness against multiplicity in pp collisions at 7 TeV: python examples/small_systems.py [FOLDER]"""

import numpy as np
from presentation import build_parser, format_chi2_ndf, print_table, save_figure

import hrgx
from hrgx import plots

PIONS = "pi+ + pi-"
FREE_GAMMA_S = {"priors": {"gamma_s": (0.3, 1.5)}}
FIT_CONFIGURATIONS = {
    "grand-canonical": ("grand-canonical", {}),
    "strangeness-canonical": ("strangeness-canonical", {}),
    "canonical": ("canonical", {}),
    "canonical, gamma_s free": ("canonical", FREE_GAMMA_S),
    "the same with k_c = 3": ("canonical", FREE_GAMMA_S | {"fixed": {"k_c": 3}}),
}


def plot_pion_ratios(data, fits):
    """Plot each species' ratio to pions against multiplicity, treating the two yields' errors as independent."""
    species_names = [name for name in data["species"].values if name != PIONS]
    figure, axes = plots.style.create_panels(len(species_names), columns=2, sharex=True)
    multiplicity, relative_error = data["dnch_deta"], np.hypot(data["stat"].fillna(0), data["sys"]) / data["value"]
    for ax, name in zip(axes, species_names, strict=True):
        ratio = data["value"].sel(species=name) / data["value"].sel(species=PIONS)
        error = ratio * np.hypot(relative_error.sel(species=name), relative_error.sel(species=PIONS))
        ax.errorbar(multiplicity, ratio, error, fmt="o", ms=4, color="k", label="ALICE, pp, 7 TeV")
        for index, (label, fit) in enumerate(fits.items()):
            yields = fit.hrgx.predict([name, PIONS]).sel(centrality=data["centrality"])
            fitted_ratio = yields.sel(species=name) / yields.sel(species=PIONS)
            ax.plot(multiplicity, fitted_ratio, color=plots.style.get_colour(index), label=label)
        ax.set(title=plots.labels.format_species(name), ylim=(0, 1.1 * ax.get_ylim()[1]))
    figure.supylabel(f"ratio to {plots.labels.format_species(PIONS)}", size="medium")
    for ax in axes[-2:]:
        ax.set_xlabel(r"$\langle dN_\mathrm{ch}/d\eta \rangle$")
    plots.artists.add_legend(axes, outside=True)
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    data = hrgx.open_dataset("alice-pp-7000")
    # The Gaussian likelihood with independent errors is that of published canonical fits.
    fits = {
        name: data.hrgx.fit(hrgx.HRG(ensemble=ensemble, widths="energy-dependent"), likelihood="gaussian", **options)
        for name, (ensemble, options) in FIT_CONFIGURATIONS.items()
    }
    rows = {}
    for name, fit in fits.items():
        extreme_classes = fit.sel(centrality=["X", "I"])
        worst_datum = fit.isel(datum=abs(fit["pull"]).argmax("datum"))
        pull = f"{float(worst_datum['pull']):+.1f}, {worst_datum['datum'].item()}"
        cells = rows[name] = {"chi2/ndf": format_chi2_ndf(fit), "largest pull": pull}
        for parameter, decimals in {"T": 0, "R": 2, "gamma_s": 2}.items():
            if parameter in fit:
                cells[parameter] = " to ".join(f"{value:.{decimals}f}" for value in extreme_classes[parameter].values)
    print_table("Best fits, from the lowest multiplicity (class X) to the highest (I); T in MeV, R in fm", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_pion_ratios(data, fits), output_directory, "small-systems")


if __name__ == "__main__":
    main()
