"""The `hrgx` command: runs a subcommand and reports input errors without a traceback."""

import inspect
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from hrgx.analyses.variants import variants
from hrgx.checkpoint import CheckpointStore
from hrgx.cli.arguments import build_parser
from hrgx.cli.config import map_paths, read_config, write_config
from hrgx.cli.inputs import build_alternatives, build_fit_options, build_model, load_datasets
from hrgx.cli.options import (
    DATASET_OPTIONS,
    DERIVED_OPTIONS,
    FIT_OPTIONS,
    MODEL_OPTIONS,
    OUTPUT_FILE_OPTIONS,
    OUTPUT_OPTIONS,
    RESULT_OPTION,
    RUN_OPTIONS,
    SAMPLING_OPTIONS,
    Settings,
    merge_settings,
    select_settings,
)
from hrgx.cli.outputs import (
    RESULT_DEPENDENT_KEYS,
    Outputs,
    check_output_settings,
    get_latex_keys,
    print_text,
    try_outputs,
)
from hrgx.cli.paths import check_output_paths, get_output_paths
from hrgx.context.fit_context import hash_text
from hrgx.data import list_datasets, open_dataset
from hrgx.errors import FitWarning, InputError, MissingFeedDownError, check_choice
from hrgx.files import check_writable, claim_work_directory
from hrgx.fitting.calibrate import calibrate
from hrgx.fitting.fit import fit
from hrgx.gas.model import HRG
from hrgx.results.storage import save
from hrgx.results.validation import validate_result

_FEED_DOWN_HINT = "On the command line, write --feed-down strong+em, or --feed-down p=weak for one species."
# A written configuration states these, so that it describes the same analysis after a default changes.
_RECORDED_DEFAULTS = ("catalog", "statistics", "widths", "ensemble", "likelihood", "basis")
# The options that do not change a result.
_NEUTRAL_KEYS = {option.key for option in (RESULT_OPTION, *OUTPUT_OPTIONS, *DERIVED_OPTIONS, *RUN_OPTIONS)}


def _select_analysis_settings(settings: Settings) -> Settings:
    return {key: value for key, value in sorted(settings.items()) if key not in _NEUTRAL_KEYS}


def _apply_config(path: str, command: str, arguments: Settings) -> Settings:
    """Return the settings of the file `path`, overridden by the command line's `arguments`."""
    config = read_config(path, command)
    if get_output_paths(arguments):  # otherwise a variation of a run would replace the remaining files of the original
        dropped_keys = {option.key for option in OUTPUT_FILE_OPTIONS}
        dropped_keys |= {"versus", "plot"} if "figure" not in arguments else set()
        dropped_keys |= {"table_columns"} if not get_latex_keys(arguments) else set()
        dropped_keys |= {"interval"} if "table" not in get_latex_keys(arguments) else set()
        config = {key: value for key, value in config.items() if key not in dropped_keys}
    settings = merge_settings(config, arguments)
    if _select_analysis_settings(settings) != _select_analysis_settings(config):
        for output in filter(os.path.exists, map(os.path.expanduser, get_output_paths(config).values())):
            raise InputError(f"The options change the analysis of {path}, and would overwrite its {output}. Pass -o.")
    return settings


@contextmanager
def _open_checkpoint(command: str, settings: Settings) -> Iterator[Path | None]:
    """Yield the user's checkpoint directory or, for `calibrate`, a temporary one that only the same analysis finds."""
    with ExitStack() as stack:
        directory = CheckpointStore.open(settings.get("checkpoint")).directory
        if not directory and command == "calibrate" and (outputs := list(get_output_paths(settings).values())):
            parent = Path(f"{check_writable(outputs[0])}.checkpoint")
            analysis = map_paths(_select_analysis_settings(settings), lambda _, path: os.path.realpath(path))
            stack.callback(_remove_if_empty, parent)
            directory = stack.enter_context(claim_work_directory(parent / hash_text(repr(analysis))[:12]))
            stack.callback(_remove_unused_seed, directory)
        try:
            yield directory
        except BaseException as error:
            if directory and _has_resumable_entries(directory):
                error.add_note(f"The checkpoint is in {directory}. Run the same command again to resume.")
            raise


def _has_resumable_entries(checkpoint_directory: Path) -> bool:
    """Return whether the checkpoint holds a completed fit or sampler segment, rather than only the seed."""
    return any(path.stem != "seed" for path in checkpoint_directory.rglob("*.npz"))


def _remove_unused_seed(checkpoint_directory: Path) -> None:
    if not _has_resumable_entries(checkpoint_directory):
        (checkpoint_directory / "seed.npz").unlink(missing_ok=True)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _get_recorded_defaults() -> Settings:
    parameters = {**inspect.signature(HRG).parameters, **inspect.signature(fit).parameters}
    return {key: parameters[key].default for key in _RECORDED_DEFAULTS}


def _run_analysis(command: str, settings: Settings, config_output: str | None) -> int:
    datasets, model = load_datasets(settings), build_model(settings)
    alternatives = build_alternatives(settings) if settings.get("variants") else None

    def run_method(method: str, data: list[xr.Dataset], **options: Any) -> xr.Dataset:
        options |= build_fit_options(settings)
        if alternatives:
            return variants(data, alternatives, model, method=method, **options)
        return fit(data, model, **options) if method == "fit" else calibrate(data, model, **options)

    if command == "calibrate" and settings.keys() & RESULT_DEPENDENT_KEYS:
        try_outputs(partial(run_method, "fit", datasets), settings)
    with _open_checkpoint(command, settings) as checkpoint, ExitStack() as stack:
        if "workers" in settings:
            import dask

            stack.enter_context(dask.config.set(scheduler="processes", num_workers=settings["workers"], chunksize=1))
            datasets = [data.chunk({"energy": 1} if "energy" in data.dims else {}) for data in datasets]
        options: dict[str, Any] = {"checkpoint": checkpoint}
        if command == "calibrate":
            settings = settings | {"seed": CheckpointStore(checkpoint).resolve_seed(settings.get("seed"))}
            options |= select_settings(settings, SAMPLING_OPTIONS) | {"progress": settings.get("progress", True)}
        result = run_method(command, datasets, **options)
        result = save(result, settings["output"]) if "output" in settings else result.compute()
        stack.close()
        if config_output:
            write_config(config_output, command, _get_recorded_defaults() | settings)
        # The checkpoint is kept until every output is written, so that a failure does not discard the sampling.
        return Outputs(result, settings).write_all()


def _run_command(command: str, config: str | None = None, write_config: str | None = None, **settings: Any) -> int:
    if command == "list":
        print_text("\n".join(f"{name:27} {description}" for name, description in list_datasets().items()))
        return 0
    if sources := settings.pop("data", None):
        settings["data"] = [{"source": source} for source in sources]
    if config is not None:
        settings = _apply_config(config, command, settings)
    if not settings.get("data"):
        raise InputError("No data were given. Name a file or a data set from `hrgx list`, or use --config.")
    check_output_paths(settings, config, write_config)
    if command == "summary":
        check_choice("file type for a saved result", Path(sources[0]).suffix.lower(), RESULT_OPTION.suffixes)
        result = validate_result(open_dataset(sources[0]))
        check_output_settings(settings, "log_prob" in result, "variant" in result.dims)
        return Outputs(result, settings).write_all()
    check_output_settings(settings, command == "calibrate", bool(settings.get("variants")))
    return _run_analysis(command, settings, write_config)


def _add_option_hints(error: BaseException) -> None:
    """Name the option for each Python keyword that the message of `error` suggests."""
    if isinstance(error, MissingFeedDownError):
        error.add_note(_FEED_DOWN_HINT)
        return
    for option in (*DATASET_OPTIONS, *MODEL_OPTIONS, *FIT_OPTIONS):
        if re.search(rf"(?<![\w'-]){option.key}=(?!\d)", str(error)):
            error.add_note(f"On the command line, {option.key}= is {option.get_flag()} {option.metavar}".rstrip() + ".")


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status: 0 on success, 1 if a fit of a sweep failed, 2 on an input or I/O error, 130 on Ctrl-C."""
    arguments = build_parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.simplefilter("always", FitWarning)
        warnings.showwarning = lambda message, *_: print(f"hrgx: warning: {message}", file=sys.stderr)  # type: ignore[assignment]
        try:
            return _run_command(**vars(arguments))
        except (InputError, OSError, KeyboardInterrupt) as error:
            _add_option_hints(error)
            is_interrupt = isinstance(error, KeyboardInterrupt)
            message = f"hrgx: {'interrupted' if is_interrupt else error}"
            print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
            return 130 if is_interrupt else 2
