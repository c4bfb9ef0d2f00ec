"""Linear classifiers: RegressionModel, and the GeneralRegressionModel that R and SPSS write."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from veilml.importers.assembly import Assembly
from veilml.importers.derived import Derived, calculate, fill, is_bare_column, unsupported
from veilml.importers.pmml import functions, tree
from veilml.importers.pmml.scope import IN_ANY_MODEL, Scope, class_values
from veilml.model import Model
from veilml.schema.document import Floats
from veilml_core.errors import InputError

# For two classes, the first table's value at which its class's probability is one half.
_MIDPOINTS = {
    "logit": 0.0,
    "probit": 0.0,
    "cauchit": 0.0,
    "cloglog": math.log(math.log(2)),
    "loglog": -math.log(math.log(2)),
    "none": 0.5,
}
# A predictor is a field to a power, or whether a field has a category.
Predictor = tuple[str, float | str]
_GENERAL_PARTS = ("ParameterList", "FactorList", "CovariateList", "PPMatrix", "PCovMatrix", "ParamMatrix")


class _Weights:
    def __init__(self, scope: Scope, class_names: Sequence[str]) -> None:
        self._scope = scope
        self._label = next(iter(scope.targets), "class")
        self._classes = class_values(class_names, scope.data_type(self._label))
        self.intercepts = np.zeros(len(class_names))
        self._lines: dict[Predictor, Floats] = {}

    def add(self, predictor: Predictor, place: int, weight: float) -> None:
        self._lines.setdefault(predictor, np.zeros(len(self._classes)))[place] += weight

    def _value(self, name: str, detail: float | str) -> Derived:
        value = self._scope.field(name)
        if isinstance(detail, str):  # a missing category is left out, where a missing number gives no result
            return fill(functions.is_in(value, [tree.typed(detail, self._scope.data_type(name))]), False)
        return value if detail == 1 else calculate(lambda x: ["pow", x, detail], value)

    def model(self, method: str) -> Model:
        if method != "softmax":
            self.intercepts[0] -= _MIDPOINTS[method]
        # Spark exports naive Bayes in this form. Its weights are then logs, and its inputs counts.
        is_bayes = method == "softmax" and all((line < 0).all() for line in self._lines.values())
        assembly = Assembly(self.intercepts, needs_values=not is_bayes)
        counted = {}
        for predictor, line in self._lines.items():
            value = self._value(*predictor)
            if is_bayes and is_bare_column(value) and value.formula not in counted:
                counted[value.formula] = line
            else:
                assembly.linear([value], line[None])
        if counted:
            fractional = any(self._scope.data_type(name) != "integer" for name in counted)
            assembly.counts(list(counted), np.array(list(counted.values())), 0.0, 0.0, fractional)
        model = self._scope.model(self._classes, assembly, self._label)
        return model if method in ("softmax", "logit") else model.changed(calibration=None)


def read(model: Element, scope: Scope) -> Model:
    tree.children(model, "RegressionTable", *IN_ANY_MODEL)
    tables, method = model.findall("RegressionTable"), model.get("normalizationMethod", "none")
    if not tables or (method != "softmax" and (method not in _MIDPOINTS or len(tables) != 2)):
        raise unsupported(f"<RegressionModel> of {len(tables)} tables with normalizationMethod={method!r}")
    weights = _Weights(scope, [tree.text(table, "targetCategory") for table in tables])
    for place, table in enumerate(tables if method == "softmax" else tables[:1]):
        weights.intercepts[place] = tree.number(table, "intercept")
        for item in tree.children(table, "NumericPredictor", "CategoricalPredictor"):
            is_numeric = item.tag == "NumericPredictor"
            detail = tree.number(item, "exponent", 1) if is_numeric else tree.text(item, "value")
            weights.add((tree.text(item, "name"), detail), place, tree.number(item, "coefficient"))
    return weights.model(method)


def read_general(model: Element, scope: Scope) -> Model:
    tree.children(model, *_GENERAL_PARTS, *IN_ANY_MODEL)
    method = "softmax"
    if tree.text(model, "modelType") != "multinomialLogistic":
        tree.option(model, "modelType", "generalizedLinear")
        method = tree.option(model, "linkFunction", "logit", "probit", "cloglog", "loglog")
    for attribute in model.attrib.keys() & {"offsetVariable", "offsetValue", "trialsVariable", "trialsValue"}:
        raise unsupported(f"<GeneralRegressionModel> with {attribute}")
    cells = tree.children(tree.child(model, "ParamMatrix"), "PCell")
    names = _general_classes(model, scope, cells, is_binary=method != "softmax")
    predictors, weights = _general_predictors(model), _Weights(scope, names)
    for cell in cells:
        place, beta = names.index(cell.get("targetCategory", names[0])), tree.number(cell, "beta")
        if predictor := predictors.get(tree.text(cell, "parameterName")):
            weights.add(predictor, place, beta)
        else:
            weights.intercepts[place] += beta
    return weights.model(method)


def _general_classes(model: Element, scope: Scope, cells: list[Element], *, is_binary: bool) -> list[str]:
    """Those that have parameters, and then the reference class, which scores 0."""
    target = scope.data.get(next(iter(scope.targets), ""))
    values = [] if target is None else target.findall("Value")
    listed = [tree.text(value, "value") for value in values if value.get("property", "valid") == "valid"]
    scored = list(dict.fromkeys(cell.get("targetCategory") for cell in cells))
    reference = model.get("targetReferenceCategory")
    if scored == [None] and is_binary and reference:
        scored = [name for name in listed if name != reference]
    names = list(dict.fromkeys([*scored, *([reference] if reference else []), *listed]))
    if not scored or None in names or len(names) < 2 or (is_binary and (len(names), len(scored)) != (2, 1)):
        raise InputError("<GeneralRegressionModel> does not say which classes its parameters are for.")
    return list(map(str, names))


def _general_predictors(model: Element) -> dict[str, Predictor]:
    factors = model.findall("FactorList/Predictor")
    for factor in factors:
        tree.children(factor, "Categories")  # a matrix of contrasts would change the coding
    categorical = {tree.text(factor, "name") for factor in factors}
    predictors: dict[str, Predictor] = {}
    for cell in tree.children(tree.child(model, "PPMatrix"), "PPCell"):
        parameter, name = tree.text(cell, "parameterName"), tree.text(cell, "predictorName")
        if parameter in predictors or "targetCategory" in cell.attrib:
            raise unsupported(f"The interaction {parameter!r}", "Add the product as a column of the table.")
        predictors[parameter] = (
            name,
            tree.text(cell, "value") if name in categorical else tree.number(cell, "value"),
        )
    return predictors
