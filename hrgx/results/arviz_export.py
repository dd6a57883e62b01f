"""Export of a posterior to ArviZ."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array, split_batches
from hrgx.context.measurements import select_measurements
from hrgx.data.netcdf import write_netcdf
from hrgx.errors import InputError
from hrgx.files import PathLike, check_writable
from hrgx.models.protocol import Model
from hrgx.results.arviz_import import import_arviz
from hrgx.results.format import StoredFit, read_models, require_posterior
from hrgx.results.layout import read_layout
from hrgx.results.mapping import evaluate_draws, map_datasets
from hrgx.results.mixture import expose_variant_settings
from hrgx.results.records import SAMPLE_DIMS
from hrgx.results.validation import validate_result
from hrgx.seeds import derive_generator
from hrgx.sweeps.outputs import Field, FitOutput, get_fields

_BATCH_SIZE = 256
_DIMS = ("datum", *SAMPLE_DIMS)


@dataclass(frozen=True)
class _Pointwise:
    log_likelihood: Annotated[Array, Field("log-likelihood of the datum, given all the others", _DIMS)]
    replica: Annotated[Array, Field("datum as it might be measured again", _DIMS)]


def _compute_pointwise(fit: StoredFit) -> Array:
    """Return the fields of `_Pointwise`, stacked."""
    problem, observations, theta = fit.problem, fit.observations, fit.theta.reshape(-1, fit.theta.shape[-1])
    predicted = fit.predict_draws().reshape(len(theta), -1)
    values = np.full((2, *predicted.shape), np.nan)
    for batch in split_batches(len(theta), _BATCH_SIZE):
        values[0][batch, problem.rows] = problem.compute_conditional(theta[batch])[1]
    rng = derive_generator(fit.settings["seed"], "replicas", theta[0].tobytes())
    measurements = select_measurements(observations, np.arange(len(observations.data)), fit.plan.is_positive)
    zeros, covariance = np.zeros(len(observations.data)), measurements.covariance
    noise = rng.multivariate_normal(zeros, covariance, len(theta), check_valid="ignore", method="eigh")
    noise += problem.draw_nuisance_noise(theta, measurements.value, rng)
    for block in problem.blocks:
        values[1][:, block.rows] = block.likelihood.simulate_data(predicted[:, block.rows], noise[:, block.rows])
    aligned = fit.layout.align_data(observations.data, np.moveaxis(values, -1, 0)).swapaxes(0, 1)
    return aligned.reshape(2, -1, *fit.theta.shape[:-1])


def _export_fit(model: Model | None, dataset: xr.Dataset) -> FitOutput:
    return FitOutput.from_records(_Pointwise(*evaluate_draws(dataset, model, _compute_pointwise)))


def _drop_missing(array: xr.DataArray, is_present: xr.DataArray, dim: str) -> xr.DataArray:
    """Return `array` or, if it lacks some entries, the others along the one dimension `dim`.

    A single NaN in the posterior or the log-likelihood would make all of `arviz.loo` NaN.
    """
    if is_present.all():
        return array
    indices = dict(zip(is_present.dims, np.nonzero(is_present.values), strict=True))
    labels = [
        ", ".join(map(str, row)) for row in zip(*(array[name].values[i] for name, i in indices.items()), strict=True)
    ]
    selected = array.variable.isel({name: xr.Variable(dim, index) for name, index in indices.items()})
    return xr.DataArray(selected, {dim: labels})


def _build_tree(result: xr.Dataset, model: Model | None) -> xr.DataTree:
    """Return ArviZ's groups. Each ensemble is one chain, with its walkers concatenated."""
    require_posterior(result := validate_result(result))
    read_models(expose_variant_settings(result), model)  # reports a wrong `model` before a lazy result is computed
    result = result.compute()
    chains, walker_counts = np.unique(result["chain"], return_counts=True)
    if len(set(walker_counts)) > 1:
        raise InputError("ArviZ needs ensembles of equal size, but some walkers were removed from the result.")
    result = result.isel(walker=np.argsort(result["chain"].values, kind="stable"))
    pointwise = map_datasets(result, partial(_export_fit, model), get_fields(_Pointwise), {})
    is_fitted = pointwise["log_likelihood"].notnull().all(SAMPLE_DIMS)
    if not is_fitted.any():
        raise InputError(f"There is no posterior to export: {result['status'].values.flat[0]}")
    used_data = {"datum": is_fitted.any([dim for dim in is_fitted.dims if dim != "datum"]).values}

    def select_data(array: xr.DataArray) -> xr.DataArray:
        return _drop_missing(array.isel(used_data), is_fitted.isel(used_data), "datum")

    def select_draws(*names: str) -> dict[str, xr.DataArray]:
        masks = {name: result[name].notnull().all(SAMPLE_DIMS) for name in names}
        return {name: _drop_missing(result[name], mask, f"{name}_entry") for name, mask in masks.items() if mask.any()}

    def build_group(**arrays: xr.DataArray) -> xr.Dataset:
        variables: dict[str, xr.Variable] = {}
        coords: dict[Hashable, Any] = {}
        for name, array in arrays.items():
            coords |= {dim: array[dim].variable for dim in array.dims if dim not in SAMPLE_DIMS}
            variables[name] = array.variable
            if "walker" in array.dims:
                array = array.transpose(*SAMPLE_DIMS, ...)
                values = array.values.reshape(len(chains), -1, *array.shape[2:])
                variables[name] = xr.Variable(("chain", "draw", *array.dims[2:]), values, array.attrs)
                coords |= {"chain": chains, "draw": np.arange(values.shape[1])}
        return xr.Dataset(variables, coords)

    groups = {
        "posterior": build_group(**select_draws(*read_layout(result).quantities)),
        "sample_stats": build_group(lp=select_draws("log_prob")["log_prob"]),
        "observed_data": build_group(value=select_data(result["observed"])),
        "posterior_predictive": build_group(value=select_data(pointwise["replica"])),
        "log_likelihood": build_group(value=select_data(pointwise["log_likelihood"])),
    }
    return xr.DataTree.from_dict(groups)


def to_inference_data(result: xr.Dataset, *, model: Model | None = None) -> Any:
    """Return the posterior, observed and predictive data and pointwise log-likelihood, for the installed ArviZ.

    With correlated errors, with `sigma_th` or in the PCA basis, a datum's log-likelihood is conditional on all the
    others. If the fits of a sweep differ in their data or parameters, the entries that exist lie along one dimension,
    `datum` or `<name>_entry`, with labels such as "39.0, pi+".
    """
    tree, arviz = _build_tree(result, model), import_arviz()
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def to_arviz_file(result: xr.Dataset, path: PathLike, *, model: Model | None = None) -> None:
    """Write a netCDF file that `arviz.from_netcdf` opens."""
    target = check_writable(path)
    write_netcdf(_build_tree(result, model), target)
