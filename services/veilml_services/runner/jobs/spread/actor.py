"""What runs in a Ray actor: a shard host, with a port on which the other server can dial it."""

import pickle

import ray
from nacl.public import Box, PrivateKey, PublicKey

from veilml_common.concurrency import FairSemaphore, keep_large_blocks
from veilml_core.errors import Reason, VeilError
from veilml_protos import shard_pb2
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub
from veilml_services.common import heap, logs
from veilml_services.common.deadlines import Deadlines
from veilml_services.common.logs import describe, log
from veilml_services.common.roles import RUNNER, STORE
from veilml_services.common.server import Listener, new_server
from veilml_services.common.tls import Identity
from veilml_services.runner.jobs.spread.host import ShardHost
from veilml_services.runner.jobs.spread.orders import Briefing, Report
from veilml_services.settings import WorkerSettings


class ShardActor:
    """Its methods return errors, since Ray would log a raised one's text and pass it on unsealed."""

    def __init__(self, briefing: Briefing) -> None:
        heap.share_heaps()
        keep_large_blocks()
        self._key = PrivateKey.generate()
        self._box = Box(self._key, PublicKey(briefing.runner_key))
        self._greeting: tuple[str, bytes] | VeilError
        try:
            self._greeting = self._start(briefing), bytes(self._key.public_key)
        except VeilError as error:
            self._greeting = VeilError(Reason.UNREACHABLE, f"On a Ray node: {error.message}", error.hint)

    def greet(self) -> tuple[str, bytes] | VeilError:
        """The address at which the other server can dial it, and its public key."""
        return self._greeting

    def run(self, sealed_order: bytes) -> bytes:
        """A sealed report or error. An order from before a restart does not open, and raises."""
        order = pickle.loads(self._box.decrypt(sealed_order))
        answer: Report | VeilError
        try:
            answer = self._host.run(order)
        except VeilError as error:
            answer = error
        except Exception as error:
            log.error("shards crashed", **describe(error))
            answer = VeilError(Reason.INTERNAL, "A worker met a fault of its own.", "Ray's log says more.")
        return bytes(self._box.encrypt(pickle.dumps(answer)))

    def _start(self, briefing: Briefing) -> str:
        settings = WorkerSettings.load()
        logs.configure("worker", settings.log_level)
        has_own_folder = "tls_dir" in settings.model_fields_set
        identity = Identity.load(settings.tls_dir if has_own_folder else briefing.tls_dir, RUNNER)
        store = JobStoreServiceStub(identity.channel(settings.store_address or briefing.store_address, STORE))
        self._host = ShardHost(store, identity, briefing.peer_ca, FairSemaphore(1))

        self._server = new_server(settings)
        Listener(self._server, Deadlines(settings), None).add(self._host, shard_pb2.DESCRIPTOR)
        credentials, node = identity.server_credentials(briefing.peer_ca), ray.util.get_node_ip_address()
        for wanted in settings.worker_ports:
            try:
                port = self._server.add_secure_port(
                    _joined(settings.worker_bind or node, wanted), credentials
                )
            except RuntimeError:  # another actor on this node has it
                continue
            self._server.start()
            address = _joined(settings.worker_host or node, port)
            log.info("listening", address=address, mutual_tls=True)
            return address
        hint = "Give VEILML_WORKER_PORTS a port for each CPU, and check VEILML_WORKER_BIND."
        raise VeilError(Reason.BUSY, "A worker has no port to listen on.", hint)


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
