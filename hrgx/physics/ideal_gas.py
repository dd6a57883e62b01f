"""The ideal gas of one mass x = m / T: Boltzmann integrals, and Bose and Fermi integrals by series or quadrature."""

import math

import numpy as np

from hrgx.arrays import Array
from hrgx.physics.jit import compile_helper, compile_inline
from hrgx.physics.records import BINS_PER_LOG_Z, MAX_TERMS, TERM_COUNT_BINS, Record, Records

_SERIES_TOLERANCE = 1e-9
_MIN_LOG_X, _SEGMENT_COUNT, _SEGMENTS_PER_UNIT = -22.0, 576, 16  # the interpolation grid in ln x


def _fit_boltzmann_polynomials() -> Array:
    """Return piecewise quintics in ln x for the integrals of p^2 t^j exp(-t) dp, with kinetic energy t and j = 0, 1, 2.

    j = 0 is x^2 exp(x) K_2(x). The others would lose digits at low T if computed as differences of Bessel functions.
    """
    s = np.arange(-3.5, 4.2, 0.125)
    t = np.exp(s - np.exp(-s))
    weights = (0.125 * t * (1 + np.exp(-s)) * np.exp(-t))[:, None] * t[:, None] ** np.arange(3)
    nodes = (1 + np.cos(np.pi * (np.arange(6) + 0.5) / 6)) / 2
    x = np.exp(_MIN_LOG_X + (np.arange(_SEGMENT_COUNT)[:, None] + nodes) / _SEGMENTS_PER_UNIT)[..., None]
    values = (np.sqrt(t * (t + 2 * x)) * (t + x)) @ weights
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes), values).transpose(2, 0, 1))


_BOLTZMANN_POLYNOMIALS = _fit_boltzmann_polynomials()


def _compute_max_log_z(order: int) -> Array:
    """Return the largest ln z at which 0, 1, 2, ... terms give derivative `order` of the pressure to _SERIES_TOLERANCE.

    Relative to the first, term k is at most z^(k - 1) k^(order - 5/2), so a geometric series bounds the remainder.
    """
    k, exponent = np.arange(1.0, MAX_TERMS + 1), order - 2.5
    log_z = np.full(MAX_TERMS, -1.0)
    for _ in range(12):
        ratio = np.exp(log_z) * ((k + 2) / (k + 1)) ** max(exponent, 0)
        log_z = (np.log(_SERIES_TOLERANCE * np.maximum(1 - ratio, 0.01)) - exponent * np.log(k + 1)) / k
    return np.append(-np.inf, log_z)


def set_series_limits(point: Records, order: int, max_terms: int) -> None:
    """Set the fields from which `count_required_terms` truncates the series of derivative `order` of the pressure."""
    max_log_z = _compute_max_log_z(order)
    point["max_log_z"], point["max_terms"] = max_log_z, max_terms
    point["term_counts"] = np.searchsorted(max_log_z[:max_terms], -np.arange(TERM_COUNT_BINS) / BINS_PER_LOG_Z)


@compile_inline
def integrate_boltzmann(log_x: float, moment: int) -> float:
    """Return the integral of p^2 t^moment exp(-t) dp for the mass exp(log_x)."""
    position = min(max((log_x - _MIN_LOG_X) * _SEGMENTS_PER_UNIT, 0.0), _SEGMENT_COUNT - 1e-9)
    segment = np.uint64(position)
    position -= segment
    value = 0.0
    for index in range(6):
        value = value * position + _BOLTZMANN_POLYNOMIALS[moment, segment, index]
    return value


@compile_inline
def count_required_terms(point: Record, log_z: float) -> int:
    """Return the number of series terms required at `log_z`, or 0 if it exceeds `point.max_terms`."""
    if not log_z <= point.max_log_z[point.max_terms]:
        return 0
    return 0 + point.term_counts[np.uint32(min(-log_z * BINS_PER_LOG_Z, TERM_COUNT_BINS - 1.0))]  # as an int64


@compile_helper
def integrate_moments(point: Record, x: float, log_x: float, log_z: float, sign: float) -> tuple[float, ...]:
    """Return psi, n, n2, n3, n4, e, en and ee for the mass `x`, as integrals over p^2 dp with kinetic energies."""
    psi = n = n2 = n3 = n4 = e = en = ee = 0.0
    term_count = count_required_terms(point, log_z) * (1 + point.high_precision) if sign else 1
    if term_count:
        z_power = z = math.exp(log_z)
        for k in range(1, term_count + 1):
            log_kx = log_x + math.log(k)
            weight = z_power / k**3
            term = weight * integrate_boltzmann(log_kx, 0)
            psi, n, n2, n3, n4 = psi + term / k, n + term, n2 + term * k, n3 + term * k**2, n4 + term * k**3
            if point.needs_energy:
                term = weight * integrate_boltzmann(log_kx, 1)
                e, en, ee = e + term / k, en + term, ee + weight * integrate_boltzmann(log_kx, 2) / k
            z_power *= sign * z
        return psi, n, n2, n3, n4, e, en, ee

    # With the kinetic energy t = (scale sinh s)^2 the integrand is even and analytic in s, so the trapezoid rule
    # converges exponentially, at a rate set by the distance to the nearest pole of the Bose or Fermi distribution.
    scale, pole_distance = max(math.sqrt(2 * x), 1e-2), math.pi / 4
    if sign > 0:
        scale = min(scale, 1.0, max(math.sqrt(-log_z), 1e-9))
    else:
        radius, angle = math.sqrt(math.hypot(log_z, math.pi)), math.atan2(math.pi, log_z) / 2
        scale = min(scale, radius)
        real, imag = radius * math.cos(angle) / scale, radius * math.sin(angle) / scale
        pole_distance = min(pole_distance, math.asin((math.hypot(real, imag + 1) - math.hypot(real, imag - 1)) / 2))
    ds = pole_distance / (6.5 if point.needs_energy else 5.5)  # higher derivatives have poles of higher order
    exp_ds, exp_s = math.exp(ds), 1.0
    while True:
        exp_s *= exp_ds
        t = (scale * (exp_s - 1 / exp_s) / 2) ** 2
        if not t < max(log_z, 0.0) + 38:
            return psi, n, n2, n3, n4, e, en, ee
        p = math.sqrt(t * (t + 2 * x))
        dt = ds * scale * (exp_s + 1 / exp_s) * math.sqrt(t)
        weight = p * (t + x) * dt
        f = 1 / math.expm1(t - log_z) if sign > 0 else 1 / (math.exp(t - log_z) + 1)
        variance = f * (1 + sign * f)
        psi += p**3 / 3 * f * dt
        n += weight * f
        n2 += weight * variance
        n3 += weight * variance * (1 + 2 * sign * f)
        n4 += weight * variance * (1 + 6 * sign * variance)
        e += weight * f * t
        en += weight * variance * t
        ee += weight * variance * t * t
