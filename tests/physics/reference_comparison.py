"""Compares hrgx with the reference gas at random points across the parameter domain and on its boundary."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
from reference_canonical import compute_canonical_densities
from reference_gas import HBAR_C, RADIUS_NAMES, ReferenceGas

import hrgx
from hrgx.hadrons import open_catalog
from hrgx.physics.status import STATUS_NAMES

SPECIES = ["pi+", "pi-", "K+", "K-", "p", "pbar", "Lambda", "Xi-", "Xibar+", "Omega-", "phi", "K*0"]
FEED_DOWNS = ("none", "weak")
CONSTRAINED = {"strangeness_neutral": True, "charge_to_baryon": 0.4}
BREIT_WIGNER, ENERGY_DEPENDENT = {"widths": "breit-wigner"}, {"widths": "energy-dependent"}
S_CANONICAL, CANONICAL = {"ensemble": "strangeness-canonical"}, {"ensemble": "canonical"}


class ModelCase(NamedTuple):
    catalog: str  # "full" or "light"
    options: dict
    point_fraction: float  # relative to the number of points for the ideal gas


MODELS = {
    "ideal": ModelCase("full", {}, 1),
    "boltzmann": ModelCase("full", {"statistics": "boltzmann"}, 0.3),
    "constrained": ModelCase("full", CONSTRAINED, 0.6),
    "breit-wigner": ModelCase("light", BREIT_WIGNER, 0.3),
    "breit-wigner, full list": ModelCase("full", BREIT_WIGNER, 0.01),
    "energy-dependent": ModelCase("light", ENERGY_DEPENDENT, 0.1),
    "energy-dependent, full list": ModelCase("full", ENERGY_DEPENDENT, 0.005),
    "cross-ev": ModelCase("light", {"interaction": "cross-ev"}, 0.8),
    "cross-ev, constrained": ModelCase("light", {"interaction": "cross-ev"} | CONSTRAINED, 0.3),
    "cross-ev, breit-wigner": ModelCase("light", {"interaction": "cross-ev"} | BREIT_WIGNER, 0.02),
    "cross-ev, full list": ModelCase("full", {"interaction": "cross-ev"}, 0.04),
    "diagonal-ev": ModelCase("light", {"interaction": "diagonal-ev"}, 0.3),
    "diagonal-ev by mass": ModelCase("light", {"interaction": "diagonal-ev", "groups": "mass"}, 0.2),
    "van-der-waals": ModelCase("light", {"interaction": "van-der-waals"}, 0.8),
    "van-der-waals, constrained": ModelCase("light", {"interaction": "van-der-waals"} | CONSTRAINED, 0.3),
    "strangeness-canonical": ModelCase("full", S_CANONICAL, 0.6),
    "strangeness-canonical, Q/B": ModelCase("full", S_CANONICAL | {"charge_to_baryon": 0.4}, 0.2),
    "canonical": ModelCase("full", CANONICAL, 0.1),
    "canonical, boltzmann": ModelCase("full", CANONICAL | {"statistics": "boltzmann"}, 0.1),
    "canonical, B = Q = 2": ModelCase("full", CANONICAL | {"total_charges": {"B": 2, "Q": 2}}, 0.06),
}


@cache
def load_light_catalog():
    """Return the lightest hadrons of each flavour, for references that solve one equation per species."""
    catalog = open_catalog()
    is_light = (catalog.mass < 1100) | ((catalog.charges.sel(charge="B") != 0) & (catalog.mass < 1330))
    is_light |= catalog.species.isin(["Omega-", "Omegabar+"])
    catalog = catalog.isel(species=is_light.values)
    return catalog.isel(channel=catalog.parent.isin(catalog.species.values).values)


def draw_point(gas, rng):
    """Return a random point: generic, degenerate, near condensation, at mu = 0, or at a corner of the domain."""
    regime = rng.choice(["generic", "degenerate", "condensing", "neutral", "corner"], p=[0.4, 0.2, 0.2, 0.1, 0.1])
    if regime == "degenerate" and "mu_B" not in gas.parameters:
        regime = "generic"
    ranges = {"T": (5, 400), "mu_B": (-1000, 1000), "mu_S": (-300, 300), "mu_Q": (-100, 100), "a": (0, 800)}
    ranges |= {"b": (0.5, 8), "gamma_s": (0.2, 1.6), "gamma_q": (0.5, 1.2), "R_c": (0.62, 13.4)}
    ranges |= dict.fromkeys([*RADIUS_NAMES, "r_p"], (0, 1))
    point = {
        name: rng.choice(bounds) if regime == "corner" else rng.uniform(*bounds) for name, bounds in ranges.items()
    }
    if regime != "corner":
        point["T"] = np.exp(rng.uniform(np.log(5), np.log(400))) if rng.random() < 0.4 else point["T"]
        point["R_c"] = np.exp(rng.uniform(*np.log(ranges["R_c"])))
    if regime == "degenerate":
        point |= {"T": rng.uniform(5, 40), "mu_B": rng.choice([-1, 1]) * rng.uniform(850, 1100)}
        point["mu_S"] /= 4
    if regime == "neutral":
        point |= {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
    if regime == "condensing":
        gap = 10 ** rng.uniform(-5, -0.3)
        pion_alpha, kaon_alpha = load_light_catalog().mass.sel(species=["pi0", "K+"]).values / point["T"] - gap
        if "mu_S" in gas.parameters and rng.random() < 0.5:
            point["mu_Q"] = abs(point["mu_Q"])
            point["mu_S"] = point["T"] * (kaon_alpha - np.log(point["gamma_s"] * point["gamma_q"])) - point["mu_Q"]
        elif point["T"] > 100:
            point |= {"gamma_q": np.exp(pion_alpha / 2), "mu_Q": 0, "mu_S": point["mu_S"] / 3}
        else:
            point |= {"gamma_q": 1, "mu_Q": point["T"] * (pion_alpha + 4.5 / point["T"])}
    return {name: float((gas.defaults | point)[name]) for name in gas.parameters}


def _compute_relative_error(actual, expected, scale=None):
    """Return the largest error relative to `scale` or `expected`. Values below 1e-280 lose digits to underflow."""
    return float(np.max(abs(actual - expected) / (abs(expected if scale is None else scale) + 1e-280)))


def _compare_susceptibilities(gas, reference, inputs, point, state):
    """Return the largest error, relative to the same sum with the absolute values of all charges."""
    charge = "BQS"[int(point["T"] * 1e6) % 3]
    species_charge, unit, errors = reference.charges[:, "BQS".index(charge)], (HBAR_C / point["T"]) ** 3, []
    if gas.interaction:
        cumulants, radius = reference.compute_cumulants(point, state, charge)
        rounding = [3e-7 * state["density"] @ abs(reference.charges) / radius**order for order in (1, 2, 3)]
    else:
        node_moments = reference.compute_moments(reference.compute_potentials(point), point["T"], higher_orders=True)
        moments = reference.sum_by_species(node_moments)
        cumulants = [moments[2 + order] * species_charge**order @ reference.charges for order in (1, 2, 3)]
        rounding = np.zeros((3, 3))
    for order, expected, rounding_error in zip((1, 2, 3), cumulants, rounding, strict=True):
        names = [f"chi{order + 1}{charge}" if other == charge else f"chi{order}1{charge}{other}" for other in "BQS"]
        actual = gas.susceptibilities(names, **inputs).to_dataarray().values / unit
        absolute_sum = state["density"] * abs(species_charge) ** order @ abs(reference.charges)
        errors.append(_compute_relative_error(actual, expected, absolute_sum + abs(expected) + rounding_error))
    return max(errors)


def compare_point(gas, reference, inputs):
    """Return the status name at the parameters `inputs`, and the relative error of each kind of quantity."""
    densities = {name: gas.densities(SPECIES, feed_down=name, errors="nan", **inputs) for name in FEED_DOWNS}
    status = STATUS_NAMES[max(int(actual.status) for actual in densities.values())]
    solved_potentials = {name: float(densities["weak"][name]) for name in gas.solved}
    point, is_canonical, errors = inputs | solved_potentials, gas.ensemble != "grand-canonical", {}
    if status != "ok":
        if status == "bose_condensation" and not gas.solved and not is_canonical:
            gap = reference.solve_state(point)["condensation_gap"].min()
            assert gap < 1e-9, f"status is bose_condensation, but the reference gap is {gap}: {gas} at {point}"
        return status, errors
    if is_canonical:
        node_density, rounding_error = compute_canonical_densities(reference, point)
    else:
        point, state = reference.solve_constraints(point, reference.solve_state(point))
        assert state["condensation_gap"].min() > 0, f"status is ok, but the reference is condensed: {gas} at {point}"
        node_density, rounding_error = state["node_density"], 0 * reference.node_mass
    indices = [reference.names.index(name) for name in SPECIES]
    errors["densities"] = 0
    for feed_down, actual in densities.items():
        expected = reference.apply_feed_down(node_density, feed_down)[indices]
        scale = abs(expected) + reference.apply_feed_down(1e9 * rounding_error, feed_down)[indices]
        errors["densities"] = max(errors["densities"], _compute_relative_error(actual.values, expected, scale))
    if gas.solved and is_canonical:
        terms = reference.sum_by_species(node_density) * (reference.charges @ [-gas.charge_to_baryon, 1, 0])
        errors["constraints"] = _compute_relative_error(terms.sum(), 0, abs(terms).sum())
    elif gas.solved:
        errors["constraints"] = max(abs(solved_potentials[name] - point[name]) / point["T"] for name in gas.solved)
    if not is_canonical:
        actual = gas.thermodynamics(errors="nan", **inputs)
        if actual.status:
            return STATUS_NAMES[int(actual.status)], errors
        expected = reference.compute_thermodynamics(point, state)
        errors["thermodynamics"] = max(_compute_relative_error(actual[key].values, expected[key]) for key in expected)
        errors["susceptibilities"] = _compare_susceptibilities(gas, reference, inputs, point, state)
    return status, errors


def compare_model(model, point_count, seed=0):
    """Yield (point, status, errors) at `point_count` random points for `model`, a key of MODELS."""
    case = MODELS[model]
    gas = hrgx.HRG(load_light_catalog() if case.catalog == "light" else "pdg2026", **case.options)
    reference, rng = ReferenceGas(gas, open_catalog()), np.random.default_rng([seed, zlib.crc32(model.encode())])
    for _ in range(point_count):
        point = draw_point(gas, rng)
        yield point, *compare_point(gas, reference, point)
