"""Clustering as owners call it."""

import threading
import time
from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from veilml_common.jobs import UNFINISHED, Terms, error_of, terms_differ
from veilml_common.jobs.layout import WORD_BYTES
from veilml_core.errors import InputError, Reason, VeilError, malformed
from veilml_protos import clustering_pb2 as pb
from veilml_protos import model_store_pb2 as events
from veilml_services.common.callers import AccountCaller, ForAccounts, Scope
from veilml_services.common.logs import log
from veilml_services.settings import StoreSettings
from veilml_services.store import audit
from veilml_services.store.accounts.records import lock_account
from veilml_services.store.checks import DAY, clean_token, page_size, split_page
from veilml_services.store.database import Database, upsert
from veilml_services.store.jobs import joining, records, results
from veilml_services.store.jobs.notifier import QUEUE, Notifier
from veilml_services.store.tables import accounts, job_members, jobs

MAX_WAIT_SECONDS = 20
KEPT_PER_UNFINISHED = 100  # how many more jobs than `quota_jobs` a proposer may have on record
_CLOCK_SKEW = 600
_MAX_PAGE = 25  # of the longest terms, so many fit in a message


class Clustering:
    def __init__(self, database: Database, settings: StoreSettings, notifier: Notifier) -> None:
        self._database, self._settings, self._notifier = database, settings, notifier
        self._long_polls = threading.Semaphore(settings.threads // 4)  # a wait takes a thread

    @ForAccounts(Scope.CLUSTER)
    def ProposeJob(self, request: pb.ProposeJobRequest, caller: AccountCaller) -> pb.ProposeJobResponse:
        terms = Terms.from_bytes(request.terms)
        peer, now = self._check_proposal(caller.account, terms, request.start), time.time()
        job = {
            "id": terms.id,
            "proposer": caller.account,
            "peer": peer,
            "leads": terms.servers[1] == peer,
            "state": pb.JOB_STATE_OPEN,
            "created_at": now,
            "expires_at": terms.expires.timestamp(),
            "contact_at": now,
            "terms": request.terms,
            "start": request.start,
        }
        positions = {caller.account: None} | {owner: place for place, owner in enumerate(terms.owners)}
        with self._database.write() as connection:
            lock_account(connection, caller.account)
            if not connection.scalar(
                upsert(connection, jobs).on_conflict_do_nothing().returning(jobs.c.id), job
            ):
                earlier = records.find(connection, terms.id)
                if earlier is None or earlier.terms != request.terms:
                    raise terms_differ()
                return pb.ProposeJobResponse()
            self._check_accounts(connection, terms)
            members = [
                {"job_id": terms.id, "account": name, "position": at} for name, at in positions.items()
            ]
            connection.execute(job_members.insert(), members)
            records.log_for_members(connection, terms.id, events.AUDIT_ACTION_PROPOSE_JOB, caller.account)
        log.info("job proposed", job=terms.id, account=caller.account, peer=peer)
        return pb.ProposeJobResponse()

    @ForAccounts(Scope.CLUSTER)
    def JoinJob(self, requests: Iterator[pb.JoinJobRequest], caller: AccountCaller) -> pb.JoinJobResponse:
        job_id, view = joining.join(self._database, self._settings, caller.account, requests)
        self._notifier.notify(job_id, *([] if view.state == pb.JOB_STATE_OPEN else [QUEUE]))
        return pb.JoinJobResponse(job=view)

    @ForAccounts(Scope.CLUSTER)
    def GetJob(self, request: pb.GetJobRequest, caller: AccountCaller) -> pb.GetJobResponse:
        waits = request.wait_seconds > 0 and self._long_polls.acquire(blocking=False)
        try:
            for _ in self._notifier.wakeups(
                request.id, min(request.wait_seconds, MAX_WAIT_SECONDS) if waits else 0
            ):
                with self._database.read(snapshot=True) as connection:
                    job, _member = records.find_own(connection, request.id, caller.account)
                    view = records.view(job, records.joined(connection, job))
                if job.revision != request.known_revision or not caller.is_active():
                    break
        finally:
            if waits:
                self._long_polls.release()
        return pb.GetJobResponse(job=view)

    @ForAccounts(Scope.CLUSTER)
    def GetJobResult(
        self, request: pb.GetJobResultRequest, caller: AccountCaller
    ) -> Iterator[pb.GetJobResultResponse]:
        with self._database.write() as connection:
            job, member = _finished(connection, request.id, caller.account)
            if member.result_deleted:
                raise VeilError(Reason.JOB_STATE, "You have deleted your result of this job.", "")
            audit.record(connection, events.AUDIT_ACTION_FETCH_RESULT, caller.account, job.id)
        yield from results.serve(self._database, job, member)

    @ForAccounts(Scope.CLUSTER)
    def DeleteJobResult(
        self, request: pb.DeleteJobResultRequest, caller: AccountCaller
    ) -> pb.DeleteJobResultResponse:
        with self._database.write() as connection:
            job, member = _finished(connection, request.id, caller.account)
            if not member.result_deleted:
                results.delete(connection, job, caller.account)
                audit.record(connection, events.AUDIT_ACTION_DELETE_RESULT, caller.account, job.id)
        return pb.DeleteJobResultResponse()

    @ForAccounts(Scope.CLUSTER)
    def CancelJob(self, request: pb.CancelJobRequest, caller: AccountCaller) -> pb.CancelJobResponse:
        with self._database.write() as connection:
            job, _ = records.find_own(connection, request.id, caller.account, lock=True)
            if job.state in UNFINISHED:
                why = VeilError(
                    Reason.JOB_STATE, f"The job was cancelled by {caller.account}.", "Propose a new one."
                )
                job = records.end(connection, job, pb.JOB_STATE_CANCELLED, why, actor=caller.account)
            view = records.view(job, records.joined(connection, job))
        self._notifier.notify(job.id)
        return pb.CancelJobResponse(job=view)

    @ForAccounts(Scope.CLUSTER)
    def ListJobs(self, request: pb.ListJobsRequest, caller: AccountCaller) -> pb.ListJobsResponse:
        size = min(page_size(request.page_size), _MAX_PAGE)
        query = select(jobs).join(job_members).where(job_members.c.account == caller.account)
        if token := clean_token(request.page_token, r"\d{1,12}\.\d{1,20}/[0-9a-f]{16}"):
            created, last = float(token.partition("/")[0]), token.partition("/")[2]
            query = query.where(
                (jobs.c.created_at < created) | (jobs.c.created_at == created) & (jobs.c.id > last)
            )
        with self._database.read(snapshot=True) as connection:
            found = connection.execute(
                query.order_by(jobs.c.created_at.desc(), jobs.c.id).limit(size + 1)
            ).all()
            page, token = split_page(found, size, lambda job: f"{job.created_at!r}/{job.id}")
            views = [records.view(job, records.joined(connection, job)) for job in page]
        return pb.ListJobsResponse(jobs=views, next_page_token=token)

    def _check_proposal(self, caller: str, terms: Terms, start: bytes) -> str:
        """Returns the other server's name."""
        settings = self._settings
        others = set(terms.servers) - {settings.deployment_name}
        if len(others) != 1 or not others <= settings.peers.keys():
            message = f"The job's servers are not {settings.deployment_name} and one of its peers."
            raise VeilError(Reason.UNKNOWN_PEER, message)
        if terms.proposer != caller:
            raise VeilError(Reason.FORBIDDEN, "The terms name another proposer.")
        if len(start) != WORD_BYTES * terms.start_size:
            raise malformed("The share of the first centroids does not fit the terms.")
        if not 0 < terms.expires.timestamp() - time.time() <= settings.job_days * DAY + _CLOCK_SKEW:
            message = (
                f"At {settings.deployment_name}, a job must end within the next {settings.job_days:g} days."
            )
            raise InputError(message, "Give other days, or check this machine's clock.")
        return others.pop()

    def _check_accounts(self, connection: Connection, terms: Terms) -> None:
        """The proposer's quota, with this job counted, and that the owners exist."""
        quota, states = self._settings.quota_jobs, jobs.c.state
        counts = select(func.count().filter(states.in_(UNFINISHED)), func.count())
        unfinished, kept = connection.execute(counts.where(jobs.c.proposer == terms.proposer)).one()
        if unfinished > quota:
            raise VeilError(
                Reason.QUOTA_EXCEEDED, f"You already have {quota} unfinished jobs.", "Cancel one."
            )
        if kept > quota * KEPT_PER_UNFINISHED:
            raise VeilError(
                Reason.QUOTA_EXCEEDED, "You have too many jobs on record.", "Wait until some expire."
            )
        known = set(connection.scalars(select(accounts.c.name).where(accounts.c.name.in_(terms.owners))))
        for owner in terms.owners:
            if owner not in known:
                message = f"There is no account {owner} at {self._settings.deployment_name}."
                raise VeilError(
                    Reason.ACCOUNT_NOT_FOUND, message, "Each owner must register at both servers."
                )


def _finished(connection: Connection, job_id: str, owner: str) -> tuple[records.Record, records.Record]:
    """A job that is done, locked, and the owner's place in it."""
    job, member = records.find_own(connection, job_id, owner, lock=True)
    if member.position is None:
        raise VeilError(Reason.FORBIDDEN, "Only a job's owners get its result.")
    if job.state != pb.JOB_STATE_DONE:
        why = None if job.state in UNFINISHED else records.problem(job)
        raise error_of(why) if why else VeilError(Reason.JOB_STATE, "The job is not done.")
    return job, member
