"""d, He3 and He4 in Pb-Pb at 2.76 TeV, predicted from the hadrons alone: python examples/light_nuclei.py [FOLDER]"""

import numpy as np
from presentation import build_parser, format_chi2_ndf, format_mean_and_sd, format_with_error, print_table, save_figure

import hrgx
from hrgx import plots

ZERO_POTENTIALS = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
MODELS = {"zero widths": hrgx.HRG(), "energy-dependent widths": hrgx.HRG(widths="energy-dependent")}


def predict_nuclei(result, measurements):
    """Return the draws of each measurement's yield: the width-weighted mean over the fitted bins that it spans."""
    draws = result.hrgx.predict()
    return [draws.sel(datum=f"{datum['species'].item()} in {datum['centrality'].item()}") for datum in measurements]


def compute_total_error(datum):
    return np.hypot(datum["stat"].fillna(0), datum["sys"])


def plot_nuclei(measurements, predictions):
    """Plot the measured and predicted yields, with their ratios to the measured values in a lower panel."""
    figure, [(yield_ax, ratio_ax)] = plots.style.create_panel_pairs(1, None, (5.2, 4.8))
    x = np.arange(len(measurements))
    value, error = np.array([(datum["value"], compute_total_error(datum)) for datum in measurements]).T
    offsets, width = plots.artists.compute_group_offsets(len(predictions) + 1, 0.6)
    for ax, scale in [(yield_ax, np.ones(len(x))), (ratio_ax, value)]:
        ax.errorbar(x + offsets[0], value / scale, error / scale, fmt="o", ms=4, color="k", label="ALICE")
        for index, (name, draws) in enumerate(predictions.items()):
            quantiles = np.array([np.quantile(datum_draws, plots.plot_data.QUANTILES) for datum_draws in draws])
            left, colour = x + offsets[index + 1] - 0.4 * width, plots.style.get_colour(index)
            plots.artists.draw_boxes(ax, left, left + 0.8 * width, quantiles / scale[:, None], colour, name)
    yield_ax.set(yscale="log", ylabel="$dN/dy$", title="Pb-Pb, 2.76 TeV")
    yield_ax.legend(frameon=False)
    ratio_ax.axhline(1, color=plots.style.GUIDE, lw=0.8)
    ratio_ax.set_ylabel("ratio to data")
    species_labels = [plots.labels.format_species(datum["species"].item()) for datum in measurements]
    bin_labels = [plots.labels.format_bin(datum["centrality"].item()) for datum in measurements]
    ratio_ax.set_xticks(x, ["\n".join(lines) for lines in zip(species_labels, bin_labels, strict=True)])
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    hadrons = hrgx.open_dataset("alice-pbpb-2760").sel(centrality=["0-5", "5-10", "0-10", "10-20"])
    nuclei = hrgx.open_dataset("alice-pbpb-2760-nuclei")
    measured_keys = nuclei["value"].T.to_series().dropna().index
    measurements = [nuclei.sel(species=species, centrality=centrality) for species, centrality in measured_keys]
    merged_data = hrgx.merge_yields([hadrons, nuclei.assign(fitted=nuclei["fitted"] & False)])
    # The default likelihood has the built-in correlations and `sigma_th`, which the predicted nuclei include.
    results = {name: merged_data.calibrate(gas, fixed=ZERO_POTENTIALS, seed=1) for name, gas in MODELS.items()}
    predictions = {name: predict_nuclei(result, measurements) for name, result in results.items()}

    rows = {}
    for name, result in results.items():
        rows[name] = {f"T {draws['centrality'].item()}%": format_mean_and_sd(draws, 1) for draws in result["T"]}
        rows[name]["chi2/ndf"] = format_chi2_ndf(result)
    print_table("Posteriors of the hadrons (MeV)", rows)
    rows = {}
    for index, datum in enumerate(measurements):
        value, error = float(datum["value"]), float(compute_total_error(datum))
        exponent = int(np.floor(np.log10(value)))
        label = f"{datum['species'].item()}, {datum['centrality'].item()}%"
        unit = 10**exponent
        cells = rows[label] = {"unit": f"1e{exponent}", "ALICE": format_with_error(value / unit, error / unit, 1)}
        for name, draws in predictions.items():
            pull = (value - draws[index].mean()) / np.hypot(error, draws[index].std())
            cells[name] = f"{format_mean_and_sd(draws[index] / unit, 1)} ({float(pull):+z.1f})"
    print_table("dN/dy; in brackets, data minus prediction over both errors", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_nuclei(measurements, predictions), output_directory, "light-nuclei")


if __name__ == "__main__":
    main()
