"""One runner's side of one attempt at a job, from its lease to its release."""

import threading
from contextlib import suppress
from functools import partial

from veilml_common.concurrency import parallel_map
from veilml_common.jobs import Terms, problem_of, terms_digest, uploads_digest
from veilml_common.transport.status import translated
from veilml_core.channel import Channel
from veilml_core.clustering.peers import PROTOCOL_VERSION, Peers
from veilml_core.cost import Network
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.symmetric import digest
from veilml_protos import job_store_pb2 as pb
from veilml_protos.clustering_pb2 import JobProgress
from veilml_protos.peer_pb2 import MeetOpening
from veilml_services.common import metrics
from veilml_services.common.checkpoints import worth_keeping
from veilml_services.common.logs import describe, log
from veilml_services.runner.jobs.job import Job, Workspace
from veilml_services.runner.jobs.kinds import job_for
from veilml_services.runner.jobs.spread.placement import Placement, Resources
from veilml_services.runner.jobs.table import STORE, StoredTable
from veilml_services.runner.jobs.traffic import PeerStream

RENEW_SECONDS = 0.5
CALL_SECONDS = 20.0
_HOPELESS = {
    Reason.BAD_INPUT,
    Reason.ROWS_DIFFER,
    Reason.TERMS_DIFFER,
    Reason.TOO_LARGE,
    Reason.UNKNOWN_PEER,
    Reason.UNSUPPORTED_VERSION,
}


class Attempt:
    """As a context manager, it holds the lease. Checkpoints ride on the heartbeat, so no step waits."""

    def __init__(self, resources: Resources, lease: pb.JobLease, stream: PeerStream) -> None:
        self._store, self._lease, self._stream = resources.store, lease, stream
        self._placement = Placement(resources, lease, stream.link)
        self._met = False
        self._resumed = pb.CheckpointName()
        self._job: Job | None = None
        self._unsaved: dict[int, bytes] = {}
        self._counted_bytes = 0
        self._lock, self._over = threading.Lock(), threading.Event()
        self._terms = Terms.from_bytes(lease.job.terms)

    def __enter__(self) -> None:
        threading.Thread(target=self._keep_lease, name="heartbeat", daemon=True).start()

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._over.set()
        self._placement.close()
        if error is not None and not isinstance(error, VeilError):
            log.error("job crashed", job=self._terms.id, **describe(error))
            error = VeilError(Reason.INTERNAL, "A runner met a fault of its own.")
        if error is None:
            outcome = pb.ATTEMPT_OUTCOME_DONE
        elif error.reason in _HOPELESS:
            outcome = pb.ATTEMPT_OUTCOME_FAILED
        else:
            outcome = pb.ATTEMPT_OUTCOME_INTERRUPTED if self._met else pb.ATTEMPT_OUTCOME_POSTPONED
        request = pb.ReleaseJobRequest(
            attempt=self._lease.attempt,
            outcome=outcome,
            progress=self._progress(),
            problem=problem_of(error) if error else None,
        )
        # If this fails the lease runs out, and the peer's standing settles a finished job.
        with suppress(VeilError), translated(STORE):
            if outcome == pb.ATTEMPT_OUTCOME_INTERRUPTED:
                self._renew()
            self._store.ReleaseJob(request, timeout=CALL_SECONDS)
        metrics.JOB_ATTEMPTS.labels(word := outcome_word(outcome)).inc()
        report = log.debug if outcome == pb.ATTEMPT_OUTCOME_POSTPONED else log.info
        report("job attempt ended", job=self._terms.id, outcome=word, reason=error and error.reason.name)

    def opening(self, round_trip: float) -> MeetOpening:
        return MeetOpening(
            version=PROTOCOL_VERSION,
            attempt=self._lease.attempt,
            terms_digest=terms_digest(self._lease.job.terms),
            uploads_digest=uploads_digest(self._lease.job.uploads),
            checkpoints=self._lease.checkpoints,
            round_trip_seconds=round_trip,
        )

    def work(self, opening: MeetOpening, peer_ca: bytes, *, leads: bool) -> None:
        """Returns once both servers have stored their results."""
        lease, link = self._lease, self._stream.link
        place = link.run(partial(self._agree_on_checkpoint, opening, leads))
        self._met = True
        if place:
            self._resumed = opening.checkpoints[place - 1]
        log.info("job attempt began", job=self._terms.id, step=self._resumed.step)
        session = digest(
            "job attempt", opening.terms_digest, opening.uploads_digest, lease.attempt.id.encode()
        )
        peers = Peers(link, session, leads, Network(opening.round_trip_seconds), parallel_map)
        table = StoredTable(self._store, lease, self._terms)
        open_shards = partial(self._placement.open_shards, peers, peer_ca)
        self._job = job = job_for(Workspace(self._terms, lease, peers, table, open_shards))
        job.validate()
        saved = table.checkpoint(self._resumed) if place else None
        for step, checkpoint in enumerate(job.steps(saved), self._resumed.step + 1):
            with self._lock:
                self._unsaved = {at: kept for at, kept in self._unsaved.items() if worth_keeping(at, step)}
                self._unsaved[step] = checkpoint
        job.finish()
        link.run(_both_have_saved)

    def _agree_on_checkpoint(self, opening: MeetOpening, leads: bool, channel: Channel) -> int:
        if leads:
            place = int.from_bytes(channel.receive(2), "little")
            if place > len(opening.checkpoints):
                raise malformed("The other server chose a checkpoint that was not offered.")
            return place
        held = (place for place, name in enumerate(opening.checkpoints, 1) if name in self._lease.checkpoints)
        channel.send((place := next(held, 0)).to_bytes(2, "little"))
        return place

    def _keep_lease(self) -> None:
        while not self._over.wait(RENEW_SECONDS):
            try:
                self._renew()
            except VeilError as error:
                # The work outlasts a restart of the store, unless another attempt takes over meanwhile.
                if error.reason is Reason.JOB_STATE:
                    return self._stream.link.abort(error)

    def _renew(self) -> None:
        with self._lock:
            unsaved = self._unsaved.copy()
        request = pb.RenewJobRequest(
            attempt=self._lease.attempt,
            progress=self._progress(),
            resumed=self._resumed,
            checkpoints=unsaved,
        )
        with translated(STORE):
            self._store.RenewJob(request, timeout=CALL_SECONDS)
        with self._lock:
            for step in unsaved:
                self._unsaved.pop(step, None)

    def _progress(self) -> JobProgress:
        """The lease's progress, which counts earlier attempts, with this attempt's added."""
        progress = JobProgress()
        progress.CopyFrom(self._lease.job.progress)
        progress.attempts += self._met
        with self._lock:
            traffic = self._stream.traffic().plus(self._placement.traffic())
            metrics.PEER_BYTES.inc(traffic.bytes - self._counted_bytes)
            self._counted_bytes = traffic.bytes
        progress.bytes += traffic.bytes
        progress.frames += traffic.frames
        progress.round_trips += traffic.round_trips
        if self._job and (stage := self._job.progress()):
            progress.phase, progress.run, progress.iteration = stage
        return progress


def outcome_word(outcome: "pb.AttemptOutcome.ValueType") -> str:
    return pb.AttemptOutcome.Name(outcome).rpartition("_")[2].lower()


def _both_have_saved(channel: Channel) -> None:
    channel.send(b"\1")
    channel.receive(1)
