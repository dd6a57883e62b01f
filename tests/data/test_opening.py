import pytest
import xarray as xr

from hrgx.data import correlate, open_dataset
from hrgx.data.netcdf import FORMAT_VERSION
from hrgx.errors import InputError


@pytest.mark.parametrize(
    "transform",
    [
        lambda data: data,
        lambda data: data.chunk(energy=1),
        lambda data: data.sel(energy=200, centrality="0-5"),
        lambda data: data.drop_sel(species="p"),
        lambda data: data.where(data["value"] > 1),
        lambda data: correlate(data).sel(energy=200),
    ],
)
def test_transformed_data_round_trip_through_netcdf(transform, tmp_path):
    data = transform(open_dataset("star-auau"))
    data.to_netcdf(tmp_path / "data.nc")
    reopened = open_dataset(tmp_path / "data.nc")
    xr.testing.assert_equal(reopened[["value", "sys"]], data[["value", "sys"]].compute())
    assert (reopened["feed_down"] == data["feed_down"].fillna("")).all()


def test_netcdf_is_loaded_or_lazy_and_rejects_newer_or_invalid_files(tmp_path):
    path, data = tmp_path / "data.nc", open_dataset("central")
    data.assign_attrs(hrgx_format=FORMAT_VERSION).to_netcdf(path)
    with open_dataset(path, chunks={}) as lazy:
        assert lazy["value"].chunks
    loaded = open_dataset(path)
    data.assign_attrs(hrgx_format=FORMAT_VERSION + 1).to_netcdf(path)
    xr.testing.assert_equal(loaded["value"], data["value"])
    with pytest.raises(InputError, match=f"format version {FORMAT_VERSION + 1}"):
        open_dataset(path)
    path.write_text("species,value,error")
    with pytest.raises(InputError, match="cannot be read as netCDF"):
        open_dataset(path)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("centrall", {}, "Unknown data set 'centrall'.*central"),
        ("absent.csv", {}, "no file or directory 'absent.csv'"),
        ("", {}, "Unknown data set"),
        ("central", {"energy": 39}, r"\.sel\(\)"),
        ("central", {"decimal": ","}, "built in"),
        ("lattice-hotqcd", {"feed_down": "weak"}, "yields only"),
        ({}, {}, "from_yields"),
    ],
)
def test_invalid_source_or_options_raise(source, options, message):
    with pytest.raises(InputError, match=message):
        open_dataset(source, **options)


@pytest.mark.parametrize("name", ["central", "lattice-hotqcd"])
def test_automatic_chunks_include_text_variables(name):
    data = open_dataset(name, chunks="auto")
    assert data["reference"].chunks == data["value"].chunks is not None


def test_correlations_can_be_dropped_from_built_in_sets_and_files(tmp_path, get_correlation_origin):
    data = open_dataset("central").sel(energy=39)
    data.to_netcdf(tmp_path / "data.nc")
    independent = [open_dataset(source, correlated=False) for source in ("central", tmp_path / "data.nc")]
    assert [get_correlation_origin(item) for item in (data, *independent)] == ["built-in", "", ""]
