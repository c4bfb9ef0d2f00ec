"""A naive Bayes model in floating point, as its owner holds it."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.model.encoding import TIE, encode
from veilml.model.features import Feature, Gaussian, Linear, Part, finite_part, zero_factors
from veilml.model.integer import IntegerModel
from veilml.schema.choices import Entries
from veilml.schema.document import plain_values
from veilml.schema.schema import Schema, check_columns, check_unknown, label_array, rows_per_batch
from veilml_core.errors import InputError


class Model:
    """The class with the fewest zero factors wins; among those the likeliest; and on a tie the first."""

    def __init__(
        self,
        classes: Sequence[Any],
        log_priors: Any,
        features: Sequence[Feature],
        *,
        columns: Sequence[str] | None = None,
        label: str = "class",
        reference: Callable[["tables.Batch", str], Entries] | None = None,
    ) -> None:
        self.classes = plain_values(classes, "A model's classes")
        self.labels = label_array(self.classes)
        self.log_priors = np.asarray(log_priors, dtype=np.float64)
        self.features = tuple(features)
        self.columns = tuple(columns or dict.fromkeys(name for f in features for name in f.columns))
        self.label = label
        self.reference = reference  # the training tool's own predict; -1 for a row that it cannot take
        check_columns(self.columns, features)
        self.has_zeros = self._check(self.log_priors, (), "the priors")
        for feature in features:
            for array, lines in feature.arrays():
                self.has_zeros |= array is not None and self._check(array, lines, repr(feature.columns[0]))

    def _check(self, logs: NDArray[np.float64], lines: tuple[int, ...], name: str) -> bool:
        """Refuse a wrong shape or value, and tell whether any probability is 0."""
        if logs.shape != (*lines, len(self.classes)):
            raise InputError(f"The parameters of {name} do not match the model's classes and values.")
        impossible = logs == -np.inf
        if not (impossible | (np.abs(logs) < 1e280)).all():
            raise InputError(f"The parameters of {name} are not all numbers.", "Fit the model again.")
        return bool(impossible.any())

    def __repr__(self) -> str:
        return f"Model({len(self.classes)} classes, {len(self.columns)} columns)"

    @property
    def schema(self) -> Schema:
        return self.encode().schema

    def encode(self) -> IntegerModel:
        return self._encoded

    @cached_property
    def _encoded(self) -> IntegerModel:
        return encode(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        from veilml.model.json_format import save

        save(self, path)

    def predict(self, rows: Any, *, unknown: str = "error", **table_options: Any) -> NDArray[Any]:
        """Labels in the clear."""
        winners = [self.classify(batch, unknown) for batch in self.batches(rows, **table_options)]
        return self.labels[np.concatenate([np.empty(0, np.intp), *winners])]

    @property
    def cells_per_row(self) -> int:
        return len(self.classes) + sum(len(f.input) if isinstance(f, Linear) else 4 for f in self.features)

    def batches(self, rows: Any, *also: str, **table_options: Any) -> Iterator["tables.Batch"]:
        table = tables.open_table(rows, columns=[*self.columns, *also], **table_options)
        try:
            yield from table.batches(rows_per_batch(self.cells_per_row))
        finally:
            if table is not rows:
                table.close()

    def classify(self, batch: "tables.Batch", unknown: str = "error") -> Entries:
        check_unknown(unknown)
        return self.winners([feature.read(batch, unknown) for feature in self.features])

    def winners(self, values: Sequence[NDArray[Any]]) -> Entries:
        scores = self.scores(values)
        if self.has_zeros:
            zeros = self.scores(values, zero_factors)
            scores[zeros > zeros.min(axis=1, keepdims=True)] = -np.inf
        return (scores - TIE * np.arange(len(self.classes))).argmax(axis=1)

    def scores(self, values: Sequence[NDArray[Any]], part: Part = finite_part) -> NDArray[np.float64]:
        total = np.tile(part(self.log_priors), (len(values[0]), 1))
        for feature, value in zip(self.features, values, strict=True):
            scores = feature.scores(value, part)
            # A huge term that all classes share would otherwise drown the others.
            total += scores - scores.max(axis=1, keepdims=True) if isinstance(feature, Gaussian) else scores
        return total
