"""What happened to each account and its models. All but use goes into the service's log too."""

import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, select
from sqlalchemy.event import listen

from veilml_protos import model_store_pb2 as pb
from veilml_services.common.limits import RateLimiter
from veilml_services.common.logs import log
from veilml_services.store import spare_rows
from veilml_services.store.checks import HOUR, clean_name, clean_token, page_size, split_page, timestamp
from veilml_services.store.database import Database, upsert, upsert_for
from veilml_services.store.tables import audit_events as events

OPERATOR = "operator"  # in place of the address of an act
_LISTED_LOGINS = RateLimiter(per_second=1 / 60, burst=200)


def record(
    connection: Connection,
    action: int,
    owner: str,
    name: str,
    *,
    version: int = 0,
    user: str = "",
    rows: int = 0,
    grant: str = "",
    detail: str = "",
    unique_key: str | None = None,
) -> None:
    """An event of the model `name`."""
    event = _event(action, owner, name=name, version=version, rows=rows, detail=detail, unique_key=unique_key)
    event |= {"account": user or owner, "grant_reference": grant}
    connection.execute(events.insert(), event)
    _log_at_commit(connection, event)


def record_account(connection: Connection, action: int, account: str, address: str, detail: str = "") -> None:
    """An event of the account itself, which came from a network address or from the OPERATOR."""
    if address == OPERATOR:  # its command is no service, so a store logs the act for it
        connection.execute(
            events.insert(), _event(action, account, detail=detail, by_operator=True, awaits_log=True)
        )
    else:
        connection.execute(events.insert(), event := _event(action, account, detail=detail, address=address))
        _log_at_commit(connection, event)


def record_login(connection: Connection, account: str, address: str, detail: str) -> None:
    """Logins beyond any person's pace are only counted, so that a loop cannot fill the database."""
    if _LISTED_LOGINS.wait_seconds(account):
        event = _event(pb.AUDIT_ACTION_LOGIN, account, address=address, detail=detail)
        _count(connection, event | {"detail": "too many to list"})
        _log_at_commit(connection, event)
    else:
        _LISTED_LOGINS.spend(account)
        record_account(connection, pb.AUDIT_ACTION_LOGIN, account, address, detail)


def record_failed_login(database: Database, account: str, address: str, why: str) -> None:
    """`account` is empty if the name is unknown, since it may then be a password typed in the wrong place."""
    event = _event(pb.AUDIT_ACTION_FAILED_LOGIN, account, address=address, detail=why)
    _log(event)
    with database.write() as connection:
        _count(connection, event)


def log_operator_acts(database: Database) -> None:
    waiting = events.c.awaits_log.is_(True)
    with database.read() as connection:
        if connection.scalar(select(events.c.id).where(waiting).limit(1)) is None:
            return
    with database.write() as connection:
        acts = connection.execute(
            events.update().where(waiting).values(awaits_log=None).returning(events)
        ).all()
    for act in sorted(acts, key=lambda act: act.id):
        _log(act._asdict())


def action_word(action: Any) -> str:
    return pb.AuditAction.Name(action).removeprefix("AUDIT_ACTION_").lower()


def has(connection: Connection, unique_key: str) -> bool:
    return connection.scalar(select(events.c.id).where(events.c.unique_key == unique_key)) is not None


def record_use(
    connection: Connection, owner: str, name: str, version: int, user: str, grant: str, rows: int
) -> int:
    """Add to this hour's event for the grant that pays, and return its id."""
    event = _event(
        pb.AUDIT_ACTION_USE, owner, name=name, version=version, account=user, grant_reference=grant, rows=rows
    )
    event["unique_key"] = f"{owner}/{name}/{version}/{user}/{grant}/{int(event['time'] // HOUR)}"
    return connection.execute(_adding_rows(connection.dialect.name), event).scalar_one()


@cache
def _adding_rows(dialect: str) -> Executable:
    insert = upsert_for(dialect, events)
    added = {"rows": events.c.rows + insert.excluded.rows}
    return insert.on_conflict_do_update(index_elements=["unique_key"], set_=added).returning(events.c.id)


def list_events(
    connection: Connection, owner: str, request: pb.ListAuditEventsRequest
) -> pb.ListAuditEventsResponse:
    size = page_size(request.page_size)
    query = select(events, spare_rows.OF_EVENT.label("spare")).where(events.c.owner == owner)
    query = query.order_by(events.c.id.desc()).limit(size + 1)
    query = query.where(events.c.name == "" if request.account else events.c.name != "")
    if request.name:
        query = query.where(events.c.name == clean_name(request.name, "a model"))
    if token := clean_token(request.page_token, r"\d{1,18}"):
        query = query.where(events.c.id < int(token))
    rows, token = split_page(connection.execute(query).all(), size, lambda row: str(row.id))
    found = [
        pb.AuditEvent(
            time=timestamp(row.time),
            action=row.action,
            name=row.name,
            version=row.version,
            user=row.account,
            rows=max(0, row.rows - row.spare),
            grant_id=row.grant_reference,
            detail=row.detail,
            address=row.address,
            by_operator=row.by_operator,
        )
        for row in rows
    ]
    return pb.ListAuditEventsResponse(events=found, next_page_token=token)


def sweep(database: Database, keep_seconds: float) -> None:
    with database.write() as connection:
        connection.execute(events.delete().where(events.c.time < time.time() - keep_seconds))


def _event(action: int, owner: str, **fields: Any) -> dict[str, Any]:
    blank = {"name": "", "version": 0, "rows": 0}
    return {"time": time.time(), "action": action, "owner": owner, "account": owner, **blank, **fields}


def _count(connection: Connection, event: dict[str, Any]) -> None:
    """Add 1 to the hour's event of this kind, which keeps the last address."""
    key = f"count:{event['owner']}/{event['action']}/{event['detail']}/{int(event['time'] // HOUR)}"
    insert = upsert(connection, events).values(event | {"rows": 1, "unique_key": key})
    later = {"rows": events.c.rows + 1, "address": event["address"]}
    connection.execute(insert.on_conflict_do_update(index_elements=["unique_key"], set_=later))


def _log_at_commit(connection: Connection, event: Mapping[str, Any]) -> None:
    listen(connection, "commit", lambda _connection: _log(event), once=True)


def _log(event: Mapping[str, Any]) -> None:
    fields = {key: event.get(key) for key in ("version", "rows", "detail", "address", "by_operator")}
    fields |= {"account": event["owner"], "model": event["name"], "grant": event.get("grant_reference")}
    if event["account"] != event["owner"]:
        fields["user"] = event["account"]
    log.info(
        "audit", action=action_word(event["action"]), **{key: value for key, value in fields.items() if value}
    )
