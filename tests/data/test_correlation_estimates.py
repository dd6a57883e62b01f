"""The coefficients of correlations.csv, derived again from the scatter of the built-in tables.

Each `build_*_chi2` returns chi2 as a function of the correlation coefficient, and its number of degrees of freedom.
"""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from hrgx import HRG
from hrgx.data.bins import parse_bin_edges
from hrgx.hadrons import get_antiparticle

CATALOGS = files("hrgx") / "catalogs"


def read_table(path):
    return pd.read_csv(CATALOGS / path, comment="#")


@cache
def load_measurements():
    """Return every published value once, with `relative_stat`, `relative_sys` and the abscissa `position`."""
    paths = [f"{kind}/{path.name}" for kind in ("yields", "lattice") for path in (CATALOGS / kind).iterdir()]
    tables = [read_table(path) for path in sorted(paths)]
    rows = pd.concat([table for table in tables if {"status", "value"} <= set(table)], ignore_index=True)
    rows = rows[~rows["status"].isin(["interpolated", "assumed"])]
    rows = rows.assign(species=rows["species"].fillna(rows["observable"]), energy=rows["energy"].fillna(0))
    # The nine-bin table adds the sum of the Omegas, which is not an independent value.
    rows = rows[(rows["energy"] != 2760) | (rows["species"] != "Omega- + Omegabar+")]
    rows = rows.drop_duplicates(["reference", "energy", "centrality", "temperature", "species"])
    multiplicity = read_table("yields/centrality.csv").query("system == 'pp'").set_index("centrality")["dnch_deta"]
    midpoint = rows["centrality"].fillna("").map(lambda label: np.mean(parse_bin_edges(label)))
    return rows.assign(
        position=midpoint.fillna(np.log(rows["centrality"].map(multiplicity))).fillna(rows["temperature"]),
        relative_stat=(rows["stat"].fillna(0) / rows["value"]).abs(),
        relative_sys=(rows["sys"].fillna((rows["error_minus"] + rows["error_plus"]) / 2) / rows["value"]).abs(),
    )


def estimate_correlation(compute_chi2, ndf):
    """Return the coefficient at which chi2 equals `ndf`, and its lower limit at 95% confidence."""

    def solve_for(target):
        if compute_chi2(0) >= target:
            return 0.0
        if compute_chi2(0.9999) <= target:
            return 1.0
        return optimize.brentq(lambda correlation: compute_chi2(correlation) - target, 0, 0.9999)

    return solve_for(ndf), solve_for(stats.chi2.ppf(0.05, ndf))


def match_pairs(rows):
    """Return one row per particle-antiparticle pair in one bin, with the `log_ratio` of the two yields."""
    singles = rows[~rows["species"].str.contains(" ") & rows["temperature"].isna()]
    conjugates = singles.assign(species=singles["species"].map(get_antiparticle), antiparticle=singles["species"])
    pairs = singles.merge(conjugates, on=["energy", "centrality", "position", "species"], suffixes=("", "2"))
    pairs = pairs[pairs["species"] < pairs["antiparticle"]]
    return pairs.assign(log_ratio=np.log(pairs["value"] / pairs["value2"]))


def compute_ratio_error(pairs, correlation):
    first, second = pairs["relative_sys"].to_numpy(), pairs["relative_sys2"].to_numpy()
    stat = np.hypot(pairs["relative_stat"], pairs["relative_stat2"]).to_numpy()
    return np.sqrt(stat**2 + first**2 + second**2 - 2 * correlation * first * second)


def _build_linear_chi2(problems):
    """`problems` holds (design matrix, values, function from the correlation to the errors) of linear fits."""

    def compute_chi2(correlation):
        chi2 = 0.0
        for design, values, compute_error in problems:
            error = compute_error(correlation)
            chi2 += np.linalg.lstsq(design / error[:, None], values / error)[1].sum()
        return chi2

    return compute_chi2, sum(design.shape[0] - design.shape[1] for design, _, _ in problems)


def _build_polynomial_design(positions, max_degree):
    positions = np.asarray(positions)
    return np.vander((positions - positions.mean()) / positions.std(), min(max_degree, len(positions) - 2) + 1)


def _iterate_curves(rows):
    return (curve for _, curve in rows.groupby(["energy", "species"]) if len(curve) >= 4)


def build_difference_chi2(rows):
    """At the LHC, a particle and its antiparticle have the same yield."""
    pairs = match_pairs(rows)
    return lambda correlation: ((pairs["log_ratio"] / compute_ratio_error(pairs, correlation)) ** 2).sum(), len(pairs)


def build_potential_chi2(rows):
    """At lower energies, three chemical potentials describe all antiparticle ratios of one bin."""
    gas, problems = HRG(), []
    for energy, pairs in match_pairs(rows[rows["fitted"].astype(bool)]).groupby("energy"):
        temperature = 158.4 / (1 + np.exp(2.6 - np.log(energy) / 0.45))  # arXiv:1710.09425; the ratios fix mu / T
        names, is_weak = [*pairs["species"], *pairs["antiparticle"]], np.tile(pairs["feed_down"] == "weak", 2)

        def compute_residuals(mu, pairs=pairs, names=names, is_weak=is_weak, temperature=temperature):
            state = {"T": temperature, "mu_B": mu[0], "mu_S": mu[1], "mu_Q": mu[2]}
            weak, strong = (gas.densities(names, feed_down=key, **state).values for key in ("weak", "strong+em"))
            return np.subtract(*np.log(np.where(is_weak, weak, strong)).reshape(2, -1)) - pairs["log_ratio"].to_numpy()

        best = optimize.least_squares(compute_residuals, np.array([1300, 300, 0]) / (1 + 0.288 * energy), ftol=1e-4)
        problems.append((best.jac, best.fun, lambda correlation, pairs=pairs: compute_ratio_error(pairs, correlation)))
    return _build_linear_chi2(problems)


def build_smoothness_chi2(rows):
    """ln(yield), or a lattice value, is a cubic in `position`: a parabola if there are only four points."""
    problems = []
    for curve in _iterate_curves(rows):
        is_lattice = curve["temperature"].notna().all()
        value, stat, sys = (curve[key].to_numpy() for key in ("value", "relative_stat", "relative_sys"))
        scale = abs(value) if is_lattice else 1

        def compute_error(correlation, stat=stat, sys=sys, scale=scale):
            return scale * np.sqrt(stat**2 + (1 - correlation) * sys**2)

        design = _build_polynomial_design(curve["position"], 3)
        problems.append((design, value if is_lattice else np.log(value), compute_error))
    return _build_linear_chi2(problems)


def build_ratio_smoothness_chi2(rows):
    """The log-ratio of a pair is a parabola in `position`. Only errors that no other datum shares disturb it."""
    problems = []
    for curve in _iterate_curves(match_pairs(rows)):
        stat = np.hypot(curve["relative_stat"], curve["relative_stat2"]).to_numpy()
        sys = np.hypot(curve["relative_sys"], curve["relative_sys2"]).to_numpy()

        def compute_error(shared_fraction, stat=stat, sys=sys):
            return np.sqrt(stat**2 + (1 - shared_fraction) * sys**2)

        problems.append((_build_polynomial_design(curve["position"], 2), curve["log_ratio"].to_numpy(), compute_error))
    return _build_linear_chi2(problems)


COEFFICIENTS = pd.concat([read_table(f"{kind}/correlations.csv") for kind in ("yields", "lattice")], ignore_index=True)
ENTRIES = [pytest.param(entry, id=f"{entry.reference} {entry.species}") for entry in COEFFICIENTS.itertuples()]


def select_measurements(entry):
    rows = load_measurements().query("reference == @entry.reference")
    listed_species = " ".join(COEFFICIENTS.query("reference == @entry.reference")["species"].dropna()).split()
    if isinstance(entry.species, str):
        return rows[rows["species"].isin(entry.species.split())]
    return rows[~rows["species"].isin(listed_species)]


@cache
def estimate_from_potentials(collaboration):
    rows = load_measurements()
    is_selected = rows["reference"].str.startswith(collaboration) & rows["centrality"].isin(["0-5", "central"])
    return estimate_correlation(*build_potential_chi2(rows[is_selected & (rows["energy"] != 14.5)]))


def test_every_paper_has_an_entry():
    assert set(COEFFICIENTS.loc[COEFFICIENTS["species"].isna(), "reference"]) == set(load_measurements()["reference"])


def test_typical_bin_correlation_is_the_published_mean():
    rows = read_table("yields/alice-ppb-5020.csv")
    assert (1 - (rows["sys_uncorrelated"] / rows["sys"]) ** 2).mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("entry", ENTRIES)
def test_bin_coefficient_follows_from_its_basis(entry):
    rows = select_measurements(entry)
    compute_chi2, ndf = build_smoothness_chi2(rows)
    assert (entry.bins_basis == "published") == rows["sys_uncorrelated"].notna().any()
    if entry.bins_basis == "smoothness":
        estimate, lower_limit = estimate_correlation(compute_chi2, ndf)
        assert entry.bins_estimate == pytest.approx(estimate, abs=0.001)
        assert (0.5 <= entry.bins <= min(estimate, 0.8)) if lower_limit else entry.bins == 0
    else:
        assert entry.bins == 0.8
        assert entry.bins_basis == "published" or ndf <= 1


@pytest.mark.parametrize("entry", [param for param in ENTRIES if isinstance(param.values[0].pair_basis, str)])
def test_pair_coefficient_follows_from_its_basis(entry):
    rows = select_measurements(entry)
    if entry.pair_basis == "none":
        assert match_pairs(rows).empty
        assert entry.pair == entry.pair_bins == 0
        return
    if entry.pair_basis == "differences":
        estimate, lower_limit = estimate_correlation(*build_difference_chi2(rows))
    else:
        estimate, lower_limit = estimate_from_potentials(entry.reference[:4])
    # The ratios of the gas depend slightly on its hadron list.
    tolerance = 0.001 if entry.pair_basis == "differences" else 0.02
    assert (entry.pair_estimate, entry.pair_limit) == pytest.approx((estimate, lower_limit), abs=tolerance)
    assert lower_limit - 0.05 < entry.pair <= min(lower_limit, 0.97)
    compute_chi2, ndf = build_ratio_smoothness_chi2(rows)
    if ndf and entry.bins_basis != "published":
        assert compute_chi2(entry.pair + entry.bins - entry.pair_bins) < ndf
