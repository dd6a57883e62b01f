"""Sobol indices: the fraction of each prediction's variance over a box of parameters that is due to each of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import xarray as xr

from hrgx.analyses.ratio_space import RatioSpace
from hrgx.arrays import Array
from hrgx.checkpoint import CheckpointStore
from hrgx.context.fit_context import FitContext
from hrgx.emulation.restriction import restrict_response
from hrgx.errors import InputError, check_choice
from hrgx.files import PathLike
from hrgx.gas.model import HRG
from hrgx.labels import build_variable
from hrgx.models.parameters import Role, parse_prior
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, get_fit_dims, read_models, require_posterior
from hrgx.results.layout import Layout, read_layout
from hrgx.results.mapping import map_fits
from hrgx.results.validation import validate_result
from hrgx.stats.predictor import UNIT_VOLUME_RADIUS
from hrgx.stats.priors import Prior
from hrgx.stats.sobol import SobolEstimator
from hrgx.sweeps.outputs import STATUS_FIELD, Field, FitOutput, Schema, get_fields, stack_outputs
from hrgx.sweeps.runner import Fits, Progress, SweepTask, run_fits, run_sweep
from hrgx.sweeps.sweep import Data, Sweep

_OUTPUT_DIMS = {"data": "datum", "ratios": "ratio", "log-ratios": "ratio", "components": "pc"}  # by the option `of`
_POSTERIOR_LEVELS = (0.005, 0.995)
_SINGLE, _PAIR = ("outputs", "parameter"), ("outputs", "parameter", "parameter2")


@dataclass(frozen=True)
class _Indices:
    first: Annotated[Array, Field("first-order Sobol index", _SINGLE)]
    first_error: Annotated[Array, Field("half width of the first-order index's 95% confidence interval", _SINGLE)]
    total: Annotated[Array, Field("total Sobol index", _SINGLE)]
    total_error: Annotated[Array, Field("half width of the total index's 95% confidence interval", _SINGLE)]


@dataclass(frozen=True)
class _PairIndices(_Indices):
    second: Annotated[Array, Field("second-order Sobol index", _PAIR)]
    second_error: Annotated[Array, Field("half width of the second-order index's 95% confidence interval", _PAIR)]


def _estimate_output(estimator: SobolEstimator, values: Array, varied: Sequence[int], factor_count: int) -> FitOutput:
    record_type = _PairIndices if estimator.second_order else _Indices
    return FitOutput.from_records(record_type(*estimator.estimate_indices(values, varied, factor_count)))


def _declare_outputs(
    estimator: SobolEstimator, factors: Sequence[str], dims: Sequence[str]
) -> tuple[dict[str, Field], dict[str, xr.Variable]]:
    fields = get_fields(_PairIndices if estimator.second_order else _Indices, outputs=dims)
    return fields, {dim: build_variable(dim, factors, "parameter") for dim in _PAIR[1 : 2 + estimator.second_order]}


@dataclass(frozen=True, eq=False)
class _SobolTask(SweepTask):
    """A factor is a parameter in all bins at once, since the yields of each bin depend only on its own values."""

    estimator: SobolEstimator
    layout: Layout
    varied_names: tuple[str, ...]
    output_kind: str
    priors: Mapping[str, Prior]  # by name; they replace the intervals of a posterior

    @property
    def factors(self) -> list[str]:
        keys = [key for key in self.layout.keys if key.name in self.varied_names]
        if not keys:
            raise InputError("No parameter is left to vary. Give at least one a prior.")
        return list(dict.fromkeys(key.drop_centrality().label for key in keys))

    def declare_outputs(self) -> tuple[dict[str, Field], dict[str, xr.Variable]]:
        space = None if self.output_kind == "data" else RatioSpace.from_data(self.layout.data)
        dims = (*(space.bin_dims if space else ()), _OUTPUT_DIMS[self.output_kind])
        fields, factor_coords = _declare_outputs(self.estimator, self.factors, dims)
        coords = {name: coord for name, coord in (space or self.layout).to_coords().items() if coord.dims[0] in dims}
        return fields | STATUS_FIELD, coords | factor_coords

    def _get_priors(self, fit: FitContext) -> list[Prior]:
        if not isinstance(fit, StoredFit):
            return [parameter.prior for parameter in fit.plan.parameter_map.parameters.values()]
        intervals = np.quantile(fit.theta.reshape(-1, fit.theta.shape[-1]), _POSTERIOR_LEVELS, axis=0).T.tolist()
        return [self.priors.get(key.name) or Prior(*pair) for key, pair in zip(fit.plan.keys, intervals, strict=True)]

    def _transform_predictions(self, fit: FitContext, predicted: Array) -> Array:
        """Map (runs, data) to (*outputs, runs)."""
        if self.output_kind == "data":
            return self.layout.align_data(fit.observations.data, predicted.T)
        space = RatioSpace.from_data(self.layout.data)
        table = space.allocate_table(_OUTPUT_DIMS[self.output_kind], len(predicted))
        for item in space.iterate_bins(fit):
            if self.output_kind == "components":
                table[item.bin_index, : len(item.rows) - 1] = item.compute_scores(predicted).T
            else:
                table[item.bin_index, item.ratio_indices] = item.compute_log_ratios(predicted).T
        return np.exp(table) if self.output_kind == "ratios" else table

    def run_batch(self, fits: Fits, store: CheckpointStore, progress: Progress) -> Iterator[FitOutput]:
        (fit,), factors = fits, self.factors
        labels = [key.drop_centrality().label for key in fit.plan.keys]
        varied = [label for label in factors if label in labels]
        levels = self.estimator.draw_levels(len(varied))
        full_theta = np.full((len(levels), len(labels) + len(fit.plan.parameter_map.marginalised)), UNIT_VOLUME_RADIUS)
        for column, (label, prior) in enumerate(zip(labels, self._get_priors(fit), strict=True)):
            full_theta[:, column] = prior.compute_quantile(levels[:, varied.index(label)] if label in varied else 0.5)
        values = self._transform_predictions(fit, fit.predict_data(full_theta))
        yield _estimate_output(self.estimator, values, list(map(factors.index, varied)), len(factors))


def _analyse_model(model: Model, estimator: SobolEstimator, priors: Any, fixed: Any) -> xr.Dataset:
    response, free_priors = restrict_response(model, model.build_response(), priors, fixed)
    levels, count = estimator.draw_levels(len(free_priors)), len(free_priors)
    points = [prior.compute_quantile(column) for prior, column in zip(free_priors, levels.T, strict=True)]
    output = _estimate_output(estimator, response(np.column_stack(points)).T, range(count), count)
    fields, coords = _declare_outputs(estimator, response.inputs, ["observable"])
    coords["observable"] = build_variable("observable", response.outputs, "output of the model")
    schema = Schema((), fields, coords)
    return schema.build_dataset(stack_outputs(schema.types, [output], ()))


def _run_stored_fit(task: SweepTask, store: CheckpointStore, dims: Sequence[str], fit: StoredFit) -> FitOutput:
    label = ", ".join(f"{dim} = {fit.dataset[dim].item()}" for dim in sorted(dims) if dim in fit.dataset.coords)
    return next(run_fits(task, store, [replace(fit, label=label)], int))[1]


def _analyse_posterior(
    result: xr.Dataset, model: Model | None, estimator: SobolEstimator, of: str, priors: Any, store: CheckpointStore
) -> xr.Dataset:
    require_posterior(result := validate_result(result))
    layout = read_layout(result)
    models = read_models(result, model)
    names = [name for name in layout.quantities if any(name in item.parameter_specs for item in models)]
    for name in priors or {}:
        check_choice("free parameter", name, names)
    overrides = {name: parse_prior(name, prior) for name, prior in (priors or {}).items()}
    task = _SobolTask(estimator, layout, tuple(names), of, overrides)
    return map_fits(result, partial(_run_stored_fit, task, store, get_fit_dims(result)), *task.declare_outputs(), model)


def _analyse_data(
    data: Any, model: Model | None, estimator: SobolEstimator, of: str, priors: Any, fixed: Any, store: CheckpointStore
) -> xr.Dataset:
    sweep = Sweep.from_data(data, model, fixed, priors=priors)
    specs = sweep.fits[0].options.model.parameter_specs
    # A radius that only scales the yields would, over its default prior, mask every other parameter.
    relevant = {*(priors or {}), *(spec.fallback for spec in specs.values())}
    names = tuple(name for name, spec in specs.items() if spec.role is Role.INPUT or name in relevant)
    task = _SobolTask(estimator, Layout.from_sweep(sweep), names, of, {})
    fields, coords = task.declare_outputs()
    inherited = {name: coord.variable for name, coord in sweep.coords.coords.items() if "centrality" not in coord.dims}
    return run_sweep(task, sweep, Schema(sweep.dims, fields, {**inherited, **coords}), store)


def sobol(
    source: Data | Model,
    model: Model | None = None,
    *,
    of: str = "data",
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    samples: int = 1024,
    second_order: bool = False,
    seed: int | None = None,
    checkpoint: PathLike | None = None,
) -> xr.Dataset:
    """Return the `first`-order and `total` Sobol index of each prediction and parameter, with 95% intervals.

    Parameters
    ----------
    source
        A posterior, whose parameters vary over their central 99% intervals; data, with `model`, `priors` and
        `fixed` as for `calibrate`, whose parameters vary over those priors; or a `Model` or `Emulator` alone.
        Each energy is analysed separately, and lazily if the source is lazy.
    model
        The model for data. For a posterior, only a user-defined model, which a result cannot store.
    of
        "data", which are yields or lattice observables; all "ratios" or "log-ratios" of the fitted yields; or
        their principal "components".
    priors
        Other ranges or distributions for some parameters. With data, R varies only if it is given one.
    samples
        A power of two. The model is evaluated samples * (parameters + 2) times.
    second_order
        Adds the `second`-order index of each pair, at about twice the evaluations.
    seed
        Fixes every number. Without one, a seed is drawn and recorded.
    checkpoint
        As in `calibrate`.
    """
    check_choice("value of `of`:", of, _OUTPUT_DIMS)
    store = CheckpointStore.open(checkpoint)
    estimator = SobolEstimator(samples, bool(second_order), store.resolve_seed(seed))
    if isinstance(source, xr.Dataset) and "settings" in source:
        if fixed:
            raise InputError("A posterior stores its gas and fixed values. To change them, pass data instead.")
        indices = _analyse_posterior(source, model, estimator, of, priors, store)
    elif not isinstance(source, Model):
        indices = _analyse_data(source, model, estimator, of, priors, fixed, store)
    elif isinstance(source, HRG):
        raise InputError("A gas has no default outputs. Pass data first, as in sobol(data, gas, priors=...).")
    elif model is not None or of != "data":
        raise InputError("A model alone takes no `model` and no `of`: ratios need data, as in sobol(data, model).")
    else:
        indices = _analyse_model(source, estimator, priors, fixed)
    return indices.assign_attrs(seed=str(estimator.seed), samples=samples)
