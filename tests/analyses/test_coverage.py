import dask
import pytest

import hrgx

SAMPLING_OPTIONS = {"walkers": 64, "ess": 100, "burn_in": 16, "steps": 32, "seed": 1}
FIT_OPTIONS = {"priors": {"T": (140, 170), "R": (5, 9)}, "fixed": {"mu_B": 100, "mu_S": 20, "mu_Q": 0}}
pytestmark = pytest.mark.filterwarnings("ignore:Check these fits")  # the chains are too short for the R-hat limit


@pytest.fixture(autouse=True)
def _use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize(("likelihood", "nuisance_names"), [("gaussian", []), ("log-normal", ["sigma_th"])])
def test_correct_likelihood_is_calibrated(central, likelihood, nuisance_names):
    options = FIT_OPTIONS | SAMPLING_OPTIONS | {"likelihood": likelihood}
    table = hrgx.coverage(central.sel(energy=39), simulations=12, **options)
    assert table["calibrated"]
    assert table["parameter"].values.tolist() == ["T", "R", *nuisance_names, "chi2"]
    assert abs((table["mean"] - table["truth"]) / table["sd"]).sel(parameter=["T", "R"]).max() < 4
    assert table["truth"].sel(parameter="T").std() > 5


def test_understated_errors_are_detected_lazily():
    model = hrgx.Model(lambda x: {"a": x, "b": 2 * x}, {"x": (0, 50)}, vectorized=True)
    data = hrgx.from_measurements({"a": (1, 0.3), "b": (2, 0.5)}).chunk()
    table = hrgx.coverage(data, model, simulations=10, scatter=6, **SAMPLING_OPTIONS)
    assert table["rank"].chunks is not None
    table = table.compute()
    assert not table["calibrated"]
    assert table["coverage"].sel(parameter="x", level=95) < table["coverage_band"].sel(level=95, end="lower")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"simulations": 3}, "from 10"), ({"errors": "poisson"}, "kind of errors"), ({"prior": {}}, "Unknown option")],
)
def test_invalid_options_are_rejected(central, options, message):
    with pytest.raises(hrgx.InputError, match=message):
        hrgx.coverage(central.sel(energy=39), **options)
