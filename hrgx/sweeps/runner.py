"""The sweep runner behind `calibrate`, `fit`, `sobol` and `coverage`, eager or lazy.

The failure policy: an exception in one fit makes that fit NaN, with the reason in `status` and in a warning, and the
other fits go on. If every fit of an eager sweep fails, the first exception is raised.
"""

import json
import sys
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hrgx.arrays import build_object_array
from hrgx.checkpoint import CheckpointStore
from hrgx.context.fit_context import FitContext, hash_text
from hrgx.data.netcdf import write_netcdf
from hrgx.errors import InputError, issue_fit_warning
from hrgx.models.function import FunctionModel
from hrgx.models.protocol import Model
from hrgx.stats.threads import limit_blas_threads
from hrgx.sweeps.outputs import Columns, ColumnType, FitOutput, Schema, stack_outputs
from hrgx.sweeps.sweep import Sweep

Fits = Sequence[FitContext]
Progress = Callable[[int], object]
_WARNING_KEY = "[warning]"  # in a checkpoint entry; no field has such a name


@cache
def get_versions() -> str:
    """Return, as JSON, the versions of the packages on which the numbers depend."""
    names = ("hrgx", "numpy", "scipy", "numba", "xarray", "emcee", "arviz")
    return json.dumps({item.name.lower(): item.version for name in names for item in metadata.distributions(name=name)})


class SweepTask(ABC):
    """What to compute for each fit. Its `repr` keys checkpoints, so it must show all that affects an output."""

    def split_batches(self, fits: Fits) -> Iterable[Sequence[int]]:
        """Return the indices of `fits` in batches to run together; by default, one fit at a time."""
        return ([index] for index in range(len(fits)))

    @abstractmethod
    def run_batch(self, fits: Fits, store: CheckpointStore, progress: Progress) -> Iterator[FitOutput]:
        """Yield the output of each fit. `store` is for the intermediate results of the batch."""


def _compute_key(task: SweepTask, fit: FitContext, digest_model: Callable[[Model], str]) -> str:
    digests = digest_model(fit.options.model), fit.compute_digest(probe_model=True)
    return hash_text(f"{task!r} {get_versions()} {digests}")


def _digest_model(model: Model) -> str:
    return model.compute_digest() if isinstance(model, FunctionModel) else ""


def _run_batch(
    task: SweepTask, store: CheckpointStore, fits: Fits, progress: Progress, digest_model: Callable[[Model], str]
) -> Iterator[FitOutput]:
    """Yield the output of each of `fits`, from `store` if it is there."""
    try:
        with limit_blas_threads():
            keys = [_compute_key(task, fit, digest_model) if store.directory else "" for fit in fits]
            entries = [dict(entry) for key in keys if (entry := store.read_entry(key)) is not None]
            if len(entries) == len(fits):
                outputs = [FitOutput(entry, str(entry.pop(_WARNING_KEY))) for entry in entries]
            else:
                # Each fit is copied, so that its cached problem is freed after the batch.
                outputs = list(task.run_batch([replace(fit) for fit in fits], store / keys[0], progress))
                for key, output in zip(keys, outputs, strict=True):
                    store.write_or_warn(key, {**output.values, _WARNING_KEY: output.warning})
    except Exception as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # compiled code wraps Ctrl-C in a SystemError
            raise error.__cause__ from None
        if len(fits) > 1:  # find the fits that fail, so that the others do not share their error
            for fit in fits:
                yield from _run_batch(task, store, [fit], progress, digest_model)
            return
        message = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        outputs = [FitOutput(error=fits[0].prefix_label(message), exception=error)]
    yield from outputs


def run_fits(
    task: SweepTask, store: CheckpointStore, fits: Fits, progress: Progress
) -> Iterator[tuple[int, FitOutput]]:
    """Yield the index and the output of each fit as it completes."""
    yield from ((index, FitOutput(error=fit.error)) for index, fit in enumerate(fits) if fit.error)
    runnable = [index for index, fit in enumerate(fits) if not fit.error]
    digest_model: Callable[..., str] = cache(_digest_model)  # for this run only: a function can change between runs
    for batch in task.split_batches([fits[index] for index in runnable]):
        indices = [runnable[index] for index in batch]
        outputs = _run_batch(task, store, [fits[index] for index in indices], progress, digest_model)
        yield from zip(indices, outputs, strict=True)


def report_failures(outputs: Sequence[FitOutput], is_whole_sweep: bool) -> None:
    """Apply the failure policy to the `outputs` of an eager sweep, or of one chunk of a lazy sweep."""
    failure = next((output for output in outputs if output.exception), FitOutput())
    if failure.exception and is_whole_sweep and all(output.error for output in outputs):
        if len(outputs) > 1:
            failure.exception.add_note(f"All {len(outputs)} fits failed. This is {failure.error}")
        raise failure.exception
    if lines := [output.warning or str(output.error) for output in outputs if output.warning or output.exception]:
        issue_fit_warning("Check these fits before you use them.", lines)


def _run_chunk(task: SweepTask, store: CheckpointStore, types: Mapping[str, ColumnType], fits: Any) -> np.ndarray:
    fits = np.asarray(fits, object)  # Dask unwraps a zero-dimensional array
    outputs = [output for _, output in sorted(run_fits(task, store, list(fits.flat), int), key=lambda item: item[0])]
    report_failures(outputs, is_whole_sweep=False)
    return build_object_array([stack_outputs(types, outputs, fits.shape)], (1,) * fits.ndim)


def _run_lazily(task: SweepTask, sweep: Sweep, schema: Schema, store: CheckpointStore) -> Columns:
    import dask.array as da

    from hrgx.sweeps.lazy import LazyOutputs

    # A change in a user's function cannot be detected here, so its tasks get random names.
    digests = [
        fit.compute_digest(probe_model=False) if fit.options.hadron_list else uuid.uuid4().hex for fit in sweep.fits
    ]
    token = hash_text(repr([task, get_versions(), store, sweep.shape, sweep.chunks, digests]))[:32]
    meta = np.empty((0,) * len(sweep.dims), object)
    items = build_object_array(sweep.fits, sweep.shape)
    fits = da.from_array(items, sweep.chunks, name=f"hrgx-data-{token}", meta=meta)
    run_chunk = partial(_run_chunk, task, store, schema.types)
    blocks = fits.map_blocks(run_chunk, name=f"hrgx-fit-{token}", chunks=(1,) * fits.ndim, meta=meta)
    return LazyOutputs(blocks, fits.chunks, schema.types).build_columns()


@contextmanager
def _open_progress_bar(describe_state: Callable[[], str], enabled: bool) -> Iterator[Progress]:
    if not enabled or not (sys.stderr.isatty() or "ipykernel" in sys.modules):  # no progress bar in log files
        yield int
        return
    from tqdm import tqdm

    with tqdm(unit=" steps", delay=2, leave=False) as bar:
        yield lambda steps: (bar.set_description_str(describe_state(), refresh=False), bar.update(steps))


def run_sweep(
    task: SweepTask,
    sweep: Sweep,
    schema: Schema,
    store: CheckpointStore,
    build_dataset: Callable[[Columns], xr.Dataset] | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Run `task` on every fit, lazily if the sweep has chunks. `build_dataset` replaces that of `schema`."""
    build_dataset, fit_count = build_dataset or schema.build_dataset, len(sweep.fits)
    if errors := [fit.error for fit in sweep.fits if fit.error]:
        issue_fit_warning(f"{len(errors)} of {fit_count} fits cannot run and will be NaN.", errors)
    if sweep.chunks is not None:
        return build_dataset(_run_lazily(task, sweep, schema, store))
    completed: dict[int, FitOutput] = {}
    try:
        with _open_progress_bar(lambda: f"fit {len(completed) + 1} of {fit_count}", progress) as report_progress:
            for index, output in run_fits(task, store, sweep.fits, report_progress):
                completed[index] = output
    except KeyboardInterrupt as interrupt:
        if (count := sum(not output.error for output in completed.values())) and store.directory is None:
            interrupted = [FitOutput(error=fit.prefix_label("interrupted")) for fit in sweep.fits]
            outputs = [completed.get(index, output) for index, output in enumerate(interrupted)]
            try:
                path = Path(tempfile.mkdtemp(prefix="hrgx-")) / "interrupted.nc"
                write_netcdf(build_dataset(stack_outputs(schema.types, outputs, sweep.shape)), path)
                interrupt.add_note(f"The {count} finished fits were saved to {path}.")
            except (OSError, InputError) as error:
                interrupt.add_note(f"The {count} finished fits could not be saved: {error}")
        raise
    outputs = [completed[index] for index in range(fit_count)]
    report_failures(outputs, is_whole_sweep=True)
    return build_dataset(stack_outputs(schema.types, outputs, sweep.shape))
