"""A model in floating point: its parameters, and the labels that they give in the clear."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml import tables
from veilml.model.bands import TIE, Bands, Calibration
from veilml.model.features import Feature
from veilml.model.logs import Part, finite_part, zero_factors
from veilml.paths import message_or_path
from veilml.schema.document import Floats, plain_values
from veilml.schema.inputs import Entries, Field
from veilml.schema.schema import check_columns, check_unknown, label_array, rows_per_batch
from veilml_core.errors import InputError

LOG_ODDS = Calibration()
_DRAWN_ROWS = range(32, 20_001)
_DRAWING_WORK = 1 << 25


class Reference(ABC):
    """The training tool's own answers, against which an encoded model is checked."""

    @abstractmethod
    def answers(
        self, batch: "tables.Batch", fields: Sequence[Field], unknown: str, given: Any, start: int
    ) -> Entries:
        """Class indexes, and -1 for a row that it cannot take.

        The batch holds the rows from `start` on of `given`, which is whatever the caller passed.
        """

    @abstractmethod
    def banded(self, of: int, edges: Floats, outcomes: Sequence[int]) -> "Reference":
        """The same tool, answering `outcomes[n]` where its probability of class `of` has reached n edges."""


class FloatModel:
    """The class with the fewest zero factors wins; among those the highest score; and on a tie the first.

    A linear classifier's intercepts and weights stand where naive Bayes has logs of probabilities.
    With `decision`, the answer is one of its bands in place of a class. `calibration` is None where
    the scores tell no probability.
    """

    def __init__(
        self,
        classes: Sequence[Any],
        log_priors: Any,
        features: Sequence[Feature],
        *,
        columns: Sequence[str] | None = None,
        label: str = "class",
        calibration: Calibration | None = LOG_ODDS,
        decision: Bands | None = None,
        reference: Reference | None = None,
    ) -> None:
        self.scored_classes = plain_values(classes, "A model's classes")
        self.classes = decision.names if decision else self.scored_classes
        self.labels = label_array(self.classes)
        self.log_priors = np.asarray(log_priors, dtype=np.float64)
        self.features = tuple(features)
        self.columns = tuple(columns or dict.fromkeys(name for f in features for name in f.columns))
        self.label = label
        self.calibration = calibration
        self.decision = decision
        self.reference = reference
        if decision and len(self.scored_classes) != 2:
            raise InputError("Bands and thresholds need a model of two classes.")
        check_columns(self.columns, features)
        self.has_zeros = self._check(self.log_priors, (), "the priors")
        for feature in features:
            for array, lines in feature.arrays():
                self.has_zeros |= array is not None and self._check(array, lines, repr(feature.columns[0]))

    def _check(self, logs: Floats, lines: tuple[int, ...], name: str) -> bool:
        """Refuse a wrong shape or value, and tell whether any probability is 0."""
        if logs.shape != (*lines, len(self.scored_classes)):
            raise InputError(f"The parameters of {name} do not match the model's classes and values.")
        impossible = logs == -np.inf
        if not (impossible | (np.abs(logs) < 1e280)).all():
            raise InputError(f"The parameters of {name} are not all numbers.", "Fit the model again.")
        return bool(impossible.any())

    def __repr__(self) -> str:
        return f"Model({len(self.classes)} classes, {len(self.columns)} columns)"

    @cached_property
    def parameters(self) -> int:
        """A low count of the independent parameters that someone must learn to copy the model."""
        return (1 + sum(feature.parameters for feature in self.features)) * (len(self.scored_classes) - 1)

    def predict(self, rows: Any, *, unknown: str = "error", **table_options: Any) -> NDArray[Any]:
        """Labels in the clear."""
        winners = [self.classify(batch, unknown) for batch in self.batches(rows, **table_options)]
        return self.labels[np.concatenate([np.empty(0, np.intp), *winners])]

    @property
    def _cells_per_row(self) -> int:
        return len(self.classes) + max(len(self.columns), sum(feature.cells for feature in self.features))

    @property
    def _reads_text(self) -> bool:
        return any(field.kind == "text" for feature in self.features for field in feature.fields())

    def batches(self, rows: Any, *also: str, **table_options: Any) -> Iterator["tables.Batch"]:
        if isinstance(rows, str) and len(self.columns) == 1 and self._reads_text:
            rows = message_or_path(rows)
        table = tables.open_table(rows, columns=[*self.columns, *also], **table_options)
        try:
            yield from table.batches(rows_per_batch(self._cells_per_row))
        finally:
            if table is not rows:
                table.close()

    def read(self, batch: "tables.Batch", unknown: str) -> list[Any]:
        check_unknown(unknown)
        return tables.read_all(batch, [partial(feature.read, unknown=unknown) for feature in self.features])

    def classify(self, batch: "tables.Batch", unknown: str = "error") -> Entries:
        return self.winners(self.read(batch, unknown))

    def scores(self, values: Sequence[Any], part: Part = finite_part) -> Floats:
        total = np.tile(part(self.log_priors), (len(values[0]), 1))
        for feature, value in zip(self.features, values, strict=True):
            total += feature.scores(value, part)
        return total

    def _final_scores(self, values: Sequence[Any]) -> Floats:
        scores = self.scores(values)
        if self.has_zeros:
            zeros = self.scores(values, zero_factors)
            scores[zeros > zeros.min(axis=1, keepdims=True)] = -np.inf
        return scores

    def winners(self, values: Sequence[Any]) -> Entries:
        scores = self._final_scores(values)
        if self.decision:
            return self.decision.choose(scores)
        return (scores - TIE * np.arange(len(self.classes))).argmax(axis=1)

    def margins(self, values: Sequence[Any]) -> Floats:
        """By how much each row's scores would have to change for another answer."""
        scores = self._final_scores(values)
        if self.decision:
            return self.decision.margins(scores)
        ranked = np.sort(scores, axis=1)
        return ranked[:, -1] - ranked[:, -2] if len(self.classes) > 1 else np.full(len(scores), np.inf)

    def draw(self) -> list[Any]:
        """Each feature's values for made-up rows. They are the same at each call."""
        work = self._cells_per_row * max(len(self.classes), 8)  # few classes still take memory
        count = min(max(_DRAWING_WORK // work, _DRAWN_ROWS[0]), _DRAWN_ROWS[-1])
        random = np.random.default_rng(0)  # nothing secret comes from it
        priors = np.exp(np.maximum(self.log_priors, -700) - max(self.log_priors.max(), -700))
        classes = random.choice(len(priors), count, p=priors / priors.sum())
        return [feature.draw(classes, random) for feature in self.features]
