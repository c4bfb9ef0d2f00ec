"""What happened to each owner's models."""

import time

from sqlalchemy import Connection, select

from veilml_protos import model_store_pb2 as pb
from veilml_services.store.checks import clean_name, clean_token, page_size, split_page, timestamp
from veilml_services.store.database import Database, upsert
from veilml_services.store.tables import audit_events as events


def record(
    connection: Connection,
    action: int,
    owner: str,
    name: str,
    *,
    version: int = 0,
    user: str = "",
    rows: int = 0,
    unique_key: str | None = None,
) -> None:
    event = {"action": action, "owner": owner, "name": name, "version": version, "rows": rows}
    connection.execute(
        events.insert(), event | {"account": user or owner, "time": time.time(), "unique_key": unique_key}
    )


def has(connection: Connection, unique_key: str) -> bool:
    return connection.scalar(select(events.c.id).where(events.c.unique_key == unique_key)) is not None


def record_use(connection: Connection, owner: str, name: str, version: int, user: str, rows: int) -> int:
    """Add to this hour's event, and return its id."""
    now = time.time()
    insert = upsert(connection, events)
    merge = insert.on_conflict_do_update(
        index_elements=["unique_key"], set_={"rows": events.c.rows + insert.excluded.rows}
    )
    event = {"action": pb.AUDIT_ACTION_USE, "owner": owner, "name": name, "version": version, "rows": rows}
    event |= {
        "account": user,
        "time": now,
        "unique_key": f"{owner}/{name}/{version}/{user}/{int(now // 3600)}",
    }
    return connection.execute(merge.returning(events.c.id), event).scalar_one()


def list_events(
    connection: Connection, owner: str, request: pb.ListAuditEventsRequest
) -> pb.ListAuditEventsResponse:
    size = page_size(request.page_size)
    query = select(events).where(events.c.owner == owner).order_by(events.c.id.desc()).limit(size + 1)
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
            rows=row.rows,
        )
        for row in rows
    ]
    return pb.ListAuditEventsResponse(events=found, next_page_token=token)


def sweep(database: Database, keep_seconds: float) -> None:
    with database.write() as connection:
        connection.execute(events.delete().where(events.c.time < time.time() - keep_seconds))
