"""Collect a source's terms over derived values into the features of a model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from veilml.importers.derived import Derived, Listed, Open, as_number, unsupported
from veilml.importers.folding import peel
from veilml.model.features import Feature, Gaussian, Linear, Lookup, Poisson
from veilml.schema.choices import Bins, Category, Source
from veilml.schema.document import Floats
from veilml.schema.grids import power_of_ten_above
from veilml.schema.quantities import Counts
from veilml.tables.batch import factorise

_PLACEHOLDER = Source("a derived field")


class Assembly:
    def __init__(self, log_priors: Floats) -> None:
        self.bias = np.array(log_priors, dtype=np.float64)
        self._parts: dict[Any, Feature | tuple[Category | Bins, Floats]] = {}

    def add(self, feature: Feature) -> None:
        self._parts[len(self._parts)] = feature

    def lookup(self, value: Derived, logs_of: Callable[[Any], Any]) -> None:
        """Add the logs of each outcome. NaN marks an outcome for which the source has no answer."""
        if not isinstance(value, Listed):
            self.bias += 0.0 if value is None else logs_of(value)
            return
        outcomes, codes = factorise(list(value.outcomes))
        lines = np.zeros((len(outcomes), len(self.bias)))
        for line, outcome in zip(lines, outcomes, strict=True):
            line += 0.0 if outcome is None else logs_of(outcome)
        table = lines[codes]
        # Terms on one choice, such as its one-hot columns, become one lookup.
        key = json.dumps(value.input.to_json())
        earlier = self._parts.get(key)
        self._parts[key] = value.input, table + earlier[1] if isinstance(earlier, tuple) else table

    def gaussian(self, value: Derived, mean: Floats, variance: Floats, floor: float = 0.0) -> None:
        if isinstance(value, Open):
            inner, a, b = peel(value.formula)
            source = value.source(inner)
            with np.errstate(all="ignore"):  # Gaussian refuses what overflows
                feature = Gaussian(source, (mean - b) / a, variance / a / a, floor=floor * abs(a))
            imputed = as_number(value.if_missing)
            self._add_density(feature, None if imputed is None else (imputed - b) / a)
        else:
            self._tabulate(value, Gaussian(_PLACEHOLDER, mean, variance, floor=floor))

    def poisson(self, value: Derived, mean: Floats, floor: float) -> None:
        if isinstance(value, Open):
            source = value.source(value.formula)
            self._add_density(Poisson(source, mean, floor=floor), as_number(value.if_missing))
        else:
            self._tabulate(value, Poisson(_PLACEHOLDER, mean, floor=floor))

    def _add_density(self, feature: Gaussian | Poisson, imputed: float | None) -> None:
        self.add(
            feature if imputed is None else replace(feature, missing=feature.logs_at(np.array([imputed]))[0])
        )

    def _tabulate(self, value: Derived, density: Gaussian | Poisson) -> None:
        self.lookup(value, lambda outcome: density.logs_at(np.array([as_number(outcome)]))[0])

    def linear(self, values: Sequence[Derived], logs: Floats, means: Floats, fractional: bool) -> None:
        """Add each value times its line of logs. The values' means in training suggest their range."""
        columns: dict[str, Floats] = {}
        largest = 0.0
        for value, line, mean in zip(values, logs, means.tolist(), strict=True):
            if not isinstance(value, Open):
                self.lookup(value, partial(_times, line))
                continue
            column, a, b = peel(value.formula)
            if not isinstance(column, str) or value.missing_values or value.if_missing not in (None, b):
                raise unsupported("A count that is imputed, or derived otherwise than by scaling,")
            columns[column] = columns[column] + a * line if column in columns else a * line
            if b:
                self.bias += b * line
            fractional |= (a, b) != (1, 0)
            largest = max(largest, (mean - b) / a)
        if columns:
            self.add(Linear(_counts(tuple(columns), largest, fractional), np.array([*columns.values()])))

    def features(self) -> list[Feature]:
        features: list[Feature] = []
        for part in self._parts.values():
            if not isinstance(part, tuple):
                features.append(part)
                continue
            choice, table = _without_unanswered(*part)
            if choice.entries == 2 and len(self._parts) > 1 and (table[0] == table[1]).all():
                self.bias += table[0]  # a placeholder that always has its one value needs no column
            else:
                features.append(Lookup(choice, table[1:], table[0] if table[0].any() else None))
        return features


def _times(logs: Floats, outcome: Any) -> Any:
    count = as_number(outcome)
    return count * logs if count else 0.0  # 0 times log 0 is 0


def _counts(columns: tuple[str, ...], largest_mean: float, fractional: bool) -> Counts:
    """A limit far above the mean. Only a block that looks like word counts gets a single byte."""
    if fractional:
        return Counts(columns, power_of_ten_above(256 * largest_mean or 1e4), fractional=True)
    if len(columns) > 256 and largest_mean < 4:
        return Counts(columns, 0xFF)
    bits = next((bits for bits in (16, 24) if largest_mean * 256 < 1 << bits), 32)
    return Counts(columns, (1 << bits) - 1)


def _without_unanswered(choice: Category | Bins, table: Floats) -> tuple[Category | Bins, Floats]:
    """A category with no answer becomes unknown, and such a bin or missing value adds nothing."""
    unanswered: Any = np.isnan(table).any(axis=1)
    table[unanswered] = 0.0
    if isinstance(choice, Bins) or not unanswered[1:].any():
        return choice, table
    unanswered[0] = False
    values = tuple(value for value, gone in zip(choice.values, unanswered[1:], strict=False) if not gone)
    return replace(choice, values=values, other=choice.other and not unanswered[-1]), table[~unanswered]
