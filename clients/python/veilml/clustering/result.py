"""What an owner gets from a job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from veilml.clustering.rows import Floats, read_rows
from veilml.clustering.status import Job
from veilml_common.jobs import Column
from veilml_core.clustering.state import Summary
from veilml_core.errors import InputError, malformed
from veilml_protos.clustering_pb2 import GetJobResultResponse

if TYPE_CHECKING:
    from os import PathLike

    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class ClusterResult:
    """`cluster_centers_` is [cluster, column] in the columns' own units, with NaN where `blank_` is set.

    `labels_` are the clusters of this owner's rows, in the order in which they joined.
    """

    cluster_centers_: Floats
    blank_: NDArray[np.bool_]
    labels_: NDArray[np.int32]
    n_iter_: int
    job: Job
    owner: str

    def __repr__(self) -> str:
        return f"ClusterResult(job={self.job.id!r}, owner={self.owner!r})"

    @classmethod
    def from_shares(cls, job: Job, owner: str, shares: Sequence[Sequence[GetJobResultResponse]]) -> Self:
        first, second = (pieces[0] for pieces in shares)
        labels = [np.frombuffer(b"".join(piece.labels for piece in pieces), np.uint8) for pieces in shares]
        if first.attempt != second.attempt or not len(labels[0]) == len(labels[1]) == job.rows[owner]:
            raise malformed("The two servers' shares of the result do not fit together.")
        points, blank, iterations = Summary.from_bytes(first.summary).open(Summary.from_bytes(second.summary))
        centers = job.terms.grid.decode(points)
        centers[blank] = np.nan
        return cls(centers, blank, (labels[0] ^ labels[1]).astype(np.int32), iterations, job, owner)

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.job.terms.columns]

    @property
    def own_columns(self) -> list[Column]:
        return [self.job.terms.columns[place] for place in self.job.terms.positions(self.owner)]

    @property
    def notes(self) -> list[str]:
        """What a person should know before using the result."""
        terms, blank, notes = self.job.terms, np.flatnonzero(self.blank_).tolist(), []
        if blank:
            which = "1 cluster is" if len(blank) == 1 else f"{len(blank)} clusters are"
            notes.append(
                f"{which} blank ({', '.join(map(str, blank))}): a centroid of fewer than "
                f"{terms.min_cluster_size} rows is shown to nobody."
            )
        if self.n_iter_ == terms.max_iter:
            notes.append(f"It reached its limit of {terms.max_iter} iterations, and may not have settled.")
        return notes

    def own_rows(self, rows: Any, **table_options: Any) -> Floats:
        """The table with which this owner joined, as numbers. The result does not hold it."""
        values = read_rows(rows, self.own_columns, **table_options)
        if len(values) != len(self.labels_):
            message = f"These are {len(values):,} rows, but you joined with {len(self.labels_):,}."
            raise InputError(message, "Give the table that you joined with.")
        return values

    def plot(
        self, rows: Any, file: "str | PathLike[str] | IO[bytes] | None" = None, **table_options: Any
    ) -> "Figure":
        """A picture of one's own rows and the centroids. `file` is a path (png, svg, pdf), or takes a PNG."""
        from veilml.clustering.plot import draw, save

        figure = draw(self, self.own_rows(rows, **table_options))
        if file is not None:
            save(figure, file)
        return figure
