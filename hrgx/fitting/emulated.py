"""Replaces the model of a fit by emulators: trains them or checks the user's, and reports their accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hrgx.arrays import Array, Indices, Mask
from hrgx.context.fit_context import FitContext
from hrgx.context.plan import BlockPlan, FitPlan
from hrgx.emulation.designs import evaluate_hypercube
from hrgx.emulation.emulator import Emulator, Training
from hrgx.emulation.restriction import RestrictedResponse
from hrgx.errors import InputError, check_choice
from hrgx.response import Response, UncertainResponse
from hrgx.stats.optimize import MAX_SAMPLED_COST_GAP, Minima, minimise_cost
from hrgx.stats.predictor import Predictor
from hrgx.stats.priors import Prior, get_finite_range
from hrgx.stats.problem import Problem

EmulatorOption = str | Training | Emulator | Sequence[Emulator]
_CROSS_EV_TRAINING = Training(300, 50, 0.999)
_BOX_HALF_WIDTH = 6.0  # standard deviations about a mode
_MIN_FACE_COST_GAP = 16.0  # the rise of -2 log posterior at each face of the box that is not a bound of the prior
_CHECKED_POINT_COUNT = 2


def _list_emulators(option: object) -> list[Emulator]:
    items = option if isinstance(option, list | tuple) else [option]
    return [item for item in items if isinstance(item, Emulator)] if all(isinstance(i, Emulator) for i in items) else []


def check_emulator_option(option: object) -> None:
    if isinstance(option, str):
        check_choice("emulator", option, ["gp"])
    elif option is not None and not isinstance(option, Training) and not _list_emulators(option):
        raise InputError(f"emulator takes 'gp', a Training, an Emulator or a list of Emulators, got {option!r}.")


def get_emulator_token(option: EmulatorOption | None) -> str:
    """Return a string that identifies `option`, with the content of trained emulators."""
    if emulators := _list_emulators(option):
        from dask.base import tokenize

        return tokenize([emulator.dataset for emulator in emulators])
    return repr(option)


@dataclass(frozen=True, eq=False)
class EmulatedResponse(UncertainResponse):
    """An emulator with the inputs and outputs of the response that it replaces."""

    emulator: Emulator
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_indices: Indices
    output_indices: Indices

    @classmethod
    def from_response(cls, emulator: Emulator, response: Response) -> "EmulatedResponse":
        input_indices = np.array([response.inputs.index(name) for name in emulator.inputs])
        output_indices = np.array([emulator.outputs.index(name) for name in response.outputs])
        return cls(emulator, response.inputs, response.outputs, input_indices, output_indices)

    def __call__(self, points: Array, /) -> Array:
        return self.emulator(points[:, self.input_indices])[:, self.output_indices]

    def distribution(self, points: Array, /) -> tuple[Array, Array]:
        return self.emulator.distribution(points[:, self.input_indices], self.output_indices)


def _compute_log_precision(precision: Array, prior_width: Array, is_included: Mask) -> Array:
    """Return the log-determinant of the posterior's precision over the prior's, for each row of `is_included`."""
    scale = prior_width * is_included
    return np.linalg.slogdet(precision * scale[:, :, None] * scale[:, None, :] + np.eye(len(prior_width))).logabsdet


def find_posterior_box(problem: Problem, modes: Minima, is_extensible: Mask) -> Array:
    """Return bounds (2, parameters) about `modes`, extended along `is_extensible` to cover long tails."""
    transform, is_sampled = problem.transform, modes.cost < modes.cost[0] + MAX_SAMPLED_COST_GAP
    covariance = np.linalg.inv(modes.precision[is_sampled] + np.diag(transform.width**-2))
    best, centres = modes.u[0], modes.u[is_sampled]
    half_width = _BOX_HALF_WIDTH * np.diagonal(covariance, 0, 1, 2) ** 0.5
    box = np.array([(centres - half_width).min(axis=0), (centres + half_width).max(axis=0)])
    is_open = np.tile(is_extensible, (2, 1))
    # A nuisance parameter at 0 has no gradient, so the searches start it well inside its prior.
    is_nuisance = np.array([parameter.is_nuisance for parameter in problem.parameters])
    start = np.where(is_nuisance, transform.to_search(problem.compute_prior_quantiles(np.full(len(best), 0.9))), best)
    while (is_open := is_open & (box > transform.low) & (box < transform.high)).any():
        frozen = np.eye(len(best), dtype=bool)[np.nonzero(is_open)[1]]
        faces = minimise_cost(problem, np.where(frozen, box[is_open][:, None], start), frozen=frozen, tolerance=0.05)
        rise = faces.cost - modes.cost[0]
        if is_nuisance.any():
            # A larger extra error widens the other parameters, which gives a tail more mass than its profile shows.
            is_integrated = ~frozen & ~is_nuisance
            rise += _compute_log_precision(faces.precision, transform.width, is_integrated)
            rise -= _compute_log_precision(modes.precision[:1], transform.width, is_integrated)
        is_open[is_open.copy()] = rise < _MIN_FACE_COST_GAP
        box = np.where(is_open, best + 1.5 * (box - best), box)
    return transform.from_search(box).clip(*problem.bounds)


def _find_design_ranges(fit: FitContext, modes: list[Minima]) -> Array:
    """Return bounds (2, parameters) for a new design: the priors that the user set, else the box about the modes."""
    plan, rules = fit.plan, {(rule.name, rule.label) for rule in fit.options.rules}
    if plan.model.serialise_model() is None:  # the default priors of a user's model are the user's too
        rules |= {(name, "") for name, spec in plan.model.parameter_specs.items() if isinstance(spec.default, Prior)}
    has_user_prior = np.array([any((name, label) in rules for label in ("", *region)) for name, region in plan.keys])
    input_indices = [index for block in plan.blocks for index in block.predictor.inputs.parameter_indices]
    is_input = np.isin(np.arange(len(plan.keys)), input_indices)
    is_extensible = is_input & ~(has_user_prior & np.isfinite(fit.problem.bounds).all(axis=0))
    ranges = np.empty((2, len(plan.keys)))
    for (indices, problem), minima in zip(fit.subproblems, modes, strict=True):
        ranges[:, indices] = find_posterior_box(problem, minima.select_rows(0), is_extensible[indices])
    low, high = np.transpose([get_finite_range(parameter.prior) for parameter in fit.problem.parameters])
    return np.where(has_user_prior, [np.minimum(low, ranges[0]), np.maximum(high, ranges[1])], ranges)


def _train_emulator(predictors: Sequence[Predictor], ranges: Array, training: Training, seed: int) -> Emulator:
    """Train one emulator for all regions of `predictors`, which share a response."""
    response = predictors[0].response
    corners = np.concatenate([predictor.inputs(ranges) for predictor in predictors], axis=1)
    box = np.array([corners[0].min(axis=0), corners[1].max(axis=0)])
    fixed = {name: low for name, (low, high) in zip(response.inputs, box.T.tolist(), strict=True) if low == high}
    point_count = training.points + training.held_out
    design = evaluate_hypercube(RestrictedResponse(response, fixed), box[:, box[0] < box[1]], point_count, seed)
    return Emulator.train(design, held_out=training.held_out, variance=training.variance, log=training.log)


def _check_emulator(emulator: Emulator, predictor: Predictor, plan: FitPlan) -> None:
    """Raise InputError if `emulator` was trained for other parameters, other ranges or another model."""
    response, inputs, parameters = predictor.response, predictor.inputs, list(plan.parameter_map.parameters.values())
    origin = f"The emulator was made for {emulator.dataset.attrs.get('model', 'another model')}"
    if set(names := [*emulator.inputs, *emulator.fixed]) != set(response.inputs):
        model_names = ", ".join(response.inputs)
        raise InputError(f"{origin}, with the parameters {', '.join(names)}; {plan.model!r} has {model_names}.")
    for (region, column), index in np.ndenumerate(inputs.index):
        setting = parameters[index].prior if index >= 0 else float(inputs.constant[region, column])
        emulator.require_range(response.inputs[column], setting)
    # Evaluating the model detects what no metadata shows, such as an edited function or hadron list.
    design = emulator.dataset.isel(point=slice(_CHECKED_POINT_COUNT)).sel(observable=list(response.outputs))
    exact = RestrictedResponse(response, emulator.fixed)
    actual, expected = exact(design["inputs"].sel(parameter=list(exact.inputs)).values), design["value"].values
    tolerance = 1e-6 * abs(expected)
    if plan.model.serialise_model() is None:  # a user's simulation may be noisy
        output_indices = EmulatedResponse.from_response(emulator, response).output_indices
        tolerance += 8 * np.diagonal(emulator.distribution(design["inputs"].values, output_indices)[1], 0, 1, 2) ** 0.5
    for point, output in np.argwhere(~(abs(actual - expected) <= tolerance))[:1]:
        raise InputError(
            f"{origin}, and {plan.model!r} is another model: at a design point it gives {response.outputs[output]} = "
            f"{actual[point, output]:.7g}, not {expected[point, output]:.7g}. Train an emulator for it."
        )


def _select_emulator(emulators: Sequence[Emulator], block: BlockPlan, plan: FitPlan) -> Emulator:
    """Return the first of `emulators` that can replace the response of `block`."""
    outputs, errors = set(block.predictor.response.outputs), []
    for emulator in (emulator for emulator in emulators if outputs <= set(emulator.outputs)):
        try:
            _check_emulator(emulator, block.predictor, plan)
        except InputError as error:
            errors.append(error)
        else:
            return emulator
    if errors:
        raise errors[0]
    missing = min((sorted(outputs - set(emulator.outputs)) for emulator in emulators), key=len)
    raise InputError(f"No emulator gives {', '.join(missing[:6])}, as {block.name} needs. Use design(outputs=data).")


def _assign_emulators(fit: FitContext, modes: list[Minima], option: EmulatorOption, seed: int) -> dict[int, Emulator]:
    """Return an emulator by block index, except for blocks in which only the volume is free."""
    blocks = {index: block for index, block in enumerate(fit.plan.blocks) if block.predictor.inputs.parameter_indices}
    if emulators := _list_emulators(option):
        return {index: _select_emulator(emulators, block, fit.plan) for index, block in blocks.items()}
    if not isinstance(option, Training):
        is_cross_ev = (fit.options.to_settings()["model"] or {}).get("interaction") == "cross-ev"
        option = _CROSS_EV_TRAINING if is_cross_ev else Training()
    predictors: dict[Response, list[Predictor]] = {}
    for block in blocks.values():
        predictors.setdefault(block.predictor.response, []).append(block.predictor)
    ranges = _find_design_ranges(fit, modes)
    trained = {response: _train_emulator(group, ranges, option, seed) for response, group in predictors.items()}
    return {index: trained[block.predictor.response] for index, block in blocks.items()}


def _refine_modes(problem: Problem, modes: Minima) -> Minima:
    """Move the `modes` of the exact problem to those of the emulated `problem`."""
    refined = Minima(*(array.copy() for array in modes))
    is_sampled = modes.cost < modes.cost[:, :1] + MAX_SAMPLED_COST_GAP
    minima = minimise_cost(problem, modes.u[is_sampled], tolerance=1e-3)
    # Minor modes may lie outside the design. They are not sampled, but are still reported.
    refined.cost[~is_sampled] += minima.cost[0] - modes.cost[0, 0]
    for array, update in zip(refined, minima, strict=True):
        array[is_sampled] = update
    return Minima(*(array[:, refined.cost[0].argsort()] for array in refined))


def emulate_fit(
    fit: FitContext, modes: list[Minima], option: EmulatorOption, seed: int
) -> tuple[FitContext, list[Minima], list[str]]:
    """Return the fit on emulators, its modes, and notes on the accuracy of the emulators."""
    emulators = _assign_emulators(fit, modes, option, seed)
    responses = [block.predictor.response for block in fit.plan.blocks]
    for index, emulator in emulators.items():
        responses[index] = EmulatedResponse.from_response(emulator, responses[index])
    emulated, best, notes = replace(fit, responses=tuple(responses)), fit.get_best_theta(modes), []
    for emulator in dict.fromkeys(emulators.values()):
        blocks = [emulated.problem.blocks[index] for index in emulators if emulators[index] is emulator]
        blocks = [block._replace(likelihood=replace(block.likelihood, nuisance={})) for block in blocks]
        widening = max(np.expm1(np.sum(b.compute_residuals(best)[1]) / 2 / b.likelihood.rank) for b in blocks)
        if not widening < 2**0.5 - 1:
            raise InputError(
                f"The emulator is less precise than {blocks[0].name}: it would widen the errors by {widening:.0%}. "
                "Train it on more points or components, or over narrower priors."
            )
        notes.append(f"{emulator} It widens the errors of {blocks[0].name} by {widening:.1%}.")
    pairs = zip(emulated.subproblems, modes, strict=True)
    return emulated, [_refine_modes(problem, minima) for (_, problem), minima in pairs], notes
