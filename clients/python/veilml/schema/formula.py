"""Arithmetic over a row's columns, as data: a column's name, a number, null, or [operator, *operands].

A formula arrives in another person's schema, so its operators are a fixed set and its size is bounded.
NaN stands for a missing value and infinity for an undefined one, such as the log of a negative number.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from veilml import tables
from veilml.schema.document import Floats, is_number
from veilml.schema.inputs import Field
from veilml_core.errors import InputError, Reason

Formula = Any
MAX_NODES = 500
MAX_DEPTH = 40

_UNARY: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "ln": np.log,
    "ln1p": np.log1p,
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
ARITY = dict.fromkeys(_UNARY, 1) | dict.fromkeys(_BINARY, 2) | {"fill": 2, "if": 3}


class Derivation(ABC):
    """A step with several outputs, such as a projection, that many formulas share."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def fields(self) -> tuple[Field, ...]: ...

    @property
    @abstractmethod
    def depth(self) -> int:
        """The length of the longest chain of steps that ends in this one."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(field.name for field in self.fields))

    @abstractmethod
    def values(self, batch: "tables.Batch", unknown: str) -> Floats:
        """[rows, outputs]."""

    @abstractmethod
    def disclosure(self) -> str: ...

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Output:
    """One output of a derivation, as an operand. In JSON it is ["derived", step, index]."""

    derivation: Derivation
    index: int

    @property
    def name(self) -> str:
        return f"output {self.index + 1}"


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
        elif not (node is None or isinstance(node, str | Output) or is_number(node)):
            raise InputError("A formula's operand must be a column's name, a finite number, null or a list.")


def resolve(written: Formula, derivations: Sequence[Derivation], depth: int = 0) -> Formula:
    """A formula from JSON, with its references to derived steps looked up. `check` judges the rest."""
    if not isinstance(written, list) or depth > MAX_DEPTH:
        return written
    match written:
        case ["derived", step, index]:
            if not (type(step) is type(index) is int and 0 <= step < len(derivations)):
                raise InputError("A formula refers to a derived step that is not listed before it.")
            if not 0 <= index < len(derivations[step]):
                raise InputError("A formula refers to an output that its derived step lacks.")
            return Output(derivations[step], index)
    return [resolve(part, derivations, depth + 1) for part in written]


def named_columns(formula: Formula) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node for node, _ in _nodes(formula) if isinstance(node, str)))


def derivations_of(formula: Formula) -> tuple[Derivation, ...]:
    return tuple(dict.fromkeys(node.derivation for node, _ in _nodes(formula) if isinstance(node, Output)))


def columns_of(formula: Formula) -> tuple[str, ...]:
    """The columns that it names, and those that its derived steps read."""
    derived = (name for derivation in derivations_of(formula) for name in derivation.columns)
    return tuple(dict.fromkeys([*named_columns(formula), *derived]))


def operators_of(formula: Formula) -> set[str]:
    return {node[0] for node, _ in _nodes(formula) if isinstance(node, list)}


def holds_null(formula: Formula) -> bool:
    return any(node is None for node, _ in _nodes(formula))


def apply(operator: str, *operands: Floats) -> Floats:
    if operator == "fill":
        return np.where(np.isnan(operands[0]), operands[1], operands[0])
    if operator == "if":
        condition, then, otherwise = operands
        return np.where(np.isfinite(condition), np.where(condition != 0, then, otherwise), condition)
    with np.errstate(all="ignore"):
        result = np.asarray(_OPERATORS[operator](*operands), dtype=np.float64)
    undefined = np.isinf(operands[0]) | np.isinf(operands[-1]) | ~np.isfinite(result)
    missing = np.isnan(operands[0]) | np.isnan(operands[-1])
    return np.where(missing, np.nan, np.where(undefined, np.inf, result))


def evaluate(
    formula: Formula, column: Callable[[str], Floats], derived: Mapping[Derivation, Floats]
) -> Floats:
    if isinstance(formula, Output):
        return derived[formula.derivation][:, formula.index]
    if isinstance(formula, str):
        return column(formula)
    if isinstance(formula, list):
        return apply(formula[0], *(evaluate(operand, column, derived) for operand in formula[1:]))
    return np.asarray(formula, dtype=np.float64)
