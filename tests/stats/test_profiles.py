"""Fits of many bins with a shared parameter."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr

import hrgx

OPTIONS = {"shared": ["T"], "fixed": {"mu_Q": 0}}


@pytest.fixture(scope="module")
def build_bins(build_exact_yields):
    template = build_exact_yields(T=155, mu_B=150, mu_S=30, centrality="0-1")
    template = template.drop_vars(["centrality", "centrality_low", "centrality_high"])

    def build_data(count):
        labels = xr.DataArray([f"{index / 2}-{index / 2 + 0.5}" for index in range(count)], dims="centrality")
        data = xr.concat([template] * count, labels)
        return data.assign(value=data["value"] * np.random.default_rng(0).lognormal(0, 0.05, data["value"].shape))

    return build_data


@pytest.mark.parametrize("likelihood", ["log-normal", "gaussian"])
def test_chi2_rises_by_one_at_the_profile_errors_of_a_large_fit(build_bins, likelihood):
    data, priors = build_bins(22), {"mu_B": {"0.0-0.5": (165, 400)}}  # which puts that parameter on its bound
    options = {"likelihood": likelihood, "priors": priors, "shared": ["T"]}
    best = data.hrgx.fit(fixed={"mu_Q": 0}, **options)
    for name, label in (("T", ""), ("R", "1.0-1.5"), ("mu_S", "0.0-0.5"), ("mu_B", "1.0-1.5")):
        row = best.sel(centrality=label) if label else best
        limits = [row[name].item() + sign * row[f"{name}_error_{x}"].item() for sign, x in ((-1, "minus"), (1, "plus"))]
        profile = hrgx.profile(best, {f"{name}[{label}]" if label else name: limits})
        np.testing.assert_allclose(profile["delta_chi2"], 1, atol=0.015)
    expected = data.isel(centrality=slice(1, 4)).hrgx.fit(
        likelihood=likelihood, fixed={"mu_Q": 0, "T": best["T"].item()}
    )
    np.testing.assert_allclose(best["chi2_by_bin"][1:4], expected["chi2_by_bin"], atol=1e-3)


def test_memory_of_ninety_bins_is_bounded(build_bins):
    data = build_bins(90)
    tracemalloc.start()
    try:
        best = data.hrgx.fit(**OPTIONS)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 300e6
    assert abs(best["T"] - 155) < 3 * best["T_error"]


def test_too_many_parameters_are_refused(build_bins):
    with pytest.raises(hrgx.InputError, match="650 free parameters; the limit is 600"):
        build_bins(130).hrgx.fit()
