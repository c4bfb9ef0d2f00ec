"""The owner's count of a version's parameters, from which follows the cost of extracting it."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("versions", sa.Column("parameters", sa.BigInteger))
