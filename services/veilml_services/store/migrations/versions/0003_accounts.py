"""Accounts' permanent ids, API keys, single sign-on, and accounts in the audit log."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False, server_default="")


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    op.add_column("accounts", _text("id"))
    accounts, connection = sa.table("accounts", sa.column("name"), sa.column("id")), op.get_bind()
    for name in connection.scalars(sa.select(accounts.c.name)).all():
        connection.execute(accounts.update().where(accounts.c.name == name).values(id=secrets.token_hex(16)))
    op.create_index("ix_accounts_id", "accounts", ["id"], unique=True)
    op.add_column("accounts", sa.Column("identity", sa.Text))
    op.create_index("ix_accounts_identity", "accounts", ["identity"], unique=True)
    op.add_column("accounts", sa.Column("disabled_at", sa.Double))
    op.add_column("accounts", sa.Column("deleted_at", sa.Double))

    op.add_column("credentials", sa.Column("created_at", sa.Double))
    op.add_column("credentials", _flag("by_sign_on"))
    op.add_column("credentials", sa.Column("key_name", sa.Text))
    for name in ("address", "scopes", "request_id"):
        op.add_column("credentials", _text(name))

    op.create_table(
        "sign_ons",
        sa.Column("digest", sa.LargeBinary, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("expires_at", "poll_at", "interval")),
        sa.PrimaryKeyConstraint("digest", name="pk_sign_ons"),
    )

    op.add_column("audit_events", _text("detail"))
    op.add_column("audit_events", _text("address"))
    op.add_column("audit_events", _flag("by_operator"))
    op.add_column("audit_events", sa.Column("awaits_log", sa.Boolean))
    op.create_index("ix_audit_events_awaits_log", "audit_events", ["awaits_log"])
