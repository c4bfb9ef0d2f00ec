"""A table: named columns whose rows come in batches, as often as they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

from veilml.tables.batch import Batch
from veilml.tables.dates import date_readings
from veilml.tables.gaps import Gap
from veilml.tables.header import Header
from veilml.tables.notation import Notation
from veilml_core.errors import InputError

BATCH_ROWS = 16384


@dataclass(slots=True)
class Options:
    """See `open_table`."""

    columns: Sequence[str]
    header: bool
    names: Sequence[str]
    separator: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None
    landmarks: Sequence[str]
    date_order: str | None


class Table(ABC):
    row_word = "Row"
    is_sheet = False
    coded: frozenset[str] = frozenset()  # columns that the source itself declares to be categories

    def __init__(self, source: str, header: Header, options: Options) -> None:
        self.source = source
        self.header = header
        self.notation = Notation(options.decimal)
        self.date_order = options.date_order
        self._date_orders: dict[str, str | None] = {}
        self.resources: ExitStack | None = None
        self._positions: dict[str, int] = {}
        self.require(options.columns)

    @property
    def names(self) -> tuple[str, ...]:
        return self.header.names

    def require(self, names: Sequence[str]) -> None:
        """Refuse the table unless each of the names fits exactly one of its columns."""
        self._positions.update(zip(names, self.header.positions(names, self.source), strict=True))

    def position(self, name: str) -> int:
        if name not in self._positions:
            self.require([name])
        return self._positions[name]

    def batches(self, max_rows: int = BATCH_ROWS) -> Iterator[Batch]:
        """The rows from the start. Every batch but the last is full, so sizes tell nothing of the cells."""
        if max_rows < 1:
            raise InputError("A batch must hold at least one row.")
        return self._batches(max_rows)

    @abstractmethod
    def _batches(self, size: int) -> Iterator[Batch]: ...

    def gaps(self) -> list[Gap]:
        """The empty rows of the whole table."""
        gaps, start = [], 0
        for batch in self.batches():
            gaps += [replace(gap, row=start + gap.row) for gap in batch.gaps]
            start += len(batch)
        return gaps

    def date_order_shown(self, name: str) -> str | None:
        """The order of day and month that a column's dates show, such as 31/01/2024, if they all agree."""
        if name not in self._date_orders:
            orders: set[str] = set()
            for batch in self.batches():
                for fits in map(date_readings, set(batch.copied(name))):
                    orders.update(fits if len(fits) == 1 else ())
            self._date_orders[name] = orders.pop() if len(orders) == 1 else None
        return self._date_orders[name]

    def close(self) -> None:
        if self.resources:
            self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
