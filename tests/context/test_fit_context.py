import numpy as np
import pytest
import xarray as xr

import hrgx

ZERO_POTENTIALS = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}


def test_correlated_errors_do_not_bias_the_yields():
    gas = hrgx.HRG(interaction="cross-ev")
    radii = dict(zip(gas.interaction_parameters, [0.1, 0.45, 0.4, 0.4, 0.35, 0.15, 0.25, 0.3], strict=True))
    data = hrgx.open_dataset("alice-pbpb-2760-nine-bins").isel(centrality=slice(5)).hrgx.correlate()
    data["stat"][:] = 0
    truth = gas.densities(list(data["species"].values), T=155, **radii) * xr.DataArray(
        [7000, 5600, 4000, 2500, 1600], dims="centrality"
    )
    truth, relative_error = truth.transpose(*data["value"].dims), (data["sys"] / data["value"]).values
    correlation = (
        data["correlation"].transpose("centrality", "species", "centrality2", "species2").values.reshape(55, 55)
    )
    noise = np.random.default_rng(0).multivariate_normal(np.zeros(55), correlation, 60).reshape(60, 5, 11)
    value = truth * xr.DataArray(1 + relative_error * noise, dims=("trial", "centrality", "species"))
    # As in real tables, each error is a fraction of the measured value.
    best = data.assign(value=value, sys=value * xr.DataArray(relative_error, dims=truth.dims)).hrgx.fit(
        gas, fixed=ZERO_POTENTIALS | radii
    )
    assert (best["predicted"].values / truth.values.ravel()).mean() == pytest.approx(1, abs=0.01)
