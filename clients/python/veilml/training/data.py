"""A labelled table in memory, and the models that can be fitted to any subset of its rows."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from veilml.model import Model
from veilml.model.features import Feature
from veilml.schema.document import Floats
from veilml.schema.schema import label_array
from veilml.tables import CategoryMatcher, Table, open_table
from veilml.tables.cells import listed, plain, shown
from veilml.training.columns import CategoryColumn, Indices, TrainingColumn
from veilml_core.errors import InputError

KINDS = ("naive-bayes", "logistic")
Priors = Mapping[Any, float] | Sequence[float] | str | None
_MAX_ITERATIONS = 2000


class TrainingData:
    """The labelled rows. Kinds and categories are those of the whole table, whichever rows are fitted."""

    def __init__(
        self,
        label: CategoryColumn,
        columns: Sequence[TrainingColumn],
        notes: list[str],
        kind: str = KINDS[0],
        priors: Priors = None,
    ) -> None:
        self._label = label
        self._columns = columns
        self._priors = None if priors is None else _priors_by_class(priors, label)
        self.kind = kind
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
        log_shares = np.log(counts / len(indices))
        log_priors = log_shares if self._priors is None else np.log(self._priors[seen])
        if self.kind == "logistic" and len(seen) > 1:
            intercepts, features = self._logistic(indices, classes)
            log_priors = intercepts + log_priors - log_shares  # the intercepts hold the table's own shares
        else:
            features = [column.naive_bayes(indices, classes, len(seen)) for column in self._columns]
        return Model(
            [self._label.values[index] for index in seen], log_priors, features, label=self._label.name
        )

    def _logistic(self, rows: Indices, classes: Indices) -> tuple[Floats, list[Feature]]:
        from scipy import sparse
        from sklearn.linear_model import LogisticRegression

        designs = [column.design(rows) for column in self._columns]
        blocks = [sparse.coo_array((d.values, (d.rows, d.places)), (len(rows), d.width)) for d in designs]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many classes, or a slow end
            fitted = LogisticRegression(max_iter=_MAX_ITERATIONS).fit(sparse.hstack(blocks, "csr"), classes)
        weights, intercepts = fitted.coef_.T, fitted.intercept_
        if len(intercepts) == 1:  # the second class's score, against 0 for the first
            weights, intercepts = np.hstack([0 * weights, weights]), np.append(0.0, intercepts)
        parts = np.split(weights, np.cumsum([design.width for design in designs])[:-1])
        features, shifts = zip(
            *(d.feature(part) for d, part in zip(designs, parts, strict=True)), strict=True
        )
        return intercepts + sum(shifts), list(features)

    def rows(self, rows: Any = None) -> Table:
        """Those rows without their labels, to classify."""
        indices = self._indices(rows)
        return open_table({column.name: column.cells(indices) for column in self._columns})


def _priors_by_class(priors: Priors, label: CategoryColumn) -> Floats:
    """A share for each class. Where one class is left out, it gets what the others leave of 1."""
    classes = label.values
    if isinstance(priors, str) and priors in ("equal", "uniform"):
        return np.full(len(classes), 1 / len(classes))
    hint = f'Give a share for each of {listed(classes)}, such that they sum to 1; or "equal".'
    try:
        if isinstance(priors, Mapping):
            shares, place_of = np.full(len(classes), np.nan), CategoryMatcher(classes)
            for name, share in priors.items():
                if (place := place_of(plain(name))) is None:
                    raise InputError(f"A prior is given for {shown(name)}, which is no class.", hint)
                shares[place] = share
            if np.isnan(shares).sum() == 1:
                shares[np.isnan(shares)] = 1 - np.nansum(shares)
        else:
            shares = np.array(priors, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("The priors are not numbers.", hint) from None
    if shares.shape != (len(classes),) or not (shares > 0).all() or abs(shares.sum() - 1) > 0.011:
        raise InputError("The priors must be above 0 for every class, and sum to 1.", hint)
    return shares / shares.sum()
