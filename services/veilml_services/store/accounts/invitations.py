"""Codes from the operator, with each of which one person can register."""

import secrets
import time

from sqlalchemy import ColumnElement, Connection, select

from veilml_core.errors import Reason, VeilError
from veilml_services.store.accounts.credentials import digest
from veilml_services.store.checks import DAY
from veilml_services.store.database import Database
from veilml_services.store.tables import invitations


def create_invitation(database: Database, days: float) -> str:
    code = secrets.token_hex(16)
    with database.write() as connection:
        connection.execute(
            invitations.insert(), {"digest": digest(code), "expires_at": time.time() + days * DAY}
        )
    return code


def check(connection: Connection, code: str) -> None:
    if not connection.scalar(select(invitations).where(_valid(code))):
        raise _uninvited()


def redeem(connection: Connection, code: str) -> None:
    if not connection.execute(invitations.delete().where(_valid(code))).rowcount:
        raise _uninvited()


def sweep(database: Database) -> None:
    with database.write() as connection:
        connection.execute(invitations.delete().where(invitations.c.expires_at < time.time()))


def _valid(code: str) -> ColumnElement[bool]:
    return (invitations.c.digest == digest(code.strip().lower())) & (invitations.c.expires_at > time.time())


def _uninvited() -> VeilError:
    return VeilError(Reason.REGISTRATION_CLOSED, "Registering takes an invitation that is unused.")
