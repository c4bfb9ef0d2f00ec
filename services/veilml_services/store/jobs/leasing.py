"""Jobs as the runners work on them."""

import secrets
import time
from collections.abc import Iterator
from itertools import chain

from sqlalchemy import Connection, bindparam, select, tuple_

from veilml_common.jobs import UNFINISHED, error_of, terms_differ, terms_digest, uploads_digest
from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import job_store_pb2 as pb
from veilml_protos.clustering_pb2 import JOB_STATE_DONE, JOB_STATE_FAILED, JOB_STATE_QUEUED, JOB_STATE_RUNNING
from veilml_services.common.callers import (
    ForService,
    ServiceCaller,
)
from veilml_services.common.checkpoints import worth_keeping
from veilml_services.common.roles import RUNNER
from veilml_services.store import blobs
from veilml_services.store.checks import clean_id
from veilml_services.store.jobs import records
from veilml_services.store.jobs.news import QUEUE
from veilml_services.store.jobs.peering import Peering
from veilml_services.store.jobs.records import READY, Record
from veilml_services.store.tables import job_checkpoints as checkpoints
from veilml_services.store.tables import job_results, jobs

LEASE_SECONDS = 4.0
WAIT_SECONDS = 10.0
FOLLOW_SECONDS = 2.0  # the last owner's two uploads end at about the same time
MAX_SETBACKS = 10  # attempts in a row that reach no new checkpoint

_LEASABLE = (
    select(jobs.c.id)
    .where(jobs.c.state.in_(READY), jobs.c.leads, ~jobs.c.postponed, jobs.c.lease_until < bindparam("now"))
    .order_by(jobs.c.created_at)
)
_OF_JOB = checkpoints.c.job_id == bindparam("job")
_NAMES = select(checkpoints.c.attempt, checkpoints.c.step).where(_OF_JOB).order_by(checkpoints.c.step.desc())


class JobStore(Peering):
    @ForService(RUNNER)
    def LeaseJob(self, _request: pb.LeaseJobRequest, caller: ServiceCaller) -> pb.LeaseJobResponse:
        for _ in self._news.chances(QUEUE, WAIT_SECONDS):
            with self._database.read() as connection:
                waiting = connection.scalars(_LEASABLE, {"now": time.time()}).all()
            if not caller.is_active():
                break
            for job_id in waiting:
                with self._database.write() as connection:
                    job = records.find(connection, job_id, lock=True)
                    if not job or job.state not in READY or job.postponed or job.lease_until > time.time():
                        continue
                    lease = _begin(connection, job, secrets.token_hex(16))
                self._news.tell(job_id)
                if lease:
                    return pb.LeaseJobResponse(lease=lease)
        return pb.LeaseJobResponse()

    @ForService(RUNNER)
    def FollowJob(self, request: pb.FollowJobRequest, caller: ServiceCaller) -> pb.FollowJobResponse:
        job_id = request.attempt.job_id
        if not clean_id(request.attempt.id):
            raise malformed("An attempt needs an id.")
        for _ in self._news.chances(job_id, FOLLOW_SECONDS):
            with self._database.write() as connection:
                job = records.find(connection, job_id, lock=True)
                if job is None or job.peer != request.peer:
                    raise records.not_found()
                if job.leads or terms_digest(job.terms) != request.terms_digest:
                    raise terms_differ()
                if job.state not in UNFINISHED or not caller.is_active():
                    break
                held = uploads_digest(records.uploads(records.joined(connection, job)))
                if job.state not in READY or held != request.uploads_digest:
                    continue
                lease = _begin(connection, job, request.attempt.id)
            self._news.tell(job_id)
            if lease:
                return pb.FollowJobResponse(lease=lease)
        raise VeilError(Reason.JOB_STATE, "The job has ended, or the servers do not hold matching shares.")

    @ForService(RUNNER)
    def ReadShares(
        self, request: pb.ReadSharesRequest, _caller: ServiceCaller
    ) -> Iterator[pb.ReadSharesResponse]:
        saved, name = None, request.checkpoint
        with self._database.read(snapshot=True) as connection:
            job = _held(connection, request.attempt, lock=False)
            members = records.joined(connection, job)
            if name.step:
                named = select(checkpoints.c.data).filter_by(attempt=clean_id(name.attempt), step=name.step)
                saved = connection.scalar(named.where(_OF_JOB), {"job": job.id})
        if saved:
            yield pb.ReadSharesResponse(checkpoint=saved)
        for member in members:
            for chunk in blobs.read(self._database, member.blob_id):
                yield pb.ReadSharesResponse(chunk=chunk)

    @ForService(RUNNER)
    def RenewJob(self, request: pb.RenewJobRequest, _caller: ServiceCaller) -> pb.RenewJobResponse:
        now, progress = time.time(), request.progress.SerializeToString()
        with self._database.write() as connection:
            job = _held(connection, request.attempt)
            advanced = {"setbacks": 0, "contact_at": now, "problem": b""} if request.checkpoints else {}
            if request.checkpoints:
                _save_checkpoints(connection, job, request)
            started = job.started or bool(advanced)
            records.change(
                connection,
                job,
                lease_until=now + LEASE_SECONDS,
                progress=progress,
                started=started,
                **advanced,
            )
        self._news.tell(job.id)
        return pb.RenewJobResponse()

    @ForService(RUNNER)
    def SaveResult(
        self, requests: Iterator[pb.SaveResultRequest], _caller: ServiceCaller
    ) -> pb.SaveResultResponse:
        first = next(requests, pb.SaveResultRequest())
        labels = b"".join(piece.labels for piece in chain([first], requests))
        with self._database.write() as connection:
            job = _held(connection, first.attempt)
            connection.execute(job_results.delete().where(job_results.c.job_id == job.id))
            connection.execute(
                job_results.insert(), {"job_id": job.id, "summary": first.summary, "labels": labels}
            )
            records.change(connection, job, result_attempt=job.attempt, started=True)
        return pb.SaveResultResponse()

    @ForService(RUNNER)
    def ReleaseJob(self, request: pb.ReleaseJobRequest, _caller: ServiceCaller) -> pb.ReleaseJobResponse:
        progress, outcome = request.progress.SerializeToString(), request.outcome
        with self._database.write() as connection:
            job = _held(connection, request.attempt)
            if outcome == pb.ATTEMPT_OUTCOME_DONE:
                if job.result_attempt != job.attempt:
                    raise malformed("The attempt has stored no result.")
                job = records.end(connection, job, JOB_STATE_DONE, progress=progress)
            elif outcome == pb.ATTEMPT_OUTCOME_FAILED or (
                outcome == pb.ATTEMPT_OUTCOME_INTERRUPTED and job.setbacks >= MAX_SETBACKS
            ):
                job = records.end(
                    connection, job, JOB_STATE_FAILED, error_of(request.problem), progress=progress
                )
            else:
                postponed = outcome == pb.ATTEMPT_OUTCOME_POSTPONED
                idle = {"state": JOB_STATE_QUEUED, "attempt": "", "lease_until": 0, "progress": progress}
                job = records.change(
                    connection, job, postponed=postponed, setbacks=job.setbacks - postponed, **idle
                )
        self._news.tell(job.id, *([QUEUE] if job.state in READY else []))
        return pb.ReleaseJobResponse()


def _begin(connection: Connection, job: Record, attempt: str) -> pb.JobLease | None:
    """Give the job to an attempt, unless it keeps taking its runners down."""
    if job.setbacks >= MAX_SETBACKS:
        why = VeilError(Reason.INTERNAL, f"The job was interrupted {MAX_SETBACKS} times without progress.")
        records.end(connection, job, JOB_STATE_FAILED, why)
        return None
    leased = {"attempt": attempt, "lease_until": time.time() + LEASE_SECONDS, "setbacks": job.setbacks + 1}
    job = records.change(connection, job, state=JOB_STATE_RUNNING, **leased)
    members, saved = records.joined(connection, job), connection.execute(_NAMES, {"job": job.id})
    return pb.JobLease(
        attempt=pb.Attempt(job_id=job.id, id=attempt),
        job=records.view(job, members),
        checkpoints=[pb.CheckpointName(attempt=name.attempt, step=name.step) for name in saved],
        start=job.start,
        row_ids=b"".join(member.row_ids for member in members),
    )


def _held(connection: Connection, attempt: pb.Attempt, *, lock: bool = True) -> Record:
    job = records.find(connection, attempt.job_id, lock=lock)
    if job is None or not attempt.id or job.attempt != attempt.id:
        raise VeilError(Reason.JOB_STATE, "The job has ended, or another attempt has it.")
    return job


def _save_checkpoints(connection: Connection, job: Record, request: pb.RenewJobRequest) -> None:
    """The one resumed from stays, as the other server may not have saved a later one yet."""
    newest, resumed = max(request.checkpoints), (request.resumed.attempt, request.resumed.step)
    stale = [
        (attempt, step)
        for attempt, step in connection.execute(_NAMES, {"job": job.id})
        if (attempt, step) != resumed
        and (attempt != job.attempt or step in request.checkpoints or not worth_keeping(step, newest))
    ]
    if stale:
        named = tuple_(checkpoints.c.attempt, checkpoints.c.step).in_(stale)
        connection.execute(checkpoints.delete().where(_OF_JOB, named), {"job": job.id})
    own = {"job_id": job.id, "attempt": job.attempt}
    rows = [own | {"step": step, "data": data} for step, data in request.checkpoints.items()]
    connection.execute(checkpoints.insert(), rows)
