"""Excel workbooks (xlsx), streamed a row at a time."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import IO, Any

import openpyxl
from defusedxml import ElementTree

from veilml.tables.cells import Uncalculated, fold, listed, shown
from veilml.tables.gaps import EmptyRows
from veilml.tables.header import extent, find_header
from veilml.tables.records import Chunk, Record, RecordTable
from veilml.tables.sheet_cells import cell_value
from veilml.tables.table import Options
from veilml_core.errors import InputError, Reason

MAX_UNPACKED_BYTES = 2 << 30
MAX_HELD_BYTES = 256 << 20  # every part but the sheets is loaded whole
MAX_PACKING_RATIO = 100  # real workbooks reach about 30
SMALL_BYTES = 4 << 20
MAX_SHEET_ROWS = 1 << 20  # Excel's own limit
CHUNK_ROWS = 500


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions it drops
            yield
    except InputError:
        raise
    except Exception:  # a damaged workbook raises anything from KeyError to zlib.error
        hint = "Open it in a spreadsheet and save it again as xlsx or CSV."
        raise InputError(f"Cannot read {source}: it is damaged, or is not an xlsx workbook.", hint) from None


def _check_size(file: IO[bytes], source: str) -> None:
    """The zip reader stops at a part's declared size, so these sizes bind."""
    with zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
    unpacked = sum(part.file_size for part in parts)
    held = sum(part.file_size for part in parts if "/worksheets/" not in part.filename)
    allowed = min(MAX_UNPACKED_BYTES, SMALL_BYTES + MAX_PACKING_RATIO * file.seek(0, 2))
    if unpacked > allowed or held > MAX_HELD_BYTES:
        raise InputError(
            f"The workbook {source} unpacks to {unpacked >> 20:,} MB, which is past the limit.",
            "Save the sheet as CSV, which can be of any size.",
            Reason.TOO_LARGE,
        )


class _Workbook:
    def __init__(self, file: IO[bytes], source: str) -> None:
        self._file = file
        self.source = source
        _check_size(file, source)
        self._book = openpyxl.load_workbook(file, read_only=True, keep_links=False)

    @cached_property
    def _results(self) -> Any:
        """Only the formulas' view tells an uncalculated cell from an empty one, so both views are needed."""
        return openpyxl.load_workbook(self._file, read_only=True, keep_links=False, data_only=True)

    @cached_property
    def _awaits_calculation(self) -> bool:
        """Read from the XML, since openpyxl reports this flag as set wherever it is absent."""
        with zipfile.ZipFile(self._file) as archive:
            settings = ElementTree.fromstring(archive.read("xl/workbook.xml")).find("{*}calcPr")
        return settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")

    def _result(self, formula: Any, saved: Any) -> Any:
        """A program that cannot calculate saves no result, or saves 0 and asks for a calculation."""
        is_absent = saved.value is None and saved.data_type == "n"
        if is_absent or (saved.data_type == "n" and saved.value == 0 and self._awaits_calculation):
            return Uncalculated(formula.coordinate, str(getattr(formula.value, "text", formula.value)))
        return cell_value(saved)

    @staticmethod
    def _rows(sheet: Any) -> Iterator[tuple[int, Any]]:
        sheet.reset_dimensions()  # some writers state a wrong size, which would cut the table short
        return enumerate(sheet.iter_rows(), 1)

    def records(self, title: str) -> Iterator[Record]:
        """The rows that are not empty."""
        results = None
        for number, cells in self._rows(self._book[title]):
            if number > MAX_SHEET_ROWS:
                raise InputError(f"A sheet of {self.source} has more rows than Excel allows.")
            row = list(map(cell_value, cells))
            if formulas := [index for index, cell in enumerate(cells) if cell.data_type == "f"]:
                results = results or self._rows(self._results[title])
                calculated = next(found for at, found in results if at == number)
                for index in formulas:
                    row[index] = self._result(cells[index], calculated[index])
            if filled := extent(row):
                yield number, row[:filled]

    def choose(self, options: Options) -> tuple[str, list[Record]]:
        """The sheet asked for, or the only visible one with the wanted columns, and its first rows."""
        sheets = self._book.worksheets
        titles = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        if options.sheet is not None:
            every = [sheet.title for sheet in sheets]
            asked = fold(str(options.sheet))
            titles = [title for title in every if fold(title) == asked]
            titles = titles or [title for number, title in enumerate(every, 1) if str(number) == asked]
            if not titles:
                message = f"There is no sheet {shown(options.sheet)} in {self.source}."
                raise InputError(message, f"Its sheets are {listed(every)}.")
        samples = {title: rows for title in titles if (rows := list(islice(self.records(title), CHUNK_ROWS)))}
        if not samples:
            return "", []
        wanted = options.landmarks if options.header else ()
        matches = {title: find_header([row for _, row in rows], wanted)[1] for title, rows in samples.items()}
        best = [title for title in samples if matches[title] == max(matches.values())]
        if len(best) > 1 and matches[best[0]] >= len(wanted):
            message = f"The table could be on several sheets of {self.source}: {listed(best)}."
            raise InputError(message, "Choose one with --sheet.")
        return best[0], samples[best[0]]


class SheetTable(RecordTable):
    is_sheet = True

    def __init__(self, file: IO[bytes], source: str, options: Options) -> None:
        with _reading(source):
            self._workbook = _Workbook(file, source)
            self._title, self._sample = self._workbook.choose(options)
        super().__init__(source, self._sample, options, point_first=False)

    def _chunks(self, empty_rows: EmptyRows) -> Iterator[Chunk]:
        whole = len(self._sample) < CHUNK_ROWS
        records = iter(self._sample) if whole else self._workbook.records(self._title)
        expected = self.header_line + 1
        while True:
            with _reading(self.source):
                chunk = list(islice(records, CHUNK_ROWS))
            if not chunk:
                return
            for line, _ in chunk:
                if line > expected:
                    empty_rows.add(range(expected, line), blank=False)
                expected = max(expected, line + 1)
            yield self._even(chunk, empty_rows)
