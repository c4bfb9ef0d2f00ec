"""Clustering jobs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _of_job(table: str) -> list[Any]:
    key = sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=f"fk_{table}_job_id", ondelete="CASCADE")
    return [*_required(sa.Text, "job_id"), key]


def upgrade() -> None:
    op.create_table(
        "jobs",
        *_required(sa.Text, "id", "proposer", "peer", "attempt", "result_attempt"),
        *_required(sa.Integer, "state", "revision", "setbacks"),
        *_required(sa.Boolean, "leads", "postponed", "started", "erased"),
        *_required(sa.Double, "created_at", "expires_at", "contact_at", "lease_until"),
        *_required(sa.LargeBinary, "progress", "problem", "terms", "start"),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.ForeignKeyConstraint(["proposer"], ["accounts.name"], name="fk_jobs_proposer"),
    )
    op.create_table(
        "job_members",
        *_of_job("job_members"),
        *_required(sa.Text, "account"),
        sa.Column("position", sa.Integer),
        *_required(sa.Integer, "rows"),
        sa.Column("tag", sa.LargeBinary),
        *_required(sa.LargeBinary, "row_ids"),
        sa.Column("blob_id", sa.Text),
        sa.PrimaryKeyConstraint("job_id", "account", name="pk_job_members"),
        sa.ForeignKeyConstraint(["account"], ["accounts.name"], name="fk_job_members_account"),
        sa.ForeignKeyConstraint(["blob_id"], ["blobs.id"], name="fk_job_members_blob_id"),
    )
    op.create_table(
        "job_checkpoints",
        *_of_job("job_checkpoints"),
        *_required(sa.Text, "attempt"),
        *_required(sa.Integer, "step"),
        *_required(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("job_id", "attempt", "step", name="pk_job_checkpoints"),
    )
    op.create_table(
        "job_results",
        *_of_job("job_results"),
        *_required(sa.LargeBinary, "summary", "labels"),
        sa.PrimaryKeyConstraint("job_id", name="pk_job_results"),
    )
    for table, columns in {"jobs": ("proposer", "state"), "job_members": ("account", "blob_id")}.items():
        for column in columns:
            op.create_index(f"ix_{table}_{column}", table, [column])
