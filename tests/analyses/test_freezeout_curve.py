import numpy as np
import pytest
import xarray as xr
from scipy.optimize import least_squares

import hrgx
from hrgx.analyses.curve_fit import fit_curve


def test_reference_curve_is_recovered(reference_curve, fitted_curve, energy_sweep):
    for name, expected in {"T_lim": 160, "b": 120, "c": 60, "d": 1300, "e": 0.28}.items():
        assert abs(fitted_curve[name].mean() - expected) < 0.7 * fitted_curve[name].std()
    for name, expected in reference_curve.compute_parameters(fitted_curve["curve_energy"]).items():
        band = fitted_curve[name]
        assert ((band.sel(quantile=0.16) < expected) & (expected < band.sel(quantile=0.84))).all()
    correlation = xr.corr(energy_sweep["T"], energy_sweep["mu_B"], ["walker", "draw"])
    np.testing.assert_allclose(fitted_curve["correlation"], correlation)
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in fitted_curve.data_vars.values())


def test_chi2_includes_correlation_and_sets_error_scale(energy_sweep):
    energies = energy_sweep["energy"].values
    scattered = energy_sweep.assign(T=energy_sweep["T"] + xr.DataArray([0, 6, -6, 5, -4], dims="energy"))
    draws = np.stack([scattered[name].values.reshape(len(energies), -1) for name in ("T", "mu_B")], axis=1)
    cholesky = np.linalg.cholesky([np.cov(pair) for pair in draws])

    def compute_residuals(coefficients):
        T_lim, E_half, width, d, e = coefficients
        T = T_lim / (1 + np.exp((np.log(E_half) - np.log(energies)) / width))
        predicted = np.column_stack([T, d / (1 + e * energies)])
        return np.linalg.solve(cholesky, (predicted - draws.mean(-1))[..., None]).ravel()

    solution = least_squares(compute_residuals, [160, 2, 0.4, 1300, 0.3], bounds=([0, 0.1, 0.1, 0, 0], np.inf))
    curve, expected = hrgx.freezeout_curve(scattered, "sigmoid"), 2 * solution.cost
    assert curve["chi2"] == pytest.approx(expected, rel=1e-3)
    assert curve["error_scale"] == pytest.approx((expected / 5) ** 0.5, rel=1e-3)


def test_repeated_energy_is_refused(energy_sweep):
    with pytest.raises(hrgx.InputError, match=r"7\.7 GeV twice"):
        hrgx.freezeout_curve(energy_sweep.isel(energy=[0, 1, 1, 2, 3]))


def test_scatter_matches_analytic_marginal_posterior():
    """With mu_B known, T is linear in its coefficients, which can then be integrated out."""
    energies, rng = np.geomspace(2.5, 200, 10), np.random.default_rng(1)
    mu_B, errors = 1300 / (1 + 0.28 * energies), np.linspace(1, 3, 10)
    design = np.vander((mu_B / 1000) ** 2, 3)
    T = design @ [-60, -120, 160] + rng.normal(0, np.hypot(errors, 4))
    covariance = np.array([np.diag([error, 1e-3 * value]) ** 2 for error, value in zip(errors, mu_B, strict=True)])
    draws, _, _ = fit_curve("polynomial", energies, 1, np.column_stack([T, mu_B]), covariance)
    grid, density = np.linspace(0, 20, 2001), []
    for scatter in grid:
        weights = 1 / np.hypot(errors, scatter)
        weighted = design * weights[:, None]
        likelihood = weights.prod() * np.exp(-np.linalg.lstsq(weighted, T * weights)[1][0] / 2)
        density.append(likelihood / np.linalg.det(weighted.T @ weighted) ** 0.5 / (1 + (scatter / 2) ** 2))
    levels = [0.16, 0.5, 0.84]
    expected = np.interp(levels, np.cumsum(density) / np.sum(density), grid)
    np.testing.assert_allclose(np.quantile(draws[:, -2], levels), expected, atol=0.1 * np.ptp(expected))


def test_band_and_predictions_include_scatter(reference_curve, fitted_curve):
    scattered = fitted_curve.assign(T_scatter=fitted_curve["T_scatter"] * 0 + 10)
    ratios = hrgx.predict_at(scattered, 50, "p / pi+")
    point = reference_curve.compute_parameters(50)
    low, high = reference_curve.gas.densities("p / pi+", T=point["T"] + np.array([-10, 10]), mu_B=point["mu_B"]).values
    assert ratios.std() == pytest.approx((high - low) / 2, rel=0.1)
    band = fitted_curve["T"].isel(curve_energy=-1)
    expected = np.hypot(fitted_curve["T_lim"].std(), fitted_curve["T_scatter"].quantile(0.16)).item()
    assert np.ptp(band.sel(quantile=[0.025, 0.975]).values) / 3.92 > expected


def test_too_few_energies_are_rejected(energy_sweep):
    with pytest.raises(hrgx.InputError, match="three energies"):
        hrgx.freezeout_curve(energy_sweep.isel(energy=[0, 1]))
    with pytest.raises(hrgx.InputError, match="along `energy`"):
        hrgx.freezeout_curve(energy_sweep.isel(energy=0))
