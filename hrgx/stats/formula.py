"""Arithmetic formulas given as text. They are parsed into a tree of NumPy functions, and never executed as code."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hrgx.arrays import Array
from hrgx.errors import InputError, check_choice

MAX_FORMULA_LENGTH = 300
_CONSTANTS = {"pi": np.pi}
_FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log", "log10", "sqrt", "cbrt", "tanh", "arctan", "abs")},
    "ln": np.log,
    "min": np.minimum,
    "max": np.maximum,
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}

# A variable's name, a number, or a function followed by its operands.
Node = str | float | tuple


def _convert_node(node: ast.expr, names: dict[str, None]) -> Node:
    """Return the tree of `node`, and add its variables to `names`."""
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return float(number)
        case ast.Name(id=name):
            if name not in _CONSTANTS:
                names[name] = None
            return _CONSTANTS.get(name, name)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)], _convert_node(left, names), _convert_node(right, names)
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)], _convert_node(operand, names)
        case ast.Call(ast.Name(id=name), operands, []):
            check_choice("function", name, _FUNCTIONS)
            if len(operands) != (function := _FUNCTIONS[name]).nin:
                raise InputError(f"{name} takes {function.nin} argument(s), got {len(operands)}.")
            return function, *(_convert_node(operand, names) for operand in operands)
    raise InputError(f"{ast.unparse(node)!r} is not a number, a name, a function or one of + - * / **.")


def _evaluate_node(node: Node, variables: Mapping[str, Array]) -> Array | float:
    if isinstance(node, tuple):
        function: Callable[..., Array] = node[0]
        return function(*(_evaluate_node(operand, variables) for operand in node[1:]))
    return variables[node] if isinstance(node, str) else node


@dataclass(frozen=True)
class Formula:
    """Such as "1 - A * exp(-x / B)". Constructing one raises InputError for any other syntax; "^" is a power too."""

    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or len(self.text) > MAX_FORMULA_LENGTH:
            raise InputError(f"A formula must be text of at most {MAX_FORMULA_LENGTH} characters.")
        self._parsed  # noqa: B018

    @cached_property
    def _parsed(self) -> tuple[Node, tuple[str, ...]]:
        names: dict[str, None] = {}
        try:
            tree = _convert_node(ast.parse(self.text.strip().replace("^", "**"), mode="eval").body, names)
        except SyntaxError as error:
            raise InputError(f"The formula {self.text!r} has a syntax error: {error.msg}.") from None
        except InputError as error:
            raise InputError(f"In the formula {self.text!r}: {error}") from None
        return tree, tuple(names)

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, in order of appearance."""
        return self._parsed[1]

    def __call__(self, arguments: Array) -> Array:
        """Map `arguments` (..., names) to (...); NaN or infinite where the formula is undefined."""
        tree, names = self._parsed
        with np.errstate(all="ignore"):
            value = _evaluate_node(tree, {name: arguments[..., index] for index, name in enumerate(names)})
        return np.broadcast_to(value, arguments.shape[:-1])
