"""A DataField and its MiningField: which values are missing or invalid, and what becomes of them."""

import math
from dataclasses import replace
from xml.etree.ElementTree import Element

from veilml.importers.derived import Derived, Listed, Open, calculate, fill, hinted, unsupported
from veilml.importers.pmml import tree
from veilml.schema.choices import Category
from veilml.schema.formula import Formula
from veilml.schema.grids import LARGEST, power_of_ten_above

DATA_TYPES = ("string", *tree.NUMERIC_TYPES, "boolean")


def _margin(interval: Element, attribute: str, endless: float) -> float:
    is_endless = interval.get(attribute, "inf").lstrip("+-").lower() in ("inf", "infinity")
    return endless if is_endless else tree.number(interval, attribute)


def bounds(interval: Element) -> tuple[float, float]:
    """The least float in an interval, and the least one above it."""
    closure = tree.option(interval, "closure", "closedOpen", "closedClosed", "openOpen", "openClosed")
    low, high = _margin(interval, "leftMargin", -math.inf), _margin(interval, "rightMargin", math.inf)
    if closure.startswith("open") and math.isfinite(low):
        low = math.nextafter(low, math.inf)
    return low, math.nextafter(high, math.inf) if closure.endswith("Closed") else high


def _unless_within(spans: list[tuple[float, float]], x: Formula, otherwise: Formula) -> Formula:
    for low, high in spans:
        below = ["<", x, high] if high < math.inf else 1
        otherwise = ["if", ["*", ["<=", low, x], below] if low > -math.inf else below, x, otherwise]
    return otherwise


def _coarse(spans: list[tuple[float, float]]) -> tuple[float, float]:
    """Intervals tend to end at the training minimum and maximum, which must not become public."""
    low, high = min(span[0] for span in spans), math.nextafter(max(span[1] for span in spans), -math.inf)
    below, above = (power_of_ten_above(min(end, LARGEST)) if end > 0 else 0.0 for end in (-low, high))
    return 0.0 - below, above


def column(field: Element, mining: Element) -> Derived:
    name, data_type = tree.text(field, "name"), tree.option(field, "dataType", *DATA_TYPES)
    values: dict[str, list[str]] = {"valid": [], "missing": [], "invalid": []}
    for item in tree.children(field, "Value", "Interval"):
        if item.tag == "Value":
            values[tree.option(item, "property", *values)].append(tree.text(item, "value"))
    valid, missing, invalid = (
        tuple(dict.fromkeys(tree.typed(v, data_type) for v in vs)) for vs in values.values()
    )
    treatment = tree.option(mining, "invalidValueTreatment", "returnInvalid", "asIs", "asMissing", "asValue")
    if mining.get("missingValueTreatment") == "returnInvalid":
        raise unsupported(f"missingValueTreatment='returnInvalid' on {name!r}")
    if_missing = tree.optional(mining, "missingValueReplacement", data_type)
    if_invalid = (
        tree.typed(tree.text(mining, "invalidValueReplacement"), data_type)
        if treatment == "asValue"
        else None
    )
    spans = [bounds(interval) for interval in field.findall("Interval")]
    value: Derived
    if valid and not spans and treatment != "asIs":
        other = treatment != "returnInvalid"
        value = Listed(Category(name, valid, missing, other), (None, *valid, *[if_invalid] * other))
    else:
        if (invalid and treatment in ("returnInvalid", "asValue")) or (valid and spans):
            raise unsupported(f"A list of invalid values, or of values beside an <Interval>, for {name!r}")
        markers = missing + invalid if treatment == "asMissing" else missing
        value = Open(name, markers, known=valid, takes_any=treatment == "asIs")
        if data_type == "float" and mining.get("optype", field.get("optype")) == "continuous":
            value = replace(value, formula=["float32", name])
        if spans and math.isfinite(width := max(s[1] for s in spans) - min(s[0] for s in spans)):
            value = hinted(value, min(s[0] for s in spans) + width / 2, width / 4, width)
        if spans and treatment == "returnInvalid":
            value = replace(value, valid=_coarse(spans))
        elif spans and treatment != "asIs":
            value = calculate(lambda x, otherwise: _unless_within(spans, x, otherwise), value, if_invalid)
    outliers = tree.option(mining, "outliers", "asIs", "asMissingValues", "asExtremeValues")
    low, high = tree.number(mining, "lowValue", -math.inf), tree.number(mining, "highValue", math.inf)
    return fill(treat_outliers(value, outliers, low, high), if_missing)


def treat_outliers(value: Derived, treatment: str, low: float, high: float) -> Derived:
    if treatment == "asMissingValues":
        return calculate(lambda x: _unless_within([(low, math.nextafter(high, math.inf))], x, None), value)
    if treatment == "asExtremeValues":
        for operator, end in (("max", low), ("min", high)):
            if math.isfinite(end):
                value = calculate(lambda x, e, operator=operator: [operator, x, e], value, end)
    return value
