import os

# Set before NumPy and matplotlib load: the test processes already fill the cores, and there is no screen.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np
import pytest

import hrgx
from hrgx.fitting.posterior import PosteriorSampler
from hrgx.sweeps.sweep import Sweep

SPECIES = ["pi+", "pi-", "K+", "K-", "p", "pbar", "Lambda", "Lambdabar", "Xi-", "Xibar+"]


@pytest.fixture(scope="session")
def central():
    return hrgx.open_dataset("central")


@pytest.fixture(scope="session")
def independent_central():
    """`central` with its errors as tabulated, for references that take them as independent."""
    return hrgx.open_dataset("central", correlated=False)


@pytest.fixture(scope="session")
def build_fit():
    """Return a function that builds the `FitContext` of a single fit, from the arguments of `hrgx.fit`."""
    return lambda data, model=None, **options: Sweep.from_data(data, model, **options).fits[0]


@pytest.fixture(scope="session")
def get_total_error():
    return lambda data: np.hypot(data["stat"].fillna(0), data["sys"]).values


@pytest.fixture(scope="session")
def posterior(central):
    return central.sel(energy=39).calibrate(seed=1, progress=False)


@pytest.fixture(scope="session")
def fast_sampling_options():
    """Sampling options for tests that need a posterior, but not a precise one."""
    return {"walkers": 64, "ess": 200, "seed": 3, "progress": False}


@pytest.fixture(scope="session")
def build_exact_yields():
    """Return a function that builds noiseless yields with 5% errors from a gas at known parameters."""

    def build_yields(gas=None, species=SPECIES, R=7.0, centrality=None, energy=None, **parameters):
        density = (gas or hrgx.HRG()).densities(species, **parameters).values
        values = density * np.where(["/" in name and "/2" not in name for name in species], 1, 4 / 3 * np.pi * R**3)
        table = {name: (value, 0.05 * abs(value)) for name, value in zip(species, values, strict=True)}
        return hrgx.from_yields(table, feed_down="strong+em", centrality=centrality, energy=energy)

    return build_yields


@pytest.fixture(scope="session")
def three_energies(central):
    return central.sel(energy=[7.7, 39, 2760])


@pytest.fixture(scope="session")
def eager_posterior(three_energies, fast_sampling_options):
    return three_energies.calibrate(**fast_sampling_options)


@pytest.fixture
def sampled_labels(monkeypatch):
    """The label of each fit that is sampled, in order."""
    labels, sample_fit = [], PosteriorSampler.sample_fit

    def record_label(self, fit, *arguments):
        labels.append(fit.label)
        return sample_fit(self, fit, *arguments)

    monkeypatch.setattr(PosteriorSampler, "sample_fit", record_label)
    return labels
