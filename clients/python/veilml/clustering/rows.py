"""An owner's table as coordinates, checked against a job's columns on the owner's machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilml.tables import Batch, CategoryMatcher, Table, is_missing, open_table, read_all
from veilml.tables.cells import listed
from veilml_common.jobs import Column
from veilml_core.errors import InputError

Floats = NDArray[np.float64]

_BATCH_CELLS = 1 << 18
_MISSING, _UNKNOWN = -1, -2  # in place of a category's index
_SHOWN_CATEGORIES = 8


@contextmanager
def opened(source: Any, columns: Sequence[Column], **table_options: Any) -> Iterator[Table]:
    """A table that has these columns. One that was already open stays open."""
    table = open_table(source, columns=[column.name for column in columns], **table_options)
    with nullcontext() if table is source else table:
        yield table


class RowReader:
    """Gives [row, coordinate] in the columns' own units, with each category as a 0 or a 1.

    A missing value takes its column's fill. Without one it is an error, or NaN with `keep_missing`.
    """

    def __init__(
        self, columns: Sequence[Column], *, bounded: bool = True, keep_missing: bool = False
    ) -> None:
        self._columns, self._bounded, self._keep_missing = columns, bounded, keep_missing
        self._matchers = {column.name: CategoryMatcher(column.categories) for column in columns}

    def batches(self, table: Table) -> Iterator[tuple[Batch, Floats]]:
        dimensions = sum(len(column.coordinates) for column in self._columns)
        for batch in table.batches(_BATCH_CELLS // max(16, dimensions)):
            yield batch, self.read(batch)

    def read(self, batch: Batch) -> Floats:
        readers = [partial(self._flags if c.categories else self._numbers, c) for c in self._columns]
        return np.vstack(read_all(batch, readers)).T

    def _numbers(self, column: Column, batch: Batch) -> Floats:
        values = batch.numbers(column.name)
        missing = np.isnan(values)
        self._check_missing(column, batch, missing)
        if self._bounded and (outside := (values < column.low) | (values > column.high)).any():
            problem = f"is outside the job's bounds, {column.low:.15g} to {column.high:.15g}"
            hint = "Correct it, or propose a job with wider bounds."
            raise batch.error(int(outside.argmax()), column.name, problem, hint)
        return values if column.fill is None else np.where(missing, column.fill, values)

    def _flags(self, column: Column, batch: Batch) -> Floats:
        def index_of(cell: Any) -> int:
            index = self._matchers[column.name](cell) if cell is not None else None
            return index if index is not None else _MISSING if is_missing(cell) else _UNKNOWN

        cells, codes = batch.distinct(column.name)
        indexes = np.array(list(map(index_of, cells)))[codes]
        if (unknown := indexes == _UNKNOWN).any():
            hint = f"They are {listed(column.categories, _SHOWN_CATEGORIES)}."
            raise batch.error(int(unknown.argmax()), column.name, "is not one of the job's categories", hint)
        self._check_missing(column, batch, indexes == _MISSING)
        if column.fill is not None:
            indexes[indexes == _MISSING] = column.categories.index(str(column.fill))
        flags = indexes == np.arange(len(column.categories))[:, None]
        return np.where(indexes == _MISSING, np.nan, flags)

    def _check_missing(self, column: Column, batch: Batch, missing: NDArray[np.bool_]) -> None:
        if column.fill is None and not self._keep_missing and missing.any():
            hint = "Fill it in, or use a job whose terms say what it counts as (fill=, or --fill)."
            raise batch.error(int(missing.argmax()), column.name, "is missing", hint)


def read_rows(source: Any, columns: Sequence[Column], **table_options: Any) -> Floats:
    """A whole small table."""
    with opened(source, columns, **table_options) as table:
        if not (parts := [values for _, values in RowReader(columns).batches(table)]):
            raise no_rows(table)
    return np.concatenate(parts)


def no_rows(table: Table) -> InputError:
    return InputError(f"There are no rows in {table.source}.")
