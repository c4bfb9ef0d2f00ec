"""The fields that a model can name, each resolved to a derived value when it is first used."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from veilml.importers.assembly import Assembly
from veilml.importers.derived import (
    Derived,
    Open,
    calculate,
    discretise,
    fill,
    listed,
    transform,
    unsupported,
)
from veilml.importers.pmml import columns, functions, tree
from veilml.model import Model
from veilml.schema.document import Value
from veilml.schema.formula import Formula
from veilml_core.errors import InputError, Reason
from veilml_core.shape import MAX_CLASSES

_EXPRESSIONS = ("Constant", "FieldRef", "NormContinuous", "NormDiscrete", "Discretize", "MapValues", "Apply")
_MAX_NESTING = 64
_MAX_CALL_STEPS = 2000  # for one field: functions that call functions can grow exponentially
IN_ANY_MODEL = (
    *("MiningSchema", "LocalTransformations", "Targets"),
    *("Output", "ModelStats", "ModelExplanation", "ModelVerification"),  # none of these changes the label
)
Arguments = Mapping[str, Derived] | None


def class_values(names: Sequence[str], data_type: str | None) -> list[Value]:
    if len(names) > MAX_CLASSES:
        raise InputError(f"A model may have at most {MAX_CLASSES} classes.", reason=Reason.TOO_LARGE)
    return [tree.typed(name, data_type) for name in names]


class Scope:
    def __init__(self, root: Element, model: Element) -> None:
        dictionary = tree.children(tree.child(root, "DataDictionary"), "DataField", "Taxonomy")
        self.data = {tree.text(field, "name"): field for field in dictionary if field.tag == "DataField"}
        mining = tree.children(tree.child(model, "MiningSchema"), "MiningField")
        self.active = {tree.text(f, "name"): f for f in mining if f.get("usageType", "active") == "active"}
        self.targets = [tree.text(f, "name") for f in mining if f.get("usageType") in ("target", "predicted")]
        holders = [*root.findall("TransformationDictionary"), *model.findall("LocalTransformations")]
        defined = [
            item for holder in holders for item in tree.children(holder, "DerivedField", "DefineFunction")
        ]
        self._derived = {tree.text(item, "name"): item for item in defined if item.tag == "DerivedField"}
        self._functions = {tree.text(item, "name"): item for item in defined if item.tag == "DefineFunction"}
        self._resolved: dict[str, Derived] = {}
        self._nesting = self._call_steps = 0

    def model(self, classes: Sequence[Value], assembly: Assembly, label: str) -> Model:
        """Its columns are the active fields that it uses."""
        features = assembly.features()
        used = {column for feature in features for column in feature.columns}
        return Model(
            classes,
            assembly.bias,
            features,
            columns=[name for name in self.active if name in used],
            label=label,
        )

    def data_type(self, name: str) -> str | None:
        field = self.data.get(name, self._derived.get(name))
        return None if field is None else field.get("dataType")

    def field(self, name: str) -> Derived:
        if name not in self._resolved:
            if name in self.active and name in self.data:
                self._resolved[name] = columns.column(self.data[name], self.active[name])
            elif name in self._derived:
                self._resolved[name] = self.body(self._derived[name])
            else:
                raise InputError(f"The field {name!r} is used, but is neither an active input nor derived.")
        return self._resolved[name]

    def body(self, holder: Element, arguments: Arguments = None) -> Derived:
        """The value of a DerivedField or a DefineFunction, as its declared type."""
        parts = tree.children(holder, *_EXPRESSIONS, "ParameterField", "Value", "Interval")
        expressions = [part for part in parts if part.tag in _EXPRESSIONS]
        if len(expressions) != 1:
            raise InputError(f"<{holder.tag}> {holder.get('name', '')!r} must hold one expression.")
        data_type = (
            tree.option(holder, "dataType", *columns.DATA_TYPES) if "dataType" in holder.attrib else None
        )
        value = self._evaluate(expressions[0], arguments)
        if isinstance(value, Open):
            is_cast = data_type == "float" and holder.get("optype") != "categorical"
            return calculate(lambda x: ["float32", x], value) if is_cast else value
        return transform(lambda v: tree.typed(v, data_type) if isinstance(v, str) else v, value)

    def _evaluate(self, element: Element, arguments: Arguments) -> Derived:
        self._call_steps = 0 if self._nesting == 0 else self._call_steps + (arguments is not None)
        if self._nesting > _MAX_NESTING or self._call_steps > _MAX_CALL_STEPS:
            problem = "Derived fields or functions refer to themselves, or are nested too deeply."
            raise InputError(problem, reason=Reason.TOO_LARGE)
        self._nesting += 1
        value = self._expression(element, arguments)
        self._nesting -= 1
        return value

    def _named(self, element: Element, arguments: Arguments) -> Derived:
        name = tree.text(element, "field")
        return arguments[name] if arguments and name in arguments else self.field(name)

    def _expression(self, element: Element, arguments: Arguments) -> Derived:
        data_type = element.get("dataType")
        match element.tag:
            case "Constant":
                is_missing = element.get("missing") == "true" or (not element.text and data_type != "string")
                return None if is_missing else tree.typed(element.text or "", data_type or "double")
            case "Apply":
                return self._apply(element, arguments)
            case "MapValues":
                return self._map(element, arguments)
        value = self._named(element, arguments)
        match element.tag:
            case "Discretize":
                return _discretize(element, value)
            case "NormContinuous":
                value, data_type = _normalise(element, value), "double"
            case "NormDiscrete":
                tree.option(element, "method", "indicator")
                member = tree.typed(tree.text(element, "value"), self.data_type(tree.text(element, "field")))
                value, data_type = functions.is_in(value, [member]), "double"
            case _:
                data_type = self.data_type(tree.text(element, "field"))
        return fill(value, tree.optional(element, "mapMissingTo", data_type))

    def _apply(self, element: Element, arguments: Arguments) -> Derived:
        name = tree.text(element, "function")
        tree.option(element, "invalidValueTreatment", "returnInvalid", "asIs")
        operands = [self._evaluate(part, arguments) for part in tree.children(element, *_EXPRESSIONS)]
        if_missing, default = (tree.optional(element, a, "double") for a in ("mapMissingTo", "defaultValue"))
        if name in self._functions:
            parameters = [tree.text(p, "name") for p in self._functions[name].findall("ParameterField")]
            if len(parameters) != len(operands):
                raise InputError(f"The function {name!r} is applied to {len(operands)} arguments.")
            value = self.body(self._functions[name], dict(zip(parameters, operands, strict=True)))
            value = functions.unless_missing(operands, value, if_missing)
        else:
            value = functions.call(name, operands, if_missing)
        return fill(value, default)

    def _map(self, element: Element, arguments: Arguments) -> Derived:
        tree.children(element, "FieldColumnPair", "InlineTable")
        if len(element.findall("FieldColumnPair")) > 1:
            raise unsupported("<MapValues> with more than one <FieldColumnPair>")
        pair, data_type = tree.child(element, "FieldColumnPair"), element.get("dataType")
        key, output = (
            c.rpartition(":")[2] for c in (tree.text(pair, "column"), tree.text(element, "outputColumn"))
        )
        rows = [
            {cell.tag: cell.text or "" for cell in row}
            for row in tree.child(element, "InlineTable").iter("row")
        ]
        if not all(key in row and output in row for row in rows):
            raise InputError(f"A row of <MapValues> lacks <{key}> or <{output}>.")
        key_type = self.data_type(tree.text(pair, "field"))
        outputs = tree.ByValue((row[key], tree.typed(row[output], data_type)) for row in rows)
        default, if_missing = (tree.optional(element, a, data_type) for a in ("defaultValue", "mapMissingTo"))
        keys = [tree.typed(row[key], key_type) for row in rows]
        choice = listed(self._named(pair, arguments), keys, takes_any=default is not None)
        return transform(lambda v: if_missing if v is None else outputs.get(v, default), choice)


def _discretize(element: Element, value: Derived) -> Derived:
    data_type = element.get("dataType")
    bins = tree.children(element, "DiscretizeBin")
    spans = [columns.bounds(tree.child(item, "Interval")) for item in bins]
    edges = np.unique([end for span in spans for end in span if math.isfinite(end)])
    starts = np.append(-np.inf, edges)
    default = tree.optional(element, "defaultValue", data_type)
    outcomes = np.full(len(starts), _NO_BIN if default is None else default, dtype=object)
    for item, span in reversed(list(zip(bins, spans, strict=True))):  # the first match wins
        outcomes[slice(*np.searchsorted(starts, span))] = tree.typed(tree.text(item, "binValue"), data_type)
    binned = fill(
        discretise(value, edges, outcomes.tolist()), tree.optional(element, "mapMissingTo", data_type)
    )
    return transform(lambda outcome: None if outcome is _NO_BIN else outcome, binned)


_NO_BIN: Any = object()  # missing as a result, which mapMissingTo does not replace


def _normalise(element: Element, value: Derived) -> Derived:
    points = [(tree.number(p, "orig"), tree.number(p, "norm")) for p in tree.children(element, "LinearNorm")]
    if len(points) < 2 or any(left[0] >= right[0] for left, right in pairwise(points)):
        raise InputError("<NormContinuous> needs two or more <LinearNorm> in rising order of orig.")

    def build(x: Formula) -> Formula:
        result = None
        for (x0, y0), (x1, y1) in reversed(list(pairwise(points))):
            line = ["+", ["*", ["/", ["-", x, x0], x1 - x0], y1 - y0], y0]
            result = line if result is None else ["if", ["<=", x, x1], line, result]
        return result

    if len(points) > 30:
        raise unsupported("<NormContinuous> with more than 30 <LinearNorm>")
    treatment = tree.option(element, "outliers", "asIs", "asMissingValues", "asExtremeValues")
    return calculate(build, columns.treat_outliers(value, treatment, points[0][0], points[-1][0]))
