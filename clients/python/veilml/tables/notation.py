"""Numbers as a file spells them: a decimal point or comma, and perhaps grouped thousands or a unit."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilml.tables.amounts import PERCENT, Amount, split_amount
from veilml.tables.cells import MISSING, tidy

LONGEST_NUMBER = 400
_AS_NAN = dict.fromkeys(MISSING, "nan")
_POINT_CURRENCIES = frozenset({"$", "US$", "£", "¥", "\uffe5", "₹"})
_SIGNS = str.maketrans("\u2212\u2019", "-'")


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+"
    if mark == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs and crores
    return re.compile(rf"[+-]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_AFFIXES = re.compile(r"-?([^\d(+.,-]*)\d(?:.*\d)?([^\d).,]*)", re.ASCII)
_ANY_MISSING = "|".join(map(re.escape, sorted(MISSING, key=len, reverse=True)))
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def amount_of(text: str) -> Amount:
    """The text's number and unit. Any other text is given back whole, as the number."""
    if len(text) > LONGEST_NUMBER:
        return Amount("", "", False)
    if not (text.isascii() and text.isprintable()):
        text = tidy(text.translate(_SIGNS))
    return split_amount(text) or Amount(text, "", False)


def _value(amount: Amount, mark: str) -> float | None:
    if not _PATTERNS[mark].fullmatch(amount.number):
        return None
    # Dividing by 100 would round twice, so that 1.1% and 0.011 differ.
    value = float(amount.number.translate(_TO_PYTHON[mark]) + ("e-2" if amount.unit == PERCENT else ""))
    return value if math.isfinite(value) else None


def readings(text: str) -> dict[str, float]:
    """The text's value under each decimal mark that it fits. 5% is 0.05, as it is in a spreadsheet."""
    amount = amount_of(text)
    return {mark: value for mark in _PATTERNS if (value := _value(amount, mark)) is not None}


@dataclass(frozen=True)
class Notation:
    """With no known `mark`, a cell is read only if it has one meaning; `point_first` settles 1.234."""

    mark: str | None = None
    point_first: bool = True

    @classmethod
    def of_sample(cls, cells: Iterable[object], *, point_first: bool) -> "Notation":
        """The mark is the one that cells such as 0.125 or 12,5 show, if they all agree."""
        marked = {cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell)}
        if point_first and not any("," in cell or "€" in cell for cell in marked):
            return cls()
        fits = {cell: fit for cell in marked if (fit := readings(cell.strip()))}
        marks = {mark for fit in fits.values() if len(fit) == 1 for mark in fit}
        if point_first and marks == {","} and any("," not in cell for cell in fits):
            return cls(None, False)  # beside 1.234 in a comma-separated file, "1,2" may be a list
        return cls(marks.pop()) if len(marks) == 1 else cls(None, point_first)

    def number(self, text: str) -> float | None:
        amount = amount_of(text)
        if mark := self.mark or self._usual_mark(amount):
            return _value(amount, mark)
        meanings = {_value(amount, mark) for mark in _PATTERNS} - {None}
        return meanings.pop() if len(meanings) == 1 else None

    def _usual_mark(self, amount: Amount) -> str | None:
        """$1,200 is over a thousand wherever it is written so, but 1.200 € can be either."""
        if amount.unit_is_first and amount.unit in _POINT_CURRENCIES:
            return "." if _PATTERNS["."].fullmatch(amount.number) else None
        is_plain = amount.unit in ("", PERCENT) and "," not in amount.number
        return "." if self.point_first and is_plain else None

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

    def quick_amounts(self, texts: Sequence[str]) -> NDArray[np.float64] | None:
        """The same for a column whose numbers all have one plain style, such as $1,200.50 or 12,5 %."""
        try:
            joined = "\n".join(texts) + "\n"
        except TypeError:
            return None
        first = next((text for text in texts if text not in MISSING), "")
        amount, affixes = amount_of(first), _AFFIXES.fullmatch(first)
        mark = self.mark or self._usual_mark(amount)
        if not (affixes and mark and self.number(first) is not None and joined.count("\n") == len(texts)):
            return None
        before, after = affixes.groups()
        thousands = "," if mark == "." else "."
        # Without a known mark, only a currency shows that a comma stands between thousands.
        grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|" if self.mark or amount.unit_is_first else ""
        cell = rf"-?{re.escape(before)}(?:{grouped}\d{{1,20}})(?:[{mark}]\d+)?{re.escape(after)}"
        if not re.fullmatch(rf"(?:(?:{cell}|{_ANY_MISSING})\n)*+", joined, re.ASCII):
            return None
        if after:
            joined = joined.replace(f"{after}\n", "e-2\n" if amount.unit == PERCENT else "\n")
        bare = joined.replace(before, "").replace(thousands, "").replace(mark, ".")
        return Notation(".").quick_numbers(bare.split("\n")[:-1])
