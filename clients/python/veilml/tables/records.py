"""What text files and sheets share: titles above the header, empty rows, and rows of uneven length."""

from abc import abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from math import isclose
from typing import Any

from veilml.tables.batch import Batch
from veilml.tables.cells import as_text, fold, plain, shown
from veilml.tables.gaps import EmptyRows
from veilml.tables.header import Header, check_is_header, extent, find_header, positional_names, usual
from veilml.tables.notation import Notation
from veilml.tables.table import Options, Table
from veilml_core.errors import InputError

Record = tuple[int, list[Any]]  # the line on which a row starts, and its cells
Chunk = tuple[Sequence[int], list[Any]]  # the lines of some rows, and all their cells in one list

LOOSE_CELLS = 1 << 14
_TOTAL_WORDS = frozenset({"total", "totals", "grand total", "sum"})
_JOINT = "\0"


class _HeldRows:
    """A batch's cells. Runs of them are joined into one string, which takes a tenth of the memory."""

    def __init__(self, width: int) -> None:
        self.lines = array("q")
        self._runs: list[list[str | list[Any]]] = [[] for _ in range(width)]
        self._loose: list[Any] = []  # row after row

    def add(self, lines: Sequence[int], cells: list[Any]) -> None:
        self.lines.extend(lines)
        self._loose += cells
        if len(self._loose) > max(LOOSE_CELLS, 32 * len(self._runs)):
            for position, runs in enumerate(self._runs):
                runs.append(self._joined(self._loose[position :: len(self._runs)]))
            self._loose = []

    @staticmethod
    def _joined(cells: list[Any]) -> str | list[Any]:
        try:
            run = _JOINT.join(cells)
        except TypeError:  # a sheet's cells are not all text
            return cells
        return run if run.count(_JOINT) == len(cells) - 1 else cells

    def column(self, position: int) -> list[Any]:
        cells: list[Any] = []
        for run in self._runs[position]:
            cells += run.split(_JOINT) if isinstance(run, str) else run
        cells += self._loose[position :: len(self._runs)]
        return cells


def _title_rows(sample: list[Record]) -> int:
    """With no header to end it, a title is narrow rows that an empty row parts from the table."""
    extents = [extent(row) for _, row in sample]
    width = usual(extents)
    first = next(index for index, filled in enumerate(extents) if filled > 2 or 2 * filled >= width)
    return first if first and sample[first][0] > sample[first - 1][0] + 1 else 0


class RecordTable(Table):
    """`sample` holds the first rows that are not empty. A sheet leaves out the empty cells at a row's end."""

    uneven_hint = "Give that column a name, or clear the cell."

    def __init__(self, source: str, sample: list[Record], options: Options, *, point_first: bool) -> None:
        if not sample:
            raise InputError(f"There is nothing in {source}: it is empty.", "Export the table again.")
        if options.header:
            index, _ = find_header([row for _, row in sample], options.landmarks)
            first = index + 1
        else:
            first = _title_rows(sample)
        self.header_line = sample[first - 1][0] if first else 0  # the last line that is not data
        rows = [row for _, row in sample[first:]]
        if options.header:
            if not options.columns:
                check_is_header(sample[index][1], options.landmarks, source)
            names = self._header_cells(sample[index][1], rows)
        else:
            width = self._width(rows, len(options.names or options.columns))
            names = list(positional_names(width, options.columns, options.names, source))
        super().__init__(source, Header(names), options)
        if not options.decimal:
            read = list(map(self.position, options.columns)) or range(len(names))
            cells = (row[position] for row in rows for position in read if position < len(row))
            self.notation = Notation.of_sample(cells, point_first=point_first)

    def _header_cells(self, header: list[Any], rows: list[list[Any]]) -> list[Any]:
        """Unnamed columns at the end count only if they hold something."""
        width = max(map(extent, [header, *rows]))
        padding = [None] * (width - len(header)) if self.is_sheet else []
        return header[:width] + padding

    def _width(self, rows: list[list[Any]], expected: int) -> int:
        """Without a header, empty cells at the end of every row are columns only if they are expected."""
        filled = max(map(extent, rows))
        most = max(filled, expected) if self.is_sheet else usual(list(map(len, rows)))
        return expected if filled < expected <= most else min(filled, most)

    @abstractmethod
    def _chunks(self, empty_rows: EmptyRows) -> Iterator[Chunk]:
        """The rows below the header. The empty ones go to `empty_rows` instead."""

    def _even(self, records: Iterable[Record], empty_rows: EmptyRows) -> Chunk:
        """Set empty rows aside, and bring the others to the header's width."""
        width = len(self.names)
        lines, cells = [], []
        for line, row in records:
            if line <= self.header_line:
                continue
            if not (filled := extent(row)):
                empty_rows.add(range(line, line + 1), blank=len(row) < min(2, width))
                continue
            if filled > width or (len(row) < width and not self.is_sheet):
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

    def _number(self, cell: Any) -> float:
        value = plain(cell)
        return float((self.notation.number(value) if isinstance(value, str) else value) or 0)

    def _refuse_totals(self, line: int, last_row: list[Any]) -> None:
        """A last row that is called a total, and holds the sum of some column, is not one of the rows."""
        if _TOTAL_WORDS.isdisjoint(fold(as_text(cell)).rstrip(":") for cell in last_row):
            return
        width = len(last_row)
        sums = {position: 0.0 for position, cell in enumerate(last_row) if self._number(cell)}
        for _, cells in self._chunks(EmptyRows()):
            for position in sums:
                sums[position] += sum(map(self._number, cells[position::width]))
        if any(isclose(total, 2 * self._number(last_row[at]), rel_tol=1e-6) for at, total in sums.items()):
            raise InputError(f"{self.row_word} {line} of {self.source} is a row of totals.", "Remove it.")

    def _batches(self, size: int) -> Iterator[Batch]:
        width, last_line, last_row = len(self.names), 0, []
        held, empty_rows = _HeldRows(width), EmptyRows()
        for lines, cells in self._chunks(empty_rows):
            if lines:
                last_line, last_row = lines[-1], cells[-width:]
            start = 0
            while start < len(lines):
                end = start + size - len(held.lines)
                held.add(lines[start:end], cells[start * width : end * width])
                start = end
                if len(held.lines) == size:
                    yield Batch(self, held.lines, held.column, gaps=empty_rows.take(held.lines))
                    held = _HeldRows(width)
        self._refuse_totals(last_line, last_row)
        if held.lines:
            yield Batch(self, held.lines, held.column, gaps=empty_rows.take(held.lines))
