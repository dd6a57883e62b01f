import json
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.interpolate import PchipInterpolator
from scipy.special import kn

import hrgx
from hrgx import HRG, InputError
from hrgx.physics.definitions import HBAR_C

NUCLEONS_AND_PIONS = ("p", "pbar", "n", "nbar", "pi+", "pi-", "pi0")
MASSES = np.array([1080, 1130, 1210, 1260, 1400, 1900.0])
WAVES = pd.DataFrame(
    [(1.5, 1.5, 1, *row) for row in zip(MASSES, [0, 8, 70, 115, 150, 175], strict=True)]
    + [(1.5, 0.5, 0, *row) for row in zip(MASSES[::2], [0, -14, -25], strict=True)]
    + [(0.5, 0.5, 0, *row) for row in zip(MASSES, [0, 7, 10, 9, 16, 90], strict=True)],
    columns=["isospin", "spin", "orbital", "mass", "phase"],
)


def integrate_waves(waves, isospin, T, mu):
    """Return the density of one charge state by adaptive quadrature, with the Fermi gas as a Bessel series."""
    k, total = np.arange(1, 14), 0.0
    for (spin, _), wave in waves[waves.isospin == isospin].groupby(["spin", "orbital"]):
        slope = PchipInterpolator(wave.mass, np.radians(wave.phase)).derivative()

        def compute_integrand(mass, slope=slope):
            return slope(mass) * mass**2 * T * ((-1) ** (k + 1) / k * np.exp(k * mu / T) * kn(2, k * mass / T)).sum()

        integral = quad(
            compute_integrand, *wave.mass.iloc[[0, -1]], points=wave.mass, epsabs=0, epsrel=1e-10, limit=300
        )[0]
        total += (2 * spin + 1) / np.pi * integral / (2 * np.pi**2 * HBAR_C**3)
    return total


@pytest.mark.parametrize(("T", "mu_B", "mu_Q", "k_piN"), [(155, 300, -12, 1.3), (20, 850, 10, 0.7)])
def test_protons_match_quadrature_of_user_waves(select_catalog, T, mu_B, mu_Q, k_piN):
    gas = HRG(select_catalog(*NUCLEONS_AND_PIONS), phase_shifts=WAVES)
    origins = gas.origins("p", T=T, mu_B=mu_B, mu_Q=mu_Q, k_piN=k_piN)["density"]
    protons = {"Delta(piN)++": (1.5, 2, 1), "Delta(piN)+": (1.5, 1, 2 / 3), "Delta(piN)0": (1.5, 0, 1 / 3)}
    protons |= {"N(piN)+": (0.5, 1, 1 / 3), "N(piN)0": (0.5, 0, 2 / 3)}
    for parent, (isospin, charge, count) in protons.items():
        expected = k_piN * count * integrate_waves(WAVES, isospin, T, mu_B + charge * mu_Q)
        assert origins.sel(parent=parent) == pytest.approx(expected, rel=1e-7, abs=0)
    assert gas.densities("p", T=T, mu_B=mu_B, mu_Q=mu_Q, k_piN=k_piN) == pytest.approx(float(origins.sum()), rel=1e-9)


def test_builtin_waves_match_quadrature():
    waves = pd.read_csv(files("hrgx") / "catalogs" / "phase-shifts" / "pi-N.csv", comment="#")
    actual = HRG(phase_shifts="pi-N").origins("p", T=150, mu_B=200)["density"].sel(parent="Delta(piN)++")
    assert actual == pytest.approx(integrate_waves(waves, 1.5, 150, 200), rel=1e-7)


def test_resonances_are_not_produced_and_other_hadrons_are_unchanged():
    species, point = ["Delta++", "N(1520)0bar", "Lambda(1520)", "rho0", "p"], {"T": 155, "feed_down": "none"}
    with_waves, without = (
        HRG(widths="breit-wigner", phase_shifts=table).densities(species, **point) for table in ("pi-N", None)
    )
    np.testing.assert_allclose(with_waves, without * [0, 0, 1, 1, 1], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"interaction": "van-der-waals"}])
def test_densities_and_susceptibilities_are_derivatives_of_the_pressure(options):
    gas, point, mu_B = HRG(phase_shifts="pi-N", **options), {"T": 150, "k_piN": 1.4}, [299.9, 300, 300.1]
    pressure = gas.thermodynamics(mu_B=mu_B, **point)["pressure"].values
    density = gas.densities("net-baryon", mu_B=mu_B, **point).values
    assert density[1] == pytest.approx((pressure[2] - pressure[0]) / 0.2, rel=1e-6)
    expected = (density[2] - density[0]) / 0.2 * HBAR_C**3 / 150**2
    assert gas.susceptibilities("chi2B", mu_B=300, **point)["chi2B"] == pytest.approx(expected, rel=1e-6)


def test_canonical_ensemble_conserves_the_baryons_of_the_waves():
    gas = HRG(phase_shifts="pi-N", ensemble="canonical", total_charges={"B": 2, "Q": 1})
    assert gas.densities("net-baryon", T=150, R=2, k_piN=1.5) * 4 / 3 * np.pi * 8 == pytest.approx(2, rel=1e-7)


def test_lattice_fit_recovers_k_piN_and_stores_the_waves(tmp_path):
    gas = HRG(phase_shifts=WAVES)
    data = hrgx.open_dataset("lattice-hotqcd").sel(observable=["chi11BQ"], temperature=[150, 155])
    data["value"].values[:] = gas.susceptibilities("chi11BQ", T=[150, 155], k_piN=1.25)["chi11BQ"].values
    hrgx.save(data.hrgx.fit(gas, priors={"k_piN": (0, 3)}), tmp_path / "fit.nc")
    best = hrgx.open_dataset(tmp_path / "fit.nc")
    assert best["k_piN"] == pytest.approx(1.25, abs=1e-4)
    assert HRG(**json.loads(best["settings"].item())["model"]) == gas


def test_file_gives_the_same_gas_as_a_dataframe(tmp_path):
    WAVES[::-1].to_csv(tmp_path / "waves.csv", index=False)
    assert HRG(phase_shifts=tmp_path / "waves.csv") == HRG(phase_shifts=WAVES) != HRG(phase_shifts="pi-N")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("pi-K", "neither 'pi-N' nor a file"),
        (True, "must be 'pi-N'"),
        (WAVES.drop(columns="phase"), "lacks the column 'phase'"),
        (WAVES.assign(mass=WAVES.mass / 1000), "Row 1 .* mass must be between"),
        (WAVES.assign(isospin=1), "isospin must be"),
        (WAVES.assign(phase=WAVES.phase.where(WAVES.phase < 170, WAVES.phase - 180)), "Row 6 .* continuous"),
        (WAVES.assign(phase=WAVES.phase.where(WAVES.index != 2, "n/a")), "Row 3 .* finite"),
        (WAVES.iloc[:7], "at least two masses"),
    ],
)
def test_invalid_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        HRG(phase_shifts=table)
