"""What an attempt asks of a kind of job, and what it gives it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from veilml_common.jobs import Terms
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.setting import Setting
from veilml_core.clustering.shards import Shards
from veilml_protos.clustering_pb2 import JobPhase
from veilml_protos.job_store_pb2 import JobLease
from veilml_services.runner.jobs.table import StoredTable


@dataclass(frozen=True, repr=False)
class Workspace:
    terms: Terms
    lease: JobLease
    peers: Peers
    table: StoredTable
    open_shards: Callable[[Setting, StoredTable], Shards]  # both servers call it at the same point


class Stage(NamedTuple):
    phase: "JobPhase.ValueType"
    run: int
    iteration: int


class Job(Protocol):
    """One server's side. The attempt calls `validate`, `steps` and `finish` in turn, as the peer's does."""

    def validate(self) -> None:
        """Refuse a job whose inputs do not fit together."""

    def steps(self, saved: bytes | None) -> Iterator[bytes]:
        """Work from the start or from a saved checkpoint, and yield a checkpoint after each step."""

    def progress(self) -> Stage | None:
        """Where the job stands, once it has begun. Another thread calls this."""

    def finish(self) -> None:
        """Store this server's share of the result."""
