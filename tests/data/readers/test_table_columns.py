"""Scale factors, unknown columns, wide tables and tables of one species."""

import numpy as np
import pytest
import xarray as xr

from hrgx.data import covariance, from_dataframe, merge_yields
from hrgx.errors import InputError

TWO_BINS = "centrality,species,value,error,{}\n0-5,K+,50,4,{}\n0-5,p,30,3,{}\n5-10,K+,40,3,{}\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("species,yield (10^-3),error\nd,98,16", {}),
        ("species,dN/dy [x 1e-3],error [x 1e-3]\nd,98,16", {}),
        ("species,N (×10⁻³),error\nd,98,16", {"columns": {"N (×10⁻³)": "value"}}),
        ("species,value\nd ($\\times 10^{-3}$),98 ± 16", {}),
        ("centrality,d (x10^-3),err\n0-5,98,16", {}),
        ("species,value (x1000),error\nd,98,16", {"scale": 1e-3}),
        ("species,value,error\nd x 1000,98,16", {"species": {"d x 1000": "d"}, "scale": {"d x 1000": 1e-3}}),
        ("species,value,error,unit\nd,98,16,x10^-3", {"columns": {"unit": "scale"}}),
        ("species,npart,dN/dy/(Npart/2),error\nd,200,98e-5,16e-5", {}),
    ],
)
def test_scale_factors_are_applied(open_content, text, options):
    datum = open_content(text, **options).sel(species="d")
    np.testing.assert_allclose([datum["value"], datum["sys"]], [0.098, 0.016])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("species,N x 10^3,error\nd,98,16", {"columns": {"N x 10^3": "value"}}, r"scale=\{'N x 10\^3': 0.001\}"),
        ("centrality,d x 1000\n0-5,98 ± 16", {"columns": {"d x 1000": "d"}}, "scale factor 1000"),
        ("species,value,error\nd x 1000,98,16", {"species": {"d x 1000": "d"}}, "scale factor 1000"),
        ("species,value,error (10^-3)\nd,0.098,16", {}, "another scale factor"),
        ("Yields (× 10⁻³)\nspecies,value,error\nd,98,16", {}, "line 1: the title has the scale factor"),
        ("species,value,error,weak decays\np,30,3,included", {}, "'weak decays', is not recognised"),
        ("species,yield/Npart,error\nd,1,1", {}, "per participant"),
        ("species,value,error,units\nd,98,16,per mille", {}, "'units', is not recognised"),
        ("species,value,error,kind\nd,98,16,EPOS", {}, "'kind', is not recognised"),
        ("species,value,error,notes\nd,98,16,x10^-3", {}, "line 2.*qualifies the value"),
        ("species,value,error,rapidity\nd,98,16,2.9 to 3.1", {}, "restricts the rapidity"),
        ("species,value,error,pT range\nd,98,16,0.5-2", {}, "restricts the momentum"),
        ("species,value,stat,sys,total\nd,98,3,4,20", {}, "not the total"),
        (TWO_BINS.format("efficiency", 0.9, 0.9, 0.8), {}, "'efficiency', is not recognised"),
        (TWO_BINS.format("box", 1, 2, 1), {}, "'box', is not recognised"),
        (TWO_BINS.format("box", 1, 2, 1), {"columns": {"box": "coordinate"}}, "line 3: box differs"),
        ("species,value,error\nd,1,1", {"species": "p"}, "names its species"),
        ("species,value,error\nd,1,1", {"scale": -1}, "above zero"),
        ("species,value,error\nd,1,1", {"scale": {"yield": 2}}, "Unknown column 'yield'"),
        ("species,value,error\nd,1,1", {"rows": ["d"]}, "rows must be a mapping"),
        ("centrality,K+,p,error\n0-5,50,30,3", {}, "unclear which values 'error' belongs to"),
    ],
)
def test_columns_that_may_change_the_numbers_are_refused(open_content, text, options, message):
    with pytest.raises(InputError, match=message):
        open_content(text, **options)


@pytest.mark.parametrize(("header", "cells"), [("y", ["0", "0.4"]), ("detector", ["TPC", "TOF"])])
def test_rows_selects_by_a_column(open_content, header, cells):
    text = f"species,{header},value,error\np,{cells[0]},30,3\np,{cells[1]},20,2"
    with pytest.raises(InputError, match=rf"rows=\{{'{header}': '{cells[0]}'\}}"):
        open_content(text)
    assert open_content(text, rows={header: cells[1]})["value"] == 20


def test_numbers_that_are_constant_in_a_bin_become_coordinates(open_content):
    data = open_content(TWO_BINS.format("<N_coll>", 1600, 1600, 1300))
    assert data["N_coll"].to_series().to_dict() == {"0-5": 1600, "5-10": 1300}
    xr.testing.assert_equal(merge_yields([data.isel(centrality=[0]), data.isel(centrality=[1])]), data)
    xr.testing.assert_equal(from_dataframe(data.to_dataframe()), data)


def test_bins_without_a_centrality_are_named_after_their_multiplicity(open_content):
    data = open_content("dNch/deta,K+,p\n21.3,1.3 ± 0.1,0.55 ± 0.04\n2.26,0.12 ± 0.01,0.06 ± 0.01")
    assert data["dnch_deta"].to_series().to_dict() == {"dnch_deta 21.3": 21.3, "dnch_deta 2.26": 2.26}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("cent,K+,stat,sys,p,stat,sys\n0-5,50,1,4,30,2,3", {}),
        ("cent,K+,p,K+ stat,K+ sys,stat_p,sys_p\n0-5,50,30,1,4,2,3", {}),
        ("cent a stat sys b stat sys\n0-5 50 1 4 30 2 3", {"columns": {"a": "K+", "b": "p"}}),
    ],
)
def test_wide_tables_with_error_columns(open_content, text, options):
    data = open_content(text, **options).sel(species=["K+", "p"])
    np.testing.assert_allclose([data["value"], data["stat"], data["sys"]], [[50, 30], [1, 2], [4, 3]])


def test_table_of_one_species(open_content):
    text = "centrality,dN/dy,stat,sys\n0-5,50,1,4\n5-10,40,1,3"
    with pytest.raises(InputError, match="species='K\\+' if the table has one species"):
        open_content(text)
    assert open_content(text, species="kaon+")["value"].sel(species="K+").values.tolist() == [50, 40]


@pytest.mark.parametrize(
    "text",
    [
        "# T [MeV]  P/T^4  chi_2^B\n140 0.5(1) 0.047(4)\n150 0.7(2) 0.081(6)",
        "T(GeV) pressure err chi2B err\n0.14 0.5 0.1 0.047 0.004\n0.15 0.7 0.2 0.081 0.006",
        "T pressure dpressure chi2B dchi2B\n140 0.5 0.1 0.047 0.004\n150 0.7 0.2 0.081 0.006",
        "T,pressure,chi2B,chi2B_err,pressure_err\n140,0.5,0.047,0.004,0.1\n150,0.7,0.081,0.006,0.2",
    ],
)
def test_lattice_observables_across_columns(open_content, text):
    data = open_content(text).sel(observable=["pressure", "chi2B"], temperature=[140, 150])
    np.testing.assert_allclose(
        [data["value"], data["error_plus"]], [[[0.5, 0.7], [0.047, 0.081]], [[0.1, 0.2], [0.004, 0.006]]]
    )


def test_species_are_renamed_within_sums_and_ratios(open_content):
    text = "species,value,error\nkap/pip,1,1\n(pr+ap)/2,1,1\nK*0 / K,1,1"
    data = open_content(text, species={"kap": "K+", "pip": "pi+", "ap": "pbar", "K": "K+ + K-"})
    assert data["species"].values.tolist() == ["K+ / pi+", "(p + pbar)/2", "K*0 / (K+ + K-)"]


def test_correlated_column_is_a_source_and_survives_export(open_content):
    text = "species,value,stat,sys total,norm (%)\nK+,40,1,5,10\np,30,2,5,-10"
    data = open_content(text, columns={"norm (%)": "correlated"})
    np.testing.assert_allclose(covariance(data).values.reshape(2, 2), [[1 + 25, -12], [-12, 4 + 25]])
    xr.testing.assert_allclose(from_dataframe(data.to_dataframe()), data)


def test_wide_table_with_decimal_commas(open_content):
    data = open_content("cent;d (x10^-2);err\n0-5;9,8;1,6")
    np.testing.assert_allclose([data["value"], data["sys"]], [[0.098], [0.016]])


def test_lattice_table_keeps_its_selection(open_content):
    data = open_content("T,chi2B,fit\n140,0.047(4),yes\n150,0.081(6),no")
    assert data["fitted"].values.tolist() == [[True, False]]
