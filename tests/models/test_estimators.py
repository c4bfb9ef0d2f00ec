import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from veilml.importers import load_model
from veilml.schema import Schema
from veilml_core.errors import InputError

WINE = load_wine(return_X_y=True)
DIGITS = load_digits(return_X_y=True)
MESSAGES = [
    "Win a FREE prize, call now now",
    "the café is open, naïve as it is",
    "free entry in 2 a weekly draw_1",
    "are we on for the cafe at 6?",
    "CALL now for a prize: it's free",
    "see you at the ﬁrst train, İpek",
]
SPAM = ["spam", "ham"] * 3


def read(shared, name, **options):
    frame = pd.read_csv(shared / "data" / name, keep_default_na=False, **options)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def assert_agrees(path, estimator, rows, **options):
    differing = path(load_model(estimator, **options)).predict(rows) != estimator.predict(rows)
    assert differing.sum() <= len(differing) // 1000


def assert_same_in_the_clear(estimator, rows, tmp_path):
    model, expected = load_model(estimator), estimator.predict(rows).tolist()
    assert model.predict(rows).tolist() == expected
    assert model.encode().predict(rows).tolist() == expected
    agreement = model.encode().agreement(rows)
    assert (agreement.rows, agreement.disagreements) == (len(expected), 0)
    model.save(tmp_path / "model.json")
    again = load_model(tmp_path / "model.json")
    assert (
        again.schema.to_json() == model.schema.to_json() == Schema.from_json(model.schema.to_json()).to_json()
    )
    assert (again.encode().table == model.encode().table).all()


@pytest.mark.parametrize("name", ["breast_cancer_wisconsin.csv", "nursery.csv", "audiology.csv"])
def test_categorical_sets(path, shared, name):
    rows, labels = read(shared, name, dtype=str)
    rows = rows.drop(columns="sample_id", errors="ignore")
    assert_agrees(path, make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(rows, labels), rows)


def test_sms_with_the_full_vocabulary(path, stride, shared):
    rows, labels = read(shared, "sms_spam.csv")
    messages = rows["text"].tolist()
    estimator = make_pipeline(CountVectorizer(), MultinomialNB()).fit(messages, labels)
    assert_agrees(path, estimator, messages[::stride])


def test_digits_with_pixels_that_never_varied_in_training(path, stride):
    rows, held_out, labels, _ = train_test_split(*DIGITS, test_size=0.3, random_state=0)
    held_out[:100, [0, 32, 39, 56]] = 16
    assert_agrees(path, GaussianNB().fit(rows, labels), np.vstack([held_out, rows])[::stride])


def test_gaussian_breast_cancer(path):
    rows, labels = load_breast_cancer(return_X_y=True)
    assert_agrees(path, GaussianNB().fit(rows[::2], labels[::2]), rows)


def test_bank_balances_far_beyond_a_small_training_set(path, shared):
    rows, labels = read(shared, "as-published/bank.csv", sep=None, engine="python")
    rows = rows.select_dtypes("number")
    assert_agrees(path, GaussianNB().fit(rows[:200], labels[:200]), rows)


@pytest.mark.parametrize(
    "steps",
    [
        [GaussianNB()],
        [StandardScaler(), GaussianNB()],
        [StandardScaler(with_mean=False), "passthrough", make_pipeline(MinMaxScaler(), GaussianNB())],
        [KBinsDiscretizer(encode="ordinal"), CategoricalNB()],
        [StandardScaler(), KBinsDiscretizer(encode="ordinal"), CategoricalNB()],
        [KBinsDiscretizer(encode="ordinal"), GaussianNB()],
        [KBinsDiscretizer(), BernoulliNB()],
        [KBinsDiscretizer(strategy="uniform"), MultinomialNB()],
        [StandardScaler(), BernoulliNB()],
        [StandardScaler(), Binarizer(threshold=0.3), ComplementNB()],
        [MultinomialNB()],
        [MinMaxScaler(), ComplementNB(norm=True)],
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
def test_numeric_pipelines(steps, tmp_path):
    assert_same_in_the_clear(make_pipeline(*steps).fit(*WINE), WINE[0], tmp_path)


@pytest.mark.parametrize("estimator", [MultinomialNB(), ComplementNB(), BernoulliNB(binarize=7)], ids=str)
def test_count_matrices(estimator, tmp_path):
    assert_same_in_the_clear(estimator.fit(*DIGITS), DIGITS[0], tmp_path)


@pytest.mark.parametrize("estimator", [MultinomialNB(), BernoulliNB()], ids=str)
def test_wide_sparse_matrices(estimator, tmp_path):
    from scipy.sparse import csr_matrix

    counts = csr_matrix(np.random.default_rng(0).poisson(0.05, (60, 600)))
    assert_same_in_the_clear(estimator.fit(counts, np.arange(60) % 3), counts, tmp_path)
    assert max(load_model(estimator).schema.shape.numbers) <= 8


@pytest.mark.parametrize("estimator", [MultinomialNB, BernoulliNB, ComplementNB])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"binary": True, "lowercase": False},
        {"ngram_range": (1, 2), "stop_words": "english"},
        {"ngram_range": (2, 3), "strip_accents": "unicode"},
        {"strip_accents": "ascii", "token_pattern": r"(?u)\b\w+\b"},
        {"token_pattern": r"[a-zA-Z]{3,}", "max_features": 9},
        {"token_pattern": r"\S+"},
    ],
    ids=str,
)
def test_text_is_counted_as_the_vectorizer_counts_it(estimator, options, tmp_path):
    pipeline = make_pipeline(CountVectorizer(**options), estimator()).fit(MESSAGES, SPAM)
    assert_same_in_the_clear(pipeline, MESSAGES, tmp_path)
    expected = pipeline[0].transform(MESSAGES).toarray()
    numbers = load_model(pipeline).schema.encode_plain(MESSAGES).dense_numbers
    assert (numbers == (expected > 0 if estimator is BernoulliNB else expected)).all()


def test_a_word_has_no_limit_unless_the_owner_declares_one():
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(MESSAGES, SPAM)
    assert list(load_model(pipeline).encode().predict(["free " * 256])) == ["spam"]
    with pytest.raises(InputError, match=r"'free' more than .* 255 times.*max_count"):
        load_model(pipeline, max_count=255).encode().predict(["free " * 256])
    assert list(load_model(pipeline, max_count=1000).encode().predict(["free " * 256])) == ["spam"]


def test_a_fraction_is_not_rounded_to_a_count():
    estimator = MultinomialNB().fit([[3, 0], [0, 3]], ["a", "b"])
    with pytest.raises(InputError, match="whole count"):
        load_model(estimator).encode().predict([[0.2, 0.4]])
    assert list(load_model(estimator, fractional=True).encode().predict([[0.2, 0.4]])) == ["b"]


def test_a_column_transformer_with_imputers_and_unknown_categories(shared, tmp_path):
    rows, labels = read(
        shared, "as-published/bank.csv", sep=None, engine="python", na_values=["unknown"], nrows=900
    )
    rows.loc[::7, "age"] = np.nan
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "balance"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OrdinalEncoder()), ["education"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["job", "contact"]),
        ("passthrough", slice("day", "day")),
    )
    estimator = make_pipeline(prepare, GaussianNB(var_smoothing=1e-3)).fit(rows, labels)
    rows.loc[::5, "job"] = "astronaut"
    assert_same_in_the_clear(estimator, rows, tmp_path)
    assert load_model(estimator).columns == ("age", "job", "education", "balance", "contact", "day")


def test_text_beside_other_columns(tmp_path):
    rows = pd.DataFrame({"links": [3, 0, 1, 0, 5, 1], "body": MESSAGES, "from": list("xyxyxx")})
    prepare = make_column_transformer(
        (CountVectorizer(), "body"), (OneHotEncoder(), ["from"]), remainder="passthrough"
    )
    assert_same_in_the_clear(make_pipeline(prepare, MultinomialNB()).fit(rows, SPAM), rows, tmp_path)


def test_an_unknown_code_that_the_estimator_rejects_is_an_error():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    model = load_model(make_pipeline(encoder, CategoricalNB()).fit([["u"], ["v"]], ["a", "b"]))
    with pytest.raises(InputError, match="'w'"):
        model.predict([["w"]])


def test_categories_that_differ_only_by_padding_stay_apart(tmp_path):
    rows = [["u"], ["u "], ["v"]]
    assert_same_in_the_clear(
        make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(rows, list("abc")), rows, tmp_path
    )


def test_scalers_and_imputers_leave_nothing_in_the_schema():
    model = load_model(make_pipeline(SimpleImputer(), StandardScaler(), GaussianNB()).fit(*WINE))
    for feature in json.loads(model.schema.to_json())["features"]:
        assert feature.keys() == {"kind", "column", "range", "bits", "square_bits", "limb_bits"}
        low, high = feature["range"]
        assert low == -high and np.log10(high) % 1 == 0


def test_bin_edges_are_declared_public():
    model = load_model(make_pipeline(KBinsDiscretizer(encode="ordinal"), CategoricalNB()).fit(*WINE))
    assert "exact bin edges" in model.schema.describe()[1]


def test_the_check_uses_the_estimator_and_not_our_copy_of_it():
    rows, labels = load_iris(return_X_y=True)
    estimator = GaussianNB().fit(rows, labels)
    encoded = load_model(estimator, columns=["a", "b", "c", "d"]).encode()
    estimator.theta_ = estimator.theta_[::-1]
    rows[0, 0] = np.nan
    agreement = encoded.agreement(rows)
    assert agreement.disagreements > 50 and agreement.examples[0] == 2 and "estimator" in str(agreement)


class Homemade(GaussianNB):
    pass


@pytest.mark.parametrize(
    ("estimator", "rows", "named"),
    [
        (DecisionTreeClassifier(), np.eye(6), "DecisionTreeClassifier.*LogisticRegression"),
        (SVC(kernel="linear"), np.eye(6), "SVC.*LinearSVC"),
        (Homemade(), WINE[0][:6], "Homemade"),
        (make_pipeline(KNNImputer(), GaussianNB()), np.eye(6), "KNNImputer.*SimpleImputer"),
        (make_pipeline(FunctionTransformer(np.tanh), GaussianNB()), np.eye(6), "tanh.*log1p"),
        (CalibratedClassifierCV(GaussianNB(), cv=2), WINE[0][:6], "ensemble=False"),
        (make_pipeline(CountVectorizer(token_pattern="(a+)+"), MultinomialNB()), MESSAGES, "token_pattern"),
        (make_pipeline(CountVectorizer(analyzer=str.split), MultinomialNB()), MESSAGES, "analyzer"),
        (make_pipeline(HashingVectorizer(), BernoulliNB()), MESSAGES, "BernoulliNB on 1,048,576"),
    ],
)
def test_what_we_cannot_follow_is_refused_by_name(estimator, rows, named):
    with pytest.raises(InputError, match=named):
        load_model(estimator.fit(rows, SPAM))


@pytest.mark.parametrize("estimator", [GaussianNB(), make_pipeline(StandardScaler(), GaussianNB())])
def test_an_unfitted_estimator_is_refused(estimator):
    with pytest.raises(InputError, match="not fitted"):
        load_model(estimator)


def test_a_pickle_is_never_loaded(tmp_path):
    (tmp_path / "model.json").write_bytes(pickle.dumps(GaussianNB().fit(*WINE)))
    with pytest.raises(InputError, match="pickle"):
        load_model(tmp_path / "model.json")
