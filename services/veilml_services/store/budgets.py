"""What time does to a grant: it expires, and a monthly one renews.

Nothing runs at those moments. Whoever reads a grant's row works out how it stands, and whoever changes
the row first stores that.
"""

import calendar
import hashlib
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from veilml_protos import model_store_pb2 as pb
from veilml_services.store import spare_rows
from veilml_services.store.checks import timestamp
from veilml_services.store.tables import grants

GrantRow = Row[*tuple[Any, ...]]

COLUMNS = (
    grants.c.id.label("grant_id"),
    *(column for column in grants.c if column.name not in ("id", "model_id")),
)
# What `grant_message` needs beside them.
SPARE_COLUMNS = (spare_rows.OF_GRANT.label("spare"), spare_rows.OF_BUDGET.label("spare_of_budget"))

_GRANT = grants.c.id == bindparam("grant")
_LOCK = select(*COLUMNS).where(_GRANT).with_for_update()


@dataclass(frozen=True, slots=True)
class Budget:
    """A grant's rows at one moment."""

    id: str
    remaining: int
    renews_at: float | None
    expired: bool
    valid_until: float  # when time next changes it


def budget_of(row: GrantRow) -> Budget:
    now, expires_at = time.time(), row.expires_at or math.inf
    budget_id, remaining, renews_at = row.budget_id, row.remaining, row.renews_at
    if renews_at and renews_at <= now:
        renews_at = next_renewal(row.granted_at, now)
        # Not random, so that those who only read agree with the one who stores it.
        budget_id = hashlib.sha256(f"{row.reference} {row.granted_at} {renews_at}".encode()).hexdigest()[:32]
        remaining = row.monthly_rows
    expired = expires_at <= now
    return Budget(
        budget_id, 0 if expired else remaining, renews_at, expired, min(expires_at, renews_at or math.inf)
    )


def lock(connection: Connection, grant_id: str) -> GrantRow | None:
    """The grant's row, with any renewal that is due stored in it."""
    row = connection.execute(_LOCK, {"grant": grant_id}).first()
    if row is None or (budget := budget_of(row)).id == row.budget_id:
        return row
    renewal = (
        grants.update()
        .where(_GRANT)
        .values(budget_id=budget.id, remaining=budget.remaining, renews_at=budget.renews_at)
    )
    return connection.execute(renewal.returning(*COLUMNS), {"grant": grant_id}).one()


def next_renewal(granted_at: float, now: float) -> float:
    """The first monthly return of `granted_at` after `now`, in UTC. A short month renews on its last day."""
    granted, today = datetime.fromtimestamp(granted_at, UTC), datetime.fromtimestamp(now, UTC)

    def in_month(year: int, month: int) -> float:
        day = min(granted.day, calendar.monthrange(year, month)[1])
        return granted.replace(year=year, month=month, day=day, microsecond=0).timestamp()

    this_month = in_month(today.year, today.month)
    return this_month if this_month > now else in_month(today.year + today.month // 12, today.month % 12 + 1)


def grant_message(row: GrantRow) -> pb.Grant:
    budget = budget_of(row)
    spare_still_counts = budget.id == row.budget_id and not budget.expired
    renews = budget.renews_at is not None and budget.renews_at < (row.expires_at or math.inf)
    return pb.Grant(
        id=row.reference,
        user=row.account,
        remaining_rows=budget.remaining + (row.spare_of_budget if spare_still_counts else 0),
        used_rows=max(0, row.used - row.spare),
        revoked=row.revoked,
        update_time=timestamp(row.updated_at),
        expire_time=timestamp(row.expires_at) if row.expires_at else None,
        expired=budget.expired,
        monthly_rows=row.monthly_rows,
        renew_time=timestamp(budget.valid_until) if renews else None,
    )
