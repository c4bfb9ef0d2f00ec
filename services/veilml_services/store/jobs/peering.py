"""Keeps a job's state in step with the other server's, from what the runners hear of it."""

import time

from sqlalchemy import Connection, select

from veilml_common.jobs import UNFINISHED, error_of, terms_differ, terms_digest, uploads_digest
from veilml_core.errors import Reason, VeilError
from veilml_protos import clustering_pb2 as states
from veilml_protos import job_store_pb2 as pb
from veilml_services.common.callers import ForService, ServiceCaller
from veilml_services.common.roles import RUNNER
from veilml_services.store.database import Database
from veilml_services.store.jobs import records
from veilml_services.store.jobs.notifier import QUEUE, Notifier
from veilml_services.store.jobs.records import READY, Record
from veilml_services.store.tables import jobs

MAX_JOBS = 200  # in one question
OPEN_SECONDS = 10  # between questions about a job that waits for its owners
_STOPPED = (states.JOB_STATE_FAILED, states.JOB_STATE_CANCELLED, states.JOB_STATE_EXPIRED)


class Peering:
    def __init__(self, database: Database, notifier: Notifier) -> None:
        self._database, self._notifier = database, notifier

    @ForService(RUNNER)
    def ListShared(self, request: pb.ListSharedRequest, _caller: ServiceCaller) -> pb.ListSharedResponse:
        is_open = jobs.c.state == states.JOB_STATE_OPEN
        due = jobs.c.state.in_(READY) | is_open & (jobs.c.contact_at < time.time() - OPEN_SECONDS)
        query = select(jobs.c.id).where(due, jobs.c.peer == request.peer).order_by(is_open, jobs.c.contact_at)
        with self._database.read() as connection:
            return pb.ListSharedResponse(job_ids=connection.scalars(query.limit(MAX_JOBS)))

    @ForService(RUNNER)
    def GetStandings(
        self, request: pb.GetStandingsRequest, _caller: ServiceCaller
    ) -> pb.GetStandingsResponse:
        with self._database.read(snapshot=True) as connection:
            found = [records.find(connection, job_id) for job_id in request.job_ids[:MAX_JOBS]]
            standings = [_standing(connection, job) for job in found if job and job.peer == request.peer]
        return pb.GetStandingsResponse(standings=standings)

    @ForService(RUNNER)
    def ReportPeer(self, request: pb.ReportPeerRequest, _caller: ServiceCaller) -> pb.ReportPeerResponse:
        theirs, changed = {standing.job_id: standing for standing in request.standings}, []
        silence = request.problem.SerializeToString()
        with self._database.write() as connection:
            for job_id in sorted(request.job_ids[:MAX_JOBS]):  # one order, so that locks cannot deadlock
                job = records.find(connection, job_id, lock=True)
                if job is None or job.peer != request.peer or job.state not in UNFINISHED:
                    continue
                if not silence:
                    changed += [job_id] * _follow(connection, job, theirs.get(job_id))
                elif job.problem != silence:
                    changed.append(records.change(connection, job, problem=silence).id)
        if changed:
            self._notifier.notify(QUEUE, *changed)
        return pb.ReportPeerResponse()


def _standing(connection: Connection, job: Record) -> pb.JobStanding:
    return pb.JobStanding(
        job_id=job.id,
        state=job.state,
        terms_digest=terms_digest(job.terms),
        uploads_digest=uploads_digest(records.uploads(job, records.joined(connection, job))),
        started=job.started,
        result_attempt=job.result_attempt,
        problem=records.problem(job),
    )


def _follow(connection: Connection, job: Record, theirs: pb.JobStanding | None) -> bool:
    """Act on the peer's standing, which may be a moment old. Returns whether anything shows a change."""
    ours = _standing(connection, job)
    if ending := _ending(ours, theirs):
        records.end(connection, job, *ending)
        return True
    ready = theirs is not None and theirs.uploads_digest == ours.uploads_digest
    postponed = job.postponed and not ready
    changed = bool(job.problem) or postponed != job.postponed
    heard = {"contact_at": time.time(), "problem": b"", "postponed": postponed}
    if job.postponed and ready:
        heard["queued_at"] = job.queued_at or time.time()
    records.change(connection, job, revision=job.revision + changed, **heard)
    return changed


def _ending(ours: pb.JobStanding, theirs: pb.JobStanding | None) -> tuple[int, VeilError | None] | None:
    failed = states.JOB_STATE_FAILED
    if theirs is None:
        unknown = VeilError(Reason.TERMS_DIFFER, "The other server does not know this job.")
        return (failed, unknown) if ours.state in READY else None
    if theirs.terms_digest != ours.terms_digest:
        return failed, terms_differ()
    if theirs.state in _STOPPED:
        return theirs.state, error_of(theirs.problem)
    if theirs.state == states.JOB_STATE_DONE and theirs.result_attempt == ours.result_attempt != "":
        return states.JOB_STATE_DONE, None  # our runner stopped just before it could say so
    if theirs.state == states.JOB_STATE_DONE or (
        theirs.started and theirs.uploads_digest != ours.uploads_digest
    ):
        message = "The other server has gone ahead with shares that this one no longer holds."
        return failed, VeilError(Reason.JOB_STATE, message, "Propose the job again.")
    return None
