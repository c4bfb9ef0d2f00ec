import itertools
import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.naive_bayes import ComplementNB, GaussianNB

from veilml.importers import load_model
from veilml.model import Model
from veilml.model.features import Gaussian, LinearCounts, Lookup, log
from veilml.schema import Schema
from veilml.schema.choices import Category
from veilml.schema.counts import Counts
from veilml.schema.reals import Number, Precision, RealEncoder
from veilml.schema.source import Source
from veilml.tables import open_table
from veilml_core.errors import InputError

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 3, 5000)
OVERLAPPING = RANDOM.normal(LABELS[:, None] / 2, 1 + LABELS[:, None] / 5, (5000, 3))


def categorical(features, classes, seed=0):
    shares = np.random.default_rng(seed).dirichlet(np.ones(4), (features, classes))
    lookups = [Lookup(Category(f"f{n}", tuple("wxyz")), log(line.T)) for n, line in enumerate(shares)]
    return Model(range(classes), np.zeros(classes), lookups)


def encode(schema, rows):
    (batch,) = open_table(rows, columns=schema.columns).batches(1 << 20)
    return schema.encode(batch)


def exact_scores(encoded, rows):
    """Scores over the integers, from the table's signed values, by the definition in Shape."""
    shape, table = encoded.schema.shape, encoded.table
    starts = np.cumsum([0, *(entries - 1 for entries in shape.choices)])
    for choices, numbers in zip(rows.choices.tolist(), rows.numbers.tolist(), strict=True):
        total = table[0] + sum(table[start + n] for start, n in zip(starts, choices, strict=False) if n)
        total = total + sum(n * line for n, line in zip(numbers, table[starts[-1] + 1 :], strict=True))
        half = 1 << shape.width - 1
        yield [0, *((total + half) % (2 * half) - half)]


@pytest.mark.parametrize(("features", "classes", "width"), [(4, 3, 22), (8, 5, 22), (69, 24, 27)])
def test_categorical_models_are_narrow_and_accurate(features, classes, width):
    model = categorical(features, classes)
    assert model.schema.shape.width == width
    rows = np.random.default_rng(1).choice(list("wxyz"), (10_000, features)).astype(object)
    assert model.encode().agreement(rows).disagreements <= 2


def test_the_schema_does_not_depend_on_the_probabilities():
    assert categorical(8, 5, seed=1).schema.to_json() == categorical(8, 5, seed=2).schema.to_json()


def test_near_ties_beside_a_huge_term_make_a_model_wider():
    lines = [[[0, -700], [0, 1e-5]], [[0, -2e-5], [1e-6, 0]]]
    features = [Lookup(Category(f"f{n}", ("u", "v")), np.array(logs)) for n, logs in enumerate(lines)]
    model = Model("ab", [0, 0], features)
    assert model.schema.shape.width == 27  # where two features would otherwise take 22
    assert list(model.encode().predict([["v", "u"], ["v", "v"]])) == ["a", "b"]


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([1e-6, 1, 1e6]), st.booleans())
def test_no_corner_of_the_ranges_wraps(seed, classes, unit, zeros):
    random = np.random.default_rng(seed)

    def logs(lines):
        return log(random.random((lines, classes)) ** 4 * (random.random((lines, classes)) > 0.3 * zeros))

    def gaussian(name):
        deviation = unit * 10 ** random.uniform(-3 * (seed % 2), 0, classes)
        return Gaussian(Source(name), random.normal(0, unit, classes), deviation**2, missing=logs(1)[0])

    features = [
        gaussian("p"),
        LinearCounts(Counts(("m", "n"), 255), logs(2)),
        Lookup(Category("c", (1, 2)), logs(2)),
    ]
    model = Model(range(classes), logs(1)[0], [*features, gaussian("q")])
    encoded, schema = model.encode(), model.schema
    corners = [[*(field.range or field.categories), None] for field in schema.inputs]
    cells = [list(row) for row in itertools.product(*corners)]
    rows = encode(schema, cells)
    assert (rows.numbers < 2 ** np.array(schema.shape.numbers)).all()
    scores = list(exact_scores(encoded, rows))
    assert all(max(row) - min(row) < 1 << schema.shape.width - 1 for row in scores)
    assert [row.index(max(row)) for row in scores] == encoded.winners(rows).tolist()
    assert encoded.predict(cells).tolist() == model.predict(cells).tolist()


PRECISIONS = [(24, 32, 32), (28, 40, 16), (32, 62, 16), (48, 94, 16), (48, 94, 24), (40, 0, 20), (9, 16, 32)]


@given(st.lists(st.sampled_from(PRECISIONS), min_size=1, max_size=4), st.data())
def test_limbs_hold_the_position_and_its_square(precisions, data):
    inputs, positions = [], []
    for bits, *rest in precisions:
        end = (1 << bits - 1) - 2
        inputs.append(Number(Source("x"), -end, end, Precision(bits, *rest), whole=True))
        positions.append(data.draw(st.integers(-end, end) | st.sampled_from([-end, end])))
    numbers = iter(RealEncoder(inputs).numbers(np.array(positions, float)[:, None])[0].tolist())
    for number, position in zip(inputs, positions, strict=True):
        precision = number.precision
        assert next(numbers) == 1
        linear, square = (
            sum(next(numbers) << start for start, _ in precision.limbs(bits))
            for bits in (precision.bits, precision.square_bits)
        )
        assert linear == position + (1 << precision.bits - 1)
        assert square == position**2 + (1 << precision.dropped) // 2 >> precision.dropped


@pytest.mark.parametrize(
    "rows",
    [
        OVERLAPPING,
        OVERLAPPING * 1e-30,
        OVERLAPPING * 1e30,
        OVERLAPPING * [1e-6, 1, 1e9],
        OVERLAPPING * 60 + 1.7e9,
        OVERLAPPING * 6e10 + 1.7e18,
        np.c_[OVERLAPPING, np.full(5000, 0.1)],
        np.c_[OVERLAPPING, np.where(LABELS == 0, 0.1, 0.3)],
        np.c_[OVERLAPPING, np.where(LABELS == 0, OVERLAPPING[:, 0], 0.3)],
    ],
    ids=[
        "plain",
        "tiny",
        "huge",
        "mixed",
        "seconds",
        "nanoseconds",
        "constant",
        "constant by class",
        "spike",
    ],
)
def test_units_offsets_and_constants(rows):
    agreement = load_model(GaussianNB().fit(rows, LABELS)).encode().agreement(rows)
    assert agreement.disagreements <= 1


def test_fractional_counts_in_tiny_units():
    rows = np.abs(OVERLAPPING * [1, 2, 3]) * 1e-4
    assert load_model(ComplementNB().fit(rows, LABELS)).encode().agreement(rows).disagreements <= 1


def test_a_spread_beyond_any_grid_is_refused_until_a_range_is_declared():
    rows = OVERLAPPING + 1e14
    model = Model("abc", [0, 0, 0], [Gaussian(Source("x"), 1e14 + np.arange(3.0), np.ones(3))])
    with pytest.raises(InputError, match="ranges"):
        model.encode()
    declared = load_model(model, ranges={"x": (1e14 - 100, 1e14 + 100)})
    assert declared.encode().agreement(rows[:, :1]).disagreements == 0


@pytest.mark.parametrize("ranges", [{"x9": (0, 1)}, {"x0": (1, 1)}, {"x0": (0, math.inf)}, {"x0": 3}])
def test_a_bad_declared_range_is_refused(ranges):
    with pytest.raises(InputError, match="range"):
        load_model(GaussianNB().fit(*load_iris(return_X_y=True)), ranges=ranges)


MIXED = Model(
    ["apple", "plum"],
    log([0.7, 0.3]),
    [
        Lookup(Category("colour", ("red", "blue")), log([[0.9, 0.4], [0.1, 0.6]])),
        Gaussian(Source("grams"), np.array([150.0, 60]), np.array([900.0, 100]), range=(-1e4, 1e4)),
    ],
)


def test_the_documented_example():
    rows = encode(MIXED.schema, [["blue", 150.3]])
    assert (rows.choices.tolist(), rows.numbers.tolist()) == ([[2]], [[1, 8465562, 361445]])


@given(
    st.sampled_from(["red", " BLUE", "?", None, math.nan, "green", 3, ["red"]]),
    st.floats() | st.integers() | st.sampled_from([None, "7", True, 1e4, 10**400]),
)
def test_the_quick_path_gives_the_same_rows_or_stands_aside(colour, grams):
    quick = MIXED.schema.encode_plain([[colour, grams]])
    if quick is not None:
        careful = encode(MIXED.schema, [[colour, grams]])
        assert (quick.choices == careful.choices).all() and (quick.numbers == careful.numbers).all()
    else:
        assert not (colour == "red" and type(grams) is float and abs(grams) <= 1e4)


def test_a_user_needs_no_heavy_package():
    code = (
        "import sys; from veilml.schema import Schema; "
        "assert Schema.from_json(sys.argv[1].encode()).encode_plain([['red', 1]]); "
        "assert not {'pandas', 'sklearn', 'scipy', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, MIXED.schema.to_json()], check=True)


def test_no_repr_shows_a_parameter():
    shown = repr([MIXED, MIXED.features, MIXED.encode(), Schema.from_json(MIXED.schema.to_json())])
    assert not any(secret in shown for secret in ("150", "900", "array"))
    assert json.loads(MIXED.schema.to_json())["features"][1].keys() == {
        "kind",
        "column",
        "range",
        *vars(Precision(24)),
    }


@pytest.mark.parametrize(("load", "width"), [(load_wine, 52), (load_breast_cancer, 57), (load_digits, 57)])
def test_public_tables_are_narrow_and_take_three_lines_for_a_column(load, width):
    rows, labels = load(return_X_y=True)
    encoded = load_model(GaussianNB().fit(rows[::2], labels[::2])).encode()
    assert encoded.schema.shape.width <= width and encoded.schema.shape.lines == 1 + 3 * rows.shape[1]
    assert encoded.agreement(rows).disagreements == 0


def test_rows_that_every_class_rules_out_are_ranked_as_in_scikit_learn():
    rows, labels = load_digits(return_X_y=True)
    estimator = GaussianNB().fit(rows, labels)
    stray = np.random.default_rng(0).integers(1, 17, rows.shape) * (
        np.random.default_rng(1).random(rows.shape) < 0.05
    )
    assert load_model(estimator).encode().agreement(np.maximum(rows, stray)).disagreements <= 1


def test_only_a_model_that_needs_it_insists_on_whole_numbers():
    flag = (LABELS == 0) & (OVERLAPPING[:, 0] > 1)
    rows = np.c_[OVERLAPPING[:, 1:], flag, (OVERLAPPING[:, 0] * 9).round()]
    estimator = GaussianNB().fit(rows, LABELS)
    encoded, halves = load_model(estimator).encode(), rows + np.array([0, 0, 0.5, 0])
    assert encoded.schema.shape.width <= 64 and encoded.agreement(rows).disagreements <= 1
    with pytest.raises(InputError, match=r"(?s)'x2'.*not a whole number.*fractional"):
        encoded.predict(halves)
    assert encoded.schema.encode_plain(halves[:1]) is None
    for model in (load_model(estimator, fractional=True), load_model(estimator, rows=halves)):
        assert model.encode().agreement(halves).disagreements <= 1
    assert not any(f.whole for f in load_model(GaussianNB().fit(rows[:, [0, 3]], LABELS)).schema.features)
