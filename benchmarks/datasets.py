"""Models trained on public data sets, each with the shape that the peer's script is given for it.

Iris, wine, breast cancer and digits come with scikit-learn. Nursery, audiology and the SMS messages are
read from `data/` under VEILML_TEST_SHARED. Without it, seeded stand-ins of those sizes take their place.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OrdinalEncoder, StandardScaler

import veilml
from benchmarks import problems
from benchmarks.problems import Problem

SHARED = os.environ.get("VEILML_TEST_SHARED")
STAND_IN = "" if SHARED else " (stand-in)"
SMS_WORDS = 8713


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[], Problem]
    peer_shape: dict[str, object]
    bulk_rows: int

    @cached_property
    def problem(self) -> Problem:
        return self.make()


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(SHARED or "", "data", f"{name}.csv"), dtype=str, keep_default_na=False)


def _fitted(rows: Any, labels: Any, *steps: Any) -> Problem:
    pipeline = make_pipeline(*steps).fit(rows, labels)
    return Problem(veilml.load_model(pipeline, rows=rows), rows)


def _categorical(name: str) -> Problem:
    if name == "iris":
        measurements, labels = datasets.load_iris(return_X_y=True)
        rows = KBinsDiscretizer(10, encode="ordinal", strategy="uniform").fit_transform(measurements)
    elif SHARED:
        table = _read(name)
        rows, labels = OrdinalEncoder().fit_transform(table.iloc[:, :-1]), table.iloc[:, -1]
    else:
        return problems.categorical(*problems.SHAPES[name], 5000)
    return _fitted(rows.astype(int), labels, CategoricalNB(min_categories=2))


def _numeric(name: str, *steps: Any) -> Problem:
    return _fitted(*getattr(datasets, f"load_{name}")(return_X_y=True), *steps)


def _messages(*steps: Any) -> Problem:
    if SHARED:
        table = _read("sms_spam")
        return _fitted(table["text"].tolist(), table["label"], *steps)
    stand_in = problems.text(SMS_WORDS, 5000)
    return _fitted(stand_in.rows, stand_in.model.predict(stand_in.rows), *steps)


def _bands() -> Problem:
    problem = _numeric("breast_cancer", StandardScaler(), LogisticRegression())
    return Problem(problem.model.bands([0.05, 0.2], of=0), problem.rows)


def _categorical_case(name: str, bulk_rows: int) -> Case:
    classes, values = problems.SHAPES[name]
    shape = {"classes": classes, "values": ",".join(map(str, values))}
    return Case(name + STAND_IN * (name != "iris"), partial(_categorical, name), shape, bulk_rows)


_CANCER: dict[str, object] = {"classes": 2, "numbers": 30}
_DIGITS: dict[str, object] = {"classes": 10, "numbers": 64}
_SMS: dict[str, object] = {"classes": 2, "words": SMS_WORDS}

CATEGORICAL = [
    _categorical_case(*case) for case in [("iris", 10_000), ("nursery", 10_000), ("audiology", 2000)]
]
NAIVE_BAYES = [
    *CATEGORICAL,
    Case("wine", partial(_numeric, "wine", GaussianNB()), {"classes": 3, "numbers": 13}, 10_000),
    Case("breast cancer", partial(_numeric, "breast_cancer", GaussianNB()), _CANCER, 10_000),
    Case("digits", partial(_numeric, "digits", GaussianNB()), _DIGITS, 4000),
    Case(f"SMS{STAND_IN}", partial(_messages, CountVectorizer(), MultinomialNB()), _SMS, 2000),
]
# Each is set beside the peer's run for the nearest shape above.
OTHER_KINDS = [
    Case(
        "breast cancer, logistic",
        partial(_numeric, "breast_cancer", StandardScaler(), LogisticRegression()),
        _CANCER,
        10_000,
    ),
    Case("breast cancer, 3 risk bands", _bands, _CANCER | {"classes": 3}, 10_000),
    Case(
        "digits, PCA and logistic",
        partial(_numeric, "digits", StandardScaler(), PCA(30), LogisticRegression(max_iter=500)),
        _DIGITS,
        4000,
    ),
    Case(f"SMS{STAND_IN}, tf-idf", partial(_messages, TfidfVectorizer(), MultinomialNB()), _SMS, 2000),
    Case(
        f"SMS{STAND_IN}, hashed, logistic",
        partial(_messages, HashingVectorizer(n_features=1 << 13), LogisticRegression()),
        _SMS,
        2000,
    ),
    Case(
        f"SMS{STAND_IN}, character n-grams",
        partial(
            _messages,
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), max_features=SMS_WORDS),
            MultinomialNB(),
        ),
        _SMS,
        2000,
    ),
]
