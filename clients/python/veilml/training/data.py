"""A labelled table in memory, and the fit of each kind of column to any subset of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from veilml.model.features import Feature, Gaussian, Linear, Lookup
from veilml.model.model import Model
from veilml.model.ranges import REACH
from veilml.schema import grids
from veilml.schema.choices import Category, Source
from veilml.schema.document import Floats, Value
from veilml.schema.quantities import Text
from veilml.schema.schema import label_array
from veilml.schema.tokenizer import TRAINING_TOKENIZER
from veilml.tables import Table, open_table
from veilml_core.errors import InputError

Indices = NDArray[np.intp]
VARIANCE_SMOOTHING = 1e-9  # of the column's own variance, so that its unit does not matter


def _smoothed_logs(lines: Indices, classes: Indices, size: int, class_count: int) -> Floats:
    """[size, classes] log frequencies, with one added to every count."""
    counts = np.bincount(lines * class_count + classes, minlength=size * class_count) + 1.0
    table = counts.reshape(size, class_count)
    return np.log(table) - np.log(table.sum(axis=0))


@dataclass(frozen=True, eq=False, repr=False)
class CategoryColumn:
    kind: ClassVar = "category"

    name: str
    values: tuple[Value, ...]
    codes: Indices  # -1 where missing

    def cells(self, rows: Indices) -> list[Any]:
        return np.array([*self.values, None], dtype=object)[self.codes[rows]].tolist()

    def fit(self, rows: Indices, classes: Indices, class_count: int) -> Feature:
        codes = self.codes[rows]
        logs = _smoothed_logs(codes[codes >= 0], classes[codes >= 0], len(self.values), class_count)
        return Lookup(Category(self.name, self.values), logs)


@dataclass(frozen=True, eq=False, repr=False)
class NumberColumn:
    kind: ClassVar = "number"

    name: str
    numbers: Floats  # NaN where missing
    declared: tuple[float, float] | None

    def cells(self, rows: Indices) -> list[Any]:
        return self.numbers[rows].tolist()

    def fit(self, rows: Indices, classes: Indices, class_count: int) -> Feature:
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
        return Gaussian(Source(self.name), mean, variance, self.declared or self._cover(mean, variance))

    def _cover(self, mean: Floats, variance: Floats) -> tuple[float, float] | None:
        """A coarse range, if the one that encoding would choose might miss an outlier of the table."""
        furthest = float(np.nanmax(np.abs(self.numbers)))
        if furthest <= (np.abs(mean) + REACH * np.sqrt(variance)).max():
            return None
        bound = grids.power_of_ten_above(10 * furthest)
        return -bound, bound


@dataclass(frozen=True, eq=False, repr=False)
class TextColumn:
    kind: ClassVar = "text"

    name: str
    messages: list[str]
    words: list[str]  # sorted
    occurrences: Indices  # the index of each word of each message, in turn
    owners: Indices  # the row of each occurrence
    max_words: int | None

    def cells(self, rows: Indices) -> list[Any]:
        return list(map(self.messages.__getitem__, rows.tolist()))

    def fit(self, rows: Indices, classes: Indices, class_count: int) -> Feature:
        """The vocabulary is that of these rows alone, since a word outside it is simply not counted."""
        class_of_row = np.full(len(self.messages), -1)
        class_of_row[rows] = classes
        classes = class_of_row[self.owners]
        totals = np.bincount(self.occurrences[classes >= 0], minlength=len(self.words))
        size = max(1, min(int(np.count_nonzero(totals)), self.max_words or len(totals)))
        kept = np.sort(np.argsort(-totals, kind="stable")[:size])
        places = np.full(len(self.words), -1)
        places[kept] = np.arange(size)
        lines = places[self.occurrences]
        counted = (lines >= 0) & (classes >= 0)
        vocabulary = tuple(map(self.words.__getitem__, kept.tolist()))
        logs = _smoothed_logs(lines[counted], classes[counted], size, class_count)
        return Linear(Text(self.name, vocabulary, TRAINING_TOKENIZER), logs)


TrainingColumn = CategoryColumn | NumberColumn | TextColumn


class TrainingData:
    """The labelled rows. Kinds and categories are those of the whole table, whichever rows are fitted."""

    def __init__(self, label: CategoryColumn, columns: Sequence[TrainingColumn], notes: list[str]) -> None:
        self._label = label
        self._columns = columns
        self.labels = label_array(label.values)[label.codes]
        self.kinds: dict[str, str] = {column.name: column.kind for column in columns}
        self.notes = notes

    def __len__(self) -> int:
        return len(self.labels)

    def _indices(self, rows: Any) -> Indices:
        return np.arange(len(self))[slice(None) if rows is None else np.asarray(rows)]

    def fit(self, rows: Any = None) -> Model:
        """A model of the rows with these indices, or of all. Its classes are those that occur in them."""
        if rows is not None and not len(rows):
            raise InputError("There are no rows to fit a model to.")
        indices = self._indices(rows)
        seen, classes, counts = np.unique(self._label.codes[indices], return_inverse=True, return_counts=True)
        features = [column.fit(indices, classes, len(seen)) for column in self._columns]
        names = [self._label.values[index] for index in seen]
        return Model(names, np.log(counts / len(indices)), features, label=self._label.name)

    def rows(self, rows: Any = None) -> Table:
        """Those rows without their labels, to classify."""
        indices = self._indices(rows)
        return open_table({column.name: column.cells(indices) for column in self._columns})
