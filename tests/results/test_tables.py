import csv
import io
import re

import numpy as np
import pandas as pd
import pytest

import hrgx


def parse_tabular(text):
    """Return the rows of a tabular as dicts by heading, and check that each fills the declared columns."""
    column_count = len(re.match(r"\\begin\{tabular\}\{(\w+)\}", text)[1])
    header, *rows = (line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if line.endswith(r"\\"))
    assert len(header) == column_count
    return [dict(zip(header, row, strict=True)) for row in rows]


def parse_numbers(cell):
    return [float(number) for number in re.findall(r"\d+\.?\d*", cell)]


@pytest.fixture(scope="module")
def binned_sweep():
    return (
        hrgx.open_dataset("star-auau")
        .sel(energy=[11.5, 39], centrality=["0-5", "10-20"])
        .drop_sel(species="K0S")
        .hrgx.fit()
    )


@pytest.fixture(scope="module")
def systematic_errors(central):
    alternatives = {"no protons": {"without": ["p", "pbar"]}, "=1+1": {"priors": {"gamma_s": (0.3, 1.5)}}}
    return central.sel(energy=[7.7, 39]).hrgx.variants(alternatives, method="fit").hrgx.systematics()


def test_csv_holds_the_unrounded_estimates(posterior, systematic_errors):
    frame = pd.read_csv(io.StringIO(posterior.hrgx.to_csv()))
    assert frame.set_index("parameter").loc["T", "mean"] == pytest.approx(float(posterior["T"].mean()))
    frame = pd.read_csv(io.StringIO(systematic_errors.hrgx.to_csv())).query("parameter == 'T'")
    np.testing.assert_allclose(frame["systematic"], systematic_errors["systematic"].sel(parameter="T"))
    np.testing.assert_allclose(frame["systematic (no protons)"], abs(systematic_errors["shift"][0, :, 0]))


def test_formulas_stay_text_in_cells_and_headers(central):
    labels = ["=1+1", " @SUM(A1)", "-x", "a\r=2", "50% & \\input"]
    best = central.sel(energy=39).expand_dims({"+run": labels}).hrgx.fit()
    cells = {cell for row in csv.reader(io.StringIO(best.hrgx.to_csv(), newline="")) for cell in row}
    assert {"'+run", "'=1+1", "' @SUM(A1)", "'-x", "a\n=2"} <= cells
    assert r"50\% \& \textbackslash{}input" in best.hrgx.to_latex()


def test_latex_has_a_row_per_energy_and_bin(binned_sweep):
    rows = parse_tabular(binned_sweep.hrgx.to_latex())
    assert [row["Centrality"] for row in rows] == [r"0--5\%", r"10--20\%"] * 2
    npart = [float(row[r"$\langle N_\mathrm{part}\rangle$"]) for row in rows]
    np.testing.assert_allclose(npart, binned_sweep["npart"].values.ravel())
    expected = [binned_sweep[name].values.ravel() for name in ("T", "T_error_plus", "T_error_minus")]
    np.testing.assert_allclose([parse_numbers(row["$T$ (MeV)"]) for row in rows], np.transpose(expected), atol=0.051)
    assert [bool(row[r"$\chi^2$/ndf"]) for row in rows] == [True, False] * 2


@pytest.mark.parametrize("interval", [68, 95, "sd"])
def test_latex_columns_and_intervals_are_selectable(posterior, interval):
    (row,) = parse_tabular(posterior.hrgx.to_latex(columns=["T", "p_value"], interval=interval))
    assert list(row)[2:] == ["$T$ (MeV)", "$p$"]
    draws = posterior["T"].values
    expected = [draws.mean(), draws.std()]
    if interval != "sd":
        low, median, high = np.percentile(draws, [50 - interval / 2, 50, 50 + interval / 2])
        expected = [median, high - median, median - low]
    assert parse_numbers(row["$T$ (MeV)"]) == pytest.approx(expected, abs=0.051 if max(expected[1:]) < 10 else 0.51)


def test_latex_of_systematics_has_value_and_both_errors(systematic_errors):
    rows, table = parse_tabular(systematic_errors.hrgx.to_latex()), systematic_errors.sel(parameter="T")
    expected = np.transpose([table[name] for name in ("value", "error", "systematic")])
    np.testing.assert_allclose([parse_numbers(row["$T$ (MeV)"]) for row in rows], expected, atol=0.051)
    assert r"$\gamma_s$" not in rows[0]  # fixed in the baseline


def test_latex_of_data_against_model(binned_sweep):
    fit = binned_sweep.sel(energy=39, centrality="10-20")
    rows = {row[""]: row for row in parse_tabular(fit.hrgx.to_latex(table="data"))}
    datum = fit.sel(datum="K+ in 10-20")
    row = rows[r"$\mathrm{K}^{+}$"]
    assert len(rows) == int((fit["observed"].notnull() & (fit["datum_bin"] == "10-20")).sum())
    assert parse_numbers(row["Data"])[0] == pytest.approx(datum["observed"].item(), abs=0.051)
    assert float(row["Model"].strip("$")) == pytest.approx(datum["predicted"].item(), abs=0.051)
    assert float(row["Pull"].strip("$")) == pytest.approx(datum["pull"].item(), abs=0.051)


def test_small_yields_are_written_with_a_power_of_ten():
    data = hrgx.from_yields(
        {"pi+ + pi-": (1400, 100), "p + pbar": (68, 6), "He4 + He4bar": (1.6e-6, 4e-7)}, feed_down="strong+em"
    )
    assert r"$(1.60 \pm 0.40) \times 10^{-6}$" in data.hrgx.fit().hrgx.to_latex(table="data")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["Temp"]}, "column 'Temp'"),
        ({"interval": 95}, "interval 95"),
        ({"table": "fit"}, "table 'fit'"),
        ({"columns": []}, "empty"),
    ],
)
def test_invalid_latex_options_are_named(binned_sweep, options, message):
    with pytest.raises(hrgx.InputError, match=message):
        binned_sweep.hrgx.to_latex(**options)


def test_joint_energy_scan_has_a_row_per_energy(central):
    data = central.sel(energy=[7.7, 39, 200])
    fit = data.hrgx.fit(tied={"mu_B": "d / (1 + e * energy)"}, priors={"d": (500, 3000), "e": (0.05, 1)})
    rows = parse_tabular(fit.hrgx.to_latex(columns=["mu_B", "volume"]))
    assert [row[r"$\sqrt{s_{NN}}$ (GeV)"] for row in rows] == ["7.7", "39", "200"]
    assert {row["Centrality"] for row in rows} == {r"Au-Au 0--5\%"}
    np.testing.assert_allclose([parse_numbers(row[r"$\mu_B$ (MeV)"])[0] for row in rows], fit["mu_B"], atol=0.51)
    frame = pd.read_csv(io.StringIO(fit.hrgx.to_csv()))
    frame = frame[frame["parameter"].str.startswith("T[")]
    for name in ("energy", "npart", "chi2_by_bin"):
        np.testing.assert_allclose(frame[name], fit[name])
    assert fit.hrgx.predict("phi").sel(energy=39) == fit.sel(energy=39).hrgx.predict("phi")
