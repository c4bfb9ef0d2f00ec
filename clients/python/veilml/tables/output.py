"""Results as CSV, written a batch at a time, in which no cell can act as a formula."""

import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np

from veilml.tables.cells import as_text
from veilml.tables.gaps import Gap, fill_gaps

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[+-](?:[\d.,]+(?:[eE][+-]?\d+)?)?")  # a signed number, or a sign alone
_QUOTED = re.compile(r'[",;\t\r\n]')  # a spreadsheet may split on any of the usual separators
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_EMPTY_CELL = '""'  # alone on its line, since a blank line would not count as a row
_ORDINARY = re.compile(r"[\w.]*")


def spreadsheet_safe(text: str) -> str:
    """A leading apostrophe makes a spreadsheet take the cell as text."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


class CsvWriter:
    """Writes the header at once. A terminal gets control characters as escapes, which it cannot obey."""

    def __init__(self, stream: IO[str], header: Iterable[str]) -> None:
        self._stream = stream
        self._terminal = stream.isatty()
        self.write(*([name] for name in header))

    def _field(self, text: str) -> str:
        if self._terminal:
            text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
        text = spreadsheet_safe(text)
        return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text

    def _fields(self, column: Any) -> list[str]:
        cells = column.tolist() if isinstance(column, np.ndarray) else list(column)
        kinds = set(map(type, cells))
        if kinds != {str}:
            cells = list(map(str if kinds <= {int, bool} else as_text, cells))
        distinct = set(cells)
        if _ORDINARY.fullmatch("".join(distinct)):
            return cells
        fields = {text: self._field(text) for text in distinct}
        return list(map(fields.__getitem__, cells))

    def write(self, *columns: Sequence[Any] | np.ndarray[Any, Any], gaps: Sequence[Gap] = ()) -> None:
        """Add rows, given as one list or array for each column, and keep the input's empty rows in place."""
        fields = list(map(self._fields, columns))
        if len(fields) == 1 and "" in fields[0]:
            fields = [[field or _EMPTY_CELL for field in fields[0]]]
        if fields and fields[0]:
            lines = list(map(",".join, zip(*fields, strict=True)))
            if gaps:
                lines = fill_gaps(lines, gaps, row=["," * (len(fields) - 1) or _EMPTY_CELL], blank=[""])
            self._stream.write("\n".join(lines) + "\n")
