"""Collect a source's scores over derived values into the features of a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from veilml.importers.blocks import Projected, Values, Words, with_columns
from veilml.importers.derived import Derived, Listed, Open, as_number, identity_of
from veilml.importers.folding import peel
from veilml.model.features import Density, Feature, Gaussian, LinearCounts, LinearText, Lookup, Poisson, Slope
from veilml.model.features.densities import MIN_ROWS_FOR_WHOLE
from veilml.model.features.real import REACH
from veilml.schema.choices import Bins, Category
from veilml.schema.counts import Counts
from veilml.schema.document import Floats
from veilml.schema.grids import power_of_ten_above
from veilml.schema.source import Source
from veilml.tables.batch import factorise

_PLACEHOLDER = Source("a derived field")


class Assembly:
    """With `needs_values`, as for a linear classifier, a missing value that nothing imputes is an error.
    Otherwise it leaves its feature out.
    """

    def __init__(self, log_priors: Floats, *, needs_values: bool = False) -> None:
        self.bias = np.array(log_priors, dtype=np.float64)
        self._needs_values = needs_values
        self._parts: dict[Any, Any] = {}  # features, and choices with their tables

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
            line += (np.nan if self._needs_values else 0.0) if outcome is None else logs_of(outcome)
        # Scores on one choice, such as its one-hot columns, become one lookup.
        key = "choice", identity_of(value.input)
        self._parts[key] = value.input, lines[codes] + self._parts.get(key, (None, 0.0))[1]

    def gaussian(
        self, value: Derived, density: Gaussian, sizes: Floats | None = None, smoothing: float = 0
    ) -> None:
        """`density` is of the derived value. `sizes` are the classes' rows in training, if known."""
        if not isinstance(value, Open):
            self._tabulate(value, density)
            return
        inner, a, b = peel(value.formula)
        with np.errstate(all="ignore"):  # Gaussian refuses what overflows
            mean, variance = (density.mean - b) / a, density.variance / a / a
        bounds = value.hint.bounds if value.hint else None
        feature = Gaussian(value.source(inner), mean, variance, floor=density.floor * abs(a), range=bounds)
        if sizes is not None and sizes.sum() >= MIN_ROWS_FOR_WHOLE:
            is_whole = isinstance(inner, str) and _has_whole_moments(
                mean, variance - smoothing / a / a, sizes
            )
            feature = replace(feature, whole=is_whole)
        if sizes is not None and sizes.max() > REACH**2:  # no row of n is over sqrt(n) deviations out
            reach = feature.deviation * np.sqrt(sizes)
            feature = replace(feature, extent=(float((mean - reach).min()), float((mean + reach).max())))
        imputed = as_number(value.if_missing)
        self._add_density(feature, None if imputed is None else (imputed - b) / a)

    def poisson(self, value: Derived, mean: Floats, floor: float) -> None:
        if isinstance(value, Open):
            source = value.source(value.formula)
            self._add_density(Poisson(source, mean, floor=floor), as_number(value.if_missing))
        else:
            self._tabulate(value, Poisson(_PLACEHOLDER, mean, floor=floor))

    def _add_density(self, feature: Density, imputed: float | None) -> None:
        self.add(
            feature if imputed is None else replace(feature, missing=feature.logs_at(np.array([imputed]))[0])
        )

    def _tabulate(self, value: Derived, density: Density) -> None:
        self.lookup(value, lambda outcome: density.logs_at(np.array([as_number(outcome)]))[0])

    def linear(self, values: Values, weights: Floats) -> None:
        """Add each column times its line of weights. All linear steps before it fold into them."""
        for value, columns in with_columns(values):
            lines = weights[columns]
            if isinstance(value, Projected):
                self.bias += value.shifts @ lines
                self.linear(value.inputs, value.matrix @ lines)
            elif isinstance(value, Words):
                self.bias += value.shifts @ lines if value.shifts.any() else 0.0
                self.add(LinearText(*value.finished(value.by_term(lines))))
            elif isinstance(value, Open):
                self._slope(value, lines[0])
            else:
                self.lookup(value, partial(_times, lines[0]))

    def _slope(self, value: Open, line: Floats) -> None:
        inner, a, b = peel(value.formula)
        source, imputed = value.source(inner), as_number(value.if_missing)
        if imputed is None and not self._needs_values:
            imputed = 0.0
        weights, missing = a * line, None if imputed is None else (imputed - b) * line
        self.bias += b * line
        key = "slope", identity_of(source)
        if earlier := self._parts.get(key):  # one value that reaches the classifier by two ways
            missing = None if missing is None or earlier.missing is None else missing + earlier.missing
            weights = weights + earlier.weights
        known = value.hint.for_slope() if value.hint else {}
        self._parts[key] = replace(
            earlier or Slope(source, weights), weights=weights, missing=missing, **known
        )

    def counts(
        self, columns: Sequence[str], logs: Floats, mean: float, most: float, fractional: bool
    ) -> None:
        """`mean` is the largest of the columns' means in training, and no value there was over `most`."""
        if fractional:
            limit = power_of_ten_above(max(256 * mean, most) or 1e4)
        else:  # only a block that looks like word counts gets as little as a byte
            sizes = (8, 12, 16, 24) if len(columns) > 256 and mean < 4 else (16, 24)
            needed = most if sizes[0] == 8 else max(256 * mean, most)
            limit = (1 << next((bits for bits in sizes if needed < 1 << bits), 32)) - 1
            if most > limit:
                limit, fractional = power_of_ten_above(max(256 * mean, most)), True
        self.add(LinearCounts(Counts(tuple(columns), limit, fractional), logs))

    def features(self) -> list[Feature]:
        features: list[Feature] = []
        for part in self._parts.values():
            if not isinstance(part, tuple):
                features.append(part)
                continue
            choice, table = self._without_unanswered(*part)
            if choice.entries == 2 and len(self._parts) > 1 and (table[0] == table[1]).all():
                self.bias += table[0]  # a placeholder that always has its one value needs no column
            else:
                features.append(Lookup(choice, table[1:], table[0] if table[0].any() else None))
        return features

    def _without_unanswered(self, choice: Category | Bins, table: Floats) -> tuple[Category | Bins, Floats]:
        """A category with no answer becomes unknown, and such a bin adds nothing."""
        unanswered: Any = np.isnan(table).any(axis=1)
        table[unanswered] = 0.0
        choice = replace(choice, required=bool(self._needs_values and unanswered[0]))
        if isinstance(choice, Bins) or not unanswered[1:].any():
            return choice, table
        unanswered[0] = False
        values = tuple(value for value, gone in zip(choice.values, unanswered[1:], strict=False) if not gone)
        return replace(choice, values=values, other=choice.other and not unanswered[-1]), table[~unanswered]


def gaussian_of(mean: Floats, variance: Floats, floor: float = 0.0) -> Gaussian:
    """The density of a derived value, for `Assembly.gaussian`."""
    return Gaussian(_PLACEHOLDER, mean, variance, floor=floor)


def _times(logs: Floats, outcome: Any) -> Any:
    count = as_number(outcome)
    return count * logs if count else 0.0  # 0 times log 0 is 0


def _has_whole_moments(mean: Floats, variance: Floats, sizes: Floats) -> bool:
    """Whole numbers have a whole sum, and a sum of squares that differs from it by an even number."""
    sums, squares = mean * sizes, (variance + mean * mean) * sizes
    evidence = np.array([sums, (squares - sums) / 2, np.where(variance < 1e-12, mean, 0)])
    return bool((np.abs(evidence - evidence.round()) < 1e-6 + 1e-13 * np.abs(evidence)).all())
