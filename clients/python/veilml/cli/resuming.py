"""Going on from the partial results of a `classify` that failed or was stopped.

Beside each partial file is a journal. Its first line says what work the file belongs to. Each later line
gives the rows and the bytes that had been written, so a file that was cut off mid-row can still be used.
"""

import glob
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

FORMAT = "veilml-journal"
VERSION = 1


class Input:
    """The rows to classify, as `open_table` takes them, and a digest of their bytes once it has."""

    def __init__(self, path: str, resources: ExitStack) -> None:
        self.name, self._digest = path, hashlib.sha256()
        self._pipe: IO[bytes] | None = None
        if path == "-":
            self._pipe = sys.stdin.buffer
        elif os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
            self._pipe = resources.enter_context(open(path, "rb"))  # noqa: SIM115

    @property
    def source(self) -> "str | Input":
        """A pipe can be read only once, so it is digested on its way to the reader."""
        return self if self._pipe else self.name

    def read(self, size: int) -> bytes:
        assert self._pipe
        self._digest.update(data := self._pipe.read(size))
        return data

    def digest(self) -> str:
        if self._pipe:
            return self._digest.hexdigest()
        with open(self.name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Partial:
    """The usable part of an earlier run's results."""

    path: Path
    options: dict[str, Any]
    input_digest: str
    model_version: int
    rows: int
    size: int

    def copy_to(self, stream: IO[str]) -> None:
        stream.flush()
        with open(self.path, "rb") as file, open(stream.fileno(), "wb", closefd=False) as copy:
            for start in range(0, self.size, 1 << 20):
                copy.write(file.read(min(1 << 20, self.size - start)))
        os.fsync(stream.fileno())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        _journal_of(self.path).unlink(missing_ok=True)


def find_partials(output: str) -> list[Partial]:
    """Those beside an output file, with the most rows first."""
    found = []
    for name in glob.glob(f"{glob.escape(os.path.realpath(output))}.????.partial"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # without its journal it cannot be resumed
            found.append(_read_partial(Path(name)))
    return sorted(found, key=lambda partial: partial.rows, reverse=True)


def _read_partial(path: Path) -> Partial:
    *lines, _unfinished = _journal_of(path).read_text().split("\n")
    header, *marks = map(json.loads, lines)
    if (header["format"], header["version"]) != (FORMAT, VERSION):
        raise ValueError
    on_disk = path.stat().st_size
    rows, size = max(mark for mark in marks if mark[1] <= on_disk)
    return Partial(path, header["options"], header["input"], header["model_version"], rows, size)


class Journal:
    def __init__(self, file: IO[str], results: IO[str]) -> None:
        self._file, self._results = file, results

    def mark(self, rows: int) -> None:
        """Note that the results, which must have been flushed, now hold so many rows."""
        print(json.dumps([rows, os.fstat(self._results.fileno()).st_size]), file=self._file, flush=True)


@contextmanager
def journal(
    results: IO[str], options: dict[str, Any], input_digest: str, model_version: int
) -> Iterator[Journal]:
    """The journal of a partial file that is being written. It stays only if the block fails with results."""
    path = _journal_of(Path(results.name))
    header = {
        "format": FORMAT,
        "version": VERSION,
        "options": options,
        "input": input_digest,
        "model_version": model_version,
    }
    try:
        with open(path, "w", encoding="utf-8") as file:
            print(json.dumps(header), file=file)
            yield Journal(file, results)
    except BaseException:
        if not os.fstat(results.fileno()).st_size:
            path.unlink(missing_ok=True)
        raise
    path.unlink()


def _journal_of(partial: Path) -> Path:
    return partial.with_suffix(".journal")
