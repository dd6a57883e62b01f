"""Continuation of a completed calibration."""

from functools import partial

import numpy as np
import xarray as xr

from hrgx.errors import InputError, check_integer
from hrgx.fitting.posterior import Posterior, build_sample_coords, check_memory, get_posterior_fields
from hrgx.models.protocol import Model
from hrgx.results.format import StoredFit, iterate_fits, read_settings, require_posterior
from hrgx.results.layout import read_layout
from hrgx.results.mapping import map_fits
from hrgx.results.records import SAMPLE_DIMS, BestFitRecord
from hrgx.results.validation import validate_result
from hrgx.seeds import derive_seed, derive_seed_sequence
from hrgx.stats.optimize import find_modes
from hrgx.stats.sampling.chain import Assessment, Chain
from hrgx.stats.sampling.diagnostics import compute_autocorrelation_time
from hrgx.stats.sampling.options import SamplingOptions
from hrgx.stats.sampling.sampler import Sampler, SamplerRun
from hrgx.sweeps.outputs import STATUS_FIELD, FitOutput, get_fields


def _extend_fit(draw_count: int, fit: StoredFit) -> FitOutput:
    sampling, modes, runs = SamplingOptions(**fit.settings["sampling"]), [], []
    step_counts, times, burn_in = map(fit.read_by_parameter, ("steps", "autocorrelation_time", "burn_in"))
    seed = derive_seed(fit.settings["seed"], fit.theta[:, -1].tobytes())  # the last draw identifies the fit's state
    for indices, problem in fit.subproblems:
        modes.append(find_modes(problem, np.random.default_rng(seed)))
        sampler = Sampler(problem, modes[-1].select_rows(0), sampling, derive_seed_sequence(seed, problem.labels))
        previous = Chain.from_theta(sampler.space, fit.theta[..., indices].swapaxes(0, 1))
        thin = max(1, int(step_counts[indices[0]]) // len(previous.x))
        chain = sampler.extend_chain(previous, draw_count, thin)
        run = SamplerRun(
            space=sampler.space,
            production=chain,
            burn_in=Chain.from_theta(sampler.space, burn_in[..., indices].swapaxes(0, 1)),
            burn_in_step=fit.dataset["burn_in_step"].values,
            step_count=thin * len(chain.x),
            step_size=sampler.step_size,
            autocorrelation_time=times[indices] if thin > 1 else compute_autocorrelation_time(chain.theta),
            assessment=Assessment.from_chain(chain, chain, sampling.ensembles),
        )
        runs.append(run)
    values = Posterior(fit, sampling, modes, runs).build_output(fit.layout, seed).values
    # Restore the stored draws exactly, without the round-off of the transforms.
    for name in (*fit.layout.quantities, *({"model_offset"} & set(values))):
        np.asarray(values[name])[..., :-draw_count] = fit.dataset[name].values
    return FitOutput(values)


def extend(result: xr.Dataset, draws: int | None = None, *, model: Model | None = None) -> xr.Dataset:
    """Return the posterior with `draws` more for each walker, by default as many again, and updated diagnostics.

    The walkers continue from their last draws, with the same thinning. It works on a reopened result, and lazily.
    """
    require_posterior(result := validate_result(result))
    check_integer("draws", draws := result.sizes["draw"] if draws is None else draws, 1)
    sampling, layout = SamplingOptions(**read_settings(next(iterate_fits(result)))["sampling"]), read_layout(result)
    if result.sizes["walker"] != sampling.walkers:
        raise InputError(f"Extending needs all {sampling.walkers} walkers, but some were removed from the result.")
    total = result.sizes["draw"] + draws
    check_memory(layout, sampling, total, 1 if result["log_prob"].chunks else result["status"].size)
    fields = layout.get_parameter_fields(SAMPLE_DIMS) | get_posterior_fields(layout)
    fields |= get_fields(BestFitRecord, bins=layout.bin_dims) | STATUS_FIELD
    coords = build_sample_coords(layout, sampling, total)
    extended = map_fits(result, partial(_extend_fit, int(draws)), fields, coords, model)
    unchanged = result.drop_dims("draw").drop_vars(fields, errors="ignore")
    return extended.assign(unchanged.data_vars).assign_attrs(result.attrs)
