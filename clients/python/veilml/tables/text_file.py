"""A text file as blocks of whole lines, and those lines as CSV records."""

import csv
import io
import json
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from veilml.tables.records import Record
from veilml_core.errors import InputError, Reason

BLOCK_CHARACTERS = 1 << 17
MAX_ROW_CHARACTERS = 1 << 26


class _Cursor(io.RawIOBase):
    """A reader with its own place in a shared file, so that two passes do not disturb each other."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


class TextFile:
    """One pass over a file. Every kind of line end arrives as a line feed."""

    def __init__(self, file: IO[bytes], source: str, encoding: str | None) -> None:
        self._file = file
        self._source = source
        file.seek(0)
        self._encoding = encoding or json.detect_encoding(file.read(4))  # UTF-8, or as a byte-order mark says
        self._text = self._open("strict")
        self.lines_read = 0
        # The csv module has one limit for the whole process, which is far below a long message.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))

    def _open(self, errors: str) -> IO[str]:
        try:
            return io.TextIOWrapper(io.BufferedReader(_Cursor(self._file)), self._encoding, errors)
        except LookupError:
            hint = "Usual ones are utf-8, cp1252 and utf-16."
            raise InputError(f"There is no text encoding called {self._encoding!r}.", hint) from None

    def block(self, characters: int | None = None) -> str:
        """At least that many characters, up to a line's end; empty at the end of the file."""
        try:
            text = self._text.read(BLOCK_CHARACTERS if characters is None else characters)
            rest = self._text.readline(MAX_ROW_CHARACTERS)
        except UnicodeError:
            raise self._undecodable() from None
        if len(rest) == MAX_ROW_CHARACTERS:
            raise self._too_long(self.lines_read + text.count("\n") + 1)
        text += rest
        if not self.lines_read:
            text = text.removeprefix("\ufeff")
        if text and not text.endswith("\n"):
            text = text.removesuffix("\x1a") + "\n"  # DOS tools end a file with this character
        self.lines_read += text.count("\n")
        return text

    def _too_long(self, line: int) -> InputError:
        return InputError(
            f"The row on line {line} of {self._source} is over {MAX_ROW_CHARACTERS:,} characters long.",
            "Check that the file is a table, and that its quotes are closed.",
            Reason.TOO_LARGE,
        )

    def _undecodable(self) -> InputError:
        line, lenient = 1, self._open("replace")
        try:
            while text := lenient.read(BLOCK_CHARACTERS):
                before, fault, _ = text.partition("\ufffd")
                line += before.count("\n")
                if fault:
                    break
        except UnicodeError:
            pass  # UTF-16 without its byte-order mark fails on the first line, however lenient
        return InputError(
            f"Line {line} of {self._source} is not {self._encoding.removesuffix('-sig').upper()} text.",
            "Save it as CSV UTF-8, or name its encoding: Excel's plain CSV is often --encoding cp1252.",
        )

    def records(self, block: str, separator: str) -> Iterator[Record]:
        """The rows of the block just read. One whose quotes are still open at the end reads on."""
        lines = io.StringIO(block).readlines()
        number = self.lines_read - len(lines) + 1
        pending = iter(lines)
        for line in pending:
            reader = csv.reader((line, ""), delimiter=separator, skipinitialspace=True)
            row, spanned = next(reader), 1
            if reader.line_num > 1:
                # Across lines, quoting must be exact, or a stray quote would swallow whole rows.
                rest = self._bounded(chain([line], pending, iter(lambda: self.block(0), "")), number)
                reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
                try:
                    row, spanned = next(reader), reader.line_num
                except csv.Error:
                    raise InputError(
                        f"A quote that opens on line {number} of {self._source} is not closed properly.",
                        'Put the whole cell in quotes, and double each quote inside it ("").',
                    ) from None
            yield number, row
            number += spanned

    def _bounded(self, lines: Iterator[str], number: int) -> Iterator[str]:
        length = 0
        for line in lines:
            length += len(line)
            if length > MAX_ROW_CHARACTERS:
                raise self._too_long(number)
            yield line
