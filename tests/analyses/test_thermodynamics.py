import numpy as np
import pytest
import xarray as xr

import hrgx

POINT_NAMES = ("T", "mu_B", "mu_S", "mu_Q")


def test_every_draw_has_the_thermodynamics_of_its_parameters(eager_posterior):
    result = eager_posterior.isel(draw=slice(4))
    actual = result.hrgx.thermodynamics()
    expected = hrgx.HRG().thermodynamics(**{name: result[name] for name in POINT_NAMES})
    assert list(actual) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-6, atol=1e-12)
        assert actual[name].attrs == values.attrs
    lazy = result.chunk(energy=1).hrgx.thermodynamics()
    assert lazy["pressure"].chunks
    xr.testing.assert_allclose(lazy.compute(), actual)


def test_interacting_gas_satisfies_euler_relation(central):
    gas = hrgx.HRG(interaction="diagonal-ev", groups={"M": ["mesons"], "B": ["rest"]}, strangeness_neutral=True)
    fit = central.sel(energy=7.7).hrgx.fit(gas, fixed={"r_M": 0.1, "r_B": 0.3})
    table = fit.hrgx.thermodynamics()
    chemical = fit["mu_B"] * table["baryon_density"] + fit["mu_Q"] * table["charge_density"]
    assert table["energy_density"] + table["pressure"] == pytest.approx(
        (fit["T"] * table["entropy_density"] + chemical).item()
    )
    expected = gas.densities(
        "net-baryon", r_M=0.1, r_B=0.3, **{name: fit[name].item() for name in ("T", "mu_B", "mu_Q")}
    )
    assert table["baryon_density"] == pytest.approx(expected.item(), rel=1e-6)


def test_each_bin_and_freezeout_has_its_own_value_and_error():
    fit = hrgx.open_dataset("alice-pbpb-5020").drop_sel(species="K0S").isel(centrality=[0, 4]).hrgx.fit(sequential=True)
    table = fit.hrgx.thermodynamics(with_error=True)
    expected = hrgx.HRG().thermodynamics(T=fit["T"], errors="nan")
    assert table["pressure"].dims == ("centrality", "freezeout")
    np.testing.assert_allclose(table["energy_density"], expected["energy_density"], rtol=1e-6)
    # At zero potentials, dP = s dT.
    np.testing.assert_allclose(table["pressure_error"], expected["entropy_density"] * fit["T_error"], rtol=1e-3)


def test_user_model_is_refused(regression_posteriors):
    with pytest.raises(hrgx.InputError, match="your own model"):
        regression_posteriors["line"].hrgx.thermodynamics()


def test_partial_equilibrium_gives_the_state_at_kinetic_freezeout(central):
    gas = hrgx.HRG(partial_equilibrium=True)
    fit = central.sel(energy=39).hrgx.fit(gas, fixed={"T_kin": 120})
    expected = gas.thermodynamics(T_kin=120, **{name: fit[name].item() for name in POINT_NAMES})
    actual = fit.hrgx.thermodynamics()
    assert list(actual) == list(expected)
    assert actual["energy_density"] == pytest.approx(expected["energy_density"].item())
