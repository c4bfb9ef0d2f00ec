"""Fitting a naive Bayes model or a logistic regression to a labelled table."""

import warnings
from typing import Any

from veilml.model.model import Model
from veilml.training.data import TrainingData
from veilml.training.reading import read_training_data

__all__ = ["TrainingData", "TrainingNote", "read_training_data", "train"]


class TrainingNote(UserWarning):
    """Something about the table that its owner should know, such as rows left out."""


def train(source: Any, label: str | int, **options: Any) -> Model:
    """Fit a model that predicts the column `label` from all the others.

    `source` is a path, a DataFrame or anything else that `veilml.tables.open_table` takes. The options
    are `kind`, `priors`, `ignore`, `categorical`, `text`, `max_words`, `min_word_rows`, `ranges`,
    `as_category` and those of `open_table`.
    """
    data = read_training_data(source, label, **options)
    for note in data.notes:
        warnings.warn(note, TrainingNote, stacklevel=2)
    return data.fit()
