"""The payments of the last hour, remembered so that a repeated one is not charged."""

import time
from functools import cache

from sqlalchemy import Connection, Executable

from veilml_services.common.leasing import LONGEST_TICKET_SECONDS
from veilml_services.store.database import Database, upsert_for
from veilml_services.store.tables import payments

KEPT_SECONDS = 4 * LONGEST_TICKET_SECONDS


def record(connection: Connection, payment_id: bytes) -> bool:
    """Whether the payment is new. A rival transaction with the same id waits until this one has ended."""
    payment = {"id": payment_id, "expires_at": time.time() + KEPT_SECONDS}
    return connection.execute(_inserting_if_new(connection.dialect.name), payment).first() is not None


@cache
def _inserting_if_new(dialect: str) -> Executable:
    return upsert_for(dialect, payments).on_conflict_do_nothing().returning(payments.c.id)


def sweep(database: Database) -> None:
    with database.write() as connection:
        connection.execute(payments.delete().where(payments.c.expires_at < time.time()))
