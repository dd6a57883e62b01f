"""All pairwise ratios of a set of yields and their principal components, as labelled data."""

import math
import secrets
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import Array, Indices
from hrgx.data.correlations import covariance
from hrgx.data.validation import validate_data
from hrgx.errors import InputError, check_choice, check_integer
from hrgx.hadrons import parse_species
from hrgx.labels import build_attributes, build_variable
from hrgx.stats.ratios import build_log_ratio_matrix, compute_ratio_components, find_ratio_indices, find_spanning_tree

_MAX_BYTES = 2**30
_MAX_REJECTED_FRACTION = 0.05  # of Monte Carlo draws, for a non-positive yield
_VARIABLES = {
    "value": (("ratio",), "ratio of yields"),
    "error": (("ratio",), "standard deviation of the ratio"),
    "covariance": (("ratio", "ratio2"), "covariance of the ratios"),
    "log_ratio": (("ratio",), "mean of the log-ratio"),
    "scale": (("ratio",), "standard deviation of the log-ratio"),
    "log_covariance": (("ratio", "ratio2"), "covariance of the log-ratios"),
    "spectrum": (("mode",), "every eigenvalue of the log-ratios' correlation matrix"),
    "eigenvalue": (("pc",), "variance of the component"),
    "explained_variance": (("pc",), "share of the variance in the component"),
    "vector": (("ratio", "pc"), "eigenvector"),
    "loading": (("ratio", "pc"), "loading: the correlation of the log-ratio with the component"),
    "condition_number": ((), "largest over smallest eigenvalue of the components kept"),
    "used": (("species",), "1 if the species is in the ratios: it is a measured, fitted yield"),
    "rejected": ((), "share of the Monte Carlo draws left out for a yield that is not positive"),
}


def is_ratio(name: str) -> bool:
    """Return whether the canonical species label `name` is a ratio or a product, not a yield."""
    return (" / " in name or " * " in name) and len(parse_species(name).factors) > 1


def build_ratio_coords(species: Sequence[str]) -> dict[str, xr.Variable]:
    """Build the coordinates along `ratio` for all pairs of `species`, and along `pc` for their components."""
    pairs = list(combinations(species, 2))
    labels = [" / ".join(f"({side})" if " " in side or "/" in side else side for side in pair) for pair in pairs]
    numerators, denominators = np.array(pairs, object).reshape(-1, 2).T
    return {
        "ratio": build_variable(["ratio"], labels, "ratio"),
        "numerator": build_variable(["ratio"], numerators, "species above the line"),
        "denominator": build_variable(["ratio"], denominators, "species below the line"),
        "pc": build_variable(["pc"], np.arange(1, len(species)), "principal component"),
    }


def _compute_pca(
    data: xr.Dataset, rng: np.random.Generator | None, sample_count: int, component_count: int | None
) -> dict[str, Any]:
    """Return the `_VARIABLES` for the yields of one energy and bin; in closed form if `rng` is None."""
    names, yields = data["species"].values, data["value"].values
    yield_covariance = covariance(data).sel(species2=names).values
    for index in np.flatnonzero(~((yields > 0) & np.isfinite(yields) & (np.diag(yield_covariance) > 0)))[:1]:
        raise InputError(f"{names[index]} = {yields[index]:g} must be positive, with a positive error, for log-ratios.")
    log_yields, log_yield_covariance = np.log(yields), yield_covariance / np.outer(yields, yields)
    differences = build_log_ratio_matrix(len(yields))
    ratios, rejected_fraction = np.exp(differences @ log_yields), 0.0
    if rng is None:
        ratio_covariance = differences @ log_yield_covariance @ differences.T * np.outer(ratios, ratios)
    else:
        draws = rng.multivariate_normal(yields, yield_covariance, sample_count, method="cholesky")
        is_positive = (draws > 0).all(axis=1)
        if (rejected_fraction := 1 - is_positive.mean()) > _MAX_REJECTED_FRACTION:
            raise InputError(f"{rejected_fraction:.0%} of the draws have a yield below zero. Use method='closed-form'.")
        log_draws = np.log(draws[is_positive])
        log_yields, log_yield_covariance = log_draws.mean(axis=0), np.cov(log_draws.T)
        ratio_draws = np.exp(log_draws @ differences.T)
        ratios, ratio_covariance = ratio_draws.mean(axis=0), np.atleast_2d(np.cov(ratio_draws.T))
    pca = compute_ratio_components(log_yield_covariance).normalise_signs()
    log_ratio_covariance = differences @ log_yield_covariance @ differences.T
    eigenvalues, vectors = pca.eigenvalues[:component_count], pca.vectors[:, :component_count]
    return {
        "value": ratios,
        "error": np.diag(ratio_covariance) ** 0.5,
        "covariance": ratio_covariance,
        "log_ratio": differences @ log_yields,
        "scale": pca.scale,
        "log_covariance": log_ratio_covariance,
        "spectrum": np.linalg.eigvalsh(log_ratio_covariance / np.outer(pca.scale, pca.scale))[::-1],
        "eigenvalue": eigenvalues,
        "explained_variance": eigenvalues / len(ratios),
        "vector": vectors,
        "loading": vectors * eigenvalues**0.5,
        "condition_number": eigenvalues[0] / eigenvalues[-1],
        "used": 1,
        "rejected": rejected_fraction,
    }


def ratio_pca(
    data: xr.Dataset,
    *,
    components: int | None = None,
    method: str = "closed-form",
    samples: int = 5000,
    seed: int | None = None,
) -> xr.Dataset:
    """Compute all N (N - 1) / 2 yield ratios and the N - 1 principal components of their standardised logarithms.

    Each energy and centrality bin is analysed separately, with any correlations between its species. Measured ratios,
    upper limits and unfitted data are excluded, as `used` records. Entries that depend on a missing species are NaN.

    Parameters
    ----------
    components
        The number of leading components to keep. By default all.
    method
        "closed-form" propagates the errors to first order, as `basis="pca"` does. "monte-carlo" takes means
        and covariances over `samples` Gaussian draws of the yields, seeded by `seed`.
    """
    check_choice("method", method, ("closed-form", "monte-carlo"))
    if not isinstance(data, xr.Dataset) or "value" not in data or "species" not in data.dims:
        raise InputError("ratio_pca needs yields: a Dataset with `value` along `species`. See open_dataset.")
    data, names = validate_data(data), data["species"].values.tolist()
    is_yield = xr.Variable("species", np.array([not is_ratio(name) for name in names], bool))
    is_measured = data["value"].notnull() & np.isnan(data.get("confidence_level", np.nan))
    is_usable = (is_measured & data.get("fitted", True) & is_yield).transpose(..., "species")
    outer_dims, outer_shape = is_usable.dims[:-1], is_usable.shape[:-1]
    if is_usable.values.sum(axis=-1).max(initial=0) < 2:
        raise InputError("Ratios need at least two fitted yields at one energy and centrality.")
    species_indices = np.flatnonzero(is_usable.values.reshape(-1, len(names)).any(axis=0))
    species_count, ratio_count = len(species_indices), math.comb(len(species_indices), 2)
    arguments = (("components", components, 1), ("samples", samples, 10 * species_count), ("seed", seed, 0))
    for name, value, minimum in arguments:
        if value is not None:
            check_integer(name, value, minimum)
    is_sampled = method == "monte-carlo"
    if 16 * ratio_count * (ratio_count * math.prod(outer_shape) + samples * is_sampled) > _MAX_BYTES:
        raise InputError(f"The covariances of {ratio_count} ratios need over 1 GB. Select fewer species or energies.")
    seed = secrets.randbits(32) if seed is None else seed
    coords = build_ratio_coords([names[index] for index in species_indices])
    coords |= {"pc": coords["pc"][:components], "ratio2": build_variable(["ratio2"], coords["ratio"].values, "ratio")}
    coords |= {str(name): coord.variable for name, coord in is_usable.coords.items()}
    coords["mode"] = build_variable(["mode"], np.arange(1, ratio_count + 1), "eigenvalue's place, largest first")
    variables = {}
    for name, (dims, long_name) in _VARIABLES.items():
        values = np.full((*outer_shape, *(coords[dim].size for dim in dims)), 0 if name == "used" else np.nan)
        variables[name] = build_variable((*outer_dims, *dims), values, long_name)
    for outer_index in np.ndindex(outer_shape):
        if len(used_indices := np.flatnonzero(is_usable.values[outer_index])) < 2:
            continue
        subset = data.isel({**dict(zip(outer_dims, outer_index, strict=True)), "species": used_indices})
        try:
            pca = _compute_pca(subset, np.random.default_rng(seed) if is_sampled else None, samples, components)
        except InputError as error:
            raise InputError("".join(f"{dim} = {subset[dim].values}: " for dim in outer_dims) + str(error)) from error
        ratio_indices = find_ratio_indices(np.searchsorted(species_indices, used_indices), species_count)
        indices = {"ratio": ratio_indices, "ratio2": ratio_indices, "species": used_indices}
        indices |= {"mode": np.arange(len(ratio_indices)), "pc": np.arange(len(pca["eigenvalue"]))}
        for name, (dims, _) in _VARIABLES.items():
            variables[name].values[(*outer_index, *np.ix_(*(indices[dim] for dim in dims)))] = pca[name]
    return xr.Dataset(variables, coords, {"method": method} | ({"seed": str(seed)} if is_sampled else {}))


def require_pca(pca: xr.Dataset) -> None:
    if not isinstance(pca, xr.Dataset) or not {"log_ratio", "scale", "vector"} <= set(pca.variables):
        raise InputError("`pca` must be the result of ratio_pca.")


def to_components(pca: xr.Dataset, ratios: xr.DataArray) -> xr.DataArray:
    """Project `ratios`, labelled along `ratio` like `pca`, onto the components. The measured ratios map to zero."""
    require_pca(pca)
    if "ratio" not in ratios.dims or not set(pca["ratio"].values) <= set(ratios["ratio"].values):
        raise InputError("`ratios` must have a dimension `ratio` that includes every label of `pca`.")
    standardised = (np.log(ratios.sel(ratio=pca["ratio"])) - pca["log_ratio"]) / pca["scale"]
    scores = xr.dot(standardised.where(pca["scale"].notnull(), 0), pca["vector"].fillna(0), dim="ratio")
    scores = scores.where(pca["eigenvalue"].notnull()).rename("component").drop_attrs(deep=False)
    return scores.assign_attrs(build_attributes("principal component of the standardised log-ratios"))


def from_components(pca: xr.Dataset, components: xr.DataArray) -> xr.DataArray:
    """Invert `to_components`: return the ratios for `components` along `pc`. Omitted components are zero."""
    require_pca(pca)
    if "pc" not in components.indexes or not set(components["pc"].values) <= set(pca["pc"].values):
        raise InputError(f"`components` must have a dimension `pc` with labels from 1 to {pca.sizes['pc']}.")
    pca = pca.sel(pc=components["pc"])
    standardised = xr.dot(components.where(pca["eigenvalue"].notnull(), 0), pca["vector"].fillna(0), dim="pc")
    ratios: Any = np.exp(pca["log_ratio"] + pca["scale"] * standardised)
    return ratios.rename("value").drop_attrs(deep=False).assign_attrs(build_attributes("ratio of yields"))


def _select_tree_ratios(scores: Array, edges: Indices, labels: np.ndarray) -> tuple[np.ndarray, Array]:
    """Return the labels and scores of the maximum spanning tree, padded to N - 1 entries with "" and NaN."""
    tree = find_spanning_tree(abs(scores), edges)
    tree_labels, tree_scores = np.full(edges.max(), "", object), np.full(edges.max(), np.nan)
    tree_labels[: len(tree)], tree_scores[: len(tree)] = labels[tree], scores[tree]
    return tree_labels, tree_scores


def independent_ratios(scores: xr.Dataset | xr.DataArray, *, overall: bool = False) -> xr.Dataset:
    """Select the N - 1 algebraically independent ratios with the largest absolute `score`, as `ratio` along `place`.

    They form the maximum spanning tree over the species. `scores` is a `ratio_pca` (its loadings, per component), a
    `sobol(..., of="ratios")` (its total indices, per parameter), or any of their variables along `ratio`. With
    `overall`, each ratio is ranked by its largest score over the components or parameters.
    """
    score = scores.get("loading", scores.get("total")) if isinstance(scores, xr.Dataset) else scores
    if not isinstance(score, xr.DataArray) or "ratio" not in score.dims or "numerator" not in score.coords:
        raise InputError("`scores` must be a result of ratio_pca or sobol(..., of='ratios'), or one of its variables.")
    score_attributes = build_attributes(score.attrs.get("long_name", "score"))
    if overall:
        score = abs(score).fillna(-1).max([dim for dim in ("pc", "parameter") if dim in score.dims])
        score = score.where(score >= 0)
    edges = np.unique([score["numerator"].values, score["denominator"].values], return_inverse=True)[1].reshape(2, -1)
    tree_labels, tree_scores = xr.apply_ufunc(
        _select_tree_ratios,
        score,
        kwargs={"edges": edges, "labels": score["ratio"].values},
        input_core_dims=[["ratio"]],
        output_core_dims=[["place"], ["place"]],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[object, float],
        dask_gufunc_kwargs={"output_sizes": {"place": int(edges.max())}},
    )
    tree_labels.attrs, tree_scores.attrs = build_attributes("ratio"), score_attributes
    ranks = build_variable(["place"], np.arange(1, edges.max() + 1), "place by the size of the score")
    return xr.Dataset({"ratio": tree_labels, "score": tree_scores}, {"place": ranks})
