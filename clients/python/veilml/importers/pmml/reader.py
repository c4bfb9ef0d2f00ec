"""NaiveBayesModel, and the linear RegressionModel as which Spark exports its naive Bayes."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from veilml.importers.assembly import Assembly
from veilml.importers.derived import Derived, listed, unsupported
from veilml.importers.pmml import functions, tree
from veilml.importers.pmml.scope import Scope
from veilml.model.features import log
from veilml.model.model import Model
from veilml.schema.document import Floats, Value
from veilml_core.errors import InputError, Reason
from veilml_core.shape import MAX_CLASSES

_AROUND_MODELS = ("Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary", "Extension")
_IN_ANY_MODEL = (
    *("MiningSchema", "LocalTransformations", "Targets"),
    *("Output", "ModelStats", "ModelExplanation", "ModelVerification"),  # none of these changes the label
)


def parse(data: bytes, name: str, density_floor: float | None = None) -> Model:
    try:
        return _read(tree.parse_xml(data), density_floor)
    except InputError as error:
        raise InputError(f"{name}: {error.message}", error.hint, error.reason) from None


def _read(root: Element, density_floor: float | None) -> Model:
    if root.tag != "PMML":
        raise InputError(f"The root element is <{root.tag}>, not <PMML>.")
    if (version := tree.text(root, "version")).split(".")[0] not in ("3", "4"):
        hint = "Export the model as PMML 4."
        raise InputError(f"PMML version {version!r} is not supported.", hint, Reason.UNSUPPORTED_VERSION)
    models = [element for element in root if element.tag not in _AROUND_MODELS]
    if len(models) != 1 or models[0].tag not in ("NaiveBayesModel", "RegressionModel"):
        found = ", ".join(f"<{model.tag}>" for model in models[:5]) or "no model"
        raise InputError(f"The file holds {found}, where veilml needs one <NaiveBayesModel>.")
    model = models[0]
    tree.option(model, "functionName", "classification")
    tree.option(model, "isScorable", "true", "1")
    for target in model.findall("Targets/Target"):
        for attribute in target.attrib.keys() - {"field", "optype"}:
            raise unsupported(f"<Target> with {attribute}")
    scope = Scope(root, model)
    if model.tag == "NaiveBayesModel":
        label, classes, assembly = _naive_bayes(model, scope, density_floor)
    else:
        label, classes, assembly = _linear(model, scope)
    features = assembly.features()
    used = {column for feature in features for column in feature.columns}
    columns = [name for name in scope.active if name in used]
    return Model(classes, assembly.bias, features, columns=columns, label=label)


class _Classes:
    def __init__(self, names: Sequence[str], data_type: str | None) -> None:
        if len(names) > MAX_CLASSES:
            raise InputError(f"A model may have at most {MAX_CLASSES} classes.", reason=Reason.TOO_LARGE)
        self.values = [tree.typed(name, data_type) for name in names]
        self._data_type = data_type
        self._places = {value: n for n, value in enumerate(self.values)}

    def place(self, element: Element) -> int:
        value = tree.typed(tree.text(element, "value"), self._data_type)
        if value not in self._places:
            raise InputError(f"<{element.tag}> names the class {value!r}, which <BayesOutput> lacks.")
        return self._places[value]

    def counts(self, holder: Element) -> Floats:
        counts = np.zeros(len(self.values))
        for item in _count_elements(holder):
            counts[self.place(item)] += tree.number(item, "count")
        if (counts < 0).any():
            raise InputError(f"<{holder.tag}> holds a negative count.")
        return counts


def _count_elements(holder: Element) -> list[Element]:
    tree.children(holder, "TargetValueCounts")
    return tree.children(tree.child(holder, "TargetValueCounts"), "TargetValueCount")


def _naive_bayes(model: Element, scope: Scope, floor: float | None) -> tuple[str, list[Value], Assembly]:
    tree.children(model, "BayesInputs", "BayesOutput", *_IN_ANY_MODEL)
    threshold = tree.number(model, "threshold")
    if not 0 <= threshold <= 1:
        raise InputError("The threshold must be from 0 to 1.")
    output, inputs = tree.child(model, "BayesOutput"), tree.child(model, "BayesInputs")
    label = output.get("fieldName") or next(iter(scope.targets), "class")
    classes = _Classes([tree.text(item, "value") for item in _count_elements(output)], scope.data_type(label))
    assembly = Assembly(log(classes.counts(output)))
    # R once wrapped densities in extensions, before PMML had them. R itself puts no floor under a density.
    wrapped = dict.fromkeys(inputs.findall("Extension/BayesInput"))
    for item in [*tree.children(inputs, "BayesInput"), *wrapped]:
        tree.children(item, "DerivedField", "PairCounts", "TargetValueStats")
        name, local = tree.text(item, "fieldName"), item.find("DerivedField")
        value = scope.field(name) if local is None else scope.body(local)
        statistics = [*item.findall("TargetValueStats"), *item.findall("Extension/TargetValueStats")]
        pairs = item.findall("PairCounts")
        if len(statistics) + bool(pairs) != 1:
            raise InputError(f"The input {name!r} must hold either <PairCounts> or one <TargetValueStats>.")
        if pairs:
            data_type = scope.data_type(name) if local is None else local.get("dataType")
            _add_pairs(assembly, value, pairs, classes, data_type, threshold)
        else:
            is_old = item in wrapped or item.find("TargetValueStats") is None
            least = floor if floor is not None else 0.0 if is_old else threshold
            _add_density(assembly, value, statistics[0], classes, name, least)
    return label, classes.values, assembly


def _add_pairs(
    assembly: Assembly,
    value: Derived,
    pairs: list[Element],
    classes: _Classes,
    data_type: str | None,
    threshold: float,
) -> None:
    names = [tree.text(pair, "value") for pair in pairs]
    counts = np.array([classes.counts(pair) for pair in pairs])
    shares = np.divide(counts, counts.sum(axis=0), out=np.full_like(counts, threshold), where=counts > 0)
    lines = tree.ByValue(zip(names, log(shares), strict=True))
    choice = listed(value, [tree.typed(name, data_type) for name in names])
    assembly.lookup(choice, lambda outcome: lines.get(outcome, 0.0))


def _add_density(
    assembly: Assembly, value: Derived, statistics: Element, classes: _Classes, name: str, floor: float
) -> None:
    found = {}
    for item in tree.children(statistics, "TargetValueStat"):
        for distribution in tree.children(item, "GaussianDistribution", "PoissonDistribution"):
            found[classes.place(item)] = distribution
    if len(found) != len(classes.values):
        raise InputError(f"The input {name!r} lacks a distribution for some class.")
    ordered = [found[place] for place in range(len(found))]
    if len({distribution.tag for distribution in ordered}) > 1:
        raise unsupported(f"A mix of <GaussianDistribution> and <PoissonDistribution> in {name!r}")
    mean = np.array([tree.number(distribution, "mean") for distribution in ordered])
    if ordered[0].tag == "PoissonDistribution":
        assembly.poisson(value, mean, floor)
    else:
        assembly.gaussian(value, mean, np.array([tree.number(d, "variance") for d in ordered]), floor)


def _linear(model: Element, scope: Scope) -> tuple[str, list[Value], Assembly]:
    scorecards = [
        e for e in tree.children(model, "RegressionTable", *_IN_ANY_MODEL) if e.tag == "RegressionTable"
    ]
    method = model.get("normalizationMethod", "none")
    if method != "softmax" and (method != "logit" or len(scorecards) != 2):
        raise unsupported(f"<RegressionModel> with normalizationMethod={method!r}")
    label = next(iter(scope.targets), "class")
    classes = _Classes(
        [tree.text(card, "targetCategory") for card in scorecards], scope.data_type(label)
    ).values
    assembly = Assembly(np.zeros(len(classes)))
    weights: dict[tuple[str, str | None], Floats] = {}
    for place, card in enumerate(scorecards[:1] if method == "logit" else scorecards):
        assembly.bias[place] = tree.number(card, "intercept")
        for term in tree.children(card, "NumericPredictor", "CategoricalPredictor"):
            tree.option(term, "exponent", "1")
            key = tree.text(term, "name"), tree.text(term, "value") if term.tag[0] == "C" else None
            weights.setdefault(key, np.zeros(len(classes)))[place] += tree.number(term, "coefficient")
    values = [
        scope.field(name)
        if category is None
        else functions.is_in(scope.field(name), [tree.typed(category, scope.data_type(name))])
        for name, category in weights
    ]
    whole = all(scope.data_type(name) == "integer" for name, category in weights if category is None)
    assembly.linear(values, np.array([*weights.values()]), np.zeros(len(values)), fractional=not whole)
    return label, classes, assembly
