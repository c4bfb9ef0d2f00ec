"""A table: named columns whose rows come in batches, as often as they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from veilml.tables.header import Header
from veilml.tables.notation import Notation
from veilml_core.errors import InputError

if TYPE_CHECKING:
    from veilml.tables.batch import Batch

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


class Table(ABC):
    row_word = "Row"
    coded: frozenset[str] = frozenset()  # columns that the source itself declares to be categories

    def __init__(self, source: str, header: Header, options: Options) -> None:
        self.source = source
        self.header = header
        self.notation = Notation(options.decimal)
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

    def batches(self, max_rows: int = BATCH_ROWS) -> Iterator["Batch"]:
        """The rows from the start. Every batch but the last is full, so sizes tell nothing of the cells."""
        if max_rows < 1:
            raise InputError("A batch must hold at least one row.")
        return self._batches(max_rows)

    @abstractmethod
    def _batches(self, size: int) -> Iterator["Batch"]: ...

    def close(self) -> None:
        if self.resources:
            self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
