"""What the operator does to accounts, straight in the database."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from veilml_core.errors import InputError
from veilml_protos import model_store_pb2 as pb
from veilml_services.store import audit, epoch
from veilml_services.store.account_deletion import delete_account
from veilml_services.store.accounts import api_keys, logins, passwords, records
from veilml_services.store.audit import OPERATOR
from veilml_services.store.checks import clean_name
from veilml_services.store.database import Database
from veilml_services.store.tables import accounts, audit_events, credentials


def list_accounts(database: Database) -> Sequence[records.Account]:
    """Each with the number of its live `logins` and `api_keys`."""
    live = select(func.count()).where(
        credentials.c.account == accounts.c.name, credentials.c.expires_at > time.time()
    )
    query = select(
        accounts,
        live.where(credentials.c.key_name.is_(None)).scalar_subquery().label("logins"),
        live.where(credentials.c.key_name.is_not(None)).scalar_subquery().label("api_keys"),
    )
    with database.read() as connection:
        return connection.execute(
            query.where(accounts.c.deleted_at.is_(None)).order_by(accounts.c.name)
        ).all()


def create(database: Database, name: str, password: str | None, identity: str | None) -> None:
    name = clean_name(name, "an account")
    password_hash = "" if password is None else _hash(password)
    with database.write() as connection:
        _check_identity_is_free(connection, identity, name)
        records.create(connection, name, OPERATOR, password_hash=password_hash, identity=identity)


def reset(database: Database, name: str, password: str, *, keep_keys: bool) -> None:
    """Set the password and end every login. Keys end too, since a thief may have made one."""
    password_hash = _hash(password)
    with epoch.shrinking_access(database) as connection:
        name = _lock(connection, name).name
        records.change(connection, name, password_hash=password_hash)
        logins.end_all(connection, name)
        audit.record_account(connection, pb.AUDIT_ACTION_RESET_PASSWORD, name, OPERATOR)
        if not keep_keys:
            for key in api_keys.list_keys(connection, name):
                api_keys.revoke(connection, name, key.name, OPERATOR)


def disable(database: Database, name: str) -> None:
    with epoch.shrinking_access(database) as connection:
        name = _lock(connection, name).name
        records.change(connection, name, disabled_at=time.time())
        audit.record_account(connection, pb.AUDIT_ACTION_DISABLE, name, OPERATOR)


def enable(database: Database, name: str) -> None:
    with database.write() as connection:
        name = _lock(connection, name).name
        records.change(connection, name, disabled_at=None)
        audit.record_account(connection, pb.AUDIT_ACTION_ENABLE, name, OPERATOR)


def link(database: Database, name: str, identity: str) -> None:
    """Let a person sign on to an existing account, in place of any who could before. Its logins end."""
    with epoch.shrinking_access(database) as connection:
        name = _lock(connection, name).name
        _check_identity_is_free(connection, identity, name)
        records.change(connection, name, identity=identity)
        logins.end_all(connection, name)
        audit.record_account(connection, pb.AUDIT_ACTION_LINK, name, OPERATOR, identity)


def delete(database: Database, name: str) -> None:
    with epoch.shrinking_access(database) as connection:
        delete_account(connection, _lock(connection, name), OPERATOR)


def list_events(database: Database, name: str | None, limit: int) -> Sequence[records.Account]:
    """All but use, newest first. A name also finds the deleted accounts that had it."""
    events = audit_events.c
    query = (
        select(audit_events)
        .where(events.action != pb.AUDIT_ACTION_USE)
        .order_by(events.id.desc())
        .limit(limit)
    )
    if name:
        name = clean_name(name, "an account")
        query = query.where((events.owner == name) | events.owner.startswith(f"{name} (", autoescape=True))
    with database.read() as connection:
        return connection.execute(query).all()


def _lock(connection: Connection, name: str) -> records.Account:
    return records.lock_account(connection, clean_name(name, "an account"))


def _hash(password: str) -> str:
    passwords.check_length(password)
    return passwords.hash_password(password)


def _check_identity_is_free(connection: Connection, identity: str | None, name: str) -> None:
    holder = select(accounts.c.name).where(accounts.c.identity == identity, accounts.c.name != name)
    if identity and (other := connection.scalar(holder)):
        raise InputError(f"That subject already signs on as {other}.")
