"""The integer model: exactly what the encrypted path computes, and how well it follows its source."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.model.bands import TIE
from veilml.model.scoring import FloatModel
from veilml.schema import Schema
from veilml.schema.choices import Category
from veilml.schema.inputs import Entries
from veilml.schema.sparse import sum_lines
from veilml_core.shape import Rows, SparseNumbers

_EXAMPLES = 10


@dataclass(frozen=True)
class Agreement:
    rows: int
    disagreements: int
    reference: str  # what the integer model was compared with
    examples: tuple[int, ...] = ()  # the first rows that differ, counted from 1

    @property
    def rate(self) -> float:
        return 1 - self.disagreements / self.rows if self.rows else 1.0

    def __str__(self) -> str:
        same = f"{self.rows - self.disagreements:,} of {self.rows:,} rows"
        where = f" The first that differ: {', '.join(map(str, self.examples))}." if self.examples else ""
        return f"The encoded model agrees on {same} with {self.reference}.{where}"


class IntegerModel:
    def __init__(
        self, source: FloatModel, schema: Schema, table: NDArray[np.object_], drawn: Sequence[Any]
    ) -> None:
        """`drawn` holds each feature's values for made-up rows, on which the two models are compared."""
        self._source = source
        self.schema = schema
        self.table = table
        self._drawn_agreement, self.broken_ties = self._compare(drawn)

    def __repr__(self) -> str:
        return f"IntegerModel({self.schema!r})"

    def predict(self, rows: Any, *, unknown: str = "error", **table_options: Any) -> NDArray[Any]:
        batches = self._source.batches(rows, **table_options)
        winners = [self.winners(self.schema.encode(batch, unknown=unknown)) for batch in batches]
        return self.schema.labels[np.concatenate([np.empty(0, np.intp), *winners])]

    @cached_property
    def _limbs(self) -> list[tuple[int, NDArray[np.uint64]]]:
        """Shifts and pieces of the table whose sums fit 64 bits. Narrower tables just wrap."""
        shape = self.schema.shape
        if shape.width <= 64:
            return [(0, self.table.astype(np.uint64))]
        bits = 64 - (1 + len(shape.choices) + sum(1 << bits for bits in shape.numbers)).bit_length()
        shifts = range(0, shape.width, bits)
        return [(shift, (self.table >> shift & (1 << bits) - 1).astype(np.uint64)) for shift in shifts]

    def _sums(self, rows: Rows, table: NDArray[np.uint64]) -> NDArray[np.uint64]:
        numbers, lines = rows.numbers, table[len(table) - len(self.schema.shape.numbers) :]
        if isinstance(numbers, SparseNumbers):
            sums = table[0] + sum_lines(
                numbers.row_of_each_value(), numbers.terms, numbers.values, len(rows), lines
            )
        else:
            sums = table[0] + numbers @ lines
        before = 0
        for chosen, entries in zip(rows.choices.T, self.schema.shape.choices, strict=True):
            sums += table[before + chosen] * (chosen > 0)[:, None]
            before += entries - 1
        return sums

    def winners(self, rows: Rows) -> Entries:
        width = self.schema.shape.width
        scores: Any
        if width <= 64:
            scores = (self._sums(rows, self._limbs[0][1]) << np.uint64(64 - width)).view(np.int64)
        else:
            half = 1 << width - 1
            total = sum(self._sums(rows, limb).astype(object) << shift for shift, limb in self._limbs)
            scores = (total + half & 2 * half - 1) - half
        return np.hstack([np.zeros((len(rows), 1), dtype=scores.dtype), scores]).argmax(axis=1)

    def agreement(
        self,
        rows: Any = None,
        *,
        predictions: str | None = None,
        unknown: str = "error",
        **table_options: Any,
    ) -> Agreement:
        """Compare with the column `predictions`, else the estimator's own predict, else the float model.

        Without rows, it draws some from the model, and compares with the float model.
        """
        if rows is None:
            return self._drawn_agreement
        reference = "the estimator's own predictions" if self._source.reference else "the float model"
        count = disagreements = 0
        examples: list[int] = []
        for batch in self._source.batches(rows, *([predictions] if predictions else []), **table_options):
            winners = self.winners(self.schema.encode(batch, unknown=unknown))
            differing = np.flatnonzero(winners != self._expected(batch, predictions, unknown, rows, count))
            examples += (differing[: _EXAMPLES - len(examples)] + count + 1).tolist()
            count += len(batch)
            disagreements += len(differing)
        reference = f"the column {predictions!r}" if predictions else reference
        return Agreement(count, disagreements, reference, tuple(examples))

    def _expected(
        self, batch: "tables.Batch", predictions: str | None, unknown: str, given: Any, start: int
    ) -> Entries:
        if predictions:
            return Category(predictions, self.schema.classes).read(batch, "error") - 1
        expected = self._source.classify(batch, unknown)
        if self._source.reference:
            fields = list(self.schema.used_fields.values())
            own = self._source.reference.answers(batch, fields, unknown, given, start)
            return np.where(own < 0, expected, own)
        return expected

    def _compare(self, drawn: Sequence[Any]) -> tuple[Agreement, int]:
        """Also counts the differing rows whose best scores are equal but for float noise."""
        features = zip(self._source.features, drawn, self.schema.features, strict=True)
        values, public_values = zip(
            *(feature.admitted(own, public) for feature, own, public in features), strict=True
        )
        differing = self.winners(self.schema.assemble(public_values)) != self._source.winners(values)
        ties = int((self._source.margins(values)[differing] <= 4 * TIE).sum()) if differing.any() else 0
        return Agreement(len(differing), int(differing.sum()), "the float model, on rows drawn from it"), ties
