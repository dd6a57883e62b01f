from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

import hrgx
from hrgx import Emulator, InputError, Training
from hrgx.fitting.emulated import emulate_fit, find_posterior_box
from hrgx.response import Response, UncertainResponse
from hrgx.sweeps.sweep import Sweep

DATA = hrgx.open_dataset("central").sel(energy=39, species=["pi+", "K+", "K-", "p", "pbar"])
BOX = {"T": (130, 190), "mu_B": (0, 250), "mu_S": (-30, 80)}
FIXED = {"mu_Q": -3}


def build_context(data, model=None, fixed=FIXED, **options):
    return Sweep.from_data(data, model, fixed, **options).fits[0]


def build_emulated_context(option, *arguments, **options):
    context = build_context(*arguments, **options)
    return emulate_fit(context, context.find_modes(1), option, 1)


@pytest.fixture(scope="module")
def emulator():
    return Emulator.train(hrgx.design(hrgx.HRG(), BOX, outputs=DATA, fixed=FIXED, points=70, seed=1))


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_emulated_and_exact_posteriors_agree_within_a_tenth_of_a_sigma(emulator, basis):
    options = {"basis": basis, "fixed": FIXED, "priors": BOX if basis == "pca" else None}
    exact = DATA.calibrate(seed=1, **options)
    emulated = DATA.calibrate(seed=2, emulator=emulator if basis == "pca" else Training(80, 20), **options)
    for name in BOX:
        assert abs(emulated[name].mean() - exact[name].mean()) < 0.1 * exact[name].std()
        assert abs(emulated[name].std() / exact[name].std() - 1) < 0.1
    assert "held-out points" in emulated["notes"].item()


@dataclass
class NoisyResponse(UncertainResponse):
    """A response with the relative errors `covariance_factor @ unit normals`. Each call draws them from `rng`."""

    response: Response
    covariance_factor: np.ndarray
    rng: np.random.Generator

    inputs = property(lambda self: self.response.inputs)

    def __call__(self, points):
        values = self.response(points)
        return values * (1 + self.rng.standard_normal(values.shape) @ self.covariance_factor.T)

    def distribution(self, points):
        values = self.response(points)
        return values, values[:, :, None] * (self.covariance_factor @ self.covariance_factor.T) * values[:, None]


@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_propagated_covariance_matches_monte_carlo(basis):
    yields = {"pi+": (180, 2), "K+ + K-": (57, 0.5), "p": (26, 0.3), "pbar": (8.5, 0.1), "K+ / pi+": (0.17, 0.002)}
    data = hrgx.from_yields(yields, feed_down="weak")
    context, rng = build_context(data, basis=basis), np.random.default_rng(1)
    noisy_response = NoisyResponse(context.plan.blocks[0].predictor.response, rng.normal(0, 0.005, (5, 5)), rng)
    block = replace(context, responses=(noisy_response,)).problem.blocks[0]
    theta = np.array([[160, 105, 25, 6.2]])[:, : len(context.plan.keys)]
    likelihood = block.likelihood
    repeated = theta.repeat(40_000, axis=0)
    residual_draws, _ = likelihood.compute_residuals(repeated, block.predictor(repeated))
    total_covariance, mean = np.cov(residual_draws.T) + np.eye(likelihood.rank), residual_draws.mean(axis=0)
    residuals, log_determinant = block.compute_residuals(theta)
    assert log_determinant[0] > 2
    assert log_determinant[0] == pytest.approx(np.linalg.slogdet(total_covariance)[1], abs=0.04)
    assert (residuals**2).sum() == pytest.approx(mean @ np.linalg.solve(total_covariance, mean), rel=0.03)


def test_design_spans_user_priors_or_six_standard_deviations():
    context, _, _ = build_emulated_context(Training(50, 10), DATA, priors={"T": (125, 195)})
    best, box = DATA.hrgx.fit(fixed=FIXED), context.responses[0].emulator.default_priors
    assert (box["T"].low, box["T"].high) == (125, 195)
    for bound, sign in ((box["mu_B"].low, -1), (box["mu_B"].high, 1)):
        assert (bound - best["mu_B"]) / best["mu_B_error"] == pytest.approx(6 * sign, rel=0.05)
    assert context.responses[0].emulator.fixed == {"mu_Q": -3, "gamma_s": 1, "gamma_q": 1}


def test_design_covers_a_heavy_tail():
    model = hrgx.Model(lambda x: {"y": np.arctan(x)}, {"x": stats.cauchy(0, 1e3)}, vectorized=True)
    context = build_context(hrgx.from_measurements({"y": (0, 0.3)}), model, None)
    modes = context.find_modes(1)
    low, high = find_posterior_box(context.problem, modes[0].select_rows(0), np.array([True]))
    assert min(-low, high) > np.tan(4 * 0.3) > 6 * 0.3


def test_cross_ev_yields_and_lattice_data_are_emulated_jointly():
    yields = hrgx.open_dataset("alice-pbpb-2760-nine-bins").isel(centrality=[0, 5])
    lattice = hrgx.open_dataset("lattice-wuppertal-budapest").sel(observable=["pressure"], temperature=[130, 140, 150])
    gas = hrgx.HRG(interaction="cross-ev", groups={"M": ["mesons"], "B": ["rest"]})
    options = {"priors": {"T": (140, 170), "r_M": (0, 0.4), "r_B": (0, 0.4)}}
    options["fixed"] = dict.fromkeys(["mu_B", "mu_S", "mu_Q"], 0)
    context, modes, notes = build_emulated_context(Training(80, 20, 0.99999), [yields, lattice], gas, **options)
    exact = build_context([yields, lattice], gas, **options)
    exact_modes = exact.find_modes(1)
    assert len(notes) == 2
    assert context.responses[0].emulator.inputs == ("T", "r_M", "r_B")
    assert modes[0].cost[0, 0] == pytest.approx(exact_modes[0].cost[0, 0], abs=0.5)
    best = exact.get_best_theta(exact_modes)
    for emulated_block, block in zip(context.problem.blocks, exact.problem.blocks, strict=True):
        np.testing.assert_allclose(emulated_block.predictor(best), block.predictor(best), rtol=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": BOX | {"T": (120, 190)}}, "covers T from 130 to 190"),
        ({"fixed": {"mu_Q": 0}}, "trained at mu_Q = -3"),
        ({"priors": BOX | {"gamma_s": (0.5, 1)}}, "trained at gamma_s = 1"),
        ({"model": hrgx.HRG(statistics="boltzmann")}, "another model"),
        ({"model": hrgx.HRG(charge_to_baryon=0.4), "fixed": None}, "with the parameters"),
        ({"data": DATA.hrgx.with_feed_down("none", overwrite=True)}, r"No emulator gives K\+ \[none\]"),
    ],
)
def test_incompatible_emulator_raises_input_error(emulator, options, message):
    with pytest.raises(InputError, match=message):
        build_emulated_context(emulator, **{"data": DATA, "priors": BOX} | options)


def test_emulator_less_precise_than_the_data_raises_input_error():
    precise = DATA.assign(stat=DATA["stat"] / 10, sys=DATA["sys"] / 10)
    with pytest.raises(InputError, match="less precise than central"):
        precise.calibrate(priors=BOX, fixed=FIXED, emulator=Training(40, 10, 0.9), seed=1)


def test_table_emulator_gives_the_posterior_of_its_function():
    x = np.linspace(0, 2, 30)
    table = Emulator.train(hrgx.design_from_table({"x": x, "u": 1 + 2 * x, "v": -x}, ["x"]))
    data = hrgx.from_measurements({"u": (3.1, 0.2), "v": (-0.95, 0.1)})
    result = hrgx.calibrate(data, table, seed=1, ess=2000)
    assert result["x"].mean() == pytest.approx(1.0, abs=0.007)
    assert result["x"].std() == pytest.approx(0.1 / 2**0.5, rel=0.07)
    with pytest.raises(InputError, match="does not extrapolate"):
        hrgx.calibrate(data, table, priors={"x": (0, 3)})
