"""What owners do with grants."""

import secrets
import time

from sqlalchemy import ColumnElement, Connection, select

from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.leasing import UNLIMITED
from veilml_services.store import audit, checks, epoch
from veilml_services.store.accounts.records import lock_account
from veilml_services.store.catalogue import Entry, find_versions, grant_message
from veilml_services.store.database import Database
from veilml_services.store.tables import accounts, grants


def grant(database: Database, owner: str, request: pb.GrantAccessRequest) -> pb.Grant:
    if not 1 <= request.rows <= UNLIMITED:
        raise InputError(f"A grant is for 1 to {UNLIMITED:,} rows.", "To end a grant, run `veilml revoke`.")
    checks.clean_request_id(request.request_id)
    with database.write() as connection:
        user, entry = _find(connection, owner, request.name, request.user)
        if user == owner:
            raise InputError("An owner needs no grant.", "Classify with your token as you are.")
        key = f"grant:{owner}/{entry.name}/{user}/{request.request_id}" if request.request_id else None
        repeated = entry.grant_id and key and audit.has(connection, key)
        row = entry if repeated else _set_budget(connection, entry, user, request.rows, key)
    if entry.grant_id:
        epoch.outwait()
    return grant_message(row)


def revoke(database: Database, owner: str, request: pb.RevokeAccessRequest) -> pb.Grant:
    with epoch.shrinking_access(database) as connection:
        user, entry = _find(connection, owner, request.name, request.user)
        if not entry.grant_id:
            raise VeilError(Reason.NOT_GRANTED, f"{user} has no grant for {entry.name}.", "Check the names.")
        row = connection.execute(grants.update().where(_of(entry)).values(_budget(0)).returning(grants)).one()
        if not entry.revoked:
            audit.record(connection, pb.AUDIT_ACTION_REVOKE, owner, entry.name, user=user)
    return grant_message(row)


def list_grants(connection: Connection, owner: str, request: pb.ListGrantsRequest) -> pb.ListGrantsResponse:
    model_id = find_versions(connection, owner, owner, request.name)[0].model_id
    size, after = checks.page_size(request.page_size), checks.clean_token(request.page_token, r"[\w.-]{1,64}")
    query = select(grants).where(grants.c.model_id == model_id, grants.c.account > after)
    found = connection.execute(query.order_by(grants.c.account).limit(size + 1)).all()
    rows, token = checks.split_page(found, size, lambda row: row.account)
    return pb.ListGrantsResponse(grants=map(grant_message, rows), next_page_token=token)


def _find(connection: Connection, owner: str, name: str, user: str) -> tuple[str, Entry]:
    user = checks.clean_name(user, "an account")
    lock_account(connection, owner)
    entry = find_versions(connection, user, owner, name)[0]
    if not connection.scalar(select(accounts.c.name).where(accounts.c.name == user)):
        raise VeilError(Reason.ACCOUNT_NOT_FOUND, f"There is no account {user}.")
    return user, entry


def _set_budget(connection: Connection, entry: Entry, user: str, rows: int, key: str | None) -> Entry:
    new = {"id": secrets.token_hex(16), "model_id": entry.model_id, "account": user, "used": 0}
    change = grants.update().where(_of(entry)) if entry.grant_id else grants.insert().values(new)
    row = connection.execute(change.values(_budget(rows)).returning(grants)).one()
    audit.record(
        connection, pb.AUDIT_ACTION_GRANT, entry.owner, entry.name, user=user, rows=rows, unique_key=key
    )
    if entry.grant_id:  # runners may hold rows of the budget that this one replaces
        epoch.advance(connection)
    return row


def _of(entry: Entry) -> ColumnElement[bool]:
    return grants.c.id == entry.grant_id


def _budget(rows: int) -> dict[str, object]:
    return {
        "budget_id": secrets.token_hex(16),
        "remaining": rows,
        "revoked": not rows,
        "updated_at": time.time(),
    }
