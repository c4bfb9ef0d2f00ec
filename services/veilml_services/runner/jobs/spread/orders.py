"""What a runner and its workers say to each other."""

from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import Task
from veilml_core.cost import Network
from veilml_services.runner.jobs.traffic import Traffic


@dataclass(frozen=True)
class Briefing:
    """What an actor starts with. Ray stores it, so none of it is secret."""

    tls_dir: Path
    store_address: str
    peer_ca: bytes
    runner_key: bytes  # public


@dataclass(frozen=True, repr=False)
class Plan:
    """What holds for every group of an attempt."""

    job_id: str
    lease: bytes  # a JobLease, without its shares
    setting: Setting
    network: Network
    first: bool
    groups: int
    resident_bytes: int  # for each group


@dataclass(frozen=True, repr=False)
class Pairing:
    """One group's connection. A new ticket means new OT keys, and shards that remember nothing."""

    group: int
    ticket: bytes
    dial: str | None  # the other worker's address, or None if that worker dials


@dataclass(frozen=True, repr=False)
class Order:
    plan: Plan
    pairing: Pairing
    task: Task[Any]
    stores_labels: bool


@dataclass(frozen=True, repr=False)
class Report:
    results: list[Any]  # one for each shard of the group
    traffic: Traffic  # of the pairing so far
    cpu_seconds: float  # of the worker's process so far


class Worker(Protocol):
    """A runner's handle on a worker. The futures fail with a VeilError."""

    def address(self) -> Future[str]:
        """Where the other server can dial it. A worker that was lost answers after its restart."""

    def run(self, order: Order) -> Future[Report]: ...
