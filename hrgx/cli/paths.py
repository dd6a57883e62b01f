"""Checks of the output paths before a run, so that no output discards the result or replaces an input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hrgx.cli.config import map_paths
from hrgx.cli.options import OUTPUT_FILE_OPTIONS, Settings
from hrgx.errors import InputError, check_choice
from hrgx.files import check_writable
from hrgx.hadrons.tables import DECAYS_SUFFIX, SPECIES_SUFFIX

_INPUT_KEYS = ("source", "catalog", "decays", "phase_shifts", "covariance")
# Files of these types in an input directory are never read.
_OUTPUT_ONLY_SUFFIXES = {".toml", *(suffix for option in OUTPUT_FILE_OPTIONS for suffix in option.suffixes)} - {".csv"}


def get_output_paths(settings: Settings) -> dict[str, str]:
    """Return the path of each requested output file by its flag."""
    return {option.get_flag(): settings[option.key] for option in OUTPUT_FILE_OPTIONS if option.key in settings}


def _collect_inputs(settings: Settings) -> list[str]:
    paths = []

    def record_path(key: str, path: str) -> str:
        if key in _INPUT_KEYS:
            paths.append(path)
        if key == "catalog" and path.endswith(SPECIES_SUFFIX):
            paths.append(path.removesuffix(SPECIES_SUFFIX) + DECAYS_SUFFIX)
        return path

    map_paths(settings, record_path)
    return paths


def _iterate_input_files(inputs: Sequence[str]) -> Iterator[Path]:
    for path in (Path(text).expanduser() for text in inputs):
        members = (file for file in path.rglob("*") if file.suffix.lower() not in _OUTPUT_ONLY_SUFFIXES)
        yield from filter(Path.is_file, members if path.is_dir() else [path])


def check_output_paths(settings: Settings, config_input: str | None, config_output: str | None) -> None:
    """`config_input` and `config_output` are the paths of --config and --write-config."""
    outputs, inputs = get_output_paths(settings), _collect_inputs(settings) + ([config_input] if config_input else [])
    suffixes = {option.get_flag(): option.suffixes for option in OUTPUT_FILE_OPTIONS} | {"--write-config": (".toml",)}
    if config_output is not None:
        outputs["--write-config"] = config_output
    flags_by_target: dict[Path, str] = {}
    for flag, path in outputs.items():
        check_choice(f"file type for {flag}", Path(path).suffix.lower(), suffixes[flag])
        target = check_writable(path)
        if (other_flag := flags_by_target.setdefault(target, flag)) != flag:
            raise InputError(f"{flag} {path} would overwrite the output of {other_flag}. Choose another path.")
        # `samefile` also recognises hard links, and names that differ in case on a file system that ignores it.
        if target.exists() and (source := next(filter(target.samefile, _iterate_input_files(inputs)), None)):
            raise InputError(f"{flag} {path} would overwrite the input {source}. Choose another path.")
