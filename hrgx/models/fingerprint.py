"""A description of a Python function that changes when the function is edited, and is equal in every process."""

import dis
import functools
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from numbers import Number
from types import CodeType, FunctionType, MethodType

_LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)


def _collect_references(function: FunctionType) -> dict[str, object]:
    """Return the global and enclosed variables that `function` reads but, unlike a call counter, never assigns."""
    instructions = list(_iterate_instructions(function.__code__))
    references = {i.argval: function.__globals__.get(i.argval) for i in instructions if i.opname == "LOAD_GLOBAL"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            references[name] = cell.cell_contents
    assigned_names = {i.argval for i in instructions if i.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    return {name: value for name, value in references.items() if name not in assigned_names}


def describe_function(function: object) -> str:
    """Return the bytecode and the immutable values of `function` and of the user's functions that it refers to.

    Mutable values are left out, since a cache or a log changes while the function's results do not.
    """
    visited: set[FunctionType] = set()

    def describe_value(value: object) -> object:
        match value:
            case Number() | str() | bytes() | None:
                return repr(value)
            case tuple():
                return [describe_value(item) for item in value]
            case frozenset():
                return sorted(repr(describe_value(item)) for item in value)
            case CodeType():
                return describe_value((value.co_code, value.co_consts, value.co_names))
            case functools.partial():
                return describe_value((value.func, value.args, *value.keywords.items()))
            case MethodType():
                return describe_value(value.__func__)
            case FunctionType() if value in visited or value.__code__.co_filename.startswith(_LIBRARY_DIRECTORIES):
                return value.__qualname__
            case FunctionType():
                visited.add(value)
                variables = _collect_references(value) | (value.__kwdefaults__ or {})
                return describe_value((value.__code__, value.__defaults__, *variables.items()))
        method = type(value).__call__
        return describe_value(method) if isinstance(method, FunctionType) else None

    return repr(describe_value(function))
