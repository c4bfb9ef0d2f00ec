"""Which job a runner takes next, and which gives up its place, so that proposers share the runners fairly.

A job that gives up its place loses only the work since its last checkpoint.
"""

import time
from collections import Counter

from sqlalchemy import Connection, select

from veilml_services.store.jobs.records import READY, Record
from veilml_services.store.tables import jobs

# A runner with room takes a job at once, so one that has waited this long found all places taken.
GRACE_SECONDS = 1.0
MOST_LOST_ATTEMPTS = 3  # a job displaced so often between two checkpoints keeps its place until the next
TIME_SLICE_SECONDS = 30.0  # after which a job makes way for a proposer who has one place fewer

_READY_AND_LED = select(
    *jobs.c["id", "proposer", "postponed", "lease_until", "leased_at", "queued_at", "setbacks"]
).where(jobs.c.state.in_(READY), jobs.c.leads)


class Schedule:
    """The jobs that this server leads, as they stand."""

    def __init__(self, connection: Connection) -> None:
        self._now = time.time()
        found = connection.execute(_READY_AND_LED).all()
        self._running = [job for job in found if job.lease_until > self._now]
        self._places = Counter(job.proposer for job in self._running)
        waiting = (job for job in found if job.lease_until <= self._now)
        self._waiting = sorted(waiting, key=lambda job: (self._places[job.proposer], job.queued_at))

    def leasable(self) -> list[str]:
        """First those of the proposer with the fewest places, and then those that have waited longest."""
        return [job.id for job in self._waiting if not job.postponed]

    def displacing(self, job: Record, *, at_checkpoint: bool) -> str | None:
        """The waiting job for which this running one should give up its place now, if any."""
        overdue = (other for other in self._waiting if 0 < other.queued_at < self._now - GRACE_SECONDS)
        if not (job.leads and (waiting := next(overdue, None))):
            return None
        places = self._places[job.proposer]
        lead = places - self._places[waiting.proposer]
        if places < max(self._places.values(), default=0) or lead < 1:
            return None
        if lead == 1:  # the two would only swap places, so let this one get some work done first
            due = at_checkpoint and self._now - job.leased_at > TIME_SLICE_SECONDS
        else:
            own = (other for other in self._running if other.proposer == job.proposer)
            movable = [other for other in own if other.setbacks <= MOST_LOST_ATTEMPTS]
            due = bool(movable) and job.id == max(movable, key=lambda other: other.leased_at).id
        return waiting.id if due else None
