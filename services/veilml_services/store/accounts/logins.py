"""The credentials that people get for a password or a single sign-on."""

import secrets
import time

from sqlalchemy import ColumnElement, Connection, select

from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.callers import Principal
from veilml_services.store import audit
from veilml_services.store.accounts.credentials import digest
from veilml_services.store.checks import clean_token, page_size, split_page, timestamp
from veilml_services.store.tables import credentials

MAX_LOGINS = 10_000
_ID_BYTES = 6  # a login's id is the start of its digest, which tells nothing of the secret


def issue(
    connection: Connection, account: str, address: str, seconds: float, *, by_sign_on: bool = False
) -> pb.Credential:
    newest_first = select(credentials.c.digest).where(_of(account)).order_by(credentials.c.expires_at.desc())
    connection.execute(
        credentials.delete().where(credentials.c.digest.in_(newest_first.offset(MAX_LOGINS - 1)))
    )
    secret, now = secrets.token_urlsafe(32), time.time()
    row = {
        "digest": digest(secret),
        "account": account,
        "created_at": now,
        "expires_at": now + seconds,
        "address": address,
        "by_sign_on": by_sign_on,
    }
    connection.execute(credentials.insert(), row)
    detail = f"{_id_of(digest(secret))} by {_method(by_sign_on)}"
    audit.record_login(connection, account, address, detail)
    return pb.Credential(account=account, secret=secret, expire_time=timestamp(now + seconds))


def list_logins(
    connection: Connection, principal: Principal, request: pb.ListLoginsRequest
) -> pb.ListLoginsResponse:
    size, after = page_size(request.page_size), clean_token(request.page_token, r"[0-9a-f]{64}")
    query = select(credentials).where(
        _of(principal.account),
        credentials.c.expires_at > time.time(),
        credentials.c.digest > bytes.fromhex(after),
    )
    found = connection.execute(query.order_by(credentials.c.digest).limit(size + 1)).all()
    rows, token = split_page(found, size, lambda row: row.digest.hex())
    current = digest(principal.credential)
    logins = [
        pb.LoginInfo(
            id=_id_of(row.digest),
            create_time=timestamp(row.created_at) if row.created_at else None,
            expire_time=timestamp(row.expires_at),
            address=row.address,
            method=_method(row.by_sign_on),
            current=row.digest == current,
        )
        for row in rows
    ]
    return pb.ListLoginsResponse(logins=logins, next_page_token=token)


def signed_on_within(connection: Connection, principal: Principal, seconds: float) -> bool:
    query = select(credentials.c.created_at).where(credentials.c.digest == digest(principal.credential))
    return (connection.scalar(query) or 0) > time.time() - seconds


def current_id(principal: Principal) -> str:
    return _id_of(digest(principal.credential))


def end(connection: Connection, account: str, login_id: str, address: str) -> None:
    own = connection.scalars(select(credentials.c.digest).where(_of(account)))
    if not (chosen := [found for found in own if _id_of(found) == login_id]):
        raise VeilError(Reason.CREDENTIAL_NOT_FOUND, "You have no login with that id.")
    connection.execute(credentials.delete().where(credentials.c.digest.in_(chosen)))
    audit.record_account(connection, pb.AUDIT_ACTION_LOGOUT, account, address, login_id)


def end_all(connection: Connection, account: str, *, but: str = "") -> int:
    """End every login but the credential `but`. Returns their number."""
    return connection.execute(
        credentials.delete().where(_of(account), credentials.c.digest != digest(but))
    ).rowcount


def _of(account: str) -> ColumnElement[bool]:
    return (credentials.c.account == account) & credentials.c.key_name.is_(None)


def _id_of(login_digest: bytes) -> str:
    return login_digest[:_ID_BYTES].hex()


def _method(by_sign_on: bool) -> str:
    return "sso" if by_sign_on else "password"
