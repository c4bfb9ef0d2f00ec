import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import veilml
from veilml.importers import load_model
from veilml_core.errors import InputError

ROWS, CODES = load_breast_cancer(return_X_y=True)
ROWS, LABELS = ROWS[:, :6], np.array(["malignant", "benign"])[CODES]
EDGES = [0.01, 0.05, 0.2, 0.5, 0.9]


def scaled(classifier):
    return make_pipeline(StandardScaler(), classifier)


def calibrated(classifier, method):
    return CalibratedClassifierCV(classifier, method=method, ensemble=False, cv=3)


@pytest.mark.parametrize("of", ["benign", "malignant"])
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianNB(),
        scaled(BernoulliNB()),
        scaled(LogisticRegression()),
        scaled(SGDClassifier("modified_huber", alpha=0.1, random_state=0)),
        calibrated(scaled(LinearSVC()), "sigmoid"),
        calibrated(scaled(LinearSVC()), "isotonic"),
        calibrated(GaussianNB(), "sigmoid"),
        FixedThresholdClassifier(scaled(LogisticRegression()), threshold=0.9),
    ],
    ids=lambda estimator: " ".join(str(estimator).split())[-50:],
)
def test_bands_are_the_digitized_probabilities(estimator, of, tmp_path, specification):
    probabilities = estimator.fit(ROWS, LABELS).predict_proba(ROWS)[:, list(estimator.classes_).index(of)]
    banded = load_model(estimator).bands(EDGES, of=of, names=range(6))
    clear = np.abs(probabilities[:, None] / EDGES - 1).min(axis=1) > 1e-3
    expected = np.digitize(probabilities, EDGES)
    banded.save(tmp_path / "model.json")
    specification(tmp_path / "model.json")
    for predictor in (banded, banded.encode(), load_model(tmp_path / "model.json").encode()):
        assert (predictor.predict(ROWS) == expected)[clear].all()
    assert clear.mean() > 0.9 and len(set(expected)) > 3
    assert banded.encode().agreement(ROWS).disagreements <= (~clear).sum()


def test_a_threshold_keeps_the_classes_and_their_order(path):
    estimator = scaled(LogisticRegression()).fit(ROWS, LABELS)
    for place, of in enumerate(estimator.classes_):
        model = load_model(estimator).threshold(0.1, of=of)
        assert model.classes == ("benign", "malignant")
        assert ((path(model).predict(ROWS) == of) == (estimator.predict_proba(ROWS)[:, place] >= 0.1)).all()


def test_a_probability_on_an_edge_is_in_the_higher_band(path):
    model = load_model(CategoricalNB().fit([[0], [0], [1], [1], [2], [2]], list("abaabb")))
    for of, expected in (("a", [1, 1, 0]), ("b", [1, 0, 1])):
        assert list(path(model.bands([0.5], of=of, names=[0, 1])).predict([[0], [1], [2]])) == expected


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_impossible_classes_fall_in_the_outer_bands():
    model = load_model(BernoulliNB(alpha=0).fit([[1, 0], [0, 1]], ["a", "b"])).bands(
        [1e-9, 0.4, 0.999], of="b"
    )
    for predictor in (model, model.encode()):
        assert list(predictor.predict([[1, 0], [0, 1], [1, 1]])) == ["band 1", "band 4", "band 3"]


def test_no_row_in_range_wraps_the_bands_scores():
    model = veilml.linear_model(
        "ab", [0, 0], numbers={"x": [0, 3]}, ranges={"x": (-1e3, 1e3)}, probabilistic=True
    )
    banded = model.bands(np.linspace(0.01, 0.99, 99), of="b", names=range(100)).encode()
    assert list(banded.predict([[-1000], [1000], [0.001]])) == [0, 99, 50]


def test_an_edge_that_no_row_reaches_and_a_falling_calibration():
    backwards = FrozenEstimator(scaled(LinearSVC()).fit(ROWS, np.where(CODES, "malignant", "benign")))
    estimator = CalibratedClassifierCV(backwards).fit(ROWS, LABELS)
    model = load_model(estimator)
    assert (model.encode().predict(ROWS) == estimator.predict(ROWS)).all()
    flat = load_model(calibrated(GaussianNB(), "sigmoid").fit(ROWS, LABELS)).bands(
        [1e-6, 1 - 1e-6], of="benign"
    )
    assert set(flat.encode().predict(ROWS)) == {"band 2"}


def test_nothing_shown_to_others_holds_the_edges():
    model = load_model(scaled(LogisticRegression()).fit(ROWS, LABELS))
    first, second = (model.bands(edges, of="malignant") for edges in ([0.05, 0.2], [0.06, 0.21]))
    assert first.schema.to_json() == second.schema.to_json()
    assert veilml.preview(first).extraction_rows == veilml.preview(model).extraction_rows // 2


@pytest.mark.parametrize(
    ("edges", "options", "named"),
    [
        ([0.2, 0.05], {}, "must rise"),
        ([5, 20], {}, "0.05"),
        ([0, 0.5, 1], {}, "leave out the ends"),
        ([], {}, "probability"),
        (["low"], {}, "probability"),
        ([np.nan], {}, "probability"),
        ([0.5], {"names": ["a", "b", "c"]}, "2 bands, and 3"),
        ([0.5], {"names": ["a", "a"]}, "twice"),
        ([0.5], {"of": "other"}, "'benign', 'malignant'"),
    ],
)
def test_bad_bands_are_named(edges, options, named):
    with pytest.raises(InputError, match=named):
        load_model(GaussianNB().fit(ROWS, LABELS)).bands(edges, **{"of": "benign"} | options)


def test_bands_need_two_classes_and_probabilities():
    with pytest.raises(InputError, match="two classes"):
        load_model(GaussianNB().fit(*load_iris(return_X_y=True))).threshold(0.1, of=0)
    with pytest.raises(InputError, match="CalibratedClassifierCV"):
        load_model(scaled(LinearSVC()).fit(ROWS, LABELS)).bands([0.1], of="benign")
