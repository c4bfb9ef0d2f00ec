"""A job's rows in shards. Every pass over the rows is one task, run on each shard with the peer's twin of it.

A task's result depends only on its arguments and the shard's rows. What a shard keeps from pass to pass just
saves work, so a shard can be forgotten, or moved to another process, if both sides do so together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilml_core.best_of_k import Route, ots_per_row
from veilml_core.channel import MOST_LANES, equal_spans
from veilml_core.clustering.peers import Peers
from veilml_core.clustering.product_routes import most_bytes_kept, products_for
from veilml_core.clustering.row_products import RowProducts
from veilml_core.clustering.setting import Setting
from veilml_core.cost import Network
from veilml_core.party import Party
from veilml_core.products import Words

Result = TypeVar("Result")
Labels = NDArray[np.uint8]  # XOR shares of each row's cluster

RESIDENT_BYTES = 224 << 20  # what one process keeps of one job's shards between passes
_MOST_ROWS = 1 << 15
_LEAST_ROWS = 1 << 12  # for wide rows or many clusters, below which a shard's fixed costs would dominate
_MOST_VALUES = 1 << 20
_ROWS_WORTH_TWO_LANES = 20_000
_USUAL_ITERATIONS = 10


class Table(Protocol):
    """Where one server's shares are stored."""

    def read(self, span: slice) -> Words:
        """[column + 1, row], with the rows' squared norms last."""

    def save_labels(self, span: slice, labels: Labels) -> None: ...


@dataclass(repr=False)
class Shard:
    """One side's shares of some consecutive rows."""

    index: int
    setting: Setting
    network: Network
    columns: Words  # [column, row]
    norms: Words
    products: RowProducts
    seeds_seen: int = 0  # how many of seeding's centroids `seed_distances` take into account
    seed_distances: Words | None = None


Task = Callable[[Party, Shard], Result]  # a module's function or a `partial` of one, so that it pickles


class Shards(Protocol):
    """All of a job's shards, wherever they run."""

    @property
    def spans(self) -> list[slice]: ...

    def map(self, task: Task[Result]) -> list[Result]:
        """The task's result for each shard, in order."""

    def label(self, task: Task[tuple[Result, Labels]]) -> list[Result]:
        """Like `map`, but the labels that come with each result go straight to the table."""


def shard_spans(setting: Setting, groups: int = 1) -> list[slice]:
    """Even shards, as many for each group of them.

    A group gets an even number where it pays: its lanes then swap roles, and one computes while one waits.
    """
    most = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_VALUES // max(setting.columns, setting.n_clusters)))
    multiple = 2 * groups if setting.rows >= _ROWS_WORTH_TWO_LANES * groups else groups
    count = min(setting.rows, multiple * -(-setting.rows // (multiple * most)))
    return equal_spans(setting.rows, count)


class LocalShards:
    """Shards that run in this process, as lanes of one link: number `group`, and every `groups`-th after it.

    The first ones stay in memory, and the others are read again for each pass. Both sides must give the same
    `resident_bytes`.
    """

    def __init__(
        self,
        peers: Peers,
        setting: Setting,
        table: Table,
        group: int = 0,
        groups: int = 1,
        resident_bytes: int = RESIDENT_BYTES,
    ) -> None:
        self._peers, self._setting, self._table = peers, setting, table
        every_span = shard_spans(setting, groups)
        self.spans, self._indexes = every_span[group::groups], range(group, len(every_span), groups)
        rows = every_span[-1].stop - every_span[-1].start
        self._stays = self._indexes[: resident_bytes // _bytes_kept(setting, rows)]
        self._resident: dict[int, Shard] = {}

        self._passes = setting.n_init * min(setting.max_iter, _USUAL_ITERATIONS) + 1
        rows_in_a_slot = self._passes * rows * -(-len(self.spans) // MOST_LANES)
        holders_ots, choosers_ots = ots_per_row(setting.n_clusters, setting.distance_width, Route.LOOKUPS)
        peers.choose_ots(rows_in_a_slot * holders_ots, rows_in_a_slot * choosers_ots)

    def map(self, task: Task[Result]) -> list[Result]:
        return list(self._results(task))

    def label(self, task: Task[tuple[Result, Labels]]) -> list[Result]:
        results = []
        for (result, labels), span in zip(self._results(task), self.spans, strict=True):
            self._table.save_labels(span, labels)
            results.append(result)
        return results

    def _results(self, task: Task[Result]) -> Iterator[Result]:
        shards = map(self._shard, self._indexes, self.spans)
        return self._peers.map((partial(_run_on, task, shard) for shard in shards), len(self.spans))

    def _shard(self, index: int, span: slice) -> Shard:
        if index in self._resident:
            return self._resident[index]
        setting, lines = self._setting, self._table.read(span)
        columns, norms = lines[:-1], lines[-1]
        stays, network = index in self._stays, self._peers.network
        passes = self._passes if stays else 1
        shard = Shard(
            index, setting, network, columns, norms, products_for(setting, columns, passes, network)
        )
        if stays:
            self._resident[index] = shard
        return shard


def _run_on(task: Task[Result], shard: Shard, party: Party) -> Result:
    return task(party, shard)


def _bytes_kept(setting: Setting, rows: int) -> int:
    """A resident shard: its shares, its products, and seeding's distances to each candidate."""
    return 8 * rows * (setting.columns + 1 + setting.seeding_trials) + most_bytes_kept(setting, rows)
