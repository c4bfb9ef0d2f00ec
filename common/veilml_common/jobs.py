"""A clustering job's terms, and what else clients and both services must read the same way."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from google.protobuf.message import DecodeError

from veilml_core.best_of_k import Route
from veilml_core.clustering.grid import Grid
from veilml_core.clustering.setting import Setting
from veilml_core.errors import InputError, Reason, VeilError, malformed
from veilml_core.symmetric import digest
from veilml_protos import clustering_pb2 as pb

VERSION = 1
MAX_OWNERS = 1000
MAX_COLUMN_NAME = 200
MAX_TERMS_BYTES = 1 << 19
CHUNK_BYTES = 1 << 20
TAG_BYTES = 16
ROW_IDS_BYTES = 32
JOB_ID = re.compile(r"[0-9a-f]{16}")
UNFINISHED = (pb.JOB_STATE_OPEN, pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING, pb.JOB_STATE_WAITING_FOR_PEER)
_ACCOUNT = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
_MAX_PROBLEM = 400


@dataclass(frozen=True)
class Column:
    name: str
    low: float
    high: float
    owner: str = ""  # empty where owners hold different rows


@dataclass(frozen=True)
class Terms:
    """What the owners of a job agree to. Making one checks it."""

    id: str
    servers: tuple[str, ...]
    proposer: str
    owners: tuple[str, ...]
    columns: tuple[Column, ...]
    n_clusters: int
    max_iter: int
    tol: float
    n_init: int
    min_cluster_size: int
    standardize: bool
    bits: int
    base: int
    route: str
    given_start: bool
    expires: datetime

    def __post_init__(self) -> None:
        if not JOB_ID.fullmatch(self.id) or len(self.servers) != 2 or len(set(self.servers)) != 2:
            raise malformed("A job's terms need an id and two different servers.")
        if not all(map(_ACCOUNT.fullmatch, (self.proposer, *self.owners))):
            raise InputError("An owner's name is not an account's name.", "Give the names they registered.")
        if not 1 <= len(set(self.owners)) == len(self.owners) <= MAX_OWNERS:
            raise InputError(f"A job needs 1 to {MAX_OWNERS} owners, each named once.")
        names = {column.name.strip().casefold() for column in self.columns}
        if len(names) < len(self.columns) or not all(0 < len(name) <= MAX_COLUMN_NAME for name in names):
            raise InputError(f"Each column needs a name of its own, of 1 to {MAX_COLUMN_NAME} characters.")
        if self.by_columns and {column.owner for column in self.columns} != set(self.owners):
            raise InputError("Each column needs one of the owners, and each owner a column.")
        if not 0 <= self.tol < 1:
            raise InputError(f"tol is a fraction of the widest range, from 0 to under 1, not {self.tol}.")
        if self.route not in ("", *Route):
            raise InputError("The route is garbled or lookups.")
        if self.given_start and self.n_init > 1:
            raise InputError("Runs from one given start would all be the same.", "Leave n_init at 1.")
        self.setting(max(1, self.n_clusters))

    @property
    def by_columns(self) -> bool:
        """Whether owners hold different columns of the same rows."""
        return any(column.owner for column in self.columns)

    @cached_property
    def grid(self) -> Grid:
        return Grid(tuple((column.low, column.high) for column in self.columns), self.bits, self.standardize)

    def positions(self, owner: str) -> list[int]:
        """Of the columns that an owner supplies."""
        return [place for place, column in enumerate(self.columns) if column.owner in ("", owner)]

    def setting(self, rows: int) -> Setting:
        return Setting(
            rows=rows,
            columns=len(self.columns),
            n_clusters=self.n_clusters,
            bits=self.bits,
            max_iter=self.max_iter,
            tol_steps=int(self.tol * self.grid.top),
            n_init=self.n_init,
            min_cluster_size=self.min_cluster_size,
            base=self.base,
            route=Route(self.route) if self.route else None,
        )

    def pooled_rows(self, counts: Mapping[str, int]) -> int:
        """The job's rows so far, from owners' row counts. It refuses counts with which no job could run."""
        if self.by_columns and len(set(counts.values())) > 1:
            listed = ", ".join(f"{owner} has {rows:,}" for owner, rows in counts.items())
            raise VeilError(Reason.ROWS_DIFFER, f"The owners' numbers of rows differ: {listed}.")
        rows = max(counts.values()) if self.by_columns else sum(counts.values())
        final = self.by_columns or len(counts) == len(self.owners)
        self.setting(rows if final else max(rows, self.n_clusters))
        return rows

    def to_bytes(self) -> bytes:
        message = pb.JobTerms(
            version=VERSION,
            id=self.id,
            servers=self.servers,
            proposer=self.proposer,
            owners=self.owners,
            columns=[pb.JobColumn(**vars(column)) for column in self.columns],
            clusters=self.n_clusters,
            max_iterations=self.max_iter,
            tolerance=self.tol,
            runs=self.n_init,
            min_cluster_size=self.min_cluster_size,
            standardize=self.standardize,
            bits=self.bits,
            base=self.base,
            route=self.route,
            given_start=self.given_start,
        )
        message.expire_time.FromDatetime(self.expires)
        return message.SerializeToString()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) > MAX_TERMS_BYTES:
            raise VeilError(Reason.TOO_LARGE, "A job's terms are too long.")
        try:
            message = pb.JobTerms.FromString(data)
            expires = message.expire_time.ToDatetime(UTC)
        except (DecodeError, ValueError):
            raise malformed("A job's terms cannot be read.") from None
        if message.version != VERSION:
            raise VeilError(Reason.UNSUPPORTED_VERSION, "A job's terms come from another release of veilml.")
        return cls(
            id=message.id,
            servers=tuple(message.servers),
            proposer=message.proposer,
            owners=tuple(message.owners),
            columns=tuple(Column(c.name, c.low, c.high, c.owner) for c in message.columns),
            n_clusters=message.clusters,
            max_iter=message.max_iterations,
            tol=message.tolerance,
            n_init=message.runs,
            min_cluster_size=message.min_cluster_size,
            standardize=message.standardize,
            bits=message.bits,
            base=message.base,
            route=message.route,
            given_start=message.given_start,
            expires=expires,
        )


def terms_digest(terms: bytes) -> bytes:
    return hashlib.sha256(terms).digest()


def uploads_digest(uploads: Iterable[pb.JobUpload]) -> bytes:
    """Equal at two servers only if they hold the two shares of each owner's one splitting."""
    parts = (part for upload in uploads for part in (upload.owner.encode(), b"%d" % upload.rows, upload.tag))
    return digest("job uploads", *parts)


def terms_differ() -> VeilError:
    return VeilError(Reason.TERMS_DIFFER, "The two servers hold different terms for this job.")


def problem_of(error: VeilError) -> pb.JobProblem:
    message, hint = error.message[:_MAX_PROBLEM], error.hint[:_MAX_PROBLEM]
    return pb.JobProblem(reason=error.reason.name, message=message, hint=hint)


def error_of(problem: pb.JobProblem) -> VeilError:
    reason = Reason.__members__.get(problem.reason, Reason.INTERNAL)
    if reason is Reason.BAD_INPUT:
        return InputError(problem.message, problem.hint)
    return VeilError(reason, problem.message, problem.hint)
