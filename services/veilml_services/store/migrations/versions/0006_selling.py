"""Unlisted models, grants that expire or renew, and usage by grant."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.add_column("models", sa.Column("unlisted", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "deleted_versions",
        *_required(sa.Text, "owner", "name", "owner_key_id"),
        sa.PrimaryKeyConstraint("owner", "name", "owner_key_id", name="pk_deleted_versions"),
    )

    op.add_column("grants", sa.Column("reference", sa.Text, nullable=False, server_default=""))
    op.execute("UPDATE grants SET reference = substr(budget_id, 1, 8)")
    op.add_column("grants", sa.Column("monthly_rows", sa.BigInteger))
    for name in ("expires_at", "granted_at", "renews_at"):
        op.add_column("grants", sa.Column(name, sa.Double))

    op.create_table(
        "spare_rows",
        *_required(sa.Text, "id", "grant_id", "budget_id"),
        *_required(sa.BigInteger, "event_id"),
        *_required(sa.Integer, "rows"),
        *_required(sa.Double, "expires_at"),
        sa.PrimaryKeyConstraint("id", name="pk_spare_rows"),
    )
    for name in ("grant_id", "event_id"):
        op.create_index(f"ix_spare_rows_{name}", "spare_rows", [name])

    op.add_column("audit_events", sa.Column("grant_reference", sa.Text, nullable=False, server_default=""))
    op.create_index("ix_audit_events_account_id", "audit_events", ["account", "id"])
