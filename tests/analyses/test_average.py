import numpy as np
import pytest
import xarray as xr

import hrgx

SAMPLE_DIMS = ["walker", "draw"]
ALTERNATIVES = {
    "light": {"catalog": hrgx.open_catalog(max_mass=1800)},
    "gamma_s": {"priors": {"gamma_s": (0.7, 1.3)}},
    "radius": {"interaction": "diagonal-ev", "groups": {"all": ["rest"]}, "priors": {"r_all": (0, 0.3)}},
}


@pytest.fixture(scope="module")
def variant_posteriors(central, fast_sampling_options):
    return central.sel(energy=[7.7, 39]).hrgx.variants(
        ALTERNATIVES, fixed={"mu_Q": 0}, draws=16, **fast_sampling_options
    )


@pytest.fixture(scope="module")
def mixture(variant_posteriors):
    return variant_posteriors.hrgx.average(weights="equal")


def test_evidence_weights_match_analytic_evidences(regression, fast_sampling_options):
    models = {"baseline": regression.models["line"], "parabola": regression.models["parabola"]}
    options = fast_sampling_options | {"ess": 1000}
    result = regression.data.hrgx.variants({"parabola": {"model": models["parabola"]}}, models["baseline"], **options)
    averaged = result.hrgx.average(model=models)
    evidences = np.exp([regression.compute_log_evidence(term_count) for term_count in (2, 3)])
    weights = evidences / evidences.sum()
    np.testing.assert_allclose(averaged["weight"], weights, rtol=0.05)
    assert averaged["variant_index"].mean() == pytest.approx(
        averaged["weight"][1].item(), abs=1 / averaged["slope"].size
    )
    means = result["slope"].mean(SAMPLE_DIMS).values
    assert averaged["slope"].mean() == pytest.approx(weights @ means, abs=0.1 * averaged["slope"].std().item())


def test_each_draw_is_evaluated_with_its_own_model(variant_posteriors, mixture, tmp_path):
    mixture.hrgx.save(tmp_path / "average.nc")
    reopened, positions = hrgx.open_dataset(tmp_path / "average.nc"), mixture["variant_index"].values[None]
    for analyse in (
        lambda result: hrgx.predict(result, "Omega-"),
        lambda result: hrgx.thermodynamics(result)["pressure"],
    ):
        expected = np.take_along_axis(analyse(variant_posteriors).values, positions, axis=0)[0]
        np.testing.assert_allclose(analyse(reopened), expected, rtol=1e-9)
        np.testing.assert_allclose(analyse(mixture.isel(energy=1, walker=3, draw=5)), expected[1, 3, 5], rtol=1e-9)
        np.testing.assert_allclose(
            analyse(mixture.chunk(energy=1).isel(draw=slice(2, 4))), expected[..., 2:4], rtol=1e-9
        )


def test_origins_are_the_weighted_mean(variant_posteriors, mixture):
    expected = hrgx.origins(variant_posteriors.isel(energy=0), "p")["share"].sel(parent="primordial")
    actual = hrgx.origins(mixture.isel(energy=0), "p")["share"].sel(parent="primordial")
    assert actual == pytest.approx(expected.mean().item(), rel=0.01)


def test_summary_lists_the_parameters_that_every_variant_has(mixture):
    fit = mixture.isel(energy=1)
    table = fit.hrgx.summary()
    assert (fit["gamma_s"] == 1).mean() == 0.75
    assert table["mean"].sel(parameter="gamma_s") == pytest.approx(fit["gamma_s"].mean().item())
    assert table["map"].sel(parameter="gamma_s") == 1
    assert table["mean"].sel(parameter="r_all").isnull()
    assert "equal weights: baseline 0.25, light 0.25" in repr(table)
    assert (table["ess"].fillna(0) <= fit["T"].size).all()
    assert "some variants lack them: r_all" in repr(table)


def test_lazy_variants_give_the_same_mixture(variant_posteriors, mixture):
    xr.testing.assert_equal(variant_posteriors.chunk(energy=1).hrgx.average(weights="equal")["T"], mixture["T"])


@pytest.mark.parametrize(
    "name", ["evidence", "extend", "leave_one_out", "predictive_p_value", "freezeout_curve", "average"]
)
def test_analysis_of_one_likelihood_refuses_a_mixture(mixture, name):
    with pytest.raises(hrgx.InputError, match="mixture"):
        getattr(hrgx, name)(mixture)


@pytest.mark.parametrize("weights", ["evidence", "equal"])
def test_different_data_are_refused_by_name(central, weights):
    lazy = central.sel(energy=[39]).chunk().hrgx.variants({"no kaons": {"without": ["K+", "K-"]}})
    with pytest.raises(hrgx.InputError, match=r"'no kaons'.*K\+"):
        lazy.hrgx.average(weights=weights)


def test_best_fits_are_refused(central):
    with pytest.raises(hrgx.InputError, match="best fits"):
        central.sel(energy=39).hrgx.variants({"gamma_s": ALTERNATIVES["gamma_s"]}, method="fit").hrgx.average()
