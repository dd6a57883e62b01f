"""Model averaging: one posterior that mixes the draws of several variants."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from hrgx.analyses.compare import check_same_data, compare
from hrgx.arrays import Array, Indices, Mask
from hrgx.errors import InputError, check_choice
from hrgx.labels import build_variable
from hrgx.models.parameters import ParameterKey
from hrgx.models.protocol import Model
from hrgx.results.diagnostics import update_diagnostics
from hrgx.results.format import get_fit_dims, read_settings, require_posterior, select_parameter
from hrgx.results.layout import read_layout
from hrgx.results.mixture import INDEX_VARIABLE, VARIANT_PREFIX, refuse_mixture
from hrgx.results.records import SAMPLE_DIMS
from hrgx.results.validation import MIXTURE_DIM, validate_result
from hrgx.seeds import derive_generator

_WORST_CASE_DIAGNOSTICS = ("r_hat", "split_r_hat", "autocorrelation_time")


def _assign_draws(weights: Array, shape: tuple[int, ...], seed: int) -> Indices:
    """Return the variant of each draw. Each variant has its fraction `weights` of them, to within one draw."""
    count = int(np.prod(shape))
    indices = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)
    return derive_generator(seed, "average").permutation(indices).reshape(shape)


def _find_best_value(mixture: xr.Dataset, leading: xr.Dataset, key: ParameterKey) -> float:
    """Return `key` at the best point of the `leading` variant; NaN unless every draw has one value of it."""
    highest, negated = (select_parameter(sign * mixture[[key.name]], key) for sign in (1, -1))
    if highest is None or negated is None or not (highest == -negated).all():
        return np.nan
    for other, value in zip(read_layout(leading).keys, leading["best"].values, strict=True):
        covers_region = all(label in ("", expected) for label, expected in zip(other.region, key.region, strict=True))
        if other.name == key.name and covers_region and np.isfinite(value):
            return float(value)
    return float(np.asarray(select_parameter(leading, key)).max())  # fixed in that variant


def _describe_mixture(fits: xr.Dataset, weights: Array, is_used: Mask, method: str, best: Array) -> str:
    names, parameters = fits["variant"].values, fits["parameter_name"].values
    entries = ", ".join(f"{name} {weight:.3g}" for name, weight in zip(names, weights, strict=True))
    leading_name = names[weights.argmax()]
    notes = [f"Average of variants with {method} weights: {entries}. MAP, chi2 and pulls are those of {leading_name}."]
    free_names = dict.fromkeys(parameters[np.isfinite(fits["best"].values[is_used]).any(axis=0)])
    if omitted := [name for name in free_names if name not in parameters[np.isfinite(best)]]:
        notes.append(f"Not listed, since some variants lack them: {', '.join(omitted)}.")
    for name, text in zip(names[is_used], fits["notes"].values[is_used], strict=True):
        notes += [f"{name}: {line}" for line in str(text).splitlines()]
    return "\n".join(notes)


def _combine_ess(ess: Array, counts: Indices) -> Array:
    """Return the ESS of a mixture of `counts` random draws from chains with `ess` (variants, parameters)."""
    ess = np.where(np.isnan(ess), np.fmin.reduce(ess, axis=1, keepdims=True), ess)
    total, counts = counts.sum(), counts[:, None]
    # The variance of a subsample's mean is that of the whole chain's mean, plus that of the subsampling.
    return 1 / ((counts / total) ** 2 * (1 / ess + 1 / counts - 1 / total)).sum(axis=0)


def _mix_fit(fits: xr.Dataset, weights: Array, method: str) -> dict[str, xr.Variable]:
    """Return the data variables of the mixture of `fits`, which has the one sweep dimension `variant`."""
    leading = fits.isel(variant=int(weights.argmax()), drop=True)
    indices = _assign_draws(weights, leading["log_prob"].shape, read_settings(leading)["seed"])
    counts = np.bincount(indices.ravel(), minlength=len(weights))
    indexers = {dim: xr.Variable(dim, np.arange(size)) for dim, size in zip(SAMPLE_DIMS, indices.shape, strict=True)}
    indexers["variant"] = xr.Variable(SAMPLE_DIMS, indices)
    variables = {
        str(name): fits.variables[name].isel(indexers).transpose(*array.dims)
        if "draw" in array.dims
        else array.variable
        for name, array in leading.data_vars.items()
    }
    used, mixture = fits.isel(variant=counts > 0), leading.assign(variables)
    best = np.array([_find_best_value(mixture, leading, key) for key in read_layout(leading).keys])
    best[used["best"].isnull().all("variant").values] = np.nan
    values = {name: np.fmax.reduce(used[name].values) for name in _WORST_CASE_DIAGNOSTICS} | {
        "best": best,
        "ess": np.where(np.isnan(best), np.nan, _combine_ess(used["ess"].values, counts[counts > 0])),
        "converged": used["converged"].values.all(),
        "notes": _describe_mixture(fits, weights, counts > 0, method, best),
    }
    variables |= {name: xr.Variable(variables[name].dims, item, variables[name].attrs) for name, item in values.items()}
    variables[INDEX_VARIABLE] = build_variable(SAMPLE_DIMS, indices, f"index along {MIXTURE_DIM} of each draw")
    return variables | {"weight": build_variable(MIXTURE_DIM, weights, "weight of the variant")}


def _stack_fits(mixtures: list[dict[str, xr.Variable]], sizes: Mapping[str, int]) -> dict[str, xr.Variable]:
    variables = {}
    for name, first in mixtures[0].items():
        values = np.stack([mixture[name].values for mixture in mixtures])
        variables[name] = xr.Variable(
            (*sizes, *first.dims), values.reshape((*sizes.values(), *first.shape)), first.attrs
        )
    return variables


def _differs_by_variant(variable: xr.Variable) -> bool:
    return not variable.equals(variable.isel(variant=0).set_dims(variable.sizes))


def average(
    result: xr.Dataset, *, weights: str = "evidence", model: Model | Mapping[str, Model] | None = None
) -> xr.Dataset:
    """Return one posterior that mixes the posteriors along `variant`, which must be fitted to the same data.

    Each draw comes from one variant, and `predict`, `thermodynamics` and `origins` evaluate it with that variant's
    model. A parameter that a variant fixes has that value in its draws. `weight` lies along `mixed_variant`; `best`,
    `chi2` and the pulls are those of the variant with the largest weight. Analyses that need one likelihood, such as
    `evidence` and `extend`, raise InputError. A lazy `result` is computed.

    Parameters
    ----------
    weights
        "evidence" weights each variant by its evidence, separately for each fit of a sweep, so the weights depend on
        the widths of the priors; see `compare`. "equal" gives all variants the same weight.
    model
        The user-defined model, or a dict of them by variant, which "evidence" needs.
    """
    check_choice("weights", weights, ("evidence", "equal"))
    refuse_mixture(result := validate_result(result))
    if "variant" not in get_fit_dims(result) or result.sizes["variant"] < 2:
        raise InputError("average needs the result of variants, with two or more along `variant`.")
    if "log_prob" not in result:
        raise InputError("average mixes posteriors, but these are best fits. Run variants with method='calibrate'.")
    require_posterior(result)
    names = result["variant"].values.tolist()
    if len(set(names)) < len(names):
        raise InputError("`result` holds a variant twice. Give each variant its own name.")
    check_same_data({name: result.sel(variant=name, drop=True) for name in names})
    result = update_diagnostics(result.compute())
    if (is_failed := result["status"].values != "ok").any():
        raise InputError(f"The average would miss a variant that failed: {result['status'].values[is_failed][0]}")
    if "sigma_th" in result:  # a likelihood without it has no model error
        result = result.assign(sigma_th=result["sigma_th"].fillna(0))
    log_weights = xr.zeros_like(result["chi2"])
    if weights == "evidence":
        log_weights = compare(result, loo=False, model=model)["log_bayes_factor"]
    sizes = {dim: result.sizes[dim] for dim in get_fit_dims(result) if dim != "variant"}
    by_fit, mixtures = log_weights.transpose(*sizes, "variant").values, []
    for index in np.ndindex(*sizes.values()):
        relative = np.exp(by_fit[index] - by_fit[index].max())
        mixtures.append(_mix_fit(result.isel(dict(zip(sizes, index, strict=True))), relative / relative.sum(), weights))
    variables = _stack_fits(mixtures, sizes)
    for name, array in result.data_vars.items():
        if "variant" not in array.dims:
            variables[str(name)] = array.variable
        elif name == "settings" or ("walker" not in array.dims and _differs_by_variant(array.variable)):
            variables[f"{VARIANT_PREFIX}{name}"] = array.rename(variant=MIXTURE_DIM).variable
    coords = {name: coord.variable for name, coord in result.coords.items() if "variant" not in coord.dims}
    coords[MIXTURE_DIM] = build_variable(MIXTURE_DIM, names, "variant of the analysis")
    return validate_result(xr.Dataset(variables, coords, result.attrs))
