"""Inputs on which an import once gave other labels than its source, without a word."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, KBinsDiscretizer, MinMaxScaler, OneHotEncoder, StandardScaler

from tests.models.documents import densities, derived, document, load, number
from veilml.importers import load_model
from veilml.tables import open_table
from veilml_core.errors import InputError

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 2, 600)
DECIMALS = RANDOM.normal(0.3 + LABELS[:, None] / 9, 0.25, (600, 5)).round(1)


def objects(*values):
    return pd.DataFrame({"c": pd.Series(values, dtype=object)})


@pytest.mark.parametrize("strategy", ["constant", "most_frequent"])
def test_a_none_that_the_imputer_let_through_is_refused(strategy):
    estimator = make_pipeline(SimpleImputer(strategy=strategy), OneHotEncoder(), BernoulliNB())
    with pytest.raises(InputError, match=r"None and NaN.*fillna"):
        load_model(estimator.fit(objects(None, None, None, "u", "v"), list("aaabb")))


def test_the_check_gives_the_estimator_the_callers_own_rows():
    steps = SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"), BernoulliNB()
    estimator = make_pipeline(*steps).fit(objects(np.nan, np.nan, "u", "v", "w"), list("aabbb"))
    encoded, rows = load_model(estimator).encode(), objects(np.nan, None, "u")
    assert list(estimator.predict(rows)) == list("abb") and list(encoded.predict(rows)) == list("aab")
    assert encoded.agreement(rows).examples == (2,)


def bins(strategy):
    return KBinsDiscretizer(encode="ordinal", strategy=strategy, quantile_method="averaged_inverted_cdf")


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(
    "steps",
    [
        [BernoulliNB(binarize=0.3)],
        [Binarizer(threshold=0.7), BernoulliNB()],
        [StandardScaler(), bins("quantile"), CategoricalNB()],
        [StandardScaler(), bins("uniform"), CategoricalNB()],
        [MinMaxScaler(), bins("uniform"), CategoricalNB()],
        [MinMaxScaler(), BernoulliNB(binarize=0.5)],
        [SimpleImputer(strategy="median"), StandardScaler(), bins("quantile"), CategoricalNB()],
    ],
    ids=str,
)
def test_values_on_an_edge_in_either_precision(steps, kind):
    rows = DECIMALS.astype(kind)
    if isinstance(steps[0], SimpleImputer):
        rows[::3, ::2] = np.nan
    estimator = make_pipeline(*steps).fit(rows, LABELS)
    assert (load_model(estimator).encode().predict(rows) == estimator.predict(rows)).all()


def test_a_nan_that_fitting_never_met_turns_all_flags_off():
    rows = pd.DataFrame((DECIMALS * 4).astype(int).astype(str)).add_prefix("c").astype(object)
    estimator = make_pipeline(OneHotEncoder(handle_unknown="ignore"), BernoulliNB()).fit(rows, LABELS)
    rows = rows.mask(np.random.default_rng(1).random(rows.shape) < 0.4, np.nan)
    assert (load_model(estimator).encode().predict(rows) == estimator.predict(rows)).all()


def values_of(tmp_path, expression, rows):
    """The derived field's values, as told by a density whose classes differ by exactly that much."""
    model = load(
        tmp_path,
        document(number("x") + number("z"), densities("d", (-0.5, 1), (0.5, 1)), local=derived(expression)),
    )
    (batch,) = open_table([dict(zip("xz", row, strict=True)) for row in rows], columns=model.columns).batches(
        9
    )
    return [round(b - a, 6) or None for a, b in model.scores(model.read(batch, "error")).tolist()]


X, Z, TEN = '<FieldRef field="x"/>', '<FieldRef field="z"/>', "<Constant>10</Constant>"


@pytest.mark.parametrize(
    ("name", "both"), [("min", 4), ("max", 10), ("sum", 14), ("avg", 7), ("product", 40)]
)
def test_pmml_aggregates_ignore_missing_arguments(tmp_path, name, both):
    rows = [[10, 4], [10, None], [None, 10], [None, None]]
    assert values_of(tmp_path, f'<Apply function="{name}">{X}{Z}</Apply>', rows) == [both, 10, 10, None]
    assert values_of(tmp_path, f'<Apply function="{name}">{TEN}{Z}</Apply>', rows[:2]) == [both, 10]
    mapped = f'<Apply function="{name}" mapMissingTo="3">{X}{Z}</Apply>'
    assert values_of(tmp_path, mapped, rows) == [both, 3, 3, 3]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("", [10, None, None]),
        ('mapMissingTo="3"', [10, None, 3]),
        ('defaultValue="5"', [10, 5, 5]),
        ('mapMissingTo="3" defaultValue="5"', [10, 5, 3]),
    ],
)
def test_map_missing_to_is_for_arguments_and_the_default_for_results(tmp_path, attributes, expected):
    condition = f'<Apply function="greaterThan">{X}{TEN}</Apply>'
    expression = f'<Apply function="if" {attributes}>{condition}{TEN}</Apply>'
    assert values_of(tmp_path, expression, [[11, 0], [9, 0], [None, 0]]) == expected
