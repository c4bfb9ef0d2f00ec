"""The rows of accounts."""

import time
from typing import Any

from sqlalchemy import Connection, Row, select

from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.store import audit
from veilml_services.store.database import upsert
from veilml_services.store.tables import accounts

Account = Row[*tuple[Any, ...]]


def find(connection: Connection, name: str) -> Account | None:
    return connection.execute(select(accounts).where(accounts.c.name == name)).first()


def lock_account(connection: Connection, name: str) -> Account:
    """An account's changes take turns, which keeps quotas and version numbers exact."""
    query = select(accounts).where(accounts.c.name == name).with_for_update(key_share=True)
    if (account := connection.execute(query).first()) is None:
        raise not_found(name)
    return account


def check_name_is_free(connection: Connection, name: str) -> None:
    if find(connection, name):
        raise _taken(name)


def create(
    connection: Connection, name: str, address: str, *, password_hash: str = "", identity: str | None = None
) -> None:
    row = {"name": name, "password_hash": password_hash, "identity": identity, "created_at": time.time()}
    insert = upsert(connection, accounts).on_conflict_do_nothing().returning(accounts.c.name)
    if not connection.scalar(insert, row):
        raise _taken(name)
    audit.record_account(connection, pb.AUDIT_ACTION_CREATE_ACCOUNT, name, address)


def change(connection: Connection, name: str, **values: object) -> None:
    connection.execute(accounts.update().where(accounts.c.name == name).values(values))


def identity_of(issuer: str, subject: str) -> str:
    """OpenID Connect promises only of this pair that it never passes to another person."""
    return f"{issuer} {subject}"


def not_found(name: str) -> VeilError:
    return VeilError(Reason.ACCOUNT_NOT_FOUND, f"There is no account {name}.")


def disabled(name: str) -> VeilError:
    return VeilError(Reason.ACCOUNT_DISABLED, f"The account {name} is disabled.")


def _taken(name: str) -> VeilError:
    return VeilError(Reason.ACCOUNT_EXISTS, f"The name {name} is taken.")
