"""What the owners of a job agree to."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from veilml_common.jobs.columns import MAX_NAME, Column, are_names, for_each_coordinate, grid_of
from veilml_common.jobs.parameters import KINDS, KMeansParameters, LloydParameters, Parameters
from veilml_common.jobs.rules import JOB_ID
from veilml_core.clustering.grid import Grid
from veilml_core.clustering.setting import Setting
from veilml_core.errors import InputError, Reason, VeilError, malformed
from veilml_protos import clustering_pb2 as pb

VERSION = 2
MAX_OWNERS = 1000
MAX_TERMS_BYTES = 1 << 19
ACCOUNT = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")


@dataclass(frozen=True)
class Terms:
    """Making one checks it. The `parameters` can also be read as its own attributes."""

    id: str
    servers: tuple[str, ...]
    proposer: str
    owners: tuple[str, ...]
    columns: tuple[Column, ...]
    standardize: bool
    z_scores: str  # the id of the describe job that scales the columns, if any
    bits: int
    parameters: Parameters
    expires: datetime

    def __post_init__(self) -> None:
        if not JOB_ID.fullmatch(self.id) or len(self.servers) != 2 or len(set(self.servers)) != 2:
            raise malformed("A job's terms need an id and two different servers.")
        if not all(map(ACCOUNT.fullmatch, (self.proposer, *self.owners))):
            raise InputError("An owner's name is not an account's name.", "Give the names they registered.")
        if not 1 <= len(set(self.owners)) == len(self.owners) <= MAX_OWNERS:
            raise InputError(f"A job needs 1 to {MAX_OWNERS} owners, each named once.")
        if not are_names([column.name for column in self.columns]):
            raise InputError(f"Each column needs a name of its own, of 1 to {MAX_NAME} characters.")
        if self.by_columns and {column.owner for column in self.columns} != set(self.owners):
            raise InputError("Each column needs one of the owners, and each owner a column.")
        self._check_scaling()
        self.check_rows(0)

    def _check_scaling(self) -> None:
        weighted = any(column.weight != 1 for column in self.columns)
        if not self.clusters_rows and (weighted or self.z_scores or not self.standardize):
            raise InputError("A describe job measures no distances, so it takes no weights or z-scores.")
        if not self.z_scores:
            return
        if not JOB_ID.fullmatch(self.z_scores):
            raise malformed("z_scores must be the id of a describe job.")
        if self.standardize:
            raise InputError(
                "standardize scales by the bounds, and z_scores by the deviations.", "Choose one."
            )
        if self.epsilon is not None:
            message = "A describe job's result has no noise, so its z-scores would void differential privacy."
            raise InputError(message, "Use standardize or weights.")

    if not TYPE_CHECKING:  # a type checker would take every misspelt name for a parameter

        def __getattr__(self, name: str) -> object:
            return getattr(object.__getattribute__(self, "parameters"), name)

    @property
    def kind(self) -> str:
        return self.parameters.kind

    @property
    def clusters_rows(self) -> bool:
        """Whether owners send shares of their rows, and not only of their totals."""
        return isinstance(self.parameters, LloydParameters)

    @property
    def epsilon(self) -> float | None:
        return self.parameters.epsilon if isinstance(self.parameters, LloydParameters) else None

    @property
    def start_size(self) -> int:
        """The number of coordinates in the first centroids, if the proposer gives them, and else 0."""
        if isinstance(self.parameters, KMeansParameters) and self.parameters.given_start:
            return self.parameters.n_clusters * self.dimensions
        return 0

    @property
    def by_columns(self) -> bool:
        """Whether owners hold different columns of the same rows."""
        return any(column.owner for column in self.columns)

    @property
    def gives_labels(self) -> bool:
        """A label depends on its whole row, so differential privacy allows it only to who holds all of it."""
        return self.clusters_rows and not (self.by_columns and self.epsilon is not None)

    @cached_property
    def grid(self) -> Grid:
        """With `z_scores`, only its size is right: the owners alone know the true scales."""
        return grid_of(self.columns, self.bits, self.standardize)

    @property
    def dimensions(self) -> int:
        return len(self.grid.bounds)

    @cached_property
    def column_of_each_coordinate(self) -> list[Column]:
        return for_each_coordinate(self.columns)

    @property
    def coordinates(self) -> list[str]:
        """Their names."""
        return [name for column in self.columns for name in column.coordinates]

    def columns_of(self, owner: str) -> list[Column]:
        return [column for column in self.columns if column.owner in ("", owner)]

    def positions(self, owner: str) -> list[int]:
        """Of the coordinates that an owner supplies."""
        sources = self.column_of_each_coordinate
        return [place for place, column in enumerate(sources) if column.owner in ("", owner)]

    def setting(self, rows: int) -> Setting:
        assert isinstance(self.parameters, LloydParameters)
        setting = replace(self.parameters.setting(self.grid, rows), gives_labels=self.gives_labels)
        if self.z_scores and setting.n_clusters > 1:
            # The owners know the pooled mean, from which the other centroids would give away a blank one.
            return replace(setting, merge_small=True)
        return setting

    def check_rows(self, rows: int) -> None:
        """Refuse a number of rows that no more rows could mend."""
        self.parameters.check(self.grid, rows, all_joined=False)

    def pooled_rows(self, counts: Mapping[str, int]) -> int:
        """The job's rows so far, from owners' row counts. It refuses counts with which no job could run."""
        if self.by_columns and len(set(counts.values())) > 1:
            listed = ", ".join(f"{owner} has {rows:,}" for owner, rows in counts.items())
            raise VeilError(Reason.ROWS_DIFFER, f"The owners' numbers of rows differ: {listed}.")
        rows = max(counts.values()) if self.by_columns else sum(counts.values())
        self.parameters.check(self.grid, rows, all_joined=self.by_columns or len(counts) == len(self.owners))
        return rows

    def to_bytes(self) -> bytes:
        return self._to_message().SerializeToString()

    def to_json(self) -> dict[str, Any]:
        return json_format.MessageToDict(self._to_message(), preserving_proto_field_name=True)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Raises ValueError for what is not terms at all."""
        try:
            return cls.from_bytes(json_format.ParseDict(fields, pb.JobTerms()).SerializeToString())
        except json_format.ParseError:
            raise ValueError from None

    def _to_message(self) -> pb.JobTerms:
        message = pb.JobTerms(
            version=VERSION,
            id=self.id,
            servers=self.servers,
            proposer=self.proposer,
            owners=self.owners,
            columns=[column.to_message() for column in self.columns],
            standardize=self.standardize,
            z_scores=self.z_scores,
            bits=self.bits,
            **{self.parameters.oneof_field: asdict(self.parameters)},  # type: ignore[arg-type]
        )
        message.expire_time.FromDatetime(self.expires)
        return message

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) > MAX_TERMS_BYTES:
            raise VeilError(Reason.TOO_LARGE, "A job's terms are too long.")
        try:
            message = pb.JobTerms.FromString(data)
            expires = message.expire_time.ToDatetime(UTC)
        except (DecodeError, ValueError):
            raise malformed("A job's terms cannot be read.") from None
        return cls(
            parameters=_parameters_of(message),
            id=message.id,
            servers=tuple(message.servers),
            proposer=message.proposer,
            owners=tuple(message.owners),
            columns=tuple(map(Column.from_message, message.columns)),
            standardize=message.standardize,
            z_scores=message.z_scores,
            bits=message.bits,
            expires=expires,
        )


def _parameters_of(message: pb.JobTerms) -> Parameters:
    if message.version == 1:  # both servers hold a digest of the stored bytes, so they cannot be migrated
        return KMeansParameters(
            n_clusters=message.clusters,
            n_init=message.runs,
            max_iter=message.max_iterations,
            tol=message.tolerance,
            min_cluster_size=message.min_cluster_size,
            given_start=message.given_start,
            base=message.base,
            route=message.route or None,
        )
    if message.version != VERSION or not (field := message.WhichOneof("parameters")):
        raise VeilError(Reason.UNSUPPORTED_VERSION, "A job's terms come from another release of veilml.")
    return KINDS[field].from_message(getattr(message, field))
