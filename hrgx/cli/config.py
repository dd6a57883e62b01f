"""Configuration files: the settings of a run as TOML. A relative path in one is relative to the file's directory."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hrgx.cli.options import (
    DATASET_OPTIONS,
    FIT_OPTIONS,
    MODEL_OPTIONS,
    SAMPLING_OPTIONS,
    SOURCE_OPTION,
    Option,
    Settings,
    get_option_groups,
)
from hrgx.data import list_datasets
from hrgx.errors import InputError, build_unknown_name_error
from hrgx.files import replace_atomically
from hrgx.hadrons.catalog import CATALOGS
from hrgx.version import __version__

_MAX_BYTES = 2**20
_ENTRY_OPTIONS = (SOURCE_OPTION, *DATASET_OPTIONS)  # of a table in the list `data`
_VARIANT_OPTIONS = DATASET_OPTIONS + MODEL_OPTIONS + FIT_OPTIONS
_OPTIONS = {option.key: option for group in get_option_groups("calibrate").values() for option in group}
_OPTIONS[SOURCE_OPTION.key] = SOURCE_OPTION


def is_builtin_name(key: str, value: str) -> bool:
    return value in {"source": [*list_datasets()], "catalog": [*CATALOGS], "phase_shifts": ["pi-N"]}.get(key, [])


def map_paths(settings: Settings, function: Callable[[str, str], str]) -> Settings:
    """Return `settings` with `function(key, path)` in place of each path, in data entries and variants too."""

    def map_value(key: str, value: Any) -> Any:
        if key == "variants":
            return {name: map_paths(changes, function) for name, changes in value.items()}
        if key == "data":
            return [map_paths(entry, function) for entry in value]
        if value is None or key not in _OPTIONS or not _OPTIONS[key].is_path:
            return value
        if isinstance(value, list):
            return [function(key, item) for item in value]
        return value if is_builtin_name(key, value) else function(key, value)

    return {key: map_value(key, value) for key, value in settings.items()}


def _rebase_paths(settings: Settings, old_directory: str, new_directory: str) -> Settings:
    def rebase_path(key: str, path: str) -> str:
        if os.path.isabs(os.path.expanduser(path)):
            return path
        parent, name = os.path.split(os.path.join(old_directory, path))
        rebased = os.path.relpath(os.path.join(os.path.realpath(parent), name), new_directory)
        return f"./{rebased}" if is_builtin_name(key, rebased) or rebased.startswith("~") else rebased

    return map_paths(settings, rebase_path)


def _get_directory(config_path: str) -> str:
    return os.path.dirname(os.path.realpath(os.path.expanduser(config_path)))


def _parse_value(option: Option, value: Any, location: str, allow_removal: bool) -> Any:
    """Return `value` in the form that the command-line parser gives. With `allow_removal`, false becomes None."""

    def parse_item(item: Any, location: str) -> Any:
        if option.type.is_valid(item):
            return item
        if item is False and allow_removal:
            return None
        raise InputError(f"{location} must be {option.type.description}, got {item!r}.")

    if value is False and allow_removal:
        return parse_item(value, location)
    if option.is_dict and isinstance(value, dict):
        return {key: parse_item(item, f"{location}.{key}") for key, item in value.items()}
    if option.is_dict and option.bare_key is None:
        raise InputError(f"{location} must be a table, as in {option.key}.{option.metavar.split('=')[0]} = ...")
    if option.is_dict:
        return {option.bare_key: parse_item(value, location)}
    if option.is_list:
        return [parse_item(item, location) for item in (value if isinstance(value, list) else [value])]
    return parse_item(value, location)


def _parse_table(table: Any, options: Sequence[Option], location: str, extra_keys: Sequence[str] = ()) -> Settings:
    """Validate the keys and value types of `table`. `location` is its dotted key, or empty for the whole file."""
    if not isinstance(table, dict):
        raise InputError(f"{location} must be a table, got {table!r}.")
    options_by_key, settings = {option.key: option for option in options}, Settings()
    for key, value in table.items():
        key_location = f"{location}.{key}" if location else key
        if key in options_by_key:
            settings[key] = _parse_value(options_by_key[key], value, key_location, allow_removal=bool(location))
        elif key not in extra_keys:
            if not location and key in (option.key for option in SAMPLING_OPTIONS):
                raise InputError(f"The key {key!r} applies to `hrgx calibrate` only.")
            kind = f"key in {location}:" if location else "key"
            raise build_unknown_name_error(kind, key, [*options_by_key, *extra_keys])
        elif key == "data":
            entries = value if isinstance(value, list) else [value]
            settings[key] = [_parse_data_entry(entry, key_location) for entry in entries]
        elif key == "variants":
            if not isinstance(value, dict):
                raise InputError(f"variants must hold one table per variant, as in [variants.NAME], got {value!r}.")
            settings[key] = {
                name: _parse_table(changes, _VARIANT_OPTIONS, f"variants.{name}", ["data"])
                for name, changes in value.items()
            }
    return settings


def _parse_data_entry(entry: Any, location: str) -> Settings:
    settings = _parse_table({"source": entry} if isinstance(entry, str) else entry, _ENTRY_OPTIONS, location)
    if not settings.get("source"):
        raise InputError(f"Each table in {location} needs the key 'source': a {SOURCE_OPTION.help}.")
    return settings


def read_config(path: str, command: str) -> Settings:
    """Return the settings in the file `path`, with paths relative to the working directory."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise InputError(f"The file is larger than {_MAX_BYTES} bytes, the limit for a configuration.")
        table = tomllib.loads(content.decode("utf-8-sig"))
        if table.get("command", command) != command:
            raise InputError(f"It has command = {table['command']!r}. Run that command, or change the key.")
        options = [option for group in get_option_groups(command).values() for option in group]
        settings = _parse_table(table, options, "", ["command", "data", "variants"])
    except OSError as error:
        raise InputError(f"Cannot read the configuration {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return _rebase_paths(settings, _get_directory(path), os.getcwd())


def _format_value(value: Any) -> str:
    """Return `value` as inline TOML. JSON's strings and Booleans are valid there, except for the character DEL."""
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(_iterate_assignments(value))}}}"
    if isinstance(value, float):
        return repr(value)
    return json.dumps(False if value is None else value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _iterate_assignments(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield one assignment per value. Dotted keys, unlike [sections], let a user append a line anywhere."""
    for key, value in table.items():
        dotted_key = prefix + (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _format_value(key))
        if isinstance(value, dict) and key in _OPTIONS and [*value] == [bare_key := _OPTIONS[key].bare_key]:
            value = value if isinstance(value[bare_key], dict) else value[bare_key]
        if key == "data" and isinstance(value, list):
            value = [entry["source"] if isinstance(entry, dict) and len(entry) == 1 else entry for entry in value]
        if isinstance(value, dict) and value:
            yield from _iterate_assignments(value, f"{dotted_key}.")
        else:
            yield f"{dotted_key} = {_format_value(value)}"


def write_config(path: str, command: str, settings: Settings) -> None:
    keys = [key for key in ("data", *_OPTIONS, "variants") if key in settings]
    table = _rebase_paths({key: settings[key] for key in keys}, os.getcwd(), _get_directory(path))
    header = f"# Written by hrgx {__version__}. To repeat the run: hrgx {command} --config FILE"
    with replace_atomically(path) as temporary_path:
        lines = [header, *_iterate_assignments({"command": command, **table}), ""]
        temporary_path.write_text("\n".join(lines), encoding="utf-8")
