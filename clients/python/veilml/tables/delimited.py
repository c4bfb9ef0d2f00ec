"""CSV, TSV and their kin, streamed a block at a time."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from typing import IO

from veilml.tables.gaps import EmptyRows
from veilml.tables.header import HEADER_SEARCH_ROWS, extent, find_header, usual
from veilml.tables.notation import readings
from veilml.tables.records import Chunk, Record, RecordTable
from veilml.tables.table import Options
from veilml.tables.text_file import TextFile
from veilml_core.errors import InputError

SEPARATORS = "\t;|,"  # the comma comes last on a tie, since it also occurs inside numbers
WHOLE_LINE = "\uffff"  # no character of any text, and so the separator of a file with one column
SAMPLE_ROWS = 500
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": WHOLE_LINE}
_EXCEL_DIRECTIVE = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)


def _named_separator(name: str) -> str:
    separator = _SEPARATOR_NAMES.get(name.lower(), name)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{name!r} cannot be a separator.", "Give one character, or tab, space or none.")
    return separator


class DelimitedTable(RecordTable):
    row_word = "Line"
    uneven_hint = (
        "Give every row a cell for each column, and put quotes around a cell that holds the separator."
    )

    def __init__(self, file: IO[bytes], source: str, options: Options) -> None:
        self._open = partial(TextFile, file, source, options.encoding)
        start = self._open().block(0)
        directive = _EXCEL_DIRECTIVE.fullmatch(start)
        self._directive_lines = 1 if directive else 0
        if options.separator:
            self._separator = _named_separator(options.separator)
        else:
            self._separator = directive[1] if directive else self._choose_separator(options)
        sample = self._sample(self._separator, SAMPLE_ROWS)
        # Where 1.234 is over a thousand, spreadsheets separate with semicolons or tabs.
        super().__init__(source, sample, options, point_first=self._separator not in ";\t")
        self.header_line = max(self.header_line, self._directive_lines)

    def _sample(self, separator: str, count: int) -> list[Record]:
        text = self._open()
        sample = []
        while block := text.block(4096):
            for line, row in text.records(block, separator):
                if line > self._directive_lines and extent(row):
                    sample.append((line, row))
                if len(sample) == count:
                    return sample
        return sample

    def _choose_separator(self, options: Options) -> str:
        """The one that shows most of the wanted names, and then the one that splits rows most evenly."""
        start = self._open().block()
        lone_column = not options.header and len(options.names or options.columns) == 1
        best, best_score, failure = WHOLE_LINE, (0, 0.0), None
        for separator in filter(start.__contains__, SEPARATORS):
            try:
                rows = [row for _, row in self._sample(separator, HEADER_SEARCH_ROWS)]
            except InputError as error:  # quotes make sense only with the right separator
                failure = error
                continue
            if not rows:
                return separator
            index, matches = find_header(rows, options.landmarks) if options.header else (0, 0)
            widths = list(map(len, rows[index:]))
            width = widths[0] if options.header else usual(widths)
            evenness = widths.count(width) / len(rows)
            if width == 1 or (lone_column and (evenness < 1 or len(rows) < 3)):
                continue
            if (matches, evenness) > best_score:
                best, best_score = separator, (matches, evenness)
        by_name = options.header and options.landmarks
        if by_name and not best_score[0] and len(options.landmarks) == 1 and self._is_one_column(options):
            return WHOLE_LINE
        if (best == WHOLE_LINE or (by_name and not best_score[0])) and self._is_spaced(options):
            return " "
        if failure and not (best_score[0] if by_name else best_score[1] or lone_column):
            raise failure
        return best

    def _is_one_column(self, options: Options) -> bool:
        try:
            rows = [row for _, row in self._sample(WHOLE_LINE, HEADER_SEARCH_ROWS)]
        except InputError:
            return False
        return bool(rows) and find_header(rows, options.landmarks)[1] == 1

    def _is_spaced(self, options: Options) -> bool:
        """Sentences have spaces too, so every row must split alike, and show the wanted names or numbers."""
        try:
            rows = [row for _, row in self._sample(" ", HEADER_SEARCH_ROWS)]
        except InputError:
            return False
        if not rows:
            return False
        index, matches = find_header(rows, options.landmarks) if options.header else (0, 0)
        width, *other_widths = set(map(extent, rows[index:]))
        if other_widths or width == 1:
            return False
        if matches:
            return len(rows) > index + 1
        if expected := len(options.names or options.columns):
            return expected > 1 and (width == expected or self._has_numbers(rows))
        return self._has_numbers(rows)

    @staticmethod
    def _has_numbers(rows: list[list[str]]) -> bool:
        return 2 * sum(bool(readings(cell)) for cell in rows[-1]) >= extent(rows[-1])

    def _chunks(self, empty_rows: EmptyRows) -> Iterator[Chunk]:
        text = self._open()
        while text.lines_read < self.header_line and (block := text.block(0)):
            yield self._even(text.records(block, self._separator), empty_rows)
        while True:
            first = text.lines_read + 1
            if not (block := text.block()):
                return
            if cells := self._regular_cells(block):
                yield range(first, text.lines_read + 1), cells
            else:
                yield self._even(text.records(block, self._separator), empty_rows)

    def _regular_cells(self, block: str) -> list[str] | None:
        """The cells of a block whose every line is one full row, found with no step for each row."""
        separator, width = self._separator, len(self.names)
        lines = block.split("\n")[:-1]
        if '"' in block or separator == " ":
            if separator == " ":
                lines = list(map(str.strip, lines))
            try:
                rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                return None
            if len(rows) != len(lines) or set(map(len, rows)) != {width}:
                return None
            cells = list(chain.from_iterable(rows))
        elif set(map(str.count, lines, repeat(separator))) == {width - 1}:
            cells = separator.join(lines).split(separator)
        else:
            return None
        no_row_is_empty = any(all(map(str.strip, cells[position::width])) for position in range(width))
        return cells if no_row_is_empty else None
