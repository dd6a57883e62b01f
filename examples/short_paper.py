"""Tables and figures of a paper on freeze-out from 7.7 GeV to 2.76 TeV: python examples/short_paper.py [FOLDER]"""

from presentation import build_parser

import hrgx

# Strangeness neutrality and Q/B = 0.4 determine mu_S and mu_Q.
CONSTRAINTS = {"strangeness_neutral": True, "charge_to_baryon": 0.4}
ALTERNATIVES = {
    "Breit-Wigner widths": {"widths": "breit-wigner"},
    "energy-dependent widths": {"widths": "energy-dependent"},
    "strangeness saturation": {"priors": {"gamma_s": (0.5, 1.5)}},
    "no protons": {"without": ["p", "pbar"]},
}
# Alternatives for one choice count once, by their largest shift. The sources then add in quadrature.
SOURCES = {"widths": ["Breit-Wigner widths", "energy-dependent widths"]}
# arXiv:1710.09425
LITERATURE = {
    "Andronic et al.": {"energy": [2760], "T": [156.5], "T_error": [1.5], "mu_B": [0.7], "mu_B_error": [3.8]},
}


def main():
    directory = build_parser(__doc__).parse_args().output_directory
    directory.mkdir(parents=True, exist_ok=True)

    data = hrgx.open_dataset("central")
    variants = data.hrgx.variants(ALTERNATIVES, hrgx.HRG(**CONSTRAINTS), seed=1, ess=1000)
    result = variants.sel(variant="baseline", drop=True)

    systematics = variants.hrgx.systematics(sources=SOURCES)
    print(systematics.hrgx.to_latex(directory / "parameters.tex", columns=["npart", "T", "mu_B", "volume", "chi2"]))
    result.sel(energy=39).hrgx.to_latex(directory / "yields.tex", table="data")

    figures = {
        "phase-diagram": result.hrgx.plot.phase_diagram(literature=LITERATURE),
        "densities": result.hrgx.plot.versus("energy", ["energy_density", "baryon_density"]),
        "ratios": result.hrgx.plot.versus("energy", ["K+ / pi+", "Lambda / pi-", "Xi- / pi-"]),
        "pulls": result.sel(energy=39).hrgx.plot.pulls(),
        "systematics": variants.sel(energy=39).hrgx.plot.forest(["T", "mu_B", "volume"], sources=SOURCES),
    }
    for name, figure in figures.items():
        figure.savefig(directory / f"short-paper-{name}.pdf")


if __name__ == "__main__":
    main()
