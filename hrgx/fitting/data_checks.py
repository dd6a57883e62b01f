"""What the data of a fit show before any model is fitted: omissions, conflicts and biased errors."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from hrgx.arrays import Array
from hrgx.context.fit_context import FitContext
from hrgx.context.measurements import find_limits
from hrgx.errors import format_list, issue_fit_warning
from hrgx.gas.responses import POTENTIALS
from hrgx.hadrons import parse_species
from hrgx.sweeps.sweep import Sweep, group_fits_by_structure, stack_fits

_MIN_BIASING_CORRELATION = 0.05
# The weights that turn each form of the charged kaons into their mean.
_CHARGED_KAON_FORMS = ({"K+": 0.5, "K-": 0.5}, {"K+ + K-": 0.5}, {"(K+ + K-)/2": 1.0})
# Masses, mu_Q and phi decays move K0S over that mean by under 5%. Beyond this, an offset shifts T by several MeV.
_MAX_KAON_DEVIATION = 0.08
# At low energies, where K+ outnumbers K-, the surplus of neutrons raises K0 over K+ by up to this fraction.
_MAX_NEUTRON_EXCESS = 0.25


def _describe_omissions(fit: FitContext) -> Iterator[str]:
    if excluded := format_list(fit.plan.excluded, 100):
        yield f"Not fitted, since the finest centrality bins do not tile their bins: {excluded}."
    if (dependent := format_list(fit.plan.dependent, 100)) and not fit.options.is_as_tabulated:
        yield (
            f"Not fitted, since they follow from other fitted data: {dependent}. To fit them instead, leave those "
            "others out. If they are independent measurements, pass them as a separate data set."
        )


def _describe_bias(fit: FitContext) -> Iterator[str]:
    observations = fit.observations
    if observations.correlation is None or fit.options.likelihood_type.is_logarithmic:
        return
    rows = [row for row in sorted(fit.plan.binned_rows) if observations.data[row].feed_down]
    if (np.triu(observations.correlation[np.ix_(rows, rows)], 1) > _MIN_BIASING_CORRELATION).any():
        yield (
            "With correlated errors, likelihood='gaussian' biases the predicted yields low, since the errors scale "
            "with the measured values. The default, 'log-normal', has no such bias."
        )


def _list_kaon_sets(fit: FitContext) -> list[tuple[list[int], Array]]:
    """Return for each bin the rows of K0S and of the charged kaons, and the weights that give the mean of those."""
    data, is_limit = fit.observations.data, find_limits(fit.observations)
    rows = {(data[row].centrality, data[row].name): row for row in sorted(fit.plan.binned_rows) if not is_limit[row]}
    return [
        ([rows[label, name] for name in ("K0S", *form)], np.array([0, *form.values()]))
        for label, neutral_name in rows
        for form in (_CHARGED_KAON_FORMS if neutral_name == "K0S" else ())
        if all((label, name) in rows for name in form)
    ]


def _describe_isospin_conflicts(fit: FitContext) -> dict[int, str]:
    """Return a message for each of the stacked fits in which K0S deviates from the charged kaons, on average."""
    if not (kaon_sets := _list_kaon_sets(fit)):
        return {}
    ratios, variances, asymmetries = [], [], []
    for rows, weights in kaon_sets:
        value = np.atleast_2d(fit.observations.value)[:, rows]
        charged_mean = value @ weights
        ratios.append(value[:, 0] / charged_mean)
        gradient = (np.eye(len(rows))[0] - ratios[-1][:, None] * weights) / charged_mean[:, None]
        variances.append(np.vecdot(gradient, np.vecdot(fit.observations.compute_covariance(rows), gradient[:, None])))
        asymmetries.append(abs(value[:, 1] - value[:, -1]) / (value[:, 1] + value[:, -1]))
    deviation, error = np.mean(ratios, axis=0) - 1, np.sqrt(np.sum(variances, axis=0)) / len(ratios)
    allowed = _MAX_KAON_DEVIATION + _MAX_NEUTRON_EXCESS * np.mean(asymmetries, axis=0) * (deviation > 0)
    return {
        index: f"The data conflict with isospin symmetry: K0S lies {abs(deviation[index]):.0%} "
        f"{'above' if deviation[index] > 0 else 'below'} the mean of K+ and K-. No thermal model gives that, and it "
        "can move T by several MeV. Compare with a fit without K0S."
        for index in np.flatnonzero(abs(deviation) > np.maximum(allowed, error)).tolist()
    }


@lru_cache(maxsize=256)
def _has_antiparticle(names: frozenset[str]) -> bool:
    """Whether any of the data `names` holds an antibaryon or a negative meson."""
    members = {member for name in names for member in parse_species(name).names}
    return any("bar" in member or member in ("pi-", "K-") for member in members)


def _describe_missing_antiparticles(fit: FitContext) -> Iterator[str]:
    data = [fit.observations.data[row] for row in fit.plan.binned_rows]
    potentials = dict.fromkeys(key.name for key in fit.plan.keys if key.name in POTENTIALS)
    if potentials and all(x.feed_down for x in data) and not _has_antiparticle(frozenset(x.name for x in data)):
        yield (
            f"No antiparticle is fitted, so only the ratios of different species determine {format_list(potentials)}. "
            "If the yields are symmetrized, name them as means, such as '(p + pbar)/2', or fix the potentials at 0."
        )


def _describe_species_by_bin(fit: FitContext) -> Iterator[str]:
    species: dict[str, dict[str, set[str]]] = {}  # by system, then by fitted bin
    for datum in (fit.observations.data[row] for row in sorted(fit.plan.binned_rows)):
        for label in fit.plan.binning.weights[datum.centrality]:
            species.setdefault(datum.system, {}).setdefault(label, set()).add(datum.name)
    by_bin = {label: names for bins in species.values() for label, names in bins.items()}
    missing: dict[str, list[str]] = {}
    for bins in species.values():
        for label, names in bins.items():
            if absent := sorted(set().union(*bins.values()) - names):
                missing.setdefault(format_list(absent), []).append(label)
    if missing and len(by_bin) > 1 and "T" not in fit.options.shared:
        listing = "; ".join(f"no {names} in {format_list(labels, 5)}" for names, labels in list(missing.items())[:6])
        yield (
            f"The bins hold different species ({listing}). That alone can cause steps in the parameters from bin to "
            "bin. To see a trend, fit the same species in every bin."
        )


def collect_data_notes(fit: FitContext) -> list[list[str]]:
    """Return for each of the stacked fits the warnings about its data, and the lesser remarks."""
    common = [*fit.plan.notes, *_describe_omissions(fit), *_describe_bias(fit)]
    common += [*_describe_missing_antiparticles(fit), *_describe_species_by_bin(fit)]
    if (dependent := format_list(fit.plan.dependent)) and fit.options.is_as_tabulated:
        common.append(f"Errors are too small, since data that follow from other fitted data count as new: {dependent}.")
    conflicts = _describe_isospin_conflicts(fit)
    fit_count = len(np.atleast_2d(fit.observations.value))
    return [[*common, conflicts[index]] if index in conflicts else list(common) for index in range(fit_count)]


def warn_about_data(sweep: Sweep) -> None:
    """Issue one warning for a sweep. What follows from the structure of a fit is said for the first that has it."""
    lines: list[str] = []
    for group in group_fits_by_structure(sweep.fits):
        fits = [sweep.fits[index] for index in group]
        lines += map(fits[0].prefix_label, (*_describe_omissions(fits[0]), *_describe_bias(fits[0])))
        if _list_kaon_sets(fits[0]):
            conflicts = _describe_isospin_conflicts(stack_fits(fits))
            lines += (fits[index].prefix_label(message) for index, message in conflicts.items())
    if lines:
        issue_fit_warning("Check the data of these fits.", lines)
