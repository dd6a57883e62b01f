"""The calibrations and figures of the cross-EV paper, on the exact model: python examples/cross_ev_paper.py [FOLDER]"""

import numpy as np
from presentation import build_parser, format_chi2_ndf, format_mean_and_sd, print_table, save_figure

import hrgx
from hrgx import plots

RADIUS_NAMES = ["r_M", "r_B", "r_Bbar", "r_MS1", "r_MS2", "r_BS1", "r_BS2", "r_BS3"]
RADIUS_PRIORS = dict.fromkeys(RADIUS_NAMES, (0.005, 0.6)) | {"r_M": (0.001, 0.6)}
T_PRIOR = {"T": (120, 170)}
FREEZEOUT_PRIORS = T_PRIOR | {"R": (2.2, 14)}
TABLE_1_PRIORS = RADIUS_PRIORS | FREEZEOUT_PRIORS
SIGMA_M_PRIOR = {"sigma_m": (0.001, 0.04)}
ZERO_POTENTIALS = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
# The paper's likelihood is Gaussian in the yields and has no `sigma_th`. With correlated errors that form is biased
# toward low yields, so those fits are log-normal.
INDEPENDENT_OPTIONS = {"likelihood": "gaussian", "fixed": ZERO_POTENTIALS}
CORRELATED_OPTIONS = {"likelihood": "log-normal", "fixed": ZERO_POTENTIALS | {"sigma_th": 0}}
CORRELATION_STRENGTHS = {"weak": 0.5, "baseline": 1.0, "strong": 1.5}
OBSERVABLES = [
    "pressure",
    "energy_density",
    "entropy_density",
    "trace_anomaly",
    "heat_capacity",
    "speed_of_sound_squared",
]

# The paper's means and 68% intervals, in the order of RADIUS_PRIORS and then sigma_m, or of the nine bins.
TABLE_2 = [
    (0.069, 0.019, 0.120), (0.234, 0.070, 0.405), (0.245, 0.067, 0.427), (0.117, 0.032, 0.207), (0.332, 0.108, 0.563),
    (0.256, 0.077, 0.438), (0.326, 0.099, 0.560), (0.349, 0.113, 0.588), (0.005, 0.002, 0.018),
]  # fmt: skip
TABLE_3 = [
    (0.101, 0.022, 0.187), (0.332, 0.310, 0.354), (0.329, 0.307, 0.351), (0.262, 0.227, 0.296), (0.287, 0.213, 0.363),
    (0.399, 0.370, 0.428), (0.133, 0.051, 0.210), (0.179, 0.075, 0.272), (0.004, 0.002, 0.012),
]  # fmt: skip
TABLE_3_T = [
    (155.4, 152.6, 158.2), (158.0, 155.2, 160.8), (160.6, 157.7, 163.5), (162.6, 159.7, 165.7), (162.8, 159.7, 166.0),
    (162.0, 158.9, 165.2), (158.7, 155.5, 162.0), (155.3, 151.4, 159.3), (162.7, 158.1, 167.3),
]  # fmt: skip
TABLE_3_R = [
    (10.87, 10.29, 11.43), (9.83, 9.30, 10.32), (8.63, 8.16, 9.07), (7.39, 6.98, 7.76), (6.41, 6.06, 6.74),
    (5.51, 5.20, 5.79), (4.78, 4.50, 5.04), (4.01, 3.75, 4.26), (2.80, 2.61, 2.99),
]  # fmt: skip


def add_weak_lambda_feed_down(yields):
    """Return `yields` with Lambda marked as including Xi and Omega decays, although ALICE subtracted them."""
    return hrgx.with_feed_down(yields, {"Lambda": "weak"}, overwrite=True)


def run_calibrations(gas, yields, lattice):
    """Return posteriors by name: the paper's six, three that test why its tables differ, and one of ALICE's bins."""

    def calibrate_yields(data, options=INDEPENDENT_OPTIONS, priors=TABLE_1_PRIORS | SIGMA_M_PRIOR):
        return hrgx.calibrate(data, gas, priors=priors, seed=1, **options)

    def calibrate_lattice(model, priors):
        return lattice.calibrate(model, priors=priors, likelihood="gaussian", seed=1)

    correlated = {name: yields.hrgx.correlate(strength=strength) for name, strength in CORRELATION_STRENGTHS.items()}
    published_yields = hrgx.open_dataset("alice-pbpb-2760", correlated=False)
    wide_priors = {name: (low, 0.7) for name, (low, _) in RADIUS_PRIORS.items()} | SIGMA_M_PRIOR
    return {
        "lattice": calibrate_lattice(gas, RADIUS_PRIORS | SIGMA_M_PRIOR),
        "uncorrelated": calibrate_yields(yields),
        **{name: calibrate_yields(data, CORRELATED_OPTIONS) for name, data in correlated.items()},
        "joint": calibrate_yields([correlated["baseline"], lattice], CORRELATED_OPTIONS, TABLE_1_PRIORS),
        "lattice to 0.7 fm": calibrate_lattice(gas, wide_priors),
        "the same with widths": calibrate_lattice(gas.replace(widths="breit-wigner"), wide_priors),
        "Lambda with weak decays": calibrate_yields(add_weak_lambda_feed_down(yields)),
        # ALICE's 80-90% bin, which the paper omits, has R below the range in Table 1.
        "published": calibrate_yields(published_yields, priors=TABLE_1_PRIORS | SIGMA_M_PRIOR | {"R": (1, 14)}),
    }


def format_interval(mean, low, high, decimals):
    return f"{mean:.{decimals}f} ({low:.{decimals}f} to {high:.{decimals}f})"


def format_posterior(draws, decimals):
    return format_interval(float(draws.mean()), *np.quantile(draws, [0.16, 0.84]), decimals)


def print_paper_comparison(results):
    for title, table, names in [
        ("Table 2", TABLE_2, ["lattice", "lattice to 0.7 fm", "the same with widths"]),
        ("Table 3", TABLE_3, ["uncorrelated", "Lambda with weak decays", "published"]),
    ]:
        rows = {}
        for parameter, paper_values in zip(RADIUS_PRIORS | SIGMA_M_PRIOR, table, strict=True):
            cells = {name: format_posterior(results[name][parameter], 3) for name in names}
            rows[f"`{parameter}`"] = {"paper": format_interval(*paper_values, 3)} | cells
        print_table(f"{title}: radii (fm), as mean and 68% interval", rows)
    rows = {str(label): {} for label in results["published"]["centrality"].values}
    for parameter, table, decimals in [("T", TABLE_3_T, 1), ("R", TABLE_3_R, 2)]:
        for label, paper_values in zip(results["uncorrelated"]["centrality"].values, table, strict=True):
            rows[label][f"{parameter} paper"] = format_interval(*paper_values, decimals)
        for name in ["uncorrelated", "published"]:
            for draws in results[name][parameter].transpose("centrality", ...):
                rows[draws["centrality"].item()][f"{parameter} {name}"] = format_posterior(draws, decimals)
    print_table("Table 3: T (MeV) and R (fm)", rows, "Bin (%)")


def print_fits_with_paper_radii(gas, yields):
    """Print chi2/ndf of fits to `yields` with T and R free and the radii fixed at the means in Table 3."""
    radii = {name: mean for name, (mean, _, _) in zip(RADIUS_PRIORS, TABLE_3, strict=False)}
    for name, data in {"uncorrelated": yields, "Lambda with weak decays": add_weak_lambda_feed_down(yields)}.items():
        fit = data.hrgx.fit(gas, priors=FREEZEOUT_PRIORS, fixed=ZERO_POTENTIALS | radii, likelihood="gaussian")
        print(f"\nAt Table 3's radii, {name}: chi2/ndf = {format_chi2_ndf(fit)}")


def print_overview(results):
    rows, radius_names = {}, ["r_M", "r_B", "r_MS1", "r_BS1", "r_BS2", "r_BS3"]
    for name, result in results.items():
        rows[name] = {f"`{radius}`": format_mean_and_sd(result[radius], 2) for radius in radius_names}
        if "T" in result:
            rows[name]["T 0-5%"] = format_mean_and_sd(result["T"].sel(centrality="0-5"), 1)
    print_table("Means and standard deviations (fm, MeV)", rows)
    rows = {
        name: {
            "chi2/ndf": format_chi2_ndf(result),
            "posterior mean of chi2/ndf": format_mean_and_sd(result["sample_chi2"] / result["ndf"], 2),
            "largest R-hat": f"{float(result['r_hat'].max()):.3f}",
            "smallest ESS": f"{float(result['ess'].min()):.0f}",
            "converged": "yes" if result["converged"] else "no",
        }
        for name, result in results.items()
    }
    print_table("Goodness of fit and convergence", rows)
    print(f"\nchi2 of the joint fit: {results['joint']['chi2_by_dataset'].to_series().round(1).to_dict()}")


def compare_with_references(results):
    """Print how each posterior differs from its reference, and return the tables by (name, reference)."""
    pairs = [("uncorrelated", "lattice"), *((name, "uncorrelated") for name in CORRELATION_STRENGTHS)]
    pairs += [("joint", "lattice"), ("joint", "baseline")]
    tables, rows = {}, {}
    for name, reference in pairs:
        table = tables[name, reference] = hrgx.compare_posteriors(results[name], results[reference])
        spearman_change = float(abs(table["spearman_difference"]).max())
        cells = rows[f"{name} against {reference}"] = {"Spearman change": f"{spearman_change:.2f}"}
        for group, prefix in {"radii": "r_", "T": "T[", "R": "R["}.items():
            group_table = table.sel(parameter=table["parameter"].str.startswith(prefix))
            if group_table.sizes["parameter"]:
                shrinkage = 100 * group_table["shrinkage"].values
                cells[f"JS {group}"] = f"{float(group_table['jensen_shannon'].max()):.2f}"
                cells[f"shrinkage {group} (%)"] = f"{shrinkage.min():z.0f} to {shrinkage.max():z.0f}"
    title = "Largest Jensen-Shannon divergence (bits), shrinkage of 68% intervals, largest change of correlation"
    print_table(title, rows)
    return tables


def generate_emulator_figures(gas, yields, lattice):
    """Yield validation figures of the paper's emulators: 300 training points, 50 held out, 99.9% of the variance."""
    designs = {
        "lattice": hrgx.design(gas, RADIUS_PRIORS, outputs=lattice, points=350, seed=1),
        "yields": hrgx.design(gas, RADIUS_PRIORS | T_PRIOR, outputs=yields, points=350, seed=1),
    }
    for name, design in designs.items():
        emulator = hrgx.Emulator.train(design, held_out=50, variance=0.999)
        print(f"\n{name}: {emulator}")
        yield f"1-emulator-{name}", plots.validation(emulator)


def generate_figures(gas, yields, lattice, results, differences):
    """Yield (file stem, figure), numbered as in the paper."""
    yield from generate_emulator_figures(gas, yields, lattice)
    yield "2-sobol-lattice", plots.sensitivity(hrgx.sobol(lattice, gas, priors=RADIUS_PRIORS, seed=1), log=True)
    # Over the priors every bin has the same indices.
    central_yields = yields.sel(centrality="0-5")
    indices = hrgx.sobol(central_yields, gas, priors=RADIUS_PRIORS | T_PRIOR, fixed=ZERO_POTENTIALS, seed=1)
    yield "2-sobol-yields", plots.sensitivity(indices, log=True)
    yield "3-corner-lattice", plots.corner(results["lattice"], trace=True)
    yield "4-bands-lattice", plots.bands(results["lattice"])
    yield "5-corner-yields", plots.corner(results["uncorrelated"], trace=True)
    yield "6-bands-yields", plots.bands(results["uncorrelated"])
    box_plot_results = {name: results[name] for name in ["lattice", "uncorrelated", "baseline", "joint"]}
    yield "7-boxes", plots.boxes(box_plot_results, [*RADIUS_PRIORS, "T", "R"])
    yield "8-covariance", plots.covariance(yields.hrgx.correlate(strength=1.0))
    yield "correlations", plots.parameter_correlations(results["uncorrelated"])
    for (name, reference), table in differences.items():
        yield f"{name}-against-{reference}", plots.posterior_differences(table)
    yield "published-pulls", plots.pulls(results["published"])


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--catalog", default="pdg2026", help="a built-in hadron list, or the path of one")
    arguments = parser.parse_args()
    gas = hrgx.HRG(arguments.catalog, interaction="cross-ev")
    yields = hrgx.open_dataset("alice-pbpb-2760-nine-bins", correlated=False)
    lattice = hrgx.open_dataset("lattice-wuppertal-budapest", correlated=False)
    lattice = lattice.sel(observable=OBSERVABLES, temperature=slice(110, 160))
    results = run_calibrations(gas, yields, lattice)
    print_paper_comparison(results)
    print_fits_with_paper_radii(gas, yields)
    print_overview(results)
    differences = compare_with_references(results)
    with plots.style.disable_pyplot():
        for name, figure in generate_figures(gas, yields, lattice, results, differences):
            save_figure(figure, arguments.output_directory, f"cross-ev-{name}")


if __name__ == "__main__":
    main()
