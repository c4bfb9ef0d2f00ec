"""PMML's built-in functions, as formulas or as functions of a category's outcomes."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from veilml.importers import derived
from veilml.importers.derived import UNLISTED, Derived, Listed, Open, calculate, fill, transform, unsupported
from veilml.importers.pmml.tree import ByValue
from veilml.schema.formula import Formula
from veilml_core.errors import InputError


def _same(operator: str) -> Callable[..., Formula]:
    return lambda *operands: [operator, *operands]


def _chain(operator: str) -> Callable[..., Formula]:
    return lambda *operands: reduce(_same(operator), operands)


def _not(x: Formula) -> Formula:
    return ["==", x, 0]


_UNARY: dict[str, Callable[..., Formula]] = {
    **{name: _same(name) for name in ("abs", "sqrt", "exp", "ln", "log10", "floor", "ceil")},
    "ln1p": lambda x: ["ln", ["+", x, 1]],
    "expm1": lambda x: ["-", ["exp", x], 1],
    "round": lambda x: ["floor", ["+", x, 0.5]],
    "not": _not,
}
_BINARY: dict[str, Callable[..., Formula]] = {
    **{name: _same(name) for name in ("+", "-", "*", "/", "pow")},
    "lessThan": _same("<"),
    "lessOrEqual": _same("<="),
    "greaterThan": lambda x, y: ["<", y, x],
    "greaterOrEqual": lambda x, y: ["<=", y, x],
    "threshold": lambda x, y: ["<", y, x],
    "equal": _same("=="),
    "notEqual": lambda x, y: _not(["==", x, y]),
}
_STRICT_AGGREGATES: dict[str, Callable[..., Formula]] = {
    "min": _chain("min"),
    "max": _chain("max"),
    "sum": _chain("+"),
    "product": _chain("*"),
    "avg": lambda *operands: ["/", _chain("+")(*operands), len(operands)],
}
_VARIADIC = _STRICT_AGGREGATES | {"and": _chain("min"), "or": _chain("max")}
_NEUTRAL = {"min": sys.float_info.max, "max": -sys.float_info.max, "sum": 0, "product": 1, "avg": 0}
_TEXT: dict[str, Callable[[str], str]] = {
    "lowercase": str.lower,
    "uppercase": str.upper,
    "trimBlanks": str.strip,
}
_MAX_OPERANDS = 32


def is_constant(value: Derived) -> bool:
    return not isinstance(value, Open | Listed)


def is_in(value: Derived, members: list[Any], inside: bool = True) -> Derived:
    found = ByValue((member, inside) for member in members)
    choice = derived.listed(value, members, takes_any=True)
    return transform(lambda outcome: None if outcome is None else found.get(outcome, not inside), choice)


def is_missing(value: Derived, missing: bool, if_missing: Any = None) -> Derived:
    absent = missing if if_missing is None else if_missing
    if not isinstance(value, Open):
        return transform(lambda outcome: absent if outcome is None else not missing, value)
    present = ["+", ["*", value.formula, 0], int(not missing)]
    if_absent = absent if value.if_missing is None else not missing
    return Open(present, value.missing_values, derived.as_number(if_absent), value.valid)


def _presence(x: Formula) -> Formula:
    return ["fill", ["==", x, x], 0]


def _of_present(name: str, *operands: Formula) -> Formula:
    """An aggregate of the operands that are not missing, which is missing only if all are."""
    count = _chain("+")(*map(_presence, operands))
    total = _STRICT_AGGREGATES["sum" if name == "avg" else name](
        *(["fill", x, _NEUTRAL[name]] for x in operands)
    )
    return ["if", count, ["/", total, count] if name == "avg" else total, None]


def _aggregate(name: str, operands: list[Derived]) -> Derived:
    """PMML's aggregates ignore missing arguments."""
    operands = [operand for operand in operands if operand is not None]
    opened = [operand for operand in operands if isinstance(operand, Open)]
    constants = list(filter(is_constant, operands))
    if len(opened) != 1 or len(constants) < len(operands) - 1:
        return calculate(partial(_of_present, name), *operands) if operands else None
    # With one field among constants, the result for its missing value can stay out of the formula.
    strict = calculate(_STRICT_AGGREGATES[name], *operands)
    return fill(strict, _aggregate(name, constants))


def unless_missing(arguments: list[Derived], value: Derived, replacement: Any) -> Derived:
    """`mapMissingTo`: the replacement where an argument is missing. A missing result stays missing."""
    if replacement is None:
        return value
    if not any(isinstance(operand, Open) for operand in (*arguments, value)):
        return transform(lambda result, *given: replacement if None in given else result, value, *arguments)

    def build(result: Formula, *given: Formula) -> Formula:
        return ["if", _chain("*")(*map(_presence, given)), result, derived.as_number(replacement)]

    return calculate(build, value, *arguments)


def _if(condition: Derived, then: Derived, otherwise: Derived = None, *, if_missing: Any = None) -> Derived:
    """`if_missing` stands for a missing condition, or for the branch that it takes."""
    then, has_else = fill(then, if_missing), otherwise is not None
    otherwise = fill(otherwise, if_missing) if has_else else None
    match condition:
        case Open(["+", ["*", tested, 0], present], if_missing=absent) if absent == 1 - present:
            # An imputer. Its constant is often a training mean, so it must stay out of the formula.
            kept, imputed = (then, otherwise) if present else (otherwise, then)
            if isinstance(kept, Open) and kept.formula == tested and is_constant(imputed):
                return replace(kept, if_missing=imputed)
    if isinstance(condition, Open) and (isinstance(then, str) or isinstance(otherwise, str)):
        condition = derived.discretise(condition, np.array([0.5]), [False, True])
    if isinstance(condition, Open):
        result = calculate(_same("if"), condition, then, otherwise)
        return fill(result, if_missing) if has_else else unless_missing([condition], result, if_missing)
    if is_constant(condition):
        return if_missing if condition is None else then if condition else otherwise
    return transform(
        lambda c, yes, no: if_missing if c is None else yes if c else no, condition, then, otherwise
    )


def _change_text(name: str, value: Any) -> Any:
    if value is UNLISTED:
        raise unsupported(f"The function {name!r} on a field with no list of values")
    return None if value is None else _TEXT[name](str(value))


def call(name: str, operands: list[Derived], if_missing: Any = None) -> Derived:
    """`if_missing` is the result where an argument is missing, in place of the function's own."""
    if name == "if" and len(operands) in (2, 3):
        return _if(*operands, if_missing=if_missing)
    if name in ("isMissing", "isNotMissing") and len(operands) == 1:
        return is_missing(operands[0], name == "isMissing", if_missing)
    if name in _STRICT_AGGREGATES and if_missing is None and 1 <= len(operands) <= _MAX_OPERANDS:
        return _aggregate(name, operands)
    return fill(_strict_call(name, operands), if_missing)


def _strict_call(name: str, operands: list[Derived]) -> Derived:
    """A function whose result is missing exactly where an argument is."""
    count = len(operands)
    if name in ("equal", "notEqual") and count == 2:
        value, other = sorted(operands, key=is_constant)
        if isinstance(other, str) or (isinstance(value, Listed) and is_constant(other)):
            return is_in(value, [other], name == "equal")
    if name in ("isIn", "isNotIn") and count > 1 and all(map(is_constant, operands[1:])):
        return is_in(operands[0], operands[1:], name == "isIn")
    if name in _TEXT and count == 1 and not isinstance(operands[0], Open):
        return transform(lambda value: _change_text(name, value), operands[0])
    for functions, least, most in ((_UNARY, 1, 1), (_BINARY, 2, 2), (_VARIADIC, 1, _MAX_OPERANDS)):
        if name in functions:
            if not least <= count <= most:
                raise InputError(f"The function {name!r} is applied to {count} arguments.")
            return calculate(functions[name], *operands)
    raise unsupported(f"<Apply> with function={name!r}, on these arguments,")
