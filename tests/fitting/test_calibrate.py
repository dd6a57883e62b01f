import json

import numpy as np
import pint
import pytest
from scipy import stats

import hrgx

CONSTRAINTS = {"strangeness_neutral": True, "charge_to_baryon": 0.4}


def test_default_run_converges(posterior):
    assert posterior["converged"]
    assert posterior["T"].dims == ("walker", "draw")
    assert posterior["ess"].min() >= 4000
    assert posterior["r_hat"].max() < 1.01
    assert len(set(posterior["chain"].values)) == 4
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in posterior.values())


@pytest.mark.parametrize(
    "truth", [{"T": 70, "mu_B": 780, "mu_S": 110, "mu_Q": -12}, {"T": 156, "mu_B": 0, "mu_S": 0, "mu_Q": 0}]
)
@pytest.mark.parametrize("basis", ["yields", "pca"])
def test_known_truth_is_recovered_with_default_settings(build_exact_yields, truth, basis):
    result = build_exact_yields(**truth).calibrate(basis=basis, seed=2)
    assert result["converged"]
    assert ("R" in result) == (basis == "yields")
    for name, value in truth.items():
        assert abs(result[name].mean() - value) < 0.25 * result[name].std()


def test_constrained_posterior_equals_direct_integration(independent_central, get_total_error):
    data, gas = independent_central.sel(energy=11.5), hrgx.HRG(**CONSTRAINTS)
    result = data.calibrate(gas, basis="pca", fixed={"sigma_th": 0}, seed=1)
    grid = {"T": list(np.linspace(138, 168, 61)), "mu_B": list(np.linspace(235, 385, 61))}
    log_ratio = np.array(
        [
            np.log(
                float(data["value"].sel(species=name))
                / gas.densities(name, feed_down=data["feed_down"].sel(species=name).item(), **grid).values
            )
            for name in data["species"].values
        ]
    )
    # A fit of all ratios is equivalent to a fit of the log-yields with a free normalisation.
    weights = (data["value"].values / get_total_error(data)) ** 2
    chi2 = np.tensordot(weights, (log_ratio - np.average(log_ratio, axis=0, weights=weights)) ** 2, 1)
    density = np.exp(-chi2 / 2)
    solved = gas.densities("p", **grid)["mu_S"].values
    for name, values in zip(("T", "mu_B", "mu_S"), (*np.meshgrid(*grid.values(), indexing="ij"), solved), strict=True):
        mean = np.average(values, weights=density)
        sd = np.average((values - mean) ** 2, weights=density) ** 0.5
        assert float(result[name].mean()) == pytest.approx(mean, abs=0.05 * sd)
        assert float(result[name].std()) == pytest.approx(sd, rel=0.04)
    assert float(result["chi2"]) == pytest.approx(chi2.min(), abs=0.05)
    assert result["ndf"] == 7


def test_recorded_seed_reproduces_the_result(central, fast_sampling_options, monkeypatch):
    data = central.sel(energy=27)
    monkeypatch.setattr("secrets.randbits", lambda bits: 11)
    first = data.calibrate(**fast_sampling_options | {"seed": None})
    monkeypatch.undo()
    seed = json.loads(first["settings"].item())["seed"]
    assert first.identical(data.calibrate(**fast_sampling_options | {"seed": seed}))
    assert not first["T"].equals(data.calibrate(**fast_sampling_options | {"seed": seed + 1})["T"])


def test_charge_symmetric_data_fix_the_potentials_at_zero(fast_sampling_options):
    data = hrgx.open_dataset("alice-pbpb-5020").sel(centrality="10-20").drop_sel(species="(p + pbar)/2")
    result = data.calibrate(**fast_sampling_options)
    assert list(result["parameter"].values) == ["T", "R", "sigma_th", "volume"]
    assert "mu_B, mu_S, mu_Q fixed at 0" in repr(result.hrgx.summary())
    assert np.isfinite(result["predicted"].sel(datum="(K*0 + K*0bar)/2"))


def test_short_run_warns_of_non_convergence(central):
    with pytest.warns(hrgx.FitWarning, match="Not converged"):
        result = central.sel(energy=39).calibrate(walkers=32, draws=16, max_steps=64, seed=1)
    assert not result["converged"]
    assert "Not converged" in repr(result.hrgx.summary())


def test_fixed_step_count_from_the_prior_reaches_the_posterior(central, posterior):
    result = central.sel(energy=39).calibrate(
        walkers=100, burn_in=400, steps=200, start="prior", ess=1000, seed=1, progress=False
    )
    assert result["T"].shape == (100, 200)
    assert result["burn_in_step"][-1] == 400
    assert result["burn_in_chi2"][:, 0].median() > 10 * result["burn_in_chi2"][:, -1].median()
    assert float(result["T"].mean()) == pytest.approx(float(posterior["T"].mean()), abs=0.4)


def test_notes_report_poor_fit_truncation_and_unconstrained_parameters(central, posterior, fast_sampling_options):
    assert posterior["notes"] == ""
    notes = (
        central.sel(energy=2760)
        .calibrate(likelihood="gaussian", priors={"mu_B": (0, 450), "mu_Q": (-2, 2)}, **fast_sampling_options)["notes"]
        .item()
    )
    assert "Poor fit" in notes
    assert "leans on a bound of the prior: mu_B (0)" in notes
    assert "hardly narrow the prior of mu_Q" in notes


def test_log_prob_with_sigma_m_includes_the_determinant(central, fast_sampling_options, get_total_error):
    data = central.sel(energy=62.4)
    result = data.calibrate(likelihood="gaussian", priors={"sigma_m": (0.001, 0.4)}, **fast_sampling_options)
    result = result.isel(walker=[0], draw=[0])
    error = np.hypot(get_total_error(data), result["sigma_m"].item() * data["value"].values)
    log_likelihood = stats.norm.logpdf(data["value"].values, result.hrgx.predict().values.ravel(), error).sum()
    log_prior = -np.log(np.prod([190, 2000, 600, 200, result["R"].item() * np.log(30 / 0.3), 0.399]))
    assert result["log_prob"].item() == pytest.approx(log_likelihood + log_prior, abs=1e-6)


def test_condensed_points_have_zero_probability(build_exact_yields, fast_sampling_options):
    data = build_exact_yields(T=140, gamma_q=1.6, gamma_s=1.9)
    result = data.calibrate(
        priors={"gamma_q": (1, 2.5), "gamma_s": (1, 3)},
        fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0},
        **fast_sampling_options,
    )
    condensation_gap = 134.98 - 2 * result["T"] * np.log(result["gamma_q"])
    assert 0 < condensation_gap.min() < 1


def test_quantities_are_converted(central):
    units = pint.get_application_registry()
    data = central.sel(energy=39)
    converted = data.hrgx.fit(priors={"T": (0.1 * units.GeV, 0.15 * units.GeV)}, fixed={"mu_Q": -0.003 * units.GeV})
    assert converted["T"] == pytest.approx(150)
    assert converted["chi2"] == pytest.approx(
        data.hrgx.fit(priors={"T": (100, 150)}, fixed={"mu_Q": -3})["chi2"].item()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"gamma_S": (0, 1)}}, "Unknown parameter 'gamma_S'.*gamma_s"),
        ({"priors": {"T": (180, 120)}}, "prior of T must be"),
        ({"priors": {"T": 150}}, "use fixed"),
        ({"priors": {"T": (120, 180)}, "fixed": {"T": 150}}, "both fixed and given a prior"),
        ({"priors": {"R": (-1, 5)}}, "R cannot be negative"),
        ({"priors": {"R": (1, 9)}, "basis": "pca"}, "do not depend on R"),
        ({"priors": {"T": {"5-10": (120, 180)}}}, "Unknown bin for T '5-10'"),
        ({"fixed": {"T": pint.Quantity(1, "fm")}}, "T was given in"),
        ({"fixed": {"mu_Q": 200}}, "no value anywhere.*boson condenses"),
        ({"fixed": {"mu_S": 0}, "model": hrgx.HRG(**CONSTRAINTS)}, "mu_S is solved"),
        ({"shared": ["Tch"]}, "Unknown shared parameter"),
        ({"basis": "ratios"}, "Unknown basis"),
        ({"model": "cross-ev"}, "model must be"),
        ({"walkers": 30}, "equal ensembles"),
        ({"seed": -1}, "seed must be"),
        ({"steps": 10**8}, "would need .* GB"),
    ],
)
def test_invalid_options_raise_input_error(central, options, message):
    with pytest.raises(hrgx.InputError, match=message):
        central.sel(energy=39).calibrate(**options)


def test_invalid_data_raise_input_error(central):
    data = central.sel(energy=39)
    is_unchanged = data["species"] != "K+"
    cases = {
        "K\\+ in 0-5 = -1 .* must be positive": data.assign(value=data["value"].where(is_unchanged, -1)),
        "K\\+ in 0-5 .* needs a positive, finite error": data.assign(sys=data["sys"].where(is_unchanged, 0)),
        "3 independent data cannot determine 5 parameters": data.isel(species=[0, 1, 2]),
        "feed-down of p is not stated": data.drop_vars("feed_down"),
        "species 'pi\\+' twice": data.isel(species=[0, *range(10)]),
        "both hold pi\\+": [data, data],
    }
    for message, invalid_data in cases.items():
        with pytest.raises(hrgx.InputError, match=message):
            hrgx.calibrate(invalid_data)
    with pytest.raises(hrgx.InputError, match="Xi-"):
        data.calibrate(hrgx.HRG(hrgx.open_catalog(max_mass=1200)))
