"""Keeps rows that a runner has leased ahead from showing as used.

A lease books all its rows as used, so that a crash can never leave a served row unpaid. While the runner
lives, it reports how many it has not served, and whatever shows use subtracts those. If the reports
stop, the record expires, and the rows stay booked.
"""

import secrets
import time
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, Double, ScalarSelect, bindparam, func, select

from veilml_protos.store_internal_pb2 import Receipt
from veilml_services.common.leasing import REPORT_SECONDS
from veilml_services.store.database import Database
from veilml_services.store.tables import audit_events, grants, spare_rows

TRUSTED_SECONDS = 6 * REPORT_SECONDS
_TRANSIT_SECONDS = 0.25  # a report that arrives this soon may have been made earlier
_POLL_SECONDS = 0.05

_LIVE = spare_rows.c.expires_at > bindparam("clock", callable_=time.time, type_=Double)
_RECORD = spare_rows.c.id == bindparam("record")
_UPDATE = spare_rows.update().where(_RECORD)
_DELETE = spare_rows.delete().where(_RECORD)


def _total(*conditions: ColumnElement[bool]) -> ScalarSelect[int]:
    return select(func.coalesce(func.sum(spare_rows.c.rows), 0)).where(_LIVE, *conditions).scalar_subquery()


# Columns for a query on the grants, and one for a query on the audit events.
OF_GRANT = _total(spare_rows.c.grant_id == grants.c.id)
OF_BUDGET = _total(spare_rows.c.grant_id == grants.c.id, spare_rows.c.budget_id == grants.c.budget_id)
OF_EVENT = _total(spare_rows.c.event_id == audit_events.c.id)


def begin(connection: Connection, receipt: Receipt, rows: int) -> str:
    """Returns the record's id."""
    record_id = secrets.token_hex(16)
    source = {"grant_id": receipt.grant_id, "budget_id": receipt.budget_id, "event_id": receipt.event_id}
    record = source | {"id": record_id, "rows": rows, "expires_at": time.time() + TRUSTED_SECONDS}
    connection.execute(spare_rows.insert(), record)
    return record_id


def report(connection: Connection, held: Mapping[str, int]) -> None:
    expires_at = time.time() + TRUSTED_SECONDS
    if changes := [
        {"record": record, "rows": held[record], "expires_at": expires_at} for record in sorted(held)
    ]:
        connection.execute(_UPDATE, changes)


def end(connection: Connection, record_ids: list[str]) -> None:
    if records := [{"record": record} for record in sorted(record_ids) if record]:
        connection.execute(_DELETE, records)


def are_unreported(database: Database, account: str, since: float) -> bool:
    """Whether a live runner has yet to report, since that time, on the account's models or its own use."""
    involved = (audit_events.c.owner == account) | (audit_events.c.account == account)
    stale = spare_rows.c.expires_at < since + _TRANSIT_SECONDS + TRUSTED_SECONDS
    query = select(spare_rows.c.id).join(audit_events, audit_events.c.id == spare_rows.c.event_id)
    with database.read() as connection:
        return (
            connection.scalar(query.where(_LIVE, stale, spare_rows.c.rows > 0, involved).limit(1)) is not None
        )


def await_reports(database: Database, account: str, since: float) -> None:
    """The wait is bounded, because a record that is not reported expires."""
    while are_unreported(database, account, since):
        time.sleep(_POLL_SECONDS)


def sweep(database: Database) -> None:
    """An hour late, because a runner that could not reach the store may yet report."""
    with database.write() as connection:
        connection.execute(spare_rows.delete().where(spare_rows.c.expires_at < time.time() - 3600))
