"""Correlations between the parameters of a posterior, and the differences between two posteriors."""

from functools import partial
from numbers import Real

import xarray as xr

from hrgx.errors import InputError
from hrgx.labels import build_dataset, build_variable, map_core_dims
from hrgx.results.format import get_fit_dims, require_posterior, select_parameter
from hrgx.results.layout import read_layout
from hrgx.results.records import SAMPLE_DIMS
from hrgx.stats.divergence import compare_marginals, compute_correlations

_MATRIX_DIMS = ["parameter", "parameter2"]
_CORRELATIONS = {"pearson": "Pearson correlation", "spearman": "Spearman rank correlation"}


def _stack_draws(result: xr.Dataset) -> xr.DataArray:
    """Return (..., parameter, walker, draw) for the bins that `result` still has."""
    require_posterior(result)
    dims, layout = get_fit_dims(result), read_layout(result)
    arrays = {layout.get_label(key): select_parameter(result, key) for key in layout.keys}
    columns = {label: array.variable for label, array in arrays.items() if array is not None}
    # Rechunking gives a lazy result the chunks of its sweep, so that a selection runs only its own fits.
    stacked = xr.Variable.concat([x.chunk() if x.chunks else x for x in columns.values()], "parameter").transpose(
        *dims, "parameter", *SAMPLE_DIMS
    )
    coords = {dim: result[dim].variable for dim in dims}
    coords["parameter"] = build_variable("parameter", list(columns), "parameter")
    return xr.DataArray(stacked, coords)


def _correlate_draws(draws: xr.DataArray) -> xr.Dataset:
    labels = draws["parameter"]
    inputs = [(draws, ["parameter", *SAMPLE_DIMS])]
    matrices = map_core_dims(compute_correlations, inputs, [_MATRIX_DIMS] * 2, parameter2=labels.size)
    table = build_dataset(dict(zip(_CORRELATIONS, zip(matrices, _CORRELATIONS.values(), strict=True), strict=True)))
    return table.assign_coords({dim: (dim, labels.values, labels.attrs) for dim in _MATRIX_DIMS})


def parameter_correlations(result: xr.Dataset) -> xr.Dataset:
    """Return the `pearson` and `spearman` matrices of a posterior, over (parameter, parameter2); lazy if it is."""
    return _correlate_draws(_stack_draws(result))


def compare_posteriors(result: xr.Dataset, reference: xr.Dataset, *, level: float = 68) -> xr.Dataset:
    """Return how `result` differs from `reference` in their common parameters. They may be fits to different data.

    Sweeps are matched by label, and a single fit is compared with each fit of a sweep. Lazy if either is.

    Returns
    -------
    xarray.Dataset
        Along `parameter`: `jensen_shannon` in bits; `shrinkage`, the fraction by which the central `level`% interval is
        narrower than the reference's; and `shift` of the mean, in the reference's standard deviations. Over (parameter,
        parameter2): `pearson` and `spearman`, each also as `_reference` and `_difference`.
    """
    if not isinstance(level, Real) or not 1 <= level < 100:
        raise InputError(f"level is the interval's probability in percent, from 1 to below 100, got {level!r}.")
    pair = _stack_draws(result), _stack_draws(reference)
    if not (common := [label for label in pair[0]["parameter"].values if label in pair[1]["parameter"].values]):
        names = (", ".join(draws["parameter"].values[:6]) for draws in pair)
        raise InputError("The posteriors have no parameter in common: one has {}, the other {}.".format(*names))
    try:
        draws, reference_draws = xr.align(*(x.sel(parameter=common) for x in pair), join="exact", exclude=SAMPLE_DIMS)
    except ValueError as error:
        raise InputError(f"The two sweeps must have the same labels: {error}") from error
    inputs = [(draws, SAMPLE_DIMS), (reference_draws.rename(walker="walker2", draw="draw2"), ("walker2", "draw2"))]
    divergence, shrinkage, shift = map_core_dims(partial(compare_marginals, level=level), inputs, [[]] * 3)
    columns = {
        "jensen_shannon": (divergence, "Jensen-Shannon divergence"),
        "shrinkage": (shrinkage, f"share by which the {level:g}% interval is narrower than the reference's"),
        "shift": (shift, "shift of the mean, in the reference's standard deviations"),
    }
    matrices, reference_matrices = _correlate_draws(draws), _correlate_draws(reference_draws)
    for name, text in _CORRELATIONS.items():
        columns[name] = matrices[name], text
        columns[f"{name}_reference"] = reference_matrices[name], f"{text} of the reference"
        columns[f"{name}_difference"] = matrices[name] - reference_matrices[name], f"change in the {text}"
    table = build_dataset(columns).assign_coords({dim: matrices[dim].variable for dim in _MATRIX_DIMS})
    table["jensen_shannon"].attrs["units"] = "bit"
    return table
