"""The payments of the last hour, remembered so that a repeated one is not charged."""

import time

from sqlalchemy import Connection

from veilml_services.common.leasing import LONGEST_TICKET_SECONDS
from veilml_services.store.database import Database, upsert
from veilml_services.store.tables import payments

KEPT_SECONDS = 4 * LONGEST_TICKET_SECONDS


def record(connection: Connection, payment_id: bytes) -> bool:
    """Whether the payment is new. A rival transaction with the same id waits until this one has ended."""
    insert = upsert(connection, payments).values(id=payment_id, expires_at=time.time() + KEPT_SECONDS)
    return connection.execute(insert.on_conflict_do_nothing().returning(payments.c.id)).first() is not None


def sweep(database: Database) -> None:
    with database.write() as connection:
        connection.execute(payments.delete().where(payments.c.expires_at < time.time()))
