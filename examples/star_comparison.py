"""Fits to central Au-Au collisions compared with STAR's published fits: python examples/star_comparison.py [FOLDER]"""

from presentation import build_parser, format_chi2_ndf, format_with_error, print_table, save_figure

import hrgx
from hrgx import plots

# STAR minimises a chi2 that is Gaussian in the yields, with independent errors.
STAR_OPTIONS = {"likelihood": "gaussian", "priors": {"gamma_s": (0.3, 1.5)}, "fixed": {"mu_Q": 0}}


def compute_distance(fits, star_fits, parameter):
    """Return the difference of `parameter` from STAR's value, in units of STAR's error."""
    return (fits[parameter] - star_fits[parameter]) / star_fits[f"{parameter}_error"]


def print_star_comparison(fits, star_fits):
    rows = {}
    for energy in fits["energy"].values:
        fit, star_fit = fits.sel(energy=energy), star_fits.sel(energy=energy)
        cells = rows[f"{energy:g}"] = {}
        for parameter in ["T", "mu_B"]:
            cells[parameter] = format_with_error(fit[parameter], fit[f"{parameter}_error"], 1)
            cells[f"{parameter} STAR"] = format_with_error(star_fit[parameter], star_fit[f"{parameter}_error"], 1)
            cells[f"{parameter} distance"] = f"{float(compute_distance(fit, star_fit, parameter)):+z.2f}"
        cells |= {"chi2/ndf": format_chi2_ndf(fit), "chi2/ndf STAR": f"{float(star_fit['chi2_ndf']):.1f}"}
    print_table("Best fits (MeV) beside STAR's GCEY; distances are in units of STAR's error", rows, "GeV")


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--catalog", default="pdg2026", help="a built-in hadron list, or the path of one")
    arguments = parser.parse_args()
    star_fits = hrgx.star_fits().sel(centrality="0-5", fit="GCEY", drop=True)
    data, gas = hrgx.open_dataset("central").sel(energy=star_fits["energy"]), hrgx.HRG(arguments.catalog)
    without_weak_decays = hrgx.with_feed_down(data, "strong+em", overwrite=True)
    fits = {
        "Default": data.hrgx.fit(gas, **STAR_OPTIONS),
        "Breit-Wigner widths": data.hrgx.fit(gas.replace(widths="breit-wigner"), **STAR_OPTIONS),
        "Energy-dependent widths": data.hrgx.fit(gas.replace(widths="energy-dependent"), **STAR_OPTIONS),
        "Protons without weak decays": without_weak_decays.hrgx.fit(gas, **STAR_OPTIONS),
    }
    print_star_comparison(fits["Default"], star_fits)
    rows = {label: {} for label in fits}
    for label, fit in fits.items():
        for parameter in ["T", "mu_B", "mu_S", "gamma_s", "R"]:
            distances = compute_distance(fit, star_fits, parameter)
            rows[label][parameter] = f"{float(distances.min()):+z.1f} to {float(distances.max()):+z.1f}"
    print_table("Range of the distances over the energies", rows)
    with plots.style.disable_pyplot():
        figure = plots.energy_scan(fits["Default"], ["T", "mu_B", "gamma_s"])
        save_figure(figure, arguments.output_directory, "star-comparison")


if __name__ == "__main__":
    main()
