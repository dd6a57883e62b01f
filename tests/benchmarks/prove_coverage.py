"""How often the default 95% interval of T holds the truth, when each species of the model is off at random.

    python tests/benchmarks/prove_coverage.py [DATA SETS PER ROW, default 300] [STUDY...]

The truth is the best fit to the real data. Each simulated data set multiplies every species and its antiparticle, in
all bins, by one log-normal factor, and adds log-normal noise with the relative covariance of the real data. Its errors
are the same fraction of its values as in the real table.
"""

import sys
import warnings

import numpy as np
import xarray as xr

import hrgx

STUDIES = {
    "central-39": lambda: (hrgx.open_dataset("central").sel(energy=39), {}),
    "central-2760": lambda: (hrgx.open_dataset("central").sel(energy=2760), {}),
    "alice-pbpb-5020": lambda: (hrgx.open_dataset("alice-pbpb-5020"), {"shared": ["T"]}),
}
SAMPLING = {"walkers": 64, "ess": 500, "progress": False}


def simulate_data(data, best, model_error, count, rng):
    """Return `count` data sets along the dimension `simulation`."""
    rows = np.flatnonzero(best["fitted"].values)
    observed, names, bins = (best[name].values[rows] for name in ("observed", "datum_name", "datum_bin"))
    covariance = best["covariance"].values[np.ix_(rows, rows)] / np.outer(observed, observed)
    families = [name.lstrip("(").split()[0].replace("bar", "").rstrip("+-") for name in names]
    offsets = (
        model_error * rng.standard_normal((count, len(set(families))))[:, np.unique(families, return_inverse=True)[1]]
    )
    ratios = (
        best["predicted"].values[rows]
        / observed
        * np.exp(offsets + rng.multivariate_normal(0 * observed, covariance, count))
    )
    scale = xr.ones_like(data["value"]).expand_dims(simulation=np.arange(count)).copy()
    for name, label, ratio in zip(names, bins, ratios.T, strict=True):
        scale.loc[{"species": name} | ({"centrality": label} if "centrality" in data.dims else {})] = ratio
    return data.assign({name: data[name] * scale for name in ("value", "stat", "sys")})


def main(count, studies):
    warnings.simplefilter("ignore", hrgx.FitWarning)  # most fits to a wrong model are poor
    print("| Data | Species off by | 68% covers | 95% covers | Median width of T | Converged |\n" + "|---" * 6 + "|")
    for name in studies:
        data, options = STUDIES[name]()
        best = data.hrgx.fit(**options)
        for model_error in (0, 0.1, 0.2):
            simulated = simulate_data(data, best, model_error, count, np.random.default_rng(round(100 * model_error)))
            result = simulated.calibrate(seed=1, **options, **SAMPLING)
            distance = abs((result["T"] < best["T"].item()).mean(["walker", "draw"]) - 0.5)
            width = result["T"].std(["walker", "draw"]).median().item()
            cells = [f"{(distance < level / 2).mean().item():.1%}" for level in (0.68, 0.95)]
            cells += [f"{width:.1f} MeV", f"{result['converged'].sum().item()} of {count}"]
            print(f"| {name} | {model_error:.0%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:] or STUDIES)
