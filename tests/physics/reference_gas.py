"""A slow reference for the grand-canonical gas: direct quadrature per species and mass, independent of hrgx.physics.

All quantities are analytic in their arguments, so derivatives use complex steps and Cauchy's integral formula.
"""

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.optimize import brentq

from hrgx.hadrons import count_channel_products, feed_down_matrix

HBAR_C = 197.3269804
RADIUS_NAMES = ["r_M", "r_B", "r_Bbar", "r_MS1", "r_MS2", "r_BS1", "r_BS2", "r_BS3"]
_BULK_NAMES = ("pressure", "energy_density", "entropy_density")
_GAUSS_RULES = {order: leggauss(order) for order in (12, 14)}


def _build_composite_rule(edges, order=12):
    """Return Gauss nodes and weights for the panels whose `edges` lie along the last axis."""
    nodes, weights = _GAUSS_RULES[order]
    half_width = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], (edges.shape[-1] - 1) * order)
    return (edges[..., :-1, None] + half_width * (1 + nodes)).reshape(shape), (half_width * weights).reshape(shape)


def _integrate_momentum(x, log_z, eta, energy_edges, higher_orders):
    t = energy_edges.clip(0)
    p, dp = _build_composite_rule(np.sqrt(t * (t + 2 * x.real[:, None])))
    x, log_z, eta = x[:, None], log_z[:, None], eta[:, None]
    energy = np.sqrt(p**2 + x**2)
    exponent = p**2 / (energy + x + 1e-300) - log_z
    with np.errstate(all="ignore"):
        f = 1 / np.where(eta < 0, np.expm1(exponent), np.exp(exponent) + eta)
    f[(exponent.real > 700) | (dp == 0)] = 0
    weight, variance = p**2 * dp, f * (1 - eta * f)
    integrands = [f * p**2 / (3 * energy + 1e-300), f, f * energy, variance]
    integrands += [variance * (1 - 2 * eta * f), variance * (1 - 6 * eta * variance)] if higher_orders else []
    return np.array([(weight * integrand).sum(1) for integrand in integrands])


def _compute_ideal_moments(mass, mu, temperature, eta, higher_orders=False):
    """Return P / T, n, e / T and dn/d(mu / T) of one state per mass, and two more derivatives if `higher_orders`."""
    x, log_z = mass / temperature, (mu - mass) / temperature
    x = x + 0 * log_z
    smooth = ((log_z.real < -2) | (eta == 0)) & (x.real > 1)
    moments = np.zeros((6 if higher_orders else 4, len(x)), x.dtype)
    coarse_edges = np.array([[0, 1.5, 6, 18, 45.0]])
    fermi_energy = np.where(eta > 0, log_z.real.clip(0), 0)[~smooth, None]
    fermi_edges = fermi_energy + np.array([-128, -64, -32, -16, -8, -4, -2, 0, 2, 4, 8, 16, 28, 45])
    fine_edges = np.sort(np.hstack([fermi_edges, 0 * fermi_energy + np.append(0, 6.0 ** np.arange(-12, 1))]))
    for mask, edges in ((smooth, coarse_edges), (~smooth, fine_edges)):
        moments[:, mask] = _integrate_momentum(x[mask], log_z[mask], eta[mask], edges, higher_orders)
    return moments * temperature**3 / (2 * np.pi**2 * HBAR_C**3)


def _build_graded_rule(min_mass, edges):
    """Return mass nodes and weights of a composite rule in sqrt(mass - min_mass)."""
    s, ds = _build_composite_rule(np.sqrt(np.unique(np.append(edges, min_mass)) - min_mass), 14)
    return min_mass + s**2, 2 * s * ds


def _build_energy_dependent_spectrum(pole, width, spin, channels):
    branching, threshold, daughter_spin, daughter_count = channels.T
    min_mass = threshold[daughter_count > 1].min()
    pole_edges = pole + width * np.array([-32, -8, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8, 16, 32, 128])
    starts = np.unique(threshold[threshold >= min_mass].round(7))
    rules = []
    for start, stop in zip(starts, [*starts[1:], 1e14], strict=True):
        edges = np.concatenate([pole_edges, start + 4.0 ** np.arange(-4, 23), stop - 4.0 ** np.arange(0, 4), [stop]])
        rules.append(_build_graded_rule(start, edges[(edges > start) & (edges <= stop)]))
    mass, dm = np.hstack(rules)
    exponent = abs(spin - daughter_spin) + 0.5
    partial_widths = branching * (1 - (threshold / mass[:, None]) ** 2).clip(0) ** exponent
    partial_widths /= np.where(threshold < pole, 1 - (threshold / pole) ** 2, 1) ** exponent
    total = partial_widths.sum(1) + max(1 - branching.sum(), 0) + 1e-300
    rho = dm * mass * total / ((mass**2 - pole**2) ** 2 + (pole * width * total) ** 2)
    is_thermal = mass < 3e4
    return min_mass, mass[is_thermal], (rho / rho.sum())[is_thermal], (partial_widths / total[:, None])[is_thermal]


class ReferenceGas:
    """The reference for the HRG `gas`. `full_catalog` supplies the daughters that its own catalog lacks.

    A `point` is a dict of parameter values, and a `state` is the dict that `compute_state` returns.
    """

    def __init__(self, gas, full_catalog=None):
        self.gas, self.catalog = gas, gas.hadrons
        catalog, full_catalog = self.catalog, self.catalog if full_catalog is None else full_catalog
        self.names = catalog.species.values.tolist()
        self.charges = catalog.charges.sel(charge=["B", "Q", "S"]).values.astype(float)
        self.quarks = np.column_stack([catalog.strange_quarks, catalog.light_quarks])
        self.eta = catalog.statistics.values * (gas.statistics == "quantum")
        self.is_thermal = catalog.degeneracy.values > 0
        rows = zip(*(full_catalog[column].values for column in ("species", "mass", "degeneracy")), strict=True)
        daughter_properties = {name: (mass, max(degeneracy - 1, 0) / 2, 1) for name, mass, degeneracy in rows}
        daughter_properties |= dict.fromkeys(["K0S", "K0L"], daughter_properties.get("K0"))
        daughter_sums = [
            np.sum([daughter_properties.get(name) or (0, 0, 0) for name in daughters.split()], 0)
            for daughters in catalog.daughters.values
        ]
        channels = np.column_stack([catalog.branching.values, np.reshape(daughter_sums, (-1, 3))])
        parents = catalog.parent.values
        spectra = [self._build_spectrum(index, channels[parents == name]) for index, name in enumerate(self.names)]
        min_masses, masses, weights, self.branchings = zip(*spectra, strict=True)
        self.min_mass = np.array(min_masses)
        self.node_species = np.repeat(np.arange(len(self.names)), [len(mass) for mass in masses])
        self.node_mass = np.concatenate(masses)
        self.node_weight = np.concatenate(weights) * catalog.degeneracy.values[self.node_species]
        self._decay_matrices = {}

    def _build_spectrum(self, index, channels):
        """Return the minimum mass, and the mass, probability and branching ratios at each node."""
        columns = ("mass", "width", "threshold", "degeneracy")
        pole, width, threshold, degeneracy = (self.catalog[column].values[index] for column in columns)
        if self.gas.widths == "zero" or width < 0.01 * pole or not degeneracy:
            return pole, np.array([pole]), np.ones(1), channels[None, :, 0]
        if self.gas.widths == "energy-dependent":
            return _build_energy_dependent_spectrum(pole, width, (degeneracy - 1) / 2, channels)
        min_mass, max_mass = max(threshold, pole - 2 * width), pole + 2 * width
        fractions = np.append([0.002, 0.02, 0.06], np.linspace(0.125, 1, 8))
        mass, dm = _build_graded_rule(min_mass, min_mass + (max_mass - min_mass) * fractions)
        rho = dm * mass / ((mass**2 - pole**2) ** 2 + (pole * width) ** 2)
        return min_mass, mass, rho / rho.sum(), np.tile(channels[:, 0], (len(mass), 1))

    def apply_feed_down(self, node_densities, feed_down):
        """Return the final density of each species, from the primordial density at each mass node."""
        if feed_down not in self._decay_matrices:
            self._decay_matrices[feed_down] = (
                count_channel_products(self.catalog, feed_down),
                feed_down_matrix(self.catalog, feed_down),
            )
        products, cascade = self._decay_matrices[feed_down]
        decays, parents = np.zeros(len(products)), self.catalog.parent.values
        for index, name in enumerate(self.names):
            decays[parents == name] = node_densities[self.node_species == index] @ self.branchings[index]
        return self.sum_by_species(node_densities) + decays @ products @ cascade

    def sum_by_species(self, node_values):
        return np.add.reduceat(node_values, np.searchsorted(self.node_species, np.arange(len(self.names))), axis=-1)

    def compute_potentials(self, point):
        """Return the chemical potential of each species, including the gammas."""
        log_gammas = np.log([point.get("gamma_s", 1), point.get("gamma_q", 1)])
        return self.charges @ [point.get(f"mu_{charge}", 0) for charge in "BQS"] + point["T"] * self.quarks @ log_gammas

    def compute_condensation_gap(self, mu, temperature):
        """Return (min_mass - mu) / T for each boson, and infinity for other species."""
        return np.where((self.eta < 0) & self.is_thermal, (self.min_mass - mu.real) / temperature.real, np.inf)

    def compute_moments(self, mu, temperature, higher_orders=False):
        """Return the weighted ideal moments per mass node. `mu` is clipped at condensation, which solvers may cross."""
        mu = np.where((self.eta < 0) & (mu.real > self.min_mass), self.min_mass, mu)
        mu, eta = mu[self.node_species], self.eta[self.node_species]
        return self.node_weight * _compute_ideal_moments(self.node_mass, mu, temperature, eta, higher_orders)

    def _get_radii(self, point):
        baryon, strangeness = self.charges[:, 0], abs(self.charges[:, 2])
        masks = [(baryon != 0) & (strangeness == count) for count in (1, 2, 3)]
        masks += [baryon > 0, baryon < 0, strangeness > 0, self.quarks[:, 0] > 1.5]
        names = np.select(masks, ["r_BS1", "r_BS2", "r_BS3", "r_B", "r_Bbar", "r_MS1", "r_MS2"], "r_M")
        return np.array([point.get(name, 0.0) for name in names])

    def _compute_couplings(self, point):
        """Return the exclusion and attraction matrices (species, species)."""
        zeros = np.zeros((len(self.names),) * 2)
        if self.gas.interaction == "van-der-waals":
            same_sign = np.outer(self.charges[:, 0], self.charges[:, 0]) > 0
            return point["b"] * same_sign, point["a"] * same_sign
        if self.gas.groups == "mass":
            return zeros + (16 * np.pi / 3 * point["r_p"] ** 3 * self.catalog.mass.values / 938.272)[:, None], zeros
        radii = self._get_radii(point)
        virial = 2 * np.pi / 3 * (radii[:, None] + radii) ** 3
        diagonal = np.diag(virial)[:, None]
        if self.gas.interaction == "cross-ev":
            return 2 * diagonal * virial / (diagonal + diagonal.T + 1e-300), zeros
        return zeros + diagonal, zeros

    def compute_state(self, point, shift):
        """Return the densities and bulk quantities at the shifts of mu / T, with the residual and Jacobian of these."""
        b, a = self._compute_couplings(point)
        temperature = point["T"]
        mu = self.compute_potentials(point) - temperature * shift
        node_moments = self.compute_moments(mu, temperature)
        psi, n, e, n2 = self.sum_by_species(node_moments)
        condensation_gap = self.compute_condensation_gap(mu, temperature)
        overshoot = (-condensation_gap).clip(0)  # any convex extrapolation beyond condensation suffices for the solver
        psi, n2 = psi + n * overshoot, np.where(overshoot > 0, 0, n2)
        free_fraction, identity = np.ones(len(n)), np.eye(len(n))
        if b.any():
            free_fraction = np.linalg.solve(identity + b.T * n, free_fraction)
        density = free_fraction * n
        binding = density @ a @ density
        pressure, energy = temperature * psi.sum() - binding, temperature * free_fraction @ e - binding
        return {
            "shift": shift,
            "condensation_gap": condensation_gap,
            "residual": shift - b @ psi + 2 * a @ density / temperature,
            "jacobian": identity + b * n - 2 * a * free_fraction**2 * n2 / temperature,
            "node_density": node_moments[1] * free_fraction[self.node_species],
            "density": density,
            "net_density": density @ self.charges,
            "pressure": pressure,
            "energy_density": energy,
            "entropy_density": (energy + pressure - self.compute_potentials(point) @ density) / temperature,
        }

    def _refine_state(self, point, shift):
        """Return the solved state, by Newton's method from `shift` with one unknown per species."""
        for _ in range(400):
            state = self.compute_state(point, shift)
            if not self.gas.interaction:
                return state
            step = np.linalg.solve(state["jacobian"], state["residual"])
            shift = shift - step / max(1, (step.real / (2 + abs(shift) / 2)).max())
            shift = shift if "a" in point else np.where(shift.real < 0, 0, shift)
            if abs(step).max() < 1e-11 * (1 + abs(shift).max()):
                return self.compute_state(point, shift)
        raise RuntimeError(f"The reference solver did not converge at {point}")

    def _perturb_state(self, point, state, name, offset):
        """Return the solved state with `offset` added to the parameter `name`."""
        return self._refine_state(point | {name: point.get(name, 0) + offset}, state["shift"])

    def solve_state(self, point):
        """Return the state with the highest pressure. Van der Waals roots are bracketed by a scan over the shift."""
        shift = np.zeros(len(self.names))
        for sector_mask in (self.charges[:, 0] > 0, self.charges[:, 0] < 0) if "a" in point else ():
            shift[sector_mask] = self._find_stable_root(point, sector_mask)
        return self._refine_state(point, shift)

    def _find_stable_root(self, point, sector_mask):
        a, b, temperature, node_mask = point["a"], point["b"], point["T"], sector_mask[self.node_species]
        mass, weight, species = self.node_mass[node_mask], self.node_weight[node_mask], self.node_species[node_mask]
        mu, eta = self.compute_potentials(point)[species], self.eta[species]

        def evaluate_sector(shift):
            """Return the residual and P / T."""
            psi, n = _compute_ideal_moments(mass, mu - temperature * shift, temperature, eta)[:2] @ weight
            n = n / (1 + b * n)
            return shift - b * psi + 2 * a * n / temperature, psi - a * n**2 / temperature

        grid = np.linspace(-2 * a / b / temperature - 0.01, 0.01, 60 if temperature < 0.3 * a / b else 2)
        grid = np.append(grid, (mu - mass).max(initial=0) / temperature + 30)
        signs = np.sign([evaluate_sector(shift)[0] for shift in grid])
        brackets = [grid[index : index + 2] for index in np.flatnonzero(np.diff(signs))]
        roots = [brentq(lambda shift: evaluate_sector(shift)[0], *bracket, xtol=1e-9) for bracket in brackets]
        return max(roots, key=lambda root: evaluate_sector(root)[1])

    def solve_constraints(self, point, state):
        """Return the point and state that satisfy the constraints to rounding, by Newton steps from a nearby pair."""
        direction_by_name = {"mu_S": [0, 0, 1], "mu_Q": [-(self.gas.charge_to_baryon or 0), 1, 0]}
        directions = np.array([direction_by_name[name] for name in self.gas.solved])
        for _ in range(2 if self.gas.solved else 0):
            perturbed = [self._perturb_state(point, state, name, 1e-20j)["net_density"] for name in self.gas.solved]
            steps = np.linalg.solve(directions @ np.imag(perturbed).T / 1e-20, directions @ state["net_density"])
            point = point | {name: point[name] - step for name, step in zip(self.gas.solved, steps, strict=True)}
            state = self._refine_state(point, state["shift"])
        return point, state

    def compute_thermodynamics(self, point, state):
        """Return the observables of `HRG.thermodynamics`, except the trace anomaly and the net densities."""
        names, columns = ["T", "mu_B", "mu_Q", "mu_S"], []
        for name in names:
            perturbed = self._perturb_state(point, state, name, 1e-20j)
            columns.append(np.array([*(perturbed[key] for key in _BULK_NAMES), *perturbed["net_density"]]).imag / 1e-20)
        jacobian = np.array(columns).T
        isentrope = np.eye(4)[0]
        if any(point.get(name, 0) for name in names[1:]):
            scale = abs(np.diag(jacobian[2:])) + 1e-300
            matrix = jacobian[2:] / scale[:, None] + 1e-14 * np.eye(4)  # two charges may be linearly dependent
            isentrope = np.linalg.solve(matrix, [state["entropy_density"], *state["net_density"]] / scale)
        return {key: state[key] for key in _BULK_NAMES} | {
            "heat_capacity": point["T"] * jacobian[2, 0],
            "speed_of_sound_squared": jacobian[0] @ isentrope / (jacobian[1] @ isentrope),
        }

    def compute_cumulants(self, point, state, charge, node_count=16):
        """Return derivatives 1 to 3 of the net densities by mu / T of `charge`, and the Cauchy contour's radius."""
        is_charged = self.charges[:, "BQS".index(charge)] != 0
        radius = min(0.08, 0.2 * state["condensation_gap"][is_charged].min(initial=1))
        if "a" in point:  # a nearly singular Jacobian indicates a nearby spinodal
            radius *= min(1, np.linalg.eigvals(state["jacobian"]).real.min() ** 1.5)
        contour = np.exp(2j * np.pi * (np.arange(node_count // 2) + 0.5) / node_count)
        offsets = point["T"] * radius * contour
        densities = [self._perturb_state(point, state, f"mu_{charge}", offset)["net_density"] for offset in offsets]
        derivatives = [
            factorial * (contour**-order @ densities).real * 2 / node_count / radius**order
            for order, factorial in ((1, 1), (2, 2), (3, 6))
        ]
        return derivatives, radius
