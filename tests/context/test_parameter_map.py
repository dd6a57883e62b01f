"""Which parameters are free. The data are noiseless, so the best fit equals the truth."""

import pytest

import hrgx

POTENTIALS = {"mu_B": 120, "mu_S": 25, "mu_Q": -4}


def test_fit_to_ratios_has_no_volume_parameter(build_exact_yields):
    best = build_exact_yields(species=["K+ / pi+", "pbar / p", "p / pi+"], T=140, mu_B=300).hrgx.fit(
        fixed={"mu_S": 0, "mu_Q": 0}
    )
    assert "R" not in best
    with pytest.raises(hrgx.InputError, match="does not determine phi"):
        best.hrgx.predict("phi")


@pytest.mark.parametrize("R_c", [None, 1.6])
def test_correlation_radius_defaults_to_R_unless_it_has_a_prior(build_exact_yields, R_c):
    gas = hrgx.HRG(ensemble="strangeness-canonical")
    data = build_exact_yields(
        gas, ["pi+ + pi-", "K0S", "p + pbar", "Xi- + Xibar+", "phi"], T=160, R=2.0, R_c=R_c or 2.0
    )
    best = data.hrgx.fit(gas, priors={"R_c": (0.5, 5)} if R_c else None)
    assert best["R"].item() == pytest.approx(2.0, abs=0.003)
    assert best.get("R_c", best["R"]).item() == pytest.approx(R_c or 2.0, abs=0.003)
    if R_c is None:
        assert data.hrgx.fit(gas, basis="pca")["R"].item() == pytest.approx(2.0, abs=0.01)


def test_k_c_scales_the_correlation_volume_in_all_bins(build_exact_yields):
    gas, species = hrgx.HRG(ensemble="strangeness-canonical"), ["pi+ + pi-", "K0S", "p + pbar", "Xi- + Xibar+"]
    classes = [
        build_exact_yields(gas, species, R, label, T=160, R_c=R * 3 ** (1 / 3))
        for label, R in (("I", 1.5), ("II", 1.0))
    ]
    assert hrgx.merge_yields(classes).hrgx.fit(gas, priors={"k_c": (0.5, 8)})["k_c"].item() == pytest.approx(
        3, abs=0.01
    )


def test_sequential_groups_have_separate_temperatures_and_common_fugacities(build_exact_yields):
    non_strange = build_exact_yields(species=["pi+", "pi-", "p", "pbar"], T=148, R=8, **POTENTIALS)
    potentials = {name: value * 165 / 148 for name, value in POTENTIALS.items()}
    strange = build_exact_yields(
        species=["K+", "K-", "phi", "Lambda", "Lambdabar", "Xi-", "Xibar+"], T=165, R=6, **potentials
    )
    data = hrgx.merge_yields([non_strange, strange])
    best = data.hrgx.fit(sequential=True)
    assert best["T"].to_series().to_dict() == pytest.approx({"non-strange": 148, "strange": 165}, abs=0.03)
    assert best["ndf"] == 11 - 7
    for name, value in POTENTIALS.items():
        assert (abs(best[name] - value * best["T"] / 148) < 0.01 * best[f"{name}_error"]).all()
    separate = data.hrgx.fit(sequential=True, priors={"mu_B": {"strange": (0, 300)}})
    assert separate["ndf"] == best["ndf"] - 1
    named_groups = data.hrgx.fit(sequential={"light": ["pi+", "pi-", "p", "pbar"]})
    assert named_groups["T"].to_series().to_dict() == pytest.approx({"light": 148, "others": 165}, abs=0.03)
