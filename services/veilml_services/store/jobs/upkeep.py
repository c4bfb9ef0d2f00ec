"""What time does to jobs: they expire, give up on a silent peer, and have their shares erased."""

import time
from collections import Counter
from typing import NamedTuple

from sqlalchemy import select

from veilml_common.jobs import UNFINISHED
from veilml_core.errors import Reason, VeilError
from veilml_protos import clustering_pb2 as pb
from veilml_services.common import metrics
from veilml_services.store import blobs
from veilml_services.store.checks import DAY
from veilml_services.store.database import WAIT_SECONDS, Database
from veilml_services.store.jobs import records
from veilml_services.store.jobs.notifier import Notifier
from veilml_services.store.tables import jobs

UPKEEP_SECONDS = 1.0
REMEMBER_SECONDS = 30 * DAY  # so long after its expiry, a job's terms and state can still be read
_JOURNAL_WAIT_MS = 100


class _Silence(NamedTuple):
    """Timed on the monotonic clock, so that a step of the wall clock fails no healthy job."""

    contact_at: float  # the job's last contact with the peer
    since: float  # when this process first saw that


class Upkeep:
    def __init__(self, database: Database, notifier: Notifier, peer_seconds: float) -> None:
        self._database, self._notifier, self._peer_seconds = database, notifier, peer_seconds
        self._silences: dict[str, _Silence] = {}
        for state in set(pb.JobState.values()) - {pb.JOB_STATE_UNSPECIFIED, *UNFINISHED}:
            metrics.JOBS_ENDED.labels(records.state_word(state))

    def run(self) -> None:
        now = time.time()
        live = jobs.c.state.in_((*UNFINISHED, pb.JOB_STATE_DONE))
        facts = select(*jobs.c["id", "state", "problem", "lease_until", "expires_at", "contact_at", "erased"])
        due = live & (jobs.c.expires_at <= now) | (jobs.c.expires_at < now - REMEMBER_SECONDS)
        try:
            with self._database.read() as connection:
                found = connection.execute(
                    facts.where(jobs.c.state.in_(UNFINISHED) | ~jobs.c.erased | due)
                ).all()
        except VeilError:
            self._silences = {}  # the peer could not be heard meanwhile
            raise
        self._silences = {job.id: self._silence(job) for job in found if job.state in records.READY}
        counts = Counter(map(records.shown_state, found))
        for state in UNFINISHED:
            metrics.JOBS.labels(records.state_word(state)).set(counts[state])
        for job in found:
            if self._ending(job):
                self._end(job.id)
        if ended := [job for job in found if job.state not in UNFINISHED and not self._ending(job)]:
            self._erase(ended)

    def _silence(self, job: records.Record) -> _Silence:
        known = self._silences.get(job.id)
        return (
            known
            if known and known.contact_at == job.contact_at
            else _Silence(job.contact_at, time.monotonic())
        )

    def _ending(self, job: records.Record) -> tuple[int, VeilError] | None:
        now = time.time()
        if job.state in (*UNFINISHED, pb.JOB_STATE_DONE) and job.expires_at <= now:
            message = "The job has expired, and its shares and any result are deleted."
            return pb.JOB_STATE_EXPIRED, VeilError(Reason.JOB_STATE, message, "Propose it again.")
        if job.state in records.READY and time.monotonic() - self._silence(job).since > self._peer_seconds:
            message = f"The job failed: its two servers' runners had no contact for {self._peer_seconds:g} s."
            hint = "Have the operators check their runners and their peering, then propose it again."
            return pb.JOB_STATE_FAILED, VeilError(Reason.UNREACHABLE, message, hint)
        return None

    def _end(self, job_id: str) -> None:
        with self._database.write() as connection:
            if (job := records.find(connection, job_id, lock=True)) and (ending := self._ending(job)):
                records.end(connection, job, *ending)
        self._notifier.notify(job_id)

    def _erase(self, ended: list[records.Record]) -> None:
        blobs.sweep(self._database)
        if self._database.is_sqlite and not self._empty_journal():
            return
        with self._database.write() as connection:
            for job in ended:
                connection.execute(jobs.update().filter_by(id=job.id, state=job.state).values(erased=True))
                if job.expires_at < time.time() - REMEMBER_SECONDS:
                    connection.execute(jobs.delete().filter_by(id=job.id))

    def _empty_journal(self) -> bool:
        """SQLite zeroes deleted pages, but their old contents stay in its write-ahead log until then."""
        with self._database.read() as connection:
            # Writers wait while this waits for readers, so it soon gives up, until the next round.
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_JOURNAL_WAIT_MS}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")
