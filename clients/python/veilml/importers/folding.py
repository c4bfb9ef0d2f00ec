"""Move a formula's constants, such as a scaler's means, out of the schema where that is exact."""

import numpy as np

from veilml.model.bisection import first_passing
from veilml.schema.document import Floats
from veilml.schema.formula import Formula, evaluate

FURTHEST = 1e30  # edges are sought within this distance of zero, where even float32 cannot overflow


def _is_constant(formula: Formula) -> bool:
    return isinstance(formula, int | float)


def peel(formula: Formula) -> tuple[Formula, float, float]:
    """The innermost formula f, with a and b, such that the whole is a * f + b."""
    match formula:
        case ["float32", operand]:
            return peel(operand)
        case ["+" | "-" | "*" | "/" as operator, operand, constant] if _is_constant(constant):
            inner, a, b = peel(operand)
            if operator in "+-":
                return inner, a, b + constant if operator == "+" else b - constant
            if constant:
                return (
                    (inner, a * constant, b * constant)
                    if operator == "*"
                    else (inner, a / constant, b / constant)
                )
        case ["+" | "*" as operator, constant, operand] if _is_constant(constant):
            return peel([operator, operand, constant])
        case ["-", constant, operand] if _is_constant(constant):
            inner, a, b = peel(operand)
            return inner, -a, constant - b
    return formula, 1.0, 0.0


def _slopes(formula: Formula) -> tuple[float, float] | None:
    """Bounds on the slope of a formula of one column, if it is piecewise linear."""
    if isinstance(formula, str) or _is_constant(formula):
        return (1.0, 1.0) if isinstance(formula, str) else (0.0, 0.0)
    inner, a, _ = peel(formula)
    if inner is not formula:
        slopes = _slopes(inner)
        return slopes and (min(a * slopes[0], a * slopes[1]), max(a * slopes[0], a * slopes[1]))
    if not isinstance(formula, list) or formula[0] not in ("abs", "+", "-", "min", "max"):
        return None
    match formula[0], *map(_slopes, formula[1:]):
        case "abs", (low, high):
            return -max(-low, high), max(-low, high)
        case "+", (low, high), (other_low, other_high):
            return low + other_low, high + other_high
        case "-", (low, high), (other_low, other_high):
            return low - other_high, high - other_low
        case _, (low, high), (other_low, other_high):
            return min(low, other_low), max(high, other_high)
    return None


def is_monotone(formula: Formula) -> bool:
    match formula:
        case ["floor" | "ceil", operand]:
            return is_monotone(operand)
        case ["<" | "<=", left, right] if _is_constant(left) or _is_constant(right):
            return is_monotone(left) and is_monotone(right)
    slopes = _slopes(formula)
    return slopes is not None and (slopes[0] >= 0 or slopes[1] <= 0)


def at(formula: Formula, values: Floats) -> Floats:
    return evaluate(formula, lambda _: values, {})


def crossings(formula: Formula, edges: Floats) -> Floats:
    """The floats at which a monotone formula first passes an edge."""
    start, end = (at(formula, np.full(len(edges), x)) >= edges for x in (-FURTHEST, FURTHEST))
    found = first_passing(lambda values: (at(formula, values) >= edges) != start, len(edges), FURTHEST)
    return np.unique(found[start != end])


def in_single_precision(formula: Formula) -> Formula:
    """The same steps, with every value and constant rounded as in an array of float32."""
    if _is_constant(formula):
        return float(np.float32(formula))
    if isinstance(formula, list):
        return ["float32", [formula[0], *map(in_single_precision, formula[1:])]]
    return ["float32", formula]
