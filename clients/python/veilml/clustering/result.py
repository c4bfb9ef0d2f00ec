"""What an owner gets from k-means or a hierarchy, and what it can do with that."""

import operator
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from veilml.clustering.digests import IdsDigest, JoinedRows, RowsDigest
from veilml.clustering.rows import Floats, RowReader, opened
from veilml.clustering.saving import read_result, write_result
from veilml.clustering.status import Job
from veilml.clustering.ward import cut_linkage, ward_linkage
from veilml.clustering.wording import unlike_ranges
from veilml.tables import Batch, Table
from veilml.tables.gaps import Gap
from veilml_common.jobs import Column, Terms
from veilml_core.errors import InputError, Reason

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from veilml.model import Model

Codes = NDArray[np.uint8]
Picture = str | PathLike[str] | IO[bytes] | None

MAX_POINTS = 50_000  # in a picture
_COUNTED_AT_ONCE = 1 << 20  # counting takes eight bytes a row


@dataclass(frozen=True, repr=False, eq=False)
class Leaves:
    """The leaves under a cut of a hierarchy. A row belongs to the cluster of its nearest leaf."""

    centres: Floats
    clusters: NDArray[np.intp]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ClusterResult:
    """`cluster_centers_` is [cluster, column] in the columns' own units, with NaN where `blank_` is set.

    `inertia_` is in the job's scale. It and `sizes_` are None unless the terms show them.
    """

    cluster_centers_: Floats
    blank_: NDArray[np.bool_]
    sizes_: NDArray[np.int64] | None
    inertia_: float | None
    n_iter_: int
    job: Job
    owner: str
    terms: Terms  # the job's, with the scales and fills of any describe job
    label_codes: Codes | None = None  # `labels_` in a byte a row
    joined: JoinedRows | None = None  # from the receipt
    leaves: Leaves | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(job={self.job.id!r}, owner={self.owner!r})"

    @cached_property
    def labels_(self) -> NDArray[np.int32] | None:
        """The clusters of this owner's rows, in the order in which they joined.

        None in a result that was loaded, and for owners of different columns under differential privacy.
        """
        return None if self.label_codes is None else self.label_codes.astype(np.int32)

    @cached_property
    def own_sizes(self) -> NDArray[np.int64] | None:
        """How many of this owner's rows each cluster has."""
        if (codes := self.label_codes) is None:
            return None
        parts = np.array_split(codes, 1 + len(codes) // _COUNTED_AT_ONCE)
        return np.sum([np.bincount(part, minlength=len(self.blank_)) for part in parts], axis=0)

    @property
    def columns(self) -> list[str]:
        """A category has a column of its own, such as "ward=east"."""
        return self.terms.coordinates

    @property
    def own_columns(self) -> list[Column]:
        return self.terms.columns_of(self.owner)

    @property
    def gaps(self) -> list[Gap]:
        """Where the file that joined had empty rows, which labels written without ids must keep."""
        return self.joined.gaps if self.joined else []

    @property
    def notes(self) -> list[str]:
        """What a person should know before using the result."""
        setting, blank, notes = self.job.setting, np.flatnonzero(self.blank_).tolist(), []
        if blank:
            which = "1 cluster is" if len(blank) == 1 else f"{len(blank)} clusters are"
            why = f"a centroid of fewer than {setting.min_cluster_size} rows is shown to nobody"
            if setting.privacy:
                why = "its noisy count is too low for its centroid to mean anything"
            elif setting.merge_small:
                why += ", and such a cluster's rows have joined their neighbours"
            notes.append(f"{which} blank ({', '.join(map(str, blank))}): {why}.")
        if setting.privacy:
            notes.append("The centroids and any sizes hold noise, for differential privacy.")
        elif self.n_iter_ == setting.max_iter and self.terms.kind != "hierarchy":
            notes.append(f"It reached its limit of {setting.max_iter} iterations, and may not have settled.")
        return notes + unlike_ranges(self.terms)

    def predict(self, rows: Any, **table_options: Any) -> NDArray[np.int32]:
        """The nearest cluster that is not blank, for each row of any table. It runs on this machine.

        Rows are scaled and filled as the job's were, and may lie outside its bounds.
        """
        with opened(rows, self.terms.columns, **table_options) as table:
            return np.concatenate(
                [np.empty(0, np.int32), *(labels for _, labels in self.predict_batches(table))]
            )

    def predict_batches(self, table: Table) -> Iterator[tuple[Batch, NDArray[np.int32]]]:
        for batch, values in RowReader(self.terms.columns, bounded=False).batches(table):
            yield batch, self._nearest(values)

    def save(self, path: str | PathLike[str]) -> None:
        """Write what every owner gets, with the scaling and without the labels, for `veilml.load_result`."""
        write_result(path, self._fields())

    def to_model(self) -> "Model":
        """A model to publish, whose class for a row is the number of the nearest centroid."""
        from veilml.clustering.to_model import nearest_centroid_model

        if self.leaves and len(self.leaves.clusters) > len(self.blank_):
            message = (
                "A model assigns by a cut's centroids, not its leaves, so rows near a border may differ."
            )
            warnings.warn(message, stacklevel=2)
        shown = self._shown()
        return nearest_centroid_model(self.terms, self.cluster_centers_[shown], shown.tolist())

    def own_rows(self, rows: Any, *, every: int = 1, **table_options: Any) -> Floats:
        """The table with which this owner joined, as numbers. Any other table, or order, is an error."""
        parts, start = [], 0
        with opened(rows, self.own_columns, **table_options) as table:
            for values in self._joined_batches(table):
                parts.append(values[-start % every :: every].copy())
                start += len(values)
        return np.concatenate(parts)

    def check_rows(self, table: Table) -> None:
        """Refuse a table unless its rows are those that the labels belong to, in the same order."""
        for _ in self._joined_batches(table):
            pass

    def plot(self, rows: Any, file: Picture = None, **table_options: Any) -> "Figure":
        """A picture of one's own rows and the centroids. `file` is a path (png, svg, pdf), or takes a PNG."""
        from veilml.clustering import plot
        from veilml.clustering.projection import project

        labels = self._own_labels()
        every = -(-len(labels) // MAX_POINTS)
        own = self.own_rows(rows, every=every, **table_options)
        view = project(self.terms, self.owner, self.cluster_centers_, own, labels[::every])
        sample = f" ({len(own):,} shown)" if every > 1 else ""
        return plot.save(plot.draw_rows(view, f"{len(labels):,} rows of {self.owner}{sample}"), file)

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _shown(self) -> NDArray[np.intp]:
        if self.blank_.all():
            raise InputError("Every cluster of this result is blank.", "Ask for fewer clusters.")
        return np.flatnonzero(~self.blank_)

    def _own_labels(self) -> Codes:
        if self.label_codes is None:
            raise InputError("This result holds no labels of your rows.", "`predict` assigns whole rows.")
        return self.label_codes

    def _nearest(self, values: Floats) -> NDArray[np.int32]:
        """On the grid, where the servers measured too."""
        grid, shown = self.terms.grid, self._shown()
        leaves = self.leaves or Leaves(self.cluster_centers_[shown], shown)
        rows, centres = (np.rint((points - grid.lows) / grid.steps) for points in (values, leaves.centres))
        scores = 2 * rows @ centres.T - (centres**2).sum(axis=1)
        return leaves.clusters[scores.argmax(axis=1)].astype(np.int32)

    def _joined_batches(self, table: Table) -> Iterator[Floats]:
        labels, joined = self._own_labels(), self.joined
        ids_column = joined.ids_column if joined and self.terms.by_columns else None
        digest, ids, fits = RowsDigest(), IdsDigest(), True
        for batch, values in RowReader(self.own_columns).batches(table):
            if joined is None and not self.terms.by_columns:  # joined under 0.1.0, which kept no digest
                own = labels[digest.rows : digest.rows + len(values)]
                fits &= bool(
                    self.blank_.all() or ((self._nearest(values)[: len(own)] == own) | self.blank_[own]).all()
                )
            if ids_column:
                ids.add(batch.texts(ids_column))
            digest.add(self.terms.grid.encode(values, self.terms.positions(self.owner)))
            yield values
        hint = (
            "Give the table that you joined with, or use `veilml cluster assign` or `predict` for any other."
        )
        if digest.rows != len(labels):
            message = f"These are {digest.rows:,} rows, but you joined with {len(labels):,}."
            raise InputError(message, hint, Reason.ROWS_DIFFER)
        if joined:
            fits = digest.hex() == joined.digest and (not ids_column or ids.hex() == joined.ids_digest)
        elif self.terms.by_columns:
            warnings.warn("You joined without a receipt, so the rows' order cannot be checked.", stacklevel=3)
        if not fits:
            message = (
                f"The rows of {table.source} are not those that you joined with, or are in another order."
            )
            raise InputError(message, hint, Reason.ROWS_DIFFER)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class HierarchyResult(ClusterResult):
    """Its clusters are the leaves, none of which is blank. `cut` gives fewer."""

    sizes_: NDArray[np.int64]

    @classmethod
    def of_leaves(cls, leaves: ClusterResult) -> Self:
        """Leave out the blank leaves. Any label of one stands for the first leaf that is not blank."""
        shown = leaves._shown()
        assert leaves.sizes_ is not None
        numbers = np.zeros(len(leaves.blank_), np.intp)
        numbers[shown] = np.arange(len(shown))
        kept = {name: getattr(leaves, name)[shown] for name in ("cluster_centers_", "blank_", "sizes_")}
        kept["label_codes"] = _renumbered(leaves.label_codes, numbers)
        return cls(**leaves._fields() | kept)

    @cached_property
    def linkage_(self) -> Floats:
        """Ward's tree over the leaves, weighted by their sizes, in SciPy's form and the job's scale."""
        return ward_linkage(self.cluster_centers_ / self.terms.grid.scales, self.sizes_)

    @cached_property
    def curve_(self) -> dict[int, float]:
        """The inertia at each number of clusters. Under differential privacy, less that within the leaves."""
        gains = np.cumsum([self.inertia_ or 0.0, *(self.linkage_[:, 2] ** 2 / 2)])
        return dict(enumerate(gains[::-1].tolist(), 1))

    @property
    def suggested_k(self) -> int | None:
        """The cut with the highest Calinski-Harabasz score, which needs the inertia."""
        if self.inertia_ is None:
            return None
        curve, rows = self.curve_, int(self.sizes_.sum())

        def score(k: int) -> float:
            between, within = curve[1] - curve[k], curve[k]
            return between * (rows - k) / (within * (k - 1)) if within else np.inf

        return max(range(2, len(curve) + 1), key=score, default=1)

    def cut(self, n_clusters: int) -> ClusterResult:
        """The labels, centroids, sizes and inertia of so many clusters. It asks no server."""
        if not (hasattr(n_clusters, "__index__") and 1 <= operator.index(n_clusters) <= len(self.sizes_)):
            raise InputError(
                f"This tree can be cut into 1 to {len(self.sizes_)} clusters, not {n_clusters!r}."
            )
        clusters = cut_linkage(self.linkage_, n_clusters)
        weights = (clusters == np.arange(n_clusters)[:, None]) * self.sizes_
        cut = {
            "cluster_centers_": weights @ self.cluster_centers_ / weights.sum(axis=1, keepdims=True),
            "blank_": np.zeros(n_clusters, np.bool_),
            "sizes_": weights.sum(axis=1),
            "inertia_": None if self.inertia_ is None else self.curve_[n_clusters],
            "label_codes": _renumbered(self.label_codes, clusters),
            "leaves": Leaves(self.cluster_centers_, clusters),
        }
        return ClusterResult(**self._fields() | cut)

    def plot_tree(self, file: Picture = None, *, n_clusters: int | None = None) -> "Figure":
        """The dendrogram beside the curve for choosing K, marked at `n_clusters` or the suggested cut."""
        from veilml.clustering import plot

        marked = self.suggested_k if n_clusters is None else len(self.cut(n_clusters).blank_)
        return plot.save(plot.draw_tree(self.linkage_, self.sizes_, self.curve_, marked), file)


def _renumbered(codes: Codes | None, numbers: NDArray[np.intp]) -> Codes | None:
    """numbers[codes], without the eight bytes a row that indexing would take."""
    if codes is None:
        return None
    return np.frombuffer(codes.tobytes().translate(bytes(numbers.tolist()).ljust(256, b"\0")), np.uint8)


def load_result(path: str | PathLike[str]) -> ClusterResult:
    """A result that `save` wrote. It predicts and converts without any server, and holds no labels."""
    saved = read_result(path)
    if leaves := saved.pop("leaves"):
        return ClusterResult(**saved, leaves=Leaves(*leaves))
    return (HierarchyResult if saved["terms"].kind == "hierarchy" else ClusterResult)(**saved)
