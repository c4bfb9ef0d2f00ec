"""Parquet files, streamed a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from veilml.tables.batch import Batch, Column
from veilml.tables.header import Header, without_stored_index
from veilml.tables.table import Options, Table
from veilml_core.errors import InputError

READ_BUFFER_BYTES = 1 << 16


class ParquetTable(Table):
    def __init__(self, file: IO[bytes], source: str, options: Options) -> None:
        self.source = source
        with self._reading():
            self._file = pyarrow.parquet.ParquetFile(file, buffer_size=READ_BUFFER_BYTES, pre_buffer=False)
            stored = self._file.schema_arrow.names
        names = without_stored_index(stored, options.columns)
        kept = set(names)
        self._stored_positions = [position for position, name in enumerate(stored) if name in kept]
        super().__init__(source, Header(names), options)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError):
            raise InputError(f"The Parquet file {self.source} is damaged.", "Export it again.") from None

    def _column(self, rows: Any, position: int) -> Column:
        column, kinds = rows.column(self._stored_positions[position]), pyarrow.types
        with self._reading():
            if kinds.is_floating(column.type) or (kinds.is_integer(column.type) and not column.null_count):
                return column.to_numpy()
            return column.to_pylist()

    def _pieces(self, size: int) -> Iterator[Any]:
        """Arrow may cut a batch short at the end of a row group."""
        held = self._file.schema_arrow.empty_table()
        with self._reading():
            for piece in self._file.iter_batches(size, use_threads=False):
                held = pyarrow.concat_tables([held, pyarrow.Table.from_batches([piece])])
                if len(held) >= size:
                    yield held.slice(0, size)
                    held = held.slice(size)
        if len(held):
            yield held

    def _batches(self, size: int) -> Iterator[Batch]:
        for index, rows in enumerate(self._pieces(size)):
            first = index * size + 1
            yield Batch(self, range(first, first + len(rows)), partial(self._column, rows))
