import base64
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot

import hrgx
from hrgx.report import page as page_module
from hrgx.report.tables import build_settings_tables

MARKUP = "<script>alert(1)</script>"


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.rows, self.text_nodes = [], [], [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(" ".join(self.text_nodes).split())
        self.images = [link for link in self.links if link.startswith("data:image/png")]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, data):
        self.text_nodes.append(data)
        if self.tags and self.tags[-1] in ("td", "th", "span") and data.strip():
            self.rows[-1].append(data)


@pytest.fixture(scope="module")
def data():
    return hrgx.open_dataset("central")


def test_posterior_report_is_self_contained_and_complete(data, tmp_path):
    with pytest.warns(hrgx.FitWarning):
        result = data.sel(energy=39).calibrate(seed=1, steps=16, priors={"T": (100, 200)}, progress=False)
    figure_numbers = pyplot.get_fignums()
    page = ParsedPage(result.hrgx.report(tmp_path / "fit.html"))
    assert pyplot.get_fignums() == figure_numbers
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert [base64.b64decode(image.partition(",")[2])[:4] for image in page.images] == [b"\x89PNG"] * 4
    assert ["T", "MeV", f"{float(result['T'].mean()):.1f}"] in [row[:3] for row in page.rows]
    for row in (["T", "flat on 100 to 200 MeV"], ["gamma_s", "fixed at 1"], ["seed", "1"], ["hadron list", "pdg2026"]):
        assert row in page.rows
    settings = dict(row for row in page.rows if len(row) == 2)
    assert settings["likelihood"] == "log-normal"
    assert "built-in correlations" in settings["errors"]
    assert settings["model error"].startswith("sigma_th")
    assert "sigma_th" in settings
    proton = next(row for row in page.rows if row[0] == "p")
    assert float(proton[1]) == data["value"].sel(energy=39, species="p")
    assert proton[-3:] == ["yes", "weak", "[1]"]
    assert str(data["reference"].sel(energy=39, species="p").item()) in page.text
    assert "Warnings Not converged" in page.text


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")
def test_many_bin_report_has_a_row_per_bin_and_legible_images(tmp_path):
    data = hrgx.open_dataset("alice-pbpb-2760-nine-bins")
    options = {"tied": {"volume": "v * dnch_deta"}, "priors": {"v": (0.5, 10)}, "likelihood": "gaussian"}
    fit = data.hrgx.fit(fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0}, **options)
    page = ParsedPage(path := fit.hrgx.report(tmp_path / "bins.html"))
    assert [row[0] for row in page.rows[1:10]] == fit["centrality"].values.tolist()
    assert page.rows[4][page.rows[0].index("T (MeV)")].startswith(f"{fit['T'].values[3]:.2f} +")
    expected_rows = [["volume", "tied to v * dnch_deta"], ["v", "flat on 0.5 to 10"], ["likelihood", "gaussian"]]
    for row in (*expected_rows, ["errors", "Errors are treated as independent."], ["mu_B", "fixed at 0 MeV"]):
        assert row in page.rows
    assert "Omitted" not in page.text
    widths = [int(width) for width in re.findall(r'<figure style="width: (\d+)px', path.read_text("utf-8"))]
    assert len(widths) == len(page.images)
    assert max(widths) < 800


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")
def test_settings_state_the_factor_on_the_temperature_prior():
    data = hrgx.open_dataset("alice-pbpb-2760-nine-bins").isel(centrality=[0, 3])
    result = data.calibrate(fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0}, seed=1, steps=8, progress=False)
    exponent = float(result["prior_exponent"].sel(parameter="T[0-5]"))
    assert f"MeV)^{exponent:.3g}" in dict(build_settings_tables(result, None)[""].rows)["factor on the prior"]


def test_data_table_keeps_two_sided_errors_and_limits(tmp_path):
    table = {"pi+": (733, 54), "K+": (109, 9), "p": "34 +12 -1.5", "Omega-": "<2"}
    fit = hrgx.from_yields(table, feed_down="strong+em").hrgx.fit(fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0})
    rows = {row[0]: row for row in ParsedPage(fit.hrgx.report(tmp_path / "limits.html")).rows}
    assert "+12 −1.5" in rows["p"]
    assert rows["Omega-"][1] == "< 2 (95% CL)"


@pytest.mark.filterwarnings("ignore::hrgx.FitWarning")
def test_mixture_report_has_the_settings_of_each_variant(data, tmp_path):
    result = data.sel(energy=39).hrgx.variants(
        {"classical": {"statistics": "boltzmann"}}, seed=1, steps=8, progress=False
    )
    page = ParsedPage(result.hrgx.average(weights="equal").hrgx.report(tmp_path / "mixture.html"))
    assert "classical, weight 0.5" in page.text
    assert len({row[1] for row in page.rows if row[0] == "statistics"}) == 2
    assert "Omitted" not in page.text


def test_sweep_report_lists_failures_and_omissions(data, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_SECTIONS", 2)
    monkeypatch.setattr(page_module, "MAX_ROWS", 3)
    with pytest.warns(hrgx.FitWarning):
        result = data.assign(value=data["value"].where(data["energy"] != 7.7, -1.0)).hrgx.fit()
    page = ParsedPage(hrgx.report(result, tmp_path / "sweep.html"))
    assert page.tags.count("section") == 2
    assert ["energy = 7.7 GeV", "failed"] in page.rows
    for phrase in ("8 independent fits, of which 1 failed", "must be positive", "Only 2 of them", "after 3 of 8 rows"):
        assert phrase in page.text
    assert next(row for row in page.rows if row[0] == "energy = 11.5 GeV")[2].startswith(
        f"{result['T'].values[1]:.1f} +"
    )


@pytest.mark.parametrize("max_bytes", [0, 1e9])
def test_lazy_sweep_is_computed_once(data, tmp_path, monkeypatch, max_bytes):
    from dask.callbacks import Callback

    monkeypatch.setattr(page_module, "MAX_LOADED_BYTES", max_bytes)
    lazy, computed_graphs = data.sel(energy=[7.7, 39]).chunk(energy=1).hrgx.fit(basis="pca"), []
    with Callback(start=computed_graphs.append):
        page = ParsedPage(hrgx.report(lazy, tmp_path / "lazy.html"))
    assert len(computed_graphs) == 1
    assert ("need all chains in memory" in page.text) == (max_bytes == 0)
    assert len(page.images) == (5 if max_bytes else 2)


def test_user_text_is_html_escaped(tmp_path):
    model = hrgx.Model(lambda a: {MARKUP: a, "y": 2 * a}, {"a": (0, 5)})
    data = hrgx.from_measurements({MARKUP: (1, 0.1), "y": (2, 0.1)}, name=MARKUP)
    data = xr.concat([data, data], "run").assign_coords(run=np.array([MARKUP, "$x^$"], object))
    page = ParsedPage(hrgx.report(data.hrgx.fit(model), tmp_path / "user_model.html", title=MARKUP))
    assert "script" not in page.tags
    assert [MARKUP, "1"] in [row[:2] for row in page.rows]
    assert ["fit", "status", "a", "chi2/ndf", "p"] in page.rows


def test_invalid_path_or_result_writes_no_file(data, tmp_path):
    existing_path = tmp_path / "old.html"
    existing_path.write_text("old")
    for path, message in ((tmp_path / "missing" / "a.html", "Cannot write"), (tmp_path / "a.nc", "end in .html")):
        with pytest.raises(hrgx.InputError, match=message):
            hrgx.report(data, path)
    with pytest.raises(hrgx.InputError, match="result of calibrate or fit"):
        hrgx.report(data, existing_path)
    assert list(tmp_path.iterdir()) == [existing_path]
    assert existing_path.read_text() == "old"
