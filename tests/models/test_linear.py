"""Linear classifiers: their ranges, their missing values, and their forms in PMML and JSON."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV, SelectKBest, SequentialFeatureSelector
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier
from sklearn.model_selection import HalvingGridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import veilml
from tests.models import documents
from veilml.importers import load_model
from veilml_core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CANCER, WINE = load_breast_cancer(return_X_y=True), load_wine(return_X_y=True)


def awkward_table():
    """Timestamps, tiny units, negative balances, a constant, and a 0 column with one huge value."""
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    rows = random.normal(labels[:, None], 1, (400, 6)) * [6e6, 1e-5, 300, 0, 0, 1] + [1.7e9, 0, -88, 5, 0, 0]
    rows[7, 4], rows[9, 5] = 3e6, 4e4
    return rows, labels


@pytest.mark.parametrize(
    "steps",
    [
        [LogisticRegression()],
        [RidgeClassifier(solver="svd")],
        [LinearDiscriminantAnalysis()],
        [Perceptron()],
        [SGDClassifier(random_state=0)],
        [RobustScaler(), LogisticRegression()],
        [MaxAbsScaler(), LogisticRegression()],
        [PCA(3), LogisticRegression()],
        [MinMaxScaler(), MultinomialNB()],
        [StandardScaler(), PCA(3), GaussianNB()],
        [GaussianNB()],
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
def test_a_model_takes_its_own_training_rows_whatever_their_units(steps):
    for rows, labels in (awkward_table(), WINE):
        estimator = make_pipeline(*steps).fit(rows, labels)
        assert (load_model(estimator).encode().predict(rows) == estimator.predict(rows)).all()


def test_one_row_far_out_in_a_large_table_is_in_range():
    rows, labels = np.zeros((90_000, 1)), np.arange(90_000) % 2
    rows[:2] = 1.05e3
    for estimator in (GaussianNB(), make_pipeline(StandardScaler(), RidgeClassifier())):
        assert len(load_model(estimator.fit(rows, labels)).encode().predict(rows[:3])) == 3
    counts = np.zeros((400, 300))
    counts[0, 0] = 700
    assert len(load_model(MultinomialNB().fit(counts, labels[:400])).encode().predict(counts[:1])) == 1


def test_ranges_come_from_scalers_or_example_rows_or_the_owner():
    rows, labels = CANCER
    bare = LogisticRegression().fit(rows, labels)
    scaled = load_model(make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels))
    assert load_model(bare).schema.inputs[0].range[1] >= 1e6
    for model in (scaled, load_model(bare, rows=rows)):
        assert model.schema.inputs[0].range == (-1000, 1000)
        assert model.schema.shape.lines == 31 and model.schema.shape.width <= 52
    declared = load_model(bare, rows=rows, ranges={"x0": (0, 50)})
    assert declared.schema.inputs[0].range == (0, 50)
    assert (declared.encode().predict(rows) == bare.predict(rows)).all()


def test_linear_steps_fold_into_the_table():
    steps = SimpleImputer(), RobustScaler(), PCA(5, whiten=True), SelectKBest(k=3), LogisticRegression()
    schema = json.loads(load_model(make_pipeline(*steps).fit(*CANCER)).schema.to_json())
    assert "derived" not in schema and not any("formula" in feature for feature in schema["features"])


def test_a_projection_that_cannot_be_folded_is_disclosed():
    preview = veilml.preview(make_pipeline(PCA(2), GaussianNB()).fit(*WINE))
    assert "weights of the projection" in preview.disclosure.sealed[1]


@pytest.mark.parametrize(
    "estimator",
    [
        RFECV(RidgeClassifier(), cv=2, step=4),
        make_pipeline(SequentialFeatureSelector(GaussianNB(), n_features_to_select=1, cv=2), GaussianNB()),
        make_pipeline(StandardScaler(), HalvingGridSearchCV(RidgeClassifier(), {"alpha": [1, 9]}, cv=2)),
    ],
    ids=["RFECV", "sequential", "halving"],
)
def test_the_slower_selectors_and_searches(estimator):
    assert (load_model(estimator.fit(*WINE)).encode().predict(WINE[0]) == estimator.predict(WINE[0])).all()


def test_whole_weights_tie_as_in_scikit_learn():
    rows = np.random.default_rng(0).integers(0, 4, (500, 5))
    estimator = make_pipeline(OneHotEncoder(), Perceptron()).fit(rows, np.arange(500) % 3)
    assert (load_model(estimator).encode().predict(rows) == estimator.predict(rows)).all()


def test_a_missing_value_that_nothing_imputes_is_an_error():
    rows = pd.DataFrame({"x": [0, 1, 2, 3]})
    for estimator in (LogisticRegression(), make_pipeline(OrdinalEncoder(), LogisticRegression())):
        model = load_model(estimator.fit(rows, list("aabb")))
        assert model.schema.encode_plain([[None]]) is model.schema.encode_plain([[np.nan]]) is None
        for predictor in (model, model.encode()):
            with pytest.raises(InputError, match=r"Row 2.*'x'.*needs a value"):
                predictor.predict([[1], [None]])


def test_plain_weights(path):
    model = veilml.linear_model(
        ["a", "b"],
        [0, -1],
        numbers={"x": [0, 0.5]},
        categories={"c": {"u": [0, 0], "v": [3, 0]}},
        ranges={"x": (-100, 100)},
        fill={"x": 4, "c": "v"},
    )
    rows = [[-88, "u"], [2, "u"], [2.1, "u"], [None, "u"], [7, None], [9, "v"]]
    assert "".join(path(model).predict(rows)) == "aabbab"


def test_a_linear_model_written_by_hand(tmp_path, specification):
    features = [
        {"kind": "linear", "column": "balance", "weights": [0, -0.02], "weights_if_missing": [0, 5]},
        {"kind": "category", "column": "owner", "values": [True, False], "weights": [[0, -3], [0, 0]]},
    ]
    head = {"format": "veilml-model", "version": 2, "classes": ["pays", "defaults"], "intercepts": [0, -1]}
    (tmp_path / "m.json").write_text(json.dumps(head | {"features": features}))
    specification(tmp_path / "m.json")
    labels = load_model(tmp_path / "m.json").encode().predict([[-88, False], [-88, True], [None, True]])
    assert list(labels) == ["defaults", "pays", "defaults"]


def pmml(tmp_path, tag, attributes, body):
    text = documents.document(documents.number() + documents.category("uv", "z"), "")
    head, mining = text.split("<NaiveBayesModel")[0], text.split("MiningSchema>")[1]
    model = (
        f'<{tag} functionName="classification" {attributes}><MiningSchema>{mining}MiningSchema>{body}</{tag}>'
    )
    return documents.load(tmp_path, f"{head}{model}</PMML>")


@pytest.mark.parametrize(("method", "expected"), [("logit", "bbaba"), ("probit", "bbaba"), ("none", "baaba")])
def test_a_pmml_regression_with_negative_inputs(path, tmp_path, method, expected):
    tables = (
        '<RegressionTable intercept="-1" targetCategory="b"><NumericPredictor name="x" coefficient="-0.02"/>'
        '<CategoricalPredictor name="z" value="v" coefficient="2"/></RegressionTable>'
        '<RegressionTable intercept="0" targetCategory="a"/>'
    )
    model = pmml(tmp_path, "RegressionModel", f'normalizationMethod="{method}"', tables)
    assert (
        "".join(path(model).predict([[-88, "u"], [-51, None], [-49, "u"], [0, "v"], [9e4, "v"]])) == expected
    )


def test_a_general_regression_as_r_writes_it(tmp_path):
    body = (
        '<ParameterList><Parameter name="p0"/><Parameter name="p1"/><Parameter name="p2"/></ParameterList>'
        '<FactorList><Predictor name="z"/></FactorList><CovariateList><Predictor name="x"/></CovariateList>'
        '<PPMatrix><PPCell value="2" predictorName="x" parameterName="p1"/>'
        '<PPCell value="v" predictorName="z" parameterName="p2"/></PPMatrix><ParamMatrix>'
        + "".join(
            f'<PCell targetCategory="b" parameterName="p{n}" beta="{b}"/>' for n, b in enumerate([-4, 1, 9])
        )
        + "</ParamMatrix>"
    )
    model = pmml(
        tmp_path, "GeneralRegressionModel", 'modelType="generalizedLinear" linkFunction="logit"', body
    )
    assert "".join(model.encode().predict([[-2.1, "u"], [1.9, "u"], [0, "v"]])) == "bab"
    assert list(model.bands([0.1], of="b", names=["low", "high"]).predict([[1, "u"], [1.5, "u"]])) == [
        "low",
        "high",
    ]
