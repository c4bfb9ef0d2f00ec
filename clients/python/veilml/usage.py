"""Rows classified, by day, for an owner's bills and a customer's checks."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from datetime import UTC, date, datetime, time, timedelta

from veilml_core.errors import InputError
from veilml_protos import model_store_pb2 as store


@dataclass(frozen=True)
class Usage:
    """The rows that one user classified with one version on one day in UTC, under the grant that paid.

    `grant` is that grant's id, and empty for an owner's own use.
    """

    day: date
    owner: str
    model: str
    version: int
    user: str
    grant: str
    rows: int


def by_day(records: Iterable[store.UsageRecord]) -> list[Usage]:
    """In the order of the days, and within a day in the order of first use."""
    rows: Counter[tuple[date, str, str, int, str, str]] = Counter()
    for record in records:
        day = record.hour.ToDatetime(UTC).date()
        rows[day, record.owner, record.name, record.version, record.user, record.grant_id] += record.rows
    return sorted((Usage(*key, total) for key, total in rows.items()), key=lambda usage: usage.day)


def to_csv(usage: Iterable[Usage]) -> str:
    """With a header. No cell can act as a formula in a spreadsheet."""
    from veilml.tables.output import spreadsheet_safe

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(field.name for field in fields(Usage))
    writer.writerows([spreadsheet_safe(str(cell)) for cell in astuple(line)] for line in usage)
    return text.getvalue()


def start_of(day: date | str) -> datetime:
    """The midnight in UTC with which a day begins."""
    try:
        day = date.fromisoformat(day.strip()) if isinstance(day, str) else day
        return datetime.combine(day, time(), UTC)
    except (ValueError, TypeError):
        raise InputError(f"{str(day)[:40]!r} is not a date.", "Write it as YYYY-MM-DD.") from None


def end_of(day: date | str) -> datetime:
    return min(start_of(day), start_of(date.max) - timedelta(days=1)) + timedelta(days=1)
