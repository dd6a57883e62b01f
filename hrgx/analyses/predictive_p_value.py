"""The posterior-predictive p-value of chi-squared."""

from dataclasses import dataclass
from typing import Annotated

import xarray as xr

from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, require_posterior
from hrgx.results.mapping import map_fits
from hrgx.results.validation import validate_result
from hrgx.sweeps.outputs import Field, FitOutput, get_fields


@dataclass(frozen=True)
class _PValue:
    predictive_p_value: Annotated[float, Field("posterior-predictive p-value of chi-squared")]


def _compute_p_value(fit: StoredFit) -> FitOutput:
    from scipy.special import chdtrc

    # Given the parameters, the chi2 of a replica has a known distribution, so no replicas need be drawn.
    p_values = chdtrc(fit.measurement_count, fit.dataset["sample_chi2"].values)
    return FitOutput.from_records(_PValue(p_values.mean()))


def predictive_p_value(result: xr.Dataset, *, model: Model | None = None) -> xr.DataArray:
    """Return the posterior probability that new data have a larger chi-squared than these; lazy if the result is.

    It is less extreme than the result's `p_value`, since the data are used twice, and near 0.5 if sigma_m or sigma_th
    is free: it tests the model together with those errors.
    """
    require_posterior(result := validate_result(result))
    return map_fits(result, _compute_p_value, get_fields(_PValue), model=model)["predictive_p_value"]
