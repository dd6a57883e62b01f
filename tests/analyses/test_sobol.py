import dask
import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx import InputError

DATA = hrgx.open_dataset("central").sel(energy=[7.7, 200], species=["pi+", "pi-", "K+", "K-", "p", "pbar"])
PRIORS = {"T": (140, 160), "mu_B": (50, 300), "mu_S": (0, 60), "mu_Q": (-10, 10)}


def evaluate_ishigami(x, y, z):
    return {"f": np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x), "constant": 3.0}


def test_ishigami_function_has_analytic_indices():
    model = hrgx.Model(evaluate_ishigami, dict.fromkeys("xyz", (-np.pi, np.pi)), vectorized=True)
    indices = hrgx.sobol(model, samples=4096, second_order=True, seed=0)
    x_variance, y_variance, xz_variance = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    actual, variance = indices.sel(observable="f"), x_variance + y_variance + xz_variance
    np.testing.assert_allclose(actual["first"], np.array([x_variance, y_variance, 0]) / variance, atol=0.01)
    np.testing.assert_allclose(
        actual["total"], np.array([x_variance + xz_variance, y_variance, xz_variance]) / variance, atol=0.01
    )
    assert actual["second"].sel(parameter="z", parameter2="x") == pytest.approx(xz_variance / variance, abs=0.02)
    assert ((actual["total_error"] > 0.005) & (actual["total_error"] < 0.06)).all()
    assert (indices["total"].sel(observable="constant") == 0).all()
    xr.testing.assert_identical(*(hrgx.sobol(model, samples=16, seed=0) for _ in range(2)))


def test_log_ratio_indices_at_fixed_temperature_follow_from_charge_differences():
    gas, data = hrgx.HRG(statistics="boltzmann"), DATA.sel(energy=7.7).hrgx.with_feed_down("none", overwrite=True)
    potentials = {name: PRIORS[name] for name in ("mu_B", "mu_S", "mu_Q")}
    indices = data.hrgx.sobol(gas, of="log-ratios", priors=potentials, fixed={"T": 150}, seed=1)
    variances = (np.array([1, 1, 2]) * [250, 60, 20]) ** 2
    np.testing.assert_allclose(indices["total"].sel(ratio="K+ / pbar"), variances / variances.sum(), atol=0.005)
    assert indices.hrgx.independent_ratios()["ratio"].sel(parameter="mu_Q", place=1) == "pi+ / pi-"


def test_radius_varies_only_with_explicit_prior():
    fixed_radius = DATA.hrgx.sobol(priors=PRIORS, samples=64, seed=1)
    assert fixed_radius["parameter"].values.tolist() == list(PRIORS)
    free_radius = DATA.hrgx.sobol(priors=PRIORS | {"R": (2, 10)}, samples=64, seed=1)
    assert (free_radius["total"].sel(datum="pi+").idxmax("parameter") == "R").all()


def test_lazy_sweep_defers_computation_and_matches_eager_sweep():
    options = {"of": "ratios", "priors": PRIORS, "samples": 32, "seed": 2}
    lazy = DATA.chunk(energy=1).hrgx.sobol(**options)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("The lazy indices were computed.")):
        lazy_ratios = lazy.hrgx.independent_ratios()
    eager = DATA.hrgx.sobol(**options)
    np.testing.assert_array_equal(lazy["total"], eager["total"])
    np.testing.assert_array_equal(lazy_ratios["ratio"], eager.hrgx.independent_ratios()["ratio"])


def test_posterior_parameters_vary_over_central_99_percent_intervals():
    data = DATA.sel(energy=200)
    result = data.calibrate(hrgx.HRG(strangeness_neutral=True), basis="pca", seed=1, ess=300, walkers=64)
    intervals = {name: tuple(result[name].quantile([0.005, 0.995]).values) for name in ("T", "mu_B", "mu_Q")}
    options = {"of": "components", "samples": 64, "seed": 1}
    for overrides in ({}, {"T": (100, 170)}):
        expected = data.hrgx.sobol(hrgx.HRG(strangeness_neutral=True), priors=intervals | overrides, **options)
        np.testing.assert_allclose(
            result.hrgx.sobol(priors=overrides, **options)["total"], expected["total"], atol=1e-8
        )
    with pytest.raises(InputError, match="free parameter 'mu_S'"):
        result.hrgx.sobol(priors={"mu_S": (0, 1)})


def test_lattice_pressure_is_most_sensitive_to_light_meson_radius():
    lattice = hrgx.open_dataset("lattice-wuppertal-budapest").sel(observable=["pressure"], temperature=slice(110, 150))
    total = lattice.hrgx.sobol(hrgx.HRG(interaction="cross-ev"), samples=64, seed=1)["total"]
    assert (total.idxmax("parameter") == "r_M").all()
    assert total.sel(parameter="r_BS3").max() < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 1000}, "power of two"),
        ({"of": "ratio"}, "Choose from"),
        ({"priors": PRIORS | {"mu_Q": (0, 200)}, "samples": 16}, "no value in"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        DATA.hrgx.sobol(**options)
