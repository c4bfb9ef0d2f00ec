"""Logistic regression, priors and dates."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from veilml.importers import load_model
from veilml.training import read_training_data, train
from veilml_core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::veilml.training.TrainingNote")


def csv(*lines):
    return io.BytesIO("\n".join(lines).encode())


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_logistic_regression_is_scikit_learns_on_standardised_numbers(load):
    frame = load(as_frame=True).frame
    rows = frame.drop(columns="target")
    reference = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, frame["target"])
    assert (train(frame, "target", kind="logistic").encode().predict(rows) == reference.predict(rows)).all()


def test_logistic_regression_on_categories_words_and_missing_numbers():
    random = np.random.default_rng(0)
    labels = np.arange(150) % 2
    words = np.array(["tea", "prize", "call"])[(random.random((150, 3)) * 2 + labels[:, None]).astype(int)]
    rows = pd.DataFrame(
        {"n": random.normal(labels), "c": words[:, 0], "t": list(map(" ".join, words[:, 1:]))}
    )
    steps = (StandardScaler(), ["n"]), (OneHotEncoder(), ["c"]), (CountVectorizer(), "t")
    reference = make_pipeline(make_column_transformer(*steps), LogisticRegression()).fit(rows, labels)
    encoded = train(rows.assign(y=labels), "y", kind="logistic", text="t").encode()
    assert (encoded.predict(rows) == reference.predict(rows)).all()
    assert (
        encoded.predict(rows.assign(n=np.nan)) == reference.predict(rows.assign(n=rows["n"].mean()))
    ).all()


@pytest.mark.parametrize("priors", [{0: 0.02, 1: 0.98}, {"0": 0.02}, [0.02, 0.98]])
def test_priors_replace_the_tables_shares(priors):
    frame = load_breast_cancer(as_frame=True).frame.iloc[:, [0, 1, -1]]
    rows = frame.drop(columns="target")
    reference = GaussianNB(priors=[0.02, 0.98]).fit(rows, frame["target"])
    assert (train(frame, "target", priors=priors).predict(rows) == reference.predict(rows)).all()


@pytest.mark.parametrize("kind", ["naive-bayes", "logistic"])
def test_priors_decide_where_the_columns_say_nothing(kind):
    frame = pd.DataFrame({"x": ["u"] * 10, "y": list("aaaaaaaabb")})
    model = train(frame, "y", kind=kind, priors={"b": 0.7}).bands([0.69, 0.71], of="b")
    assert list(model.predict([["u"]])) == ["band 2"]


@pytest.mark.parametrize("priors", [{"c": 0.5}, [0.5], [0.9, 0.9], {"a": 1}, "some", {"a": "x"}, [np.nan, 1]])
def test_bad_priors_name_the_classes(priors):
    with pytest.raises(InputError, match="'a', 'b'"):
        train(csv("x,y", "1,a", "2,b"), "y", priors=priors)


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="naive-bayes or logistic"):
        train(csv("x,y", "1,a", "2,b"), "y", kind="forest")


DAYS = [
    "2020-01-05,old",
    "2020-02-17,old",
    "2020-03-30,old",
    "2023-06-14,new",
    "2023-07-21,new",
    "2023-08-25,new",
]


@pytest.mark.parametrize("kind", ["naive-bayes", "logistic"])
def test_a_date_is_a_number_and_no_day_enters_the_schema(kind, tmp_path):
    data = read_training_data(csv("seen,y", *DAYS), "y", kind=kind)
    data.fit().save(tmp_path / "model.json")
    encoded = load_model(tmp_path / "model.json").encode()
    assert data.kinds == {"seen": "date"} and b"2020" not in encoded.schema.to_json()
    assert list(encoded.predict(csv("seen", "2020-06-01", "4 May 2023"))) == ["old", "new"]
    assert list(encoded.predict(pd.DataFrame({"seen": pd.to_datetime(["2019-12-24"])}))) == ["old"]
    assert list(encoded.predict(data.rows())) == list(data.labels)


def test_a_range_of_dates():
    model = train(csv("seen,y", *DAYS), "y", ranges={"seen": ("2000-01-01", "2030-01-01")})
    with pytest.raises(InputError, match="2000-01-01 to 2030-01-01"):
        model.encode().predict([["1999-12-31"]])


def test_dates_whose_day_and_month_could_be_swapped_say_so():
    with pytest.raises(InputError, match="day and month could be swapped"):
        train(csv("seen,y", "01/02/2020,a", "03/04/2023,b"), "y")


def test_money_and_percentages_are_numbers():
    data = read_training_data(
        csv("pay,rate,y", '"$1,200.50",5%,a', "$1100,6%,a", "$90,20%,b", "$80,22%,b"), "y"
    )
    assert data.kinds == {"pay": "number", "rate": "number"}
    assert list(data.fit().encode().predict(csv("pay,rate", '"$1,150",5.5%'))) == ["a"]
