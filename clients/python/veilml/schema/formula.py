"""Arithmetic over a row's columns, as data: a column's name, a number, null, or [operator, *operands].

A formula arrives in another person's schema, so its operators are a fixed set and its size is bounded.
NaN stands for a missing value and infinity for an undefined one, such as the log of a negative number.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from veilml.schema.document import Floats, is_number
from veilml_core.errors import InputError, Reason

Formula = Any
MAX_NODES = 500
MAX_DEPTH = 40

_UNARY: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "ln": np.log,
    "log10": np.log10,
    "floor": np.floor,
    "ceil": np.ceil,
    "float32": lambda x: x.astype(np.float32),
}
_BINARY: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
}
_OPERATORS = _UNARY | _BINARY
ARITY = dict.fromkeys(_UNARY, 1) | dict.fromkeys(_BINARY, 2) | {"if": 3}


def _nodes(formula: Formula, depth: int = 0) -> Iterator[tuple[Formula, int]]:
    yield formula, depth
    if isinstance(formula, list):
        for operand in formula[1:]:
            yield from _nodes(operand, depth + 1)


def check(formula: Formula) -> None:
    for count, (node, depth) in enumerate(_nodes(formula)):
        if count >= MAX_NODES or depth > MAX_DEPTH:
            limits = f"{MAX_NODES} parts, {MAX_DEPTH} deep"
            raise InputError(f"A derived field's formula is larger than {limits}.", reason=Reason.TOO_LARGE)
        if isinstance(node, list):
            if not node or not isinstance(node[0], str) or ARITY.get(node[0]) != len(node) - 1:
                raise InputError(
                    "A formula has an unknown operator, or the wrong number of operands.",
                    f"The operators are {' '.join(ARITY)}.",
                )
        elif not (node is None or isinstance(node, str) or is_number(node)):
            raise InputError("A formula's operand must be a column's name, a finite number, null or a list.")


def columns_of(formula: Formula) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node for node, _ in _nodes(formula) if isinstance(node, str)))


def holds_null(formula: Formula) -> bool:
    return any(node is None for node, _ in _nodes(formula))


def apply(operator: str, *operands: Floats) -> Floats:
    if operator == "if":
        condition, then, otherwise = operands
        return np.where(np.isfinite(condition), np.where(condition != 0, then, otherwise), condition)
    with np.errstate(all="ignore"):
        result = np.asarray(_OPERATORS[operator](*operands), dtype=np.float64)
    undefined = np.isinf(operands[0]) | np.isinf(operands[-1]) | ~np.isfinite(result)
    missing = np.isnan(operands[0]) | np.isnan(operands[-1])
    return np.where(missing, np.nan, np.where(undefined, np.inf, result))


def evaluate(formula: Formula, column: Callable[[str], Floats]) -> Floats:
    if isinstance(formula, str):
        return column(formula)
    if isinstance(formula, list):
        return apply(formula[0], *(evaluate(operand, column) for operand in formula[1:]))
    return np.asarray(formula, dtype=np.float64)
