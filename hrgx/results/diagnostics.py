"""Convergence diagnostics of a posterior from which draws or walkers were removed."""

import numpy as np
import xarray as xr

from hrgx.arrays import Array
from hrgx.results.format import read_settings, select_parameter
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_datasets
from hrgx.results.records import SAMPLE_DIMS, BestFitRecord, PosteriorRecord
from hrgx.stats.sampling.diagnostics import MAX_R_HAT, compute_split_r_hat, diagnose_draws
from hrgx.stats.sampling.options import SamplingOptions
from hrgx.sweeps.outputs import FitOutput, get_fields

_MIN_CHAIN_LENGTH = 4  # ArviZ's minimum


def _count_sampled_draws(result: xr.Dataset) -> int:
    sampling = SamplingOptions(**read_settings(result.isel(dict.fromkeys(result["status"].dims, 0)))["sampling"])
    draw_attributes = result["draw"].attrs if "draw" in result.coords else {}
    return sampling.walkers * int(draw_attributes.get("sampled_count", sampling.draw_count))


def _diagnose_draws(draws: Array, chain: np.ndarray) -> dict[str, Array]:
    """Return the diagnostics of `draws` (walker, draw, parameter). `chain` is the ensemble of each walker."""
    sizes, unknown = np.unique(chain, return_counts=True)[1], np.full(draws.shape[-1], np.nan)
    chain_count = len(sizes) if len(set(sizes)) == 1 else 1
    draws = np.nan_to_num(draws[np.argsort(chain, kind="stable")])  # a constant has no diagnostics
    if draws[..., 0].size < _MIN_CHAIN_LENGTH * chain_count:
        return dict.fromkeys(("r_hat", "split_r_hat", "ess"), unknown)
    (r_hat, ess), split_r_hat = diagnose_draws(draws, chain_count), compute_split_r_hat(draws, chain_count)
    r_hat, split_r_hat = (r_hat, split_r_hat) if chain_count > 1 else (unknown, unknown)
    return {"r_hat": r_hat, "split_r_hat": split_r_hat, "ess": ess.clip(max=draws[..., 0].size)}


def _update_fit(fit: xr.Dataset) -> FitOutput:
    sizes = {dim: fit.sizes.get(dim, 1) for dim in SAMPLE_DIMS}
    columns = (select_parameter(fit, key) for key in read_layout(fit).keys)
    variables = [xr.Variable((), np.nan) if column is None else column.variable for column in columns]
    draws = np.stack([variable.set_dims(sizes).values for variable in variables], axis=-1)
    chain = fit["chain"].values.ravel() if "chain" in fit.coords else np.zeros(sizes["walker"])
    values = _diagnose_draws(draws, chain)
    values["ess"] = np.minimum(values["ess"], fit["ess"].values)  # a subset holds no more information than the whole
    is_varying = np.isfinite(fit["ess"].values) & np.isfinite(draws[0, 0])
    target_ess = read_settings(fit)["sampling"]["ess"]
    meets_targets = ((values["r_hat"] < MAX_R_HAT) & (values["ess"] >= target_ess))[is_varying].all()
    note = f"ESS and R-hat are those of the {draws[..., 0].size} selected draws."
    if not meets_targets:
        note = f"Not converged: the selection misses the targets (ESS {target_ess}, R-hat below {MAX_R_HAT}). {note}"
    notes = "\n".join(dict.fromkeys([note, *str(fit["notes"].item()).splitlines()]))
    return FitOutput({**values, "converged": bool(fit["converged"]) and meets_targets, "notes": notes})


def update_diagnostics(result: xr.Dataset) -> xr.Dataset:
    """Return a validated `result` with the ESS, R-hat and `converged` of the draws that it still holds."""
    draw_count = np.prod([result.sizes.get(dim, 1) for dim in SAMPLE_DIMS])
    if "log_prob" not in result or draw_count == _count_sampled_draws(result):
        return result
    declared = get_fields(PosteriorRecord) | get_fields(BestFitRecord)
    fields = {name: declared[name] for name in ("r_hat", "split_r_hat", "ess", "converged", "notes")}
    updated = map_datasets(result, _update_fit, fields, {})
    return result.assign({name: updated[name].variable for name in fields})
