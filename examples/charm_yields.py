"""Charm yields in Pb-Pb at 5.02 TeV from the number of charm pairs: python examples/charm_yields.py"""

from presentation import build_parser, print_table, save_figure

import hrgx
from hrgx import plots

BINS = ["10-20", "20-30", "30-40", "40-50", "50-60", "60-70", "70-80"]
SPECIES = ["D0", "D+", "Ds+", "Lambda_c+", "Xi_c0", "Omega_c0", "J/psi", "psi(2S)"]
# An assumption, not a measurement: 13 pairs per unit of rapidity at dNch/deta = 1765 (0-10%), which scale with the
# number of binary collisions, here approximated by the power 4/3 of the multiplicity.
CHARM_PAIRS = "13 * (dnch_deta / 1765) ** (4 / 3)"


def plot_yields(yields, suppression):
    figure, axes = plots.style.create_panels(2, columns=2, size=(3.8, 3.6), sharex=True)
    for index, name in enumerate(SPECIES):
        style = {"color": plots.style.get_colour(index), "marker": plots.style.get_marker(index), "ms": 4}
        axes[0].plot(yields["dnch_deta"], yields.sel(species=name), label=plots.labels.format_species(name), **style)
    axes[0].set(xscale="log", yscale="log", xlabel=r"$dN_\mathrm{ch}/d\eta$", ylabel="$dN/dy$")
    axes[1].plot(yields["dnch_deta"], suppression, "ko-", ms=4)
    axes[1].set(xlabel=r"$dN_\mathrm{ch}/d\eta$", ylabel="$D^0$: canonical / grand-canonical", ylim=(0, 1.05))
    plots.artists.add_legend(axes, outside=True)
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    data = hrgx.open_dataset("alice-pbpb-5020").sel(centrality=BINS, species=["(pi+ + pi-)/2"])
    gas = hrgx.HRG(ensemble="canonical", conserved="C", widths="breit-wigner").with_charm()
    # At the T of arXiv:2104.12754, the pions give the volume of each bin, and gamma_c is solved from N_cc.
    best = data.hrgx.fit(gas, fixed={"T": 156.5}, tied={"N_cc": CHARM_PAIRS})
    yields = best.hrgx.predict(SPECIES).assign_coords(dnch_deta=data["dnch_deta"].reset_coords(drop=True))
    point = {"T": 156.5, "gamma_c": best["gamma_c"]}
    grand_canonical = gas.replace(ensemble="grand-canonical", conserved=None).densities("D0", **point)
    suppression = yields.sel(species="D0") / (best["volume"] * grand_canonical)
    rows = {
        label: {name: f"{float(best[name].sel(centrality=label)):.3g}" for name in ("volume", "N_cc", "gamma_c")}
        | {name: f"{float(yields.sel(centrality=label, species=name)):.3g}" for name in SPECIES}
        for label in BINS
    }
    print_table("Yields dN/dy at T = 156.5 MeV; volumes in fm^3", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_yields(yields, suppression), output_directory, "charm-yields")


if __name__ == "__main__":
    main()
