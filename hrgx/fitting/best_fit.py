"""What a chi-squared fit and a posterior both report about their best parameters and their goodness of fit."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hrgx.arrays import Array, ArrayPair
from hrgx.context.fit_context import FitContext
from hrgx.fitting.data_checks import collect_data_notes
from hrgx.results.layout import Layout
from hrgx.results.records import BestFitRecord
from hrgx.stats.optimize import Minima

_POOR_FIT_P_VALUE = 0.01
_REJECTED_FIT_P_VALUE = 5.7e-7  # five standard deviations


def _describe_minor_modes(fit: FitContext, layout: Layout, modes: list[Minima], fit_index: int) -> Iterator[str]:
    for (indices, problem), minima in zip(fit.subproblems, modes, strict=True):
        u, cost = minima.u[fit_index], minima.cost[fit_index]
        for mode in np.flatnonzero(np.isfinite(cost))[1:3]:
            theta, distance = problem.transform.from_search(u[mode]), abs(u[mode] - u[0]) / problem.transform.width
            columns = sorted(np.argsort(-distance)[:4])
            values = (f"{layout.get_label(fit.plan.keys[indices[column]])} = {theta[column]:.4g}" for column in columns)
            yield f"Another mode lies at {', '.join(values)}, with chi2 higher by {cost[mode] - cost[0]:.1f}."


def _describe_poor_fit(fit: FitContext, chi2: float, ndf: int, p_value: float) -> str:
    consequence = "The errors of the parameters assume that the model is right."
    if fit.plan.parameter_map.has_model_error:
        consequence = "sigma_th widens the errors of the parameters by the scatter of the species about the model."
    return f"Poor fit: chi2/ndf = {chi2:.1f}/{ndf:.0f}, p = {p_value:.1g}. {consequence}"


def get_rejection_warning(record: BestFitRecord) -> str:
    """Return the warning for a fit that the data reject, and else an empty string."""
    if not record.p_value < _REJECTED_FIT_P_VALUE:
        return ""
    return (
        f"The model does not describe the data: chi2/ndf = {record.chi2:.1f}/{record.ndf:.0f}, "
        f"p = {record.p_value:.1g}. Look at the pulls, and at leave_one_out."
    )


def _compute_chi2_by_bin(fit: FitContext, labels: list[str], theta: Array, block_chi2: Array) -> ArrayPair:
    """Return chi2 (fits, bins) and ndf (bins,) of the data of each bin alone, at `theta` (fits, 1, parameters)."""
    chi2, ndf = np.zeros((len(theta), len(labels))), np.zeros(len(labels))
    columns = {label: index for index, label in enumerate(labels)}
    for block, plan, total in zip(fit.problem.blocks, fit.plan.blocks, block_chi2.T, strict=True):
        if not plan.is_binned:
            continue
        row_columns = np.array([columns.get(fit.observations.data[row].centrality, -1) for row in block.rows])
        predicted = None if len(set(row_columns)) == 1 else block.predictor(theta)
        for column in set(row_columns) - {-1}:
            likelihood, indices = block.likelihood, np.flatnonzero(row_columns == column)
            if predicted is not None:
                likelihood = fit.build_likelihood(plan, indices)
                total = (likelihood.compute_residuals(theta, predicted[..., indices])[0][:, 0] ** 2).sum(-1)
            chi2[:, column] += total
            ndf[column] += likelihood.rank - fit.is_uncounted[block.rows[indices]].sum()
    fitted_bins = {region.centrality for region in fit.plan.regions}
    parameters = fit.plan.parameter_map.parameters
    counts = Counter(key.region.centrality for key, parameter in parameters.items() if not parameter.is_nuisance)
    # The only bin of a fit also has the shared parameters to itself.
    ndf -= counts.total() if len(fitted_bins) == 1 else [counts[label] for label in labels]
    is_fitted = np.array([label in fitted_bins for label in labels])
    return np.where(is_fitted, chi2, np.nan), np.where(is_fitted, ndf.clip(0), np.nan)


def describe_best_fits(
    fit: FitContext, layout: Layout, best: Array, exact: FitContext, modes: list[Minima]
) -> Iterator[BestFitRecord]:
    """Yield one record for each row of `best` (fits, parameters).

    chi2, the predictions and the pulls are those of `exact`, the fit without sigma_th, at the best of its `modes`.
    """
    from scipy.special import chdtrc

    reported = fit.plan.compute_reported(fit.append_marginalised_radii(best[:, None]))[:, 0]
    reported = layout.align_parameters(fit.plan.reported_keys, reported.T).T
    theta = (best if exact is fit else exact.get_best_theta(modes))[:, None]
    problem, observations, data, ndf = exact.problem, fit.observations, fit.observations.data, exact.ndf
    block_chi2 = problem.compute_block_chi2(theta)[:, 0]
    chi2, predicted = block_chi2.sum(axis=1), exact.predict_data(exact.append_marginalised_radii(theta))[:, 0]
    p_value = chdtrc(ndf or np.nan, chi2)
    is_member = np.array([[block.name == name for name in layout.datasets] for block in problem.blocks])
    dataset_chi2 = np.where(is_member.any(axis=0), block_chi2 @ is_member, np.nan)
    labels = list(layout.bins) or [next((region.centrality for region in fit.plan.regions), "")]
    bin_chi2, bin_ndf = _compute_chi2_by_bin(exact, labels, theta, block_chi2)
    rows = np.array(layout.get_datum_indices(data))
    covariance = np.full((len(best), len(layout.data), len(layout.data)), np.nan)
    covariance[:, rows[:, None], rows] = observations.covariance
    sys_scale = np.broadcast_to(observations.sys_scale, predicted.shape)
    arrays = (predicted, exact.compute_pulls(predicted), sys_scale)
    predicted, pull, sys_scale = (layout.align_data(data, array.T).T for array in arrays)
    mode_counts = np.max([np.isfinite(minima.cost).sum(axis=1) for minima in modes], axis=0)
    for index, notes in enumerate(collect_data_notes(fit)):
        if p_value[index] < _POOR_FIT_P_VALUE:
            notes.append(_describe_poor_fit(fit, chi2[index], ndf, p_value[index]))
        yield BestFitRecord(
            best=reported[index],
            chi2=chi2[index],
            ndf=ndf,
            p_value=p_value[index],
            chi2_by_dataset=dataset_chi2[index],
            chi2_by_bin=bin_chi2[index] if layout.bins else bin_chi2[index, 0],
            ndf_by_bin=bin_ndf if layout.bins else bin_ndf[0],
            predicted=predicted[index],
            pull=pull[index],
            covariance=covariance[index],
            sys_scale=sys_scale[index],
            modes=mode_counts[index],
            notes="\n".join([*notes, *_describe_minor_modes(exact, layout, modes, index)]),
        )
