"""A new likelihood or observable needs only one class and one registry entry."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr
from scipy import optimize, stats

import hrgx
from hrgx.gas.bulk import BulkResponse
from hrgx.gas.observables import OBSERVABLES, GasObservable
from hrgx.gas.parameters import get_input_names
from hrgx.models.observable import Expansion, Term
from hrgx.models.parameters import Region
from hrgx.stats.likelihoods import LIKELIHOODS, Likelihood

GAS = hrgx.HRG(hrgx.open_catalog(max_mass=1400))
SPECIES = ["pi+", "K+", "p", "pbar", "Lambda"]
POTENTIALS = {"mu_B": 150, "mu_S": 30, "mu_Q": 0}
BOUNDS = {"T": (130, 180), "R": (3, 12)}
RELATIVE_ERROR = 0.1


@dataclass(frozen=True, eq=False)
class DiagonalLikelihood(Likelihood):
    """Uncorrelated log-normal errors, as a density in the logarithms of the values."""

    is_logarithmic: ClassVar[bool] = True

    value: np.ndarray  # (..., 1, data)
    sigma: np.ndarray  # (..., 1, data)
    is_used: np.ndarray  # (data,)

    @classmethod
    def from_measurements(cls, measurements, nuisance):
        value = measurements.value[..., None, :]
        sigma = np.sqrt(np.diagonal(measurements.covariance, axis1=-2, axis2=-1))[..., None, :] / value
        return cls.from_arrays(value, sigma, np.ones(value.shape[-1], bool))

    @classmethod
    def from_arrays(cls, value, sigma, is_used):
        return cls({}, -np.log(np.sqrt(2 * np.pi) * sigma[..., is_used]).sum(-1), value, sigma, is_used)

    @property
    def rank(self):
        return int(self.is_used.sum())

    def select_fits(self, fit_indices):
        return self.from_arrays(self.value[fit_indices], self.sigma[fit_indices], self.is_used)

    def _compute_pulls(self, predicted):
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.value / predicted) / self.sigma

    def compute_residuals(self, theta, predicted, model_covariance=None, soft=False):
        return self._compute_pulls(predicted)[..., self.is_used], 0.0

    def compute_conditional(self, theta, predicted, model_covariance):
        pulls = self._compute_pulls(predicted)
        return pulls, -(pulls**2) / 2 - np.log(np.sqrt(2 * np.pi) * self.sigma)

    def marginalise_data(self, is_removed):
        return self.from_arrays(self.value, self.sigma, self.is_used & ~is_removed)

    def project_data(self, vector):
        return vector[self.is_used]

    def draw_nuisance_noise(self, theta, values, rng):
        return 0.0

    def simulate_data(self, predicted, noise):
        return predicted * np.exp(noise / self.value)


class CumulantRatioObservable(GasObservable):
    """chi1B / chi2B at the freeze-out of a centrality bin."""

    is_extensive = False

    @staticmethod
    def accepts_datum(datum):
        return datum.name == "R12B" and not datum.is_lattice

    def expand_datum(self, datum, binning):
        weights = binning.weights.get(datum.centrality, {})
        terms = tuple(Term(Region(label), datum.name, weight) for label, weight in weights.items())
        return Expansion(terms) if terms else None

    def build_response(self, outputs):
        names = tuple(dict.fromkeys(outputs))
        return BulkResponse(self.options, get_input_names(self.options), names, scaled=True), names


def compute_reference(names, T, R):
    """Return the data `names` (..., names) from the public methods of the gas, for arrays `T` and `R`."""
    T, R = np.asarray(T), np.asarray(R)
    inputs = {"T": xr.DataArray(T.ravel(), dims="point"), **POTENTIALS}
    columns = []
    for name in names:
        if name == "R12B":
            cumulants = GAS.susceptibilities(["chi1B", "chi2B"], **inputs)
            columns.append((cumulants["chi1B"] / cumulants["chi2B"]).values.reshape(T.shape))
        else:
            columns.append(GAS.densities(name, **inputs).values.reshape(T.shape) * 4 / 3 * np.pi * R**3)
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


@dataclass
class Extension:
    """Data for one extension, with a reference implementation of their likelihood."""

    likelihood: str
    names: list[str]
    values: np.ndarray

    @property
    def data(self):
        # The readers reject a name that is not a species, so the last datum is relabelled.
        placeholders = [*self.names[:-1], "phi"]
        yields = {name: (value, RELATIVE_ERROR * value) for name, value in zip(placeholders, self.values, strict=True)}
        return hrgx.from_yields(yields, feed_down="strong+em", centrality="0-5").assign_coords(species=self.names)

    @property
    def options(self):
        return {"likelihood": self.likelihood, "priors": BOUNDS, "fixed": POTENTIALS}

    def compute_log_likelihoods(self, T, R):
        predicted = compute_reference(self.names, T, R)
        if self.likelihood == "diagonal":
            return stats.norm.logpdf(np.log(self.values), np.log(predicted), RELATIVE_ERROR)
        return stats.norm.logpdf(self.values, predicted, RELATIVE_ERROR * self.values)

    def minimise_chi2(self, data_count=None):
        """Return (T, R) and chi2 at the best fit to the first `data_count` data."""

        def compute_residuals(theta):
            ratios = compute_reference(self.names, *theta) / self.values
            return (np.log(ratios) if self.likelihood == "diagonal" else ratios - 1)[:data_count] / RELATIVE_ERROR

        solution = optimize.least_squares(compute_residuals, [155, 7], diff_step=1e-6)
        return solution.x, 2 * solution.cost


@pytest.fixture(scope="module", params=["likelihood", "observable"])
def extension(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        if request.param == "likelihood":
            monkeypatch.setitem(LIKELIHOODS, "diagonal", DiagonalLikelihood)
            likelihood, names = "diagonal", [*SPECIES, "phi"]
        else:
            monkeypatch.setattr("hrgx.gas.fit_model.OBSERVABLES", [CumulantRatioObservable, *OBSERVABLES])
            likelihood, names = "gaussian", [*SPECIES, "R12B"]
        yield Extension(likelihood, names, compute_reference(names, 155, 7) * [1.1, 0.92, 1.05, 0.9, 1.08, 1.15])


@pytest.fixture(scope="module")
def best_fit(extension):
    return hrgx.fit(extension.data, GAS, **extension.options)


@pytest.fixture(scope="module")
def extension_posterior(extension):
    return hrgx.calibrate(extension.data, GAS, **extension.options, seed=1, progress=False)


@pytest.fixture(scope="module")
def likelihood_grid(extension):
    T, R = np.linspace(*BOUNDS["T"], 201), np.linspace(*BOUNDS["R"], 301)
    return xr.DataArray(np.exp(extension.compute_log_likelihoods(T[:, None], R).sum(-1)), {"T": T, "R": R})


def test_fit_matches_scipy(extension, best_fit):
    theta, chi2 = extension.minimise_chi2()
    for name, expected in zip(BOUNDS, theta, strict=True):
        assert best_fit[name].item() == pytest.approx(expected, abs=0.01 * best_fit[f"{name}_error"].item())
    assert best_fit["chi2"].item() == pytest.approx(chi2, abs=1e-4)
    assert best_fit["ndf"] == 4


def test_batched_fit_matches_single_fits(extension, best_fit):
    sweep = xr.concat([extension.data, extension.data.assign(value=extension.data["value"] * 1.1)], "run")
    batched = hrgx.fit(sweep, GAS, **extension.options)
    single = hrgx.fit(sweep.isel(run=1), GAS, **extension.options)
    np.testing.assert_allclose(batched["R"], [best_fit["R"], single["R"]], rtol=1e-4)


def test_posterior_summary_matches_quadrature(extension_posterior, likelihood_grid):
    assert extension_posterior["converged"]
    summary = hrgx.summary(extension_posterior)
    for name in BOUNDS:
        weighted = likelihood_grid[name].broadcast_like(likelihood_grid).weighted(likelihood_grid)
        mean, sd = weighted.mean().item(), weighted.std().item()
        assert summary["mean"].sel(parameter=name).item() == pytest.approx(mean, abs=0.05 * sd)
        assert summary["sd"].sel(parameter=name).item() == pytest.approx(sd, rel=0.04)


def test_predictions_of_the_data_match_the_gas(extension, extension_posterior):
    expected = compute_reference(extension.names, extension_posterior["T"], extension_posterior["R"])
    np.testing.assert_allclose(hrgx.predict(extension_posterior).transpose(..., "datum"), expected, rtol=1e-6)


def test_predictions_by_name_match_the_gas(extension, best_fit):
    expected = compute_reference(extension.names, best_fit["T"], best_fit["R"])
    np.testing.assert_allclose(hrgx.predict(best_fit, extension.names), expected, rtol=1e-6)


def test_leave_one_out_matches_a_scipy_refit(extension, best_fit):
    (theta, chi2), (reduced_theta, reduced_chi2) = extension.minimise_chi2(), extension.minimise_chi2(len(SPECIES))
    influence = hrgx.leave_one_out(best_fit).sel(species=extension.names[-1])
    assert influence["delta_chi2"].item() == pytest.approx(chi2 - reduced_chi2, abs=1e-3)
    assert influence["pull"].item() == pytest.approx(np.sqrt(chi2 - reduced_chi2), abs=1e-3)
    assert influence["T_shift"].item() == pytest.approx(theta[0] - reduced_theta[0], abs=0.02)


def test_evidence_matches_quadrature(extension_posterior, likelihood_grid):
    expected = np.log(likelihood_grid.integrate(["T", "R"]).item() / np.ptp(list(BOUNDS.values()), axis=1).prod())
    assert hrgx.evidence(extension_posterior)["log_evidence"].item() == pytest.approx(expected, abs=0.02)


def test_arviz_export_has_the_pointwise_likelihood_and_its_noise(extension, extension_posterior):
    exported = hrgx.to_inference_data(extension_posterior)
    T, R = exported.posterior["T"], exported.posterior["R"]
    np.testing.assert_allclose(exported.log_likelihood["value"], extension.compute_log_likelihoods(T, R), atol=1e-5)
    replicas, predicted = exported.posterior_predictive["value"].values, compute_reference(extension.names, T, R)
    is_log_normal = extension.likelihood == "diagonal"
    noise = np.log(replicas / predicted) if is_log_normal else (replicas - predicted) / extension.values
    np.testing.assert_allclose(noise.std(axis=(0, 1)), RELATIVE_ERROR, rtol=0.03)
    np.testing.assert_allclose(noise.mean(axis=(0, 1)), 0, atol=0.003)


def test_saved_posterior_supports_the_same_analyses(extension_posterior, tmp_path):
    hrgx.save(extension_posterior, tmp_path / "posterior.nc")
    reopened = hrgx.open_dataset(tmp_path / "posterior.nc")
    xr.testing.assert_identical(reopened, extension_posterior)
    for analysis in (hrgx.summary, hrgx.predict, hrgx.leave_one_out, hrgx.evidence):
        xr.testing.assert_identical(analysis(reopened), analysis(extension_posterior))
