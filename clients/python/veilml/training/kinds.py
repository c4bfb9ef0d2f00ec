"""Whether a column holds numbers or categories, and the signs that it should hold neither."""

import re

import numpy as np

from veilml.schema.document import Floats
from veilml.tables import Batch, Cell
from veilml.tables.batch import NOT_A_NUMBER
from veilml.tables.cells import as_text, fold, listed, plain, shown
from veilml.tables.dates import date_readings
from veilml.tables.notation import readings
from veilml.training.columns import CategoryColumn
from veilml_core.errors import InputError
from veilml_core.shape import MAX_CLASSES

FEW_LEVELS = 12  # a scale such as 1, 2, 3, more
STRAY_SHARE = 0.05
MANY_VALUES = 20
_AROUND_AMOUNTS = "$€£¥₹%() \u00a0\u202f"
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])id)$|[a-z]I[dD]$")


def _is_amount(cell: Cell) -> bool:
    """Also what is meant as a number but cannot be read as one, so that it ends in an error."""
    if isinstance(cell, str):
        return bool(readings(cell.strip(_AROUND_AMOUNTS)))
    return not isinstance(cell, bool)


class Census:
    """Counts the numbers, the dates and the other words of one column."""

    def __init__(self, name: str, kept: frozenset[str]) -> None:
        self.name = name
        self._kept = kept
        self._numbers = self._words = self._dates = 0
        self._levels: set[float] = set()

    def add(self, batch: Batch) -> None:
        numbers = batch.quick_numbers(self.name)
        if numbers is not None and not self._may_hold_booleans(batch, numbers):
            numbers = numbers[~np.isnan(numbers)]
            self._numbers += len(numbers)
        else:
            cells, codes = batch.distinct(self.name)
            amounts = []
            for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
                if cell is None or (
                    isinstance(cell, str) and cell not in self._kept and fold(cell) in NOT_A_NUMBER
                ):
                    continue
                if _is_amount(cell):
                    self._numbers += count
                    amounts.append(batch.as_number(cell) or 0.0)
                else:
                    self._words += count
                    self._dates += count * bool(date_readings(as_text(cell)))
            numbers = np.array(amounts)
        if len(self._levels) <= FEW_LEVELS:
            self._levels.update(np.unique(numbers)[: FEW_LEVELS + 1].tolist())

    def _may_hold_booleans(self, batch: Batch, numbers: Floats) -> bool:
        return isinstance(plain(batch.column(self.name)[int(np.isnan(numbers).argmin())]), bool)

    @property
    def is_dates(self) -> bool:
        """True also with strays among the dates: reading the column then names them."""
        return 2 * self._dates > self._numbers + self._words

    @property
    def is_numeric(self) -> bool:
        """True also where words are strays among numbers: reading the column then names the first of them."""
        if not self._words or self._words > self._numbers:
            return self._numbers > self._words
        is_scale = len(self._levels) <= FEW_LEVELS and all(level.is_integer() for level in self._levels)
        return not is_scale or self._words <= max(1, STRAY_SHARE * self._numbers)


def _hardly_repeats(column: CategoryColumn, share: float) -> bool:
    return len(column.values) > max(MANY_VALUES, share * np.count_nonzero(column.codes >= 0))


def check_label(label: CategoryColumn) -> None:
    count = len(label.values)
    numbers = [number for value in label.values for number in list(readings(str(value)).values())[:1]]
    measured = count > MANY_VALUES and len(numbers) == count and not all(map(float.is_integer, numbers))
    if count > MAX_CLASSES or _hardly_repeats(label, 0.2 if measured else 0.8):
        raise InputError(
            f"The label {shown(label.name)} has {count:,} different values in {len(label.codes):,} rows "
            f"({listed(label.values, 3)}), so it looks like a measurement or an id.",
            f"Choose the column that names each row's class (at most {MAX_CLASSES}), or group the values.",
        )


def check_category(column: CategoryColumn) -> None:
    """Every token holder reads the categories, so names and messages must not turn into them by default."""
    if _hardly_repeats(column, 0.5):
        raise InputError(
            f"Column {shown(column.name)} has {len(column.values):,} different values in "
            f"{len(column.codes):,} rows ({listed(column.values, 2)}), so it looks like an id or free text.",
            "Leave it out with --ignore, count its words with --text, or keep it with --categorical, "
            "which shows every value to the token's holders.",
        )


def looks_like_id(name: str, numbers: Floats) -> bool:
    counts_up = len(numbers) > MANY_VALUES and bool((np.diff(numbers) == 1).all())
    return counts_up or bool(_ID_NAME.search(name))
