"""A schema told to people: the fields of a form, and what publishing makes public."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from veilml.model.document import Value
from veilml.model.inputs import Bins, Category, Choice, Window
from veilml.model.quantities import Block, Counts, Flags, Number, Text

_SHOWN = 8


@dataclass(frozen=True)
class Field:
    name: str
    kind: str  # "category", "number" or "text"
    categories: tuple[Value, ...] = ()
    range: tuple[float, float] | None = None


def fields(columns: Sequence[str], features: Sequence[Choice | Number | Block]) -> list[Field]:
    found: dict[str, Field] = {}
    for feature in features:
        for name in feature.columns:
            if name not in found or (found[name].kind == "number" and found[name].range is None):
                found[name] = _field(name, feature)
    return [found.get(name) or Field(name, "text") for name in columns]


def _field(name: str, feature: Choice | Number | Block) -> Field:
    match feature:
        case Category():
            return Field(name, "category", feature.values)
        case Text():
            return Field(name, "text")
        case Counts():
            return Field(name, "number", range=(0, feature.limit))
        case Number() if feature.source.is_column:
            return Field(name, "number", range=(feature.low, feature.high))
        case Window() if feature.source.is_column:
            return Field(name, "number", range=feature.range)
    return Field(name, "number")


def _some(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else ""
    return ", ".join(map(str, values[:_SHOWN])) + more


def _line(feature: Choice | Number | Block) -> str:
    match feature:
        case Category():
            told = f"the categories {_some(feature.values)}"
        case Bins():
            told = f"the exact bin edges {_some(feature.edges)}, which may come from the training data"
        case Window():
            high = feature.low + feature.step * feature.entries
            told = f"a number that matters only from {feature.low:g} to {high:g}"
        case Number():
            told = f"a number from {feature.low:g} to {feature.high:g}"
        case Counts():
            told = f"counts from 0 to {feature.limit:,.15g}"
        case Flags():
            told = f"whether each is above {feature.above:g}"
        case Text():
            told = f"the whole vocabulary of {len(feature):,} words ({_some(feature.vocabulary)})"
    if isinstance(feature, Bins | Window | Number) and not feature.source.is_column:
        told += f"; and the formula {json.dumps(feature.source.formula)}, with its constants"
    return f"{_some(feature.columns)}: {told}"


def describe(classes: Sequence[Value], features: Sequence[Choice | Number | Block], wide: bool) -> list[str]:
    return [
        f"Classes: {_some(classes)}",
        *map(_line, features),
        f"Precision: {'wide' if wide else 'narrow'}",
    ]
