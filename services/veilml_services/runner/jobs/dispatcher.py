"""A runner's jobs: those that it leads, those in which it follows a peer, and news of the rest."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from veilml_common.jobs import Terms, problem_of
from veilml_common.transport.multiplexer import Multiplexer
from veilml_common.transport.status import translated
from veilml_core.clustering.peers import PROTOCOL_VERSION
from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import job_store_pb2 as store
from veilml_protos import peer_pb2 as pb
from veilml_services.common import metrics
from veilml_services.common.callers import (
    ForService,
    ServiceCaller,
)
from veilml_services.common.logs import log
from veilml_services.common.roles import RUNNER
from veilml_services.runner.jobs.attempt import CALL_SECONDS, Attempt
from veilml_services.runner.jobs.peer import Peer, caller_among
from veilml_services.runner.jobs.spread.placement import Resources
from veilml_services.runner.jobs.table import STORE
from veilml_services.runner.jobs.traffic import PeerStream

INQUIRY_SECONDS = 5.0
HANDOVER_SECONDS = 5.0
_PAUSE_SECONDS = 0.1


class Dispatcher:
    def __init__(self, resources: Resources, peers: dict[str, Peer]) -> None:
        self._resources, self._peers = resources, peers
        self._store, self._cpu, self._places = resources.store, resources.cpu, resources.settings.max_jobs
        self._running: dict[Multiplexer, tuple[str, str]] = {}  # each attempt's peer and job
        self._changed = threading.Condition()
        self._stopping = False
        self._asking: grpc.Future[store.LeaseJobResponse] | None = None
        self._silent: dict[str, bool] = {}
        metrics.RUNNING_JOBS.set_function(lambda: len(self._running))

    def take_job(self) -> None:
        """Wait for room and for a job, and start it."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._running) < self._places and not self._stopping)
            self._asking = asking = self._store.LeaseJob.future(store.LeaseJobRequest(), timeout=CALL_SECONDS)
        try:
            response = asking.result()
        except (grpc.RpcError, grpc.FutureCancelledError):
            return time.sleep(_PAUSE_SECONDS)
        if response.HasField("lease"):
            name = Terms.from_bytes(response.lease.job.terms).servers[1]
            stream = PeerStream(pb.MeetRequest, f"the runner of {name}", self._cpu)
            with self._changed:
                self._running[stream.link] = name, response.lease.attempt.job_id
            threading.Thread(target=self._lead, args=(response.lease, name, stream), daemon=True).start()

    def stop(self) -> None:
        """Hand every job back, with its newest checkpoint."""
        with self._changed:
            self._stopping = True
            if self._asking:
                self._asking.cancel()
            for link in self._running:
                link.abort(_stopping())
            self._changed.wait_for(lambda: not self._running, HANDOVER_SECONDS)

    @ForService(RUNNER)
    def Meet(self, requests: Iterator[pb.MeetRequest], caller: ServiceCaller) -> Iterator[pb.MeetResponse]:
        peer = caller_among(self._peers.values(), caller)
        first = next(requests, pb.MeetRequest())
        if not first.HasField("opening"):
            raise malformed("A meeting must start with its opening.")
        if first.opening.version != PROTOCOL_VERSION:
            hint = "The operator of the older one must upgrade."
            raise VeilError(Reason.UNSUPPORTED_VERSION, "The servers' releases cannot work together.", hint)
        stream = PeerStream(pb.MeetResponse, peer.title, self._cpu)
        return stream.serve(requests, lambda _: self._follow(peer, first.opening, stream))

    @ForService(RUNNER)
    def Inquire(self, request: pb.InquireRequest, caller: ServiceCaller) -> pb.InquireResponse:
        question = store.GetStandingsRequest(
            peer=caller_among(self._peers.values(), caller).name, job_ids=request.job_ids
        )
        with translated("the other server's model-store"):
            return pb.InquireResponse(
                standings=self._store.GetStandings(question, timeout=INQUIRY_SECONDS).standings
            )

    def ask(self, peer: Peer) -> None:
        """Tell the store where the peer stands on their jobs. Asking also keeps the connection ready."""
        with translated(STORE):
            shared = self._store.ListShared(store.ListSharedRequest(peer=peer.name), timeout=CALL_SECONDS)
        report = store.ReportPeerRequest(peer=peer.name, job_ids=shared.job_ids)
        try:
            peer.ping()
            with translated(peer.title):
                answer = peer.stub.Inquire(pb.InquireRequest(job_ids=shared.job_ids), timeout=INQUIRY_SECONDS)
            report.standings.extend(answer.standings)
        except VeilError as error:
            error.hint = "The job goes on if it returns soon; its operator can check docs/peering.md."
            report.problem.CopyFrom(problem_of(error))
        silent = report.HasField("problem")
        metrics.PEER_UP.labels(peer.name).set(not silent)
        if silent != self._silent.get(peer.name):
            if silent:
                log.warning("peer is down", peer=peer.name, problem=report.problem.message)
            else:
                log.info("peer is up", peer=peer.name)
        self._silent[peer.name] = silent
        if shared.job_ids:
            with translated(STORE):
                self._store.ReportPeer(report, timeout=CALL_SECONDS)

    def _lead(self, lease: store.JobLease, name: str, stream: PeerStream) -> None:
        attempt = Attempt(self._resources, lease, stream)
        with suppress(Exception), self._leaving(stream.link), attempt:  # the attempt reports its own end
            if self._stopping:
                raise _stopping()
            if (peer := self._peers.get(name)) is None:
                hint = "Its operator must add it to VEILML_PEER_RUNNERS."
                raise VeilError(Reason.UNKNOWN_PEER, f"The leading server's runner has no peer {name}.", hint)
            opening = attempt.opening(peer.ping(wait=True))
            timeout = Terms.from_bytes(lease.job.terms).expires.timestamp() - time.time()
            with stream.call(peer.stub.Meet, pb.MeetRequest(opening=opening), timeout=timeout):
                attempt.work(opening, peer.ca, leads=True)

    def _follow(self, peer: Peer, opening: pb.MeetOpening, stream: PeerStream) -> None:
        wanted = peer.name, opening.attempt.job_id
        with self._changed:
            for link in (link for link, job in self._running.items() if job == wanted):
                link.abort(VeilError(Reason.JOB_STATE, "Another attempt has the job."))
            if self._stopping or sum(job != wanted for job in self._running.values()) >= self._places:
                raise VeilError(Reason.BUSY, "The other server's runner has no room for a job.")
            self._running[stream.link] = wanted
        request = store.FollowJobRequest(
            peer=peer.name,
            attempt=opening.attempt,
            terms_digest=opening.terms_digest,
            uploads_digest=opening.uploads_digest,
        )
        with self._leaving(stream.link):
            with translated("the other server's model-store"):
                lease = self._store.FollowJob(request, timeout=CALL_SECONDS).lease
            attempt = Attempt(self._resources, lease, stream)
            with attempt:
                attempt.work(opening, peer.ca, leads=False)

    @contextmanager
    def _leaving(self, link: Multiplexer) -> Iterator[None]:
        try:
            yield
        finally:
            with self._changed:
                del self._running[link]
                self._changed.notify_all()


def _stopping() -> VeilError:
    return VeilError(Reason.UNREACHABLE, "A runner is stopping.")
