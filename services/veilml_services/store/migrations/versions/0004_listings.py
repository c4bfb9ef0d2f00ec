"""A listing for each version, now that the store cannot read its schema."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("versions", sa.Column("listing", sa.LargeBinary))
