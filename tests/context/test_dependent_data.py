import numpy as np
import pytest

import hrgx

POTENTIALS = {"mu_B": 90, "mu_S": 20, "mu_Q": -2}


def list_dependent(fit):
    return [str(datum).removesuffix(" in all") for datum in fit.plan.dependent]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["K+ / pi+", "K+", "pi+", "p"], ["K+ / pi+"]),
        (["pi+ + pi-", "pi+", "pi-", "p"], ["pi+ + pi-"]),
        (["pi+ + pi-", "pi- / pi+", "pi+", "p"], ["pi- / pi+"]),
        (["p + pbar", "p - pbar", "pbar / p", "pi+"], ["pbar / p"]),
        (["K+ / pi+", "p / pi+", "p / K+", "Xi- / p"], ["p / K+"]),
        (["K+ / pi+", "p / pi+", "K+ * p / (pi+ * pi+)"], ["p * K+ / (pi+ * pi+)"]),
        (["pi+ + pi-", "pi- / pi+", "K+ / pi+", "p"], []),
        (["(K+ + K-) / (pi+ + pi-)", "K+ / pi+", "K- / pi-"], []),
    ],
)
def test_functions_of_other_data_are_found(build_fit, names, expected):
    data = hrgx.from_yields(dict.fromkeys(names, (1, 0.1)), feed_down="strong+em")
    assert list_dependent(build_fit(data, fixed=POTENTIALS)) == expected


def test_wide_bin_follows_from_its_narrow_bins(build_fit):
    species = {"0-10": ["pi+", "K+", "p"], "10-30": ["pi+", "K+", "p"], "0-30": ["p", "phi"]}
    parts = [
        hrgx.from_yields(dict.fromkeys(names, (1, 0.1)), feed_down="strong+em", centrality=label)
        for label, names in species.items()
    ]
    assert list_dependent(build_fit(hrgx.merge_yields(parts), fixed=POTENTIALS)) == ["p in 0-30"]


def test_nothing_follows_from_a_limit_or_from_another_data_set(build_fit):
    yields = {"pi+": (100, 10), "p": (10, 1), "phi": "<3", "phi / pi+": (0.02, 0.002)}
    data = hrgx.from_yields(yields, feed_down="strong+em")
    other = hrgx.from_yields({"p / pi+": (0.1, 0.01)}, feed_down="strong+em", name="other")
    assert list_dependent(build_fit([data, other], fixed=POTENTIALS)) == []


def test_dependent_datum_leaves_the_fit_unchanged_unless_data_are_taken_as_tabulated(build_exact_yields):
    data = build_exact_yields(species=["pi+", "K+", "p", "p / pi+"], T=150, **POTENTIALS)
    expected = data.drop_sel(species="p / pi+").hrgx.fit(fixed=POTENTIALS)
    with pytest.warns(hrgx.FitWarning, match=r"follow from other fitted data: p / pi\+"):
        best = data.hrgx.fit(fixed=POTENTIALS)
    assert best["ndf"] == expected["ndf"] == 1
    assert best["T_error"].item() == pytest.approx(expected["T_error"].item(), rel=1e-4)
    np.testing.assert_allclose(best["predicted"], best["observed"], rtol=1e-3)
    as_tabulated = data.hrgx.fit(fixed=POTENTIALS, likelihood="gaussian")
    assert as_tabulated["ndf"] == 2
    assert "Errors are too small" in as_tabulated["notes"].item()
