"""Receipts, fair places, shares in chunks of whole rows, and results as protobuf pieces for each owner.

It spells out both formats itself, so that it keeps working when the code moves on.
"""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

from veilml_protos import clustering_pb2 as pb

revision = "0007"
down_revision = "0006"

_CHUNK_BYTES = 1 << 20


def _run(statement: str, **values: Any) -> Any:
    return op.get_bind().execute(sa.text(statement), values)


def upgrade() -> None:
    for name in ("queued_at", "leased_at"):
        op.add_column("jobs", sa.Column(name, sa.Double, nullable=False, server_default="0"))
    op.add_column("job_members", sa.Column("seed", sa.LargeBinary))
    op.add_column(
        "job_members", sa.Column("result_deleted", sa.Boolean, nullable=False, server_default=sa.false())
    )
    _run("CREATE TABLE old_results AS SELECT * FROM job_results")
    op.drop_table("job_results")
    op.create_table(
        "job_results",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("job_id", "attempt", "owner")),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "attempt", "owner", "position", name="pk_job_results"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_job_results_job_id", ondelete="CASCADE"),
    )
    _run("DELETE FROM job_checkpoints")  # a running job starts again from its shares
    for blob_id, rows in _run("SELECT blob_id, rows FROM job_members WHERE blob_id IS NOT NULL").all():
        _recut_share(blob_id, rows)
    for job_id in _run("SELECT job_id FROM old_results").scalars().all():
        _convert_result(job_id)
    op.drop_table("old_results")


def _recut_share(blob_id: str, rows: int) -> None:
    """From one array [line, row], cut anywhere, to one such array for each chunk."""
    data = _run("SELECT data FROM chunks WHERE blob_id = :blob ORDER BY position", blob=blob_id).scalars()
    lines = np.frombuffer(b"".join(data), "<u8").reshape(-1, rows)
    _run("DELETE FROM chunks WHERE blob_id = :blob", blob=blob_id)
    step = _CHUNK_BYTES // (8 * len(lines))
    for position, start in enumerate(range(0, rows, step)):
        chunk = {"blob": blob_id, "position": position, "data": lines[:, start : start + step].tobytes()}
        _run("INSERT INTO chunks (blob_id, position, data) VALUES (:blob, :position, :data)", **chunk)


def _convert_result(job_id: str) -> None:
    terms, attempt, summary, labels = _run(
        "SELECT terms, result_attempt, summary, labels "
        "FROM jobs JOIN old_results ON job_id = id WHERE id = :job",
        job=job_id,
    ).one()
    owners = _run(
        "SELECT account, rows FROM job_members WHERE job_id = :job AND tag IS NOT NULL ORDER BY position",
        job=job_id,
    ).all()
    by_columns = any(column.owner for column in pb.JobTerms.FromString(bytes(terms)).columns)
    recipients = [("", len(labels))] if by_columns else [(account, rows) for account, rows in owners]
    for owner, position, piece in [("", 0, _summary(bytes(summary))), *_labels(bytes(labels), recipients)]:
        _run(
            "INSERT INTO job_results (job_id, attempt, owner, position, data) "
            "VALUES (:job, :attempt, :owner, :position, :data)",
            job=job_id,
            attempt=attempt,
            owner=owner,
            position=position,
            data=piece.SerializeToString(),
        )


def _summary(stored: bytes) -> pb.JobResultPiece:
    """From a version byte and three .npy arrays of shared bits, the lowest first."""
    source = io.BytesIO(stored[1:])
    centroids, blank, iterations = (
        np.load(source, allow_pickle=False).astype(np.int64) & 1 for _ in range(3)
    )

    def numbers(bits: Any) -> list[int]:
        return np.tensordot(1 << np.arange(len(bits)), bits, 1).ravel().tolist()

    summary = pb.ClusterSummary(
        centroids=numbers(centroids), blank=blank.astype(bool).tolist(), iterations=numbers(iterations)[0]
    )
    return pb.JobResultPiece(version=1, clusters=summary)


def _labels(labels: bytes, recipients: list[tuple[str, int]]) -> Iterator[tuple[str, int, pb.JobResultPiece]]:
    source = io.BytesIO(labels)
    for owner, rows in recipients:
        for first_row in range(0, rows, _CHUNK_BYTES):
            shares = pb.LabelShares(
                first_row=first_row, shares=source.read(min(_CHUNK_BYTES, rows - first_row))
            )
            yield owner, 1 + first_row, pb.JobResultPiece(version=1, labels=shares)
