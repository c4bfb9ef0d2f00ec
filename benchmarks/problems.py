"""Seeded synthetic models and rows, so that the benchmark needs no data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import veilml

# Classes, and the values of each feature: the sizes of three UCI data sets.
SHAPES = {
    "iris": (3, [10] * 4),
    "nursery": (5, [3, 5, 4, 4, 3, 2, 3, 3]),
    "audiology": (24, [2] * 61 + [3, 3, 3, 3, 4, 5, 5, 6]),
}


@dataclass(frozen=True)
class Problem:
    model: Any
    rows: Any

    def singles(self, count: int) -> list[Any]:
        return self.requests(1, count)

    def requests(self, size: int, count: int) -> list[Any]:
        """That many calls' rows, going round the problem's rows as often as it takes."""
        positions = np.arange(size * count).reshape(count, size) % len(self.rows)
        if isinstance(self.rows, list):
            return [[self.rows[position] for position in request] for request in positions]
        return [self.rows[request] for request in positions]


def _labels(rng: np.random.Generator, classes: int, rows: int) -> Any:
    return rng.permutation(np.arange(max(rows, 20 * classes)) % classes)


def categorical(classes: int, values: list[int], rows: int) -> Problem:
    rng = np.random.default_rng(0)
    labels = _labels(rng, classes, rows)
    cumulative = [rng.dirichlet(np.ones(size), classes).cumsum(axis=1)[labels, :-1] for size in values]
    table = np.column_stack([(rng.random((len(labels), 1)) > each).sum(axis=1) for each in cumulative])
    return Problem(veilml.load_model(CategoricalNB(min_categories=values).fit(table, labels)), table[:rows])


def gaussian(classes: int, features: int, rows: int) -> Problem:
    rng = np.random.default_rng(0)
    labels = _labels(rng, classes, rows)
    means, spreads = rng.normal(5, 1, (classes, features)), rng.uniform(0.5, 1, (classes, features))
    table = rng.normal(means[labels], spreads[labels]).round(3)
    return Problem(veilml.load_model(GaussianNB().fit(table, labels)), table[:rows])


def text(words: int, rows: int, classes: int = 2) -> Problem:
    """Messages of 16 words."""
    rng = np.random.default_rng(0)
    labels, vocabulary = _labels(rng, classes, max(rows, 2000)), np.array([f"word{n}" for n in range(words)])
    picks = (rng.zipf(1.2, (len(labels), 16)) + 7 * labels[:, None]) % words
    messages = [" ".join(message) for message in vocabulary[picks]]
    pipeline = make_pipeline(CountVectorizer(vocabulary=vocabulary.tolist()), MultinomialNB())
    return Problem(veilml.load_model(pipeline.fit(messages, labels)), messages[:rows])
