"""Each kind of column of a training table, and its fit to any subset of the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from veilml.model.features import Feature, Gaussian, LinearText, Lookup, Slope
from veilml.model.features.densities import MIN_ROWS_FOR_WHOLE
from veilml.schema.choices import Category
from veilml.schema.document import Floats, Value
from veilml.schema.source import Source
from veilml.schema.text import Text
from veilml.schema.tokenizer import TRAINING_TOKENIZER
from veilml.tables.dates import as_iso
from veilml_core.errors import InputError

Indices = NDArray[np.intp]
VARIANCE_SMOOTHING = 1e-9  # of the column's own variance, so that its unit does not matter


@dataclass(frozen=True, repr=False)
class Design:
    """A column as `width` inputs of a linear model: `values` at `rows` and `places`, and 0 elsewhere.

    `feature` turns the inputs' fitted weights into a feature, and into what that adds to the intercepts.
    """

    rows: Indices
    places: Indices
    values: Floats
    width: int
    feature: Callable[[Floats], tuple[Feature, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class TrainingColumn(ABC):
    name: str

    @property
    @abstractmethod
    def kind(self) -> str: ...

    @abstractmethod
    def cells(self, rows: Indices) -> list[Any]: ...

    @abstractmethod
    def naive_bayes(self, rows: Indices, classes: Indices, class_count: int) -> Feature: ...

    @abstractmethod
    def design(self, rows: Indices) -> Design: ...


def _smoothed_logs(lines: Indices, classes: Indices, size: int, class_count: int) -> Floats:
    """[size, classes] log frequencies, with one added to every count."""
    counts = np.bincount(lines * class_count + classes, minlength=size * class_count) + 1.0
    table = counts.reshape(size, class_count)
    return np.log(table) - np.log(table.sum(axis=0))


@dataclass(frozen=True, eq=False, repr=False)
class CategoryColumn(TrainingColumn):
    kind: ClassVar[str] = "category"

    values: tuple[Value, ...]
    codes: Indices  # -1 where missing

    def cells(self, rows: Indices) -> list[Any]:
        return np.array([*self.values, None], dtype=object)[self.codes[rows]].tolist()

    def naive_bayes(self, rows: Indices, classes: Indices, class_count: int) -> Feature:
        codes = self.codes[rows]
        logs = _smoothed_logs(codes[codes >= 0], classes[codes >= 0], len(self.values), class_count)
        return Lookup(Category(self.name, self.values), logs)

    def design(self, rows: Indices) -> Design:
        """One flag for each category, and none for a missing value."""

        def feature(weights: Floats) -> tuple[Feature, Any]:
            return Lookup(Category(self.name, self.values), weights), 0.0

        present = np.flatnonzero(self.codes[rows] >= 0)
        return Design(present, self.codes[rows][present], np.ones(len(present)), len(self.values), feature)


@dataclass(frozen=True, eq=False, repr=False)
class NumberColumn(TrainingColumn):
    """Limits are those of the whole table, so that a fit to some rows refuses none of the others."""

    numbers: Floats  # NaN where missing
    declared: tuple[float, float] | None
    date: bool = False

    @property
    def kind(self) -> str:
        return "date" if self.date else "number"

    def cells(self, rows: Indices) -> list[Any]:
        numbers = self.numbers[rows].tolist()
        return [as_iso(days) if days == days else None for days in numbers] if self.date else numbers

    @property
    def _limits(self) -> dict[str, Any]:
        extent = float(np.nanmin(self.numbers)), float(np.nanmax(self.numbers))
        return {"source": Source(self.name, date=self.date), "range": self.declared, "extent": extent}

    def naive_bayes(self, rows: Indices, classes: Indices, class_count: int) -> Feature:
        numbers = self.numbers[rows]
        present = ~np.isnan(numbers)
        numbers, classes = numbers[present], classes[present]
        if not len(numbers) or not np.ptp(numbers):  # it says nothing, so every class gets the same density
            centre = numbers[0] if len(numbers) else 0.0
            mean, variance = np.full(class_count, centre), np.full(class_count, centre**2 or 1.0)
        else:
            counts = np.bincount(classes, minlength=class_count)
            sizes, centre, spread = np.maximum(counts, 1), numbers.mean(), numbers.var()
            # A class without a value here takes the whole column's mean and variance.
            mean = centre + np.bincount(classes, numbers - centre, class_count) / sizes
            variance = np.bincount(classes, (numbers - mean[classes]) ** 2, class_count) / sizes
            variance = np.where(counts, variance, spread) + VARIANCE_SMOOTHING * spread
        whole = len(numbers) >= MIN_ROWS_FOR_WHOLE and not self.date and not (self.numbers % 1 > 0).any()
        return Gaussian(mean=mean, variance=variance, whole=whole, **self._limits)

    def design(self, rows: Indices) -> Design:
        """The standardised value. A missing one counts as the mean."""
        present = np.flatnonzero(~np.isnan(self.numbers[rows]))
        numbers = self.numbers[rows][present]
        varies = len(numbers) > 0 and np.ptp(numbers) > 0
        mean = float(numbers.mean()) if len(numbers) else 0.0
        deviation = float(numbers.std()) if varies else abs(mean) or 1.0

        def feature(weights: Floats) -> tuple[Feature, Any]:
            line = weights[0] / deviation
            return Slope(
                weights=line, missing=mean * line, typical=(mean, deviation), **self._limits
            ), -mean * line

        return Design(present, np.zeros_like(present), (numbers - mean) / deviation * varies, 1, feature)


@dataclass(frozen=True, eq=False, repr=False)
class TextColumn(TrainingColumn):
    kind: ClassVar[str] = "text"

    messages: list[str]
    words: list[str]  # sorted
    occurrences: Indices  # the index of each word of each message, in turn
    owners: Indices  # the row of each occurrence
    max_words: int | None
    min_word_rows: int

    def cells(self, rows: Indices) -> list[Any]:
        return list(map(self.messages.__getitem__, rows.tolist()))

    def counted(self, rows: Indices) -> tuple[Text, Indices, Indices]:
        """The vocabulary of these rows alone; and for each use of one of its words, the row and the word."""
        place_of_row = np.full(len(self.messages), -1)
        place_of_row[rows] = np.arange(len(rows))
        owners = place_of_row[self.owners]
        owners, words = owners[owners >= 0], self.occurrences[owners >= 0]
        size = len(self.words)
        row_counts = np.bincount(np.unique(owners * size + words) % size, minlength=size)
        totals = np.bincount(words, minlength=size) * (row_counts >= self.min_word_rows)
        if not totals.any() and self.min_word_rows > 1:
            message = f"No word of column {self.name!r} is found in {self.min_word_rows} rows or more."
            raise InputError(message, "Leave the column out, or keep rare words with --min-word-rows 1.")
        count = max(1, min(int(np.count_nonzero(totals)), self.max_words or size))
        kept = np.sort(np.argsort(-totals, kind="stable")[:count])
        line_of_word = np.full(size, -1)
        line_of_word[kept] = np.arange(count)
        lines = line_of_word[words]
        text = Text(
            self.name, tuple(map(self.words.__getitem__, kept.tolist())), tokenizer=TRAINING_TOKENIZER
        )
        return text, owners[lines >= 0], lines[lines >= 0]

    def naive_bayes(self, rows: Indices, classes: Indices, class_count: int) -> Feature:
        text, owners, lines = self.counted(rows)
        return LinearText(text, _smoothed_logs(lines, classes[owners], len(text), class_count))

    def design(self, rows: Indices) -> Design:
        text, owners, lines = self.counted(rows)
        return Design(
            owners, lines, np.ones(len(lines)), len(text), lambda weights: (LinearText(text, weights), 0.0)
        )
