"""The number that tells runners to check their leases again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select

from veilml_services.common.leasing import EPOCH_SECONDS
from veilml_services.store.database import Database, upsert
from veilml_services.store.tables import counters

_NAME = "access_epoch"
_READ = select(counters.c.value).where(counters.c.name == _NAME)
_CLOCK_MARGIN = 1.02


def read(connection: Connection) -> int:
    return connection.scalar(_READ) or 0


def advance(connection: Connection) -> None:
    """Make this the transaction's last step, and `outwait` after its commit."""
    insert = upsert(connection, counters).values(name=_NAME, value=1)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value + 1})
    )


def outwait() -> None:
    """Return when no runner can still trust an earlier epoch."""
    time.sleep(EPOCH_SECONDS * _CLOCK_MARGIN)


@contextmanager
def shrinking_access(database: Database) -> Iterator[Connection]:
    """A transaction whose effect holds on every runner by the end of the block."""
    with database.write() as connection:
        yield connection
        advance(connection)
    outwait()
