import numpy as np
import pytest
from scipy import stats

import hrgx


class PolynomialRegression:
    """A line and a parabola with normal priors, whose evidences are analytic."""

    x = np.array([-1.0, -0.6, -0.1, 0.2, 0.7, 6.0])  # the last point has leverage, so its Pareto k is large
    y = np.array([0.1, 0.9, 1.0, 1.1, 1.9, 7.5])
    error = 0.3

    def __init__(self):
        outputs, prior = [f"y{index}" for index in range(len(self.x))], stats.norm(0, 2)
        self.data = hrgx.from_measurements({name: (y, self.error) for name, y in zip(outputs, self.y, strict=True)})
        parameters = {"line": ("offset", "slope"), "parabola": ("offset", "slope", "curvature")}
        self.models = {
            name: hrgx.Model(self.evaluate_polynomial, dict.fromkeys(names, prior), outputs=outputs, vectorized=True)
            for name, names in parameters.items()
        }

    def evaluate_polynomial(self, offset, slope, curvature=0):
        return [offset + slope * x + curvature * x * x for x in self.x]

    def compute_log_evidence(self, term_count, rows=slice(None)):
        design = np.vander(self.x[rows], term_count)
        covariance = 4 * design @ design.T + self.error**2 * np.eye(len(design))
        return stats.multivariate_normal(cov=covariance).logpdf(self.y[rows])


class ReferenceCurve:
    """A polynomial freeze-out curve, along which the pion yield is a power of the energy."""

    energies = (5.0, 7.7, 11.5, 27.0, 200.0)
    gas = hrgx.HRG(strangeness_neutral=True, charge_to_baryon=0.4)

    def compute_parameters(self, energy):
        mu_B = 1300 / (1 + 0.28 * energy)
        return {"T": 160 - 120 * (mu_B / 1000) ** 2 - 60 * (mu_B / 1000) ** 4, "mu_B": mu_B}

    def compute_volume(self, energy):
        return 90 * energy**0.4 / float(self.gas.densities("pi+ + pi-", **self.compute_parameters(energy)))


@pytest.fixture(scope="session")
def regression():
    return PolynomialRegression()


@pytest.fixture(scope="session")
def regression_posteriors(regression, fast_sampling_options):
    options = fast_sampling_options | {"ess": 1000}
    return {name: hrgx.calibrate(regression.data, model, **options) for name, model in regression.models.items()}


@pytest.fixture(scope="session")
def reference_curve():
    return ReferenceCurve()


@pytest.fixture(scope="session")
def energy_sweep(reference_curve, build_exact_yields, fast_sampling_options):
    """Posteriors of noiseless yields along `reference_curve`, without model error."""
    datasets = []
    for energy in reference_curve.energies:
        radius = (reference_curve.compute_volume(energy) * 3 / (4 * np.pi)) ** (1 / 3)
        parameters = reference_curve.compute_parameters(energy)
        datasets.append(build_exact_yields(reference_curve.gas, energy=energy, R=radius, **parameters))
    return hrgx.merge_yields(datasets).calibrate(fixed={"sigma_th": 0}, **fast_sampling_options)


@pytest.fixture(scope="session")
def fitted_curve(energy_sweep):
    return hrgx.freezeout_curve(energy_sweep)
