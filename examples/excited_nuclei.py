"""Light nuclei in Au-Au at 3 GeV, with and without excited nuclear levels: python examples/excited_nuclei.py"""

import numpy as np
from presentation import build_parser, format_chi2_ndf, format_with_error, print_table, save_figure

import hrgx
from hrgx import plots

SPECIES = ["p", "d", "t", "He3", "He4", "Lambda", "K0S", "phi / K-", "phi / Xi-"]
NUCLEI = SPECIES[1:5]


def plot_ratios_to_data(data, fits):
    figure, ax = plots.style.create_panel()
    positions, values = np.arange(len(SPECIES)), data["value"].values
    ax.errorbar(positions, np.ones(len(SPECIES)), np.hypot(data["stat"], data["sys"]) / values, fmt="ko", label="STAR")
    for index, (label, fit) in enumerate(fits.items()):
        ratios = fit.hrgx.predict(SPECIES).squeeze().values / values
        ax.hlines(ratios, positions - 0.3, positions + 0.3, color=plots.style.get_colour(index), lw=2, label=label)
    plots.style.set_category_axis(ax, [plots.labels.format_species(name) for name in SPECIES])
    ax.set(ylabel="model / data", title=r"Au-Au, 3 GeV, 0-10%, $4\pi$")
    plots.artists.add_legend([ax], outside=True)
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    data = hrgx.open_dataset("star-auau-3-4pi").sel(centrality="0-10", species=SPECIES).squeeze()
    gas = hrgx.HRG(ensemble="strangeness-canonical", charge_to_baryon=0.4)
    gases = {"ground states": gas.with_nuclei(), "with excited levels": gas.with_nuclei(excited=True)}
    # Strangeness is conserved exactly within a radius of its own, R_c.
    priors = {"T": (40, 160), "mu_B": (400, 900), "R_c": (0.5, 12)}
    fits = {name: data.hrgx.fit(gas, priors=priors).squeeze() for name, gas in gases.items()}
    rows = {}
    for name, fit in fits.items():
        rows[name] = {key: format_with_error(fit[key], fit[f"{key}_error"], 1) for key in ("T", "mu_B", "R", "R_c")}
        rows[name]["chi2/ndf"] = format_chi2_ndf(fit)
        point = {key: float(fit[key]) for key in ("T", "mu_B", "R_c")}
        primordial, final = (gases[name].densities(NUCLEI, feed_down=key, **point) for key in ("none", "strong+em"))
        rows[name]["final / primordial " + ", ".join(NUCLEI)] = ", ".join(
            f"{x:.2f}" for x in (final / primordial).values
        )
    print_table("Best fits; T and mu_B in MeV, radii in fm", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_ratios_to_data(data, fits), output_directory, "excited-nuclei")


if __name__ == "__main__":
    main()
