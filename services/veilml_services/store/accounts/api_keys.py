"""The credentials that programs get. Each has a name, scopes and an expiry."""

import secrets
import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.callers import Scope
from veilml_services.store import audit
from veilml_services.store.accounts.credentials import KEY_PREFIX, digest
from veilml_services.store.checks import DAY, clean_name, clean_request_id, timestamp
from veilml_services.store.tables import credentials

KEY_SCOPES = [scope for scope in Scope if scope is not Scope.ACCOUNT]
DEFAULT_DAYS = 365
MAX_DAYS = 3650
MAX_KEYS = 1000


def create(connection: Connection, account: str, request: pb.CreateKeyRequest, address: str) -> pb.ApiKey:
    """The account must be locked."""
    name, days = clean_name(request.name, "a key"), request.days or DEFAULT_DAYS
    scopes = {scope.strip().lower() for scope in request.scopes}
    if not scopes or not scopes <= set(KEY_SCOPES):
        raise InputError(f"A key needs one or more of the scopes {', '.join(KEY_SCOPES)}, and no other.")
    if not 0 < days <= MAX_DAYS:
        raise InputError(f"A key lasts for more than 0 days, and {MAX_DAYS} at most.")
    _free_name(connection, account, name, clean_request_id(request.request_id))
    if connection.execute(select(func.count()).where(_of(account))).scalar_one() >= MAX_KEYS:
        raise VeilError(Reason.QUOTA_EXCEEDED, f"An account may have {MAX_KEYS:,} keys.", "Revoke one.")
    secret, now = KEY_PREFIX + secrets.token_urlsafe(32), time.time()
    insert = credentials.insert().values(
        digest=digest(secret),
        account=account,
        key_name=name,
        scopes=" ".join(sorted(scopes)),
        created_at=now,
        expires_at=now + days * DAY,
        address=address,
        request_id=request.request_id,
    )
    key = _message(connection.execute(insert.returning(credentials)).one())
    detail = f"{name}: {', '.join(key.scopes)}"
    audit.record_account(connection, pb.AUDIT_ACTION_CREATE_KEY, account, address, detail)
    key.secret = secret
    return key


def list_keys(connection: Connection, account: str) -> list[pb.ApiKey]:
    query = select(credentials).where(_of(account)).order_by(credentials.c.key_name)
    return [_message(row) for row in connection.execute(query)]


def revoke(connection: Connection, account: str, name: str, address: str) -> None:
    if name.strip().startswith(KEY_PREFIX):
        raise InputError("That is a key's secret, not its name.", "`veilml keys` lists the names.")
    name = clean_name(name, "a key")
    if not connection.execute(
        credentials.delete().where(_of(account), credentials.c.key_name == name)
    ).rowcount:
        raise VeilError(Reason.CREDENTIAL_NOT_FOUND, f"You have no API key {name}.")
    audit.record_account(connection, pb.AUDIT_ACTION_REVOKE_KEY, account, address, name)


def _free_name(connection: Connection, account: str, name: str, request_id: str) -> None:
    """A key gives way if it has expired, or if this request made it and its secret never arrived."""
    named = _of(account) & (credentials.c.key_name == name)
    if earlier := connection.execute(select(credentials).where(named)).first():
        repeated = request_id and request_id == earlier.request_id
        if earlier.expires_at > time.time() and not repeated:
            raise VeilError(Reason.KEY_EXISTS, f"You already have an API key {name}.")
        connection.execute(credentials.delete().where(named))


def _of(account: str) -> ColumnElement[bool]:
    return (credentials.c.account == account) & credentials.c.key_name.is_not(None)


def _message(row: Row[*tuple[Any, ...]]) -> pb.ApiKey:
    return pb.ApiKey(
        name=row.key_name,
        scopes=row.scopes.split(),
        create_time=timestamp(row.created_at),
        expire_time=timestamp(row.expires_at),
    )
