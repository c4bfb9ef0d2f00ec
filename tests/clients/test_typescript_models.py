"""Every kind of model in the TypeScript client, against the Python client and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import veilml
from tests.models import pipelines
from veilml.tables import open_table

pytestmark = pytest.mark.filterwarnings("ignore")


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def test_random_pipelines_are_encoded_as_in_python(team):
    for seed in range(25):
        estimator, _, fresh, _ = pipelines.fitted(seed)
        schema, rows = veilml.load_model(estimator).schema, fresh[:20]
        (batch,) = open_table(rows).batches()
        encoded = schema.encode(batch)
        numbers = encoded.numbers if isinstance(encoded.numbers, np.ndarray) else encoded.numbers.dense()
        got = team.node("encode", schema.to_json().decode(), records(rows))
        assert got["maxLength"] == schema.shape.max_length, seed
        assert got["terms"] == np.hstack([encoded.choices, numbers]).ravel().tolist(), seed


def test_weighted_and_hashed_text_in_any_script(team):
    words = ["prize", "déjà", "会議", "無料", "ฟรี", "नमस्ते", "lunch", "win", "🎉", "now"]
    random = np.random.default_rng(0)
    labels = random.integers(3, size=240)
    messages = [" ".join(random.choice(words[3 * label : 3 * label + 4] + words, 8)) for label in labels]
    both = make_union(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True),
        HashingVectorizer(n_features=2**12, ngram_range=(1, 2)),
    )
    estimator = make_pipeline(both, LogisticRegression(C=10)).fit(messages[:200], labels[:200])
    team.node("open", team.publish(veilml.load_model(estimator)))
    assert team.node("predict", messages[200:]) == estimator.predict(messages[200:]).tolist()


def test_risk_bands_of_a_linear_model(team):
    rows, labels = load_breast_cancer(return_X_y=True)
    estimator = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels)
    names = ["low", "medium", "high"]
    team.node("open", team.publish(veilml.load_model(estimator).bands([0.05, 0.6], of=0, names=names)))
    expected = [names[band] for band in np.digitize(estimator.predict_proba(rows[:100])[:, 0], [0.05, 0.6])]
    assert team.node("predict", rows[:100].tolist()) == expected
    assert set(expected) == set(names)


def test_money_percentages_and_dates(team):
    random = np.random.default_rng(0)
    late = random.integers(2, size=80)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(300, size=80) + 150 * late, "D")
    table = pd.DataFrame(
        {
            "due": days.strftime("%d %b %Y"),
            "amount": [f"${amount:,.2f}" for amount in random.normal(3000 + 600 * late, 700)],
            "rate": [f"{rate:.1f}%" for rate in random.normal(5 + late, 1)],
        }
    )
    token = team.publish(veilml.train(table.assign(late=late), label="late"))
    team.node("open", token)
    assert [field["kind"] for field in team.node("inputs")] == ["date", "number", "number"]
    labels = team.node("predict", records(table))
    assert labels == team.python.classifier(token).predict(table).tolist()
    assert len(set(labels)) == 2
