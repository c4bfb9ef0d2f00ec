"""The whole database as one file, which restores into SQLite or PostgreSQL alike.

The file is gzipped JSON lines: a header, then [table, row] for each row. Gzip's checksum and length
catch a damaged or truncated file before the restore commits.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, LargeBinary, MetaData, Table, exc, func, select

from veilml_common.files import atomic_file
from veilml_core.errors import InputError, Reason, VeilError
from veilml_services.store import epoch
from veilml_services.store.database import Database
from veilml_services.store.migrations import HEAD, REVISIONS, rebuild, upgrade
from veilml_services.store.tables import accounts, audit_events, counters, holder_keys, metadata

FORMAT = "veilml-backup"
VERSION = 1
_BATCH_BYTES = 4 << 20


def write_backup(database: Database, path: Path) -> int:
    """Returns the number of rows."""
    if path.exists():
        raise InputError(f"{path} exists.", "Choose another name: a backup never replaces a file.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    count = 0
    with (
        atomic_file(path, overwrite=False) as file,
        gzip.open(file, "wt", compresslevel=1) as lines,
        database.read(snapshot=True) as connection,
    ):
        print(json.dumps({"format": FORMAT, "version": VERSION, "revision": HEAD}), file=lines)
        for table in metadata.sorted_tables:
            at_once = 4 if _binary_columns(table) else 1000
            for row in connection.execute(select(table).execution_options(yield_per=at_once)):
                line = json.dumps(
                    [table.name, row._asdict()], default=lambda data: base64.b64encode(data).decode()
                )
                print(line, file=lines)
                count += 1
    return count


def restore_backup(database: Database, path: Path) -> int:
    """Returns the number of rows."""
    count = 0
    with database.write() as connection:
        if connection.scalar(select(accounts.c.name).limit(1)):
            raise InputError("The database is not empty: it has accounts.", "Restore into a new database.")
        # An empty stack that has already started has left these.
        connection.execute(holder_keys.delete())
        connection.execute(counters.delete())
        connection.execute(audit_events.delete())  # such as logins that failed for want of the accounts
        try:
            with gzip.open(path, "rt") as lines:
                # An older backup goes into the tables that it came from, and is migrated like any database.
                revision = _revision_of(lines.readline(), path)
                tables = metadata if revision == HEAD else rebuild(connection, revision)
                for table, rows in _batches(lines, tables):
                    connection.execute(table.insert(), rows)
                    count += len(rows)
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, KeyError, TypeError, exc.IntegrityError):
            raise InputError(f"{path} is damaged, or not a backup.", "Nothing was restored.") from None
        if not database.is_sqlite:
            _advance_sequences(connection, tables)
        if revision != HEAD:
            upgrade(connection)
        epoch.advance(connection)
    return count


def _revision_of(first_line: str, path: Path) -> str:
    header = json.loads(first_line)
    if header["format"] != FORMAT:
        raise ValueError
    if header["version"] > VERSION or header["revision"] > HEAD:
        raise VeilError(Reason.UNSUPPORTED_VERSION, f"A newer release wrote {path}.", "Restore it with that.")
    if header["revision"] not in REVISIONS:
        raise ValueError
    return str(header["revision"])


def _batches(lines: Iterable[str], tables: MetaData) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
    table, size = accounts, 0
    rows: list[dict[str, Any]] = []
    for line in lines:
        name, row = json.loads(line)
        if rows and (name != table.name or size > _BATCH_BYTES):
            yield table, rows
            rows, size = [], 0
        table = tables.tables[name]
        binary = [column for column in _binary_columns(table) if row.get(column) is not None]
        rows.append(row | {column: base64.b64decode(row[column]) for column in binary})
        size += len(line)
    if rows:
        yield table, rows


def _binary_columns(table: Table) -> list[str]:
    return [column.name for column in table.c if isinstance(column.type, LargeBinary)]


def _advance_sequences(connection: Connection, tables: MetaData) -> None:
    for table in tables.sorted_tables:
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            connection.execute(select(func.setval(sequence, func.coalesce(func.max(column), 0) + 1, False)))
