"""The audit log's events of use, as an owner bills them and a customer checks them."""

from sqlalchemy import Connection, select

from veilml_protos import model_store_pb2 as pb
from veilml_services.common.callers import Principal, Scope
from veilml_services.store import spare_rows
from veilml_services.store.checks import HOUR, clean_name, clean_token, page_size, split_page, timestamp
from veilml_services.store.tables import audit_events

_events = audit_events.c


def list_usage(
    connection: Connection, principal: Principal, request: pb.ListUsageRequest
) -> pb.ListUsageResponse:
    visible = _events.account == principal.account
    if Scope.GRANT in principal.scopes:
        visible |= _events.owner == principal.account
    query = select(audit_events, spare_rows.OF_EVENT.label("spare")).where(
        _events.action == pb.AUDIT_ACTION_USE, visible
    )
    for column, wanted, what in [
        (_events.owner, request.owner, "an account"),
        (_events.name, request.name, "a model"),
        (_events.account, request.user, "an account"),
    ]:
        if wanted:
            query = query.where(column == clean_name(wanted, what))
    if request.HasField("start_time"):
        query = query.where(_events.time >= _next_full_hour(request.start_time.seconds))
    if request.HasField("end_time"):
        query = query.where(_events.time < _next_full_hour(request.end_time.seconds))
    if token := clean_token(request.page_token, r"\d{1,18}"):
        query = query.where(_events.id > int(token))
    size = page_size(request.page_size)
    found = connection.execute(query.order_by(_events.id).limit(size + 1)).all()
    events, token = split_page(found, size, lambda event: str(event.id))
    records = [
        pb.UsageRecord(
            hour=timestamp(event.time // HOUR * HOUR),
            owner=event.owner,
            name=event.name,
            version=event.version,
            user=event.account,
            grant_id=event.grant_reference,
            rows=event.rows - event.spare,
        )
        for event in events
        if event.rows > event.spare
    ]
    return pb.ListUsageResponse(records=records, next_page_token=token)


def _next_full_hour(seconds: int) -> float:
    return float(seconds + -seconds % HOUR)
