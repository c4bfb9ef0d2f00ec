"""Small inputs that broke similar tools, each in the clear, in integers and encrypted."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB

import veilml
from tests.models import documents
from veilml.importers import load_model
from veilml.model import Model
from veilml.model.features import Lookup, log
from veilml.schema.choices import Category
from veilml_core.errors import InputError


def csv(text):
    return io.BytesIO(text.replace(" ", "\n").encode())


def train(text):
    return veilml.train(csv(text), label="y")


def test_an_unseen_category_is_an_error_or_on_request_missing(path):
    model = path(train("colour,y red,a blue,b blue,b"))
    with pytest.raises(InputError, match=r"(?i)line 3.*colour.*green.*(red.*blue|blue.*red)"):
        model.predict(csv("colour red green"))
    assert list(model.predict(csv("colour red green"), unknown="missing")) == ["a", "b"]


def test_codes_do_not_come_from_the_query(path):
    model = path(train("ground,y wet,no wet,no dry,yes dry,yes dry,yes"))
    assert list(model.predict(csv("ground wet"))) == ["no"]


def test_columns_match_by_name_and_an_absent_one_is_an_error(path):
    model = path(train("p,q,y 0,10,a 1,11,a 10,0,b 11,1,b"))
    assert list(model.predict(csv("q,extra,p 10,7,0"))) == ["a"]
    for rows in ("a,b 1,2", "p,b 1,2"):
        with pytest.raises(InputError, match=r"'p'.*'q'"):
            model.predict(csv(rows))


def test_a_missing_value_is_left_out(path):
    model = path(train("p,q,y 0,0,a 1,1,a 10,10,b 11,11,b"))
    assert list(model.predict(csv("p,q ?,10 ,10 0,NA"))) == ["b", "b", "a"]


@pytest.mark.parametrize("fit", ["train", "sklearn"])
def test_zero_variance_does_not_wrap_and_its_midpoint_is_a_tie(path, fit):
    if fit == "train":
        model = train("x,y 2,a 2,a 4,b 4,b")
    else:
        model = load_model(GaussianNB().fit([[2], [2], [4], [4]], list("aabb")))
    assert documents.labels(path(model), 4, 2, 3, 3.001, 9, -9) == "baabba"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_zero_probability(path):
    model = path(load_model(BernoulliNB(alpha=0).fit([[1, 0], [0, 1]], ["a", "b"])))
    # The last two rows are impossible in both classes, and equally so.
    assert list(model.predict([[0, 1], [1, 0], [1, 1], [0, 0]])) == ["b", "a", "a", "a"]


def test_among_impossible_classes_the_fewest_zero_factors_win(path):
    rules_out = {"p": [0, 1e-300], "q": [0, 1e-300], "r": [1, 0]}
    features = [Lookup(Category(name, ("x",)), log([line])) for name, line in rules_out.items()]
    model = path(Model(["a", "b"], log([0.999, 0.001]), features))
    assert list(model.predict([["x", "x", "x"], ["x", None, "x"], ["x", None, None]])) == ["b", "a", "b"]


def test_many_features_neither_underflow_nor_wrap(path):
    line = log([[0.25, 0.5], [0.75, 0.5]])
    features = [Lookup(Category(f"f{n}", (1, 0)), line) for n in range(2000)]
    model = path(Model(["a", "b"], log([0.5, 0.5]), features))
    assert list(model.predict(np.array([[1] * 2000, [0] * 2000]))) == ["b", "a"]


def test_a_tie_goes_to_the_first_class(path):
    model = train("f,y x,b x,a")
    assert set(path(model).predict([["x"]] * 40)) == {model.classes[0]}


def test_a_tie_in_another_order_of_terms_is_still_a_tie(path):
    shares = [0.1, 0.7, 0.3]
    features = [Lookup(Category(f"f{n}", ("x",)), log([np.roll(shares, n)])) for n in range(3)]
    assert list(path(Model("zyx", log([1, 1, 1]), features)).predict([["x"] * 3])) == ["z"]


def test_priors_decide_when_a_feature_says_nothing(path, tmp_path):
    inputs = documents.pairs("x", {"u": (0.5, 4.5), "v": (0.5, 4.5)})
    model = documents.load(tmp_path, documents.document(documents.category("uv"), inputs, priors=(1, 9)))
    assert documents.labels(path(model), "u", "v") == "bb"


def test_a_value_outside_the_range_is_never_clipped(path):
    source = train("x,y 0,a 0.2,a 0.1,a 0.5,b 1,b 0.8,b")
    model = path(source)
    if model is source:
        assert list(model.predict(csv("x 0 1e6"))) == ["a", "b"]
    else:
        with pytest.raises(InputError, match=r"(?i)line 3.*'x'.*range, -100 to 100"):
            model.predict(csv("x 0 1e6"))
        with pytest.raises(InputError, match="range"):
            model.predict([[1e6]])


def test_numpy_scalars_are_python_numbers(path):
    rows = [[np.int64(0), np.float32(1)], [np.int64(1), np.float32(0)]]
    model = load_model(CategoricalNB().fit(rows, [np.int64(7), np.int64(9)]))
    assert model.classes == (7, 9)
    predictor = path(model)
    for form in (rows, np.array(rows, np.float32), pd.DataFrame(rows, columns=["x0", "x1"])):
        assert predictor.predict(form).tolist() == [7, 9]
