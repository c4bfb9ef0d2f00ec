"""Codes from the operator, with each of which one person can register."""

import secrets
import time

from sqlalchemy import ColumnElement, Connection, select

from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.store import audit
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
        audit.record_account(connection, pb.AUDIT_ACTION_INVITE, "", audit.OPERATOR, f"for {days:g} days")
    return code


def check(connection: Connection, registration: str, code: str) -> None:
    """Refuse a new account that the operator's kind of `registration` does not allow."""
    if registration == "closed":
        raise VeilError(Reason.REGISTRATION_CLOSED, "Registration is closed.", "Ask the operator.")
    if registration == "invited" and not connection.scalar(select(invitations).where(_valid(code))):
        raise _uninvited()


def redeem(connection: Connection, registration: str, code: str) -> None:
    """Like `check`, and uses the invitation up."""
    check(connection, registration, code)
    if (
        registration == "invited"
        and not connection.execute(invitations.delete().where(_valid(code))).rowcount
    ):
        raise _uninvited()


def _valid(code: str) -> ColumnElement[bool]:
    return (invitations.c.digest == digest(code.strip().lower())) & (invitations.c.expires_at > time.time())


def _uninvited() -> VeilError:
    return VeilError(Reason.REGISTRATION_CLOSED, "Registering takes an invitation that is unused.")
