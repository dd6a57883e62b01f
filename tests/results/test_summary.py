from pathlib import Path

import numpy as np
import pytest

import hrgx


def test_summary_matches_the_draws_and_renders_as_a_table(central, fast_sampling_options):
    posterior = central.sel(energy=39).calibrate(fixed={"sigma_th": 0}, **fast_sampling_options)
    summary = posterior.hrgx.summary()
    row, draws = summary.sel(parameter="mu_B"), posterior["mu_B"].values
    assert row["mean"] == pytest.approx(draws.mean())
    assert row["upper"].sel(level=90) == pytest.approx(np.percentile(draws, 95))
    assert row["mean_chi2_ndf"] == pytest.approx((summary["chi2"].item() + 5) / 5, rel=0.05)
    assert "weak for p, pbar" in repr(summary)
    assert "<table" in summary._repr_html_()
    assert "mean" in repr(row)


def test_sweep_leads_with_one_row_per_fit(eager_posterior):
    header, *rows = repr(eager_posterior.hrgx.summary()).split("\n\n")[0].splitlines()
    assert "T (MeV)" in header
    assert [row.split()[0] for row in rows] == ["7.7", "39.0", "2760.0"]
    for row, draws in zip(rows, eager_posterior["T"].values, strict=True):
        assert f"{draws.mean():.1f} ± {draws.std(ddof=1):.1f}" in row
    assert eager_posterior.hrgx.summary()._repr_html_().count("<table") == 4


@pytest.mark.parametrize("drop", [False, True])
def test_selected_bin_has_its_own_chi2_and_parameters(drop):
    data = hrgx.open_dataset("star-auau").sel(energy=39).drop_sel(species="K0S").sel(centrality=["0-5", "10-20"])
    joint, expected = (item.hrgx.fit(likelihood="gaussian") for item in (data, data.isel(centrality=1)))
    table = joint.sel(centrality="10-20", drop=drop).hrgx.summary()
    for name in ("chi2", "ndf", "p_value"):
        assert table[name] == pytest.approx(expected[name].item(), rel=1e-3)
    assert set(table["parameter_bin"].values) == {"10-20"}
    assert f"chi2/ndf = {expected['chi2'].item():.2f}/{expected['ndf'].item():.0f}" in repr(table)


def test_selected_bin_of_a_format_1_result_labels_the_joint_chi2():
    result = hrgx.open_dataset(Path(__file__).parents[1] / "saved" / "format-1.nc")
    text = repr(result.sel(centrality="5-10").hrgx.summary())
    assert "(all bins together)" in text
    assert "T[0-5]" not in text


def test_summary_states_likelihood_and_errors(central, posterior):
    assert "log-normal, with the model's error sigma_th" in repr(posterior.hrgx.summary())
    data = central.sel(energy=39)
    cases = {
        "log-normal.\nSystematic errors have the built-in correlations": data.hrgx.fit(),
        "Gaussian.\nErrors are treated as independent.": data.hrgx.fit(likelihood="gaussian"),
        "log-normal.\nErrors are correlated as supplied": data.hrgx.correlate().hrgx.fit(),
    }
    for expected, fit in cases.items():
        assert f"Likelihood: {expected}" in repr(fit.hrgx.summary())


def test_summary_says_when_the_data_refute_independence():
    data = hrgx.open_dataset("central").sel(energy=2760)
    assert "far less than independent errors allow" in repr(data.hrgx.fit(likelihood="gaussian").hrgx.summary())


def test_measurements_other_than_yields_are_described_as_gaussian():
    model = hrgx.Model(lambda a: {"y": a, "z": a}, {"a": (-2, 4)}, vectorized=True)
    fit = hrgx.from_measurements({"y": (1, 0.3), "z": (1.2, 0.3)}).hrgx.fit(model)
    assert fit["a"] == pytest.approx(1.1, abs=1e-4)
    assert "Likelihood: Gaussian." in repr(fit.hrgx.summary())
