import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, poisson

from tests.models.documents import category, densities, derived, document, labels, load, number, pairs
from veilml.importers import load_model
from veilml_core.errors import InputError

FOLDERS = [
    "dmg_insurance",
    "r_e1071_audit_2013",
    "r_e1071_iris_2013",
    "r_e1071_pima",
    "sklearn2pmml_cancer_missing",
    "sklearn2pmml_wine_bins",
]
X = '<FieldRef field="x"/>'
U_OR_V = pairs("x", {"u": (9, 1), "v": (1, 9)})
ZERO_OR_TEN = densities("x", (0, 1), (10, 1))
DERIVED_ZERO_OR_TEN = densities("d", (0, 1), (10, 1))


def apply(function, *operands, attributes=""):
    parts = "".join(o if str(o).startswith("<") else f"<Constant>{o}</Constant>" for o in operands)
    return f'<Apply function="{function}" {attributes}>{parts}</Apply>'


def both(model, *cells):
    assert labels(model.encode(), *cells) == labels(model, *cells)
    return labels(model, *cells)


@pytest.mark.parametrize("name", FOLDERS)
def test_files_from_other_tools_give_their_labels(path, shared, name):
    folder = shared / "pmml" / name
    expected = pd.read_csv(folder / "expected.csv", dtype=str).iloc[:, 0].tolist()
    assert (
        path(load_model(folder / "model.pmml")).predict(folder / "input.csv").astype(str).tolist() == expected
    )


@pytest.mark.parametrize("name", FOLDERS)
def test_the_probabilities_are_the_other_tools_too(shared, name, tmp_path):
    folder = shared / "pmml" / name
    load_model(folder / "model.pmml").save(tmp_path / "copy.json")
    model = load_model(tmp_path / "copy.json")
    (batch,) = model.batches(folder / "input.csv")
    odds = np.exp(model.scores([feature.read(batch, "error") for feature in model.features]))
    expected = pd.read_csv(folder / "expected.csv").filter(regex="^[Pp]robability").to_numpy()
    assert odds / odds.sum(axis=1, keepdims=True) == pytest.approx(expected, abs=1e-6)


def test_a_column_of_the_tools_predictions_can_be_the_reference(tmp_path):
    model = load(tmp_path, document(category("uv"), U_OR_V))
    rows = pd.DataFrame({"x": list("uvv"), "said": list("aba")})
    agreement = model.encode().agreement(rows, predictions="said")
    assert (agreement.rows, agreement.disagreements, agreement.examples) == (3, 1, (3,))


def test_the_threshold_floors_densities_unless_overridden_or_in_rs_old_form(tmp_path):
    text = document(number(), ZERO_OR_TEN, threshold=0.001, priors=(2, 1))
    assert both(load(tmp_path, text), 0, 10, 20, 1e9, None) == "abaaa"
    assert both(load(tmp_path, text, density_floor=0), 0, 10, 20) == "abb"
    old = document(number(), f"<Extension>{ZERO_OR_TEN}</Extension>", threshold=0.001, priors=(2, 1))
    assert both(load(tmp_path, old), 20) == "b"
    assert both(load(tmp_path, old, density_floor=0.001), 20) == "a"


@pytest.mark.parametrize("threshold", [0, 0.001])
def test_poisson_inputs(path, tmp_path, threshold):
    model = load(tmp_path, document(number(), densities("x", 2.5, 9), threshold=threshold, priors=(3, 2)))
    counts = np.arange(60)
    scores = np.maximum(poisson.pmf(counts[:, None], [2.5, 9]), threshold) * [3, 2]
    assert labels(path(model), *counts) == "".join("ab"[k] for k in scores.argmax(axis=1))


def test_a_zero_count_takes_the_threshold_and_a_small_share_does_not(tmp_path):
    inputs = pairs("x", {"u": (0, 0.5), "v": (0, 5), "w": (10, 994.5)})
    assert both(load(tmp_path, document(category("uvw"), inputs, threshold=0.001)), "u", "v") == "ab"


def test_values_are_typed(tmp_path):
    text = document(category(["1", "2"], data_type="double"), pairs("x", {"1.0": (9, 1), "2.00": (1, 9)}))
    assert both(load(tmp_path, text), 1, "1.0", 2.0, "2") == "aabb"


@pytest.mark.parametrize(
    ("mining", "expected"),
    [
        ('invalidValueTreatment="asIs" missingValueReplacement="v"', "ab"),
        ('invalidValueTreatment="asMissing" missingValueReplacement="v"', "bb"),
        ('invalidValueTreatment="asValue" invalidValueReplacement="v"', "ba"),
    ],
)
def test_invalid_and_missing_categories(tmp_path, mining, expected):
    assert both(load(tmp_path, document(category("uv"), U_OR_V, mining=mining)), "w", None) == expected


@pytest.mark.parametrize("field", [category("uv"), category("")])
def test_an_invalid_category_is_an_error_by_default(tmp_path, field):
    with pytest.raises(InputError, match="'w'"):
        labels(load(tmp_path, document(field, U_OR_V)), "w")


INTERVAL = '<Interval closure="closedClosed" leftMargin="-1.234" rightMargin="11"/>'


@pytest.mark.parametrize(
    ("inner", "mining", "expected"),
    [
        ('<Value value="12" property="missing"/>', "", "baaa"),
        ("", 'missingValueReplacement="9.876"', "bbab"),
        (INTERVAL, 'invalidValueTreatment="asMissing"', "baaa"),
        (INTERVAL, 'invalidValueTreatment="asValue" invalidValueReplacement="9"', "bbba"),
        ("", 'outliers="asExtremeValues" highValue="4"', "aaaa"),
        ("", 'outliers="asMissingValues" lowValue="0" missingValueReplacement="9.876"', "bbbb"),
    ],
)
def test_invalid_missing_and_outlying_numbers(tmp_path, inner, mining, expected):
    model = load(tmp_path, document(number(inner=inner), ZERO_OR_TEN, mining=mining))
    assert both(model, 11, 12, -5, None) == expected
    assert b"9.876" not in model.schema.to_json()


def test_the_training_extremes_of_a_field_stay_private(tmp_path):
    model = load(tmp_path, document(number(inner=INTERVAL), ZERO_OR_TEN))
    assert b"1.234" not in model.schema.to_json()
    assert model.schema.inputs[0].range == (-10, 100) and model.schema.encode_plain([[101]]) is None
    for predictor in (model, model.encode()):
        with pytest.raises(InputError, match="-10 to 100"):
            labels(predictor, 101)


def test_infinite_margins_and_an_untyped_constant(tmp_path):
    bins = "".join(
        f'<DiscretizeBin binValue="{name}"><Interval closure="openClosed" leftMargin="{low}" '
        f'rightMargin="{high}"/></DiscretizeBin>'
        for name, low, high in [("1", "-Inf", 3), ("2", 3, "INF")]
    )
    test = apply("equal", f'<Discretize field="x">{bins}</Discretize>', 2)
    inputs = pairs("d", {"false": (9, 1), "true": (1, 9)})
    model = load(tmp_path, document(number(), inputs, local=derived(test, data_type="boolean")))
    assert both(model, -1e300, 3, 1e300) == "aab"


def test_discretize_keeps_each_closure_its_default_and_its_gaps(tmp_path):
    bins = (
        '<DiscretizeBin binValue="v"><Interval closure="openClosed" leftMargin="0" rightMargin="1"/>'
        '</DiscretizeBin><DiscretizeBin binValue="u"><Interval closure="closedOpen" leftMargin="1" '
        'rightMargin="2"/></DiscretizeBin>'
    )
    for attribute, expected in [("", "abaaa"), ('defaultValue="v"', "bbaba"), ('mapMissingTo="v"', "abaab")]:
        local = derived(f'<Discretize field="x" {attribute}>{bins}</Discretize>', data_type="string")
        model = load(tmp_path, document(number(), pairs("x", {"u": (9, 1), "v": (1, 9)}, local)))
        assert both(model, 0, 1, 1.5, 2, None) == expected


LINE = '<LinearNorm orig="1.2345" norm="0"/><LinearNorm orig="3.2345" norm="10"/>'


@pytest.mark.parametrize(
    ("expression", "function", "is_private"),
    [
        (f'<NormContinuous field="x">{LINE}</NormContinuous>', lambda x: (x - 1.2345) * 5, True),
        (apply("/", apply("-", 9.2345, X), 1.2345), lambda x: (9.2345 - x) / 1.2345, True),
        (apply("if", apply("isMissing", X), 1.2345, X), lambda x: x, True),
        (apply("*", apply("+", apply("ln", X), 1.2345), 2), lambda x: 2 * (np.log(x) + 1.2345), True),
        (apply("if", apply("greaterThan", X, 3), 0, apply("pow", X, 2)), lambda x: (x <= 3) * x**2, False),
        (
            f'<NormContinuous field="x">{LINE}<LinearNorm orig="9" norm="0"/></NormContinuous>',
            lambda x: np.interp(x, [1.2345, 3.2345, 9], [0, 10, 0]),
            False,
        ),
    ],
)
@pytest.mark.parametrize("threshold", [0, 0.01])
def test_derived_numbers(tmp_path, expression, function, is_private, threshold):
    text = document(
        number(), DERIVED_ZERO_OR_TEN, local=derived(expression), threshold=threshold, priors=(3, 2)
    )
    model, cells = load(tmp_path, text), np.arange(1.3, 9, 0.37)
    scores = np.maximum(norm.pdf(function(cells)[:, None], [0, 10]), threshold) * [3, 2]
    assert both(model, *cells) == "".join("ab"[k] for k in scores.argmax(axis=1))
    if is_private:
        assert b"2345" not in model.schema.to_json()
    else:
        assert "formula" in model.schema.describe()[1]


def test_a_formula_of_two_columns_and_its_undefined_values(path, tmp_path):
    ratio = derived(apply("/", X, '<FieldRef field="z"/>'))
    model = path(load(tmp_path, document(number() + number("z"), DERIVED_ZERO_OR_TEN, local=ratio)))
    assert list(model.predict([[20, 2], [20, 20], [20, None]])) == ["b", "a", "a"]
    with pytest.raises(InputError, match="undefined"):
        model.predict([[1, 0]])


def test_map_values_and_norm_discrete(tmp_path):
    rows = "<row><i>p</i><o>u</o></row><row><i>q</i><o>v</o></row>"
    mapping = (
        '<MapValues outputColumn="o" defaultValue="v"><FieldColumnPair field="x" column="i"/>'
        f"<InlineTable>{rows}</InlineTable></MapValues>"
    )
    inputs = pairs("d", {"u": (9, 1), "v": (1, 9)})
    for field in (category("pqr"), category("")):
        model = load(tmp_path, document(field, inputs, local=derived(mapping, data_type="string")))
        assert both(model, "p", "q", "r", None) == "abba"
        flag = derived('<NormDiscrete field="x" value="q" mapMissingTo="1"/>')
        model = load(tmp_path, document(field, densities("d", (0, 1), (1, 1)), local=flag))
        assert both(model, "p", "q", "r", None) == "abab"


def test_a_comparison_as_a_category(tmp_path):
    inputs = pairs("d", {"false": (9, 1), "true": (1, 9)})
    local = derived(apply("greaterOrEqual", X, 3), data_type="boolean")
    assert both(load(tmp_path, document(number(), inputs, local=local)), 2.9, 3) == "ab"


def test_sparks_regression_form(tmp_path):
    text = document(number(data_type="integer") + category("uv", "z"), "")
    head, mining = text.split("<NaiveBayesModel")[0], text.split("MiningSchema>")[1]
    cards = "".join(
        f'<RegressionTable intercept="{bias}" targetCategory="{name}"><NumericPredictor name="x" '
        f'coefficient="{x}"/><CategoricalPredictor name="z" value="v" coefficient="{v}"/></RegressionTable>'
        for name, bias, x, v in [("a", -0.1, -2, -1), ("b", -2.4, -1, -4)]
    )
    model = load(
        tmp_path,
        f'{head}<RegressionModel functionName="classification" normalizationMethod="softmax">'
        f"<MiningSchema>{mining}MiningSchema>{cards}</RegressionModel></PMML>",
    )
    assert "".join(model.encode().predict([[2, "u"], [3, "u"], [5, "v"], [6, "v"]])) == "abab"


GOOD = document(number(), ZERO_OR_TEN)


def with_derived(expression, **options):
    return document(number(), DERIVED_ZERO_OR_TEN, local=derived(expression), **options)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (GOOD.replace("NaiveBayesModel", "TreeModel"), "TreeModel"),
        (GOOD.replace("GaussianDistribution", "UniformDistribution"), "UniformDistribution"),
        (GOOD.replace('functionName="', 'isScorable="false" functionName="'), "isScorable"),
        (GOOD.replace('version="4.4"', 'version="5.0"'), "version '5.0'"),
        (GOOD.replace('dataType="double"', 'dataType="date"'), "date"),
        (GOOD.replace('variance="1"', 'variance="NA"'), "variance='NA'"),
        (GOOD.replace('variance="1"', 'variance="0"'), "variance above zero"),
        (GOOD.replace('fieldName="x"', 'fieldName="nowhere"'), "nowhere"),
        (GOOD[:-40], "XML"),
        (document(number(), ZERO_OR_TEN, extra="<Segmentation/>"), "Segmentation"),
        (document(number(), ZERO_OR_TEN, extra='<Targets><Target rescaleFactor="2"/></Targets>'), "rescale"),
        (with_derived('<TextIndex textField="x"/>'), "TextIndex"),
        (with_derived(apply("matches", X, "(a+)+")), "matches"),
        (with_derived('<FieldRef field="d"/>'), "refer to themselves"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_would_change_the_result_is_refused_by_name(tmp_path, text, named):
    with pytest.raises(InputError, match=named):
        load(tmp_path, text)


@pytest.mark.parametrize("innermost", [X, "<Constant>1</Constant>"])
def test_functions_that_double_at_each_level_are_refused(tmp_path, innermost):
    bodies = [innermost, *(apply("+", apply(f"f{n}", X), apply(f"f{n}", X)) for n in range(28))]
    functions = "".join(
        f'<DefineFunction name="f{n}"><ParameterField name="x"/>{body}</DefineFunction>'
        for n, body in enumerate(bodies)
    )
    with pytest.raises(InputError, match=r"larger than|too deeply"):
        load(tmp_path, with_derived(apply("f28", X), functions=functions))
