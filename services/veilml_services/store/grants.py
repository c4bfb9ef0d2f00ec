"""What owners do with grants."""

import secrets
import time
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from veilml_core.errors import InputError, Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_services.common.leasing import UNLIMITED
from veilml_services.store import audit, budgets, checks, epoch
from veilml_services.store.accounts import records
from veilml_services.store.catalogue import Entry, find_versions
from veilml_services.store.database import Database
from veilml_services.store.tables import grants

MAX_DAYS = 36500

_GRANTS = select(*budgets.COLUMNS, *budgets.SPARE_COLUMNS)


def grant(database: Database, owner: str, request: pb.GrantAccessRequest) -> pb.Grant:
    if not 1 <= request.rows <= UNLIMITED:
        raise InputError(f"A grant is for 1 to {UNLIMITED:,} rows.", "To end a grant, run `veilml revoke`.")
    if request.top_up and request.monthly:
        raise InputError("A top-up cannot renew.", "Make a new monthly grant, or top up once.")
    request_id = checks.clean_request_id(request.request_id)
    with database.write() as connection:
        user, entry = _find(connection, owner, request.name, request.user)
        if user == owner:
            raise InputError("An owner needs no grant.", "Classify with your token as you are.")
        key = f"grant:{owner}/{entry.name}/{user}/{request_id}" if request_id else None
        if not (entry.grant_id and key and audit.has(connection, key)):
            (_top_up if request.top_up else _replace)(connection, entry, user, request, key)
            if entry.grant_id:  # runners may hold rows under the terms that have just ended
                epoch.advance(connection)
        granted = _message(connection, entry, user)
    if entry.grant_id:
        epoch.outwait()
    return granted


def revoke(database: Database, owner: str, request: pb.RevokeAccessRequest) -> pb.Grant:
    with epoch.shrinking_access(database) as connection:
        user, entry = _find(connection, owner, request.name, request.user)
        if not entry.grant_id:
            raise VeilError(Reason.NOT_GRANTED, f"{user} has no grant for {entry.name}.", "Check the names.")
        _change(connection, entry, _new_budget(0))
        if not entry.revoked:
            audit.record(
                connection, pb.AUDIT_ACTION_REVOKE, owner, entry.name, user=user, grant=entry.reference
            )
        return _message(connection, entry, user)


def list_grants(connection: Connection, owner: str, request: pb.ListGrantsRequest) -> pb.ListGrantsResponse:
    model_id = find_versions(connection, owner, owner, request.name)[0].model_id
    size, after = checks.page_size(request.page_size), checks.clean_token(request.page_token, r"[\w.-]{1,64}")
    query = _GRANTS.where(grants.c.model_id == model_id, grants.c.account > after)
    found = connection.execute(query.order_by(grants.c.account).limit(size + 1)).all()
    rows, token = checks.split_page(found, size, lambda row: row.account)
    return pb.ListGrantsResponse(grants=map(budgets.grant_message, rows), next_page_token=token)


def _find(connection: Connection, owner: str, name: str, user: str) -> tuple[str, Entry]:
    """The user's name as it is stored, and the model with that user's grant."""
    user = checks.clean_name(user, "an account")
    records.lock_account(connection, owner)
    entry = find_versions(connection, owner, owner, name, grantee=user)[0]
    if records.find(connection, user) is None:
        raise records.not_found(user)
    return user, entry


def _replace(
    connection: Connection, entry: Entry, user: str, request: pb.GrantAccessRequest, key: str | None
) -> None:
    now, reference, expires_at = time.time(), secrets.token_hex(4), _expiry(request)
    values = _new_budget(request.rows) | {"reference": reference, "granted_at": now, "expires_at": expires_at}
    if request.monthly:
        values |= {"monthly_rows": request.rows, "renews_at": budgets.next_renewal(now, now)}
    if entry.grant_id:
        _change(connection, entry, values)
    else:
        new = {"id": secrets.token_hex(16), "model_id": entry.model_id, "account": user, "used": 0}
        connection.execute(grants.insert(), new | values | {"updated_at": now})
    _record(connection, entry, user, request, reference, expires_at, key)


def _top_up(
    connection: Connection, entry: Entry, user: str, request: pb.GrantAccessRequest, key: str | None
) -> None:
    row = budgets.lock(connection, entry.grant_id) if entry.grant_id else None
    if row is None or row.revoked or budgets.budget_of(row).expired:
        reason = (
            Reason.NOT_GRANTED
            if row is None
            else Reason.GRANT_REVOKED
            if row.revoked
            else Reason.GRANT_EXPIRED
        )
        raise VeilError(
            reason, f"{user} has no grant in force for {entry.name}.", "Make a new grant instead."
        )
    if row.remaining + request.rows > UNLIMITED:
        raise InputError(f"A grant holds at most {UNLIMITED:,} rows.")
    expires_at = _expiry(request)
    _change(
        connection,
        entry,
        {"remaining": row.remaining + request.rows, "expires_at": expires_at or row.expires_at},
    )
    _record(connection, entry, user, request, row.reference, expires_at, key)


def _record(
    connection: Connection,
    entry: Entry,
    user: str,
    request: pb.GrantAccessRequest,
    reference: str,
    expires_at: float | None,
    key: str | None,
) -> None:
    terms = ["each month"] if request.monthly else []
    if expires_at:
        terms.append(f"until {datetime.fromtimestamp(expires_at, UTC):%F %R} UTC")
    audit.record(
        connection,
        pb.AUDIT_ACTION_TOP_UP if request.top_up else pb.AUDIT_ACTION_GRANT,
        entry.owner,
        entry.name,
        user=user,
        rows=request.rows,
        grant=reference,
        detail=", ".join(terms),
        unique_key=key,
    )


def _expiry(request: pb.GrantAccessRequest) -> float | None:
    now = time.time()
    if request.HasField("days"):
        expires_at = now + request.days * checks.DAY
    elif request.HasField("expire_time"):
        expires_at = request.expire_time.seconds + request.expire_time.nanos / 1e9
    else:
        return None
    if not now < expires_at <= now + MAX_DAYS * checks.DAY:
        raise InputError("A grant must expire in the future, and within 100 years.")
    return expires_at


def _new_budget(rows: int) -> dict[str, object]:
    """Its new id voids the rows that runners have leased."""
    plain = {"expires_at": None, "monthly_rows": None, "renews_at": None}
    return plain | {"budget_id": secrets.token_hex(16), "remaining": rows, "revoked": not rows}


def _change(connection: Connection, entry: Entry, values: dict[str, object]) -> None:
    connection.execute(
        grants.update().where(grants.c.id == entry.grant_id).values(values | {"updated_at": time.time()})
    )


def _message(connection: Connection, entry: Entry, user: str) -> pb.Grant:
    query = _GRANTS.where(grants.c.model_id == entry.model_id, grants.c.account == user)
    return budgets.grant_message(connection.execute(query).one())
