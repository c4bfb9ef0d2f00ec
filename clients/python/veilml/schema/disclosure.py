"""A schema told to people: the fields of a form, and what publishing makes public."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from veilml.schema.choices import Bins, Category, Choice, Window
from veilml.schema.document import Value
from veilml.schema.quantities import Block, Counts, Flags, Number, Text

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
        case Flags():
            return Field(name, "number")
    ranges = [feature.source.valid]
    if feature.source.is_column and not isinstance(feature, Bins):
        ranges.append((feature.low, feature.high) if isinstance(feature, Number) else feature.range)
    lows, highs = ([span[end] for span in ranges if span] for end in (0, 1))
    return Field(name, "number", range=(max(lows), min(highs)) if lows else None)


def _some(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else ""
    return ", ".join(map(str, values[:_SHOWN])) + more


def _line(feature: Choice | Number | Block) -> str:
    match feature:
        case Category():
            told = f"the categories {_some(feature.values)}"
        case Bins():
            told = f"the exact bin edges {_some(feature.edges)}, which can reveal training statistics"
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
    if isinstance(feature, Bins | Window | Number) and feature.source.valid:
        told += "; valid from {:g} to {:g}".format(*feature.source.valid)
    return f"{_some(feature.columns)}: {told}"


def describe(classes: Sequence[Value], features: Sequence[Choice | Number | Block], wide: bool) -> list[str]:
    return [
        f"Classes: {_some(classes)}",
        *map(_line, features),
        f"Precision: {'wide' if wide else 'narrow'}",
    ]
