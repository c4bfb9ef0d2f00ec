"""Some rows of a table, read a column at a time as numbers, categories or text."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from veilml.tables.amounts import PERCENT
from veilml.tables.cells import MISSING, Cell, Formatted, Uncalculated, as_text, fold, plain, shown, typed
from veilml.tables.dates import date_objection, date_readings, day_number
from veilml.tables.gaps import Gap
from veilml.tables.notation import Notation, amount_of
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


def _texts(column: Column) -> list[str]:
    try:
        return list(map(str.strip, column))
    except TypeError:
        return list(map(as_text, column))


def _is_absent(meaning: Cell, absent: set[Cell]) -> bool:
    return meaning is None or meaning in NOT_A_NUMBER or meaning in absent


class CellError(InputError):
    """One bad cell. `place` is its line and its column's position, and `problem` is what is wrong."""

    line: int
    place: tuple[int, int]
    column: str
    problem: str


class Origin(Protocol):
    """What a batch needs of the table that it comes from."""

    source: str
    row_word: str
    is_sheet: bool
    notation: Notation
    date_order: str | None

    @property
    def names(self) -> tuple[str, ...]: ...

    def position(self, name: str) -> int: ...

    def batches(self) -> Iterator["Batch"]: ...

    def date_order_shown(self, name: str) -> str | None: ...


class Batch:
    """`lines` holds each row's line in a text file, row in a sheet, or else its place counting from 1.

    `gaps` are the empty rows that were skipped above its rows.
    """

    def __init__(
        self,
        table: Origin,
        lines: Sequence[int],
        column_at: Callable[[int], Column],
        block: NDArray[Any] | None = None,
        gaps: Sequence[Gap] = (),
    ) -> None:
        self.table = table
        self.lines = lines
        self.gaps = gaps
        self.column_at = column_at
        self._block = block  # all the columns, where they are one array of numbers

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Column:
        """The cells as the source holds them."""
        column = self.column_at(self.table.position(name))
        return self._sheet_values(name, column) if self.table.is_sheet else column

    def _sheet_values(self, name: str, column: Column) -> Column:
        kinds = list(map(type, column))
        if Uncalculated in kinds:
            row = kinds.index(Uncalculated)
            problem = f"in cell {column[row].address} is a formula that was never calculated"
            raise self.error(row, name, problem, "Open the workbook in a spreadsheet, and save it again.")
        return list(map(plain, column)) if Formatted in kinds else column

    @cached_property
    def _whole_column(self) -> Callable[[int], Column]:
        """A batch is often cut into many parts, and fetching a column anew for each would be quadratic."""
        return cache(self.column_at)

    def part(self, start: int, stop: int) -> "Batch":
        """The rows from `start` up to `stop`."""
        block = None if self._block is None else self._block[start:stop]
        gaps = [replace(gap, row=gap.row - start) for gap in self.gaps if start <= gap.row < stop]
        return Batch(
            self.table, self.lines[start:stop], lambda at: self._whole_column(at)[start:stop], block, gaps
        )

    def cells(self, names: Sequence[str]) -> list[tuple[Cell, ...]]:
        """Plain cells by row, for a batch so small that arrays would not pay."""
        return list(zip(*(map(plain, self.column(name)) for name in names), strict=True))

    def distinct(self, name: str) -> tuple[list[Cell], Codes]:
        """The distinct plain cells, and each row's index among them."""
        column = self.column(name)
        if len(column) == 1:
            return [plain(column[0])], np.zeros(1, np.intp)
        if isinstance(column, np.ndarray):
            numbers, codes = _unique(column)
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
        return _texts(self.column(name))

    def copied(self, name: str) -> list[str]:
        """The cells as their file shows them, to stand beside the results."""
        return self.copied_at(self.table.position(name))

    def copied_at(self, position: int) -> list[str]:
        column = self.column_at(position)
        if self.table.is_sheet:
            column = [cell.text if isinstance(cell, Formatted) else cell for cell in column]
        return _texts(column)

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
            if numbers is None:
                numbers = self.table.notation.quick_amounts(column)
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
        is_measurement = not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all()
        for index in np.flatnonzero(np.isnan(numbers)).tolist():
            meaning = typed(values[index])
            if isinstance(meaning, bool):
                numbers[index], wrong[index] = meaning, is_measurement
            else:
                wrong[index] = not _is_absent(meaning, absent)
        if wrong.any():
            row = int(wrong[codes].argmax())
            raise self.error(row, name, *self.table.notation.objection(as_text(values[codes[row]])))
        self._check_units(name, values, numbers, codes)
        return numbers[codes]

    def _check_units(self, name: str, values: list[Cell], numbers: Floats, codes: Codes) -> None:
        """Two currencies cannot be compared, and a bare 7 among percentages could be 7% or 700%."""
        units = [amount_of(value).unit if isinstance(value, str) else "" for value in values]
        usual = next(filter(None, units), None)
        for code, unit in enumerate(units if usual else ()):
            if unit != usual and (unit or (usual == PERCENT and abs(numbers[code]) > 1)):
                problem = f"is not in {usual}, as other values of the column are"
                hint = "Give the whole column in one unit."
                raise self.error(int((codes == code).argmax()), name, problem, hint)

    def dates(self, name: str, missing: Iterable[Cell] = ()) -> Floats:
        """Days since 1970-01-01, and NaN where missing."""
        absent = set(map(typed, missing))
        values, codes = self.distinct(name)
        order = self.table.date_order
        days = np.array([day_number(as_text(value), order) for value in values], np.float64)
        for code in np.flatnonzero(np.isnan(days)).tolist():
            if _is_absent(typed(values[code]), absent):
                continue
            text = as_text(values[code])
            if not order and date_readings(text):
                order = self.table.date_order_shown(name)
            if (day := day_number(text, order)) is None:
                raise self.error(int((codes == code).argmax()), name, *date_objection(text, order))
            days[code] = day
        return days[codes]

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

    def error(self, row: int, name: str, problem: str, hint: str | None = None) -> CellError:
        """`problem` continues a sentence whose subject is the value: "is not a number"."""
        position = self.table.position(name)
        problem = f"{shown(self.column_at(position)[row])} {problem.rstrip('.')}."
        error = CellError(f"{self.where(row)}, column {shown(name)}: {problem}", hint)
        error.line, error.column, error.problem = self.lines[row], name, problem
        error.place = error.line, position
        return error


def flat_batch(table: Origin, lines: Sequence[int], cells: list[Any]) -> Batch:
    """A batch of cells that are listed row after row."""
    width = len(table.names)
    return Batch(table, lines, lambda position: cells[position::width])


def _unique(column: NDArray[Any]) -> tuple[NDArray[Any], Codes]:
    """The sorted distinct values, and each row's index among them. Small codes are counted, not sorted."""
    column = np.ascontiguousarray(column)
    if column.dtype.kind == "i" and len(column) and column.min() >= 0 and column.max() < len(column):
        is_present = np.bincount(column) > 0
        return np.flatnonzero(is_present), (np.cumsum(is_present) - 1).take(column)
    return np.unique(column, return_inverse=True)
