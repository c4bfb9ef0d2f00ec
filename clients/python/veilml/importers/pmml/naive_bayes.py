"""NaiveBayesModel."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from veilml.importers.assembly import Assembly, gaussian_of
from veilml.importers.derived import Derived, listed, unsupported
from veilml.importers.pmml import tree
from veilml.importers.pmml.scope import IN_ANY_MODEL, Scope, class_values
from veilml.model import Model
from veilml.model.features import log
from veilml.schema.document import Floats
from veilml_core.errors import InputError


class _Classes:
    def __init__(self, names: Sequence[str], data_type: str | None) -> None:
        self.values = class_values(names, data_type)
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


def read(model: Element, scope: Scope, floor: float | None) -> Model:
    tree.children(model, "BayesInputs", "BayesOutput", *IN_ANY_MODEL)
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
    return scope.model(classes.values, assembly, label)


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
        variance = np.array([tree.number(distribution, "variance") for distribution in ordered])
        assembly.gaussian(value, gaussian_of(mean, variance, floor))
