"""Bayesian calibration: from labelled data to a labelled posterior."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import xarray as xr

from hrgx.checkpoint import CheckpointStore
from hrgx.context.options import Sequential, Settings
from hrgx.files import PathLike
from hrgx.fitting.data_checks import warn_about_data
from hrgx.fitting.emulated import EmulatorOption, check_emulator_option
from hrgx.fitting.posterior import PosteriorSampler, build_sample_coords, check_memory, get_posterior_fields
from hrgx.models.protocol import Model
from hrgx.results.format import build_result_schema, write_result
from hrgx.results.layout import Layout
from hrgx.stats.sampling.options import SamplingOptions
from hrgx.sweeps.outputs import FitOutput
from hrgx.sweeps.runner import Fits, Progress, SweepTask, run_sweep
from hrgx.sweeps.sweep import Data, Sweep, add_model_error


@dataclass(frozen=True, eq=False)
class _CalibrationTask(SweepTask):
    layout: Layout
    sampler: PosteriorSampler

    def run_batch(self, fits: Fits, store: CheckpointStore, progress: Progress) -> Iterator[FitOutput]:
        yield self.sampler.sample_fit(fits[0], store, progress).build_output(self.layout, self.sampler.seed)


def calibrate_sweep(
    sweep: Sweep,
    sampling: SamplingOptions,
    seed: int | None = None,
    emulator: EmulatorOption | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> xr.Dataset:
    check_emulator_option(emulator)
    layout = Layout.from_sweep(sweep := add_model_error(sweep))
    check_memory(layout, sampling, sampling.draw_count, len(sweep.fits) if sweep.chunks is None else 1)
    coords = build_sample_coords(layout, sampling, sampling.draw_count)
    schema = build_result_schema(sweep, layout, get_posterior_fields(layout), coords)
    if sweep.chunks is not None:  # sampling gains nothing from batches, so each fit is a task
        sweep = replace(sweep, chunks=(1,) * len(sweep.dims))
    store = CheckpointStore.open(checkpoint)
    sampler = PosteriorSampler(sampling, store.resolve_seed(seed), emulator)
    warn_about_data(sweep)
    settings = Settings(seed=sampler.seed, emulated=emulator is not None, sampling=asdict(sampling))
    build_dataset = partial(write_result, sweep, layout, schema, settings)
    return run_sweep(_CalibrationTask(layout, sampler), sweep, schema, store, build_dataset, progress)


def calibrate(
    data: Data,
    model: Model | None = None,
    *,
    likelihood: str = "log-normal",
    basis: str = "yields",
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    tied: Mapping[str, Any] | None = None,
    shared: Sequence[str] = (),
    components: int | None = None,
    sequential: Sequential = False,
    emulator: EmulatorOption | None = None,
    seed: int | None = None,
    ess: int = 4000,
    walkers: int = 256,
    ensembles: int = 4,
    burn_in: int | None = None,
    steps: int | None = None,
    draws: int | None = None,
    max_steps: int = 20_000,
    start: str = "mode",
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Return the posterior of a model's parameters, given yields, lattice data, or a list of data sets.

    `energy`, and any dimension that hrgx does not know, are independent fits; `centrality` is one joint fit.
    Chunked data give a lazy result, of which computing a part samples only that part.

    Parameters
    ----------
    model
        An `HRG`, by default the ideal gas, a user-defined `Model`, or an `Emulator`.
    likelihood
        "log-normal" is Gaussian in the logarithms of the yields, with the correlations of built-in data and with the
        model's own error `sigma_th`, which is free unless fixed. "gaussian" is the literature's: Gaussian in the
        yields, with errors as tabulated, and neither `sigma_th` nor built-in correlations.
    basis
        "yields" fits the data as they are. "pca" fits the principal components of all log-ratios.
    priors
        Frees parameters, or changes their priors: a pair of bounds for a flat prior, a frozen SciPy distribution, or a
        dict of these by bin. "sigma_m" is an extra relative error on every datum. Here, in `fixed` and in `tied`,
        "volume" may take the place of "R".
    fixed
        Fixes parameters: a number, a quantity, a dict by bin, or a DataArray.
    tied
        Makes parameters formulas, as in {"volume": "v * dnch_deta"}, of a bin's coordinates, other parameters, and new
        names, which need priors. Formulas have + - * / ** and exp, log, log10, sqrt, cbrt, tanh, arctan, abs, min and
        max. Naming `energy` makes the energies one fit, whose bins lie along `centrality`.
    shared
        Parameters that are common to all bins, besides those that the model declares so.
    components
        With basis="pca", the number of leading components to keep in each bin. By default all.
    sequential
        True gives strange and non-strange species separate freeze-outs. A dict names the species of each group.
        They share each mu / T, unless a potential is set for a group by name.
    emulator
        "gp" trains and validates a Gaussian process and samples that in place of the model. A trained `Emulator`, a
        list of them, or `Training` options may be passed instead.
    seed
        Fixes every number. Without one, a seed is drawn at the call and recorded in the result's settings.
    ess
        Sampling continues until every parameter has this many effective samples, R-hat < 1.01, and walkers from a
        second search of the prior agree with the others in the tails; or until `max_steps`.
    walkers, ensembles
        The total number of walkers, and the number of independent ensembles into which they are divided.
    burn_in, steps, draws
        Steps of the two-stage burn-in, a fixed number of production steps, and the draws kept of each walker.
    start
        "mode" starts the walkers from optimisations that spread along the posterior, "prior" across the priors.
    checkpoint
        A directory. The same call with the same directory resumes an interrupted run, and gives the same numbers.
    progress
        Show a progress bar in a terminal or notebook, on runs of more than two seconds.

    Returns
    -------
    xarray.Dataset
        One variable per parameter over (walker, draw), with diagnostics, the data and all settings. In a sweep, a fit
        that fails is NaN and gives the reason in `status`.
    """
    sampling = SamplingOptions(walkers, ensembles, draws, ess, burn_in, steps, max_steps, start)
    options: dict[str, Any] = {"likelihood": likelihood, "basis": basis, "priors": priors, "tied": tied}
    options |= {"shared": shared, "components": components, "sequential": sequential}
    sweep = Sweep.from_data(data, model, fixed, **options)
    return calibrate_sweep(sweep, sampling, seed, emulator, checkpoint, progress)
