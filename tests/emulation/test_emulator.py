import numpy as np
import pytest
import xarray as xr

import hrgx
from hrgx import Emulator, InputError


def test_predictions_are_accurate_inside_box_and_undefined_outside(smooth_model, smooth_emulator):
    assert smooth_emulator.dataset["logarithmic"].values.tolist() == [True, False, True, False]
    predicted = smooth_emulator.predict(x=[1.2, 1.9], y=0.3)["value"]
    np.testing.assert_allclose(predicted, smooth_model(np.array([[1.2, 0.3], [1.9, 0.3]])), rtol=1e-3)
    points = np.array([[1.2, 0.3], [2.01, 0.3], [np.nan, 0]])
    for values in (smooth_emulator(points), smooth_emulator.distribution(points)[0]):
        np.testing.assert_allclose(values, np.vstack([predicted[0], np.full((2, 4), np.nan)]), rtol=1e-8)
    for x in (2.01, np.nan):
        with pytest.raises(InputError, match="covers x from 1 to 2 and does not extrapolate"):
            smooth_emulator.predict(x=[1.5, x], y=0)


def test_covariance_includes_truncation_error(smooth_model):
    emulator = Emulator.train(hrgx.design(smooth_model, points=150, seed=2), variance=0.9, log=False)
    assert emulator.dataset.sizes["process"] == 2
    points = hrgx.design(smooth_model, points=2000, seed=3)["inputs"].values
    mean, covariance = emulator.distribution(points)
    np.testing.assert_allclose(covariance.mean(axis=0), np.cov((mean - smooth_model(points)).T), rtol=0.4, atol=1e-12)


def test_save_and_open_round_trip(smooth_model, smooth_emulator, tmp_path):
    smooth_emulator.save(tmp_path / "emulator.nc")
    reopened = Emulator.open(tmp_path / "emulator.nc")
    xr.testing.assert_allclose(reopened.validation, smooth_emulator.validation)
    assert reopened.default_priors == smooth_model.default_priors
    hrgx.save(smooth_emulator.validation, tmp_path / "other.nc")
    for name in ("other.nc", "absent.nc"):
        with pytest.raises(InputError, match=name):
            Emulator.open(tmp_path / name)


def test_design_with_nan_or_too_many_points_is_rejected():
    model = hrgx.Model(lambda x: {"f": np.where(x < 0.9, x, np.nan)}, {"x": (0, 1)}, vectorized=True)
    with pytest.raises(InputError, match="no value at 3 of the 30 design points"):
        Emulator.train(hrgx.design(model, points=30))
    with pytest.raises(InputError, match=r"training points .* 6 to 2000"):
        Emulator.train(hrgx.design(model, points=10_000))


@pytest.mark.parametrize("emulator_source", ["trained in the fit", "passed by the user"])
def test_joint_calibration_with_lattice_block_that_has_no_inputs(
    build_exact_yields, fast_sampling_options, emulator_source
):
    """An ideal gas predicts lattice data without any parameter, so they add a constant to chi2."""
    gas, yields = hrgx.HRG(), build_exact_yields(species=["pi+", "K+", "p"], T=155)
    lattice = hrgx.open_dataset("lattice-wuppertal-budapest").sel(observable=["pressure"], temperature=slice(110, 150))
    priors, fixed = {"T": (135, 175)}, {"mu_B": 0, "mu_S": 0, "mu_Q": 0}
    emulator = hrgx.Training(20, 5)
    if emulator_source == "passed by the user":
        emulator = Emulator.train(hrgx.design(gas, priors, outputs=yields, fixed=fixed, points=25, seed=1))
    result = hrgx.calibrate(
        [yields, lattice], gas, priors=priors, fixed=fixed | {"sigma_th": 0}, emulator=emulator, **fast_sampling_options
    )
    assert "held-out points" in result["notes"].item()
    expected = hrgx.fit([yields, lattice], gas, priors=priors, fixed=fixed)
    assert result["best"].sel(parameter="T") == pytest.approx(155, abs=0.05)
    assert result["T"].std() == pytest.approx(float(expected["T_error"]), rel=0.2)
    assert result["chi2"] == pytest.approx(float(expected["chi2"]), abs=1e-2)


def test_open_reads_a_replaced_file_while_the_old_one_is_open(tmp_path):
    first, second = (
        hrgx.Emulator.train(hrgx.design_from_table({"x": (x := np.linspace(1, 2, 20)), "y": factor * x}, "x"))
        for factor in (1, 5)
    )
    first.save(path := tmp_path / "emulator.nc")
    with xr.open_dataset(path):
        second.save(path)
        assert hrgx.Emulator.open(path).predict(x=1.5)["value"].item() == pytest.approx(7.5, rel=1e-3)
