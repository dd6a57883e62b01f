"""Minima on the boundary of a model's domain, against SciPy's minimiser with the constraint stated explicitly."""

import numpy as np
import pytest
import xarray as xr
from scipy import optimize

import hrgx

ERROR = 0.1


def compute_outputs(x, y, z):
    """The domain is the unit disc in (x, y)."""
    undefined = np.where(x * x + y * y < 1, 0, np.nan)
    return {"a": x + undefined, "b": y + z + undefined, "c": z + undefined}


MODEL = hrgx.Model(compute_outputs, dict.fromkeys("xyz", (-1.5, 1.5)), vectorized=True)


def build_data(values):
    return hrgx.from_measurements({name: (value, ERROR) for name, value in zip("abc", values, strict=True)})


def minimise_reference(table, fixed_x=None):
    """Return (x, y) of each bin and the common z, and chi2. `fixed_x` applies to the first bin."""

    def compute_chi2(point):
        x, y = point[:-1].reshape(-1, 2).T
        return ((np.column_stack([x, y + point[-1], 0 * x + point[-1]]) - table) ** 2).sum() / ERROR**2

    constraints = [{"type": "ineq", "fun": lambda point: 1 - (point[:-1].reshape(-1, 2) ** 2).sum(axis=1)}]
    if fixed_x is not None:
        constraints.append({"type": "eq", "fun": lambda point: point[0] - fixed_x})
    solution = optimize.minimize(compute_chi2, np.zeros(2 * len(table) + 1), constraints=constraints, tol=1e-10)
    return solution.x, solution.fun


@pytest.mark.parametrize("table", [[[0.9, 0.9, 0.1]], [[0.9, 0.9, 0.1], [-0.5, 1.1, 0], [0.2, 0.1, 0.2]]])
def test_minimum_and_profile_errors_on_curved_boundaries(table):
    data = xr.concat(map(build_data, table), xr.DataArray(["0-5", "5-10", "10-20"][: len(table)], dims="centrality"))
    best, (point, chi2) = hrgx.fit(data, MODEL, shared=["z"]), minimise_reference(table)
    assert best["chi2"].item() == pytest.approx(chi2, abs=2e-3)
    np.testing.assert_allclose(best["x"], point[:-1:2], atol=0.003)
    first = best.isel(centrality=0)
    for limit in (first["x"] - first["x_error_minus"], first["x"] + first["x_error_plus"]):
        assert minimise_reference(table, limit.item())[1] - chi2 == pytest.approx(1, abs=0.02)


def test_profile_scan_follows_the_boundary_and_is_nan_beyond_it():
    table, values = [[0.9, 0.9, 0.1]], [0.2, 0.9, 0.97, 1.1]
    profile = hrgx.profile(hrgx.fit(build_data(table[0]), MODEL), {"x": values}, model=MODEL)
    expected = [*(minimise_reference(table, x)[1] for x in values[:-1]), np.nan]
    np.testing.assert_allclose(profile["chi2"], expected, atol=0.01)


def test_error_that_the_boundary_cuts_short_is_noted():
    best = hrgx.fit(build_data([1.1, 0, 0]), MODEL, fixed={"y": 0})
    assert best["x_error_minus"].item() == pytest.approx(ERROR * (np.sqrt(2) - 1), rel=0.01)
    assert best["x_error_plus"] < 1e-3
    assert "cuts short the profile error of x" in best["notes"].item()


def test_fit_reaches_the_minimum_on_the_limit_of_pion_condensation(build_exact_yields):
    fixed = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
    data = build_exact_yields(T=140, gamma_q=1.6, gamma_s=1.9)
    data["value"] = data["value"] * xr.where(data["species"].isin(["pi+", "pi-"]), 1.2, 1)
    priors = {"gamma_q": (0.5, 2), "gamma_s": (0.3, 3)}
    best = data.hrgx.fit(priors=priors, fixed=fixed)
    pion_mass = hrgx.open_catalog()["mass"].sel(species="pi0").item()
    temperatures = best["T"].item() + np.array([-best["T_error_minus"], 0, best["T_error_plus"]])
    on_limit = {"T": temperatures, "gamma_q": np.exp(pion_mass / 2 / temperatures) - 1e-7}
    scan = {name: xr.DataArray(values, dims="point") for name, values in on_limit.items()}
    chi2 = data.hrgx.fit(priors={"gamma_s": (0.3, 3)}, fixed=fixed | scan)["chi2"]
    np.testing.assert_allclose(chi2 - best["chi2"], [1, 0, 1], atol=0.02)
