"""Numbers as a file spells them: with a decimal point or comma, and perhaps marks between thousands."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilml.tables.cells import MISSING, tidy

LONGEST_NUMBER = 400
_AS_NAN = dict.fromkeys(MISSING, "nan")
_SIGNS = str.maketrans("\u2212\u2019", "-'")


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def readings(text: str) -> dict[str, float]:
    """The text's value under each decimal mark that it fits."""
    if len(text) > LONGEST_NUMBER:
        return {}
    if not (text.isascii() and text.isprintable()):
        text = tidy(text.translate(_SIGNS))
    return {
        mark: value
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text) and math.isfinite(value := float(text.translate(_TO_PYTHON[mark])))
    }


@dataclass(frozen=True)
class Notation:
    """With no known `mark`, a cell is read only if it has one meaning; `point_first` settles 1.234."""

    mark: str | None = None
    point_first: bool = True

    @classmethod
    def of_sample(cls, cells: Iterable[object], *, point_first: bool) -> "Notation":
        """The mark is the one that cells such as 0.125 or 12,5 show, if they all agree."""
        marked = {cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell)}
        if point_first and not any("," in cell for cell in marked):
            return cls()
        fits = {cell: fit for cell in marked if (fit := readings(cell.strip()))}
        marks = {mark for fit in fits.values() if len(fit) == 1 for mark in fit}
        if point_first and marks == {","} and any("," not in cell for cell in fits):
            return cls(None, False)  # beside 1.234 in a comma-separated file, "1,2" may be a list
        return cls(marks.pop()) if len(marks) == 1 else cls(None, point_first)

    def number(self, text: str) -> float | None:
        values = readings(text)
        if self.mark or (self.point_first and "," not in text):
            return values.get(self.mark or ".")
        meanings = set(values.values())
        return meanings.pop() if len(meanings) == 1 else None

    def objection(self, text: str) -> tuple[str, str]:
        """Why the text is no number here, and the fix."""
        values = readings(text)
        if len(values) == 2:
            problem = f"could be {values['.']:.15g} or {values[',']:.15g}"
            return problem, "Name the decimal mark with --decimal . or --decimal ,"
        if values:
            problem = f"does not fit the file's decimal mark, {self.mark!r}"
            return problem, "Use one mark throughout, or name the right one with --decimal."
        return "is not a number", "Correct it, or leave the cell empty if the value is missing."

    def quick_numbers(self, texts: Sequence[str]) -> NDArray[np.float64] | None:
        """A column of ordinary numbers and missing values at once, or None if a cell needs a closer look."""
        try:
            joined = "\n".join(texts)
            if "_" in joined or ("." in joined and self.mark != "." and (self.mark or not self.point_first)):
                return None
            pointed = joined.replace(",", ".").split("\n") if self.mark == "," else texts
            if len(pointed) != len(texts):
                return None
            try:
                return np.fromiter(map(float, pointed), np.float64, len(texts))
            except ValueError:
                return np.fromiter(map(float, map(_AS_NAN.get, pointed, pointed)), np.float64, len(texts))
        except (TypeError, ValueError):
            return None
