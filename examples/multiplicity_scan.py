"""The gamma_s canonical model from pp to Pb-Pb as one tied fit: python examples/multiplicity_scan.py"""

import numpy as np
from presentation import build_parser, format_chi2_ndf, format_with_error, print_table, save_figure

import hrgx
from hrgx import plots

TIES = {"T": "T0 - dT * log(dnch_deta)", "gamma_s": "1 - A * exp(-dnch_deta / B)", "volume": "v * dnch_deta"}
PRIORS = {"T0": (150, 200), "dT": (-2, 7), "A": (0, 0.8), "B": (5, 300), "v": (1, 6)}
PUBLISHED = {"T0": 176, "dT": 2.6, "A": 0.25, "B": 59, "v": 2.4}  # arXiv:1906.03145
AXIS_LABELS = ["$T$ (MeV)", r"$\gamma_s$", r"$(dV/dy)\,/\,(dN_\mathrm{ch}/d\eta)$ (fm$^3$)"]


def compute_curves(x, T0, dT, A, B, v):
    return T0 - dT * np.log(x), 1 - A * np.exp(-x / B), v + 0 * x


def plot_curves(best):
    figure, axes = plots.style.create_panels(3, columns=3, size=(3.2, 3))
    x, names = np.geomspace(2, 2000, 100), list(PRIORS)
    covariance = best["parameter_covariance"].sel(parameter=names, parameter2=names)
    draws = np.random.default_rng(1).multivariate_normal([float(best[name]) for name in names], covariance, 2000)
    bands = np.quantile(compute_curves(x, *draws.T[..., None]), [0.16, 0.5, 0.84], axis=1).swapaxes(0, 1)
    curves = zip(axes, bands, compute_curves(x, **PUBLISHED), AXIS_LABELS, strict=True)
    for ax, (low, median, high), published, label in curves:
        ax.fill_between(x, low, high, color=plots.style.get_colour(0), alpha=0.3, lw=0)
        ax.plot(x, median, color=plots.style.get_colour(0), label="tied fit")
        ax.plot(x, published, "k--", label="arXiv:1906.03145")
        ax.set(xscale="log", xlabel=r"$dN_\mathrm{ch}/d\eta$", ylabel=label)
    axes[2].set_ylim(0, 4)
    plots.artists.add_legend(axes, outside=False)
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    lead = hrgx.open_dataset("alice-pbpb-2760")
    lead = lead.sel(species=[name for name in lead["species"].values if "*" not in name])
    lead = lead.hrgx.merge_bins(["0-10", "10-20", "20-40", "40-60", "60-80"])
    data = [hrgx.open_dataset("alice-pp-7000"), hrgx.open_dataset("alice-ppb-5020"), lead]
    gas = hrgx.HRG(ensemble="canonical", widths="energy-dependent")
    best = hrgx.fit(data, gas, tied=TIES, priors=PRIORS, fixed={"k_c": 3}, likelihood="gaussian")
    rows = {
        name: {"tied fit": format_with_error(best[name], best[f"{name}_error"], 2), "published": f"{value:g}"}
        for name, value in PUBLISHED.items()
    }
    print_table(f"{TIES}, with k_c = 3 and Gaussian errors: chi2/ndf = {format_chi2_ndf(best)}", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_curves(best), output_directory, "multiplicity-scan")


if __name__ == "__main__":
    main()
