"""Loading of YAML and JSON documents as strings, lists and mappings, within the limits on their size."""

import json
from collections.abc import Iterable
from typing import Any

from hrgx.data import limits
from hrgx.data.readers.input_files import InputFile
from hrgx.errors import InputError

_MAX_DEPTH = 50


def _build_unique_mapping(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _check_yaml_size(name: str, events: Iterable[Any]) -> None:
    """Check the depth and the node count before composing, with every alias counted as the nodes that it repeats."""
    import yaml

    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []  # (anchor, node count at its start)
    node_count = repeated_count = 0
    for event in events:
        node_count += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
            if len(open_collections) > _MAX_DEPTH:  # libyaml's composer recurses without a limit
                raise ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchor_sizes[anchor] = node_count - start
            limits.check_limit(name, node_count, limits.MAX_YAML_NODES, "YAML nodes")
        elif isinstance(event, yaml.AliasEvent):
            node_count += anchor_sizes.get(event.anchor, 0)
            repeated_count += anchor_sizes.get(event.anchor, 0)
            limits.check_limit(name, repeated_count, limits.MAX_ALIASED_NODES, "nodes repeated by YAML aliases")
        elif node_count > limits.MAX_YAML_NODES:
            limits.check_limit(name, node_count, limits.MAX_YAML_NODES, "YAML nodes")


def _load_yaml(name: str, text: str) -> list[Any]:
    import yaml

    # The base loader builds only strings, lists and mappings, so no tag can run code and 010 is not octal.
    base_loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

    class UniqueKeyLoader(base_loader):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise ValueError(f"a key is given twice in the entry at line {node.start_mark.line + 1}")
            return mapping

    try:
        _check_yaml_size(name, yaml.parse(text, UniqueKeyLoader))
        return list(yaml.load_all(text, UniqueKeyLoader))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<unicode string>", ', "at ").split())) from None


def load_documents(file: InputFile) -> list[Any]:
    text, is_json = file.text, file.path.suffix.lower() == ".json"
    numbers_as_text: dict[str, Any] = dict.fromkeys(("parse_float", "parse_int", "parse_constant"), str)
    try:
        if not is_json:
            return _load_yaml(file.name, text)
        root = json.loads(text, object_pairs_hook=_build_unique_mapping, **numbers_as_text)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid {'JSON' if is_json else 'YAML'}: {error}.") from None
    return root if isinstance(root, list) else [root]


def get_field(node: Any, key: str, field_type: type, location: str, *, required: bool = False) -> Any:
    """Return `node[key]`, which must be of `field_type` (str, list or dict); an empty one if it is null or absent."""
    if not isinstance(node, dict):
        raise InputError(f"{location}: expected an entry with {key!r}. Download the table again.")
    if required and key not in node:
        raise InputError(f"{location}: {key!r} is missing. Add it, or download the table again.")
    value = node.get(key)
    if value in (None, "", "null", "~"):
        return field_type()
    if not isinstance(value, field_type):
        expected = {"str": "a number or text", "list": "a list", "dict": "a mapping"}[field_type.__name__]
        raise InputError(f"{location}: {key!r} must be {expected}.")
    return value
