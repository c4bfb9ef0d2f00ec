"""The calls that an owner makes at one of a job's two servers."""

import threading
import time
from collections.abc import Callable, Iterator

from veilml.client import Client
from veilml.clustering.status import raise_if_stopped
from veilml_common.jobs import CHUNK_BYTES
from veilml_core.products import Words
from veilml_protos import clustering_pb2 as pb
from veilml_protos.clustering_pb2_grpc import ClusteringServiceStub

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

    def upload(self, header: pb.JoinJobHeader, share: Words, sent: Callable[[int], None]) -> pb.Job:
        data = share.astype("<u8", copy=False).data.cast("B")

        def requests() -> Iterator[pb.JoinJobRequest]:
            yield pb.JoinJobRequest(header=header)
            for start in range(0, len(data), CHUNK_BYTES):
                yield pb.JoinJobRequest(chunk=bytes(data[start : start + CHUNK_BYTES]))
                sent(min(start + CHUNK_BYTES, len(data)))

        def attempt() -> pb.Job:
            timeout = self._timeout(len(data))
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

    def result(self, job_id: str, rows: int) -> list[pb.GetJobResultResponse]:
        def attempt() -> list[pb.GetJobResultResponse]:
            request, metadata = pb.GetJobResultRequest(id=job_id), self._connection.metadata
            return list(self._stub.GetJobResult(request, metadata=metadata, timeout=self._timeout(rows)))

        return self._connection.retrying(attempt, self._connection.store_name)

    def _timeout(self, size: int) -> float:
        return self._connection.call_seconds + size / SLOWEST_BYTES_PER_SECOND
