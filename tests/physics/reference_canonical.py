"""Reference canonical densities from the defining Fourier integral, in extended precision, with SciPy's Bessel K."""

import numpy as np
from reference_gas import HBAR_C
from scipy.special import kve


def _expand_clusters(reference, mu, temperature, charge_indices):
    """Return the density, the mass node index and the size k of each cluster with a conserved charge."""
    species = reference.node_species
    log_z, eta = (mu[species] - reference.node_mass) / temperature, reference.eta[species]
    term_count = np.where(eta == 0, 1, np.minimum(-24 / np.minimum(log_z, -1e-3) + 4, 400).astype(int))
    term_count *= reference.charges[:, charge_indices].any(1)[species] & (reference.node_weight > 0)
    node = np.repeat(np.arange(len(log_z)), term_count)
    k = np.arange(len(node)) - np.repeat(term_count.cumsum() - term_count, term_count) + 1
    mass, sign = reference.node_mass[node], (-1.0 * eta[node]) ** (k - 1)
    boltzmann = mass**2 * temperature / k * kve(2, k * mass / temperature) / (2 * np.pi**2 * HBAR_C**3)
    return reference.node_weight[node] * sign * boltzmann * np.exp(k * log_z[node]), node, k


def _solve_saddle_point(reference, point, charge_indices, totals, volume):
    mu, charges, temperature = reference.compute_potentials(point), reference.charges[:, charge_indices], point["T"]

    def compute_min_gap(mu):
        return reference.compute_condensation_gap(mu, temperature).min()

    for _ in range(300):
        _, n, _, n2 = reference.sum_by_species(reference.compute_moments(mu, temperature))
        hessian = charges.T * n2 @ charges
        step = np.linalg.solve(hessian + 1e-12 * np.diag(np.diag(hessian)), totals / volume - n @ charges)
        step /= max(1, abs(step).max())
        while compute_min_gap(mu + temperature * charges @ step) <= 0 < compute_min_gap(mu):
            step /= 2
        mu = mu + temperature * charges @ step
        if abs(step).max() < 1e-6:
            break
    return mu


def _contract_axes(array, matrices):
    for matrix in matrices:
        array = np.tensordot(array, matrix, (0, 0))
    return array


def _compute_ratios_by_fourier_sum(means, charges, totals):
    max_charges = abs(charges).max(0)
    grid = np.zeros(2 * max_charges + 1, np.longdouble)
    np.add.at(grid, tuple((charges + max_charges).T), means)
    covariance = charges.T * abs(means) @ charges
    peak_widths = np.sqrt(np.diag(np.linalg.inv(covariance + 1e-9 * np.eye(len(max_charges)))))
    forward_transforms, inverse_transforms = [], []
    for max_charge, peak_width, variance, total in zip(
        max_charges, peak_widths, np.diag(covariance), totals, strict=True
    ):
        # Integrate over the full circle, or in a large volume over a window around the peak.
        node_count = 64 if peak_width < 0.1 else int(10 * np.sqrt(variance) + 1.5 * max_charge + 16)
        max_angle = 11 * np.longdouble(peak_width) if peak_width < 0.1 else np.arccos(np.longdouble(-1))
        angles = max_angle * (2 * np.arange(node_count) - node_count) / node_count
        axis_charges = np.arange(-max_charge, max_charge + 1)
        forward_transforms.append(np.exp(1j * np.outer(axis_charges, angles)))
        inverse_transforms.append(np.exp(1j * np.outer(angles, axis_charges - total)))
    exponent = _contract_axes(grid, forward_transforms)
    partition = _contract_axes(np.exp(exponent - grid.sum()), inverse_transforms).real
    return (partition[tuple((charges + max_charges).T)] / partition[tuple(max_charges)]).astype(float)


def _compute_ratios_by_convolution(means, charges, total, max_charge=200):
    """For one conserved charge in a small volume, multiply the exponential series of all cluster charges."""
    partition = np.zeros(2 * max_charge + 1)
    partition[max_charge] = 1
    for charge in np.unique(charges[abs(charges) < max_charge]):
        counts = np.arange(max_charge // abs(charge) + 1)
        series = np.zeros(2 * max_charge + 1)
        series[max_charge + counts * charge] = np.cumprod(np.append(1, means[charges == charge].sum() / counts[1:]))
        partition = np.convolve(partition, series, "same")
    return partition[(max_charge + total - charges).clip(0, 2 * max_charge)] / partition[max_charge + total]


def compute_canonical_densities(reference, point):
    """Return the density at each mass node of the ReferenceGas `reference`, and a bound on its rounding error."""
    charge_indices = [0, 1, 2] if reference.gas.ensemble == "canonical" else [2]
    totals = np.array([(reference.gas.total_charges or {}).get("BQS"[index], 0) for index in charge_indices])
    volume = 4 * np.pi / 3 * point["R_c"] ** 3
    mu = _solve_saddle_point(reference, point, charge_indices, totals, volume)
    density, node, k = _expand_clusters(reference, mu, point["T"], charge_indices)
    node_charges = reference.charges[reference.node_species][:, charge_indices]
    means, charges = volume * density / k, (k[:, None] * node_charges[node]).astype(int)
    if len(charge_indices) == 1 and volume * density.sum() < 20:
        ratios, rounding_error = _compute_ratios_by_convolution(means, charges[:, 0], totals[0]), 0
    else:
        ratios, rounding_error = _compute_ratios_by_fourier_sum(means, charges, totals), 1e-17
    canonical = np.bincount(node, density * ratios, len(node_charges))
    grand_canonical = reference.compute_moments(mu, point["T"])[1]
    return np.where(node_charges.any(1), canonical, grand_canonical), rounding_error * grand_canonical
