"""Mass distributions as quadrature rules: zero width, Breit-Wigner, and Breit-Wigner with energy-dependent widths."""

from functools import cache
from typing import NamedTuple

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.definitions import Hadrons, Spectrum
from hrgx.physics.status import MAX_T, MIN_T

WIDTHS = ("zero", "breit-wigner", "energy-dependent")
_MIN_RELATIVE_WIDTH = 0.01  # a smaller width / mass is treated as zero
_PANEL_ORDER = 12
_PANEL_TOLERANCE = 2e-9
_TEST_BETAS = 1 / np.geomspace(MIN_T, MAX_T, 4)
_THERMAL_MASS_RANGE = 30 * MAX_T  # above the highest threshold; larger masses contribute only to the norm
_TAIL_E_FOLDS = 24  # in mass


@cache
def get_legendre_rule(order: int) -> tuple[Array, Array]:
    """Return the Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def _compute_line_shape(mass: Array, pole: float, width: Array | float) -> Array:
    """Return the unnormalised relativistic Breit-Wigner distribution."""
    return mass * width / ((mass**2 - pole**2) ** 2 + (pole * width) ** 2)


def _build_zero_width_spectrum(pole: float) -> Spectrum:
    return Spectrum(pole, np.array([pole]), np.ones(1), np.zeros(1))


def _build_constant_width_spectrum(pole: float, width: float, threshold: float) -> Spectrum:
    min_mass, max_mass = max(threshold, pole - 2 * width, 0.0), pole + 2 * width
    if min_mass >= max_mass:
        return _build_zero_width_spectrum(pole)
    split_mass = max(pole, (3 * min_mass + max_mass) / 4)
    # Nodes are concentrated near min_mass, the only region that is populated at low T.
    (s, ds), (t, dt) = get_legendre_rule(32), get_legendre_rule(16)
    mass = np.concatenate([min_mass + (split_mass - min_mass) * s**2, split_mass + (max_mass - split_mass) * t])
    spacing = np.concatenate([(split_mass - min_mass) * 2 * s * ds, (max_mass - split_mass) * dt])
    weight = spacing * _compute_line_shape(mass, pole, width)
    return Spectrum(min_mass, mass, weight / weight.sum(), spacing)


class _Resonance(NamedTuple):
    """Partial widths that rise from each channel's threshold with its angular momentum (arXiv:1807.02079)."""

    pole: float
    width: float
    min_mass: float
    thresholds: Array
    angular_momenta: Array
    branching: Array

    def compute_distribution(self, mass: Array) -> tuple[Array, Array]:
        """Return the line shape at `mass`, and the branching ratios there along an additional last axis."""
        exponent = self.angular_momenta + 0.5
        phase_space = np.maximum(1 - (self.thresholds / mass[..., None]) ** 2, 0) ** exponent
        # A channel that is closed at the pole cannot be normalised there; it tends to its listed branching ratio.
        pole_phase_space = np.where(self.thresholds < self.pole, 1 - (self.thresholds / self.pole) ** 2, 1) ** exponent
        partial_widths = self.branching * phase_space / pole_phase_space
        total = np.maximum(partial_widths.sum(-1) + max(1 - self.branching.sum(), 0), 1e-300)
        return _compute_line_shape(mass, self.pole, self.width * total), partial_widths / total[..., None]


def _build_panel_rules(origin: Array, start: Array, stop: Array) -> tuple[Array, Array]:
    """Return Gauss nodes and weights in s, with mass = origin + s^2 to remove the half-integer power at a threshold."""
    t, dt = get_legendre_rule(_PANEL_ORDER)
    s = start[:, None] + (stop - start)[:, None] * t
    return origin[:, None] + s**2, 2 * s * (stop - start)[:, None] * dt


def _integrate_panels(resonance: _Resonance, panels: Array) -> Array:
    """Return the contribution of each panel to the norm, and to the total and channel yields at _TEST_BETAS."""
    mass, spacing = _build_panel_rules(*panels)
    line_shape, branching = resonance.compute_distribution(mass)
    weight = line_shape * spacing
    thermal_weight = np.exp(-(mass[..., None] - resonance.min_mass) * _TEST_BETAS) * (weight * mass**1.5)[..., None]
    yields = (branching.transpose(0, 2, 1) @ thermal_weight).reshape(len(mass), -1)
    return np.column_stack([weight.sum(1), thermal_weight.sum(1), yields])


def _build_energy_dependent_spectrum(resonance: _Resonance) -> Spectrum:
    """Bisect the panels between thresholds until all integrals of `_integrate_panels` have converged."""
    edges = np.unique(np.append(resonance.thresholds[resonance.thresholds > resonance.min_mass], resonance.min_mass))
    max_mass = max(edges[-1], resonance.pole) + _THERMAL_MASS_RANGE
    pending = np.array([edges, np.zeros(len(edges)), np.sqrt(np.diff(edges, append=max_mass))])
    accepted, total = [], np.zeros(1)
    for _ in range(40):
        origin, start, stop = pending
        midpoint = (start + stop) / 2
        left, right = np.array([origin, start, midpoint]), np.array([origin, midpoint, stop])
        coarse, *halves = np.split(_integrate_panels(resonance, np.hstack([pending, left, right])), 3)
        fine = halves[0] + halves[1]
        converged = (np.abs(coarse - fine) <= _PANEL_TOLERANCE * (total + fine.sum(0)) + 1e-290).all(1)
        total = total + fine[converged].sum(0)
        accepted.append(pending[:, converged])
        pending = np.hstack([left[:, ~converged], right[:, ~converged]])
        if converged.all():
            break
    mass, spacing = (values.ravel() for values in _build_panel_rules(*np.hstack([*accepted, pending])))
    line_shape, branching = resonance.compute_distribution(mass)
    # A channel that opens just below the pole increases the width, and so the tail, by many orders of magnitude.
    t, dt = get_legendre_rule(_PANEL_ORDER)
    tail_mass = max_mass * np.exp(np.arange(_TAIL_E_FOLDS)[:, None] + t)
    norm = line_shape @ spacing + (resonance.compute_distribution(tail_mass)[0] * tail_mass * dt).sum()
    return Spectrum(resonance.min_mass, mass, line_shape * spacing / norm, spacing, branching)


def _build_resonance(hadrons: Hadrons, index: int) -> _Resonance:
    channels = hadrons.parent == index
    branching = hadrons.branching[channels]
    # Rounded, so that the summation order of the daughter masses cannot split one threshold into two.
    thresholds = hadrons.daughter_mass[channels].round(8)
    angular_momenta = np.abs(max(hadrons.degeneracy[index] - 1, 0) / 2 - hadrons.daughter_spin[channels])
    # Radiative and leptonic channels would let a resonance be lighter than a pion, and condense before it.
    is_hadronic = (hadrons.daughter_count[channels] >= 2) & (branching > 0)
    min_mass = thresholds[is_hadronic].min() if is_hadronic.any() else max(thresholds.min(), hadrons.threshold[index])
    return _Resonance(hadrons.mass[index], hadrons.width[index], min_mass, thresholds, angular_momenta, branching)


def build_spectra(hadrons: Hadrons, widths: str) -> list[Spectrum]:
    """Return the mass distribution of each species. `widths` is one of WIDTHS."""
    spectra: list[Spectrum] = []
    spectrum_cache: dict[bytes, Spectrum] = {}  # a hadron and its antiparticle have the same key
    for index, (pole, width) in enumerate(zip(hadrons.mass, hadrons.width, strict=True)):
        if index in hadrons.scattering_spectra:
            spectra.append(hadrons.scattering_spectra[index])
        elif widths == "zero" or width < _MIN_RELATIVE_WIDTH * pole or pole == 0 or hadrons.degeneracy[index] == 0:
            spectra.append(_build_zero_width_spectrum(pole))
        elif widths == "breit-wigner" or not hadrons.branching[hadrons.parent == index].any():
            spectra.append(_build_constant_width_spectrum(pole, width, hadrons.threshold[index]))
        else:
            resonance = _build_resonance(hadrons, index)
            key = np.hstack([*resonance]).tobytes()
            if key not in spectrum_cache:
                spectrum_cache[key] = _build_energy_dependent_spectrum(resonance)
            spectra.append(spectrum_cache[key])
    return spectra
