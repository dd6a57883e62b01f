"""Simulation-based calibration: whether error bars cover the truth as often as they claim (arXiv:1804.06788)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Annotated, Any

import numpy as np
import xarray as xr

from hrgx.analyses.simulation import ERROR_MODELS, get_assumed_errors, simulate_fit
from hrgx.arrays import Array
from hrgx.checkpoint import CheckpointStore
from hrgx.context.options import FIT_OPTION_NAMES
from hrgx.errors import InputError, check_choice, check_integer
from hrgx.files import PathLike
from hrgx.fitting.data_checks import warn_about_data
from hrgx.fitting.emulated import EmulatorOption, check_emulator_option
from hrgx.fitting.posterior import PosteriorSampler, check_memory
from hrgx.labels import build_dataset, build_variable, map_core_dims
from hrgx.models.parameters import ParameterKey
from hrgx.models.protocol import Model
from hrgx.results.layout import Layout
from hrgx.seeds import derive_generator
from hrgx.stats.rank_bands import LEVELS, QUANTILES, assess_ranks
from hrgx.stats.sampling.options import SAMPLING_OPTION_NAMES, SamplingOptions
from hrgx.sweeps.outputs import STATUS_FIELD, Field, FitOutput, Schema, get_fields
from hrgx.sweeps.runner import Fits, Progress, SweepTask, report_failures, run_fits, run_sweep
from hrgx.sweeps.sweep import Data, Sweep, add_model_error

MAX_SIMULATIONS = 10_000
CHI2 = "chi2"  # the last label along `parameter`


@dataclass(frozen=True)
class _Ranks:
    truth: Annotated[Array, Field("true value, in the parameter's unit", ("parameter",))]
    mean: Annotated[Array, Field("posterior mean, in the parameter's unit", ("parameter",))]
    sd: Annotated[Array, Field("posterior standard deviation, in the parameter's unit", ("parameter",))]
    rank: Annotated[Array, Field("share of the posterior below the truth", ("parameter",))]
    converged: Annotated[bool, Field("whether the fit converged", dtype=bool)]


@dataclass(frozen=True, eq=False)
class _RankTask(SweepTask):
    """Simulates data, calibrates them and keeps only the ranks, so that no chain leaves its task."""

    keys: list[ParameterKey]
    sampler: PosteriorSampler
    errors: str | None
    scatter: float

    def run_batch(self, fits: Fits, store: CheckpointStore, progress: Progress) -> Iterator[FitOutput]:
        template, rng = fits[0], derive_generator(self.sampler.seed, fits[0].label, "truth")
        fit = simulate_fit(template, template.label, self.errors or get_assumed_errors(template), self.scatter, rng)
        truth, posterior = fit.truth, self.sampler.sample_fit(fit, store, progress)
        (theta, _, chi2), problem = posterior.draws, replace(posterior.fit, responses=None).problem
        if self.sampler.emulator is not None:  # the truth's chi2 is that of the exact model
            chi2 = problem.compute_block_chi2(theta).sum(-1)
        # The rank of chi2 tests all parameters jointly, and fails if the posterior ignores the data.
        truth = np.append(truth, problem.compute_block_chi2(truth[None]).sum())
        draws = np.concatenate([theta, chi2[..., None]], axis=-1).reshape(-1, len(truth))
        table, columns = np.full((4, len(self.keys) + 1), np.nan), [*map(self.keys.index, posterior.fit.plan.keys), -1]
        table[:, columns] = truth, draws.mean(axis=0), draws.std(axis=0), (draws < truth).mean(axis=0)
        record = _Ranks(table[0], table[1], table[2], table[3], not posterior.convergence_failure)
        yield FitOutput.from_records(record, warning=posterior.warning)


def _assess_calibration(table: xr.Dataset) -> xr.Dataset:
    ranks, sizes = (table["rank"], ["parameter", "simulation"]), {"count": len(QUANTILES) + len(LEVELS), "end": 2}
    output_dims = [["parameter", "count"], ["end", "count"], ["parameter"]]
    fractions, band, is_within = map_core_dims(assess_ranks, [ranks], output_dims, [float, float, bool], **sizes)
    failure_count = table["rank"].sel(parameter=CHI2, drop=True).isnull().sum("simulation")
    ecdf, ecdf_band = (array.isel(count=slice(len(QUANTILES))).rename(count="quantile") for array in (fractions, band))
    central, central_band = (x.isel(count=np.s_[-len(LEVELS) :]).rename(count="level") for x in (fractions, band))
    columns = {
        "calibrated": (
            is_within.all("parameter") & (failure_count == 0),
            "whether every fit ran and all keep to the bands",
        ),
        "within_band": (is_within, "whether the parameter keeps to both bands"),
        "coverage": (central, "share of the truths within the central interval"),
        "coverage_band": (central_band, "simultaneous 99% band of the coverage"),
        "ecdf": (ecdf, "share of the truths below the posterior's quantile"),
        "ecdf_band": (ecdf_band, "simultaneous 99% band of that share"),
        "bias": (((table["mean"] - table["truth"]) / table["sd"]).mean("simulation"), "mean of (mean - truth) / sd"),
        "failed": (failure_count, "fits that failed"),
    }
    coords = {
        "quantile": build_variable("quantile", QUANTILES, "quantile"),
        "level": build_variable("level", LEVELS, "level", "percent"),
        "end": build_variable("end", np.array(["lower", "upper"]), "end"),
    }
    return build_dataset(columns).assign(table.data_vars).assign_coords(coords)


def coverage(
    data: Data,
    model: Model | None = None,
    *,
    simulations: int = 200,
    errors: str | None = None,
    scatter: float = 1.0,
    seed: int | None = None,
    emulator: EmulatorOption | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> xr.Dataset:
    """Test an analysis's error bars: draw truths from the priors, simulate data, calibrate and rank each truth.

    `data` give the species, bins and errors, and the other options are those of `calibrate`, with ess=500 by default.
    The fits are Dask tasks, of which only the ranks are kept. Chunked data give a lazy result. Each bin's truth is
    an independent draw, so the factor on the prior of T that `calibrate` applies to several bins is left out.

    Parameters
    ----------
    errors
        "fixed" keeps the absolute errors of `data`. The others keep the relative errors: "measured" scatters relative
        to the truth and quotes errors relative to the measured value, as real tables do; "log-normal" does so with
        Gaussian logarithms; "mixed" only for the systematic errors; "truth" quotes errors relative to the truth. By
        default what the likelihood assumes: "log-normal", or "fixed" for likelihood="gaussian" in the yields basis.
    scatter
        The simulated noise over the quoted errors. Any value but 1 shows what wrong errors would do.

    Returns
    -------
    xarray.Dataset
        `coverage` of the 68% and 95% intervals and the `ecdf` of the ranks, for each free parameter and for chi2, with
        simultaneous 99% bands; the outcome `calibrated`; and the `truth` and `rank` of each simulation.
    """
    for key in options:
        check_choice("option", key, FIT_OPTION_NAMES + SAMPLING_OPTION_NAMES)
    if errors is not None:
        check_choice("kind of errors", errors, ERROR_MODELS)
    check_integer("simulations", simulations, 10, MAX_SIMULATIONS)
    check_emulator_option(emulator)
    if not isinstance(scatter, Real) or not 0 < scatter < np.inf:
        raise InputError(f"scatter must be a positive number, got {scatter!r}.")
    sampling_options = {key: options.pop(key) for key in SAMPLING_OPTION_NAMES if key in options}
    sampling = SamplingOptions(**{"ess": 500} | sampling_options)
    template = add_model_error(Sweep.from_data(data, model, **options))
    if "simulation" in template.dims:
        raise InputError("The data already have a dimension named simulation. Select one data set, or rename it.")
    if messages := [fit.error for fit in template.fits if fit.error]:
        raise InputError(messages[0])
    layout, store = Layout.from_sweep(template), CheckpointStore.open(checkpoint)
    check_memory(layout, sampling, sampling.draw_count, 1)
    warn_about_data(template)
    seed, error_models = store.resolve_seed(seed), [errors or get_assumed_errors(fit) for fit in template.fits]
    for fit, error_model in zip(template.fits, error_models, strict=True):
        try:  # priors that give no valid data would cost every task its full number of attempts
            simulate_fit(fit, fit.label, error_model, scatter, np.random.default_rng(0))
        except InputError:
            raise
        except Exception:
            continue  # the fits that meet such an exception report it
    prefixes = [(fit, f"{fit.label}, " if fit.label else "") for fit in template.fits]
    fits = [replace(fit, label=f"{prefix}simulation = {i}") for fit, prefix in prefixes for i in range(simulations)]
    keys = [key for key in layout.keys if any(key in fit.plan.keys for fit in template.fits)]
    coords = {dim: template.coords[dim].variable for dim in template.dims}
    coords["parameter"] = build_variable("parameter", [*map(layout.get_label, keys), CHI2], "parameter")
    coords["simulation"] = build_variable("simulation", np.arange(simulations), "simulation")
    dims = (*template.dims, "simulation")
    sweep = Sweep(dims, (*template.shape, simulations), (1,) * len(dims), fits, template.coords)
    task = _RankTask(keys, PosteriorSampler(sampling, seed, emulator), errors, scatter)
    table = _assess_calibration(run_sweep(task, sweep, Schema(dims, get_fields(_Ranks) | STATUS_FIELD, coords), store))
    table = table.assign_attrs(errors=", ".join(dict.fromkeys(error_models)), scatter=float(scatter), seed=str(seed))
    if template.chunks is None and ((table := table.compute())["status"] != "ok").all():
        # The exceptions stayed in their Dask tasks, so the first fit runs again to raise its own.
        report_failures([output for _, output in run_fits(task, store, fits[:1], int)], is_whole_sweep=True)
    return table
