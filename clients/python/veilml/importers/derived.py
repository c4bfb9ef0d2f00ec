"""Values on their way through a preprocessing pipeline, as functions of a row that are not yet applied.

A constant is a plain Python value, and None is a missing one.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from veilml.importers import folding
from veilml.schema import formula
from veilml.schema.choices import Bins, Category
from veilml.schema.document import Floats, Value
from veilml.schema.formula import Formula
from veilml.schema.source import Source
from veilml_core.errors import InputError

UNLISTED = object()  # a category that the model never names


@dataclass(frozen=True)
class Hint:
    """What a pipeline knows of a value in training, in the units of its formula before any scaling."""

    typical: tuple[float, float]  # a centre and a deviation
    extent: tuple[float, float] | None = None  # no training value lay outside
    bounds: tuple[float, float] | None = None  # no value at all can lie outside

    def for_slope(self) -> dict[str, Any]:
        return {"typical": self.typical, "extent": self.extent, "range": self.bounds}


@dataclass(frozen=True)
class Open:
    """A column whose values are not listed, or a formula over such columns."""

    formula: Formula
    missing_values: tuple[Value, ...] = ()
    if_missing: Any = None  # kept out of the formula: an imputed mean is a secret
    valid: tuple[float, float] | None = None
    known: tuple[Value, ...] = ()
    takes_any: bool = False  # the source says that a value it never names is no error
    hint: Hint | None = None
    is_single: bool = False  # the source worked it out in float32

    @property
    def filled_formula(self) -> Formula:
        """With the imputed value written in, which makes it part of the schema."""
        return self.formula if self.if_missing is None else ["fill", self.formula, as_number(self.if_missing)]

    def source(self, formula: Formula) -> Source:
        return Source(formula, self.missing_values, self.valid)


@dataclass(frozen=True)
class Listed:
    """One outcome for each entry of a choice, the missing one first."""

    input: Category | Bins
    outcomes: tuple[Any, ...]


Derived = Any  # Open, Listed or a constant


def unsupported(what: str, way_forward: str = "docs/models.md lists what is.") -> InputError:
    return InputError(f"{what} is not supported.", way_forward)


def is_bare_column(value: Derived) -> bool:
    return isinstance(value, Open) and isinstance(value.formula, str) and value == Open(value.formula)


def identity_of(public: Category | Bins | Source) -> str:
    """A key that equal inputs share."""
    return json.dumps(public.to_json(), default=lambda output: [id(output.derivation), output.index])


def hinted(value: Open, centre: float, deviation: float, reach: float) -> Open:
    """Note the value's centre and deviation in training, and that it lay within `reach` of that centre."""
    _, a, b = folding.peel(value.formula)
    centre, deviation, reach = (centre - b) / a, deviation / abs(a), reach / abs(a)
    if not (math.isfinite(centre + deviation + reach) and deviation > 0):  # as of a column that was empty
        return value
    bounds = value.hint.bounds if value.hint else None
    return replace(value, hint=Hint((centre, deviation), (centre - reach, centre + reach), bounds))


def as_number(value: Any) -> float | None:
    if value is None:
        return None
    try:
        return float(value)
    except (TypeError, ValueError):
        shown = "a category that is not listed" if value is UNLISTED else repr(value)
        raise unsupported(f"Arithmetic on {shown}") from None


def transform(function: Callable[..., Any], *operands: Derived) -> Derived:
    """Apply a function of plain values to constants and to the outcomes of one choice."""
    choices = [operand.input for operand in operands if isinstance(operand, Listed)]
    if any(isinstance(operand, Open) for operand in operands) or any(c != choices[0] for c in choices):
        raise unsupported("A derived field that combines a category or a text with another field")
    if not choices:
        return function(*operands)
    lists = [o.outcomes if isinstance(o, Listed) else (o,) * choices[0].entries for o in operands]
    return Listed(choices[0], tuple(map(function, *lists)))


def _constant(expression: Formula) -> float | None:
    value = float(folding.at(expression, np.zeros(())))
    if math.isinf(value):
        raise InputError("A derived field is undefined for one of the model's own values.")
    return None if math.isnan(value) else value


def calculate(build: Callable[..., Formula], *operands: Derived) -> Derived:
    """Apply arithmetic, given as a function that makes a formula of its operands' formulas."""
    opened = [operand for operand in operands if isinstance(operand, Open)]
    if not opened or any(isinstance(operand, Listed) for operand in operands):
        return transform(lambda *values: _constant(build(*map(as_number, values))), *operands)
    markers = opened[0].missing_values
    if any(set(operand.missing_values) != set(markers) for operand in opened):
        raise unsupported("A derived field of columns with different markers of a missing value")
    if not _go_missing_together(
        opened, build(*(0.0 if isinstance(o, Open) else as_number(o) for o in operands))
    ):
        result = build(*(o.filled_formula if isinstance(o, Open) else as_number(o) for o in operands))
        formula.check(result)
        return Open(result, markers, valid=opened[0].valid if len(formula.columns_of(result)) == 1 else None)
    result = build(*(o.formula if isinstance(o, Open) else as_number(o) for o in operands))
    formula.check(result)
    if_missing = _constant(build(*(as_number(o.if_missing if isinstance(o, Open) else o) for o in operands)))
    first = opened[0]
    hint = first.hint if folding.peel(result)[0] == folding.peel(first.formula)[0] else None
    return Open(result, markers, if_missing, first.valid, hint=hint, is_single=first.is_single)


def _go_missing_together(opened: list[Open], step: Formula) -> bool:
    """Whether the step's result is missing exactly where its operands all are.

    Only then can their imputed values stay out of the formula, as one imputed value of the result.
    """
    if formula.holds_null(step) or "fill" in formula.operators_of(step):
        return False
    formulas = [operand.formula for operand in opened]
    if all(other == formulas[0] for other in formulas):
        return True
    is_simple = not any(formula.holds_null(f) or "fill" in formula.operators_of(f) for f in formulas)
    return is_simple and len({name for f in formulas for name in formula.columns_of(f)}) == 1


def fill(value: Derived, replacement: Any) -> Derived:
    """Replace a missing value."""
    if replacement is None:
        return value
    if not isinstance(value, Open):
        return transform(lambda outcome: replacement if outcome is None else outcome, value)
    return replace(value, if_missing=replacement) if value.if_missing is None else value


def discretise(value: Derived, edges: Floats, outcomes: Sequence[Any]) -> Derived:
    """Outcome 0 is for values under the first edge, and each edge starts the next."""

    def outcome(number: Any) -> Any:
        number = as_number(number)
        return None if number is None else outcomes[int(np.searchsorted(edges, number, side="right"))]

    if not isinstance(value, Open):
        return transform(outcome, value)
    source, starts = value.source(value.formula), np.unique(edges)
    samples = np.append(-np.inf, starts)
    is_of_one_column = len(source.columns) == 1 and not source.derivations
    if not source.is_column and is_of_one_column and folding.is_monotone(value.formula):
        value = _in_single_precision(value) if value.is_single else value
        source, starts = replace(source, formula=source.columns[0]), folding.crossings(value.formula, starts)
        samples = folding.at(value.formula, np.append(-folding.FURTHEST, starts))
    return Listed(Bins(source, tuple(starts.tolist())), tuple(map(outcome, [value.if_missing, *samples])))


def _in_single_precision(value: Open) -> Open:
    """Rounding decides the bin of a value that lies on an edge, as many do."""
    rounded, if_missing = folding.in_single_precision(value.formula), as_number(value.if_missing)
    inner, a, b = folding.peel(value.formula)
    if if_missing is not None and isinstance(inner, str):
        if_missing = float(folding.at(rounded, np.array((if_missing - b) / a)))
    return replace(value, formula=rounded, if_missing=if_missing)


def listed(value: Derived, wanted: Iterable[Any], *, takes_any: bool = False) -> Derived:
    """Make a value a choice among those that are about to be looked up."""
    if not isinstance(value, Open):
        return value
    if isinstance(value.formula, str):
        values = tuple(dict.fromkeys([*value.known, *wanted]))
        other = takes_any or value.takes_any
        category = Category(value.formula, values, value.missing_values, other)
        return Listed(category, (value.if_missing, *category.values, *[UNLISTED] * other))
    points = np.unique(np.array([as_number(point) for point in wanted], dtype=np.float64))
    edges = np.column_stack([points, np.nextafter(points, np.inf)]).ravel()
    return discretise(value, edges, [UNLISTED, *(o for point in points.tolist() for o in (point, UNLISTED))])
