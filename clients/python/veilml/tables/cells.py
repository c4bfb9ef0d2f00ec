"""What one cell means: its plain value, whether it is missing, and which category it spells."""

import datetime
import decimal
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Cell = str | int | float | bool | None

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
_NUMBER = re.compile(r"[+-]?(?:\d{1,400}(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u2060\ufeff"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TIDYING = _INVISIBLE | _FULL_WIDTH
_LONGEST_SHOWN = 60


@dataclass(frozen=True, slots=True)
class Formatted:
    """A sheet's number that is shown in a form of its own, such as 15%."""

    value: float
    text: str


@dataclass(frozen=True, slots=True)
class Uncalculated:
    """A sheet's formula that has no saved result."""

    address: str
    text: str


def plain(cell: object) -> Cell:
    """A cell of any source as stripped text, a Python number or boolean, or None."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or isinstance(cell, int):
        return cell
    if isinstance(cell, decimal.Decimal) and cell.is_finite() and cell == cell.to_integral_value():
        return int(cell)
    if isinstance(cell, float | decimal.Decimal):
        return float(cell) if cell == cell else None
    if type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):  # by name, to leave pandas unloaded
        return None
    if isinstance(cell, Formatted):
        return cell.value
    if isinstance(cell, Uncalculated):
        return cell.text
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").strip()
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).strip()


def as_text(cell: object) -> str:
    value = plain(cell)
    return "" if value is None else str(value)


def is_missing(cell: object) -> bool:
    value = plain(cell)
    return value is None or value in MISSING


def tidy(text: str) -> str:
    """Text without what varies by keyboard: padding, kinds of space, forms of accent and letter width."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_TIDYING))
    return " ".join(text.split())


def fold(text: str) -> str:
    return tidy(text).casefold()


def without_stop(text: str) -> str:
    """A word at the end of a line is often typed with a full stop."""
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def typed(cell: Cell) -> Cell:
    """What spellings of one value share: " Red" and "red", "1.0" and 1, "TRUE" and True."""
    if not isinstance(cell, str):
        return cell
    text = without_stop(fold(cell))
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return {"true": True, "false": False}.get(text, text)


def shown(cell: object) -> str:
    """A cell for a message: short, and with control characters escaped."""
    value = plain(cell)
    if isinstance(value, str) and len(value) > _LONGEST_SHOWN:
        value = value[:_LONGEST_SHOWN] + "..."
    return "an empty cell" if value in (None, "") else repr(value)


def listed(cells: Sequence[object], most: int = 20) -> str:
    rest = f" and {len(cells) - most} more" if len(cells) > most else ""
    return ", ".join(map(shown, cells[:most])) + rest


def _unambiguous(keys: Iterable[Cell]) -> dict[Cell, int | None]:
    indices: dict[Cell, int | None] = {}
    for index, key in enumerate(keys):
        indices[key] = None if key in indices else index
    return indices


class CategoryMatcher:
    """Finds a cell's category: exactly, or else by a looser spelling that fits only one of them."""

    def __init__(self, categories: Iterable[Cell]) -> None:
        self._categories = tuple(categories)
        self._exact = {category: index for index, category in enumerate(self._categories)}

    @cached_property
    def _loose(self) -> list[dict[Cell, int | None]]:
        texts = list(map(as_text, self._categories))
        spellings: list[Iterable[Cell]] = [map(tidy, texts), map(fold, texts), map(typed, self._categories)]
        return list(map(_unambiguous, spellings))

    def __call__(self, cell: Cell) -> int | None:
        """The category's index, or None. Ask this before `is_missing`, since "NA" may be a category."""
        if (index := self._exact.get(cell)) is not None:
            return index
        text = as_text(cell)
        for indices, key in zip(self._loose, (tidy(text), fold(text), typed(cell)), strict=True):
            if key in indices:
                return indices[key]
        return None
