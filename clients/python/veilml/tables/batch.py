"""Some rows of a table, read a column at a time as numbers, categories or text."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml.tables.cells import MISSING, Cell, as_text, fold, plain, shown, typed
from veilml.tables.table import Table
from veilml_core.errors import InputError

Column = list[Any] | NDArray[Any]  # an array holds numbers or booleans, and a list anything
Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

NOT_A_NUMBER = frozenset(map(fold, MISSING))
_NUMBER_TYPES = frozenset({int, float, bool, type(None), np.float64, np.float32, np.int64})


def factorise(cells: list[Any]) -> tuple[list[Any], Codes]:
    """The distinct cells in order of appearance, and each cell's index among them."""
    indices = dict.fromkeys(cells, 0)
    indices.update(zip(list(indices), range(len(indices)), strict=True))
    return list(indices), np.fromiter(map(indices.__getitem__, cells), np.intp, len(cells))


class Batch:
    """`lines` holds each row's line in a text file, row in a sheet, or else its place counting from 1."""

    def __init__(
        self,
        table: Table,
        lines: Sequence[int],
        column_at: Callable[[int], Column],
        block: NDArray[Any] | None = None,
    ) -> None:
        self.table = table
        self.lines = lines
        self.column_at = column_at
        self._block = block  # all the columns, where they are one array of numbers

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Column:
        """The cells as the source holds them."""
        return self.column_at(self.table.position(name))

    def cells(self, names: Sequence[str]) -> list[tuple[Cell, ...]]:
        """Plain cells by row, for a batch so small that arrays would not pay."""
        return list(zip(*(map(plain, self.column(name)) for name in names), strict=True))

    def distinct(self, name: str) -> tuple[list[Cell], Codes]:
        """The distinct plain cells, and each row's index among them."""
        column = self.column(name)
        if len(column) == 1:
            return [plain(column[0])], np.zeros(1, np.intp)
        if isinstance(column, np.ndarray):
            numbers, codes = np.unique(column, return_inverse=True)
            return list(map(plain, numbers.tolist())), codes
        try:
            spellings, codes = factorise(column)
        except TypeError:  # a cell that is itself a list or the like
            return factorise(list(map(plain, column)))
        values = list(map(plain, spellings))
        if len(set(values)) == len(values):
            return values, codes
        values, merged = factorise(values)
        return values, merged[codes]

    def texts(self, name: str) -> list[str]:
        """The cells as typed, without padding. Only an empty cell gives empty text."""
        column = self.column(name)
        try:
            return list(map(str.strip, column))
        except TypeError:
            return list(map(as_text, column))

    def as_number(self, cell: Cell) -> float | None:
        """The finite number that a plain cell holds or spells, if any."""
        try:
            number = self.table.notation.number(cell) if isinstance(cell, str) else cell
            return float(number) if number is not None and math.isfinite(number) else None
        except OverflowError:
            return None

    def quick_numbers(self, name: str) -> Floats | None:
        """The column if it is all finite numbers and missing values in their ordinary spellings."""
        column = self.column(name)
        numbers: Floats | None
        if isinstance(column, list) and not (
            type(column[0]) in _NUMBER_TYPES and _NUMBER_TYPES.issuperset(map(type, column))
        ):
            numbers = self.table.notation.quick_numbers(column)
        else:
            try:
                numbers = np.array(column, np.float64)
            except OverflowError:
                return None
        return None if numbers is None or np.isinf(numbers).any() else numbers

    def numbers(self, name: str, missing: Iterable[Cell] = ()) -> Floats:
        """NaN stands for a missing value. `missing` adds to the usual spellings of one."""
        absent = set(map(typed, missing))
        numbers = self.quick_numbers(name)
        if numbers is None:
            numbers = self._careful_numbers(name, absent)
        if absent:
            numbers[np.isin(numbers, [value for value in absent if isinstance(value, int | float)])] = np.nan
        return numbers

    def _careful_numbers(self, name: str, absent: set[Cell]) -> Floats:
        values, codes = self.distinct(name)
        numbers = np.array(list(map(self.as_number, values)), np.float64)
        wrong = np.zeros(len(values), bool)
        for index in np.flatnonzero(np.isnan(numbers)).tolist():
            meaning = typed(values[index])
            if isinstance(meaning, bool):
                numbers[index] = meaning
            else:
                wrong[index] = not (meaning is None or meaning in NOT_A_NUMBER or meaning in absent)
        if wrong.any():
            row = int(wrong[codes].argmax())
            raise self.error(row, name, *self.table.notation.objection(as_text(values[codes[row]])))
        return numbers[codes]

    def matrix(self, names: Sequence[str]) -> Floats:
        """[rows, names] numbers, NaN where missing."""
        if self._block is not None:
            numbers = self._block[:, list(map(self.table.position, names))].astype(np.float64, copy=False)
            if not np.isinf(numbers).any():
                return numbers
        numbers = np.empty((len(self), len(names)))
        for index, name in enumerate(names):
            numbers[:, index] = self.numbers(name)
        return numbers

    def where(self, row: int) -> str:
        return f"{self.table.row_word} {self.lines[row]} of {self.table.source}"

    def error(self, row: int, name: str, problem: str, hint: str | None = None) -> InputError:
        """`problem` continues a sentence whose subject is the value: "is not a number"."""
        value = shown(self.column(name)[row])
        return InputError(f"{self.where(row)}, column {shown(name)}: {value} {problem.rstrip('.')}.", hint)


def flat_batch(table: Table, lines: Sequence[int], cells: list[Any]) -> Batch:
    """A batch of cells that are listed row after row."""
    width = len(table.names)
    return Batch(table, lines, lambda position: cells[position::width])
