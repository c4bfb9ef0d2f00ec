"""A permanent id for each account."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("id", sa.Text, nullable=False, server_default=""))
    accounts, connection = sa.table("accounts", sa.column("name"), sa.column("id")), op.get_bind()
    for name in connection.scalars(sa.select(accounts.c.name)).all():
        connection.execute(accounts.update().where(accounts.c.name == name).values(id=secrets.token_hex(16)))
    op.create_index("ix_accounts_id", "accounts", ["id"], unique=True)
