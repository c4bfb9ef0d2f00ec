"""Where an attempt's shards run: on the runners' own link if neither server uses Ray, and else in groups."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from veilml_common.concurrency import FairSemaphore, submit
from veilml_core.channel import Link
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import RESIDENT_BYTES, LocalShards, Shards, Table
from veilml_core.errors import malformed
from veilml_protos.job_store_pb2 import JobLease
from veilml_protos.job_store_pb2_grpc import JobStoreServiceStub
from veilml_services.common.tls import Identity
from veilml_services.runner.jobs.spread.groups import SpreadShards, failure_among, swap, wait_together
from veilml_services.runner.jobs.spread.host import OwnWorker, ShardHost
from veilml_services.runner.jobs.spread.orders import Plan, Worker
from veilml_services.runner.jobs.spread.ray_workers import RayWorkers
from veilml_services.runner.jobs.traffic import Traffic
from veilml_services.settings import RunnerSettings

# More would only fill the memory of the server that has fewer workers, and which sets the pace.
MOST_GROUPS_FOR_A_WORKER = 3


@dataclass(frozen=True, repr=False)
class Resources:
    """What a runner has to compute with."""

    settings: RunnerSettings
    identity: Identity
    store: JobStoreServiceStub
    cpu: FairSemaphore


class Placement:
    """For one attempt. `close` gives its workers back."""

    def __init__(self, resources: Resources, lease: JobLease, link: Link) -> None:
        self._resources, self._lease, self._link = resources, lease, link
        self._spread: SpreadShards | None = None
        self._cleanup = ExitStack()

    def open_shards(self, peers: Peers, peer_ca: bytes, setting: Setting, table: Table) -> Shards:
        uses_ray = bool(self._resources.settings.ray_address)
        if not any(swap(self._link, bytes([uses_ray]))) and not uses_ray:
            return LocalShards(peers, setting, table)

        ray = RayWorkers(self._resources.settings, peer_ca) if uses_ray else None
        if ray:
            self._cleanup.callback(ray.close)
        starting = submit(ray.start) if ray else submit(list, [self._own_worker(peer_ca)])
        if wait_together(self._link, [starting]):
            raise failure_among([starting])
        workers: Sequence[Worker] = starting.result()
        plan = self._plan(peers, setting, len(workers))
        if ray:
            ray.keep(workers[: plan.groups])
        self._spread = SpreadShards(self._link, peers.session, plan, workers)
        self._cleanup.callback(self._spread.log_costs)
        return self._spread

    def traffic(self) -> Traffic:
        """Of the workers, beside that of the runners' own link."""
        return self._spread.traffic() if self._spread else Traffic()

    def close(self) -> None:
        self._cleanup.close()

    def _own_worker(self, peer_ca: bytes) -> Worker:
        resources = self._resources
        host = ShardHost(resources.store, resources.identity, peer_ca, resources.cpu)
        self._cleanup.callback(host.close)
        return OwnWorker(host)

    def _plan(self, peers: Peers, setting: Setting, workers: int) -> Plan:
        """Both runners come to the same numbers."""
        if not (their_workers := int.from_bytes(swap(self._link, workers.to_bytes(4, "little")), "little")):
            raise malformed("The other runner has no workers.")
        fewer, more = sorted((workers, their_workers))
        groups = min(more, MOST_GROUPS_FOR_A_WORKER * fewer, setting.rows)
        most_groups_in_a_process = -(-groups // fewer)
        lease = JobLease(attempt=self._lease.attempt, job=self._lease.job).SerializeToString()
        resident_bytes = RESIDENT_BYTES // most_groups_in_a_process
        job_id = self._lease.attempt.job_id
        return Plan(job_id, lease, setting, peers.network, peers.first, groups, resident_bytes)
