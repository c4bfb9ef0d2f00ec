import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

from veilml import InputError, train
from veilml.training import TrainingNote, read_training_data


def read(content, label="y", **options):
    return read_training_data(io.StringIO(content), label, **options)


def column(values):
    return "x,y\n" + "".join(f"{value},{'ab'[row % 2]}\n" for row, value in enumerate(values))


def test_gaussian_fit_is_scikit_learns_in_any_units():
    frame = load_wine(as_frame=True).frame
    inputs = frame.drop(columns="target")
    reference = GaussianNB(var_smoothing=0).fit(inputs, frame.target)
    model = train(frame, label="target")
    assert np.allclose([feature.mean for feature in model.features], reference.theta_.T)
    assert np.allclose([feature.variance for feature in model.features], reference.var_.T)
    rescaled = frame.assign(proline=frame.proline * 1e9, hue=frame.hue * 1e-9)
    assert (train(rescaled, label="target").predict(rescaled) == reference.predict(inputs)).all()


def test_categorical_fit_is_scikit_learns():
    cells = np.random.default_rng(0).integers(3, size=(200, 3))
    reference = CategoricalNB().fit(cells[:, :2], cells[:, 2])
    model = train(cells, label=3, categorical=[1, 2])
    assert np.allclose([feature.logs.T for feature in model.features], reference.feature_log_prob_)
    assert np.allclose(model.log_priors, reference.class_log_prior_)


def test_text_fit_is_scikit_learns():
    frame = pd.DataFrame(
        {"m": ["WIN a prize, win!", "See you at tea", "NA", "", "tea prize"], "y": list("shhhs")}
    )
    vectorizer = CountVectorizer()
    reference = MultinomialNB().fit(vectorizer.fit_transform(frame.m), frame.y)
    with pytest.warns(TrainingNote, match="can read the vocabulary of 'm'"):
        [feature] = train(frame, label="y", text="m").features
    assert list(feature.input.vocabulary) == list(vectorizer.get_feature_names_out())
    assert np.allclose(feature.logs.T, reference.feature_log_prob_)
    capped = read_training_data(frame, "y", text="m", max_words=3)
    assert capped.fit().features[0].input.vocabulary == ("prize", "tea", "win")
    assert capped.fit([0, 2]).features[0].input.vocabulary == ("na", "prize", "win")


def test_missing_values_are_left_out_of_the_fit():
    number, category = read("n,c,y\n1,u,a\n3,?,a\n?,u,a\n8,v,b\n,,c\n").fit().features
    assert np.allclose(number.mean, [2, 8, 4])
    assert np.allclose(np.exp(category.logs), [[3 / 4, 1 / 3, 1 / 2], [1 / 4, 2 / 3, 1 / 2]])


def test_constant_and_empty_columns_change_nothing():
    data = read("x,same,none,y\n2,0.1,,a\n2,0.1,?,a\n2,0.1,,a\n4,0.1,,b\n4,0.1,,b\n")
    assert data.notes == ["Column 'none' has no values and is left out."]
    for model in data.fit(), data.fit().encode():
        assert model.predict([[4, 0.3], [2, 0.1]]).tolist() == ["b", "a"]


def test_labels_keep_their_type_and_are_sorted():
    assert read("x,y\n1,10\n2,-1\n3,2.0\n").fit().classes == (-1, 2, 10)
    assert read("x,y\n1,10\n2,02\n").fit().classes == ("02", "10")
    for labels in [2, 1], ["2", "1"], [True, False], [1.5, 0.5]:
        classes = train(pd.DataFrame({"x": [0, 1], "y": labels}), label="y").classes
        assert list(map(repr, classes)) == list(map(repr, sorted(labels)))


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["red", "RED", " red ", "Red", "red.", "blue"], ("blue", "red")),
        (["Y", "Y", "y", "No", "No", "NO"], ("No", "Y")),
        (["C_M", "C_m", "AbM", "Abm", "AA", "Aa"], ("AA", "Aa", "AbM", "Abm", "C_M", "C_m")),
        (["1", "2", "3", "more"] * 2, ("1", "2", "3", "more")),
        (["None", "NA", "?", "Na"], ("Na", "None")),
    ],
)
def test_categories(cells, categories):
    model = read(column(cells)).fit()
    assert model.features[0].input.values == categories
    assert len(model.predict(io.StringIO(column(cells)))) == len(cells)


def test_a_spelling_of_missing_can_be_a_category():
    model = read(column(["EU", "NA", "EU", "NA"]), as_category="NA").fit()
    assert model.predict(["NA", "EU"]).tolist() == ["b", "a"]


def test_a_frame_declares_its_categories():
    frame = pd.DataFrame({"code": pd.Categorical([1, 2]), "flag": [True, False], "n": [1, 2], "y": [0, 1]})
    assert read_training_data(frame, "y").kinds == {"code": "category", "flag": "category", "n": "number"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            column([1.5, 2.5, "high", 3.5, "low"]),
            {},
            "(?s)'high' is not a number.*'low'.*--categorical",
        ),
        (column([1, 2, 3] * 20 + ["x", "x"]), {}, "Line 62 .* 'x' is not a number"),
        (column(["5%", "$7"]), {}, "Line 3 .* is not in %"),
        (column(f"patient-{n}" for n in range(30)), {}, "looks like an id or free text.*--ignore"),
        ("x,y\n" + "".join(f"1,{n % 25}.5\n" for n in range(60)), {}, "looks like a measurement"),
        ("x,y\nu,a\nx,y\nv,b\n", {}, "Line 3 .* repeats the header"),
        ("x,x,y\n1,2,a\n", {}, "both named 'x'"),
        ("x,y\n", {}, "no rows"),
        ("x,y\n1,?\n", {}, "no labels"),
        ("x,z\n1,a\n", {}, "no column 'y'"),
        ("5.1,3.5,y0\n4.9,3,y1\n", {}, "--no-header"),
        (column([1, 2]), {"ignore": "x"}, "no column to learn from"),
        (column([1, 2]), {"ignore": "typo"}, "no column 'typo'"),
        (column([1, 2]), {"ignore": "y"}, "both --label and --ignore"),
        (column([1, 20]), {"ranges": {"x": (0, 10)}}, "Line 3 .* outside the range 0 to 10"),
        (column([1, 2]), {"max_words": 5}, "--text"),
    ],
)
def test_a_fault_is_named(content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_notes():
    data = read("Title\n,patient_id,y\n0,5,a\n\n1,6,\n2,7,b\n")
    assert data.labels.tolist() == ["a", "b"]
    assert data.notes == [
        "1 row has no label and is left out: line 5.",
        "Column 'column1' has no name and is left out.",
        "Column 'patient_id' looks like an id. If it is one, leave it out with --ignore.",
    ]


def test_numbers_can_be_column_names():
    assert list(read("400,450,500,y\n1,2,3,a\n").kinds) == ["400", "450", "500"]


def test_a_fold_accepts_every_held_out_row():
    data = read("n,c,y\n0,u,a\n0.1,u,a\n1,v,b\n1.1,v,b\n1e6,new,c\n")
    model = data.fit([0, 1, 2, 3])
    assert model.classes == ("a", "b")
    assert model.encode().predict(data.rows([2, 0, 4])).tolist()[:2] == ["b", "a"]


BACH = {"ignore": ["choral_id", "event_number"], "categorical": "meter"}


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize(
    ("file", "label", "options", "accuracy"),
    [
        ("iris.csv", "class", {}, 0.9533),
        ("wine.csv", "class", {}, 0.9719),
        ("nursery.csv", "class", {}, 0.9024),
        ("audiology.csv", "class", {}, 0.7172),
        ("bach_choral_harmony.csv", "chord_label", BACH, 0.7086),
    ],
)
def test_accuracy_is_scikit_learns(shared, file, label, options, accuracy):
    data = read_training_data(shared / "data" / file, label, **options)
    folds = StratifiedKFold(10, shuffle=True, random_state=0).split(data.labels, data.labels)
    scores = [np.mean(data.fit(seen).predict(data.rows(held)) == data.labels[held]) for seen, held in folds]
    assert np.mean(scores) == pytest.approx(accuracy, abs=1e-4)


@pytest.mark.parametrize(
    ("file", "label", "ignore", "header", "rows"),
    [("bank.csv", "y", (), True, 4521), ("breast-cancer-wisconsin.data", 11, 1, False, 699)],
)
def test_files_as_published_train_and_classify(shared, stack, file, label, ignore, header, rows):
    path = shared / "data" / "as-published" / file
    data = read_training_data(path, label, ignore=ignore, header=header)
    model, owner = data.fit(), stack.register(f"publisher{rows}")
    token = owner.publish(model, name="published")
    with owner.classifier(token) as classifier:
        labels = classifier.predict(path, header=header)
    assert len(labels) == rows
    assert np.mean(labels == model.predict(path, header=header)) >= 0.999
    assert np.mean(labels == data.labels) > 0.85


def test_accents_saved_as_separate_characters_give_the_same_words():
    frame = pd.DataFrame({"m": ["caf\u00e9", "cafe", "cafe"], "y": ["french", "english", "english"]})
    model = train(pd.concat([frame] * 5), label="y", text="m")
    assert model.predict(["cafe\u0301", "caf\u00e9", "cafe"]).tolist() == ["french", "french", "english"]
