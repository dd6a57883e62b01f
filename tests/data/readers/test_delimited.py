import math

import numpy as np
import pint
import pytest
import xarray as xr

from hrgx.data import limits
from hrgx.errors import InputError

BASE_TABLE = "species,value,error\npi+,93.4,8.4\npbar,0.39,0.05\nLambdabar,0.2,0.02\n"
HEADER = "species,value,error\n"


@pytest.mark.parametrize(
    "text",
    [
        BASE_TABLE.replace(",", "\t"),
        BASE_TABLE.replace(",", "   "),
        "# " + BASE_TABLE.replace(",", " "),
        BASE_TABLE.replace(",", ";").replace(".", ","),
        "\ufeff" + BASE_TABLE.replace("\n", "\r\n"),
        BASE_TABLE.replace("\n", "\r"),
        BASE_TABLE.replace("\n", ",\n,,,\n\n"),
        'Yields, as published\n# a 5" magnet\n\n' + BASE_TABLE + "# the end",
        "# species, value, error are below\n" + BASE_TABLE,
        BASE_TABLE + BASE_TABLE,
        pytest.param("A long title. " * 200 + "\n" + BASE_TABLE, id="long title"),
        "species value error\npi+ 93.4 ± 8.4\npbar 0.39 +- 0.05\nLambdabar 0.2 0.02",
        "name pdg value sys err\npi+ 211 93.4 8.4\npbar -2212 0.39 0.05\nLambdabar -3122 0.2 0.02",
        "ERR, dN/dy, Particle\n8.4, 93.4, π+\n0.05, 0.39, anti-p\n0.02, 0.2, $\\bar{\\Lambda}$\n",
        "pdg\tyield\n211\t93.4 ± 8.4\n-2212\t0.39+-0.05\n-3122\t0.20(2)\n",
        "particle yield\npiplus 93.4 ± 8.4\np-bar 0.39 +/- 0.05  # preliminary\nantilambda 2e-1 ± 10%\n",
        "| Hadron | Yield | Unc. |\n|---|---|---|\n| pi+ | 93.4 | 8.4 |\n| pbar | .39 | 5e-2 |\n| -3122 | 0.2 | 10% |",
        ",species,value,error,notes\n0,pi+,93.4,8.4,TPC\n1,pbar,0.39,0.05,\n2,Lambdabar,2×10⁻¹,0.02,3 runs\n",
        "species,value,err+,err-\npi+,93.4,8.8,−8\npbar,0.39,0.06,0.04\nLambdabar,0.2,0.04,0\n",
    ],
)
def test_equivalent_notations_give_the_same_data(open_content, text):
    data = open_content(text)
    assert data["species"].values.tolist() == ["pi+", "pbar", "Lambdabar"]
    np.testing.assert_allclose(data["value"], [93.4, 0.39, 0.2])
    np.testing.assert_allclose(data["sys"], [8.4, 0.05, 0.02])
    assert data["stat"].isnull().all()
    assert data["fitted"].all()
    assert data["centrality"] == "all"
    assert "energy" not in data.coords


@pytest.mark.parametrize(
    ("header", "cells", "stat", "sys"),
    [
        ("value,stat. err.,syst. err.", "50,3,4", 3, 4),
        ("value,StatErr,SystErrUp,SystErrDown", "50,3,5,3", 3, 4),
        ("value,err,syst", "50,3,4", 3, 4),
        ("value,stat,error", "50,3,4", 3, 4),
        ("value,stat,total error", "50,3,5", 3, 4),
        ("value,stat,sys,error", "50,3,4,5", 3, 4),
        ("value,stat", "50,3", 3, math.nan),
        ("value,sys1,sys2", "50,3,4", math.nan, 5),
        ("value,sys pid,sys tracking,sys total", "50,3,4,5", math.nan, 5),
        ("value,stat,sys,uncorrelated sys", "50,1,5,3", 1, 5),
        ("value,error (%)", "50,8", math.nan, 4),
        ("value,error [%]", "50,8%", math.nan, 4),
        ("value,rel. error", "50,0.08", math.nan, 4),
        ("value,stat,sys up,sys down", "50,3,5,-3", 3, 4),
        ("value,error", "50,+5/-3", math.nan, 4),
        ("value", "50 ± 3 ± 8%", 3, 4),
        ("value", "50 ± 4 (sys) ± 3 (stat.)", 3, 4),
        ("value", "$50^{+5}_{-3}$", math.nan, 4),
        ("value", "$50_{-3}^{+5}$", math.nan, 4),
        ("value", "(5 ± 0.4) x 10^1", math.nan, 4),
        ("value,sys", "50 ± 3,4", 3, 4),
    ],
)
def test_error_columns_reduce_to_stat_and_sys(open_content, header, cells, stat, sys):
    datum = open_content(f"species,{header}\nK+,{cells}\n").sel(species="K+")
    np.testing.assert_allclose([datum["value"], datum["stat"], datum["sys"]], [50, stat, sys])


def test_energies_bins_and_systems_are_normalised(open_content):
    data = open_content(
        "sqrt(s_NN) [TeV];Centrality (%);species;value;error;system\n"
        "2,76;10 – 20 %;K+;68;5;PbPb\n0,0624;0-5%;K+;37,6;2,7;Au+Au\n2760 GeV;5,0-10,0;K+;91;7;PB PB\n"
    )
    assert data["energy"].values.tolist() == [62.4, 2760]
    assert data["centrality"].values.tolist() == ["0-5", "5-10", "10-20"]
    assert data["system"].values.tolist() == ["Au-Au", "Pb-Pb"]
    assert data["value"].sel(energy=2760, centrality="5-10") == 91
    assert data["fitted"].sum() == 3
    edges = open_content("cent_low,cent_high,species,value,error\n0,2.5,K+,9,1\n")
    assert (edges["centrality"], edges["centrality_high"]) == ("0-2.5", 2.5)


def test_wide_tables_by_bin_and_by_species_agree(open_content):
    by_bin = open_content("particle,0-5%,5-10%\nXi,3.3 ± 0.2,2.5 ± 0.1\nXibar,3.2 ± 0.3,-\n")
    by_species = open_content("centrality,Ξ-,anti-Xi\n0-5,3.3 ± 0.2,3.2 ± 0.3\n5-10,2.5 ± 0.1,\n")
    xr.testing.assert_equal(by_bin, by_species)
    np.testing.assert_equal(by_bin["sys"].sel(species="Xibar+").values, [0.3, np.nan])


def test_similar_species_names_remain_distinct(open_content):
    data = open_content(HEADER + "P,1,1\nK0,2,1\nK*0,3,1\nK0s,4,1\nomega,5,1\nOmega-,6,1\n")
    assert data["species"].values.tolist() == ["p", "K0", "K*0", "K0S", "omega", "Omega-"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "contains no table"),
        ("pi+,93.4,8.4\n", "no header was found"),
        (HEADER, "line 1: there are no data"),
        ("K+,20.8,1.7\n" + BASE_TABLE, "line 1: numbers precede the header"),
        (BASE_TABLE + "kaonn,1,1", "line 5, column 'species': Unknown species 'kaonn'"),
        (BASE_TABLE + "Xi,1,1", "line 5.*ambiguous"),
        (BASE_TABLE + "K+,20,8,1,7", "line 5: 5 cells under a header of 3"),
        (BASE_TABLE + "K+,20.8", "line 5: 2 cells"),
        (BASE_TABLE + "K+,20.8,", "line 5: K\\+ has no error"),
        (BASE_TABLE + "K+,20.8,0", "line 5: K\\+ has no error"),
        (BASE_TABLE + "K+,20.8,-1", "line 5.*negative"),
        (BASE_TABLE + "K+,0,1", "line 5.*above zero"),
        (BASE_TABLE + "K+,,1", "line 5.*no value"),
        ("name,pdg,value,error\np,211,9,1", "line 2: the code 211 is pi"),
        pytest.param(BASE_TABLE + f"K+,{'9' * 5000}x,1", "line 5.*1,000 characters", id="long cell"),
        (BASE_TABLE + "K+,inf,1", "line 5.*not a number"),
        (BASE_TABLE + "K+,1_0,1", "line 5.*not a number"),
        (BASE_TABLE + "K+,~0.1,1", "line 5.*not a number"),
        (BASE_TABLE + "K+,5 ± 1 mb,", "line 5.*not a number"),
        (BASE_TABLE + 'K+,"20.8,1.7\nK-,7.7,0.6', "line 5.*quotes"),
        (BASE_TABLE + "π+,94,8.4", "line 5: pi\\+ is given twice.*line 2"),
        ("value,error,species\n1,1,p\n#DIV/0!,1,K+", "line 3.*not a number"),
        ("species;value;error\npi+;1,465;106", "line 2.*decimal comma or a thousands separator"),
        ("species;value;error\npi+;1.465;10,6", "has a comma, but.*has a point"),
        ("species,value,error,scale\nd,9.8,1.6,0.01", "column 4, 'scale'"),
        ("species,value (x1000),error\nd,98,16", "scale factor"),
        ("species,value,error,Npart error\nd,98,16,3", "'Npart error', is not recognised"),
        ("species,value,yield,error\nd,1,2,1", "both give the value"),
        ("species,value,error,error\nd,9,2,1", "two columns have the header"),
        ("species,value,stat,sys,error\nd,50,3,4,1", "not the total"),
        ("species,value,err+\nd,1,1", "other side"),
        ("species,value,err+,err-\nd,1,1,", "one-sided"),
        ("species,value,error,energy\nd,1,1,158 AGeV", "not a beam energy"),
        ("species,value,error,energy\nd,1,1,39\np,1,1,", "line 3: p has no energy"),
        ("species,value,error,centrality\nd,1,1,10-May", "spreadsheet"),
        ("species,value,error,centrality\nd,1,1,10-5", "low to high"),
        ("species,value,error,feed-down\np,1,1,yes", "line 2.*Unknown feed-down"),
        ("species,value,error,fitted\np,1,1,maybe", "neither true nor false"),
        ("species,value,error,system\np,1,1,pp\nd,1,1,PbPb", "separate data sets"),
        ("species,value,error\nπ+,1,1".encode("utf-16"), "Save the file as UTF-8"),
    ],
)
def test_error_messages_name_the_file_and_the_cause(open_content, text, message):
    with pytest.raises(InputError, match=r"yields\.csv.*" + message):
        open_content(text)


def test_options_resolve_ambiguous_or_missing_fields(open_content):
    text = "what;N;error;scale\nV0;1,465;106;2"
    options = {"columns": {"what": "species", "N": "value", "scale": None}, "species": {"V0": "K0S"}}
    assert open_content(text, decimal=",", **options)["value"].sel(species="K0S") == 1.465
    assert open_content(text, decimal=".", **options)["value"].sel(species="K0S") == 1465
    data = open_content(
        BASE_TABLE, energy=pint.Quantity(2.76, "TeV"), centrality=(0, 5), system="Pb+Pb", acceptance="4pi"
    )
    assert [data[name].item() for name in ("energy", "centrality", "system")] == [2760, "0-5", "Pb-Pb"]
    with pytest.raises(InputError, match="Unknown column 'N'"):
        open_content(BASE_TABLE, columns={"N": "value"})
    with pytest.warns(UserWarning, match="'detector', is not used"):
        open_content("species,value,error,detector\np,1,1,TPC")


def test_lattice_tables_are_normalised_and_validated(open_content):
    data = open_content(
        "observable,T [GeV],value,error\nP/T^4,0.15,0.7,0.1\nPressure,0.14,0.5,0.2\nchi_11^BS,0.15,-0.04,5%"
    )
    assert data["temperature"].values.tolist() == [140, 150]
    np.testing.assert_allclose(data["error_minus"], [[0.2, 0.1], [np.nan, 0.002]])
    assert data["observable"].values.tolist() == ["pressure", "chi11BS"]
    for row, message in [
        ("presure,150,1,1", "Unknown observable"),
        ("pressure,0.15,1,1", "GeV"),
        ("cs2,150,1,", "error"),
    ]:
        with pytest.raises(InputError, match=f"line 2.*{message}"):
            open_content("observable,T,value,error\n" + row)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_SPECIES", "MAX_CELLS"])
def test_input_above_a_limit_raises(open_content, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=r"yields\.csv.*exceed the limit"):
        open_content(BASE_TABLE)
