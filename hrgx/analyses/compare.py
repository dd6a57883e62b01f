"""Comparison of models that were fitted to the same data: Bayes factors, chi-squared and cross-validation."""

import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import xarray as xr

from hrgx.analyses import evidence
from hrgx.arrays import Array, Indices
from hrgx.context.resolver import collect_specs
from hrgx.errors import InputError, check_choice, format_list, issue_fit_warning
from hrgx.labels import build_dataset, build_variable, map_core_dims
from hrgx.models.protocol import Model
from hrgx.results.arviz_export import to_inference_data
from hrgx.results.arviz_import import import_arviz
from hrgx.results.diagnostics import update_diagnostics
from hrgx.results.format import (
    StoredFit,
    get_fit_dims,
    iterate_fits,
    needs_user_model,
    read_options,
    read_settings,
    require_posterior,
)
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_fits
from hrgx.results.records import BestFitRecord, PosteriorRecord
from hrgx.results.validation import validate_result
from hrgx.seeds import derive_seed_sequence
from hrgx.stats.evidence import Estimate, estimate_log_evidence
from hrgx.stats.priors import Prior
from hrgx.stats.sampling.options import SamplingOptions
from hrgx.stats.sampling.sampler import sample_problem
from hrgx.sweeps.outputs import Field, FitOutput, get_fields

_MAX_PARETO_K = 0.7
_REFIT_SAMPLING = SamplingOptions(walkers=128, ess=400)
_COPIED_FIELDS = {name: get_fields(BestFitRecord)[name] for name in ("chi2", "ndf")}
_COPIED_FIELDS["converged"] = get_fields(PosteriorRecord)["converged"]
_warnings_lock = threading.Lock()


@dataclass(frozen=True)
class _CrossValidation:
    elpd_loo: Annotated[float, Field("expected log predictive density, leaving out one datum at a time")]
    pareto_k: Annotated[float, Field("largest Pareto k of the importance weights")]
    refits: Annotated[int, Field("data that were too influential for importance sampling, and refitted")]
    pointwise: Annotated[Array, Field("each datum's part of elpd_loo", ("canonical_index",))]


@dataclass(frozen=True)
class _Subspace:
    fingerprint: Annotated[float, Field("differs between likelihoods that use different combinations of the data")]


def _get_canonical_indices(fit: StoredFit) -> Indices:
    """Return the index of each datum in an order that depends on the fitted data alone."""
    pairs = zip(fit.observations.data, fit.observations.value, strict=True)
    keys = [(not datum.fitted, datum.centrality, datum.name, datum.temperature or 0, value) for datum, value in pairs]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _fingerprint_subspace(fit: StoredFit) -> FitOutput:
    """The fingerprint is the squared length of a fixed vector's projection on the subspace of the likelihood."""
    probe = np.random.default_rng(0).standard_normal(len(fit.observations.data))[_get_canonical_indices(fit)]
    squares = ((block.likelihood.project_data(probe[block.rows]) ** 2).sum() for block in fit.problem.blocks)
    return FitOutput.from_records(_Subspace(sum(squares)))


def _run_psis(fit: StoredFit) -> tuple[list[int], Array, Array, Array]:
    """Return the rows of the fitted data, and of each ArviZ's leave-one-out log predictive density, its Pareto k, and
    the posterior variance of its log-likelihood.
    """
    data = to_inference_data(fit.dataset, model=fit.options.model)
    efficiency = min(float(fit.dataset["ess"].min()) / fit.dataset["log_prob"].size, 1)
    with _warnings_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")  # those data are refitted
        loo = import_arviz().loo(data, pointwise=True, reff=efficiency)
    pointwise = loo.loo_i if import_arviz().__version__.startswith("0.") else loo.elpd_i
    labels = fit.dataset["datum"].values[fit.layout.get_datum_indices(fit.observations.data)].tolist()
    variance = data["log_likelihood"]["value"].var(["chain", "draw"]).sel(datum=pointwise["datum"].values).values
    rows = [labels.index(label) for label in pointwise["datum"].values]
    return rows, pointwise.values.copy(), loo.pareto_k.values, variance


def _cross_validate(
    fit: StoredFit, estimates: Sequence[Estimate], evaluations: int, datum_count: int
) -> _CrossValidation:
    rows, elpd, pareto_k, variance = _run_psis(fit)
    # The estimate of k is noisy. A datum with the leverage k has a variance of at least k^2 / 2, which is not.
    unreliable = np.flatnonzero(~(pareto_k <= _MAX_PARETO_K) | (variance > _MAX_PARETO_K**2 / 2))
    for index in unreliable:
        row = rows[index]
        for (_, problem), estimate in zip(fit.subproblems, estimates, strict=True):
            if row in problem.rows:
                # The ratio of the evidences is the predictive density, however weakly the other data predict the datum.
                seed = derive_seed_sequence(fit.settings["seed"], "refit", row)
                reduced = problem.marginalise_rows([row])
                theta, converged = sample_problem(reduced, _REFIT_SAMPLING, seed)
                reduced_estimate = estimate_log_evidence(reduced, theta, np.random.default_rng(seed), evaluations // 4)
                elpd[index] = estimate.value - reduced_estimate.value
                if not converged:
                    remedy = "Calibrate with a larger max_steps, or pass loo=False."
                    lines = [f"It omits {fit.observations.data[row]}. {remedy}"]
                    issue_fit_warning("A refit for elpd_loo did not converge, so elpd_loo may be inaccurate.", lines)
    pointwise = np.full(datum_count, np.nan)
    pointwise[_get_canonical_indices(fit)[rows]] = elpd
    return _CrossValidation(elpd.sum(), pareto_k.max(), len(unreliable), pointwise)


def _compute_scores(names: Sequence[str], evaluations: int, loo: bool, datum_count: int, fit: StoredFit) -> FitOutput:
    estimates = evidence.estimate_subproblems(fit, evaluations)
    cross_validation = [_cross_validate(fit, estimates, evaluations, datum_count)] if loo else []
    copied = {name: fit.dataset[name].values for name in _COPIED_FIELDS}
    return FitOutput.from_records(evidence.build_evidence(fit, names, estimates), *cross_validation, copied)


def _iterate_fitted_data(result: xr.Dataset) -> Iterator[tuple[str, set[tuple[str, ...]]]]:
    """Yield the basis of each fit, and its fitted data with their errors. This does not compute a lazy result."""
    data = read_layout(result).data
    for fit in iterate_fits(result):
        columns = [fit[name].values for name in ("observed", "stat", "sys")]
        for name in ("stat_asymmetry", "sys_asymmetry", "confidence_level"):  # format 1 lacks them
            columns.append(np.nan_to_num(fit[name].values) if name in fit else np.zeros(len(data)))
        numbers = np.transpose(columns)
        rows = np.flatnonzero(fit["fitted"].values & fit["observed"].notnull().values)
        yield read_settings(fit)["basis"], {(str(data[row]), *(f"{x:.9g}" for x in numbers[row])) for row in rows}


def check_same_data(results: Mapping[str, xr.Dataset]) -> None:
    (reference, first), *others = results.items()
    dims, expected = get_fit_dims(first), list(_iterate_fitted_data(first))
    for name, result in others:
        pair = f"{reference!r} and {name!r}"
        if get_fit_dims(result) != dims or not all(result[dim].variable.equals(first[dim].variable) for dim in dims):
            raise InputError(f"{pair} do not hold the same fits. Select the same labels of each sweep.")
        for (basis, data), (other_basis, other_data) in zip(expected, _iterate_fitted_data(result), strict=True):
            if basis != other_basis:
                raise InputError(f"{pair} cannot be compared: their bases are {basis!r} and {other_basis!r}.")
            if labels := sorted({entry[0] for entry in data ^ other_data}):
                raise InputError(f"{pair} cannot be compared: their data or errors differ in {format_list(labels, 8)}.")


def _list_default_priors(result: xr.Dataset, model: Model | None) -> dict[str, Prior]:
    """Return the default prior of each parameter that the first fit of `result` leaves at its default."""
    options = read_options(next(iterate_fits(result)), model)
    user_set_names = {rule.name for rule in options.rules if not rule.label}
    names = set(read_layout(result).quantities) - user_set_names - ({"R"} if "volume" in user_set_names else set())
    specs = collect_specs(options.model, options, has_offsets=True)
    defaults = {name: spec.fit_prior or spec.default for name, spec in specs.items() if name in names}
    return {name: prior for name, prior in defaults.items() if isinstance(prior, Prior)}


def _check_default_priors(results: Mapping[str, xr.Dataset], models: Mapping[str, Any]) -> None:
    """Raise InputError if a Bayes factor would measure a difference between priors that the user never chose."""
    first_priors: dict[str, tuple[str, Prior]] = {}
    for name, result in results.items():
        if needs_user_model(result):  # the defaults of a user's model are the user's choice
            continue
        for parameter, prior in _list_default_priors(result, models.get(name)).items():
            other, other_prior = first_priors.setdefault(parameter, (name, prior))
            if prior != other_prior:
                raise InputError(
                    f"{other!r} and {name!r} cannot be compared: their default priors of {parameter} differ "
                    f"({other_prior}, and {prior}), which would count as evidence. Calibrate both with the same "
                    f"version of hrgx, or state the prior with priors={{{parameter!r}: ...}}."
                )


def _check_same_subspace(names: Sequence[str], fingerprints: Array) -> float:
    """Raise InputError if the `fingerprints` of the variants differ; else return 0."""
    for index in np.flatnonzero(abs(fingerprints / fingerprints[0] - 1) > 1e-7)[:1]:
        raise InputError(
            f"{names[0]!r} and {names[index]!r} cannot be compared: their likelihoods hold different combinations "
            "of the data, since they keep different principal components or divide out different volumes. Compare "
            "them with basis='yields'."
        )
    return 0.0


def _split_by_name(results: Mapping[str, xr.Dataset] | xr.Dataset, reference: str | None) -> dict[str, xr.Dataset]:
    """Return the results by name, with the reference first."""
    named: dict[str, Any] = {}
    if isinstance(results, xr.Dataset) and "variant" in results.dims:
        named = {str(name): results.sel(variant=name, drop=True) for name in results["variant"].values}
    elif isinstance(results, Mapping) and all(isinstance(result, xr.Dataset) for result in results.values()):
        named = {str(name): result.drop_vars("variant", errors="ignore") for name, result in results.items()}
    if len(named) < 2 or any("variant" in result.dims for result in named.values()):
        raise InputError("compare needs two or more posteriors: a dict of them by name, or one along `variant`.")
    named = {name: update_diagnostics(validate_result(result)) for name, result in named.items()}
    for result in named.values():
        require_posterior(result)
    check_choice("reference", reference := next(iter(named)) if reference is None else reference, named)
    return {reference: named[reference]} | named


def _subtract_reference(table: xr.Dataset) -> xr.Dataset:
    reference, is_alternative = table.isel(variant=0, drop=True), table["variant"] != table["variant"][0]
    change = {name: table[name] - reference[name] for name in table.data_vars if name != "converged"}
    error = (table["log_evidence_error"] ** 2 + reference["log_evidence_error"] ** 2) ** 0.5 * is_alternative
    by_prior = change["log_evidence_by_prior"]
    columns = {
        "log_bayes_factor": (change["log_evidence"], "log evidence minus the reference's"),
        "log_bayes_factor_error": (error, "Monte Carlo error of the log Bayes factor"),
        "log_bayes_factor_by_prior": (by_prior, "log Bayes factor with one parameter's priors rescaled in both models"),
        "delta_chi2": (change["chi2"], "chi-squared minus the reference's"),
        "delta_ndf": (change["ndf"], "ndf minus the reference's"),
    }
    if "elpd_loo" in table:
        pointwise, dim = change["pointwise"], "canonical_index"
        scatter = ((pointwise - pointwise.sum(dim) / pointwise.count(dim).clip(1)) ** 2).sum(dim, min_count=1) ** 0.5
        columns["delta_elpd_loo"] = change["elpd_loo"], "elpd_loo minus the reference's"
        columns["delta_elpd_loo_error"] = scatter, "its standard error, from the scatter over the data"
    return build_dataset(columns).assign(table.drop_dims("canonical_index", errors="ignore").data_vars)


def compare(
    results: Mapping[str, xr.Dataset] | xr.Dataset,
    *,
    reference: str | None = None,
    loo: bool = True,
    evaluations: int = evidence.DEFAULT_EVALUATIONS,
    model: Model | Mapping[str, Model] | None = None,
) -> xr.Dataset:
    """Compare several models of the same data, along `variant`; lazy if a result is.

    Parameters
    ----------
    results
        Posteriors by name, or the result of `variants`. Different data, errors or bases are an error.
    reference
        The result with which the others are compared; by default the first.
    loo
        Also cross-validate with ArviZ. Each influential datum, such as one whose Pareto k exceeds 0.7, costs a refit.
    evaluations, model
        As in `evidence`. User-defined models may be a dict by result name.

    Returns
    -------
    xarray.Dataset
        `log_bayes_factor` and `delta_elpd_loo`, positive where a variant does better than the reference, with their
        errors; `log_bayes_factor_by_prior`, with one parameter's priors `prior_width` times as wide; `delta_chi2` and
        `delta_ndf`; and the values of each variant, with whether it `converged`.
    """
    named = _split_by_name(results, reference)
    evidence.check_evaluations(evaluations)
    check_same_data(named)
    # If no result needs a single `model`, all get it, so that the mistake is reported.
    recipients = [name for name in named if needs_user_model(named[name])] or list(named)
    models = model if isinstance(model, Mapping) else dict.fromkeys(recipients, model)

    _check_default_priors(named, models)

    def stack_tables(tables: Sequence[xr.Dataset]) -> xr.Dataset:
        stacked = xr.concat([table.reset_coords(drop=True) for table in tables], "variant", join="exact")
        return stacked.assign_coords(variant=build_variable("variant", list(named), "model"))

    fields = get_fields(_Subspace)
    subspaces = [map_fits(named[name], _fingerprint_subspace, fields, model=models.get(name)) for name in named]
    fingerprints = stack_tables(subspaces)["fingerprint"]
    zeros = map_core_dims(partial(_check_same_subspace, list(named)), [(fingerprints, ["variant"])], [[]])
    datum_count = max(result.sizes["datum"] for result in named.values())
    coords = evidence.build_prior_coords(list(named.values()))
    coords["canonical_index"] = xr.Variable("canonical_index", np.arange(datum_count))
    function = partial(_compute_scores, coords["prior"].values.tolist(), evaluations, loo, datum_count)
    fields = get_fields(evidence.Evidence) | (get_fields(_CrossValidation) if loo else {}) | _COPIED_FIELDS
    table = stack_tables([map_fits(named[name], function, fields, coords, models.get(name)) for name in named])
    # Every number depends on the check, so that computing any part of a lazy table raises its error.
    numeric = {name: array for name, array in table.data_vars.items() if name != "converged"}
    table = table.assign({name: (array + zeros).assign_attrs(array.attrs) for name, array in numeric.items()})
    return _subtract_reference(table).assign_attrs(reference=next(iter(named)))
