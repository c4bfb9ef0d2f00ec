"""What text files and sheets share: titles above the header, empty rows, and rows of uneven length."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from veilml.tables.batch import Batch, flat_batch
from veilml.tables.cells import shown
from veilml.tables.header import Header, check_is_header, extent, find_header, positional_names
from veilml.tables.notation import Notation
from veilml.tables.table import Options, Table
from veilml_core.errors import InputError

Record = tuple[int, list[Any]]  # the line on which a row starts, and its cells
Chunk = tuple[Sequence[int], list[Any]]  # the lines of some rows, and all their cells in one list


class RecordTable(Table):
    """`sample` holds the first rows that are not empty."""

    short_rows_are_whole = False  # a sheet leaves out the empty cells at a row's end
    uneven_hint = "Give that column a name, or clear the cell."

    def __init__(self, source: str, sample: list[Record], options: Options, *, point_first: bool) -> None:
        if not sample:
            raise InputError(f"There is nothing in {source}: it is empty.", "Export the table again.")
        rows = [row for _, row in sample]
        if options.header:
            index, _ = find_header(rows, options.landmarks)
            if not options.columns:
                check_is_header(rows[index], source)
            self.header_line = sample[index][0]
            names, rows = rows[index], rows[index + 1 :]
            if self.short_rows_are_whole:
                names = names + [None] * (max(map(extent, rows), default=0) - len(names))
            names = names[: max(map(extent, [names, *rows]))]
        else:
            self.header_line = 0
            width = max(map(extent, rows if self.short_rows_are_whole else rows[:1]))
            known = len(options.names or options.columns)
            spare = known if self.short_rows_are_whole else len(rows[0])  # empty last cells may be columns
            if width < known <= spare:
                width = known
            elif not self.short_rows_are_whole:
                width = min(spare, max(map(extent, rows)))
            names = list(positional_names(width, options.columns, options.names, source))
        super().__init__(source, Header(names), options)
        if not options.decimal:
            self.notation = Notation.of_sample(chain.from_iterable(rows), point_first=point_first)

    @abstractmethod
    def _chunks(self) -> Iterator[Chunk]:
        """The rows below the header."""

    def _even(self, records: Iterable[Record]) -> Chunk:
        """Drop empty rows, and bring the others to the header's width."""
        width = len(self.names)
        lines, cells = [], []
        for line, row in records:
            filled = extent(row)
            if not filled or line <= self.header_line:
                continue
            if filled > width or (len(row) < width and not self.short_rows_are_whole):
                raise self._uneven(line, row)
            lines.append(line)
            cells += row[:width] + [None] * (width - len(row))
        return lines, cells

    def _uneven(self, line: int, row: list[Any]) -> InputError:
        width = len(self.names)
        if len(row) > width:
            detail = f"{shown(row[extent(row) - 1])} has no column"
        else:
            detail = f"it starts with {shown(row[0])} and lacks column {shown(self.names[len(row)])}"
        count = "1 cell" if len(row) == 1 else f"{len(row)} cells"
        return InputError(
            f"{self.row_word} {line} of {self.source} has {count}, not {width}: {detail}.", self.uneven_hint
        )

    def _batches(self, size: int) -> Iterator[Batch]:
        width = len(self.names)
        lines: list[int] = []
        cells: list[Any] = []
        for more_lines, more_cells in self._chunks():
            lines += more_lines
            cells += more_cells
            full = len(lines) - len(lines) % size
            for start in range(0, full, size):
                end = start + size
                yield flat_batch(self, lines[start:end], cells[start * width : end * width])
            del lines[:full], cells[: full * width]
        if lines:
            yield flat_batch(self, lines, cells)
