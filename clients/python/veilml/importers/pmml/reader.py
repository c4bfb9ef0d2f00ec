"""A PMML file's one model."""

from xml.etree.ElementTree import Element

from veilml.importers.derived import unsupported
from veilml.importers.pmml import naive_bayes, regression, tree
from veilml.importers.pmml.scope import Scope
from veilml.model import Model
from veilml_core.errors import InputError, Reason

_AROUND_MODELS = ("Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary", "Extension")
_MODELS = ("NaiveBayesModel", "RegressionModel", "GeneralRegressionModel")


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
    if len(models) != 1 or models[0].tag not in _MODELS:
        found = ", ".join(f"<{model.tag}>" for model in models[:5]) or "no model"
        raise InputError(
            f"The file holds {found}, where veilml needs one of <{'>, <'.join(_MODELS)}>.",
            "Export naive Bayes or a logistic regression, with bins where a column's effect is not linear.",
        )
    model = models[0]
    tree.option(model, "functionName", "classification")
    tree.option(model, "isScorable", "true", "1")
    for target in model.findall("Targets/Target"):
        for attribute in target.attrib.keys() - {"field", "optype"}:
            raise unsupported(f"<Target> with {attribute}")
    scope = Scope(root, model)
    if model.tag == "NaiveBayesModel":
        return naive_bayes.read(model, scope, density_floor)
    return (regression.read if model.tag == "RegressionModel" else regression.read_general)(model, scope)
