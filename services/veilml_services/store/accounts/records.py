"""The rows of accounts."""

import time

from sqlalchemy import Connection, select

from veilml_core.errors import Reason, VeilError
from veilml_services.store.database import upsert
from veilml_services.store.tables import accounts


def lock_account(connection: Connection, name: str) -> None:
    """An owner's changes take turns, which keeps quotas and version numbers exact."""
    connection.execute(select(accounts.c.name).where(accounts.c.name == name).with_for_update(key_share=True))


def check_name_is_free(connection: Connection, name: str) -> None:
    if connection.scalar(select(accounts.c.name).where(accounts.c.name == name)):
        raise _taken(name)


def create(connection: Connection, name: str, password_hash: str) -> None:
    insert = upsert(connection, accounts).on_conflict_do_nothing().returning(accounts.c.name)
    if not connection.scalar(
        insert, {"name": name, "password_hash": password_hash, "created_at": time.time()}
    ):
        raise _taken(name)


def _taken(name: str) -> VeilError:
    return VeilError(Reason.ACCOUNT_EXISTS, f"The name {name} is taken.")
