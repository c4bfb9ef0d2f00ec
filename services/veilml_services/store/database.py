"""Transactions on SQLite or PostgreSQL, whose failures come out as VeilErrors."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite

from veilml_core.errors import InputError, Reason, VeilError
from veilml_services.common.logs import log
from veilml_services.store.disk import Disk, disk_full

WAIT_SECONDS = 15
PROBE_SECONDS = 30  # between trial writes to PostgreSQL, while they succeed
# A full disk, and a quota or a limit on file size, which SQLite reports as a failed write.
_FULL = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100"}
_CONTENDED = {"SQLITE_BUSY", "40001", "40P01", "55P03", "57014"}
_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = FAST",
    "wal_autocheckpoint = 250",
    "journal_size_limit = 16777216",
)
_POSTGRESQL_OPTIONS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "30",
    "application_name": "veilml",
}
# Some 40 new pages, in a table that no other session sees and that the commit removes.
_POSTGRESQL_PROBE = "CREATE TEMPORARY TABLE veilml_probe ON COMMIT DROP AS SELECT generate_series(1, 10000)"


class Database:
    def __init__(self, url: str, password: str = "", connections: int = 10) -> None:
        parsed = parse_url(url)
        self.is_sqlite = parsed.drivername == "sqlite"
        options: dict[str, Any] = {"pool_size": connections, "max_overflow": 0, "pool_timeout": WAIT_SECONDS}
        self.name = f"{parsed.database} at {parsed.host}"
        self._disk: Disk | None = None
        self._next_probe = 0.0
        if self.is_sqlite:
            path = Path(parsed.database or "")
            self.name, self._disk = str(path.absolute()), Disk(path)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():  # SQLite gives its journal the same mode
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            options["connect_args"] = {"timeout": WAIT_SECONDS, "isolation_level": None}
        else:
            parsed = parsed.set(password=parsed.password or password or None)
            parsed = parsed.set(query={**_POSTGRESQL_OPTIONS, **parsed.query})
            options["pool_pre_ping"] = True
            # A pooler such as PgBouncer may give each transaction a session that lacks the statement.
            options["connect_args"] = {"prepare_threshold": None}
        self._engine = create_engine(parsed, hide_parameters=True, pool_use_lifo=True, **options)
        if self.is_sqlite:
            event.listen(self._engine, "connect", _prepare_sqlite)
        # SQLite has one writer. Waiting here is fair and prompt, and its own waiting is neither.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self, *, snapshot: bool = False) -> Iterator[Connection]:
        """With `snapshot`, all statements see the database as it was at one moment."""
        with self._translated(), self._engine.connect() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="REPEATABLE READ" if snapshot else "AUTOCOMMIT")
            elif snapshot:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, durable when the block ends. For PostgreSQL, lock rows before reading them."""
        with self._translated(), self._writer, self._engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def make_room(self, size: int = 0) -> None:
        """Refuse to store so many bytes if budgets, which need writes too, would be left without space.

        SQLite commits into its log and finds the disk full only when it empties the log, so that comes
        first. PostgreSQL's disk cannot be seen from here.
        """
        if self._disk:
            with self._writer, self.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
        self.require_room(size)

    def require_room(self, size: int) -> None:
        """`make_room` without emptying the log, for a write so small that the log's size does not matter."""
        if self._disk and size:
            self._disk.require(size)

    def check(self) -> None:
        with self.read() as connection:
            connection.exec_driver_sql("SELECT 1")

    def check_space(self) -> None:
        """Raise a VeilError if the disk has no room for an upload."""
        if self._disk:
            self._disk.require(1)
            self._disk.keep_spare()
        elif time.monotonic() >= self._next_probe:
            try:
                with self.write() as connection:
                    if connection.scalar(
                        select(func.has_database_privilege(func.current_database(), "TEMP"))
                    ):
                        connection.exec_driver_sql(_POSTGRESQL_PROBE)
                self._next_probe = time.monotonic() + PROBE_SECONDS
            except VeilError as error:
                if error.reason is Reason.STORAGE_FULL:  # `check` reports the others
                    raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError:
            raise VeilError(Reason.BUSY, "The database is busy.") from None
        except exc.DBAPIError as error:
            if (refusal := _refusal(error)) is None:
                raise
            if refusal.reason is Reason.STORAGE_FULL:
                self._next_probe = 0.0
                if self._disk and self._disk.release_spare():
                    raise VeilError(Reason.BUSY, "The model-store is making room on its full disk.") from None
            raise refusal from None


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return upsert_for(connection.dialect.name, table)


def upsert_for(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """The same, for a statement that is built once and kept: building one takes longer than running it."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def parse_url(text: str) -> URL:
    try:
        url = make_url(text)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except (exc.ArgumentError, ValueError):
        pass
    hint = "Give sqlite:///FILE or postgresql://USER@HOST/DATABASE."
    raise InputError("VEILML_DATABASE_URL is not valid.", hint)


def _prepare_sqlite(connection: Any, _record: Any) -> None:
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        connection.execute("PRAGMA auto_vacuum = FULL")  # deleting then shrinks the file
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _refusal(error: exc.DBAPIError) -> VeilError | None:
    """What a caller is told of a database's error, unless it is a fault of ours."""
    code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None)
    log.debug("database error", code=code, exception=type(error.orig).__name__)
    if code in _FULL:
        return disk_full()
    if code in _CONTENDED:
        return VeilError(Reason.BUSY, "The database is busy.")
    if code in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
        hint = "The operator must restore a backup."
        return VeilError(Reason.INTERNAL, "The database file is damaged.", hint)
    if error.connection_invalidated or isinstance(error, exc.OperationalError):
        cause = "refuses its password" if "password" in str(error.orig) else "does not answer"
        hint = "Try again, or have the operator check VEILML_DATABASE_URL and its password."
        return VeilError(Reason.UNREACHABLE, f"The model-store's database {cause}.", hint)
    return None
