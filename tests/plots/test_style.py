import io
import subprocess
import sys

import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.text import Text

import hrgx
from hrgx.plots import style


def test_figures_register_with_pyplot_and_preserve_rcparams(single_posterior):
    original_settings = matplotlib.rcParams.copy()
    figure = single_posterior.hrgx.plot.pulls()
    assert pyplot.get_fignums() == [figure.number]
    with style.disable_pyplot():
        hrgx.plots.trace(single_posterior).savefig(io.BytesIO())
    assert pyplot.get_fignums() == [figure.number]
    assert matplotlib.rcParams == original_settings


def test_user_style_takes_precedence(scan_fits):
    with matplotlib.rc_context({"font.size": 14}):
        assert hrgx.plots.energy_scan(scan_fits, "T").axes[0].xaxis.label.get_fontsize() == 14


@pytest.mark.parametrize("name", ["energy_scan", "phase_diagram", "pulls", "boxes", "overview"])
def test_text_is_legible_and_inside_the_page(name, nine_bin_scan):
    figure = getattr(hrgx.plots, name)(nine_bin_scan)
    figure.draw_without_rendering()
    assert figure.get_figwidth() in (3.4, 7.0)
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    assert figure.axes[-1].get_xticklabels()[-1].get_fontsize() < 8
    box = figure.get_tightbbox()
    assert (box.min > -0.02).all() & (box.max < figure.get_size_inches() + 0.02).all()


def test_pdf_embeds_truetype_fonts(scan_fits):
    figure, buffer, pages_buffer = hrgx.plots.energy_scan(scan_fits, "T"), io.BytesIO(), io.BytesIO()
    figure.savefig(buffer, format="pdf")
    assert b"/FontFile2" in buffer.getvalue()
    assert b"/Type3" not in buffer.getvalue()
    with PdfPages(pages_buffer) as pages:
        pages.savefig(figure)
    assert b"/FontFile2" not in pages_buffer.getvalue()


def test_user_axes_are_used_and_their_count_is_checked(scan_posterior):
    figure, axes = pyplot.subplots(1, 2)
    assert hrgx.plots.energy_scan(scan_posterior, ["T", "R"], ax=axes) is figure
    assert [ax.get_ylabel() for ax in figure.axes] == ["$T$ (MeV)", "$R$ (fm)"]
    with pytest.raises(hrgx.InputError, match="3 panels, but ax holds 2"):
        hrgx.plots.energy_scan(scan_posterior, ax=axes)


def test_import_does_not_load_matplotlib():
    subprocess.run([sys.executable, "-c", "import sys, hrgx.plots; assert 'matplotlib' not in sys.modules"], check=True)
