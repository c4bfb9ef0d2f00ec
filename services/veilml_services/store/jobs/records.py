"""Reading and changing a job's rows. Whoever changes a job locks its row first."""

import time
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from veilml_common.jobs import JOB_ID, problem_of
from veilml_core.errors import Reason, VeilError
from veilml_protos import clustering_pb2 as pb
from veilml_protos import model_store_pb2 as events
from veilml_services.common import metrics
from veilml_services.store import audit, blobs
from veilml_services.store.checks import timestamp
from veilml_services.store.tables import job_checkpoints, job_members, job_results, jobs

Record = Row[*tuple[Any, ...]]

READY = (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING)  # every owner has joined

_ENDINGS: dict[int, int] = {
    pb.JOB_STATE_DONE: events.AUDIT_ACTION_FINISH_JOB,
    pb.JOB_STATE_FAILED: events.AUDIT_ACTION_FAIL_JOB,
    pb.JOB_STATE_CANCELLED: events.AUDIT_ACTION_CANCEL_JOB,
    pb.JOB_STATE_EXPIRED: events.AUDIT_ACTION_EXPIRE_JOB,
}
_THE_JOB = jobs.c.id == bindparam("job")
_FIND = select(jobs).where(_THE_JOB)
_LOCK = _FIND.with_for_update()
_CHANGE = jobs.update().where(_THE_JOB).returning(jobs)
_JOINED = (
    select(job_members)
    .where(job_members.c.job_id == bindparam("job"), job_members.c.tag.is_not(None))
    .order_by(job_members.c.position)
)
_MEMBER = select(job_members).where(
    job_members.c.job_id == bindparam("job"), job_members.c.account == bindparam("account")
)


def state_word(state: "pb.JobState.ValueType") -> str:
    return pb.JobState.Name(state).removeprefix("JOB_STATE_").lower()


def not_found() -> VeilError:
    return VeilError(Reason.JOB_NOT_FOUND, "You have no such job at this server.")


def find(connection: Connection, job_id: str, *, lock: bool = False) -> Record | None:
    if not JOB_ID.fullmatch(job_id):
        return None
    return connection.execute(_LOCK if lock else _FIND, {"job": job_id}).first()


def find_own(
    connection: Connection, job_id: str, account: str, *, lock: bool = False
) -> tuple[Record, Record]:
    """The job, and the account's place in it."""
    job = find(connection, job_id, lock=lock)
    member = job and connection.execute(_MEMBER, {"job": job_id, "account": account}).first()
    if not (job and member):
        raise not_found()
    return job, member


def joined(connection: Connection, job: Record) -> list[Record]:
    return list(connection.execute(_JOINED, {"job": job.id}))


def uploads(job: Record, members: list[Record]) -> list[pb.JobUpload]:
    """Under the names in the terms, which a deleted account no longer has."""
    owners = pb.JobTerms.FromString(job.terms).owners
    return [
        pb.JobUpload(owner=owners[own.position], rows=own.rows, tag=own.tag, has_receipt=bool(own.seed))
        for own in members
    ]


def shown_state(job: Record) -> "pb.JobState.ValueType":
    if job.state not in READY:
        return job.state
    if job.problem:
        return pb.JOB_STATE_WAITING_FOR_PEER
    return job.state if job.lease_until > time.time() else pb.JOB_STATE_QUEUED


def problem(job: Record) -> pb.JobProblem | None:
    return pb.JobProblem.FromString(job.problem) if job.problem else None


def view(job: Record, members: list[Record]) -> pb.Job:
    return pb.Job(
        terms=job.terms,
        state=shown_state(job),
        uploads=uploads(job, members),
        progress=pb.JobProgress.FromString(job.progress),
        problem=problem(job),
        revision=job.revision,
        create_time=timestamp(job.created_at),
    )


def change(connection: Connection, job: Record, **values: Any) -> Record:
    return connection.execute(_CHANGE, {"job": job.id, "revision": job.revision + 1, **values}).one()


def log_for_members(connection: Connection, job_id: str, action: int, actor: str = "") -> None:
    """Put an event into the audit log of the proposer and of each owner."""
    for account in connection.scalars(select(job_members.c.account).filter_by(job_id=job_id)).all():
        audit.record(connection, action, account, job_id, user=actor)


def drop_results(connection: Connection, job: Record, *, keep_attempt: str) -> None:
    others = job_results.c.attempt != keep_attempt
    connection.execute(job_results.delete().where(job_results.c.job_id == job.id, others))


def end(
    connection: Connection,
    job: Record,
    state: int,
    error: VeilError | None = None,
    *,
    actor: str = "",
    **values: Any,
) -> Record:
    """Fence off any runner, and drop all that is secret but a finished job's result and its seeds."""
    done = state == pb.JOB_STATE_DONE
    blobs.discard(connection, [member.blob_id for member in joined(connection, job) if member.blob_id])
    dropped = {"blob_id": None, "row_ids": b""} | ({} if done else {"seed": None})
    connection.execute(job_members.update().filter_by(job_id=job.id).values(dropped))
    connection.execute(job_checkpoints.delete().filter_by(job_id=job.id))
    drop_results(connection, job, keep_attempt=job.result_attempt if done else "")
    log_for_members(connection, job.id, _ENDINGS[state], actor)
    metrics.JOBS_ENDED.labels(state_word(pb.JobState.ValueType(state))).inc(job.state != pb.JOB_STATE_DONE)
    why = problem_of(error).SerializeToString() if error else b""
    return change(connection, job, state=state, problem=why, attempt="", start=b"", erased=False, **values)
