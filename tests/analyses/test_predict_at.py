import numpy as np
import pytest
import xarray as xr

import hrgx


def test_yields_and_ratios_are_interpolated_between_energies(reference_curve, fitted_curve, tmp_path):
    species = ["K+", "pbar", "Omega-", "d", "K+ / pi+"]
    densities = reference_curve.gas.with_nuclei().densities(species, **reference_curve.compute_parameters(17.0))
    expected = densities.values * [*[reference_curve.compute_volume(17.0)] * 4, 1]
    actual = hrgx.predict_at(hrgx.save(fitted_curve, tmp_path / "curve.nc"), 17.0, species)
    assert (abs(actual.mean("draw") - expected) < actual.std("draw")).all()
    without_scatter = hrgx.predict_at(fitted_curve.drop_vars(["T_scatter", "mu_B_scatter"]), 17.0, species)
    assert (without_scatter.std("draw") < 0.12 * expected).all()


def test_extrapolated_yields_require_radius(reference_curve, fitted_curve):
    with pytest.raises(hrgx.InputError, match="give R="):
        hrgx.predict_at(fitted_curve, 2760, "pi+")
    assert hrgx.predict_at(fitted_curve, 2760, "pbar / p").mean() == pytest.approx(0.98, abs=0.01)
    density = float(reference_curve.gas.densities("pi+", **reference_curve.compute_parameters(2760)))
    assert hrgx.predict_at(fitted_curve, [2760], "pi+", R=10).mean() == pytest.approx(density * 4189, rel=0.03)
    by_volume, by_radius = (
        hrgx.predict_at(fitted_curve, 2760, "pi+", **size) for size in ({"volume": 4000 * np.pi / 3}, {"R": 10})
    )
    xr.testing.assert_allclose(by_volume, by_radius)


def test_prediction_ignores_order_and_choice_of_other_energies(fitted_curve):
    expected = hrgx.predict_at(fitted_curve, 17, "pi+")
    xr.testing.assert_allclose(hrgx.predict_at(fitted_curve.isel(energy=[3, 0, 4, 2, 1]), 17, "pi+"), expected)
    xr.testing.assert_allclose(hrgx.predict_at(fitted_curve, [100, 17], "pi+").sel(energy=17), expected)


def test_converted_curve_is_refused(fitted_curve):
    with pytest.raises(hrgx.InputError, match="T_lim"):
        hrgx.predict_at(fitted_curve.assign(T_lim=(fitted_curve["T_lim"] / 1000).assign_attrs(units="GeV")), 17, "p")


def test_lazy_sweep_gives_same_prediction_lazily(energy_sweep, fitted_curve):
    lazy = hrgx.predict_at(hrgx.freezeout_curve(energy_sweep.chunk(energy=1)), 9, "phi")
    assert lazy.chunks is not None
    xr.testing.assert_allclose(lazy.compute(), hrgx.predict_at(fitted_curve, 9, "phi"))


def test_user_model_is_predicted_from_its_curve(reference_curve, fast_sampling_options):
    model = hrgx.Model(lambda T, mu_B: {"x": T, "y": mu_B + T}, {"T": (0, 300), "mu_B": (0, 900)}, vectorized=True)
    energies, datasets = list(reference_curve.energies[1:]), []
    for energy in energies:
        outputs = model.function(**reference_curve.compute_parameters(energy))
        datasets.append(hrgx.from_measurements({name: (value, 2) for name, value in outputs.items()}))
    result = hrgx.calibrate(xr.concat(datasets, xr.DataArray(energies, dims="energy")), model, **fast_sampling_options)
    actual = hrgx.predict_at(hrgx.freezeout_curve(result, model=model), 17, "y", model=model)
    assert actual.mean() == pytest.approx(sum(reference_curve.compute_parameters(17).values()), abs=1)


def test_feed_down_and_model_error_follow_predict(central, fast_sampling_options):
    sweep = central.sel(energy=[7.7, 19.6, 39, 200]).calibrate(**fast_sampling_options)
    curve, names = hrgx.freezeout_curve(sweep), ["p", "pi+", "p / pi+", "phi"]
    actual, expected = hrgx.predict_at(curve, 39, names), hrgx.predict(sweep, names).sel(energy=39)
    assert actual["feed_down"].values.tolist() == expected["feed_down"].values.tolist()
    np.testing.assert_allclose(actual.median("draw"), expected.median(["walker", "draw"]), rtol=0.15)
    np.testing.assert_allclose(actual[2], actual[0] / actual[1])
    included, excluded = (hrgx.predict_at(curve, 39, "phi", R=6, model_error=flag) for flag in (True, False))
    assert (np.log(included / excluded) / curve["sigma_th"].sel(energy=39)).std() == pytest.approx(1, abs=0.06)
