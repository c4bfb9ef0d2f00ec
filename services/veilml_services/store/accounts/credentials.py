"""Checking a bearer credential, which is a login or an API key."""

import hashlib
import time
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from veilml_core.errors import Reason, VeilError
from veilml_services.common.callers import Principal, Scope
from veilml_services.store.accounts import records
from veilml_services.store.checks import DAY
from veilml_services.store.database import Database
from veilml_services.store.tables import accounts, credentials, invitations, sign_ons

KEY_PREFIX = "veilml_key_"  # so that scanners for leaked secrets can know a key
_REMEMBER_EXPIRED = 90 * DAY  # so long, a caller is told that it expired and not that it is unknown
_EVERY_SCOPE = frozenset(Scope)
_NEW_KEY_HINT = "Make another with `veilml keys create`."

_FIND = (
    select(*credentials.c["account", "expires_at", "key_name", "scopes"], *accounts.c["id", "disabled_at"])
    .join(accounts)
    .where(credentials.c.digest == bindparam("digest"))
)


class Authenticated(NamedTuple):
    principal: Principal
    expires_at: float


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def authenticate(connection: Connection, credential: str) -> Authenticated:
    row = connection.execute(_FIND, {"digest": digest(credential)}).first()
    if row is None and credential.startswith(KEY_PREFIX):
        raise VeilError(
            Reason.NOT_LOGGED_IN, "This API key is unknown here, or has been revoked.", _NEW_KEY_HINT
        )
    if row is None:
        raise VeilError(Reason.NOT_LOGGED_IN, "This login is unknown, or has been logged out.")
    if row.disabled_at:
        raise records.disabled(row.account)
    if row.expires_at <= time.time():
        if row.key_name:
            raise VeilError(Reason.LOGIN_EXPIRED, f"The API key {row.key_name} has expired.", _NEW_KEY_HINT)
        raise VeilError(Reason.LOGIN_EXPIRED, "Your login has expired.")
    scopes = frozenset(row.scopes.split()) if row.key_name else _EVERY_SCOPE
    return Authenticated(Principal(row.account, row.id, scopes, credential), row.expires_at)


def principal_of(database: Database, credential: str) -> Principal:
    with database.read() as connection:
        return authenticate(connection, credential).principal


def lock_as(connection: Connection, principal: Principal) -> records.Account:
    """Lock the account, and check that the credential still holds.

    Otherwise a stolen login could make a key just as the rightful owner's new password ends that login.
    """
    account = records.lock_account(connection, principal.account)
    authenticate(connection, principal.credential)
    return account


def sweep(database: Database) -> None:
    """Forget every kind of secret that has expired."""
    now = time.time()
    with database.write() as connection:
        connection.execute(credentials.delete().where(credentials.c.expires_at < now - _REMEMBER_EXPIRED))
        connection.execute(invitations.delete().where(invitations.c.expires_at < now))
        connection.execute(sign_ons.delete().where(sign_ons.c.expires_at < now))
