"""JSON Lines: an object on each line, whose keys are the column names."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO, Any

from veilml.tables.batch import Batch, Column
from veilml.tables.header import Header, header_of
from veilml.tables.table import Options, Table
from veilml.tables.text_file import TextFile
from veilml_core.errors import InputError

SAMPLE_ROWS = 500
Row = dict[str, Any]


class JsonLinesTable(Table):
    """Many writers leave out a key whose value is null, so one that only some rows lack is missing."""

    row_word = "Line"

    def __init__(self, file: IO[bytes], source: str, options: Options) -> None:
        self.source = source
        self._open = partial(TextFile, file, source, options.encoding)
        self._keys = self._find_keys(options)
        super().__init__(source, Header(self._keys), options)

    def _find_keys(self, options: Options) -> list[str]:
        """Those of every row, unless the first rows already have all that are wanted."""
        keys: dict[str, Any] = {}
        for count, (_, row) in enumerate(self._rows(), 1):
            keys.update(row)
            if count == SAMPLE_ROWS and options.columns and keys.keys() >= set(options.columns):
                break
        return list(keys)

    def _rows(self) -> Iterator[tuple[int, Row]]:
        text = self._open()
        while block := text.block():
            lines = block.split("\n")[:-1]
            for number, line in enumerate(lines, text.lines_read - len(lines) + 1):
                if line.strip():
                    yield number, self._parse(number, line)

    def _parse(self, number: int, line: str) -> Row:
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line), dict):
                return row
        hint = 'JSON Lines has one whole object on each line, such as {"age": 54}.'
        raise InputError(f"Line {number} of {self.source} is not a JSON object.", hint)

    def _column(self, lines: list[int], rows: list[Row], position: int) -> Column:
        key = self._keys[position]
        with suppress(KeyError):
            return [row[key] for row in rows]
        return [self._cell(line, row, key) for line, row in zip(lines, rows, strict=True)]

    def _cell(self, line: int, row: Row, key: str) -> Any:
        if key in row:
            return row[key]
        if respelt := header_of(tuple(row)).find(key):
            other = list(row)[respelt[0]]
            message = f"Line {line} of {self.source} has the key {other!r} where other lines have {key!r}."
            raise InputError(message, "Spell each key the same way on every line.")
        return None

    def _batches(self, size: int) -> Iterator[Batch]:
        rows = self._rows()
        while numbered := list(islice(rows, size)):
            lines, objects = map(list, zip(*numbered, strict=True))
            yield Batch(self, lines, partial(self._column, lines, objects))
