import numpy as np
import pytest
import xarray as xr
from scipy import stats

import hrgx


def fit_without_species(data, species, **options):
    return hrgx.fit(data.assign(fitted=data["fitted"] & ~data["species"].isin(species)), **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"basis": "pca"}, {"model": hrgx.HRG(strangeness_neutral=True)}, {"fixed": {"sigma_m": 0.1}}],
    ids=["yields", "pca", "constrained", "sigma_m"],
)
def test_delta_chi2_pull_and_shifts_match_explicit_refit(central, options):
    data, groups = central.sel(energy=19.6), {"K+": ["K+"], "protons": ["p", "pbar"]}
    best = hrgx.fit(data, **options)
    table = hrgx.leave_one_out(best, groups)
    for group, members in groups.items():
        refit, row = fit_without_species(data, members, **options), table.sel(species=group)
        assert row["ndf"] == len(members)
        assert row["delta_chi2"] == pytest.approx(float(best["chi2"] - refit["chi2"]), abs=1e-3)
        assert 2 * stats.norm.sf(abs(row["pull"])) == pytest.approx(stats.chi2.sf(row["delta_chi2"], len(members)))
        for name in ("T", "mu_B", "mu_S"):
            assert abs(row[f"{name}_shift"] - (best[name] - refit[name])) < 0.01 * best[f"{name}_error"]


@pytest.mark.parametrize(
    ("name", "basis", "is_correlated"),
    [("alice-pbpb-2760", "yields", False), ("alice-pbpb-2760-nine-bins", "pca", True)],
)
def test_wide_bins_and_correlated_errors_match_explicit_refit(name, basis, is_correlated):
    data = hrgx.open_dataset(name)
    data = data.isel(centrality=(data["centrality_high"] <= 20).values)
    data = hrgx.correlate(data) if is_correlated else data
    best, refit = hrgx.fit(data, basis=basis), fit_without_species(data, ["Lambda"], basis=basis)
    row = hrgx.leave_one_out(best, "Lambda").squeeze("species")
    assert row["delta_chi2"] == pytest.approx(float(best["chi2"] - refit["chi2"]), abs=1e-2)
    np.testing.assert_allclose(row["T_shift"], best["T"] - refit["T"], atol=0.02)


def test_pull_of_user_model_is_deleted_residual():
    model = hrgx.Model(lambda level: dict.fromkeys("abc", level), {"level": (-9, 9)}, vectorized=True)
    best = hrgx.fit(hrgx.from_measurements({"a": (1, 0.5), "b": (1.2, 0.5), "c": (-1, 0.5)}), model)
    row = hrgx.leave_one_out(best, model=model).sel(species="c")
    assert row["pull"] == pytest.approx((-1 - 1.1) / (0.5 * 1.5**0.5), abs=1e-3)
    assert row["level_shift"] == pytest.approx(0.4 - 1.1, abs=1e-3)


def test_free_sigma_m_does_not_mask_outlier(build_exact_yields):
    data = build_exact_yields(T=155, mu_B=100, mu_S=20)
    data["value"] = data["value"].where(data["species"] != "K+", data["value"] * 1.6)
    pull = hrgx.leave_one_out(hrgx.fit(data, likelihood="gaussian", priors={"sigma_m": (0, 0.5)}))["pull"]
    assert pull.sel(species="K+") > 5
    assert abs(pull.drop_sel(species="K+")).max() < 3


def test_posterior_is_refitted_without_its_model_error(central, posterior):
    expected = hrgx.leave_one_out(hrgx.fit(central.sel(energy=39)), "p")
    xr.testing.assert_allclose(hrgx.leave_one_out(posterior, "p")["delta_chi2"], expected["delta_chi2"], atol=1e-3)


def test_undetermined_values_are_nan_with_note(build_exact_yields):
    data = build_exact_yields(species=["pi+", "p", "pbar"], T=150, mu_B=200)
    table = hrgx.leave_one_out(hrgx.fit(data, fixed={"mu_Q": 0, "mu_S": 0}))
    assert table["pull"].isnull().all()
    assert table["T_shift"].isnull().all()
    assert "do not determine T" in table["notes"].sel(species="p").item()


def test_protons_have_most_negative_pulls_at_lhc():
    data = hrgx.open_dataset("alice-pbpb-2760-nine-bins").isel(centrality=0)
    table = hrgx.leave_one_out(hrgx.fit(data, likelihood="gaussian"))
    assert set(table["pull"].to_series().nsmallest(2).index) == {"p", "pbar"}
    assert table["pull"].sel(species="p") < -3


def test_sweep_stays_lazy_and_unknown_species_is_rejected(central):
    best = hrgx.fit(central.sel(energy=[7.7, 200]))
    lazy = hrgx.leave_one_out(best.chunk(energy=1), ["p"])
    assert lazy["pull"].chunks is not None
    xr.testing.assert_allclose(lazy["T_shift"].compute(), hrgx.leave_one_out(best, ["p"])["T_shift"])
    with pytest.raises(hrgx.InputError, match="Unknown fitted species 'phi'"):
        hrgx.leave_one_out(best, ["phi"])
