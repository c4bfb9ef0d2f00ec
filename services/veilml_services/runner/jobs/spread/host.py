"""The groups of shards that one process holds for one attempt: a Ray worker's, or a runner's own."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from veilml_common.concurrency import FairSemaphore, submit
from veilml_common.jobs import Terms
from veilml_common.transport.multiplexer import PATIENCE
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.shards import LocalShards
from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos.job_store_pb2 import JobLease
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub
from veilml_protos.shard_pb2 import PairRequest, PairResponse
from veilml_protos.shard_pb2_grpc import ShardServiceStub
from veilml_services.common.callers import ForService, ServiceCaller
from veilml_services.common.roles import RUNNER
from veilml_services.common.tls import Identity
from veilml_services.runner.jobs.spread.orders import Order, Report
from veilml_services.runner.jobs.table import StoredTable
from veilml_services.runner.jobs.traffic import PeerStream

_OTHER_WORKER = "a worker of the other server"


class _Connection:
    """Either the order or the other worker's call may come first."""

    def __init__(self) -> None:
        self.stream: Future[PeerStream] = Future()
        self.closed = threading.Event()
        self.shards: LocalShards | None = None

    def hold(self, stream: PeerStream) -> None:
        """Keep a call open until the connection is closed."""
        self.stream.set_result(stream)
        self.closed.wait()
        stream.link.abort(VeilError(Reason.UNREACHABLE, "A worker's connection was closed."))


class ShardHost:
    """It reads shares from the store and writes labels there by itself, so only tallies reach the runner."""

    def __init__(
        self, store: JobStoreServiceStub, identity: Identity, peer_ca: bytes, cpu: FairSemaphore
    ) -> None:
        self._store, self._cpu = store, cpu
        self._toward_peer = replace(identity, ca=peer_ca)
        self._connections: defaultdict[bytes, _Connection] = defaultdict(_Connection)  # by ticket
        self._tickets: dict[int, bytes] = {}  # by group
        self._lock = threading.Lock()

    @ForService(RUNNER)
    def Pair(self, requests: Iterator[PairRequest], _caller: ServiceCaller) -> Iterator[PairResponse]:
        if not (ticket := next(requests, PairRequest()).ticket):
            raise malformed("A pairing must start with its ticket.")
        with self._lock:
            connection = self._connections[ticket]
        stream = PeerStream(PairResponse, _OTHER_WORKER, self._cpu)
        return stream.serve(requests, lambda _link: connection.hold(stream))

    def run(self, order: Order) -> Report:
        """Run a task on one group's shards. After a failure, the group needs a new pairing."""
        connection = self._connect(order)
        try:
            stream = connection.stream.result(PATIENCE)
            if connection.shards is None:
                connection.shards = self._open_shards(order, stream)
            run_task = connection.shards.label if order.stores_labels else connection.shards.map
            return Report(run_task(order.task), stream.traffic(), time.process_time())
        except BaseException as error:
            connection.closed.set()
            if isinstance(error, TimeoutError):
                hint = "Check VEILML_WORKER_HOST and the workers' ports; see docs/ray.md."
                raise VeilError(Reason.TIMED_OUT, "The other server never reached a worker.", hint) from None
            raise

    def close(self) -> None:
        with self._lock:
            for connection in self._connections.values():
                connection.closed.set()

    def _connect(self, order: Order) -> _Connection:
        pairing = order.pairing
        with self._lock:
            connection = self._connections[pairing.ticket]
            if (earlier := self._tickets.get(pairing.group)) != pairing.ticket:
                if earlier:
                    self._connections.pop(earlier).closed.set()
                self._tickets[pairing.group] = pairing.ticket
                if pairing.dial:
                    submit(self._dial, pairing.dial, pairing.ticket, connection)
        return connection

    def _dial(self, address: str, ticket: bytes, connection: _Connection) -> None:
        stream = PeerStream(PairRequest, f"{_OTHER_WORKER} at {address}", self._cpu)
        # The scheme keeps gRPC from reading the other server's text as any other kind of target.
        with (
            suppress(VeilError),  # the lanes report it
            self._toward_peer.channel(f"dns:///{address}", RUNNER) as channel,
            stream.call(ShardServiceStub(channel).Pair, PairRequest(ticket=ticket)),
        ):
            connection.hold(stream)

    def _open_shards(self, order: Order, stream: PeerStream) -> LocalShards:
        plan, pairing = order.plan, order.pairing
        peers = Peers(stream.link, pairing.ticket, plan.first, plan.network)
        lease = JobLease.FromString(plan.lease)
        table = StoredTable(self._store, lease, Terms.from_bytes(lease.job.terms))
        return LocalShards(peers, plan.setting, table, pairing.group, plan.groups, plan.resident_bytes)


class OwnWorker:
    """A runner without Ray, as its own worker. It always dials, since replicas may share its address."""

    def __init__(self, host: ShardHost) -> None:
        self._host = host

    def address(self) -> Future[str]:
        return submit(str)

    def run(self, order: Order) -> Future[Report]:
        return submit(self._host.run, order)
