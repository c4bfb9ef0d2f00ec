"""Bounded XML parsing, and checked access to elements and typed values."""

import math
from collections.abc import Iterable
from typing import Any, Generic, TypeVar
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from veilml.importers.derived import unsupported
from veilml.schema.document import Value
from veilml_core.errors import InputError, Reason

MAX_DEPTH = 64
NUMERIC_TYPES = ("integer", "float", "double")
T = TypeVar("T")


class _Builder(TreeBuilder):
    """Drops namespaces, which differ by PMML version, and stops at a depth that no model needs."""

    depth = 0

    def start(self, tag: Any, attributes: Any) -> Element:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"The XML is nested more than {MAX_DEPTH} deep.", reason=Reason.TOO_LARGE)
        return super().start(tag.rpartition("}")[2], attributes)

    def end(self, tag: str) -> Element:
        self.depth -= 1
        return super().end(tag.rpartition("}")[2])


def parse_xml(data: bytes) -> Element:
    parser = DefusedXMLParser(target=_Builder(), forbid_dtd=True)
    try:
        parser.feed(data.lstrip())
        return parser.close()
    except DefusedXmlException:
        raise InputError("A DOCTYPE, which can define entities, is not allowed.", "Remove it.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"The XML cannot be read: {error}.", "Export the model again.") from None


def children(element: Element, *allowed: str) -> list[Element]:
    """All children but extensions. One that is not allowed is refused by name."""
    found = [child for child in element if child.tag != "Extension"]
    for child in found:
        if child.tag not in allowed:
            raise unsupported(f"<{child.tag}> in <{element.tag}>")
    return found


def child(element: Element, tag: str) -> Element:
    found = element.findall(tag)
    if len(found) != 1:
        raise InputError(f"<{element.tag}> must hold one <{tag}>, and holds {len(found)}.")
    return found[0]


def text(element: Element, attribute: str) -> str:
    value = element.get(attribute)
    if value is None:
        raise InputError(f"<{element.tag}> lacks its attribute {attribute}.")
    return value


def option(element: Element, attribute: str, *allowed: str) -> str:
    """An attribute with a fixed set of values, of which the first is the default."""
    value = element.get(attribute, allowed[0])
    if value not in allowed:
        raise unsupported(f"<{element.tag}> with {attribute}={value!r}")
    return value


def _float(value: Any) -> float | None:
    try:
        number = float({"true": 1, "false": 0}.get(value.lower(), value) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def number(element: Element, attribute: str, default: float | None = None) -> float:
    if default is not None and attribute not in element.attrib:
        return default
    value = _float(text(element, attribute))
    if value is None:
        raise InputError(f"<{element.tag}> has {attribute}={element.get(attribute)!r}, which is no number.")
    return value


def typed(value: str, data_type: str | None) -> Value:
    """A value as its field's type, or as the text that it is where it is not of that type."""
    as_float = _float(value)
    if as_float is None or data_type not in (*NUMERIC_TYPES, "boolean"):
        return value
    if data_type == "boolean":
        return bool(as_float)
    if data_type == "integer" and as_float.is_integer():
        return int(value) if value.isdecimal() else int(as_float)
    return as_float


def optional(element: Element, attribute: str, data_type: str | None) -> Value | None:
    return typed(element.attrib[attribute], data_type) if attribute in element.attrib else None


class ByValue(Generic[T]):
    """A map from values as the file spells them. A number or a boolean finds any spelling of itself."""

    def __init__(self, pairs: Iterable[tuple[Any, T]]) -> None:
        self._items: dict[Any, T] = {}
        self._typed: set[Any] = set()
        for key, item in pairs:
            if not isinstance(key, str):
                self._typed.add(key)
            self._items.setdefault(key, item)
            self._items.setdefault(_float(key), item)
        self._items.pop(None, None)

    def get(self, value: Any, default: Any = None) -> Any:
        if isinstance(value, str) and value not in self._items and _float(value) in self._typed:
            value = _float(value)
        return self._items.get(value, default)
