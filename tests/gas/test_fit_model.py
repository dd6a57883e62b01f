"""The optional models in fits: injected parameters are recovered, stored, and used again for predictions."""

import numpy as np
import pytest

import hrgx
from hrgx import HRG, InputError
from hrgx.data.observations import Datum

LIGHT = ["pi+", "K+", "p", "Lambda", "Xi-"]
ZERO_POTENTIALS = {"mu_B": 0, "mu_S": 0, "mu_Q": 0}


def simulate_yields(gas, species, volume, **point):
    values = volume * gas.densities(species, **point).values
    yields = {name: (value, 0.02 * value) for name, value in zip(species, values, strict=True)}
    return hrgx.from_yields(yields, feed_down="strong+em")


def save_and_reopen(result, directory):
    hrgx.save(result, directory / "result.nc")
    return hrgx.open_dataset(directory / "result.nc")


def test_resonances_determine_T_kin(tmp_path):
    gas, point = HRG(partial_equilibrium=True, frozen_width=10), {"T": 156, "T_kin": 110}
    data = simulate_yields(gas, [*LIGHT, "K*0", "rho0"], 4000, **point)
    data["fitted"] = data["fitted"] & ~data["species"].isin(["K*0", "rho0"])
    best = save_and_reopen(data.hrgx.fit(gas, fixed=ZERO_POTENTIALS), tmp_path)
    expected = gas.densities("Delta++", **point)
    assert best["fitted"].all()
    assert best["T_kin"].item() == pytest.approx(110, abs=0.05)
    assert best["expansion"].item() == pytest.approx(expected["expansion"].item(), rel=1e-3)
    assert best.hrgx.predict("Delta++").item() == pytest.approx(4000 * expected.item(), rel=1e-3)


def test_only_new_measurements_of_short_lived_resonances_become_fitted():
    names = ["rho0", "rho0 / pi+", "K*0 / K+", "phi", "d", "not a hadron"]
    data = [Datum(name, "0-20", fitted=False) for name in names]
    assert [datum.name for datum in HRG(partial_equilibrium=True).select_fitted(data) if datum.fitted] == [
        "rho0",
        "K*0 / K+",
    ]
    assert HRG().select_fitted(data) == tuple(data)


def test_number_of_charm_pairs_is_a_fit_parameter(tmp_path):
    gas, point = HRG(ensemble="canonical", conserved="C").with_charm(), {"T": 156, "R": 5, "N_cc": 0.8}
    data = simulate_yields(gas, [*LIGHT, "D0"], 4 / 3 * np.pi * 125, **point)
    best = save_and_reopen(data.hrgx.fit(gas, priors={"N_cc": (0.05, 20)}, fixed=ZERO_POTENTIALS), tmp_path)
    expected = gas.densities("J/psi", **point)
    assert best["N_cc"].item() == pytest.approx(0.8, rel=1e-3)
    assert best["gamma_c"].item() == pytest.approx(expected["gamma_c"].item(), rel=1e-3)
    assert best.hrgx.predict("J/psi").item() == pytest.approx(best["volume"].item() * expected.item(), rel=2e-3)
    with pytest.raises(InputError, match="gamma_c is solved"):
        data.hrgx.fit(gas, fixed={"N_cc": 1, "gamma_c": 3})


def test_lattice_and_yields_share_k_piN():
    gas = HRG(phase_shifts="pi-N", partial_equilibrium=True)
    yields = simulate_yields(gas, LIGHT, 4000, T=156, T_kin=120, k_piN=1.3)
    lattice = hrgx.open_dataset("lattice-hotqcd").sel(observable=["chi11BQ"], temperature=[150])
    lattice["value"].values[:] = HRG(phase_shifts="pi-N").susceptibilities("chi11BQ", T=150, k_piN=1.3)["chi11BQ"]
    best = hrgx.fit([yields, lattice], gas, priors={"k_piN": (0, 3)}, fixed=ZERO_POTENTIALS | {"T_kin": 120})
    assert best["k_piN"].item() == pytest.approx(1.3, abs=2e-3)
    assert best["chi2"].item() < 1e-3
