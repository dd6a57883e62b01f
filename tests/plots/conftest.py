import warnings

import numpy as np
import pytest
from matplotlib import pyplot

import hrgx


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def _call_ignoring_fit_warnings(function, *arguments, **options):
    """Short chains and failed fits are expected to emit FitWarning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hrgx.FitWarning)
        return function(*arguments, **options)


@pytest.fixture(scope="session")
def scan_posterior():
    data = hrgx.open_dataset("central").sel(energy=[7.7, 39])
    return _call_ignoring_fit_warnings(hrgx.calibrate, data, seed=1, steps=32, progress=False)


@pytest.fixture(scope="session")
def single_posterior(scan_posterior):
    return scan_posterior.sel(energy=39)


@pytest.fixture(scope="session")
def scan_fits():
    """The fit at 19.6 GeV fails."""
    data = hrgx.open_dataset("central").sel(energy=[7.7, 19.6, 39])
    return _call_ignoring_fit_warnings(hrgx.fit, data.assign(value=data["value"].where(data["energy"] != 19.6, -1.0)))


@pytest.fixture(scope="session")
def binned_data():
    return hrgx.open_dataset("alice-pbpb-2760-nine-bins").sel(centrality=["0-5", "20-30", "60-70"])


@pytest.fixture(scope="session")
def binned_fit(binned_data):
    data = binned_data.assign(fitted=binned_data["fitted"] & (binned_data["species"] != "phi"))
    return _call_ignoring_fit_warnings(hrgx.fit, data, fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0})


@pytest.fixture(scope="session")
def limit_fit():
    table = {
        "pi+": (733, 54),
        "K+": (109, 9),
        "p": "34 +12 -1.5",
        "Xi-": (3.3, 0.3),
        "d": (0.098, 0.018),
        "He4": "<2.3e-6",
    }
    data = hrgx.from_yields(table, feed_down="strong+em")
    return _call_ignoring_fit_warnings(hrgx.fit, data, fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0})


@pytest.fixture(scope="session")
def nine_bin_scan():
    data = hrgx.open_dataset("star-auau").sel(energy=[19.6, 39], species=["pi+", "pi-", "K+", "K-", "p", "pbar"])
    return _call_ignoring_fit_warnings(hrgx.fit, data, fixed={"mu_Q": 0})


@pytest.fixture(scope="session")
def tied_fit():
    """Two collision systems in one fit. Pb-Pb has Omega in wider bins than the pions."""
    data = [hrgx.open_dataset("alice-ppb-5020"), hrgx.open_dataset("alice-pbpb-2760")]
    tie = {"tied": {"gamma_s": "1 - A * exp(-dnch_deta / B)"}, "priors": {"A": (0, 1), "B": (1, 100)}}
    return _call_ignoring_fit_warnings(hrgx.fit, data, shared=["T"], fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0}, **tie)


@pytest.fixture(scope="session")
def mixture():
    data, alternatives = hrgx.open_dataset("central").sel(energy=39), {"classical": {"statistics": "boltzmann"}}
    result = _call_ignoring_fit_warnings(hrgx.variants, data, alternatives, seed=1, steps=8, progress=False)
    return result.hrgx.average(weights="equal")


def _compute_linear_outputs(a, b):
    return {"cost $5 or $6": a + b, "_gap": a - b, r"$\bad{": a + 2 * b}


@pytest.fixture(scope="session")
def user_model_posterior():
    """A user model whose output names are neither species nor valid mathtext, and its posterior."""
    model = hrgx.Model(_compute_linear_outputs, {"a": (-5, 5), "b": (-5, 5)}, vectorized=True)
    data = hrgx.from_measurements({name: (value, 0.1) for name, value in _compute_linear_outputs(1.0, 2.0).items()})
    return model, _call_ignoring_fit_warnings(hrgx.calibrate, data, model, seed=1, steps=32, progress=False)


@pytest.fixture(scope="session")
def invalid_mathtext_model():
    bounds = {"x": (1, 2), "z": (1, 2)}
    return hrgx.Model(lambda x, z: {r"$\frac$ y": x + 2 * z, "w": x * x}, bounds, vectorized=True)


@pytest.fixture(scope="session")
def find_artists():
    """A function that returns the artists of an Axes whose gid or legend label is `name`."""
    return lambda ax, name: [artist for artist in ax.get_children() if name in (artist.get_gid(), artist.get_label())]


@pytest.fixture(scope="session")
def get_extents():
    """A function that returns (min x, max x, min y, max y) for each path of a collection."""
    return lambda collection: np.array(
        [
            [reduce(path.vertices[:, axis]) for axis in (0, 1) for reduce in (min, max)]
            for path in collection.get_paths()
        ]
    )


@pytest.fixture(scope="session")
def get_legend_labels():
    return lambda figure: [text.get_text() for text in figure.legends[0].get_texts()]
