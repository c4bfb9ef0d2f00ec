"""One runner's side of one attempt at a job, from its lease to its release."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from veilml_common.jobs import CHUNK_BYTES, Terms, problem_of, terms_digest, uploads_digest
from veilml_common.transport.status import translated
from veilml_core.best_of_k import Network
from veilml_core.channel import Channel
from veilml_core.clustering.lloyd import START, Lloyd
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.state import Checkpoint
from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.symmetric import digest
from veilml_protos import clustering_pb2
from veilml_protos import job_store_pb2 as pb
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub
from veilml_protos.peer_pb2 import MeetOpening
from veilml_services.common import metrics
from veilml_services.common.checkpoints import worth_keeping
from veilml_services.common.logs import describe, log
from veilml_services.runner.jobs.shares import check_row_ids, pooled
from veilml_services.runner.jobs.traffic import CountedLink

PROTOCOL_VERSION = 1
RENEW_SECONDS = 0.5
CALL_SECONDS = 20.0
TRANSFER_SECONDS = 600.0
STORE = "the model-store"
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

    def __init__(self, store: JobStoreServiceStub, lease: pb.JobLease, link: CountedLink) -> None:
        self._store, self._lease, self.link = store, lease, link
        self._met = False
        self._resumed = pb.CheckpointName()
        self._state: Checkpoint | None = None
        self._unsaved: dict[int, Checkpoint] = {}
        self._counted_bytes = 0
        self._lock, self._over = threading.Lock(), threading.Event()
        self._terms = Terms.from_bytes(lease.job.terms)

    def __enter__(self) -> None:
        threading.Thread(target=self._keep_lease, name="heartbeat", daemon=True).start()

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._over.set()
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

    def work(self, opening: MeetOpening, *, leads: bool) -> None:
        """Returns once both servers have stored their results."""
        lease, terms = self._lease, self._terms
        place = self.link.run(partial(self._agree_on_checkpoint, opening, leads))
        self._met = True
        if place:
            self._resumed = opening.checkpoints[place - 1]
        log.info("job attempt began", job=terms.id, step=self._resumed.step)
        session = digest(
            "job attempt", opening.terms_digest, opening.uploads_digest, lease.attempt.id.encode()
        )
        peers = Peers(self.link, session, leads, Network(opening.round_trip_seconds))
        check_row_ids(peers, lease.row_ids)
        state, lloyd = self._load(peers)
        self._state = state
        for state in lloyd.steps(state):  # noqa: B020
            with self._lock:
                self._state = self._unsaved[state.step] = state
                self._unsaved = {
                    at: kept for at, kept in self._unsaved.items() if worth_keeping(at, state.step)
                }
        summary, labels = lloyd.finish(state)
        self._save(summary.to_bytes(), labels.tobytes())
        self.link.run(_both_have_saved)

    def _agree_on_checkpoint(self, opening: MeetOpening, leads: bool, channel: Channel) -> int:
        if leads:
            place = int.from_bytes(channel.receive(2), "little")
            if place > len(opening.checkpoints):
                raise malformed("The other server chose a checkpoint that was not offered.")
            return place
        held = (place for place, name in enumerate(opening.checkpoints, 1) if name in self._lease.checkpoints)
        channel.send((place := next(held, 0)).to_bytes(2, "little"))
        return place

    def _load(self, peers: Peers) -> tuple[Checkpoint, Lloyd]:
        lease, terms, state = self._lease, self._terms, START
        request = pb.ReadSharesRequest(attempt=lease.attempt, checkpoint=self._resumed)
        with translated(STORE):
            pieces = self._store.ReadShares(request, timeout=TRANSFER_SECONDS)
            if self._resumed.step:
                state = Checkpoint.from_bytes(next(pieces).checkpoint)
            counts = {upload.owner: upload.rows for upload in lease.job.uploads}
            rows = pooled(terms, counts, (piece.chunk for piece in pieces))
            next(pieces, None)  # the call's end
        start = np.frombuffer(lease.start, "<u8").reshape(terms.n_clusters, -1) if terms.given_start else None
        return state, Lloyd(peers, terms.setting(rows.shape[1]), rows, start)

    def _save(self, summary: bytes, labels: bytes) -> None:
        def pieces() -> Iterator[pb.SaveResultRequest]:
            yield pb.SaveResultRequest(
                attempt=self._lease.attempt, summary=summary, labels=labels[:CHUNK_BYTES]
            )
            for start in range(CHUNK_BYTES, len(labels), CHUNK_BYTES):
                yield pb.SaveResultRequest(labels=labels[start : start + CHUNK_BYTES])

        with translated(STORE):
            self._store.SaveResult(pieces(), timeout=TRANSFER_SECONDS)

    def _keep_lease(self) -> None:
        while not self._over.wait(RENEW_SECONDS):
            try:
                self._renew()
            except VeilError as error:
                # The work outlasts a restart of the store, unless another attempt takes over meanwhile.
                if error.reason is Reason.JOB_STATE:
                    return self.link.abort(error)

    def _renew(self) -> None:
        with self._lock:
            unsaved = self._unsaved.copy()
        request = pb.RenewJobRequest(
            attempt=self._lease.attempt,
            progress=self._progress(),
            resumed=self._resumed,
            checkpoints={step: state.to_bytes() for step, state in unsaved.items()},
        )
        with translated(STORE):
            self._store.RenewJob(request, timeout=CALL_SECONDS)
        with self._lock:
            for step in unsaved:
                self._unsaved.pop(step, None)

    def _progress(self) -> clustering_pb2.JobProgress:
        link, state, runs = self.link, self._state, self._terms.n_init
        progress = clustering_pb2.JobProgress()
        progress.CopyFrom(self._lease.job.progress)
        progress.attempts += self._met
        progress.frames += link.frames
        progress.round_trips += link.round_trips
        with self._lock:
            before, self._counted_bytes = self._counted_bytes, link.bytes
            metrics.PEER_BYTES.inc(self._counted_bytes - before)
            progress.bytes += self._counted_bytes
        if state:
            progress.run, progress.iteration = min(state.run + 1, runs), state.iteration
            if state.run == runs:
                progress.phase = clustering_pb2.JOB_PHASE_LABELLING
            elif state.centroids.size:
                progress.phase = clustering_pb2.JOB_PHASE_ITERATING
            else:
                progress.phase, progress.iteration = clustering_pb2.JOB_PHASE_SEEDING, 0
        return progress


def outcome_word(outcome: "pb.AttemptOutcome.ValueType") -> str:
    return pb.AttemptOutcome.Name(outcome).rpartition("_")[2].lower()


def _both_have_saved(channel: Channel) -> None:
    channel.send(b"\1")
    channel.receive(1)
