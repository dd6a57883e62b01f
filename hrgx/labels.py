"""Labelled variables, and array functions applied to them. All have `units` and `long_name`."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

Coordinates = Mapping[str, xr.Variable]


def build_attributes(long_name: str, units: str = "1") -> dict[str, str]:
    return {"units": units, "long_name": long_name}


def build_variable(dims: Iterable[Hashable], values: Any, long_name: str, units: str = "1") -> xr.Variable:
    """A list or tuple of strings becomes an object array, so that assignment never truncates a label."""
    if isinstance(values, list | tuple):
        values = np.array(values, object if all(isinstance(item, str) for item in values) else None)
    elif isinstance(values, np.ndarray) and values.ndim == 0 and isinstance(values.item(), str):
        values = np.array(values.item())  # Dataset.where fails on a scalar string of dtype object
    # Without the fast path, xarray searches every object array for dates.
    return xr.Variable(dims, values, build_attributes(long_name, units), fastpath=np.ndim(values) > 0)


def build_dataset(columns: Mapping[str, tuple[xr.DataArray, str]]) -> xr.Dataset:
    """Return a Dataset of dimensionless variables, each given as an array and its long name."""
    return xr.Dataset({name: array.assign_attrs(build_attributes(text)) for name, (array, text) in columns.items()})


def index_energy_of_bins(data: xr.Dataset) -> xr.Dataset:
    """In a joint fit of several energies, `energy` lies along `centrality`. An index lets `.sel(energy=...)` work."""
    is_joint_scan = "energy" in data.coords and data["energy"].dims == ("centrality",)
    return data.set_xindex("energy") if is_joint_scan and "energy" not in data.xindexes else data


def map_core_dims(
    function: Callable[..., Any],
    inputs: Sequence[tuple[xr.DataArray, Sequence[str]]],
    output_dims: Sequence[Sequence[str]],
    dtypes: Sequence[type] | None = None,
    **output_sizes: int,
) -> Any:
    """Apply `function` to the core dimensions of `inputs` at each index of the others, lazily if an input is lazy.

    Each input comes with its core dimensions. Outputs are floats by default; `output_sizes` are of new dimensions.
    """
    return xr.apply_ufunc(
        function,
        *(array for array, _ in inputs),
        input_core_dims=[dims for _, dims in inputs],
        output_core_dims=output_dims,
        vectorize=True,
        dask="parallelized",
        output_dtypes=dtypes or [float] * len(output_dims),
        dask_gufunc_kwargs={"output_sizes": output_sizes, "allow_rechunk": True},
    )
