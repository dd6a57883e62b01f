"""The grand-canonical baseline for STAR's net-proton cumulant ratios: python examples/net_proton_baseline.py"""

from importlib.resources import files

import numpy as np
import pandas as pd
import xarray as xr
from presentation import build_parser, print_table, save_figure

import hrgx
from hrgx import plots

RATIOS = {"C2/C1": (2, 1), "C3/C2": (3, 2), "C4/C2": (4, 2)}
CONSTRAINTS = {"strangeness_neutral": True, "charge_to_baryon": 0.4}
GASES = {"ideal gas": hrgx.HRG(**CONSTRAINTS), "van der Waals": hrgx.HRG(interaction="van-der-waals", **CONSTRAINTS)}
ACCEPTANCE = 0.8  # an assumed fraction of the protons within 0.4 < pT < 2 GeV


def compute_ratios(gas, best):
    """Return the ratios at the fitted T and mu_B. STAR's protons include those from weak decays."""
    point = {name: best[name].reset_coords(drop=True) for name in ("T", "mu_B")}
    cumulants = gas.cumulants("p - pbar", feed_down="weak", acceptance=ACCEPTANCE, **point)
    return xr.Dataset({name: cumulants.sel(order=m) / cumulants.sel(order=n) for name, (m, n) in RATIOS.items()})


def plot_ratios(baselines, star):
    figure, axes = plots.style.create_panels(len(RATIOS), columns=3, size=(3.2, 3))
    for ax, name in zip(axes, RATIOS, strict=True):
        rows = star[star["observable"] == name]
        ax.errorbar(
            rows["energy"], rows["value"], np.hypot(rows["stat"], rows["sys"]), fmt="ko", ms=4, label="STAR, 0-5%"
        )
        for index, (label, ratios) in enumerate(baselines.items()):
            ax.plot(ratios["energy"], ratios[name], color=plots.style.get_colour(index), label=label)
        ax.set_ylabel(name)
        plots.style.set_energy_axis(ax)
    plots.artists.add_legend(axes, outside=False)
    return figure


def main():
    output_directory = build_parser(__doc__).parse_args().output_directory
    star = pd.read_csv(files("hrgx") / "catalogs" / "yields" / "comparison-star-net-proton.csv", comment="#")
    data = hrgx.open_dataset("central").sel(energy=slice(None, 200))
    fixed = {"ideal gas": {}, "van der Waals": {"a": 329, "b": 3.42}}
    fits = {name: data.hrgx.fit(gas, fixed=fixed[name]).squeeze() for name, gas in GASES.items()}
    baselines = {name: compute_ratios(gas, fits[name]) for name, gas in GASES.items()}
    measured = star.pivot(index="energy", columns="observable", values="value")
    rows = {}
    for energy in data["energy"].values:
        columns = [measured.loc[energy], *(ratios.sel(energy=energy) for ratios in baselines.values())]
        rows[f"{energy:g} GeV"] = {name: "; ".join(f"{float(c[name]):.2f}" for c in columns) for name in RATIOS}
    print_table("Net-proton ratios: STAR; ideal gas; van der Waals. Global baryon conservation is left out", rows)
    with plots.style.disable_pyplot():
        save_figure(plot_ratios(baselines, star), output_directory, "net-proton-baseline")


if __name__ == "__main__":
    main()
