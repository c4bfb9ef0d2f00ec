"""From whatever holds the rows to a Table."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

from veilml.paths import path_in_errors
from veilml.tables import formats
from veilml.tables.cells import shown
from veilml.tables.dates import ORDERS
from veilml.tables.memory import open_memory
from veilml.tables.table import Options, Table
from veilml_core.errors import InputError

SPOOL_BYTES = 8 << 20


def open_table(
    source: Any,
    *,
    columns: Sequence[str] | None = None,
    landmarks: Sequence[str] = (),
    header: bool = True,
    names: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    date_order: str | None = None,
) -> Table:
    """Open a path, "-" for standard input, an open file, or rows in memory. A Table is returned as it is.

    `columns` are the names that the caller needs: they find the header and name positional data.
    `landmarks` are names that only help to find the header, for a caller that reads every column.
    `names` names every column of data without a header. docs/tables.md has the other options.
    """
    if isinstance(source, Table):
        source.require(columns or ())
        return source
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    if date_order not in (None, *ORDERS):
        raise InputError(f"The order of dates is 'dmy' or 'mdy', not {date_order!r}.")
    given = () if names is None else tuple(names.split(",") if isinstance(names, str) else names)
    wanted = () if columns is None else columns
    options = Options(
        wanted,
        header and not given,
        given,
        separator,
        decimal,
        encoding,
        sheet,
        landmarks or wanted,
        date_order,
    )
    if not (isinstance(source, str | os.PathLike) or callable(getattr(source, "read", None))):
        return open_memory(source, options)
    with ExitStack() as resources:
        name = _name(source)
        try:
            table = _open_file(_seekable(source, options, resources), name, options, resources)
        except OSError as error:
            hint = "Check the path." if isinstance(error, FileNotFoundError) else None
            raise InputError(f"Cannot read {name}: {error.strerror or error}.", hint) from None
        table.resources = resources.pop_all()
    return table


def _name(source: Any) -> str:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if name in ("-", "<stdin>"):
        return "standard input"
    if not isinstance(name, str):
        return "the file"
    if name is source:
        name = path_in_errors(name)
    return name if name.isprintable() and name else shown(name)


def _temporary_file(resources: ExitStack) -> IO[bytes]:
    from tempfile import SpooledTemporaryFile

    return resources.enter_context(SpooledTemporaryFile(SPOOL_BYTES))


def _seekable(source: Any, options: Options, resources: ExitStack) -> IO[bytes]:
    """A file that can be read from its start again and again: a pipe is copied first."""
    if isinstance(source, str) and source == "-":
        source = getattr(sys.stdin, "buffer", sys.stdin)
    elif isinstance(source, str | os.PathLike):
        try:
            source = resources.enter_context(open(source, "rb"))  # noqa: SIM115
        except ValueError:
            raise InputError(f"{_name(source)} is not a path.") from None
    is_text = isinstance(source.read(0), str)
    if not is_text and hasattr(source, "seekable") and source.seekable() and source.tell() == 0:
        return source
    copy = _temporary_file(resources)
    try:
        while data := source.read(1 << 20):
            copy.write(data.encode() if is_text else data)
    except UnicodeError:
        raise InputError("The file is not in the encoding it was opened with.", "Pass its path.") from None
    if is_text:
        options.encoding = "utf-8"
    return copy


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(formats.START_BYTES)


def _open_file(file: IO[bytes], name: str, options: Options, resources: ExitStack) -> Table:
    """The content tells the format, since standard input and uploads have no extension to trust."""
    file = formats.unpack(file, _start(file), name, partial(_temporary_file, resources))
    start = _start(file)
    formats.refuse_other_format(start, name)
    if start.startswith(formats.ZIP):
        from veilml.tables.workbook import SheetTable

        return SheetTable(file, name, options)
    if start.startswith(b"PAR1\x15"):
        from veilml.tables.parquet import ParquetTable

        return ParquetTable(file, name, options)
    if formats.is_json_lines(start) and not options.separator:
        from veilml.tables.json_lines import JsonLinesTable

        return JsonLinesTable(file, name, options)
    from veilml.tables.delimited import DelimitedTable

    return DelimitedTable(file, name, options)
