"""Typed, checked access to JSON that someone else wrote: model files and schemas."""

import json
import math
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilml_core.errors import InputError, Reason

Floats = NDArray[np.float64]
Value = str | int | float | bool

T = TypeVar("T")
_REQUIRED: Any = object()
_TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


def is_number(value: object) -> bool:
    if type(value) is int:
        return value.bit_length() < 1024
    return type(value) is float and math.isfinite(value)


def first_repeat(values: tuple[Value, ...]) -> Value | None:
    if len(set(values)) == len(values):
        return None
    last = {value: index for index, value in enumerate(values)}
    return next(value for index, value in enumerate(values) if last[value] != index)


def plain_values(values: Any, what: str) -> tuple[Value, ...]:
    """Distinct categories or class labels as Python's own scalars, whatever NumPy type they came in."""
    plain = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    if not plain or not all(type(value) in (str, bool) or is_number(value) for value in plain):
        raise InputError(f"{what} must be one or more texts, numbers or booleans.")
    if (repeat := first_repeat(plain)) is not None:
        raise InputError(f"{what} hold {repeat!r} twice.")
    return plain


class Document:
    """One JSON object. Each key is taken once, and `finish` refuses those that nobody took."""

    def __init__(self, content: object, where: str, parent: "Document | None" = None) -> None:
        if not isinstance(content, dict):
            raise InputError(f"{where} must be a JSON object.")
        self._left = dict(content)
        self.where = where
        self.version: int = parent.version if parent else 0
        self.derivations: list[Any] = parent.derivations if parent else []  # that formulas may refer to
        self.is_wide: bool = parent.is_wide if parent else False  # version 1 has one flag for all grids

    @classmethod
    def parse(cls, data: bytes, where: str, format_name: str, newest: int) -> "Document":
        try:
            document = cls(json.loads(data), where)
        except RecursionError:
            raise InputError(f"{where} is nested too deeply.", reason=Reason.TOO_LARGE) from None
        except ValueError as error:
            raise InputError(f"{where} is not valid JSON: {error}.") from None
        if document._left.pop("format", None) != format_name:
            raise InputError(
                f'{where} lacks "format": "{format_name}".', "docs/model-format.md has the format."
            )
        document.version = document.take("version", int)
        if not 1 <= document.version <= newest:
            raise InputError(
                f"{where} has format version {document.version}, and this veilml reads 1 to {newest}.",
                "Upgrade veilml.",
                Reason.UNSUPPORTED_VERSION,
            )
        return document

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f'{self.where}: "{key}" {problem}.')

    def raw(self, key: str, default: Any = _REQUIRED) -> Any:
        value = self._left.pop(key, default)
        if value is _REQUIRED:
            raise self.error(key, "is absent")
        return value

    def take(self, key: str, kind: type[T], default: T = _REQUIRED) -> T:
        value = self.raw(key, default)
        if kind is int and type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not kind:
            raise self.error(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def number(self, key: str, default: float = _REQUIRED) -> float:
        value = self.raw(key, default)
        if not is_number(value):
            raise self.error(key, "must be a finite number")
        return float(value)

    def texts(self, key: str, default: list[str] = _REQUIRED) -> tuple[str, ...]:
        values = tuple(self.take(key, list, default))
        if not set(map(type, values)) <= {str}:
            raise self.error(key, "must be a list of texts")
        if (repeat := first_repeat(values)) is not None:
            raise self.error(key, f"holds {repeat!r} twice")
        return values

    def values(self, key: str) -> tuple[Value, ...]:
        return plain_values(self.take(key, list), f'{self.where}: "{key}"')

    def array(self, key: str, *shape: int, null: float | None = None) -> Floats:
        """An array of finite numbers, of any length if no shape is given. `null` stands for JSON's null."""
        cells = self.take(key, list)
        if len(shape) == 2:
            if len(cells) != shape[0] or any(type(row) is not list or len(row) != shape[1] for row in cells):
                raise self.error(key, f"must be {shape[0]} lists of {shape[1]} numbers")
            cells = [cell for row in cells for cell in row]
        elif shape and len(cells) != shape[0]:
            raise self.error(key, f"must be a list of {shape[0]} numbers")
        try:
            if not set(map(type, cells)) <= {int, float, type(None)}:
                raise TypeError
            array = np.array(cells, dtype=np.float64)
        except (TypeError, OverflowError):
            raise self.error(key, "must hold only numbers") from None
        odd = ~np.isfinite(array)
        if odd.any():
            if null is None or odd.sum() != cells.count(None):
                raise self.error(key, "must hold only finite numbers")
            array[odd] = null
        return array.reshape(shape or -1)

    def span(self, key: str) -> tuple[float, float]:
        low, high = self.array(key, 2).tolist()
        return low, high

    def optional_span(self, key: str) -> tuple[float, float] | None:
        return self.span(key) if key in self else None

    def option(self, key: str, allowed: Collection[str], default: str = _REQUIRED) -> str:
        if (value := self.take(key, str, default)) not in allowed:
            raise self.error(key, f"must be one of {', '.join(allowed)}")
        return value

    def kind(self, kinds: Mapping[str, T]) -> T:
        return kinds[self.option("kind", kinds)]

    def child(self, key: str) -> "Document":
        return Document(self.raw(key), f"{self.where}, {key}", self)

    def objects(self, key: str) -> list["Document"]:
        items = enumerate(self.take(key, list))
        return [Document(item, f"{self.where}, {key}[{n}]", self) for n, item in items]

    def finish(self) -> None:
        if self._left:
            raise InputError(f"{self.where} has an unknown key, {next(iter(self._left))!r}.")
