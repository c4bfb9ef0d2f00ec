"""Bearer credentials: making, checking and ending them."""

import hashlib
import secrets
import time
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.callers import Principal, Scope
from veilml_services.store.checks import DAY, timestamp
from veilml_services.store.database import Database
from veilml_services.store.tables import accounts, credentials

MAX_LOGINS = 10_000
_REMEMBER_EXPIRED = 90 * DAY  # so long, a caller is told that the login expired and not that it is unknown
_EVERY_SCOPE = frozenset(Scope)

_FIND = (
    select(credentials.c.account, credentials.c.expires_at, accounts.c.id.label("account_id"))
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
    if row is None:
        raise VeilError(Reason.NOT_LOGGED_IN, "This login is unknown, or has been logged out.")
    if row.expires_at <= time.time():
        raise VeilError(Reason.LOGIN_EXPIRED, "Your login has expired.")
    return Authenticated(Principal(row.account, row.account_id, _EVERY_SCOPE, credential), row.expires_at)


def principal_of(database: Database, credential: str) -> Principal:
    with database.read() as connection:
        return authenticate(connection, credential).principal


def issue_login(connection: Connection, account: str, seconds: float) -> pb.Credential:
    own = select(credentials.c.digest).where(credentials.c.account == account)
    oldest = own.order_by(credentials.c.expires_at.desc()).offset(MAX_LOGINS - 1)
    connection.execute(credentials.delete().where(credentials.c.digest.in_(oldest)))
    secret, expires_at = secrets.token_urlsafe(32), time.time() + seconds
    row = {"digest": digest(secret), "account": account, "expires_at": expires_at}
    connection.execute(credentials.insert(), row)
    return pb.Credential(account=account, secret=secret, expire_time=timestamp(expires_at))


def end(connection: Connection, credential: str) -> None:
    connection.execute(credentials.delete().where(credentials.c.digest == digest(credential)))


def sweep(database: Database) -> None:
    with database.write() as connection:
        forgotten = credentials.c.expires_at < time.time() - _REMEMBER_EXPIRED
        connection.execute(credentials.delete().where(forgotten))
