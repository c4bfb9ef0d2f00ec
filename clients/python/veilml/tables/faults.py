"""Reporting the first several bad cells of a table at once, in the file's order."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

from veilml.tables.batch import Batch, CellError
from veilml_core.errors import InputError

MOST_REPORTED = 5
Value = TypeVar("Value")
Reader = Callable[[Batch], Value]


def read_all(batch: Batch, readers: Sequence[Reader[Value]]) -> list[Value]:
    """What each reader makes of the batch. If one refuses a cell, the error names the next bad cells too."""
    try:
        return [read(batch) for read in readers]
    except CellError as error:
        raise _together(_first_faults(batch, readers) or [error]) from None


def _faults(batch: Batch, read: Reader[Any]) -> Iterator[CellError]:
    """A reader stops at one bad cell, which need not be its first, so both sides of it are read again."""
    while len(batch):
        try:
            read(batch)
            return
        except CellError as error:
            row = batch.lines.index(error.line)
            yield from _faults(batch.part(0, row), read)
            yield error
            batch = batch.part(row + 1, len(batch))


def _from_here_on(batch: Batch) -> Iterator[Batch]:
    yield batch
    for later in batch.table.batches():
        if later.lines[-1] > batch.lines[-1]:
            yield later.part(sum(line <= batch.lines[-1] for line in later.lines), len(later))


def _first_faults(batch: Batch, readers: Sequence[Reader[Any]]) -> list[CellError]:
    found: dict[tuple[int, int], CellError] = {}  # by place, since several readers may share a column
    with suppress(InputError):  # a broken row further on ends the search
        for rows in _from_here_on(batch):
            for fault in heapq.merge(*(_faults(rows, read) for read in readers), key=attrgetter("place")):
                found.setdefault(fault.place, fault)
                if len(found) > MOST_REPORTED:
                    return list(found.values())
    return list(found.values())


def _together(faults: list[CellError]) -> InputError:
    if len(faults) == 1:
        return faults[0]
    reported = faults[:MOST_REPORTED]
    lines = [fault.message for fault in reported]
    if len(faults) > MOST_REPORTED:
        lines.append("More bad cells follow.")
    hints = dict.fromkeys(fault.hint for fault in reported if fault.hint)
    return InputError("\n".join(lines), " ".join(hints), faults[0].reason)
