"""The calls that an owner makes at a job's two servers."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from veilml.client import Client
from veilml.clustering.status import Job, raise_if_stopped
from veilml_core.errors import Reason, VeilError
from veilml_protos import clustering_pb2 as pb
from veilml_protos.clustering_pb2_grpc import ClusteringServiceStub

T = TypeVar("T")

NO_ANSWER = (Reason.UNREACHABLE, Reason.TIMED_OUT)
WAIT_SECONDS = 5.0
BUSY_PAUSE_SECONDS = 0.25
SLOWEST_BYTES_PER_SECOND = 50_000


class Server:
    def __init__(self, client: Client) -> None:
        self.client, self._connection = client, client.connection
        self._stub = ClusteringServiceStub(client.connection.store_channel)

    @property
    def name(self) -> str:
        return self._connection.describe().name

    @property
    def peers(self) -> list[str]:
        return [peer.name for peer in self._connection.describe().peers]

    def propose(self, terms: bytes, start: bytes) -> None:
        self._connection.call(self._stub.ProposeJob, pb.ProposeJobRequest(terms=terms, start=start))

    def get(self, job_id: str) -> pb.Job:
        return self._connection.call(self._stub.GetJob, pb.GetJobRequest(id=job_id)).job

    def cancel(self, job_id: str) -> pb.Job:
        return self._connection.call(self._stub.CancelJob, pb.CancelJobRequest(id=job_id)).job

    def jobs(self) -> list[pb.Job]:
        request, jobs = pb.ListJobsRequest(), list[pb.Job]()
        while True:
            page = self._connection.call(self._stub.ListJobs, request)
            jobs += page.jobs
            if not page.next_page_token:
                return jobs
            request.page_token = page.next_page_token

    def upload(self, header: pb.JoinJobHeader, chunks: Callable[[], Iterable[bytes]], size: int) -> pb.Job:
        """`chunks` starts the share anew for each try."""

        def requests() -> Iterator[pb.JoinJobRequest]:
            yield pb.JoinJobRequest(header=header)
            yield from (pb.JoinJobRequest(chunk=chunk) for chunk in chunks())

        def attempt() -> pb.Job:
            timeout = self._timeout(size)
            return self._stub.JoinJob(requests(), metadata=self._connection.metadata, timeout=timeout).job

        return self._connection.retrying(attempt, self._connection.store_name)

    def watch(self, job_id: str, abandoned: threading.Event) -> Iterator[pb.Job]:
        """The job now and at each change, until it is done. One that ends otherwise is an error."""
        request = pb.GetJobRequest(id=job_id, wait_seconds=WAIT_SECONDS)
        while not abandoned.is_set():
            asked = time.monotonic()
            view = self._connection.call(self._stub.GetJob, request).job
            raise_if_stopped(view)
            yield view
            if view.state == pb.JOB_STATE_DONE:
                return
            if view.revision == request.known_revision:
                abandoned.wait(asked + BUSY_PAUSE_SECONDS - time.monotonic())
            request.known_revision = view.revision

    def result(self, job_id: str, rows: int, read: Callable[[Iterator[pb.GetJobResultResponse]], T]) -> T:
        """What `read` makes of the pieces as they arrive. It starts anew for each try."""

        def attempt() -> T:
            request, metadata = pb.GetJobResultRequest(id=job_id), self._connection.metadata
            return read(self._stub.GetJobResult(request, metadata=metadata, timeout=self._timeout(rows)))

        return self._connection.retrying(attempt, self._connection.store_name)

    def delete_result(self, job_id: str) -> None:
        self._connection.call(self._stub.DeleteJobResult, pb.DeleteJobResultRequest(id=job_id))

    def _timeout(self, size: int) -> float:
        return self._connection.call_seconds + size / SLOWEST_BYTES_PER_SECOND


class ServerPair:
    """Makes a call at both servers at once. An action is given the server's side, 0 or 1, and the server."""

    def __init__(self, first: Client, second: Client) -> None:
        self.servers = Server(first), Server(second)

    def peered_names(self) -> list[str]:
        first, second = self.servers
        if first.name == second.name:
            hint = "Use two deployments, each with its own VEILML_DEPLOYMENT_NAME."
            raise VeilError(Reason.UNKNOWN_PEER, f"Both servers are called {first.name}.", hint)
        for one, other in ((first, second), (second, first)):
            if other.name not in one.peers:
                raise VeilError(Reason.UNKNOWN_PEER, f"The server {one.name} has no peer {other.name}.")
        return [first.name, second.name]

    def start(self, action: Callable[[int, Server], T]) -> list[Future[T]]:
        pool = ThreadPoolExecutor(2, "server")
        try:
            return [pool.submit(action, side, server) for side, server in enumerate(self.servers)]
        finally:
            pool.shutdown(wait=False)

    def both(self, action: Callable[[int, Server], T]) -> list[T]:
        futures = self.start(action)
        for future in futures:
            future.exception()  # neither call is left running when the other's error is raised
        return [future.result() for future in futures]

    def either(self, action: Callable[[int, Server], pb.Job]) -> Job:
        """The job as those servers report it that answer."""
        views, silence = [], None
        for future in self.start(action):
            try:
                views.append(future.result())
            except VeilError as error:
                if silence or error.reason not in NO_ANSWER:
                    raise
                silence = error
        return Job.from_views(views, silence)
