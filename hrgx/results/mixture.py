"""The stored form of a mixture of posteriors, and its split into the draws of each variant.

A mixture is an ordinary posterior with three additions: `weight` along `mixed_variant`; `variant_index`, the variant
of each draw; and `variant_<name>` for each stored variable, other than draws, that differs between the variants.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hrgx.errors import InputError
from hrgx.results.records import SAMPLE_DIMS
from hrgx.results.validation import MIXTURE_DIM

VARIANT_PREFIX = "variant_"
INDEX_VARIABLE = "variant_index"


def is_mixture(result: xr.Dataset) -> bool:
    return INDEX_VARIABLE in result.variables and MIXTURE_DIM in result.variables


def refuse_mixture(result: xr.Dataset) -> None:
    """Raise InputError if `result` holds the draws of several models."""
    if is_mixture(result):
        raise InputError(
            "This needs the posterior of one model, but `result` is a mixture from `average`. Apply it to the result "
            "of `variants`, or to one variant: .sel(variant='baseline')."
        )


def expose_variant_settings(result: xr.Dataset) -> xr.Dataset:
    """Return `result` with `settings` and `hadron_list` of every variant in a mixture, for reading its models."""
    names = [name for name in ("settings", "hadron_list") if is_mixture(result) and VARIANT_PREFIX + name in result]
    return result.assign({name: result[VARIANT_PREFIX + name].variable for name in names}) if names else result


def split_mixture(fit: xr.Dataset) -> Iterator[tuple[np.ndarray, xr.Dataset]]:
    """Yield, for each variant of a single `fit`, the mask of its draws and its posterior with only those draws."""
    sample_dims = [dim for dim in SAMPLE_DIMS if dim in fit[INDEX_VARIABLE].dims]
    variant_index = fit[INDEX_VARIABLE].values
    if MIXTURE_DIM not in fit.dims or not np.isin(variant_index, np.arange(fit.sizes[MIXTURE_DIM])).all():
        raise InputError(f"A mixture cannot be selected along {MIXTURE_DIM}. Select in the result of `variants`.")
    overrides = {
        str(name).removeprefix(VARIANT_PREFIX): variable
        for name, variable in fit.variables.items()
        if MIXTURE_DIM in variable.dims and str(name).startswith(VARIANT_PREFIX)
    }
    common = fit.drop_dims([MIXTURE_DIM, "burn_in_draw"], errors="ignore").drop_vars(INDEX_VARIABLE)
    for index in np.unique(variant_index).astype(int):
        mask = variant_index == index
        positions = np.argwhere(mask).T
        indexers = {dim: xr.Variable("draw", row) for dim, row in zip(sample_dims, positions, strict=True)}
        yield (
            mask,
            common.isel(indexers).assign({name: item.isel({MIXTURE_DIM: index}) for name, item in overrides.items()}),
        )
