import numpy as np
import pandas as pd
import pytest

import hrgx
from hrgx.plots import energy_scan, phase_diagram, versus

TABLE = {"energy": [17.3, 200], "T": [159, 162], "T_error_minus": [1, 2], "T_error_plus": [3, 4], "mu_B": [240, 25]}


@pytest.mark.parametrize(
    "table", [TABLE, pd.DataFrame(TABLE).set_index("energy"), pd.DataFrame(TABLE).set_index("energy").to_xarray()]
)
def test_points_keep_both_errors_in_each_figure(table, scan_fits, get_legend_labels):
    literature = {"_A $b$": table}
    figures = {
        "energy": [
            energy_scan(scan_fits, "T", literature=literature),
            versus(scan_fits, "energy", "T", literature=literature),
        ],
        "mu_B": [phase_diagram(scan_fits, literature=literature)],
    }
    for x_name, figure in ((name, figure) for name, items in figures.items() for figure in items):
        (x1, x2), bars = TABLE[x_name], figure.axes[0].containers[-1][2][0]
        np.testing.assert_allclose(bars.get_segments(), [[(x1, 158), (x1, 162)], [(x2, 160), (x2, 166)]])
        assert r" _A \$b\$" in get_legend_labels(figure)


def test_units_are_converted(scan_fits):
    table = pd.DataFrame({"energy": [200], "T": [0.162]}).to_xarray()
    table["T"].attrs["units"] = "GeV"
    ax = energy_scan(scan_fits, "T", literature={"A": table}).axes[0]
    assert ax.containers[-1][0].get_ydata()[0] == pytest.approx(162)


@pytest.mark.parametrize(
    ("literature", "message"),
    [
        (TABLE, "dict of columns"),
        ([TABLE], "dict of tables"),
        ({"A": {"sqrt_s": [1], "T": [1]}}, "needs the column energy"),
        ({"A": {"energy": [1], "Tch": [1]}}, "one of T"),
        ({"A": {"energy": [1], "T": [1], "T_err": [1]}}, "T_err"),
        ({"A": {"energy": [1], "T": [1], "T_error_plus": [1]}}, "together"),
        ({"A": {"energy": [1], "T": [1], "T_error": [-1]}}, "negative"),
        ({"A": {"energy": [1, 2], "T": [1]}}, "equal lengths"),
        ({"A": {"energy": [1], "T": ["hot"]}}, r"literature\['A'\]"),
    ],
)
def test_invalid_tables_raise_input_error(literature, message, scan_fits):
    with pytest.raises(hrgx.InputError, match=message):
        energy_scan(scan_fits, "T", literature=literature)
