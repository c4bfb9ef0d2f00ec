"""An estimator's own answers, to check its encoded model against."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from veilml import tables
from veilml.model.scoring import Reference
from veilml.schema.choices import Category
from veilml.schema.document import Floats
from veilml.schema.inputs import Entries, Field
from veilml.tables.cells import as_text
from veilml_core.errors import InputError

_REFUSALS = (ValueError, IndexError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True, repr=False)
class EstimatorReference(Reference):
    """`first` is the step that takes the rows, and `names` are our names for its columns."""

    estimator: Any
    first: Any
    names: list[str]
    bands: tuple[int, Floats, Sequence[int]] | None = None

    def banded(self, of: int, edges: Floats, outcomes: Sequence[int]) -> Reference:
        return replace(self, bands=(of, edges, outcomes))

    def _predict(self, rows: Any) -> Entries:
        with warnings.catch_warnings(action="ignore"):
            if self.bands is None:
                return np.searchsorted(self.estimator.classes_, self.estimator.predict(rows))
            of, edges, outcomes = self.bands
            return np.array(outcomes)[np.digitize(self.estimator.predict_proba(rows)[:, of], edges)]

    def _predict_frame(self, frame: Any) -> Entries:
        if hasattr(self.first, "feature_names_in_"):
            return self._predict(frame.set_axis(self.first.feature_names_in_, axis=1))
        return self._predict(frame.to_numpy() if hasattr(self.first, "n_features_in_") else frame.iloc[:, 0])

    def answers(
        self, batch: "tables.Batch", fields: Sequence[Field], unknown: str, given: Any, start: int
    ) -> Entries:
        """The caller's own rows come first, since their types can matter to scikit-learn."""
        own = self._on_given(given, slice(start, start + len(batch)))
        if own is not None and len(own) == len(batch):
            return own
        frame = self._frame(batch, fields, unknown)
        try:
            return self._predict_frame(frame)
        except _REFUSALS:
            complete, winners = frame.notna().all(axis=1).to_numpy(), np.full(len(batch), -1)
        try:
            winners[complete] = self._predict_frame(frame[complete]) if complete.any() else []
        except _REFUSALS as error:
            raise InputError(f"The estimator refuses these rows: {str(error).splitlines()[0]}") from None
        return winners

    def _on_given(self, given: Any, rows: slice) -> Entries | None:
        """None where the rows are a file's, or in a form that the estimator does not take."""
        try:
            if hasattr(given, "iloc"):
                part = given.iloc[rows]
                return self._predict_frame(part[self.names]) if part.ndim == 2 else self._predict(part)
            is_array = isinstance(given, np.ndarray) or hasattr(given, "tocsr")
            if is_array or (isinstance(given, list) and not isinstance(given[0], dict)):
                return self._predict(given[rows])
        except _REFUSALS:
            pass
        return None

    def _frame(self, batch: "tables.Batch", fields: Sequence[Field], unknown: str) -> Any:
        """The batch as pandas would have read it."""
        import pandas

        numeric = [field.name for field in fields if field.kind == "number"]
        frame = pandas.DataFrame(batch.matrix(numeric) if numeric else None, range(len(batch)), numeric)
        for field in fields:
            if field.kind == "category":
                frame[field.name] = self._categories(batch, field, unknown)
            elif field.kind == "text":
                frame[field.name] = [
                    c if isinstance(c, str) else as_text(c) for c in batch.column(field.name)
                ]
        ignored = {name: _ignored_column(batch, name) for name in self.names if name not in frame}
        return pandas.concat([frame, pandas.DataFrame(ignored, frame.index)], axis=1).infer_objects()[
            self.names
        ]

    def _categories(self, batch: "tables.Batch", field: Field, unknown: str) -> Any:
        settings = self.estimator.get_params().items()
        markers = [
            value
            for key, value in settings
            if key.endswith("missing_values") and isinstance(value, str | int)
        ]
        known = tuple(dict.fromkeys([*field.categories, *markers]))
        entries = Category(field.name, known, other=field.open_ended or not known).read(batch, unknown)
        distinct, codes = batch.distinct(field.name)
        cells = np.array([np.nan, *known, None], dtype=object)[entries]
        return np.where(entries > len(known), np.array(distinct, dtype=object)[codes], cells)


def _ignored_column(batch: "tables.Batch", name: str) -> Any:
    """The model needs no such column, but the steps before a selector still run on it."""
    if name not in batch.table.names:
        return 1
    try:
        return batch.numbers(name)
    except InputError:
        return [text or np.nan for text in batch.texts(name)]
