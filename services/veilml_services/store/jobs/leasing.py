"""Jobs as the runners work on them."""

import secrets
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sqlalchemy import Connection, bindparam, select, tuple_

from veilml_common.jobs import UNFINISHED, Terms, error_of, terms_differ, terms_digest, uploads_digest
from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import job_store_pb2 as pb
from veilml_protos.clustering_pb2 import (
    JOB_STATE_DONE,
    JOB_STATE_FAILED,
    JOB_STATE_QUEUED,
    JOB_STATE_RUNNING,
    JobProgress,
)
from veilml_services.common.callers import ForService, ServiceCaller
from veilml_services.common.checkpoints import worth_keeping
from veilml_services.common.roles import RUNNER
from veilml_services.store.checks import clean_id
from veilml_services.store.jobs import records, results
from veilml_services.store.jobs.notifier import QUEUE
from veilml_services.store.jobs.peering import Peering
from veilml_services.store.jobs.records import READY, Record
from veilml_services.store.jobs.scheduling import Schedule
from veilml_services.store.jobs.shares import read_pooled
from veilml_services.store.tables import job_checkpoints as checkpoints
from veilml_services.store.tables import jobs

LEASE_SECONDS = 4.0
WAIT_SECONDS = 10.0
FOLLOW_SECONDS = 2.0  # the last owner's two uploads end at about the same time
MAX_SETBACKS = 10  # attempts in a row that reach no new checkpoint

_IDLE: dict[str, Any] = {"state": JOB_STATE_QUEUED, "attempt": "", "lease_until": 0}
_OF_JOB = checkpoints.c.job_id == bindparam("job")
_NAMES = select(checkpoints.c.attempt, checkpoints.c.step).where(_OF_JOB).order_by(checkpoints.c.step.desc())


class JobStore(Peering):
    @ForService(RUNNER)
    def LeaseJob(self, _request: pb.LeaseJobRequest, caller: ServiceCaller) -> pb.LeaseJobResponse:
        for _ in self._notifier.wakeups(QUEUE, WAIT_SECONDS):
            with self._database.read() as connection:
                waiting = Schedule(connection).leasable()
            if not caller.is_active():
                break
            for job_id in waiting:
                with self._database.write() as connection:
                    job = records.find(connection, job_id, lock=True)
                    if not job or job.state not in READY or job.postponed or job.lease_until > time.time():
                        continue
                    lease = _begin(connection, job, secrets.token_hex(16))
                self._notifier.notify(job_id)
                if lease:
                    return pb.LeaseJobResponse(lease=lease)
        return pb.LeaseJobResponse()

    @ForService(RUNNER)
    def FollowJob(self, request: pb.FollowJobRequest, caller: ServiceCaller) -> pb.FollowJobResponse:
        job_id = request.attempt.job_id
        if not clean_id(request.attempt.id):
            raise malformed("An attempt needs an id.")
        for _ in self._notifier.wakeups(job_id, FOLLOW_SECONDS):
            with self._database.write() as connection:
                job = records.find(connection, job_id, lock=True)
                if job is None or job.peer != request.peer:
                    raise records.not_found()
                if job.leads or terms_digest(job.terms) != request.terms_digest:
                    raise terms_differ()
                if job.state not in UNFINISHED or not caller.is_active():
                    break
                held = uploads_digest(records.uploads(job, records.joined(connection, job)))
                if job.state not in READY or held != request.uploads_digest:
                    continue
                lease = _begin(connection, job, request.attempt.id)
            self._notifier.notify(job_id)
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
        span = range(request.first_row, request.first_row + request.rows)
        for chunk in read_pooled(self._database, Terms.from_bytes(job.terms), members, span):
            yield pb.ReadSharesResponse(chunk=chunk)

    @ForService(RUNNER)
    def RenewJob(self, request: pb.RenewJobRequest, _caller: ServiceCaller) -> pb.RenewJobResponse:
        now = time.time()
        changes: dict[str, Any] = {"lease_until": now + LEASE_SECONDS, "queued_at": 0}
        with self._database.write() as connection:
            job = _held(connection, request.attempt)
            if request.checkpoints:
                _save_checkpoints(connection, job, request)
                changes |= {"setbacks": 0, "contact_at": now, "problem": b"", "started": True}
            waiting = Schedule(connection).displacing(job, at_checkpoint=bool(request.checkpoints))
            if waiting:
                changes |= _IDLE | {"postponed": True}
            records.change(connection, job, progress=_timed_progress(job, request), **changes)
        self._notifier.notify(job.id)
        if waiting:
            with self._database.write() as connection:  # its wait counts anew, so no second job makes way too
                connection.execute(jobs.update().filter_by(id=waiting).values(queued_at=now))
            raise VeilError(Reason.JOB_STATE, "The job makes way for another account's, and goes on later.")
        return pb.RenewJobResponse()

    @ForService(RUNNER)
    def SaveResult(
        self, requests: Iterator[pb.SaveResultRequest], _caller: ServiceCaller
    ) -> pb.SaveResultResponse:
        while batch := list(islice(requests, results.PIECES_AT_ONCE)):
            if any(request.attempt != batch[0].attempt for request in batch):
                raise malformed("The pieces of one call must come from one attempt.")
            with self._database.write() as connection:
                results.save(connection, _held(connection, batch[0].attempt), batch)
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
                # A job that waits for anything but a place must not displace a running one.
                wants_place = not postponed or request.problem.reason == Reason.BUSY.name
                job = records.change(
                    connection,
                    job,
                    postponed=postponed,
                    setbacks=job.setbacks - postponed,
                    queued_at=(job.queued_at or time.time()) if wants_place else 0,
                    progress=progress,
                    **_IDLE,
                )
        self._notifier.notify(job.id, *([QUEUE] if job.state in READY else []))
        return pb.ReleaseJobResponse()


def _begin(connection: Connection, job: Record, attempt: str) -> pb.JobLease | None:
    """Give the job to an attempt, unless it keeps taking its runners down."""
    if job.setbacks >= MAX_SETBACKS:
        why = VeilError(Reason.INTERNAL, f"The job was interrupted {MAX_SETBACKS} times without progress.")
        records.end(connection, job, JOB_STATE_FAILED, why)
        return None
    if job.leased_at:  # an earlier attempt may have saved a part of a result
        records.drop_results(connection, job, keep_attempt=job.result_attempt)
    now = time.time()
    leased = {"attempt": attempt, "leased_at": now, "lease_until": now + LEASE_SECONDS}
    job = records.change(connection, job, state=JOB_STATE_RUNNING, setbacks=job.setbacks + 1, **leased)
    members, saved = records.joined(connection, job), connection.execute(_NAMES, {"job": job.id})
    return pb.JobLease(
        attempt=pb.Attempt(job_id=job.id, id=attempt),
        job=records.view(job, members),
        checkpoints=[pb.CheckpointName(attempt=name.attempt, step=name.step) for name in saved],
        start=job.start,
        row_ids=b"".join(member.row_ids for member in members),
    )


def _timed_progress(job: Record, request: pb.RenewJobRequest) -> bytes:
    """The runner's progress, with the pace that its checkpoints show."""
    progress, earlier = request.progress, JobProgress.FromString(job.progress)
    progress.steps, progress.step_seconds = earlier.steps, earlier.step_seconds
    if (steps := max(request.checkpoints, default=0)) > request.resumed.step:
        progress.steps = steps
        progress.step_seconds = max(0, time.time() - job.leased_at) / (steps - request.resumed.step)
    return progress.SerializeToString()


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
