"""Compares the default cross-EV posterior of nine bins with a slow reference that shares only the gas and the data.

    python tests/benchmarks/prove_tails.py reference reference.npy [ITERATIONS]   # parallel tempering, about 15 minutes
    python tests/benchmarks/prove_tails.py compare reference.npy SEED... [OPTION=INTEGER...]

The reference has its own likelihood, integrates the volumes out, and starts from the prior.
"""

import sys
import time
import warnings

import numba
import numpy as np
import xarray as xr
from numpy.polynomial import chebyshev
from scipy.linalg import null_space

import hrgx
from hrgx.sweeps.sweep import Sweep

DATA, GAS = hrgx.open_dataset("alice-pbpb-2760-nine-bins"), hrgx.HRG(interaction="cross-ev")
FIXED = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
LOW_T, HIGH_T, NODE_COUNT = 110.0, 220.0, 9  # the posterior is negligible below LOW_T
BETAS = np.array([1, 0.8, 0.62, 0.47, 0.35, 0.25, 0.17, 0.11, 0.07, 0.04])
WALKER_COUNT = 40


@numba.njit(fastmath=True)
def compute_log_likelihood(residuals, inflation, sigma):
    total = 0.0
    for index in range(len(residuals)):
        variance = 1 + sigma**2 * inflation[index]
        total -= (residuals[index] ** 2 / variance + (np.log(variance) if inflation[index] else 0.0)) / 2
    return total


@numba.njit(fastmath=True)
def add_bin(residuals, sign, coefficients, T, whitening):
    """Add `sign` times the whitened log-yields of one bin at the temperature `T`."""
    x = (2 * T - LOW_T - HIGH_T) / (HIGH_T - LOW_T)
    for species in range(coefficients.shape[1]):
        first = second = 0.0
        for order in range(NODE_COUNT - 1, 0, -1):
            first, second = 2 * x * first - second + coefficients[order, species], first
        value = sign * (x * first - second + coefficients[0, species])
        for index in range(len(residuals)):
            residuals[index] += value * whitening[species, index]


@numba.njit(fastmath=True)
def compute_tilt(T, tilt):
    return tilt[0] * np.log(max(T / tilt[1], 0.85))


@numba.njit(fastmath=True)
def sweep_bins(theta, coefficients, betas, whitening, offset, inflation, tilts, rng, sweep_count):
    """Update each temperature and sigma_th in place by random-walk Metropolis, and return the log-likelihoods."""
    values = np.empty(len(theta))
    for walker in range(len(theta)):
        point, residuals, trial = theta[walker], offset.copy(), offset.copy()
        for index in range(len(tilts)):
            add_bin(residuals, 1.0, coefficients[walker], point[index], whitening[index])
        value = compute_log_likelihood(residuals, inflation, point[-1])
        for _ in range(sweep_count):
            for index in range(len(tilts)):
                T = point[index] + rng.normal() * (4.0 if rng.random() < 0.6 else 25.0)
                if LOW_T < T < HIGH_T:
                    trial[:] = residuals
                    add_bin(trial, -1.0, coefficients[walker], point[index], whitening[index])
                    add_bin(trial, 1.0, coefficients[walker], T, whitening[index])
                    new = compute_log_likelihood(trial, inflation, point[-1])
                    prior = compute_tilt(T, tilts[index]) - compute_tilt(point[index], tilts[index])
                    if np.log(rng.random()) < betas[walker] * (new - value + prior):
                        point[index], value, residuals[:] = T, new, trial
            sigma = 0.02 * np.tan(rng.random() * np.arctan(50.0))
            new = compute_log_likelihood(residuals, inflation, sigma)
            if np.log(rng.random()) < betas[walker] * (new - value):
                point[-1], value = sigma, new
        for index in range(len(tilts)):  # the tilt is tempered with the likelihood
            value += compute_tilt(point[index], tilts[index])
        values[walker] = value
    return values


def run_reference(iteration_count):
    fit, rng = Sweep.from_data(DATA, GAS, FIXED).fits[0].add_model_error(), np.random.default_rng(0)
    data, value, covariance = fit.observations.data, fit.observations.value, fit.observations.covariance
    names, bins = (list(dict.fromkeys(column)) for column in zip(*(datum[:2] for datum in data), strict=True))
    in_bin, is_species = (
        np.array([[d[i] == x for x in labels] for d in data], float) for i, labels in [(1, bins), (0, names)]
    )
    families = [name.split()[0].replace("bar", "").rstrip("+-") for name in names]
    loadings = is_species @ np.array([[own == family for family in dict.fromkeys(families)] for own in families])
    basis = null_space(in_bin.T)  # a log-flat volume removes the mean of each bin
    whitening = basis @ np.linalg.inv(np.linalg.cholesky(basis.T @ (covariance / np.outer(value, value)) @ basis)).T
    inflation, rotation = np.linalg.eigh(whitening.T @ loadings @ loadings.T @ whitening)
    whitening, inflation = whitening @ rotation, np.where(inflation > 1e-6, inflation, 0)
    tilts = np.array([parameter.tilt for parameter in fit.problem.parameters[: len(bins)]])
    arguments = (
        np.einsum("db,ds,dr->bsr", in_bin, is_species, whitening).copy(),
        -np.log(value) @ whitening,
        inflation,
        tilts,
    )
    radius_names = [name for name in fit.problem.labels if name.startswith("r_")]
    nodes = np.cos(np.pi * (np.arange(NODE_COUNT) + 0.5) / NODE_COUNT)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, NODE_COUNT - 1))
    temperatures = xr.DataArray((LOW_T + HIGH_T + nodes * (HIGH_T - LOW_T)) / 2, dims="node")

    def compute_coefficients(theta):
        radii = {
            name: xr.DataArray(column, dims="walker")
            for name, column in zip(radius_names, theta[:, 9:-1].T, strict=True)
        }
        densities = GAS.densities(names, T=temperatures, **radii).transpose("walker", "node", "species")
        return to_coefficients @ np.log(densities.values)

    bounds = fit.problem.bounds[:, [fit.problem.labels.index(name) for name in radius_names]]
    low, high = np.r_[[LOW_T] * len(bins), bounds[0], 0], np.r_[[HIGH_T] * len(bins), bounds[1], 1]
    betas, shape = BETAS.repeat(WALKER_COUNT), (len(BETAS), WALKER_COUNT)
    theta = rng.uniform(low, high, (len(betas), len(low)))
    coefficients, history = compute_coefficients(theta), []
    for iteration in range(iteration_count):
        values = sweep_bins(theta, coefficients, betas, *arguments, rng, 2)
        if iteration % 200 == 0:  # steps are differences of past states (ter Braak and Vrugt 2008)
            archive = np.array(history[len(history) // 2 :] or [theta])
        rungs = np.arange(len(betas)) // WALKER_COUNT * WALKER_COUNT
        first, second = (
            archive[rng.integers(len(archive), size=len(betas)), rungs + rng.integers(WALKER_COUNT, size=len(betas))]
            for _ in range(2)
        )
        is_moved = rng.random(theta.shape) < rng.choice([0.15, 1, 1], (len(betas), 1))
        is_moved[:, -1] = False
        trial = theta + is_moved * (first - second) * np.exp(rng.uniform(-2.5, -0.5, (len(betas), 1)))
        rows = np.flatnonzero(((trial > low) & (trial < high)).all(axis=1))
        trial_coefficients = compute_coefficients(trial[rows])
        new = sweep_bins(trial[rows], trial_coefficients, betas[rows], *arguments, rng, 0)
        is_accepted = np.log(rng.random(len(rows))) < betas[rows] * (new - values[rows])
        rows = rows[is_accepted]
        theta[rows], coefficients[rows], values[rows] = trial[rows], trial_coefficients[is_accepted], new[is_accepted]
        order = np.arange(len(betas)).reshape(shape)
        for rung in range(iteration % 2, len(BETAS) - 1, 2):
            cold, hot = order[rung].copy(), order[rung + 1].copy()
            is_swapped = np.log(rng.random(WALKER_COUNT)) < (BETAS[rung] - BETAS[rung + 1]) * (
                values[hot] - values[cold]
            )
            order[rung], order[rung + 1] = np.where(is_swapped, hot, cold), np.where(is_swapped, cold, hot)
        theta, coefficients = theta[order.ravel()], coefficients[order.ravel()]
        if iteration % 20 == 0:
            history.append(theta.copy())
    return np.array(history)[:, :WALKER_COUNT]


def summarise_draws(draws):
    return np.array([draws.mean(axis=0), draws.std(axis=0), np.quantile(draws, 0.975, axis=0)])


def compare_runs(history, seeds, options):
    """Print each run's deviations in the mean, the width and the 97.5% quantile, over 0.07, 0.06 and 0.3 widths."""
    draws = history[len(history) // 4 :, :, 9:17]
    expected = summarise_draws(draws.reshape(-1, 8))
    tolerance = np.outer([0.07, 0.06, 0.3], expected[1])
    parts = [summarise_draws(part.reshape(-1, 8)) for part in np.array_split(draws, 5)]
    print(
        expected.round(4),
        "largest error of the reference:",
        (np.std(parts, axis=0, ddof=1) / 5**0.5 / tolerance).max().round(2),
    )
    for seed in seeds:
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=hrgx.FitWarning):
            result = DATA.calibrate(GAS, fixed=FIXED, seed=seed, **options)
        radii = np.column_stack(
            [result[name].values.ravel() for name in result.data_vars if name.startswith("r_") and name != "r_hat"]
        )
        deviations = abs(summarise_draws(radii) - expected) / tolerance
        print(
            f"seed {seed}: converged {result['converged'].item()}, {(deviations < 1).sum()} of 24 agree, "
            f"worst {deviations.max():.2f}, {time.process_time() - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    command, path, *arguments = sys.argv[1:]
    if command == "reference":
        np.save(path, run_reference(int(arguments[0]) if arguments else 30_000))
    else:
        options = {name: int(value) for name, _, value in (item.partition("=") for item in arguments) if value}
        compare_runs(np.load(path), [int(item) for item in arguments if item.isdigit()], options)
